"""Steps the sites side by side, at a pace that a person can follow, and reports on what arrived."""

from collections.abc import Sequence
from contextlib import ExitStack
from time import monotonic

from rich.console import Console
from rich.live import Live

from edge_agent.demo.display import frame
from edge_agent.demo.score import score
from edge_agent.demo.sites import SimulatedSite, running
from edge_agent.demo.subscriber import Subscriber
from edge_agent.demo.summary import summary

_SHOW_S = 24.0
_SLOWEST_STEP_S = 0.25
_FRAME_S = 0.2
_MAX_LEAD_STEPS = 50  # over the subscriber: a broker drops messages when its queue for a client is full


def play(sites: Sequence[SimulatedSite], broker_url: str, subscriber: Subscriber, limit_s: float) -> None:
    """After `limit_s` the remaining steps are left out."""
    console, feeds = Console(highlight=False, markup=False), subscriber.feeds
    steps = len(sites[0].scenario.history)
    step_s = min(_SHOW_S / steps, _SLOWEST_STEP_S) if console.is_interactive else 0
    with ExitStack() as stack:
        steppers = [stack.enter_context(running(site, broker_url)) for site in sites]
        live = Live(console=console, auto_refresh=False, transient=True)
        if console.is_interactive:
            stack.enter_context(live)
        start_s = frame_due_s = monotonic()
        for row in range(steps):
            for step in steppers:
                step(row)
            subscriber.wait_for_steps(row - _MAX_LEAD_STEPS)
            subscriber.listen_until(start_s + (row + 1) * step_s)
            if live.is_started and monotonic() >= frame_due_s:
                live.update(frame(sites, feeds), refresh=True)
                frame_due_s = monotonic() + _FRAME_S
            if monotonic() - start_s >= limit_s:
                break
        subscriber.wait_for_steps(row + 1)
    subscriber.wait_for(lambda: all(feed.status == "stopped" for feed in feeds.values()), "no last status")

    console.print(frame(sites, feeds), "")
    if row + 1 < steps:
        console.out(f"Ended after {row + 1} of {steps} steps, as this machine is slow. --steps {steps} runs them all.")
    scores = {site.name: score(site.scenario, feeds[site.gateway].messages.values()) for site in sites}
    console.out("\n".join(summary(scores)))
