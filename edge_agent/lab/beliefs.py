"""The posteriors of a replay's hypotheses, as CSV."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from edge_agent.core.verdict import Verdicts, iso_time
from edge_agent.lab.output import as_text, csv_rows

FIELDS = ("time", "hypothesis", "state", "p", "entropy", "lacking")


def with_beliefs_written(file: BinaryIO, steps: Iterable[Verdicts], zipped: bool) -> Iterator[Verdicts]:
    """Pass the steps on, writing a row for each state of each hypothesis."""
    with csv_rows(file, FIELDS, zipped) as write:
        for verdicts in steps:
            time = iso_time(verdicts.time_s)
            for name, p, entropy, lacking in verdicts.beliefs:
                for state, share in p.items():
                    write(
                        [
                            time,
                            as_text(name),
                            as_text(state),
                            round(share, 6),
                            round(entropy, 4),
                            as_text(";".join(lacking)),
                        ]
                    )
            yield verdicts
