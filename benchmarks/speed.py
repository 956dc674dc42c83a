"""Time and memory: the engine beside ioos_qc on the same stream, then each command as users call it."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command line does

import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from ioos_qc import qartod

from edge_agent.core.channel import Channel, Reading
from edge_agent.core.engine import Engine
from edge_agent.core.schedule import Schedule
from edge_agent.core.verdict import iso_time
from edge_agent.gateway.model_file import load_bundle
from edge_agent.simulation.rig import Probes
from edge_agent.simulation.scenario import healthy, quantised, wander

INTERVAL_S = 600
PEER_WINDOW = 32
AGENT = [sys.executable, "-m", "edge_agent"]


def stream(steps, count):
    rng = np.random.default_rng(count)
    values = -18 + 2 * wander(rng, (steps, 1), 80) + 0.3 * wander(rng, (steps, count), 40)
    return healthy([Channel(f"t{index}", "degC") for index in range(count)], INTERVAL_S, quantised(values, 0.0625))


def peer_us_per_reading():
    """Its range, spike, rate and flat-line tests on the latest window, as a gateway would have to call them."""
    history = stream(600, 1)
    times, start_s = history.time_s.astype("datetime64[s]"), time.process_time()
    for stop in range(PEER_WINDOW, len(history)):
        window, when = history.values[stop - PEER_WINDOW : stop, 0], times[stop - PEER_WINDOW : stop]
        qartod.gross_range_test(window, (-40, 40))
        qartod.spike_test(window, 1, 3)
        qartod.rate_of_change_test(window, when, 0.01)
        qartod.flat_line_test(window, when, 6 * INTERVAL_S, 12 * INTERVAL_S, 0.01)
    return (time.process_time() - start_s) * 1e6 / (len(history) - PEER_WINDOW)


def our_us_per_reading(count, duty):
    """Whole steps, through the calls that the gateway makes, up to the rows that it publishes."""
    history = stream(1000, count)
    engine = Engine(load_bundle(None), history.channels, Schedule(duty=duty))
    answers = [
        {each.name: Reading(value) for each, value in zip(history.channels, row, strict=True)}
        for row in history.values.tolist()
    ]
    start_s = time.process_time()
    for time_s, readings in zip(history.time_s.tolist(), answers, strict=True):
        engine.begin(time_s, INTERVAL_S)
        while names := engine.wanted():
            engine.answer({name: readings[name] for name in names})
        engine.finish().rows()
    return (time.process_time() - start_s) * 1e6 / history.values.size


def command_s(*words):
    start_s = time.perf_counter()
    subprocess.run([*AGENT, *map(str, words)], check=True, capture_output=True)
    return time.perf_counter() - start_s


def run_megabytes(folder):
    """The peak resident memory of `run` on 16 probes, with the broker away. Linux only."""
    with closing(Probes(stream(150, 16), folder)) as rig, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        head = f'gateway = "bench"\ninterval = "0.1s"\nmqtt.url = "mqtt://127.0.0.1:{silent.getsockname()[1]}"'
        (folder / "site.toml").write_text(f"{head}\nschedule.duty = 0.25\n{rig.toml}")
        with subprocess.Popen([*AGENT, "run", "--config", folder / "site.toml"], stderr=subprocess.DEVNULL) as agent:
            for row in range(150):
                rig.show(row)
                time.sleep(0.1)
            status = Path(f"/proc/{agent.pid}/status").read_text()
            agent.terminate()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def main():
    peer_us = peer_us_per_reading()
    print(f"ioos_qc: {peer_us:.0f} us per reading\n\nchannels  duty  us per channel and step  times faster")
    for count in (2, 16, 64, 256):
        for duty in (1, 0.25):
            ours_us = our_us_per_reading(count, duty)
            print(f"{count:8}  {duty:4}  {ours_us:23.1f}  {peer_us / ours_us:12.1f}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print("\n9 channels: rows  replay s  train s")
        for rows in (500, 10_000, 100_000):
            history, table = stream(rows, 9), folder / "table.csv"
            times = pd.Index(map(iso_time, history.time_s), name="time")
            pd.DataFrame(history.values, times, [each.heading for each in history.channels]).to_csv(table)
            replay_s, train_s = (command_s(name, table, "--out", folder / "out") for name in ("replay", "train"))
            print(f"{rows:16}  {replay_s:8.1f}  {train_s:7.1f}", flush=True)
        if sys.platform == "linux":
            print(f"\nrun, 16 channels: {run_megabytes(folder):.1f} MB resident at most")


if __name__ == "__main__":
    main()
