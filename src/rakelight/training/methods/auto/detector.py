"""A small network that scores each cell for flaws, and how it is taught without masks.

It learns that every cell of a good photo is sound, dwelling on those it finds hardest; that synthetic flaws
are flaws; and that some cell of each defective photo is one (multiple-instance learning). The synthetic
flaws come first, so that the search for the real ones starts in the right places.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rakelight.core.images import Pixels
from rakelight.data.splits import Indices
from rakelight.training.calibration import balancing
from rakelight.training.methods.auto.flaws import SHAPES

ROUNDS = 4
_HIDDEN = 96
"""Synthetic flaws alone are learnt as well with half as many units."""
_DROPOUT = 0.2
_WITNESSES = 3
"""A flaw must show in this many cells."""
_HARD_CELLS = 8
_CANDIDATES = 12
_MOST_BAGS_A_ROUND = 1500


@dataclass(frozen=True)
class Painted:
    """Cells from windows of good photos with synthetic flaws. Each comes with its photo's index."""

    flawed: Tensor
    """Flaws × a few cells × channels."""
    shapes: Tensor
    flawed_photos: Indices
    sound: Tensor
    """Windows × a few cells × channels, from well away from any flaw."""
    sound_photos: Indices


@dataclass(frozen=True)
class Bags:
    """For each view of each photo, the cells most likely to matter."""

    cells: Pixels
    """Views × cells × channels, in half precision, on disk."""
    filled: Pixels
    """Which places of a bag hold a cell."""
    suspect: Pixels
    """Which cells may show the defect: those under its mask, or all."""
    photos: Indices

    def load(self, rows: Indices) -> Tensor:
        return torch.from_numpy(self.cells[rows]).float()


class Detector(nn.Module):
    """From standardised cells to the log-odds of a flaw, then a logit for each shape of synthetic flaw."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(channels, hidden)
        self.out = nn.Linear(hidden, 1 + len(SHAPES))

    def forward(self, cells: Tensor) -> Tensor:
        return self.out(self.hidden(cells).relu())


def _worst_cells(detector: Detector, bags: Bags, rows: Indices, count: int) -> Tensor:
    chosen = []
    for chunk in np.array_split(rows, -(-len(rows) // 16)):
        cells = bags.load(chunk)
        scores = detector(cells)[..., 0].masked_fill(torch.from_numpy(~bags.suspect[chunk]), -torch.inf)
        worst, places = scores.topk(min(count, scores.shape[1]))
        chosen.append(cells.take_along_dim(torch.where(worst.isinf(), places[:, :1], places)[..., None], 1))
    return torch.cat(chosen)


def teach(
    painted: Painted, bags: Bags | None, defects: Indices, usable: Pixels, steps: int, seed: int
) -> tuple[Detector, list[float]]:
    """Teach on the photos that are `usable`. `defects` gives each photo's kind, from 1, or 0 for good.

    Returns the mean loss of each round too.
    """
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    flawed, shapes = (t[usable[painted.flawed_photos]] for t in (painted.flawed, painted.shapes))
    sound = painted.sound[usable[painted.sound_photos]].flatten(0, 1)
    detector = Detector(sound.shape[1], _HIDDEN if defects.any() else _HIDDEN // 2)
    optimiser = torch.optim.AdamW(detector.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=max(12, ROUNDS * steps))
    kept = (torch.rand(2048, sound.shape[1]) > _DROPOUT) / (1 - _DROPOUT)

    def draw(pool: Tensor, count: int) -> Tensor:
        return torch.randint(len(pool), (count,))

    def outputs(cells: Tensor) -> Tensor:
        """With dropout masks cut from one made beforehand, since making them takes longer than the step."""
        start = random.integers(1024)
        return detector(cells.float() * kept[start : start + cells[..., 0].numel()].view(cells.shape))

    def missed(scores: Tensor) -> Tensor:
        return functional.softplus(-scores.topk(_WITNESSES)[0].mean(1)).mean()

    hard, real, chances, losses = sound, None, None, []
    for turn in range(ROUNDS):
        with torch.no_grad():
            best = (
                detector(flawed.float())[..., 0].topk(6)[1]
                if turn
                else torch.arange(6).expand(len(flawed), -1)
            )
            synthetic = flawed.take_along_dim(best[..., None], 1)
            if turn and bags is not None:
                rows = random.permutation(np.flatnonzero(usable[bags.photos]))
                kinds = defects[bags.photos[rows]]
                found = _worst_cells(
                    detector, bags, rows[kinds == 0][:_MOST_BAGS_A_ROUND], _HARD_CELLS
                ).flatten(0, 1)
                hard = found if turn == 1 else torch.cat([hard, found])
                if kinds.any():
                    real = _worst_cells(detector, bags, rows[kinds > 0][:_MOST_BAGS_A_ROUND], _CANDIDATES)
                    chances = torch.from_numpy(balancing(kinds[kinds > 0][:_MOST_BAGS_A_ROUND]))
        total = 0.0
        for _ in range(steps):
            negatives = torch.cat([sound[draw(sound, 96)].float(), hard[draw(hard, 192)].float()])
            loss = 4 * functional.softplus(outputs(negatives)[:, 0]).mean()
            chosen = draw(synthetic, 24)
            answers = outputs(synthetic[chosen])
            loss += missed(answers[..., 0]) + functional.cross_entropy(
                answers[..., 1:].mean(1), shapes[chosen]
            )
            if real is not None:
                loss += missed(outputs(real[torch.multinomial(chances, 16, replacement=True)])[..., 0])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
        losses.append(total / steps)
    return detector.eval().requires_grad_(False), losses
