"""Decodes a 1-Wire thermometer's `w1_slave` text.

    72 01 4b 46 7f ff 0e 10 57 : crc=57 YES
    |___|             |  |  CRC
    temperature       |  counts per degree (family 10)
                      counts remaining

The kernel's own `t=` is ignored: some versions lose the sign, and it hides the faults below.
"""

import re

from edge_agent.core.channel import Reading

POWER_ON_RESET = "power_on_reset"

_FIRST_LINE = re.compile(rb"((?:[0-9a-f]{2} ){9}): crc=[0-9a-f]{2} (YES|NO)")
_CONVERSION_FAILED = 0x07FF
_REMAINING_AT_POWER_ON = 0x0C


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x8C if crc & 1 else 0)
    return crc


def decode(family: str, text: bytes) -> Reading:
    match = _FIRST_LINE.match(text)
    if not match:
        return Reading(None, "garbled" if text else "empty")
    pad = bytes.fromhex(match[1].decode())
    if match[2] == b"NO" or crc8(pad[:8]) != pad[8]:
        return Reading(None, "bad_crc")
    if not any(pad):  # a line held low passes the CRC
        return Reading(None, "all_zero")

    raw, remaining, per_degree = int.from_bytes(pad[:2], "little", signed=True), pad[6], pad[7]
    if family != "10":
        temp_c = raw / 16
    elif per_degree:
        temp_c = (raw >> 1) - 0.25 + (per_degree - remaining) / per_degree
    else:
        return Reading(None, "garbled")

    if raw == _CONVERSION_FAILED:
        return Reading(temp_c, "conversion_failed")
    if temp_c == 85 and remaining == _REMAINING_AT_POWER_ON:
        return Reading(temp_c, POWER_ON_RESET)
    return Reading(temp_c)
