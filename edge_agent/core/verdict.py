"""What the engine says at the end of a step."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from math import isnan
from typing import Literal, NamedTuple

from edge_agent.core.arrays import Floats, Ints


class Flag(IntEnum):
    """The IOC scale, as Argo and OceanSITES use it."""

    GOOD = 1
    PROBABLY_GOOD = 2
    PROBABLY_BAD = 3
    BAD = 4
    ESTIMATED = 8
    MISSING = 9


FIELDS = ("time", "channel", "value", "source", "estimate", "error_bar", "flag", "p_bad", "reason", "quality")
_SOURCE_BY_FLAG: dict[int, str] = {Flag.ESTIMATED: "imputed", Flag.MISSING: "missing"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def iso_time(time_s: float) -> str:
    """UTC to the millisecond, with a fraction only where there is one."""
    moment = _EPOCH + timedelta(milliseconds=round(time_s * 1000))
    return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace("+00:00", "Z")


class Shift(NamedTuple):
    """A jump that has lasted, and that no other sensor bears out."""

    size: float
    ago_s: float


class Belief(NamedTuple):
    """The posterior of a hypothesis."""

    name: str
    p: dict[str, float]  # by state
    entropy: float  # normalised: 0 is certain, and 1 no idea
    lacking: tuple[str, ...]  # its channels that are dead or flagged

    def row(self) -> dict[str, object]:
        return {
            "name": self.name,
            "state": max(self.p, key=self.p.__getitem__),
            "entropy": round(self.entropy, 4),
            "p": {state: round(p, 6) for state, p in self.p.items()},
            "lacking": list(self.lacking),
        }


class Notice(NamedTuple):
    """A promise is not kept, or with no `cause` is kept again."""

    promise: Literal["tolerance", "entropy", "duty"]
    subject: str | None  # the channel or the hypothesis
    target: float
    cause: str | None
    channels: tuple[str, ...]  # that the cause is about

    def text(self) -> str:
        promise = f"{self.subject + ': ' if self.subject else ''}the {self.promise} of {self.target:g}"
        if self.cause is None:
            return f"{promise} is met again"
        others = f": {', '.join(self.channels)}" if set(self.channels) - {self.subject} else ""
        return f"{promise} is not met ({self.cause}{others})"


@dataclass(frozen=True)
class Verdicts:
    """One step's verdicts, an element per channel. NaN stands for no number."""

    time_s: float
    names: tuple[str, ...]
    value: Floats
    estimate: Floats
    error_bar: Floats
    flag: Ints
    p_bad: Floats
    quality: Floats  # the mean quality state, from 1 to 4
    reasons: dict[int, str]  # by channel index, for flags 3, 4 and 9
    shifts: dict[int, Shift]  # by channel index, once for each
    beliefs: tuple[Belief, ...] = ()
    notices: tuple[Notice, ...] = ()

    def rows(self) -> list[dict[str, str | float | None]]:
        """The verdicts as they are published and written, with the keys in FIELDS."""
        time = iso_time(self.time_s)
        columns = (self.value, self.estimate, self.error_bar, self.flag, self.p_bad.round(6), self.quality.round(3))
        return [
            {
                "time": time,
                "channel": name,
                "value": None if isnan(value) else value,
                "source": _SOURCE_BY_FLAG.get(flag, "measured"),
                "estimate": value if estimate == value else _shortened(estimate, "%.7g"),
                "error_bar": _shortened(error_bar, "%.4g"),
                "flag": flag,
                "p_bad": p_bad,
                "reason": self.reasons.get(index),
                "quality": quality,
            }
            for index, (name, value, estimate, error_bar, flag, p_bad, quality) in enumerate(
                zip(self.names, *(column.tolist() for column in columns), strict=True)
            )
        ]


def _shortened(number: float, form: str) -> float | None:
    return None if isnan(number) else float(form % number)
