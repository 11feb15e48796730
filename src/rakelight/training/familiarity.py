"""What a model remembers of its training photos, so that it can tell when a photo is unlike them."""

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from rakelight.core.light import BRIGHTNESS, CONTRAST, GLARE, LEAST_SPREAD, SHARPNESS, measure_light
from rakelight.core.manifest import Familiar
from rakelight.core.parallel import in_order
from rakelight.core.preprocessing import Floats
from rakelight.core.progress import track
from rakelight.data.splits import Indices, in_turn
from rakelight.runtime.network import Network, run_prepared
from rakelight.runtime.statistics import Statistics
from rakelight.training.calibration import upper_limit, worst_of_parts
from rakelight.training.job import Job, prepared
from rakelight.training.trained import Trained
from rakelight.training.views import another_day, another_lamp

_REMEMBERED = 1000
_MAIN_AXES = 48
_HARMLESS_AXES = 6
_FOLDS = 5
_TRIALS = 48
_TRIAL_PIXELS = 30e6


def spread_of(features: Floats) -> Floats:
    """Divisors that give centred features a mean square length of about 1, and do not blow up dead ones."""
    deviation = features.std(axis=0)
    floor = 0.05 * np.median(deviation) + 1e-4
    return ((deviation + floor) * np.sqrt(features.shape[1])).astype(np.float32)


def remember(job: Job, trained: Trained, weights: Floats, bias: Floats) -> tuple[Statistics, Familiar]:
    kept = in_turn(job.targets, job.settings.seed)[:_REMEMBERED]
    features, targets = trained.features[kept], job.targets[kept]
    tried, day, lamp, day_lights = _under_other_light(job, trained, kept)
    changes = day - features[tried]
    centre = features.mean(axis=0)
    spread = np.hypot(spread_of(features), spread_of(np.vstack([changes, -changes])))
    standard = (features - centre) / spread
    # Harmless changes move features along a few directions, and distance along those does not count.
    harmless = _main_axes(changes / spread, min(_HARMLESS_AXES, len(centre) // 8))

    def cleared(vectors: Floats) -> Floats:
        return vectors - vectors @ harmless @ harmless.T

    axes = _main_axes(cleared(standard), _MAIN_AXES)
    class_means = np.zeros((job.targets.max() + 1, len(centre)), np.float32)
    np.add.at(class_means, targets, standard / np.bincount(targets)[targets, None])
    lights = trained.lights
    statistics = Statistics(
        weights=weights.astype(np.float32),
        bias=bias.astype(np.float32),
        centre=centre,
        spread=spread,
        axes=np.hstack([axes, harmless]),
        remembered=standard @ axes,
        remembered_targets=targets,
        class_means=class_means,
        light_means=np.stack(
            [lights.mean(axis=0), *(lights[job.targets == t].mean(axis=0) for t in np.unique(targets))]
        ),
        light_spread=np.maximum(lights.std(axis=0), LEAST_SPREAD),
    )
    replayed = np.concatenate([np.arange(len(kept)), tried])
    familiar = Familiar(
        sizes=_sizes(job),
        distances=_distance_limits(
            job, cleared(np.vstack([standard, (day - centre) / spread])), kept, replayed
        ),
        furthest_light=max(statistics.distance(one, None) for one in lamp),
        darkest=float(lights[:, BRIGHTNESS].min() - np.log(4)),
        most_glare=float((1 + 2 * lights[:, GLARE].max()) / 3),
        least_contrast=float(lights[:, CONTRAST].min() - np.log(3)),
        least_sharpness=float(np.vstack([lights, day_lights])[:, SHARPNESS].min() - np.log(1.5)),
        worst_flaw=_flaw_limit(job, trained),
    )
    return statistics, familiar


def _under_other_light(job: Job, trained: Trained, kept: Indices) -> tuple[Indices, Floats, Floats, Floats]:
    """Places in `kept`; their features on another day, and some under another lamp; and the day's light."""
    preprocessing, network, photos = trained.fitted.preprocessing, Network(trained.onnx, 1), job.photos
    pixels = np.prod(prepared(photos[0], preprocessing).shape[:2])
    tried = np.arange(int(np.clip(_TRIAL_PIXELS / pixels, 8, _TRIALS))) % len(kept)

    def look(trial: int) -> tuple[list[Floats], Floats]:
        random = np.random.default_rng([job.settings.seed, trial])
        photo = prepared(photos[kept[tried[trial]]], preprocessing)
        views = [another_day(photo, random)] + [another_lamp(photo, random) for _ in range(trial % 3 == 0)]
        return [run_prepared(network, preprocessing, view)["features"] for view in views], measure_light(
            views[0]
        )

    looks, lights = zip(
        *track(in_order(look, range(len(tried))), "Trying other light", len(tried)), strict=True
    )
    lamp = [seen[1] for seen in looks if len(seen) > 1]
    return tried, np.stack([seen[0] for seen in looks]), np.stack(lamp), np.stack(lights)


def _main_axes(vectors: Floats, count: int) -> Floats:
    """Up to `count` orthonormal directions that hold most of the vectors' length."""
    powers, mixes = eigh(
        (vectors @ vectors.T).astype(np.float64),
        subset_by_index=(max(0, len(vectors) - max(1, count)), len(vectors) - 1),
    )
    real = (powers > 1e-5 * powers[-1] + 1e-9) & (count > 0)
    return (vectors.T @ (mixes[:, real] / np.sqrt(powers[real])).astype(np.float32)).astype(np.float32)


def _sizes(job: Job) -> list[tuple[int, int]]:
    """One size for each step of about 5 % in width or height."""
    steps = {tuple(np.log(facts.size) // 0.05): facts.size for facts in job.survey.facts}
    return sorted(steps.values())


def _distance_limits(job: Job, standard: Floats, kept: Indices, replayed: Indices) -> list[float]:
    """Replay `Statistics.distance` with each fold of parts forgotten, and take a level that few exceed.

    The rows of `standard` are the `kept` photos and then views of some; `replayed` gives each row's photo.
    """
    parts = np.unique(job.groups[kept], return_inverse=True)[1]
    folds = (parts if parts.max() > 0 else np.arange(len(parts)))[replayed] % _FOLDS
    targets = job.targets[kept][replayed]
    to_any, to_own = np.full((2, len(standard)), np.inf)
    for fold in np.unique(folds):
        held, rest = folds == fold, (folds != fold) & (np.arange(len(standard)) < len(kept))
        if not rest.any():
            continue
        centred = standard - standard[rest].mean(axis=0)
        along = centred @ _main_axes(centred[rest], _MAIN_AXES)
        off_axes = (np.square(centred).sum(axis=1) - np.square(along).sum(axis=1)).clip(0)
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
    held = trained.fitted.held_out
    good = job.is_good[held] if job.good else np.zeros(0, bool)
    if trained.held_flaws is None or len(job.labels) < 2 or not good.any():
        return None
    return upper_limit(
        worst_of_parts(trained.held_flaws[good], job.groups[held][good]), job.settings.max_overkill
    )
