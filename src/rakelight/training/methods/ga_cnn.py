"""GA-CNN for small precision parts (Tao, Si and Wang), and the same network from a random start.

Photos have their edges restored by the partial-area method. A genetic algorithm evolves all the weights of a
small network. Its fittest individuals are trained further by gradient descent (unless `epochs` is 0), and
vote as an ensemble.
"""

from statistics import fmean
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from rakelight.core.errors import ConfigError
from rakelight.core.manifest import Epoch
from rakelight.core.preprocessing import Floats
from rakelight.training.evolution import Evolution, evolve
from rakelight.training.job import Fitted, Job
from rakelight.training.loop import Batch, Recipe, Side, cross_entropy, train
from rakelight.training.methods.common import Photos, load_photos, method
from rakelight.training.networks import Classifier, initialise, normalise_grey

_HIDDEN = 64
_PASSES_A_TRAINED_PHOTO = 3
"""A backward pass costs about two forward ones."""


class Cnn(Recipe):
    epochs: NonNegativeInt = 40
    size: Side = 64
    batch: Batch = 16
    optimiser: Literal["sgd", "adam"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    width: Annotated[int, Field(ge=1, le=64)] = 8
    """Convolution i has width × 2^(i−1) filters."""
    sharpen: Annotated[int, Field(ge=0, le=20)] = 1
    members: PositiveInt = 1


class GaCnn(Cnn, Evolution):
    members: PositiveInt = 3
    fitness_photos: PositiveInt = 96


def small_network(classes: int, size: int, width: int) -> Classifier:
    """Five 3 × 3 convolutions, four 2 × 2 max-pools, and two fully connected layers."""
    layers: list[nn.Module] = [normalise_grey()]
    channels = 1
    for index in range(5):
        pool = [nn.MaxPool2d(2)] if index < 4 else []
        layers += [nn.Conv2d(channels, width * 2**index, 3, padding=1), *pool, nn.ReLU()]
        channels = width * 2**index
    layers += [nn.Flatten(), nn.Linear(channels * (size // 16) ** 2, _HIDDEN), nn.ReLU()]
    body = nn.Sequential(*layers)
    initialise(body)
    return Classifier(body, _HIDDEN, classes)


class _Together(nn.ModuleList):
    def forward(self, photos: Tensor) -> Tensor:
        return torch.cat([body(photos) for body in self], 1)


def ensemble(members: list[Classifier]) -> Classifier:
    """One network whose scores are the mean of the members' scores."""
    heads = [member.head for member in members]
    joined = Classifier(
        _Together(member.body for member in members), _HIDDEN * len(heads), heads[0].out_features
    )
    weight, bias = (
        torch.cat([head.weight for head in heads], 1),
        torch.stack([head.bias for head in heads]).sum(0),
    )
    joined.head.load_state_dict({"weight": weight / len(heads), "bias": bias / len(heads)})
    return joined


def _genes(network: nn.Module) -> Floats:
    return parameters_to_vector(network.parameters()).detach().cpu().numpy()


def _express(genes: Floats, network: Classifier) -> Classifier:
    weights = list(network.parameters())
    for weight, values in zip(
        weights, torch.from_numpy(genes).split([w.numel() for w in weights]), strict=True
    ):
        weight.data.copy_(values.view_as(weight))
    return network


def _photos(job: Job, options: Cnn) -> Photos:
    return load_photos(job, options.size, grey=True, sharpen=options.sharpen)


def _descend(
    members: list[Classifier], photos: Photos, options: Cnn, passes: int = 0, **details: Any
) -> Fitted:
    curves = [
        train(member, photos.train, options, photos.held, description=f"Training network {number}, step")
        for number, member in enumerate(members, 1)
    ]
    history = [
        Epoch(**{name: value and fmean(getattr(one, name) for one in epoch) for name, value in epoch[0]})
        for epoch in zip(*curves, strict=True)
    ]
    passes += _PASSES_A_TRAINED_PHOTO * len(members) * options.epochs * len(photos.train)
    return photos.fitted(ensemble(members), history, details={"photo_passes": passes, **details})


@method(Cnn)
def cnn(job: Job, options: Cnn) -> Fitted:
    members = [small_network(len(job.labels), options.size, options.width) for _ in range(options.members)]
    return _descend(members, _photos(job, options), options)


@method(GaCnn)
def ga_cnn(job: Job, options: GaCnn) -> Fitted:
    if options.members > options.population:
        raise ConfigError(f"--set members: the population has only {options.population}")

    def random_network() -> Classifier:
        return small_network(len(job.labels), options.size, options.width)

    photos = _photos(job, options)
    # The same training photos judge every generation, so an elite individual keeps its fitness.
    inputs, classes = photos.train.batch(photos.train.shuffled(oversample=True)[: options.fitness_photos])
    network = random_network().to(job.device)
    spreads = np.concatenate(
        [np.full(w.numel(), max(w.std().item(), 0.02), np.float32) for w in network.parameters()]
    )

    def fitness(genes: Floats) -> float:
        with torch.no_grad():
            return -cross_entropy(_express(genes, network), inputs, classes)[0].item()

    start = [_genes(random_network()) for _ in range(options.population)]
    evolved = evolve(start, fitness, spreads, options, job.settings.seed)
    members = [_express(genes, random_network()) for genes in evolved.ranked[: options.members]]
    return _descend(
        members, photos, options, evolved.evaluations * len(inputs), best_fitness=evolved.best_fitness
    )
