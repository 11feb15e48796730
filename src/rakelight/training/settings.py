"""The user's choices for one training run."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from rakelight.core.config import Section
from rakelight.core.grades import Bands, parse_bands


class Settings(Section):
    """None leaves a choice to the method."""

    method: str = "auto"
    good: str | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    epochs: NonNegativeInt | None = None
    backbone: str | None = None
    weights: str | None = None
    """A file of pretrained weights, or `none` to start from scratch."""
    effort: Literal["quick", "normal", "thorough"] = "normal"
    max_escapes: float = 0.02
    max_overkill: float = 0.05
    bands: Bands | None = None
    tolerance: tuple[float | None, float | None] | None = None
    region: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    options: dict[str, str | float] = Field(default_factory=dict)
    """Settings that belong to one published method, from `--set NAME=VALUE`."""

    @field_validator("weights", mode="before")
    @classmethod
    def _path(cls, weights: Any) -> Any:
        return str(weights) if isinstance(weights, Path) else weights

    @field_validator("max_escapes", "max_overkill", mode="before")
    @classmethod
    def _percent(cls, rate: Any) -> Any:
        text = str(rate)
        with suppress(ValueError):
            if 0 < (share := float(text.strip(" %").replace(",", ".")) / (100 if "%" in text else 1)) < 1:
                return share
        raise ValueError("give a share between 0 and 1, such as 0.02, or a percentage, such as 2%")

    @field_validator("bands", mode="before")
    @classmethod
    def _bands(cls, bands: Any) -> Any:
        if isinstance(bands, list | tuple):
            bands = ";".join(map(str, bands))
        return parse_bands(bands) if isinstance(bands, str) else bands

    @field_validator("tolerance", mode="before")
    @classmethod
    def _limits(cls, limits: Any) -> Any:
        if not isinstance(limits, str):
            return limits
        if limits.count(":") != 1:
            raise ValueError("give LOW:HIGH, such as 0.8:3.2, or one side alone, such as :3.2")
        return [limit.strip().replace(",", ".") or None for limit in limits.split(":")]

    @field_validator("tolerance")
    @classmethod
    def _ordered(cls, limits: tuple[float | None, float | None] | None) -> Any:
        if limits == (None, None) or (limits and None not in limits and limits[0] >= limits[1]):  # type: ignore[operator]
            raise ValueError("give at least one limit, and LOW below HIGH")
        return limits

    @field_validator("region", mode="before")
    @classmethod
    def _box(cls, region: Any) -> Any:
        if isinstance(region, str) and region.count(",") != 3:
            raise ValueError("give X,Y,WIDTH,HEIGHT in pixels")
        return region.split(",") if isinstance(region, str) else region
