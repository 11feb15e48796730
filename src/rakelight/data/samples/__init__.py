"""Synthetic stand-ins for the four papers' private photos."""

from collections.abc import Sequence
from itertools import permutations, product
from pathlib import Path

import numpy as np

from rakelight.core.errors import ConfigError, suggestion
from rakelight.core.images import Pixels, write_photo
from rakelight.core.parallel import in_order
from rakelight.core.progress import track
from rakelight.data.dataset import Sample
from rakelight.data.listing import write_table
from rakelight.data.samples import blocks, gears, parts, yarn
from rakelight.data.samples.drawing import LIGHTS, Scene, photograph

CLASSES = {"blocks": blocks.CLASSES, "gears": gears.CLASSES, "parts": parts.CLASSES, "yarn": yarn.CLASSES}
_DRAW = {"gears": gears.draw, "parts": parts.draw, "yarn": yarn.draw}
_SIZE = 256
_SIZES = range(32, 4097)
_BLOCKS_A_GRADE, _TRAINING_BLOCKS = 6, 4
_PARTS_A_SEED = 1_000_000


def _check(kind: str, lights: Sequence[str], size: int | None) -> None:
    if kind not in CLASSES:
        raise ConfigError(f"There are no samples of '{kind}'. {suggestion(kind, CLASSES)}")
    if not lights or not set(lights) <= set(LIGHTS):
        raise ConfigError(f"--lights: choose from {', '.join(LIGHTS)}")
    if size is not None and size not in _SIZES:
        raise ConfigError(f"--size: give {_SIZES[0]} to {_SIZES[-1]} pixels")


def _shoot(kind: str, label: str, seed: int, light: str, size: int | None) -> tuple[Pixels, Scene]:
    part = [seed, CLASSES[kind].index(label)]
    scene = _DRAW[kind](label, size or _SIZE, np.random.default_rng(part))
    return photograph(scene.shade, light, np.random.default_rng([*part, ord(light)])), scene


def render(kind: str, label: str, seed: int, light: str = "A", size: int | None = None) -> Pixels:
    """One grey 8-bit photo, `size` pixels wide. A label and a seed name one part, whatever the light."""
    _check(kind, [light], size)
    if label not in CLASSES[kind]:
        raise ConfigError(f"There are no {kind} of the class '{label}'. {suggestion(label, CLASSES[kind])}")
    if kind == "blocks":
        return blocks.mill(label, seed).crops(0, light, size, count=1)[0]
    return _shoot(kind, label, seed, light, size)[0]


def write_samples(
    kind: str,
    folder: Path,
    count: int | None = None,
    lights: Sequence[str] | None = None,
    size: int | None = None,
    seed: int = 0,
) -> tuple[Path, Path]:
    """Render a set, and return its `train.csv` and `test.csv`, which share no part.

    `count` is the parts of each class (100, of which every fifth is for the test), or the photos of each
    block under each light (6). With several lights, each ordered pair of them gets its own tables too.
    """
    lights = list(dict.fromkeys(lights or (LIGHTS if kind == "blocks" else "A")))
    _check(kind, lights, size)
    milled = kind == "blocks"
    count = count or (6 if milled else 100)
    if not milled and count < 5:
        raise ConfigError("--count: give at least 5 parts a class, since every fifth is for the test")

    def shoot(job: tuple[str, int, str]) -> tuple[int, list[Sample]]:
        label, number, light = job
        part, part_seed = f"{label}-{seed}-{number}", seed * _PARTS_A_SEED + number
        stem = folder / "images" / f"{part}-{light}"
        if milled:
            block = blocks.mill(label, part_seed)
            photos = [crop for shot in range(count) for crop in block.crops(shot, light, size)]
            value, mask = round(block.ra, 3), None
        else:
            photo, scene = _shoot(kind, label, part_seed, light, size)
            photos, value, mask = [photo], None, None
            if scene.defect is not None and number % 5 == 4:
                mask = folder / "masks" / f"{stem.name}.png"
                write_photo(mask, (scene.defect > 0.1).astype(np.uint8) * 255)
        paths = [Path(f"{stem}-{place}.jpg") for place in range(len(photos))]
        for path, pixels in zip(paths, photos, strict=True):
            write_photo(path, pixels)
        return number, [Sample(path, label, value, part, light, mask) for path in paths]

    jobs = list(product(CLASSES[kind], range(_BLOCKS_A_GRADE if milled else count), lights))
    train: list[Sample] = []
    halves: tuple[list[Sample], list[Sample]] = ([], [])
    for number, samples in track(in_order(shoot, jobs), f"Rendering {kind}", len(jobs)):
        tested = number >= _TRAINING_BLOCKS if milled else number % 5 == 4
        (halves[number % 2] if tested else train).extend(samples)
    write_table(folder / "train.csv", train)
    write_table(folder / "test.csv", halves[0] + halves[1])
    for source, target in permutations(lights, 2) if all(halves) else ():
        run = folder / "relit" / f"{source}-to-{target}"
        seen, unseen = ([sample for sample in half if sample.light == target] for half in halves)
        write_table(Path(f"{run}.train.csv"), (sample for sample in train if sample.light == source))
        write_table(Path(f"{run}.unlabelled.csv"), (Sample(sample.image) for sample in seen))
        write_table(Path(f"{run}.labelled.csv"), seen)
        write_table(Path(f"{run}.test.csv"), unseen)
    return folder / "train.csv", folder / "test.csv"
