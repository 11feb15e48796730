"""Metal injection-moulded spur gears, seen from above."""

import numpy as np

from rakelight.data.samples.drawing import Canvas, Field, Scene, blend, polar

CLASSES = ("good", "deformed", "scratched")
_TEETH = 18
_ROOT, _TIP = 0.68, 0.86


def draw(label: str, size: int, rng: np.random.Generator) -> Scene:
    canvas = Canvas(size, rng)
    radius, angle = canvas.radius, canvas.angle
    defect: Field | None = None
    if label == "deformed":
        # A few neighbouring teeth slumped in the furnace: shorter, leaning, and lumpy.
        place = (angle - rng.uniform(0, 2 * np.pi)) % (2 * np.pi) - np.pi
        slump = np.exp(-((place / rng.uniform(0.5, 0.75)) ** 4))
        outer = np.clip((radius - 0.55) / (_TIP - 0.55), 0, 1)
        angle = angle + slump * outer**2 * float(rng.choice([-1, 1]) * rng.uniform(0.25, 0.4))
        radius = radius + slump * outer * (rng.uniform(0.17, 0.26) + 0.06 * canvas.noise(18))
        defect = (slump > 0.5) * canvas.inside(0.16 - abs(canvas.radius - 0.72))

    from_crest = abs((angle * (_TEETH / (2 * np.pi))) % 1 - 0.5) * (2 * np.pi / _TEETH) * radius
    up_tooth = np.clip((radius - _ROOT) / (_TIP - _ROOT), 0, 1)
    tooth = canvas.inside(np.minimum(0.076 - 0.046 * up_tooth**2 - from_crest, _TIP - radius))
    keyway = canvas.inside(np.minimum(0.045 - abs(canvas.y), 0.1 - abs(canvas.x - 0.13)))
    body = np.maximum(tooth, canvas.inside(_ROOT - radius)) * canvas.inside(radius - 0.17) * (1 - keyway)
    hub = canvas.inside(0.3 - radius)

    metal = rng.uniform(0.52, 0.62) + 0.05 * hub + 0.012 * canvas.noise(8) + 0.02 * canvas.noise(110)
    if label == "scratched":
        defect = np.zeros_like(metal)
        for _ in range(rng.integers(1, 4)):
            where = rng.uniform(0, 2 * np.pi)
            heading = where + float(rng.choice([-1, 1])) * rng.uniform(1.9, 2.2)
            path = canvas.wander(polar(rng.uniform(0.55, 0.64), where), heading, rng.uniform(0.5, 0.8), 0.04)
            defect = np.maximum(defect, canvas.stroke(path, rng.uniform(0.012, 0.022)) * body)
        metal = blend(metal, 0.22, defect) - 0.5 * canvas.relief(defect)
    shade = blend(0.1 + 0.008 * canvas.noise(6), metal + 0.45 * canvas.relief(body * (1 + 0.6 * hub)), body)
    return Scene(shade, defect)
