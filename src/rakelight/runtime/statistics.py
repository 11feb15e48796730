"""The arrays of a model: its last layer, and what it remembers of the training photos."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rakelight.core.preprocessing import Floats


@dataclass(frozen=True)
class Statistics:
    weights: Floats
    """Features × outputs. The outputs are calibrated logits, or one transformed value."""
    bias: Floats
    centre: Floats
    spread: Floats
    """`centre` and `spread` standardise the features that describe the whole photo, which come first."""
    axes: Floats
    """The directions in which those vary most over the training photos, then those of harmless changes."""
    remembered: Floats
    """Training photos along the first kind of `axes`."""
    remembered_targets: NDArray[np.int64]
    class_means: Floats
    """The mean standardised features of each class; for values, of each of a few bands."""
    light_means: Floats
    """The mean light of all training photos, then of each class."""
    light_spread: Floats

    def outputs(self, features: Floats) -> Floats:
        return features @ self.weights + self.bias

    def standardised(self, features: Floats) -> Floats:
        return (features[..., : len(self.centre)] - self.centre) / self.spread

    def distance(self, features: Floats, target: int | None) -> float:
        """How far one photo lies from the nearest training photo of a class, or of any."""
        standard = self.standardised(features)
        along = standard @ self.axes
        near = self.remembered if target is None else self.remembered[self.remembered_targets == target]
        off_axes = max(0.0, float(standard @ standard - along @ along))
        return float(
            np.sqrt(np.square(near - along[: near.shape[1]]).sum(axis=1).min(initial=1e12) + off_axes)
        )


def softmax(logits: Floats) -> NDArray[np.float64]:
    powers = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)
