"""An MQTT broker inside this process, on loopback only."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Thread

from amqtt.broker import Broker

# An external listener lets the system pick the port. amqtt's own default is 1883 on every interface.
_CONFIG = {
    "listeners": {"default": {"type": "external"}},
    "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
}
_POLL_S = 0.1
_SHUTDOWN_S = 3.0


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its URL. Clients may connect at once: they wait in the socket's backlog while it starts."""
    listener, closing = socket.create_server(("127.0.0.1", 0)), Event()
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each batch waits for a delayed ACK
    url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
    thread = Thread(target=lambda: asyncio.run(_serve(listener, closing)), name="broker", daemon=True)
    thread.start()
    try:
        yield url
    finally:
        closing.set()
        thread.join(_SHUTDOWN_S)


async def _serve(listener: socket.socket, closing: Event) -> None:
    broker = Broker(_CONFIG)
    await broker.start()
    server = await asyncio.start_server(partial(broker.stream_connected, listener_name="default"), sock=listener)
    while not closing.is_set():
        await asyncio.sleep(_POLL_S)
    server.close()
    await broker.shutdown()
