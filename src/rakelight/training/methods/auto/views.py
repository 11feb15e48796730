"""Other ways that a training photo might have looked."""

import cv2
import numpy as np
from numpy.random import Generator

from rakelight.core.images import Pixels


def flipped(pixels: Pixels, view: int) -> Pixels:
    """View 0 is the photo itself; 1 to 3 are its mirror images."""
    return np.ascontiguousarray(pixels[:: -1 if view & 2 else 1, :: -1 if view & 1 else 1])


def relit(pixels: Pixels, random: Generator, shadows: bool) -> Pixels:
    """Under a brighter or dimmer lamp; with `shadows`, also a harder or softer one from another side."""
    photo = pixels.astype(np.float32)
    if shadows:
        relief = cv2.GaussianBlur(photo, (0, 0), random.uniform(0.7, 2))
        for order in ((1, 0), (0, 1)):
            photo += random.normal(0, 0.1) * cv2.Sobel(relief, -1, *order).reshape(photo.shape)
        shading = cv2.blur(photo, (31, 31)).reshape(photo.shape)
        photo = shading + (photo - shading) * np.exp(random.uniform(-0.4, 0.4))
    return (photo * np.exp(random.uniform(-0.5, 0.4)) + 0.5).clip(0, 255).astype(np.uint8)
