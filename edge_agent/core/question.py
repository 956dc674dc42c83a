"""One hidden node of a network as the hypothesis: the network's beliefs and tables, laid out for `selection`."""

import numpy as np

from edge_agent.core.arrays import Ints
from edge_agent.core.dbn import MISSING, Network
from edge_agent.core.errors import InputError
from edge_agent.core.selection import normalised


class Question:
    def __init__(self, network: Network, node: str) -> None:
        names = [each.name for each in network.hidden]
        if node not in names:
            raise InputError(f"the hypothesis {node!r} is no hidden node of the network, which has {', '.join(names)}")
        self._network, axis = network, names.index(node)
        self.states = network.hidden[axis].states
        grid = np.arange(network.state_count).reshape([len(each.states) for each in network.hidden])
        self._layout = np.moveaxis(grid, axis, 0).reshape(len(self.states), -1)
        self.unseen: Ints = np.full(len(network.observed), MISSING, np.int64)
        # By observed node. Only a leaf of this slice's hidden nodes has one, and can be left asleep.
        self.likelihoods = [self._likelihood(index) for index in range(len(network.observed))]

        settled = network.start(1)[0]
        for _ in network.hidden:  # a node may follow another's last state
            settled = self.after(settled, self.unseen, int(network.knots_ms[-1]))
        self.static = self.prior(settled)  # the network with no memory

    def after(self, belief: Ints, observations: Ints, elapsed_ms: int) -> Ints:
        stepped: Ints = self._network.step(belief[None], observations[None], np.array([elapsed_ms], np.int64))[0]
        return stepped

    def prior(self, belief: Ints) -> Ints:
        return normalised(belief[self._layout])

    def _likelihood(self, index: int) -> Ints | None:
        network = self._network
        (factor,) = network.strides[index].nonzero()[0]
        if factor == 0 or np.count_nonzero(network.strides[:, factor]) > 1:
            return None
        first = int(network.offsets[factor])
        table = network.table[first : first + len(network.observed[index].states)].astype(np.int64)
        return table[:, 0][:, self._layout] if (table == table[:, :1]).all() else None
