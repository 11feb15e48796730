"""Calibrating scale and edge offset from photos of parts whose sizes are known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rakelight.core.errors import DataError, PhotoError
from rakelight.core.images import Pixels, read_photo, to_grey
from rakelight.core.parallel import in_order
from rakelight.core.progress import track
from rakelight.data.tables import read_table
from rakelight.gauge.calibration import UNKNOWN_EDGE, Calibration, Lens
from rakelight.gauge.dimensions import SIZES, Reading
from rakelight.gauge.drawing import Drawing
from rakelight.gauge.fitting import Fit
from rakelight.gauge.gauge import check_size, reading_of
from rakelight.gauge.locating import enclosing, find_part
from rakelight.gauge.results import Survey
from rakelight.gauge.surveying import Surveyor

_LIKELY_OFFSET = 2
"""In pixels. It decides only where the masters cannot tell an offset from a change of scale."""
_WORST_MISFIT = 5
"""In pixels. No camera explains a master that is this far from its stated size."""


@dataclass(frozen=True)
class Master:
    image: str
    photo_size: tuple[int, int]
    survey: Survey
    known: dict[str, float]
    """The true values, by measure."""


def read_masters(drawing: Drawing, table_path: Path, board: Calibration | None = None) -> list[Master]:
    """Survey the photos of a table that has an `image` column and a column for each known measure."""
    table = read_table(table_path)
    columns = {}
    for name in drawing.measures:
        plain, units = "_".join(name.casefold().split()), drawing.units.casefold()
        for column in (plain, f"{plain}_{units}", f"{plain}_({units})", f"{plain}_[{units}]"):
            if table.has(column):
                columns[name] = table.numbers(column)
    sizes = [name for name, dimension in drawing.measures.items() if dimension.type in SIZES]
    if not columns.keys() & sizes:
        raise DataError(
            f"{table_path}: needs a column of known values named after a diameter, width or distance "
            f"of the gauge ({', '.join(sizes) or 'it has none'})"
        )

    def master(number: int) -> Master:
        row = table.rows[number]
        path = table.file(row, "image")
        try:
            grey = to_grey(read_photo(path))
            check_size(grey.shape[1::-1], board.photo_size if board else None)
            survey = _survey(drawing, grey, board.lens if board else None)
        except PhotoError as error:
            raise table.error(row, str(error)) from None
        known = {name: value for name, values in columns.items() if (value := values[number]) is not None}
        return Master(str(path), (grey.shape[1], grey.shape[0]), survey, known)

    masters = list(track(in_order(master, range(len(table.rows))), "Masters", len(table.rows)))
    if len({master.photo_size for master in masters}) > 1:
        raise DataError(f"{table_path}: the photos differ in size, so they are not from one camera set-up")
    return masters


def _survey(drawing: Drawing, grey: Pixels, lens: Lens | None) -> Survey:
    problems = []
    for pixel_size in _pixel_sizes(drawing, grey, lens):
        try:
            survey = Surveyor(drawing, pixel_size, lens).survey(grey)
        except PhotoError as error:
            problems.append(str(error))
            continue
        missing = [f"'{name}': {fit}" for name, fit in survey.fits.items() if not isinstance(fit, Fit)]
        if not missing:
            return survey
        problems.append(missing[0])
    raise PhotoError(
        f"the master does not match the drawing ({problems[0]}). "
        "If the drawing is right, give 'pixel_size' in the gauge file to within 2 %."
    )


def _pixel_sizes(drawing: Drawing, grey: Pixels, lens: Lens | None) -> Iterator[float]:
    """Rough scales to try: the stated one, then those at which the drawing spans the part or a hole."""
    if stated := lens.pixel_size if lens else drawing.pixel_size:
        yield stated
    part = find_part(grey, drawing.part == "dark", drawing.whole, min(grey.shape) / 8, 2)
    for points in part.outlines[:4]:
        yield drawing.size() / max(1, 2 * enclosing(points).radius)


def fit_masters(drawing: Drawing, masters: Sequence[Master], lens: Lens | None = None) -> Calibration:
    """The pixel size and edge offset that bring the masters' sizes nearest to their known values."""
    seen = [
        (name, master, reading, known)
        for master in masters
        for name, known in master.known.items()
        if isinstance(reading := reading_of(drawing.measures[name], master.survey), Reading)
    ]
    sizes = [entry for entry in seen if drawing.measures[entry[0]].type in SIZES]
    if not sizes or min(known for *_, known in sizes) <= 0:
        raise DataError("The masters' known diameters, widths and distances must be above 0.")
    names = np.array([name for name, *_ in sizes])
    design = np.array([(reading.value, reading.growth) for _, _, reading, _ in sizes])
    truth = np.array([known for *_, known in sizes])
    rough = lens.pixel_size if lens else float(np.median(truth / design[:, 0]))
    # The unknowns are the scale's relative error and the offset. A checkerboard already fixes the first.
    scale_error = lens.scale_error() if lens else 1
    prior = np.diag([scale_error**-2, _LIKELY_OFFSET**-2])
    excess, noise = truth / rough - design[:, 0], np.full(len(sizes), UNKNOWN_EDGE)
    for _ in range(5):
        weighted = design.T / noise**2
        covariance = np.linalg.inv(weighted @ design + prior)
        solution = covariance @ weighted @ excess
        misfit = excess - design @ solution
        freedom = 1 - np.einsum("ij,jk,ki->i", design, covariance, weighted)
        for name in set(names):
            own = names == name
            # One made-up misfit of the usual size keeps a single master from looking perfect.
            noise[own] = np.sqrt((misfit[own] @ misfit[own] + UNKNOWN_EDGE**2) / (freedom[own].sum() + 1))
    if np.abs(misfit).max() > _WORST_MISFIT:
        name, master, _, known = sizes[np.abs(misfit).argmax()]
        raise DataError(
            f"{master.image}: {name} = {known:g} disagrees with the other known sizes "
            f"by {np.abs(misfit).max() * rough:.3g} {drawing.units}. Check the table."
        )
    pixel_size = rough * (1 + solution[0])
    scatter = dict(zip(map(str, names), noise * pixel_size, strict=True))
    for name in dict.fromkeys(name for name, *_ in seen if name not in scatter):
        unit = 1 if drawing.measures[name].type == "angle" else pixel_size
        misses = [reading.value * unit - known for other, _, reading, known in seen if other == name]
        scatter[name] = np.sqrt(np.mean(np.square(misses)))
    return Calibration(
        units=drawing.units,
        photo_size=masters[0].photo_size,
        pixel_size=pixel_size,
        edge_offset=solution[1] / (1 + solution[0]),
        covariance=covariance.tolist(),
        scatter=scatter,
        lens=lens,
    )
