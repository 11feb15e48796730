"""Adapting a model to new light from unlabelled photos, without its training data.

New light moves the features of every class in much the same way. Re-centring on the new photos' mean would
undo that, but it would also undo a real run of defects. So each photo is first matched to a class, and only
what is left over, the offset from its own class, counts as light. Plain re-centring, which is not misled by
photos that the new light has put in the wrong class, is kept for when the photos show the training mix and
the model can pass nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rakelight.core.errors import DataError, ModelError, PhotoError
from rakelight.core.light import BRIGHTNESS, LEAST_SPREAD
from rakelight.core.manifest import Manifest
from rakelight.core.preprocessing import Floats
from rakelight.core.progress import say, track
from rakelight.data.photos import PathLike, Photos, list_photos
from rakelight.runtime.folder import Stored, check_destination, write_model
from rakelight.runtime.model import Model, load
from rakelight.runtime.network import Look
from rakelight.runtime.statistics import softmax
from rakelight.runtime.verdicts import frame_fault

UNVERIFIED = "The model is unverified until `rakelight verify` confirms it on labelled parts in that light."
FEWEST_PHOTOS = 8
MOST_PHOTOS = 1000
_ONE_KIND = 0.6
"""When one defect takes this share of the photos, its look and the light's cannot be told apart."""
_SAME_MIX = 0.25
"""The share of photos that would have to change class to give the training mix, for it to count as that."""
_LEVEL = 0.9
"""At 1, `levelling` forces the mix. Below, photos that are clearly of one class stay there."""
_APART = 0.6
_OTHER_PRODUCT = 1.5
"""Photos this many times further off than a familiar one may show another product."""


class AdaptationDeclinedError(DataError):
    """These photos do not allow a safe adaptation."""


def adapt(model: Model | PathLike, photos: Photos, out: PathLike) -> Model:
    """Write a new, unverified model for the light of `photos`, or raise with the reason not to."""
    loaded = model if isinstance(model, Model) else load(model)
    if Path(out).resolve() == loaded.path.resolve():
        raise ModelError("Give the adapted model a folder of its own, so that the verified one is kept.")
    check_destination(Path(out))
    write_model(Path(out), adapted(loaded, list_photos(photos)))
    return load(out)


