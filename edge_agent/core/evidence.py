"""The tests that a reading faces, as numbers for the quality network to weigh.

Each test is a ratio to what this sensor usually does, so there are no thresholds to tune. A surprise
is discounted by the surprise of the sensor's kin: what they share is the site changing, not a fault.
models/quality.toml says what each test measures.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.habits import Habits
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.quantity import Quantities
from edge_agent.core.tracker import Outlook, Tracker


class Test(NamedTuple):
    reason: str  # given when this test weighs most
    ordinary: float  # results of the kin above this begin to excuse a sensor's own
    sudden: bool  # so only kin read at this very step can vouch
    upset: bool  # by a commotion at the site, and for some steps after


TESTS = {
    "gradient": Test("spike", 0.7, sudden=True, upset=True),
    "residual": Test("offset", 1.8, sudden=True, upset=True),
    "partner": Test("drift", 2.0, sudden=False, upset=True),
    "season": Test("unusual_level", 1.6, sudden=False, upset=True),
    "flatness": Test("stuck", 5.0, sudden=False, upset=False),
    "inertia": Test("stuck", np.inf, sudden=False, upset=True),
    "roughness": Test("noise", 1.0, sudden=False, upset=True),
    "shift": Test("offset", 2.0, sudden=False, upset=True),
    "gross": Test("offset", np.inf, sudden=True, upset=False),
}
WARM_UP_READINGS = 8

_, _ORDINARY, _SUDDEN, _UPSET = (np.array(column)[:, None] for column in zip(*TESTS.values(), strict=True))
_GRADIENT, _RESIDUAL, _PARTNER, _SHIFT, _GROSS = map(
    list(TESTS).index, ("gradient", "residual", "partner", "shift", "gross")
)
_PEAK_MEMORY_S = 3 * 86400.0
_CALM_MEMORY_S = 86400.0
_COMMOTION_KEPT = 0.85  # at each step, and again for each:
_COMMOTION_S = 900.0
_WITNESS_READINGS = 4  # a sensor doubted for longer no longer vouches for its kin


class Findings(NamedTuple):
    tests: Floats  # [test, channel]; NaN where a test could not be made
    surprise: Floats  # against the prediction alone, in deviations; 0 with no reading
    change: Floats  # since the last reading; NaN with none
    floor: Floats
    # What the attributes of `Evidence` with these names become:
    running: Floats
    results: Floats
    commotion: Floats


class Evidence(Part):
    PER_CHANNEL = (
        *("readings", "doubted_readings", "last_value", "age_s", "resolution"),
        *("typical", "calm", "peak", "p_repeat", "running", "results", "commotion"),
    )

    def __init__(self, quantities: Quantities, habits: Habits, tracker: Tracker) -> None:
        count = len(quantities.low)
        self._quantities, self._habits, self._tracker = quantities, habits, tracker
        self.readings: Ints = np.zeros(count, np.int64)
        self.doubted_readings: Ints = np.zeros(count, np.int64)  # in a row
        self.last_value: Floats = np.full(count, np.nan)
        self.age_s: Floats = np.zeros(count)
        self.resolution: Floats = quantities.coarsest_resolution.copy()
        # Sizes of change, per root second: of the last few readings, of trusted ones, and the record.
        self.typical: Floats = np.zeros(count)
        self.calm: Floats = np.zeros(count)
        self.peak: Floats = np.zeros(count)
        self.p_repeat: Floats = np.full(count, 0.5)
        # What the tests carry from one reading to the next; `examine` names the columns.
        self.running: Floats = np.zeros((count, 6))
        self.results: Floats = np.zeros((count, len(TESTS)))  # of the last reading, before any excuse
        self.commotion: Floats = np.zeros(count)  # how surprised the kin have been of late

    @property
    def warming(self) -> Mask:
        return self.readings < WARM_UP_READINGS

    def advance(self, elapsed_s: float) -> None:
        self.age_s += elapsed_s
        self.commotion *= _COMMOTION_KEPT ** (1 + elapsed_s / _COMMOTION_S)

    def forget_last(self, index: int) -> None:
        """After a service visit a jump is expected."""
        self.last_value[index] = np.nan
        self.doubted_readings[index] = self.running[index] = 0

    def examine(self, values: Floats, outlook: Outlook, month: int) -> Findings:
        """Test the step's readings so far, changing nothing. `outlook` is given the undoubted ones."""
        habits, tracker = self._habits, self._tracker
        last_change, flatness, missed_move, roughness, jump, jump_sd = self.running.T
        change = values - self.last_value
        size, root_age = np.abs(change), np.sqrt(self.age_s)
        # A change within the sensor's accuracy or resolution is never news.
        floor = np.maximum(self._quantities.accuracy(tracker.mean) / 4, self.resolution / 2)

        rate = self.typical**2 / habits.walk_rates  # of late, over the tracker's own
        surprise = np.abs(values - tracker.mean) / np.sqrt(rate * tracker.cov.diagonal() + floor**2)
        residual, residual_sd = values - outlook.unaided_mean, np.sqrt(rate * outlook.unaided_variance + floor**2)
        expected, variance = habits.by_partners(outlook.mean)
        variance += habits.slopes**2 * (rate * outlook.cov.diagonal())[habits.partners]
        # A jump to about where the sensor belongs is a repair, of a fault too slow to have been seen.
        astray = 3 * np.abs(values - np.where(np.isnan(expected[0]), habits.level_mean, expected[0]))
        distance = np.minimum(np.abs(residual), astray)

        repeated = size == 0
        flatness = (flatness - np.log(self.p_repeat)) * repeated
        missed_move = (missed_move + outlook.unaided_mean - tracker.mean) * repeated
        reversal = np.minimum(size, np.abs(last_change)) * (change * last_change < 0)
        roughness = 0.75 * roughness + 0.25 * np.minimum(reversal / np.hypot(self.calm * root_age, floor), 4)

        # A doubted sensor's prediction widens until any offset fits it, so the jump that began the
        # doubt is held against it until it jumps back.
        doubted = self.doubted_readings > 0
        jump = np.where(doubted, jump * (np.abs(change + jump) > np.abs(jump) / 2), residual)
        jump_sd = np.where(doubted, jump_sd, residual_sd)
        standing = np.minimum(distance, np.abs(jump)) * (doubted & (residual * jump > 0))

        tests = np.array(
            [
                size / np.hypot(self.peak * root_age, floor),
                # A faulty neighbour can spoil the prediction made with it, but not the one made without.
                np.minimum(surprise, distance / residual_sd),
                _against_partners(values - habits.level_mean, values - expected, variance),
                self._unusualness(values, outlook, month),
                flatness,
                np.abs(missed_move) / floor,
                roughness,
                standing / np.sqrt(jump_sd * residual_sd),
                size,  # a place for "gross", which is made of the others
            ]
        )
        judged = (size >= 0) & ~self.warming
        surprise = np.where(judged, surprise, 0)
        tests[:, ~judged] = np.nan
        results = np.where(judged, np.fmax(tests, 0), self.results.T)
        results[_RESIDUAL] = surprise
        log_excuses, commotion = self._log_excuses(results, judged)
        tests /= np.exp(log_excuses)
        tests[_GROSS] = np.maximum(np.minimum(4 * tests[_GRADIENT], tests[_RESIDUAL]), tests[_SHIFT])
        running = np.array([change, flatness, missed_move, roughness, jump, jump_sd]).T
        return Findings(tests, surprise, change, floor, running, results.T, commotion)

    def accept(self, values: Floats, findings: Findings, trusted: Mask) -> None:
        """Take in the step's readings. A doubted one may stretch a scale, but only a little at a time."""
        read, changed = values == values, findings.change == findings.change
        size, root_age = np.abs(findings.change), np.sqrt(self.age_s)
        speed, floor = size / root_age, findings.floor / root_age
        pace_s, first = self.age_s + PER_READING_S, 1 / np.maximum(self.readings, 1)
        sound = changed & trusted

        limited = np.minimum(speed, 4 * np.hypot(self.typical, floor))
        _move(self.typical, limited, np.maximum(first, 0.15), changed)
        _move(self.calm, limited, np.maximum(first, np.minimum(pace_s / _CALM_MEMORY_S, 0.03)), sound)
        _move(self.p_repeat, np.where(size == 0, 1, 0.01), np.maximum(first, 0.06), sound)
        record = np.minimum(speed, np.where(trusted, 3, 1.3) * np.hypot(self.peak, floor))
        faded = self.peak * (1 - np.minimum(pace_s / _PEAK_MEMORY_S, 0.02))
        np.copyto(self.peak, np.maximum(faded, record), where=changed)
        np.minimum(self.resolution, size, out=self.resolution, where=size > 1e-9)

        np.copyto(self.running, findings.running, where=changed[:, None])
        self.results, self.commotion = findings.results, findings.commotion
        np.copyto(self.last_value, values, where=read)
        self.age_s[read] = 0
        self.readings += read
        self.doubted_readings += read
        self.doubted_readings[trusted] = 0

    def _unusualness(self, values: Floats, outlook: Outlook, month: int) -> Floats:
        """The distance from the usual level, beyond what the kin's own distances account for."""
        usual_mean, usual_sd = self._habits.usual(month)
        kin = self._habits.kinship * (self._tracker.known & (self.doubted_readings < _WITNESS_READINGS))
        away, kin_total = values - usual_mean, kin.sum(axis=1)
        kin_away = 1.5 * (kin @ (outlook.mean - usual_mean)) / (kin_total + 0.01)
        beyond = np.maximum(away - np.maximum(kin_away, 0), np.minimum(kin_away, 0) - away).clip(0)
        # With no kin and no record of the seasons, a new level is as likely the cargo as the sensor.
        comparable = (kin_total > 0) | np.isfinite(self._habits.month_mean[:, month - 1])
        unusualness: Floats = np.where(comparable, beyond / usual_sd, np.nan)
        return unusualness

    def _log_excuses(self, results: Floats, judged: Mask) -> tuple[Floats, Floats]:
        """The logarithm of what to divide each test by, and the commotion. `results` are the kin's latest."""
        witness = self.doubted_readings < _WITNESS_READINGS
        kin = self._habits.kinship * np.array([witness & judged, witness & ~self.warming])[:, None]
        kin /= kin.sum(axis=2, keepdims=True) + 0.05
        # By logarithms, so that many kin a little surprised count for more than one gone wild.
        excess = 2 * np.log(np.maximum(results / _ORDINARY, 1))
        shared = np.where(_SUDDEN, *(excess @ kin.transpose(0, 2, 1)))
        # A partner disagrees whichever of the two is wrong, so one kin alone excuses nothing.
        shared[_PARTNER] -= (excess[_PARTNER] * kin[1]).max(axis=1)
        commotion = np.maximum(self.commotion, shared[_RESIDUAL])
        return np.maximum(shared, _UPSET * commotion * witness), commotion


def _against_partners(away: Floats, residuals: Floats, variances: Floats) -> Floats:
    """Agreeing with either partner clears a sensor. Of a lone pair, suspect the one that has strayed."""
    distances = np.abs(residuals) / np.sqrt(variances)
    share = np.minimum(2 * away**2 / (away**2 + (away - residuals[0]) ** 2 + 1e-300), 1)
    distance: Floats = np.where(np.isnan(distances[-1]), distances[0] * share, distances.min(axis=0))
    return distance


def _move(average: Floats, towards: Floats, share: Floats | float, where: Mask) -> None:
    np.add(average, share * (towards - average), out=average, where=where)
