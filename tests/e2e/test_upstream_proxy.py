"""`--upstream-proxy`: everything goes through the company's proxy, or is refused."""
import json
import os
import socket
import ssl

import pytest

from harness import socks
from harness.origin import Handover
from harness.parent import NAME, SOURCE, squid
from harness.run import host_fixture  # noqa: F401
from harness.sandbox import Guest
from harness.wait import wait_for
from harness.wire import basic

pytestmark = pytest.mark.isolated

USER, PASSWORD = "ana", "corporate-canary"
LOGIN = basic(USER, PASSWORD)
RESOLVES, FORWARDS, EXCEPT = (f"--upstream-proxy-{each}"
                              for each in ("resolves", "forwards", "except"))
PUBLIC = "11.0.0.1"  # only ever an answer of the stub DNS; nothing dials it
UPGRADE = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

either_scheme = pytest.mark.parametrize("parent", ["http", "https"], indirect=True)


@pytest.fixture
def parent(request, make_parent):
    mock = make_parent(secure=getattr(request, "param", "http") == "https")
    mock.hosts["api.test"] = "127.0.0.1"
    return mock


@pytest.fixture
def behind(serve, parent):
    return lambda policy, *arguments: serve(policy, "--upstream-proxy", parent.url, *arguments)


def store_password(eclusa, password=PASSWORD, host=NAME):
    return eclusa.set_secret("upstream-proxy", password, "--host", host, "--basic", USER)


def echo_source(wire, request):
    wire.reply(wire.socket.getpeername()[0].encode() + wire.read_body(request).body)


def greet_and_echo(wire):
    wire.send("hello")
    wire.send(wire.read_to_end())


def assert_no_password_in(*things):
    for thing in things:
        assert PASSWORD not in str(thing) and LOGIN.split()[1] not in str(thing)


# Every kind of traffic


@either_scheme
def test_https_and_http_go_through_it_to_the_vetted_address(eclusa, behind, parent, make_origin):
    secure, plain = make_origin(echo_source), make_origin(echo_source, tls=False)
    eclusa.set_secret("acme", "real-key", "--host", secure.name)
    proxy = behind([secure.rule(secret="acme"), plain.rule()])
    body = os.urandom(3 << 20)

    for origin in secure, plain, secure, plain:
        assert proxy.request("POST", origin.url, body=body).body == SOURCE.encode() + body

    assert parent.asked == [f"CONNECT 127.0.0.1:{each.port}" for each in (secure, plain)]
    assert secure.requests[0].get("Authorization") == "Bearer real-key"
    proxy.stop()
    assert [(record["address"], record["upstream_proxy"]) for record in eclusa.audit()
            if record["kind"] == "http"] == [("127.0.0.1", parent.url)] * 4


@either_scheme
def test_tunnels_and_socks_go_through_it_and_can_half_close(behind, parent, make_origin):
    origin = make_origin(tls=False, raw=greet_and_echo)
    proxy = behind([origin.rule(tunnel=True)])
    data = b"data" + os.urandom(1 << 20)

    for wire in (proxy.connect(origin.authority),
                 socks.connect(proxy.open(), "default", proxy.password, origin.name, origin.port)):
        with wire:
            assert wire.read(5) == b"hello"
            wire.send(data)
            wire.socket.shutdown(socket.SHUT_WR)
            assert wire.read_to_end() == data

    assert len(parent.asked) == len(origin.connections) == 2


@either_scheme
def test_bytes_right_behind_its_yes_are_the_origins(behind, parent, origin):
    parent.answer = lambda wire, _: not wire.send(
        "HTTP/1.1 100 Wait\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhello")

    with behind([origin.rule(tunnel=True)]).connect(origin.authority) as wire:
        assert wire.read_to_end() == b"hello"


@pytest.mark.parametrize("parent", ["https"], indirect=True)
def test_a_cut_reply_does_not_look_whole_through_two_layers_of_tls(behind, parent, make_origin):
    origin = make_origin(lambda wire, _: bool(wire.send("HTTP/1.1 200 OK\r\n\r\nall of it?")))
    proxy = behind([origin.rule()])
    proxy.trust.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF

    with proxy.inside(origin) as wire:
        wire.socket.suppress_ragged_eofs = False
        wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        assert wire.read_head().status == 200 and wire.read(10) == b"all of it?"
        with pytest.raises((ConnectionResetError, ssl.SSLError)):
            wire.read_to_end()


