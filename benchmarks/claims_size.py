"""Weights, FLOPs and latency of the papers' networks at their full size: 224 × 224, four classes.

    python benchmarks/claims_size.py [NAME ...]

None of these depends on what the weights are, so the networks start at random. Latency is the exported
network alone on one thread, in CPU time. The networks take turns, so that a busy machine slows them alike.
"""

import sys
import time
from statistics import median

import numpy as np
import timm
import torch

from rakelight.core.preprocessing import Preprocessing
from rakelight.runtime.network import Network
from rakelight.training.export import export
from rakelight.training.methods.cbam_vmfc import VggNetwork
from rakelight.training.methods.common import count_flops
from rakelight.training.methods.lite_densenet import lighten
from rakelight.training.networks import Classifier, timm_body, torchvision_body

NETWORKS = {
    "lite-densenet": lambda: Classifier(lighten(timm.create_model("densenet121")), 1024, 4),
    "densenet121": lambda: Classifier(*timm_body("densenet121", "none", 224), 4),
    "resnet50": lambda: Classifier(*timm_body("resnet50", "none", 224), 4),
    "vgg19": lambda: Classifier(*torchvision_body("vgg19", "none"), 4),
    "vgg11": lambda: VggNetwork(4, attention=False, new_head=False),
    "cbam-vmfc": lambda: VggNetwork(4, attention=True, new_head=True),
}
ROUNDS = 15


def main() -> None:
    torch.set_num_threads(1)
    facts, sessions = {}, {}
    for name in sys.argv[1:] or NETWORKS:
        classifier = NETWORKS[name]().eval()
        for weight in classifier.state_dict().values():  # or the exporter merges the layers that start equal
            if weight.ndim == 1:
                weight += torch.rand_like(weight) / 100
        network = classifier.for_export()
        onnx = export(network, Preprocessing(size=(224, 224), channels=1))
        weights = sum(weight.numel() for weight in classifier.parameters())
        facts[name] = (
            f"{weights / 1e6:.2f} | {count_flops(network, 1, 224) / 1e9:.2f} | {len(onnx) / 1e6:.0f}"
        )
        sessions[name] = Network(onnx, threads=1)
    photo = np.random.default_rng(0).random((1, 224, 224), np.float32)
    times = {name: [] for name in sessions}
    for _ in range(1 + ROUNDS):
        for name, session in sessions.items():
            start = time.thread_time()
            session(photo)
            times[name].append(time.thread_time() - start)
    print("| network | weights, millions | GFLOPs | MB | ms a photo |\n| --- | --- | --- | --- | --- |")
    for name, row in facts.items():
        print(f"| `{name}` | {row} | {1000 * median(times[name][1:]):.0f} |")


if __name__ == "__main__":
    main()
