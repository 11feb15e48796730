"""Edge accuracy on synthetic shapes beside two peers, and agreement with the method's MATLAB output.

    python benchmarks/edges.py DATA/edges PEER_PYTHON

edges_peer.py says how to make PEER_PYTHON.
"""

import argparse
from pathlib import Path

import numpy as np
from edges_peer import Peer
from scipy.io import loadmat
from scipy.spatial import KDTree
from skimage.measure import find_contours

from rakelight.core.edges import find_edges
from rakelight.gauge.synthetic import disc, half_plane, photograph

DARK, BRIGHT = 50, 200
THRESHOLD = 15
SIDE, MARGIN = 128, 8
CONDITIONS = [(0, 0), (2, 0), (5, 0), (10, 0), (20, 0), (0, 0.5), (0, 1), (0, 2), (2, 1), (5, 1), (5, 2)]


def scenes(discs, degrees_apart):
    """Each shape's cover, and a function that gives a point's distance from its edge."""
    random = np.random.default_rng(0)
    for radius in np.linspace(10, 52, discs):
        centre = complex(*random.uniform(63, 64, 2))
        yield "disc", disc((SIDE, SIDE), centre, radius), lambda p, c=centre, r=radius: np.abs(p - c) - r
    for degrees in range(0, 360, degrees_apart):
        point, normal = complex(*random.uniform(63, 64, 2)), np.exp(1j * np.radians(degrees))
        yield "line", half_plane((SIDE, SIDE), point, normal), lambda p, c=point, n=normal: ((p - c) / n).real


def detectors(peer):
    def ours(*settings):
        return lambda photo: (edges := find_edges(photo, *settings)).x + 1j * edges.y

    def contours(photo):
        found = np.concatenate(find_contours(photo, (DARK + BRIGHT) / 2))
        return found[:, 1] + 1j * found[:, 0]

    return {
        "rakelight, default": ours(),
        "rakelight, smoothing 10": ours(None, 10),
        "subpixel-edges, 0": lambda photo: peer.edges(photo, THRESHOLD, 0)[0],
        "subpixel-edges, 1": lambda photo: peer.edges(photo, THRESHOLD, 1)[0],
        "find_contours": contours,
    }


def misses(detect, shapes, noise=0, blur=0):
    """For each shape, the distances of the points found away from the photo's border."""
    for seed, (_, cover, distance) in enumerate(shapes):
        points = detect(photograph(cover, DARK, BRIGHT, blur, noise, seed))
        middle = np.maximum(np.abs(points.real - SIDE / 2), np.abs(points.imag - SIDE / 2))
        yield distance(points[middle < SIDE / 2 - MARGIN])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def accuracy(peer):
    methods = detectors(peer)
    exact = list(scenes(40, 1))
    print("Exact 8-bit shapes: RMS error in pixels over all points (and on the worst shape)")
    row("shape", *methods)
    for kind in ("disc", "line"):
        shapes = [shape for shape in exact if shape[0] == kind]
        results = [list(misses(detect, shapes)) for detect in methods.values()]
        row(kind, *(f"{rms(np.concatenate(each)):.4f} ({max(map(rms, each)):.4f})" for each in results))
    print("\nRMS error of the points within 2 pixels of the edge (and the share of points further off)")
    row("noise", "blur", *methods)
    shapes = list(scenes(8, 23))
    for noise, blur in CONDITIONS:
        cells = []
        for detect in methods.values():
            distances = np.abs(np.concatenate(list(misses(detect, shapes, noise, blur))))
            false = np.mean(distances > 2)
            cells.append(
                f"{rms(distances[distances <= 2]):.3f}" + (f" ({false:.0%})" if false >= 0.005 else "")
            )
        row(noise, blur, *cells)


def agreement(folder):
    def from_rings(points):
        radii = np.hypot(*(points - 249).T)
        distances = np.minimum(np.abs(radii - 200), np.abs(radii - 220))
        return f"{rms(distances[distances <= 2]):.4f}"

    print("\nAgainst MATLAB, threshold 25. 'Same' is within 0.001 pixels.")
    row(
        "photo",
        "smoothing",
        "points, MATLAB",
        "points, rakelight",
        "same",
        "median apart",
        "error, MATLAB",
        "error, rakelight",
    )
    notes = []
    for name in ("ring", "ring_noise"):
        for smoothing in (0, 1, 10):
            reference = loadmat(folder / f"{name}_{smoothing}.mat", squeeze_me=True)
            theirs = np.nan_to_num(np.column_stack([reference["x"], reference["y"]]) - 1, nan=1e6).clip(
                -1e6, 1e6
            )
            edges = find_edges(folder / f"{name}.tif", 25, smoothing)
            ours = np.column_stack([edges.x, edges.y])
            apart, nearest = KDTree(ours).query(theirs)
            same = apart < 1e-3
            counts = (len(theirs), len(ours), same.sum())
            row(name, smoothing, *counts, f"{np.median(apart):.4f}", from_rings(theirs), from_rings(ours))
            if smoothing < 10:
                pairs = {"nx": "nx", "ny": "ny", "curvature": "curv", "dark": "i0", "bright": "i1"}
                gaps = [np.abs(getattr(edges, a)[nearest] - reference[b]) for a, b in pairs.items()]
                pixels = np.column_stack(np.divmod(reference["position"].astype(int) - 1, 500))
                close = np.abs(theirs - pixels).max(axis=1) <= 1.5
                notes.append(
                    f"{name}, {smoothing}: normal, curvature and intensities within 0.001 for "
                    f"{np.mean(np.max(gaps, axis=0)[same] < 1e-3):.2%} of the same points; of MATLAB's "
                    f"{close.sum()} "
                    f"points within 1.5 pixels of their own pixel, {same[close].mean():.2%} are the same"
                )
    print(*notes, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer_python")
    arguments = parser.parse_args()
    with Peer(arguments.peer_python) as running:
        accuracy(running)
    agreement(arguments.data)
