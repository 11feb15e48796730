"""Finding a photo's edges, and restoring a photo from them."""

import math
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rakelight.core.edges.candidates import Levels
from rakelight.core.edges.parabolas import Parabolas, fit_parabolas, smooth
from rakelight.core.edges.restoration import redraw
from rakelight.core.errors import ConfigError
from rakelight.core.images import PhotoSource, Pixels, read_photo, to_grey

Values: TypeAlias = NDArray[np.float64]

MAX_SMOOTHING = 100


@dataclass(frozen=True, eq=False)
class Edges:
    """Edge points in reading order, one for each pixel that an edge crosses.

    x runs right and y down, and the first pixel's centre is (0, 0).
    """

    x: Values
    y: Values
    nx: Values
    """With `ny`, the unit normal. It points to the bright side."""
    ny: Values
    curvature: Values
    """In 1/pixel; positive round a dark disc, negative round a bright one."""
    dark: Values
    """The intensity on the dark side, in the photo's own units."""
    bright: Values

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | NDArray[Any]) -> "Edges":
        """The points that a mask, a slice or an array of indices selects."""
        return Edges(*(getattr(self, field.name)[which] for field in fields(self)))


def find_edges(photo: PhotoSource, threshold: float | None = None, smoothing: int | None = None) -> Edges:
    """Locate a photo's edges to a fraction of a pixel.

    `threshold` is the least gradient, in grey levels of 255 a pixel at any bit depth. By default it is
    8 % of the photo's contrast, or what keeps noise out if that is more.
    `smoothing` 0 is the most exact on clean photos, 1 smooths 3 × 3 first, and each step beyond adds
    a round of restoration. By default it is 1 for a noisy or blurred photo and 0 otherwise.
    """
    if smoothing is not None and not 0 <= smoothing <= MAX_SMOOTHING:
        raise ConfigError(f"smoothing must lie between 0 and {MAX_SMOOTHING}, not {smoothing}")
    grey = to_grey(read_photo(photo))
    threshold, smoothing = _settings(grey, threshold, smoothing)
    for _ in range(smoothing - 1):
        grey = redraw(grey, threshold)
    batches = fit_parabolas(grey, threshold, smooth(grey) if smoothing else None)
    return Edges(*np.concatenate([_points(batch, grey.shape[1]) for batch in batches], axis=1))


def restore(grey_pixels: Pixels, iterations: int = 1, threshold: float | None = None) -> Pixels:
    """Sharpen edges and smooth the rest, by redrawing the photo from its edges `iterations` times.

    The result has the shape and type of `grey_pixels`. `threshold` is as in `find_edges`.
    """
    grey = to_grey(read_photo(grey_pixels))
    threshold, _ = _settings(grey, threshold, 1)
    for _ in range(iterations):
        grey = redraw(grey, threshold)
    kind = grey_pixels.dtype
    grey = grey.clip(0, 1) if kind.kind == "f" else np.rint(grey).clip(0, np.iinfo(kind).max)
    return grey.astype(kind)


def _settings(grey: Pixels, threshold: float | None, smoothing: int | None) -> tuple[float, int]:
    """The threshold in the photo's own units, and the smoothing."""
    if threshold is not None:
        if not (math.isfinite(threshold) and threshold > 0):
            raise ConfigError(f"the threshold must be a number above 0, not {threshold}")
        threshold *= _white(grey) / 255
    if threshold is None or smoothing is None:
        levels = Levels.of(grey)
        smoothing = int(levels.needs_smoothing) if smoothing is None else smoothing
        one_step = 1e-5 if grey.dtype.kind == "f" else 1
        threshold = threshold or max(levels.threshold(smoothing > 0), one_step)
    return threshold, smoothing


def _white(grey: Pixels) -> int:
    if grey.dtype != np.uint16:
        return 255 if grey.dtype == np.uint8 else 1
    from rakelight.core.depth import Depth, peak_of  # pydantic is slow to import, and 8 bits need none

    peak = peak_of(grey)
    return Depth.of([peak]).white_level(peak)


def _points(edge: Parabolas, width: int) -> Values:
    """The fields of `Edges`, as rows."""
    y, x = np.divmod(edge.at.index, width)
    upright = edge.at.along != 1
    norm = np.sqrt(1 + edge.b * edge.b)
    along = np.sign(edge.ahead - edge.behind) / norm
    across = -edge.b * along * np.sign(edge.at.across)
    return np.array(
        [
            x + edge.a * ~upright,
            y + edge.a * upright,
            np.where(upright, across, along),
            np.where(upright, along, across),
            -2 * edge.c * along / (norm * norm),
            np.minimum(edge.behind, edge.ahead),
            np.maximum(edge.behind, edge.ahead),
        ],
        np.float64,
    )
