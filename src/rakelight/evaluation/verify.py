"""Confirming an adapted model's thresholds on labelled parts under the new light."""

from collections.abc import Iterable
from dataclasses import replace

from rakelight.core.errors import DataError
from rakelight.data.dataset import Sample
from rakelight.data.photos import PathLike
from rakelight.evaluation.evaluate import Evaluation, evaluate
from rakelight.evaluation.metrics import Rate
from rakelight.evaluation.summary import percent
from rakelight.runtime.folder import write_model
from rakelight.runtime.model import Model, load

FEWEST_PARTS = 10


def verify(model: Model | PathLike, data: PathLike | Iterable[Sample]) -> Evaluation:
    """Mark the model verified if these parts meet the targets it was trained for; raise if they do not."""
    evaluation = evaluate(model, data)
    if shortfalls := _shortfalls(evaluation):
        raise DataError(
            "\n  ".join(["These parts do not confirm the model, so it is unchanged:", *shortfalls])
        )
    stored = evaluation.model.stored
    provenance = stored.manifest.provenance
    details = provenance.details | {"verification": evaluation.metrics}
    changes = {"verified": True, "provenance": provenance.model_copy(update={"details": details})}
    write_model(evaluation.model.path, replace(stored, manifest=stored.manifest.model_copy(update=changes)))
    return replace(evaluation, model=load(evaluation.model.path))


def _shortfalls(evaluation: Evaluation) -> list[str]:
    manifest, metrics = evaluation.model.manifest, evaluation.metrics
    settings = manifest.provenance.settings
    expected = manifest.provenance.expected.get("accuracy_by_part")
    found = []
    if evaluation.seen_in_training:
        found.append(
            f"{evaluation.seen_in_training} photos show parts that were in training; use other parts"
        )
    if metrics["errors"]:
        found.append(f"{metrics['errors']} photos could not be read")
    if metrics["parts"] < FEWEST_PARTS:
        found.append(f"there are {metrics['parts']} parts, and it takes {FEWEST_PARTS}")
    if manifest.measure and "coverage" in metrics and metrics["coverage"]["high"] < 0.9:
        found.append(f"only {percent(metrics['coverage']['rate'])} of values lie inside their 90 % interval")
    if manifest.good:
        targets = {"good_photos_failed": ("good", "failed", settings["max_overkill"])}
        if manifest.task != "good only":
            targets["bad_photos_passed"] = ("bad", "passed", settings["max_escapes"])
        for name, (kind, verb, most) in targets.items():
            measured = Rate(**metrics[name]) if name in metrics else Rate(0, 0, 1, 0)
            if measured.parts < FEWEST_PARTS:
                found.append(f"there are {measured.parts} {kind} parts, and it takes {FEWEST_PARTS}")
            elif (measured.rate if kind == "bad" else measured.low) > most:
                found.append(
                    f"{percent(measured.rate)} of {kind} photos {verb}, over the {percent(most)} allowed"
                )
    elif expected and metrics["accuracy_by_part"]["high"] < expected["low"]:
        found.append(f"accuracy is {percent(metrics['accuracy'])}, well below that in training")
    return found
