"""How much each channel is like the others: by Pearson's correlation, and by dynamic time warping (DTW)."""

from itertools import pairwise

import numpy as np
from dtaidistance import dtw  # type: ignore[import-untyped]

from edge_agent.core.arrays import Floats, Ints
from edge_agent.lab.progress import Tick

WINDOW_ROWS, MAX_SHIFT_ROWS = 96, 8  # at 15 minutes, a day and two hours

_COMPILED = dtw.dtw_cc is not None  # the wheel for ARM Linux is pure Python
_MAX_COMPARISONS = 100_000 if _COMPILED else 4_000  # pairs of channels times windows
_MIN_WINDOWS = 8


def mean_correlations(values: Floats) -> Floats:
    """Of each channel with the others. `values` is [channel, row]."""
    means: Floats = (np.corrcoef(values).sum(axis=1) - 1) / (len(values) - 1)
    return means


def dtw_windows(run_starts: Ints, rows: int, channels: int) -> list[slice]:
    """Each lies within one run. Where all would take too long, a sample that is spread evenly over the rows."""
    windows = [
        slice(start, min(start + WINDOW_ROWS, stop))
        for first, stop in pairwise([*run_starts.tolist(), rows])
        for start in range(first, stop, WINDOW_ROWS)
    ]
    most = max(_MIN_WINDOWS, _MAX_COMPARISONS // (channels * (channels - 1) // 2))
    if len(windows) <= most:
        return windows
    chosen = np.searchsorted([window.stop for window in windows], (np.arange(most) + 0.5) * rows / most, "right")
    return [windows[index] for index in np.unique(chosen)]


def mean_dtw_distances(values: Floats, windows: list[slice], tick: Tick) -> Floats:
    """From each channel to the others, as a root mean square per row, so that it is in the channels' unit."""
    channels = len(values)
    pairs = np.triu_indices(channels, 1)
    squares = np.zeros((channels, channels))
    for window in windows:
        series = np.ascontiguousarray(values[:, window])
        # The library's window counts the diagonal too.
        distances = dtw.distance_matrix(
            series if _COMPILED else series.tolist(), window=MAX_SHIFT_ROWS + 1, compact=True, use_c=_COMPILED
        )
        squares[pairs] += np.square(distances)
        tick()
    rows = sum(window.stop - window.start for window in windows)
    means: Floats = np.sqrt((squares + squares.T) / rows).sum(axis=1) / (channels - 1)
    return means
