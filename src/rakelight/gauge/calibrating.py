"""Calibrating a gauge file and storing the result where it says."""

import os
from collections.abc import Sequence
from pathlib import Path

from rakelight.core.config import read_config
from rakelight.core.errors import ConfigError
from rakelight.gauge.calibration import read_calibration
from rakelight.gauge.checkerboard import fit_checkerboard
from rakelight.gauge.drawing import Drawing
from rakelight.gauge.gauge import Gauge
from rakelight.gauge.masters import fit_masters, read_masters

PathLike = str | os.PathLike[str]


def calibrate(
    path: PathLike,
    masters: PathLike | None = None,
    checkerboards: Sequence[PathLike] = (),
    squares: tuple[int, int] | None = None,
    square: float | None = None,
) -> Gauge:
    """Write the gauge file's calibration from a table of master parts, checkerboard photos, or both.

    Masters alone keep the lens correction of an earlier checkerboard. If anything fails, the stored
    calibration stays as it was.
    """
    drawing = read_config(Path(path), Drawing)
    target = drawing.calibration
    if target is None:
        raise ConfigError(f'{path}: say where to store the result, with: calibration = "calibration.json"')
    if len({bool(checkerboards), squares is not None, square is not None}) > 1:
        raise ConfigError(
            "A checkerboard goes with its count of squares (--squares) and their side (--square)."
        )
    # Reading what is there first means that a wrong name never overwrites some other file.
    calibration = read_calibration(target, drawing.units) if target.exists() else None
    if squares is not None and square is not None:
        calibration = fit_checkerboard(list(map(Path, checkerboards)), squares, square, drawing.units)
    if masters is not None:
        board = calibration if calibration and calibration.lens else None
        calibration = fit_masters(
            drawing, read_masters(drawing, Path(masters), board), board.lens if board else None
        )
    if calibration is None or (masters is None and square is None):
        raise ConfigError("Give master parts (--masters), a checkerboard (--checkerboard), or both.")
    calibration.save(target)
    return Gauge(drawing, calibration)
