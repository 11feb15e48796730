"""CBAM-VMFC for yarn packages (Yu and Li), and its three ablations.

VGG-11's convolutions on one grey channel; then attention (CBAM: Woo and others, 2018) or none; then either
VGG's own three fully connected layers or the paper's two.
"""

from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from rakelight.core.errors import ConfigError
from rakelight.training.job import Fitted, Job
from rakelight.training.loop import Degrees, Recipe, train
from rakelight.training.methods.common import Method, load_photos, origin
from rakelight.training.networks import Classifier, Regrid, initialise, normalise_grey, torchvision_network

_STAGES = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_GRID = 7


class YarnRecipe(Recipe):
    optimiser: Literal["sgd", "adam"] = "sgd"
    learning_rate: PositiveFloat = 1.5625e-3
    warm_up: NonNegativeInt = 10
    oversample: bool = True
    rotation: Degrees = 15


class Vgg(YarnRecipe):
    weights: str | None = None
    width: Annotated[float, Field(ge=1 / 32, le=1)] = 1
    """Scales the filters, and the 4,096 units of VGG's own head."""


class Cbam(nn.Module):
    """Channel attention, then spatial attention; the block's input is added to its output."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.shared = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def attend(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The block's output, and its spatial attention."""
        by_channel = torch.sigmoid(self.shared(maps.mean((2, 3))) + self.shared(maps.amax((2, 3))))
        refined = maps * by_channel[..., None, None]
        by_place = torch.sigmoid(self.spatial(torch.stack([refined.mean(1), refined.amax(1)], 1)))
        return maps + refined * by_place, by_place

    def forward(self, maps: Tensor) -> Tensor:
        return self.attend(maps)[0]


class VggNetwork(Classifier):
    def __init__(
        self, classes: int, attention: bool, new_head: bool, size: int = 224, width: float = 1
    ) -> None:
        convolutions: list[nn.Module] = []
        channels = 1
        for stage in _STAGES:
            for filters in (round(count * width) for count in stage):
                convolutions += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU(inplace=True)]
                channels = filters
            convolutions.append(nn.MaxPool2d(2))
        grid = min(_GRID, size // 32)
        dense: list[nn.Module] = [Regrid(grid), nn.Flatten()]
        features = channels * grid**2
        for units in [256] if new_head else [round(4096 * width)] * 2:
            dense += [nn.Linear(features, units), nn.ReLU(inplace=True), nn.Dropout(0.5)]
            features = units
        body = nn.ModuleDict({"convolutions": nn.Sequential(*convolutions), "dense": nn.Sequential(*dense)})
        initialise(body)
        stages = (
            normalise_grey(),
            body["convolutions"],
            Cbam(channels) if attention else nn.Identity(),
            body["dense"],
        )
        super().__init__(nn.Sequential(*stages), features, classes)
        nn.init.normal_(self.head.weight, std=0.01)

    def take(self, vgg11: nn.Module) -> None:
        """Copy the ImageNet layers that fit. Summing the first filters over colour suits them to grey."""
        _, convolutions, _, dense = self.body
        state = vgg11.features.state_dict()
        convolutions.load_state_dict(state | {"0.weight": state["0.weight"].sum(1, keepdim=True)})
        for ours, theirs in zip(dense[2::3], vgg11.classifier[::3], strict=False):
            if ours.weight.shape != theirs.weight.shape:
                break
            ours.load_state_dict(theirs.state_dict())

    def for_export(self) -> nn.Module:
        return _WithAttention(*self.body) if isinstance(self.body[2], Cbam) else self.body


class _WithAttention(nn.Module):
    def __init__(self, normalise: nn.Module, convolutions: nn.Module, cbam: Cbam, dense: nn.Module) -> None:
        super().__init__()
        self.trunk, self.cbam, self.dense = nn.Sequential(normalise, convolutions), cbam, dense

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        attended, attention = self.cbam.attend(self.trunk(photos))
        return self.dense(attended), attention


def _variant(attention: bool, new_head: bool) -> Method[Vgg]:
    def fit(job: Job, options: Vgg) -> Fitted:
        pretrained = options.weights != "none"
        if pretrained and options.width != 1:
            raise ConfigError("--set width: no ImageNet weights fit a narrower VGG. Add --weights none.")
        imagenet = torchvision_network("vgg11", options.weights) if pretrained else None
        network = VggNetwork(len(job.labels), attention, new_head, options.size, options.width)
        if imagenet is not None:
            network.take(imagenet)
            del imagenet
        photos = load_photos(job, options.size, grey=True)
        history = train(network, photos.train, options, photos.held)
        return photos.fitted(network, history, **origin("vgg11", options.weights, torchvision=True))

    return Method(fit, Vgg)


vgg11 = _variant(attention=False, new_head=False)
vmfc = _variant(attention=False, new_head=True)
cbam_vgg = _variant(attention=True, new_head=False)
cbam_vmfc = _variant(attention=True, new_head=True)
