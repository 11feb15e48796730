"""How good a set of predictions is. Bounds count parts, since photos of one part stand or fall together."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from rakelight.core.manifest import Manifest
from rakelight.core.results import Prediction
from rakelight.data.dataset import GOOD_NAMES, Sample, folded
from rakelight.data.splits import Indices

CONFIDENCE = 0.95
UNREAD = "(no answer)"


@dataclass(frozen=True)
class Rate:
    """A share of parts. The truth lies above `low`, and below `high`, each with 95 % confidence."""

    rate: float
    low: float
    high: float
    parts: int


def rate(hits: ArrayLike, groups: ArrayLike) -> Rate | None:
    """Clopper-Pearson bounds, where each part counts once, with the share of its photos that hit."""
    members = np.unique(np.asarray(groups), return_inverse=True)[1]
    if not len(members):
        return None
    shares = np.bincount(members, np.asarray(hits, float)) / np.bincount(members)
    count, parts = float(shares.sum()), len(shares)
    low = float(betaincinv(count, parts - count + 1, 1 - CONFIDENCE)) if count else 0.0
    return Rate(count / parts, low, _upper_bound(count, parts), parts)


def _upper_bound(count: float, parts: int) -> float:
    return float(betaincinv(count + 1, parts - count, CONFIDENCE)) if count < parts else 1.0


def parts_to_prove(target: float, so_far: Rate) -> int:
    """How many more parts, none of them missed, bring the upper bound down to `target`."""
    count = so_far.rate * so_far.parts
    needed = max(so_far.parts, math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - target)))
    while _upper_bound(count, needed) > target:
        needed += max(1, needed // 1000)
    return needed - so_far.parts


def true_labels(samples: Sequence[Sample], manifest: Manifest) -> list[str]:
    """Each sample's class as the model spells it. To a good-only model, all defects are one class."""
    known = {folded(label): label for label in manifest.labels}
    bands = manifest.provenance.bands
    names = [s.label or (bands.grade(s.value) if bands and s.value is not None else "") for s in samples]
    if manifest.task == "good only":
        known |= dict.fromkeys(GOOD_NAMES, manifest.good[0])
        return [known.get(folded(name), manifest.labels[-1]) for name in names]
    return [known.get(folded(name), name) for name in names]


def badness(samples: Sequence[Sample], manifest: Manifest) -> list[bool] | None:
    """Which samples ought not to pass; None where the model has no idea of good."""
    if manifest.measure and manifest.measure.tolerance:
        low, high = manifest.measure.tolerance
        values = [sample.value or 0 for sample in samples]
        return [(low is not None and value < low) or (high is not None and value > high) for value in values]
    return [label not in manifest.good for label in true_labels(samples, manifest)] if manifest.good else None


def score(
    samples: Sequence[Sample], predictions: Sequence[Prediction], groups: Indices, manifest: Manifest
) -> dict[str, Any]:
    """Every metric that applies, ready for JSON. A photo with no answer counts as a mistake."""
    metrics: dict[str, Any] = {"photos": len(samples), "parts": len(set(groups.tolist()))}
    metrics["errors"] = sum(prediction.verdict == "error" for prediction in predictions)
    if manifest.measure:
        metrics |= _of_values(samples, predictions, groups, manifest)
    else:
        metrics |= _of_classes(true_labels(samples, manifest), predictions, groups, manifest.labels)
    metrics |= _of_verdicts(badness(samples, manifest), predictions, groups)
    return {name: asdict(m) if isinstance(m, Rate) else m for name, m in metrics.items() if m is not None}


def _kappa(truth: Sequence[Any], answers: Sequence[Any], **options: Any) -> float | None:
    from sklearn.metrics import cohen_kappa_score  # slow to import, and the line needs only `rate`

    return float(cohen_kappa_score(truth, answers, **options)) if len({*truth, *answers}) > 1 else None


def _auc(truth: ArrayLike, scores: ArrayLike) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(truth, scores)) if len(np.unique(np.asarray(truth))) == 2 else None


def class_scores(predictions: Sequence[Prediction], names: Sequence[str]) -> Any:
    return np.array(
        [[(prediction.scores or {}).get(name, 0.0) for name in names] for prediction in predictions]
    )


