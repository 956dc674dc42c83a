"""The table, and a run that is cut short."""

from rich.console import Console

from edge_agent.core.verdict import iso_time
from edge_agent.demo.display import frame
from edge_agent.demo.play import play
from edge_agent.demo.sites import simulated_sites
from edge_agent.demo.subscriber import Feed, Subscriber


def flagged_at(site, row):
    time = iso_time(site.scenario.history.time_s[row])
    wide = {"value": -118.25, "source": "measured", "estimate": -18.06, "error_bar": 12.34, "flag": 4}
    readings = [{"channel": c.name, "reason": "power_on_reset", **wide} for c in site.scenario.history.channels]
    return Feed("online", {time: {"time": time, "readings": readings}})


def test_the_widest_frame_fits_80_by_24_and_needs_no_colour():
    reefer, wharf = sites = simulated_sites(700, seed=0)
    fault = wharf.scenario.faults[-1]
    feeds = {reefer.gateway: flagged_at(reefer, 699), wharf.gateway: flagged_at(wharf, fault.start)}
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(frame(sites, feeds))
    lines = {line.partition(" ")[0]: " ".join(line.split()) for line in capture.get().splitlines()}
    assert capture.get().count("\n") < 24
    assert "…" not in capture.get()
    assert any(
        line.endswith("-118.2 measured -18.06 ±12.34 4 ! power_on_reset compressor failure") for line in lines.values()
    )
    assert lines[wharf.scenario.history.channels[fault.channel].name].endswith(f"FAULT: {fault.kind}")


def test_a_run_that_is_out_of_time_says_so_and_scores_what_it_did(broker, capsys):
    sites = simulated_sites(700, seed=0)
    with Subscriber(broker.url, [site.gateway for site in sites]) as subscriber:
        play(sites, broker.url, subscriber, limit_s=0)
    output = capsys.readouterr().out
    for words in ("Ended after 1 of 700 steps", "faults caught: 1 of 1", "readings saved: 0 of 13"):
        assert words in output
