"""`serve --transparent --dns`: the DNS stub, and connections that the firewall has diverted."""
import ipaddress
import socket
import ssl
import struct

import pytest

from harness.dns import AAAA, NXDOMAIN, Answer, query
from harness.origin import Handover
from harness.premises import machine_fixture, premises_fixture  # noqa: F401
from harness.premises import DNS_PORT, TRANSPARENT_PORT
from harness.wire import Wire, get

pytestmark = pytest.mark.isolated

STAND_INS_MAX = 1024
MX, TXT, HTTPS, ANY = 15, 16, 65, 255
FORMAT_ERROR, NOT_IMPLEMENTED, REFUSED = 1, 4, 5
ELSEWHERE = {4: "192.0.2.7", 6: "2001:db8::7"}  # where a guest believes a host to be


class Stub:
    """eclusa's DNS stub on loopback, where no firewall is needed."""

    def __init__(self, machine, serve):
        self.server = serve(["**.test"], "--anonymous", "--dns", f"127.0.0.1:{DNS_PORT}",
                            "--transparent", f"127.0.0.1:{TRANSPARENT_PORT}")
        self.socket = machine.connect("127.0.0.1", DNS_PORT, socket.SOCK_DGRAM)

    def exchange(self, message):
        self.socket.send(message)
        return Answer(self.socket.recv(512))

    def address_of(self, name):
        return self.exchange(query(name)).address


@pytest.fixture
def stub(machine, serve):
    return Stub(machine, serve)


@pytest.fixture
def capture(premises):
    """Starts eclusa behind its firewall, with ana as a sandbox. Returns the server."""
    def start(policy, *arguments):
        proxy = premises.serve(policy, *arguments)
        premises.admit(premises.ana, "ana")
        premises.confine()
        return proxy

    return start


def is_stand_in(address):
    return ipaddress.ip_address(address) in ipaddress.ip_network("198.18.0.0/16")


def assert_reset(wire):
    with pytest.raises(ConnectionResetError):
        wire.read_to_end()
    assert not wire.unread


def test_a_guest_with_only_the_ca_is_served_and_has_no_other_way_out(dns, eclusa, premises):
    ana, outside = premises.ana, premises.outside
    allowed = premises.outside_origin(port=443)
    other = premises.outside_origin(name="other.test", port=8443)
    nameserver, quic = (outside.listen(other.address, port, socket.SOCK_DGRAM)
                        for port in (DNS_PORT, 443))
    curl = ["curl", "-sS", "--cacert", eclusa.home / "ca.pem"]
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    premises.serve([allowed.rule(secret="acme")])
    premises.admit(ana, "ana")
    outside.listen(other.address, 22)
    ana.connect(other.address, 22).close()  # the way is open

    premises.confine("--guest", ana.pin)

    assert premises.tool(ana, *curl, "https://api.test/v1").stdout == "ok"
    assert allowed.requests[0].get("Authorization") == "Bearer real-key"
    record = eclusa.record(host="api.test", path="/v1", status=200, sandbox="ana")
    assert record["client"].startswith(ana.addresses[4]) and record["address"] == allowed.address
    for target in other.url, f"https://{other.address}:{other.port}":
        assert '"not_allowed"' in premises.tool(ana, *curl, target).stdout
    assert is_stand_in(premises.look_up(ana, "data.test", other.address).address)
    with ana.connect(other.address, 443, socket.SOCK_DGRAM) as sock:
        sock.send(b"hello")
        with pytest.raises(ConnectionRefusedError):
            sock.recv(1)
    for receiver in nameserver, quic:
        receiver.setblocking(False)
        with pytest.raises(BlockingIOError):
            receiver.recv(1)
    assert not other.connections and {name for name, _ in dns.queries} == {"api.test"}


def test_the_status_and_the_log_name_the_listeners(serve):
    proxy = serve([], "--transparent", "127.0.0.1:0", "--dns", "127.0.0.1:0")

    status = proxy.status()

    assert len(status["listeners"]) == 1
    for kind in "transparent", "dns":
        (label,) = status[kind]
        assert not label.endswith(":0") and f"listening on {label} (" in proxy.log


@pytest.mark.parametrize("option", ["--transparent", "--dns"])
def test_a_unix_socket_cannot_take_diverted_traffic(eclusa, option):
    result = eclusa.run("serve", "--policy", "locked-down", option, "unix:diverted.sock", status=2)

    assert f"{option} takes an address and a port" in result.stderr