@pytest.mark.parametrize("tls", [True, False])
def test_a_websocket_gets_a_connect_even_where_http_is_forwarded(behind, parent, make_origin, tls):
    origin = make_origin(handover := Handover(), tls=tls)

    with behind([origin.authority], RESOLVES).inside(origin) as client:
        client.send(f"GET / HTTP/1.1\r\nHost: {origin.authority}\r\n{UPGRADE}")
        with handover.take()[0] as server:
            server.send(f"HTTP/1.1 101 Switching Protocols\r\n{UPGRADE}down")
            assert (client.read_head().status, client.read(4)) == (101, b"down")
            client.send("up")
            assert server.read(2) == b"up"

    assert parent.asked == [f"CONNECT {origin.authority}"]


def test_a_runs_captured_traffic_goes_through_it_and_its_host_ports_do_not(host, parent,
                                                                           make_origin):
    origin, local = make_origin(echo_source), make_origin(echo_source, tls=False)
    parent.login = LOGIN
    store_password(host)
    host.write_policy([origin.authority])

    result = host.sealed(f"curl -sS {origin.url} http://localhost:{local.port}; echo; env",
                         "--upstream-proxy", parent.url, RESOLVES, "--host-port", local.port,
                         env={"NOTE": f"it is {PASSWORD}"})

    assert result.stdout.startswith(f"{SOURCE}127.0.0.1\n")
    assert parent.asked == [f"CONNECT {origin.authority}"]
    assert_no_password_in(result)


@pytest.mark.parametrize("manner", [[], [RESOLVES]], ids=["by address", "by name"])
@pytest.mark.parametrize("tls", [False, True])
def test_it_hears_of_a_held_request_only_once_that_is_approved(eclusa, behind, parent, make_origin,
                                                               manner, tls):
    origin = make_origin(echo_source, tls=tls)
    proxy = behind({"ask": [origin.authority if manner else origin.rule()]}, *manner)
    with Guest.of(proxy, "default").begin(origin) as wire:
        shown, = wait_for(lambda: eclusa.json("approval", "ls")["approvals"])
        assert not parent.connections

        eclusa.run("approval", "allow", shown["id"])

        assert wire.read_message().body == SOURCE.encode()
    assert len(parent.asked) == 1


# Addresses and names


def test_a_refused_address_is_never_asked_for(behind, parent, origin):
    assert behind([origin.authority]).get(origin.url).refusal == (403, "private_address")
    assert not parent.connections


@pytest.mark.parametrize("failure", ["refused", "closed", "silent"])
def test_the_next_vetted_address_is_tried(eclusa, dns, behind, parent, origin, failure):
    def fail_the_first(wire, request):
        if request.target.startswith("127.0.0.2:") and failure != "refused":
            return failure == "closed" or wire.read_to_close() == b""

    parent.answer = fail_the_first
    dns.set(origin.name, "127.0.0.2", "127.0.1.1", "127.0.0.1")

    assert behind([origin.rule(addresses=["127.0.0.0/24"])]).get(origin.url).status == 200

    assert parent.asked == [f"CONNECT 127.0.0.{last}:{origin.port}" for last in (2, 1)]
    assert eclusa.record(status=200)["address"] == "127.0.0.1"


@pytest.mark.parametrize("exception", ["api.test", "*.test", "127.0.0.2", "127.0.0.2/31"])
def test_an_exception_is_reached_directly(eclusa, behind, make_origin, exception):
    near = make_origin(echo_source, address="127.0.0.2")
    far = make_origin(echo_source, name="far.example")
    proxy = behind([near.rule(), far.rule()], EXCEPT, exception)

    assert proxy.get(near.url).body != SOURCE.encode()
    assert proxy.get(far.url).body == SOURCE.encode()
    assert "upstream_proxy" not in eclusa.record(host=near.name)


