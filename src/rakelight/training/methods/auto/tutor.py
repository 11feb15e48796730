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
from rakelight.core.preprocessing import Floats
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
from rakelight.training.methods.auto.ridge import Ridge
from rakelight.training.methods.auto.route import over_photos, testable
from rakelight.training.methods.auto.surface import described, feature_blocks

TUTOR = "vit_small_patch14_dinov2.lvd142m"
_SIDE = 168
_LOOKS = (240, 1000)
"""The tutor sees as many photos, old and new, as there are training photos, within these limits."""
_MOST_OLD_PHOTOS = 1500
_VIEWS = 3
_PENALTY = 0.1
_CONFIDENCE = 8
"""Turns a ridge's answers into logits, mild enough for the class mix to settle the doubtful ones."""


def tutored(job: Job, taught: Stored, adapted: Stored) -> Stored:
    """`adapted` with a better last layer. Its photos must have shown the training mix of classes."""
    try:
        tutor = pretrained(TUTOR, None, num_classes=0, img_size=_SIDE).eval().to(job.device)
    except ConfigError:
        say(f"Adapted without the help of {TUTOR}, which cannot be downloaded.")
        return adapted
    looks = int(np.clip(len(job.targets), *_LOOKS))
    job = job.only(in_turn(job.targets, job.settings.seed)[:_MOST_OLD_PHOTOS])
    shown = min(len(job.targets), looks * 2 // 5)
    new = _sound_photos(job, adapted, looks - shown)

    preprocessing, run = adapted.manifest.preprocessing, Network(adapted.network, 1)
    blocks = feature_blocks(job, run, preprocessing)
    shift = adapted.statistics.centre - taught.statistics.centre
    rows = described(job, [*job.photos, *new], run, preprocessing, _VIEWS)[0]
    rows[len(job.targets) :] -= shift

    views = _tutor_features(job, tutor, adapted, [*job.photos[:shown], *new])
    views[shown:] -= views[shown:].mean(axis=0) - np.average(views[:shown], 0, _mix_weights(job, shown))
    both = np.hstack([np.vstack([rows[:shown, 0], rows[len(job.targets) :, 0]]), views])
    tutor_blocks = blocks.max() + 1 + np.arange(views.shape[1]) * 3 // views.shape[1]
    one_hot = np.eye(len(job.labels), dtype=np.float32)[job.targets]
    joint = Ridge(
        both[:shown], job.groups[:shown], balancing(job.targets[:shown]), np.hstack([blocks, tutor_blocks])
    ).fit(one_hot[:shown], _PENALTY)
    logits = _CONFIDENCE * (both[shown:] @ joint.weights + joint.bias)
    labels = softmax(logits + levelling(logits, job.targets)).astype(np.float32)

    groups = np.concatenate([job.groups, job.groups.max() + 1 + np.arange(len(new))])
    weights = np.concatenate([balancing(job.targets), balancing(labels.argmax(axis=1))]) / _VIEWS
    linear = Ridge(rows.reshape(-1, len(shift)), groups.repeat(_VIEWS), weights.repeat(_VIEWS), blocks).fit(
        np.vstack([one_hot, labels]).repeat(_VIEWS, axis=0), _PENALTY
    )
    held = testable(job)
    factor = sharpness(linear.held_outputs[::_VIEWS][held], job.targets[held], job.groups[held])
    bias = (factor * (linear.bias - shift @ linear.weights)).astype(np.float32)
    say(f"Taught again on {len(new)} of the new photos, as labelled with {TUTOR}")
    return replace(
        adapted, statistics=replace(adapted.statistics, weights=factor * linear.weights, bias=bias)
    )


def _mix_weights(job: Job, shown: int) -> Floats:
    """Weights that give the first photos, which take the classes in turn, the mix of all."""
    first = job.targets[:shown]
    return (np.bincount(job.targets)[first] / np.bincount(first)[first]).astype(np.float32)


def _sound_photos(job: Job, adapted: Stored, count: int) -> list[Path]:
    order: Indices = np.random.default_rng(job.settings.seed).permutation(len(job.unlabelled))
    photos = [job.unlabelled[index] for index in order]
    faults = Model(Path(), adapted).looks(photos, lambda look: frame_fault(look, adapted.manifest.familiar))
    return list(islice((photo for photo, fault in zip(photos, faults, strict=True) if not fault), count))


def _tutor_features(job: Job, tutor: torch.nn.Module, stored: Stored, photos: Sequence[Path]) -> Floats:
    """The class token and the mean of the patches, for each photo."""
    mean, deviation = (np.array(tutor.pretrained_cfg[name], np.float32) for name in ("mean", "std"))
    squares = over_photos(
        photos,
        job.preprocessing(size=(_SIDE, _SIDE), channels=stored.manifest.preprocessing.channels),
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
