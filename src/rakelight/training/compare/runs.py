"""Training and testing each method on each task. Every result is saved at once, so a comparison resumes."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel, ValidationError

from rakelight.core.errors import DataError, RakelightError
from rakelight.core.manifest import Epoch
from rakelight.core.progress import say
from rakelight.data.dataset import Sample
from rakelight.data.listing import write_table
from rakelight.evaluation.evaluate import evaluate
from rakelight.evaluation.metrics import true_labels
from rakelight.runtime.model import Model, load
from rakelight.training.compare.tasks import Task
from rakelight.training.compare.variants import Variant
from rakelight.training.pipeline import train

_PAPERS_CHECKPOINTS = (1, 2, 3)
_TIMED_PHOTOS = 9


class Result(BaseModel):
    """One trained model on one test set."""

    method: str
    task: str
    seed: int
    checkpoint: int | None
    metrics: dict[str, Any]
    labels: list[str]
    truth: list[str]
    scores: list[dict[str, float] | None]
    history: list[Epoch]
    details: dict[str, Any]
    weights: int
    megabytes: float
    train_seconds: float
    train_cpu_seconds: float
    photo_ms: float
    """From file to verdict, on one thread."""


def _fingerprint(*things: Any, samples: Sequence[Sample]) -> str:
    """Changes with a setting, a label or a photo's file, so that nothing stale is resumed."""
    digest = hashlib.sha256(repr(things).encode())
    for sample in samples:
        stat = sample.image.stat() if sample.image.exists() else None
        file = (sample.image.resolve(), stat and (stat.st_size, stat.st_mtime_ns))
        digest.update(repr((file, sample.label, sample.value, sample.part, bool(sample.mask))).encode())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class _Run:
    variant: Variant
    task: Task
    seed: int
    checkpoint: int | None

    def model_key(self) -> str:
        """Runs with one key share a model: a method that does not adapt trains once for each source light."""
        target = self.task.target if self.variant.adapts or self.checkpoint else []
        settings = self.variant.settings.model_dump_json(exclude_defaults=True)
        return _fingerprint(
            settings, self.seed, self.checkpoint, len(target), samples=self.task.train + target
        )

    def train(self, folder: Path) -> Model:
        settings = {name: value for name, value in self.variant.settings if value is not None}
        settings |= {"seed": self.seed, "bands": None}  # the task is graded already
        if self.checkpoint:
            write_table(folder / "target.csv", self.task.target)
            chosen = {"target_labels": str(folder / "target.csv"), "checkpoint": self.checkpoint}
            settings["options"] = settings["options"] | chosen
        target = [sample.image for sample in self.task.target] if self.variant.adapts else []
        return train(self.task.train, folder / "model", adapt_to=target or None, **settings)

    def test(self, model: Model, seconds: float, cpu_seconds: float) -> Result:
        evaluation, provenance = evaluate(model, self.task.test), model.manifest.provenance
        return Result(
            method=self.variant.name,
            task=self.task.name,
            seed=self.seed,
            checkpoint=self.checkpoint,
            metrics=evaluation.metrics,
            labels=model.manifest.labels,
            truth=true_labels(evaluation.samples, model.manifest),
            scores=[prediction.scores for prediction in evaluation.predictions],
            history=provenance.history,
            details=provenance.details,
            weights=provenance.weights,
            megabytes=sum(file.stat().st_size for file in model.path.iterdir()) / 1e6,
            train_seconds=seconds,
            train_cpu_seconds=cpu_seconds,
            photo_ms=_milliseconds(load(model.path, threads=1), self.task.test[:_TIMED_PHOTOS]),
        )


def _milliseconds(model: Model, samples: Sequence[Sample]) -> float:
    times = []
    for sample in [samples[0], *samples]:
        start = time.perf_counter()
        model.predict(sample.image)
        times.append(time.perf_counter() - start)
    return 1000 * median(times[1:])


def _plan(variants: Sequence[Variant], tasks: Mapping[int, Sequence[Task]], paper: bool) -> Iterator[_Run]:
    if paper and not any(variant.takes("target_labels") for variant in variants):
        raise DataError("--protocol paper applies to deep-coral and alexnet, and neither is among --methods")
    for seed, variant, task in ((s, v, task) for s in tasks for v in variants for task in tasks[s]):
        picks = paper and variant.takes("target_labels")
        if variant.settings.method == "deep-coral" and not task.target:
            raise DataError(
                "deep-coral needs target photos: give a table with a 'light' column, or --adapt-to PHOTOS."
            )
        if picks and not any(sample.label or sample.value is not None for sample in task.target):
            raise DataError(
                f"--protocol paper needs labelled photos under the new light; {task.name} has none"
            )
        for checkpoint in _PAPERS_CHECKPOINTS if picks else [None]:
            yield _Run(variant, task.graded(variant.settings.bands), seed, checkpoint)


def _saved(file: Path) -> Result | None:
    try:
        return Result.model_validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):  # not run yet, or cut off while it was written
        return None


def run_all(
    variants: Sequence[Variant], tasks: Mapping[int, Sequence[Task]], out: Path, paper: bool = False
) -> tuple[list[Result], dict[str, str]]:
    """The results of every method that ran to its end, and why each other one failed. `tasks` is by seed."""
    by_model = defaultdict(list)
    for run in _plan(variants, tasks, paper):
        key = run.model_key()
        file = out / "runs" / f"{run.variant.settings.method}-{_fingerprint(key, samples=run.task.test)}.json"
        by_model[run.variant.name, key].append((run, file))
    (out / "runs").mkdir(parents=True, exist_ok=True)
    results: list[Result] = []
    failures: dict[str, str] = {}
    for number, ((name, _), runs) in enumerate(by_model.items(), 1):
        if name in failures:
            continue
        if missing := [(run, file) for run, file in runs if not _saved(file)]:
            say(f"Model {number} of {len(by_model)}: {name}, {runs[0][0].task.name}, seed {runs[0][0].seed}")
            try:
                _complete(missing)
            except RakelightError as error:
                failures[name] = str(error)
                say(f"{name} failed and is left out: {error}")
                continue
        for run, file in runs:
            saved = Result.model_validate_json(file.read_bytes())
            results.append(saved.model_copy(update={"method": name, "task": run.task.name}))
    return [result for result in results if result.method not in failures], failures


def _complete(runs: Sequence[tuple[_Run, Path]]) -> None:
    """Train the one model that these runs share. It is not kept: a VGG takes 500 MB."""
    with TemporaryDirectory(prefix="rakelight-", ignore_cleanup_errors=True) as folder:
        start, cpu_start = time.perf_counter(), time.process_time()
        model = runs[0][0].train(Path(folder))
        seconds = time.perf_counter() - start, time.process_time() - cpu_start
        for run, file in runs:
            file.write_text(run.test(model, *seconds).model_dump_json(), encoding="utf-8")