def adapted(model: Model, photos: Sequence[Path]) -> Stored:
    manifest, statistics = model.manifest, model.stored.statistics
    features, lights = _usable(model, photos[:: -(-len(photos) // MOST_PHOTOS)])
    distance = np.median([statistics.distance(one, None) for one in features])
    if distance > _reach(manifest):
        raise AdaptationDeclinedError(
            "Not adapted: these photos differ so much that they may show another product. "
            "If they do show the same product, teach it again under the new light."
        )
    drift = model.drift_of(lights.tolist())
    shift, classes, training_mix = _light_shift(features, model, drift.drifted)
    commonest = np.bincount(classes).argmax()
    share = np.mean(classes == commonest)
    if manifest.labels and manifest.labels[commonest] not in manifest.good and share > _share_limit(manifest):
        raise AdaptationDeclinedError(
            f"Not adapted: {share:.0%} of these photos look like {manifest.labels[commonest]}, and "
            "a run of one defect cannot be told from a change of light. Use photos of ordinary production."
        )
    whole = statistics.weights[: len(statistics.centre)]
    bias = statistics.bias - (shift * statistics.spread) @ whole
    if training_mix:
        bias += levelling(features @ statistics.weights + bias, statistics.remembered_targets)
    moved = replace(
        statistics,
        centre=statistics.centre + shift * statistics.spread,
        bias=bias,
        light_means=statistics.light_means + (lights.mean(axis=0) - statistics.light_means[0]),
        light_spread=np.maximum(lights.std(axis=0), np.maximum(statistics.light_spread, LEAST_SPREAD)),
    )
    say(f"Adapted to {len(features)} photos: {drift.reason}")
    record = {
        "adapted_from": model.version,
        "adapted_to_photos": len(features),
        "drift": drift.score,
        "training_mix": training_mix,
    }
    darkest = min(manifest.familiar.darkest, float(np.median(lights[:, BRIGHTNESS]) - np.log(4)))
    changes = {
        "verified": False,
        "familiar": manifest.familiar.model_copy(update={"darkest": darkest}),
        "provenance": manifest.provenance.model_copy(
            update={"details": manifest.provenance.details | record}
        ),
    }
    return Stored(manifest.model_copy(update=changes), model.stored.network, moved)


def levelling(logits: Floats, taught: NDArray[np.int64]) -> Floats:
    """What to add to each class's logit for these photos to fall into nearly the taught mix of classes."""
    mix = np.bincount(taught) / len(taught)
    offsets = np.zeros(len(mix), np.float32)
    for _ in range(50):
        offsets += np.log(mix / (softmax(logits + offsets).mean(axis=0) + 1e-9))
        offsets *= _LEVEL
    return offsets


def _reach(manifest: Manifest) -> float:
    """Harsh light can move photos as far as another product lies. A model that can pass parts stops short."""
    near = _OTHER_PRODUCT * max(manifest.familiar.distances)
    can_pass = manifest.good or (manifest.measure and manifest.measure.tolerance)
    return near if can_pass else max(near, 1.25 * manifest.familiar.furthest_light)


def _share_limit(manifest: Manifest) -> float:
    """With only two classes and no good one, an even mix already gives one of them half."""
    return _ONE_KIND if len(manifest.labels) > 2 or manifest.good else 0.8


def _usable(model: Model, photos: Sequence[Path]) -> tuple[Floats, Floats]:
    """The features and light of the photos that can be judged, though they may be much dimmer."""
    familiar = model.manifest.familiar
    lenient = familiar.model_copy(update={"darkest": max(np.log(8), familiar.darkest - np.log(2))})

    def keep(look: Look) -> tuple[Floats, Floats] | str:
        return frame_fault(look, lenient) or (look.features, look.light)

    kept = []
    for photo, result in zip(photos, track(model.looks(photos, keep), "Looking", len(photos)), strict=True):
        if isinstance(result, tuple):
            kept.append(result)
        else:
            say(f"Left out: {result}" if isinstance(result, PhotoError) else f"Left out: {photo}: {result}")
    if len(kept) < max(FEWEST_PHOTOS, len(photos) / 2):
        raise AdaptationDeclinedError(
            f"Not adapted: {len(kept)} of {len(photos)} photos are usable. "
            f"It takes at least {FEWEST_PHOTOS}, and half of those given."
        )
    features, lights = map(np.stack, zip(*kept, strict=True))
    return features, lights


def _light_shift(features: Floats, model: Model, drifted: bool) -> tuple[Floats, NDArray[np.int64], bool]:
    """The photos' mean offset from their classes, in standardised features, and each photo's class.

    The last says whether the photos were taken to show the training mix.
    """
    manifest, statistics = model.manifest, model.stored.statistics
    means, whole = statistics.class_means, len(statistics.centre)
    effect = statistics.weights[:whole] * statistics.spread[:, None]
    outputs, mean = statistics.outputs(features), statistics.standardised(features).mean(axis=0)
    if manifest.measure:
        classes = np.abs(
            outputs - statistics.outputs(statistics.centre + means * statistics.spread).T
        ).argmin(axis=1)
        shift = mean - means[classes].mean(axis=0)
        # Rougher parts and other light can move the value alike, so the value is left as it is.
        return shift - effect[:, 0] * (shift @ effect / np.square(effect).sum()), classes, False

    taught = statistics.remembered_targets
    shift = mean - means[taught].mean(axis=0)
    recentred = outputs - shift @ effect
    # Photos of one class, once re-centred, fall into all classes by chance, but only just.
    apart = recentred.std(axis=0).mean() > _APART * (means[taught] @ effect).std(axis=0).mean()
    same_mix = apart and _mixed_like(recentred, taught) and (drifted or _mixed_like(outputs, taught))
    if same_mix and not manifest.good:
        return shift, recentred.argmax(axis=1), True
    classes = outputs.argmax(axis=1)
    for _ in range(10):
        shift = mean - means[classes.clip(max=len(means) - 1)].mean(axis=0)
        classes = (outputs - shift @ effect).argmax(axis=1)
    return shift, classes, False


def _mixed_like(outputs: Floats, taught: NDArray[np.int64]) -> bool:
    now, then = (
        np.bincount(c, minlength=outputs.shape[1]) / len(c) for c in (outputs.argmax(axis=1), taught)
    )
    return bool(np.abs(now - then).sum() / 2 <= _SAME_MIX)
