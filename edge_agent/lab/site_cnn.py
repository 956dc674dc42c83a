"""Adapting the CNN to one site, by sleeping through its history."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from edge_agent.core.bundle import Bundle
from edge_agent.core.history import History
from edge_agent.core.schedule import Schedule
from edge_agent.lab import fit_imputer
from edge_agent.lab.fit_imputer import Examples
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.lab.fit_profile import good_only
from edge_agent.lab.progress import Stage
from edge_agent.simulation.upsets import with_layering, with_upset

_PIECE_ROWS = 750
_MAX_ROWS, _MAX_READINGS = 9000, 180_000  # slept through in all
_MOST_PASSES = 4
_DUTIES = (0.1, 0.3, 0.15)  # besides the site's own schedule
_EFFORT = Effort(1200, 0.003, 2e-3)
_LOYALTY = 0.7  # the mean of what other sites and this one teach beats either
_AMPLE_EXAMPLES = 40_000
_CHECK_SHARE = 0.1
_UPSET_SHARE, _LAYERING_SHARE = 0.15, 0.3


def with_site_cnn(
    bundle: Bundle, clean: Sequence[History], sleeping: Schedule, rng: np.random.Generator, stage: Stage
) -> Bundle:
    """The CNN after further training, if that does better on the end of each piece, which it is not trained on."""
    pieces = [_disturbed(piece, rng) for piece in _pieces(clean, rng)]
    schedules = cycle((sleeping, *(Schedule(duty=duty) for duty in _DUTIES)))
    tick = stage("Sleeping through it", sum(map(len, pieces)))
    slept = [fit_imputer.collect(bundle, piece, next(schedules), tick) for piece in pieces]
    cuts = [round((1 - _CHECK_SHARE) * len(each.targets)) for each in slept]
    earlier = [Examples(each.windows[:cut], each.targets[:cut]) for each, cut in zip(slept, cuts, strict=True)]
    later = [Examples(each.windows[cut:], each.targets[cut:]) for each, cut in zip(slept, cuts, strict=True)]
    effort = _EFFORT.scaled(min(sum(cuts) / _AMPLE_EXAMPLES + 0.05, 1))
    tick = stage("Learning to estimate", effort.iterations)
    adapted = fit_imputer.fit(bundle.cnn, earlier, effort, rng, tick, _LOYALTY)
    return replace(bundle, cnn=min(bundle.cnn, adapted, key=lambda cnn: fit_imputer.misfit(cnn, later)))


def _disturbed(piece: History, rng: np.random.Generator) -> History:
    """Now and then with a real change, so that a calm history does not teach that nothing ever happens."""
    draw = rng.random()
    if draw < _UPSET_SHARE:
        return good_only(with_upset(piece, rng))
    return with_layering(piece, rng) if draw < _UPSET_SHARE + _LAYERING_SHARE else piece


def _pieces(clean: Sequence[History], rng: np.random.Generator) -> list[History]:
    """A short history is gone through several times, and a long one is sampled."""
    pieces = [
        each.stretch(rows[0], rows[-1] + 1)
        for each in clean
        for rows in np.array_split(np.arange(len(each)), max(len(each) // _PIECE_ROWS, 1))
    ]
    rows = min(_MAX_ROWS, _MAX_READINGS // len(clean[0].channels))
    order = np.concatenate([rng.permutation(len(pieces)) for _ in range(_MOST_PASSES)])
    return [pieces[index] for index in order[: max(rows // len(pieces[0]), 1)]]
