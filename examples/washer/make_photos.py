"""Render the synthetic photos of the washer example into photos/, beside this file or in a given folder."""

import sys
from pathlib import Path

import numpy as np

from rakelight.core.images import write_photo
from rakelight.gauge.synthetic import disc, photograph

SIZE = (800, 600)
PIXEL = 0.05  # mm; the calibration has to find this
GLARE = 0.3  # pixels that the backlight eats into every edge; and this

folder = (Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent) / "photos"
random = np.random.default_rng(1)


def shoot(name, outer=23.67, inner=19.02, off_centre=0.0, chip=0.0, dust=3):
    centre = complex(400 + random.uniform(-100, 100), 300 + random.uniform(-30, 30))
    radius = outer / 2 / PIXEL - GLARE
    cover = disc(SIZE, centre, radius)
    if inner:
        cover -= disc(SIZE, centre + off_centre / PIXEL, inner / 2 / PIXEL + GLARE)
    for turn in np.exp(2j * np.pi * random.random(dust)):
        cover = np.maximum(cover, disc(SIZE, centre + radius * turn, random.uniform(2, 5)))
    if chip:
        cover *= 1 - disc(SIZE, centre + radius * np.exp(-0.7j), chip / PIXEL)
    write_photo(folder / name, photograph(cover, blur=1, noise=2, seed=random.integers(2**32)))


masters = ["image,outer_diameter,inner_diameter"]
for number, (outer, inner) in enumerate([(23.64, 18.98), (23.67, 19.02), (23.70, 19.06)], 1):
    shoot(f"masters/{number}.png", outer, inner, dust=0)
    masters.append(f"masters/{number}.png,{outer},{inner}")
(folder / "masters.csv").write_text("\n".join(masters) + "\n")

shoot("parts/good.png")
shoot("parts/oversize.png", outer=23.76)
shoot("parts/off-centre.png", off_centre=0.09)
shoot("parts/chipped.png", chip=0.4)
shoot("parts/unpunched.png", inner=0)

study = ["image,part"]
for part in range(1, 6):
    outer, inner = random.normal(23.67, 0.01), random.normal(19.03, 0.015)
    for take in (1, 2):
        shoot(f"study/{part}-{take}.png", outer, inner)
        study.append(f"study/{part}-{take}.png,{part}")
(folder / "study.csv").write_text("\n".join(study) + "\n")
print(f"Wrote synthetic photos to {folder}")
