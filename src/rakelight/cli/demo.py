"""`rakelight demo`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rakelight.core.progress import say

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put everything.")] = Path(
        "rakelight-demo"
    ),
    line: Annotated[
        bool, typer.Option("--line", help="Then run a station that is fed with such parts.")
    ] = False,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The station's port.")] = 8000,
) -> None:
    """Render synthetic gears, teach a model, inspect with it and write a report."""
    from rakelight.data.samples import write_samples
    from rakelight.evaluation.evaluate import evaluate
    from rakelight.training.pipeline import train

    say("1. Rendering synthetic gears")
    teaching, testing = write_samples("gears", out / "photos", count=60)
    say("\n2. Teaching")
    model = train(teaching, out / "model", effort="quick")
    say("\n3. Inspecting gears that the model has not seen")
    evaluation = evaluate(model, testing)
    verdicts = Counter(prediction.verdict for prediction in evaluation.predictions)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    print(evaluation)
    say(f"\nOpen the report: {evaluation.report(out / 'report.html')}")
    say(f"Then try: rakelight predict {model.path} {testing} --heatmaps {out / 'heatmaps'}")
    if line:
        from rakelight.cli.line import run_line_demo

        run_line_demo(out, model.path, port)
