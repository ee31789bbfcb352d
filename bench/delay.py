"""Samples of how long a proxy keeps a client waiting."""

import time
from statistics import median

import usage
from client import connect
from contenders import Contender, Direct
from cpu import WARM_UP_REQUESTS
from rig import LARGE_FILE, MIB, SMALL_FILE

STREAMS = 16
STALL_PAIRS = 9
REQUESTS_BESIDE_STALL = 2_000
WARM_UP_TIMED = 200
TIMED_REQUESTS = 2_000


def added_latency(proxy: Contender) -> tuple[float, float]:
    """At p50 and p99, in microseconds."""
    latencies = []
    for way in Direct(proxy.rig), proxy:
        with connect(way, 1) as client:
            client.time(WARM_UP_TIMED)
            latencies.append(client.time(TIMED_REQUESTS))
    direct, proxied = latencies
    return (proxied.p50 - direct.p50) * 1e6, (proxied.p99 - direct.p99) * 1e6


def slowdown_beside_stalled_stream(proxy: Contender) -> float:
    ratios = []
    with connect(proxy, 1, STREAMS) as client:
        client.fetch(SMALL_FILE, WARM_UP_REQUESTS)
        # Wall time drifts, so the two take many short turns.
        for _ in range(STALL_PAIRS):
            alone = client.fetch(SMALL_FILE, REQUESTS_BESIDE_STALL)
            with client.stalling(LARGE_FILE):
                ratios.append(client.fetch(SMALL_FILE, REQUESTS_BESIDE_STALL) / alone)
    return median(ratios)


def start_and_rest(proxy: Contender) -> tuple[float, float | None]:
    """Milliseconds to its first reply, and MiB of PSS after that, with no other proxy running."""
    if not proxy.has_run:  # The first life makes its files and fills the kernel's caches.
        with proxy.running(), connect(proxy, 0) as client:
            client.visit(1)
    with connect(proxy, 0, await_proxy=True) as client:
        start = time.perf_counter()
        with proxy.running(wait=False):
            seconds = time.perf_counter() - start + client.visit(1)
            size = usage.proportional_bytes(proxy.pid)
    return seconds * 1e3, None if size is None else size / MIB
