"""Trigger parts through a whole station while its broker, database and process are restarted.

    python benchmarks/soak.py [--parts 10000] [--model MODEL]

A simulated PLC triggers `rakelight serve` over Modbus. The camera is pylon's emulator, shown one synthetic
part at a time with the part's number in its pixels. Records go to PostgreSQL and on to Mosquitto, which
must both be installed. The first tenth of the run is undisturbed and gives the figures for sizing.
The exit status is 1 if any check fails.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import psycopg

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from services import HOST, Mosquitto, Postgres, Scene, Subscriber, free_port, listening, wait_for

from rakelight.core.images import read_photo
from rakelight.data.samples import CLASSES, render, write_samples
from rakelight.line.connectors.simulator import Plc

DEADLINE_MS = 2000
PATIENCE_S = 0.25
"""The conveyor does not stop: after this long the PLC triggers a station that is not ready."""
STAMP_BITS = 24
RAKELIGHT = [sys.executable, "-m", "rakelight"]


def stamped(pixels, part):
    """The part's number in the lowest bit of the first pixels, where no model can see it."""
    pixels = pixels.copy()
    pixels[0, :STAMP_BITS] = pixels[0, :STAMP_BITS] & 254 | part >> np.arange(STAMP_BITS) & 1
    return pixels


def stamp_in(photo):
    return int(((read_photo(photo)[0, :STAMP_BITS] & 1).astype(int) << np.arange(STAMP_BITS)).sum())


class Served:
    """The station's process."""

    def __init__(self, toml, database):
        self.port = free_port()
        self.command = [*RAKELIGHT, "serve", toml, "--port", str(self.port), "--database", database]
        self.log = toml.with_suffix(".log")

    def start(self):
        with self.log.open("a") as log:
            self.process = psutil.Popen(self.command, stdout=log, stderr=log)
        wait_for(lambda: listening(self.port) or self.process.poll() is not None, 120)
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.resume()
            self.stop()


def upsets(broker, postgres, database, station):
    def outage(stop, start, seconds):
        stop()
        time.sleep(seconds)
        start()

    def signalling(which):
        return lambda: station.process.send_signal(which)

    def lock_past_the_deadline():
        with psycopg.connect(database) as connection:
            connection.execute("LOCK TABLE records IN SHARE MODE")
            time.sleep(DEADLINE_MS / 1000 + 0.5)

    def all_at_once():
        broker.stop()
        postgres.stop(crash=True)
        time.sleep(1)
        station.stop(signal.SIGKILL)
        postgres.start()
        station.start()
        time.sleep(1)
        broker.start()

    return {
        "broker restarted": lambda: outage(broker.stop, broker.start, 3),
        "database restarted": lambda: outage(postgres.stop, postgres.start, 2),
        "station restarted": lambda: outage(station.stop, station.start, 0),
        "database crashed": lambda: outage(lambda: postgres.stop(crash=True), postgres.start, 2),
        "station killed": lambda: outage(lambda: station.stop(signal.SIGKILL), station.start, 0),
        "station stalled": lambda: outage(*map(signalling, (signal.SIGSTOP, signal.SIGCONT)), 4),
        "database locked": lock_past_the_deadline,
        "all three down at once": all_at_once,
    }


class Line:
    """Feeds parts past the camera and remembers what the PLC did with each."""

    def __init__(self, plc, scene, good, bad):
        self.plc, self.scene, self.good, self.bad = plc, scene, good, bad
        self.random = random.Random(0)
        self.cycles = {}
        self.truth = {}
        self.acknowledged = 0

    def feed(self, truth=None, *, frozen=False):
        part = len(self.cycles) + 1
        truth = self.truth[part] = truth or ("bad" if self.random.random() < 0.03 else "good")
        pixels = self.random.choice(self.bad if truth == "bad" else self.good)
        if truth != "unseen":
            self.scene.show(stamped(pixels * (truth != "unlit"), part), frozen)
        self.plc.wait_until_ready(1, PATIENCE_S)
        self.cycles[part] = self.plc.trigger(part, 1)
        self.acknowledged += self.cycles[part].acknowledged

    def feed_until(self, count, camera_faults=True):
        while self.acknowledged < count:
            chance = self.random.random() if camera_faults else 1
            if chance < 0.002:  # the camera sticks on a good part while three more go by
                self.feed("good", frozen=True)
                if self.cycles[len(self.cycles)].accepted:
                    for _ in range(3):
                        self.feed("unseen")
            else:
                self.feed("unlit" if chance < 0.004 else None)


