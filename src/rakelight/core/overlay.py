"""A photo with its heatmap and regions drawn on it."""

import cv2
import numpy as np

from rakelight.core.depth import viewable
from rakelight.core.images import Pixels, to_rgb
from rakelight.core.preprocessing import resize
from rakelight.core.results import Prediction


def overlay(photo: Pixels, prediction: Prediction, longest_side: int = 1600) -> Pixels:
    """An 8-bit RGB picture, no larger than `longest_side`. Predict with `heatmap=True` first."""
    scale = min(1, longest_side / max(photo.shape[:2]))
    size = (max(1, round(photo.shape[1] * scale)), max(1, round(photo.shape[0] * scale)))
    picture = to_rgb(resize(viewable(photo), size)).copy()
    if prediction.heatmap is not None:
        x, y, width, height = (round(edge * scale) for edge in prediction.heatmap.box)
        window = picture[y : y + height, x : x + width]
        if window.size:
            heat = cv2.resize(prediction.heatmap.grid, window.shape[1::-1], interpolation=cv2.INTER_LINEAR)
            colours = cv2.applyColorMap(cv2.convertScaleAbs(heat, alpha=-255, beta=255), cv2.COLORMAP_AUTUMN)
            opacity = np.float32(0.6) * heat
            colours = cv2.cvtColor(colours, cv2.COLOR_BGR2RGB)
            window[:] = cv2.blendLinear(colours, np.ascontiguousarray(window), opacity, 1 - opacity)
    for region in prediction.regions or ():
        x, y, width, height = (round(edge * scale) for edge in region.box)
        cv2.rectangle(picture, (x, y), (x + width, y + height), (0, 220, 255), max(1, max(size) // 500))
    return picture