def test_when_it_resolves_no_name_is_looked_up_and_no_address_recorded(eclusa, dns, behind, parent,
                                                                       make_origin):
    secure, plain = make_origin(), make_origin(tls=False)
    proxy = behind([secure.authority, plain.authority, "127.0.0.1:9"], RESOLVES)

    assert proxy.get(secure.url).status == proxy.get(f"{plain.url}/a?b").status == 200
    proxy.reload({"allow": ["**:*"]})
    assert proxy.get(secure.url).status == 200
    assert proxy.get(f"http://127.0.0.1:{plain.port}/").status == 403
    assert proxy.get(f"http://localhost:{plain.port}/").refusal == (403, "private_address")

    assert parent.asked == [f"CONNECT {secure.authority}", f"GET {plain.url}/a?b"]
    assert not dns.asked(secure.name)
    for origin in secure, plain:
        record = eclusa.record(port=origin.port, status=200)
        assert "address" not in record and record["upstream_proxy"] == parent.url


def test_when_it_forwards_names_are_still_vetted(eclusa, dns, behind, parent, make_origin):
    origin, inner = make_origin(tls=False), make_origin(tls=False, name="inner.test")
    dns.set(origin.name, PUBLIC)
    proxy = behind(["*.test:*"], FORWARDS)

    assert proxy.request("PUT", f"{origin.url}/a", body=b"data").status == 200
    assert proxy.get(inner.url).refusal == (403, "private_address")

    assert parent.asked == [f"PUT {origin.url}/a"]
    assert "address" not in eclusa.record(status=200)


def test_a_rule_on_addresses_is_refused_where_it_could_not_hold(eclusa, behind, parent):
    excepted = {"hosts": ["git.corp.test", "*.a.corp.test"], "addresses": ["10.0.0.0/8"]}
    proxy = behind([excepted], RESOLVES, EXCEPT, "**.corp.test", EXCEPT, "*.test")
    digest = proxy.status()["policy"]["digest"]

    for policy in ({"allow": [{**excepted, "hosts": ["git.corp.test", "git.example"]}]},
                   {"allow": [{**excepted, "hosts": ["**.test"]}]},
                   {"ask": [{**excepted, "hosts": ["a.example"]}]},
                   {"profiles": {"other": {"deny": ["192.0.2.0/24"]}}}):
        eclusa.write_policy(policy)
        assert "egress.yaml:1: this rule depends on" in eclusa.run("reload", status=2).stderr

    assert proxy.status()["policy"]["digest"] == digest
    assert FORWARDS in eclusa.run("serve", "--listen", "127.0.0.1:0", "--upstream-proxy",
                                  parent.url, FORWARDS, "--policy", eclusa.policy_file,
                                  status=2).stderr


# Failures


def test_nothing_goes_direct_when_it_is_down(eclusa, dns, behind, parent, make_origin):
    secure, plain, raw = make_origin(), make_origin(tls=False), make_origin(tls=False)
    dns.set(NAME, parent.address, ttl=0)
    proxy = behind([secure.rule(), plain.rule(), raw.rule(tunnel=True)])
    parent.close()

    for reply in proxy.get(secure.url), proxy.get(plain.url), proxy.try_connect(raw.authority)[1]:
        assert reply.refusal == (502, "upstream_proxy_failed")
        assert "cannot be reached" in reply.explanation
    del dns.addresses[NAME]
    assert "did not resolve" in proxy.get(secure.url).explanation

    assert not (secure.connections or plain.connections or raw.connections)
    record = eclusa.record(port=plain.port)
    assert "address" not in record and record["upstream_proxy"] == parent.url


@pytest.mark.parametrize("parent", ["https"], indirect=True)
def test_a_proxy_that_is_not_verified_is_sent_nothing(eclusa, authority, behind, parent, origin):
    store_password(eclusa)
    proxy = behind([origin.rule()])

    for context in (authority.server_context("other.test"),
                    authority.server_context(NAME, expired=True)):
        parent.context = context
        reply = proxy.get(origin.url)
        assert reply.refusal == (502, "upstream_proxy_failed") and "verified" in reply.explanation

    assert not parent.requests and not origin.connections


@either_scheme
def test_the_origin_is_still_verified(authority, behind, make_origin):
    origin = make_origin(tls=authority.server_context(NAME))

    assert behind([origin.rule()]).get(origin.url).refusal == (502, "upstream_tls")


