"""The rule table: from what was found on a part to its grade."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import NonNegativeInt, model_validator

from rakelight.core.config import Section
from rakelight.core.results import Verdict, worst
from rakelight.line.records import Shot

ANOMALY = "anomaly"
"""The defect kind of a failed photo for which the model names no defect."""
VALUE = "value"
"""The name by which rules refer to a model's estimate, such as Ra."""
SURE = 0.9
"""A defect passes under a rule only when the model is this sure of its kind."""


class Rule(Section):
    """Gives `grade` to a part with a `defect` or a `measure` that meets every condition."""

    name: str
    grade: str
    view: str | None = None
    defect: str | None = None
    min_count: NonNegativeInt | None = None
    max_count: NonNegativeInt | None = None
    min_area: NonNegativeInt | None = None
    max_area: NonNegativeInt | None = None
    measure: str | None = None
    above: float | None = None
    below: float | None = None
    out_of_tolerance: bool = False

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        of_defect = (self.min_count, self.max_count, self.min_area, self.max_area) != (None,) * 4
        of_measure = self.out_of_tolerance or (self.above, self.below) != (None, None)
        if (self.defect is None) == (self.measure is None):
            raise ValueError("give either defect or measure")
        if self.defect is not None and of_measure:
            raise ValueError("above, below and out_of_tolerance go with measure, not defect")
        if self.measure is not None and (of_defect or not of_measure):
            raise ValueError("a measure takes above, below or out_of_tolerance, and no count or area")
        for low, high in (("min_count", "max_count"), ("min_area", "max_area"), ("above", "below")):
            if not _within(getattr(self, low) or -math.inf, None, getattr(self, high)):
                raise ValueError(f"{low} is over {high}, so the rule could never fire")
        return self


@dataclass(frozen=True)
class Finding:
    """One kind of defect, or one measure, on one view. A count or area that is not known is infinite."""

    view: str
    failed: bool
    defect: str | None = None
    count: float = math.inf
    area: float = math.inf
    sure: bool = True
    measure: str | None = None
    value: float = math.nan


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str
    deciding: int
    """The position of the view that decided."""
    grade: str | None = None
    rule: str | None = None
    downgraded: bool = False
    defects: tuple[str, ...] = ()


def _within(value: float, low: float | None, high: float | None) -> bool:
    return (low is None or value >= low) and (high is None or value <= high)


def _defects(view: str, row: dict[str, Any], good: Sequence[str]) -> Iterator[Finding]:
    label = row.get("label")
    named = label is not None and label not in good
    kind = str(label) if named else ANOMALY
    sure = not named or row.get("scores", {}).get(label, 1) >= SURE
    areas: dict[str, list[int]] = defaultdict(list, {kind: []})
    for region in row.get("regions", ()):
        areas[region["label"] if region["label"] not in (None, *good) else kind].append(region["area"])
    for name, found in areas.items():
        yield Finding(view, True, name, len(found) or math.inf, max(found, default=math.inf), sure)


def findings(shot: Shot, good: Sequence[str]) -> Iterator[Finding]:
    """What rules can fire on. Whatever failed the view is among them, marked `failed`."""
    if row := shot.prediction:
        failed = row["verdict"] == "fail"
        if "value" in row:
            yield Finding(shot.view, failed, measure=VALUE, value=row["value"])
        elif failed:
            yield from _defects(shot.view, row, good)
    for measure in shot.measures:
        if measure.get("value") is not None:
            failed = measure["verdict"] == "fail"
            yield Finding(shot.view, failed, measure=measure["name"], value=measure["value"])


def _fires(rule: Rule, finding: Finding, among: Sequence[Finding]) -> bool:
    if rule.view not in (None, finding.view):
        return False
    if finding.defect is not None:
        if rule.defect not in (finding.defect, "*"):
            return False
        count = sum(
            other.count
            for other in among
            if other.defect and rule.defect in (other.defect, "*") and rule.view in (None, other.view)
        )
        return _within(count, rule.min_count, rule.max_count) and _within(
            finding.area, rule.min_area, rule.max_area
        )
    return (
        rule.measure == finding.measure
        and (finding.failed or not rule.out_of_tolerance)
        and (rule.above is None or finding.value > rule.above)
        and (rule.below is None or finding.value < rule.below)
    )


@dataclass(frozen=True)
class Grader:
    """Grades run from best to worst, and the first `passing` of them pass."""

    grades: Sequence[str] = ()
    passing: int = 0
    rules: Sequence[Rule] = ()

    def judge(self, shots: Sequence[Shot], found: Sequence[Sequence[Finding]]) -> Outcome:
        """The outcome of a part from its views and each view's findings. The worst decides."""
        verdict = worst(shot.verdict for shot in shots)
        deciding = next(index for index, shot in enumerate(shots) if shot.verdict == verdict)
        reason = shots[deciding].told
        everything = [finding for of_view in found for finding in of_view]
        defects = tuple(sorted({f.defect or f.measure or "" for f in everything if f.failed}))
        if verdict == "error":
            return Outcome(verdict, reason, deciding)
        if not self.grades:
            band = (shots[deciding].prediction or {}).get("grade")
            return Outcome(verdict, reason, deciding, band, None, verdict == "fail", defects)

        rank, rule = 0, None
        for index, (shot, of_view) in enumerate(zip(shots, found, strict=True)):
            if shot.verdict == "fail" and not any(finding.failed for finding in of_view):
                return Outcome("fail", shot.told, index, self.grades[-1], None, True, defects)
            for finding in of_view:
                for given, by in self._grades_for(finding, everything):
                    if given > rank or (given == rank and rule is None and rank < self.passing):
                        rank, rule, deciding = given, by, index
        grade, reason = self.grades[rank], shots[deciding].told
        if rule:
            reason = f"{reason}; grade {grade} by the rule '{rule}'"
        elif rank and self.rules:
            reason = f"{reason}; no rule allows it"
        if rank >= self.passing:
            return Outcome("fail", reason, deciding, grade, rule, True, defects)
        for index, (shot, of_view) in enumerate(zip(shots, found, strict=True)):
            if shot.unsure:
                return Outcome("review", shot.told, index, defects=defects)
            if not all(finding.sure for finding in of_view):
                doubt = f"{shot.told}; it would pass as grade {grade}, but the kind of defect is not certain"
                return Outcome("review", doubt, index, defects=defects)
        return Outcome("pass", reason, deciding, grade, rule, rank > 0, defects)

    def _grades_for(self, finding: Finding, among: Sequence[Finding]) -> Iterator[tuple[int, str | None]]:
        """The rank from each rule that fires, and the last grade for a failure that no rule allows."""
        fired = [rule for rule in self.rules if _fires(rule, finding, among)]
        for rule in fired:
            yield self.grades.index(rule.grade), rule.name
        if finding.failed and not any(rule.defect or rule.out_of_tolerance for rule in fired):
            yield len(self.grades) - 1, None
