"""One training run, from a folder or table of photos to a model folder."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rakelight.core.config import check_settings
from rakelight.core.errors import ConfigError, DataError
from rakelight.core.progress import say
from rakelight.data.dataset import Sample, good_labels, read_dataset
from rakelight.data.photos import PathLike, Photos, list_photos
from rakelight.data.splits import in_turn
from rakelight.data.survey import Survey, survey
from rakelight.evaluation.summary import escape_bound, expectation, percent
from rakelight.runtime.adaptation import UNVERIFIED, AdaptationDeclinedError
from rakelight.runtime.folder import Stored, check_destination, write_model
from rakelight.runtime.model import Model, load
from rakelight.training import methods
from rakelight.training.finishing import finish
from rakelight.training.job import Job
from rakelight.training.methods.auto import adapt_auto, fit_auto
from rakelight.training.methods.auto.route import EFFORTS
from rakelight.training.settings import Settings
from rakelight.training.trained import measured

_VALUE_STRATA = 5


def train(
    data: PathLike | Iterable[Sample], out: PathLike, *, adapt_to: Photos | None = None, **choices: Any
) -> Model:
    """Teach a model and write it to the folder `out`.

    `data` is a folder with one subfolder a class, or a table. `adapt_to` names unlabelled photos under the
    light to come. `choices` are the options of `rakelight train`, such as `max_escapes=0.01`.
    """
    settings = check_settings(choices, Settings)
    methods.check_name(settings.method)
    check_destination(Path(out))
    unlabelled = list_photos(adapt_to) if adapt_to else []
    samples = _for_method(read_dataset(data), settings)
    found = survey(samples, settings.bit_depth)
    say(found.summary())
    job = _job(samples, found, settings, unlabelled)
    if settings.method == "auto" and len(job.targets) > (most := EFFORTS[settings.effort].photos):
        say(f"Learning from {most} of these photos, taken from each class in turn")
        job = job.only(np.sort(in_turn(job.targets, settings.seed)[:most]))

    stored = _fit(job, str(Path(data).absolute()) if isinstance(data, str | os.PathLike) else None)
    if unlabelled and settings.method == "auto":
        try:
            stored = adapt_auto(job, stored)
        except AdaptationDeclinedError as reason:
            say(f"{reason} The model is written as taught.")
    elif unlabelled and settings.method == "deep-coral":
        stored = replace(stored, manifest=stored.manifest.model_copy(update={"verified": False}))
    elif unlabelled:
        say(f"{settings.method} does not adapt, so the unlabelled photos were not used.")
    write_model(Path(out), stored)
    say(_outlook(stored, settings) + f"\nWrote {out}")
    return load(out)


def _fit(job: Job, data: str | None) -> Stored:
    torch.manual_seed(job.settings.seed)
    torch.backends.cudnn.deterministic = True
    if job.settings.method == "auto":
        return finish(job, fit_auto(job), data)
    return finish(job, measured(job, methods.fitter(job.settings.method)(job)), data)


def _for_method(samples: list[Sample], settings: Settings) -> list[Sample]:
    """Keep the label or the value, whichever is to be learnt. Only `auto` predicts values."""
    if not samples:
        raise DataError("There are no photos to train on.")
    if samples[0].value is not None and settings.method == "auto":
        if settings.good:
            raise ConfigError("--good names a class, but this table has a 'value' column. Use --tolerance.")
        return [replace(sample, label=None) for sample in samples]
    if settings.tolerance:
        raise ConfigError("--tolerance needs the method auto and a table with a 'value' column.")
    if samples[0].label is not None:
        if settings.bands and samples[0].value is None:
            raise ConfigError("--bands needs a table with a 'value' column.")
        good_labels(sorted({sample.label or "" for sample in samples}), settings.good)
        return [replace(sample, value=None) for sample in samples]
    if settings.bands is None:
        raise ConfigError(
            f"{settings.method} predicts classes: give a 'label' column, or --bands to grade the values."
        )
    return [replace(sample, label=settings.bands.grade(sample.value or 0), value=None) for sample in samples]


def _job(asked: list[Sample], found: Survey, settings: Settings, unlabelled: list[Path]) -> Job:
    labels = sorted({sample.label for sample in found.samples if sample.label})
    if lost := {sample.label for sample in asked if sample.label} - set(labels):
        raise DataError(f"No usable photo is left of: {', '.join(sorted(lost))}. See the summary above.")
    good = good_labels(labels, settings.good)
    if not labels:
        values = np.array([sample.value for sample in found.samples], float)
        if np.ptp(values) == 0:
            raise DataError("Every photo has the same value, so there is nothing to learn.")
        edges = np.quantile(values, np.linspace(0, 1, _VALUE_STRATA + 1)[1:-1])
        return Job(
            settings, found, [], [], np.unique(np.digitize(values, edges), return_inverse=True)[1], unlabelled
        )
    if len(labels) == 1 and not good:
        raise DataError(
            f"There is only one class, '{labels[0]}'. If these are good parts, say so with --good; "
            "otherwise add photos of another class."
        )
    if good == labels:
        labels = good = labels[:1]
    targets = np.array(
        [labels.index(sample.label) if sample.label in labels else 0 for sample in found.samples]
    )
    return Job(settings, found, labels, good, targets, unlabelled)


def _outlook(stored: Stored, settings: Settings) -> str:
    manifest = stored.manifest
    expected = manifest.provenance.expected
    lines = [expectation(expected)]
    if manifest.task == "good only":
        lines.append(
            "No bad part was seen, so the escape rate is unknown: measure it with `rakelight evaluate`."
        )
    elif manifest.good or (manifest.measure and manifest.measure.tolerance):
        lines.append(escape_bound(expected, settings.max_escapes))
        if passed := expected.get("good_photos_passed"):
            lines.append(
                f"At that threshold, about {percent(passed['rate'])} of good photos pass without review."
            )
    elif manifest.measure:
        lines.append("Nothing will pass, since the model has no tolerance (--tolerance).")
    else:
        lines.append("Nothing will pass, since no class is named good or ok (--good).")
    if coverage := expected.get("coverage"):
        lines.append(f"The 90 % interval covered {percent(coverage['rate'])} of held-out parts.")
    if not manifest.verified:
        lines.append(UNVERIFIED)
    return "\n".join(lines)
