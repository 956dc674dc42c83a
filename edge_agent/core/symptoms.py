"""A reading's symptoms: the features that the `pattern` test weighs together.

The other tests each ask one question. Whether an answer matters depends on the rest: a jump towards the
neighbours is a repair, and noise that they share is the wind. So these stay signed and unbinned, and a
small network, trained on faults and on real changes, reads them all at once.
"""

from typing import NamedTuple

import numpy as np

from edge_agent.core.arrays import Floats, Ints, Mask
from edge_agent.core.doubt import Doubt
from edge_agent.core.evidence import LOST_ACCURACIES, Findings
from edge_agent.core.habits import Habits
from edge_agent.core.memory import PER_READING_S, Part
from edge_agent.core.perceptron import as_features
from edge_agent.core.quantity import Quantities
from edge_agent.core.scales import Scales
from edge_agent.core.sonde import GAIN_PER_DEGC
from edge_agent.core.tracker import Outlook, Tracker

# The network's outputs after the first, which is the log odds of a fault.
REASONS = ("spike", "offset", "stuck", "noise", "drift")
# How many features speak of each thing, in order. The first two groups are signed.
GROUPS = {
    "jumps": 15,
    "levels": 22,
    "noise": 21,
    "stuck": 8,
    "doubt": 7,
    "tests": 6,
    "setting": 6,
    "layers": 4,
    "water": 7,
}
FEATURES = sum(GROUPS.values())

# Each of these signals leaves three trails, from quick to slow, and a spread about the slowest.
_SIGNALS = ("level", "off_regression", "off_kin", "move", "own_move", "bend", "zigzag", "with_kin")
_LEVELS = 3
_SPANS_S = np.array([[6e3], [4e4], [6e5], [6e5]])
_LEAST_SHARES, _MOST_SHARES = np.array([[0.15, 0.02, 0.0015, 0.0015], [0.3, 0.05, 0.004, 0.004]])[:, :, None]
_SIGNED = GROUPS["jumps"] + GROUPS["levels"]
_LONG_READINGS = 40  # of doubt. The network is not told of more, or it would learn that faults mend themselves
_LONG_REPEATS = 150
_FROZEN_REPEATS, _FROZEN_NATS = 8, 4.0
_MISSED_FLOORS = 20.0
_STILL = 4.0  # twice its longest usual run
_FELLOW_READINGS = 12  # kin that come under doubt this close together may share a cause


class Description(NamedTuple):
    features: Ints  # [channel, feature]
    trails: Floats  # [trail, signal, channel], were the reading to be learnt from
    repeats: Floats
    early_commotion: Floats
    unwitnessed: Mask  # it has no kin, or they have gone still, or a person has vouched for its new place
    frozen: Mask  # with others, as when a logger hangs; or doubted, while its kin have gone far


