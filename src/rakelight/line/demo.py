"""A line of rendered gears to feed a station: steady running, a burst of defects, then a change of light."""

import json
import logging
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, cycle
from pathlib import Path

from rakelight.core.images import encode_photo
from rakelight.core.progress import say
from rakelight.data.samples import render
from rakelight.line.errors import Busy, StoreDown
from rakelight.line.station import Station
from rakelight.runtime.model import load

log = logging.getLogger(__name__)
_BASELINE, _FIRST_SEED = 250, 500_000_000
_STATION = """\
name = "demo"
data = "data"
review_sample = 0.05
keep_photos_days = {{ pass = 1 }}

[alarms]
subgroup = 50
baseline_parts = {baseline}
drift_photos = 30

[[products]]
name = "gears (synthetic)"
number = 1
model = {model}
good = ["references/good"]
bad = ["references/bad"]
grades = ["A", "B", "reject"]
lowest_pass = "B"
rules = [
    {{ name = "one small scratch", defect = "scratched", max_count = 1, max_area = 1000, grade = "B" }},
    {{ name = "deformed tooth", defect = "deformed", grade = "reject" }},
]
"""


@dataclass(frozen=True)
class Act:
    story: str
    parts: int
    light: str = "A"
    faulty_machine: str | None = None
    pause: float = 0.4


_OPENING = Act("Running in quickly, to freeze a baseline for the control charts.", _BASELINE + 10, pause=0)
_ACTS = (
    Act("Steady running.", 40),
    Act("Machine M2 starts to deform teeth. Watch for the alarm.", 75, faulty_machine="M2"),
    Act("M2 is mended.", 60),
    Act("The lamp dims. Watch for the drift alarm, then try Improve > Adapt.", 200, light="B"),
    Act("The light is back as it was.", 200),
)


def write_station(folder: Path, model: Path) -> Path:
    """The demo's station file, with reference photos that this model gets right."""
    taught = load(model)
    for kind, label, verdict in (("good", "good", "pass"), ("bad", "deformed", "fail")):
        (folder / "references" / kind).mkdir(parents=True)
        for number in range(1, 7):
            photo = encode_photo(render("gears", label, _FIRST_SEED - number), ".jpg")
            if taught.predict(photo).verdict == verdict:
                (folder / "references" / kind / f"{label}-{number}.jpg").write_bytes(photo)
    text = _STATION.format(baseline=_BASELINE, model=json.dumps(str(model.absolute()), ensure_ascii=False))
    (folder / "station.toml").write_text(text, encoding="utf-8")
    return folder / "station.toml"


def _acts() -> Iterator[Act]:
    yield _OPENING
    yield from cycle(_ACTS)


def _feed(station: Station, stop: threading.Event) -> None:
    chance, numbers = random.Random(0), count()
    for act in _acts():
        say(act.story)
        for _ in range(act.parts):
            number = next(numbers)
            machine = f"M{number % 3 + 1}"
            deformed = 0.85 if machine == act.faulty_machine else 0.01
            label = chance.choices(["deformed", "scratched", "good"], [deformed, 0.02, 0.98 - deformed])[0]
            photo = encode_photo(render("gears", label, _FIRST_SEED + number, act.light), ".jpg")
            tags = {"part": f"G{number + 1:05}", "tray": f"T{number // 20 + 1}", "machine": machine}
            try:
                station.inspect(photo, name=f"gear-{number + 1}.jpg", batch=f"B{number // 100 + 1}", **tags)
            except (Busy, StoreDown) as error:
                log.warning("%s", error)
            if stop.wait(act.pause):
                return


@contextmanager
def feeding(station: Station) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_feed, args=(station, stop), name="demo line")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
