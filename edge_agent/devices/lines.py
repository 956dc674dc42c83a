"""A logger that prints one line of numbers per sample, unasked or when polled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic

from edge_agent.core.channel import Channel, Reading
from edge_agent.devices.driver import Common, Device, all_missing
from edge_agent.devices.fields import Field, decode_line
from edge_agent.devices.framer import Line
from edge_agent.devices.port import LinePort, checked_url
from edge_agent.devices.table import Table
from edge_agent.devices.trouble import Trouble
from edge_agent.devices.worker import seconds_until

KEYS = ("port", "baud", "channels", "separator", "sentinels", "poll")

_IGNORED = "-"
# The error codes of common Arduino, SDI-12 and Atlas Scientific code.
_SENTINELS = (-127.0, -999.0, -1023.0, -9999.0)


@dataclass(frozen=True)
class Options:
    port: str
    baud: int
    fields: tuple[Field | None, ...]
    separator: bytes
    poll: bytes | None


def configure(table: Table, common: Common) -> Device:
    sentinels = table.numbers("sentinels", _SENTINELS)
    fields = tuple(_field(entry, common, sentinels) for entry in table.tables("channels", shorthand="name"))
    if not any(fields):
        raise table.error('channels must name each field of a line, like ["temp [degC]", "cond [mS/cm]"]')
    separator = table.text("separator", ",")
    if set(separator) & set("0123456789.+-\r\n"):
        raise table.error(f"separator {separator!r} could be part of a number or a line ending")
    poll = table.text("poll").encode() if "poll" in table else None
    baud = round(table.number("baud", 9600, least=50))
    options = Options(table.parsed("port", checked_url), baud, fields, separator.encode(), poll)
    return Device(common, partial(Lines, common, options), tuple(field.channel for field in fields if field))


def _field(table: Table, common: Common, sentinels: tuple[float, ...]) -> Field | None:
    table.allow("name", "sentinels", "scale", "offset")
    if table.text("name") == _IGNORED:
        return None
    channel = table.parsed(
        "name", partial(Channel.parse, device=common.label, cost=common.cost, battery=common.battery)
    )
    if not (scale := table.number("scale", 1)):
        raise table.error("scale must not be 0")
    return Field(channel, table.numbers("sentinels", sentinels), scale, table.number("offset", 0))


class Lines:
    def __init__(self, common: Common, options: Options) -> None:
        self._options, self._timeout_s = options, common.timeout_s
        self._sample: dict[str, Reading] | None = None  # the newest, until it is used
        self._rejection: str | None = None
        self._heard = False  # a sample, since this step began
        self._answer_owed_until_s = 0.0
        self._dropped = Trouble(common.label)
        self._port = LinePort(common.label, options.port, options.baud, common.timeout_s, self._take)
        self._port.start()

    def scan(self) -> list[Channel]:
        with self._port.changed:
            if not self._heard:  # it dates from before the previous step, which left the logger asleep
                self._sample = None
            self._heard = False
        return [field.channel for field in self._options.fields if field]

    def read(self, names: Sequence[str], deadline_s: float) -> dict[str, Reading]:
        port = self._port
        with port.changed:
            if self._options.poll and (fault := self._poll(self._options.poll, deadline_s)):
                return all_missing(names, fault)
            port.changed.wait_for(lambda: self._sample or port.failed, seconds_until(deadline_s))
            sample, fault = self._sample, "no_port" if port.failed else self._rejection or "timeout"
            self._sample = self._rejection = None
        return {name: sample[name] for name in names} if sample else all_missing(names, fault)

    def close(self) -> None:
        self._port.close()

    def _poll(self, command: bytes, deadline_s: float) -> str | None:
        """Send the command, or say why not."""
        port = self._port
        port.changed.wait_for(lambda: port.ready or port.failed, seconds_until(deadline_s))
        # Answers do not name their question, so a late one must be out of the way first.
        patience_s = seconds_until(min(self._answer_owed_until_s, deadline_s))
        port.changed.wait_for(lambda: not self._answer_owed_until_s or port.failed, patience_s)
        if port.ready and monotonic() >= deadline_s:
            return "busy"
        if not port.ask(command):
            return "no_port"
        self._sample = self._rejection = None
        self._answer_owed_until_s = monotonic() + 2 * self._timeout_s
        return None

    def _take(self, line: Line) -> None:
        if self._options.poll and line.text == self._options.poll.strip():  # an echo
            return
        decoded = line.fault or decode_line(line.text, self._options.fields, self._options.separator)
        if isinstance(decoded, str):
            self._rejection = decoded
            self._dropped.report(f"dropped a line: {decoded} {line.text[:80]!r}")
        else:
            self._sample, self._heard, self._answer_owed_until_s = decoded, True, 0.0
