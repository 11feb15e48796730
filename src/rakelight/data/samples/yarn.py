"""Chemical-fibre yarn packages, seen end on: wound filament round a printed paper tube."""

import numpy as np

from rakelight.data.samples.drawing import Canvas, Scene, blend, polar

CLASSES = ("good", "hairiness", "tripped_filament", "broken_tube")
_BORE, _TUBE = 0.21, 0.31


def draw(label: str, size: int, rng: np.random.Generator) -> Scene:
    canvas = Canvas(size, rng)
    radius, angle = canvas.radius, canvas.angle
    rim = rng.uniform(0.76, 0.84)
    layers = rng.standard_normal(160, np.float32)[np.minimum(radius * 110, 159).astype(np.intp)]
    sheen = 0.06 * np.cos(2 * angle + rng.uniform(0, np.pi))
    wound = rng.uniform(0.56, 0.66) + sheen + 0.018 * layers + 0.01 * canvas.noise(30) - 0.08 * radius**4
    package = canvas.inside(rim - radius)
    shade = blend(0.08 + 0.008 * canvas.noise(6), wound, package)

    printed = np.clip(4 * np.cos(int(rng.integers(8, 14)) * angle), 0, 1)
    tube = canvas.inside(_TUBE - radius)
    shade = blend(shade, 0.36 + 0.12 * printed + 0.015 * canvas.noise(60), tube)
    shade = blend(shade + 0.2 * canvas.relief(tube), 0.06, canvas.inside(_BORE - radius))

    where = rng.uniform(0, 2 * np.pi)
    defect = None
    if label == "hairiness":
        defect = np.zeros_like(shade)
        for root in where + rng.normal(0, 0.16, rng.integers(4, 9)):
            path = canvas.wander(
                polar(rim - 0.02, root), root + rng.normal(0, 0.4), rng.uniform(0.1, 0.2), 0.35
            )
            defect = np.maximum(defect, canvas.stroke(path, 0.008))
        shade = blend(shade, 0.75, defect)
    elif label == "tripped_filament":
        # A filament slipped off the edge, and runs across the face as a chord.
        chord = np.stack([polar(rim, where), polar(rim, where + rng.uniform(1.1, 2.1))])
        defect = canvas.stroke(chord, rng.uniform(0.012, 0.02))
        shade = blend(shade, 0.95, defect) + 0.4 * canvas.relief(defect)
    elif label == "broken_tube":
        x, y = polar(_BORE + 0.03, where)
        torn = rng.uniform(0.1, 0.16) + 0.02 * canvas.noise(36)
        defect = canvas.disc(x, y, torn) * tube * canvas.inside(radius - _BORE)
        shade = blend(shade, 0.07, defect) - 0.4 * canvas.relief(defect)
    return Scene(shade, defect)
