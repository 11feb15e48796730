import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from line.rig import ONE_VIEW, TWO_VIEWS, pause_past, photo
from services import wait_for

from rakelight.core.errors import ConfigError
from rakelight.core.images import read_photo
from rakelight.line.errors import BadRequest, Busy, Conflict, NotFound, TooLarge
from rakelight.line.filing import LARGE_BYTES
from rakelight.line.store import inspections, photos, tallies
from rakelight.line.store.inspections import Search


def stored(station, **search):
    with station.database.read() as connection:
        return inspections.find(connection, Search(**search), 1000)


def stored_photo(station, record, position=0):
    with station.database.read() as connection:
        return photos.get(connection, record.id, position)


def test_a_record_keeps_the_part_its_photo_and_the_versions(start_on_each):
    station = start_on_each()
    sent = photo("scratch", areas=[30])
    record = station.inspect(sent, name="齿轮.png", part="P1\r\n", tray="T1", batch="批次", machine="M1")
    assert stored(station)[0].to_dict() == station.record(record.id).to_dict()
    assert stored_photo(station, record) == sent
    row = station.record(record.id).to_dict()
    assert (row["part"], row["tray"], row["batch"], row["machine"]) == ("P1", "T1", "批次", "M1")
    assert (row["image"], row["verdict"], row["label"]) == ("齿轮.png", "fail", "scratch")
    assert (row["defects"], row["regions"][0]["area"]) == (("scratch",), 30)
    assert (row["model_version"], row["rules_version"]) == ("model", station.product.config.rules_version)


def test_an_array_is_stored_without_loss(start):
    station, pixels = start(), read_photo(photo())
    record = station.inspect(pixels)
    assert record.verdict == "pass"
    assert np.array_equal(read_photo(stored_photo(station, record)), pixels)


@pytest.mark.parametrize("content", [b"", b"not a photo", photo()[:40], np.zeros((2, 2, 7))])
def test_an_unreadable_photo_is_recorded_as_an_error(start, content):
    record = start().inspect(content, name="broken.png")
    assert record.verdict == "error"
    assert record.reason.startswith("broken.png: ")


def test_a_crashing_model_gives_an_error(start):
    station = start()
    station.product.view("").model.before = lambda: 1 / 0
    assert station.inspect(photo()).verdict == "error"


@pytest.mark.parametrize(
    ("top", "side", "verdict"),
    [
        (photo(), photo(), "pass"),
        (photo("spot"), photo(), "fail"),
        (photo(), photo(verdict="review"), "review"),
        (b"broken", photo(), "error"),
        (photo("spot"), b"broken", "error"),
    ],
    ids=range(5),
)
def test_the_worst_view_decides(start, top, side, verdict):
    station = start(TWO_VIEWS)
    first = station.inspect(top, part="P", view="top", tray="T")
    last = station.inspect(side, part="P", view="side")
    assert (first.verdict, last.verdict, last.id, last.tray) == ("pending", verdict, first.id, "T")
    assert len(stored(station)) == 1


def test_views_that_arrive_at_once_make_one_record_a_part(start_on_each):
    station = start_on_each(TWO_VIEWS)
    jobs = [(f"P{number}", view) for number in range(15) for view in ("top", "side")]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda job: station.inspect(photo(), part=job[0], view=job[1]), jobs))
    assert [(record.verdict, len(record.views)) for record in stored(station)] == [("pass", 2)] * 15


def test_the_same_part_number_on_another_tray_is_another_part(start):
    station = start(TWO_VIEWS)
    station.inspect(photo(), part="1", tray="A", view="top")
    assert station.inspect(photo(), part="1", tray="B", view="side").verdict == "pending"


def test_a_second_photo_of_one_view_neither_completes_a_part_nor_hides_a_defect(start):
    station = start(TWO_VIEWS)
    station.inspect(photo("spot"), part="P", view="top")
    assert station.inspect(photo(), part="P", view="top").verdict == "pending"
    assert station.inspect(photo(), part="P", view="side").verdict == "fail"


