"""The messages of the `events` topic. Each is logged as it is made."""

import logging
import shlex

from edge_agent.core.channel import Channel, Visit
from edge_agent.core.verdict import Notice, iso_time

_log = logging.getLogger(__name__)

Event = dict[str, object]


def service(visit: Visit) -> Event:
    time = iso_time(visit.time_s)
    _log.info("%s: %s at %s", visit.channel, visit.event, time)
    return {"event": "service", "time": time, "channel": visit.channel, "action": visit.event}


def promise(time_s: float, notice: Notice) -> Event:
    _log.log(logging.WARNING if notice.cause else logging.INFO, "%s", notice.text())
    return {
        "event": "promise",
        "time": iso_time(time_s),
        "state": "unmet" if notice.cause else "met",
        **notice._asdict(),
    }


def shift(time_s: float, channel: Channel, size: float) -> Event:
    size = float(f"{size:.4g}")
    advice = (
        "Check the sensor. If it reads true, run: "
        f"edge-agent service --config site.toml {shlex.quote(channel.name)} acknowledged"
    )
    amount = f"{size:+g} {channel.unit}".rstrip()
    _log.warning("%s: a lasting shift of %s that no other sensor shares. %s", channel.name, amount, advice)
    return {
        "event": "shift",
        "time": iso_time(time_s),
        "channel": channel.name,
        "size": size,
        "unit": channel.unit,
        "advice": advice,
    }
