"""A drawing and a calibration, ready to measure photos."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rakelight.core.config import read_config
from rakelight.core.errors import PhotoError
from rakelight.core.images import PhotoSource, name_of, read_photo, to_grey
from rakelight.core.parallel import in_order
from rakelight.core.results import Verdict, worst
from rakelight.gauge.calibration import Calibration, read_calibration
from rakelight.gauge.dimensions import Reading, read
from rakelight.gauge.drawing import Dimension, Drawing
from rakelight.gauge.fitting import Fit
from rakelight.gauge.results import Measure, Measurement, Survey
from rakelight.gauge.surveying import Surveyor

_COVERAGE = 2


class Gauge:
    """Measures parts. One gauge may serve several threads at once."""

    def __init__(self, drawing: Drawing, calibration: Calibration) -> None:
        self.drawing, self.calibration = drawing, calibration
        self.names = list(drawing.measures)
        """The measures' names, in the order of every result."""
        content = drawing.model_dump_json(exclude={"calibration"}) + calibration.model_dump_json()
        self.version = hashlib.sha256(content.encode()).hexdigest()[:12]
        """Changes with any feature, tolerance or calibration, but not with comments or the files' place."""
        self._surveyor = Surveyor(drawing, calibration.pixel_size, calibration.lens)

    def measure(self, photo: PhotoSource) -> Measurement:
        """Measure a path, a file's bytes or an array. A bad photo gives the verdict `error`."""
        image = name_of(photo)
        try:
            survey = self._survey(photo)
        except PhotoError as error:
            reason = str(error).removeprefix(f"{image}: ")
            return Measurement(
                image, "error", reason, [self._unmeasured(name, reason) for name in self.names]
            )
        return self.judge(survey, image)

    def stream(self, photos: Iterable[PhotoSource]) -> Iterator[Measurement]:
        """Measure on every core, keeping the order."""
        return in_order(self.measure, photos)

    def judge(self, survey: Survey, image: str) -> Measurement:
        """Measures and verdicts from features already fitted."""
        measures = [self._measure(name, survey) for name in self.names]
        # A drawn feature that is absent condemns the part even if nothing is measured on it.
        findings: list[tuple[Verdict, str]] = [
            ("error", _not_found(name, fit)) for name, fit in survey.fits.items() if isinstance(fit, str)
        ]
        findings += [(m.verdict, f"{m.name} {m.reason}") for m in measures if m.verdict in ("fail", "review")]
        if not survey.covered:
            findings.append(("review", "the part reaches beyond the area that the checkerboard calibrated"))
        if not findings:
            return Measurement(image, "pass", "every measure is within tolerance", measures, survey)
        verdicts, reasons = zip(*findings, strict=True)
        return Measurement(image, worst(verdicts), "; ".join(reasons), measures, survey)

    def _survey(self, photo: PhotoSource) -> Survey:
        grey = to_grey(read_photo(photo))
        check_size(grey.shape[1::-1], self.calibration.photo_size)
        return self._surveyor.survey(grey)

    def _unit(self, dimension: Dimension) -> str:
        return "°" if dimension.type == "angle" else self.drawing.units

    def _unmeasured(self, name: str, reason: str) -> Measure:
        dimension = self.drawing.measures[name]
        return Measure(
            name, None, None, self._unit(dimension), dimension.low, dimension.high, "error", reason
        )

    def _measure(self, name: str, survey: Survey) -> Measure:
        dimension = self.drawing.measures[name]
        reading = reading_of(dimension, survey)
        if isinstance(reading, str):
            return self._unmeasured(name, reading)
        if dimension.type == "angle":
            value, error = reading.value, reading.error
        else:
            value, error = self.calibration.length(reading), self.calibration.error(reading)
        uncertainty = _COVERAGE * math.hypot(error, self.calibration.scatter.get(name, 0))
        unit = self._unit(dimension)
        verdict, finding = _decide(value, uncertainty, dimension)
        reason = f"{written(value, uncertainty, unit)} {finding}"
        return Measure(name, value, uncertainty, unit, dimension.low, dimension.high, verdict, reason)


def load_gauge(path: str | os.PathLike[str]) -> Gauge:
    """Read a gauge file and its calibration. Raises ConfigError, naming what is wrong."""
    drawing = read_config(Path(path), Drawing)
    if drawing.calibration:
        return Gauge(drawing, read_calibration(drawing.calibration, drawing.units))
    assert drawing.pixel_size, "a Drawing has one or the other"
    return Gauge(drawing, Calibration(units=drawing.units, pixel_size=drawing.pixel_size))


def check_size(size: tuple[int, ...], calibrated: tuple[int, ...] | None) -> None:
    if calibrated and size != calibrated:
        raise PhotoError(
            "the photo is {} × {} pixels, and the calibration is for {} × {}".format(*size, *calibrated)
        )


def reading_of(dimension: Dimension, survey: Survey) -> Reading | str:
    """A dimension in pixels or degrees, or why there is none."""
    fits: list[Fit] = []
    for name in dimension.features:
        fit = survey.fits[name]
        if isinstance(fit, str):
            return _not_found(name, fit)
        fits.append(fit)
    return read(dimension.type, fits)


def written(value: float, uncertainty: float, unit: str) -> str:
    """A value to the second digit of its uncertainty."""
    places = max(0, 1 - math.floor(math.log10(max(uncertainty, 1e-5))))
    return f"{value:.{places}f} ± {uncertainty:.{places}f} {unit}".replace(" °", "°")


def _not_found(feature: str, why: str) -> str:
    return f"'{feature}' was not found: {why}"


def _decide(value: float, uncertainty: float, dimension: Dimension) -> tuple[Verdict, str]:
    """A part passes only where its whole interval lies within the tolerance."""
    margins = []
    if dimension.low is not None:
        margins.append((value - dimension.low, "under", dimension.low))
    if dimension.high is not None:
        margins.append((dimension.high - value, "over", dimension.high))
    margin, side, limit = min(margins)
    if margin >= uncertainty:
        return "pass", "is within tolerance"
    if margin < -uncertainty:
        return "fail", f"is {side} the limit of {limit:.10g}"
    return "review", f"is too near the limit of {limit:.10g} to tell"
