"""A trained model, ready to inspect photos."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar, overload

import numpy as np

from rakelight.core.errors import PhotoError
from rakelight.core.images import PhotoSource, name_of, read_photo
from rakelight.core.parallel import cores, in_order
from rakelight.core.results import Drift, Prediction
from rakelight.data.photos import PathLike, Photos, list_photos
from rakelight.runtime.drift import drift_of
from rakelight.runtime.evidence import heatmap_of, regions_of
from rakelight.runtime.folder import Stored, read_model
from rakelight.runtime.network import Look, Network, look_at
from rakelight.runtime.verdicts import judge

T = TypeVar("T")
_MOST_THREADS = 4
"""These networks are too small for one photo to keep more cores busy."""


class Model:
    """Safe to share between threads. Every photo is judged alone, so no result depends on its batch."""

    def __init__(self, path: Path, stored: Stored, threads: int | None = None) -> None:
        self.path = path
        self.stored = stored
        self.manifest = stored.manifest
        self._on_one_core = Network(stored.network, 1)
        threads = threads or min(cores(), _MOST_THREADS)
        self._on_all_cores = self._on_one_core if threads == 1 else Network(stored.network, threads)

    def __repr__(self) -> str:
        return f"<rakelight model {str(self.path)!r}: {', '.join(self.manifest.labels) or 'value'}>"

    @cached_property
    def version(self) -> str:
        """Twelve hex digits that change whenever anything in the model does."""
        return hashlib.sha256(self.manifest.model_dump_json().encode()).hexdigest()[:12]

    @overload
    def predict(self, photos: PhotoSource, heatmap: bool = False) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, photos: Iterable[PhotoSource], heatmap: bool = False) -> list[Prediction]: ...
    def predict(
        self, photos: PhotoSource | Iterable[PhotoSource], heatmap: bool = False
    ) -> Prediction | list[Prediction]:
        """Inspect a path, a file's bytes or an RGB array; or a list of them, which gives a list.

        A photo that cannot be read gets the verdict `error`; nothing is raised.
        """
        if isinstance(photos, str | os.PathLike | bytes | bytearray | memoryview | np.ndarray):
            return self._predict(self._on_all_cores, photos, heatmap)  # type: ignore[arg-type]
        return list(self.stream(photos, heatmap))

    def stream(self, photos: Iterable[PhotoSource], heatmap: bool = False) -> Iterator[Prediction]:
        """Inspect any number of photos on all cores, in order, in constant memory."""
        return in_order(partial(self._predict, self._on_one_core, heatmap=heatmap), photos)

    def looks(self, photos: Iterable[PhotoSource], use: Callable[[Look], T]) -> Iterator[T | PhotoError]:
        """`use` applied to what the network makes of each photo, or else the photo's error."""

        def one(photo: PhotoSource) -> T | PhotoError:
            try:
                return use(self._look(self._on_one_core, photo, name_of(photo)))
            except PhotoError as error:
                return error

        return in_order(one, photos)

    def drift(self, photos: Photos) -> Drift:
        """How far these files, folders or tables of photos lie from the training light."""
        return self.drift_of(prediction.light for prediction in self.stream(list_photos(photos)))

    def drift_of(self, lights: Iterable[Sequence[float] | None]) -> Drift:
        """The same, from the `light` of earlier predictions."""
        return drift_of(lights, self.stored.statistics)

    def inspect(self, photo: PhotoSource, name: str, heatmap: bool = False) -> Prediction:
        """Inspect one photo on the calling thread alone, and call it `name` in the result."""
        return self._predict(self._on_one_core, photo, heatmap, name)

    def _look(self, network: Network, photo: PhotoSource, name: str) -> Look:
        pixels = read_photo(photo)
        try:
            return look_at(network, self.manifest.preprocessing, pixels)
        except PhotoError as error:
            raise PhotoError(f"{name}: {error}") from None

    def _predict(self, network: Network, photo: PhotoSource, heatmap: bool, name: str = "") -> Prediction:
        name = name or name_of(photo)
        try:
            look = self._look(network, photo, name)
        except PhotoError as error:
            return Prediction(name, "error", str(error))
        manifest, statistics = self.manifest, self.stored.statistics
        prediction = judge(name, look, manifest, statistics)
        if prediction.verdict == "error" or not (heatmap or manifest.good):
            return prediction
        if prediction.verdict == "pass" and not heatmap:
            return replace(prediction, regions=[])
        evidence = heatmap_of(look, prediction, manifest, statistics)
        regions = None
        if evidence and manifest.good:
            label = None if prediction.label in manifest.good else prediction.label
            regions = [] if prediction.verdict == "pass" else regions_of(evidence, label)
        return replace(prediction, regions=regions, heatmap=evidence if heatmap else None)


def load(path: PathLike, threads: int | None = None) -> Model:
    """Open a model folder. `threads` is how many cores work on a single photo."""
    return Model(Path(path), read_model(Path(path)), threads)
