import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from services import HOST, Scene, free_port, wait_for
from typer.testing import CliRunner

from rakelight.cli.app import app
from rakelight.core.errors import ConfigError, RakelightError
from rakelight.core.images import read_photo, to_grey
from rakelight.line.connectors.journal import Entry, Journal
from rakelight.line.connectors.registers import STATUS_ADDRESS, Command, Fault

pytest.importorskip("pypylon")
ModbusTcpClient = pytest.importorskip("pymodbus.client").ModbusTcpClient
Plc = pytest.importorskip("rakelight.line.connectors.simulator").Plc

TWO_PRODUCTS = """
[[products]]
name = 'gears'
number = 1
model = MODEL
grades = ['A', 'scrap']
[[products]]
name = 'shafts'
number = 7
views = [{name = 'top', model = MODEL}, {name = 'side', model = MODEL}]
"""


@pytest.fixture
def cell(plant, photos, tmp_path, monkeypatch):
    """`with cell() as it`: a station with emulated cameras, and a simulated PLC."""
    monkeypatch.setenv("PYLON_CAMEMU", "2")
    good, bad = ([to_grey(read_photo(path)) for path in photos[verdict]] for verdict in ("pass", "fail"))
    top, side, port = Scene(tmp_path, good[0]), Scene(tmp_path, good[0], "0815-0001"), free_port()

    @contextmanager
    def run(modbus="", both=False, **more):
        toml = f"[connectors.modbus]\nport = {port}\n{modbus}\n[connectors.cameras.top]\n{top.toml}"
        toml += f"[connectors.cameras.side]\n{side.toml}" if both else ""
        with plant(toml, **more) as station, Plc(HOST, port, timeout=10) as plc:
            yield SimpleNamespace(station=station, plc=plc, port=port, top=top, side=side, good=good, bad=bad)

    return run


def hold_inspections(station, monkeypatch, *, after_storing):
    """Stall the station until the returned event is set."""
    release, inspect = threading.Event(), station.inspect_part

    def stalled(*views, **request):
        record = inspect(*views, **request) if after_storing else None
        release.wait(20)
        return record or inspect(*views, **request)

    monkeypatch.setattr(station, "inspect_part", stalled)
    return release


def test_each_trigger_gets_its_own_result_and_record(cell, records):
    with cell() as it:
        cycles = []
        for part, pixels in [(70000, it.good[0]), (2**32 - 1, it.bad[0]), (70000, it.good[1])]:
            it.top.show(pixels)
            cycles.append(it.plc.inspect(part))
        assert [(c.accepted, c.verdict, c.fault) for c in cycles] == [
            (True, "pass", None),
            (False, "fail", None),
            (True, "pass", None),
        ]
        assert [(r.part, r.verdict) for r in records(it.station)] == [
            (str(c.part), c.verdict) for c in cycles
        ]


def test_the_documented_registers(cell, records):
    with cell("word_order = 'low-first'") as it, ModbusTcpClient(HOST, port=it.port) as client:

        def read():
            return client.read_holding_registers(100, count=10, device_id=255).registers

        assert read()[1:7] == [0, 0, 0, 0, 0, Fault.HANDSHAKE]
        client.write_register(3, 0)
        beat, *rest = read()
        assert rest == [1, 0, 0, 0, 0, 0, 1, 0, 0]
        client.write_registers(0, [1, 5, 2])
        client.write_register(3, 1)
        wait_for(lambda: read()[2])
        assert read()[1:] == [0, 1, 1, 1, 0, 0, 1, 5, 2]
        for _ in range(3):  # a PLC that writes its block at every scan
            client.write_registers(0, [1, 5, 2, 1, 0])
        client.write_registers(3, [0, 1])
        assert read()[1:] == [1, 0, 0, 0, 0, 0, 1, 0, 0]
        assert wait_for(lambda: read()[0] != beat)
        assert [record.part for record in records(it.station)] == [str(2 * 65536 + 5)]
        assert client.write_register(STATUS_ADDRESS + 3, 1).isError()
        assert client.write_coil(48, True).isError()


def test_products_follow_the_plc_and_the_worst_view_decides(cell, records):
    with cell(
        both=True, products=TWO_PRODUCTS.replace("model = MODEL\ng", "views = [{name='top', model=MODEL}]\ng")
    ) as it:
        it.side.show(it.bad[0])
        assert it.plc.inspect(1, product=1).grade == 1
        assert it.plc.inspect(2, product=7).verdict == "fail"
        assert (it.plc.status().product, it.station.product.name) == (7, "shafts")
        assert it.plc.wait_until_ready(9, seconds=0) == "not ready: product"
        assert it.plc.trigger(3, product=9).fault == "product"
        wait_for(lambda: len(records(it.station)) == 3)
        assert [(r.verdict, len(r.views)) for r in records(it.station)] == [
            ("pass", 1),
            ("fail", 2),
            ("error", 1),
        ]


def test_a_product_without_its_cameras_is_not_ready(cell):
    with cell(products=TWO_PRODUCTS) as it:
        assert it.plc.wait_until_ready(7, seconds=0) == "not ready: product"
        assert it.plc.inspect(1, product=1).accepted


def test_a_frozen_camera_rejects_alarms_once_and_recovers(cell, records, alarms):
    with cell() as it:
        it.top.show(it.good[1], frozen=True)
        assert it.plc.inspect(1).accepted
        assert it.plc.inspect(2).fault == it.plc.trigger(3).fault == "camera"
        it.top.show(it.good[2])
        assert it.plc.inspect(4).accepted
        found = {record.part: record for record in records(it.station)}
        assert [found[part].verdict for part in "1234"] == ["pass", "error", "error", "pass"]
        assert "frozen" in found["2"].reason
        (alarm,) = alarms(it.station, "camera")
        assert alarm["cleared"]