def cpu_seconds(process):
    total = 0
    for one in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            total += sum(one.cpu_times()[:4])
    return total


def size_up(line, count, station, postgres, database):
    """Run undisturbed, and print what a part costs."""
    server = psutil.Process(int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0]))
    line.feed_until(20, camera_faults=False)

    def meters():
        with psycopg.connect(database) as connection:
            (size,) = connection.execute("SELECT pg_database_size(current_database())").fetchone()
        return np.array([time.monotonic(), cpu_seconds(station.process), cpu_seconds(server), size])

    before = meters()
    line.feed_until(20 + count, camera_faults=False)
    seconds, station_cpu, database_cpu, size = ((busy := meters()) - before) / count
    time.sleep(10)
    idle_seconds, station_idle, database_idle, _ = meters() - busy
    with psycopg.connect(database) as connection:
        (photo,) = connection.execute("SELECT avg(length(content))::float FROM photos").fetchone()
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        (links,) = connection.execute(f"SELECT count(*) FROM pg_stat_activity WHERE {others}").fetchone()
    times = [cycle.milliseconds for cycle in list(line.cycles.values())[20:] if cycle.acknowledged]
    print(f"Undisturbed, {count} parts, {1 / seconds:.0f} a second:")
    print("  trigger to result: median {:.0f} ms, p99 {:.0f} ms".format(*np.percentile(times, [50, 99])))
    print(f"  CPU a part: station {station_cpu * 1000:.1f} ms, PostgreSQL {database_cpu * 1000:.1f} ms")
    print(
        f"  idle, share of a core: station {station_idle / idle_seconds:.1%}, "
        f"PostgreSQL {database_idle / idle_seconds:.1%}"
    )
    print(f"  database growth a part: {size / 1000:.1f} kB, of which the photo is {photo / 1000:.1f} kB")
    print(
        f"  station memory {station.process.memory_info().rss / 1e6:.0f} MB, {links} connections", flush=True
    )


