"""Time the watched folder, and `predict` with and without Ray, on synthetic parts.

python benchmarks/connectors.py MODEL [--photos 1000]
"""

import argparse
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rakelight.core.images import write_photo
from rakelight.data.samples import render
from rakelight.line.config import read_station
from rakelight.line.connectors.config import FolderConfig
from rakelight.line.connectors.folder import WatchedFolder, _stamp
from rakelight.line.station import Station


def watch(model, photos, scratch, old_files):
    drop = scratch / f"drop-{old_files}"
    drop.mkdir()
    with Station(read_station(model, data=scratch / f"data-{old_files}")) as station:
        watcher, recorded = WatchedFolder(station, FolderConfig(path=drop), lambda _: None), queue.Queue()
        for number in range(old_files):  # as if they had been inspected earlier
            (old := drop / f"old-{number}.jpg").touch()
            watcher._finished.add(_stamp(old.name, old.stat()))
        station.observe(recorded.put)
        waits = []
        with watcher:
            for photo in photos[:5]:
                began = time.monotonic()
                shutil.copy(photo, drop)
                recorded.get(timeout=300)
                waits.append(time.monotonic() - began)
    print(
        f"Watched folder with {old_files} old files: a record {statistics.median(waits):.1f} s after the drop"
    )


def score(model, folder, count):
    rows = []
    for flags in ([], ["--ray"]):
        command = [sys.executable, "-m", "rakelight", "predict", model, folder, "--format", "jsonl", *flags]
        began = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            first, started = process.stdout.readline(), time.monotonic() - began
            rows.append(first + process.stdout.read())
        total = time.monotonic() - began
        print(
            f"predict {' '.join(flags):5}: {count} photos in {total:.1f} s, first row after {started:.1f} s"
        )
    print("Same rows:", rows[0] == rows[1] and rows[0].count(b"\n") == count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--photos", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        parts = [render("parts", "good", seed) for seed in range(20)]
        photos = [scratch / "archive" / f"{number:06}.jpg" for number in range(options.photos)]
        for number, path in enumerate(photos):
            write_photo(path, parts[number % len(parts)])
        for old_files in (0, 50_000):
            watch(options.model, photos, scratch, old_files)
        score(options.model, scratch / "archive", options.photos)


if __name__ == "__main__":
    main()
