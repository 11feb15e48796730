"""A method's result in the one form that calibration takes: exported, and measured on the training photos."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rakelight.core.images import read_photo
from rakelight.core.parallel import in_order
from rakelight.core.preprocessing import Floats
from rakelight.core.progress import track
from rakelight.runtime.network import Network, look_at
from rakelight.training.export import export
from rakelight.training.job import Fitted, Job


@dataclass(frozen=True)
class Trained:
    fitted: Fitted
    onnx: bytes
    features: Floats
    """For each training photo, the features that describe the whole of it."""
    lights: Floats
    held_outputs: Floats
    """The last layer's outputs for `fitted.held_out`, from a fit that had not seen those parts."""
    held_flaws: Floats | None = None
    """The strongest flaw in each of those photos, where the network maps flaws."""
    power: float = 1
    """For values: see `Measure.power`."""


def measured(job: Job, fitted: Fitted) -> Trained:
    """Export a fitted network and run the export over the training photos."""
    onnx = export(fitted.network, fitted.preprocessing)
    network = Network(onnx, 1)

    def measure(photo: Path) -> tuple[Floats, Floats]:
        look = look_at(network, fitted.preprocessing, read_photo(photo))
        return look.features, look.light

    results = track(in_order(measure, job.photos), "Running the export", len(job.photos))
    features, lights = map(np.stack, zip(*results, strict=True))
    return Trained(fitted, onnx, features, lights, features[fitted.held_out] @ fitted.weights + fitted.bias)
