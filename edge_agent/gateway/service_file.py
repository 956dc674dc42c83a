"""The gateway's service log: the documented CSV, in the state directory. Rows are in the order of recording.

A file is only ever replaced whole, so neither a reader nor a power cut meets half of one.
"""

import csv
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic, sleep

from edge_agent.core.channel import SERVICE_EVENTS, Visit
from edge_agent.core.errors import InputError
from edge_agent.core.patterns import folded
from edge_agent.core.verdict import iso_time

FILE_NAME = "service.csv"
MAX_ROWS = 5000

_HEADER = ["time", "channel", "event"]
_MAX_BYTES = 4_000_000
_LOCK_TIMEOUT_S, _LOCK_PAUSE_S = 10.0, 0.02

Row = list[str]


def record(state_dir: Path, visits: Sequence[Visit]) -> int:
    """Add the visits durably, and return how many old rows made way. Rows that stay keep their text."""
    state_dir.mkdir(parents=True, exist_ok=True)
    path = state_dir / FILE_NAME
    with _locked(state_dir):
        header, *rows = _read_rows(path)
        rows += [_row(visit) + [""] * (len(header) - len(_HEADER)) for visit in visits]
        latest = set({tuple(map(folded, row[1:3])): index for index, row in enumerate(rows)}.values())
        # A sensor's last calibration may be the oldest row of all, and is still needed.
        dropped = set(sorted(range(len(rows)), key=latest.__contains__)[: max(len(rows) - MAX_ROWS, 0)])
        _write_rows(path, [header, *(row for index, row in enumerate(rows) if index not in dropped)])
    return len(dropped)


def read_visits(path: Path) -> tuple[list[Visit], list[str]]:
    """The visits, and the rows that are not one. An absent file has neither."""
    visits, broken = [], []
    for row in _read_rows(path)[1:]:
        try:
            visits.append(_visit(row))
        except ValueError:
            broken.append(",".join(row))
    return visits, broken


def write_visits(path: Path, visits: Iterable[Visit]) -> None:
    _write_rows(path, [_HEADER, *map(_row, visits)])


def _visit(row: Row) -> Visit:
    time, channel, event = (cell.strip() for cell in row[:3])
    moment = datetime.fromisoformat(time)
    if not 1900 <= moment.year < 2200:
        raise ValueError(time)
    time_s = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    return Visit(round(time_s, 3), channel, SERVICE_EVENTS[SERVICE_EVENTS.index(event.lower())])


def _row(visit: Visit) -> Row:
    return [iso_time(visit.time_s), visit.channel, visit.event]


def _read_rows(path: Path) -> list[Row]:
    """The header, and the rows under it."""
    rows: list[Row] = []
    try:
        with suppress(FileNotFoundError), path.open(encoding="utf-8-sig", newline="") as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES:
                raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB: move it away")
            rows = [row for row in csv.reader(file, strict=True) if "".join(row).strip()]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV in UTF-8 ({error}): mend it, or move it away") from error
    if rows and list(map(folded, rows[0][:3])) != _HEADER:
        raise InputError(f"{path} does not begin with the line {','.join(_HEADER)}: mend it, or move it away")
    return rows or [_HEADER]


def _write_rows(path: Path, rows: Iterable[Row]) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.unlink(missing_ok=True)  # another user may have left it
        with draft.open("w", encoding="utf-8", newline="") as file:
            draft.chmod(0o644)  # the agent may run as another user
            csv.writer(file, lineterminator="\n").writerows(rows)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if sys.platform != "win32":
        with _opened(path.parent) as folder:
            os.fsync(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep two commands from each writing the log without the other's visit."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    deadline_s = monotonic() + _LOCK_TIMEOUT_S
    with _opened(folder) as descriptor:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if monotonic() > deadline_s:
                raise InputError(f"{folder} is held by another `edge-agent service`: end that one, and try again")
            sleep(_LOCK_PAUSE_S)
        yield


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
