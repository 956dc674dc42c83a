"""Brings the service log to a running engine: each new visit once, and the latest ones to a new channel.

A visit is new until it is in the agent's own list of applied ones. Its time stamp has no say in that,
and gives only its age, so a wrong clock can neither lose a visit nor repeat it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import nan
from pathlib import Path

from edge_agent.core.channel import Visit
from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.patterns import folded
from edge_agent.devices.trouble import Trouble
from edge_agent.gateway.service_file import FILE_NAME, MAX_ROWS, read_visits, write_visits

APPLIED_FILE_NAME = "service.applied"
MAX_AGE_S = 3 * 365 * 86400.0  # any older, and the clock was more likely unset


class Visits:
    """No trouble with the files escapes it."""

    def __init__(self, state_dir: Path) -> None:
        self._path, self._applied_path = state_dir / FILE_NAME, state_dir / APPLIED_FILE_NAME
        self._trouble = Trouble("service log")
        self._logged: list[Visit] = []
        self._version: tuple[int, ...] = ()
        self._told: set[str] = set()  # the channels that the engine has had the past visits of
        self._clock_offset_s = nan  # wall less monotonic, at the last step
        self._applied: list[Visit] = []
        with self._surviving():
            self._applied = read_visits(self._applied_path)[0]

    def apply(self, engine: Engine, wall_s: float, monotonic_s: float) -> list[Visit]:
        """Call before each step. Returns the new visits, which are to be published and then given to `settle`."""
        # If the clock was set during the last interval, a visit was stamped by one of these two.
        clocks_s, self._clock_offset_s = (wall_s, monotonic_s + self._clock_offset_s), wall_s - monotonic_s
        if not self._reload() and len(self._told) == len(engine.channels):
            return []
        name_by_folded = {folded(text): each.name for each in engine.channels for text in (each.name, each.heading)}
        applied, new = set(self._applied), []
        for visit in self._logged:
            if not (name := name_by_folded.get(folded(visit.channel))):
                continue  # it waits for its probe
            watched = name in self._told
            if visit not in applied:
                new.append(visit)
            elif watched:
                continue
            engine.service(name, visit.event, _age_s(visit, clocks_s, otherwise_s=0 if watched else nan))
        self._told = set(name_by_folded.values())
        return new

    def settle(self, visits: Sequence[Visit]) -> None:
        """Never apply these again. Those that have left the log are forgotten first."""
        still_logged = set(self._logged).__contains__
        self._applied = sorted([*self._applied, *visits], key=still_logged)[-MAX_ROWS - len(self._logged) :]
        with self._surviving():
            write_visits(self._applied_path, self._applied)

    def _reload(self) -> bool:
        """Whether the log has changed."""
        with self._surviving():
            if not self._path.exists():
                return False
            status = self._path.stat()
            if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) == self._version:
                return False
            visits, broken = read_visits(self._path)
            self._logged, self._version = list(dict.fromkeys(visits)), version
            if broken:
                self._trouble.report(f"{self._path}: ignoring rows that are no visit, such as {broken[0][:80]!r}")
            return True
        return False

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            self._trouble.report(error)


def _age_s(visit: Visit, clocks_s: Sequence[float], otherwise_s: float) -> float:
    """The least age that makes sense. Stamps are rounded, so a second ahead is no sign of a wrong clock."""
    ages_s = (now_s - visit.time_s for now_s in clocks_s)
    return min((max(age_s, 0) for age_s in ages_s if -1 <= age_s <= MAX_AGE_S), default=otherwise_s)