def disturb(line, total, kinds, rounds):
    """Each upset strikes from another thread at a random moment, so it lands anywhere in a cycle."""
    plan = [*kinds.items()] * rounds
    for done, (name, upset) in enumerate(plan):
        line.feed_until(line.acknowledged + max(5, (total - line.acknowledged) // (len(plan) - done + 1)))
        print(f"  at part {len(line.cycles)}: {name}", file=sys.stderr, flush=True)
        with ThreadPoolExecutor(1) as saboteur:
            saboteur.submit(time.sleep, line.random.uniform(0.05, 0.15))
            striking = saboteur.submit(upset)
            while not striking.done():
                line.feed()
            striking.result()
        give_up = time.monotonic() + 60
        while problem := line.plc.wait_until_ready(1, PATIENCE_S):
            if time.monotonic() > give_up:
                raise RuntimeError(f"A minute after '{name}': {problem}")
            line.feed()
    line.feed_until(total)
    return Counter(name for name, _ in plan)


def audit(line, database, subscriber, journal):
    """Compare the PLC's log, the database and the broker's messages. Every count must be 0."""
    wait_for(lambda: not any(journal.glob("*/*")), 60)
    with psycopg.connect(database, autocommit=True) as connection:
        wait_for(lambda: not connection.execute("SELECT 1 FROM outbox LIMIT 1").fetchone(), 120)
        rows = connection.execute("SELECT id, part::int, verdict FROM records").fetchall()
        photos = connection.cursor().stream(
            "SELECT part::int, content FROM records JOIN shots ON record_id = records.id "
            "JOIN photos ON photo_id = photos.id WHERE verdict = 'pass'"
        )
        pictured = {part for part, photo in photos if stamp_in(photo) == part}
    stored = defaultdict(list)
    for _, part, verdict in rows:
        stored[part].append(verdict)

    def unpublished():
        published = {record["id"]: record["verdict"] for record in subscriber.events("record")}
        return sum(published.get(number) != verdict for number, _, verdict in rows)

    with suppress(TimeoutError):
        wait_for(lambda: not unpublished())
    acknowledged = [cycle for cycle in line.cycles.values() if cycle.acknowledged]
    unanswered = [cycle for cycle in line.cycles.values() if not cycle.acknowledged]
    accepted = [cycle for cycle in acknowledged if cycle.accepted]
    print(f"{len(line.cycles)} parts, {len(acknowledged)} acknowledged triggers, {len(rows)} records")
    print("  verdicts at the PLC:", dict(Counter(cycle.verdict for cycle in acknowledged)))
    print("  faults shown:", dict(Counter(cycle.fault for cycle in acknowledged if cycle.fault)))
    print(f"  rejected with no answer: {len(unanswered)}; their records:", end=" ")
    print(dict(Counter(verdict for cycle in unanswered for verdict in stored[cycle.part])))
    print("  shown to the camera:", dict(Counter(line.truth.values())))
    print("  accepted:", dict(Counter(line.truth[cycle.part] for cycle in accepted)))
    repeats = sum(topic.endswith("/record") for topic, _ in subscriber.messages)
    print(f"  MQTT messages repeated under the same id: {repeats - len(subscriber.events('record'))}")
    return {
        "acknowledged triggers without exactly one record": sum(
            len(stored[c.part]) != 1 for c in acknowledged
        ),
        "parts with several records": sum(len(verdicts) > 1 for verdicts in stored.values()),
        "records of parts that were never triggered": len(stored.keys() - line.cycles.keys()),
        "records that differ from what the PLC read": sum(
            stored[c.part] != [c.verdict] for c in acknowledged
        ),
        "faults read as a pass": sum(
            bool(c.fault) or c.verdict != "pass" or line.truth[c.part] in ("unseen", "unlit")
            for c in accepted
        ),
        "passes without a stored photo of that very part": sum(c.part not in pictured for c in accepted),
        "records whose final verdict MQTT did not deliver": unpublished(),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", type=int, default=10_000, help="acknowledged triggers to reach")
    parser.add_argument("--rounds", type=int, default=2, help="how often each upset strikes")
    parser.add_argument("--model", type=Path, help="a model of the synthetic 'parts'; else one is taught")
    options = parser.parse_args()
    os.environ["PYLON_CAMEMU"] = "1"
    good = [render("parts", "good", 10**7 + seed) for seed in range(50)]
    bad = [
        render("parts", kind, 10**7 + seed)
        for kind in CLASSES["parts"]
        if kind != "good"
        for seed in range(10)
    ]
    with tempfile.TemporaryDirectory() as scratch, Mosquitto() as broker, Postgres() as postgres:
        folder, port, database = Path(scratch), free_port(), postgres.create_database()
        model = options.model or folder / "model"
        if not options.model:
            table, _ = write_samples("parts", folder / "photos", count=50)
            subprocess.run([*RAKELIGHT, "train", table, "--out", model], check=True, stdout=sys.stderr)
        scene, toml = Scene(folder, good[0]), folder / "station.toml"
        toml.write_text(
            f"name = 'soak'\n[[products]]\nname = 'parts'\nnumber = 1\nmodel = '{model.absolute()}'\n"
            f"[connectors.cameras.top]\n{scene.toml}"
            f"[connectors.modbus]\nport = {port}\ndeadline_ms = {DEADLINE_MS}\n"
            f"[connectors.mqtt]\nhost = '{HOST}'\nport = {broker.port}\n"
        )
        with (
            Subscriber(broker.port) as subscriber,
            Served(toml, database) as station,
            Plc(HOST, port, timeout=3, scan=0.005) as plc,
        ):
            line, began = Line(plc, scene, good, bad), time.monotonic()
            size_up(line, options.parts // 10, station, postgres, database)
            struck = disturb(line, options.parts, upsets(broker, postgres, database, station), options.rounds)
            print(f"Upsets in {time.monotonic() - began:.0f} s:", dict(struck))
            failures = audit(line, database, subscriber, folder / "rakelight-data" / "plc")
            failures["tracebacks in the station's log"] = station.log.read_text().count("Traceback")
            if any(failures.values()):
                print(station.log.read_text()[-5000:], file=sys.stderr)
    for check, count in failures.items():
        print(f"{count:6}  {check}")
    return int(any(failures.values()))


if __name__ == "__main__":
    sys.exit(main())
