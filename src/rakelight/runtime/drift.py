"""How far a set of photos lies from the training light."""

from collections.abc import Iterable, Sequence

import numpy as np

from rakelight.core.light import MEASURES
from rakelight.core.results import Drift
from rakelight.runtime.statistics import Statistics

_DRIFTED = 1.0


def drift_of(lights: Iterable[Sequence[float] | None], statistics: Statistics) -> Drift:
    """Compare with all training photos and with each class, so that a run of one defect is no drift."""
    measured = np.array([light for light in lights if light is not None])
    if not len(measured):
        return Drift(0.0, False, "no readable photo to measure the light in")
    shifts = (measured.mean(axis=0) - statistics.light_means) / statistics.light_spread
    shift = shifts[np.abs(shifts).max(axis=1).argmin()]
    largest = np.abs(shift).argmax()
    score = float(abs(shift[largest]))
    if score < _DRIFTED + 3 / np.sqrt(len(measured)):
        return Drift(score, False, f"the light is like the training light (drift {score:.1f})")
    way = "up" if shift[largest] > 0 else "down"
    return Drift(
        score, True, f"{MEASURES[largest]} is {way} by {score:.1f} standard deviations of the training photos"
    )
