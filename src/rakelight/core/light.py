"""A few numbers on how a photo was lit and focused."""

import cv2
import numpy as np

from rakelight.core.images import Pixels, to_grey
from rakelight.core.preprocessing import Floats

MEASURES = (
    "brightness", "contrast", "glare", "sharpness", "left-right shading", "top-bottom shading",
    "direction of shadows", "red-blue balance",
)  # fmt: skip
BRIGHTNESS, CONTRAST, GLARE, SHARPNESS = range(4)

LEAST_SPREAD = np.array([0.04, 0.05, 0.01, 0.05, 0.02, 0.02, 0.04, 0.02], np.float32)
"""Changes this small mean nothing, however steady the training photos were."""


def measure_light(prepared: Pixels) -> Floats:
    """The `MEASURES` of height × width × channels pixels. Those that are ratios are given as logarithms."""
    colour = prepared.shape[2] == 3
    grey = to_grey(prepared) if colour else prepared[..., 0]
    mean, deviation = (float(moment[0, 0]) for moment in cv2.meanStdDev(grey))
    across = cv2.norm(grey[:, 1:], grey[:, :-1], cv2.NORM_L1) / grey.size
    down = cv2.norm(grey[1:], grey[:-1], cv2.NORM_L1) / grey.size
    fine = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S), cv2.NORM_L2) / grey.size**0.5
    coarse = cv2.norm(grey[4:, 4:], grey[:-4, :-4], cv2.NORM_L2) / grey.size**0.5
    middle_row, middle_column = grey.shape[0] // 2, grey.shape[1] // 2
    red, _, blue, _ = cv2.mean(prepared) if colour else (mean,) * 4
    return np.array(
        [
            np.log(mean + 1),
            np.log((deviation + 0.05) / (mean + 1)),
            np.count_nonzero(grey >= 250) / grey.size,
            np.log((fine + 0.01) / (coarse + 1)),
            (cv2.mean(grey[:, middle_column:])[0] - mean) / (mean + 1),
            (cv2.mean(grey[middle_row:])[0] - mean) / (mean + 1),
            np.log((across + 0.1) / (down + 0.1)),
            np.log((red + 1) / (blue + 1)),
        ],
        np.float32,
    )
