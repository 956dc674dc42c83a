"""What the hypotheses share: what they are shown of a step, and how they are asked whom to wake."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.fixed import COST_ONE_BIT, ONE_Q30, add_probabilities, probabilities_q30
from edge_agent.core.fleet import Fleet
from edge_agent.core.memory import Part
from edge_agent.core.schedule import Schedule
from edge_agent.core.selection import MAX_CELLS, Option, Plan, expected_entropy, for_certainty, lossy, together
from edge_agent.core.verdict import Belief

_PRICE_ONE = 1 << 16
_SEQUENTIAL_ROUNDS = 5  # then whole plans, which leaves rounds for the limits and for lost answers


class Sight(NamedTuple):
    """The channels as they stand, before a step's readings or after some."""

    estimate: Floats  # NaN for a channel never yet read
    error_bar: Floats
    last: Floats  # the latest possible reading, flagged or not
    sound: Mask  # read in this step, and not flagged
    doubted: Mask  # the latest reading was flagged


class Hypothesis(Part):
    def __init__(self, name: str, states: tuple[str, ...], members: Mask, schedule: Schedule, fleet: Fleet) -> None:
        """`members` are the channels that bear on it."""
        self.name, self.states, self.members, self._fleet = name, states, members, fleet
        self._threshold, self._sequential = as_entropy(schedule.entropy or 1), schedule.sequential

    def prior(self, sight: Sight) -> Ints:
        """What is believed now, as `selection` takes it."""
        raise NotImplementedError

    def inputs(self) -> Mask:
        """The channels that it needs at every step."""
        return np.zeros_like(self.members)

    def likelihoods(self, sight: Sight, candidates: Mask) -> dict[int, Ints]:
        """Of the reading of each of these channels that could tell anything."""
        raise NotImplementedError

    def lookouts(self, sight: Sight, prior: Ints, settled: Mask, waking: Mask) -> list[int]:
        """The devices to wake, all at once, in a step that begins certain enough."""
        return []

    def next_devices(self, sight: Sight, settled: Mask, waking: Mask, rounds: int) -> list[int]:
        """The devices to wake after so many `rounds`. Those `waking` anyway cost nothing."""
        prior, singly = self.prior(sight), self._sequential and rounds < _SEQUENTIAL_ROUNDS
        if expected_entropy(prior) <= self._threshold:
            return [] if rounds else self.lookouts(sight, prior, settled, waking)
        if singly and (waking & self.members).any():
            return []  # their answers may be enough
        devices = self._planned(lambda options: for_certainty(prior, options, self._threshold), sight, settled, waking)
        return devices[:1] if singly else devices

    def accept(self, sight: Sight) -> None:
        """End the step."""

    def belief(self, sight: Sight, lacking: tuple[str, ...]) -> Belief:
        prior = self.prior(sight)
        marginal = add_probabilities(prior)[None]
        p = probabilities_q30(marginal - marginal.min())[0] / ONE_Q30
        entropy = min(expected_entropy(prior) / COST_ONE_BIT, 1.0)
        return Belief(self.name, dict(zip(self.states, p.tolist(), strict=True)), entropy, lacking)

    def _planned(self, rule: Callable[[list[Option]], Plan], sight: Sight, settled: Mask, waking: Mask) -> list[int]:
        by_device = _options(self._fleet, self.likelihoods(sight, ~settled & ~sight.doubted), waking)
        return [list(by_device)[pick] for pick in rule(list(by_device.values())).picks]


def _options(fleet: Fleet, likelihoods: Mapping[int, Ints], waking: Mask) -> dict[int, Option]:
    """The likelihoods of some channels, as an option for each of their devices, with its price and its losses."""
    by_device: dict[int, list[int]] = {}
    for channel in likelihoods:
        by_device.setdefault(int(fleet.device[channel]), []).append(channel)
    options = {}
    for device, (first, *others) in by_device.items():
        whole, *parts = (lossy(likelihoods[each], _lost_q30(fleet.p_channel[each])) for each in (first, *others))
        for part in parts:
            if whole.size * len(part) <= MAX_CELLS:  # else it tells more than is reckoned with
                whole = together([whole, part])
        price = 1 if waking[first] else 1 + round(fleet.price[device] * _PRICE_ONE)
        options[device] = Option(lossy(whole, _lost_q30(fleet.p_link[first])), price)
    return options


def as_entropy(share: float) -> int:
    return round(share * COST_ONE_BIT)


def _lost_q30(p_answer: float) -> int:
    return round((1 - p_answer) * ONE_Q30)
