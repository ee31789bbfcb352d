"""DNS that is slow, silent or lying. Every address that it gives is a server of the test's own."""
import socket
import struct
import threading

from harness.http2 import Site, assert_flows
from harness.wait import PATIENCE, wait_for

DNS_FAILED = (502, "dns_failed")
TRUE, FALSE = "127.0.0.1", "127.0.0.2"


def point_elsewhere(answer):
    return answer.replace(socket.inet_aton(TRUE), socket.inet_aton(FALSE))


def with_flags(answer, flags):
    return answer[:2] + struct.pack(">H", flags) + answer[4:]


def with_records(answer, count, records):
    question_end = answer.index(b"\0", 12) + 5
    return answer[:6] + struct.pack(">H", count) + answer[8:question_end] + records


def test_an_answer_to_another_query_is_ignored(dns, make_origin, serve):
    origin = make_origin(tls=False)
    impostor = make_origin(address=FALSE, port=origin.port, tls=False)
    dns.set("api.test", TRUE, ttl=0)
    proxy = serve([origin.rule(addresses=[TRUE, FALSE])])

    for alter in [lambda answer: bytes([answer[0] ^ 1]) + answer[1:],
                  lambda answer: answer.replace(b"\3api", b"\3www"), lambda answer: answer[:11]]:
        dns.forge = lambda answer: [alter(point_elsewhere(answer)), answer]

        assert proxy.get(origin.url).status == 200
    assert not impostor.connections and dns.asked("api.test") >= 3


def test_a_malformed_answer_is_a_failure_and_is_not_kept(dns, make_origin, serve):
    def pointing_at_itself(answer):
        place = len(with_records(answer, 0, b""))
        return with_records(answer, 1, struct.pack(">H", 0xc000 | place) + record[2:])

    origin = make_origin(tls=False)
    proxy = serve([origin.rule()], "--dns-timeout", "2s")
    record = b"\xc0\x0c" + struct.pack(">HHIH", 1, 1, 60, 4) + socket.inet_aton(TRUE)
    lies = [
        pointing_at_itself,
        lambda answer: with_records(answer, 1, record[:-1]),
        lambda answer: with_records(answer, 1, record[:10] + b"\xff\xff" + record[12:]),
        lambda answer: with_records(answer, 1, record[:10] + b"\0\3" + record[12:-1]),
        lambda answer: with_records(answer, 0xffff, b""),
        lambda answer: with_records(answer, 1, b"\xc0\x0c\0\5\0\1\0\0\0\x3c\0\2\xc0\x0c"),  # a loop
        lambda answer: with_flags(answer, 0x8183),  # an address, for a name that does not exist
        lambda answer: with_flags(answer, 0x8185),  # and with a refusal
    ]

    for number, lie in enumerate(lies):
        dns.forge = lambda answer: [lie(answer)]
        assert proxy.get(origin.url).refusal == DNS_FAILED, number

    assert not origin.connections
    dns.forge = lambda answer: [answer]
    assert proxy.get(origin.url).status == 200


def test_a_lie_that_leads_to_another_server_gives_it_no_request_and_no_key(
        eclusa, authority, dns, make_origin, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    impostor = make_origin(address=FALSE, port=origin.port,
                           tls=authority.server_context("impostor.test"))
    proxy = serve([origin.rule(secret="acme", addresses=[TRUE, FALSE])])
    dns.aliases["api.test"] = ("impostor.test", 0)
    dns.set("impostor.test", FALSE)

    assert proxy.get(origin.url).refusal == (502, "upstream_tls")

    assert impostor.connections and not impostor.requests
    del dns.aliases["api.test"]
    dns.set("api.test", TRUE)
    assert proxy.get(origin.url).status == 200


def test_silent_dns_fails_only_the_names_that_need_it_and_only_while_it_lasts(
        dns, make_origin, origin, serve):
    site, unknown = Site(make_origin, name="stream.test"), make_origin(name="unknown.test")
    dns.set("stream.test", TRUE, ttl=0)
    proxy = serve([origin.rule(), site.rule(), unknown.rule()], "--dns-timeout", "2s")
    near, far = site.download(client := site.client(proxy))
    assert proxy.get(origin.url).status == 200

    dns.forge = lambda answer: []

    stale = client.begin()
    assert proxy.get(unknown.url).refusal == stale.read_message().refusal == DNS_FAILED
    assert proxy.get(origin.url).status == 200
    assert_flows(far, near)
    dns.forge = lambda answer: [answer]
    assert proxy.get(unknown.url).status == 200
    site.answer(client.begin())


def test_a_slow_answer_serves_those_who_stayed_under_the_policy_of_its_arrival(
        eclusa, dns, make_origin, serve):
    site = Site(make_origin)
    proxy = serve([site.rule()], "--dns-timeout", "1m")
    answering = threading.Event()
    dns.before_answer = lambda name, kind: answering.wait(PATIENCE)
    client = site.client(proxy)
    leaves, stays, withdrawn = (client.begin("GET", path) for path in ("/left", "/stayed", "/gone"))
    wait_for(lambda: dns.asked("api.test"), "the query")

    leaves.cut()
    eclusa.record(path="/left", reason="client_closed")
    proxy.reload({"allow": [site.rule(paths=["/left", "/stayed"])]})
    answering.set()

    assert withdrawn.read_message().refusal == (403, "path_not_allowed")
    assert site.answer(stays).target == "/stayed" and not site.poll()
