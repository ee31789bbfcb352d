"""Samples of the memory that a proxy takes."""

import resource
import sys

import usage
from client import Pace, connect
from contenders import Contender
from cpu import WARM_UP_REQUESTS
from rig import KIB, LARGE_FILE, MIB, SMALL_FILE

SLOW_READER = Pace(bytes_per_second=100 * MIB, stall_ms=500)
IDLE_CONNECTIONS = 10_000
IDLE_DESCRIPTORS = 16_384  # eclusa keeps a quarter of them from its clients.


def for_slow_download(proxy: Contender) -> float:
    # One connection and a small file, so that warming up leaves no spare heap to hide growth in.
    with connect(proxy, 1) as client:
        client.fetch(SMALL_FILE, WARM_UP_REQUESTS)
        growth = usage.memory_growth(proxy.pid, lambda: client.fetch(LARGE_FILE, 1, SLOW_READER))
    return growth / MIB


def per_idle_connection(proxy: Contender) -> float | None:
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < IDLE_DESCRIPTORS:
        print(f"this needs a hard limit of {IDLE_DESCRIPTORS} open files", file=sys.stderr)
        return None
    with connect(proxy, 0) as client:
        client.visit(1)
        before = usage.resident_bytes(proxy.pid)
        client.join(IDLE_CONNECTIONS)
        growth = usage.resident_bytes(proxy.pid) - before
        client.fetch_on_each()  # None was closed to save memory.
    return growth / IDLE_CONNECTIONS / KIB
