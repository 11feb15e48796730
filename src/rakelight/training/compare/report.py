"""A comparison's tables, and one page that shows them with its plots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from jinja2 import Environment, PackageLoader

from rakelight.data.listing import filled_columns, write_rows
from rakelight.evaluation.plots import as_svg
from rakelight.training.compare.figures import draw
from rakelight.training.compare.runs import Result

_METRICS = (
    "balanced_accuracy",
    "mae",
    "accuracy",
    "part_accuracy",
    "kappa",
    "roc_auc",
    "cross_entropy",
    "r2",
)


def _figures_of(result: Result) -> dict[str, float | None]:
    flops = result.details.get("flops")
    return {name: result.metrics.get(name) for name in _METRICS} | {
        "million_weights": result.weights / 1e6,
        "gflops": flops and flops / 1e9,
        "megabytes": result.megabytes,
        "photo_ms": result.photo_ms,
        "train_seconds": result.train_seconds,
    }


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(f"{fmean(known):.4g}") if known else None


def _mean_by(field: str, runs: Sequence[Result], score: str) -> dict[Any, float | None]:
    keys = dict.fromkeys(getattr(run, field) for run in runs)
    return {key: _mean(run.metrics.get(score) for run in runs if getattr(run, field) == key) for key in keys}


def _summary(name: str, runs: Sequence[Result], score: str) -> dict[str, Any]:
    figures = [_figures_of(run) for run in runs]
    means = {column: _mean(row[column] for row in figures) for column in figures[0]}
    seeds = [mean for mean in _mean_by("seed", runs, score).values() if mean is not None]
    deviation = round(stdev(seeds), 4) if len(seeds) > 1 else None
    return {"method": name, score: means[score], "seed_deviation": deviation} | means


def write_report(results: Sequence[Result], out: Path) -> list[dict[str, Any]]:
    """Write the tables, `plots/` and `report.html`, and return the summary: a row for each method."""
    by_method = defaultdict(list)
    for result in results:
        by_method[result.method].append(result)
    score = "balanced_accuracy" if any("balanced_accuracy" in r.metrics for r in results) else "mae"
    summary = [_summary(name, runs, score) for name, runs in by_method.items()]
    tasks = [{"method": name} | _mean_by("task", runs, score) for name, runs in by_method.items()]
    write_rows(out / "summary.csv", summary)
    write_rows(out / "tasks.csv", tasks)
    which = {"method", "task", "seed", "checkpoint"}
    write_rows(
        out / "runs.csv", [result.model_dump(include=which) | _figures_of(result) for result in results]
    )

    (out / "plots").mkdir(exist_ok=True)
    plots = []
    for name, figure in draw(by_method, score):
        plots.append(f"plots/{name}.svg")
        (out / plots[-1]).write_bytes(as_svg(figure))
    page = Environment(loader=PackageLoader(__package__, "."), autoescape=True).get_template("report.html")
    tables = {"Mean over tasks and seeds": summary, f"{score.replace('_', ' ').capitalize()} by task": tasks}
    paper = any(result.checkpoint for result in results)
    (out / "report.html").write_text(
        page.render(filled_columns=filled_columns, tables=tables, plots=plots, paper=paper), encoding="utf-8"
    )
    return summary
