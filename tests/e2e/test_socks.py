"""SOCKS5, on the same listeners and under the same policy as HTTP."""
import socket

import pytest

from harness import socks
from harness.origin import Handover, shout
from harness.wire import dial, get

pytestmark = pytest.mark.isolated

ELSEWHERE = "127.0.0.9"  # where the client believes the host to be


def logged_in(proxy):
    wire = proxy.open()
    assert socks.log_in(wire, "default", proxy.password)
    return wire


def through(proxy, host, port):
    return socks.connect(proxy.open(), "default", proxy.password, host, port)


@pytest.mark.parametrize("scheme", ["socks5h", "socks5"], ids=["by name", "by address"])
def test_curl_gets_its_key_added(eclusa, origin, serve, scheme):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([origin.rule(secret="acme")])

    result = proxy.tool("curl", "-sS", "--resolve", f"{origin.authority}:{ELSEWHERE}", "--proxy",
                        f"{scheme}://default:{proxy.password}@{proxy.listeners[0]}", origin.url)

    assert result.stdout == "ok"
    assert origin.requests[0].get("Authorization") == "Bearer real-key"
    assert eclusa.record(host="api.test", status=200, secret="acme")["sandbox"] == "default"


def test_a_unix_listener_takes_it_too(make_origin, serve, tmp_path):
    origin = make_origin(tls=False)
    proxy = serve([origin.rule()], "--listen", f"unix:{tmp_path}/proxy.sock")

    assert get(through(proxy, "api.test", origin.port), origin.authority).body == b"ok"


@pytest.mark.parametrize("options", [(), ("--anonymous",)], ids=["usual", "anonymous"])
def test_only_the_right_name_and_password_pass(eclusa, serve, options):
    proxy = serve([], *options)
    password = proxy.password

    for pair in [("default", "wrong"), ("other", password), ("", password),
                 ("default", password[:-1]), ("default", password + "x"),
                 ("default\0", password), ("default", password.swapcase()), ("d" * 255, "p" * 255)]:
        with proxy.open() as wire:
            assert not socks.log_in(wire, *pair), pair
            assert wire.read_to_close() == b""

    assert socks.log_in(proxy.open(), "default", password)
    assert "sandbox" not in eclusa.record(reason="unidentified", decision="deny")
    assert password[:-1] not in str(eclusa.audit()) + proxy.log


def test_a_request_that_follows_a_wrong_password_is_not_served(dns, origin, serve):
    wire = serve([origin.rule(tunnel=True)]).open()

    wire.send(socks.greeting(socks.PASSWORD) + socks.login("default", "wrong")
              + socks.request("api.test", origin.port))

    assert wire.read_to_close() == b"\5\2\1\1"
    assert not dns.queries and not origin.connections


@pytest.mark.parametrize("methods", [[socks.NO_PASSWORD], [socks.GSSAPI], []],
                         ids=["no password", "unknown", "none"])
def test_a_stranger_that_offers_no_password_is_turned_away(eclusa, serve, methods):
    wire = serve([]).open()

    assert socks.greet(wire, *methods) == socks.NO_METHOD
    assert wire.read_to_close() == b""
    eclusa.record(reason="unidentified")


@pytest.mark.parametrize("sign", ["anonymous", "listener", "source"])
def test_another_sign_makes_the_password_needless(eclusa, make_origin, serve, sign):
    origin = make_origin(tls=False)
    proxy = serve([origin.rule()], *(["--anonymous"] if sign == "anonymous" else []))
    made = eclusa.json("sandbox", "create", "task", "--listen", "127.0.0.1:0",
                       "--source", "127.0.0.7")
    wire = dial(made["listen"] if sign == "listener" else proxy.listeners[0],
                "127.0.0.7" if sign == "source" else "127.0.0.1")

    assert socks.greet(wire, socks.NO_PASSWORD) == socks.NO_PASSWORD
    assert socks.ask(wire, "api.test", origin.port) == socks.SUCCEEDED
    assert get(wire, origin.authority).body == b"ok"
    assert eclusa.record(path="/")["sandbox"] == ("default" if sign == "anonymous" else "task")


def test_an_empty_password_as_java_sends_counts_as_none(eclusa, serve):
    proxy = serve([])
    own = eclusa.json("sandbox", "create", "task", "--listen", "127.0.0.1:0")["listen"]

    assert socks.log_in(dial(own), "duke", "")
    assert not socks.log_in(proxy.open(), "default", "")


