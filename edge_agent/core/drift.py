"""The ridge regression of every channel's next change on all the swings, kept stable."""

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.core.quantity import Quantities

KEPT = np.array([1, 0.45, 0.955])  # at each step: of a level, and of its distance from each running mean

_RIDGE, _RIDGE_READINGS_PER_CHANNEL = 0.015, 8
_OWN_RIDGE_SHARE = 0.12  # a channel's own past is likelier to matter than another's
_MOST_KEPT = 0.995  # of any swing at each step, once the drift has acted on it


def fitted_drift(moments: Floats, readings: Floats, least_change: Floats, quantities: Quantities) -> Floats:
    """[channel, swing]. `moments` are the sums of products of the changes and both swings, over so many `readings`."""
    count, each = len(readings), np.arange(len(readings))
    gram, wanted = moments[count:, count:], moments[count:, :count]
    sizes = gram.diagonal().reshape(2, count) + (readings + 1) * least_change**2
    strength = _RIDGE + _RIDGE_READINGS_PER_CHANNEL * quantities.same_site.sum(axis=1) / (readings + 1e-3)
    # A channel that has been quieter than its kin must not drive them wild when it wakes up.
    ridge = strength * np.maximum(sizes, (sizes + sizes @ quantities.unit_mean.T) / 2)
    inverse = np.linalg.inv(gram + np.diag(ridge.ravel()))
    weights = inverse @ wanted

    # Each channel's two weights on itself have less ridge, which is a correction of rank two.
    own = np.column_stack([each, each + count])
    relief = (ridge - _OWN_RIDGE_SHARE * np.maximum(strength * sizes, 1e-4 * ridge)).T
    core = inverse[own[:, :, None], own[:, None]] - np.eye(2) / relief[:, None]
    amounts = np.linalg.solve(core, weights[own, each[:, None]][:, :, None])[:, :, 0]
    drift: Floats = (weights - (inverse[:, own] * amounts).sum(axis=2)).T
    while np.abs(np.linalg.eigvals(np.diag(np.repeat(KEPT[1:], count)) + np.tile(drift, (2, 1)))).max() > _MOST_KEPT:
        drift *= 0.8
    return drift
