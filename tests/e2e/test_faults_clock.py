"""The wall clock jumps, for the proxy alone."""
import datetime
import ssl

import pytest
from cryptography import x509

from harness.clock import DAY, HOUR
from harness.http2 import Site, assert_flows
from harness.pki import lenient_context
from harness.sandbox import Guest, assert_closed, assert_echoes, echo
from harness.wait import wait_for


def test_jumps_under_load_fail_no_request_and_keep_the_log_in_order(eclusa, clock, crowd, serve):
    proxy = serve(crowd.rules, env=clock.environment)

    with crowd.at(proxy):
        for offset in 12 * HOUR, -12 * HOUR, 0:
            with crowd.in_mid_reply():
                clock.set(offset)
            crowd.advance()

    assert not crowd.failures and proxy.status()["worker_restarts"] == 0
    proxy.stop()
    crowd.assert_recorded()
    times = [datetime.datetime.fromisoformat(each["time"][:-1]) for each in eclusa.audit()]
    assert max(times) - min(times) > datetime.timedelta(hours=23)
    assert all(each.get("duration_ms", 0) < 1000 * HOUR for each in eclusa.audit())


def test_a_jump_back_delays_no_time_out(clock, make_origin, serve):
    site = Site(make_origin)
    client = site.client(serve([site.rule()], "--reply-timeout", "500ms", env=clock.environment))
    near = client.begin()
    site.accept()

    clock.set(-12 * HOUR)

    assert near.read_message().refusal == (504, "timeout")


def leaf_of(proxy, origin):
    with proxy.connect(origin.authority) as wire:
        proxy.start_tls(wire, origin.name, lenient_context())
        return x509.load_der_x509_certificate(wire.socket.getpeercert(binary_form=True))


def test_a_leaf_is_valid_at_whatever_time_it_now_is(clock, origin, serve):
    proxy = serve([origin.rule()], env=clock.environment)

    for offset in 0, 8 * DAY, 400 * DAY, -8 * DAY, 0:
        clock.set(offset)

        leaf = leaf_of(proxy, origin)
        assert leaf.not_valid_before < clock.now() < leaf.not_valid_after
    assert proxy.get(origin.url).status == 200


def test_certificates_that_a_jump_puts_out_of_date_are_refused_until_it_is_undone(
        clock, origin, serve):
    proxy = serve([origin.rule()], env=clock.environment)
    client = proxy.inside(origin)

    for offset, why in (2 * DAY, "expired"), (-3 * DAY, "not yet valid"):
        clock.set(offset)
        client.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        reply = client.read_message()
        assert reply.refusal == (502, "upstream_tls") and why in reply.explanation
    clock.set(11 * 365 * DAY)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        leaf_of(proxy, origin)
    assert "CA expired" in proxy.status()["problems"][0] and not origin.requests

    clock.set(0)

    assert proxy.get(origin.url).status == 200 and not proxy.status()["problems"]


def test_a_jump_neither_stretches_a_limits_period_nor_refills_a_budget_for_life(
        clock, make_origin, serve):
    origin = make_origin(tls=False)
    proxy = serve({"allow": [origin.rule()], "limits": {"requests": "1/hour", "download": "4B"}},
                  env=clock.environment)
    assert proxy.get(origin.url).status == 200

    clock.set(-DAY)
    reply = proxy.get(origin.url)
    assert reply.refusal == (429, "rate_limited") and int(reply.get("Retry-After")) <= HOUR + 1
    clock.set(-DAY + 2 * HOUR)
    assert proxy.get(origin.url).status == 200
    clock.set(400 * DAY)
    assert proxy.get(origin.url).refusal == (429, "budget_spent")


def test_what_expires_in_a_jump_ends_even_if_it_had_expired_once_before(
        eclusa, clock, make_origin, serve):
    site, raw = Site(make_origin), make_origin(name="raw.test", tls=False, raw=echo)
    expires = f"{clock.now() + datetime.timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
    clock.set(2 * HOUR)
    proxy = serve([site.rule(expires=expires), raw.rule(tunnel=True)], env=clock.environment)
    assert proxy.get(site.origin.url).refusal == (403, "rule_expired")
    clock.set(0)
    near, far = site.download(client := site.client(proxy))
    guest = Guest.create(proxy, "brief", "--ttl", "1h")
    brief, lasting = guest.inside(raw), proxy.inside(raw)
    assert_flows(far, near)

    clock.set(2 * HOUR)

    assert client.get().refusal == (403, "rule_expired")
    assert near.read_reset() and not near.ended
    assert_closed(brief)
    assert_echoes(lasting)
    wait_for(lambda: guest.get(raw).status == 407, "the sandbox to be gone")
    eclusa.record(action="sandbox_expire")
