"""The route for grades, textures and roughness: pooled features of the whole photo, and a linear fit."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rakelight.core.images import Pixels
from rakelight.core.light import measure_light
from rakelight.core.manifest import Epoch
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.data.splits import Indices, assign_folds
from rakelight.runtime.network import Run, run_prepared
from rakelight.runtime.verdicts import untransformed
from rakelight.training.calibration import balancing, cross_entropy, sharpness
from rakelight.training.export import export
from rakelight.training.job import Fitted, Job
from rakelight.training.methods.auto.ridge import Linear, Ridge
from rakelight.training.methods.auto.route import Attempt, Effort, over_photos, runner, testable
from rakelight.training.methods.auto.trunk import SurfaceNetwork, Trunk
from rakelight.training.methods.auto.values import fit_values
from rakelight.training.trained import Trained
from rakelight.training.views import flipped, relit

_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03)
_MOST_VIEWS = 12
_MOST_ROWS = 6000
_FOLDS = 10

_Fit = tuple[Linear, float, Floats, list[Epoch]]
"""The last layer, the power that values are raised to, each held-out photo's error, and the fit's course."""


def fit_surface(job: Job, trunk: Trunk, preprocessing: Preprocessing, effort: Effort, pixels: int) -> Attempt:
    network = SurfaceNetwork(trunk, relief=job.task == "value")
    onnx = export(network, preprocessing)
    run = runner(job, network, onnx)
    count = len(job.targets)
    views = int(np.clip(min(effort.views, effort.megapixels * 2e5 / pixels) / count, 1.5, _MOST_VIEWS) + 0.5)
    views = min(views, max(1, _MOST_ROWS // count))
    features, lights = described(job, job.photos, run, preprocessing, views)
    blocks = feature_blocks(job, run, preprocessing)
    held = testable(job)
    fit = _fit_values if job.task == "value" else _fit_classes
    linear, power, errors, history = fit(job, features.reshape(count * views, -1), blocks, views)
    fitted = Fitted(
        network, preprocessing, linear.weights, linear.bias, held, history=history,
        details={"route": "whole surface", "history_step": "step, from the strongest penalty to the weakest"},
    )  # fmt: skip
    outputs = linear.held_outputs[::views][held]
    return Attempt(Trained(fitted, onnx, features[:, 0], lights, outputs, power=power), errors)


def described(
    job: Job, photos: Sequence[Path], run: Run, preprocessing: Preprocessing, views: int
) -> tuple[Floats, Floats]:
    """Photos × views × features, where all views but the first are mirrored and relit; and their light."""

    def look(index: int, photo: Pixels) -> tuple[Floats, Floats]:
        random = np.random.default_rng([job.settings.seed, index])
        # The depth of shadows is what tells roughness, so for values only the lamp's brightness may vary.
        others = (
            relit(flipped(photo, int(random.integers(4))), random, job.task != "value")
            for _ in range(views - 1)
        )
        looks = [run_prepared(run, preprocessing, view)["features"] for view in (photo, *others)]
        return np.stack(looks), measure_light(photo)

    features, lights = zip(*over_photos(photos, preprocessing, look, "Looking"), strict=True)
    return np.stack(features), np.stack(lights)


def feature_blocks(job: Job, run: Run, preprocessing: Preprocessing) -> Indices:
    """The stage that each feature comes from, or -1 for those that the task is better without."""
    blank = np.zeros((preprocessing.channels, *preprocessing.size_for(64, 64)[::-1]), np.float32)
    stages = [len(grid) for name, grid in run(blank).items() if name != "features"]
    # Of mean, deviation, maximum and minimum, it is the deviation that speaks for a surface's roughness.
    ignored = np.array([True, False, True, True]) & (job.task == "value")
    return np.concatenate([np.where(ignored, -1, stage).repeat(width) for stage, width in enumerate(stages)])


def _fit_classes(job: Job, rows: Floats, blocks: Indices, views: int) -> _Fit:
    weights = balancing(job.targets) / np.float32(views)
    ridge = Ridge(rows, job.groups.repeat(views), weights.repeat(views), blocks)
    held = testable(job)
    targets = job.targets[held]
    one_hot = job.one_hot.repeat(views, axis=0)
    if not len(held):
        return ridge.fit(one_hot, 0.1), 1, np.zeros(0, np.float32), []
    fits = [ridge.fit(one_hot, penalty) for penalty in _PENALTIES]
    losses, history = [], []
    for linear in fits:
        outputs = linear.held_outputs[::views][held]
        losses.append(cross_entropy(outputs * sharpness(outputs, targets, job.groups[held]), targets))
        accuracy = np.average(outputs.argmax(axis=1) == targets, weights=balancing(targets))
        history.append(Epoch(loss=linear.loss, validation_loss=losses[-1], validation_accuracy=accuracy))
    best = fits[int(np.argmin(losses))]
    return best, 1, (best.held_outputs[::views][held].argmax(axis=1) != targets) * balancing(targets), history


def _fit_values(job: Job, rows: Floats, blocks: Indices, views: int) -> _Fit:
    """Rougher parts err by more, so it is the square root that is fitted."""
    values = job.values
    power = 0.5 if values.min() > 0 else 1
    folds = assign_folds(job.groups, job.targets, _FOLDS, job.settings.seed)
    weights = np.full(len(rows), 1 / views, np.float32)
    linear = fit_values(rows, blocks, (values**power).repeat(views), weights, folds.repeat(views))
    answers = [untransformed(float(output), power) for output in linear.held_outputs[::views, 0]]
    return linear, power, np.abs(answers - values).astype(np.float32)[testable(job)], []
