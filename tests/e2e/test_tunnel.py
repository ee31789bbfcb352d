"""A tunnel passes bytes unread, except for the name in a TLS hello."""
import random
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.origin import Handover, shout


def hello_for(name):
    """A real ClientHello, in one record."""
    context, outgoing = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_records(hello, size):
    pieces = [hello[at:at + size] for at in range(5, len(hello), size)]
    return b"".join(hello[:3] + len(piece).to_bytes(2, "big") + piece for piece in pieces)


@pytest.fixture
def tunnel(make_origin, serve):
    """Opens a tunnel. Returns the client's end and the origin's."""
    def start(name="api.test"):
        origin = make_origin(name=name, tls=False, raw=(handover := Handover()))
        return serve([origin.rule(tunnel=True)]).connect(origin.authority), handover.take()[0]

    return start


@pytest.fixture(params=[0, 1 << 20], ids=["new", "spliced"])
def used_tunnel(request, tunnel):
    """Both ends of a tunnel that has carried nothing, or enough to be spliced."""
    client, server = tunnel()
    for _ in range(request.param >> 16):
        client.send(bytes(1 << 16))
        server.read(1 << 16)
    return client, server


def test_the_server_may_speak_first(tunnel):
    client, server = tunnel()

    server.send("SSH-2.0-server\r\n")
    assert client.read_line() == "SSH-2.0-server"
    client.send("SSH-2.0-client\r\n")
    assert server.read_line() == "SSH-2.0-client"


def test_bytes_pass_unchanged_both_ways_and_are_counted(eclusa, tunnel):
    client, server = tunnel()
    up, down = b"up" + random.randbytes(8 << 20), random.randbytes(9 << 20)

    with ThreadPoolExecutor() as threads:
        threads.submit(client.send, up)
        threads.submit(server.send, down)
        arrived = threads.submit(server.read, len(up))
        unchanged = (client.read(len(down)) == down, arrived.result() == up)
    opening = eclusa.record(kind="open")
    client.socket.close()
    server.socket.close()

    assert unchanged == (True, True)
    record = eclusa.record(kind="tunnel", id=opening["id"])
    assert (record["bytes_up"], record["bytes_down"]) == (len(up), len(down))
    assert "reason" not in record


@pytest.mark.parametrize("order", [1, -1], ids=["client first", "origin first"])
def test_one_side_may_close_and_go_on_listening(used_tunnel, order):
    first, second = used_tunnel[::order]

    first.send("question")
    first.socket.shutdown(socket.SHUT_WR)
    assert second.read_to_end() == b"question"
    second.send("answer")
    assert first.read(6) == b"answer"
    second.send("and more")
    second.socket.close()

    assert first.read_to_end() == b"and more"


@pytest.mark.parametrize("order", [1, -1], ids=["by the client", "by the origin"])
def test_a_reset_is_passed_on_as_a_reset(used_tunnel, order):
    first, second = used_tunnel[::order]
    first.send("part")
    second.read(4)

    first.reset()

    with pytest.raises(ConnectionResetError):
        second.read_to_end()


def test_urgent_data_neither_stalls_nor_ends_a_tunnel(used_tunnel):
    client, server = used_tunnel

    client.send("before")
    client.socket.send(b"!", socket.MSG_OOB)
    client.send("after")
    client.socket.shutdown(socket.SHUT_WR)

    assert server.read_to_end() == b"beforeafter"


def test_tunnels_with_slow_readers_get_only_their_own_bytes(make_origin, serve):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    proxy = serve([origin.rule(tunnel=True)])
    ends = [(proxy.connect(origin.authority), handover.take()[0]) for _ in range(4)]
    bodies = [random.randbytes(12 << 20) for _ in ends]

    with ThreadPoolExecutor(len(ends)) as threads:
        for (_, server), body in zip(ends, bodies):
            threads.submit(server.send, body)
        pieces = [[client.read(1 << 16) for client, _ in ends] for _ in range(12 << 4)]

    assert [b"".join(each) == body for each, body in zip(zip(*pieces), bodies)] == [True] * 4


def test_bytes_and_an_end_may_follow_connect_without_waiting(make_origin, serve):
    origin = make_origin(tls=False, raw=shout)
    client = serve([origin.rule(tunnel=True)], "--anonymous").open()

    client.send(f"CONNECT {origin.authority} HTTP/1.1\r\n\r\n\r\nearly")
    client.socket.shutdown(socket.SHUT_WR)

    assert client.read_head().status == 200
    assert client.read_to_end() == b"\r\nEARLY"


def test_tls_through_a_tunnel_is_with_the_origin_itself(authority, origin, serve):
    proxy = serve([origin.rule(tunnel=True)])

    assert proxy.tool("curl", "-sS", "--cacert", authority.path, origin.url).stdout == "ok"


