"""What the routes of `auto` share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from rakelight.core.images import Pixels
from rakelight.core.parallel import in_order
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.core.progress import track
from rakelight.data.splits import Indices
from rakelight.runtime.network import Network, Run
from rakelight.training.export import TorchRun
from rakelight.training.job import Job, prepared
from rakelight.training.trained import Trained

T = TypeVar("T")


@dataclass(frozen=True)
class Effort:
    """How much work an `--effort` buys."""

    backbone: str
    photos: int
    """The most photos to learn from, which bounds memory."""
    views: int
    """About how many views of the photos to look at, where there are fewer photos than this."""
    megapixels: float
    """The most pixels to look at in one pass over all photos, where that is more than..."""
    megapixels_a_photo: float
    good_only_megapixels: float
    """A photo's size when there is no defect to choose a size by."""
    folds: int
    steps: int


EFFORTS = {
    "quick": Effort("mobilenetv3_large_100.ra_in1k", 2500, 200, 100, 0.7, 0.35, 3, 100),
    "normal": Effort("mobilenetv3_large_100.ra_in1k", 5000, 600, 500, 3, 1.4, 4, 200),
    "thorough": Effort("efficientnet_b0.ra_in1k", 20000, 2000, 2000, 16, 16, 6, 400),
}


@dataclass(frozen=True)
class Attempt:
    """One route, fitted, with its error on each held-out photo."""

    trained: Trained
    errors: Floats


def runner(job: Job, network: torch.nn.Module, onnx: bytes) -> Run:
    """torch on a GPU; otherwise ONNX Runtime, which is several times faster than torch on a CPU."""
    return TorchRun(network.to(job.device)) if job.device.type == "cuda" else Network(onnx, 1)


def over_photos(
    photos: Sequence[Path],
    preprocessing: Preprocessing,
    work: Callable[[int, Pixels], T],
    doing: str,
    indices: Indices | None = None,
) -> Iterator[T]:
    """`work` on each photo's index and prepared pixels, on all cores. `indices` picks some of the photos."""
    chosen = range(len(photos)) if indices is None else indices.tolist()
    results = in_order(lambda index: work(index, prepared(photos[index], preprocessing)), chosen)
    return track(results, doing, len(chosen))


def testable(job: Job) -> Indices:
    """The photos whose class is still known when their own part is left out."""
    if job.task == "value":
        return np.arange(len(job.targets) if len(set(job.groups)) > 2 else 0)
    parts = np.bincount(np.unique(np.column_stack([job.targets, job.groups]), axis=0)[:, 0])
    return np.flatnonzero(parts[job.targets] > 1)
