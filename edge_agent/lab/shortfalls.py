"""The promises that a replay did not keep: a tolerance, an entropy or a duty."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from edge_agent.core.verdict import Notice, Verdicts, iso_time
from edge_agent.lab.output import printable

MAX_LISTED = 10


@dataclass
class _Shortfall:
    notice: Notice  # the latest that opened an episode
    first_s: float
    episodes: int = 0
    met_s: float | None = None


class ShortfallLog:
    def __init__(self) -> None:
        self._by_promise: dict[tuple[str, str | None], _Shortfall] = {}

    def watch(self, steps: Iterable[Verdicts]) -> Iterator[Verdicts]:
        for verdicts in steps:
            for notice in verdicts.notices:
                each = self._by_promise.setdefault(
                    (notice.promise, notice.subject), _Shortfall(notice, verdicts.time_s)
                )
                if notice.cause:
                    each.notice, each.episodes, each.met_s = notice, each.episodes + 1, None
                else:
                    each.met_s = verdicts.time_s
            yield verdicts

    def lines(self) -> list[str]:
        """One for each promise, and first those that were still unmet at the end."""
        shortfalls = sorted(self._by_promise.values(), key=lambda each: each.met_s is not None)
        lines = [
            f"{printable(each.notice.text())}: {each.episodes:,} episode{'s' * (each.episodes > 1)} "
            f"from {iso_time(each.first_s)}, "
            + ("still unmet at the end" if each.met_s is None else f"met again at {iso_time(each.met_s)}")
            for each in shortfalls[:MAX_LISTED]
        ]
        return lines + ([f"... and {len(shortfalls) - MAX_LISTED:,} more"] if len(shortfalls) > MAX_LISTED else [])
