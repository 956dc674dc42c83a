import socket

import pytest

from edge_agent.gateway.config import Broker
from edge_agent.gateway.link import BATCH, Link
from edge_agent.gateway.outbox import Outbox


@pytest.fixture
def outbox(tmp_path):
    box = Outbox(tmp_path, 10**9)
    yield box
    box.close()


@pytest.fixture
def connect(outbox):
    links = []

    def make(port):
        links.append(Link("g", Broker("127.0.0.1", port, 60), outbox))
        return links[-1]

    yield make
    for link in links:
        link.close()


def queue(outbox, link, count):
    for _ in range(count):
        outbox.add("readings", {})
        link.notify()


def test_a_backlog_goes_out_in_order_and_the_status_is_renewed(broker, outbox, connect, until):
    shore = broker.subscribe()
    link = connect(broker.port)
    until(lambda: shore.statuses == ["online"])
    broker.stop()
    queue(outbox, link, 3 * BATCH + 1)
    broker.start()
    until(lambda: len(shore.seqs()) == 3 * BATCH + 1 and not outbox.oldest(1))
    assert shore.seqs() == list(range(1, 3 * BATCH + 2))
    assert shore.statuses[1:][-1] == "online"


def test_closing_sends_what_is_left_and_retains_stopped(broker, outbox, connect, until):
    shore = broker.subscribe()
    link = connect(broker.port)
    queue(outbox, link, 2)
    link.close()
    until(lambda: shore.statuses == ["online", "stopped"])
    assert shore.seqs() == [1, 2]
    latecomer = broker.subscribe()
    assert until(lambda: latecomer.statuses) == ["stopped"]


def test_a_refusal_is_logged_with_its_reason(broker, connect, until, caplog):
    broker.stop()
    broker.start(anonymous=False)
    connect(broker.port)
    until(lambda: "refused: Not authorized" in caplog.text)


def test_an_error_of_ours_does_not_end_the_link(broker, outbox, connect, until, monkeypatch, caplog):
    shore = broker.subscribe()
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "oldest", lambda _: 1 / 0)
        link = connect(broker.port)
        until(lambda: "division by zero" in caplog.text)
    queue(outbox, link, 1)
    assert until(shore.seqs) == [1]


def test_a_broker_that_stops_acknowledging_gets_one_batch_and_nothing_is_forgotten(outbox, connect, monkeypatch):
    monkeypatch.setattr("edge_agent.gateway.link.ANSWER_TIMEOUT_S", 2)
    for _ in range(2 * BATCH):
        outbox.add("readings", {})
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect(server.getsockname()[1])
        with server.accept()[0] as connection:
            connection.settimeout(30)
            for answer in (b"\x20\x02\x00\x00", b"\x40\x02\x00\x01"):  # CONNACK, and PUBACK for the status
                connection.recv(4096)
                connection.sendall(answer)
            heard = b"".join(iter(lambda: connection.recv(4096), b""))
    assert heard.count(b"edge/g/readings") == BATCH
    assert len(outbox.oldest(100)) == 2 * BATCH
