"""Commands around the published methods: sample photos, crops, annotations and comparisons."""

from pathlib import Path
from typing import Annotated

import typer

from rakelight.cli.output import Format, FormatOption, print_rows

app = typer.Typer()

Data = Annotated[Path, typer.Argument(help="A folder with one subfolder a class, or a CSV or xlsx table.")]
NewFolder = Annotated[Path, typer.Option(help="A new folder to write to.")]


def _words(text: str | None) -> list[str] | None:
    return [word.strip() for word in text.split(",") if word.strip()] if text else None


@app.command()
def samples(
    kind: Annotated[str, typer.Argument(help="blocks, gears, parts or yarn.")],
    out: Annotated[Path | None, typer.Option(help="A new folder; by default, the kind's name.")] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="Parts a class (100), or photos a block and light (6)."),
    ] = None,
    lights: Annotated[
        str | None, typer.Option(help="Any of A,B,C. Blocks get all three, the others A.")
    ] = None,
    size: Annotated[int | None, typer.Option(help="A photo's width in pixels.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Render synthetic photos to try the methods on."""
    from rakelight.core.progress import say
    from rakelight.data.listing import refuse_filled
    from rakelight.data.samples import write_samples

    folder = out or Path(kind)
    refuse_filled(folder)
    train, test = write_samples(kind, folder, count, _words(lights and lights.upper()), size, seed)
    say(f"Wrote synthetic {kind}: {train} and {test}")


@app.command()
def crops(
    data: Data,
    out: NewFolder,
    grid: Annotated[str, typer.Option(help="Crops across and down.")] = "3x2",
    size: Annotated[str, typer.Option(help="A crop's width and height in pixels.")] = "466x450",
    centre: Annotated[
        str | None, typer.Option(help="X,Y of the grid's middle; by default, the photo's.")
    ] = None,
) -> None:
    """Cut each photo into a grid of adjacent crops, which vote together as one part."""
    from rakelight.core.progress import say
    from rakelight.data.crops import parse_pair, write_crops
    from rakelight.data.dataset import read_dataset
    from rakelight.data.listing import refuse_filled, write_table

    refuse_filled(out)
    layout = (
        parse_pair(grid, "--grid"),
        parse_pair(size, "--size"),
        parse_pair(centre, "--centre") if centre else None,
    )
    written = write_crops(read_dataset(data), out / "images", *layout)
    write_table(out / "crops.csv", written)
    say(f"Wrote {len(written)} crops, listed in {out / 'crops.csv'}")


@app.command()
def annotations(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="Photos and their .xml or .json files.")
    ],
    out: NewFolder,
    unannotated: Annotated[
        str | None, typer.Option(help="The label of photos with no annotation file, such as good; or skip.")
    ] = None,
) -> None:
    """Turn Pascal VOC or LabelMe annotations into a table to train on."""
    from collections import Counter

    from rakelight.core.progress import say
    from rakelight.data.annotations import write_tables
    from rakelight.data.listing import refuse_filled

    refuse_filled(out)
    counts = Counter(sample.label for sample in write_tables(folder, out, unannotated))
    say(f"Wrote {out / 'photos.csv'} ({', '.join(f'{n} {label}' for label, n in counts.most_common())})")
    say(f"Each defect's name, position and size is in {out / 'defects.csv'}")


@app.command()
def compare(
    data: Annotated[
        Path, typer.Argument(help="Class folders, a table, or a folder of RUN.train.csv and RUN.test.csv.")
    ],
    methods: Annotated[str, typer.Option(help="Such as auto,cnn,alexnet:weights=none:epochs=90.")],
    out: Annotated[Path, typer.Option(help="Where results go. Run again to resume.")] = Path("comparison"),
    test: Annotated[
        Path | None, typer.Option(help="Photos to test on, instead of a share of the parts.")
    ] = None,
    adapt_to: Annotated[
        list[Path] | None, typer.Option(help="Unlabelled photos under the test's light.")
    ] = None,
    lights: Annotated[str | None, typer.Option(help="The lights to pair, such as A,C; or none.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The first seed.")] = 0,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="How many seeds to run.")] = 1,
    epochs: Annotated[int | None, typer.Option(min=0)] = None,
    backbone: Annotated[str | None, typer.Option(help="For the methods that take one.")] = None,
    weights: Annotated[str | None, typer.Option(help="A file of pretrained weights, or none.")] = None,
    good: Annotated[str | None, typer.Option(help="The class that passes.")] = None,
    bands: Annotated[str | None, typer.Option(help="Turns values into grades: rl, iso, or edges.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="NAME=VALUE, for every method that has it.")
    ] = None,
    protocol: Annotated[
        str,
        typer.Option(help="plain; or paper, which picks checkpoints by labelled photos under the new light."),
    ] = "plain",
    style: FormatOption = Format.table,
) -> None:
    """Train several methods on the same splits and seeds, and write tables and plots."""
    from rakelight.core.progress import say
    from rakelight.data.listing import filled_columns
    from rakelight.training.compare.report import write_report
    from rakelight.training.compare.runs import run_all
    from rakelight.training.compare.tasks import Splitter
    from rakelight.training.compare.variants import parse_pairs, parse_variants

    if protocol not in ("plain", "paper"):
        raise typer.BadParameter("choose plain or paper", param_hint="--protocol")
    flags = {"epochs": epochs, "backbone": backbone, "weights": weights, "good": good, "bands": bands}
    shared = parse_pairs(settings or []) | {name: value for name, value in flags.items() if value is not None}
    variants = parse_variants(methods.split(","), shared)
    splitter = Splitter(data, test, adapt_to or [], _words(lights), variants[0].settings.bit_depth)
    tasks = {number: splitter.tasks(number) for number in range(seed, seed + seeds)}
    results, failures = run_all(variants, tasks, out, paper=protocol == "paper")
    if results:
        rows = write_report(results, out)
        print_rows(rows, filled_columns(rows), style)
        say(f"Tables and plots are in {out}")
    for name, cause in failures.items():
        say(f"Error: {name}: {cause}")
    if failures:
        raise typer.Exit(2)
