import os
import shutil
import time
from pathlib import PurePath

import pytest
from services import wait_for

from rakelight.core.errors import ConfigError
from rakelight.core.images import encode_photo, read_photo
from rakelight.line.connectors.names import NamePattern

WATCH = "[[connectors.folders]]\npath = 'drop'\nsettle_ms = 30\n"


@pytest.fixture
def drop(tmp_path):
    (tmp_path / "drop").mkdir()
    return tmp_path / "drop"


@pytest.fixture
def seen(records):
    """Wait for this many finished records."""

    def finished(station, count):
        wait_for(lambda: sum(record.verdict != "pending" for record in records(station)) >= count)
        return records(station)

    return finished


@pytest.mark.parametrize(
    ("pattern", "name", "fields"),
    [
        ("{batch}_{tray}_*", "B7_T03_0001_x.JPG", {"batch": "B7", "tray": "T03"}),
        ("{batch}_{tray}.png", "sub/批1_盘2.PNG", {"batch": "批1", "tray": "盘2"}),
        ("{batch}\\cam(1)-{part}", "2027/lot.5/CAM(1)-1.5.bmp", {"batch": "lot.5", "part": "1.5"}),
        ("{batch}/{batch}-{part}", "a/b-1.png", None),
        ("{batch}/{part}", "1.png", None),
        ("{batch}_{tray}", "nothing.png", None),
        (None, "any/thing.png", {}),
    ],
)
def test_fields_come_from_the_name(pattern, name, fields):
    assert NamePattern(pattern).read(PurePath(name)) == fields


def test_each_file_is_inspected_once_across_restarts(plant, photos, drop, seen, tmp_path):
    toml = WATCH + "pattern = '{batch}/{tray}_{part}'"
    (drop / "批7").mkdir()
    suffix = photos["pass"][0].suffix
    first = shutil.copy(photos["pass"][0], drop / "批7" / f"T1_1{suffix}")
    for ignored in ("T1_9.png.part", ".T1_9.png", "Thumbs.db"):
        shutil.copy(first, drop / "批7" / ignored)
    with plant(toml) as station:
        seen(station, 1)
    shutil.copy(photos["fail"][0], drop / "批7" / f"T1_2{suffix}")
    with plant(toml) as station:
        seen(station, 2)
    shutil.rmtree(tmp_path / "rakelight-data" / "folders")  # as if it died before noting them
    os.utime(first, (1, 1))
    shutil.copy(first, drop / "批7" / f"T2_3{suffix}")
    with plant(toml) as station:
        assert [(r.batch, r.tray, r.part, r.verdict) for r in seen(station, 3)] == [
            ("批7", "T1", "1", "pass"),
            ("批7", "T1", "2", "fail"),
            ("批7", "T2", "3", "pass"),
        ]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("preallocated", [False, True])
def test_a_stalled_upload_is_waited_for(plant, photos, drop, seen, records, suffix, preallocated):
    content = encode_photo(read_photo(photos["fail"][0]), suffix)
    with plant(WATCH) as station, (drop / f"a{suffix}").open("wb", buffering=0) as file:
        file.truncate(len(content) * preallocated)
        file.write(content[: len(content) // 2])
        time.sleep(0.3)
        assert not records(station)
        file.write(content[len(content) // 2 :])
        assert [record.verdict for record in seen(station, 1)] == ["fail"]


def test_a_name_that_is_written_again_is_a_new_part(plant, photos, drop, seen):
    with plant(WATCH) as station:
        for count, verdict in enumerate(("pass", "fail"), 1):
            shutil.copy(photos[verdict][0], drop / "latest.png")
            assert seen(station, count)[-1].verdict == verdict


def test_no_file_is_passed_over_in_silence(plant, photos, drop, seen):
    (drop / "T1_1.png").write_bytes(b"")
    (drop / "T1_2.heic").write_bytes(b"not a photo")
    shutil.copy(photos["pass"][0], drop / "unnamed.png")
    shutil.copy(photos["pass"][0], drop / f"{'T' * 220}_4.png")
    with plant(WATCH + "give_up_s = 0.1\npattern = '{tray}_{part}'") as station:
        found = seen(station, 4)
    assert [record.verdict for record in found] == ["error"] * 4
    assert any("unnamed.png: the name does not fit" in record.reason for record in found)


def test_views_are_joined_and_finished_files_moved_without_overwriting(plant, photos, drop, seen, tmp_path):
    views = (
        "[[products]]\nname = 'p'\nviews = [{name = 'top', model = MODEL}, {name = 'side', model = MODEL}]"
    )
    with pytest.raises(ConfigError, match="to join a part"), plant(WATCH, products=views):
        pass
    with plant(WATCH + "pattern = '{part}-{view}'\nmove_to = 'done'", products=views) as station:
        for count, side in enumerate((photos["fail"][0], photos["pass"][2]), 1):
            shutil.copy(photos["pass"][count - 1], drop / "1-top.png")
            shutil.copy(side, drop / "1-side.png")
            found = seen(station, count)
            wait_for(lambda: not any(drop.iterdir()))
    assert [(record.verdict, len(record.views)) for record in found] == [("fail", 2), ("pass", 2)]
    assert len(list((tmp_path / "done").iterdir())) == 4


def test_a_missing_folder_alarms_until_it_is_back(plant, photos, tmp_path, seen, alarms):
    with plant(WATCH) as station:
        wait_for(lambda: alarms(station, "folder"))
        (tmp_path / "drop").mkdir()
        shutil.copy(photos["pass"][0], tmp_path / "drop")
        seen(station, 1)
        wait_for(lambda: alarms(station, "folder")[0]["cleared"])


def test_files_wait_while_the_database_is_down(plant, photos, drop, seen, database, postgres):
    with plant(WATCH, database=database) as station:
        postgres.stop()
        shutil.copy(photos["pass"][0], drop)
        wait_for(lambda: not station.health().ready)
        postgres.start()
        assert [record.verdict for record in seen(station, 1)] == ["pass"]
