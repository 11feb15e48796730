"""What a station records and reports."""

import time
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal

from rakelight.core.results import Verdict
from rakelight.line.errors import BadRequest

MAX_TEXT = 200


def now() -> int:
    """Milliseconds since 1970, as every stored time is."""
    return time.time_ns() // 1_000_000


def local(moment: int) -> datetime:
    return datetime.fromtimestamp(moment / 1000, UTC).astimezone()


def iso(moment: int) -> str:
    return local(moment).isoformat(timespec="milliseconds")


def storable(text: str) -> str:
    """Text without what a database refuses: NUL, and the stray bytes of an undecodable file name."""
    return text.replace("\0", "").encode(errors="replace").decode()


def checked(name: str, text: str, limit: int = MAX_TEXT) -> str:
    """A user's text, less the white space that scanners and PLCs pad it with."""
    text = text.strip("\0").strip()
    if len(text) > limit:
        raise BadRequest(f"{name} is over {limit} characters long")
    if storable(text) != text:
        raise BadRequest(f"{name} holds characters that are not text")
    return text


@dataclass(frozen=True)
class Tags:
    """What the line knows of a part."""

    part: str = ""
    tray: str = ""
    batch: str = ""
    machine: str = ""


TAGS = tuple(tag.name for tag in fields(Tags))


@dataclass(frozen=True)
class Shot:
    """The result of one photo: the worse of the model's and the gauge's."""

    view: str
    image: str
    verdict: Verdict
    reason: str
    prediction: dict[str, Any] | None = None
    """The model's `predict` row."""
    measures: list[dict[str, Any]] = field(default_factory=list)
    unsure: bool = False
    """Whether any check asked for review, even where another failed."""
    model_version: str | None = None
    gauge_version: str | None = None

    @property
    def told(self) -> str:
        return f"{self.view}: {self.reason}" if self.view else self.reason

    def to_dict(self) -> dict[str, Any]:
        own = {"view": self.view, "image": self.image, "verdict": self.verdict, "reason": self.reason}
        applying = {
            name: value
            for name in ("measures", "model_version", "gauge_version")
            if (value := getattr(self, name))
        }
        return (self.prediction or {}) | own | applying


@dataclass(frozen=True)
class Decision:
    """What a person made of a part. `label` and `value` describe the view at `position`."""

    verdict: Literal["pass", "fail"]
    reviewer: str
    time: int
    revision: int
    label: str | None = None
    value: float | None = None
    position: int = 0
    grade: str | None = None
    note: str = ""

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"time": iso(self.time)}


@dataclass(frozen=True)
class Record:
    """One part. The machine's verdict never changes once it is no longer `pending`."""

    id: int
    time: int
    station: str
    product: str
    part: str
    tray: str
    batch: str
    machine: str
    rules_version: str
    deadline: int
    verdict: Verdict | Literal["pending"] = "pending"
    reason: str = ""
    deciding: int = 0
    grade: str | None = None
    rule: str | None = None
    downgraded: bool = False
    defects: tuple[str, ...] = ()
    elapsed_ms: int = 0
    picked: str | None = None
    """Why a person should look at it: `unsure`, `downgraded` or `sample`."""
    views: tuple[Shot, ...] = ()
    decisions: tuple[Decision, ...] = ()
    """Oldest first. The last one stands."""

    @property
    def review(self) -> Decision | None:
        return self.decisions[-1] if self.decisions else None

    def to_dict(self) -> dict[str, Any]:
        """The deciding view's `predict` row, under the part's own verdict, grade and identity."""
        row = {"id": self.id} | self.views[self.deciding].to_dict()
        row.pop("grade", None)
        names = ("verdict", "reason", "grade", "rule", "station", "product", *TAGS, "downgraded", "defects")
        row |= {name: value for name in names if (value := getattr(self, name)) is not None}
        row |= {
            "time": iso(self.time),
            "elapsed_ms": self.elapsed_ms,
            "rules_version": self.rules_version,
            "views": [shot.to_dict() for shot in self.views],
        }
        if measures := [measure for shot in self.views for measure in shot.measures]:
            row["measures"] = measures
        if self.review:
            row["review"] = self.review.to_dict()
        return row


@dataclass(frozen=True)
class Alarm:
    """`key` names the condition, so that it alarms once. `details` lets pages word it in any language."""

    kind: str
    key: str
    message: str
    details: dict[str, Any] = field(default_factory=dict)
    time: int = field(default_factory=now)


@dataclass(frozen=True)
class Event:
    """What a sink receives. An event may arrive twice, with the same `id`."""

    id: str
    topic: str
    payload: dict[str, Any]


@dataclass(frozen=True)
class Health:
    station: str
    product: str
    problems: list[str]
    in_flight: int
    free_bytes: int
    open_alarms: int
    backlog: dict[str, int]

    @property
    def ready(self) -> bool:
        return not self.problems
