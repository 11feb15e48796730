"""From a network's outputs to a verdict and its reason. A photo passes only when every check agrees."""

import math
from dataclasses import replace

import numpy as np

from rakelight.core.light import BRIGHTNESS, CONTRAST, GLARE, SHARPNESS
from rakelight.core.manifest import Familiar, Manifest, Measure
from rakelight.core.preprocessing import Floats
from rakelight.core.results import Prediction, Verdict
from rakelight.runtime.network import Look
from rakelight.runtime.statistics import Statistics, softmax

_SIZE_RATIO = 1.5
_SURE = 0.8
"""Without a good class there is no escape rate to set a threshold by; a class needs this score."""


def judge(image: str, look: Look, manifest: Manifest, statistics: Statistics) -> Prediction:
    outputs = statistics.outputs(look.features)
    if not np.isfinite(outputs).all():
        return Prediction(image, "error", "the network gave no usable answer for this photo")
    prediction = from_outputs(image, outputs, manifest)
    if doubt := _doubt(look, prediction, manifest, statistics):
        prediction = replace(prediction, verdict="review", reason=doubt)
    note = "" if manifest.verified else " (unverified model: adapted, and not yet checked on labelled parts)"
    return replace(prediction, reason=prediction.reason + note, light=tuple(look.light.tolist()))


def from_outputs(image: str, outputs: Floats, manifest: Manifest) -> Prediction:
    """The verdict on a photo that is known to be like the training photos."""
    if manifest.measure:
        return _from_value(image, float(outputs[0]), manifest.measure)
    scores = dict(zip(manifest.labels, softmax(outputs).tolist(), strict=True))
    label = max(scores, key=scores.__getitem__)
    found = f"looks like {label} ({scores[label]:.0%})"
    verdict: Verdict
    if manifest.thresholds is None:
        verdict, why = (
            ("fail", "the model has no good class") if scores[label] >= _SURE else ("review", "not sure")
        )
        return Prediction(image, verdict, f"{found}; {why}", label, scores)
    defect = min(1.0, sum(score for name, score in scores.items() if name not in manifest.good))
    if label in manifest.good and defect < manifest.thresholds.pass_below:
        verdict, reason = "pass", f"no defect found ({label}, {scores[label]:.0%})"
    elif label in manifest.good:
        verdict, reason = (
            "review",
            f"probably {label}, but a defect score of {defect:.3g} is too high to pass",
        )
    elif defect < manifest.thresholds.fail_from:
        verdict, reason = "review", f"{found}, but not clearly enough to fail it"
    else:
        verdict, reason = (
            "fail",
            "has a flaw that good parts do not" if manifest.task == "good only" else found,
        )
    return Prediction(image, verdict, reason, label, scores, defect_score=defect)


def untransformed(output: float, power: float) -> float:
    return output if power == 1 else max(output, 0) ** (1 / power)


def _from_value(image: str, output: float, measure: Measure) -> Prediction:
    low, value, high = (untransformed(output + step * measure.margin, measure.power) for step in (-1, 0, 1))
    least, most = measure.tolerance or (None, None)
    least, most = -math.inf if least is None else least, math.inf if most is None else most
    verdict: Verdict
    if measure.tolerance is None:
        verdict, why = "review", "the model has no tolerance to judge by"
    elif least <= low and high <= most:
        verdict, why = "pass", "within tolerance"
    elif high < least or low > most:
        verdict, why = (
            "fail",
            f"below the limit of {least:g}" if high < least else f"above the limit of {most:g}",
        )
    else:
        verdict, why = "review", "too close to a tolerance limit to tell"
    return Prediction(
        image, verdict, f"{value:.3g} (90 % between {low:.3g} and {high:.3g}): {why}",
        value=value, interval=(low, high), grade=measure.bands.grade(value) if measure.bands else None,
    )  # fmt: skip


def frame_fault(look: Look, familiar: Familiar) -> str | None:
    """Why a photo cannot be judged at all, whatever is in it."""
    width, height = look.size
    if not any(max(w / width, width / w, h / height, height / h) <= _SIZE_RATIO for w, h in familiar.sizes):
        return f"the photo's size, {width} × {height}, is far from every training photo's"
    if look.light[BRIGHTNESS] < familiar.darkest:
        return "the photo is far darker than the training photos"
    if look.light[GLARE] > familiar.most_glare:
        return "the photo is blown out"
    if look.light[CONTRAST] < familiar.least_contrast:
        return "the photo is almost blank: is there a part in view?"
    if look.light[SHARPNESS] < familiar.least_sharpness:
        return "the photo is blurred"
    return None


def _doubt(look: Look, prediction: Prediction, manifest: Manifest, statistics: Statistics) -> str | None:
    familiar = manifest.familiar
    if fault := frame_fault(look, familiar):
        return fault
    if prediction.label is None or manifest.task == "good only":
        # A good-only model has seen no defect, so an odd photo with a clear flaw still fails.
        if prediction.verdict == "fail" and prediction.label:
            return None
        target, limit = None, familiar.distances[0]
    else:
        target = manifest.labels.index(prediction.label)
        limit = familiar.distances[target]
    # Defects vary more than a few examples show, so only a good part must resemble its own class.
    if statistics.distance(look.features, target if prediction.label in manifest.good else None) > limit:
        return "unlike the training photos: another product, a new kind of defect, or changed light"
    if prediction.verdict == "pass" and familiar.worst_flaw is not None:  # noqa: SIM102
        if look.outputs["flaws"].max() > familiar.worst_flaw:
            return "has a mark that good parts rarely have, and that fits no known defect"
    return None
