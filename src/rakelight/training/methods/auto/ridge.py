"""Ridge regression that also says what it would answer for each part, had it never seen that part."""

from dataclasses import dataclass

import numpy as np

from rakelight.core.preprocessing import Floats
from rakelight.data.splits import Indices
from rakelight.training.familiarity import spread_of

_INTERCEPT = 10.0
"""A constant feature this large leaves the intercept all but unpenalised."""


@dataclass(frozen=True)
class Linear:
    weights: Floats
    bias: Floats
    held_outputs: Floats
    """For each row, the answer of a fit without that row's part."""
    loss: float
    """The mean error on the rows that were fitted."""


class Scaling:
    """Standardises features. `blocks` numbers each one's block: all count the same, but -1 is left out."""

    def __init__(self, features: Floats, weights: Floats, blocks: Indices) -> None:
        self.used = blocks >= 0
        features, blocks = features[:, self.used], blocks[self.used]
        self.centre = np.average(features, axis=0, weights=weights).astype(np.float32)
        self.spread = np.empty_like(self.centre)
        for block in range(blocks.max() + 1):
            self.spread[blocks == block] = spread_of(features[:, blocks == block]) * np.sqrt(blocks.max() + 1)

    def __call__(self, features: Floats) -> Floats:
        return (features[:, self.used] - self.centre) / self.spread

    def undone(self, slopes: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """The weights and bias that give the same answers from features as they come."""
        weights = np.zeros((len(self.used), slopes.shape[1]), np.float32)
        weights[self.used] = slopes / self.spread[:, None]
        return weights, intercept - self.centre @ weights[self.used]


class Ridge:
    """One decomposition serves every target and penalty; leaving a part out is then a small solve."""

    def __init__(
        self, features: Floats, groups: Indices, weights: Floats, blocks: Indices | None = None
    ) -> None:
        blocks = np.zeros(features.shape[1], np.int64) if blocks is None else blocks
        self.scaling = Scaling(features, weights, blocks)
        self.roots = np.sqrt(weights, dtype=np.float32)[:, None]
        self.rows = np.full((len(features), len(self.scaling.centre) + 1), _INTERCEPT, np.float32)
        self.rows[:, :-1] = self.scaling(features)
        self.rows *= self.roots
        wide = len(self.rows) <= self.rows.shape[1]
        gram = self.rows @ self.rows.T if wide else self.rows.T @ self.rows
        powers, vectors = np.linalg.eigh(gram.astype(np.float64))
        used = powers > 1e-4
        self.powers, vectors = powers[used].astype(np.float32), vectors[:, used].astype(np.float32)
        self.basis = vectors if wide else self.rows @ vectors / np.sqrt(self.powers)
        order = np.argsort(groups, kind="stable")
        self.parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)

    def fit(self, targets: Floats, penalty: float) -> Linear:
        mean = np.average(targets, axis=0, weights=np.square(self.roots[:, 0]))
        scaled = ((targets - mean) * self.roots).astype(np.float32)
        along, kept = self.basis.T @ scaled, self.powers / (self.powers + penalty)
        solution = self.rows.T @ (self.basis @ (along / (self.powers + penalty)[:, None]))
        errors = scaled - self.basis @ (along * kept[:, None])
        loss = float(np.square(errors).sum() / np.square(self.roots).sum())
        for rows in self.parts if len(self.parts) > 1 else ():
            leverage = (self.basis[rows] * kept) @ self.basis[rows].T
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - leverage, errors[rows])
        weights, bias = self.scaling.undone(solution[:-1], solution[-1] * _INTERCEPT + mean)
        return Linear(weights, bias, (scaled - errors) / self.roots + mean, loss)
