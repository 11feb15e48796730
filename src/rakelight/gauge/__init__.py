"""Measuring parts against a drawing.

>>> gauge = load_gauge("washer.toml")
>>> gauge.measure("part.png").verdict
'pass'
"""

from rakelight.gauge.gauge import Gauge, load_gauge
from rakelight.gauge.results import Measure, Measurement

__all__ = ["Gauge", "Measure", "Measurement", "load_gauge"]
