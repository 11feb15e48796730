"""Visual inspection for manufactured parts.

>>> model = rakelight.train("photos/", out="gears")  # or rakelight.load("gears")
>>> model.predict("part.png").verdict
'pass'
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries read their switches when imported, and report usage unless told not to.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0")

if TYPE_CHECKING:
    from rakelight.core.edges import Edges as Edges
    from rakelight.core.edges import find_edges as find_edges
    from rakelight.core.errors import RakelightError as RakelightError
    from rakelight.core.results import Prediction as Prediction
    from rakelight.core.results import Region as Region
    from rakelight.evaluation.evaluate import Evaluation as Evaluation
    from rakelight.evaluation.evaluate import evaluate as evaluate
    from rakelight.evaluation.verify import verify as verify
    from rakelight.gauge import load_gauge as load_gauge
    from rakelight.runtime.adaptation import adapt as adapt
    from rakelight.runtime.model import Model as Model
    from rakelight.runtime.model import load as load
    from rakelight.training.pipeline import train as train

_HOMES = {
    "Edges": "core.edges",
    "Evaluation": "evaluation.evaluate",
    "Model": "runtime.model",
    "Prediction": "core.results",
    "RakelightError": "core.errors",
    "Region": "core.results",
    "adapt": "runtime.adaptation",
    "evaluate": "evaluation.evaluate",
    "find_edges": "core.edges",
    "load": "runtime.model",
    "load_gauge": "gauge",
    "train": "training.pipeline",
    "verify": "evaluation.verify",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that predicting never loads torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rakelight' has no attribute {name!r}")
    from rakelight.core.errors import naming_extras

    with naming_extras():
        return getattr(import_module(f"rakelight.{_HOMES[name]}"), name)