def test_each_name_gets_a_stand_in_of_its_own_and_nothing_is_forwarded(dns, stub):
    names = [f"host{number}.{zone}" for number in range(400) for zone in ("test", "invalid")]

    addresses = [stub.address_of(name) for name in names]

    assert len(set(addresses)) == len(names)
    assert all(map(is_stand_in, addresses))
    assert not any(address.endswith((".0", ".255")) for address in addresses)
    assert [stub.address_of(name) for name in names] == addresses
    assert not dns.queries


def test_an_answer_repeats_the_question_as_it_was_spelled(stub):
    question = query("aPi.TeSt", id=0xbeef)
    edns = question[:11] + b"\1" + question[12:] + struct.pack(">xHH6x", 41, 1232)

    for message in question, edns:
        answer = stub.exchange(message)
        assert (answer.id, answer.code) == (0xbeef, 0)
        assert answer.data[12:len(question)] == question[12:]
        assert answer.address == stub.address_of("api.test")


def test_a_stand_in_is_the_same_after_a_restart(machine, serve, stub):
    before = stub.address_of("api.test")
    stub.server.stop()

    assert Stub(machine, serve).address_of("api.test") == before


def test_other_kinds_of_record_are_empty(dns, stub):
    for kind in AAAA, MX, TXT, HTTPS, ANY:
        answer = stub.exchange(query("api.test", kind))
        assert (answer.code, answer.address) == (0, None)
    assert not dns.queries


def test_localhost_stays_the_guests_own(stub):
    assert stub.address_of("localhost") == stub.address_of("app.localhost") == "127.0.0.1"


def test_a_malformed_query_gets_an_error_or_nothing(stub):
    good = query("api.test")
    pointer_to_itself = good[:12] + b"\xc0\x0c" + good[-4:]

    for message, code in [
        *((good[:length], FORMAT_ERROR) for length in range(12, len(good))),
        (pointer_to_itself, FORMAT_ERROR), (good[:5] + b"\2" + good[6:] + good[12:], FORMAT_ERROR),
        (query("a" * 64 + ".test"), FORMAT_ERROR), (query("a." * 130 + "test"), FORMAT_ERROR),
        (query("api.test", flags=5 << 11), NOT_IMPLEMENTED),
        (query("a b.test"), NXDOMAIN), (query("a\0b.test"), NXDOMAIN),
        (query("a-b.test").replace(b"a-b", b"a.b"), NXDOMAIN), (query("192.0.2.7"), NXDOMAIN),
    ]:
        answer = stub.exchange(message)
        assert (answer.code, answer.address) == (code, None), message

    for ignored in b"", good[:11], query("api.test", flags=0x8180):
        stub.socket.send(ignored)
    assert stub.exchange(query("api.test", id=99)).id == 99


def test_queries_over_tcp_are_answered_in_order(machine, stub):
    names = ["one.test", "two.test", "three.test"]
    data = b"".join(len(each).to_bytes(2, "big") + each for each in map(query, names))
    wire = Wire(machine.connect("127.0.0.1", DNS_PORT))

    def next_address():
        return Answer(wire.read(int.from_bytes(wire.read(2), "big"))).address

    wire.send(data[:-5])
    addresses = [next_address(), next_address()]
    wire.send(data[-5:])
    wire.socket.shutdown(socket.SHUT_WR)

    assert [*addresses, next_address()] == [stub.address_of(name) for name in names]
    assert wire.read_to_end() == b""


def test_a_connection_that_was_not_diverted_does_not_loop(machine, serve):
    own = f"127.0.0.1:{TRANSPARENT_PORT}"
    proxy = serve([own], "--anonymous", "--transparent", own)

    reply = get(Wire(machine.connect("127.0.0.1", TRANSPARENT_PORT)), own)

    assert reply.status == 403 and proxy.status()["requests"] == 1


def test_a_guest_that_is_no_sandbox_is_refused_everything(eclusa, make_origin, premises):
    origin = make_origin(tls=False)
    premises.serve([origin.rule(tunnel=True)])
    premises.confine()
    plain, other = (Wire(premises.ana.connect(ELSEWHERE[4], origin.port)) for _ in range(2))

    other.send("SSH-2.0-client\r\n")

    assert premises.look_up(premises.ana, "api.test").code == REFUSED
    assert get(plain, origin.authority).refusal == (407, "unidentified")
    assert other.read_to_close() == b"" and not origin.connections
    assert "sandbox" not in eclusa.record(reason="unidentified")


