"""A WebSocket is judged and given its secret on the handshake, and then passes unread."""
import pytest

from harness.http2 import Site
from harness.origin import Handover

UPGRADE = {"Connection": "Upgrade", "Upgrade": "WebSocket"}
SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"


@pytest.fixture
def handshake(eclusa, make_origin, serve):
    """Returns the proxy, the client's end, the origin's end and the request that it got."""
    origin = make_origin(handover := Handover())
    eclusa.set_secret("acme", "real-key", "--host", origin.name)
    proxy = serve([origin.rule(methods=["WEBSOCKET"], secret="acme")])
    client = proxy.inside(origin)
    client.send(f"GET / HTTP/1.1\r\nHost: {origin.authority}\r\nUpgrade: websocket\r\n\r\nearly")
    return proxy, client, *handover.take()


def test_frames_pass_both_ways_from_right_behind_the_handshake(eclusa, handshake):
    _, client, server, request = handshake

    server.send(SWITCH % "websocket" + "first")

    assert request.get("Authorization") == "Bearer real-key"
    assert (request.get("Connection"), request.get("Upgrade")) == ("Upgrade", "websocket")
    assert client.read_head().status == 101
    assert (client.read(5), server.read(5)) == (b"first", b"early")
    client.send("later")
    assert server.read(5) == b"later"
    server.socket.close()
    assert client.read_to_close() == b""
    client.socket.close()
    assert eclusa.record(kind="http", status=101)["bytes_up"] == 10


def test_nothing_passes_unread_when_the_origin_declines(handshake):
    _, client, server, _ = handshake

    server.reply(b"no", "426 Upgrade Required", {"Connection": "close"})

    assert client.read_message().status == 426
    assert server.read_to_close() == b""


def test_a_switch_to_another_protocol_is_refused(handshake):
    _, client, server, _ = handshake

    server.send(SWITCH % "h2c")

    assert client.read_message().refusal == (502, "upstream_error")


def test_a_change_of_policy_closes_it(handshake):
    proxy, client, server, _ = handshake
    server.send(SWITCH % "websocket")
    assert client.read_head().status == 101

    proxy.reload({})

    assert client.read_to_close() == b""


def test_a_handshake_does_not_pass_as_a_get(origin, serve):
    proxy = serve([origin.rule(methods=["GET"])])

    assert proxy.get(origin.url, UPGRADE).refusal == (403, "method_not_allowed")
    assert not origin.requests


def test_a_request_cannot_pass_by_calling_its_method_websocket(origin, serve):
    proxy = serve([origin.rule(methods=["WEBSOCKET"])])

    assert proxy.request("WEBSOCKET", origin.url, body=b"data").refusal == (400, "bad_request")
    assert not origin.requests


def test_a_client_without_tls_hears_that_the_origin_has_vanished(make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()])
    client = proxy.open()
    client.send_head(f"GET {origin.url}/ HTTP/1.1", {
        "Host": origin.authority, "Proxy-Authorization": proxy.credentials, **UPGRADE})
    server, _ = handover.take()
    server.send(SWITCH % "websocket")
    assert client.read_head().status == 101

    server.socket.close()

    with pytest.raises(ConnectionResetError):
        client.read_to_end()


def test_an_origin_that_prefers_http2_gets_the_handshake_in_http1(eclusa, make_origin, serve):
    site = Site(make_origin)
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([site.rule(secret="acme")])
    client = site.client(proxy, 1)
    assert site.answer(client.begin()).line == "GET / HTTP/2"

    client.begin("GET", "/", UPGRADE)
    server = site.accept()
    server.wire.send(SWITCH % "websocket" + "first")

    assert server.request.line == "GET / HTTP/1.1"
    assert server.request.get("Authorization") == "Bearer real-key"
    assert (client.read_head().status, client.read(5)) == (101, b"first")
    client.wire.send("later")
    assert server.read(5) == b"later"
    assert site.answer(site.client(proxy).begin()).line == "GET / HTTP/2"
    assert len(site.peers) == 2


def test_any_other_upgrade_is_refused_but_an_offer_of_h2c_or_tls_is_dropped(eclusa, origin, serve):
    proxy = serve([origin.rule()])

    for protocol in "SPDY/3.1", "tcp", "h2c, tcp", "websocket2":
        reply = proxy.get(origin.url, {"Connection": "Upgrade", "Upgrade": protocol})
        assert reply.refusal == (400, "bad_request") and "tunnel: true" in reply.explanation
    assert not origin.requests and eclusa.record(reason="bad_request")
    for protocol in "h2c", "TLS/1.2":
        assert proxy.get(origin.url, {"Connection": "Upgrade", "Upgrade": protocol}).status == 200
        assert origin.requests.pop().headers == [("Host", origin.authority)]
