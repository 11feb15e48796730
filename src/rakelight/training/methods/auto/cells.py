"""Gathering the cells that a detector is taught on, in bounded memory."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from rakelight.core.images import Pixels, read_photo, to_grey
from rakelight.core.light import measure_light
from rakelight.core.preprocessing import GRID, Floats, Preprocessing
from rakelight.data.splits import Indices
from rakelight.runtime.network import Run, run_prepared
from rakelight.training.job import Job, scratch_array
from rakelight.training.methods.auto.detector import Bags, Detector, Painted
from rakelight.training.methods.auto.flaws import with_flaws
from rakelight.training.methods.auto.route import over_photos
from rakelight.training.views import flipped, varied

CELL = 8
_WINDOW = 384
_CELLS_A_FLAW = 24
_SOUND_CELLS = 96
_ALL_BAG_CELLS = 700_000
_ODD_AXES = 64


class Standardiser(nn.Module):
    """Standardises cells, and adds how odd each is: its distance from the sound cells' main directions."""

    def __init__(self, sound: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", sound.mean(0))
        self.register_buffer("gain", 1 / (sound.std(0) + 1e-3))
        standard = (sound - self.mean) * self.gain
        powers, axes = torch.linalg.eigh(standard.T.cov().double())
        count = min(_ODD_AXES, len(powers) // 2)
        rest = powers[:-count].mean().item() + 1e-3
        # A Mahalanobis distance that takes all lesser directions to vary alike needs only the main ones.
        self.register_buffer(
            "axes", (axes[:, -count:] * (1 - rest / (powers[-count:] + rest)).sqrt()).float()
        )
        oddness = self._oddness(standard)
        self.odd_mean, self.odd_gain = oddness.mean().item(), 1 / (oddness.std().item() + 1e-3)

    def _oddness(self, standard: Tensor) -> Tensor:
        along = standard @ self.axes
        return ((standard * standard).sum(-1, keepdim=True) - (along * along).sum(-1, keepdim=True) + 1).log()

    def forward(self, cells: Tensor) -> Tensor:
        standard = (cells - self.mean) * self.gain
        return torch.cat([standard, (self._oddness(standard) - self.odd_mean) * self.odd_gain], -1)


@dataclass(frozen=True)
class Gatherer:
    job: Job
    preprocessing: Preprocessing
    run: Run

    def _look(self, pixels: Pixels) -> tuple[Floats, Tensor]:
        outputs = run_prepared(self.run, self.preprocessing, pixels)
        return outputs["features"], torch.from_numpy(outputs["cells"]).flatten(1).T

    def _random(self, index: int, purpose: int) -> Generator:
        return np.random.default_rng([self.job.settings.seed, purpose, index])

    def painted(self, windows: int) -> tuple[Painted, Standardiser]:
        """Paint flaws on about this many windows of good photos."""
        good = np.sort(self._random(0, 0).permutation(np.flatnonzero(self.job.is_good))[:windows])

        def paint(index: int, photo: Pixels) -> list[tuple[int, int | None, Tensor]]:
            random = self._random(index, 1)
            found = []
            for _ in range(round(windows / len(good))):
                top, left = (
                    GRID * random.integers(max(0, side - _WINDOW) // GRID + 1) for side in photo.shape[:2]
                )
                window, flaws = with_flaws(photo[top : top + _WINDOW, left : left + _WINDOW], random)
                cells = self._look(varied(window, random) if random.random() < 0.5 else window)[1]
                masks = [_by_cell(mask) for _, mask in flaws]
                near = cv2.dilate(
                    np.sum([_by_cell(window[..., 0] * 0), *masks], 0, np.uint8), np.ones((7, 7))
                )
                wanted = [(shape, mask, _CELLS_A_FLAW) for (shape, _), mask in zip(flaws, masks, strict=True)]
                for shape, mask, count in [*wanted, (None, near == 0, _SOUND_CELLS)]:
                    if mask.any():
                        found.append(
                            (index, shape, cells[np.resize(random.permutation(np.flatnonzero(mask)), count)])
                        )
            return found

        every = list(
            itertools.chain(*over_photos(self.job.photos, self.preprocessing, paint, "Painting flaws", good))
        )
        flawed, sound = ([entry for entry in every if (entry[1] is None) == clear] for clear in (False, True))
        standardise = Standardiser(torch.cat([cells for _, _, cells in sound]))
        return Painted(
            flawed=torch.stack([standardise(cells).half() for _, _, cells in flawed]),
            shapes=torch.tensor([shape for _, shape, _ in flawed]),
            flawed_photos=np.array([index for index, _, _ in flawed]),
            sound=torch.stack([standardise(cells).half() for _, _, cells in sound]),
            sound_photos=np.array([index for index, _, _ in sound]),
        ), standardise

    def bags(
        self, views: Indices, standardise: Callable[[Tensor], Tensor], scout: Detector, doing: str
    ) -> tuple[Bags, Floats, Floats]:
        """The bags, each view's features, and each photo's light.

        Photo i gets `views[i]` bags, all but the first mirrored and relit.
        """
        photos = np.arange(len(views)).repeat(views)
        size = int(np.clip(_ALL_BAG_CELLS // len(photos), 80, 320))
        cells = scratch_array((len(photos), size, scout.hidden.in_features), np.float16)
        filled, suspect = np.zeros((2, len(photos), size), bool)
        starts = np.cumsum(views) - views

        def fill(index: int, photo: Pixels) -> tuple[list[Floats], Floats]:
            mask = self._mask(index, photo)
            features, random = [], self._random(index, 2)
            for row, flip in enumerate([0, *random.permutation([1, 2, 3])][: views[index]], starts[index]):
                whole, raw = self._look(varied(flipped(photo, flip), random) if flip else photo)
                features.append(whole)
                standard = standardise(raw)
                marked = None if mask is None else _by_cell(flipped(mask, flip)).ravel()
                chosen = _choose(standard, scout, marked, size)
                cells[row, : len(chosen)] = standard[chosen].half().numpy()
                filled[row, : len(chosen)] = True
                suspect[row, : len(chosen)] = True if marked is None else marked[chosen]
            return features, measure_light(photo)

        features, lights = zip(
            *over_photos(self.job.photos, self.preprocessing, fill, doing, np.flatnonzero(views)), strict=True
        )
        return Bags(cells, filled, suspect, photos), np.concatenate(features), np.stack(lights)

    def _mask(self, index: int, photo: Pixels) -> Pixels | None:
        """A defective photo's mask at the prepared size, if it marks anything."""
        path = self.job.survey.samples[index].mask
        if path is None or self.job.is_good[index]:
            return None
        marks = (to_grey(read_photo(path)) > 0).view(np.uint8)
        window = Preprocessing(region=self.preprocessing.region).window(marks)
        mask = cv2.resize(window.astype(np.float32), photo.shape[1::-1], interpolation=cv2.INTER_AREA) > 0
        return mask if mask.any() else None


def _by_cell(mask: Pixels) -> Pixels:
    return np.asarray(mask.reshape(len(mask) // CELL, CELL, -1, CELL).any(axis=(1, 3)))


def _choose(cells: Tensor, scout: Detector, marked: Pixels | None, size: int) -> Indices:
    """The cells that the scout suspects most, the oddest of the rest, and the likeliest under a mask."""
    scores = scout(cells)[:, 0]
    if len(cells) > size:
        if marked is not None:
            inside = torch.from_numpy(np.flatnonzero(marked))
            scores[inside[scores[inside].topk(min(len(inside), size // 8))[1]]] = torch.inf
        scores[cells[:, -1].topk(size // 5)[1]] = torch.inf
    return scores.topk(min(size, len(cells)))[1].numpy()
