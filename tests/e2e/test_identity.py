"""Who may use the proxy, and on which listeners."""
import base64

import pytest

from harness.namespace import own_address
from harness.wire import dial


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def knock(wire, origin, credentials=None):
    """Sends a CONNECT, and returns the reply's status."""
    with wire:
        headers = {} if credentials is None else {"Proxy-Authorization": credentials}
        wire.send_head(f"CONNECT {origin.authority} HTTP/1.1", headers)
        return wire.read_head().status


@pytest.mark.parametrize("line", ["CONNECT {} HTTP/1.1", "GET http://{}/ HTTP/1.1"])
def test_a_client_without_a_password_is_asked_for_one(eclusa, dns, origin, serve, line):
    proxy = serve([origin.rule()])

    with proxy.open() as wire:
        wire.send_head(line.format(origin.authority), {"Host": origin.authority})
        reply = wire.read_message()

    assert reply.status == 407 and reply.get("Proxy-Authenticate").startswith("Basic ")
    assert reply.get("Content-Length") and "eclusa env" in reply.explanation
    assert not dns.queries and not origin.connections
    assert "sandbox" not in eclusa.record(status=407, host="api.test", decision="deny")


@pytest.mark.parametrize("options", [(), ("--anonymous",)], ids=["usual", "anonymous"])
def test_only_the_right_name_and_password_pass(origin, serve, options):
    proxy = serve([origin.rule()], *options)
    password = proxy.password

    for credentials in [
        basic("default:wrong"), basic("default:"), basic("default"), basic(f"other:{password}"),
        basic(f":{password}"), basic(f"default:{password[:-1]}"), basic(f"default:{password}x"),
        basic(f"default:{password}\0"), basic(f"default:{password.swapcase()}"),
        f"Bearer {password}", "Basic !!!", "Basic",
    ]:
        assert knock(proxy.open(), origin, credentials) == 407, credentials
    assert knock(proxy.open(), origin, proxy.credentials) == 200
    assert knock(proxy.open(), origin, proxy.credentials.replace("Basic", "basic")) == 200


def test_each_request_on_a_plain_connection_needs_the_password(make_origin, serve):
    origin = make_origin(tls=False)
    proxy = serve([origin.rule()])

    with proxy.open() as wire:
        statuses = []
        for headers in ({}, {"Proxy-Authorization": proxy.credentials}, {}):
            wire.send_head(f"GET {origin.url}/ HTTP/1.1", {"Host": origin.authority, **headers})
            statuses.append(wire.read_message().status)

    assert statuses == [407, 200, 407]
    assert [request.headers for request in origin.requests] == [[("Host", origin.authority)]]


def test_the_password_outlasts_a_restart_and_differs_between_homes(eclusa, serve):
    first = serve([])
    first.stop()

    elsewhere = eclusa.json("env", "--home", eclusa.folder / "other")

    assert serve([]).password == first.password
    assert len(first.password) >= 22 and first.password not in elsewhere["https_proxy"]


def test_curl_gets_in_after_being_told_the_scheme(eclusa, origin, serve):
    proxy = serve([origin.rule()])

    result = proxy.tool("curl", "-sS", "--fail", "--proxy-anyauth", origin.url)

    assert result.stdout == "ok" and eclusa.record(status=407)


def test_being_asked_for_the_password_often_is_not_held_against_a_client(origin, serve):
    proxy = serve([origin.rule()])

    statuses = {(knock(proxy.open(), origin), knock(proxy.open(), origin, proxy.credentials))
                for _ in range(200)}

    assert statuses == {(407, 200)}


@pytest.mark.parametrize("anonymous", [False, True], ids=["password", "anonymous"])
@pytest.mark.parametrize("listener, client", [
    ("127.0.0.1:0", "127.0.0.1:"), ("unix:proxy.sock", "unix"),
    pytest.param("[::1]:0", "[::1]:", marks=pytest.mark.isolated),
])
def test_every_kind_of_listener_serves_the_default_sandbox(
        eclusa, origin, serve, monkeypatch, listener, client, anonymous):
    proxy = serve([origin.rule()], "--listen", listener, *["--anonymous"] * anonymous)
    monkeypatch.chdir(eclusa.folder)  # the socket's whole path may be too long to connect to
    label = listener if listener.startswith("unix:") else proxy.listeners[0]

    bare = knock(dial(label), origin)
    with dial(label) as wire:
        wire.send_head(f"CONNECT {origin.authority} HTTP/1.1",
                       {} if anonymous else {"Proxy-Authorization": proxy.credentials})
        wire.read_head()
        proxy.start_tls(wire, origin.name).send_head("GET / HTTP/1.1", {"Host": origin.authority})
        reply = wire.read_message()

    assert (bare, reply.status) == (200 if anonymous else 407, 200)
    record = eclusa.record(method="GET")
    assert record["sandbox"] == "default" and record["client"].startswith(client)


def test_anonymous_with_a_range_admits_only_that_range(origin, serve):
    proxy = serve([origin.rule()], "--anonymous=127.0.1.0/24", "--anonymous=127.0.3.7")

    statuses = [knock(dial(proxy.listeners[0], source), origin)
                for source in ("127.0.1.9", "127.0.3.7", "127.0.2.1", "127.0.0.1")]

    assert statuses == [200, 200, 407, 407]
    assert knock(dial(proxy.listeners[0], "127.0.2.1"), origin, proxy.credentials) == 200


@pytest.mark.isolated
def test_anonymous_alone_admits_only_local_clients(origin, serve):
    proxy = serve([origin.rule()], "--anonymous")

    with own_address("192.0.2.9") as outside:
        assert knock(dial(proxy.listeners[0], outside), origin) == 407
    assert knock(dial(proxy.listeners[0], "127.0.2.1"), origin) == 200


def test_an_anonymous_client_is_still_held_to_the_policy(origin, serve):
    proxy = serve([], "--anonymous")

    assert knock(proxy.open(), origin) == 403


def test_one_instance_serves_all_its_listeners(origin, serve):
    proxy = serve([origin.rule()], "--listen", "127.0.0.1:0", "--listen", "127.0.0.2:0")

    statuses = [knock(proxy.open(number), origin, proxy.credentials) for number in (0, 1)]

    assert statuses == [200, 200] and proxy.status()["listeners"] == proxy.listeners
