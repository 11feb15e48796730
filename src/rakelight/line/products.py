"""A product with its models and gauges loaded."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rakelight.core.errors import ConfigError, PhotoError, RakelightError, suggestion
from rakelight.core.images import PhotoSource, name_of, read_photo
from rakelight.core.results import Verdict, worst
from rakelight.data.photos import list_photos
from rakelight.line.config import Checks, ProductConfig
from rakelight.line.errors import BadRequest
from rakelight.line.records import Shot, now, storable
from rakelight.line.rules import ANOMALY, VALUE, Outcome, findings
from rakelight.runtime.model import Model, load

log = logging.getLogger(__name__)
Light = tuple[float, ...] | None


class View:
    """One camera's checks."""

    def __init__(self, name: str, checks: Checks, model: Model | None = None) -> None:
        self.name = name
        self.checks = checks
        self.model = model or (load(checks.model) if checks.model else None)
        self.gauge = None
        if checks.gauge:
            from rakelight.gauge import load_gauge

            self.gauge = load_gauge(checks.gauge)

    @property
    def good(self) -> list[str]:
        return list(self.model.manifest.good) if self.model else []

    @property
    def labels(self) -> list[str]:
        return list(self.model.manifest.labels) if self.model else []

    def shoot(self, photo: PhotoSource, image: str, called: str) -> tuple[Shot, Light]:
        """Inspect one photo. Whatever goes wrong gives the verdict `error`."""
        shot = Shot(
            called, image, "error", "",
            model_version=self.model.version if self.model else None,
            gauge_version=self.gauge.version if self.gauge else None,
        )  # fmt: skip
        try:
            pixels = read_photo(photo)
            prediction = self.model.predict(pixels) if self.model else None
            measurement = self.gauge.measure(pixels) if self.gauge else None
        except PhotoError as error:
            return replace(shot, reason=str(error).replace(name_of(photo), image, 1)), None
        except Exception as error:
            log.exception("Inspecting %r failed", image)
            return replace(shot, reason=storable(f"The inspection failed: {error!r}")), None
        results = [result for result in (prediction, measurement) if result]
        verdict = worst(result.verdict for result in results)
        reason = "; ".join(result.reason for result in results if result.verdict == verdict)
        measures = measurement.to_dict().get("measures", []) if measurement else []
        verdicts = [result.verdict for result in results] + [measure["verdict"] for measure in measures]
        shot = replace(
            shot,
            verdict=verdict,
            reason=reason.replace("<array>", image),
            prediction=prediction.to_dict() | {"image": image} if prediction else None,
            measures=measures,
            unsure="review" in verdicts,
        )
        return shot, prediction.light if prediction else None


@dataclass(frozen=True)
class Reference:
    """How one reference photo fared."""

    view: str
    image: str
    good: bool
    verdict: Verdict
    reason: str

    @property
    def right(self) -> bool:
        return self.verdict == "pass" if self.good else self.verdict in ("fail", "review")


@dataclass(frozen=True)
class Product:
    """Never changed, only replaced, so an inspection sees one set of models from start to end."""

    config: ProductConfig
    inspectors: dict[str, View]
    references: list[Reference] = field(default_factory=list)
    checked: int = 0

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def number(self) -> int | None:
        return self.config.number

    @property
    def views(self) -> list[str]:
        return list(self.inspectors)

    @property
    def grades(self) -> list[str]:
        return self.config.grades

    @property
    def deadline_s(self) -> float:
        return self.config.deadline_s

    @property
    def problem(self) -> str | None:
        """Why no part of this product may pass, if its reference check failed."""
        wrong = [reference for reference in self.references if not reference.right]
        if not wrong:
            return None
        return (
            f"The reference check of {self.name} failed on {len(wrong)} of {len(self.references)} photos: "
            f"the {'good' if wrong[0].good else 'bad'} reference {wrong[0].image} gave {wrong[0].verdict}."
        )

    def view(self, name: str) -> View:
        """The only view needs no naming, and an unnamed one answers to any name."""
        if name in self.inspectors:
            return self.inspectors[name]
        if self.views == [""] or (len(self.views) == 1 and not name):
            return self.inspectors[self.views[0]]
        raise BadRequest(f"{self.name} has no view '{name}'. {suggestion(name, self.views)}")

    def judge(self, shots: Sequence[Shot]) -> Outcome:
        good = [label for view in self.inspectors.values() for label in view.good]
        return self.config.grader.judge(shots, [list(findings(shot, good)) for shot in shots])

    def rechecked(self) -> "Product":
        """Inspect the reference photos, as parts are inspected."""
        references = []
        for name, view in self.inspectors.items():
            for good, sources in ((True, view.checks.good), (False, view.checks.bad)):
                try:
                    photos = list_photos(sources)
                except RakelightError as error:
                    references.append(Reference(name, sources[0].name, good, "error", str(error)))
                    continue
                for path in photos:
                    image = storable(path.name)
                    outcome = self.judge([view.shoot(path, image, name)[0]])
                    references.append(Reference(name, image, good, outcome.verdict, outcome.reason))
        return replace(self, references=references, checked=now())

    def with_model(self, view: str, folder: Path) -> "Product":
        swapped = View(view, self.inspectors[view].checks, load(folder))
        return _with_rules_checked(replace(self, inspectors=self.inspectors | {view: swapped}))


def _with_rules_checked(product: Product) -> Product:
    """Refuse a rule that names a defect or measure which no view can report: it would never fire."""
    for number, rule in enumerate(product.config.rules, 1):
        views = [view for view in product.inspectors.values() if rule.view in (None, view.name)]
        if rule.defect is not None:
            key, given = "defect", rule.defect
            known = [label for view in views for label in view.labels if label not in view.good]
            known += [ANOMALY, "*"] if any(view.labels for view in views) else []
        else:
            key, given = "measure", str(rule.measure)
            known = [name for view in views if view.gauge for name in view.gauge.names]
            estimates = [m for view in views if view.model and (m := view.model.manifest.measure)]
            known += [VALUE] if estimates else []
            if given == VALUE and not all(estimate.tolerance for estimate in estimates):
                raise ConfigError(
                    f"product '{product.name}': rules[{number}]: the model has no tolerance, so no part "
                    "could pass at any grade. Train it with --tolerance."
                )
        if given not in known:
            raise ConfigError(
                f"product '{product.name}': rules[{number}].{key}: nothing here reports '{given}'. "
                + (suggestion(given, dict.fromkeys(known)) if known else "")
            )
    return product


def load_product(config: ProductConfig) -> Product:
    views = {}
    for name, checks in config.checks.items():
        place = f"product '{config.name}'" + (f", view '{name}'" if name else "")
        try:
            views[name] = View(name, checks)
        except RakelightError as error:
            raise type(error)(f"{place}: {error}") from None
        for key, paths in (("good", checks.good), ("bad", checks.bad), ("photos", [checks.photos])):
            for path in paths:
                if path and not path.exists():
                    raise ConfigError(f"{place}: {key}: {path} does not exist")
    return _with_rules_checked(Product(config, views))
