"""The two simulated sites, and the real agent stepping through each."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

import numpy as np

from edge_agent.core.history import History
from edge_agent.core.verdict import Flag
from edge_agent.gateway.agent import Agent
from edge_agent.gateway.clock import SimulatedClock
from edge_agent.gateway.config import parse_site
from edge_agent.simulation import reefer, wharf
from edge_agent.simulation.faults import with_faults
from edge_agent.simulation.rig import POWER_ON_C, Loggers, Probes, Rig
from edge_agent.simulation.scenario import Episode, Scenario

_SITE_TOML = """
gateway = "{site.gateway}"
interval = "{site.interval_s:g}s"
mqtt.url = "{broker_url}"
schedule.duty = {site.duty}

{rig.toml}
"""


@dataclass(frozen=True)
class SimulatedSite:
    name: str
    gateway: str
    scenario: Scenario
    interval_s: float
    duty: float
    rig: Callable[[History, Path], Rig]


def simulated_sites(steps: int, seed: int) -> list[SimulatedSite]:
    rng = np.random.default_rng(seed)
    container = _with_power_on_reset(with_faults(reefer.reefer(rng, steps), rng, 6), rng)
    estuary = with_faults(wharf.wharf(rng, steps), rng, 3)
    # On a shared broker, no real gateway and no other demo, past or present, has these topics or client ids.
    run = token_hex(3)
    return [
        SimulatedSite("reefer", f"demo-reefer-{run}", container, reefer.INTERVAL_S, 0.25, Probes),
        SimulatedSite("wharf", f"demo-wharf-{run}", estuary, wharf.INTERVAL_S, 0.5, lambda rows, _: Loggers(rows)),
    ]


@contextmanager
def running(site: SimulatedSite, broker_url: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the agent through a row. Call it for each row in turn."""
    history = site.scenario.history
    with TemporaryDirectory(prefix="edge-agent-demo-") as folder, closing(site.rig(history, Path(folder))) as rig:
        config = parse_site(_SITE_TOML.format(site=site, broker_url=broker_url, rig=rig), Path(folder))
        with Agent(config, SimulatedClock(float(history.time_s[0]))) as agent:

            def step(row: int) -> None:
                for visit in history.visits_before(row):
                    agent.engine.service(*visit)
                rig.show(row)
                agent.run(1)

            yield step


def _with_power_on_reset(scenario: Scenario, rng: np.random.Generator) -> Scenario:
    """One probe's first answer is the value that it powers up with."""
    values, labels = scenario.history.values.copy(), scenario.history.labels.copy()
    probe = int(rng.integers(values.shape[1]))
    values[0, probe], labels[0, probe] = POWER_ON_C, Flag.BAD
    history = replace(scenario.history, values=values, labels=labels)
    return replace(scenario, history=history, faults=(Episode("power-on", 0, 1, probe), *scenario.faults))
