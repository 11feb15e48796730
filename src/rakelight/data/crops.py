"""Cutting large photos into a grid of crops, which keep their photo's part so that they vote together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rakelight.core.errors import ConfigError, PhotoError
from rakelight.core.images import Pixels, read_photo, write_photo
from rakelight.core.parallel import in_order
from rakelight.core.preprocessing import Box
from rakelight.core.progress import track
from rakelight.data.dataset import Sample

PAPER_GRID = (3, 2)
PAPER_CROP = (466, 450)


def parse_pair(text: str, option: str) -> tuple[int, int]:
    """`3x2` as (3, 2)."""
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*[x×*,]\s*([1-9]\d*)\s*", text.lower())):
        raise ConfigError(
            f"{option}: cannot read '{text}'. Give two whole numbers, across and down, like 3x2."
        )
    return int(found[1]), int(found[2])


def grid_boxes(
    photo: tuple[int, int],
    grid: tuple[int, int],
    crop: tuple[int, int],
    centre: tuple[int, int] | None = None,
) -> list[Box]:
    """Adjacent boxes, row by row, round `centre` or the middle of a photo of this width and height."""
    width, height = grid[0] * crop[0], grid[1] * crop[1]
    x, y = centre or (photo[0] // 2, photo[1] // 2)
    left, top = x - width // 2, y - height // 2
    if min(left, top) < 0 or left + width > photo[0] or top + height > photo[1]:
        raise PhotoError(
            f"a grid of {width} × {height} pixels round ({x}, {y}) does not fit in {photo[0]} × {photo[1]}"
        )
    return [
        (left + column * crop[0], top + row * crop[1], *crop)
        for row in range(grid[1])
        for column in range(grid[0])
    ]


def cut(pixels: Pixels, box: Box) -> Pixels:
    x, y, width, height = box
    return pixels[y : y + height, x : x + width]


def write_crops(
    samples: Sequence[Sample],
    folder: Path,
    grid: tuple[int, int] = PAPER_GRID,
    crop: tuple[int, int] = PAPER_CROP,
    centre: tuple[int, int] | None = None,
) -> list[Sample]:
    """Save every photo's crops without loss. A photo with no part counts as a part of its own."""

    def crops_of(numbered: tuple[int, Sample]) -> list[Sample]:
        number, sample = numbered
        pixels = read_photo(sample.image)
        try:
            boxes = grid_boxes((pixels.shape[1], pixels.shape[0]), grid, crop, centre)
        except PhotoError as error:
            raise PhotoError(f"{sample.image}: {error}") from None
        suffix = ".tif" if pixels.dtype.kind == "f" else ".png"
        crops = []
        for place, box in enumerate(boxes, 1):
            path = folder / f"{number:04}-{sample.image.stem}-{place}{suffix}"
            write_photo(path, cut(pixels, box))
            crops.append(replace(sample, image=path, part=sample.part or str(sample.image), mask=None))
        return crops

    done = track(in_order(crops_of, enumerate(samples, 1)), "Cutting crops", len(samples))
    return [crop for crops in done for crop in crops]
