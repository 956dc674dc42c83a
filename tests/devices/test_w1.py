import time
from itertools import repeat
from pathlib import Path

import pytest

from edge_agent.core.channel import Channel, Reading

A, B, C = "28-00000000000a", "28-00000000000b", "28-00000000000c"


@pytest.fixture
def w1(open_driver, bus):
    return lambda **keys: open_driver(driver="w1", path=str(bus.path), **keys)


def step(driver, *names, within_s=30):
    everyone = [channel.name for channel in driver.scan()]
    return driver.read(names or everyone, time.monotonic() + within_s)


def test_only_thermometers_are_channels(w1, bus):
    roms = [f"{family}-00000000000a" for family in ("10", "22", "28", "3b", "42")]
    for name in (*roms, "00-800000000000", "01-00000000000a", "28-short"):
        bus.set(name, 4)
    assert w1(cost=2).scan() == [Channel(rom, "degC", cost=2) for rom in roms]


def test_named_probes_are_channels_even_when_absent(w1, bus):
    bus.set(A, -18)
    driver = w1(names={A.upper(): "door", B: "floor [degC]"})
    assert step(driver) == {"door": Reading(-18), "floor": Reading(None, "absent")}


def test_probes_come_and_go(w1, bus):
    driver = w1()
    assert step(driver) == {}
    bus.set(A, 1)
    bus.set(B, 2)
    assert step(driver) == {A: Reading(1), B: Reading(2)}
    bus.unplug(A)
    assert step(driver) == {A: Reading(None, "absent"), B: Reading(2)}
    bus.unplug(B)
    assert step(driver) == dict.fromkeys((A, B), Reading(None, "bus_fault"))
    bus.set(A, 3)
    assert step(driver)[A] == Reading(3)


def test_a_missing_folder_is_a_bus_fault(open_driver):
    assert step(open_driver(driver="w1", path="nowhere", names={A: "door"})) == {"door": Reading(None, "bus_fault")}


def test_a_folder_without_its_file_is_unreadable(w1, bus):
    (bus.path / A).mkdir()
    assert step(w1()) == {A: Reading(None, "unreadable")}


def test_faults_are_retried_once_and_then_reported(w1, bus):
    reset = bus.text(85, remaining=0x0C)
    bus.serve(A, [reset, bus.text(4), reset, reset, "", ""])
    driver = w1()
    assert [step(driver)[A] for _ in range(3)] == [Reading(4), Reading(85, "power_on_reset"), Reading(None, "empty")]


def test_25_is_read_again_only_after_the_probe_appears(w1, bus):
    driver = w1()
    for _ in range(2):
        bus.serve(A, [bus.text(25), bus.text(-18), bus.text(25)])
        assert [step(driver)[A], step(driver)[A]] == [Reading(-18), Reading(25)]
        bus.unplug(A)
        driver.scan()


def test_a_room_at_25_is_believed(w1, bus):
    bus.set(A, 25)
    assert step(w1()) == {A: Reading(25)}


def test_a_sleeping_probe_is_not_opened(w1, bus):
    bus.set(A, 1)
    served = bus.serve(B, repeat(bus.text(2)))
    driver = w1()
    assert (step(driver, A), served) == ({A: Reading(1)}, [])
    assert (step(driver, B), len(served)) == ({B: Reading(2)}, 1)


def test_a_hung_probe_costs_only_itself_and_its_late_answer_is_unused(w1, bus, until):
    bus.hang(A)
    bus.set(B, 2)
    driver = w1()
    assert step(driver, A, within_s=0.05) == {A: Reading(None, "timeout")}
    assert step(driver) == {A: Reading(None, "busy"), B: Reading(2)}
    with (bus.path / A / "w1_slave").open("w") as pipe:
        bus.set(A, 1)
        pipe.write(bus.text(-5))
    assert until(lambda: step(driver, A)[A].value) == 1


class TestBulk:
    @pytest.fixture
    def control(self, bus):
        for rom in (A, B):
            (bus.path / "w1_bus_master1" / rom).mkdir()
        bus.set(B, 2)
        control = bus.path / "w1_bus_master1" / "therm_bulk_read"
        control.write_text("0\n")
        return control

    @staticmethod
    def on_trigger(monkeypatch, effect):
        """A plain file cannot block or refuse as the kernel's does."""
        write = Path.write_bytes
        monkeypatch.setattr(Path, "write_bytes", lambda path, data: (effect(), write(path, data)))

    def test_a_whole_bus_converts_at_once(self, w1, bus, control, monkeypatch):
        self.on_trigger(monkeypatch, lambda: time.sleep(0.1))
        bus.serve(A, [bus.text(1)])
        bus.set(C, 3)  # on another bus, and asleep
        assert step(w1(), A, B) == {A: Reading(1), B: Reading(2)}
        assert control.read_text() == "trigger\n"

    def test_a_subset_converts_singly(self, w1, bus, control):
        bus.serve(A, [bus.text(1)])
        assert step(w1(), A) == {A: Reading(1)}
        assert control.read_text() == "0\n"

    def test_an_uncollected_result_is_thrown_away(self, w1, bus, control):
        control.write_text("1\n")
        bus.serve(A, [bus.text(-5), bus.text(1)])
        assert step(w1(), A) == {A: Reading(1)}

    def test_a_trigger_too_quick_to_have_converted_is_not_believed(self, w1, bus, control, monkeypatch):
        monkeypatch.setattr("edge_agent.devices.w1.monotonic", lambda: 0)
        bus.serve(A, [bus.text(-5), bus.text(1)])
        assert step(w1())[A] == Reading(1)

    def test_without_permission_probes_convert_singly(self, w1, bus, control, monkeypatch):
        def refuse():
            raise PermissionError(13, "Permission denied")

        self.on_trigger(monkeypatch, refuse)
        bus.serve(A, [bus.text(1)])
        assert step(w1()) == {A: Reading(1), B: Reading(2)}


def test_a_vanished_probe_gets_a_power_cycle_but_not_too_often(w1, bus, tmp_path, until):
    gpio = tmp_path / "value"
    gpio.write_text("untouched")
    bus.set(A, 1)
    bus.set(B, 2)
    driver = w1(power={"path": "value", "off": "0s", "every": "1h"})
    step(driver)
    assert gpio.read_text() == "untouched"
    bus.unplug(A)
    step(driver)
    until(lambda: gpio.read_text() == "1\n")
    gpio.write_text("untouched")
    bus.unplug(B)
    step(driver)
    driver.close()
    assert gpio.read_text() == "untouched"


def test_closing_during_a_power_cycle_leaves_the_power_on(w1, tmp_path, until):
    gpio = tmp_path / "value"
    gpio.write_text("1\n")
    driver = w1(power={"path": "value", "off": "1h", "every": "1d"})
    driver.scan()
    until(lambda: gpio.read_text() == "0\n")
    driver.close()
    until(lambda: gpio.read_text() == "1\n")
