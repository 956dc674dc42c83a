"""Which sensors to read, so that a hypothesis is certain enough at the least price. In integers alone.

After Tolstikov, Xiao, Biswas and Tham, "Information Quality Management in Sensor Networks based on the
Dynamic Bayesian Network model". Probabilities are costs (see `fixed`). A prior has the axes [hypothesis
state, rest of the hidden state], and a likelihood has [outcome] before those. Sensors are independent given
the hidden state. Entropies are normalised, with COST_ONE_BIT for no idea at all.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Ints
from edge_agent.core.fixed import COST_ONE_BIT, ONE_Q30, add_probabilities, costs_of, weights_q30

MAX_CELLS = 1 << 16  # outcomes times hidden states, in one look ahead
MAX_OPTIONS = 16

_NEGLIGIBLE = COST_ONE_BIT // 500  # above the tables' rounding
_RARE_LOSS_Q30 = ONE_Q30 // 100  # not worth an outcome of its own

Measure = Callable[[Sequence[Ints]], int]


class Option(NamedTuple):
    """A device that could be woken."""

    likelihood: Ints
    price: int  # above zero


class Plan(NamedTuple):
    picks: list[int]  # indices of options, the best value first
    entropy: int  # expected, once they are read


def together(likelihoods: Sequence[Ints]) -> Ints:
    """Several sensors as one, with an outcome for each combination of theirs."""
    return reduce(lambda a, b: (a[:, None] + b).reshape(-1, *b.shape[1:]), likelihoods)


def lossy(likelihood: Ints, p_lost_q30: int) -> Ints:
    """With one more outcome, no answer, which says nothing. Summing over it is equation 4's sum over subsets."""
    if p_lost_q30 < _RARE_LOSS_Q30:
        return likelihood
    lost, kept = costs_of(np.array([p_lost_q30, ONE_Q30 - p_lost_q30], np.int64))
    return np.concatenate([likelihood + kept, np.full_like(likelihood[:1], lost)])


def normalised(costs: Ints) -> Ints:
    """So that the probabilities sum to one."""
    scaled: Ints = costs - add_probabilities(costs.reshape(1, -1))[0]
    return scaled


def expected_entropy(prior: Ints, likelihoods: Sequence[Ints] = (), unless: int | None = None) -> int:
    """Equation 1: the entropy of the hypothesis after these readings, averaged over their outcomes.

    With `unless`, equations 2 and 3: averaged over the outcomes to expect if the truth is not that state.
    """
    states, rest = prior.shape
    joint = add_probabilities(together([prior[None], *likelihoods]).reshape(-1, rest)).reshape(-1, states)
    surprise = joint - add_probabilities(joint)[:, None]
    entropies = (weights_q30(surprise) * surprise).sum(axis=1) >> 30
    counted = joint if unless is None else np.delete(joint, unless, axis=1)
    weights = weights_q30(counted - counted.min()).sum(axis=1) >> 8  # room for the sum below
    return int((weights * entropies).sum()) * COST_ONE_BIT // (int(weights.sum()) * _log2(states))


def for_certainty(prior: Ints, options: Sequence[Option], threshold: int) -> Plan:
    return _cheapest(lambda read: expected_entropy(prior, read), options, threshold, prior.size)


def for_change(prior: Ints, static: Ints, options: Sequence[Option], share: int) -> Plan:
    """The readings that would leave only `share` of the doubt, were the likeliest state no longer true.

    Taken with the filter's own prior, equation 3 is met by reading nothing: a belief that misses a change
    stays sure of itself, and so has a low entropy. A change is therefore given even odds here.
    """
    evened, likeliest = even_odds(prior, static)

    def measure(read: Sequence[Ints]) -> int:
        return expected_entropy(evened, read, unless=likeliest)

    return _cheapest(measure, options, measure(()) * share // COST_ONE_BIT, prior.size)


def even_odds(prior: Ints, static: Ints) -> tuple[Ints, int]:
    """Half for the likeliest state as it is believed to be, and half for the others as the static network has them."""
    marginal = add_probabilities(prior)
    likeliest = int(marginal.argmin())
    others = add_probabilities(np.delete(marginal, likeliest)[None])[0]
    evened = static + (marginal - others - add_probabilities(static))[:, None]
    evened[likeliest] = prior[likeliest] - marginal[likeliest]
    return evened + COST_ONE_BIT, likeliest


def _cheapest(measure: Measure, options: Sequence[Option], threshold: int, states: int) -> Plan:
    """Greedy by gain over price. Out of the threshold's reach, it takes all that helps and fits in MAX_CELLS."""

    @cache
    def left_by(picks: frozenset[int]) -> int:
        return measure([options[index].likelihood for index in sorted(picks)])

    def left(picks: Sequence[int]) -> int:
        return left_by(frozenset(picks))

    def fits(picks: Sequence[int]) -> bool:
        return len(picks) == 1 or states * prod(len(options[index].likelihood) for index in picks) <= MAX_CELLS

    def value(picks: list[int]) -> int:
        return ((left(picks[:-1]) - left(picks)) << 32) // options[picks[-1]].price

    def pruned(picks: list[int], enough: int) -> list[int]:
        for dearest in sorted(picks, key=lambda index: -options[index].price):
            if left(fewer := [index for index in picks if index != dearest]) <= enough:
                picks = fewer
        return picks

    picks: list[int] = []
    if left(picks) <= threshold:
        return Plan(picks, left(picks))
    shortlist = sorted(range(len(options)), key=lambda index: -value([index]))[:MAX_OPTIONS]
    # One dear sensor that finishes the job may beat the cheap ones that greed goes on with, so each is noted.
    sufficient: list[list[int]] = []
    while longer := [[*picks, index] for index in shortlist if index not in picks and fits([*picks, index])]:
        sufficient += [each for each in longer if left(each) <= threshold]
        if not (short := [each for each in longer if left(each) > threshold]):
            break
        picks = max(short, key=value)  # even for no gain: two sensors may tell together what neither does alone
        if sufficient and _price(options, picks) >= min(_price(options, each) for each in sufficient):
            break
    plans = [pruned(each, threshold) for each in sufficient] or [pruned(picks, left(picks) + _NEGLIGIBLE)]
    best = min(plans, key=lambda each: (_price(options, each), left(each)))
    return Plan(best, left(best))


def _price(options: Sequence[Option], picks: Sequence[int]) -> int:
    return sum(options[index].price for index in picks)


@cache
def _log2(count: int) -> int:
    return -int(add_probabilities(np.zeros((1, count), np.int64))[0])
