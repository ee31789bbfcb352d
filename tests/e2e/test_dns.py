"""Which names are looked up, how often, and which of their addresses are dialled."""
import contextlib
import socket
import threading

import pytest

from harness.dns import A, AAAA, StubDns
from harness.namespace import mounted, own_address
from harness.origin import unanswering
from harness.program import Server
from harness.wait import PATIENCE, wait_for

LOOPBACK = ["127.0.0.0/8", "::1"]


@pytest.fixture
def origin(make_origin):
    return make_origin(tls=False)


def system_file(path, text, folder):
    """Covers a file, in the tests' own mount namespace."""
    (folder / "cover").write_text(text)
    return mounted(path, "--bind", folder / "cover")


def test_an_answer_is_kept_while_its_ttl_lasts(dns, origin, serve):
    dns.set("api.test", origin.address, ttl=600)
    proxy = serve([origin.rule()], "--dns-timeout", "1m")

    statuses = [proxy.get(f"http://{name}:{origin.port}/").status
                for name in ("api.test", "API.test", "api.test.")]

    assert statuses == [200] * 3
    assert dns.asked("api.test") == 1


@pytest.mark.parametrize("alias_ttl, address_ttl", [(None, 0), (None, 1), (1, 600), (600, 0)])
def test_a_name_that_moves_is_followed_after_the_shortest_ttl(dns, make_origin, serve, alias_ttl,
                                                              address_ttl):
    old = make_origin(tls=False)
    new = make_origin(tls=False, address="127.0.0.2", port=old.port)
    holder = "edge.test" if alias_ttl else "api.test"
    if alias_ttl:
        dns.aliases["api.test"] = (holder, alias_ttl)
    dns.set(holder, old.address, ttl=address_ttl)
    proxy = serve([old.rule(addresses=LOOPBACK)])
    assert proxy.get(old.url).status == 200 and old.requests

    dns.set(holder, new.address)

    wait_for(lambda: proxy.get(old.url).status == 200 and new.requests, "the new address")


def test_a_failure_is_not_kept(dns, origin, serve):
    dns.failing.add("api.test")
    proxy = serve([origin.rule()])
    assert proxy.get(origin.url).refusal == (502, "dns_failed")

    dns.failing.clear()

    assert proxy.get(origin.url).status == 200


def test_requests_share_a_look_up_which_holds_up_no_other(dns, make_origin, origin, serve):
    other, release = make_origin(name="other.test", tls=False), threading.Event()
    dns.before_answer = lambda name, kind: name != "api.test" or release.wait(PATIENCE)
    proxy = serve([origin.rule(), other.rule()], "--dns-timeout", "1m")
    clients = [proxy.inside(origin) for _ in range(10)]

    for client in clients:
        client.send_head("GET / HTTP/1.1", {"Host": origin.authority})
    assert proxy.get(other.url).status == 200
    clients.pop(0).reset()  # the one that caused the look-up
    release.set()

    assert [client.read_message().status for client in clients] == [200] * 9
    assert (dns.asked("api.test", A), dns.asked("api.test", AAAA)) == (1, 1)


def test_a_lost_query_is_sent_again(dns, origin, serve):
    dns.before_answer = lambda name, kind: kind != A or dns.asked(name) > 1

    assert serve([origin.rule()], "--dns-timeout", "3s").get(origin.url).status == 200


def test_a_second_resolver_is_asked_when_the_first_fails(dns, origin, serve):
    with contextlib.closing(StubDns()) as broken:
        broken.failing.add("api.test")
        proxy = serve([origin.rule()], "--resolver", broken.endpoint, "--resolver", dns.endpoint)

        assert proxy.get(origin.url).status == 200
        assert broken.asked("api.test")


