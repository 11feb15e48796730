"""Teaching the last layer again on photos under the new light, labelled by a larger network.

DINOv2 is far less swayed by the direction of light than the network that inspects, and twenty times slower.
So it works only here: together they label the new photos, and the small network learns from those labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from rakelight.core.errors import ConfigError
from rakelight.core.preprocessing import Floats, Preprocessing
from rakelight.core.progress import say
from rakelight.data.splits import Indices, in_turn
from rakelight.runtime.adaptation import levelling
from rakelight.runtime.folder import Stored
from rakelight.runtime.model import Model
from rakelight.runtime.network import Network
from rakelight.runtime.statistics import softmax
from rakelight.runtime.verdicts import frame_fault
from rakelight.training.backbones import pretrained
from rakelight.training.calibration import balancing, sharpness
from rakelight.training.job import Job
from rakelight.training.methods.auto.ridge import Linear, Ridge
from rakelight.training.methods.auto.route import over_photos, testable
from rakelight.training.methods.auto.surface import described, feature_blocks

TUTOR = "vit_small_patch14_dinov2.lvd142m"
_SIDE = 168
_LOOKS = (240, 1000)
"""The tutor sees as many photos, old and new, as there are training photos, within these limits."""
_MOST_OLD_PHOTOS = 1500
_VIEWS = 3
_PENALTY = 0.1
_CLEARLY = 0.9
"""The tutor is used if its error on held-out parts is under this share of the small network's."""
_CONFIDENCE = 8
"""Turns a ridge's answers into logits, mild enough for the class mix to settle the doubtful ones."""


def tutored(job: Job, taught: Stored, adapted: Stored) -> Stored:
    """`adapted` with a better last layer, if there is one. Its photos must have shown the training mix."""
    try:
        tutor = pretrained(TUTOR, None, num_classes=0, img_size=_SIDE).eval().to(job.device)
    except ConfigError:
        say(f"Adapted without the help of {TUTOR}, which cannot be downloaded.")
        return adapted
    preprocessing, run = adapted.manifest.preprocessing, Network(adapted.network, 1)
    looks = int(np.clip(len(job.targets), *_LOOKS))
    order = in_turn(job.targets, job.settings.seed)
    old, shown = job.only(order[:_MOST_OLD_PHOTOS]), job.only(order[: looks * 2 // 5])
    old_rows = described(job, old.photos, run, preprocessing, _VIEWS)[0]
    own, theirs = old_rows[: len(shown.targets), 0], _tutor_features(job, tutor, preprocessing, shown.photos)
    if not _held_error(shown, theirs) < _CLEARLY * _held_error(shown, own):
        say(f"Adapted without the help of {TUTOR}, which tells these classes apart no better.")
        return adapted

    new = _sound_photos(job, adapted, looks - len(shown.targets))
    shift = adapted.statistics.centre - taught.statistics.centre
    new_rows = described(job, new, run, preprocessing, _VIEWS)[0] - shift
    theirs_now = _tutor_features(job, tutor, preprocessing, new)
    as_taught = np.bincount(job.targets)[shown.targets] / np.bincount(shown.targets)[shown.targets]
    theirs_now -= theirs_now.mean(axis=0) - np.average(theirs, axis=0, weights=as_taught)
    blocks = feature_blocks(job, run, preprocessing)
    halves = np.hstack([blocks, blocks.max() + 1 + np.arange(theirs.shape[1]) * 3 // theirs.shape[1]])
    joint = _fit(shown, np.hstack([own, theirs]), halves)
    logits = _CONFIDENCE * (np.hstack([new_rows[:, 0], theirs_now]) @ joint.weights + joint.bias)
    labels = softmax(logits + levelling(logits, job.targets)).astype(np.float32)

    weights, bias = _last_layer(old, np.concatenate([old_rows, new_rows]), labels, blocks)
    say(f"Taught again on {len(new)} of the new photos, as labelled with {TUTOR}")
    return replace(
        adapted, statistics=replace(adapted.statistics, weights=weights, bias=bias - shift @ weights)
    )


def _fit(job: Job, features: Floats, blocks: Indices | None = None) -> Linear:
    return Ridge(features, job.groups, balancing(job.targets), blocks).fit(job.one_hot, _PENALTY)


def _held_error(job: Job, features: Floats) -> float:
    answers = _fit(job, features).held_outputs
    return float(np.square(answers - job.one_hot)[testable(job)].sum())


def _last_layer(old: Job, rows: Floats, labels: Floats, blocks: Indices) -> tuple[Floats, Floats]:
    """Calibrated weights and bias. `rows` has the views of the old photos, then of those with `labels`."""
    groups = np.concatenate([old.groups, old.groups.max() + 1 + np.arange(len(labels))])
    weights = np.concatenate([balancing(old.targets), balancing(labels.argmax(axis=1))]) / _VIEWS
    ridge = Ridge(np.concatenate(rows), groups.repeat(_VIEWS), weights.repeat(_VIEWS), blocks)
    linear = ridge.fit(np.vstack([old.one_hot, labels]).repeat(_VIEWS, axis=0), _PENALTY)
    held = testable(old)
    factor = sharpness(linear.held_outputs[::_VIEWS][held], old.targets[held], old.groups[held])
    return factor * linear.weights, (factor * linear.bias).astype(np.float32)


def _sound_photos(job: Job, adapted: Stored, count: int) -> list[Path]:
    order: Indices = np.random.default_rng(job.settings.seed).permutation(len(job.unlabelled))
    photos = [job.unlabelled[index] for index in order]
    faults = Model(Path(), adapted).looks(photos, lambda look: frame_fault(look, adapted.manifest.familiar))
    return list(islice((photo for photo, fault in zip(photos, faults, strict=True) if not fault), count))


def _tutor_features(
    job: Job, tutor: torch.nn.Module, preprocessing: Preprocessing, photos: Sequence[Path]
) -> Floats:
    """The class token and the mean of the patches, for each photo."""
    mean, deviation = (np.array(tutor.pretrained_cfg[name], np.float32) for name in ("mean", "std"))
    squares = over_photos(
        photos,
        job.preprocessing(size=(_SIDE, _SIDE), channels=preprocessing.channels),
        lambda _, photo: (photo / np.float32(255) - mean) / deviation,
        "Asking the tutor",
    )
    features = []
    while batch := list(islice(squares, 16)):
        with torch.no_grad():
            tokens = tutor.forward_features(
                torch.from_numpy(np.stack(batch)).permute(0, 3, 1, 2).to(job.device)
            )
        features.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).cpu().numpy())
    return np.concatenate(features)
