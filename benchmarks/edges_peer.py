"""Runs `subpixel-edges` in its own Python environment, for edges.py and washers.py.

    python -m venv peer && peer/bin/pip install subpixel-edges

Run by that environment's Python, this file answers requests on stdin. Imported, it offers `Peer`.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


class Peer:
    def __init__(self, python):
        self.folder = tempfile.TemporaryDirectory()
        self.file = Path(self.folder.name) / "exchange.npy"
        self.process = subprocess.Popen(
            [python, __file__, self.file], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        self.folder.cleanup()

    def edges(self, grey, threshold, iterations):
        """The finite edge points as x + iy, and the seconds that the peer's call alone took."""
        np.save(self.file, grey)
        print(json.dumps([threshold, iterations]), file=self.process.stdin, flush=True)
        seconds = float(self.process.stdout.readline())
        points = np.load(self.file)
        return points[np.isfinite(points)], seconds


def serve(file):
    np.int = int  # its smoothing variant uses this alias, which NumPy has removed
    from subpixel_edges import subpixel_edges

    for request in sys.stdin:
        threshold, iterations = json.loads(request)
        grey = np.load(file).astype(float)
        start = time.perf_counter()
        edges = subpixel_edges(grey, threshold, iterations, 2)
        seconds = time.perf_counter() - start
        np.save(file, edges.x + 1j * edges.y)
        print(seconds, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
