"""Metrics in words, for the terminal and the report alike."""

from typing import Any

from rakelight.evaluation.metrics import Rate, parts_to_prove

_NUMBERS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "kappa": "Kappa",
    "roc_auc": "ROC AUC, mean over classes",
    "defect_auc": "ROC AUC of the defect score",
    "cross_entropy": "Cross-entropy",
    "mae": "Mean absolute error",
    "r2": "R²",
    "grade_accuracy": "Right grade",
    "weighted_kappa": "Weighted kappa of grades",
}
_RATES = {
    "coverage": "Inside the 90 % interval",
    "escapes": "Escapes (bad parts passed)",
    "overkill": "Overkill (good parts failed)",
    "review": "Parts sent to review",
    "bad_photos_passed": "Bad photos passed",
    "good_photos_passed": "Good photos passed",
}
BOUNDS_NOTE = "Ranges are one-sided 95 % bounds that count parts, not photos."
_FEWEST_PARTS = 10


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def figures(metrics: dict[str, Any]) -> list[tuple[str, str]]:
    """Each metric's name and value."""
    rows = [(name, f"{metrics[key]:.3f}") for key, name in _NUMBERS.items() if key in metrics]
    if "part_accuracy" in metrics and metrics["parts"] < metrics["photos"]:
        rows.insert(2, ("Accuracy when a part's photos vote", f"{metrics['part_accuracy']:.3f}"))
    for key, name in _RATES.items():
        if key in metrics:
            r = Rate(**metrics[key])
            rows.append((name, f"{percent(r.rate)} ({percent(r.low)} to {percent(r.high)}; {r.parts} parts)"))
    return rows


def as_text(metrics: dict[str, Any]) -> str:
    rows = figures(metrics) + [
        (f"Recall of {name}", f"{r:.3f}") for name, r in metrics.get("recall", {}).items()
    ]
    width = max(len(name) for name, _ in rows)
    lines = [
        f"{metrics['photos']} photos of {metrics['parts']} parts; {metrics['errors']} could not be read",
        "",
    ]
    lines += [f"{name:<{width}}  {value}" for name, value in rows]
    lines.append(BOUNDS_NOTE)
    if confusion := metrics.get("confusion"):
        names = confusion["labels"]
        side, cell = max(map(len, names)), max(3, len(str(metrics["photos"])))
        lines += ["", "Confusion (rows are the truth, columns the answer)"]
        lines.append(" " * (side + 4) + " ".join(f"{i + 1:>{cell}}" for i in range(len(names))))
        for i, (name, counts) in enumerate(zip(names, confusion["counts"], strict=True)):
            lines.append(f"{i + 1:>2} {name:<{side}} " + " ".join(f"{count:>{cell}}" for count in counts))
    return "\n".join(lines)


def escape_bound(metrics: dict[str, Any], max_escapes: float) -> str:
    """What the bad parts really prove about the escape rate."""
    if "bad_photos_passed" not in metrics:
        return "No bad part was held out, so the escape rate is unknown."
    escapes = Rate(**metrics["bad_photos_passed"])
    missed = f"missing {percent(escapes.rate)} of the photos of" if escapes.rate else "no miss in"
    text = f"Escapes: {missed} {escapes.parts} bad parts still allows {percent(escapes.high)} (95 % bound)."
    if more := parts_to_prove(max_escapes, escapes):
        return f"{text} Proving {percent(max_escapes)} takes {more} more bad parts without a miss."
    return f"{text} That proves the target of {percent(max_escapes)}."


def expectation(metrics: dict[str, Any]) -> str:
    """The accuracy to expect, from parts held out in training."""
    parts = metrics.get("parts", 0)
    if parts < _FEWEST_PARTS:
        return (
            f"Too few parts to tell what accuracy to expect: {parts} held out, and it takes {_FEWEST_PARTS}."
        )
    if "mae" in metrics:
        return f"Expect a mean absolute error of about {metrics['mae']:.3g} (from {parts} held-out parts)."
    if "bad_photos_passed" not in metrics and "overkill" in metrics:
        overkill = Rate(**metrics["overkill"])
        return f"Expect to fail {percent(overkill.rate)} of good parts, at most {percent(overkill.high)}."
    right = Rate(**metrics["accuracy_by_part"])
    text = (
        f"Expect a balanced accuracy of about {percent(metrics['balanced_accuracy'])}. On {parts} held-out "
        f"parts, accuracy lies between {percent(right.low)} and {percent(right.high)}."
    )
    if parts < _FEWEST_PARTS * len(metrics["recall"]):
        text += f" That is too few parts to tell closely: aim for {_FEWEST_PARTS} or more a class."
    return text
