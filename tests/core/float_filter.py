"""The oracle for the integer filter: floats, the declared tables as they stand, and no grouping or interpolation."""

from math import prod

import numpy as np
from scipy.linalg import expm

from edge_agent.lab.declaration import read_declaration


class FloatFilter:
    def __init__(self, declaration):
        self.nodes = read_declaration(declaration)
        self.hidden = [each for each in self.nodes if each.hidden]
        self.observed = [each for each in self.nodes if not each.hidden]
        self.states = prod(len(each.node.states) for each in self.hidden)

    def table(self, each, elapsed_ms):
        if not each.temporal:
            return each.table
        rates = each.table.copy()
        for state in range(rates.shape[-1]):
            rates[..., state, state] -= rates[..., state, :].sum(axis=-1)
        return expm(rates * elapsed_ms / 3_600_000)

    def slices(self, observations, elapsed_ms):
        """[row, last state, state] for rows that share one elapsed time. An observation of -1 is missing."""
        now = {each.node.name: axis for axis, each in enumerate(self.nodes, 1)}
        last = {each.node.name: len(now) + axis for axis, each in enumerate(self.hidden, 1)}
        operands = []
        for each in self.hidden:
            operands += [np.ones(len(each.node.states)), [last[each.node.name]]]
        for each in self.nodes:
            axes = [*(now[name] for name in each.parents), *(last[name] for name in each.previous), now[each.node.name]]
            operands += [self.table(each, elapsed_ms), axes]
        for each, seen in zip(self.observed, observations.T[:, :, None], strict=True):
            operands += [1.0 * ((seen == np.arange(len(each.node.states))) | (seen < 0)), [0, now[each.node.name]]]
        result = [0, *last.values(), *(now[name] for name in last)]
        return np.einsum(*operands, result, optimize=("greedy", 1e9)).reshape(-1, self.states, self.states)

    def run(self, observations, elapsed_ms):
        """The posterior over the joint hidden state after each step."""
        slices = np.empty((len(observations), self.states, self.states))
        for elapsed in np.unique(elapsed_ms):
            slices[elapsed_ms == elapsed] = self.slices(observations[elapsed_ms == elapsed], elapsed)
        belief = np.ones(1)
        for each in self.hidden:
            belief = np.outer(belief, each.initial).ravel()
        posteriors = []
        for joint in slices:
            belief = belief @ joint
            belief = belief / belief.sum()
            posteriors.append(belief)
        return np.array(posteriors)
