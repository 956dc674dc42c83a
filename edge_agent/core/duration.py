"""Lengths of time as people write them."""

import re

from edge_agent.core.errors import InputError

_SECONDS_BY_UNIT = {"s": 1, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?)\s*({'|'.join(_SECONDS_BY_UNIT)})")


def parse_duration_s(text: str) -> float:
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise InputError(f'{text!r} is not a duration: write it like "0.1s", "10min", "2h" or "1d"')
    return float(match[1]) * _SECONDS_BY_UNIT[match[2]]
