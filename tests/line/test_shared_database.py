from concurrent.futures import ThreadPoolExecutor

import pytest
from line.rig import ONE_VIEW, photo
from services import wait_for

from rakelight.core.errors import ConfigError
from rakelight.line import dashboard
from rakelight.line.errors import StoreDown
from rakelight.line.records import now
from rakelight.line.store import photos
from rakelight.line.store.database import lock_stations, set_state, state_key


def test_stations_share_records_photos_and_charts_and_an_alarm_fires_once(start, database):
    text = ONE_VIEW + "[alarms]\nsubgroup = 10\nbaseline_parts = 50\nreject_run = 50\n"
    stations, events = [start(text, database=database, name=name) for name in ("east", "west")], []

    def run(station, label, parts):
        for number in range(parts):
            record = station.inspect(photo(label), batch="B", request_id=f"{label}{number}")
        station.settle()
        return record

    for station in stations:
        station.add_sink("test", events.append, ["alarm"])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, stations, ["good"] * 2, [25] * 2))
        east, _ = pool.map(run, stations, ["spot"] * 2, [15] * 2)
    with stations[1].database.read() as connection:
        view = dashboard.overview(connection, "8h", "gears")
        assert photos.get(connection, east.id, 0) == photo("spot")
    assert {name: counts.parts for name, counts in view.stations.items()} == {"east": 40, "west": 40}
    wait_for(lambda: all(s.settle() or s.health().backlog == {"test": 0} for s in stations))
    assert [alarm["kind"] for alarm in stations[0].alarms()] == ["rate"]
    assert len(events) == 1


def test_two_machines_cannot_be_the_same_station(start, database):
    other = start(database=database, name="other")
    with other.database.write() as connection:
        set_state(connection, state_key("seen by", "east"), {"host": "another machine", "time": now()})
    with pytest.raises(ConfigError, match="running on another machine"):
        start(database=database, name="east")


def test_without_its_database_a_station_refuses_parts_and_recovers_by_itself(start, database, postgres):
    station = start(database=database)
    before = station.inspect(photo(), request_id="1")
    postgres.stop(crash=True)
    try:
        with pytest.raises(StoreDown):
            station.inspect(photo(), request_id="2")
        assert not station.health().ready
        station.raise_alarm("camera", "The camera is frozen.")
        with pytest.raises(StoreDown):
            start(database=database, name="late starter")
        wait_for(lambda: station._watch.problem)
    finally:
        postgres.start()
    wait_for(lambda: station.health().ready)
    assert station.answered("1").to_dict() == before.to_dict()
    assert station.answered("2") is None
    assert station.inspect(photo(), request_id="2").verdict == "pass"
    station.settle()
    assert sorted(alarm["kind"] for alarm in station.alarms()) == ["camera", "database"]


def test_a_station_that_is_counting_holds_up_no_other_stations_parts(start, database):
    east, west = (start(database=database, name=name) for name in ("east", "west"))
    with west.database.write() as connection, ThreadPoolExecutor(1) as pool:
        lock_stations(connection)
        east.inspect(photo(), batch="B")
        settling = pool.submit(east.settle)
        assert [east.inspect(photo(), batch="B").verdict for _ in range(5)] == ["pass"] * 5
        assert not settling.done()
        connection.commit()
    east.settle()
    with west.database.read() as connection:
        assert dashboard.batch_report(connection, "B")["counts"].parts == 6
