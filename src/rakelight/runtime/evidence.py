"""Where in a photo the evidence lies: a heatmap, and its peaks as regions."""

import cv2
import numpy as np

from rakelight.core.manifest import Manifest
from rakelight.core.preprocessing import Floats
from rakelight.core.results import Heatmap, Prediction, Region
from rakelight.runtime.network import Look
from rakelight.runtime.statistics import Statistics

MAX_REGIONS = 100
_HOT = 0.5


def heatmap_of(
    look: Look, prediction: Prediction, manifest: Manifest, statistics: Statistics
) -> Heatmap | None:
    """Evidence of a defect; for a model with no good class, evidence for its answer."""
    box = manifest.preprocessing.region or (0, 0, *look.size)
    strength = 1.0 if prediction.defect_score is None else prediction.defect_score
    if "flaws" in look.outputs:
        flaws = look.outputs["flaws"][0]
        # A photo that is judged defective shows its worst place, however faint the flaw is there.
        level = min(0.0, flaws.max() - 1) if strength >= _HOT else max(0.0, manifest.familiar.worst_flaw or 0)
        return Heatmap(0.5 + 0.5 * np.tanh((flaws - max(level, flaws.max() - 8)) / 2), box)
    contrast = _contrast(prediction, manifest)
    if "maps" in look.outputs:
        maps = look.outputs["maps"]
        grid = np.tensordot(contrast, maps, 1) if len(maps) == len(contrast) else maps[0]
    elif "stage0" in look.outputs:
        grid = _pooled_evidence(look, statistics.weights @ contrast)
    else:
        return None
    grid = np.maximum(grid - np.median(grid), 0)
    return Heatmap((grid * (strength / (grid.max() + 1e-9))).astype(np.float32), box)


def regions_of(heatmap: Heatmap, label: str | None) -> list[Region]:
    """The connected hot patches, strongest first."""
    if heatmap.grid.max() < _HOT:
        return []
    left, top, width, height = heatmap.box
    zoom = 4 if heatmap.grid.size < 50_000 else 1
    grid = cv2.resize(heatmap.grid, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
    hot = grid >= min(_HOT, grid.max())
    count, patches, extents, _ = cv2.connectedComponentsWithStats(hot.view(np.uint8))
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, patches[hot].astype(int), grid[hot])
    step_x, step_y = width / grid.shape[1], height / grid.shape[0]
    regions = []
    for patch in 1 + np.argsort(-peaks[1:])[:MAX_REGIONS]:
        x, y, w, h, cells = extents[patch].tolist()
        box = (
            left + int(x * step_x),
            top + int(y * step_y),
            max(1, int(w * step_x)),
            max(1, int(h * step_y)),
        )
        area = min(box[2] * box[3], max(1, round(cells * step_x * step_y)))
        regions.append(Region(box, area, round(float(peaks[patch]), 4), label))
    return regions


def _contrast(prediction: Prediction, manifest: Manifest) -> Floats:
    """Weights over the outputs: the likeliest defect against good, or the answer against the rest."""
    if prediction.scores is None:
        return np.ones(1, np.float32)
    scores = np.array(list(prediction.scores.values()))
    good = np.isin(manifest.labels, manifest.good)
    against = good if good.any() else np.ones_like(good)
    contrast = -against.astype(np.float32) / against.sum()
    contrast[np.where(good, -1, scores).argmax()] += 1
    return contrast.astype(np.float32)


def _pooled_evidence(look: Look, weights: Floats) -> Floats:
    """Hand each pooled feature's share of the answer back to the cells that gave rise to it.

    A stage's features are its channels' means, deviations, maxima and minima, in that order.
    """
    stages = [grid for name, grid in look.outputs.items() if name.startswith("stage")]
    size = stages[len(stages) // 2].shape[:0:-1]
    total = np.zeros(size[::-1], np.float32)
    start = 0
    for stage in stages:
        span = slice(start, start + 4 * len(stage))
        start = span.stop
        mean, deviation = look.features[span].reshape(4, -1, 1)[:2]
        by_mean, by_deviation, by_max, by_min = weights[span].reshape(4, -1)
        centred = stage.reshape(len(stage), -1) - mean
        squares = np.square(centred) / deviation
        evidence = by_mean @ centred + by_deviation @ squares
        evidence += by_max @ (squares * (centred > 0)) - by_min @ (squares * (centred < 0))
        total += cv2.resize(evidence.reshape(stage.shape[1:]), size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.GaussianBlur(total, (0, 0), 0.8), np.float32)
