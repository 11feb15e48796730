"""Deep CORAL for roughness grades under changed light (Su, Yi, Niu and Ou), and plain fine-tuning.

One network sees a labelled source batch and an unlabelled target batch. Its loss is the cross-entropy on the
source plus λ times the CORAL loss (Sun and Saenko, 2016) on the last layer's output.
"""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from rakelight.core.errors import ConfigError, DataError
from rakelight.data.dataset import folded, read_dataset
from rakelight.training.job import Fitted, Job
from rakelight.training.loop import Batch, Examples, Objective, Recipe, assess, cross_entropy, train
from rakelight.training.methods.common import Photos, load_photos, method, origin
from rakelight.training.networks import Classifier, timm_body, torchvision_body

_ALEXNET_SMALLEST = 63


class FineTuning(Recipe):
    backbone: str = "alexnet"
    weights: str | None = None
    optimiser: Literal["sgd", "adam"] = "adam"
    learning_rate: PositiveFloat = 1e-4
    batch: Batch = 32
    target_labels: Path | None = None
    """The paper's protocol: labelled photos under the new light, on which a checkpoint is chosen."""
    checkpoint: PositiveInt = 1
    """Which of the checkpoints to keep under that protocol, counting from the best."""


class Coral(FineTuning):
    coral_weight: NonNegativeFloat = 0.5


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """‖C_source − C_target‖²_F / (4d²) for two batches of d features."""
    return (torch.cov(source.T) - torch.cov(target.T)).square().sum() / (4 * source.shape[1] ** 2)


def coral_objective(target: Examples, weight: float) -> Objective:
    def objective(network: nn.Module, photos: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        unlabelled, _ = target.batch(target.shuffled()[: max(2, len(photos))])
        # One pass for both, so that a backbone's batch norm learns the statistics it will predict with.
        source, adapted = network(torch.cat([photos, unlabelled])).split([len(photos), len(unlabelled)])
        return functional.cross_entropy(source, classes) + weight * coral_loss(source, adapted), source

    return objective


@method(Coral)
def deep_coral(job: Job, options: Coral) -> Fitted:
    if len(job.unlabelled) < 2:
        raise DataError(
            "deep-coral needs target photos: give at least two, taken under the new light, with "
            "--adapt-to PHOTOS. They need no labels. To train without any, use --method alexnet."
        )

    def objective(photos: Photos) -> Objective:
        target = Examples.of_photos(job.unlabelled, None, photos.preprocessing, job.device)
        return coral_objective(target, options.coral_weight)

    return _fit(job, options, objective)


@method(FineTuning)
def alexnet(job: Job, options: FineTuning) -> Fitted:
    return _fit(job, options, lambda _: cross_entropy)


def _fit(job: Job, options: FineTuning, objective: Callable[[Photos], Objective]) -> Fitted:
    if not (is_alexnet := options.backbone == "alexnet"):
        body, features = timm_body(options.backbone, options.weights, options.size)
    elif options.size < _ALEXNET_SMALLEST:
        raise ConfigError(f"--set size: AlexNet needs at least {_ALEXNET_SMALLEST} pixels")
    else:
        body, features = torchvision_body("alexnet", options.weights)
    network = Classifier(body, features, len(job.labels))
    nn.init.normal_(network.head.weight, std=0.005)  # as Sun and Saenko start their new last layer
    photos = load_photos(job, options.size)
    best = _Checkpoints(network, job, photos, options) if options.target_labels else None
    history = train(
        network, photos.train, options, photos.held, objective(photos), best.offer if best else None
    )
    details = best.restore() if best else {}
    return photos.fitted(
        network, history, details=details, **origin(options.backbone, options.weights, is_alexnet)
    )


class _Checkpoints:
    """The epochs that do best on labelled target photos."""

    def __init__(self, network: nn.Module, job: Job, photos: Photos, options: FineTuning) -> None:
        assert options.target_labels is not None
        if options.checkpoint > options.epochs:
            raise ConfigError(
                f"--set checkpoint: {options.epochs} epochs give no checkpoint {options.checkpoint}"
            )
        samples = read_dataset(options.target_labels)
        places = {folded(label): place for place, label in enumerate(job.labels)}
        bands = job.settings.bands
        labels = [s.label or (bands.grade(s.value) if bands and s.value is not None else "") for s in samples]
        classes = np.array([places.get(folded(label), -1) for label in labels])
        if classes.min() < 0:
            raise DataError(
                f"{options.target_labels}: every photo needs one of the labels {', '.join(job.labels)}"
            )
        self.target = Examples.of_photos(
            [s.image for s in samples], classes, photos.preprocessing, job.device
        )
        self.network, self.rank = network, options.checkpoint
        self.accuracies: list[float] = []
        self.kept: list[tuple[float, int, dict[str, Tensor]]] = []

    def offer(self) -> None:
        self.accuracies.append(assess(self.network, self.target)[1])
        self.kept.append((self.accuracies[-1], len(self.accuracies), deepcopy(self.network.state_dict())))
        self.kept = sorted(self.kept, key=lambda checkpoint: checkpoint[:2], reverse=True)[: self.rank]

    def restore(self) -> dict[str, Any]:
        _, epoch, state = self.kept[-1]
        self.network.load_state_dict(state)
        return {"chosen_epoch": epoch, "target_accuracies": self.accuracies}
