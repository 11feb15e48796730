"""The peer for accuracy and training time: ResNet-18 fine-tuned whole.

    python benchmarks/peers/resnet.py TRAIN.csv TEST.csv

Prints one JSON object: the answer for each test photo, and the training time.
It imports nothing from rakelight, so it runs in any environment with torch, timm and OpenCV.
"""

import csv
import json
import math
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torch.nn import functional

BATCH = 16
EPOCHS = 10
LEAST_SAMPLES = 1200
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(1, 3, 1, 1)
STD = torch.tensor([0.229, 0.224, 0.225]).view(1, 3, 1, 1)


def read(table: Path) -> tuple[list[dict[str, str]], torch.Tensor]:
    """The table's rows, and its photos at 224 px (768 x 128 for strips)."""
    with table.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    photos = [cv2.imread(str(table.parent / row["image"]), cv2.IMREAD_COLOR_RGB) for row in rows]
    strips = np.median([photo.shape[1] / photo.shape[0] for photo in photos]) > 4
    size = (768, 128) if strips else (224, 224)
    resized = np.stack([cv2.resize(photo, size, interpolation=cv2.INTER_AREA) for photo in photos])
    return rows, torch.from_numpy(resized).permute(0, 3, 1, 2)


def augment(batch: torch.Tensor) -> torch.Tensor:
    """Flips, and brightness changed by up to 30 %."""
    for axis in (2, 3):
        batch = torch.where(torch.rand(len(batch), 1, 1, 1) < 0.5, batch.flip(axis), batch)
    return (batch * torch.empty(len(batch), 1, 1, 1).uniform_(0.7, 1.3)).clamp(0, 1)


def main(train: Path, test: Path) -> None:
    torch.manual_seed(0)
    wall, cpu = time.perf_counter(), time.process_time()
    rows, photos = read(train)
    labels = sorted({row["label"] for row in rows}) if "label" in rows[0] else []
    if labels:
        targets = torch.tensor([labels.index(row["label"]) for row in rows])
        weights = 1 / torch.bincount(targets)[targets]
    else:
        values = torch.tensor([[float(row["value"])] for row in rows])
        targets = (values - values.mean()) / values.std()
        weights = torch.ones(len(rows))
    loss = functional.cross_entropy if labels else functional.smooth_l1_loss
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(labels) or 1)
    network.to(memory_format=torch.channels_last)
    steps = math.ceil(max(EPOCHS * len(rows), LEAST_SAMPLES) / BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=steps)
    for _ in range(steps):
        chosen = torch.multinomial(weights, BATCH, replacement=True)
        optimiser.zero_grad()
        loss(network((augment(photos[chosen] / 255) - MEAN) / STD), targets[chosen]).backward()
        optimiser.step()
        schedule.step()
    times = {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}

    network.eval()
    with torch.no_grad():
        outputs = torch.cat([network((part / 255 - MEAN) / STD) for part in read(test)[1].split(BATCH)])
    if labels:
        answers = [labels[index] for index in outputs.argmax(1)]
    else:
        answers = (outputs[:, 0] * values.std() + values.mean()).tolist()
    print(json.dumps({"answers": answers, **times}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
