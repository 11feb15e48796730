"""Support-vector regression of a measured value. A few odd parts lead it less than they do ridge."""

import numpy as np
from sklearn.svm import SVR

from rakelight.core.preprocessing import Floats
from rakelight.data.splits import Indices
from rakelight.training.methods.auto.ridge import Linear, Scaling

_COST = 3.0
_TUBE = 0.05
"""Errors under this many standard deviations of the targets cost nothing."""


def fit_values(features: Floats, blocks: Indices, targets: Floats, weights: Floats, folds: Indices) -> Linear:
    """Each row's held-out answer comes from a fit without that row's fold."""
    scaling = Scaling(features, weights, blocks)
    rows = scaling(features)
    kernel = (rows @ rows.T).astype(np.float64)
    mean, deviation = targets.mean(), targets.std()

    def fit(used: Indices) -> tuple[Floats, Floats]:
        machine = SVR(kernel="precomputed", C=_COST, epsilon=_TUBE)
        machine.fit(kernel[np.ix_(used, used)], (targets[used] - mean) / deviation, weights[used])
        slopes = machine.dual_coef_ @ rows[used[machine.support_]]
        return deviation * slopes.T, deviation * machine.intercept_ + mean

    slopes, intercept = fit(np.arange(len(rows)))
    held_outputs = rows @ slopes + intercept
    loss = float(np.abs(held_outputs[:, 0] - targets).mean())
    for fold in np.unique(folds) if np.ptp(folds) else ():
        fold_slopes, fold_intercept = fit(np.flatnonzero(folds != fold))
        held_outputs[folds == fold] = rows[folds == fold] @ fold_slopes + fold_intercept
    return Linear(*scaling.undone(slopes, intercept), held_outputs.astype(np.float32), loss)
