from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rakelight.gauge import load_gauge
from rakelight.gauge.synthetic import disc, photograph, polygon

SIZE = (320, 260)
PIXEL = 0.1

WASHER = """
[features]
rim = { type = "circle", diameter = 20 }
bore = { type = "hole", diameter = 12 }
[measures]
outer = { type = "diameter", of = "rim", low = 19.9, high = 20.1 }
inner = { type = "diameter", of = "bore", low = 11.9, high = 12.1 }
roundness = { type = "roundness", of = "rim", high = 0.08 }
concentricity = { type = "concentricity", of = ["rim", "bore"], high = 0.1 }
"""

PLATE = """
[features]
bottom = { type = "line", start = [0, 0], end = [18, 0] }
top = { type = "line", start = [0, 10], end = [14, 10] }
left = { type = "line", start = [0, 0], end = [0, 10] }
slope = { type = "line", start = [18, 0], end = [14, 10] }
large = { type = "hole", diameter = 4, at = [4, 6] }
small = { type = "hole", diameter = 2, at = [13, 3] }
[measures]
width = { type = "width", of = ["bottom", "top"], low = 9.9, high = 10.1 }
pitch = { type = "distance", of = ["large", "small"], low = 9.4, high = 9.6 }
inset = { type = "distance", of = ["left", "large"], low = 3.9, high = 4.1 }
square = { type = "angle", of = ["bottom", "left"], low = 89.5, high = 90.5 }
taper = { type = "angle", of = ["left", "slope"], low = 21.3, high = 22.3 }
pin = { type = "diameter", of = "small", low = 1.9, high = 2.1 }
flat = { type = "straightness", of = "bottom", high = 0.08 }
"""


def washer(outer=20.0, inner=12.0, centre=150.3 + 128.6j, off_centre=0.0):
    hole = disc(SIZE, centre + off_centre / PIXEL, inner / 2 / PIXEL) if inner else 0
    return disc(SIZE, centre, outer / 2 / PIXEL) - hole


def plate(degrees=0.0, mirrored=False, height=10.0, small_at=13 + 3j):
    def place(point):
        point = point - (9 + 5j)
        point = point if mirrored else point.conjugate()
        return 161.2 + 129.7j + point * np.exp(1j * np.radians(degrees)) / PIXEL

    cover = polygon(SIZE, [place(p) for p in (0j, 18 + 0j, 18 + (-0.4 + 1j) * height, 1j * height)])
    return cover - disc(SIZE, place(4 + 6j), 20) - (disc(SIZE, place(small_at), 10) if small_at else 0)


@pytest.fixture
def bench(tmp_path):
    """Synthetic parts, and gauges for them at 0.1 mm a pixel."""

    def file(text, head=f"pixel_size = {PIXEL}"):
        path = tmp_path / "gauge.toml"
        path.write_text(f"{head}\n{text}", encoding="utf-8")
        return path

    return SimpleNamespace(
        WASHER=WASHER,
        PLATE=PLATE,
        SIZE=SIZE,
        file=file,
        gauge=lambda text: load_gauge(file(text)),
        washer=washer,
        plate=plate,
        shoot=lambda cover, seed=0: photograph(cover, blur=0.8, noise=2, seed=seed),
    )


@pytest.fixture
def shared():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the benchmark data")
    return folder
