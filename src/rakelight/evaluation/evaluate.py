"""Scoring an exported model on labelled photos."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rakelight.core.errors import DataError, PhotoError
from rakelight.core.images import read_photo
from rakelight.core.parallel import in_order
from rakelight.core.progress import track
from rakelight.core.results import Prediction
from rakelight.data.dataset import Sample, folded, read_dataset
from rakelight.data.photos import PathLike
from rakelight.data.splits import group_ids
from rakelight.data.survey import digest_of
from rakelight.evaluation.metrics import score, true_labels
from rakelight.evaluation.summary import as_text
from rakelight.runtime.model import Model, load


@dataclass(frozen=True)
class Evaluation:
    model: Model
    samples: list[Sample]
    predictions: list[Prediction]
    metrics: dict[str, Any]
    seen_in_training: int
    """How many of the photos, or of their parts' photos, the model was taught on."""
    warnings: list[str]

    def __str__(self) -> str:
        return as_text(self.metrics)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML page."""
        from rakelight.evaluation.report import write_report

        return write_report(self, Path(path))


def evaluate(model: Model | PathLike, data: PathLike | Iterable[Sample]) -> Evaluation:
    """Inspect every photo of a folder of classes or a table, and compare with its label or value."""
    loaded = model if isinstance(model, Model) else load(model)
    manifest, samples = loaded.manifest, read_dataset(data)
    if not samples:
        raise DataError("There are no photos to evaluate on.")
    if manifest.measure and any(sample.value is None for sample in samples):
        raise DataError("This model predicts a value, so it needs a table with a 'value' column.")
    truth = [] if manifest.measure else true_labels(samples, manifest)
    if not all(truth):
        raise DataError("This model predicts classes, so it needs class folders or a 'label' column.")

    def inspect(sample: Sample) -> tuple[Prediction, str | None]:
        try:
            pixels = read_photo(sample.image)
        except PhotoError as error:
            return Prediction(str(sample.image), "error", str(error)), None
        return loaded.inspect(pixels, str(sample.image)), digest_of(pixels)

    predictions, digests = zip(*track(in_order(inspect, samples), "Inspecting", len(samples)), strict=True)
    groups = group_ids([sample.part for sample in samples], digests)
    photos, parts = set(manifest.provenance.photos), {folded(part) for part in manifest.provenance.parts}
    seen = sum(d in photos or folded(s.part or "") in parts for s, d in zip(samples, digests, strict=True))

    warnings = []
    if seen:
        warnings.append(
            f"{seen} of {len(samples)} test photos show parts that were in training, so the figures flatter."
        )
    if unknown := sorted(set(truth) - set(manifest.labels)):
        warnings.append(
            f"The model was not taught these classes, which count as mistakes: {', '.join(unknown)}."
        )
    if not manifest.verified:
        warnings.append(
            "The model is unverified: it was adapted, and `rakelight verify` has not confirmed it."
        )
    warnings += [prediction.reason for prediction in predictions if prediction.verdict == "error"]
    metrics = score(samples, predictions, groups, manifest)
    return Evaluation(loaded, samples, list(predictions), metrics, seen, warnings)
