"""What an inspection answers."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from rakelight.core.preprocessing import Box, Floats

Verdict: TypeAlias = Literal["pass", "review", "fail", "error"]
VERDICTS: tuple[Verdict, ...] = ("pass", "review", "fail", "error")
"""From best to worst."""

FIELDS = (
    "image",
    "verdict",
    "reason",
    "label",
    "scores",
    "value",
    "interval",
    "grade",
    "defect_score",
    "regions",
)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of a part from those of its photos. With no photo, nothing was inspected."""
    return max(verdicts, key=VERDICTS.index, default="error")


@dataclass(frozen=True)
class Region:
    """One suspect patch of a photo, in the photo's own pixels."""

    box: Box
    area: int
    score: float
    label: str | None = None


@dataclass(frozen=True)
class Heatmap:
    """Evidence from 0 to 1 on a coarse grid that covers `box` of the photo."""

    grid: Floats
    box: Box


@dataclass(frozen=True)
class Prediction:
    """One photo's result. What does not apply to the model is None."""

    image: str
    verdict: Verdict
    reason: str
    label: str | None = None
    scores: dict[str, float] | None = None
    value: float | None = None
    interval: tuple[float, float] | None = None
    grade: str | None = None
    defect_score: float | None = None
    regions: list[Region] | None = None
    heatmap: Heatmap | None = field(default=None, repr=False, compare=False)
    light: tuple[float, ...] | None = field(default=None, repr=False, compare=False)
    """A few numbers on how the photo was lit, for `Model.drift_of`."""

    def to_dict(self) -> dict[str, Any]:
        """The fields that apply, ready for JSON: one `jsonl` row."""
        row = {name: value for name in FIELDS if (value := getattr(self, name)) is not None}
        if self.regions is not None:
            row["regions"] = [asdict(region) for region in self.regions]
        return row


@dataclass(frozen=True)
class Drift:
    """How far a set of photos lies from a model's training light."""

    score: float
    """The largest shift in any measure of the light, in standard deviations of the training photos."""
    drifted: bool
    reason: str
