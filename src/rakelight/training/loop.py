"""The one gradient-descent loop, which every published method trains through."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from rakelight.core.config import Section
from rakelight.core.errors import ConfigError
from rakelight.core.manifest import Epoch
from rakelight.core.preprocessing import Preprocessing
from rakelight.core.progress import track
from rakelight.data.splits import Indices
from rakelight.training.augmentation import augment
from rakelight.training.job import prepare_all

Side = Annotated[int, Field(ge=32, le=2048)]
Share = Annotated[float, Field(ge=0, le=0.5)]
Batch = Annotated[int, Field(ge=2)]
Degrees = Annotated[float, Field(ge=0, le=180)]

Objective: TypeAlias = Callable[[nn.Module, Tensor, Tensor], tuple[Tensor, Tensor]]
"""From the network, a batch and its classes to the loss and the class scores."""

_BATCH_WITHOUT_GRADIENTS = 32


class Recipe(Section):
    """How a network is trained. Each method's subclass holds its paper's values."""

    epochs: NonNegativeInt = 100
    size: Side = 224
    batch: Batch = 64
    optimiser: Literal["sgd", "adam"] = "sgd"
    learning_rate: PositiveFloat = 0.01
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    warm_up: NonNegativeInt = 0
    """Epochs over which the learning rate rises from nothing."""
    schedule: Literal["constant", "cosine"] = "constant"
    oversample: bool = False
    rotation: Degrees = 0
    shift: Share = 0
    crop: Share = 0


@dataclass(frozen=True)
class Examples:
    """Some rows of a data set, fetched a batch at a time."""

    fetch: Callable[[Indices], Tensor]
    rows: Indices
    targets: Indices
    """The class of every row that can be fetched."""
    device: torch.device

    @classmethod
    def of_photos(
        cls, photos: Sequence[Path], targets: Indices | None, steps: Preprocessing, device: torch.device
    ) -> Self:
        stack = prepare_all(photos, steps)

        def fetch(rows: Indices) -> Tensor:
            return torch.from_numpy(np.stack([steps.tensor(stack[row]) for row in rows]))

        return cls(
            fetch,
            np.arange(len(photos)),
            np.zeros(len(photos), np.int64) if targets is None else targets,
            device,
        )

    def only(self, rows: Indices) -> Self:
        return replace(self, rows=rows)

    def batch(self, rows: Indices) -> tuple[Tensor, Tensor]:
        return self.fetch(rows).to(self.device), torch.from_numpy(self.targets[rows]).to(self.device)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for start in range(0, len(self), _BATCH_WITHOUT_GRADIENTS):
            yield self.batch(self.rows[start : start + _BATCH_WITHOUT_GRADIENTS])

    def shuffled(self, oversample: bool = False) -> Indices:
        """An epoch's rows. Oversampling keeps their number, and draws every class equally often."""
        if not oversample:
            return self.rows[torch.randperm(len(self)).numpy()]
        classes = self.targets[self.rows]
        chances = torch.from_numpy(1 / np.bincount(classes)[classes])
        return self.rows[torch.multinomial(chances, len(self), replacement=True).numpy()]


def cross_entropy(network: nn.Module, inputs: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    scores = network(inputs)
    return functional.cross_entropy(scores, classes), scores


def assess(network: nn.Module, examples: Examples) -> tuple[float, float]:
    """The mean cross-entropy, and the accuracy."""
    network.eval()
    with torch.no_grad():
        scores = torch.cat([network(inputs) for inputs, _ in examples]).cpu()
    classes = torch.from_numpy(examples.targets[examples.rows])
    return functional.cross_entropy(scores, classes).item(), (
        scores.argmax(1) == classes
    ).float().mean().item()


def rate_at(progress: float, recipe: Recipe) -> float:
    """The learning rate once `progress` epochs are done."""
    warm_up = min(recipe.warm_up, recipe.epochs / 2)
    if progress < warm_up:
        return recipe.learning_rate * progress / warm_up
    cooled = (progress - warm_up) / (recipe.epochs - warm_up) if recipe.schedule == "cosine" else 0
    return recipe.learning_rate * (1 + math.cos(math.pi * cooled)) / 2


def train(
    network: nn.Module,
    examples: Examples,
    recipe: Recipe,
    validation: Examples | None = None,
    objective: Objective = cross_entropy,
    after_epoch: Callable[[], None] | None = None,
    description: str = "Training, step",
) -> list[Epoch]:
    """Train in place, and return the curve. `validation` is only watched: it never picks the weights."""
    network.to(examples.device)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    if recipe.optimiser == "adam":
        optimiser = torch.optim.Adam(weights, fused=True)
    else:
        optimiser = torch.optim.SGD(weights, momentum=recipe.momentum, fused=True)
    # Batches of nearly one size: a last batch of one photo has no variance or covariance.
    steps = max(1, min(math.ceil(len(examples) / recipe.batch), len(examples) // 2))
    history = []
    progress = track(range(recipe.epochs * steps), description)
    for epoch, numbers in groupby(progress, lambda number: number // steps):
        network.train()
        total, hits = 0.0, 0
        batches = np.array_split(examples.shuffled(recipe.oversample), steps)
        for number, rows in zip(numbers, batches, strict=True):
            optimiser.param_groups[0]["lr"] = rate_at((number + 0.5) / steps, recipe)
            inputs, classes = examples.batch(rows)
            loss, scores = objective(
                network, augment(inputs, recipe.rotation, recipe.shift, recipe.crop), classes
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item() * len(rows)
            hits += (scores.argmax(1) == classes).sum().item()
        checked = assess(network, validation) if validation else (None, None)
        if not math.isfinite(total + (checked[0] or 0)):
            raise ConfigError(
                f"Training diverged in epoch {epoch + 1}. "
                f"Try --set learning_rate={recipe.learning_rate / 10:g}"
            )
        history.append(
            Epoch(
                loss=total / len(examples),
                accuracy=hits / len(examples),
                validation_loss=checked[0],
                validation_accuracy=checked[1],
            )
        )
        if after_epoch:
            after_epoch()
    network.eval()
    return history
