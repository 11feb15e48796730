"""Score `auto` on any task of the benchmark data, beside the fine-tuned ResNet-18 if asked.

    python benchmarks/accuracy.py DATA steel/5-shot tile/full [--peer PYTHON] [--develop]

`--develop` never opens a test list: it prints what training measured on held-out parts of the training list.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from rakelight import evaluate, train
from rakelight.data.dataset import read_dataset
from rakelight.data.photos import photos_in

SCORES = {"classes": "balanced_accuracy", "good only": "defect_auc", "value": "mae"}
RATES = ("bad_photos_passed", "good_photos_passed", "good_photos_failed", "review", "coverage")


def other_products(data: Path, task: str) -> list[Path]:
    """About 100 photos from each of the other sets."""
    sets = [photos_in(folder) for folder in sorted(data.glob("*/images")) if folder.parent.name not in task]
    return [photo for photos in sets for photo in photos[:: max(1, len(photos) // 100)]]


def ours(run: Path, task: str, options: argparse.Namespace) -> dict[str, float]:
    unlabelled = Path(f"{run}.unlabelled.csv")
    with tempfile.TemporaryDirectory() as scratch:
        wall, cpu = time.perf_counter(), time.process_time()
        model = train(
            f"{run}.train.csv",
            options.keep / task / run.name if options.keep else scratch,
            adapt_to=unlabelled if unlabelled.exists() and not options.no_adapt else None,
            effort=options.effort,
        )
        row = {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}
    manifest = model.manifest
    metrics = manifest.provenance.expected if options.develop else evaluate(model, f"{run}.test.csv").metrics
    row["score"] = metrics.get(SCORES[manifest.task], float("nan"))
    row |= {name: metrics[name]["rate"] for name in RATES if name in metrics}
    row |= {name: metrics[name] for name in ("defect_auc", "r2") if name in metrics}
    if manifest.good and not options.develop:
        row["others_passed"] = fmean(
            p.verdict == "pass" for p in model.stream(other_products(options.data, task))
        )
    return row


def peer(run: Path, python: str) -> dict[str, float]:
    command = [python, Path(__file__).parent / "peers" / "resnet.py", f"{run}.train.csv", f"{run}.test.csv"]
    result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    samples = read_dataset(f"{run}.test.csv")
    if samples[0].value is None:
        score = balanced_accuracy_score([sample.label for sample in samples], result["answers"])
    else:
        score = np.abs(np.subtract([sample.value for sample in samples], result["answers"])).mean()
    return {"peer_score": score, "peer_wall_s": result["wall_s"], "peer_cpu_s": result["cpu_s"]}


def show(name: str, row: dict[str, float]) -> None:
    print(
        name,
        " ".join(f"{key}={value:.{0 if key.endswith('_s') else 3}f}" for key, value in row.items()),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the benchmark data folder")
    parser.add_argument("tasks", nargs="+", help="folders of runs in it, such as steel/5-shot")
    parser.add_argument("--runs", default="*", help="a pattern for the runs' names")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--no-adapt", action="store_true", help="ignore the unlabelled lists")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--peer", metavar="PYTHON", help="an interpreter with torch, timm and OpenCV")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the models here")
    options = parser.parse_args()
    for task in options.tasks:
        rows = []
        for table in sorted((options.data / task).glob(f"{options.runs}.train.csv")):
            run = table.with_name(table.name.removesuffix(".train.csv"))
            rows.append(ours(run, task, options) | (peer(run, options.peer) if options.peer else {}))
            show(f"{task}/{run.name}", rows[-1])
        if not rows:
            sys.exit(f"{options.data / task} has no runs")
        show(f"{task} mean", {key: fmean(row[key] for row in rows if key in row) for key in rows[0]})


if __name__ == "__main__":
    main()
