"""Reloads and rotations under load. No request fails, and the log has each one once."""
import itertools
import signal

import pytest

from harness.wait import wait_for

ROUNDS = 4


@pytest.fixture
def assert_seamless(crowd, serve):
    """Makes the change several times under load, and once while each reply is half sent."""
    def check(change, *arguments):
        proxy = serve(crowd.rules, "--workers", "2", *arguments)
        with crowd.at(proxy):
            for number in range(ROUNDS - 1):
                change(proxy, number)
                crowd.advance()
            with crowd.in_mid_reply():
                change(proxy, ROUNDS - 1)
            crowd.advance()
        assert not crowd.failures
        assert (proxy.status()["worker_restarts"], proxy.status()["problems"]) == (0, [])
        proxy.stop()
        crowd.assert_recorded()

    return check


def test_reloads_under_load_fail_no_request(eclusa, crowd, assert_seamless):
    def reload(proxy, number):
        eclusa.write_policy("allow: [")
        eclusa.run("reload", status=2)
        proxy.reload({"allow": [*crowd.rules, f"host-{number}.test"]})
        before = proxy.log.count("reloaded")
        proxy.process.send_signal(signal.SIGHUP)
        wait_for(lambda: proxy.log.count("reloaded") > before, "the reload")

    assert_seamless(reload)

    assert len({each["policy"] for each in eclusa.audit() if "secret" in each
                and each["kind"] == "http"}) == ROUNDS + 1


def test_secrets_rotated_under_load_fail_no_request_and_apply_at_once(
        eclusa, crowd, assert_seamless):
    def rotate(proxy, number):
        crowd.set_keys()
        eclusa.run("secret", "rekey")

    assert_seamless(rotate)

    assert len(set(crowd.keys.values())) == 2 * (ROUNDS + 1)


def test_a_ca_rotated_under_load_fails_no_request(eclusa, crowd, assert_seamless):
    def rotate(proxy, number):
        eclusa.run("ca", "rotate")
        crowd.take_bundle()
        if crowd.flowing.is_set():
            crowd.advance()  # no handshake that began with the old bundle is left
        eclusa.run("ca", "rotate", "--finish")
        if crowd.flowing.is_set():
            crowd.advance()  # nor one that began with the old leaf
        crowd.take_bundle()

    assert_seamless(rotate)

    assert sum(each.get("action") == "ca_switch" for each in eclusa.audit()) == ROUNDS


def test_a_log_rotated_under_load_fails_no_request_and_loses_no_record(eclusa, assert_seamless):
    log, numbers = eclusa.home / "audit.jsonl", itertools.count()

    def rename_from_outside(proxy, number):
        wait_for(log.exists, "the log")
        log.rename(f"{log}-{next(numbers)}")

    assert_seamless(rename_from_outside)


def test_a_log_that_rotates_itself_under_load_loses_no_record(eclusa, assert_seamless):
    assert_seamless(lambda proxy, number: eclusa.run("reload"), "--audit-rotate", "4KB")

    assert len(list(eclusa.home.glob("audit.jsonl.*"))) > ROUNDS
