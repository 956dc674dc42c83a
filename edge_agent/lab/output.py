"""Writing results so that a failure half way costs no file that the user had."""

import csv
import gzip
import io
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from edge_agent.core.errors import InputError
from edge_agent.core.verdict import FIELDS, Flag, Verdicts

# QARTOD has no "probably good" and no "estimated"; its 2 means "not evaluated".
SCALES: dict[str, Mapping[int, int]] = {"ioc": {}, "qartod": {Flag.PROBABLY_GOOD: 3, Flag.ESTIMATED: 9}}

_STREAMS = (Path("/dev"), Path("/dev/fd"))
_CHANNEL, _FLAG = FIELDS.index("channel"), FIELDS.index("flag")


@contextmanager
def replacing(path: Path, inputs: Iterable[Path | None], option: str = "--out") -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input: choose another {option}")
    if path.parent in _STREAMS or (path.exists() and not path.is_file()):
        with path.open("ab") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise InputError(f"{path}: its folder does not exist")
    partial = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def csv_rows(file: BinaryIO, header: Iterable[str], zipped: bool) -> Iterator[Callable[[Iterable[object]], object]]:
    """Gives a function that writes one row."""
    with (
        gzip.GzipFile(filename="", fileobj=file, mode="wb") if zipped else nullcontext(file) as sink,
        io.TextIOWrapper(sink, "utf-8", newline="") as text,
    ):
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(header)
        yield writer.writerow


def write_verdicts(file: BinaryIO, steps: Iterable[Verdicts], scale: str, zipped: bool) -> Counter[int]:
    """Write CSV, and count the flags on the IOC scale."""
    counts: Counter[int] = Counter()
    with csv_rows(file, FIELDS, zipped) as write:
        for verdicts in steps:
            counts.update(verdicts.flag.tolist())
            for row in verdicts.rows():
                cells: list[object] = list(row.values())
                cells[_CHANNEL] = as_text(str(cells[_CHANNEL]))
                cells[_FLAG] = SCALES[scale].get(int(row["flag"] or 0), cells[_FLAG])
                write(cells)
    return counts


def printable(text: str) -> str:
    """A user's text with its control characters spelt out, since a terminal would obey them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{name}" if name.startswith(tuple("=+-@")) else name
