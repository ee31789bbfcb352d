"""Even with no limits, a sandbox that floods the proxy cannot starve another."""
import contextlib
import select

import pytest

from harness.origin import unanswering
from harness.program import with_descriptors
from harness.sandbox import Guest, assert_echoes
from harness.wait import wait_for

DESCRIPTORS = 128


@pytest.fixture
def cramped(origin, raw, serve):
    """A proxy that has no limits, and few descriptors."""
    return serve([origin.rule(), raw.rule(tunnel=True)], "--head-timeout", "1h",
                 preexec_fn=with_descriptors(DESCRIPTORS))


def test_sandboxes_that_flood_with_tunnels_leave_room_for_another(origin, raw, cramped):
    floods = [Guest.create(cramped, f"flood-{number}") for number in range(2)]
    victim = Guest.create(cramped, "victim")

    attempts = [flood.try_connect(raw.authority) for flood in floods for _ in range(DESCRIPTORS)]

    assert {reply.status for _, reply in attempts} == {200, 503}
    assert attempts[-1][1].refusal == (503, "overloaded")
    assert victim.get(origin).status == 200
    assert_echoes(attempts[0][0])


@pytest.mark.parametrize("sign", [(), ("--listen", "127.0.0.1:0"), ("--source", "127.1.0.1")],
                         ids=["unrecognised", "listener", "source"])
@pytest.mark.parametrize("start", ["", "CONNECT raw.test:1 HTTP/1.1\r\nX: "],
                         ids=["silent", "slow head"])
def test_a_flood_of_unfinished_heads_does_not_keep_another_out(origin, raw, cramped, sign, start):
    flood = Guest.create(cramped, "flood", *sign).but(source="127.1.0.1")
    victim = Guest.create(cramped, "victim")
    tunnel, idle, crowd = victim.inside(raw), victim.inside(origin), []

    for _ in range(2 * DESCRIPTORS):
        crowd.append(flood.open())
        with contextlib.suppress(ConnectionError):
            crowd[-1].send(start)

    assert [victim.get(origin).status for _ in range(3)] == [200] * 3
    together = [victim.inside(raw) for _ in range(4)]  # each needs one that was kept back
    for wire in tunnel, *together:
        assert_echoes(wire)
    idle.send_head("GET / HTTP/1.1", {"Host": origin.authority})
    assert idle.read_message().status == 200


def test_dials_to_many_dark_addresses_do_not_keep_another_out(dns, origin, raw, cramped):
    dark = [f"127.0.1.{last}" for last in range(1, 8)]
    dns.set(raw.name, *dark, raw.address)
    cramped.reload({"allow": [origin.rule(), raw.rule(tunnel=True, addresses="127.0.0.0/8")]})
    flood, victim = Guest.create(cramped, "flood"), Guest.create(cramped, "victim")
    crowd = [flood.open() for _ in range(DESCRIPTORS // 8 - 1)]
    answered = select.poll()
    answered.register(crowd[-1].socket, select.POLLIN)

    def victim_is_served_and_dials_have_ended():
        assert victim.get(origin).status == 200
        return answered.poll(0)

    with contextlib.ExitStack() as stack:
        for address in dark:
            stack.enter_context(unanswering(address, raw.port))
        for wire in crowd:
            wire.send_head(f"CONNECT {raw.authority} HTTP/1.1", flood.fields)
        wait_for(victim_is_served_and_dials_have_ended, "the dials to reach the last address")

    assert {wire.read_head().status for wire in crowd} == {200}
    assert "descriptors" not in cramped.log


def test_a_flood_of_names_that_never_resolve_does_not_hold_up_anothers(dns, origin, serve):
    dns.before_answer = lambda name, kind: not name.endswith(".flood.test")
    proxy = serve([origin.rule(), "*.flood.test"], "--dns-timeout", "1h")
    flood, victim = Guest.create(proxy, "flood"), Guest.create(proxy, "victim")

    def names_asked():
        return len({name for name, _ in dns.queries})

    crowd = []
    for number in range(300):
        crowd.append(flood.open())
        crowd[-1].send_head(f"GET http://n{number}.flood.test/ HTTP/1.1",
                            {"Host": f"n{number}.flood.test", **flood.fields})
        wait_for(lambda: names_asked() >= min(number - 32, 256), "the queries")
    wait_for(lambda: proxy.status()["connections"] == len(crowd), "the connections")

    assert victim.get(origin).status == 200
    assert names_asked() == 256 + 1


def test_a_flood_of_new_certificates_does_not_keep_another_out(origin, serve):
    proxy = serve([origin.rule(), "*.flood.test"])
    flood, victim = Guest.create(proxy, "flood"), Guest.create(proxy, "victim")
    crowd = [flood.try_connect(f"n{number}.flood.test:443")[0] for number in range(300)]
    last = flood.try_connect("last.flood.test:443")[0]

    for wire in crowd:
        wire.send(b"\x16\x03\x01")  # enough of a hello for a leaf to be issued

    assert victim.get(origin).status == 200
    assert proxy.start_tls(last, "last.flood.test").socket.getpeercert()
