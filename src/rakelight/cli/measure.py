"""Commands that measure: edges, gauge, calibrate and capability."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rakelight.cli.output import Format, FormatOption, print_rows

if TYPE_CHECKING:
    from rakelight.gauge import Measurement

app = typer.Typer()

GaugeFile = Annotated[Path, typer.Argument(metavar="GAUGE.toml", help="The part's features and tolerances.")]
Photos = Annotated[list[Path], typer.Argument(help="Files, folders, or a table with an image column.")]


@app.command()
def edges(
    photo: Path,
    style: FormatOption = Format.table,
    threshold: Annotated[
        float | None, typer.Option(help="Least gradient, in grey levels of 255 a pixel.", show_default="auto")
    ] = None,
    smoothing: Annotated[
        int | None,
        typer.Option(help="0 for none, 1 for noise, more for rounds of restoration.", show_default="auto"),
    ] = None,
    intensities: Annotated[
        bool, typer.Option("--intensities", help="Add the columns dark and bright, one for each side.")
    ] = False,
    overlay: Annotated[Path | None, typer.Option(help="Save a picture of the edges here.")] = None,
) -> None:
    """Find a photo's edges to a fraction of a pixel."""
    from rakelight.core.edges import find_edges
    from rakelight.core.errors import ConfigError
    from rakelight.core.images import read_photo, write_photo

    pixels = read_photo(photo)
    found = find_edges(pixels, threshold, smoothing)
    if overlay:
        from rakelight.core.edges.picture import draw_edges

        if overlay.exists() and overlay.samefile(photo):
            raise ConfigError(f"{overlay}: the overlay would replace the photo. Give it another name.")
        write_photo(overlay, draw_edges(pixels, found))
    columns = [field.name for field in fields(found)][: None if intensities or style is Format.jsonl else 5]
    values = zip(*((getattr(found, name).round(6) + 0.0).tolist() for name in columns), strict=True)
    if style is Format.csv:  # plain numbers need no quoting, and a photo has tens of thousands of them
        row = ",".join(["%.6f"] * len(columns)) + "\n"
        sys.stdout.write(",".join(columns) + "\n" + "".join(map(row.__mod__, values)))
    else:
        print_rows((dict(zip(columns, point, strict=True)) for point in values), columns, style)


@app.command()
def gauge(
    gauge_file: GaugeFile,
    photos: Photos,
    style: FormatOption = Format.table,
    pictures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save an annotated picture of each photo here.")
    ] = None,
) -> None:
    """Measure parts against their drawing's tolerances."""
    from rakelight.core.parallel import in_order
    from rakelight.core.progress import track
    from rakelight.data.photos import list_photos
    from rakelight.gauge import load_gauge
    from rakelight.gauge.picture import picture_paths, save_picture

    loaded, paths = load_gauge(gauge_file), list_photos(photos)
    targets = picture_paths(paths, pictures) if pictures else {}
    verdicts = set()

    def measure(path: Path) -> "Measurement":
        measurement = loaded.measure(path)
        verdicts.add(measurement.verdict)
        if targets:
            save_picture(path, measurement, loaded, targets[path])
        return measurement

    measurements = track(in_order(measure, paths), "Gauging", len(paths))
    if style is Format.table:
        columns = ["image", "measure", "value", "uncertainty", "low", "high", "verdict", "reason"]
        print_rows((row for found in measurements for row in _long_rows(found)), columns, style)
    elif style is Format.csv:
        columns = [name + suffix for name in loaded.names for suffix in ("", "_uncertainty", "_verdict")]
        print_rows(map(_wide_row, measurements), ["image", "verdict", "reason", *columns], style)
    else:
        print_rows((found.to_dict() for found in measurements), [], style)
    if "error" in verdicts:
        raise typer.Exit(1)


def _long_rows(measurement: "Measurement") -> Iterator[dict[str, Any]]:
    yield {"image": measurement.image, "verdict": measurement.verdict, "reason": measurement.reason}
    for measure in measurement.measures if measurement.survey else ():
        spread = measure.uncertainty and float(f"{measure.uncertainty:.2g}")
        yield asdict(measure) | {"measure": measure.name, "uncertainty": spread, "reason": None}


def _wide_row(measurement: "Measurement") -> dict[str, Any]:
    row: dict[str, Any] = {name: getattr(measurement, name) for name in ("image", "verdict", "reason")}
    for measure in measurement.measures:
        row[measure.name] = measure.value
        row[f"{measure.name}_uncertainty"] = measure.uncertainty
        row[f"{measure.name}_verdict"] = measure.verdict
    return row


@app.command()
def calibrate(
    gauge_file: GaugeFile,
    masters: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Photos of master parts, with their known sizes.")
    ] = None,
    checkerboard: Annotated[
        list[Path] | None,
        typer.Option(metavar="PHOTO", help="A checkerboard where the parts will lie. Repeat for more views."),
    ] = None,
    squares: Annotated[
        tuple[int, int] | None, typer.Option(metavar="ACROSS DOWN", help="How many squares the board has.")
    ] = None,
    square: Annotated[float | None, typer.Option(help="A square's side, in the gauge's units.")] = None,
) -> None:
    """Calibrate a gauge from master parts, a checkerboard, or both."""
    from rakelight.data.photos import list_photos
    from rakelight.gauge import calibrating

    calibrated = calibrating.calibrate(gauge_file, masters, list_photos(checkerboard or []), squares, square)
    result = calibrated.calibration
    typer.echo(f"Pixel size: {result.pixel_size:.6g} {result.units}")
    if result.lens:
        typer.echo(f"Checkerboard misfit: {result.lens.error:.3f} pixels")
    if masters:
        typer.echo(f"Edge offset: {result.edge_offset:+.3f} pixels")
    for name, scatter in result.scatter.items():
        typer.echo(f"Scatter about the masters, {name}: {scatter:.2g}")
    typer.echo(f"Saved {calibrated.drawing.calibration}")


@app.command()
def capability(
    gauge_file: GaugeFile,
    photos: Photos,
    style: FormatOption = Format.table,
    same_part: Annotated[
        bool,
        typer.Option("--same-part", help="Every photo shows one part. Or give a table with a part column."),
    ] = False,
) -> None:
    """Give each measure's Cp and Cpk over many parts, and its repeatability over photos of the same part."""
    from rakelight.core.progress import say, track
    from rakelight.gauge import capability as study
    from rakelight.gauge import load_gauge

    loaded, (paths, parts) = load_gauge(gauge_file), study.photos_and_parts(photos)

    def measurements() -> Iterator["Measurement"]:
        for measurement in track(loaded.stream(paths), "Gauging", len(paths)):
            if measurement.verdict == "error":
                say(f"{measurement.image}: {measurement.reason}")
            yield measurement

    results = study.capability(measurements(), [0] * len(paths) if same_part else parts)
    print_rows(map(asdict, results), [field.name for field in fields(study.Capability)], style)
    if any(result.errors for result in results):
        raise typer.Exit(1)
