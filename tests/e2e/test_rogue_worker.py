"""The keeper outlasts a worker that has been taken over. The tests speak on its channel."""
import contextlib
import ctypes
import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.processes import descendants, is_stopped
from harness.sandbox import Admin
from harness.wait import PATIENCE, wait_for

pytestmark = pytest.mark.isolated  # only there may the tests look into their own worker

PIDFD_GETFD, CHANNEL_FD = 438, 3
ASK_LEAF, REPORT_RECORDS, REPORT_SYNCED = 0, 3, 5
CLERK_REPLY = 2
FORGERY = b'{"time":"2027-01-01T00:00:00.000Z","id":"00","kind":"admin","actor":"mallory"}\n'


def message(kind, body):
    return struct.pack(">BI", kind, len(body)) + body


def take_over(worker):
    """Stops the worker, and returns its end of the channel."""
    handle = os.pidfd_open(worker)
    fd = ctypes.CDLL(None).syscall(PIDFD_GETFD, handle, CHANNEL_FD, 0)
    os.close(handle)
    if fd < 0:
        pytest.skip("this system does not give a worker's descriptors to the tests")
    os.kill(worker, signal.SIGSTOP)
    wait_for(lambda: is_stopped(worker), "it to stop")
    channel = socket.socket(fileno=fd)
    channel.settimeout(3 * PATIENCE)
    return channel


@pytest.mark.parametrize("words, times, offence", [
    (message(REPORT_RECORDS, FORGERY), 1, "a malformed message"),
    (message(REPORT_SYNCED, bytes(8)), 1, "a malformed message"),
    (struct.pack(">BI", REPORT_RECORDS, 2 << 20), 1, "too long a message"),
    (message(ASK_LEAF, b"api.test"), 100_000, "does not read its answers"),
], ids=["forgery", "old-ticket", "length", "flood"])
def test_a_worker_that_breaks_the_protocol_is_replaced(eclusa, origin, serve, words, times,
                                                       offence):
    proxy = serve([origin.rule()])
    worker, = proxy.status()["workers"]

    with take_over(worker) as channel, contextlib.suppress(ConnectionError):
        channel.sendall(words * times)

    wait_for(lambda: "starting another" in proxy.log, "the worker's end")
    assert offence in proxy.log
    assert proxy.get(origin.url).status == 200
    eclusa.record(status=200)
    assert "mallory" not in (eclusa.home / "audit.jsonl").read_text()
    eclusa.run("log", "verify")


def test_a_clerk_whose_reply_is_too_long_fails_that_call_and_no_later_one(serve):
    admin = Admin(serve([]))
    admin.create("before")
    clerk, = set(descendants(admin.proxy.process.pid)) - set(admin.proxy.status()["workers"])

    with take_over(clerk) as channel, ThreadPoolExecutor(1) as pool:
        call = pool.submit(admin.call, "GET", "/v1/sandboxes")
        assert channel.recv(1)
        channel.sendall(struct.pack(">BI", CLERK_REPLY, 100 << 20))

    assert call.result()[0] == 500
    assert admin.names() == ["before", "default"]
