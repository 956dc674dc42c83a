"""The entropy of the small discrete nodes that the scheduler tries to make certain."""

from functools import cache
from math import erf, sqrt

import numpy as np

from edge_agent.core.arrays import Floats


def cell_entropy_bits(variance: Floats) -> Floats:
    """The entropy of which cell of a unit grid holds a normal value, averaged over where its mean may lie.

    It rises in proportion to the deviation while that is under a cell, and as its logarithm beyond.
    """
    deviations, bits = _cell_table()
    return np.interp(np.sqrt(np.maximum(variance, 0)), deviations, bits)


def binary_entropy_bits(p: Floats) -> Floats:
    p = p.clip(1e-9, 1 - 1e-9)
    bits: Floats = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
    return bits


@cache
def _cell_table() -> tuple[Floats, Floats]:
    deviations = np.geomspace(0.05, 1e6, 100)
    bits = np.log2(sqrt(2 * np.pi * np.e) * np.sqrt(deviations**2 + 1 / 12))  # exact once the grid is fine
    for index, deviation in enumerate(deviations[deviations < 1]):
        offsets = np.linspace(-0.5 - 6 * deviation, 0.5 + 6 * deviation, 200)
        below = np.array([erf((offset + 0.5) / (deviation * sqrt(2))) for offset in offsets])
        p = np.maximum((below + below[::-1]) / 2, 1e-30)
        bits[index] = -(p * np.log2(p)).sum() * (offsets[1] - offsets[0])
    return np.r_[0, deviations], np.r_[0, bits]
