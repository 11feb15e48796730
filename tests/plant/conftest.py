from contextlib import contextmanager

import pytest

from rakelight.core.images import read_photo, to_grey


@pytest.fixture(scope="session")
def photos(parts, model_path):
    """Test photos by the verdict that the model gives them."""
    from rakelight import load

    model, found = load(model_path), {"pass": [], "fail": []}
    for path in sorted(parts.glob("test/*/*")):
        found.get(model.predict(to_grey(read_photo(path))).verdict, []).append(path)
    assert len(found["pass"]) >= 3 and found["fail"]
    return found


@pytest.fixture
def plant(tmp_path, model_path):
    """`with plant(toml) as station` runs a station and its connectors. MODEL stands for the model's path."""
    from rakelight.line.config import read_station
    from rakelight.line.connectors import running
    from rakelight.line.station import Station

    @contextmanager
    def run(toml, products="[[products]]\nname = 'gears'\nnumber = 1\nmodel = MODEL\n", **overrides):
        path = tmp_path / "station.toml"
        path.write_text(f"name = 's1'\n{products}\n{toml}".replace("MODEL", f"'{model_path}'"), "utf-8")
        config = read_station(path, **overrides)
        with Station(config) as station, running(station, config.connectors):
            yield station

    return run


@pytest.fixture
def records():
    """A station's records, oldest first."""
    from rakelight.line.store.inspections import Search, every

    return lambda station: sorted(
        (record for page in every(station.database, Search()) for record in page),
        key=lambda record: record.id,
    )


@pytest.fixture
def alarms():
    """A station's alarms of one kind, newest first."""

    def of_kind(station, kind):
        station.settle()
        return [alarm for alarm in station.alarms() if alarm["kind"] == kind]

    return of_kind
