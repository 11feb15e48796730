"""The papers' kinds of plot, from a comparison's results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rakelight.evaluation.plots import canvas, confusion_figure, plain, roc_figure
from rakelight.training.compare.runs import Result

ByMethod = Mapping[str, Sequence[Result]]
_CURVES = {
    "loss": "training loss",
    "accuracy": "training accuracy",
    "validation_accuracy": "validation accuracy",
}


def _bars(title: str, unit: str, values: Mapping[str, Sequence[float]]) -> Figure:
    """A bar for each method's mean, and a dot for each run."""
    figure, axes = canvas("", unit, "")
    figure.suptitle(title)
    figure.set_size_inches(4.5 + 0.07 * max(map(len, values)), 1.4 + 0.4 * len(values))
    axes.barh(range(len(values)), [np.mean(runs) for runs in values.values()], color="lightsteelblue")
    for place, runs in enumerate(values.values()):
        axes.plot(runs, [place] * len(runs), ".", color="navy", clip_on=False)
    axes.set_yticks(range(len(values)), map(plain, values))
    axes.invert_yaxis()
    return figure


def _lines(title: str, across: str, curves: Mapping[str, Sequence[Sequence[Any]]]) -> Figure | None:
    """Each method's mean curve."""
    figure, axes = canvas(title.capitalize(), across, title)
    for name, runs in curves.items():
        if (length := min(map(len, runs))) and not any(None in run for run in runs):
            mean = np.mean([run[:length] for run in runs], axis=0)
            axes.plot(np.arange(length) + (across == "epoch"), mean, ".-", markersize=3, label=plain(name))
    if not axes.lines:
        return None
    axes.locator_params(axis="x", integer=True)
    axes.legend(fontsize="x-small", frameon=False)
    return figure


def _of_classes(name: str, results: Sequence[Result]) -> Iterator[tuple[str, Figure]]:
    """All of a method's test photos, pooled over tasks and seeds."""
    tables = [result.metrics["confusion"] for result in results]
    labels = list(dict.fromkeys(label for table in tables for label in table["labels"]))
    counts = np.zeros((len(labels), len(labels)), int)
    for table in tables:
        places = [labels.index(label) for label in table["labels"]]
        counts[np.ix_(places, places)] += table["counts"]
    title = name.replace(":", "\n", 1)
    yield "confusion", confusion_figure(labels, counts, title)
    truth = np.array([label for result in results for label in result.truth])
    scores = [photo or {} for result in results for photo in result.scores]
    yield (
        "roc",
        roc_figure({label: (truth == label, [s.get(label, 0) for s in scores]) for label in labels}, title),
    )


def draw(by_method: ByMethod, score: str) -> Iterator[tuple[str, Figure]]:
    """Each figure, with a name for its file."""
    scores = {
        name: [r.metrics[score] for r in runs if score in r.metrics] for name, runs in by_method.items()
    }
    if scores := {name: values for name, values in scores.items() if values}:
        yield "ablation", _bars("Test score", score.replace("_", " "), scores)
    for file, title, unit, field in (
        ("size", "Model size", "MB", "megabytes"),
        ("time", "Time for a photo", "ms on one thread", "photo_ms"),
        ("training-time", "Training time", "seconds", "train_seconds"),
    ):
        yield (
            file,
            _bars(title, unit, {name: [getattr(r, field) for r in runs] for name, runs in by_method.items()}),
        )
    for field, title in _CURVES.items():
        curves = {
            name: [[getattr(e, field) for e in r.history] for r in runs] for name, runs in by_method.items()
        }
        if figure := _lines(title, "epoch", curves):
            yield f"curves-{field.replace('_', '-')}", figure
    for key, title, across in (
        ("best_fitness", "best fitness", "generation"),
        ("target_accuracies", "target accuracy", "epoch"),
    ):
        curves = {name: [r.details.get(key, []) for r in runs] for name, runs in by_method.items()}
        if figure := _lines(title, across, curves):
            yield f"curves-{title.replace(' ', '-')}", figure
    for number, (name, runs) in enumerate(by_method.items(), 1):
        if "confusion" in runs[0].metrics:
            yield from (
                (f"{kind}-{number}-{name.partition(':')[0]}", figure)
                for kind, figure in _of_classes(name, runs)
            )
