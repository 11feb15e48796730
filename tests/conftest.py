import cv2
import numpy as np
import pytest

import rakelight
from rakelight.core.images import write_photo

pytest_plugins = ["services"]

CLASSES = ("good", "scratch", "spot")


def plate(label, seed, size=(160, 128)):
    """A synthetic brushed plate, with a scratch or a spot where the label says so."""
    random = np.random.default_rng([seed, *label.encode()])
    width, height = size
    grain = cv2.GaussianBlur(random.normal(0, 1, (height, width)), (0, 0), 5, sigmaY=0.6)
    pixels = random.uniform(120, 150) + 10 * grain / grain.std() + random.normal(0, 2, (height, width))
    x, y = (int(random.integers(25, side - 25)) for side in size)
    if label == "scratch":
        dx, dy = int(random.integers(-20, 20)), int(random.integers(16, 24))
        cv2.line(pixels, (x - dx, y - dy), (x + dx, y + dy), 40, 2)
    elif label == "spot":
        cv2.circle(pixels, (x, y), int(random.integers(5, 8)), 40, -1)
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session", name="plate")
def plate_fixture():
    return plate


@pytest.fixture(scope="session")
def parts(tmp_path_factory):
    """Class folders under train/ and test/."""
    folder = tmp_path_factory.mktemp("parts")
    for split, seeds in (("train", range(20)), ("test", range(100, 112))):
        for label in CLASSES:
            for seed in seeds:
                write_photo(folder / split / label / f"{label}-{seed}.png", plate(label, seed))
    return folder


@pytest.fixture(scope="session")
def model_path(request, parts):
    """A model taught on `parts`, kept between runs until `pytest --cache-clear`. Copy it to change it."""
    folder = request.config.cache.mkdir("plates")
    try:
        rakelight.load(folder)
    except rakelight.RakelightError:
        rakelight.train(parts / "train", folder, effort="quick")
    return folder
