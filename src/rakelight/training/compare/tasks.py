"""The splits that every compared method gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from rakelight.core.errors import ConfigError, DataError, suggestion
from rakelight.core.grades import Bands
from rakelight.core.progress import say
from rakelight.data.dataset import Sample, folded, read_dataset
from rakelight.data.photos import list_photos
from rakelight.data.splits import Indices, hold_out
from rakelight.data.survey import survey

_TEST_SHARE, _TARGET_SHARE = 1 / 5, 1 / 3
_VALUE_STRATA = 5


@dataclass(frozen=True)
class Task:
    name: str
    train: list[Sample]
    test: list[Sample]
    target: list[Sample] = field(default_factory=list)
    """Photos under the test's light, of other parts. Only the paper's protocol looks at their labels."""

    def graded(self, bands: Bands | None) -> "Task":
        """The same photos with classes alone where they have any, so that all methods learn one thing."""

        def classed(sample: Sample) -> Sample:
            label = sample.label or (
                bands.grade(sample.value) if bands and sample.value is not None else None
            )
            return replace(sample, label=label, value=None) if label else sample

        return Task(
            self.name, *([*map(classed, samples)] for samples in (self.train, self.test, self.target))
        )


def _unlabelled(photos: Sequence[Path]) -> list[Sample]:
    return [Sample(photo) for photo in list_photos(photos)]


def _listed(train: Path) -> Task:
    name = train.name.removesuffix(".train.csv")
    labelled, unlabelled = (train.with_name(f"{name}.{role}.csv") for role in ("labelled", "unlabelled"))
    target = (
        read_dataset(labelled)
        if labelled.exists()
        else _unlabelled([unlabelled] if unlabelled.exists() else [])
    )
    return Task(name, read_dataset(train), read_dataset(train.with_name(f"{name}.test.csv")), target)


def _strata(samples: Sequence[Sample]) -> Indices:
    if samples[0].label is not None:
        return np.unique([folded(str(sample.label)) for sample in samples], return_inverse=True)[1]
    values = np.array([sample.value for sample in samples], float)
    return np.searchsorted(np.sort(values), values) * _VALUE_STRATA // len(values)


def _chosen_lights(samples: Sequence[Sample], wanted: Sequence[str] | None) -> list[str]:
    present = {folded(sample.light): sample.light for sample in samples if sample.light}
    if wanted is None:
        return sorted(present.values())
    if list(wanted) == ["none"]:
        return []
    for light in wanted:
        if folded(light) not in present:
            advice = suggestion(light, present.values()) if present else "The table has no 'light' column."
            raise ConfigError(f"--lights: no photo has the light '{light}'. {advice}")
    if len(chosen := list(dict.fromkeys(present[folded(light)] for light in wanted))) < 2:
        raise ConfigError("--lights: give at least two lights, or none")
    return chosen


class Splitter:
    """Reads the data once, and gives each seed's tasks.

    `data` is a folder of runs (`RUN.train.csv`, `RUN.test.csv`), or labelled photos. Those are split by part,
    unless `test` is given, and make a task of every ordered pair of lights, unless `adapt_to` is given.
    """

    def __init__(
        self,
        data: Path,
        test: Path | None,
        adapt_to: Sequence[Path],
        lights: Sequence[str] | None,
        bit_depth: int | None = None,
    ) -> None:
        self.listed = [_listed(train) for train in sorted(data.glob("*.train.csv"))]
        if self.listed:
            if test or adapt_to or lights:
                raise ConfigError(
                    f"{data} lists its own runs, so --test, --adapt-to and --lights do not apply"
                )
            return
        taught, tested = read_dataset(data), read_dataset(test) if test else []
        found = survey(taught + tested, bit_depth)
        say(found.summary())
        self.samples, self.groups, self.strata = found.samples, found.groups, _strata(found.samples)
        for_teaching = set(taught)
        self.given: tuple[Indices, Indices] | None = None
        if test:
            trained = np.array([sample in for_teaching for sample in self.samples])
            unseen = np.flatnonzero(~np.isin(self.groups, self.groups[trained]))
            self.given = np.flatnonzero(trained), unseen
            if not len(unseen):
                raise DataError(f"{test}: all its parts are in {data} too. Test on other parts.")
            if dropped := len(tested) - len(unseen):
                say(f"Test photos left out as copies, as unreadable, or as parts seen in training: {dropped}")
        self.target = _unlabelled(adapt_to)
        self.lights = [] if adapt_to else _chosen_lights(self.samples, lights)

    def _pick(self, rows: Indices, light: str | None = None) -> list[Sample]:
        picked = (self.samples[row] for row in rows)
        return [sample for sample in picked if light is None or folded(sample.light or "") == folded(light)]

    def tasks(self, seed: int) -> list[Task]:
        if self.listed:
            return self.listed
        relit = len(self.lights) > 1
        share = _TARGET_SHARE if relit else _TEST_SHARE
        train, held = self.given or hold_out(self.groups, self.strata, share, seed)
        if not len(held):
            raise DataError("No part is left to test on: each class needs at least two parts.")
        if not relit:
            return [Task("all", self._pick(train), self._pick(held), self.target)]
        test, seen = (held[half] for half in hold_out(self.groups[held], self.strata[held], 0.5, seed))
        if set(self.strata[seen]) != set(self.strata[test]):  # too few parts to halve
            test, seen = held, train
        tasks = [
            Task(
                f"{source}-to-{target}",
                self._pick(train, source),
                self._pick(test, target),
                self._pick(seen, target),
            )
            for source, target in permutations(self.lights, 2)
        ]
        if empty := [task.name for task in tasks if not (task.train and task.test)]:
            raise DataError(
                f"Too few parts under each light for {', '.join(empty)}. Choose lights with --lights A,B, "
                "or ignore them with --lights none."
            )
        return tasks
