import pytest
from openpyxl import Workbook

from rakelight.core.errors import DataError
from rakelight.core.spreadsheet import safe_cell
from rakelight.data.dataset import good_labels, read_dataset


def read(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    return read_dataset(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image,value,part\nx/a.png,1.5,p\nb.png,2.125,q\n",
        "\ufeffImage;VALUE ;Part\r\nx\\a.png;1,5;p\r\n;;\r\nb.png;2,125;q\r\n",
        "Roughness, week 3\n\nnote\tpart\timage\tvalue\n\tp\tx/a.png\t1,5\nok\tq\tb.png\t2,125\n\n",
        'sep=,\nimage, value, part\n"x/a.png", "1,5", p\nimage, value, part\nb.png, "2,125", q',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    rows = [(s.image.relative_to(tmp_path).as_posix(), s.value, s.part) for s in read(tmp_path, text)]
    assert rows == [("x/a.png", 1.5, "p"), ("b.png", 2.125, "q")]


def test_xlsx_with_a_title_on_its_second_sheet(tmp_path):
    book = Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in (["Batch 7"], [], [None, "Image", "Label", "part"], [None, "a.png", "good", 12]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    [sample] = read_dataset(tmp_path / "t.xlsx")
    assert (sample.image.name, sample.label, sample.part) == ("a.png", "good", "12")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('image,value\na.png,"1,234"\n', "line 2.*1.234 or 1234"),
        ("image,value\na.png,1,5\n", "line 2.*more cells"),
        ("image,value\na.png,1.5\nb.png,n/a\n", "line 3.*not a plain number"),
        ("image,label\na.png,good\nb.png,\n", "line 3.*'label' cell is empty"),
        ("image,label,label\na.png,good,bad\n", "two columns"),
        ("file,label\na.png,good\n", "column named 'image'"),
        ("image,class\na.png,good\n", "'label' or 'value'"),
        ("image,label\n", "no rows"),
    ],
)
def test_doubtful_tables_are_refused(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, text)


def test_letter_case_does_not_split_a_class_or_a_part(tmp_path):
    samples = read(tmp_path, "image,label,part\na,OK,p1\nb,ok ,P1\nc,OK,p1\nd,Dent,p2\n")
    assert [(s.label, s.part) for s in samples] == [("OK", "p1")] * 3 + [("Dent", "p2")]
    assert good_labels(["Dent", "OK"]) == ["OK"]


def test_readings_of_one_part_are_averaged(tmp_path):
    samples = read(tmp_path, "image,value,part\na,1,p\nb,2,p\nc,4,\nc,6,\n")
    assert [sample.value for sample in samples] == [1.5, 1.5, 5, 5]


def test_a_photo_outside_the_class_folders_is_named(tmp_path):
    (tmp_path / "stray.png").touch()
    with pytest.raises(DataError, match=r"stray\.png is in no class folder"):
        read_dataset(tmp_path)


def test_formulas_stay_text():
    assert [safe_cell(cell) for cell in ("=1+1", " @x", "a-b", -1.5)] == ["'=1+1", "' @x", "a-b", -1.5]