def test_a_missing_view_ends_as_an_error_which_a_late_photo_does_not_change(start_on_each):
    station = start_on_each(TWO_VIEWS + "deadline_s = 1")
    first = station.inspect(photo(), part="P", view="top")
    pause_past(first)
    station.settle()
    assert "side" in station.record(first.id).reason
    late = station.inspect(photo(), part="P", view="side")
    assert (late.id, late.verdict, len(late.views)) == (first.id, "error", 2)


def test_a_missed_deadline_never_passes(start):
    station = start(ONE_VIEW + "deadline_s = 0.05")
    station.product.view("").model.before = lambda: time.sleep(0.06)
    record = station.inspect(photo())
    assert (record.verdict, record.reason[:15]) == ("error", "Missed deadline")
    station.close()
    assert start().inspect(photo(), deadline=time.monotonic() - 0.01).verdict == "error"


def test_a_request_that_cannot_be_placed_is_refused(start):
    station = start("max_upload_mb = 0.01\n" + TWO_VIEWS)
    for request, message in [
        ({"view": "top"}, "give `part`"),
        ({"view": "tpo", "part": "P"}, "Did you mean 'top'"),
        ({"part": "P"}, "no view ''"),
        ({"view": "top", "part": "P" * 201}, "part is over 200"),
        ({"view": "top", "part": "a\0b"}, "not text"),
        ({"view": "top", "part": "P", "product": "nuts"}, "no product"),
    ]:
        with pytest.raises(BadRequest, match=message):
            station.inspect(photo(), **request)
    with pytest.raises(TooLarge):
        station.inspect(bytes(10_001), part="P", view="top")
    assert not stored(station)


def test_a_repeat_gets_the_first_answer_and_other_content_a_conflict(start_on_each):
    station = start_on_each(TWO_VIEWS + ONE_VIEW)
    top, side = ({"part": "P", "view": view, "request_id": view} for view in ("top", "side"))
    first = [station.inspect(photo(), **request).to_dict() for request in (top, side)]
    station.close()
    station = start_on_each(TWO_VIEWS + ONE_VIEW)
    station.switch("gears")
    assert [station.inspect(photo(), **request).to_dict() for request in (top, side)] == first
    assert station.answered("side").to_dict() == first[1]
    assert station.answered("never") is None
    for content, request in ((photo("spot"), top), (photo(), top | {"part": "Q"})):
        with pytest.raises(Conflict):
            station.inspect(content, **request)
    assert len(stored(station)) == 1


def test_simultaneous_repeats_make_one_record(start_on_each):
    station = start_on_each()
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda _: station.inspect(photo(), request_id="7"), range(12)))
    assert {answer.id for answer in answers} == {record.id for record in stored(station)} == {answers[0].id}


def test_overload_is_refused_at_once(start):
    station, release = start("queue = 2\n" + ONE_VIEW), threading.Event()
    station.product.view("").model.before = release.wait
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(station.inspect, photo()) for _ in range(2)]
        wait_for(lambda: station.health().in_flight == 2)
        with pytest.raises(Busy):
            station.inspect(photo())
        release.set()
    assert [future.result().verdict for future in waiting] == ["pass", "pass"]


def test_a_whole_part_is_one_new_record_and_faults_never_pass(start_on_each):
    station = start_on_each(TWO_VIEWS)
    station.inspect(photo("spot"), part="P", view="top")
    assert station.inspect_part({"top": photo(), "side": photo()}, part="P").verdict == "pass"
    assert station.inspect_part({"top": photo()}, part="Q").reason == "Missing view: side."
    assert station.inspect_part({"top": "frozen", "side": photo()}).reason == "top: frozen"
    assert station.fault("no frame", part="R", view="top").verdict == "pending"
    assert station.inspect(photo(), part="R", view="side").verdict == "error"
    assert station.fault("jammed", part="S").verdict == "error"


def test_a_voided_pass_becomes_an_error_in_the_record_and_the_counts(start_on_each):
    station = start_on_each()
    passed = station.inspect(photo(), request_id="1", batch="B")
    station.settle()
    for _ in range(2):
        assert station.void("1", "The PLC gave up.").id == passed.id
        assert station.void("2", "The PLC gave up.", batch="B").verdict == "error"
    station.settle()
    with station.database.read() as connection:
        counts = tallies.of_batches(connection, ["B"], "batch")["B"]
    assert (counts.parts, +counts.verdicts, station.answered("1").verdict) == (2, {"error": 2}, "error")


