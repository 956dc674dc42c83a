"""The default bundle on simulated sites that it was not trained on, though they come from the same simulator."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

import numpy as np
import pandas as pd

from edge_agent.core.engine import Engine
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab.record import record
from edge_agent.lab.replay import replay
from edge_agent.simulation.faults import with_faults
from edge_agent.simulation.reefer import reefer
from edge_agent.simulation.wharf import wharf

SEEDS = range(1000, 1030)
STEPS = 700
FAULTS = 4


def flags_of(history, duty):
    engine = Engine(load_bundle(None), history.channels, Schedule(duty=duty))
    return record(replay(engine, history), history.values.shape).flag


def flag_scores(make, duty):
    shares = {"faults caught": [], "bad readings flagged": [], "false alarms": [], "in real events": []}
    for rng in map(np.random.default_rng, SEEDS):
        site = with_faults(make(rng, STEPS), rng, FAULTS)
        flag = flags_of(site.history, duty)
        alarm, in_event = np.isin(flag, (3, 4)), np.zeros(flag.shape, bool)
        bad, good = (flag < 8) & (site.history.labels > 2), (flag < 8) & (site.history.labels == 1)
        for event in site.events:
            in_event[event.start : event.stop] = True
        spans = [(slice(fault.start, fault.stop), fault.channel) for fault in site.faults if fault.kind != "dropout"]
        shares["faults caught"] += [alarm[span].any() for span in spans]
        shares["bad readings flagged"] += list(alarm[bad])
        shares["false alarms"] += list(alarm[good])
        shares["in real events"] += list(alarm[good & in_event])
    return {name: f"{np.mean(hits):.2%}" for name, hits in shares.items()}


if __name__ == "__main__":
    flags = {(make.__name__, duty): flag_scores(make, duty) for make in (reefer, wharf) for duty in (1, 0.25)}
    print(pd.DataFrame(flags).T.to_string())
