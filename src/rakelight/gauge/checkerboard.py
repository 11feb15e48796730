"""Calibrating scale, perspective and lens distortion from photos of a checkerboard."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from rakelight.core.depth import viewable
from rakelight.core.errors import ConfigError, DataError
from rakelight.core.images import read_photo, to_grey
from rakelight.core.progress import track
from rakelight.gauge.calibration import UNKNOWN_EDGE, Calibration, Lens
from rakelight.gauge.shapes import Points, to_pairs, to_points

_WORST_MISFIT = 1.0
_SEARCH_SIDE = 1200
_MODEL = (
    cv2.CALIB_USE_INTRINSIC_GUESS
    | cv2.CALIB_FIX_ASPECT_RATIO
    | cv2.CALIB_ZERO_TANGENT_DIST
    | cv2.CALIB_FIX_K3
)


def fit_checkerboard(
    photos: Sequence[Path], squares: tuple[int, int], square: float, units: str
) -> Calibration:
    """The first photo shows the board where parts will lie; any others show it moved or tilted."""
    if not 0 < square < np.inf:
        raise ConfigError(f"A square's side must be above 0, not {square}")
    if not 4 <= min(squares) <= max(squares) <= 200:
        raise ConfigError("A checkerboard needs between 4 and 200 squares each way.")
    views = [_corners(photo, squares) for photo in track(photos, "Checkerboards")]
    size = views[0][0]
    if any(other != size for other, _, _ in views):
        raise DataError("The checkerboard photos differ in size, so they are not from one camera set-up.")
    focal = 2.0 * max(size)
    _, camera, distortion, _, _ = cv2.calibrateCamera(
        [np.c_[to_pairs(grid), np.zeros(len(grid))].astype(np.float32) for _, grid, _ in views],
        [to_pairs(seen).astype(np.float32) for _, _, seen in views],
        size,
        np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]]),
        np.zeros(5),
        flags=_MODEL,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-12),
    )
    _, grid, seen = views[0]
    # The corrected photo is the perfect grid that lies nearest to the real one.
    fits = [_nearest_grid(face, seen) for face in (grid, grid.conj())]
    pitch, perfect = min(fits, key=lambda fit: np.abs(fit[1] - seen).sum())
    # The outer squares reach one step beyond the last corners.
    rim = (seen[:, None] + pitch * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])).ravel()
    values = {
        "camera": camera.tolist(),
        "distortion": distortion.ravel().tolist(),
        "plane": np.eye(3).tolist(),
        "covered": cv2.convexHull(to_pairs(rim).astype(np.float32)).reshape(-1, 2).tolist(),
        "pixel_size": square / abs(pitch),
        "error": 0,
    }
    plane, _ = cv2.findHomography(to_pairs(Lens.model_validate(values).correct(seen)), to_pairs(perfect))
    lens = Lens.model_validate(values | {"plane": plane.tolist()})
    error = float(np.sqrt(np.mean(np.abs(lens.correct(seen) - perfect) ** 2)))
    if error > _WORST_MISFIT:
        raise DataError(
            f"{photos[0]}: the corners miss a regular grid by {error:.1f} pixels. "
            "Is the board flat, and are its squares counted right?"
        )
    lens = lens.model_copy(update={"error": error})
    covariance = ((lens.scale_error() ** 2, 0), (0, UNKNOWN_EDGE**2))
    return Calibration(
        units=units, photo_size=size, pixel_size=lens.pixel_size, covariance=covariance, lens=lens
    )


def _nearest_grid(grid: Points, seen: Points) -> tuple[complex, Points]:
    """One square's side as a step in the photo, and the corners of that grid."""
    centred = grid - grid.mean()
    pitch = complex(np.vdot(centred, seen) / np.vdot(centred, centred))
    return pitch, seen.mean() + pitch * centred


def _corners(photo: Path, squares: tuple[int, int]) -> tuple[tuple[int, int], Points, Points]:
    """The photo's size, and its inner corners: counted in squares, and in pixels."""
    pixels = to_grey(read_photo(photo))
    scale = min(1, _SEARCH_SIDE / max(pixels.shape))
    small = cv2.resize(viewable(pixels), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    layout = (squares[1] - 1, squares[0] - 1)
    found, corners = cv2.findChessboardCornersSB(small, layout[::-1], flags=cv2.CALIB_CB_EXHAUSTIVE)
    if not found:
        raise DataError(f"{photo}: no checkerboard of {squares[0]} × {squares[1]} squares is wholly in view")
    rough = (to_points(corners) + (0.5 + 0.5j)) / scale - (0.5 + 0.5j)
    reach = int(np.clip(np.abs(np.diff(rough.reshape(layout))).min() / 3, 2, 25))
    exact = cv2.cornerSubPix(
        cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), 1.5),
        to_pairs(rough).astype(np.float32).reshape(-1, 1, 2),
        (reach, reach),
        (-1, -1),
        (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4),
    )
    rows, columns = np.indices(layout)
    return (pixels.shape[1], pixels.shape[0]), (columns + 1j * rows).ravel(), to_points(exact)
