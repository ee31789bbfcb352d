"""Measures how CPU time and peak memory grow when a size is multiplied by ten. Prints Markdown."""

import argparse
import base64
import http.client
import math
import re
import resource
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import event_origin
import usage
from client import connect
from contenders import Eclusa, Job
from errors import BenchError
from report import summary, table
from rig import (
    EVENTS_PORT, KIB, LARGE_FILE, MIB, ORIGIN_HOST, SMALL_FILE, Http, Programs, Rig, assemble,
)
from run import add_common_options, conduct
from scale import Populated

FACTOR = 10
RATIO_ALLOWED = 15  # Caches and doubling buffers make linear work stray above ten.
MEMORY_FLOOR = MIB  # Less growth than this is noise, and counts as this much.
REQUESTS = 500
CREATIONS = 100
SINK_PATH = "/files/sink"


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes


def metered(proxy: Eclusa, work: Callable[[], object]) -> Cost:
    """The memory is what the work adds."""
    growth: list[int] = []
    seconds = usage.cpu_seconds(
        proxy.pid, lambda: growth.append(usage.memory_growth(proxy.pid, work))
    )
    return Cost(seconds, growth[0])


# What a sandbox controls


@contextmanager
def asking(rig: Rig) -> Iterator[tuple[Eclusa, Callable[..., int]]]:
    """A new proxy, and a function that makes a request through it and counts the reply's bytes."""
    proxy = Eclusa(rig)
    with proxy.running():
        trust = ssl.create_default_context(cafile=proxy.ca)
        client = http.client.HTTPSConnection(proxy.address, proxy.port, timeout=60, context=trust)
        login = base64.b64encode(proxy.credentials.encode()).decode()
        client.set_tunnel(ORIGIN_HOST, proxy.job.origin_port,
                          {"Proxy-Authorization": f"Basic {login}"})

        def ask(method: str = "GET", path: str = SMALL_FILE.path, **parts: object) -> int:
            client.request(method, path, **parts)
            reply = client.getresponse()
            if reply.status not in (200, 206):
                raise BenchError(f"{method} {path} got {reply.status} {reply.reason}")
            return sum(map(len, iter(partial(reply.read, MIB), b"")))

        ask()
        yield proxy, ask
        client.close()


def with_headers(rig: Rig, headers: dict[str, str]) -> Cost:
    with asking(rig) as (proxy, ask):
        return metered(proxy, lambda: [ask(headers=headers) for _ in range(REQUESTS)])


def head_size(rig: Rig, kib: int) -> Cost:
    return with_headers(rig, {"X-Padding": "x" * kib * KIB})


def field_count(rig: Rig, count: int) -> Cost:
    # Each name in Connection has to be looked for among the fields, so this is the worst case.
    names = [f"X-Field-{number}" for number in range(count)]
    options = ", ".join(f"{name}-Absent" for name in names)
    return with_headers(rig, {"Connection": options} | dict.fromkeys(names, "value"))


def download(rig: Rig, mib: int) -> Cost:
    with asking(rig) as (proxy, ask):
        headers = {"Range": f"bytes=0-{mib * MIB - 1}"}

        def fetch() -> None:
            if ask("GET", LARGE_FILE.path, headers=headers) != mib * MIB:
                raise BenchError(f"the reply is not {mib} MiB long")

        return metered(proxy, fetch)


def upload(rig: Rig, mib: int) -> Cost:
    with asking(rig) as (proxy, ask):
        return metered(proxy, lambda: ask("PUT", SINK_PATH, body=iter([bytes(MIB)] * mib)))


def http2_streams(rig: Rig, streams: int) -> Cost:
    proxy = Eclusa(rig, Job(Http.V2))
    with proxy.running(), connect(proxy, 1, streams) as client:
        client.fetch(SMALL_FILE, 1)
        return metered(proxy, lambda: client.fetch(SMALL_FILE, REQUESTS * streams))


def event_streams(rig: Rig, streams: int) -> Cost:
    proxy, origin = Eclusa(rig, Job(port=EVENTS_PORT)), event_origin.EventOrigin(rig.origin_leaf)
    with origin.serving(), proxy.running(), connect(proxy, 0) as client:
        def work() -> None:
            client.subscribe(event_origin.PATH, streams)
            origin.broadcast()
            client.await_events(1 + streams)

        client.subscribe(event_origin.PATH, 1)
        return metered(proxy, work)


# What an operator controls. Each home is made once, and serves every round.


class Homes:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig

    @cache
    def populated(self, secrets: int = 1, sandboxes: int = 0) -> Populated:
        proxy = type("Home", (Populated,), {
            "name": f"{secrets}-secrets-{sandboxes}-sandboxes",
            "rules": secrets, "secrets": secrets, "sandboxes": sandboxes,
        })(self.rig)
        with proxy.running():
            return proxy

    @cache
    def logged(self, records: int) -> Eclusa:
        proxy = Eclusa(self.rig)
        with proxy.running(), connect(proxy, 32) as client:
            client.fetch(SMALL_FILE, records)
        return proxy