def test_signs_that_disagree_or_fall_short_are_refused(eclusa, serve):
    proxy = serve([])
    password = eclusa.json("sandbox", "create", "task", "--source", "127.0.0.7",
                           "--require-both")["password"]

    def at_source():
        return dial(proxy.listeners[0], "127.0.0.7")

    assert not socks.log_in(at_source(), "default", proxy.password)
    assert not socks.log_in(proxy.open(), "task", password)
    assert socks.greet(at_source(), socks.NO_PASSWORD) == socks.NO_METHOD
    assert socks.log_in(at_source(), "task", password)


def test_the_password_picks_the_profile(eclusa, origin, serve):
    proxy = serve({"profiles": {"wide": {"allow": [origin.rule()]}}})
    password = eclusa.json("sandbox", "create", "task", "--profile", "wide")["password"]

    socks.connect(proxy.open(), "task", password, "api.test", origin.port)

    assert socks.ask(logged_in(proxy), "api.test", origin.port) == socks.NOT_ALLOWED


def test_a_refusal_has_a_code_and_the_log_has_its_reason(eclusa, dns, make_origin, serve):
    private, closed = make_origin(name="private.test"), make_origin(name="closed.test")
    closed.close()
    proxy = serve({"allow": [closed.rule(tunnel=True),
                             {"hosts": [private.authority, "absent.test"], "tunnel": True}],
                   "deny": ["denied.test"]})

    for host, port, code, reason in [
        ("other.test", 443, socks.NOT_ALLOWED, "not_allowed"),
        ("denied.test", 443, socks.NOT_ALLOWED, "denied_by_rule"),
        ("private.test", private.port, socks.NOT_ALLOWED, "private_address"),
        ("absent.test", 443, socks.UNREACHABLE, "dns_failed"),
        ("closed.test", closed.port, socks.UNREACHABLE, "connect_failed"),
    ]:
        wire = logged_in(proxy)
        assert socks.ask(wire, host, port) == code, host
        assert wire.read_to_end() == b""
        assert eclusa.record(host=host, port=port, sandbox="default")["reason"] == reason
    assert not dns.asked("other.test") and not dns.asked("denied.test") and not private.connections


@pytest.mark.parametrize("host", ["API.test.", ELSEWHERE], ids=["by name", "by address"])
def test_each_request_inside_the_tls_is_judged(origin, serve, host):
    proxy = serve([origin.rule(methods=["GET"]), f"other.test:{origin.port}"])
    wire = proxy.start_tls(through(proxy, host, origin.port), "api.test")

    assert get(wire, origin.authority).body == b"ok"
    assert get(wire, origin.authority, method="DELETE").refusal == (403, "method_not_allowed")
    assert get(wire, f"other.test:{origin.port}").refusal == (403, "host_mismatch")
    assert len(origin.requests) == 1


def test_a_tunnel_lets_the_server_speak_first_and_is_counted(eclusa, make_origin, serve):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    client = through(serve([origin.rule(tunnel=True)]), "api.test", origin.port)

    with handover.take()[0] as server, client:
        server.send("SSH-2.0-server\r\n")
        assert client.read_line() == "SSH-2.0-server"
        client.send("hello\r\n")
        assert server.read_line() == "hello"

    record = eclusa.record(kind="tunnel", host="api.test")
    assert (record["bytes_up"], record["bytes_down"]) == (7, 16)


@pytest.mark.parametrize("host", ["api.test", "127.0.0.1"])
@pytest.mark.parametrize("size", [1, 1000], ids=["byte by byte", "all at once"])
def test_a_client_need_not_wait_for_the_replies(make_origin, serve, host, size):
    origin = make_origin(name=host, tls=False, raw=shout)
    proxy = serve([origin.rule(tunnel=True)])
    wire = proxy.open()
    data = (socks.greeting(socks.PASSWORD) + socks.login("default", proxy.password)
            + socks.request(host, origin.port) + b"early")

    for at in range(0, len(data), size):
        wire.send(data[at:at + size])
    wire.socket.shutdown(socket.SHUT_WR)

    assert wire.read(4) == b"\5\2\1\0"
    assert socks.read_reply(wire) == socks.SUCCEEDED
    assert wire.read_to_end() == b"EARLY"


@pytest.mark.parametrize("command", [socks.BIND, socks.UDP_ASSOCIATE], ids=["bind", "udp"])
def test_connect_is_the_only_command(eclusa, origin, serve, command):
    wire = logged_in(serve([origin.rule(tunnel=True)]))

    assert socks.ask(wire, "api.test", origin.port, command) == socks.UNSUPPORTED
    assert wire.read_to_end() == b""
    assert eclusa.record(reason="method_not_allowed")["sandbox"] == "default"
    assert not origin.connections


