"""The lightweight DenseNet for gears (Zhao, Lei, Wang and Qi), and its three rivals.

In a dense block, all earlier outputs pass through a 1 × 1 convolution with k filters, and that is joined to
the newest output, so every layer reads 2k channels. ImageNet's DenseNet-121 is distilled into it, and it is
then frozen: only the classifier is trained, on shifted, turned and cropped copies of the photos.
"""

from copy import deepcopy
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from rakelight.core.manifest import Epoch
from rakelight.core.progress import track
from rakelight.training.augmentation import augment
from rakelight.training.backbones import pretrained
from rakelight.training.distillation import importance, low_rank_fit
from rakelight.training.job import Fitted, Job, scratch_array
from rakelight.training.loop import Degrees, Examples, Recipe, Share, train
from rakelight.training.methods.common import Method, Photos, load_photos, method, origin
from rakelight.training.networks import Classifier, Normalise, Pooled, timm_body, torchvision_body

_TEACHER = "densenet121.tv_in1k"
_PIXELS_TO_FIT_ON = 48 * 224**2


class Transfer(Recipe):
    weights: str | None = None
    rotation: Degrees = 20
    shift: Share = 0.06
    crop: Share = 0.1
    copies: Annotated[int, Field(ge=0, le=100)] = 3
    """Augmented copies of each training photo."""


def _norm_and_relu(norm: nn.BatchNorm2d, channels: slice = slice(None)) -> nn.Sequential:
    """A copy of some channels of one of timm's fused norm-and-ReLU layers."""
    state = {name: value[channels] if value.ndim else value for name, value in norm.state_dict().items()}
    part = nn.BatchNorm2d(len(state["weight"]), norm.eps)
    part.load_state_dict(state)
    return nn.Sequential(part, nn.ReLU(inplace=True))


class LiteLayer(nn.Module):
    """A dense layer whose bottleneck reads 2k channels. All that keeps its shape is copied from `dense`."""

    def __init__(self, dense: nn.Module) -> None:
        super().__init__()
        k = dense.conv2.out_channels
        self.earlier, self.newest = (
            _norm_and_relu(dense.norm1, slice(-k)),
            _norm_and_relu(dense.norm1, slice(-k, None)),
        )
        self.reuse = nn.Conv2d(dense.conv1.in_channels - k, k, 1, bias=False)
        self.bottleneck = nn.Conv2d(2 * k, dense.conv1.out_channels, 1)
        self.grow = nn.Sequential(_norm_and_relu(dense.norm2), deepcopy(dense.conv2))

    def forward(self, earlier: Tensor, newest: Tensor) -> Tensor:
        return self.grow(
            self.bottleneck(torch.cat([self.reuse(self.earlier(earlier)), self.newest(newest)], 1))
        )


class LiteBlock(nn.ModuleList):
    """The last k channels of a block's input count as the newest output; its own output holds everything."""

    def forward(self, maps: Tensor) -> Tensor:
        k = self[0].reuse.out_channels
        earlier, newest = maps[:, :-k], maps[:, -k:]
        for layer in self:
            earlier, newest = torch.cat([earlier, newest], 1), layer(earlier, newest)
        return torch.cat([earlier, newest], 1)


def lighten(densenet: nn.Module) -> Pooled:
    """The lite network with a timm DenseNet's shape. Its reuse and bottleneck convolutions are random."""
    stages = [
        LiteBlock(map(LiteLayer, stage.values())) if isinstance(stage, nn.ModuleDict) else deepcopy(stage)
        for stage in densenet.features
    ]
    return Pooled(Normalise(), *stages).eval()


