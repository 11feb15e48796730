"""The parts that the published methods' networks share, and torchvision's pretrained weights."""

import sys
from contextlib import redirect_stdout
from http.client import HTTPException
from pathlib import Path
from pickle import UnpicklingError

import timm
import torch
from torch import Tensor, nn

from rakelight.core.errors import ConfigError
from rakelight.training.backbones import pretrained

TORCHVISION_LICENCE = "torchvision's ImageNet weights (code: BSD-3-Clause; ImageNet's own terms may apply)"


class Normalise(nn.Module):
    """From photos between 0 and 1 to what a network was pretrained on. Grey is spread over its channels."""

    def __init__(
        self,
        mean: tuple[float, ...] = (0.485, 0.456, 0.406),
        deviation: tuple[float, ...] = (0.229, 0.224, 0.225),
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation).view(1, -1, 1, 1))

    def forward(self, photos: Tensor) -> Tensor:
        normalised = (photos - self.mean) / self.deviation
        # Convolutions train faster with the channels last; ONNX Runtime chooses its own layout.
        return normalised if torch.jit.is_tracing() else normalised.to(memory_format=torch.channels_last)


def normalise_grey() -> Normalise:
    return Normalise((0.449,), (0.226,))


class Classifier(nn.Module):
    """A body that gives features, and the last layer, which a model keeps apart."""

    def __init__(self, body: nn.Module, features: int, classes: int) -> None:
        super().__init__()
        self.body = body
        self.head = nn.Linear(features, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.body(inputs))

    def for_export(self) -> nn.Module:
        """The body, with class activation maps (Zhou and others, 2016) where its features are means."""
        return _WithMaps(self.body, self.head) if isinstance(self.body, Pooled) else self.body


class Pooled(nn.Module):
    """Features that are the means of a trunk's maps."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*layers)

    def forward(self, photos: Tensor) -> Tensor:
        return self.trunk(photos).mean((2, 3))


class _WithMaps(nn.Module):
    def __init__(self, body: Pooled, head: nn.Linear) -> None:
        super().__init__()
        self.trunk, self.head = body.trunk, head

    def forward(self, photos: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.trunk(photos)
        return maps.mean((2, 3)), nn.functional.conv2d(
            maps, self.head.weight[..., None, None], self.head.bias
        )


class _Trunk(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, photos: Tensor) -> Tensor:
        return self.network.forward_features(photos)


def timm_body(name: str, weights: str | None, size: int) -> tuple[nn.Module, int]:
    """Any timm network without its last layer, and the number of its features."""
    architecture = name.removeprefix("timm/").partition(".")[0]
    known = timm.get_pretrained_cfg(architecture)
    sized = {"img_size": size} if known and known.fixed_input_size else {}
    network = pretrained(name, weights, num_classes=0, **sized).eval()
    normalise = Normalise(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    probe = torch.rand(1, 3, size, size)
    try:
        with torch.no_grad():
            maps = network.forward_features(probe)
            features = network.forward_head(maps)
    except (RuntimeError, AssertionError) as error:
        raise ConfigError(f"--set size: {name} cannot take photos of {size} pixels ({error})") from None
    if (
        maps.ndim == 4
        and maps.shape[1] == features.shape[1]
        and torch.allclose(maps.mean((2, 3)), features, 1e-3, 1e-5)
    ):
        return Pooled(normalise, _Trunk(network)), features.shape[1]
    return nn.Sequential(normalise, network), features.shape[1]


def initialise(network: nn.Module) -> None:
    """He's random start, which keeps the signal's size through a deep network without batch norm."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def torchvision_network(name: str, weights: str | None) -> nn.Module:
    """AlexNet or a VGG. `weights` is None to download ImageNet's, a file of them, or `none`."""
    from torchvision import models

    if weights == "none":
        return models.get_model(name)
    if weights is None:
        source = models.get_model_weights(name).IMAGENET1K_V1
        try:
            with redirect_stdout(sys.stderr):  # torch announces the download on stdout
                state = source.get_state_dict(progress=False, check_hash=True, weights_only=True)
        except (OSError, HTTPException, RuntimeError) as error:
            raise ConfigError(
                f"Could not download the ImageNet weights of {name} ({error}). Fetch {source.url} on another "
                "PC and give it as --weights FILE, or start from scratch with --weights none."
            ) from None
    elif not Path(weights).is_file():
        raise ConfigError(f"--weights: there is no file {weights}")
    with torch.device("meta"):
        network = models.get_model(name)
    try:
        if weights is not None:
            state = torch.load(weights, map_location="cpu", weights_only=True)
        network.load_state_dict(state, assign=True)
    except (RuntimeError, UnpicklingError, EOFError, TypeError, ValueError, KeyError, IndexError):
        raise ConfigError(f"--weights: {weights} does not hold torchvision's weights of {name}") from None
    return network.float()


def torchvision_body(name: str, weights: str | None) -> tuple[nn.Module, int]:
    """AlexNet or a VGG without its last layer, and the number of its features."""
    network = torchvision_network(name, weights)
    *hidden, last = network.classifier
    return nn.Sequential(
        Normalise(), network.features, Regrid(network.avgpool.output_size[0]), nn.Flatten(), *hidden
    ), last.in_features


class Regrid(nn.Module):
    """Adaptive average pooling to `side` × `side`, as two matrix products, which export at any input size."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        given = int(maps.shape[-1])
        if given == self.side:
            return maps
        spans = [range(i * given // self.side, -(-(i + 1) * given // self.side)) for i in range(self.side)]
        means = torch.tensor(
            [[(j in span) / len(span) for j in range(given)] for span in spans], device=maps.device
        )
        return means @ maps @ means.T