def start(proxy: Eclusa) -> Cost:
    with proxy.running():
        return Cost(usage.cpu_seconds_so_far(proxy.pid), usage.peak_bytes(proxy.pid))


def creations(proxy: Populated) -> Cost:
    numbers = range(proxy.sandboxes, proxy.sandboxes + CREATIONS)
    with proxy.running():
        proxy.ask("GET", "/v1/sandboxes/default")  # starts the clerk
        cost = metered(proxy, lambda: list(map(proxy.create_sandbox, numbers)))
        for number in numbers:
            proxy.ask("DELETE", f"/v1/sandboxes/task-{number}")
    return cost


def command(proxy: Eclusa, *words: str | Path) -> Cost:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    # The peak that our own child reports would be this program's, from before the exec.
    peak, before = proxy.folder / "peak", children()
    proxy.launcher.run(["time", "--format=%M", "--output", peak, proxy.program, *words])
    return Cost(children() - before, int(peak.read_text()) * KIB)


def cases(rig: Rig) -> list[tuple[str, int, Callable[[int], Cost]]]:
    """Each with its usual size."""
    homes = Homes(rig)

    def reading(*words: str) -> Callable[[int], Cost]:
        return lambda size: command(homes.logged(size), "log", *words, homes.logged(size).log)

    return [
        (f"{REQUESTS} requests, by KiB of head", 6, partial(head_size, rig)),
        (f"{REQUESTS} requests, by fields", 24, partial(field_count, rig)),
        ("A download, by MiB", 32, partial(download, rig)),
        ("An upload, by MiB", 32, partial(upload, rig)),
        (f"HTTP/2 streams at once, {REQUESTS} requests each", 9, partial(http2_streams, rig)),
        ("Open event streams", 200, partial(event_streams, rig)),
        ("Starting, by secrets", 100, lambda size: start(homes.populated(size))),
        ("`secret ls`, by secrets", 100,
         lambda size: command(homes.populated(size), "secret", "ls")),
        (f"{CREATIONS} new sandboxes, by secrets", 100,
         lambda size: creations(homes.populated(size))),
        ("Starting, by sandboxes", 1000, lambda size: start(homes.populated(1, size))),
        ("`sandbox ls`, by sandboxes", 1000,
         lambda size: command(homes.populated(1, size), "sandbox", "ls")),
        (f"{CREATIONS} new sandboxes, by sandboxes", 1000,
         lambda size: creations(homes.populated(1, size))),
        ("`log`, by records", 10_000, reading("--file")),
        ("`log --summary`, by records", 10_000, reading("--summary", "--file")),
        ("`log verify`, by records", 10_000, reading("verify")),
    ]


def row(title: str, size: int, rounds: list[tuple[Cost, Cost]]) -> list[str]:
    time = [large.seconds / small.seconds if small.seconds else math.inf for small, large in rounds]
    memory = [max(large.peak, MEMORY_FLOOR) / max(small.peak, MEMORY_FLOOR)
              for small, large in rounds]
    sides = list(zip(*rounds))
    return [
        title, f"{size:,} and {size * FACTOR:,}",
        " and ".join(f"{median(cost.seconds for cost in side) * 1e3:.0f}" for side in sides),
        summary(time),
        " and ".join(f"{median(cost.peak for cost in side) / MIB:.1f}" for side in sides),
        summary(memory),
        "met" if max(median(time), median(memory)) <= RATIO_ALLOWED else "**missed**",
    ]


def benchmark(options: argparse.Namespace) -> str:
    rows = []
    with assemble(Programs(options.eclusa.resolve(), options.load.resolve(), Path())) as rig:
        for title, size, sample in cases(rig):
            if not re.search(options.only, title):
                continue
            rounds = [(sample(size), sample(size * FACTOR)) for _ in range(options.rounds)]
            rows.append(row(title, size, rounds))
            print(*rows[-1], sep="; ", file=sys.stderr)
    if not rows:
        raise BenchError(f"no work matches {options.only}")
    return table(["Work", "Sizes", "CPU, ms", "Ratio", "Peak memory, MiB", "Ratio",
                  f"At most {RATIO_ALLOWED}"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("--load", type=Path, default="bench/load", metavar="FILE",
                        help="the load generator (default: %(default)s)")
    parser.add_argument("--only", default="", metavar="PATTERN",
                        help="only the rows whose titles match")
    parser.set_defaults(rounds=3)
    sys.exit(conduct(benchmark, parser.parse_args()))