def transfer(densenet: nn.Module, lite: Pooled, photos: Tensor) -> None:
    """Fit each reuse and bottleneck pair, first to last, to give what the DenseNet's own bottleneck gives.

    The pair is a matrix of rank k on the earlier channels, so the fit has a closed form. Each layer is fitted
    on the lite network's own maps, and thereby makes up for the errors of those before it.
    """
    theirs = ours = lite.trunk[0](photos)
    for taught, stage in zip(densenet.features, track(lite.trunk[1:], "Transferring, stage"), strict=True):
        if not isinstance(stage, LiteBlock):
            theirs, ours = taught(theirs), stage(ours)
            continue
        for dense, layer in zip(taught.values(), stage, strict=True):
            k = layer.reuse.out_channels
            wanted = dense.conv1(dense.norm1(theirs))
            activated = dense.norm2(wanted)
            prior, metric = dense.conv1.weight.flatten(1), importance(activated, dense.norm2, dense.conv2)
            reuse, bottleneck, bias = low_rank_fit(dense.norm1(ours), wanted, prior, metric, k)
            layer.reuse.weight.copy_(reuse[..., None, None])
            layer.bottleneck.load_state_dict({"weight": bottleneck[..., None, None], "bias": bias})
            theirs = torch.cat([theirs, dense.conv2(activated)], 1)
            ours = torch.cat([ours, layer(ours[:, :-k], ours[:, -k:])], 1)


@method(Transfer)
def lite_densenet(job: Job, options: Transfer) -> Fitted:
    densenet = pretrained(_TEACHER, options.weights, num_classes=0).eval().to(job.device)
    lite = lighten(densenet).to(job.device)
    photos = load_photos(job, options.size)
    if options.weights != "none":
        count = int(np.clip(_PIXELS_TO_FIT_ON // options.size**2, 2, min(256, 4 * len(photos.train))))
        inputs, _ = photos.train.batch(np.resize(photos.train.shuffled(oversample=True), count))
        with torch.no_grad():
            transfer(densenet, lite, augment(inputs, options.rotation, options.shift, options.crop))
    return _classify(
        job, photos, lite, densenet.num_features, options, origin(_TEACHER, options.weights, False)
    )


def _rival(name: str, torchvision: bool = False) -> Method[Transfer]:
    def fit(job: Job, options: Transfer) -> Fitted:
        body, features = (
            torchvision_body(name, options.weights)
            if torchvision
            else timm_body(name, options.weights, options.size)
        )
        photos = load_photos(job, options.size)
        return _classify(job, photos, body, features, options, origin(name, options.weights, torchvision))

    return Method(fit, Transfer)


densenet121 = _rival(_TEACHER)
resnet50 = _rival("resnet50.a1_in1k")
vgg19 = _rival("vgg19", torchvision=True)


def _classify(
    job: Job, photos: Photos, body: nn.Module, features: int, options: Transfer, source: dict[str, str | None]
) -> Fitted:
    network = Classifier(body, features, len(job.labels)).to(job.device)
    if options.weights == "none":  # random features are not worth freezing
        return photos.fitted(network, train(network, photos.train, options, photos.held))
    return photos.fitted(network, _train_head(network, photos, options), **source)


def _train_head(network: Classifier, photos: Photos, options: Transfer) -> list[Epoch]:
    """The body is frozen, so each photo and copy passes through it only once."""
    sets = [photos.held] + [photos.train] * (1 + options.copies)
    targets = photos.train.targets[np.concatenate([examples.rows for examples in sets])]
    stored = scratch_array((len(targets), network.head.in_features), np.float32)
    batches = ((inputs, number > 1) for number, examples in enumerate(sets) for inputs, _ in examples)
    done = 0
    network.eval()
    with torch.no_grad():
        for inputs, copied in track(batches, "Computing features, batch"):
            shown = augment(inputs, options.rotation, options.shift, options.crop) if copied else inputs
            stored[done : done + len(inputs)] = network.body(shown).cpu().numpy()
            done += len(inputs)

    # One learning rate suits every network once its features are centred and of one overall size.
    held = len(photos.held)
    originals = stored[held : held + len(photos.train)]
    mean, scale = np.array(originals.mean(0)), float(np.sqrt(originals.var(0).mean())) + 1e-6
    rows = np.arange(len(targets))
    examples = Examples(
        lambda batch: torch.from_numpy((stored[batch] - mean) / scale), rows, targets, photos.train.device
    )
    head = network.head
    plain = options.model_copy(update={"rotation": 0, "shift": 0, "crop": 0})
    history = train(head, examples.only(rows[held:]), plain, examples.only(rows[:held]))
    with torch.no_grad():
        head.weight /= scale
        head.bias -= head.weight @ torch.from_numpy(mean).to(head.weight.device)
    return history
