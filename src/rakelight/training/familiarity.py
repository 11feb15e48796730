"""What a model remembers of its training photos, so that it can tell when a photo is unlike them."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.utils.extmath import randomized_svd

from rakelight.core.light import BRIGHTNESS, CONTRAST, GLARE, LEAST_SPREAD, SHARPNESS
from rakelight.core.manifest import Familiar
from rakelight.core.preprocessing import Floats
from rakelight.data.splits import Indices
from rakelight.runtime.statistics import Statistics
from rakelight.training.calibration import upper_limit, worst_of_parts
from rakelight.training.job import Job
from rakelight.training.trained import Trained

_REMEMBERED = 1000
_AXES = 48
_FOLDS = 5


def standardising(features: Floats) -> tuple[Floats, Floats]:
    """Centre and spread that give the features a mean square length of about 1."""
    deviation = features.std(axis=0)
    floor = 0.05 * np.median(deviation) + 1e-4
    return features.mean(axis=0), ((deviation + floor) * np.sqrt(features.shape[1])).astype(np.float32)


def remember(job: Job, trained: Trained, weights: Floats, bias: Floats) -> tuple[Statistics, Familiar]:
    kept = _evenly_by_class(job.targets, job.settings.seed)
    features, targets, groups = trained.features[kept], job.targets[kept], job.groups[kept]
    centre, spread = standardising(features)
    standard = (features - centre) / spread
    axes = _main_axes(standard)
    classes = [trained.lights[job.targets == target] for target in np.unique(job.targets)]
    class_means = np.zeros((job.targets.max() + 1, standard.shape[1]), np.float32)
    np.add.at(class_means, targets, standard / np.bincount(targets)[targets, None])
    statistics = Statistics(
        weights=weights.astype(np.float32),
        bias=bias.astype(np.float32),
        centre=centre,
        spread=spread,
        axes=axes,
        remembered=standard @ axes,
        remembered_targets=targets,
        class_means=class_means,
        light_means=np.stack([lights.mean(axis=0) for lights in (trained.lights, *classes)]),
        light_spread=np.maximum(trained.lights.std(axis=0), LEAST_SPREAD),
    )
    lights = trained.lights
    familiar = Familiar(
        sizes=_sizes(job),
        distances=_distance_limits(job, features, targets, groups),
        darkest=float(lights[:, BRIGHTNESS].min() - np.log(4)),
        most_glare=float((1 + 2 * lights[:, GLARE].max()) / 3),
        least_contrast=float(lights[:, CONTRAST].min() - np.log(3)),
        least_sharpness=float(lights[:, SHARPNESS].min() - np.log(1.6)),
        worst_flaw=_flaw_limit(job, trained),
    )
    return statistics, familiar


def _evenly_by_class(targets: Indices, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    turn = np.empty(len(targets), int)
    for target in np.unique(targets):
        members = shuffled[targets[shuffled] == target]
        turn[members] = np.arange(len(members))
    return np.sort(np.argsort(turn, kind="stable")[:_REMEMBERED])


def _main_axes(standard: Floats) -> Floats:
    return np.ascontiguousarray(randomized_svd(standard, min(_AXES, *standard.shape), random_state=0)[2].T)


def _sizes(job: Job) -> list[tuple[int, int]]:
    """One size for each step of about 5 % in width or height."""
    steps = {tuple(np.log(facts.size) // 0.05): facts.size for facts in job.survey.facts}
    return sorted(steps.values())


def _distance_limits(job: Job, features: Floats, targets: Indices, groups: Indices) -> list[float]:
    """Replay `Statistics.distance` with each fold of parts forgotten, and take a level that few exceed."""
    parts = np.unique(groups, return_inverse=True)[1]
    folds = (parts if parts.max() > 0 else np.arange(len(parts))) % _FOLDS
    to_any, to_own = np.full((2, len(features)), np.inf)
    spread = standardising(features)[1]
    for fold in np.unique(folds):
        held, rest = folds == fold, folds != fold
        if not rest.any():
            continue
        standard = (features - features[rest].mean(axis=0)) / spread
        along = standard @ _main_axes(standard[rest])
        off_axes = (np.square(standard).sum(axis=1) - np.square(along).sum(axis=1)).clip(0)
        distances = np.sqrt(cdist(along[held], along[rest], "sqeuclidean") + off_axes[held, None])
        to_any[held] = distances.min(axis=1)
        to_own[held] = np.where(targets[held, None] == targets[rest], distances, np.inf).min(axis=1)

    def limit(distances: Floats) -> float:
        known = distances[np.isfinite(distances)]
        return 1.1 * upper_limit(known, 0.03) if len(known) else 0.0

    if len(job.labels) < 2:
        return [limit(to_any)] * (len(job.labels) + 1)
    return [
        limit(to_own[targets == i] if label in job.good else to_any) for i, label in enumerate(job.labels)
    ]


def _flaw_limit(job: Job, trained: Trained) -> float | None:
    if trained.held_flaws is None or len(job.labels) < 2:
        return None
    held = trained.fitted.held_out
    good = job.is_good[held]
    if not good.any():
        return None
    return upper_limit(
        worst_of_parts(trained.held_flaws[good], job.groups[held][good]), job.settings.max_overkill
    )