class Symptoms(Part):
    PER_CHANNEL = (
        "trails",
        "counts",
        "astray",
        "repeats",
        "most_repeats",
        "early_commotion",
        "doubted_share",
        "vouched",
    )

    def __init__(self, quantities: Quantities, habits: Habits, tracker: Tracker, scales: Scales, doubt: Doubt) -> None:
        count = len(quantities.low)
        self._quantities, self._habits, self._tracker = quantities, habits, tracker
        self._scales, self._doubt = scales, doubt
        self._kin_counts = quantities.same_unit.sum(axis=1) - 1
        self._no_water = None if quantities.cells.any() else np.zeros((GROUPS["water"], count))
        self.trails: Floats = np.zeros((len(_SPANS_S), len(_SIGNALS), count)).T
        self.counts: Floats = np.zeros_like(self.trails)
        self.astray: Floats = np.zeros(count)  # the last reading, less the tracker's level then
        self.repeats: Floats = np.zeros(count)  # of the same value
        self.most_repeats: Floats = np.zeros(count)  # in a trusted run that has ended; it fades
        self.early_commotion: Floats = np.zeros(count)  # among the kin, as the doubt began
        self.doubted_share: Floats = np.zeros(count)  # of the last dozen readings or so
        self.vouched: Mask = np.zeros(count, bool)  # from a service until its place among its kin is learnt again

    def advance(self, elapsed_s: float) -> None:
        self._elapsed_s = elapsed_s

    def clear(self, which: Mask) -> None:
        """These sensors are believed where they are, so their levels start afresh."""
        self.counts[which, :_LEVELS, :3] = self.repeats[which] = self.doubted_share[which] = 0

    def describe(
        self, raw: Floats, values: Floats, outlook: Outlook, findings: Findings, off_reference: Floats
    ) -> Description:
        """Of the step's readings so far, changing nothing. `values` are those of `raw` that could be true."""
        habits, scales, doubt = self._habits, self._scales, self._doubt
        floor, residual, jump, change = findings.floor, findings.residual, findings.jump, findings.runs.change
        root_age, doubted, predicted = np.sqrt(scales.age_s), doubt.doubted, outlook.unaided_mean
        calm, peak = np.hypot(np.array([scales.calm, scales.peak]) * root_age, floor)
        level_sd, accuracy = np.hypot(habits.level_sd, floor), 5 * self._quantities.accuracy(outlook.mean)
        away, others_away = values - habits.level_mean, (outlook.mean - habits.level_mean) * self._tracker.known
        off_kin = habits.contrasts @ others_away + (away - others_away) + 0 * habits.contrast_sd
        kin_level = habits.kin_mean @ outlook.mean + 0 * habits.contrast_sd[0]
        own_change, standing = residual - self.astray, jump.size * doubted

        moves = np.log((np.abs([change, own_change, change - findings.last_change]) + floor / 3) / root_age)
        turns = np.sign(change * np.array([findings.last_change, change - own_change]))
        trails, trends = self._trends(np.concatenate([values[None], off_kin, moves, turns]), floor)
        # What the kin that may be believed have been doing.
        witnesses = habits.kinship * (doubt.witnesses & np.isfinite(change))
        shared = np.arcsinh(np.concatenate([trends[:, 0], trends[:, _LEVELS], np.abs(trends[1:, 1]), [change / calm]]))
        shared[np.isnan(shared)] = 0
        shared = np.sinh(shared @ witnesses.T / (witnesses.sum(axis=1) + 0.02))

        repeats = np.minimum(self.repeats + 1, _LONG_REPEATS) * (change == 0)
        # Of two that disagree, the one that has gone still is the likelier to be wrong, doubted or not.
        stillness, restlessness = 2 * repeats / (self.most_repeats + 1), scales.typical * root_age / floor
        kin_stillness = habits.kin_mean @ stillness
        unwitnessed, frozen = (self._kin_counts == 0) | self.vouched, stillness > _STILL
        if frozen.any():
            unwitnessed = unwitnessed | (habits.kin_mean @ frozen > 0.9)
            # Quiet may bring one sensor to rest, but hardly several that all used to move.
            frozen &= (repeats > _FROZEN_REPEATS + 4 * self.most_repeats) & (findings.runs.flatness > _FROZEN_NATS)
            together = (habits.kin_mean @ frozen > 0.4) | frozen[self._quantities.mates] & self._quantities.mated
            frozen &= together | doubted & (findings.runs.most_missed > _MISSED_FLOORS * floor)
        early = np.maximum(findings.commotion * (doubt.readings < _FELLOW_READINGS), self.early_commotion * doubted)
        fellows = lure = standing
        if doubted.any():
            fellows = (
                habits.kin_mean * (np.abs(doubt.readings - doubt.readings[:, None]) < _FELLOW_READINGS)
            ) @ doubted
            lure = habits.kin_mean @ (np.sign(np.nan_to_num(scales.last_value - self._tracker.mean)) * ~doubt.witnesses)
        least, most = np.fmin.reduce(findings.partners), np.fmax.reduce(findings.partners)
        # Faults upwards and downwards look alike, so the network sees them all as upwards.
        sign = np.where(standing + residual + np.where(np.isnan(off_kin[0]), 0, off_kin[0]) < 0, -1, 1)
        sizes = np.array([change, residual, standing])[:, None] / np.array([calm, level_sd / 3, accuracy])
        places = np.array([away, predicted - habits.level_mean, values - kin_level, predicted - kin_level]) / level_sd
        count = len(values)
        ratios = np.concatenate(
            [
                # jumps
                sizes.reshape(-1, count),
                np.array([own_change, findings.last_change, residual, jump.size, doubt.passed_jump])
                / np.array([calm, peak, findings.deviation, jump.deviation, peak]),
                shared[8:],
                # levels
                trends[:, :_LEVELS].reshape(-1, count),
                shared[:3],
                off_kin / habits.contrast_sd,
                places,
                [off_kin[0] / accuracy, findings.partners[0], np.maximum(least, 0) + np.minimum(most, 0)],
                [4 * lure],  # where the kin that are long doubted have gone, since a shared cause may take this one too
                # noise
                trends[:, _LEVELS:].reshape(-1, count),
                shared[3:6],
                3 * trails[2, -2:],
                [
                    findings.roughness,
                    # stuck
                    *(
                        np.minimum(findings.flatness / 3, 50),
                        findings.inertia,
                        3 * scales.p_repeat,
                        values == self._quantities.rests_at,
                    ),
                    *(repeats / 3, stillness, kin_stillness, habits.kin_mean @ restlessness),
                    # doubt
                    *(np.minimum(doubt.readings, _LONG_READINGS) / 4, 4 * self.doubted_share, findings.shift),
                    *(2 * findings.commotion, 2 * early, 4 * fellows, 3 * habits.kin_mean @ ~doubt.witnesses),
                    *(*findings.tests[:4], off_reference, np.isfinite(off_reference)),
                    # setting
                    *(self._kin_counts, level_sd / habits.contrast_sd[0], shared[6] + shared[7]),
                    *(np.log(calm / floor), 100 / (self.counts[:, 0, 2] + 20)),
                    scales.age_s / self._elapsed_s - 1,  # steps slept
                ],
                self._layers(values, outlook, calm),
                self._water(raw, predicted, sign, calm, peak) if self._no_water is None else self._no_water,
            ]
        )
        ratios[:_SIGNED] *= sign
        return Description(as_features(ratios), trails, repeats, early, unwitnessed, frozen)

    def accept(self, description: Description, values: Floats, learnt: Mask) -> None:
        """After the tracker and the doubt, and before the scales. Slow trails follow only what is `learnt`."""
        read, moved = np.isfinite(values), np.isfinite(description.trails)
        self.doubted_share += 0.08 * read * (self._doubt.doubted - self.doubted_share)
        learnt = learnt & (self.doubted_share < 0.2)  # a noisy sensor is right now and then
        moved[2:] &= learnt
        np.copyto(self.trails.T, description.trails, where=moved)
        self.counts += moved.T
        # One stuck spell that went unseen must not excuse the next.
        record = np.maximum(0.999 * self.most_repeats, np.minimum(self.repeats, 1.5 * self.most_repeats + 3))
        # A sensor that wakes with its least step was never stuck.
        gentle = np.abs(values - self._scales.last_value) < 1.5 * self._scales.resolution
        np.copyto(self.most_repeats, record, where=(learnt | gentle) & (description.repeats == 0))
        np.copyto(self.repeats, description.repeats, where=read)
        np.copyto(self.astray, values - self._tracker.mean, where=read)
        self.early_commotion = description.early_commotion
        self.vouched &= ~read | (self._habits.unplaced_blocks > 0)

    def _trends(self, signals: Floats, floor: Floats) -> tuple[Floats, Floats]:
        """The trails after these signals; and each signal against its quick trail, and each trail against the next."""
        last, counts = self.trails.T, self.counts.T
        shares = np.minimum(np.maximum((self._scales.age_s + PER_READING_S) / _SPANS_S, _LEAST_SHARES), _MOST_SHARES)
        gaps = signals - last
        gaps[3] = np.abs(gaps[2]) * (counts[2] > 0) - last[3]
        trails = last + gaps * np.maximum(shares[:, None], 1 / (counts + 1))
        trends = 3 * (np.concatenate([signals[None], trails[:2]]) - trails[:3])
        trends[:, :_LEVELS] /= 1.5 * (last[3, :_LEVELS] + floor)
        return trails, trends

    def _layers(self, values: Floats, outlook: Outlook, calm: Floats) -> Floats:
        """Where layers form or mix, sensors leave their places together, and keep their order. A fault does neither."""
        habits = self._habits
        if not habits.outvoted.any():
            return np.zeros((GROUPS["layers"], len(values)))
        said = np.where(self._doubt.doubted, self._scales.last_value, outlook.mean)
        gaps, usual = (values[:, None] - said) / calm[:, None], habits.level_mean[:, None] - habits.level_mean
        above, below, crossed = (habits.kin_mean * np.array([gaps > 1, gaps < -1, gaps * np.sign(usual) < -3])).sum(
            axis=2
        )
        nearest = np.where(habits.kin_mean, np.abs(gaps), np.inf).min(axis=1)
        if self._doubt.failed.any():  # where kin have run away, as dying batteries do, the order proves nothing
            far = np.abs(said - outlook.mean) > LOST_ACCURACIES * self._quantities.accuracy(outlook.mean)
            crossed[habits.has_kin(self._doubt.failed & far)] = 1
        displaced = np.fmin(np.abs(habits.contrasts[1] @ (said - habits.level_mean)) / habits.contrast_sd[1], 4)
        signs: Floats = np.array([4 * np.maximum(above, below), 4 * crossed, nearest, 2 * habits.kin_mean @ displaced])
        return np.where(habits.outvoted, signs, 0)

    def _water(self, raw: Floats, predicted: Floats, sign: Ints, calm: Floats, peak: Floats) -> Floats:
        """How salty a cell reads, and what its thermometer has done; for the thermometer, whether the cell is dry."""
        cells, mates, mated = self._quantities.cells, self._quantities.mates, self._quantities.mated
        mate_residual = (raw - predicted)[mates] * mated
        saltiness = np.log((np.abs([raw, predicted]) + 0.02) / 20) * cells
        return np.array(
            [
                *(*saltiness, saltiness[0, mates] * mated, sign * cells),
                -sign * GAIN_PER_DEGC * mate_residual * raw * cells / calm,  # what a wrong temperature would do
                np.abs(mate_residual) / peak[mates],
                2 * (self._doubt.doubted[mates] & mated),
            ]
        )
