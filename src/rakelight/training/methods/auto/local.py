"""The route for good parts and defects: map the flaws cell by cell, then name the worst one."""

from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor, nn

from rakelight.core.manifest import Epoch
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.core.progress import track
from rakelight.data.splits import Indices, assign_folds
from rakelight.training import calibration
from rakelight.training.export import export
from rakelight.training.job import Fitted, Job
from rakelight.training.methods.auto.cells import Gatherer, Standardiser
from rakelight.training.methods.auto.detector import Bags, Detector, teach
from rakelight.training.methods.auto.ridge import Linear, Ridge
from rakelight.training.methods.auto.route import Attempt, Effort, runner, testable
from rakelight.training.methods.auto.trunk import CellNetwork, Trunk
from rakelight.training.trained import Trained

_WORST = 16
_STRENGTHS = 6
"""`local` starts with how flawed the worst 1 and 4 cells are, and how odd the 4 oddest. Then come the worst
1, 4 and 16 again on a scale that levels off, so that a glaring flaw does not outweigh all other evidence."""
_GOOD_ONLY_SCORE = (0, 1, 0.5)
"""Weights on the first of those. Oddness speaks for kinds of flaw that no synthetic one resembles."""
_PRIMING_PIXELS = 20e6


def describe(cells: Tensor, flaws: Tensor) -> Tensor:
    """The `local` features, from photos × cells × channels and each cell's score."""
    scores, places = flaws.topk(_WORST)
    worst = cells.gather(1, places[..., None].expand(-1, -1, cells.shape[2]))
    worst_few = [scores[:, :count].mean(1) for count in (1, 4, _WORST)]
    strengths = [*worst_few[:2], cells[..., -1].topk(4)[0].mean(1), *((s / 5).tanh() for s in worst_few)]
    focus = ((scores / 2).softmax(1)[..., None] * worst).sum(1)
    return torch.cat([torch.stack(strengths, 1), worst.mean(1), focus], 1)


class FlawNetwork(nn.Module):
    """Averages the detectors of all folds."""

    def __init__(self, cells: CellNetwork, standardise: Standardiser, detectors: list[Detector]) -> None:
        super().__init__()
        self.cells, self.standardise = cells, standardise
        self.hidden = nn.Parameter(torch.cat([d.hidden.weight for d in detectors]).T.contiguous())
        self.hidden_bias = nn.Parameter(torch.cat([d.hidden.bias for d in detectors]))
        self.out = nn.Parameter(torch.cat([d.out.weight[:1] for d in detectors], 1).T / len(detectors))
        self.out_bias = nn.Parameter(torch.stack([d.out.bias[0] for d in detectors]).mean())

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        seen = self.cells(image)
        cells = self.standardise(seen["cells"].flatten(2).transpose(1, 2))
        flaws = ((cells @ self.hidden + self.hidden_bias).relu() @ self.out)[..., 0] + self.out_bias
        grid = flaws.reshape(1, 1, *seen["cells"].shape[2:])
        return {"features": seen["features"], "local": describe(cells, flaws), "flaws": grid}


