"""Simulated hardware, which shows a history to the real drivers one row at a time."""

import json
from contextlib import suppress
from math import isnan
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Protocol

from edge_agent.core.history import History
from edge_agent.devices.scratchpad import crc8

POWER_ON_C = 85.0

_POLL = "R\r"
_CLOSE_POLL_S = 0.05


class Rig(Protocol):
    toml: str  # the [[device]] tables that reach it

    def show(self, row: int) -> None:
        """Call it between steps, while no driver is reading."""

    def close(self) -> None: ...


def w1_slave_text(temp_c: float) -> str:
    """What the kernel prints for a DS18B20: nothing after a failed read, and at 85 °C the power-on scratchpad."""
    if isnan(temp_c):
        return ""
    raw = round(temp_c * 16)
    remaining = 0x0C if temp_c == POWER_ON_C else 16 - raw % 16
    pad = raw.to_bytes(2, "little", signed=True) + bytes([0x4B, 0x46, 0x7F, 0xFF, remaining, 0x10])
    pad += bytes([crc8(pad)])
    return f"{pad.hex(' ')} : crc={pad[8]:02x} YES\n{pad.hex(' ')} t={int(raw * 62.5)}\n"


class Probes:
    """A DS18B20 for each channel, in a folder laid out like /sys/bus/w1/devices. The caller removes the folder."""

    def __init__(self, history: History, folder: Path) -> None:
        roms = {f"28-{0x75A1B00 + index:012x}": channel.name for index, channel in enumerate(history.channels)}
        self._values, self._files = history.values, [folder / rom / "w1_slave" for rom in roms]
        for file in self._files:
            file.parent.mkdir(parents=True)
            file.touch()
        names = "".join(f"names.{rom} = {_quoted(name)}\n" for rom, name in roms.items())
        self.toml = f'[[device]]\ndriver = "w1"\npath = {_quoted(str(folder))}\n{names}'

    def show(self, row: int) -> None:
        for file, temp_c in zip(self._files, self._values[row].tolist(), strict=True):
            with file.open("r+b") as slave:  # in place, since ext4 flushes a file that is emptied and rewritten
                slave.truncate(slave.write(w1_slave_text(temp_c).encode()))

    def close(self) -> None:
        """Nothing is held open."""


class Loggers:
    """A polled logger for each device that the channels name, as if behind a serial server on loopback."""

    def __init__(self, history: History) -> None:
        self._values, self.toml = history.values, ""
        self.by_device: dict[str, _Logger] = {}
        for device in dict.fromkeys(channel.device for channel in history.channels):
            columns = [index for index, channel in enumerate(history.channels) if channel.device == device]
            logger = self.by_device[device] = _Logger(columns)
            headings = ", ".join(_quoted(history.channels[index].heading) for index in columns)
            self.toml += (
                f'[[device]]\ndriver = "lines"\nport = "socket://127.0.0.1:{logger.server_address[1]}"\n'
                f"poll = {_quoted(_POLL)}\nchannels = [{headings}]\n"
            )

    def show(self, row: int) -> None:
        for logger in self.by_device.values():
            # A dropout is a sentinel, because silence would cost the driver's timeout in real time.
            fields = ("-9999" if isnan(value) else str(value) for value in self._values[row, logger.columns].tolist())
            logger.line = ",".join(fields).encode() + b"\r\n"

    def close(self) -> None:
        for logger in self.by_device.values():
            logger.shutdown()
            logger.server_close()


class _Logger(ThreadingTCPServer):
    daemon_threads = True  # a connection lasts until its driver closes it

    def __init__(self, columns: list[int]) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.columns, self.line, self.polls = columns, b"", 0
        Thread(target=self.serve_forever, args=(_CLOSE_POLL_S,), name="logger", daemon=True).start()


class _Connection(BaseRequestHandler):
    server: _Logger

    def handle(self) -> None:
        with suppress(ConnectionError), self.request.makefile("rb") as commands:
            while commands.read(len(_POLL)) == _POLL.encode():
                self.server.polls += 1
                self.request.sendall(self.server.line)


def _quoted(text: str) -> str:
    """TOML takes JSON's escapes, except its surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)
