"""The peers for inspection speed, run by benchmarks/speed.py in an environment of their own.

Each line on stdin is {"peer": NAME, "photos": [...]}; each line on stdout the seconds that each photo took,
from file to result. Weights do not change these times, so both networks keep their random ones.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=".")
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")

import cv2
import numpy as np
import onnxruntime
import torch


def yolo() -> Callable[[str], object]:
    """Ultralytics yolo11n-cls, exported to ONNX and called as its manual shows."""
    from ultralytics import YOLO

    model = YOLO(YOLO("yolo11n-cls.yaml").export(format="onnx", imgsz=224, simplify=False), task="classify")
    return lambda photo: model.predict(photo, verbose=False)[0].probs.top1


def padim() -> Callable[[str], object]:
    """anomalib's PaDiM at its defaults, exported to ONNX, on one thread."""
    from anomalib.models.image.padim.torch_model import PadimModel

    model = PadimModel(backbone="resnet18", layers=["layer1", "layer2", "layer3"], pre_trained=False)
    with torch.no_grad():
        model.train()(torch.rand(4, 3, 256, 256))
        model.fit()
    torch.onnx.export(
        model.eval(), (torch.rand(1, 3, 256, 256),), "padim.onnx", dynamo=False, input_names=["x"]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("padim.onnx", options)

    def inspect(photo: str) -> object:
        pixels = cv2.resize(cv2.imread(photo, cv2.IMREAD_COLOR_RGB), (256, 256))
        return session.run(None, {"x": pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255})

    return inspect


def main() -> None:
    with redirect_stdout(sys.stderr):
        peers = {"yolo": yolo(), "padim": padim()}
    for line in sys.stdin:
        request, seconds = json.loads(line), []
        for photo in request["photos"]:
            start = time.perf_counter()
            peers[request["peer"]](photo)
            seconds.append(time.perf_counter() - start)
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
