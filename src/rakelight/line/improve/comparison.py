"""A candidate against the live model, on reviewed photos that neither was taught on."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rakelight.core.images import read_photo
from rakelight.data.dataset import Sample
from rakelight.data.survey import digest_of
from rakelight.runtime.model import Model


def unseen(samples: Sequence[Sample], models: Sequence[Model]) -> list[Sample]:
    """The samples of parts that no model has met, by name or by any of their photos."""
    photos = {digest for model in models for digest in model.manifest.provenance.photos}
    parts = {part for model in models for part in model.manifest.provenance.parts}
    parts |= {str(sample.part) for sample in samples if digest_of(read_photo(sample.image)) in photos}
    return [sample for sample in samples if sample.part not in parts]


def score(samples: Sequence[Sample], rows: Sequence[dict[str, Any]], good: Sequence[str]) -> dict[str, Any]:
    """Counts of photos, from a model's `predict` rows."""
    pairs = list(zip(samples, rows, strict=True))
    figures: dict[str, Any] = {"unsure": sum(row["verdict"] in ("review", "error") for row in rows)}
    if errors := [abs(row["value"] - s.value) for s, row in pairs if s.value is not None and "value" in row]:
        return figures | {"mae": fmean(errors)}
    bad = [row["verdict"] for sample, row in pairs if sample.label not in good]
    fine = [row["verdict"] for sample, row in pairs if sample.label in good]
    return figures | {
        "bad": len(bad),
        "good": len(fine),
        "escapes": bad.count("pass"),
        "overkill": fine.count("fail"),
        "right": sum(row.get("label") == sample.label for sample, row in pairs),
    }
