"""Chooses which of a server's workers a client meets."""
import contextlib
import os
import signal

from .processes import is_stopped
from .wait import wait_for


@contextlib.contextmanager
def stopped(pids):
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
            wait_for(lambda: is_stopped(pid), "a process to stop")
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def only_worker(proxy, number):
    """Stops the other workers, so that this one takes every new connection."""
    others = proxy.status()["workers"]
    chosen = others.pop(number)
    with stopped(others):
        yield chosen
