"""The tests that a reading faces, as numbers for the quality network to weigh.

Each test is a ratio to what this sensor usually does, so there are no thresholds to tune. A surprise
is discounted by the surprise of the sensor's kin: what they share is the site changing, not a fault.
models/quality.toml says what each test measures.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.doubt import Doubt, Jump
from edge_agent.core.habits import Habits
from edge_agent.core.memory import Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.scales import Scales
from edge_agent.core.tracker import Outlook, Tracker


class Test(NamedTuple):
    ordinary: float  # results of the kin above this begin to excuse a sensor's own
    sudden: bool  # so only kin read at this very step can vouch
    upset: bool  # by a commotion at the site, and for some steps after


_EXCUSABLE = {
    "gradient": Test(0.7, sudden=True, upset=True),
    "residual": Test(1.8, sudden=True, upset=True),
    "partner": Test(2.0, sudden=False, upset=True),
    "season": Test(1.6, sudden=False, upset=True),
    "flatness": Test(5.0, sudden=False, upset=False),
    "inertia": Test(np.inf, sudden=False, upset=True),
    "roughness": Test(1.0, sudden=False, upset=True),
    "shift": Test(2.0, sudden=False, upset=True),
}
TESTS = ("gradient", "residual", "partner", "season", "gross")  # the others count only as symptoms

_ORDINARY, _SUDDEN, _UPSET = (np.array(column)[:, None] for column in zip(*_EXCUSABLE.values(), strict=True))
_GRADIENT, _RESIDUAL, _PARTNER, _SHIFT = map(list(_EXCUSABLE).index, ("gradient", "residual", "partner", "shift"))
_COMMOTION_KEPT = 0.85  # at each step, and again for each:
_COMMOTION_S = 900.0
_YOUNG_STEPS = 600
_STUCK_NATS = 15.0
_LARGE_ACCURACIES, LOST_ACCURACIES = 10, 25
_FRESH_MS_CM = 5.0


class Runs(NamedTuple):
    """What the tests carry from one reading to the next."""

    change: Floats  # NaN with no reading, or none before it
    flatness: Floats
    missed_move: Floats
    most_missed: Floats
    roughness: Floats


class Findings(NamedTuple):
    tests: Floats  # [test, channel]; NaN where a test could not be made
    surprise: Floats  # against the prediction alone, in deviations; 0 with no reading
    floor: Floats
    jump: Jump
    runs: Runs
    results: Floats
    commotion: Floats
    residual: Floats  # from the prediction
    deviation: Floats  # of that
    partners: Floats  # [partner, channel]: signed, in deviations
    last_change: Floats
    flatness: Floats
    inertia: Floats
    roughness: Floats
    shift: Floats


class Evidence(Part):
    PER_CHANNEL = ("runs", "results", "commotion", "coolest")

    def __init__(self, quantities: Quantities, habits: Habits, tracker: Tracker, scales: Scales, doubt: Doubt) -> None:
        count = len(quantities.low)
        self._quantities, self._habits, self._tracker = quantities, habits, tracker
        self._scales, self._doubt = scales, doubt
        self.runs: Floats = np.zeros((count, len(Runs._fields)))
        self.results: Floats = np.zeros((count, len(_EXCUSABLE)))  # of the last reading, before any excuse
        self.commotion: Floats = np.zeros(count)  # how surprised the kin have been of late
        self.coolest: Floats = np.full(count, np.inf)  # the lowest that the top of its usual range has been

    def advance(self, elapsed_s: float) -> None:
        self.commotion *= _COMMOTION_KEPT ** (1 + elapsed_s / _COMMOTION_S)

    def clear(self, which: Mask) -> None:
        self.runs[which] = self.results[which] = 0

    def service(self, which: Mask) -> None:
        self.coolest[which] = np.inf

    def too_hot(self, values: Floats) -> Mask:
        """Only a person can excuse this, however slowly it came and however many kin share it."""
        limit = self._quantities.improbable_above
        hot: Mask = (values > limit) & (self.coolest < 0.75 * limit)
        return hot

    def examine(self, values: Floats, outlook: Outlook, months: Ints) -> Findings:
        """Test the step's readings so far, changing nothing. `outlook` is given the undoubted ones."""
        habits, tracker, scales = self._habits, self._tracker, self._scales
        change, floor = values - scales.last_value, scales.floor(tracker.mean)
        size, root_age = np.abs(change), np.sqrt(scales.age_s)
        runs = self._runs(change, outlook, np.hypot(scales.calm * root_age, floor))

        rate = scales.typical**2 / habits.walk_rates  # of late, over the tracker's own
        innovation = values - tracker.mean
        surprise = np.abs(innovation) / np.sqrt(rate * tracker.cov.diagonal() + floor**2)
        residual, deviation = values - outlook.unaided_mean, np.sqrt(rate * outlook.unaided_variance + floor**2)
        expected, variance = habits.by_partners(outlook.mean)
        variance += habits.slopes**2 * (rate * outlook.cov.diagonal())[habits.partners]
        # A jump to about where the sensor belongs is a repair, of a fault too slow to have been seen.
        astray = 3 * np.abs(values - np.where(np.isnan(expected[0]), habits.level_mean, expected[0]))
        if (young := (habits.learnt_steps < _YOUNG_STEPS) & habits.outvoted).any():
            # It may have been wrong from its first reading, so where its kin agree counts for more than its past.
            apart = (habits.kin_mean * np.abs(values[:, None] - outlook.mean)).sum(axis=1)
            astray[young] = np.minimum(astray, 3 * apart)[young]
        distance = np.minimum(np.abs(residual), astray)
        # A standing jump counts for less as the prediction widens, but only as far as the sensor ever strays.
        spread = np.fmin(np.sqrt(variance[0]), habits.level_sd) / 5
        unstuck = Runs(*self.runs.T).flatness > _STUCK_NATS  # so a jump may be its way back
        jumped = residual.clip(-np.abs(innovation), np.abs(innovation)) * ~unstuck
        jump = self._doubt.jump_with(change, residual, jumped, deviation)
        standing = np.minimum(distance, np.abs(jump.size)) * (self._doubt.doubted & (residual * jump.size > 0))

        partners = (values - expected) / np.sqrt(variance)
        tests = np.array(
            [
                size / np.hypot(scales.peak * root_age, floor),
                # A faulty neighbour can spoil the prediction made with it, but not the one made without.
                np.minimum(surprise, distance / deviation),
                _against_partners(values - habits.level_mean, values - expected[0], np.abs(partners)),
                self._unusualness(values, outlook, months),
                runs.flatness,
                runs.most_missed / floor,
                runs.roughness,
                standing / np.minimum(np.sqrt(jump.deviation * deviation), np.maximum(jump.deviation, spread)),
            ]
        )
        judged = np.isfinite(change) & ~scales.warming
        surprise = np.where(judged, surprise, 0)
        tests[:, ~judged] = np.nan
        results = np.where(judged, np.fmax(tests, 0), self.results.T)
        results[_RESIDUAL] = surprise
        log_excuses, commotion = self._log_excuses(results, judged)
        tests /= np.exp(log_excuses)

        large = standing > _LARGE_ACCURACIES * self._quantities.accuracy(tracker.mean)
        gross = np.maximum(np.minimum(4 * tests[_GRADIENT], tests[_RESIDUAL]) * ~unstuck, tests[_SHIFT] * large)
        gross[np.maximum(np.minimum(size, np.abs(innovation)), standing) > self._quantities.largest_step] = np.inf
        # Where the water is fresh, salt may arrive in any amount at any time.
        gross[
            self._doubt.repairs(change) | self._quantities.cells & (tracker.mean < _FRESH_MS_CM) & (innovation > 0)
        ] = 0
        gross[self._lost(values, distance)] = np.inf
        gross[~judged] = np.nan
        return Findings(
            *(np.concatenate([tests[:4], gross[None]]), surprise, floor, jump, runs, results.T, commotion),
            *(residual, deviation, partners, self.runs[:, 0], *tests[4:]),
        )

    def accept(self, findings: Findings) -> None:
        np.copyto(self.runs.T, findings.runs, where=np.isfinite(findings.runs.change))
        self.results, self.commotion = findings.results, findings.commotion
        habits = self._habits
        placed = (habits.learnt_steps >= 1) & (habits.unplaced_blocks == 0) & np.isfinite(findings.runs.change)
        np.minimum(self.coolest, habits.level_mean + 3 * habits.level_sd, out=self.coolest, where=placed)

    def _lost(self, values: Floats, distance: Floats) -> Mask:
        """Who is too far gone for any other evidence to clear, however slowly it got there."""
        habits, lost = self._habits, self.too_hot(values)
        if self._doubt.failed.any():
            far = np.maximum(LOST_ACCURACIES * self._quantities.accuracy(habits.level_mean), 4 * habits.level_sd)
            astray = np.minimum(distance, np.abs(values - habits.level_mean)) > far
            lost |= self._doubt.failed & astray & habits.outvoted
        return lost

    def _runs(self, change: Floats, outlook: Outlook, usual_change: Floats) -> Runs:
        last, repeated = Runs(*self.runs.T), (change == 0) & (self._scales.last_value != self._quantities.rests_at)
        reversal = np.minimum(np.abs(change), np.abs(last.change)) * (change * last.change < 0)
        missed_move = (last.missed_move + outlook.unaided_mean - self._tracker.mean) * repeated
        return Runs(
            change,
            (last.flatness - np.log(self._scales.p_repeat)) * repeated,
            missed_move,
            np.maximum(last.most_missed, np.abs(missed_move)) * repeated,
            0.75 * last.roughness + 0.25 * np.minimum(reversal / usual_change, 4),
        )

    def _unusualness(self, values: Floats, outlook: Outlook, months: Ints) -> Floats:
        """The distance from the usual level, beyond what the kin's own distances account for."""
        usual_mean, usual_sd = self._habits.usual(months)
        kin = self._habits.kinship * (self._tracker.known & self._doubt.witnesses)
        away, kin_total = values - usual_mean, kin.sum(axis=1)
        kin_away = 1.5 * (kin @ (outlook.mean - usual_mean)) / (kin_total + 0.01)
        beyond = np.maximum(away - np.maximum(kin_away, 0), np.minimum(kin_away, 0) - away).clip(0)
        # With no kin and no record of the seasons, a new level is as likely the cargo as the sensor.
        comparable = (kin_total > 0) | np.isfinite(self._habits.month_mean[self._habits.each, months])
        unusualness: Floats = np.where(comparable, beyond / usual_sd, np.nan)
        return unusualness

    def _log_excuses(self, results: Floats, judged: Mask) -> tuple[Floats, Floats]:
        """The logarithm of what to divide each test by, and the commotion. `results` are the kin's latest."""
        witness = self._doubt.witnesses
        kin = self._habits.kinship * np.array([witness & judged, witness & ~self._scales.warming])[:, None]
        kin /= kin.sum(axis=2, keepdims=True) + 0.05
        # By logarithms, so that many kin a little surprised count for more than one gone wild.
        excess = 2 * np.log(np.maximum(results / _ORDINARY, 1))
        shared = np.where(_SUDDEN, *(excess @ kin.transpose(0, 2, 1)))
        # A partner disagrees whichever of the two is wrong, so one kin alone excuses nothing.
        shared[_PARTNER] -= (excess[_PARTNER] * kin[1]).max(axis=1)
        commotion = np.maximum(self.commotion, shared[_RESIDUAL])
        return np.maximum(shared, _UPSET * commotion * witness), commotion


def _against_partners(away: Floats, residual: Floats, distances: Floats) -> Floats:
    """Agreeing with either partner clears a sensor. Of a lone pair, suspect the one that has strayed."""
    share = np.minimum(2 * away**2 / (away**2 + (away - residual) ** 2 + 1e-300), 1)
    distance: Floats = np.where(np.isnan(both := distances[:2].min(axis=0)), distances[0] * share, both)
    return distance
