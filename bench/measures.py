"""What is measured. A new measure is a function that takes one sample, and a row in MEASURES."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

import usage
from client import Pace, connect
from contenders import Contender
from rig import GIB, LARGE_FILE, MIB, SMALL_FILE, TEXT_FILE, Http, Rig
from targets import Ceiling, Ratio, Samples, Target

CONNECTIONS = 32
HTTP2_CONNECTIONS = 8
STREAMS = 16
WARM_UP_REQUESTS = 2_000
TIMED_REQUESTS = 30_000
TEXT_FILES = 16
SLOW_READER = Pace(bytes_per_second=100 * MIB, stall_ms=500)
STALL_PAIRS = 9
REQUESTS_BESIDE_STALL = 2_000


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    sample: Callable[[Contender], float]
    targets: Sequence[Target]
    repeats: bool = True  # false where only a fresh process gives a true figure
    http: Http = Http.V1
    contenders: Sequence[str] = ("eclusa", "squid", "nginx", "haproxy")

    def take(self, rig: Rig, kinds: Sequence[type[Contender]], rounds: int) -> Samples:
        """Starts afresh the contenders that take part, and samples them in turn."""
        kinds = [kind for kind in kinds if kind.name in self.contenders]
        samples: Samples = {kind.name: [] for kind in kinds}
        with ExitStack() as stack:
            proxies = [stack.enter_context(kind(rig, self.http).running()) for kind in kinds]
            for number in range(1, 1 + (rounds if self.repeats else 1)):
                for proxy in proxies:
                    value = self.sample(proxy)
                    samples[proxy.name].append(value)
                    print(f"round {number}: {proxy.name} {value:.2f} {self.unit}", file=sys.stderr)
                proxies = proxies[1:] + proxies[:1]  # Nobody always goes first.
        return samples


def cpu_per_request(proxy: Contender, connections: int = CONNECTIONS, streams: int = 1) -> float:
    with connect(proxy, connections, streams) as client:
        client.fetch(SMALL_FILE, WARM_UP_REQUESTS)
        seconds = usage.cpu_seconds(proxy.pid, lambda: client.fetch(SMALL_FILE, TIMED_REQUESTS))
    return seconds / TIMED_REQUESTS * 1e6


def cpu_per_download(proxy: Contender) -> float:
    with connect(proxy, 1) as client:
        client.fetch(TEXT_FILE, 1)
        seconds = usage.cpu_seconds(proxy.pid, lambda: client.fetch(TEXT_FILE, TEXT_FILES))
    return seconds * GIB / (TEXT_FILES * TEXT_FILE.size)


def memory_for_slow_download(proxy: Contender) -> float:
    # One connection and a small file, so that warming up leaves no spare heap to hide growth in.
    with connect(proxy, 1) as client:
        client.fetch(SMALL_FILE, WARM_UP_REQUESTS)
        growth = usage.memory_growth(proxy.pid, lambda: client.fetch(LARGE_FILE, 1, SLOW_READER))
    return growth / MIB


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


MEASURES = {
    "requests": Measure(
        title=f"CPU per 1 KiB keep-alive request, {CONNECTIONS} connections",
        unit="µs",
        sample=cpu_per_request,
        targets=[Ratio(0.5, ("squid",)), Ratio(1.25, ("nginx", "haproxy"))],
    ),
    "download": Measure(
        title="CPU per GiB of inspected download",
        unit="s",
        sample=cpu_per_download,
        targets=[Ratio(1.15, ("unmasked",))],
        contenders=("eclusa", "unmasked", "squid", "nginx", "haproxy"),
    ),
    "slow-download": Measure(
        title="Memory added by a 1 GiB download to a slow reader",
        unit="MiB",
        sample=memory_for_slow_download,
        targets=[Ceiling(2)],
        repeats=False,
    ),
    "http2-requests": Measure(
        title=f"CPU per 1 KiB HTTP/2 request, {HTTP2_CONNECTIONS} connections of {STREAMS} streams",
        unit="µs",
        sample=partial(cpu_per_request, connections=HTTP2_CONNECTIONS, streams=STREAMS),
        targets=[Ratio(1.0, ("haproxy",))],
        http=Http.V2,
        contenders=("eclusa", "haproxy"),  # The others speak only HTTP/1.1 to an origin.
    ),
    "stalled-stream": Measure(
        title="HTTP/2 requests beside a stalled stream",
        unit="times as long",
        sample=slowdown_beside_stalled_stream,
        targets=[Ceiling(1.25)],
        http=Http.V2,
        contenders=("eclusa",),  # In haproxy 2.6 the other streams hang.
    ),
}
