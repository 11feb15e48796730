"""A model on disk: `manifest.json`, which names an ONNX network and a file of arrays by their hashes.

New files never take the name of old ones, and the manifest is replaced last, in one step.
So a run that is cut short at any moment leaves the model that was there.
"""

import hashlib
import io
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rakelight.core.config import check_settings
from rakelight.core.errors import ConfigError, ModelError
from rakelight.core.manifest import FORMAT_VERSION, Manifest, StoredFile
from rakelight.runtime.statistics import Statistics

MANIFEST = "manifest.json"
_OURS = re.compile(r"(network|arrays)-[0-9a-f]{12}\.(onnx|npz)|.*\.rakelight-part")


@dataclass(frozen=True)
class Stored:
    manifest: Manifest
    network: bytes
    statistics: Statistics


def read_model(folder: Path) -> Stored:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"{folder}: not a model folder (it has no {MANIFEST})")
    values = _manifest_values(folder)
    if values["format_version"] > FORMAT_VERSION:
        raise ModelError(
            f"{folder}: made by a newer rakelight (model format {values['format_version']}; "
            f"this one reads up to {FORMAT_VERSION}). Upgrade rakelight."
        )
    try:
        manifest = check_settings(values, Manifest)
        network, arrays = (_checked(folder, manifest.files[name]) for name in ("network", "arrays"))
    except (ConfigError, KeyError) as error:
        raise _damaged(folder, f"{MANIFEST}: {error}") from None
    statistics = Statistics(**np.load(io.BytesIO(arrays), allow_pickle=False))
    outputs = len(manifest.labels) or 1
    if {len(statistics.bias), len(manifest.familiar.distances)} != {outputs} or not (
        set(manifest.good) <= set(manifest.labels)
    ):
        raise _damaged(folder, f"the labels in {MANIFEST} do not match the network")
    return Stored(manifest, network, statistics)


def check_destination(folder: Path) -> None:
    """Refuse, before any long work, a place that holds something other than a model."""
    if (folder / MANIFEST).is_file():
        _manifest_values(folder)
    elif folder.exists() and not (folder.is_dir() and all(_OURS.fullmatch(p.name) for p in folder.iterdir())):
        raise ModelError(f"{folder} exists and is not a model. Choose a new or empty folder.")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ModelError(f"{folder}: cannot write a model there")


def write_model(folder: Path, stored: Stored) -> None:
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **vars(stored.statistics))
    files = {}
    for name, suffix, content in (("network", "onnx", stored.network), ("arrays", "npz", arrays.getvalue())):
        digest = hashlib.sha256(content).hexdigest()
        files[name] = StoredFile(name=f"{name}-{digest[:12]}.{suffix}", sha256=digest)
        _replace(folder / files[name].name, content)
    manifest = stored.manifest.model_copy(update={"files": files})
    _replace(folder / MANIFEST, manifest.model_dump_json(indent=1).encode())
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name) and path.name not in {file.name for file in files.values()}:
            path.unlink()


def _replace(path: Path, content: bytes) -> None:
    part = path.with_name(f"{path.name}.rakelight-part")
    with part.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    part.replace(path)


def _damaged(folder: Path, cause: str) -> ModelError:
    return ModelError(f"{folder}: the model is damaged ({cause}). Restore a copy, or train it again.")


def _manifest_values(folder: Path) -> dict[str, Any]:
    try:
        values = json.loads((folder / MANIFEST).read_bytes())
    except ValueError:
        raise _damaged(folder, f"{MANIFEST} is not JSON") from None
    if not isinstance(values, dict) or not isinstance(values.get("format_version"), int):
        raise ModelError(f"{folder}: its {MANIFEST} is not that of a rakelight model")
    return values


def _checked(folder: Path, file: StoredFile) -> bytes:
    if not (folder / file.name).is_file():
        raise _damaged(folder, f"{file.name} is missing")
    content = (folder / file.name).read_bytes()
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise _damaged(folder, f"{file.name} does not match its checksum")
    return content
