"""Training the two small networks that give the log odds of a fault."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import Any, NamedTuple, Self

import autograd.numpy as anp
import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.perceptron import INPUT_SCALE, Perceptron, probability
from edge_agent.lab.adam import minimise
from edge_agent.lab.progress import Tick

_BATCH = 1024
_KIND_WEIGHT = 0.1


class Effort(NamedTuple):
    iterations: int
    rate: float
    stiffness: float = 0.0  # the precision of the prior, over the number of examples

    def scaled(self, share: float) -> Self:
        return self._replace(iterations=ceil(share * self.iterations), stiffness=self.stiffness / share)


def untrained(widths: Sequence[int], rng: np.random.Generator) -> Perceptron:
    """A network that finds a fault unlikely, whatever it sees."""
    layers = [np.vstack([rng.normal(0, np.sqrt(1 / a), (a, b)), np.zeros(b)]) for a, b in pairwise(widths)]
    layers[-1] *= 0.01
    layers[-1][-1, 0] = -3
    return Perceptron(tuple(layer.astype(np.float32) for layer in layers))


def between(start: Perceptron, end: Perceptron, share: float) -> Perceptron:
    """A network so far along the way from one to another that was trained from it."""
    return Perceptron(tuple(a + np.float32(share) * (b - a) for a, b in zip(start.layers, end.layers, strict=True)))


def log_odds(network: Perceptron, features: Ints) -> Floats:
    return np.concatenate([network(part)[:, 0] for part in np.array_split(features, 1 + len(features) // 20_000)])


def fit(
    start: Perceptron,
    features: Ints,
    bad: Mask,
    weights: Floats,
    effort: Effort,
    rng: np.random.Generator,
    tick: Tick,
    *,
    kinds: Ints | None = None,
    prior: Perceptron | None = None,
    blur: float = 0.0,
) -> Perceptron:
    """MAP, under a Gaussian prior about the weights of `prior`, or else about zero.

    `kinds` are what the later outputs should pick, or negative. `blur` is noise on the features, for when
    the faults are too few to pin a boundary down.
    """
    if not weights.any():
        return start
    iterations, rate, stiffness = effort
    centres = prior.layers if prior else [0.0] * len(start.layers)
    # Most readings are plainly good, so draw the rest more often and weight them less.
    interest = (0.05 + np.abs(probability(log_odds(start, features)) - bad) + 0.1 * bad).astype(float)
    cumulative = np.cumsum(interest * weights)
    draws = iter(
        cumulative.searchsorted(cumulative[-1] * np.sort(rng.random(iterations * _BATCH)))[
            rng.permutation(iterations * _BATCH)
        ].reshape(iterations, -1)
    )
    scale = cumulative[-1] / weights.sum() / _BATCH

    ones = np.ones((_BATCH, 1), np.float32)

    def loss(layers: list[Any]) -> Any:
        rows = next(draws)
        signal = features[rows] * INPUT_SCALE
        signal = (signal + blur * rng.standard_normal(signal.shape) if blur else signal).astype(np.float32)
        for layer in layers:
            signal = anp.concatenate([signal, ones], axis=1)
            outputs = anp.dot(signal, layer.astype(np.float32))
            signal = outputs * (outputs > 0)
        misfit = anp.logaddexp(0, anp.where(bad[rows], -outputs[:, 0], outputs[:, 0]))
        if kinds is not None:
            named, likeness = kinds[rows, None] == np.arange(outputs.shape[1] - 1), outputs[:, 1:]
            wrong = anp.sum(anp.logaddexp(0, anp.where(named, -likeness, likeness)), axis=1)
            misfit = misfit + _KIND_WEIGHT * wrong * (named.any(axis=1) & bad[rows])
        moved = sum(anp.sum((layer - centre) ** 2) for layer, centre in zip(layers, centres, strict=True))
        return scale * anp.sum(misfit / interest[rows]) + stiffness / 2 * moved

    layers = minimise(loss, list(start.layers), iterations, rate, tick)
    return Perceptron(tuple(layer.astype(np.float32) for layer in layers))
