"""Decodes one line of separated numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

from edge_agent.core.channel import Channel, Reading

# Stricter than float(), which takes "1_0".
_NUMBER = re.compile(rb"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_GARBLED = Reading(None, "garbled")


@dataclass(frozen=True)
class Field:
    channel: Channel
    sentinels: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0

    def decode(self, text: bytes) -> Reading:
        if not _NUMBER.fullmatch(text):
            return _GARBLED if text else Reading(None, "empty")
        if float(text) in self.sentinels:
            return Reading(None, "sentinel")
        value = float(f"{float(text) * self.scale + self.offset:.15g}")  # without the noise that scaling adds
        return Reading(value) if isfinite(value) else Reading(None, "not_finite")


def decode_line(line: bytes, fields: Sequence[Field | None], separator: bytes) -> dict[str, Reading] | str:
    """A reading for each field but those left as None, or the reason why the line is not a sample."""
    texts = line.split(separator if separator != b" " else None)
    if len(texts) != len(fields):
        return "field_count"
    pairs = zip(fields, texts, strict=True)
    readings = {field.channel.name: field.decode(text.strip()) for field, text in pairs if field}
    return "garbled" if set(readings.values()) == {_GARBLED} else readings
