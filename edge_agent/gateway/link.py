"""Carries the outbox to the broker, in order, and keeps the retained status true.

One thread of ours drives paho, so no error can end it unseen. Each connection has a new client, which
is handed one small batch at a time: paho's own queue has no limit, and would resend out of turn.
"""

import socket
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from math import inf
from select import select
from threading import Event, Thread
from time import monotonic

from paho.mqtt.client import Client, MQTTMessageInfo, error_string
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge_agent.devices.backoff import Backoff
from edge_agent.devices.trouble import Trouble
from edge_agent.devices.worker import seconds_until
from edge_agent.gateway.config import Broker
from edge_agent.gateway.outbox import Message, Outbox

BATCH = 20
ANSWER_TIMEOUT_S = 120.0

_MAX_BACKOFF_S = 30.0
_FLUSH_S = 3.0  # at exit, for the backlog
_FAREWELL_S = 3.0  # and then for the last status


class Link:
    def __init__(self, gateway: str, broker: Broker, outbox: Outbox) -> None:
        self._gateway, self._broker, self._outbox = gateway, broker, outbox
        self._trouble = Trouble(f"broker {broker.host}:{broker.port}")
        self._closing, self._flush_until_s, self._farewell = Event(), inf, "stopped"
        self._bell, self._bell_push = socket.socketpair()
        self._bell_push.setblocking(False)
        self._thread = Thread(target=self._stay_connected, name="mqtt", daemon=True)
        self._thread.start()

    def notify(self) -> None:
        """Say that the outbox has something new."""
        with suppress(OSError):  # it has been rung enough, or the link is closed
            self._bell_push.send(b"!")

    def close(self, status: str = "stopped") -> None:
        self._flush_until_s, self._farewell = monotonic() + _FLUSH_S, status
        self._closing.set()
        self.notify()
        self._thread.join(_FLUSH_S + _FAREWELL_S)
        self._bell.close()
        self._bell_push.close()

    def _stay_connected(self) -> None:
        backoff = Backoff(_MAX_BACKOFF_S)
        while True:
            client = Client(CallbackAPIVersion.VERSION2, f"edge-agent-{self._gateway}", reconnect_on_failure=False)
            try:
                self._converse(client)
                return
            except Exception as error:
                self._trouble.report(f"{error}; messages wait in the outbox")
            finally:
                if connection := client.socket():
                    connection.close()
            if self._closing.wait(backoff.next_pause_s()):
                return

    def _converse(self, client: Client) -> None:
        self._connect(client)
        self._announce(client, "online")
        self._trouble.clear()
        while monotonic() < self._flush_until_s:
            closing = self._closing.is_set()  # read first: the last message is stored before this is set
            if batch := self._outbox.oldest(BATCH):
                self._deliver(client, batch)
            elif closing:
                break
            else:
                self._turn(client, inf)
        self._announce(client, self._farewell)
        client.disconnect()

    def _connect(self, client: Client) -> None:
        answers: list[ReasonCode] = []
        client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
        client.max_inflight_messages = BATCH
        client.will_set(self._topic("status"), "offline", qos=1, retain=True)
        client.connect(self._broker.host, self._broker.port, self._broker.keepalive_s)
        deadline_s = monotonic() + ANSWER_TIMEOUT_S
        try:
            while not client.is_connected():
                self._turn(client, deadline_s)
        except ConnectionError as error:
            raise ConnectionError(f"refused: {answers[0]}" if answers else error) from error

    def _announce(self, client: Client, status: str) -> None:
        self._await(client, client.publish(self._topic("status"), status, qos=1, retain=True))

    def _deliver(self, client: Client, batch: Sequence[Message]) -> None:
        receipts = [client.publish(self._topic(message.topic), message.payload, qos=1) for message in batch]
        try:
            for receipt in receipts:
                self._await(client, receipt)
        finally:
            self._outbox.acknowledge(batch[: len(list(takewhile(_acknowledged, receipts)))])

    def _await(self, client: Client, receipt: MQTTMessageInfo) -> None:
        deadline_s = monotonic() + ANSWER_TIMEOUT_S
        while not _acknowledged(receipt):
            self._turn(client, deadline_s)

    def _turn(self, client: Client, deadline_s: float) -> None:
        """Sleep until there is traffic, news or a ping to send, and let paho deal with it."""
        if (connection := client.socket()) is None:
            raise ConnectionError("the connection was lost")
        if not (left_s := seconds_until(deadline_s)):
            raise TimeoutError("no answer")
        writers = [connection] if client.want_write() else []
        readable, _, _ = select([connection, self._bell], writers, [], min(left_s, self._broker.keepalive_s / 4))
        if self._bell in readable:
            self._bell.recv(4096)
        if code := client.loop_read() or client.loop_write() or client.loop_misc():
            raise ConnectionError(error_string(code).rstrip("."))

    def _topic(self, leaf: str) -> str:
        return f"edge/{self._gateway}/{leaf}"


def _acknowledged(receipt: MQTTMessageInfo) -> bool:
    return not receipt.rc and receipt.is_published()
