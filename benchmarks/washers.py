"""Real washers: accuracy against a coordinate-measuring machine, and speed, beside `subpixel-edges`.

    python benchmarks/washers.py DATA/washers PEER_PYTHON

edges_peer.py says how to make PEER_PYTHON.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from edges_peer import Peer

from rakelight.core.config import read_config
from rakelight.core.edges import find_edges
from rakelight.core.images import read_photo, to_grey
from rakelight.gauge import Gauge
from rakelight.gauge.drawing import Drawing
from rakelight.gauge.masters import fit_masters, read_masters

GAUGE_FILE = Path(__file__).parents[1] / "examples" / "washer" / "washer.toml"
DIAMETERS = {"outer_diameter": "rim", "inner_diameter": "bore"}
THRESHOLD = 25


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def trimmed_diameter(points, near):
    """A least-squares circle through the peer's points near a feature, trimmed at three deviations."""
    kept = points = points[np.abs(near.height(points)) < 15]
    for _ in range(6):
        design = np.column_stack([2 * kept.real, 2 * kept.imag, np.ones(len(kept))])
        x, y, rest = np.linalg.lstsq(design, np.abs(kept) ** 2)[0]
        radius = np.sqrt(rest + x * x + y * y)
        misses = np.abs(np.abs(points - complex(x, y)) - radius)
        kept = points[misses < 3 * 1.4826 * np.median(misses)]
    return 2 * radius


def microns(errors):
    return f"{1000 * np.sqrt(np.mean(np.square(errors))):.2f}"


def accuracy(drawing, masters, peer_diameters):
    print("RMS difference from the CMM in µm, each washer calibrated on all the others")
    left_out = [
        Gauge(drawing, fit_masters(drawing, [other for other in masters if other is not master])).judge(
            master.survey, master.image
        )
        for master in masters
    ]
    for name in drawing.measures:
        truth = np.array([master.known[name] for master in masters])
        errors = np.array([found[name].value for found in left_out]) - truth
        stated = np.array([found[name].uncertainty for found in left_out])
        line = f"{name}: rakelight {microns(errors)}"
        for iterations in (0, 1) if name in DIAMETERS else ():
            pixels = np.array(peer_diameters[name, iterations])
            scales = (truth.sum() - truth) / (pixels.sum() - pixels)
            line += f", subpixel-edges ({iterations}) {microns(pixels * scales - truth)}"
        inside = np.sum(np.abs(errors) <= stated)
        print(f"{line}; stated ±{1000 * stated.mean():.1f}, which holds for {inside} of {len(masters)}")


def race(gauge, masters, peer):
    """Time both in turn on each photo. Returns the peer's diameters in pixels."""
    grey = to_grey(read_photo(masters[0].image))
    first_calls = [peer.edges(grey, THRESHOLD, iterations)[1] for iterations in (0, 1)]
    times, diameters = defaultdict(list), defaultdict(list)
    for master in masters:
        grey, decoding = timed(lambda path: to_grey(read_photo(path)), master.image)
        for iterations in (0, 1):
            points, seconds = peer.edges(grey, THRESHOLD, iterations)
            times[f"edges, smoothing {iterations}"].append(
                (timed(find_edges, grey, THRESHOLD, iterations)[1], seconds)
            )
            for name, feature in DIAMETERS.items():
                diameter, fitting = timed(trimmed_diameter, points, master.survey.fits[feature].shape)
                diameters[name, iterations].append(diameter)
        whole = seconds + 2 * fitting
        times["edges, default"].append((timed(find_edges, grey)[1], seconds))
        times["edges, from the file"].append((timed(find_edges, master.image)[1], decoding + seconds))
        times["gauge"].append((timed(gauge.measure, grey)[1], whole))
        times["gauge, from the file"].append((timed(gauge.measure, master.image)[1], decoding + whole))
    print("Median ms a photo: rakelight, subpixel-edges, ratio")
    for name, pairs in times.items():
        ours, theirs = 1000 * np.median(pairs, axis=0)
        print(f"{name}: {ours:.1f}, {theirs:.0f}, {theirs / ours:.1f}")
    print(
        "The peer's first calls in s (longer if numba has no cache yet): {:.1f}, {:.1f}".format(*first_calls)
    )
    return diameters


def commands(gauge, photos):
    print("Whole commands in s, best of three")
    with tempfile.TemporaryDirectory() as folder:
        gauge_file = shutil.copy(GAUGE_FILE, folder)
        gauge.calibration.save(Path(folder) / "calibration.json")
        runs = {
            "edges, one photo": ["edges", photos[0]],
            "gauge, one photo": ["gauge", gauge_file, photos[0]],
            f"gauge, {len(photos)} photos": ["gauge", gauge_file, *photos],
        }
        for name, words in runs.items():
            command = [sys.executable, "-m", "rakelight", *words, "--format", "csv"]
            print(f"{name}: {min(timed(subprocess.check_output, command)[1] for _ in range(3)):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python")
    arguments = parser.parse_args()
    drawing = read_config(GAUGE_FILE, Drawing)
    masters = read_masters(drawing, arguments.data / "cmm.csv")
    gauge = Gauge(drawing, fit_masters(drawing, masters))
    with Peer(arguments.peer_python) as peer:
        peer_diameters = race(gauge, masters, peer)
    commands(gauge, [master.image for master in masters])
    accuracy(drawing, masters, peer_diameters)


if __name__ == "__main__":
    main()
