"""An evaluation as one HTML page that needs no other file."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from rakelight.core.images import encode_photo, read_photo
from rakelight.core.overlay import overlay
from rakelight.core.results import Prediction
from rakelight.evaluation import plots
from rakelight.evaluation.metrics import badness, class_scores, true_labels
from rakelight.evaluation.summary import BOUNDS_NOTE, expectation, figures

if TYPE_CHECKING:
    from rakelight.evaluation.evaluate import Evaluation

_PICTURES = 12


def write_report(evaluation: "Evaluation", path: Path) -> Path:
    manifest = evaluation.model.manifest
    page = Environment(loader=PackageLoader("rakelight.evaluation"), autoescape=True).get_template(
        "report.html"
    )
    html = page.render(
        name=evaluation.model.path.absolute().name,
        version=evaluation.model.version,
        manifest=manifest,
        metrics=evaluation.metrics,
        warnings=evaluation.warnings,
        figures=figures(evaluation.metrics),
        bounds_note=BOUNDS_NOTE,
        expectation=expectation(manifest.provenance.expected),
        plots=[_inline(plots.as_svg(figure), "svg+xml") for figure in _figures(evaluation)],
        pictures=list(_worst_photos(evaluation)),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8", errors="replace")
    return path


def _inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _figures(evaluation: "Evaluation") -> Iterator[Figure]:
    manifest = evaluation.model.manifest
    read = [
        (s, p)
        for s, p in zip(evaluation.samples, evaluation.predictions, strict=True)
        if p.verdict != "error"
    ]
    samples, predictions = [sample for sample, _ in read], [prediction for _, prediction in read]
    if read and manifest.measure:
        yield plots.values_figure(
            *map(np.array, zip(*((s.value, p.value, p.interval) for s, p in read), strict=True))
        )
    elif read:
        yield plots.confusion_figure(**evaluation.metrics["confusion"])
        truth, scores = np.array(true_labels(samples, manifest)), class_scores(predictions, manifest.labels)
        yield plots.roc_figure(
            {name: (truth == name, scores[:, i]) for i, name in enumerate(manifest.labels)}
        )
    if read and manifest.thresholds:
        defect_scores = np.array([prediction.defect_score for prediction in predictions])
        yield plots.scores_figure(
            defect_scores, np.array(badness(samples, manifest)), **dict(manifest.thresholds)
        )
    if manifest.provenance.history:
        step = manifest.provenance.details.get("history_step", "epoch")
        yield plots.curves_figure(manifest.provenance.history, step=step)


def _worst_photos(evaluation: "Evaluation") -> Iterator[dict[str, Any]]:
    """Escapes first, then wrong answers by how sure they were, then the closest calls."""
    samples, manifest = evaluation.samples, evaluation.model.manifest
    bad = badness(samples, manifest) or [False] * len(samples)
    truths = [f"{s.value:.3g}" for s in samples] if manifest.measure else true_labels(samples, manifest)

    def severity(index: int, prediction: Prediction) -> tuple[bool, bool, float]:
        escaped = bad[index] and prediction.verdict == "pass"
        if prediction.interval and prediction.value is not None:
            value = samples[index].value or 0
            return (
                escaped,
                not prediction.interval[0] <= value <= prediction.interval[1],
                abs(value - prediction.value),
            )
        return escaped, prediction.label != truths[index], -(prediction.scores or {}).get(truths[index], 0)

    ranked = [(severity(i, p), i) for i, p in enumerate(evaluation.predictions) if p.verdict != "error"]
    for (escaped, wrong, _), index in sorted(ranked, reverse=True)[:_PICTURES]:
        photo = read_photo(samples[index].image)
        prediction = evaluation.model.predict(photo, heatmap=True)
        plain = Prediction(prediction.image, prediction.verdict, prediction.reason)
        yield {
            "name": samples[index].image.name,
            "kind": "escape" if escaped else "mistake" if wrong else "right, but a close call",
            "truth": truths[index],
            "prediction": prediction,
            "wide": photo.shape[1] > 2 * photo.shape[0],
            "views": [
                _inline(encode_photo(overlay(photo, p, 640), ".jpg"), "jpeg") for p in (plain, prediction)
            ],
        }