def test_a_malformed_request_fails_before_any_look_up(eclusa, dns, serve):
    proxy = serve([{"hosts": ["**.test:*"], "tunnel": True}])
    names = ["", "api.test\0.other.test", "api.test\r\nX: y", "api..test", "api.test:443",
             "user@api.test", "a" * 64 + ".test", "a." * 125 + "atest", "0x7f.1"]

    for data in [*(socks.request(name, 443) for name in names), socks.request("api.test", 0),
                 b"\5\1\0\2" + bytes(6), b"\4" + socks.request("api.test", 443)[1:]]:
        wire = logged_in(proxy)
        wire.send(data)
        assert socks.read_reply(wire) == socks.FAILED, data
        assert wire.read_to_close() == b""

    assert eclusa.record(reason="bad_request")["sandbox"] == "default"
    assert not dns.queries


def test_a_handshake_that_stalls_or_is_cut_anywhere_is_dropped(dns, serve):
    proxy = serve(["api.test"], "--head-timeout", "200ms")
    data = (socks.greeting(socks.PASSWORD) + socks.login("default", proxy.password)
            + socks.request("api.test", 443))
    wires = []

    for length in range(1, len(data)):
        stalled, cut = proxy.open(), proxy.open()
        stalled.send(data[:length])
        cut.send(data[:length])
        cut.socket.shutdown(socket.SHUT_WR)
        wires += [stalled, cut]

    for wire in wires:
        with wire:
            assert b"\5\2\1\0".startswith(wire.read_to_close())
    assert not dns.queries and proxy.status()["worker_restarts"] == 0


@pytest.mark.parametrize("tls", [True, False], ids=["SNI", "Host"])
@pytest.mark.parametrize("address", [ELSEWHERE, "::1"])
def test_an_address_gives_way_to_the_name_that_follows(eclusa, make_origin, serve, tls, address):
    origin = make_origin(tls=tls)
    decoy = make_origin(name="decoy.test", address=address, port=origin.port)
    proxy = serve([origin.rule(addresses=["127.0.0.0/8", "::1"])])

    wire = through(proxy, address, origin.port)
    reply = get(proxy.start_tls(wire, "api.test") if tls else wire, origin.authority)

    assert reply.body == b"ok" and not decoy.connections
    assert eclusa.record(host="api.test", status=200)["address"] == "127.0.0.1"


def test_an_allowed_hosts_address_lends_nothing_to_another_name(dns, origin, serve):
    proxy = serve([origin.rule()])

    wire = proxy.start_tls(through(proxy, origin.address, origin.port), "other.test")

    assert get(wire, f"other.test:{origin.port}").refusal == (403, "not_allowed")
    assert not origin.connections and not dns.queries


def test_a_tunnel_rule_holds_for_the_name_in_the_hello(authority, eclusa, origin, serve):
    proxy = serve([origin.rule(tunnel=True)])

    result = proxy.tool("curl", "-sS", "--resolve", f"{origin.authority}:{ELSEWHERE}", "--proxy",
                        f"socks5://default:{proxy.password}@{proxy.listeners[0]}",
                        "--cacert", authority.path, origin.url)

    assert result.stdout == "ok"
    eclusa.record(kind="tunnel", host="api.test", decision="allow")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_a_silent_client_reaches_an_address_that_has_a_tunnel_rule(make_origin, serve, address):
    origin = make_origin(name=address, address=address, tls=False,
                         raw=lambda wire: wire.send("220 ready\r\n"))

    wire = through(serve([origin.rule(tunnel=True)]), address, origin.port)

    assert wire.read_to_end() == b"220 ready\r\n"


def test_an_address_with_no_name_to_follow_is_judged_as_a_literal(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    wire = through(serve([origin.rule(tunnel=True)]), origin.address, origin.port)

    wire.send("SSH-2.0-client\r\n")

    with pytest.raises(ConnectionResetError):
        wire.read_to_end()
    assert eclusa.record(host=origin.address, port=origin.port)["reason"] == "not_allowed"
    assert not origin.connections


def test_a_pause_closes_a_tunnel_and_refuses_the_next(eclusa, make_origin, serve):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    proxy = serve([origin.rule(tunnel=True)])
    client, server = through(proxy, "api.test", origin.port), handover.take()[0]

    eclusa.run("sandbox", "pause", "--all")

    assert client.read_to_close() == server.read_to_close() == b""
    assert socks.ask(logged_in(proxy), "api.test", origin.port) == socks.NOT_ALLOWED
    assert len(origin.connections) == 1


def test_limits_hold(eclusa, make_origin, serve):
    origin = make_origin(tls=False, raw=shout)
    proxy = serve({"allow": [origin.rule(tunnel=True)], "limits": {"requests": "2/hour"}})

    codes = [socks.ask(logged_in(proxy), "api.test", origin.port) for _ in range(3)]

    assert codes == [socks.SUCCEEDED, socks.SUCCEEDED, socks.NOT_ALLOWED]
    eclusa.record(reason="rate_limited")
