"""Settings from TOML files and options, checked by pydantic and refused with their place."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from rakelight.core.errors import ConfigError


class Section(BaseModel):
    """A group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


LocalPath = Annotated[Path, AfterValidator(_beside_file)]
"""A path that is relative to the file that names it."""

S = TypeVar("S", bound=BaseModel)


def check_settings(values: Mapping[str, Any], kind: type[S], source: Path | None = None) -> S:
    """Validate `values`, naming every wrong key."""
    try:
        return kind.model_validate(values, context={"folder": source.absolute().parent} if source else None)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in problem["loc"])
            cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
            parts = (str(source or ""), place.lstrip("."), cause.removeprefix("Value error, "))
            problems.append(": ".join(filter(None, parts)))
        raise ConfigError("\n".join(problems)) from None


def read_config(path: Path, kind: type[S]) -> S:
    """Read a TOML file into `kind`."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}") from None
    return check_settings(values, kind, path)
