"""Gradient descent, shared by both kinds of training."""

from collections.abc import Callable
from typing import Any

import numpy as np
from autograd import grad
from autograd.misc import flatten

from edge_agent.lab.progress import Tick


def minimise(loss: Callable[[Any], Any], start: Any, iterations: int, rate: float, tick: Tick) -> Any:
    """Adam, with a rate that falls to zero. `loss` draws its own batch; `start` is any nest of arrays."""
    point, unflatten = flatten(start)
    mean, square = np.zeros_like(point), np.zeros_like(point)
    for done in range(1, iterations + 1):
        slope = flatten(grad(loss)(unflatten(point)))[0]
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        pace = rate * min(done / 20, 1 - (done - 1) / iterations)
        point = point - pace * mean / (1 - 0.9**done) / (np.sqrt(square / (1 - 0.99**done)) + 1e-7)
        tick()
    return unflatten(point)
