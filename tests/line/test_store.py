import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from line.rig import GRADED, ONE_VIEW, photo
from sqlalchemy import text

from rakelight.core.errors import ConfigError, DataError
from rakelight.line import backup, dashboard
from rakelight.line.errors import Conflict, NotFound
from rakelight.line.records import Decision, now
from rakelight.line.store import photos, reviews, schema
from rakelight.line.store.accounts import Accounts
from rakelight.line.store.tallies import DAY


def decide(station, record, verdict, reviewer="Ann", revision=1, **more):
    with station.database.write() as connection:
        return reviews.decide(connection, record.id, Decision(verdict, reviewer, now(), revision, **more))


def has_photo(station, record):
    with station.database.read() as connection:
        return bool(photos.kept(connection, record.id))


def test_the_migrations_build_the_schema(start_on_each):
    with start_on_each().database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_database_of_the_first_release_opens_whole(start, tmp_path):
    (tmp_path / "rakelight-data").mkdir()
    with closing(sqlite3.connect(tmp_path / "rakelight-data/station.db")) as old:
        old.executescript((Path(__file__).parent / "release-0.1.sql").read_text(encoding="utf-8"))
    station = start(ONE_VIEW + GRADED)
    record = station.answered("1")
    assert (record.id, record.grade, record.views[0].prediction["label"]) == (1, "A", "spot")
    assert (station.record(1).review.reviewer, has_photo(station, record)) == ("Ann", True)
    assert station.alarms()[-1]["kind"] == "camera"
    assert Accounts(station.database).sign_in("Ann", "first release")
    with station.database.read() as connection:
        assert dashboard.batch_report(connection, "B1")["counts"].defects == {"spot": 1}


def test_a_newer_database_is_refused(start_on_each):
    station = start_on_each()
    with station.database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    station.close()
    with pytest.raises(ConfigError, match="newer rakelight"):
        start_on_each()


def test_the_queue_offers_unsure_sampled_and_downgraded_parts(start_on_each):
    station = start_on_each("review_sample = 1\n" + ONE_VIEW + GRADED)
    files = (photo(verdict="review"), photo(), photo("spot", areas=[9]), b"unreadable")
    unsure, passed, downgraded, _ = (station.inspect(content) for content in files)
    for record in (unsure, passed, downgraded):
        with station.database.read() as connection:
            assert reviews.next_up(connection, None).id == record.id
        assert decide(station, record, "fail").verdict == record.verdict
    with station.database.read() as connection:
        assert reviews.next_up(connection, None) is None
        assert reviews.sample_results(connection, 0) == {"fail": 1}


def test_two_reviewers_cannot_silently_overwrite_each_other(start_on_each):
    station = start_on_each()
    record = station.inspect(photo(verdict="review"))
    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(decide, station, record, *said) for said in (("pass", "Ann"), ("fail", "Bo"))]
    assert {type(attempt.exception()) for attempt in tries} == {type(None), Conflict}
    overruled = decide(station, record, "fail", "Cy", revision=2, note="a crack")
    assert [made.revision for made in overruled.decisions] == [1, 2]
    assert overruled.to_dict()["review"]["reviewer"] == "Cy"


def test_retention_removes_only_old_unjudged_photos_of_its_verdict(start_on_each):
    station = start_on_each()
    old = [station.inspect(photo()) for _ in range(30)]
    judged, failed = station.inspect(photo()), station.inspect(photo("spot"))
    decide(station, judged, "pass")
    with station.database.write() as connection:
        connection.execute(schema.records.update().values(time=schema.records.c.time - 400 * DAY))
    new = station.inspect(photo())
    station.settle()
    assert all(has_photo(station, record) for record in old)
    station.close()
    station = start_on_each("keep_photos_days = { pass = 7 }\n" + ONE_VIEW)
    station.settle()
    assert not any(has_photo(station, record) for record in old)
    assert all(has_photo(station, record) for record in (judged, failed, new))
    assert station.record(old[0].id).verdict == "pass"


def test_the_dashboard_agrees_with_the_records(start_on_each):
    station = start_on_each(ONE_VIEW + GRADED)
    mix = [photo()] * 6 + [photo("spot", areas=[9])] * 2 + [photo("scratch"), b"unreadable"]
    for number, content in enumerate(mix * 2):
        station.inspect(content, batch=f"B{number // 10}", machine=f"M{number % 2}")
        if number % 7 == 0:
            station.settle()
    station.settle()
    with station.database.read() as connection:
        for period in dashboard.PERIODS:
            view = dashboard.overview(connection, period, "gears")
            assert (view.counts.parts, view.counts.passed_share, view.counts.downgraded) == (20, 0.8, 6)
            assert (view.counts.defects, view.machines["M1"].parts) == ({"spot": 4, "scratch": 2}, 10)
        for by, rates in (("batch", [1 / 3] * 2), ("machine", [0.4, 0.25]), ("parts", [1 / 3])):
            points, _ = dashboard.control_chart(
                connection, view, "gears", "downgraded", by, station.config.alarms
            )
            assert [point.rate for point in points] == rates
        assert dashboard.batch_report(connection, "B1")["counts"].grades == {"AA": 6, "A": 2, "reject": 1}
        assert [batch["name"] for batch in dashboard.batch_list(connection)] == ["B1", "B0"]
        with pytest.raises(NotFound):
            dashboard.batch_report(connection, "B9")


@pytest.mark.parametrize("route", [("sqlite", "sqlite"), ("sqlite", "postgresql"), ("postgresql", "sqlite")])
def test_a_backup_of_a_running_station_restores_into_either_database(
    start, configure, request, tmp_path, route
):
    source, target = (request.getfixturevalue("database") if kind == "postgresql" else None for kind in route)
    station = start(database=source)
    (station.lineup.folder / "second").mkdir(parents=True)
    (station.lineup.folder / "second/weights").write_text("kept")
    station.lineup.promote("gears", "", station.lineup.folder / "second", "Ann")
    record = decide(station, station.inspect(photo("spot"), part="P", request_id="1"), "fail")
    token = Accounts(station.database).add_token("plc", "operator")
    assert backup.back_up(station.config, tmp_path / "backup") == 1
    with pytest.raises(DataError, match="not empty"):
        backup.back_up(station.config, tmp_path / "backup")
    station.close()
    with pytest.raises(ConfigError, match="overwrites nothing"):
        backup.restore(station.config, tmp_path / "backup")

    elsewhere = {"data": tmp_path / "new", "database": target}
    assert backup.restore(configure(**elsewhere), tmp_path / "backup") == 1
    station = start(**elsewhere)
    assert station.record(record.id) == record
    assert station.answered("1") == replace(record, decisions=())
    assert has_photo(station, record)
    assert Accounts(station.database).holder(token).name == "plc"
    assert (station.lineup.folder / "second/weights").read_text() == "kept"
    following = station.inspect(photo())
    assert (following.id, following.views[0].model_version) == (record.id + 1, "second")
