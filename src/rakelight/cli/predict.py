"""The commands that look at new photos."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from rakelight.cli.output import Format, FormatOption, ModelArgument, PhotosArgument, print_rows
from rakelight.core.progress import say, track

app = typer.Typer()


@app.command()
def predict(
    model: ModelArgument,
    photos: PhotosArgument,
    style: FormatOption = Format.table,
    heatmaps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each photo with its heatmap in this folder.")
    ] = None,
    ray: Annotated[
        bool, typer.Option("--ray", help="Spread the work over Ray, here or at RAY_ADDRESS.")
    ] = False,
) -> None:
    """Inspect photos. The exit status is 1 if any could not be read."""
    from rakelight.core.parallel import in_order
    from rakelight.core.results import FIELDS, VERDICTS
    from rakelight.data.photos import list_photos
    from rakelight.runtime.heatmaps import predict_and_draw
    from rakelight.runtime.model import load

    loaded, paths = load(model, threads=1), list_photos(photos)
    if ray:
        from rakelight.runtime.archive import predict_on_ray

        predictions = predict_on_ray(model, paths, heatmaps)
    elif heatmaps:
        predictions = in_order(lambda job: predict_and_draw(loaded, *job, heatmaps), enumerate(paths))
    else:
        predictions = loaded.stream(paths)
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for prediction in track(predictions, "Inspecting", len(paths)):
            counts[prediction.verdict] += 1
            yield prediction.to_dict()

    answer = ["value", "grade"] if loaded.manifest.measure else ["label"]
    print_rows(rows(), ["image", "verdict", *answer, "reason"] if style is Format.table else FIELDS, style)
    if len(paths) > 1:
        say(", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]))
    if counts["error"]:
        raise typer.Exit(1)


@app.command()
def drift(model: ModelArgument, photos: PhotosArgument) -> None:
    """Tell how far photos lie from a model's training light."""
    from rakelight.runtime.model import load

    found = load(model).drift(photos)
    print(f"{'Drifted' if found.drifted else 'Steady'}: {found.reason}")
