"""The figures of reports. They use no global matplotlib state, so any thread may draw them."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.metrics import auc, roc_curve

from rakelight.core.manifest import Epoch


def plain(text: str) -> str:
    """Users' text, kept from being read as a formula."""
    return text.replace("$", r"\$")


def canvas(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 4.2), layout="constrained")
    axes = figure.add_subplot(title=plain(title), xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def as_svg(figure: Figure) -> bytes:
    """Text stays text, so the browser's fonts draw any script."""
    import warnings

    from matplotlib import rc_context

    file = io.BytesIO()
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(file, format="svg", metadata={"Creator": None, "Date": None})
    return file.getvalue()


def confusion_figure(labels: Sequence[str], counts: ArrayLike, title: str = "Confusion") -> Figure:
    table = np.asarray(counts)
    shares = table / table.sum(axis=1, keepdims=True).clip(1)
    figure, axes = canvas(title, "answer", "truth")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(labels)), map(plain, labels), rotation=40, ha="right")
    axes.set_yticks(range(len(labels)), map(plain, labels))
    for row, column in zip(*np.nonzero(table), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, table[row, column], ha="center", va="center", color=colour)
    return figure


def roc_figure(curves: Mapping[str, tuple[ArrayLike, ArrayLike]], title: str = "ROC") -> Figure:
    """One curve for each name's truth (booleans) and scores."""
    figure, axes = canvas(title, "false positive rate", "true positive rate")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    for name, (truth, scores) in curves.items():
        if len(np.unique(np.asarray(truth))) == 2:
            false, true, _ = roc_curve(truth, scores)
            axes.plot(false, true, label=f" {plain(name)} ({auc(false, true):.3f})")
    if len(axes.lines) > 1:
        axes.legend(loc="lower right", fontsize="small", frameon=False)
    return figure


def curves_figure(history: Sequence[Epoch], title: str = "Training", step: str = "epoch") -> Figure:
    figure, axes = canvas(title, step, "loss and accuracy")
    for name in Epoch.model_fields:
        points = [
            (i, value) for i, epoch in enumerate(history, 1) if (value := getattr(epoch, name)) is not None
        ]
        if points:
            axes.plot(*zip(*points, strict=True), ".-", label=name.replace("_", " "))
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(fontsize="small", frameon=False)
    return figure


def scores_figure(scores: ArrayLike, bad: ArrayLike, pass_below: float, fail_from: float) -> Figure:
    figure, axes = canvas("Defect scores", "defect score", "photos")
    values, flags = np.asarray(scores), np.asarray(bad)
    axes.hist(
        [values[~flags], values[flags]],
        bins=25,
        range=(0, 1),
        color=["tab:green", "tab:red"],
        label=["good", "bad"],
    )
    axes.axvspan(pass_below, fail_from, color="gold", alpha=0.2, label="review", zorder=0)
    axes.legend(fontsize="small", frameon=False)
    return figure


def values_figure(truth: ArrayLike, answers: ArrayLike, intervals: ArrayLike) -> Figure:
    figure, axes = canvas("Predicted against measured", "measured", "predicted, with its 90 % interval")
    axes.errorbar(truth, answers, np.abs(np.asarray(intervals).T - answers), fmt=".", ecolor="lightsteelblue")
    axes.axline((float(np.min(truth)),) * 2, slope=1, color="grey", linestyle=":")
    return figure