def test_its_refusals_are_explained_and_never_quoted(eclusa, behind, parent, origin):
    store_password(eclusa)
    proxy = behind([origin.rule()], "--connect-timeout", "500ms")

    for answer, refusal in (
        (lambda *both: parent.refuse(*both, 403), (502, "upstream_proxy_refused")),
        (lambda *both: parent.refuse(*both, 302), (502, "upstream_proxy_refused")),
        (lambda *both: parent.refuse(*both, 407), (502, "upstream_proxy_password")),
        (lambda *both: parent.refuse(*both, 503), (502, "connect_failed")),
        (lambda wire, _: not wire.send(f"{LOGIN}\r\n"), (502, "upstream_proxy_failed")),
        (lambda *_: True, (502, "upstream_proxy_failed")),
        (lambda wire, _: wire.read_to_close() == b"", (504, "timeout")),
    ):
        parent.answer = answer
        reply = proxy.get(origin.url)
        assert reply.refusal == refusal and "upstream proxy" in reply.explanation
        assert_no_password_in(reply)

    proxy.stop()
    assert not origin.connections
    assert_no_password_in(proxy.log, eclusa.audit())


def test_a_forwarded_error_page_cannot_show_the_password(eclusa, behind, parent):
    parent.answer = lambda *both: parent.refuse(*both, 429, {"Retry-After": "7"})
    proxy = behind(["api.test"], RESOLVES)
    assert b"GET http://api.test/" in proxy.get("http://api.test/").body

    store_password(eclusa)
    reply = proxy.get("http://api.test/")

    assert (reply.status, reply.get("Retry-After"), reply.body) == (429, "7", b"")
    assert_no_password_in(reply)


def test_it_cannot_be_eclusa_itself(serve, origin):
    proxy = serve([origin.rule()], "--listen", "127.0.0.1:3128", "--anonymous",
                  "--upstream-proxy", "http://127.0.0.1:3128")

    assert "own listeners" in proxy.get(origin.url).explanation


# The password


def test_a_new_password_reaches_a_running_instance(eclusa, dns, behind, parent, origin):
    parent.login = LOGIN
    dns.set(origin.name, "127.0.0.1", "127.0.0.2")
    proxy = behind([origin.rule(addresses=["127.0.0.0/24"], tunnel=True)], "--workers", "2")

    def connect():
        wire, reply = proxy.try_connect(origin.authority)
        wire.socket.close()
        return reply

    assert "none is stored" in connect().explanation
    assert "no rule" not in store_password(eclusa, "outdated").stderr
    assert "did not accept" in connect().explanation
    assert len(parent.requests) == 2  # not once for each address
    eclusa.set_secret("upstream-proxy", PASSWORD)
    assert connect().status == 200
    eclusa.run("secret", "rm", "upstream-proxy")
    assert "none is stored" in connect().explanation


def test_the_password_goes_to_its_own_proxy_alone(eclusa, behind, parent, make_origin):
    origin = make_origin(tls=False)
    store_password(eclusa, host="other.test")
    proxy = behind([origin.authority], RESOLVES)
    assert proxy.get(origin.url).status == 200
    assert "another host" in proxy.status()["warnings"][0]

    store_password(eclusa)
    parent.login = LOGIN
    # A declined WebSocket leaves an idle connection that leads all the way to the origin.
    assert proxy.get(origin.url, {"Connection": "Upgrade", "Upgrade": "websocket"}).status == 200
    assert proxy.get(origin.url).status == 200

    assert [request.method for request in parent.requests] == ["GET", "CONNECT", "GET"]
    assert_no_password_in(origin.requests)


def test_no_rule_and_no_sandbox_can_have_the_password(eclusa, behind):
    store_password(eclusa)
    proxy = behind([])
    eclusa.run("sandbox", "create", "guest")
    eclusa.write_policy({"allow": [{"host": NAME, "secret": "upstream-proxy"}]})

    assert "no rule can grant" in eclusa.run("reload", status=2).stderr
    for options in ["--env", "KEY"], ["--sandbox", "guest"], ["--header", "X-Key: {}"]:
        result = eclusa.run("secret", "set", "upstream-proxy", *options, input="x", status=2)
        assert "--basic USER" in result.stderr
    assert eclusa.json("secret", "ls")[0]["placeholder"] not in eclusa.run("env").stdout
    assert proxy.status()["secrets"] == []


