"""The copies of a secret that are made to send it do not stay in a worker's memory.

Nor do the keeper's keys reach a child that has no use for them.
"""
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from harness.http2 import Site
from harness.origin import Handover
from harness.run import descendants

pytestmark = pytest.mark.isolated  # only there may the tests look into their own worker

# HPACK's code would lengthen these signs, so they are sent as they are.
OLD, NEW = "<old>^{|}~" * 100, "<new>^{|}~" * 100
MAPPING_MAX = 64 << 20  # a sanitizer's shadow is far larger


def holds(pid, value):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if permissions == "rw-p" and end - start <= MAPPING_MAX:
                memory.seek(start)
                if value[:200] in memory.read(end - start):
                    return True
    return False


@pytest.mark.parametrize("version", [1, 2])
def test_a_replaced_secret_is_gone_while_its_connection_stays(eclusa, make_origin, serve, version):
    site = Site(make_origin, version)
    eclusa.set_secret("acme", OLD, "--host", "api.test")
    proxy = serve([site.rule(secret="acme")])
    worker, = proxy.status()["workers"]
    assert site.answer(site.client(proxy).begin()).get("Authorization") == f"Bearer {OLD}"
    eclusa.record(status=200)

    eclusa.set_secret("acme", NEW)

    try:
        assert (holds(worker, NEW.encode()), holds(worker, OLD.encode())) == (True, False)
    except PermissionError:
        pytest.skip("this system does not show a worker's memory to the tests")


def test_the_process_that_sends_an_alert_holds_no_key_or_secret(eclusa, make_origin, origin, serve):
    eclusa.set_secret("acme", OLD, "--host", "api.test")
    sealed, master_key = (eclusa.home / "home.key").read_bytes(), eclusa.key_file.read_text()
    home_key = AESGCM(bytes.fromhex(master_key)).decrypt(sealed[12:24], sealed[24:], sealed[:12])
    chain_key = HKDF(SHA256(), 32, None, b"eclusa audit chain").derive(home_key)
    hook = make_origin(handover := Handover(), name="hooks.test")
    proxy = serve([origin.rule(secret="acme")], "--alert-webhook", hook.url,
                  "--alert-burst", "1/hour")
    keeper, workers = proxy.process.pid, proxy.status()["workers"]

    proxy.get("http://refused.test/")

    with handover.take()[0]:
        child, = set(descendants(keeper)) - set(workers)
        try:
            for value in (home_key, chain_key, OLD.encode()):
                assert (holds(keeper, value), holds(child, value)) == (True, False)
        except PermissionError:
            pytest.skip("this system does not show the keeper's memory to the tests")
