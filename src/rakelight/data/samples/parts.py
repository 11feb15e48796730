"""Small stamped link plates, which stand in for precision parts."""

import cv2
import numpy as np

from rakelight.data.samples.drawing import Canvas, Scene, blend

CLASSES = ("good", "scratch", "missing_material", "fracture")
_HALF_LENGTH, _HALF_WIDTH = 0.42, 0.44


def draw(label: str, size: int, rng: np.random.Generator) -> Scene:
    canvas = Canvas(size, rng, turn=0.12)  # the plate sits in a nest
    from_spine = cv2.magnitude(np.maximum(abs(canvas.x) - _HALF_LENGTH, 0), canvas.y)
    holes = canvas.disc(-0.5, 0, 0.14) + canvas.disc(0.5, 0, 0.14)
    body = canvas.inside(_HALF_WIDTH - from_spine) * (1 - holes)
    metal = rng.uniform(0.5, 0.62) + 0.012 * canvas.noise(8) + 0.015 * canvas.noise(120)
    side = float(rng.choice([-1, 1]))
    defect = None
    if label == "scratch":
        start = np.array([side * rng.uniform(0.2, 0.4), rng.uniform(-0.3, 0.3)])
        heading = np.pi * (side > 0) + rng.uniform(-0.6, 0.6)
        defect = canvas.stroke(canvas.wander(start, heading, rng.uniform(0.45, 0.75), 0.03), 0.02) * body
        metal = blend(metal, 0.92, defect)
    elif label == "missing_material":
        bite = rng.uniform(0.13, 0.22) + 0.02 * canvas.noise(20)
        defect = canvas.disc(rng.uniform(-0.55, 0.55), side * _HALF_WIDTH, bite) * body
        body = body - defect
    elif label == "fracture":
        start = np.array([rng.uniform(-0.3, 0.3), side * (_HALF_WIDTH + 0.08)])
        path = canvas.wander(start, -side * np.pi / 2, rng.uniform(0.6, 1), 0.12) + rng.normal(
            0, 0.018, (12, 2)
        )
        defect = canvas.stroke(path, rng.uniform(0.02, 0.035)) * body
        body = body - defect
    return Scene(blend(0.1 + 0.008 * canvas.noise(6), metal + 0.4 * canvas.relief(body), body), defect)