def test_an_anonymous_range_makes_its_guests_the_default_sandbox(eclusa, make_origin, premises):
    origin = make_origin(tls=False)
    premises.serve([origin.rule()], f"--anonymous={premises.ana.addresses[4]}/32")
    premises.confine()

    assert get(premises.dial(premises.ana, "api.test", origin.port), origin.authority).body == b"ok"
    assert eclusa.record(path="/")["sandbox"] == "default"


def test_wildcard_listeners_answer_from_the_address_that_was_asked(make_origin, premises, serve):
    origin = make_origin(tls=False)
    serve([origin.rule()], "--transparent", "0.0.0.0:0", "--dns", "0.0.0.0:0", "--dns", "[::]:0")
    premises.admit(premises.ana, "ana")
    premises.confine()

    addresses = {premises.look_up(premises.ana, "api.test", server).address
                 for server in [*ELSEWHERE.values(), *premises.bridge.addresses.values()]}

    (address,) = addresses
    assert get(Wire(premises.ana.connect(address, origin.port)), origin.authority).body == b"ok"


def test_a_stand_in_is_its_name_whatever_is_spoken_and_whichever_worker_answered(
        capture, dns, eclusa, make_origin, premises):
    origin = make_origin(name="git.test", port=22, tls=False, raw=(handover := Handover()))
    names = [f"git{number}.test" for number in range(12)]
    for name in names:
        dns.set(name, origin.address)
    capture([origin.rule(hosts=["*.test:22"], tunnel=True)], "--workers", "3")

    for name in names:
        with premises.dial(premises.ana, name, 22) as client, handover.take()[0] as server:
            server.send("SSH-2.0-server\r\n")
            assert client.read_line() == "SSH-2.0-server"
            client.send("SSH-2.0-client\r\n")
            assert server.read_line() == "SSH-2.0-client"

    for name in names:
        assert eclusa.record(kind="tunnel", host=name, port=22)["sandbox"] == "ana"


@pytest.mark.parametrize("version", [4, 6])
def test_any_other_address_gives_way_to_the_sni_or_host(capture, make_origin, premises, version):
    secure, plain = make_origin(port=443), make_origin(name="plain.test", port=80, tls=False)
    proxy = capture([secure.rule(), plain.rule()])

    tls, clear = (Wire(premises.ana.connect(ELSEWHERE[version], port)) for port in (443, 80))

    assert get(proxy.start_tls(tls, "api.test"), "api.test").body == b"ok"
    assert get(clear, "plain.test").body == b"ok"


def test_a_client_of_the_web_gets_its_refusal_as_a_reply(capture, dns, eclusa, origin, premises):
    proxy = capture([origin.rule(methods=["GET"])])

    def dial(name, port):
        return premises.dial(premises.ana, name, port)

    secure = get(proxy.start_tls(dial("other.test", 443), "other.test"), "other.test", "/a")
    plain = get(dial("other.test", 8080), "other.test:8080", "/b")
    method = get(proxy.start_tls(dial("api.test", origin.port), "api.test"), origin.authority,
                 method="DELETE")

    assert secure.refusal == plain.refusal == (403, "not_allowed")
    assert method.refusal == (403, "method_not_allowed")
    assert "GET https://other.test/a is refused" in secure.explanation
    assert eclusa.record(host="other.test", path="/a")["sandbox"] == "ana"
    assert not dns.queries and not origin.connections


@pytest.mark.parametrize("name", ["other.test", "api.test"], ids=["no rule", "no tunnel"])
def test_any_other_client_is_reset(capture, eclusa, make_origin, premises, name):
    origin = make_origin(port=22, tls=False)
    capture([origin.rule()])
    wire = premises.dial(premises.ana, name, 22)

    wire.send("SSH-2.0-client\r\n")

    assert_reset(wire)
    assert eclusa.record(host=name, port=22, decision="deny")["reason"] == "not_allowed"
    assert not origin.connections


def test_a_refused_client_that_waits_for_a_greeting_is_reset(capture, eclusa, premises):
    capture([], "--head-timeout", "200ms")

    assert_reset(premises.dial(premises.ana, "mail.test", 25))
    assert eclusa.record(host="mail.test", port=25)["reason"] == "not_allowed"


