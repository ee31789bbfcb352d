"""A tunnel that carries bulk is spliced, and nobody can tell."""
import os
import random
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import socks
from harness.origin import Handover
from harness.workers import stopped

pytestmark = pytest.mark.isolated

BULK, PAGE = 1 << 20, 4096
TCP_REPAIR = 19
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}

either_way = pytest.mark.parametrize("order", [1, -1], ids=["up", "down"])


@pytest.fixture
def far(make_origin):
    """An origin that hands its connections to the test."""
    origin = make_origin(tls=False, raw=(handover := Handover()))
    origin.take = lambda: handover.take()[0]
    return origin


def assert_carries_bulk(sender, receiver, size=BULK):
    body = b"up" + random.randbytes(size - 2)  # not to be taken for a TLS hello
    with ThreadPoolExecutor() as threads:
        threads.submit(sender.send, body)
        assert [receiver.read(size) == body] == [True]


def fill(sender):
    """Sends until nothing more is taken, or nearly. Returns how much was."""
    total = 0
    while select.select([], [sender.socket], [], 0.2)[1]:
        total += sender.socket.send(bytes(BULK))
    return total


@pytest.fixture(params=["unix", "socks", "websocket", "http parent", "https parent"])
def ends(request, far, make_parent, serve, tmp_path):
    """The client's and the origin's, by each way in and out."""
    rules = [far.rule(tunnel=True)]
    if request.param == "unix":
        client = serve(rules, "--listen", f"unix:{tmp_path}/s").connect(far.authority)
    elif request.param == "socks":
        proxy = serve(rules)
        client = socks.connect(proxy.open(), "default", proxy.password, far.name, far.port)
    elif request.param == "websocket":
        client = serve([far.rule(methods=["WEBSOCKET"])]).connect(far.authority)
        client.send_head("GET / HTTP/1.1", {"Host": far.authority, **UPGRADE})
    else:
        parent = make_parent(secure=request.param == "https parent")
        parent.hosts[far.name] = far.address
        client = serve(rules, "--upstream-proxy", parent.url).connect(far.authority)
    server = far.take()
    if request.param == "websocket":
        server.read_head()
        server.send_head("HTTP/1.1 101 Switching Protocols", UPGRADE)
        assert client.read_head().status == 101
    return client, server


def test_bulk_passes_both_ways_and_after_a_half_close(ends):
    client, server = ends

    assert_carries_bulk(client, server, 8 * BULK)
    assert_carries_bulk(server, client, 8 * BULK)
    client.socket.shutdown(socket.SHUT_WR)
    assert server.read_to_end() == b""


@either_way
def test_a_budget_is_kept_to_the_byte(eclusa, far, serve, order):
    budget = 3 * BULK + 7
    proxy = serve({"allow": [far.rule(tunnel=True)],
                   "limits": {"upload" if order == 1 else "download": f"{budget}B"}})
    sender, receiver = (proxy.connect(far.authority), far.take())[::order]

    assert_carries_bulk(sender, receiver, budget - 3)
    sender.send("1234")

    assert b"123".startswith(receiver.read_to_close())
    record = eclusa.record(kind="tunnel", reason="budget_spent")
    assert record["bytes_up" if order == 1 else "bytes_down"] == budget


@either_way
def test_a_stalled_tunnel_goes_on_when_its_reader_does(far, serve, order):
    proxy = serve([far.rule(tunnel=True)])
    sender, receiver = (proxy.connect(far.authority), far.take())[::order]
    assert_carries_bulk(sender, receiver)

    sent = fill(sender)
    sender.socket.shutdown(socket.SHUT_WR)

    assert_carries_bulk(receiver, sender)
    assert len(receiver.read_to_end()) == sent


@either_way
def test_a_reload_cuts_a_stalled_tunnel_and_leaves_none_of_it_for_the_next(far, serve, order):
    proxy = serve([far.rule(tunnel=True)])
    sender, receiver = (proxy.connect(far.authority), far.take())[::order]
    assert_carries_bulk(sender, receiver)
    fill(sender)

    proxy.reload({"allow": []})

    with pytest.raises(ConnectionResetError):
        receiver.read_to_end()
    proxy.reload({"allow": [far.rule(tunnel=True)]})
    assert_carries_bulk(proxy.connect(far.authority), far.take())


@either_way
def test_a_reset_that_comes_in_the_middle_of_a_splice_is_passed_on(far, serve, tmp_path, order):
    proxy = serve([far.rule(tunnel=True)])
    sender, receiver = (proxy.connect(far.authority), far.take())[::order]
    assert_carries_bulk(sender, receiver)
    (tmp_path / "piece").write_bytes(bytes(PAGE))
    sender.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    # It vanishes without a word, as in a reboot, so the first bytes to reach it bring a reset.
    receiver.socket.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)
    receiver.socket.close()
    # Pieces that lie apart, as a network's packets do, take the kernel several writes.
    with stopped(proxy.status()["workers"]), open(tmp_path / "piece", "rb") as piece:
        for _ in range(50):
            os.sendfile(sender.socket.fileno(), piece.fileno(), 0, PAGE)

    with pytest.raises(ConnectionResetError):
        sender.read_to_end()
