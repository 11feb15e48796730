"""Time every feature through each interface, with peak memory, and race the peers.

    python benchmarks/speed.py DATA WORK [--peer PYTHON] [--only race,sizes,thousands,teaching]

WORK keeps the models and photos that this makes, so a second run starts at once. PYTHON is an interpreter
with ultralytics, anomalib and onnxruntime. Large photos are steel photos enlarged, with sensor noise added,
and synthetic washers. Training is raced in accuracy.py, and edges in washers.py. Linux only.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from line_http import post, station

import rakelight
from rakelight.core.images import read_photo, to_grey, write_photo
from rakelight.core.parallel import in_order
from rakelight.data.dataset import read_dataset
from rakelight.data.listing import write_rows
from rakelight.data.photos import photos_in
from rakelight.gauge.synthetic import disc, photograph

SIZES = {"200 px": (200, 200), "5 MP": (2448, 2048), "9 MP": (4096, 2168)}
FORMATS = ("jpg", "png", "bmp")
GAUGE = """units = "px"
pixel_size = 1
[features]
rim = {{ type = "circle", diameter = {diameter} }}
[measures]
diameter = {{ type = "diameter", of = "rim", low = 1, high = 9999 }}
"""


class Bench:
    """Makes each set of photos and each model the first time it is asked for."""

    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data.absolute(), work.absolute()

    def steel(self, size: str, suffix: str, split: str = "test") -> Path:
        folder = self.work / f"steel-{SIZES[size][0]}-{split}-{suffix}"
        if not folder.exists():
            samples = read_dataset(self.data / "steel" / "5-shot" / f"1.{split}.csv")
            grain = np.random.default_rng(0).integers(0, 5, SIZES[size][::-1], np.uint8) * (size != "200 px")
            for sample in samples if split == "train" else samples[::50]:
                photo = cv2.resize(
                    to_grey(read_photo(sample.image)), SIZES[size], interpolation=cv2.INTER_CUBIC
                )
                write_photo(folder / sample.label / f"{sample.image.stem}.{suffix}", cv2.add(photo, grain))
        return folder

    def washer(self, size: str, suffix: str) -> tuple[Path, Path]:
        """A photo, and its gauge file."""
        width, height = SIZES[size]
        photo = self.work / f"washer-{width}.{suffix}"
        if not photo.exists():
            cover = disc((width, height), complex(width, height) / 2, 0.4 * height)
            write_photo(photo, photograph(cover, blur=0.7, noise=1))
            photo.with_suffix(".toml").write_text(GAUGE.format(diameter=0.8 * height))
        return photo, photo.with_suffix(".toml")

    def model(self, name: str, data: Path, **choices: object) -> Path:
        if not (self.work / name).exists():
            rakelight.train(data, self.work / name, **choices)
        return self.work / name

    def steel_model(self, size: str) -> Path:
        return self.model(f"model-{SIZES[size][0]}", self.steel(size, "bmp", "train"))

    def tile_model(self) -> Path:
        return self.model("model-good-only", self.data / "tile" / "good-only" / "1.train.csv")

    def tiled_model(self) -> Path:
        """Good-only, on 5 MP photos."""
        photos = [s for s in read_dataset(self.steel("5 MP", "bmp", "train")) if s.label == "crazing"]
        return self.model("model-tiled", photos, good="crazing", epochs=1)


def seconds_each(work: Callable[[object], object], items: Sequence[object]) -> list[float]:
    seconds = []
    for item in items:
        start = time.perf_counter()
        work(item)
        seconds.append(time.perf_counter() - start)
    return seconds


def typical_ms(work: Callable[[object], object], items: Sequence[object]) -> float:
    return 1000 * median(seconds_each(work, [items[0], *items])[1:])


def command(*arguments: object) -> tuple[float, float]:
    """Wall seconds and peak megabytes of one rakelight command."""
    with tempfile.NamedTemporaryFile("r") as usage:
        line = [
            "/usr/bin/time",
            "-f",
            "%M",
            "-o",
            usage.name,
            sys.executable,
            "-m",
            "rakelight",
            *map(str, arguments),
        ]
        start = time.perf_counter()
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return time.perf_counter() - start, int(usage.read()) / 1024


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(
            f"{c:.3g}" if isinstance(c, float) and c < 100 else f"{c:.0f}" if isinstance(c, float) else str(c)
            for c in cells
        ),
        "|",
        flush=True,
    )


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def race(bench: Bench, python: str | None) -> None:
    header("work", "rakelight ms", "peer ms", "times faster")
    small = [s.image for s in read_dataset(bench.data / "steel" / "5-shot" / "1.test.csv")][::12]
    tiles = [s.image for s in read_dataset(bench.data / "tile" / "good-only" / "1.test.csv")][::30]
    races = [
        ("steel, 200 px JPEG", rakelight.load(bench.steel_model("200 px")), "yolo", small),
        (
            "steel, 5 MP BMP",
            rakelight.load(bench.steel_model("5 MP")),
            "yolo",
            photos_in(bench.steel("5 MP", "bmp")),
        ),
        ("good-only tile, one thread", rakelight.load(bench.tile_model(), threads=1), "padim", tiles),
    ]
    if python:
        script = Path(__file__).absolute().parent / "peers" / "inference.py"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, script], cwd=bench.work, **pipes) as peer:
            for name, model, rival, photos in races:
                ours, theirs = [], []
                for _ in range(5):
                    print(
                        json.dumps({"peer": rival, "photos": list(map(str, photos))}),
                        file=peer.stdin,
                        flush=True,
                    )
                    theirs += json.loads(peer.stdout.readline())
                    time.sleep(0.3)  # lets the peer's threads stop spinning
                    ours += seconds_each(model.predict, photos)
                row(name, 1000 * median(ours), 1000 * median(theirs), median(theirs) / median(ours))
    photos = photos_in(bench.steel("5 MP", "jpg")) * 8
    decode = partial(cv2.imread, flags=cv2.IMREAD_ANYCOLOR)
    both = (races[1][1].predict, lambda paths: sum(1 for _ in in_order(decode, map(str, paths))))
    ours, theirs = np.median([[seconds_each(work, [photos])[0] for work in both] for _ in range(3)], axis=0)
    row(
        "5 MP JPEGs, against decoding alone",
        1000 * ours / len(photos),
        1000 * theirs / len(photos),
        theirs / ours,
    )
    row(
        "CLI, start to first verdict",
        1000 * median(command("predict", races[0][1].path, small[0])[0] for _ in range(7)),
        "",
        "",
    )


def watched_ms(model: Path, photos: list[Path], folder: Path) -> float:
    """Milliseconds a photo, from dropping them all until the last is moved away."""
    incoming = folder / "incoming"
    incoming.mkdir()
    (folder / "station.toml").write_text(
        f'name = "bench"\n[[products]]\nname = "steel"\nmodel = "{model}"\n'
        '[[connectors.folders]]\npath = "incoming"\nmove_to = "done"\nsettle_ms = 50\n'
    )
    with station(folder / "station.toml", "--data", folder / "watching"):
        start = time.perf_counter()
        for number, photo in enumerate(photos):
            shutil.copy(photo, incoming / f"{number}{photo.suffix}")
        while any(incoming.iterdir()):
            time.sleep(0.02)
        return 1000 * (time.perf_counter() - start) / len(photos)


def sizes(bench: Bench) -> None:
    print(
        "\nMilliseconds a photo, from file to result. A command's time is that of its whole run on one photo."
    )
    header(
        "photo",
        "decode",
        "predict",
        "heatmap",
        "edges",
        "gauge",
        "HTTP",
        "CLI predict",
        "CLI edges",
        "CLI gauge",
        "peak MB",
    )
    for size in SIZES:
        model = rakelight.load(bench.steel_model(size))
        with (
            tempfile.TemporaryDirectory(dir=bench.work) as data,
            station(model.path, "--data", data) as (_, http),
        ):
            for suffix in FORMATS:
                photos, (washer, gauge) = photos_in(bench.steel(size, suffix)), bench.washer(size, suffix)
                times = [
                    typical_ms(work, photos)
                    for work in (read_photo, model.predict, partial(model.predict, heatmap=True))
                ]
                times += [
                    typical_ms(work, [washer] * 3)
                    for work in (rakelight.find_edges, rakelight.load_gauge(gauge).measure)
                ]
                times.append(
                    typical_ms(partial(post, http, number=1), [photo.read_bytes() for photo in photos])
                )
                runs = [
                    command("predict", model.path, photos[0]),
                    command("edges", washer, "--format", "csv"),
                    command("gauge", gauge, washer),
                ]
                row(
                    f"{size} {suffix}",
                    *times,
                    *(1000 * wall for wall, _ in runs),
                    max(peak for _, peak in runs),
                )
    tiled, photos = rakelight.load(bench.tiled_model()), photos_in(bench.steel("5 MP", "bmp"))
    seen = np.prod(tiled.manifest.preprocessing.size_for(*SIZES["5 MP"])) / 1e6
    one, many = (
        typical_ms(tiled.predict, photos[:4]) / 1000,
        seconds_each(tiled.predict, [photos])[0] / len(photos),
    )
    print(f"\nTiled good-only, 5 MP BMP seen at {seen:.1f} MP: {1000 * one:.0f} ms a photo.")
    print(f"Megapixels a second through the network: {seen / one:.1f} singly, {seen / many:.1f} in a batch.")


def thousands(bench: Bench) -> None:
    header("1,000 photos", "interface", "ms a photo", "peak MB")
    for size, suffix in (("200 px", "jpg"), ("5 MP", "jpg"), ("5 MP", "bmp")):
        model, name = bench.steel_model(size), f"{size} {suffix}"
        photos = [Path(photo) for photo in np.resize(photos_in(bench.steel(size, suffix)), 1000)]
        table = bench.work / "thousand.csv"
        write_rows(table, [{"image": os.fspath(photo), "label": photo.parent.name} for photo in photos])
        row(name, "Python predict", seconds_each(rakelight.load(model).predict, [photos])[0], "")
        row(name, "CLI predict", *command("predict", model, table, "--format", "jsonl"))
        row(name, "CLI evaluate", *command("evaluate", model, table))
        if size == "200 px":
            with tempfile.TemporaryDirectory(dir=bench.work) as folder:
                row(
                    name,
                    "CLI heatmaps",
                    *command("predict", model, table, "--heatmaps", Path(folder) / "maps"),
                )
                row(name, "watched folder", watched_ms(model, photos, Path(folder)), "")
        elif suffix == "jpg":
            with tempfile.TemporaryDirectory(dir=bench.work) as folder:
                row(name, "watched folder (200 of them)", watched_ms(model, photos[:200], Path(folder)), "")


def teaching(bench: Bench) -> None:
    header("30 photos", "CLI train s", "peak MB", "CLI adapt s", "peak MB")
    for size in SIZES:
        with tempfile.TemporaryDirectory(dir=bench.work) as folder:
            photos, model = bench.steel(size, "bmp", "train"), Path(folder) / "model"
            row(
                size,
                *command("train", photos, "--out", model),
                *command("adapt", model, photos, "--out", f"{model}-new"),
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--only", default="race,sizes,thousands,teaching")
    options = parser.parse_args()
    parts = {
        "race": partial(race, python=options.peer),
        "sizes": sizes,
        "thousands": thousands,
        "teaching": teaching,
    }
    for name in options.only.split(","):
        parts[name](Bench(options.data, options.work))


if __name__ == "__main__":
    main()
