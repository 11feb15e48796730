"""Test each paper's claim on real photos and on its rendered set, at a size that one core can afford.

    python benchmarks/claims.py DATA WORK [PIECE ...]

DATA holds the public sets `steel` and `texture`. Rendered sets and results go under WORK. Each piece is one
`rakelight compare`, which resumes where it stopped. With no piece named, all are run.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from rakelight.data.dataset import read_dataset
from rakelight.data.listing import write_table

RENDERED = {
    "blocks": "--count 2 --size 233",
    "gears": "--count 75",
    "parts": "--count 100",
    "yarn": "--count 150",
}

MOBILE = "--backbone mobilenetv3_small_100.lamb_in1k --set batch=16 --set schedule=cosine"
CORAL = (
    "--methods glcm-svm,fourier-svm,alexnet:size=96:weights=none:learning_rate=0.001,alexnet:size=96,"
    f"deep-coral:size=96:coral_weight=0,deep-coral:size=96 {MOBILE}"
)
LITE = "--methods lite-densenet,densenet121,resnet50 --set size=96 --set copies=1"
GA = (
    "--methods cnn,ga-cnn:members=1,cnn:members=3,ga-cnn,cnn:epochs={equal},ga-cnn:epochs=0 "
    "--epochs 20 --set generations=20 --set fitness_photos=64"
)
VGG = (
    "--weights none --epochs 40 --set size=64 --set width=0.125 --set batch=16 --set warm_up=2 "
    "--set schedule=cosine --methods vgg11,vmfc,cbam-vgg,cbam-vmfc"
)
SGD, ADAM = "--set learning_rate=0.01", "--set optimiser=adam --set learning_rate=0.001"
PIECES = {
    "coral-blocks": ("blocks", f"{CORAL} --epochs 8"),
    "coral-texture": ("texture", f"{CORAL} --epochs 20"),
    "lite-gears": ("gears", LITE),
    "lite-steel": ("steel", LITE),
    "ga-parts": ("parts", GA.format(equal=92)),
    "ga-steel": ("steel", GA.format(equal=94)),
    "vgg-yarn-sgd": ("yarn", f"{VGG} {SGD} --set rotation=180"),
    "vgg-yarn-adam": ("yarn", f"{VGG},lstm,gru {ADAM} --set rotation=180"),
    "vgg-steel": ("steel", f"{VGG},lstm,gru {SGD}"),
}
SEEDS = 3


def rakelight(*arguments: object) -> None:
    print("rakelight", shlex.join(map(str, arguments)), flush=True)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-m", "rakelight", *map(str, arguments)], check=True, env=one_thread)


def data_arguments(name: str, data: Path, work: Path) -> list[object]:
    folder = work / name
    if name == "texture":
        return [data / "texture" / "relit"]
    if name == "steel":  # every fourth training photo, and every second test photo
        for role, step in (("train", 4), ("test", 2)):
            write_table(folder / f"{role}.csv", read_dataset(data / "steel/full" / f"1.{role}.csv")[::step])
    elif not (folder / "test.csv").exists():
        rakelight("samples", name, "--out", folder, *RENDERED[name].split())
    return [folder / "relit"] if name == "blocks" else [folder / "train.csv", "--test", folder / "test.csv"]


def print_convergence(piece: str, runs: list[dict]) -> None:
    curves = defaultdict(list)
    for run in runs:
        curves[run["method"]] += [epoch["validation_accuracy"] for epoch in run["history"]]
    for method, curve in sorted(curves.items()):
        if curve:
            print(f"{method}: validation accuracy, averaged over all epochs, {fmean(curve):.3f}")
    print(f"{piece}: {sum({run['train_cpu_seconds'] for run in runs}) / 60:.1f} core-minutes of training\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("pieces", nargs="*", metavar="PIECE", help=", ".join(PIECES))
    arguments = parser.parse_args()
    if unknown := set(arguments.pieces) - set(PIECES):
        parser.error(f"no such piece: {', '.join(unknown)}")
    for piece in arguments.pieces or PIECES:
        name, options = PIECES[piece]
        out = arguments.work / piece
        rakelight(
            "compare",
            *data_arguments(name, arguments.data, arguments.work),
            *options.split(),
            "--seeds",
            SEEDS,
            "--out",
            out,
        )
        print_convergence(piece, [json.loads(file.read_bytes()) for file in (out / "runs").glob("*.json")])


if __name__ == "__main__":
    main()
