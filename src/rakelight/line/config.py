"""A station's TOML file."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, HttpUrl, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from rakelight.core.config import LocalPath, Section, read_config
from rakelight.core.errors import ConfigError, suggestion
from rakelight.line.connectors.config import Connectors
from rakelight.line.rules import Grader, Rule

DATA_FOLDER = Path("rakelight-data")
Days = Annotated[float, Field(gt=0, le=36_500)]
Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]+$")]


def _once_each(what: str, names: Iterable[object]) -> None:
    for name, count in Counter(names).items():
        if count > 1 and name is not None:
            raise ValueError(f"{what} '{name}' is used twice")


class Checks(Section):
    """What is done with the photos of one view."""

    model: LocalPath | None = None
    gauge: LocalPath | None = None
    good: list[LocalPath] = Field(default_factory=list)
    """Reference photos, or folders of them, that must pass."""
    bad: list[LocalPath] = Field(default_factory=list)
    photos: LocalPath | None = None
    """The data that the model was taught on, for retraining."""


class ViewConfig(Checks):
    name: Name

    @model_validator(mode="after")
    def _inspects(self) -> Self:
        if not (self.model or self.gauge):
            raise ValueError("give a model, a gauge or both")
        return self


class ProductConfig(Checks):
    """A product with one view may give that view's keys directly."""

    name: Name
    number: NonNegativeInt | None = None
    views: list[ViewConfig] = Field(default_factory=list)
    deadline_s: Annotated[float, Field(gt=0, le=7 * 86_400)] = 30
    grades: list[Name] = Field(default_factory=list)
    lowest_pass: str | None = None
    rules: list[Rule] = Field(default_factory=list)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.views and (misplaced := self.model_fields_set & set(Checks.model_fields)):
            raise ValueError(f"'{min(misplaced)}' belongs under a view, since this product has views")
        if not (self.views or self.model or self.gauge):
            raise ValueError("give a model, a gauge or views")
        _once_each("the view name", (view.name for view in self.views))
        _once_each("the grade", self.grades)
        _once_each("the rule name", (rule.name for rule in self.rules))
        if (self.grades or self.rules or self.lowest_pass) and len(self.grades) < 2:
            raise ValueError('grades: give two or more, best first, such as ["A", "B", "reject"]')
        if self.lowest_pass not in (None, *self.grades[:-1]):
            raise ValueError(f"lowest_pass: choose from {', '.join(self.grades[:-1])}")
        if len(self.grades) > 2 and self.lowest_pass is None:
            raise ValueError("lowest_pass: name the lowest grade that still passes")
        for number, rule in enumerate(self.rules, 1):
            for key, known in (("grade", self.grades), ("view", list(self.checks))):
                if (given := getattr(rule, key)) not in (None, *known):
                    raise ValueError(f"rules[{number}].{key}: no {key} '{given}'. {suggestion(given, known)}")
        return self

    @property
    def checks(self) -> dict[str, Checks]:
        """By view. The only view of a product that names none is called ''."""
        return {view.name: view for view in self.views} or {"": self}

    @cached_property
    def grader(self) -> Grader:
        passing = self.grades.index(self.lowest_pass) + 1 if self.lowest_pass else 1
        return Grader(self.grades, passing, self.rules)

    @cached_property
    def rule_set(self) -> dict[str, Any]:
        return self.model_dump(include={"grades", "lowest_pass", "rules"}, exclude_defaults=True)

    @cached_property
    def rules_version(self) -> str:
        return hashlib.sha256(json.dumps(self.rule_set, sort_keys=True).encode()).hexdigest()[:12]


class AlarmConfig(Section):
    subgroup: Annotated[int, Field(ge=10, le=10_000)] = 100
    baseline_parts: Annotated[int, Field(le=100_000)] = 2000
    sigmas: PositiveFloat = 4
    window_minutes: PositiveInt = 60
    reject_run: Annotated[int, Field(ge=2)] = 5
    drift_photos: Annotated[int, Field(ge=10, le=10_000)] = 50
    min_free_gb: Annotated[float, Field(ge=0)] = 2

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if self.baseline_parts < 5 * self.subgroup:
            raise ValueError("baseline_parts must be at least five times subgroup")
        return self


class Webhook(Section):
    name: Name = "webhook"
    url: HttpUrl
    topics: list[Literal["alarm", "record"]] = Field(default=["alarm"], min_length=1)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)


class StationConfig(Section):
    name: Name | None = None
    data: LocalPath = Field(default=DATA_FOLDER, validate_default=True)
    database: str | None = Field(default=None, repr=False)
    products: list[ProductConfig] = Field(min_length=1)
    review_sample: Annotated[float, Field(ge=0, le=1)] = 0.02
    queue: Annotated[int, Field(ge=1, le=1000)] = 32
    max_upload_mb: PositiveFloat = 100
    sign_in: bool = False
    hosts: list[Name] = Field(default_factory=list)
    keep_photos_days: dict[Literal["pass", "review", "fail", "error"], Days] = Field(default_factory=dict)
    alarms: AlarmConfig = Field(default_factory=AlarmConfig)
    webhooks: list[Webhook] = Field(default_factory=list)
    connectors: Connectors = Field(default_factory=Connectors)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        _once_each("products: the name", (product.name for product in self.products))
        _once_each("products: the number", (product.number for product in self.products))
        _once_each("webhooks: the name", (webhook.name for webhook in self.webhooks))
        return self

    @property
    def max_upload_bytes(self) -> int:
        return int(self.max_upload_mb * 1e6)


def read_station(
    path: Path, *, data: Path | None = None, database: str | None = None, name: str | None = None
) -> StationConfig:
    """A station from its TOML file, or the plainest station around a model folder."""
    if path.is_dir():
        product = ProductConfig(name=path.resolve().name[:100] or "model", model=path.absolute())
        config = StationConfig(products=[product], data=DATA_FOLDER.absolute())
    elif path.exists():
        config = read_config(path, StationConfig)
    else:
        raise ConfigError(f"{path}: no such model folder or station file")
    given = {"data": data and data.absolute(), "database": database, "name": name}
    return config.model_copy(update={key: value for key, value in given.items() if value})
