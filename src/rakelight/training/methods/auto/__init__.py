"""The default method. It picks a route for the task, and the lowest resolution that does as well as any.

- With a good class, `local` maps flaws cell by cell and names the worst one.
- Otherwise `surface` describes the photo as a whole.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rakelight.core.errors import ConfigError
from rakelight.core.preprocessing import GRID, Floats, Preprocessing
from rakelight.core.progress import say
from rakelight.runtime.adaptation import adapted
from rakelight.runtime.folder import Stored
from rakelight.runtime.model import Model
from rakelight.training.backbones import licence_of
from rakelight.training.job import Job
from rakelight.training.methods.auto.local import fit_local
from rakelight.training.methods.auto.route import EFFORTS, Attempt, Effort, testable
from rakelight.training.methods.auto.surface import fit_surface
from rakelight.training.methods.auto.trunk import Trunk
from rakelight.training.methods.auto.tutor import tutored
from rakelight.training.trained import Trained

_FOR_NEW_LIGHT = "tf_efficientnet_b0.ns_jft_in1k"
"""Slower, and steadier when shadows change direction, which parts under the old light cannot show."""
_OVERVIEW_PIXELS = 160 * 160
_FIRST_VALUE_PIXELS = 100_000
_FIRST_LOCAL_PIXELS = 400_000
_MOST_PIXELS = 24_000_000


def fit_auto(job: Job) -> Trained:
    settings = job.settings
    if settings.options:
        raise ConfigError(f"--set: auto has no settings of its own, so not '{next(iter(settings.options))}'.")
    effort = EFFORTS[settings.effort]
    if settings.epochs is not None:
        effort = replace(effort, steps=max(1, 20 * settings.epochs))
    backbone = _backbone(job, effort)
    usual = backbone == EFFORTS["normal"].backbone
    lean = job.task == "good only" or (job.task == "classes" and not job.good)
    try:
        trunk = Trunk(backbone, settings.weights, lean=usual and lean)
    except ConfigError as cause:
        # A weights file is taken to be the usual backbone's, unless another is named.
        hint = "" if usual or settings.backbone else f" Add --backbone {backbone} to it."
        raise ConfigError(f"{cause}{hint}") from None

    best, tried = None, []
    for preprocessing, pixels in _resolutions(job, effort):
        attempt = (fit_local if job.good else fit_surface)(job, trunk, preprocessing, effort, pixels)
        error = float(attempt.errors.mean()) if len(attempt.errors) else None
        tried.append({"megapixels": round(pixels / 1e6, 3), "error": error})
        if error is not None:
            say(f"At {pixels / 1e6:.2g} megapixels a photo, the error on held-out parts is {error:.3g}")
        if best is None or _clearly_better(attempt, best, job):
            best = attempt
        if not best.errors.any() or not _could_be_beaten(best, job):
            break
    assert best is not None
    fitted = best.trained.fitted
    scratch = (settings.weights or "").lower() == "none"
    origin: dict[str, Any] = {} if scratch else {"backbone": backbone, "licence": licence_of(backbone)}
    return replace(best.trained, fitted=replace(fitted, details=fitted.details | {"tried": tried}, **origin))


def adapt_auto(job: Job, taught: Stored) -> Stored:
    """Adapt to the job's unlabelled photos. With the training photos at hand, more can be done than later."""
    stored = adapted(Model(Path(), taught), job.unlabelled)
    if _braces_for_new_light(job) and stored.manifest.provenance.details["training_mix"]:
        return tutored(job, taught, stored)
    return stored


def _backbone(job: Job, effort: Effort) -> str:
    if job.settings.backbone or job.settings.weights:
        return job.settings.backbone or EFFORTS["normal"].backbone
    if job.task == "value":  # EfficientNet's features run wild at raised contrast
        return EFFORTS["normal"].backbone
    return _FOR_NEW_LIGHT if _braces_for_new_light(job) else effort.backbone


def _braces_for_new_light(job: Job) -> bool:
    surfaces = job.task == "classes" and not job.good
    return bool(job.unlabelled) and surfaces and job.settings.effort != "quick" and not job.settings.weights


def _resolutions(job: Job, effort: Effort) -> Iterator[tuple[Preprocessing, int]]:
    """Ways to prepare the photos, with about how many pixels each leaves, from the cheapest up."""
    sizes = np.array(
        [job.settings.region[2:] if job.settings.region else facts.size for facts in job.survey.facts]
    )
    native = float(np.median(sizes.prod(axis=1)))
    channels = 3 if any(facts.coloured for facts in job.survey.facts) else 1
    affordable = 1e6 * max(effort.megapixels / len(sizes), effort.megapixels_a_photo)
    most = min(native, affordable, _MOST_PIXELS)
    if job.task == "good only":
        pixels = min(native, effort.good_only_megapixels * 1e6)
    elif job.task == "value":
        pixels = min(most, _FIRST_VALUE_PIXELS)
    else:
        pixels = min(most, _FIRST_LOCAL_PIXELS) if job.good else 0
    pixels = max(pixels, _OVERVIEW_PIXELS)
    while True:
        if job.good or pixels > _FIRST_LOCAL_PIXELS:
            scale = math.sqrt(pixels / native)
            limit = int(2 * scale**2 * sizes.prod(axis=1).max())
            exposure = "gain" if job.good else "as shot"
            yield (
                job.preprocessing(channels=channels, scale=scale, max_pixels=limit, exposure=exposure),
                int(pixels),
            )
        else:
            aspect = math.sqrt(np.median(sizes[:, 0] / sizes[:, 1]))
            size = [GRID * max(2, round(math.sqrt(pixels) * side / GRID)) for side in (aspect, 1 / aspect)]
            yield job.preprocessing(channels=channels, size=size), int(pixels)
        if most < 2 * pixels:
            return
        pixels = most if most < 8 * pixels else 4 * pixels


def _clearly_better(attempt: Attempt, best: Attempt, job: Job) -> bool:
    """Whether a costlier attempt wins by more than the standard error of its lead, counted over parts."""
    return _beats_chance(best.errors - attempt.errors, job)


def _could_be_beaten(best: Attempt, job: Job) -> bool:
    return _beats_chance(best.errors, job)


def _beats_chance(gains: Floats, job: Job) -> bool:
    by_part = np.bincount(np.unique(job.groups[testable(job)], return_inverse=True)[1], gains)
    return bool(by_part.mean() > 1.01 * by_part.std(ddof=1) / math.sqrt(len(by_part)))
