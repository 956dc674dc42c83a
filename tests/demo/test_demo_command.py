"""`edge-agent demo` as a user runs it."""

import json
import os
import re
import select
import signal
import socket
import subprocess
import sys

import pytest

from edge_agent.demo.sites import simulated_sites

TIMEOUT_S = 180


@pytest.fixture
def demo(tmp_path):
    """Starts it in an empty folder, which is also its temporary one, and must be empty again afterwards."""
    processes = []

    def start(*words, stdout=subprocess.PIPE, **variables):
        command = [sys.executable, "-m", "edge_agent", "demo", *map(str, words)]
        env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path), "TERM": "xterm", **variables}
        processes.append(
            subprocess.Popen(command, cwd=tmp_path, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
    assert list(tmp_path.iterdir()) == []


def output_of(process):
    output, errors = process.communicate(timeout=TIMEOUT_S)
    assert (process.returncode, errors) == (0, "")
    return output


def refusal_of(process):
    output, errors = process.communicate(timeout=TIMEOUT_S)
    [line] = errors.splitlines()
    assert (process.returncode, output) == (2, "")
    return line


def counts(output, label):
    return tuple(map(int, re.search(rf"^{label}: (\d+) of (\d+)", output, re.MULTILINE).groups()))


@pytest.mark.parametrize(("steps", "encoding"), [(1, "ascii"), (20, "utf-8")])
def test_a_short_run_on_the_embedded_broker(demo, steps, encoding):
    output = output_of(demo("--steps", steps, PYTHONIOENCODING=encoding))
    assert output.count(f"step {steps} of {steps}") == output.count("stopped") == 2
    assert counts(output, "faults caught") == (1, 1)
    assert counts(output, "readings saved")[1] == 13 * steps
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) <= 80


def test_the_summary_agrees_with_an_independent_subscriber(demo, broker, until):
    steps, seed, shore = 150, 3, broker.subscribe()
    foreign = json.dumps({"seq": 1, "time": "2026-06-01T00:00:00Z", "readings": [{"channel": "cargo", "flag": 4}]})
    shore.client.publish("edge/demo-reefer/readings", foreign, qos=1, retain=True).wait_for_publish(30)
    output = output_of(demo("--broker", broker.url, "--steps", steps, "--seed", seed))
    until(lambda: shore.statuses.count("") == 2)
    assert shore.statuses == ["online", "online", "stopped", "stopped", "", ""]  # the last two clear what is retained

    asleep, good, faults = 0, [], 0
    for site in simulated_sites(steps, seed):
        history = site.scenario.history
        messages = {m["seq"]: m for m in shore.readings if m["topic"].startswith(f"edge/demo-{site.name}-")}
        assert list(messages) == list(range(1, steps + 1))
        faults += len(site.scenario.faults)
        errors_c = []
        for row, message in enumerate(messages.values()):
            for column, verdict in enumerate(message["readings"]):
                if verdict["source"] == "imputed":
                    asleep += 1
                    if history.channels[column].unit == "degC":
                        errors_c.append(abs(verdict["estimate"] - site.scenario.truth[row, column]))
                elif verdict["source"] == "measured":
                    assert verdict["value"] == pytest.approx(history.values[row, column], abs=1 / 32)
                    if history.labels[row, column] == 1:
                        good.append(verdict["flag"] in (3, 4))
        printed_c = float(re.search(rf"{site.name} +asleep +(\S+) degC", output)[1])
        assert printed_c == pytest.approx(sum(errors_c) / len(errors_c), abs=0.00051)
    assert counts(output, "readings saved") == (asleep, 13 * steps)
    assert counts(output, "false alarms") == (sum(good), len(good))
    assert counts(output, "faults caught") == (faults - output.count("MISSED"), faults)


def test_two_demos_share_a_broker(demo, broker):
    both = [demo("--broker", broker.url, "--steps", 40) for _ in range(2)]
    first, second = (output_of(process).partition("faults caught")[2] for process in both)
    assert first == second != ""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_gets_a_live_table_and_a_signal_ends_it_quietly(demo, until, ending):
    screen, terminal = os.openpty()
    process, shown = demo("--steps", 10_000, stdout=terminal), bytearray()

    def seen():
        while select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 65536))
        return shown

    try:
        until(lambda: len(set(re.findall(rb"step (\d+) of", seen()))) > 2)
        process.send_signal(ending)
        until(lambda: seen() and process.poll() is not None)
        assert (process.returncode, process.stderr.read()) == (130, "")
        assert seen().rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
    finally:
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize(
    "words", ["--steps 0", "--steps -5", "--steps 1000000000", "--steps many", "--seed -1", "--broker 127.0.0.1"]
)
def test_bad_options_give_one_line(demo, words):
    assert refusal_of(demo(*words.split())).startswith(f"edge-agent: {words.split()[0]}")


def test_an_absent_or_silent_broker_gives_one_line(demo, free_port):
    assert "cannot connect" in refusal_of(demo("--broker", f"mqtt://127.0.0.1:{free_port}"))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no answer" in refusal_of(demo("--broker", f"mqtt://127.0.0.1:{silent.getsockname()[1]}"))


def test_a_broker_that_goes_away_or_refuses_gives_one_line(demo, broker, until):
    shore = broker.subscribe()
    process = demo("--broker", broker.url, "--steps", 10_000)
    until(lambda: shore.readings)
    broker.stop()
    assert "the connection was lost" in refusal_of(process)
    broker.start(anonymous=False)
    assert "refused: Not authorized" in refusal_of(demo("--broker", broker.url))
