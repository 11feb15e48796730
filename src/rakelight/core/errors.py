"""The errors that users see. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

EXTRAS = {
    "train": ("torch", "torchvision", "timm", "onnx", "skimage", "deap"),
    "line": ("fastapi", "starlette", "uvicorn", "sqlalchemy", "alembic", "httpx", "httptools", "filelock"),
    "basler": ("pypylon",),
    "modbus": ("pymodbus",),
    "mqtt": ("paho",),
    "metrics": ("prometheus_client",),
    "postgres": ("psycopg",),
    "ray": ("ray",),
}


class RakelightError(Exception):
    """Something the user can put right."""


class PhotoError(RakelightError):
    """A photo cannot be read, or does not fit the model."""


class DataError(RakelightError):
    """A folder or table of photos cannot be used."""


class ModelError(RakelightError):
    """A model folder is missing, damaged or too new."""


class ConfigError(RakelightError):
    """A setting is wrong, in a file or on the command line."""


class MissingExtraError(RakelightError, ImportError):
    """A feature needs packages that the base install leaves out."""


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn a failed import of an optional package into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        for extra, packages in EXTRAS.items():
            if package in packages:
                raise MissingExtraError(
                    f"This needs the '{extra}' extra. In rakelight's folder, run: pip install \".[{extra}]\""
                ) from error
        raise


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known word, or else all of them."""
    choices = list(known)
    close = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
