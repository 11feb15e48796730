"""Heatmap pictures as files."""

from dataclasses import replace
from pathlib import Path

from rakelight.core.errors import PhotoError
from rakelight.core.images import read_photo, write_photo
from rakelight.core.overlay import overlay
from rakelight.core.results import Prediction
from rakelight.runtime.model import Model


def predict_and_draw(model: Model, index: int, photo: Path, folder: Path) -> Prediction:
    """Inspect the photo at place `index` (from 0) of a run, and save it with its heatmap in `folder`.

    The file's name starts with its row number, so that photos of the same name keep apart.
    """
    try:
        pixels = read_photo(photo)
    except PhotoError as error:
        return Prediction(str(photo), "error", str(error))
    prediction = model.inspect(pixels, str(photo), heatmap=True)
    if prediction.verdict != "error":
        write_photo(folder / f"{index + 1:05}-{photo.stem[:200]}.jpg", overlay(pixels, prediction))
    return replace(prediction, heatmap=None)
