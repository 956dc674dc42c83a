"""The quality network: from a reading's tests and its sensor's service record to four probabilities."""

from typing import NamedTuple, get_args

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.channel import ServiceEvent
from edge_agent.core.dbn import MISSING, Network
from edge_agent.core.evidence import TESTS
from edge_agent.core.fixed import ONE_Q30, probabilities_q30
from edge_agent.core.memory import PER_READING_S, Part

CAUSES: tuple[ServiceEvent, ...] = get_args(ServiceEvent)
OBSERVED = (*CAUSES, *TESTS)

_REASONS = ("spike", "offset", "drift", "unusual", "stuck", "noise")  # in the order of TESTS
_DAY_S = 86400.0


class Judgement(NamedTuple):
    observations: Ints
    belief: Ints
    p: Floats  # [channel, quality 1 to 4]
    p_bad: Floats


class Quality(Part):
    PER_CHANNEL = ("belief", "days_since", "blame")

    def __init__(self, network: Network, count: int) -> None:
        self._network = network
        self.belief: Ints = network.start(count)
        self.days_since: Floats = np.full((count, len(CAUSES)), np.nan)
        self.blame: Floats = np.zeros((count, len(TESTS)))
        self._weights = _weights_of_evidence(network)

    def advance(self, elapsed_s: float) -> None:
        self.days_since += elapsed_s / _DAY_S

    def service(self, index: int, event: ServiceEvent, ago_s: float) -> None:
        self.days_since[index, CAUSES.index(event)] = ago_s / _DAY_S
        self.belief[index] = self._network.initial

    def judge(self, tests: Floats, read: Mask, elapsed_s: float) -> Judgement:
        observations = self._network.discretise(np.concatenate([self.days_since, tests.T], axis=1))
        elapsed_ms = read * np.int64(PER_READING_S * 1000) + np.int64(round(elapsed_s * 1000))
        belief = self._network.step(self.belief, observations, elapsed_ms)
        p = probabilities_q30(belief) / ONE_Q30
        return Judgement(observations, belief, p, p[:, 2] + p[:, 3])

    def accept(self, judgement: Judgement, doubted: Mask, trusted: Mask) -> dict[int, str]:
        """Keep the judgement, and name for each doubted reading the test that has weighed most of late."""
        self.belief = judgement.belief
        self.blame[trusted] = 0
        if not doubted.any():
            return {}
        weights = self._weights[np.arange(len(TESTS)), judgement.observations[doubted, len(CAUSES) :]]
        onset = ~self.blame[doubted].any(axis=1)
        self.blame[doubted] = blame = 0.7 * self.blame[doubted] + weights
        # At first sight a spike and an offset are the same thing.
        reasons = [
            "spike" if new and _REASONS[test] == "offset" else _REASONS[test]
            for test, new in zip(blame.argmax(axis=1), onset, strict=True)
        ]
        return dict(zip(doubted.nonzero()[0].tolist(), reasons, strict=True))


def _weights_of_evidence(network: Network) -> Floats:
    """[test, state]: the log odds of bad that one result alone adds. The last state is MISSING."""
    states = 1 + max(len(node.states) for node in network.observed)
    observations = np.full((len(TESTS), states, len(OBSERVED)), MISSING, np.int64)
    for test, node in enumerate(network.observed[len(CAUSES) :]):
        observations[test, : len(node.states), len(CAUSES) + test] = np.arange(len(node.states))
    rows = observations.reshape(-1, len(OBSERVED))
    undecided = np.zeros((len(rows), network.state_count), np.int64)
    p = probabilities_q30(network.step(undecided, rows, np.full(len(rows), PER_READING_S * 1000, np.int64)))
    log_odds = np.log(p[:, 2:].sum(axis=1) / p[:, :2].sum(axis=1)).reshape(len(TESTS), states)
    weights: Floats = log_odds - log_odds[:, -1:]
    return weights
