"""Scores, thresholds and intervals, all set on parts that were held out from fitting."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, stdtrit

from rakelight.core.manifest import Thresholds
from rakelight.core.preprocessing import Floats
from rakelight.data.splits import Indices

COVERAGE = 0.9
_UNSURE = 0.25
"""However far off the held-out bad parts lay, a higher defect score passes only if good parts need it."""


def balancing(targets: Indices) -> Floats:
    """Weights with a mean of 1 under which every class counts the same."""
    weights = 1 / np.bincount(targets)[targets]
    return (weights / weights.mean()).astype(np.float32)


def cross_entropy(logits: Floats, targets: Indices, doubt: float = 0) -> float:
    """Balanced over classes. `doubt` is the share of each label that is spread over all classes."""
    logs = log_softmax(logits.astype(np.float64), axis=1)
    each = (1 - doubt) * logs[np.arange(len(targets)), targets] + doubt * logs.mean(axis=1)
    return -float(np.average(each, weights=balancing(targets)))


def sharpness(outputs: Floats, targets: Indices, groups: Indices) -> float:
    """The factor that turns outputs into calibrated logits: one over the temperature.

    No mistake in n parts supports a confidence of about n / (n + 1), so labels are doubted that much.
    """
    if not len(targets):
        return 1.0
    doubt = 1 / (len(np.unique(groups)) + 1)
    best = minimize_scalar(
        lambda power: cross_entropy(outputs * math.exp(power), targets, doubt),
        bounds=(-4, 5),
        method="bounded",
    )
    return math.exp(best.x)


def _part_weights(groups: Indices) -> NDArray[np.float64]:
    members = np.unique(groups, return_inverse=True)[1]
    return 1 / np.bincount(members)[members]


def worst_of_parts(scores: NDArray[np.floating], groups: Indices) -> NDArray[np.float64]:
    parts, members = np.unique(groups, return_inverse=True)
    worst = np.full(len(parts), -np.inf)
    np.maximum.at(worst, members, scores)
    return worst


def upper_limit(scores: NDArray[np.floating], share: float) -> float:
    """A level that a new part's score exceeds with a chance of `share`, given one score for each part.

    This is the conformal quantile. With too few parts for it, Student's t reaches past the largest score.
    """
    count = len(scores)
    rank = math.ceil((count + 1) * (1 - share))
    if rank <= count:
        return float(np.sort(scores)[rank - 1])
    if count == 1:
        return float(scores[0] + abs(scores[0]) / 2)
    reach = stdtrit(count - 1, 1 - share) * scores.std(ddof=1) * math.sqrt(1 + 1 / count)
    return float(max(scores.max(), scores.mean() + reach))


def thresholds(
    scores: NDArray[np.floating],
    bad: NDArray[np.bool_],
    groups: Indices,
    max_escapes: float,
    max_overkill: float,
) -> Thresholds:
    """Cuts on held-out defect scores. With no bad part to learn from, nothing passes.

    Any one photo of a defect may be the only one taken on the line, so each bad part escapes by the share
    of its photos that pass.
    """
    pass_below = 0.0
    if bad.any():
        order = np.argsort(scores[bad])
        escaped = np.cumsum(_part_weights(groups[bad])[order])
        needed = 0 if bad.all() else float(np.quantile(scores[~bad], 0.9))
        allowed = float(scores[bad][order][np.argmax(escaped > max_escapes * escaped[-1])])
        pass_below = min(allowed, max(_UNSURE, needed))
    fail_from = 0.5
    if len(good := worst_of_parts(scores[~bad], groups[~bad])):
        limit = float(np.quantile(good, 1 - max_overkill, method="higher"))
        fail_from = max(0.5, math.nextafter(limit, 1))
    return Thresholds(pass_below=pass_below, fail_from=fail_from)


def good_only_thresholds(scores: NDArray[np.floating], groups: Indices, max_overkill: float) -> Thresholds:
    """A score of 0.5 is what only `max_overkill` of good parts reach in their worst photo.

    Where parts were shot several times, single photos stay well under that, and those that stand out among
    them go to review.
    """
    pass_below = 0.5
    if len(np.unique(groups)) * max_overkill >= 1:
        usual = np.quantile(scores, 1 - max_overkill, weights=_part_weights(groups), method="inverted_cdf")
        pass_below = min(pass_below, math.nextafter(float(usual), 1))
    return Thresholds(pass_below=pass_below, fail_from=0.5)


def interval_margin(errors: Floats, groups: Indices) -> float:
    """The half-width that covers 90 % of photos of new parts."""
    weights = _part_weights(groups)
    level = COVERAGE * (1 + 1 / weights.sum())
    if level > 1:
        return upper_limit(worst_of_parts(np.abs(errors), groups), 1 - COVERAGE)
    return float(np.quantile(np.abs(errors), level, weights=weights, method="inverted_cdf"))