def fit_local(job: Job, trunk: Trunk, preprocessing: Preprocessing, effort: Effort, pixels: int) -> Attempt:
    cell_network = CellNetwork(trunk)
    gatherer = Gatherer(job, preprocessing, runner(job, cell_network, export(cell_network, preprocessing)))
    seed, everything = job.settings.seed, np.ones(len(job.targets), bool)
    defects = np.where(job.is_good, 0, job.targets + 1)

    # A first detector, the scout, only picks the cells worth keeping, so that memory need not hold them all.
    painted, standardise = gatherer.painted(effort.views)
    scout = teach(painted, None, defects, everything, effort.steps // 4 + 1, seed)[0]
    if pixels > 64 * 2000:
        few = job.is_good & (np.cumsum(job.is_good) <= max(3, _PRIMING_PIXELS / 2 / pixels))
        hard = gatherer.bags(few.astype(np.int64), standardise, scout, "Finding hard places")[0]
        scout = teach(painted, hard, defects, everything, effort.steps // 4 + 1, seed)[0]
    bags, whole, lights = gatherer.bags(_views(job, effort, pixels), standardise, scout, "Looking")

    folds = assign_folds(job.groups, job.targets, effort.folds, seed)
    local = np.zeros((len(whole), _STRENGTHS + 2 * bags.cells.shape[2]), np.float32)
    detectors, losses = [], []
    for fold in track(np.unique(folds), "Teaching detectors"):
        others = folds != fold
        held_out = others[painted.flawed_photos].any() and others[painted.sound_photos].any()
        detector, loss = teach(
            painted, bags, defects, others if held_out else everything, effort.steps, seed + fold
        )
        rows = np.flatnonzero(~others[bags.photos])
        local[rows] = _describe_bags(detector, bags, rows)
        detectors.append(detector)
        losses.append(loss)

    first = np.unique(bags.photos, return_index=True)[1]
    held = testable(job)
    if job.task == "good only":
        linear = _good_only_layer(job, whole, local)
    else:
        linear = _last_layer(job, whole, local, bags.photos, first)
    network = FlawNetwork(cell_network.cpu(), standardise, detectors)
    fitted = Fitted(
        network, preprocessing, linear.weights, linear.bias, held,
        history=[Epoch(loss=loss) for loss in np.mean(losses, axis=0)],
        details={"route": "local flaws", "history_step": "round of the flaw detector"},
    )  # fmt: skip
    outputs = linear.held_outputs[held]
    trained = Trained(
        fitted, export(network, preprocessing), whole[first], lights, outputs, local[first[held], 0]
    )
    if job.task == "good only" or not len(held):
        return Attempt(trained, np.zeros(0, np.float32))
    targets = job.targets[held]
    return Attempt(trained, (outputs.argmax(axis=1) != targets) * calibration.balancing(targets))


def _views(job: Job, effort: Effort, pixels: int) -> Indices:
    """How many mirror images of each photo to learn from: most for the rarest classes.

    Every class gets some, so that being mirrored tells nothing.
    """
    if job.task == "good only":
        return np.ones(len(job.targets), np.int64)
    counts = np.bincount(job.targets)[job.targets]
    affordable = min(4 * effort.views, effort.megapixels * 0.6e6 / pixels)
    views = np.where(counts * 4 <= affordable / len(job.labels), 4, 2)
    return views if views.sum() <= affordable else np.ones_like(views)


def _describe_bags(detector: Detector, bags: Bags, rows: Indices) -> Floats:
    described = []
    for chunk in np.array_split(rows, -(-len(rows) // 16)):
        cells = bags.load(chunk)
        flaws = detector(cells)[..., 0].masked_fill(torch.from_numpy(~bags.filled[chunk]), -torch.inf)
        described.append(describe(cells, flaws))
    return torch.cat(described).numpy()


def _good_only_layer(job: Job, whole: Floats, local: Floats) -> Linear:
    """Two logits, level where the flaw is as strong as only `max_overkill` of good parts show."""
    weights = np.zeros((whole.shape[1] + local.shape[1], 2), np.float32)
    weights[whole.shape[1] :][: len(_GOOD_ONLY_SCORE), 1] = _GOOD_ONLY_SCORE
    logits = local @ weights[whole.shape[1] :]
    scores = calibration.worst_of_parts(logits[:, 1], job.groups)
    bias = np.array([0, -calibration.upper_limit(scores, job.settings.max_overkill)], np.float32)
    return Linear(weights, bias, logits + bias, 0)


def _last_layer(job: Job, whole: Floats, local: Floats, photos: Indices, first: Indices) -> Linear:
    """Blend a few linear opinions, each as far as it helps on held-out parts."""
    features = np.hstack([whole, local])
    targets, groups = job.targets[photos], job.groups[photos]
    one_hot = job.one_hot[photos]
    bad_class = (~np.isin(job.labels, job.good)).astype(np.float32)
    place = slice(whole.shape[1] + _STRENGTHS, None)

    def opinion(columns: slice, rows: Indices, penalty: float) -> Linear:
        blocks = np.full(features.shape[1], -1)
        blocks[columns] = 0
        ridge = Ridge(features[rows], groups[rows], calibration.balancing(targets[rows]), blocks)
        fit = ridge.fit(one_hot[rows], penalty)
        held_outputs = features @ fit.weights + fit.bias
        held_outputs[rows] = fit.held_outputs
        return replace(fit, held_outputs=held_outputs[first])

    every, bad = np.arange(len(photos)), np.flatnonzero(bad_class[targets])
    opinions = [opinion(slice(whole.shape[1]), every, 1), opinion(place, every, 10)]
    if bad_class.sum() > 1:
        opinions.append(opinion(place, bad, 30))
    for column in whole.shape[1] + np.arange(2, _STRENGTHS):
        weights = np.zeros((features.shape[1], len(job.labels)), np.float32)
        weights[column] = bad_class / (4 * features[:, column].std() + 1e-6)
        bias = -features[:, column].mean() * weights[column]
        opinions.append(Linear(weights, bias, features[first] @ weights + bias, 0))

    held = testable(job)
    shares, lean = np.ones(len(opinions)), 0.0
    if len(np.unique(job.is_good[held])) == 2:
        stacked = np.stack([opinion.held_outputs[held] for opinion in opinions], axis=2)
        penalty = 0.1 / len(np.unique(job.groups[held]))

        def loss(trial: Floats) -> float:
            logits = stacked @ trial[:-1] + trial[-1] * bad_class
            return calibration.cross_entropy(logits, job.targets[held]) + penalty * float(
                np.square(trial[:-1]).sum()
            )

        *shares, lean = minimize(loss, [*shares, lean], bounds=[(0, None)] * len(shares) + [(None, None)]).x

    def blended(name: str) -> Floats:
        return np.tensordot(shares, [getattr(opinion, name) for opinion in opinions], 1).astype(np.float32)

    return Linear(
        blended("weights"), blended("bias") + lean * bad_class, blended("held_outputs") + lean * bad_class, 0
    )