@pytest.mark.isolated
def test_the_systems_resolver_is_used_without_its_search_domains(eclusa, origin, tmp_path):
    eclusa.write_policy({"allow": [origin.rule(hosts=["*.test:*"])]})
    configuration = "nameserver 127.0.0.53\nsearch corp.test\noptions ndots:5\n"
    with (contextlib.closing(StubDns("127.0.0.53", 53)) as dns,
          system_file("/etc/resolv.conf", configuration, tmp_path)):
        dns.set("api.test", origin.address)
        dns.set("short.test.corp.test", origin.address)
        proxy = Server(eclusa, ["--listen", "127.0.0.1:0", "--policy", eclusa.policy_file])

        assert proxy.get(origin.url).status == 200
        assert proxy.get(f"http://short.test:{origin.port}/").refusal == (502, "dns_failed")
        assert {name for name, _ in dns.queries} == {"api.test", "short.test"}


@pytest.mark.isolated
def test_the_hosts_file_answers_first_and_is_vetted_too(dns, origin, serve, tmp_path):
    with system_file("/etc/hosts", "127.0.0.1 Open.test shut.test # both\n", tmp_path):
        proxy = serve([origin.rule(hosts=["open.test:*"]), "shut.test:*"])

        assert proxy.get(f"http://open.test:{origin.port}/").status == 200
        assert proxy.get(f"http://shut.test:{origin.port}/").refusal == (403, "private_address")
        assert not dns.queries


def test_a_refused_request_causes_no_look_up(dns, origin, serve):
    proxy = serve({"allow": [origin.rule(),
                             {"hosts": ["*.read.test"], "methods": ["GET"], "paths": ["/open"]},
                             {"hosts": ["old.test"], "expires": "2001-01-01"}],
                   "deny": ["denied.read.test"]})

    for scheme in "http", "https":
        for method, rest, code in [("GET", "x.unlisted.test/", "not_allowed"),
                                   ("GET", "a.read.test:81/open", "not_allowed"),
                                   ("GET", "denied.read.test/open", "denied_by_rule"),
                                   ("GET", "old.test/", "rule_expired"),
                                   ("PUT", "a.read.test/open", "method_not_allowed"),
                                   ("GET", "a.read.test/shut", "path_not_allowed")]:
            assert proxy.request(method, f"{scheme}://{rest}").refusal == (403, code)
    proxy.get(origin.url)  # any earlier query is ahead of this one

    assert {name for name, _ in dns.queries} == {"api.test"}


def test_a_private_answer_is_not_dialled(eclusa, dns, make_origin, origin, serve):
    ipv6 = make_origin(address="::1", port=origin.port, tls=False)
    proxy = serve(["*.test:*"])

    for number, address in enumerate(["127.0.0.1", "::1", "::ffff:127.0.0.1"]):
        dns.set(f"n{number}.test", address)
        reply = proxy.get(f"http://n{number}.test:{origin.port}/")
        assert reply.refusal == (403, "private_address"), address

    assert not origin.connections and not ipv6.connections
    assert eclusa.record(host="n0.test")["address"] == "127.0.0.1"


@pytest.mark.parametrize("policy", [
    lambda good: {"allow": [good.rule()]},
    lambda good: {"allow": [good.rule(addresses=LOOPBACK)], "deny": ["127.0.0.2"]},
], ids=["not allowed", "denied"])
def test_only_the_permitted_answers_are_dialled(dns, make_origin, origin, serve, policy):
    bad = make_origin(address="127.0.0.2", port=origin.port, tls=False)
    dns.set("api.test", bad.address, origin.address)
    proxy = serve(policy(origin))

    assert proxy.get(origin.url).status == 200
    origin.close()
    origin.connections[0].socket.shutdown(socket.SHUT_RDWR)

    assert proxy.get(origin.url).refusal == (502, "connect_failed")
    assert not bad.connections


def test_the_address_that_was_checked_is_the_one_dialled(eclusa, dns, make_origin, origin, serve):
    bad = make_origin(address="127.0.0.2", port=origin.port, tls=False)

    def rebind(name, kind):
        if kind == A:
            dns.set(name, origin.address if dns.asked(name) == 1 else bad.address, ttl=0)

    dns.before_answer = rebind
    proxy = serve([origin.rule()], "--dns-timeout", "1m")

    assert proxy.get(origin.url).status == 200
    assert proxy.get(origin.url).refusal == (403, "private_address")
    assert eclusa.record(status=200)["address"] == origin.address
    assert len(origin.requests) == 1 and not bad.connections


