"""A hidden node of the user's own network as the hypothesis. Its observed nodes are named for channels."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from edge_agent.core.arrays import Ints, Mask
from edge_agent.core.channel import Channel
from edge_agent.core.dbn import MISSING, Network, Node
from edge_agent.core.fleet import Fleet
from edge_agent.core.hypothesis import Hypothesis, Sight, as_entropy
from edge_agent.core.patterns import index_named
from edge_agent.core.question import Question
from edge_agent.core.schedule import Schedule
from edge_agent.core.selection import for_change


class HiddenNode(Hypothesis):
    SHARED = ("costs",)

    def __init__(
        self, network: Network, name: str, schedule: Schedule, channels: Sequence[Channel], fleet: Fleet
    ) -> None:
        self._question, self._nodes = Question(network, name), network.observed
        self._change_share, self._elapsed_ms = as_entropy(schedule.change_entropy), 0
        found = ((index_named(node.name, channels), number) for number, node in enumerate(network.observed))
        self._node_of = {channel: number for channel, number in found if channel is not None}
        members = np.isin(np.arange(len(channels)), list(self._node_of))
        super().__init__(name, self._question.states, members, schedule, fleet)
        each = {channel: self._question.likelihoods[number] for channel, number in self._node_of.items()}
        self._likelihoods = {channel: table for channel, table in each.items() if table is not None}
        self._inputs = self.members & ~np.isin(np.arange(len(channels)), list(self._likelihoods))
        self.costs: Ints = network.start(1)[0]  # the belief at the end of the last step

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_ms = round(elapsed_s * 1000)

    def prior(self, sight: Sight) -> Ints:
        return self._question.prior(self._after(sight))

    def inputs(self) -> Mask:
        return self._inputs

    def likelihoods(self, sight: Sight, candidates: Mask) -> dict[int, Ints]:
        return {channel: table for channel, table in self._likelihoods.items() if candidates[channel]}

    def lookouts(self, sight: Sight, prior: Ints, settled: Mask, waking: Mask) -> list[int]:
        rule = partial(for_change, prior, self._question.static, share=self._change_share)
        return self._planned(rule, sight, settled, waking)

    def accept(self, sight: Sight) -> None:
        self.costs = self._after(sight)

    def _after(self, sight: Sight) -> Ints:
        observations = self._question.unseen.copy()
        for channel, number in self._node_of.items():
            if sight.sound[channel]:
                observations[number] = _state(self._nodes[number], float(sight.last[channel]))
        return self._question.after(self.costs, observations, self._elapsed_ms)


def _state(node: Node, value: float) -> int:
    """A node with no edges takes the number of its state, from 0."""
    if node.edges:
        return sum(value >= edge for edge in node.edges)
    return int(value) if value in range(len(node.states)) else MISSING
