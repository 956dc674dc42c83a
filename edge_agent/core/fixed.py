"""Probability in integers, with the same bits on every platform.

A probability p is held as its *cost*, -log2(p), with 24 fractional bits. Products become sums, and
a probability of 1e-6 or 1e-30 keeps the same relative precision as one of 0.5. Sums of probabilities
go through two look-up tables, which are themselves built from integers alone.
"""

from functools import cache
from math import isqrt

import numpy as np

from edge_agent.core.arrays import Ints

COST_ONE_BIT = 1 << 24
ONE_Q30 = 1 << 30

_TABLE_BITS = 10  # entries per factor of two; the rounding this causes is 0.03% of a term
_EXP_SHIFT = 24 - _TABLE_BITS
_LOG_SHIFT = 30 - _TABLE_BITS


def add_probabilities(costs: Ints) -> Ints:
    """The cost of the sum of the probabilities along axis 1."""
    least = costs.min(axis=1)
    total: Ints = least - _log2(weights_q30(costs - least[:, None]).sum(axis=1), costs.shape[1])
    return total


def probabilities_q30(costs: Ints) -> Ints:
    """Rows of costs whose least is zero, as probabilities that sum to one. None rounds to zero."""
    weights = weights_q30(costs)
    shares: Ints = np.maximum((weights << 30) // weights.sum(axis=1, keepdims=True), 1)
    return shares


def costs_of(p_q30: Ints) -> Ints:
    """The costs of probabilities. Zero is taken as the least that Q30 holds."""
    p_q30 = np.maximum(p_q30, 1)
    octaves = (p_q30[..., None] < (1 << np.arange(1, 31, dtype=np.int64))).sum(axis=-1, dtype=np.int64)
    costs: Ints = octaves * COST_ONE_BIT - _log2(p_q30 << octaves, 2)
    return costs


def as_index(numbers: Ints) -> Ints:
    """`take` refuses 64-bit indices on a 32-bit machine."""
    return numbers.astype(np.intp, copy=False)


def weights_q30(costs: Ints) -> Ints:
    """Costs as probabilities."""
    return _exp_table().take(as_index((costs + (1 << (_EXP_SHIFT - 1))) >> _EXP_SHIFT), mode="clip")


def _log2(number_q30: Ints, most: int) -> Ints:
    """Of numbers from 1 to `most`, with a cost's 24 fractional bits."""
    # Interpolated, because 1 + 1e-6 must not round to 1: that is how rare transitions accumulate.
    logs, slopes = _log_table(most)
    above_q30 = number_q30 - ONE_Q30
    cell, within = as_index(above_q30 >> _LOG_SHIFT), above_q30 & ((1 << _LOG_SHIFT) - 1)
    log: Ints = (logs.take(cell) + slopes.take(cell) * within) >> (_LOG_SHIFT + 6)
    return log


@cache
def _exp_table() -> Ints:
    """2 ** -(i / 1024) in Q30, down to zero."""
    ratio_q60 = 1 << 59
    for _ in range(_TABLE_BITS):
        ratio_q60 = isqrt(ratio_q60 << 60)
    octave_q60 = [1 << 60]
    while len(octave_q60) < 1 << _TABLE_BITS:
        octave_q60.append(octave_q60[-1] * ratio_q60 >> 60)
    shifts = np.arange(29, 61, dtype=np.int64)[:, None]
    table: Ints = ((np.array(octave_q60, np.int64) >> shifts) + 1) >> 1
    return table.ravel()


@cache
def _log_table(terms: int) -> tuple[Ints, Ints]:
    """log2(1 + i / 1024) in Q50, with half a cost unit added for rounding, and its steps in Q30."""
    mantissa_q30 = np.arange(1 << _TABLE_BITS, (terms << _TABLE_BITS) + 2, dtype=np.int64) << _LOG_SHIFT
    log_q30 = np.zeros_like(mantissa_q30)
    while (over := (mantissa_q30 >= 2 * ONE_Q30).astype(np.int64)).any():
        mantissa_q30 >>= over
        log_q30 += over
    for _ in range(30):  # squaring doubles the logarithm, which brings up its next bit
        mantissa_q30 = (mantissa_q30 * mantissa_q30 + ONE_Q30 // 2) >> 30
        over = mantissa_q30 >> 31
        mantissa_q30 >>= over
        log_q30 = 2 * log_q30 + over
    return (log_q30 + 32) << _LOG_SHIFT, np.diff(log_q30)
