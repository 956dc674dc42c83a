"""The entropy of the small discrete nodes that the scheduler tries to make certain."""

import numpy as np

from edge_agent.core.arrays import Floats

# Of which cell of a grid holds a normal value, averaged over where its mean may lie, per deviation in cells.
# It is the integral of the entropy of a normal tail, and holds while a deviation is well under a cell.
CELL_BITS_PER_DEVIATION = 2.606


def binary_entropy_bits(p: Floats) -> Floats:
    p = p.clip(1e-9, 1 - 1e-9)
    bits: Floats = -p * np.log2(p) - (1 - p) * np.log2(1 - p)
    return bits