@pytest.mark.isolated
def test_an_address_that_the_machine_gains_is_private(eclusa, make_origin, serve):
    address = "3000::1"  # of the global kind, but nobody's; it goes on this namespace's loopback
    proxy = serve(["*.test:*"])
    eclusa.run("policy", "check", "--policy", eclusa.policy_file, "--address", address,
               "http://api.test/")

    with own_address(address):
        origin = make_origin(address=address, tls=False)
        wait_for(lambda: proxy.get(origin.url).status != 200, "the proxy to notice")

        assert proxy.get(origin.url).refusal == (403, "private_address")


@pytest.mark.parametrize("listen, addresses", [
    ("127.0.0.1:0", ["127.0.0.1", "::ffff:127.0.0.1"]),
    ("[::1]:0", ["::1"]),
    pytest.param("0.0.0.0:0", ["127.0.0.1", "127.0.0.2"], marks=pytest.mark.isolated),
])
def test_the_proxys_own_listener_never_opens(dns, serve, listen, addresses):
    proxy = serve([{"hosts": ["*.test:*"], "addresses": LOOPBACK, "tunnel": True},
                   {"hosts": ["127.0.0.1:*", "127.0.0.2:*", "[::1]:*"], "tunnel": True}],
                  "--listen", listen)
    port = proxy.listeners[0].rsplit(":", 1)[1]

    for number, address in enumerate(addresses):
        dns.set(f"n{number}.test", address)
        for host in f"n{number}.test", f"[{address}]" if ":" in address else address:
            assert proxy.try_connect(f"{host}:{port}")[1].status == 403, host


@pytest.mark.parametrize("dead", ["127.0.0.2", "::1"])
def test_an_address_that_never_answers_is_overtaken(eclusa, dns, origin, serve, dead):
    dns.set("api.test", dead, origin.address)
    proxy = serve([origin.rule(addresses=LOOPBACK)], "--connect-timeout", "1h")

    with unanswering(dead, origin.port):
        assert proxy.get(origin.url).status == 200

    assert eclusa.record(status=200)["address"] == origin.address


def test_addresses_that_refuse_are_passed_over(dns, origin, serve):
    dns.set("api.test", "::1", "127.0.0.2", "127.0.0.3", origin.address)

    assert serve([origin.rule(addresses=LOOPBACK)]).get(origin.url).status == 200


def test_a_permitted_address_is_found_among_many(dns, origin, serve):
    dns.set("api.test", *(f"127.0.1.{number}" for number in range(1, 12)), origin.address)

    assert serve([origin.rule()]).get(origin.url).status == 200


@pytest.mark.parametrize("address, lost", [("127.0.0.1", AAAA), ("::1", A)])
def test_one_family_is_enough_when_queries_for_the_other_are_lost(dns, make_origin, serve, address,
                                                                  lost):
    origin = make_origin(address=address, tls=False)
    dns.before_answer = lambda name, kind: kind != lost

    assert serve([origin.rule()], "--dns-timeout", "1h").get(origin.url).status == 200


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_failures_can_be_told_apart(eclusa, dns, origin, serve, scheme):
    origin.close()
    dns.set("empty.test")
    dns.failing.add("broken.test")
    proxy = serve([origin.rule(hosts=["*.test:*"])])

    for name, status, code in [("missing.test", 502, "dns_failed"),
                               ("empty.test", 502, "dns_failed"),
                               ("broken.test", 502, "dns_failed"),
                               ("api.test", 502, "connect_failed"),
                               ("not.listed.test", 403, "not_allowed")]:
        reply = proxy.get(f"{scheme}://{name}:{origin.port}/")
        assert reply.refusal == (status, code)
        assert code in reply.line and f'details="{code}"' in reply.get("Proxy-Status")
        assert name in reply.explanation
        assert eclusa.record(host=name)["reason"] == code
