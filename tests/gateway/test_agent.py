import json
from contextlib import closing

import pytest

from edge_agent.core.errors import InputError
from edge_agent.gateway.agent import Agent
from edge_agent.gateway.clock import SimulatedClock
from edge_agent.gateway.config import parse_site
from edge_agent.gateway.outbox import Outbox

NOON_S = 1769860800  # 2026-01-31T12:00:00Z
A, B = "28-00000000000a", "28-00000000000b"


@pytest.fixture
def site(tmp_path, bus, free_port):
    """Its broker is absent unless the test asks for one."""
    bus.set(A, 4)

    def make(more="", interval="10min"):
        head = f'gateway = "g"\ninterval = "{interval}"\nmqtt.url = "mqtt://127.0.0.1:{free_port}"\n'
        return parse_site(f'{head}[[device]]\ndriver = "w1"\npath = "w1"\n{more}', tmp_path)

    return make


def queued(site):
    with closing(Outbox(site.state_dir, site.outbox_bytes)) as outbox:
        return [json.loads(message.payload) for message in outbox.oldest(1000)]


@pytest.mark.parametrize(
    ("interval", "stamps"),
    [("10min", ["00:00Z", "10:00Z", "20:00Z"]), ("0.1s", ["00:00.250Z", "00:00.350Z", "00:00.450Z"])],
)
def test_steps_start_at_once_and_keep_to_the_interval(site, interval, stamps):
    with Agent(site(interval=interval), SimulatedClock(NOON_S + 0.25)) as agent:
        agent.run(2)
        agent.run(1)
    assert [(message["seq"], message["time"]) for message in queued(site())] == [
        (seq, f"2026-01-31T12:{stamp}") for seq, stamp in enumerate(stamps, 1)
    ]


def test_a_stall_brings_no_burst_and_a_clock_jump_moves_only_the_stamps(site, monkeypatch):
    clock, begun = SimulatedClock(NOON_S), []
    with Agent(site(), clock) as agent:
        begin = agent.engine.begin
        monkeypatch.setattr(agent.engine, "begin", lambda *times: (begun.append(times), begin(*times)))
        agent.run(2, lambda _: clock.sleep(7))
        clock.sleep(3000)
        agent.run(2)
        clock.start_s -= 10_000
        agent.run(1)
    expected = [(0, 600), (600, 600), (3607, 3007), (4207, 600), (-5193, 600)]
    assert [(time_s - NOON_S, elapsed_s) for time_s, elapsed_s in begun] == expected


def test_probes_join_and_go_missing_while_it_runs(site, bus):
    bus.unplug(A)
    with Agent(site(), SimulatedClock(NOON_S)) as agent:
        agent.run(1, lambda _: bus.set(A, 4))
        agent.run(1, lambda _: (bus.set(B, 5), bus.unplug(A)))
        agent.run(1)
    assert [[(row["channel"], row["value"], row["reason"]) for row in m["readings"]] for m in queued(site())] == [
        [],
        [(A, 4, None)],
        [(A, None, "absent"), (B, 5, None)],
    ]


def test_a_clash_of_names_is_an_error_at_the_start_but_not_later(site, bus, caplog):
    clashing = site(f'[[device]]\ndriver = "lines"\nport = "/absent"\nchannels = ["{B}"]')
    with Agent(clashing, SimulatedClock(NOON_S)) as agent:
        bus.set(B, 5)
        agent.run(1)
    assert "new channels are left out: two channels are named" in caplog.text
    assert [row["value"] for row in queued(clashing)[0]["readings"]] == [4, None]
    with pytest.raises(InputError, match="two channels are named"):
        Agent(clashing)
    assert len(queued(clashing)) == 1  # the store was let go


def test_stop_ends_a_long_sleep(site):
    with Agent(site(interval="1d")) as agent:
        agent.run(after_step=lambda _: agent.stop())
    assert len(queued(site())) == 1


def test_limits_get_one_warning(site, caplog):
    with Agent(site('[[limit]]\nchannels = ["*"]\nmax = 1'), SimulatedClock(NOON_S)) as agent:
        agent.run(2)
    assert caplog.text.count("raises no alarms") == 1


def test_the_band_is_published_and_an_unmet_entropy_is_one_event(site, bus, caplog):
    watched = site(
        '[schedule]\nhypothesis = "bands"\nentropy = 0.2\n[[limit]]\nname = "hold"\nchannels = ["28-*", "dor"]\nmax = 4'
    )
    with Agent(watched, SimulatedClock(NOON_S)) as agent:
        agent.run(10)  # it reads exactly its limit
        for step in range(1, 31):
            bus.set(A, 4 - step / 8)
            agent.run(1)
    messages = queued(watched)
    (first,), *_, (last,) = (each["hypotheses"] for each in messages if "readings" in each)
    assert (first["name"], first["p"], first["entropy"]) == ("hold", {"in_range": 0.5, "too_high": 0.5}, 1)
    assert (last["state"], last["lacking"]) == ("in_range", [])
    keys = ("event", "promise", "subject", "target", "state", "cause", "channels")
    assert [[each[key] for key in keys] for each in messages if "event" in each] == [
        ["promise", "entropy", "hold", 0.2, "unmet", "inaccurate", [A]],
        ["promise", "entropy", "hold", 0.2, "met", None, []],
    ]
    assert "limit: no channel matches 'dor'" in caplog.text


def test_a_crash_is_not_announced_as_a_stop(site, broker, until):
    shore = broker.subscribe()
    with pytest.raises(ZeroDivisionError), Agent(site()) as agent:
        agent.run(1, lambda _: 1 / 0)
    until(lambda: shore.statuses == ["online", "offline"])