# Settings


@pytest.mark.parametrize("arguments, advice", [
    (["--upstream-proxy", f"http://{USER}:{PASSWORD}@{NAME}:3128"], "secret set upstream-proxy"),
    (["--upstream-proxy", f"{USER}:{PASSWORD}/@{NAME}"], "secret set upstream-proxy"),
    (["--upstream-proxy", f"http://{USER}:{PASSWORD}"], "http://HOST:PORT"),
    (["--upstream-proxy", f"socks5://{NAME}:1080"], "http://HOST:PORT"),
    (["--upstream-proxy", f"http://{NAME}/proxy.pac"], "http://HOST:PORT"),
    ([EXCEPT, "a.test,b.test"], "once for each"),
    ([EXCEPT, "a.test:443"], "every port"),
    ([EXCEPT, ".corp.test"], "**.corp.test"),
    ([EXCEPT, "a.test"], "needs --upstream-proxy"),
    ([RESOLVES], "needs --upstream-proxy"),
])
def test_a_bad_setting_is_refused_with_advice(eclusa, arguments, advice):
    errors = eclusa.run("serve", "--listen", "127.0.0.1:0", *arguments, status=2).stderr

    assert advice in errors
    assert_no_password_in(errors)


def test_the_config_file_sets_it_and_status_shows_it(eclusa, serve, parent):
    exceptions = ["**.corp.test", "10.0.0.0/8", "fd00::/8"]
    config = eclusa.folder / "eclusa.yaml"
    config.write_text(json.dumps({"upstream-proxy": f"{parent.url}/", RESOLVES[2:]: True,
                                  EXCEPT[2:]: exceptions}))
    store_password(eclusa)

    assert serve([], "--config", config).status()["upstream_proxy"] == {
        "url": parent.url, "resolves": True, "forwards": True, "except": exceptions,
        "password_version": 1}
    assert f"{parent.url}, by name, with the stored password" in eclusa.run("status").stdout


# Squid


@pytest.fixture(scope="module")
def squid_urls(tmp_path_factory, authority):
    with squid(tmp_path_factory.mktemp("squid"), authority, USER, PASSWORD) as urls:
        yield urls


@pytest.fixture(params=["http", "https"])
def behind_squid(request, eclusa, dns, serve, squid_urls):
    dns.set(NAME, "127.0.0.1")
    store_password(eclusa)
    url = squid_urls[request.param]
    return lambda policy, *arguments: serve(policy, "--upstream-proxy", url, *arguments)


def test_squid_by_address(eclusa, behind_squid, make_origin):
    secure, plain = make_origin(echo_source, port=443), make_origin(tls=False, port=80)
    proxy = behind_squid([secure.rule(), plain.rule()])
    body = os.urandom(3 << 20)

    store_password(eclusa, "outdated")
    assert proxy.get(secure.url).refusal == (502, "upstream_proxy_password")
    store_password(eclusa)
    assert proxy.request("POST", secure.url, body=body).body == SOURCE.encode() + body
    reply = proxy.get(plain.url)

    assert reply.refusal == (502, "upstream_proxy_refused") and FORWARDS in reply.explanation
    assert not plain.connections


def test_squid_by_name(eclusa, dns, behind_squid, make_origin):
    secure, plain = make_origin(echo_source, port=443), make_origin(echo_source, tls=False, port=80)
    proxy = behind_squid(["api.test", "api.test:81"], RESOLVES)
    body = os.urandom(1 << 20)

    for url in "https://api.test/", "http://api.test/", "http://api.test/again":
        assert proxy.request("POST", url, body=body).body == SOURCE.encode() + body
    closed = proxy.get("http://api.test:81/")
    store_password(eclusa, "outdated")

    assert closed.refusal == (502, "connect_failed")
    assert proxy.get("http://api.test/").refusal == (502, "upstream_proxy_password")
    assert plain.requests[0].get("Host") == "api.test" and not dns.asked("api.test")
    assert_no_password_in(closed, plain.requests, secure.requests)
