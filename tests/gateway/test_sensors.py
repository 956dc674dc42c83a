import threading
from math import inf
from time import monotonic

import pytest

from edge_agent.core.channel import Channel, Reading
from edge_agent.devices.driver import Common, Device
from edge_agent.gateway.sensors import Sensors


class Scripted:
    def __init__(self, name, answer, timeout_s=30):
        self.channel, self.answer, self.closed = Channel(name), answer, False
        self.device = Device(Common(name, 1, timeout_s), lambda: self)

    def scan(self):
        return [self.channel]

    def read(self, names, deadline_s):
        return {name: Reading(self.answer()) for name in names}

    def close(self):
        self.closed = True


def step(sensors, deadline_s=inf):
    return sensors.read(sensors.scan(inf), deadline_s, 0)


def test_devices_are_read_at_the_same_time():
    meeting = threading.Barrier(2, timeout=30)
    sensors = Sensors([Scripted(name, meeting.wait).device for name in "ab"])
    assert set(step(sensors).values()) == {Reading(0), Reading(1)}


def test_a_device_with_no_wanted_channel_is_left_alone():
    calls = []
    sensors = Sensors([Scripted("a", lambda: 1).device, Scripted("b", lambda: calls.append("b")).device])
    assert (sensors.read(sensors.scan(inf)[:1], inf, 0), calls) == ({"a": Reading(1)}, [])


@pytest.mark.parametrize("limit", ["the device's timeout", "the step's deadline"])
def test_a_hung_device_costs_one_thread_and_its_own_channels(limit, until):
    gate, values = threading.Event(), iter(range(1000))
    hung = Scripted("hung", lambda: gate.wait() and next(values), 0.5 if "timeout" in limit else 3600)
    sensors = Sensors([hung.device, Scripted("sound", lambda: 1).device])
    assert step(sensors, inf if "timeout" in limit else monotonic() + 0.1)["hung"] == Reading(None, "timeout")
    until(lambda: step(sensors)["sound"].value)
    for _ in range(20):
        assert step(sensors) == {"hung": Reading(None, "busy"), "sound": Reading(1)}
    until(lambda: [thread.name for thread in threading.enumerate()].count("hung") == 1)
    sensors.close()
    assert hung.closed
    gate.set()
    assert until(lambda: (reading := step(sensors)["hung"]).fault is None and reading) == Reading(1)  # 0 came late


def test_a_driver_that_raises_is_logged_and_tried_again(caplog):
    divisors = iter([0, 1])
    sensors = Sensors([Scripted("a", lambda: 1 / next(divisors)).device])
    assert [step(sensors)["a"], step(sensors)["a"]] == [Reading(None, "driver_error"), Reading(1)]
    assert "ZeroDivisionError" in caplog.text
