"""The copies of a secret that are made to send it do not stay in a worker's memory.

Nor do the keeper's keys reach a child that has no use for them.
"""
import pytest

from harness.http2 import Site
from harness.memory import derived_key, holds, home_key
from harness.origin import Handover
from harness.processes import descendants

pytestmark = pytest.mark.isolated  # only there may the tests look into their own worker

# HPACK's code would lengthen these signs, so they are sent as they are.
OLD, NEW = "<old>^{|}~" * 100, "<new>^{|}~" * 100


@pytest.mark.parametrize("version", [1, 2])
def test_a_replaced_secret_is_gone_while_its_connection_stays(eclusa, make_origin, serve, version):
    site = Site(make_origin, version)
    eclusa.set_secret("acme", OLD, "--host", "api.test")
    proxy = serve([site.rule(secret="acme")])
    worker, = proxy.status()["workers"]
    assert site.answer(site.client(proxy).begin()).get("Authorization") == f"Bearer {OLD}"
    eclusa.record(status=200)

    eclusa.set_secret("acme", NEW)

    assert (holds(worker, NEW.encode()), holds(worker, OLD.encode())) == (True, False)


def test_the_process_that_sends_an_alert_holds_no_key_or_secret(eclusa, make_origin, origin, serve):
    eclusa.set_secret("acme", OLD, "--host", "api.test")
    hook = make_origin(handover := Handover(), name="hooks.test")
    proxy = serve([origin.rule(secret="acme")], "--alert-webhook", hook.url,
                  "--alert-burst", "1/hour")
    keeper, workers = proxy.process.pid, proxy.status()["workers"]

    proxy.get("http://refused.test/")

    with handover.take()[0]:
        child, = set(descendants(keeper)) - set(workers)
        for value in (home_key(eclusa), derived_key(eclusa, "eclusa audit chain"), OLD.encode()):
            assert (holds(keeper, value), holds(child, value)) == (True, False)
