"""Face-milled steel blocks. Both a block's photos and its Ra come from one height map.

The cutter and the camera are those of the Deep CORAL paper: 100 mm across with six inserts at 600 r/min,
and six crops of 466 × 450 pixels that cover a block of 60 × 40 mm.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from rakelight.core.grades import parse_bands
from rakelight.core.images import Pixels
from rakelight.core.preprocessing import resize
from rakelight.data.crops import PAPER_CROP, PAPER_GRID, cut, grid_boxes
from rakelight.data.samples.drawing import Field, photograph

_GRADES = parse_bands("rl")
CLASSES = tuple(_GRADES.names[1:-1])
FEEDS = (200.0, 1100.0)
"""mm a minute."""

_CUTTER_RADIUS, _EDGE_RADIUS, _SPINDLE = 50.0, 12.0, 600
_RUN_OUT = np.array([0.0, 6.0, 11.0, 14.0, 9.0, 4.0])
"""How far each insert stands back from the deepest, in µm."""
_PIXEL, _STYLUS_STEP = 0.0425, 0.005
_TRAVEL = np.arange(-10, 75, _STYLUS_STEP)


@dataclass(frozen=True)
class Block:
    """Positions are in mm from a corner, along the feed (x) and across it (y). Heights are in µm."""

    feed: float
    seed: tuple[int, ...]

    @cached_property
    def _feed_marks(self) -> Field:
        """The profile along the feed: at each point, the lowest that any insert's curved edge reached."""
        rng = np.random.default_rng([*self.seed, 1])
        per_insert = self.feed / _SPINDLE / len(_RUN_OUT)
        run_out = _RUN_OUT + rng.normal(0, 0.15, len(_RUN_OUT))
        chatter = rng.normal(0, 0.3, 2000)
        cuts = np.rint(_TRAVEL / per_insert).astype(int) + np.arange(-4, 5)[:, None]
        nose = 1000 * (_TRAVEL - cuts * per_insert) ** 2 / (2 * _EDGE_RADIUS)
        return (nose + run_out[cuts % len(run_out)] + chatter[cuts]).min(0).astype(np.float32)[None]

    @cached_property
    def _tearing(self) -> Field:
        """A tile of fine random roughness."""
        return np.random.default_rng([*self.seed, 2]).standard_normal((307, 311), np.float32) * 0.35

    def heights(self, x: Field, y: Field) -> Field:
        behind_arc = _CUTTER_RADIUS - np.sqrt(_CUTTER_RADIUS**2 - (y - 20) ** 2)
        along = (x + behind_arc - float(_TRAVEL[0])) / _STYLUS_STEP
        marks = cv2.remap(
            self._feed_marks, along, np.zeros_like(along), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        return marks + cv2.remap(self._tearing, x * 14, y * 9, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)

    def traces(self) -> Field:
        """Six stylus traces of 12.5 mm, spread over the block and across the lay."""
        steps = np.arange(0, 12.5, _STYLUS_STEP)
        starts = np.array([(x, y) for x in (4, 24, 44) for y in (14, 26)])
        x, y = np.broadcast_arrays(starts[:, :1] + steps, starts[:, 1:])
        return self.heights(x.astype(np.float32), y.astype(np.float32))

    @cached_property
    def ra(self) -> float:
        traces = self.traces()
        return float(abs(traces - traces.mean(1, keepdims=True)).mean())

    def crops(self, shot: int, light: str, width: int | None = None, count: int = 6) -> list[Pixels]:
        """The first `count` crops of one photo. The block is put down anew for each `shot`."""
        rng = np.random.default_rng([*self.seed, 3, shot, ord(light)])
        turn, left, top = rng.uniform(-0.05, 0.05), rng.uniform(0, 0.5), rng.uniform(0, 1)
        whole = (PAPER_CROP[0] * PAPER_GRID[0], PAPER_CROP[1] * PAPER_GRID[1])
        boxes = grid_boxes(whole, PAPER_GRID, PAPER_CROP)
        reflectance = rng.uniform(0.42, 0.5)
        crops = []
        for place in rng.permutation(len(boxes))[:count]:
            columns, rows = np.meshgrid(*(np.arange(n + 1, dtype=np.float32) for n in PAPER_CROP))
            x, y = (columns + boxes[place][0]) * _PIXEL, (rows + boxes[place][1]) * _PIXEL
            heights = self.heights(x + turn * (y - 20) + left, y - turn * (x - 30) + top)
            slope = cut(np.diff(heights, axis=1), (0, 0, *PAPER_CROP)) / (1000 * _PIXEL)
            # Facets that tilt towards the lamp mirror it. Lamp C stands elsewhere, so other facets do.
            mirroring = -0.008 if light == "C" else 0.03
            shade: Field = 0.55 + np.exp(-(((slope - mirroring) / 0.035) ** 2))
            shade = cv2.GaussianBlur(shade * (reflectance / float(shade.mean())), (0, 0), 0.6)
            pixels = photograph(shade, light, rng)
            crops.append(
                resize(pixels, (width, round(width * PAPER_CROP[1] / PAPER_CROP[0]))) if width else pixels
            )
        return crops


@lru_cache(maxsize=64)
def mill(label: str, seed: int) -> Block:
    """A block of one grade: the feed is adjusted until the measured Ra lies in the grade's middle part."""
    rank = CLASSES.index(label)
    low, high = _GRADES.edges[rank : rank + 2]
    wanted = low + (high - low) * np.random.default_rng([seed, rank]).uniform(0.25, 0.75)
    slow, fast = FEEDS
    for _ in range(10):
        block = Block((slow + fast) / 2, (seed, rank))
        if abs(block.ra - wanted) < 0.02:
            break
        slow, fast = (block.feed, fast) if block.ra < wanted else (slow, block.feed)
    return block
