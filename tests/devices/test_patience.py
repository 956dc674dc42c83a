"""How often a recurring failure is retried and logged."""

import pytest

from edge_agent.devices import backoff, trouble


@pytest.fixture
def now(monkeypatch):
    now_s = [0.0]
    for module in (backoff, trouble):
        monkeypatch.setattr(module, "monotonic", lambda: now_s[0])
    return now_s


def test_pauses_double_up_to_a_cap_and_shrink_after_a_long_success(now):
    pauses = backoff.Backoff(2)
    assert [pauses.next_pause_s() for _ in range(5)] == [0.25, 0.5, 1, 2, 2]
    now[0] += 60
    assert pauses.next_pause_s() == 0.25


@pytest.mark.parametrize(("flapping", "warnings"), [(False, 2), (True, 120)])
def test_two_hours_of_trouble_are_all_counted_and_seldom_logged(now, caplog, flapping, warnings):
    problem = trouble.Trouble("port")
    for now[0] in range(7200):
        problem.report("gone")
        if flapping:
            problem.clear()
    assert problem.count == 7200
    assert sum(record.levelname == "WARNING" for record in caplog.records) == warnings
