"""The JSON half of a model folder."""

from rakelight.core.config import Section


class Epoch(Section):
    """One point of a training curve."""

    loss: float
    accuracy: float | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None
