"""Try to make `auto` pass what it should not, on real photos.

    python benchmarks/robustness.py DATA MODELS [--only frames,unseen,adaptation,heatmaps]

MODELS is the folder that `accuracy.py DATA tile/full --keep MODELS` wrote. All figures are for run 1.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from accuracy import other_products

import rakelight
from rakelight.core.images import PhotoSource, read_photo, to_grey
from rakelight.data.dataset import Sample, read_dataset

FRAMES = {
    "as shot": lambda photo: photo,
    "black": lambda photo: photo // 30,
    "blown out": lambda photo: cv2.add(photo, 220),
    "blurred, sigma 3": lambda photo: cv2.GaussianBlur(photo, (0, 0), 3),
    "empty tray": lambda photo: np.random.default_rng(0).normal(110, 3, photo.shape).astype(np.uint8),
}


def passed(model: rakelight.Model, photos: Sequence[PhotoSource]) -> str:
    return f"{sum(p.verdict == 'pass' for p in model.stream(photos))} of {len(photos)} pass"


def images(samples: Sequence[Sample], label: str | None = None) -> list[Path]:
    return [sample.image for sample in samples if label in (None, sample.label)]


def frames(data: Path, models: Path, _: Path) -> None:
    model = rakelight.load(models / "tile/full/1")
    good = [read_photo(photo) for photo in images(read_dataset(data / "tile/full/1.test.csv"), "good")[::3]]
    for name, change in FRAMES.items():
        print(f"Good tiles, {name}: {passed(model, [change(photo) for photo in good])}")
    others = [cv2.resize(to_grey(read_photo(photo)), (300, 340)) for photo in other_products(data, "tile")]
    print(f"Other products at a tile's size: {passed(model, others)}")


def unseen(data: Path, _: Path, scratch: Path) -> None:
    teaching, testing = (read_dataset(data / f"tile/full/1.{split}.csv") for split in ("train", "test"))
    for left_out in sorted({sample.label for sample in teaching} - {"good"}):
        model = rakelight.train([s for s in teaching if s.label != left_out], scratch / "m", effort="quick")
        never_seen = images(teaching + testing, left_out)
        good = passed(model, images(testing, "good"))
        print(f"Never taught {left_out}: {passed(model, never_seen)}; of good photos, {good}")


def adaptation(data: Path, _: Path, scratch: Path) -> None:
    model = rakelight.train(data / "tile/relit/dim-to-bright-1.train.csv", scratch / "m")
    bright = read_dataset(data / "tile/relit/bright-to-dim-1.train.csv")
    runs = {
        "not adapted": None,
        "all good": images(bright, "good"),
        **{
            f"mostly {kind}": images(bright, kind) + images(bright, "good")[:5]
            for kind in ("blowhole", "uneven")
        },
    }
    for name in ("steel", "texture", "fabric"):
        photos = sorted((data / name / "images").iterdir())[:30]
        runs[f"{name} at a tile's size"] = [scratch / f"{name}{index}.png" for index in range(len(photos))]
        for photo, copy in zip(photos, runs[f"{name} at a tile's size"], strict=True):
            cv2.imwrite(str(copy), cv2.resize(to_grey(read_photo(photo))[:, :300], (300, 340)))
    for name, photos in runs.items():
        try:
            tried = rakelight.adapt(model, photos, scratch / "adapted") if photos else model
        except rakelight.RakelightError as reason:
            print(f"{name}: {reason}")
            continue
        metrics = rakelight.evaluate(tried, data / "tile/relit/dim-to-bright-1.test.csv").metrics
        rates = ", ".join(
            f"{key} {metrics[key]['rate']:.3f}" for key in ("bad_photos_passed", "good_photos_passed")
        )
        print(f"{name}: balanced accuracy {metrics['balanced_accuracy']:.3f}, {rates}")


def heatmaps(data: Path, models: Path, _: Path) -> None:
    for task in ("tile/full", "fabric/full"):
        model, hits = rakelight.load(models / task / "1"), []
        marked = [sample for sample in read_dataset(data / task / "1.test.csv") if sample.mask]
        for sample, result in zip(marked, model.stream(images(marked), heatmap=True), strict=True):
            near = cv2.dilate(to_grey(read_photo(sample.mask)), np.ones((17, 17), np.uint8)) > 0
            hits.append(near.flat[cv2.resize(result.heatmap.grid, near.shape[::-1]).argmax()])
        print(
            f"{task}: the hottest place is within 8 px of the mask in {fmean(hits):.0%} of {len(hits)} photos"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("models", type=Path)
    parser.add_argument("--only", default="frames,unseen,adaptation,heatmaps")
    options = parser.parse_args()
    checks = {check.__name__: check for check in (frames, unseen, adaptation, heatmaps)}
    for name in options.only.split(","):
        with tempfile.TemporaryDirectory() as scratch:
            checks[name](options.data, options.models, Path(scratch))


if __name__ == "__main__":
    main()
