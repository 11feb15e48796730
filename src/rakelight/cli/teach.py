"""The commands that make and check models."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rakelight.cli.output import ModelArgument, PhotosArgument
from rakelight.core.errors import ConfigError
from rakelight.core.progress import say

app = typer.Typer()

DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A folder with one subfolder a class, or a CSV or xlsx with 'image', then 'label' or 'value'.",
    ),
]


class Effort(StrEnum):
    quick = "quick"
    normal = "normal"
    thorough = "thorough"


def _text(metavar: str, help_text: str, *names: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help_text)


def parse_options(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise ConfigError(f"--set: write NAME=VALUE, not '{wrong[0]}'")
    return dict(pair.split("=", 1) for pair in pairs or ())


@app.command()
def train(
    data: DataArgument,
    out: Annotated[Path, _text("MODEL", "The folder to write the model to.", "--out")],
    method: Annotated[str, _text("NAME", "'auto', or a published method such as deep-coral.")] = "auto",
    adapt_to: Annotated[list[Path] | None, _text("PHOTOS", "Unlabelled photos under the new light.")] = None,
    good: Annotated[str | None, _text("LABEL", "The class that may pass, if not named good or ok.")] = None,
    seed: Annotated[int, _text("N", "The same seed and photos give the same model.")] = 0,
    epochs: Annotated[int | None, _text("N", "Passes over the data; each method has its default.")] = None,
    backbone: Annotated[str | None, _text("NAME", "Another pretrained timm network to start from.")] = None,
    weights: Annotated[str | None, _text("FILE|none", "Local pretrained weights, or none at all.")] = None,
    effort: Annotated[
        Effort, typer.Option(case_sensitive=False, help="Time against accuracy.")
    ] = Effort.normal,
    max_escapes: Annotated[str, _text("RATE", "The share of bad parts that may pass.")] = "2%",
    max_overkill: Annotated[str, _text("RATE", "The share of good parts that may fail.")] = "5%",
    bands: Annotated[str | None, _text("LIST|PRESET", "Grades for a value: 1.6,3.2 or rl or iso.")] = None,
    tolerance: Annotated[str | None, _text("LOW:HIGH", "The values that pass; a side may be empty.")] = None,
    region: Annotated[str | None, _text("X,Y,W,H", "Inspect only this box of each photo, in pixels.")] = None,
    bit_depth: Annotated[int | None, _text("N", "The camera's bits in 16-bit files, such as 12.")] = None,
    options: Annotated[
        list[str] | None, _text("NAME=VALUE", "A published method's own setting.", "--set")
    ] = None,
) -> None:
    """Teach a model from labelled photos, or from good parts alone."""
    from rakelight.training.pipeline import train

    train(
        data, out, adapt_to=adapt_to, method=method, good=good, seed=seed, epochs=epochs, backbone=backbone,
        weights=weights, effort=effort.value, max_escapes=max_escapes, max_overkill=max_overkill, bands=bands,
        tolerance=tolerance, region=region, bit_depth=bit_depth, options=parse_options(options),
    )  # fmt: skip


@app.command()
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    report: Annotated[Path | None, _text("FILE.html", "Also write a page of plots and mistakes.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
) -> None:
    """Score a model on labelled parts that it was not taught on."""
    from rakelight.evaluation.evaluate import evaluate

    evaluation = evaluate(model, data)
    print(json.dumps(evaluation.metrics, ensure_ascii=False) if as_json else evaluation)
    for warning in evaluation.warnings:
        say(f"Warning: {warning}")
    if report:
        say(f"Report: {evaluation.report(report)}")
    if evaluation.metrics["errors"]:
        raise typer.Exit(1)


@app.command()
def adapt(
    model: ModelArgument,
    photos: PhotosArgument,
    out: Annotated[Path, _text("NEW_MODEL", "The folder to write the adapted model to.", "--out")],
) -> None:
    """Adapt a model to new light from unlabelled photos, or say why that is not safe."""
    from rakelight.runtime.adaptation import UNVERIFIED, adapt

    adapt(model, photos, out)
    say(f"Wrote {out}. {UNVERIFIED}")


@app.command()
def verify(model: ModelArgument, data: DataArgument) -> None:
    """Confirm an adapted model's thresholds on labelled parts under the new light."""
    from rakelight.evaluation.summary import escape_bound
    from rakelight.evaluation.verify import verify

    evaluation = verify(model, data)
    print(evaluation)
    if "escapes" in evaluation.metrics:
        say(escape_bound(evaluation.metrics, evaluation.model.manifest.provenance.settings["max_escapes"]))
    say(f"{model} is now marked verified.")