def test_a_refused_client_that_makes_no_request_is_recorded(capture, eclusa, premises):
    proxy = capture([])

    premises.dial(premises.ana, "leaving.test", 25).socket.close()
    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.start_tls(premises.dial(premises.ana, "distrustful.test", 443), "distrustful.test",
                        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    for name in "leaving.test", "distrustful.test":
        assert eclusa.record(host=name, decision="deny")["reason"] == "not_allowed"


def test_a_stand_in_cannot_front_for_another_name(capture, eclusa, make_origin, premises):
    origin = make_origin(port=443)
    proxy = capture([origin.rule(hosts=["api.test", "other.test"])])

    with pytest.raises((ssl.SSLError, ConnectionError)):
        proxy.start_tls(premises.dial(premises.ana, "api.test", 443), "other.test")
    eclusa.record(host="api.test", reason="host_mismatch")
    reply = get(premises.dial(premises.ana, "api.test", 80), "other.test")

    assert reply.refusal == (403, "host_mismatch")
    assert not origin.connections


def test_a_literal_address_needs_a_rule_of_its_own(capture, eclusa, premises):
    named = premises.outside_origin(tls=False, raw=lambda wire: wire.send("named\r\n"))
    literal = premises.outside_origin(name=named.address, tls=False,
                                      raw=lambda wire: wire.send("literal\r\n"))
    capture([named.rule(tunnel=True), literal.rule(tunnel=True)])

    refused, passed = (Wire(premises.ana.connect(each.address, each.port))
                       for each in (named, literal))
    refused.send(b"\0\1\2")

    assert_reset(refused)
    assert passed.read_to_end() == b"literal\r\n"
    assert eclusa.record(host=named.address, port=named.port)["reason"] == "not_allowed"


def test_the_hosts_own_services_are_out_of_reach(capture, make_origin, premises):
    service = make_origin(name="host.test", address=premises.gateway, port=80, tls=False)
    capture(["**"])

    by_name, by_address = (get(Wire(premises.ana.connect(premises.gateway, 80)), host)
                           for host in ("host.test", premises.gateway))

    assert by_name.refusal == (403, "private_address")
    assert by_address.refusal == (403, "not_allowed")
    assert not service.connections


def test_a_flood_of_names_costs_other_sandboxes_none(capture, eclusa, make_origin, premises):
    origin = make_origin(tls=False, raw=lambda wire: wire.send(wire.read(2)))
    ana, bo = premises.ana, premises.bo
    capture([origin.rule(tunnel=True)])
    premises.admit(bo, "bo")
    (address,) = {premises.look_up(guest, "api.test").address for guest in (ana, bo)}

    with ana.connect(premises.gateway, DNS_PORT, socket.SOCK_DGRAM) as sock:
        for number in range(STAND_INS_MAX):
            sock.send(query(f"flood{number}.test"))
            sock.recv(512)
    forgotten, kept = (Wire(guest.connect(address, origin.port)) for guest in (ana, bo))
    forgotten.send(b"\0\1")
    kept.send(b"\0\1")

    assert kept.read_to_end() == b"\0\1"
    assert_reset(forgotten)
    assert eclusa.record(sandbox="ana", decision="deny")["host"] == address


def test_a_name_that_is_asked_for_again_outlasts_older_ones(capture, make_origin, premises):
    """Or an address could be forgotten between its answer and the connection to it."""
    origin = make_origin(tls=False, raw=lambda wire: wire.send(wire.read(2)))
    capture([origin.rule(tunnel=True)])
    others = [f"host{number}.test" for number in range(STAND_INS_MAX)]

    with premises.ana.connect(premises.gateway, DNS_PORT, socket.SOCK_DGRAM) as sock:
        for name in ["api.test", *others[:-1], "api.test", others[-1]]:
            sock.send(query(name))
            answer = Answer(sock.recv(512))
            if name == "api.test":
                address = answer.address
    wire = Wire(premises.ana.connect(address, origin.port))
    wire.send(b"\0\1")

    assert wire.read_to_close() == b"\0\1"


def test_pause_and_removal_reach_captured_connections(capture, eclusa, make_origin, premises):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    ana = premises.ana
    capture([origin.rule(tunnel=True), "web.test"])
    client, server = premises.dial(ana, "api.test", origin.port), handover.take()[0]

    eclusa.run("sandbox", "pause", "ana")
    assert client.read_to_close() == server.read_to_close() == b""
    assert get(premises.dial(ana, "web.test", 80), "web.test").refusal == (403, "sandbox_paused")

    eclusa.run("sandbox", "rm", "ana")
    assert premises.look_up(ana, "api.test").code == REFUSED
