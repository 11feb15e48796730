import subprocess
import sys
from pathlib import Path

import pytest

from rakelight.core.config import read_config
from rakelight.core.errors import ConfigError
from rakelight.line.config import read_station
from rakelight.line.connectors.config import Connectors


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("folders = [{path = 'a', pattern = '{trey}'}]", r"folders\[1\].pattern: .*Did you mean 'tray'"),
        ("folders = [{path = 'a'}, {path = 'a/b'}]", "inspected twice"),
        ("folders = [{path = 'a', move_to = 'a/done'}]", "apart from the watched"),
        ("cameras.top = {}", "cameras.top: give exactly one of"),
        ("cameras.top = {stream = 'rtsp://camera'}", "needs latency_ms"),
        ("modbus = {}", "needs a camera"),
        ("modbus = {host = '0.0.0.0'}\ncameras.top.device = 0", "Modbus has no sign-in"),
        ("mqtt = {host = 'mqtt://broker:1883'}", "name or address alone"),
        ("mqtt = {host = 'broker', ca_file = 'ca.pem'}", "needs tls"),
        ("mqtt = {host = 'broker', topic = 'a/#'}", "mqtt.topic"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_key(tmp_path, toml, message):
    (tmp_path / "c.toml").write_text(toml)
    with pytest.raises(ConfigError, match=message):
        read_config(tmp_path / "c.toml", Connectors)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/plant/*.toml")), ids=lambda path: path.name
)
def test_the_examples_are_valid(path):
    assert read_station(path).connectors != Connectors()


def test_a_station_without_connectors_needs_none_of_their_libraries(model_path, tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pymodbus", "paho", "pypylon", "prometheus_client", "ray", "psycopg"]))
from pathlib import Path
from rakelight.line.config import read_station
from rakelight.line.connectors import Connectors, running
from rakelight.line.station import Station
with Station(read_station(Path({str(model_path)!r}))) as station:
    with running(station, Connectors()):
        print("runs")
    with running(station, Connectors(modbus={{}}, cameras={{"top": {{"video": "none.avi"}}}})):
        pass
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == "runs\n"
    assert "This needs the 'modbus' extra" in result.stderr


def test_numbers_mean_the_same_with_or_without_quotes():
    cameras = Connectors(cameras={"a": {"device": "0"}, "b": {"basler": 40012345}}).cameras
    assert (cameras["a"].device, cameras["b"].basler) == (0, "40012345")