@pytest.mark.parametrize("after_storing", [False, True])
def test_a_late_pass_is_a_reject_on_the_wire_and_in_the_record(cell, records, monkeypatch, after_storing):
    with cell("deadline_ms = 700") as it:
        release = hold_inspections(it.station, monkeypatch, after_storing=after_storing)
        cycle = it.plc.inspect(1)
        assert (cycle.accepted, cycle.fault) == (False, "deadline")
        assert not it.plc.status().ready
        release.set()
        wait_for(lambda: [record.verdict for record in records(it.station)] == ["error"])
        assert it.plc.wait_until_ready() is None
        assert it.plc.status().result == 0


def test_an_early_trigger_rejects_both_parts(cell, records, monkeypatch):
    with cell("deadline_ms = 20000") as it:
        release = hold_inspections(it.station, monkeypatch, after_storing=True)
        it.plc.wait_until_ready()
        it.plc.send(Command(part_2=1, trigger=1))
        it.plc.send(Command())
        assert it.plc.trigger(2).fault == "handshake"
        release.set()
        wait_for(lambda: {r.part: r.verdict for r in records(it.station)} == {"1": "error", "2": "error"})


def test_an_unacknowledged_pass_is_not_shown_for_the_next_part(cell):
    with cell() as it:
        it.plc.wait_until_ready()
        it.plc.send(Command(part_2=1, trigger=1))
        wait_for(lambda: it.plc.status().result)
        it.plc.send(Command())
        it.plc.send(Command(part_2=2, trigger=1))
        status = it.plc.status()
        assert (status.done, status.result, status.fault, status.part_2) == (1, 0, Fault.HANDSHAKE, 2)


def test_a_pass_that_the_plc_gave_up_on_becomes_an_error(cell, records, monkeypatch):
    with cell("deadline_ms = 20000") as it, Plc(HOST, it.port, timeout=0.5) as hasty:
        release = hold_inspections(it.station, monkeypatch, after_storing=True)
        assert hasty.inspect(1).fault == "no result in time"
        release.set()
        assert hasty.wait_until_ready(seconds=10) is None
        wait_for(lambda: [record.verdict for record in records(it.station)] == ["error"])


def test_a_stopping_station_answers_the_part_under_way(cell, records, monkeypatch):
    with ThreadPoolExecutor(1) as pool, ExitStack() as links:
        with cell("deadline_ms = 20000") as it:
            release = hold_inspections(it.station, monkeypatch, after_storing=True)
            cycle = pool.submit(links.enter_context(Plc(HOST, it.port, timeout=20)).inspect, 1)
            wait_for(lambda: records(it.station))
            threading.Timer(0.3, release.set).start()
        assert cycle.result().accepted


def test_a_pass_that_the_plc_never_read_becomes_an_error(cell, records):
    with cell("deadline_ms = 1500") as it:
        it.plc.wait_until_ready()
        it.plc.send(Command(part_2=1, trigger=1))
        wait_for(lambda: records(it.station))
    with cell() as it:
        wait_for(lambda: [record.verdict for record in records(it.station)] == ["error"])


def test_a_trigger_left_high_over_a_restart_never_passes(cell):
    with cell() as it:
        assert it.plc.trigger(1).fault == "handshake"


def test_parts_rejected_while_the_database_is_down_are_recorded_later(cell, records, database, postgres):
    with cell(database=database) as it:
        assert it.plc.inspect(1).accepted
        postgres.stop(crash=True)
        assert [it.plc.trigger(part).fault for part in (2, 3)] == ["store", "store"]
        assert not it.plc.status().ready
    postgres.start()
    with cell(database=database) as it:
        assert it.plc.inspect(4).accepted
        expected = [("1", "pass"), ("2", "error"), ("3", "error"), ("4", "pass")]
        wait_for(lambda: sorted((r.part, r.verdict) for r in records(it.station)) == expected)


def test_the_journal_outlasts_a_crash_and_a_torn_write(tmp_path):
    journal, entry = Journal(tmp_path), Entry("5", "gears")
    journal.note(entry)
    with (tmp_path / entry.request_id).open("a") as file:
        file.write('{"part": "5", "pro')
    assert Journal(tmp_path).oldest() == entry
    journal.strike(entry)
    assert Journal(tmp_path).oldest() is None


def test_only_allowed_addresses_are_served(cell):
    with cell("allow = ['127.0.0.2']") as it:
        with Plc(HOST, it.port, timeout=0.5) as stranger:
            assert stranger.wait_until_ready(seconds=0) == "no connection"
        with ModbusTcpClient(HOST, port=it.port, source_address=("127.0.0.2", 0)) as client:
            assert not client.read_holding_registers(STATUS_ADDRESS).isError()


def test_a_port_in_use_is_named(cell, tmp_path):
    with cell(), pytest.raises(ConfigError, match="cannot listen"), cell(data=tmp_path / "other"):
        pass


def test_the_simulator_command(cell):
    with cell() as it:
        command = ["plc", "--port", str(it.port), "--parts", "2", "--first", "8", "--format", "jsonl"]
        rows = [json.loads(line) for line in CliRunner().invoke(app, command).stdout.splitlines()]
        assert [(row["part"], row["accepted"]) for row in rows] == [(8, True), (9, True)]
    assert isinstance(CliRunner().invoke(app, command).exception, RakelightError)
