"""`rakelight capture` and `rakelight plc`."""

from pathlib import Path
from typing import Annotated

import typer

from rakelight.cli.output import Format, FormatOption, print_rows

app = typer.Typer()


@app.command()
def capture(
    camera: Annotated[
        str,
        typer.Argument(
            help="A station's TOML, a USB camera's number, basler, basler:SERIAL, a stream or a video."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to fill, with one subfolder a label.")],
    label: Annotated[str, typer.Option(help="The class of the parts shown, such as good or scratch.")],
    count: Annotated[
        int | None, typer.Option(min=1, help="Take this many photos without waiting for Enter.")
    ] = None,
    every: Annotated[float, typer.Option(min=0, help="Seconds between the photos of --count.")] = 0,
) -> None:
    """Save labelled teaching photos from a camera."""
    from rakelight.line.connectors import capture as teaching

    first = teaching.checked_label(label)
    labels = teaching.typed_labels(first) if count is None else teaching.timed_labels(first, count, every)
    for path in teaching.capture(teaching.cameras_named(camera), out, labels):
        typer.echo(path)


@app.command()
def plc(
    host: Annotated[str, typer.Option(help="The station's address.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The station's Modbus port.")] = 5020,
    parts: Annotated[int, typer.Option(min=1, help="How many parts to trigger.")] = 10,
    first: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The first part's number.")] = 1,
    product: Annotated[int, typer.Option(min=0, max=65535, help="A product number; 0 keeps it.")] = 0,
    every: Annotated[float, typer.Option(min=0, help="Seconds to pause between parts.")] = 0,
    timeout: Annotated[float, typer.Option(min=0.01, help="Seconds to wait before rejecting.")] = 5,
    low_first: Annotated[bool, typer.Option("--low-first", help="Send the low word first.")] = False,
    style: FormatOption = Format.table,
) -> None:
    """Act as a PLC: trigger a running station over Modbus TCP and print each result."""
    import time
    from collections.abc import Iterator
    from dataclasses import asdict, fields

    from rakelight.line.connectors.simulator import Cycle, Plc

    faults = 0

    def rows(simulator: Plc) -> Iterator[dict[str, object]]:
        nonlocal faults
        for part in range(first, first + parts):
            time.sleep(0 if part == first else every)
            cycle = simulator.inspect(part % 2**32, product)
            faults += cycle.fault is not None
            yield asdict(cycle)

    with Plc(host, port, timeout=timeout, low_first=low_first) as simulator:
        simulator.connect()
        print_rows(rows(simulator), [field.name for field in fields(Cycle)], style)
    if faults:
        raise typer.Exit(1)
