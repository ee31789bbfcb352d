"""The copies of a secret that are made to send it do not stay in a worker's memory."""
from pathlib import Path

import pytest

from harness.http2 import Site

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
                if value[:200].encode() in memory.read(end - start):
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
        assert (holds(worker, NEW), holds(worker, OLD)) == (True, False)
    except PermissionError:
        pytest.skip("this system does not show a worker's memory to the tests")
