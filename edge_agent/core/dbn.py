"""An exact filter for a compiled discrete dynamic Bayesian network, in integers alone.

The hidden nodes are enumerated as one joint state. Tables that share an observed node were multiplied
into one *factor* at compile time, with an extra entry per node for "missing" that holds the sum over
its states. A step is therefore one look-up per factor and one sum over the last state, for every
channel at once. Factor 0 holds the transition, tabulated at `knots_ms` of elapsed time.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.fixed import COST_ONE_BIT, add_probabilities, as_index, probabilities_q30

MISSING = -1
MAX_BELIEF_COST = 100 * COST_ONE_BIT  # so no state is ever ruled out


@dataclass(frozen=True)
class Node:
    name: str
    states: tuple[str, ...]
    edges: tuple[float, ...] = ()  # between the states of a node that bins a number


@dataclass(frozen=True)
class Network:
    """Beliefs are rows of costs (see `fixed`), one row per channel, held by the caller."""

    hidden: tuple[Node, ...]
    observed: tuple[Node, ...]
    initial: Ints  # [state]
    table: Ints  # [row, last state, state]
    strides: Ints  # [observed node, factor]
    offsets: Ints  # [factor]: the row at which every observed node is in its first state
    knots_ms: Ints

    @property
    def state_count(self) -> int:
        return prod(len(node.states) for node in self.hidden)

    def start(self, channels: int) -> Ints:
        return np.tile(self.initial.astype(np.int64), (channels, 1))

    def step(self, belief: Ints, observations: Ints, elapsed_ms: Ints) -> Ints:
        """The next belief. `observations` has a column per observed node: a state, or MISSING."""
        costs = add_probabilities(self.slice_costs(observations, elapsed_ms) + belief[:, :, None])
        bounded: Ints = np.minimum(costs - costs.min(axis=1, keepdims=True), MAX_BELIEF_COST)
        return bounded

    def slice_costs(self, observations: Ints, elapsed_ms: Ints) -> Ints:
        """The cost of each move from last state to state, together with the observations."""
        elapsed_ms = np.minimum(elapsed_ms, self.knots_ms[-1] - 1)
        knot = self.knots_ms.searchsorted(elapsed_ms, side="right") - 1
        start_ms = self.knots_ms[knot]
        share_q16 = ((elapsed_ms - start_ms) << 16) // (self.knots_ms[knot + 1] - start_ms)

        rows = as_index(observations @ self.strides + self.offsets)
        rows[:, 0] += knot
        factors = self.table.take(rows, axis=0)
        rise = self.table.take(rows[:, 0] + 1, axis=0) - factors[:, 0]
        costs: Ints = factors.sum(axis=1, dtype=np.int64) + (rise * share_q16[:, None, None] >> 16)
        return costs

    def marginal_q30(self, belief: Ints, name: str) -> Ints:
        """The probability of each state of one hidden node."""
        joint = probabilities_q30(belief).reshape(len(belief), *(len(node.states) for node in self.hidden))
        others = tuple(axis for axis, node in enumerate(self.hidden, 1) if node.name != name)
        marginal: Ints = joint.sum(axis=others)
        return marginal

    def discretise(self, numbers: Floats) -> Ints:
        """Numbers, a column per observed node, as observations. NaN becomes MISSING."""
        states: Ints = (numbers[:, :, None] >= self._edges).sum(axis=2, dtype=np.int64) + MISSING
        return states

    @cached_property
    def _edges(self) -> Floats:
        edges = np.full((len(self.observed), 1 + max(len(node.edges) for node in self.observed)), np.nan)
        for row, node in zip(edges, self.observed, strict=True):
            row[: 1 + len(node.edges)] = (-np.inf, *node.edges)
        return edges
