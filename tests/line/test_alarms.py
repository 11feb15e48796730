import importlib.util
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median

import pytest
from line.rig import ONE_VIEW, photo
from services import wait_for

from rakelight.line import counting
from rakelight.line.charts import Baseline, Charts, sigma_z
from rakelight.line.config import AlarmConfig
from rakelight.line.records import Alarm, Record
from rakelight.line.store import alarms

QUICK = ONE_VIEW + "[alarms]\nsubgroup = 10\nbaseline_parts = 50\nreject_run = 50\n"


def kinds(station):
    station.settle()
    return [alarm["kind"] for alarm in station.alarms()]


def test_false_alarms_and_time_to_detection_by_simulation():
    spec = importlib.util.spec_from_file_location(
        "sim", Path(__file__).parents[2] / "benchmarks/line_alarms.py"
    )
    simulation = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(simulation)
    false_alarms, delays = simulation.simulate(runs=25, parts=4000, machines=4)
    assert false_alarms <= 1
    assert median(delays) <= 150


def test_sigma_z_is_laneys_and_widens_the_limit():
    # z = ±1 by turns, so every moving range is 2.
    assert sigma_z([45, 55, 45, 55], 100) == pytest.approx(2 / 1.128)
    steady, wild = (Baseline(0, 2000, 100, {"x": 200}, {"x": spread}) for spread in (1, 2))
    assert wild.limit("x", 100, 4) > steady.limit("x", 100, 4) + 0.1
    assert steady.limit("x", 1000, 4) < steady.limit("x", 100, 4)


def test_a_burst_inside_the_baseline_is_left_out_of_it():
    parts = [["x"] if number % 50 == 0 or 900 <= number < 960 else [] for number in range(2000)]
    baseline = Baseline.of(parts, AlarmConfig(), 0)
    assert (baseline.parts, baseline.hits) == (1900, {"x": 38})


@pytest.mark.parametrize(
    ("scope", "tags", "every"),
    [
        ("machine", lambda n: {"machine": f"M{n % 21}"}, 105),  # 20 % on one machine of 21
        ("batch", lambda n: {"batch": "B"}, 16),  # 6 %: too little for any hundred parts to show
        ("window", lambda n: {}, 16),
        ("line", lambda n: {"batch": f"B{n // 10}", "time": n * 3_600_000}, 5),
    ],
)
def test_each_chart_catches_what_the_others_cannot(scope, tags, every):
    charts = Charts(AlarmConfig(), defaultdict(dict).__getitem__)
    baseline = Baseline(0, 2000, 100, {"downgraded": 40}, {})
    raised = []
    for number in range(3000):
        known = {"part": "", "tray": "", "batch": "", "machine": "", "time": 0} | tags(number)
        bad = number % every == 0
        record = Record(
            number,
            station="s",
            product="p",
            rules_version="",
            deadline=0,
            verdict="pass",
            downgraded=bad,
            **known,
        )
        raised += [said.details["scope"] for said in charts.feed(record, baseline) if isinstance(said, Alarm)]
    assert raised[0] == scope
    assert raised.count(scope) == 1


def test_a_burst_alarms_once_across_a_restart_and_leaves_the_baseline_alone(start_on_each):
    station = start_on_each(QUICK)
    for _ in range(50):
        station.inspect(photo(), machine="M1")
    assert kinds(station) == []
    for _ in range(2):
        for _ in range(10):
            station.inspect(photo("spot"), machine="M1", batch="B7")
        assert kinds(station) == ["rate"]
        with station.database.write() as connection:
            alarms.acknowledge(connection, station.alarms()[0]["id"], "Ann")
            assert counting.baseline_of(connection, "gears").hits == {}
        station.close()
        station = start_on_each(QUICK)
    (alarm,) = station.alarms()
    assert (alarm["acknowledged_by"], alarm["cleared"]) == ("Ann", None)
    assert all(word in alarm["message"] for word in ("spot", "machine M1", "batch B7"))
    for label in ["good"] * 10 + ["spot"] * 10:
        station.inspect(photo(label), machine="M1")
    assert kinds(station) == ["rate", "rate"]


def test_a_run_of_rejects_alarms_before_there_is_a_baseline(start):
    station = start()
    for label in ["spot"] * 4 + ["good"] + ["spot"] * 4:
        station.inspect(photo(label))
    assert kinds(station) == []
    for _ in range(9):
        station.inspect(b"unreadable")
    assert kinds(station) == ["run"]


def test_drifting_light_alarms_and_clears(start):
    station = start(ONE_VIEW + "[alarms]\ndrift_photos = 10")
    for light, expected in ((100, []), (40, ["drift"]), (40, ["drift"]), (100, ["drift"])):
        for _ in range(10):
            station.inspect(photo(light=light))
        assert kinds(station) == expected
    assert station.alarms()[0]["cleared"]


def test_low_disk_space_alarms_once(start):
    text = ONE_VIEW + "[alarms]\nmin_free_gb = 1e9"
    start(text).close()
    assert kinds(start(text)) == ["disk"]


def test_a_flickering_condition_is_one_alarm_until_someone_has_seen_it(start_on_each):
    station = start_on_each()
    for _ in range(3):
        station.raise_alarm("camera", "The camera is frozen.", "top")
        station.clear_alarm("camera", "top")
    assert kinds(station) == ["camera"]
    with station.database.write() as connection:
        for name in ("Ann", "Bo"):
            assert alarms.acknowledge(connection, station.alarms()[0]["id"], name)["acknowledged_by"] == "Ann"
    station.raise_alarm("camera", "The camera is frozen.", "top")
    assert kinds(station) == ["camera", "camera"]
    assert station.health().open_alarms == 1


@pytest.fixture
def hook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.calls.append((server.status, self.headers["X-Key"], body))
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.calls, server.status = [], 500
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_a_webhook_is_retried_in_order_and_across_a_restart(start_on_each, hook):
    text = (
        f'{ONE_VIEW}[[webhooks]]\nurl = "http://127.0.0.1:{hook.server_port}/"\nheaders = {{ X-Key = "k" }}'
    )
    station = start_on_each(text)
    station.inspect(photo())
    for camera in ("top", "side"):
        station.raise_alarm("camera", f"{camera} is frozen.", camera)
    station.settle()
    wait_for(lambda: len(hook.calls) >= 2)
    station.close()
    hook.status = 200
    station = start_on_each(text)
    wait_for(lambda: station.settle() or station.health().backlog == {"webhook": 0})
    delivered = [body for status, key, body in hook.calls if (status, key) == (200, "k")]
    assert [body["alarm"]["message"] for body in delivered] == ["top is frozen.", "side is frozen."]
    assert delivered[0]["id"] == hook.calls[0][2]["id"] != delivered[1]["id"]


def test_sinks_and_observers_get_each_finished_record_once(start_on_each):
    station, events, seen = start_on_each(), [], []
    station.add_sink("test", events.append)
    station.observe(lambda record: 1 / 0)
    station.observe(seen.append)
    ids = [station.inspect(photo(), request_id=request).id for request in "aab"]
    wait_for(lambda: len(events) == 2)
    assert [event.payload["id"] for event in events] == [record.id for record in seen] == ids[1:]
