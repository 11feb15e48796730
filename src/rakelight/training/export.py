"""From torch to ONNX, and the proof that both give the same answers."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from rakelight.core.errors import ModelError
from rakelight.core.images import read_photo
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.runtime.network import Network, Outputs, look_at

_CHECKED_PHOTOS = 4
_AGREEMENT = 2e-3


class TorchRun:
    """A torch network behind the same call as an exported one."""

    def __init__(self, network: torch.nn.Module) -> None:
        self.network = network.eval()
        self.device = next(network.parameters(), torch.empty(0)).device

    def __call__(self, tensor: Floats) -> Outputs:
        with torch.no_grad():
            outputs = self.network(torch.from_numpy(tensor)[None].to(self.device))
        if not isinstance(outputs, dict):
            outputs = dict(
                zip(("features", "maps"), outputs if isinstance(outputs, tuple) else [outputs], strict=False)
            )
        return {name: output[0].cpu().numpy() for name, output in outputs.items()}


def export(network: torch.nn.Module, preprocessing: Preprocessing) -> bytes:
    """One ONNX file, for any photo size unless the preprocessing fixes one."""
    width, height = preprocessing.size or (96, 64)
    example = np.random.default_rng(0).random((preprocessing.channels, height, width), np.float32)
    outputs = TorchRun(network.cpu())(example)
    # Each grid's axes get names of their own: ONNX Runtime takes axes of one name to be of one length.
    grids = ["image", *(name for name, output in outputs.items() if output.ndim == 3)]
    axes = {name: {2: f"{name}_height", 3: f"{name}_width"} for name in grids}
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter warns that it is the older of two. It takes a twentieth of the newer's time.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network, (torch.from_numpy(example)[None],), file, dynamo=False, opset_version=18,
            input_names=["image"], output_names=list(outputs),
            dynamic_axes=None if preprocessing.size else axes,
        )  # fmt: skip
    return file.getvalue()


def check_export(
    network: torch.nn.Module,
    onnx: bytes,
    preprocessing: Preprocessing,
    weights: Floats,
    photos: Sequence[Path],
) -> float:
    """Run both from image files, and return the largest difference in the last layer's outputs."""
    exported, original = Network(onnx, 1), TorchRun(network.cpu())
    largest = 0.0
    for photo in photos[:: max(1, len(photos) // _CHECKED_PHOTOS)][:_CHECKED_PHOTOS]:
        pixels = read_photo(photo)
        ours, theirs = (
            look_at(run, preprocessing, pixels).features @ weights for run in (original, exported)
        )
        difference = float(np.abs(ours - theirs).max())
        if not difference <= _AGREEMENT * max(5, np.abs(ours).max()):
            raise ModelError(
                f"The exported network disagrees with the trained one on {photo} (by {difference:.3g}), "
                "so no model was written."
            )
        largest = max(largest, difference)
    return largest
