"""From a decoded photo to a network's input: the same steps in training and on the line."""

import math
from typing import Literal, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from rakelight.core.config import Section
from rakelight.core.depth import Depth
from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels, to_grey, to_rgb

Floats: TypeAlias = NDArray[np.float32]
Box: TypeAlias = tuple[int, int, int, int]
"""x, y, width, height in a photo's pixels."""

GRID = 16
"""A photo that keeps its shape is resized to a multiple of this, so that cells and tiles line up."""


class Preprocessing(Section):
    """The whole photo, or the whole region, is always kept: nothing is cropped to fit."""

    depth: Depth = Depth()
    region: Box | None = None
    channels: Literal[1, 3] = 3
    size: tuple[int, int] | None = None
    """Width and height that every photo is stretched to. None keeps each photo's shape, at `scale`."""
    scale: float = 1.0
    max_pixels: int = 16_000_000
    """A photo that is larger than this at `scale` is shrunk further."""
    sharpen: int = 0
    """Rounds of sub-pixel edge restoration."""
    exposure: Literal["as shot", "gain", "contrast"] = "as shot"
    """`gain` brings every photo to the same mean; `contrast` to the same mean and deviation."""

    def window(self, photo: Pixels) -> Pixels:
        """The region of interest, in 8 bits."""
        pixels = self.depth.to_8_bits(photo)
        if self.region is None:
            return pixels
        x, y, width, height = self.region
        if x + width > photo.shape[1] or y + height > photo.shape[0]:
            raise PhotoError(
                f"the region {x},{y},{width},{height} lies outside this "
                f"{photo.shape[1]} × {photo.shape[0]} photo"
            )
        return pixels[y : y + height, x : x + width]

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        if self.size:
            return self.size
        scale = min(self.scale, math.sqrt(self.max_pixels / (width * height)))
        return GRID * max(2, round(width * scale / GRID)), GRID * max(2, round(height * scale / GRID))

    def prepare(self, photo: Pixels) -> Pixels:
        """8-bit pixels at the network's size: height × width × channels."""
        pixels = self.window(photo)
        pixels = resize(pixels, self.size_for(pixels.shape[1], pixels.shape[0]))
        if self.sharpen:
            from rakelight.core.edges import restore

            pixels = restore(to_grey(pixels), iterations=self.sharpen)
        return to_grey(pixels)[..., None] if self.channels == 1 else to_rgb(pixels)

    def tensor(self, prepared: Pixels) -> Floats:
        """The network's input: channels × height × width, where 0 is black and 1 is white."""
        gain, offset = 1 / 255, 0.0
        if self.exposure != "as shot":
            means, deviations = cv2.meanStdDev(prepared)
            mean, deviation = float(means.mean()), float(deviations.mean())
            gain = 0.45 / (mean + 2) if self.exposure == "gain" else 0.2 / (deviation + 2)
            offset = 0.45 - gain * mean
        return np.ascontiguousarray(prepared.transpose(2, 0, 1), np.float32) * gain + offset


def resize(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """Resize by averaging areas. Halving first is several times faster on camera-sized photos."""
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        half = (pixels.shape[1] // 2, pixels.shape[0] // 2)
        pixels = cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR)
    if pixels.shape[1::-1] == size:
        return pixels
    # Interpolating skips no pixel when the step is this small, and is ten times faster.
    shrinks = max(pixels.shape[1] / size[0], pixels.shape[0] / size[1]) > 1.3
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
