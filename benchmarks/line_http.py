"""What the station adds to `predict`, and its memory over a long run.

    python benchmarks/line_http.py MODEL PHOTOS [--parts 1000] [--database URL]
    python benchmarks/line_http.py MODEL PHOTOS --memory 20000

Starts `rakelight serve` on a fresh folder under the current one, so that it writes to a real disk. Each photo
is given to `predict` in this process and posted to the station by turns, so both see the same machine.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import numpy as np

import rakelight
from rakelight.data.photos import list_photos

WARM_UP = 30


@contextmanager
def station(*arguments: object) -> Iterator[tuple[int, HTTPConnection]]:
    """A running station's process id, and a connection to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "rakelight", "serve", *map(str, arguments), "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            connection = HTTPConnection("127.0.0.1", port)
            while True:
                try:
                    connection.connect()
                    break
                except ConnectionRefusedError:
                    if process.poll() is not None:
                        sys.exit(f"This did not start: {' '.join(command)}")
                    time.sleep(0.2)
            yield process.pid, connection
        finally:
            process.terminate()


def post(connection: HTTPConnection, photo: bytes, number: int) -> dict[str, object]:
    tags = {"part": number, "tray": number // 20, "batch": number // 500, "machine": number % 4}
    field = "--boundary-of-the-form\r\nContent-Disposition: form-data; name="
    head = "".join(f'{field}"{name}"\r\n\r\n{value}\r\n' for name, value in tags.items())
    head += f'{field}"request_id"\r\n\r\n{time.time_ns()}\r\n{field}"image"; filename="part"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=boundary-of-the-form"}
    connection.request(
        "POST", "/api/inspections", head.encode() + photo + b"\r\n--boundary-of-the-form--", headers
    )
    answer = connection.getresponse()
    record = json.load(answer)
    assert answer.status == 200 and record["verdict"] != "error", record
    return record


def latency(connection: HTTPConnection, model: Path, photos: list[bytes], parts: int, folder: Path) -> None:
    loaded, times = rakelight.load(model), []
    with (folder / "probe").open("wb", buffering=0) as probe:
        for number, photo in zip(range(WARM_UP + parts), cycle(photos), strict=False):
            marks = [time.perf_counter()]
            expected = loaded.predict(photo)
            marks.append(time.perf_counter())
            record = post(connection, photo, number)
            marks.append(time.perf_counter())
            probe.write(photo)
            os.fsync(probe.fileno())
            times.append(np.diff([*marks, time.perf_counter()]) * 1000)
            assert record["verdict"] == expected.verdict
    (predict, http, disk), tails = np.percentile(times[WARM_UP:], (50, 99), axis=0)
    print(f"{parts} parts, photos of {np.mean([len(photo) for photo in photos]) / 1000:.0f} kB")
    print("| | median ms | p99 ms |\n|---|---|---|")
    names = ("predict", "HTTP inspection", "the photo's write and fsync alone")
    for name, middle, tail in zip(names, (predict, http, disk), tails, strict=True):
        print(f"| {name} | {middle:.1f} | {tail:.1f} |")
    print(f"The station adds {http - predict:.1f} ms at the median.")


def memory(connection: HTTPConnection, pid: int, photos: list[bytes], parts: int) -> None:
    """Resident memory, as Linux reports it."""
    print("| parts | resident MB |\n|---|---|")
    for number, photo in zip(range(1, parts + 1), cycle(photos), strict=False):
        post(connection, photo, number)
        if number % (parts // 10) == 0:
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
            print(f"| {number} | {pages * os.sysconf('SC_PAGESIZE') / 1e6:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--parts", type=int, default=1000)
    parser.add_argument("--memory", type=int, metavar="PARTS")
    parser.add_argument("--database", default="")
    options = parser.parse_args()
    photos = [path.read_bytes() for path in list_photos(options.photos)[:200]]
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        station(options.model, "--data", folder, "--database", options.database) as (pid, connection),
    ):
        if options.memory:
            memory(connection, pid, photos, options.memory)
        else:
            latency(connection, options.model, photos, options.parts, Path(folder))


if __name__ == "__main__":
    main()
