"""From a trained network to a whole model: calibrated, guarded, and with its record."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from rakelight.core.errors import DataError
from rakelight.core.manifest import Manifest, Measure, Provenance
from rakelight.evaluation.metrics import score
from rakelight.runtime.folder import Stored
from rakelight.runtime.statistics import softmax
from rakelight.runtime.verdicts import from_outputs
from rakelight.training import calibration
from rakelight.training.export import check_export
from rakelight.training.familiarity import remember
from rakelight.training.job import Job
from rakelight.training.trained import Trained

ANY_DEFECT = "defect"


def finish(job: Job, trained: Trained, data: str | None) -> Stored:
    fitted, settings = trained.fitted, job.settings
    held = fitted.held_out
    targets, groups = job.targets[held], job.groups[held]
    factor, thresholds, measure = 1.0, None, None
    if job.task == "value":
        if not len(held):
            raise DataError("Estimating a value takes photos of at least 3 parts.")
        errors = trained.held_outputs[:, 0] - job.values[held] ** trained.power
        margin = calibration.interval_margin(errors, groups)
        measure = Measure(
            power=trained.power, margin=margin, bands=settings.bands, tolerance=settings.tolerance
        )
    elif job.task == "good only":
        thresholds = calibration.good_only_thresholds(
            softmax(trained.held_outputs)[:, 1], groups, settings.max_overkill
        )
    else:
        factor = calibration.sharpness(trained.held_outputs, targets, groups)
        if job.good:
            scores = (
                softmax(trained.held_outputs * factor)[:, ~np.isin(job.labels, job.good)]
                .sum(axis=1)
                .clip(0, 1)
            )
            thresholds = calibration.thresholds(
                scores, ~job.is_good[held], groups, settings.max_escapes, settings.max_overkill
            )

    statistics, familiar = remember(job, trained, fitted.weights * factor, fitted.bias * factor)
    difference = check_export(
        fitted.network, trained.onnx, fitted.preprocessing, statistics.weights, job.photos
    )
    samples = job.survey.samples
    provenance = Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        rakelight=version("rakelight"),
        data=data,
        settings=settings.model_dump(mode="json"),
        backbone=fitted.backbone,
        licence=fitted.licence,
        weights=sum(parameter.numel() for parameter in fitted.network.parameters()),
        photos=[facts.digest for facts in job.survey.facts],
        parts=sorted({sample.part for sample in samples if sample.part}),
        expected={},
        history=fitted.history,
        details=fitted.details | {"export_difference": difference},
    )
    manifest = Manifest(
        method=settings.method,
        task=job.task,
        labels=[*job.labels, ANY_DEFECT] if job.task == "good only" else job.labels,
        good=job.good,
        preprocessing=fitted.preprocessing,
        thresholds=thresholds,
        measure=measure,
        familiar=familiar,
        provenance=provenance,
    )
    if len(held):
        predictions = [from_outputs("", outputs * factor, manifest) for outputs in trained.held_outputs]
        provenance.expected.update(score([samples[index] for index in held], predictions, groups, manifest))
    return Stored(manifest, trained.onnx, statistics)