def test_a_switch_lasts_and_parts_under_way_finish_as_what_they_began_as(start_on_each):
    station = start_on_each(TWO_VIEWS + ONE_VIEW)
    begun = station.inspect(photo(), part="P", view="top")
    assert station.switch(1).name == "gears"
    ended = station.inspect(photo(), part="P", view="side")
    assert (ended.id, ended.product, ended.verdict) == (begun.id, "spools", "pass")
    with pytest.raises(BadRequest, match="Did you mean 'spools'"):
        station.switch("spool")
    station.close()
    assert start_on_each(TWO_VIEWS + ONE_VIEW).inspect(photo()).product == "gears"


def test_nothing_passes_while_the_reference_check_fails(start, tmp_path):
    (tmp_path / "good.png").write_bytes(photo())
    (tmp_path / "bad.png").write_bytes(photo())
    station = start(ONE_VIEW + 'good = ["good.png"]\nbad = ["bad.png"]')
    assert not station.health().ready
    assert "bad.png gave pass" in station.inspect(photo()).reason
    assert [alarm["kind"] for alarm in station.alarms()] == ["reference"]
    (tmp_path / "bad.png").write_bytes(b"unreadable, which proves nothing")
    assert station.lineup.check("gears").problem
    (tmp_path / "bad.png").write_bytes(photo("spot"))
    assert not station.lineup.check("gears").problem
    assert (station.inspect(photo()).verdict, station.health().ready) == ("pass", True)


def test_a_model_that_passes_a_bad_reference_is_not_promoted(start, tmp_path):
    (tmp_path / "bad.png").write_bytes(photo("spot"))
    station = start(ONE_VIEW + 'bad = ["bad.png"]')
    with pytest.raises(Conflict, match="Not promoted"):
        station.lineup.promote("gears", "", station.lineup.folder / "blind", "Ann")
    assert station.inspect(photo("spot")).verdict == "fail"


def test_a_promotion_outlasts_a_restart_but_not_a_new_model_in_the_file(start_on_each):
    station = start_on_each()
    for name in ("second", "third"):
        station.lineup.promote("gears", "", station.lineup.folder / name, "Ann")
    station.lineup.roll_back("gears", "")
    for text, version in ((ONE_VIEW, "second"), (ONE_VIEW.replace('"model"', '"newer"'), "newer")):
        station.close()
        station = start_on_each(text)
        assert station.inspect(photo()).views[0].model_version == version
    with pytest.raises(Conflict, match="nothing to go back to"):
        station.lineup.roll_back("gears", "")


def test_one_process_a_station(start_on_each):
    start_on_each()
    with pytest.raises(ConfigError, match="already running"):
        start_on_each()


def test_search_and_paging(start_on_each):
    station = start_on_each()
    made = [
        station.inspect(photo("spot" if n % 3 else "good"), tray=f"T{n % 2}", batch=f"B{n // 6}")
        for n in range(12)
    ]
    assert [r.id for r in stored(station, tray="T0", batch="B1", verdict="fail")] == [made[10].id, made[8].id]
    assert stored(station, tray="%") == stored(station, until=made[0].time) == []
    assert len(stored(station, since=made[0].time)) == 12
    with station.database.read() as connection:
        page = inspections.find(connection, Search(), 5, before=made[7].id)
    assert [record.id for record in page] == [record.id for record in made[6:1:-1]]
    with pytest.raises(NotFound):
        station.record(999)


def test_a_large_photo_is_written_ahead_and_never_left_without_a_record(start_on_each):
    def photos_held():
        with station.database.read() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM photos").scalar()

    station, large = start_on_each(), photo() + b"\1" * LARGE_BYTES
    station.product.view("").model.before = lambda: wait_for(photos_held)
    record = station.inspect(large, request_id="1")
    assert (record.verdict, station.inspect(large, request_id="1").id) == ("pass", record.id)
    with pytest.raises(Conflict):
        station.inspect(large + b"\1", request_id="1")
    assert photos_held() == 1
    with station.database.write() as connection:
        photos.stage(connection, station.name, b"as a crash leaves it")
    station.close()
    station = start_on_each()
    assert (photos_held(), stored_photo(station, record)) == (1, large)
