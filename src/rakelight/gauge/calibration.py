"""What takes pixels to lengths, as `rakelight calibrate` stores it."""

import json
import math
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import PositiveFloat

from rakelight.core.config import Section, check_settings
from rakelight.core.errors import ConfigError
from rakelight.gauge.dimensions import Reading
from rakelight.gauge.shapes import Points, to_pairs, to_points

Row = tuple[float, float, float]

UNKNOWN_EDGE = 0.1
"""In pixels, the standard deviation assumed for an edge's place until master parts show it."""
_FINEST = 0.005
_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-6)


class Lens(Section):
    """Takes a photo's pixels to those of a flawless camera that looks squarely at the measuring plane."""

    camera: tuple[Row, Row, Row]
    distortion: tuple[float, float, float, float, float]
    plane: tuple[Row, Row, Row]
    covered: list[tuple[float, float]]
    """The outline of the checkerboard in the photo. Beyond it, the correction is a guess."""
    pixel_size: PositiveFloat
    error: float
    """The corners' root-mean-square misfit in pixels."""

    def scale_error(self) -> float:
        """The relative standard deviation of `pixel_size`: the board's misfit over its span."""
        return max(self.error, _FINEST) / float(np.ptp(self.covered, axis=0).max())

    def correct(self, points: Points) -> Points:
        if not len(points):
            return points
        camera = np.array(self.camera)
        straight = cv2.undistortImagePoints(
            to_pairs(points)[:, None], camera, np.array(self.distortion), None, _CONVERGED
        )
        return to_points(cv2.perspectiveTransform(straight, np.array(self.plane)))

    def distort(self, points: Points) -> Points:
        if not len(points):
            return points
        camera, still = np.array(self.camera), np.zeros(3)
        rays = np.c_[to_pairs(points), np.ones(len(points))] @ np.linalg.inv(self.plane @ camera).T
        return to_points(cv2.projectPoints(rays, still, still, camera, np.array(self.distortion))[0])

    def covers(self, points: Points) -> bool:
        board = np.array(self.covered, np.float32)
        hull = cv2.convexHull(to_pairs(points).astype(np.float32)).reshape(-1, 2)
        return all(cv2.pointPolygonTest(board, (float(x), float(y)), False) >= 0 for x, y in hull)


class Calibration(Section):
    format: Literal[1] = 1
    units: str
    photo_size: tuple[int, int] | None = None
    pixel_size: PositiveFloat
    edge_offset: float = 0
    """How far, in pixels, the true edge lies out of the material from where it appears."""
    covariance: tuple[tuple[float, float], tuple[float, float]] = ((0, 0), (0, UNKNOWN_EDGE**2))
    """Of the pixel size's relative error and the edge offset."""
    scatter: dict[str, float] = {}  # noqa: RUF012 - pydantic copies defaults
    """By measure, the standard deviation of its difference from the masters' known values."""
    lens: Lens | None = None

    def length(self, reading: Reading) -> float:
        return (reading.value + reading.growth * self.edge_offset) * self.pixel_size

    def error(self, reading: Reading) -> float:
        """One standard deviation of `length`, from the fit and the calibration."""
        slopes = np.array([reading.value, reading.growth])
        calibrated = math.sqrt(max(0, slopes @ self.covariance @ slopes))
        lens = self.lens.error if self.lens else 0
        return math.hypot(reading.error, calibrated, lens, _FINEST) * self.pixel_size

    def save(self, path: Path) -> None:
        """Replace the file in one step, so that a running station never reads half of it."""
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.new")
        draft.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(path)


def read_calibration(path: Path, units: str) -> Calibration:
    try:
        values = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. `rakelight calibrate` writes this file.") from None
    except ValueError:
        raise ConfigError(f"{path}: not a calibration file, or a damaged one") from None
    calibration = check_settings(values, Calibration, path)
    if calibration.units != units:
        raise ConfigError(f"{path}: calibrated in {calibration.units}, but the gauge is in {units}")
    return calibration
