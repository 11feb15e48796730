"""What a method is given, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels, read_photo
from rakelight.core.manifest import Epoch
from rakelight.core.parallel import in_order
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.core.progress import track
from rakelight.data.splits import Indices
from rakelight.data.survey import Survey
from rakelight.training.settings import Settings


@dataclass(frozen=True)
class Job:
    settings: Settings
    survey: Survey
    labels: list[str]
    """The classes; empty when a value is to be predicted."""
    good: list[str]
    targets: Indices
    """Each photo's place in `labels`; for values, its rank among a few equal-sized bands."""
    unlabelled: list[Path]
    """Photos under the new light, from `--adapt-to`."""

    @property
    def photos(self) -> list[Path]:
        return [sample.image for sample in self.survey.samples]

    @property
    def groups(self) -> Indices:
        return self.survey.groups

    @property
    def task(self) -> Literal["classes", "good only", "value"]:
        return "value" if not self.labels else "good only" if len(self.labels) == 1 else "classes"

    @property
    def values(self) -> Floats:
        return np.array([sample.value for sample in self.survey.samples], np.float32)

    @property
    def one_hot(self) -> Floats:
        return np.eye(len(self.labels), dtype=np.float32)[self.targets]

    @property
    def is_good(self) -> NDArray[np.bool_]:
        return np.isin(self.labels, self.good)[self.targets]

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def only(self, kept: Indices) -> "Job":
        samples, facts = [self.survey.samples[i] for i in kept], [self.survey.facts[i] for i in kept]
        survey = replace(self.survey, samples=samples, facts=facts, groups=self.groups[kept])
        return replace(self, survey=survey, targets=self.targets[kept])

    def preprocessing(self, **choices: Any) -> Preprocessing:
        """A method's choices, joined to the data's bit depth and the user's region."""
        return Preprocessing(depth=self.survey.depth, region=self.settings.region, **choices)


@dataclass(frozen=True)
class Fitted:
    """A trained method: a network that gives features, and a linear last layer over them."""

    network: torch.nn.Module
    """Takes N × channels × height × width, from 0 to 1. Returns `features` (N × D), or `features` and
    `maps` (N × K × h × w: evidence for each class, or one map for all) for heatmaps."""
    preprocessing: Preprocessing
    weights: Floats
    """D × classes."""
    bias: Floats
    held_out: Indices
    """Photos of parts that played no role in fitting, on which scores and thresholds are set."""
    backbone: str | None = None
    """The pretrained weights that it started from."""
    licence: str | None = None
    history: list[Epoch] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    """Anything else worth keeping in the manifest, ready for JSON."""


def scratch_array(shape: tuple[int, ...], dtype: type[np.generic]) -> Pixels:
    """An array in a temporary file, so that memory does not grow with the data set."""
    with TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def prepared(photo: Path, preprocessing: Preprocessing) -> Pixels:
    pixels = read_photo(photo)
    try:
        return preprocessing.prepare(pixels)
    except PhotoError as error:
        raise PhotoError(f"{photo}: {error}") from None


def prepare_all(photos: Sequence[Path], preprocessing: Preprocessing) -> Pixels:
    """N × height × width × channels in 8 bits, on disk, for a preprocessing with a fixed size."""
    assert preprocessing.size is not None
    stack = scratch_array((len(photos), *preprocessing.size[::-1], preprocessing.channels), np.uint8)
    pixels = in_order(lambda photo: prepared(photo, preprocessing), photos)
    for index, one in enumerate(track(pixels, "Reading photos", len(photos))):
        stack[index] = one
    return stack
