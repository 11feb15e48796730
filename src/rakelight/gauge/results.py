"""What a gauge answers."""

from dataclasses import asdict, dataclass, field
from typing import Any

from rakelight.core.results import Verdict
from rakelight.gauge.fitting import Fit
from rakelight.gauge.shapes import Shape


@dataclass(frozen=True)
class Measure:
    """One dimension of one part. Where a feature was not found, it is an `error` with no value."""

    name: str
    value: float | None
    uncertainty: float | None
    """Two standard deviations: the true value lies within this of `value` about 95 times in 100."""
    unit: str
    low: float | None
    high: float | None
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Survey:
    """A photo's features, in pixels and corrected for the lens."""

    drawn: dict[str, Shape]
    """The drawing, laid over the part."""
    fits: dict[str, Fit | str]
    """Each feature's fit, or why it was not found."""
    covered: bool = True
    """Whether the part lies where the lens was calibrated."""


@dataclass(frozen=True)
class Measurement:
    """One photo's measures, in the gauge file's order. The worst of them gives the verdict."""

    image: str
    verdict: Verdict
    reason: str
    measures: list[Measure]
    survey: Survey | None = field(default=None, repr=False, compare=False)

    def __getitem__(self, name: str) -> Measure:
        return {measure.name: measure for measure in self.measures}[name]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: one `jsonl` row."""
        measures = [asdict(measure) for measure in self.measures]
        return {"image": self.image, "verdict": self.verdict, "reason": self.reason, "measures": measures}
