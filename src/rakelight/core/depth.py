"""White levels. Cameras store 10- and 12-bit data in 16 bits, and the file does not say which."""

from collections import Counter
from collections.abc import Iterable

import cv2
import numpy as np

from rakelight.core.config import Section
from rakelight.core.errors import PhotoError
from rakelight.core.images import Pixels

_BLACK = 64
"""A 16-bit photo with no pixel above this is black at any depth."""


def peak_of(pixels: Pixels) -> int | None:
    """The brightest value of a 16-bit photo whose white level depends on the camera; else None."""
    if pixels.dtype != np.uint16:
        return None
    peak = int(pixels.max())
    widened_from_8_bits = peak % 257 == 0 and not (pixels % 257).any()
    return None if widened_from_8_bits or peak <= _BLACK else peak


class Depth(Section):
    """How a model reads 16-bit photos."""

    bits: int = 16
    dimmest_bits: int = 16
    """The fewest bits that any training photo filled. A photo that fills fewer is from another camera."""

    @classmethod
    def of(cls, peaks: Iterable[int | None], bits: int | None = None) -> "Depth":
        """The depth of a set of photos, from their `peak_of`; `bits` where the user states it."""
        filled = Counter(cls(bits=bits or 16).filled(peak) for peak in peaks if peak is not None)
        if bits:
            return cls(bits=bits, dimmest_bits=min([bits, *filled]))
        if 2 * filled[16] >= filled.total():
            return cls()
        del filled[16]
        return cls(bits=max(filled), dimmest_bits=min(filled))

    def filled(self, peak: int) -> int:
        return min(bits for bits in (10, 12, 16, self.bits) if peak < 2**bits)

    def white_level(self, peak: int | None) -> int:
        """The value that means white in a 16-bit photo with this peak."""
        filled = 16 if peak is None else self.filled(peak)
        if filled == 16:
            return 65535
        if not self.dimmest_bits <= filled <= self.bits:
            taught = "8-bit or full-range 16-bit" if self.bits == 16 else f"{self.bits}-bit"
            raise PhotoError(
                f"wrong bit depth: the photo holds {filled}-bit data (brightest value {peak}), "
                f"and the model expects {taught} photos"
            )
        return 2**self.bits - 1

    def to_8_bits(self, pixels: Pixels) -> Pixels:
        if pixels.dtype == np.uint8:
            return pixels
        white = self.white_level(peak_of(pixels)) if pixels.dtype == np.uint16 else 1
        return cv2.convertScaleAbs(pixels, alpha=255 / white)


def viewable(pixels: Pixels) -> Pixels:
    """An 8-bit copy to show a person, with the white level guessed from this photo alone."""
    return Depth.of([peak_of(pixels)]).to_8_bits(pixels)
