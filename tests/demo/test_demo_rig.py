"""The simulated hardware, through the real drivers."""

from contextlib import closing
from dataclasses import replace
from time import monotonic

import numpy as np
import pytest

from edge_agent.core.channel import Reading
from edge_agent.core.engine import Engine
from edge_agent.demo.sites import running, simulated_sites
from edge_agent.gateway.config import parse_site
from edge_agent.gateway.sensors import Sensors
from edge_agent.simulation.rig import Loggers, Probes, w1_slave_text

STEPS = 40


def sensors_on(rig, folder):
    site = parse_site(f'gateway = "g"\ninterval = "1h"\nmqtt.url = "mqtt://127.0.0.1"\n{rig.toml}', folder)
    return closing(Sensors(site.devices))


def read(sensors, wanted=lambda channel: True):
    channels = sensors.scan(monotonic() + 30)
    return sensors.read(list(filter(wanted, channels)), monotonic() + 30, 1)


@pytest.mark.parametrize("temp_c", [-55, -18.0625, -0.0625, 0, 23.125, 125])
def test_the_scratchpad_is_a_real_probes(bus, temp_c):
    assert w1_slave_text(temp_c) == bus.text(temp_c)


@pytest.mark.parametrize(("index", "dropout"), [(0, "empty"), (1, "sentinel")], ids=["reefer", "wharf"])
def test_the_drivers_read_the_scenario(tmp_path, index, dropout):
    site = simulated_sites(STEPS, seed=1)[index]
    history = site.scenario.history
    history.values[5:8, 1] = np.nan
    folder = tmp_path / 'a "Földer" \\ 🌡'
    with closing(site.rig(history, folder)) as rig, sensors_on(rig, tmp_path) as sensors:
        assert [c.heading for c in sensors.scan(monotonic() + 30)] == [c.heading for c in history.channels]
        for row, values in enumerate(history.values.tolist()):
            rig.show(row)
            assert read(sensors) == {
                channel.name: (None, dropout) if np.isnan(value) else (value, "power_on_reset" if value == 85 else None)
                for channel, value in zip(history.channels, values, strict=True)
            }


def test_one_probe_powers_on_at_85_and_that_is_a_fault(tmp_path):
    scenario = simulated_sites(STEPS, seed=2)[0].scenario
    [fault] = scenario.faults
    rig = Probes(scenario.history, tmp_path)
    rig.show(fault.start)
    with sensors_on(rig, tmp_path) as sensors:
        faulty = {name: reading for name, reading in read(sensors).items() if reading.fault}
    assert faulty == {scenario.history.channels[fault.channel].name: Reading(85, "power_on_reset")}
    assert scenario.history.labels[fault.start, fault.channel] == 4


def test_a_sleeping_logger_is_not_polled_and_visits_reach_the_engine(broker, until, monkeypatch):
    steps, visits, service = 120, [], Engine.service
    site = simulated_sites(steps, seed=0)[1]
    history = site.scenario.history
    first = history.visits[0]
    history = replace(history, visits=(first, first._replace(time_s=history.time_s[50] - 60)))
    rig, shore = Loggers(history), broker.subscribe()
    monkeypatch.setattr(Engine, "service", lambda *args: (visits.append(args[1:]), service(*args)))
    with running(
        replace(site, scenario=replace(site.scenario, history=history), rig=lambda *_: rig), broker.url
    ) as step:
        for row in range(steps):
            step(row)
        until(lambda: len(shore.seqs()) == steps)

    rows = [row for message in {m["seq"]: m for m in shore.readings}.values() for row in message["readings"]]
    for depth, logger in rig.by_device.items():
        assert (
            0 < logger.polls == sum(r["source"] != "imputed" for r in rows if r["channel"] == f"temp_{depth}") < steps
        )
    assert visits == [(first.channel, "cleaned", history.time_s[0] - first.time_s), (first.channel, "cleaned", 60)]