def _of_classes(
    truth: list[str], predictions: Sequence[Prediction], groups: Indices, labels: list[str]
) -> dict[str, Any]:
    answers = [prediction.label or UNREAD for prediction in predictions]
    names = [*labels, *sorted({*truth, *answers} - set(labels))]
    place = {name: index for index, name in enumerate(names)}
    actual, given = np.array([place[name] for name in truth]), np.array([place[name] for name in answers])
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (actual, given), 1)
    recall = {name: confusion[i, i] / total for i, name in enumerate(names) if (total := confusion[i].sum())}
    scores = class_scores(predictions, names)
    areas = [area for i in range(len(labels)) if (area := _auc(actual == i, scores[:, i])) is not None]
    faces, face_of = np.unique(np.column_stack([groups, actual]), axis=0, return_inverse=True)
    votes = np.zeros((len(faces), len(names)))
    np.add.at(votes, face_of, np.eye(len(names))[given] + 1e-3 * scores)
    return {
        "accuracy": float(np.mean(actual == given)),
        "accuracy_by_part": rate(actual == given, groups),
        "balanced_accuracy": float(np.mean(list(recall.values()))),
        "part_accuracy": float(np.mean(votes.argmax(axis=1) == faces[:, 1])),
        "kappa": _kappa(truth, answers),
        "roc_auc": float(np.mean(areas)) if areas else None,
        "cross_entropy": float(-np.log(scores[np.arange(len(actual)), actual].clip(1e-12)).mean()),
        "recall": {name: float(share) for name, share in recall.items()},
        "confusion": {"labels": names, "counts": confusion.tolist()},
    }


def _of_values(
    samples: Sequence[Sample], predictions: Sequence[Prediction], groups: Indices, manifest: Manifest
) -> dict[str, Any]:
    pairs = [
        (s.value, p.value, *p.interval) if p.interval else None
        for s, p in zip(samples, predictions, strict=True)
    ]
    read = [pair is not None for pair in pairs]
    if not any(read):
        return {}
    truth, answers, low, high = np.array([pair for pair in pairs if pair], float).T
    metrics = {
        "mae": float(np.abs(truth - answers).mean()),
        "r2": float(1 - np.square(truth - answers).mean() / truth.var()) if truth.var() else None,
        "coverage": rate((low <= truth) & (truth <= high), groups[read]),
    }
    if manifest.measure and (bands := manifest.measure.bands):
        ranks = [[bands.rank(value) for value in values] for values in (truth, answers)]
        metrics["weighted_kappa"] = _kappa(*ranks, labels=range(len(bands.names)), weights="quadratic")
        metrics["grade_accuracy"] = float(np.mean(np.equal(ranks[0], ranks[1])))
    return metrics


def _of_verdicts(
    badness: list[bool] | None, predictions: Sequence[Prediction], groups: Indices
) -> dict[str, Any]:
    verdicts = np.array([prediction.verdict for prediction in predictions])
    parts, members = np.unique(groups, return_inverse=True)

    def in_any_photo(flags: ArrayLike) -> Any:
        return np.bincount(members, np.asarray(flags, float)) > 0

    failed, held = in_any_photo(verdicts == "fail"), in_any_photo(verdicts != "pass")
    metrics: dict[str, Any] = {"review": rate(in_any_photo(verdicts == "review") & ~failed, parts)}
    if badness is None:
        return metrics
    bad, bad_part = np.array(badness), in_any_photo(badness)
    metrics |= {
        "escapes": rate(~held[bad_part], parts[bad_part]),
        "overkill": rate(failed[~bad_part], parts[~bad_part]),
        "bad_photos_passed": rate(verdicts[bad] == "pass", groups[bad]),
        "good_photos_passed": rate(verdicts[~bad] == "pass", groups[~bad]),
        "good_photos_failed": rate(verdicts[~bad] == "fail", groups[~bad]),
    }
    if any(prediction.defect_score is not None for prediction in predictions):
        metrics["defect_auc"] = _auc(
            bad, [1 if p.defect_score is None else p.defect_score for p in predictions]
        )
    return metrics
