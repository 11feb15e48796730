"""Running an exported network over a photo, tile by tile where the photo is large.

A network takes `image` (1 × channels × height × width) and gives `features` for the whole of it.
It may also give `flaws` (a grid of log-odds that a cell is flawed) with `local` (features of the most
flawed place), `maps` (evidence for each class), or `stage0`, `stage1`, ... (the grids that `features` pools).
"""

import itertools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import onnxruntime

from rakelight.core.errors import ModelError
from rakelight.core.images import Pixels
from rakelight.core.light import measure_light
from rakelight.core.preprocessing import GRID, Floats, Preprocessing

Outputs: TypeAlias = dict[str, Floats]
Run: TypeAlias = Callable[[Floats], Outputs]

TILE = 768
OVERLAP = 96
"""Neighbouring tiles share at least this much, so that each place is seen well inside one of them."""

onnxruntime.disable_telemetry_events()


class Network:
    """A callable from one input tensor to named outputs. Safe to share between threads."""

    def __init__(self, onnx: bytes, threads: int) -> None:
        self._onnx, self._threads = onnx, threads
        self._session: onnxruntime.InferenceSession | None = None
        self._starting = threading.Lock()

    def __call__(self, tensor: Floats) -> Outputs:
        session = self._session or self.start()
        outputs = session.run(self._names, {"image": tensor[None]})
        return {name: output[0] for name, output in zip(self._names, outputs, strict=True)}

    def start(self) -> onnxruntime.InferenceSession:
        with self._starting:
            if self._session is None:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = self._threads
                options.log_severity_level = 3
                # Threads spin between operators, but not while the photo after is being decoded.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
                providers = [("CUDAExecutionProvider", {"use_tf32": 0})] * cuda + ["CPUExecutionProvider"]
                try:
                    session = onnxruntime.InferenceSession(self._onnx, options, providers)
                except Exception as error:  # ONNX Runtime's errors share no base class
                    raise ModelError(f"ONNX Runtime cannot open the network: {error}") from None
                self._names = [output.name for output in session.get_outputs()]
                self._session = session
            return self._session


@dataclass(frozen=True)
class Look:
    """What a network made of one photo."""

    features: Floats
    """Those of the whole photo, then those of its most flawed place."""
    outputs: Outputs
    light: Floats
    size: tuple[int, int]


def spans(length: int) -> list[tuple[slice, slice]]:
    """Along one axis: each tile, and the stretch of the axis that it answers for. Together they cover it."""
    if length <= TILE:
        return [(slice(0, length), slice(0, length))]
    count = math.ceil((length - OVERLAP) / (TILE - OVERLAP))
    cuts = [round(length * index / count / GRID) * GRID for index in range(count)] + [length]
    return [
        (slice(max(0, start - OVERLAP // 2), min(length, stop + OVERLAP // 2)), slice(start, stop))
        for start, stop in itertools.pairwise(cuts)
    ]


def run_tiled(run: Run, tensor: Floats) -> Outputs:
    """Average `features` over tiles, take `local` from the worst tile, and join the grids."""
    rows, columns = spans(tensor.shape[1]), spans(tensor.shape[2])
    if len(rows) == len(columns) == 1:
        return run(tensor)
    joined: Outputs = {}
    features, worst = [], -np.inf
    for (tile_y, own_y), (tile_x, own_x) in itertools.product(rows, columns):
        outputs = run(np.ascontiguousarray(tensor[:, tile_y, tile_x]))
        features.append(outputs.pop("features"))
        if "local" in outputs:
            local = outputs.pop("local")
            if (flaw := outputs["flaws"].max()) > worst:
                worst, joined["local"] = flaw, local
        for name, grid in outputs.items():
            stride = (tile_y.stop - tile_y.start) // grid.shape[1]
            if name not in joined:
                joined[name] = np.empty(
                    (len(grid), *(side // stride for side in tensor.shape[1:])), grid.dtype
                )
            joined[name][:, _cells(own_y, 0, stride), _cells(own_x, 0, stride)] = grid[
                :, _cells(own_y, tile_y.start, stride), _cells(own_x, tile_x.start, stride)
            ]
    return joined | {"features": np.mean(features, axis=0)}


def _cells(span: slice, origin: int, stride: int) -> slice:
    return slice((span.start - origin) // stride, (span.stop - origin) // stride)


def run_prepared(run: Run, preprocessing: Preprocessing, prepared: Pixels) -> Outputs:
    tensor = preprocessing.tensor(prepared)
    return run(tensor) if preprocessing.size else run_tiled(run, tensor)


def look_at(run: Run, preprocessing: Preprocessing, photo: Pixels) -> Look:
    prepared = preprocessing.prepare(photo)
    outputs = run_prepared(run, preprocessing, prepared)
    features = np.concatenate([outputs[name] for name in ("features", "local") if name in outputs])
    return Look(features, outputs, measure_light(prepared), (photo.shape[1], photo.shape[0]))
