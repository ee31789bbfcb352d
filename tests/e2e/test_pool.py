"""Connections to origins are used again, but only where that cannot be noticed."""
import socket

import pytest

from harness.http2 import Site
from harness.origin import Handover


def send(client, origin, method="GET", body=None, headers=()):
    length = {} if body is None else {"Content-Length": len(body)}
    client.send_head(f"{method} / HTTP/1.1", {"Host": origin.authority, **length, **dict(headers)})
    client.send(body or b"")


@pytest.fixture
def handover():
    return Handover()


@pytest.fixture
def origin(make_origin, handover):
    return make_origin(handover)


@pytest.fixture
def client(origin, serve):
    return serve([origin.rule()]).inside(origin)


@pytest.fixture
def pooled(client, origin, handover):
    """The origin's end of a connection that has served one request, and is idle."""
    send(client, origin)
    server, _ = handover.take()
    server.reply()
    client.read_message()
    return server


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_clients_share_one_connection_in_turn(make_origin, serve, tls):
    origin = make_origin(tls=tls)
    proxy = serve([origin.rule()])

    replies = [proxy.get(origin.url), proxy.request("POST", origin.url, body=b"body"),
               proxy.get(origin.url, {"Connection": "close"}), proxy.get(origin.url)]

    assert [reply.body for reply in replies] == [b"ok"] * 4
    assert len(origin.connections) == 1


def test_a_busy_connection_is_not_shared(origin, handover, serve):
    proxy = serve([origin.rule()])
    slow, quick = proxy.inside(origin), proxy.inside(origin)
    send(slow, origin)
    slow_server, _ = handover.take()

    send(quick, origin)
    handover.take()[0].reply(b"quick")

    assert quick.read_message().body == b"quick"
    slow_server.reply(b"slow")
    assert slow.read_message().body == b"slow"


def test_names_on_one_address_do_not_share_a_connection(authority, dns, make_origin, serve):
    origin = make_origin(tls=authority.server_context("api.test"))
    dns.set("other.test", origin.address)
    proxy = serve([origin.rule(hosts=[f"*.test:{origin.port}"])])
    assert proxy.get(origin.url).status == 200

    reply = proxy.get(f"https://other.test:{origin.port}/")

    assert reply.refusal == (502, "upstream_tls")
    assert len(origin.requests) == 1


def test_a_plain_connection_is_not_used_for_https(make_origin, handover, serve):
    origin = make_origin(tls=False, raw=handover)
    client = serve([origin.rule()], "--anonymous").open()
    client.send_head(f"GET http://{origin.authority}/ HTTP/1.1", {"Host": origin.authority})
    plain, _ = handover.take()
    plain.read_head()
    plain.reply()
    client.read_message()

    client.send_head(f"GET https://{origin.authority}/ HTTP/1.1", {"Host": origin.authority})

    assert handover.take()[0].read(2) == b"\x16\x03"


@pytest.mark.parametrize("reply", [
    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
    "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok, and more",
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nno",
], ids=["close", "HTTP 1.0", "a long body", "two replies"])
def test_a_connection_is_dropped_after_a_last_or_overlong_reply(client, origin, handover, reply):
    send(client, origin)
    server, _ = handover.take()

    server.send(reply)
    assert client.read_message().body == b"ok"
    send(client, origin)

    assert server.read_to_close() == b""
    handover.take()[0].reply(b"fresh")
    assert client.read_message().body == b"fresh"


@pytest.mark.parametrize("act", [
    lambda server: server.reply(b"unasked"),
    lambda server: socket.socket.shutdown(server.socket, socket.SHUT_WR),
], ids=["answers again", "closes"])
def test_an_idle_connection_is_dropped_when_the_origin_stirs(client, origin, handover, pooled, act):
    act(pooled)
    assert pooled.read_to_close() == b""

    send(client, origin, "POST", b"body")
    server, request = handover.take()
    server.reply(server.read_body(request).body)

    assert client.read_message().body == b"body"


