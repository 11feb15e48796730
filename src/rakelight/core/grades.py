"""Ordered grades for a measured value, such as Ra."""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise

from rakelight.core.config import Section
from rakelight.core.errors import ConfigError


class Bands(Section):
    """Grade `names[i]` runs from `edges[i - 1]` to `edges[i]`; the first and last are open-ended."""

    edges: list[float]
    names: list[str]
    upper_limits: bool = False
    """Whether a value on an edge belongs to the grade below, as with a limit that may not be exceeded."""

    def rank(self, value: float) -> int:
        return (bisect_left if self.upper_limits else bisect_right)(self.edges, value)

    def grade(self, value: float) -> str:
        return self.names[self.rank(value)]


def _presets() -> dict[str, Bands]:
    paper = Bands(
        edges=[1.0, 1.4, 1.9, 2.5, 3.1, 3.7],
        names=["below RL1", "RL1", "RL2", "RL3", "RL4", "RL5", "above RL5"],
    )
    iso = Bands(
        edges=[0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.3, 12.5, 25, 50],
        names=[*(f"N{number}" for number in range(1, 13)), "above N12"],
        upper_limits=True,
    )
    return {"rl": paper, "paper": paper, "iso": iso, "iso-n": iso, "n": iso}


def parse_bands(text: str) -> Bands:
    """A preset (`rl`, `iso`), or rising edges (`1.6,3.2`), perhaps with names (`fine,1.6,rough`)."""
    if preset := _presets().get(text.strip().lower()):
        return preset
    separator = ";" if ";" in text else ","
    edges, names = [], []
    for word in (word.strip() for word in text.split(separator)):
        if re.fullmatch(r"-?(\d+[.,]?\d*|[.,]\d+)", word):
            edges.append(float(word.replace(",", ".")))
        elif word:
            names.append(word)
    if (
        not edges
        or any(low >= high for low, high in pairwise(edges))
        or len(names) not in (0, len(edges) + 1)
    ):
        raise ConfigError(
            f"--bands: cannot read '{text}'. Give a preset (rl, iso), rising edges (1.6,3.2), "
            "or edges with a name for each band (fine,1.6,medium,3.2,rough)."
        )
    between = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    return Bands(edges=edges, names=names or [f"below {edges[0]:g}", *between, f"{edges[-1]:g} and above"])
