"""An ordinary MQTT client: the only way in which the demo learns what the agents said."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Self, TypeAlias

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.core.errors import InputError
from edge_agent.devices.worker import seconds_until
from edge_agent.gateway.config import parse_broker_url

Message: TypeAlias = dict[str, Any]  # the JSON of a `readings` message

_CONNECT_S = 5.0
_PATIENCE_S = 15.0
_FAREWELL_S = 1.0


@dataclass
class Feed:
    """What has arrived from one gateway."""

    status: str = ""
    messages: dict[str, Message] = field(default_factory=dict)  # by time, since delivery is at least once


class Subscriber:
    """A context manager. paho's thread only queues news; the caller's thread acts on it while it waits."""

    def __init__(self, url: str, gateways: Iterable[str]) -> None:
        self.feeds = {gateway: Feed() for gateway in gateways}
        self._url, self._subscribed = url, False
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._client = client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.connect_timeout = _CONNECT_S
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._queue(self._subscribe, reason)
        client.on_subscribe = lambda _client, _data, _id, reasons, _more: self._queue(self._confirm, reasons)
        client.on_message = lambda _client, _data, message: self._queue(self._take, message)
        client.on_disconnect = lambda *_: self._queue(_throw, self._error("the connection was lost"))

    def __enter__(self) -> Self:
        try:
            self._client.connect(*parse_broker_url(self._url))
        except (OSError, UnicodeError) as error:  # the latter from a malformed host name
            raise self._error(f"cannot connect: {getattr(error, 'strerror', None) or error}") from error
        self._client.loop_start()
        try:
            self.wait_for(lambda: self._subscribed, "no answer in MQTT", _CONNECT_S)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # The gateways' names are never used again, so their retained status would only be litter.
        with suppress(RuntimeError):  # not connected
            for gateway in self.feeds if self._subscribed else ():
                self._client.publish(f"edge/{gateway}/status", qos=1, retain=True).wait_for_publish(_FAREWELL_S)
        self._client.disconnect()
        self._client.loop_stop()

    def interrupt(self) -> None:
        """Make this wait or the next raise KeyboardInterrupt. Safe in a signal handler."""
        self._queue(_throw, KeyboardInterrupt())

    def listen_until(self, deadline_s: float) -> None:
        """Take in all that has arrived, even if the deadline has passed."""
        while self._act(deadline_s):
            pass

    def wait_for(self, done: Callable[[], bool], problem: str, patience_s: float = _PATIENCE_S) -> None:
        deadline_s = monotonic() + patience_s
        while not done():
            if not self._act(deadline_s):
                raise self._error(f"{problem} within {patience_s:g}s")

    def wait_for_steps(self, steps: int) -> None:
        feeds = self.feeds.values()
        self.wait_for(lambda: all(len(feed.messages) >= steps for feed in feeds), "the readings did not come through")

    def _act(self, deadline_s: float) -> bool:
        try:
            action = self._news.get(timeout=seconds_until(deadline_s))
        except Empty:
            return False
        action()
        return True

    def _queue(self, action: Callable[[Any], None], news: object) -> None:
        self._news.put(partial(action, news))

    def _subscribe(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            raise self._error(f"refused: {reason}")
        self._client.subscribe([("edge/+/readings", 1), ("edge/+/status", 1)])

    def _confirm(self, reasons: list[ReasonCode]) -> None:
        if any(reason.is_failure for reason in reasons):
            raise self._error("refused the subscription to edge/+/readings and edge/+/status")
        self._subscribed = True

    def _take(self, message: MQTTMessage) -> None:
        match message.topic.split("/"):
            case ["edge", gateway, "status"] if gateway in self.feeds:
                self.feeds[gateway].status = message.payload.decode()
            case ["edge", gateway, "readings"] if gateway in self.feeds:
                body = json.loads(message.payload)
                self.feeds[gateway].messages[body["time"]] = body

    def _error(self, problem: str) -> InputError:
        return InputError(f"broker {self._url}: {problem}")


def _throw(error: BaseException) -> None:
    raise error
