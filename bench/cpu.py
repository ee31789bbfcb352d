"""Samples of the CPU time that a proxy spends on a piece of work."""

import usage
from client import connect
from contenders import Contender
from errors import BenchError
from rig import GIB, MIB, SMALL_FILE, TEXT_FILE, UPLOAD

CONNECTIONS = 32
WARM_UP_REQUESTS = 1_000
TIMED_REQUESTS = 8_000
WARM_UP_VISITS = 10
TIMED_VISITS = 100
BULK_BYTES = 96 * MIB


def by_process_per_request(
    proxy: Contender, connections: int = CONNECTIONS, streams: int = 1
) -> dict[int, float]:
    """In microseconds."""
    with connect(proxy, connections, streams) as client:
        client.fetch(SMALL_FILE, WARM_UP_REQUESTS)
        dialled = usage.connections_dialled()
        spent = usage.cpu_seconds_by_process(
            proxy.pid, lambda: client.fetch(SMALL_FILE, TIMED_REQUESTS)
        )
    # A peer that shakes hands all the time is badly set up, and beating it would mean nothing.
    if usage.connections_dialled() - dialled > connections * streams:
        raise BenchError(f"{proxy.name} does not keep its connections to the origin")
    return {pid: seconds / TIMED_REQUESTS * 1e6 for pid, seconds in spent.items()}


def per_request(proxy: Contender, connections: int = CONNECTIONS, streams: int = 1) -> float:
    return sum(by_process_per_request(proxy, connections, streams).values())


def per_connection(proxy: Contender) -> float:
    with connect(proxy, 0) as client:
        client.visit(WARM_UP_VISITS)
        seconds = usage.cpu_seconds(proxy.pid, lambda: client.visit(TIMED_VISITS))
    return seconds / TIMED_VISITS * 1e6


def per_download(proxy: Contender) -> float:
    count = BULK_BYTES // TEXT_FILE.size
    with connect(proxy, 1) as client:
        client.fetch(TEXT_FILE, 1)
        seconds = usage.cpu_seconds(proxy.pid, lambda: client.fetch(TEXT_FILE, count))
    return seconds * GIB / BULK_BYTES


def per_upload(proxy: Contender) -> float:
    with connect(proxy, 1) as client:
        client.upload(1)
        seconds = usage.cpu_seconds(proxy.pid, lambda: client.upload(BULK_BYTES // UPLOAD.size))
    return seconds * GIB / BULK_BYTES