@pytest.mark.parametrize("host, hello", [
    ("api.test", hello_for("API.test")),
    ("api.test", in_records(hello_for("api.test"), 3)),
    ("127.0.0.1", hello_for(None)),
], ids=["whole", "in many records", "nameless, to an address"])
def test_a_hello_for_the_host_passes_unchanged(tunnel, host, hello):
    client, server = tunnel(host)

    for byte in hello:
        client.send(bytes([byte]))

    assert server.read(len(hello)) == hello


@pytest.mark.parametrize("host, hello", [
    ("api.test", hello_for("other.test")),
    ("api.test", in_records(hello_for("other.test"), 3)),
    ("api.test", hello_for("api.test.other.test")),
    ("api.test", hello_for("api.test-x.test").replace(b"api.test-", b"api.test\0")),
    ("api.test", b"\x15\x03\x01\x00\x02\x01\x5a" + hello_for("other.test")),
    ("api.test", hello_for(None)),
    ("127.0.0.1", hello_for("other.test")),
], ids=["whole", "in many records", "longer", "with a NUL", "after a warning", "nameless",
        "named, to an address"])
def test_a_hello_for_another_name_ends_the_tunnel_unsent(eclusa, tunnel, host, hello):
    client, server = tunnel(host)

    client.send(hello)

    assert server.read_to_close() == client.read_to_close() == b""
    assert eclusa.record(kind="tunnel", reason="host_mismatch")["decision"] == "deny"


@pytest.mark.parametrize("cut", [1, 5, 100])
def test_the_name_is_checked_though_the_hello_comes_in_parts_after_a_greeting(tunnel, cut):
    client, server = tunnel()
    hello = hello_for("other.test")

    client.send(hello[:cut])
    server.send("greeting")  # by the time this is back, the proxy has seen the first part
    client.read(8)
    client.send(hello[cut:])

    assert server.read_to_close() == b""


def test_a_hello_that_is_never_finished_is_never_sent(tunnel):
    client, server = tunnel()

    client.send(hello_for("other.test")[:-1])
    client.socket.shutdown(socket.SHUT_WR)

    assert server.read_to_close() == b""


@pytest.mark.parametrize("kind, condition, code", [
    ("deny", {"methods": ["DELETE"]}, "denied_by_rule"),
    ("deny", {"paths": ["/admin/**"]}, "denied_by_rule"),
    ("ask", {"methods": ["DELETE"], "addresses": ["127.0.0.1"]}, "approval_required"),
])
def test_a_rule_on_methods_or_paths_forces_inspection(origin, serve, kind, condition, code):
    proxy = serve({"allow": [origin.rule(tunnel=True)],
                   kind: [{"hosts": [origin.authority], **condition}]}, "--approval-timeout", "1ms")

    assert proxy.request("DELETE", f"{origin.url}/admin/users").refusal == (403, code)
    assert proxy.get(f"{origin.url}/open").body == b"ok"
    assert [request.target for request in origin.requests] == ["/open"]


def test_a_secret_forces_inspection(eclusa, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([origin.rule(tunnel=True), origin.rule(secret="acme")])

    proxy.get(origin.url)

    assert origin.requests[0].get("Authorization") == "Bearer real-key"


def test_without_a_tunnel_rule_other_protocols_are_refused(make_origin, serve):
    origin = make_origin(tls=False)
    client = serve([origin.rule()]).connect(origin.authority)

    client.send("SSH-2.0-client\r\n")

    assert client.read_message().refusal == (400, "bad_request")
    assert not origin.connections


def test_a_tunnel_that_cannot_be_opened_is_refused_at_the_connect(make_origin, serve):
    closed, private = make_origin(), make_origin(name="private.test")
    closed.close()
    proxy = serve([closed.rule(tunnel=True), {"hosts": [private.authority], "tunnel": True}])

    assert proxy.try_connect(closed.authority)[1].refusal == (502, "connect_failed")
    assert proxy.try_connect(private.authority)[1].refusal == (403, "private_address")
    assert not private.connections


def test_a_reload_closes_only_the_tunnels_that_it_no_longer_allows(make_origin, serve):
    handover = Handover()
    kept, dropped = (make_origin(name=name, tls=False, raw=handover)
                     for name in ("kept.test", "dropped.test"))
    proxy = serve([kept.rule(tunnel=True), dropped.rule(tunnel=True)])
    kept_client, kept_server = proxy.connect(kept.authority), handover.take()[0]
    dropped_client, dropped_server = proxy.connect(dropped.authority), handover.take()[0]

    proxy.reload({"allow": [kept.rule(tunnel=True)]})

    assert dropped_client.read_to_close() == dropped_server.read_to_close() == b""
    kept_client.send("still here")
    assert kept_server.read(10) == b"still here"
