import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from rakelight.cli.methods import app
from rakelight.core.errors import DataError, PhotoError
from rakelight.core.images import read_photo, write_photo
from rakelight.data.annotations import read_annotation, write_tables
from rakelight.data.crops import grid_boxes
from rakelight.data.dataset import read_dataset


def voc(*objects, name="a.png", size=(60, 40)):
    boxes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
        "</bndbox></object>"
        for label, a, b, c, d in objects
    )
    return (
        f"<annotation><filename>{name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"{boxes}</annotation>"
    )


def labelme(*shapes, **more):
    shapes = [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]
    return json.dumps({"shapes": shapes, "imageWidth": 60, "imageHeight": 40, **more})


def folder_of(folder, photos, files):
    for name in photos:
        write_photo(folder / name, np.zeros((40, 60), np.uint8))
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_voc_and_labelme_become_a_table_with_masks(tmp_path):
    files = {
        "Annotations/a.xml": voc(("划痕", 1, 1, 3, 3), ("fracture", 11, 6, 30, 15), name="renamed since.png"),
        "Annotations/other name.json": labelme(
            ("=cmd", "polygon", [[5, 5], [15, 5], [5, 15]]), imagePath="..\\x\\b.png"
        ),
        "Annotations/c.xml": "\ufeff" + voc(),
        "Annotations/d.json": labelme(flags={"good": False, "bent": True}),
        "settings.json": "[]",
    }
    folder = folder_of(tmp_path / "in", [f"JPEGImages/{name}.png" for name in "abcde"], files)
    run("annotations", folder, "--out", tmp_path / "out", "--unannotated", "skip")
    samples = read_dataset(tmp_path / "out" / "photos.csv")
    assert [sample.label for sample in samples] == ["fracture", "'=cmd", "good", "bent"]
    assert all(sample.image.is_file() for sample in samples)
    with (tmp_path / "out" / "defects.csv").open(encoding="utf-8-sig") as file:
        rows = [row[1:] for row in csv.reader(file)]
    assert rows[1:3] == [["划痕", "0", "0", "3", "3", "9"], ["fracture", "10", "5", "20", "10", "200"]]
    assert read_photo(samples[0].mask)[5:15, 10:30].all()
    assert np.count_nonzero(read_photo(samples[1].mask)) == int(rows[3][-1]) == 66


@pytest.mark.parametrize(
    ("kind", "points", "box"),
    [
        ("rectangle", [[20.2, 9], [10, 5]], (10, 5, 11, 5)),
        ("circle", [[20, 20], [23, 24]], (15, 15, 11, 11)),
        ("linestrip", [[1, 2], [9, 2], [9, 4]], (1, 2, 9, 3)),
        ("point", [[7, 8]], (7, 8, 1, 1)),
    ],
)
def test_labelme_shapes(tmp_path, kind, points, box):
    folder_of(tmp_path, ["a.png"], {"a.json": labelme(("spot", kind, points))})
    assert read_annotation(tmp_path / "a.json").defects[0].box == box
    assert read_photo(write_tables(tmp_path, tmp_path / "out")[0].mask).any()


def test_a_box_round_the_whole_good_part_does_not_hide_a_defect(tmp_path):
    folder_of(tmp_path, [], {"a.xml": voc(("OK", 1, 1, 60, 40), ("scratch", 5, 5, 6, 6))})
    assert read_annotation(tmp_path / "a.xml").label == "scratch"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no Pascal VOC"),
        ({"a.xml": voc()[:40]}, "a.xml: not a readable annotation"),
        ({"a.xml": voc(("", 1, 1, 2, 2))}, "no name"),
        ({"a.xml": voc(("x", "nan", 1, 2, 2))}, "no usable position"),
        ({"a.json": '{"shapes": [{"label": "x"}]}'}, "'points' is missing"),
        ({"a.xml": voc(), "a.json": labelme()}, "both describe"),
        ({"z.xml": voc(name="z.png")}, "its photo is not in"),
        ({"a.xml": voc()}, "1 photos have no annotation"),
        ({"a.xml": voc(("x", 1, 1, 2, 2), size=(600, 400)), "b.xml": voc()}, "made for a photo of 600 × 400"),
    ],
)
def test_doubtful_annotations_are_refused(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        write_tables(folder_of(tmp_path, ["a.png", "b.png"], files), tmp_path / "out")


def test_the_papers_grid_lies_in_the_middle_of_its_photo():
    boxes = grid_boxes((4096, 2168), (3, 2), (466, 450))
    assert boxes == [(x, y, 466, 450) for y in (634, 1084) for x in (1349, 1815, 2281)]
    with pytest.raises(PhotoError, match="does not fit"):
        grid_boxes((4096, 2168), (3, 2), (466, 450), centre=(600, 1000))


def test_crops_keep_their_pixels_and_their_photos_part(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4096, (50, 100), np.uint16)
    for label in ("fine", "rough"):
        write_photo(tmp_path / "in" / label / "1.png", pixels)
    run("crops", tmp_path / "in", "--out", tmp_path / "out", "--size", "30x20")
    crops = read_dataset(tmp_path / "out" / "crops.csv")
    assert [crop.label for crop in crops] == ["fine"] * 6 + ["rough"] * 6
    assert len({crop.part for crop in crops}) == 2
    assert (read_photo(crops[4].image) == pixels[25:45, 35:65]).all()
    with pytest.raises(DataError, match="not empty"):
        run("crops", tmp_path / "in", "--out", tmp_path / "out")
