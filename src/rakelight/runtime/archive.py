"""Re-scoring an archive on Ray Data, on this machine or on the cluster that RAY_ADDRESS names."""

import logging
import os
import pickle
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from rakelight.core.errors import ModelError, RakelightError, naming_extras
from rakelight.core.parallel import cores
from rakelight.core.progress import say
from rakelight.core.results import Prediction
from rakelight.runtime.heatmaps import predict_and_draw
from rakelight.runtime.model import Model, load

_MOST_PHOTOS_A_TASK = 128
_TASKS_A_CORE = 4
_RETRIES = 5
_OBJECT_STORE_BYTES = 256 * 2**20  # it holds only paths and rows; Ray's default is 30 % of memory


def predict_on_ray(
    model_path: str | os.PathLike[str], photos: Iterable[Path], heatmaps: Path | None = None
) -> Iterator[Prediction]:
    """The rows of `Model.stream`, in input order. Every node must see the files at the same paths."""
    with naming_extras():
        import ray.data
    numbered = list(enumerate(photos))
    paths = [Path(model_path), *(Path(photo) for _, photo in numbered), *([heatmaps] if heatmaps else [])]
    job = _Job(
        Path(model_path),
        load(model_path, threads=1).version,
        heatmaps,
        None if all(path.is_absolute() for path in paths) else Path.cwd(),
    )
    if not numbered:
        return
    with connected():
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        tasks = _TASKS_A_CORE * max(1, int(ray.cluster_resources().get("CPU", 1)))
        size = min(_MOST_PHOTOS_A_TASK, -(-len(numbered) // tasks))
        chunks = [{"photos": pickle.dumps(numbered[at : at + size])} for at in range(0, len(numbered), size)]
        # Ray frowns on this way to limit retries, but without it a photo that crashes a worker never ends.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            archive = ray.data.from_items(chunks, override_num_blocks=len(chunks))
            scored = archive.map(job.score, num_cpus=1, max_retries=_RETRIES)
        try:
            for row in scored.iter_rows():
                outcome = pickle.loads(row["outcome"])
                if isinstance(outcome, str):
                    raise RakelightError(f"On a Ray worker: {outcome}")
                yield from outcome
        except ray.exceptions.RayError as error:
            raise RakelightError(f"Ray gave up: {str(error).strip().splitlines()[-1]}") from error


@dataclass(frozen=True)
class _Job:
    model: Path
    version: str
    heatmaps: Path | None
    folder: Path | None
    """What relative paths start from. They stay relative, because rows and reasons quote them."""

    def score(self, row: dict[str, Any]) -> dict[str, bytes]:
        outcome: list[Prediction] | str
        try:
            model = _model_for(self)
            outcome = [
                predict_and_draw(model, index, photo, self.heatmaps)
                if self.heatmaps
                else model.predict(photo)
                for index, photo in pickle.loads(row["photos"])
            ]
        except (RakelightError, OSError) as error:
            outcome = f"{error}. Every node needs the model and the photos at the same paths."
        return {"outcome": pickle.dumps(outcome)}


@lru_cache(maxsize=1)
def _model_for(job: _Job) -> Model:
    if job.folder:
        os.chdir(job.folder)
    model = load(job.model, threads=1)
    if model.version != job.version:
        raise ModelError(f"{job.model} is version {model.version} there, not {job.version}")
    return model


@contextmanager
def connected() -> Iterator[None]:
    """Use the Ray that is already connected, or the one at RAY_ADDRESS, or else start a private one."""
    import ray

    if ray.is_initialized():
        yield
        return
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    address = os.environ.get("RAY_ADDRESS") or "local"
    with patch("ray._private.worker.print_to_stdstream", _say_notice):
        try:
            if address == "local":
                _start_private_ray(quiet)
            else:
                _join(address, quiet)
            yield
        finally:
            ray.shutdown()


def _say_notice(notice: dict[str, Any], **_: object) -> None:
    """Ray would print its notices, such as a worker's death, on stdout among the rows."""
    for line in notice["lines"]:
        say(f"Ray: {line.partition(' To troubleshoot')[0]}")


def _join(address: str, options: dict[str, Any]) -> None:
    import ray

    if "://" in address:
        raise RakelightError(
            f"RAY_ADDRESS is {address}, but Ray Data does not work through Ray Client. "
            "Run this on a node of the cluster, with RAY_ADDRESS=auto or HOST:PORT."
        )
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RakelightError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from None


def _start_private_ray(options: dict[str, Any]) -> None:
    """Start a Ray that listens on loopback alone and contacts nobody.

    Ray's API server asks three cloud metadata services where it runs, even with the dashboard and
    usage statistics off. No setting stops that and Ray Data does not need the server, so it is left out.
    """
    import ray

    with (
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            num_cpus=cores(),
            num_gpus=0,
            resources={"TPU": 0},  # a TPU's type would be looked up in the cloud's metadata too
            object_store_memory=_OBJECT_STORE_BYTES,
            **options,
        )
