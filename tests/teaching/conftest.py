import cv2
import numpy as np
import pytest

import rakelight
from rakelight.core.images import write_photo
from rakelight.data.dataset import Sample

FINISHES = {"brushed": (5, 0.6), "ground": (0.6, 5), "blasted": (1, 1), "cast": (3, 3)}


def finish(name, seed, depth=15.0, gain=1.0):
    """A synthetic surface whose grain runs as its name says, `depth` grey levels deep."""
    random = np.random.default_rng([seed, *name.encode()])
    grain = cv2.GaussianBlur(
        random.normal(0, 1, (96, 96)), (0, 0), FINISHES[name][0], sigmaY=FINISHES[name][1]
    )
    pixels = random.uniform(110, 140) + depth * grain / grain.std() + random.normal(0, 2, grain.shape)
    return (pixels * gain).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session", name="finish")
def finish_fixture():
    return finish


@pytest.fixture(scope="session")
def shoot(tmp_path_factory):
    """Saves pictures, each with the rest of its Sample's fields."""

    def save(shots):
        folder = tmp_path_factory.mktemp("shots")
        samples = []
        for number, (pixels, fields) in enumerate(shots):
            write_photo(folder / f"{number}.png", pixels)
            samples.append(Sample(folder / f"{number}.png", **fields))
        return samples

    return save


@pytest.fixture(scope="session")
def finishes(shoot):
    return shoot((finish(name, seed), {"label": name}) for name in FINISHES for seed in range(6))


@pytest.fixture(scope="session")
def finish_model(finishes, tmp_path_factory):
    return rakelight.train(finishes, tmp_path_factory.mktemp("finish"), effort="quick")


@pytest.fixture(scope="session")
def model(model_path):
    return rakelight.load(model_path)
