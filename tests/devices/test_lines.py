import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import serial

from edge_agent.core.channel import Channel, Reading
from edge_agent.devices.framer import MAX_LINE_BYTES


@pytest.fixture
def logger(open_driver, serial_line, until):
    def open_logger(wait=True, **keys):
        defaults = {"port": str(serial_line.path), "channels": ["temp [degC]"], "timeout": "30s"}
        driver = open_driver(driver="lines", **defaults | keys)
        until(lambda: driver._port.ready or not wait)
        return driver

    return open_logger


@pytest.fixture
def say(serial_line, until):
    """Send bytes, and wait until the driver has taken them in."""

    def send(driver, data):
        dropped = driver._dropped.count
        serial_line.write(data + b"a,b,c,d\n")
        until(lambda: driver._dropped.count > dropped)

    return send


def step(driver, within_s=30):
    driver.scan()
    return driver.read(["temp"], time.monotonic() + within_s)["temp"]


def test_channels_share_a_device_and_take_their_options(logger, serial_line):
    cond = {"name": "cond [mS/cm]", "scale": 0.001, "sentinels": [-1]}
    driver = logger(channels=["-", "temp [degC]", cond], separator=";", cost=3)
    label = "device 1 (lines)"
    assert driver.scan() == [Channel("temp", "degC", label, 3), Channel("cond", "mS/cm", label, 3)]
    gone = Reading(None, "sentinel")
    for line, temp, cond in [(b"noon;-1;42100\r", Reading(-1), Reading(42.1)), (b"noon;-127;-1\r", gone, gone)]:
        serial_line.write(line)
        assert driver.read(["temp", "cond"], time.monotonic() + 30) == {"temp": temp, "cond": cond}


def test_the_newest_line_is_used_and_only_once(logger, say):
    driver = logger()
    say(driver, b"".join(b"%d\r\n" % number for number in range(3000)))  # more than the kernel would buffer
    assert step(driver) == Reading(2999)
    assert step(driver, 0.05) == Reading(None, "timeout")


def test_a_line_from_before_the_previous_step_is_too_old(logger, say):
    driver = logger()
    say(driver, b"1\n")
    driver.scan()
    assert step(driver, 0.05).value is None


def test_a_cut_line_is_not_a_number(logger, serial_line):
    driver = logger()
    serial_line.write(b"2")
    assert step(driver, 0.1) == Reading(None, "timeout")
    serial_line.write(b"3.5\n")
    assert step(driver) == Reading(23.5)


def test_opening_in_the_middle_of_a_line_skips_its_tail(logger, serial_line, monkeypatch):
    open_port = serial.Serial.open
    monkeypatch.setattr(serial.Serial, "open", lambda port: (open_port(port), serial_line.write(b"3.5\n")))
    driver = logger(baud=50)
    assert step(driver, 0.1) == Reading(None, "timeout")
    serial_line.write(b"23.6\n")
    assert step(driver) == Reading(23.6)


def test_a_stream_with_no_line_ending_does_not_hold_up_a_read(logger, serial_line, until):
    driver = logger()
    serial_line.write(b"7" * (MAX_LINE_BYTES + 1))
    until(lambda: step(driver, 0.05) == Reading(None, "line_too_long"))
    serial_line.write(b"7\n8\n")
    assert step(driver) == Reading(8)


def test_the_port_may_be_absent_at_the_start_and_be_replugged(logger, serial_line, until):
    serial_line.unplug()
    driver = logger(wait=False, poll="R\r")
    for value in (1, 2):
        assert until(lambda: step(driver).fault) == "no_port"
        serial_line.plug()
        serial_line.answer_with(lambda _, value=value: b"%d\r" % value)
        assert until(lambda: step(driver).value) == value
        serial_line.unplug()


def test_a_polled_logger_is_asked_only_when_wanted(logger, serial_line, say):
    driver = logger(poll="1\r")
    say(driver, b"-5\r")  # unasked
    driver.scan()
    assert serial_line.received() == b""
    serial_line.answer_with(lambda command: command + b"*WA\r4.5\r")
    assert step(driver) == Reading(4.5)


def test_a_late_answer_is_not_taken_for_the_next(logger, serial_line):
    driver = logger(poll="R\r")
    assert step(driver, 0.5) == Reading(None, "timeout")
    assert serial_line.received(30) == b"R\r"
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(step, driver)
        assert serial_line.received(0.2) == b""
        serial_line.write(b"1\r")
        assert serial_line.received(30) == b"R\r"
        serial_line.write(b"2\r")
        assert reading.result() == Reading(2)


def test_a_logger_that_missed_a_command_is_asked_again(logger, serial_line, until):
    driver = logger(poll="R\r", timeout="0.2s")
    until(lambda: step(driver, 0.2).fault == "timeout")
    assert serial_line.received(30) == b"R\r"
    serial_line.answer_with(lambda _: b"2\r")
    assert until(lambda: step(driver, 0.2).value) == 2


def test_a_serial_server_by_url(logger):
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        driver = logger(wait=False, port=f"socket://127.0.0.1:{server.getsockname()[1]}", poll="TS\r")
        reading = pool.submit(step, driver)
        with server.accept()[0] as connection:
            assert connection.recv(9) == b"TS\r"
            connection.sendall(b" 12.5\r\n")
            assert reading.result() == Reading(12.5)
