"""The JSON half of a model folder. `docs/architecture.md` describes the format."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rakelight.core.config import Section
from rakelight.core.grades import Bands
from rakelight.core.preprocessing import Preprocessing

FORMAT_VERSION = 1
Share = Annotated[float, Field(ge=0, le=1)]


class Epoch(Section):
    """One point of a training curve."""

    loss: float
    accuracy: float | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None


class Thresholds(Section):
    """Cuts on `defect_score`. Between them, a person decides."""

    pass_below: Share
    fail_from: Share


class Measure(Section):
    """How the last layer's one output becomes a value such as Ra."""

    power: Annotated[float, Field(gt=0)]
    """The model predicts the value raised to this power."""
    margin: float
    """Half the width of the 90 % interval, on that scale."""
    bands: Bands | None = None
    tolerance: tuple[float | None, float | None] | None = None


class Familiar(Section):
    """What the training photos were like. A photo outside these limits never passes."""

    sizes: list[tuple[int, int]]
    distances: list[float]
    """For each class, how far a photo's features may lie from the nearest training photo's."""
    furthest_light: float
    """How far simulated light took a training photo."""
    darkest: float
    most_glare: float
    least_contrast: float
    least_sharpness: float
    worst_flaw: float | None = None
    """The strongest local flaw that a good part may show, where the network maps flaws."""


class Provenance(Section):
    created: str
    rakelight: str
    data: str | None
    settings: dict[str, Any]
    backbone: str | None
    licence: str | None
    weights: int
    """The network's parameter count."""
    photos: list[str]
    """A digest of each training photo, so that evaluation can tell when it meets one again."""
    parts: list[str]
    expected: dict[str, Any]
    """Metrics on parts held out from fitting."""
    history: list[Epoch] = Field(default_factory=list)
    details: dict[str, Any] = Field(default_factory=dict)

    @property
    def bands(self) -> Bands | None:
        """The bands given in training, which name the classes of a model taught on graded values."""
        return Bands(**self.settings["bands"]) if self.settings.get("bands") else None


class StoredFile(Section):
    name: Annotated[str, Field(pattern=r"^[a-z]+-[0-9a-f]+\.[a-z]+$")]
    sha256: str


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    method: str
    task: Literal["classes", "good only", "value"]
    labels: list[str]
    good: list[str]
    verified: bool = True
    """False after adaptation, until labelled parts under the new light confirm the thresholds."""
    preprocessing: Preprocessing
    thresholds: Thresholds | None = None
    measure: Measure | None = None
    familiar: Familiar
    provenance: Provenance
    files: dict[Literal["network", "arrays"], StoredFile] = Field(default_factory=dict)
