"""The Deep CORAL paper's two baselines: hand-made texture features, and a support vector machine.

Features and machine are both torch modules, so they export and run like any other network.
"""

import math

import numpy as np
import torch
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import Tensor, nn

from rakelight.core.config import Section
from rakelight.core.preprocessing import Floats
from rakelight.data.splits import Indices, hold_out
from rakelight.training.job import Fitted, Job
from rakelight.training.loop import Side
from rakelight.training.methods.common import load_photos, method

_TINY = 1e-12
_COSTS = (1, 10, 100)


class Texture(Section):
    size: Side = 224


class Cooccurrence(nn.Module):
    """Haralick's contrast, homogeneity, energy, correlation and entropy of neighbours in four directions."""

    LEVELS = 16

    def forward(self, photos: Tensor) -> Tensor:
        levels = torch.arange(self.LEVELS, dtype=photos.dtype, device=photos.device)
        quantised = torch.floor((photos * 255 + 0.5) * (self.LEVELS / 256))
        has = (quantised == levels.view(1, -1, 1, 1)).to(photos.dtype)
        neighbours = (
            (has[..., :-1], has[..., 1:]),
            (has[..., :-1, :-1], has[..., 1:, 1:]),
            (has[..., :-1, :], has[..., 1:, :]),
            (has[..., :-1, 1:], has[..., 1:, :-1]),
        )
        counts = torch.stack([a.flatten(2) @ b.flatten(2).transpose(1, 2) for a, b in neighbours], 1)
        counts = counts + counts.transpose(2, 3)
        shares = counts / counts.sum((2, 3), keepdim=True)

        def expected(values: Tensor) -> Tensor:
            return (shares * values).sum((2, 3), keepdim=True)

        gaps = (levels[:, None] - levels) ** 2
        contrast, variance = expected(gaps), expected((levels - expected(levels)) ** 2)
        correlation = 1 - contrast / (2 * variance + _TINY)
        entropy = -expected(torch.log(shares + _TINY))
        return torch.cat(
            [contrast, expected(1 / (1 + gaps)), expected(shares), correlation, entropy], 1
        ).flatten(1)


class Spectrum(nn.Module):
    """Tsai's five features of the power spectrum: the major peak's frequency, the largest principal
    component, the mean power, the share of power at the centre, and the ratio of major to minor axis."""

    def __init__(self, size: int) -> None:
        super().__init__()
        steps = torch.arange(size, dtype=torch.float64)
        phases = 2 * math.pi * torch.outer(steps, steps) / size
        down, across = torch.meshgrid(*[torch.fft.fftfreq(size)] * 2, indexing="ij")
        self.register_buffer("cos", (phases.cos() / size).float())
        self.register_buffer("sin", (phases.sin() / size).float())
        self.register_buffer("radii", torch.hypot(across, down).flatten())
        self.register_buffer("moments", torch.stack([across**2, down**2, across * down], 2).flatten(0, 1))

    def forward(self, photos: Tensor) -> Tensor:
        mean = photos.mean((2, 3))
        varying = photos[:, 0] - mean[..., None]
        even, odd = self.cos @ varying, self.sin @ varying
        power = ((even @ self.cos - odd @ self.sin) ** 2 + (even @ self.sin + odd @ self.cos) ** 2).flatten(1)
        total = power.sum(1, keepdim=True)
        across, down, mixed = (power @ self.moments / (total + _TINY)).split(1, 1)
        middle, spread = (across + down) / 2, torch.sqrt(((across - down) / 2) ** 2 + mixed**2)
        major, minor = middle + spread, (middle - spread).clamp(min=1e-6)
        peak = self.radii[power.argmax(1, keepdim=True)]
        return torch.cat(
            [peak, major, total, mean**2 / (mean**2 + total + _TINY), torch.sqrt(major / minor)], 1
        )


class Machine(nn.Module):
    """The standardised statistics, followed by one Gaussian-kernel decision value a class."""

    def __init__(self, statistics: nn.Module, scaler: StandardScaler, machines: list[SVC]) -> None:
        super().__init__()
        self.statistics, self.gamma = statistics, 1 / len(scaler.mean_)
        rows = np.concatenate([machine.support_ for machine in machines])
        rows, first = np.unique(rows, return_index=True)
        duals = np.zeros((len(rows), len(machines)))
        for column, machine in enumerate(machines):
            duals[np.searchsorted(rows, machine.support_), column] = machine.dual_coef_[0]
        offsets = np.array([machine.intercept_[0] for machine in machines])
        if len(machines) == 1:  # two classes share one machine
            duals, offsets = duals * [-1, 1], offsets * [-1, 1]
        vectors = np.concatenate([machine.support_vectors_ for machine in machines])[first]
        arrays = {
            "mean": scaler.mean_,
            "scale": scaler.scale_,
            "vectors": vectors,
            "duals": duals,
            "offsets": offsets,
        }
        for name, array in arrays.items():
            self.register_parameter(name, nn.Parameter(torch.tensor(array).float(), requires_grad=False))

    def forward(self, photos: Tensor) -> Tensor:
        standard = (self.statistics(photos) - self.mean) / self.scale
        kernel = torch.exp(-self.gamma * ((standard[:, None] - self.vectors) ** 2).sum(2))
        return torch.cat([standard, kernel @ self.duals + self.offsets], 1)


def fit_machine(standard: Floats, classes: Indices, cost: float) -> OneVsRestClassifier:
    return OneVsRestClassifier(SVC(C=cost, gamma="auto", class_weight="balanced")).fit(standard, classes)


def _fit(job: Job, size: int, statistics: nn.Module) -> Fitted:
    photos = load_photos(job, size, grey=True)
    statistics.to(job.device)
    values = torch.cat([statistics(batch) for batch, _ in photos.train]).cpu().numpy()
    scaler = StandardScaler().fit(values)
    standard, classes = scaler.transform(values), job.targets[photos.train.rows]
    fit, check = hold_out(job.groups[photos.train.rows], classes, 0.25, job.settings.seed)

    def accuracy(cost: float) -> float:
        return fit_machine(standard[fit], classes[fit], cost).score(standard[check], classes[check])

    cost = max(_COSTS, key=accuracy) if len(check) else _COSTS[1]
    network = Machine(statistics, scaler, fit_machine(standard, classes, cost).estimators_)
    count = len(job.labels)
    decisions = np.eye(values.shape[1] + count, count, -values.shape[1], np.float32)
    bias = np.zeros(count, np.float32)
    return Fitted(network, photos.preprocessing, decisions, bias, photos.held.rows, details={"cost": cost})


@method(Texture)
def glcm_svm(job: Job, options: Texture) -> Fitted:
    return _fit(job, options.size, Cooccurrence())


@method(Texture)
def fourier_svm(job: Job, options: Texture) -> Fitted:
    return _fit(job, options.size, Spectrum(options.size))
