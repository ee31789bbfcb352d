"""Samples of two things that agents do: hold streams of events open, and wander among hosts."""

import event_origin
import usage
from client import connect
from contenders import Contender
from rig import KIB

STREAMS = 2_000
EVENTS_PER_STREAM = 25
NEW_HOSTS = 1_000


def event_streams(proxy: Contender) -> tuple[float, float]:
    """KiB for each open stream, and microseconds of CPU for each event."""
    origin = event_origin.EventOrigin(proxy.rig.origin_leaf)
    with origin.serving(), connect(proxy, 0) as client:
        def relay_events() -> None:
            # A stream's event arrives before its next is sent, so none can be merged.
            for _ in range(EVENTS_PER_STREAM):
                origin.broadcast()
                client.await_events(1 + STREAMS)

        client.subscribe(event_origin.PATH, 1)  # This one pays for whatever is done only once.
        before = usage.resident_bytes(proxy.pid)
        client.subscribe(event_origin.PATH, STREAMS)
        seconds = usage.cpu_seconds(proxy.pid, relay_events)
        growth = usage.resident_bytes(proxy.pid) - before
    return growth / STREAMS / KIB, seconds / (EVENTS_PER_STREAM * (1 + STREAMS)) * 1e6


def first_contact(proxy: Contender) -> tuple[float, float]:
    """Milliseconds of CPU, and of waiting, for the first request to a host."""
    waits = []
    with connect(proxy, 0) as client:
        client.visit(1)
        seconds = usage.cpu_seconds(proxy.pid, lambda: waits.append(client.tour(range(NEW_HOSTS))))
    return seconds / NEW_HOSTS * 1e3, sum(waits) / NEW_HOSTS * 1e3
