"""Distilling a pretrained layer into a smaller one in closed form, from unlabelled photos."""

import torch
from torch import Tensor, nn

_PLACES = 8192
_RIDGE = 0.05


def _rows(maps: Tensor, places: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2)[places]


def importance(activated: Tensor, norm: nn.BatchNorm2d, following: nn.Conv2d) -> Tensor:
    """A matrix M for which ‖eM‖² is what an error e costs after `norm`, a ReLU and the `following` layer."""
    passing = (_rows(activated, torch.randperm(activated[:, 0].numel())[:_PLACES]) > 0).float()
    passing *= norm.weight / torch.sqrt(norm.running_var + norm.eps)
    filters = following.weight.transpose(0, 1).flatten(1)
    cost = ((passing.T @ passing) * (filters @ filters.T)).double()
    cost.diagonal().add_(1e-3 * cost.diagonal().mean() + 1e-12)
    return torch.linalg.cholesky(cost)


def low_rank_fit(
    given: Tensor, wanted: Tensor, prior: Tensor, metric: Tensor, k: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Two 1 × 1 convolutions that turn the maps `given` into the maps `wanted`, as nearly as `metric` asks.

    The first squeezes all but the last k channels into k; the second reads those and the last k, and has a
    bias. This is reduced-rank ridge regression, drawn towards the full matrix `prior` where photos are few.
    """
    places = torch.randperm(given[:, 0].numel())[:_PLACES]
    x, y = _rows(given, places), _rows(wanted, places)
    x_mean, y_mean = x.mean(0), y.mean(0)
    x, y = x - x_mean, y - y_mean
    gram = (x.T @ x).double()
    ridge = _RIDGE * gram.diagonal().mean() + 1e-6
    gram.diagonal().add_(ridge)
    full = torch.linalg.solve(gram, (x.T @ y).double() + ridge * prior.T.double())

    # What the last k channels can explain of the others costs no rank, so it is set aside first.
    explained = torch.linalg.solve(gram[-k:, -k:], gram[-k:, :-k])
    remaining = gram[:-k, :-k] - gram[:-k, -k:] @ explained
    weighted = full[:-k] @ metric
    directions = torch.linalg.eigh(weighted.T @ remaining @ weighted).eigenvectors[:, -k:]
    squeeze, spread = weighted @ directions, torch.linalg.solve(metric.T, directions).T
    last = full[-k:] + explained @ (full[:-k] - squeeze @ spread)
    bias = y_mean - x_mean.double() @ torch.cat([squeeze @ spread, last])
    return squeeze.T.float(), torch.cat([spread, last]).T.float(), bias.float()
