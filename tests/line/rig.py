"""Stations for tests. Most run on a scripted model, whose answer is written in the photo's first pixels."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from services import free_port, listening, wait_for

from rakelight.core.images import encode_photo
from rakelight.core.results import VERDICTS, Drift, Prediction, Region
from rakelight.line import products
from rakelight.line.config import read_station
from rakelight.line.station import Station

LABELS = ["good", "scratch", "spot"]
ONE_VIEW = '[[products]]\nname = "gears"\nnumber = 1\nmodel = "model"\n'
TWO_VIEWS = """
[[products]]
name = "spools"
number = 2
views = [{ name = "top", model = "model" }, { name = "side", model = "model" }]
"""
GRADED = """
grades = ["AA", "A", "B", "C", "reject"]
lowest_pass = "B"
rules = [
    { name = "a small spot", defect = "spot", max_area = 50, grade = "A" },
    { name = "several spots", defect = "spot", min_count = 3, max_area = 50, grade = "B" },
    { name = "a short scratch", defect = "scratch", max_area = 100, grade = "C" },
]
"""


def photo(label="good", verdict=None, areas=(), sure=99, light=100, serial=0):
    """A photo to which the scripted model gives this answer."""
    verdict = verdict or ("pass" if label == "good" else "fail")
    pixels = np.full((32, 32), light, np.uint8)
    pixels[0] = 0
    pixels[0, : 3 + len(areas)] = [LABELS.index(label), VERDICTS.index(verdict), sure, *areas]
    pixels[1, :2] = divmod(serial, 256)
    return encode_photo(pixels)


class ScriptedModel:
    """In a folder called `blind` it passes everything."""

    def __init__(self, path):
        self.path, self.version = Path(path), Path(path).name
        self.manifest = SimpleNamespace(labels=LABELS, good=["good"], verified=True, measure=None)
        self.before = lambda: None

    def predict(self, pixels, heatmap=False):
        self.before()
        label, verdict, sure, *areas = (0, 0, 99) if self.version == "blind" else pixels[0].tolist()
        scores = dict.fromkeys(LABELS, (100 - sure) / 200) | {LABELS[label]: sure / 100}
        return Prediction(
            "<array>", VERDICTS[verdict], f"Looks like {LABELS[label]}.", LABELS[label], scores,
            regions=[Region((4, 4, 8, 8), area, 0.9) for area in areas if area], light=(float(pixels[9, 9]),),
        )  # fmt: skip

    def drift_of(self, lights):
        shift = abs(np.mean(lights) - 100) / 10
        return Drift(shift, shift > 3, "It is darker.")


@pytest.fixture
def configure(tmp_path):
    def write(text=ONE_VIEW, **overrides):
        (tmp_path / "station.toml").write_text(text, encoding="utf-8")
        return read_station(tmp_path / "station.toml", **overrides)

    return write


@pytest.fixture
def start(configure, monkeypatch):
    """Starts stations on the scripted model, from the text of their file."""
    monkeypatch.setattr(products, "load", ScriptedModel)
    with ExitStack() as stack:
        yield lambda *text, **overrides: stack.enter_context(Station(configure(*text, **overrides)))


@pytest.fixture(params=["sqlite", "postgresql"])
def start_on_each(request, start):
    """The same, on each kind of database."""
    url = request.getfixturevalue("database") if request.param == "postgresql" else None
    return lambda *text, **overrides: start(*text, **{"database": url} | overrides)


def toml_path(path):
    return json.dumps(str(path))


def rakelight(*arguments, **options):
    command = [sys.executable, "-m", "rakelight", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@contextmanager
def serving(source, folder, *arguments, **options):
    """`rakelight serve` in its own process. Yields the process and a client."""
    port = free_port()
    command = [sys.executable, "-m", "rakelight", "serve", str(source), "--port", str(port), *arguments]
    with subprocess.Popen(command, cwd=folder, **options) as process:
        try:
            wait_for(lambda: process.poll() is not None or listening(port), 90)
            assert process.poll() is None
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                yield process, client
        finally:
            process.terminate()


def pause_past(record):
    time.sleep(max(0, record.deadline / 1000 - time.time()) + 0.01)


def send(client, content, name="part.png", headers=None, **fields):
    return client.post("/api/inspections", files={"image": (name, content)}, data=fields, headers=headers)
