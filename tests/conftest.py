"""Real parts to test against: a broker, a serial line and a 1-Wire folder."""

import json
import os
import select
import shutil
import socket
import subprocess
import time
import tty
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import pytest
from hypothesis import settings
from paho.mqtt.client import CallbackAPIVersion, Client

from edge_agent.devices.registry import configure_device
from edge_agent.devices.scratchpad import crc8
from edge_agent.devices.table import Table

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does; the workers inherit it
settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")

PATIENCE_S = 30


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.01)
    return result


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def free_port():
    """Held, but not listened on, so that no other test is given it while its server is down."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Subscriber:
    """Its session outlives a restart of the broker, so it misses nothing."""

    def __init__(self, port, name):
        self.statuses, self.readings, self.events = [], [], {}
        subscribed = Event()
        self.client = Client(CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.client.reconnect_delay_set(0.1, 0.1)
        self.client.on_connect = lambda *_: subscribed.is_set() or self.client.subscribe("edge/#", qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = self._take
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        wait_until(subscribed.is_set)

    def _take(self, _client, _data, message):
        if message.topic.endswith("/status"):
            self.statuses.append(message.payload.decode())
        elif message.topic.endswith("/readings"):
            self.readings.append({"topic": message.topic, "qos": message.qos, **json.loads(message.payload)})
        elif message.topic.endswith("/events"):
            event = json.loads(message.payload)
            self.events[event["id"]] = {"topic": message.topic, "qos": message.qos, **event}

    def seqs(self):
        """In order of first arrival: delivery is at least once."""
        return list(dict.fromkeys(message["seq"] for message in list(self.readings)))


class Mosquitto:
    def __init__(self, program, folder, port):
        self.port, self.url, self.subscribers = port, f"mqtt://127.0.0.1:{port}", []
        self._program, self._folder, self._process = program, folder, None

    def start(self, anonymous=True):
        config = self._folder / "mosquitto.conf"
        # Started by root it would become another user, who cannot write here.
        config.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous {str(anonymous).lower()}\nuser root\n"
            f"persistence true\npersistence_location {self._folder}/\nmax_queued_messages 10000\nlog_dest none\n"
        )
        self._process = subprocess.Popen([self._program, "-c", config])
        wait_until(self._listens)

    def stop(self):
        self._process.terminate()
        self._process.wait(PATIENCE_S)

    def subscribe(self):
        self.subscribers.append(Subscriber(self.port, f"subscriber-{len(self.subscribers)}"))
        return self.subscribers[-1]

    def _listens(self):
        assert self._process.poll() is None, "mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def broker(tmp_path_factory, free_port):
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
    if not program:
        give_up = pytest.fail if "CI" in os.environ else pytest.skip
        give_up("needs mosquitto: apt install mosquitto, or brew install mosquitto")
    server = Mosquitto(program, tmp_path_factory.mktemp("broker"), free_port)
    server.start()
    yield server
    for subscriber in server.subscribers:
        subscriber.client.disconnect()
        subscriber.client.loop_stop()
    server.stop()


class Bus:
    """A folder laid out like /sys/bus/w1/devices."""

    def __init__(self, path):
        self.path = path
        (path / "w1_bus_master1").mkdir(parents=True)
        self._pipes = []

    @staticmethod
    def text(temp_c, remaining=None):
        raw = round(temp_c * 16)
        pad = raw.to_bytes(2, "little", signed=True) + bytes([75, 70, 127, 255, remaining or 16 - raw % 16, 16])
        pad += bytes([crc8(pad)])
        return f"{pad.hex(' ')} : crc={pad[8]:02x} YES\n{pad.hex(' ')} t={int(temp_c * 1000)}\n"

    def set(self, rom, temp_c):
        self._draft(rom).write_text(self.text(temp_c))
        self._commit(rom)

    def unplug(self, rom):
        shutil.rmtree(self.path / rom)

    def hang(self, rom):
        """Whoever opens the probe now blocks."""
        os.mkfifo(self._draft(rom))
        self._commit(rom)
        self._pipes.append(self.path / rom / "w1_slave")

    def serve(self, rom, texts):
        """Answer each opening with the next text. Returns those given so far."""
        served = []

        def answer():
            for text in texts:
                with suppress(BrokenPipeError), (self.path / rom / "w1_slave").open("w") as pipe:
                    os.mkfifo(self._draft(rom))  # a new pipe for the next opening
                    self._commit(rom)
                    served.append(text)
                    pipe.write(text)

        self.hang(rom)
        Thread(target=answer, daemon=True).start()
        return served

    def release(self):
        for pipe in self._pipes:
            with suppress(OSError):
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))

    def _draft(self, rom):
        (self.path / rom).mkdir(exist_ok=True)
        return self.path / rom / "draft"

    def _commit(self, rom):
        self._draft(rom).replace(self.path / rom / "w1_slave")


@pytest.fixture
def bus(tmp_path):
    folder = Bus(tmp_path / "w1")
    yield folder
    folder.release()


class SerialLine:
    """The logger's end of a pty, behind a link like those in /dev/serial/by-id."""

    def __init__(self, path: Path):
        self.path, self._ends, self._answerer, self._unplugged = path, (), None, Event()

    def plug(self):
        self._ends = os.openpty()
        self._unplugged.clear()
        tty.setraw(self._ends[1])
        self.path.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self):
        self._unplugged.set()
        if self._answerer:
            self._answerer.join()
        self.path.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def write(self, data):
        os.write(self._ends[0], data)

    def received(self, timeout_s=0):
        return os.read(self._ends[0], 4096) if select.select(self._ends[:1], [], [], timeout_s)[0] else b""

    def answer_with(self, reply):
        def answer():
            while not self._unplugged.is_set():
                if command := self.received(0.05):
                    self.write(reply(command))

        self._answerer = Thread(target=answer, daemon=True)
        self._answerer.start()


@pytest.fixture
def serial_line(tmp_path):
    line = SerialLine(tmp_path / "logger")
    line.plug()
    yield line
    line.unplug()


@pytest.fixture
def open_driver(tmp_path):
    """Opens the driver that a [[device]] table with these keys describes."""
    drivers = []

    def open_one(**keys):
        drivers.append(configure_device(Table(keys, tmp_path, "device 1")).open())
        return drivers[-1]

    yield open_one
    for driver in drivers:
        driver.close()