@pytest.mark.parametrize("version", [1, 2])
def test_a_connection_is_closed_once_it_has_been_idle_for_a_minute(
        eclusa, clock, make_origin, serve, version):
    def use(site, path):
        site.answer(site.client(proxy).begin("GET", path))
        eclusa.record(kind="http", path=path)  # so its connection is in the pool

    old, recent = (Site(make_origin, version, name=name) for name in ("old.test", "recent.test"))
    proxy = serve([old.rule(), recent.rule()], env=clock.environment)
    use(old, "/old")
    clock.age_worker(proxy, 45)
    use(recent, "/recent")

    clock.age_worker(proxy, 15)
    old.peers[0].wire.read_to_close()
    use(recent, "/again")
    assert len(recent.peers) == 1

    clock.age_worker(proxy, 60)
    recent.peers[0].wire.read_to_close()
    old.set_aside(old.peers[0])
    use(old, "/anew")
    assert len(old.peers) == 2 and proxy.status()["worker_restarts"] == 0


@pytest.mark.parametrize("method, ending", [("GET", "close"), ("GET", "reset"), ("HEAD", "close")])
def test_a_safe_request_is_repeated_if_the_connection_was_stale(client, origin, handover, pooled,
                                                                method, ending):
    send(client, origin, method, headers={"X-Mine": "1"})
    first = pooled.read_head()

    pooled.reset() if ending == "reset" else pooled.socket.close()
    server, second = handover.take()
    server.reply(b"")

    assert second == first
    assert client.read_head().status == 200


def test_a_repeated_request_carries_its_key_once(eclusa, origin, handover, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    client = serve([origin.rule(secret="acme")]).inside(origin)
    send(client, origin)
    with handover.take()[0] as server:
        server.reply()
        client.read_message()

        send(client, origin)
        server.read_head()

    assert handover.take()[1].all("Authorization") == ["Bearer real-key"]


@pytest.mark.parametrize("method, body, headers", [
    ("POST", b"pay", {}),
    ("POST", None, {}),
    ("PATCH", b"", {}),
    ("GET", b"a body", {}),
    ("GET", None, {"X-HTTP-Method-Override": "POST"}),
])
def test_an_unsafe_request_is_never_repeated(client, origin, pooled, method, body, headers):
    send(client, origin, method, body, headers)
    pooled.read_message()

    pooled.socket.close()

    assert client.read_message().refusal == (502, "upstream_error")
    assert len(origin.connections) == 1


def test_a_request_is_not_repeated_once_its_reply_has_begun(client, origin, pooled):
    send(client, origin)
    pooled.read_head()

    pooled.send("HTTP/1.1 2")
    pooled.socket.close()

    assert client.read_message().refusal == (502, "upstream_error")
    assert len(origin.connections) == 1


def test_a_request_is_repeated_only_once(client, origin, handover, pooled):
    send(client, origin)
    pooled.read_head()

    pooled.socket.close()
    handover.take()[0].socket.close()

    assert client.read_message().refusal == (502, "upstream_error")
    assert len(origin.connections) == 2


@pytest.mark.parametrize("change, code", [
    ({"methods": ["POST"]}, "method_not_allowed"),
    ({"addresses": ["127.0.0.2"]}, "private_address"),
])
def test_old_connections_do_not_outlive_a_change_of_policy(make_origin, serve, change, code):
    origin = make_origin()
    proxy = serve([origin.rule()])
    client = proxy.inside(origin)
    send(client, origin)
    assert client.read_message().status == 200

    proxy.reload({"allow": [origin.rule(**change)]})
    send(client, origin)

    assert client.read_message().refusal == (403, code)
    assert len(origin.requests) == 1


def test_a_pooled_connection_serves_only_rules_that_allow_its_address(dns, make_origin, serve):
    first = make_origin()
    second = make_origin(address="127.0.0.2", port=first.port)
    dns.set("api.test", first.address, second.address)
    proxy = serve([first.rule(paths=["/first"]), second.rule(paths=["/second"])])

    for path in "/first", "/second", "/first":
        proxy.get(first.url + path)

    assert [request.target for request in first.requests] == ["/first", "/first"]
    assert [request.target for request in second.requests] == ["/second"]
