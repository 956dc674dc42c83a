"""Tables and lengths of time, for reports on a terminal."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from edge_agent.lab.output import printable

UNDEFINED = "n/a"

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column is set left, and the figures right."""
    lines = [list(map(printable, line)) for line in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for name, *figures in lines:
        yield f"  {name}{' ' * (widths[0] - cell_len(name))}  " + "  ".join(map(str.rjust, figures, widths[1:]))


def duration(time_s: float | None) -> str:
    if time_s is None:
        return UNDEFINED
    unit, unit_s = next((each for each in _TIME_UNITS if time_s >= 2 * each[1]), ("s", 1))
    return f"{time_s / unit_s:.3g} {unit}"
