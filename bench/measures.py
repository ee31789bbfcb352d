"""What is measured. A new measure is a function that takes one sample, and a row here."""

from functools import partial
from statistics import median

import agents
import cpu
import delay
import memory
import scale
import workers
from contenders import Eclusa, Haproxy, IdleKeeper, Job, Nginx, Relay, Squid, Unmasked
from measure import Figure, Measure
from rig import EVENTS_PORT, Http
from scale import Crowded, Few, LongPolicy, ShortPolicy
from targets import Ceiling, Ratio
from workers import OneWorker, TwoWorkers

HTTP2_CONNECTIONS = 8

REVERSE = (Nginx, Haproxy)
BEST = tuple(kind.name for kind in REVERSE)
FLOOR = Ratio(None, (Relay.name,))
BESIDE_SQUID = Ratio(None, (Squid.name,))
BULK = Job(bulk=True)

MEASURES = {
    "requests": Measure(cpu.per_request, (Eclusa, Squid, *REVERSE, Relay), [
        Figure("CPU per 1 KiB keep-alive request", "µs",
               [Ratio(0.85, BEST), Ratio(0.33, (Squid.name,)), FLOOR]),
    ], brief=True),
    "http2-requests": Measure(
        partial(cpu.per_request, connections=HTTP2_CONNECTIONS, streams=delay.STREAMS),
        (Eclusa, Haproxy),  # The others speak only HTTP/1.1 to an origin.
        [Figure("CPU per 1 KiB HTTP/2 request", "µs", [Ratio(0.9, (Haproxy.name,))])],
        Job(http=Http.V2),
        brief=True,
    ),
    "connections": Measure(cpu.per_connection, (Eclusa, Squid, *REVERSE), [
        Figure("CPU per request on a new connection", "µs", [Ratio(1.0, BEST)]),
    ], brief=True),
    "download": Measure(cpu.per_download, (Eclusa, Unmasked, Squid, *REVERSE, Relay), [
        Figure("CPU per GiB of inspected download", "s",
               [Ratio(0.9, BEST), Ratio(1.15, (Unmasked.name,)), FLOOR]),
    ], BULK, brief=True),
    "upload": Measure(cpu.per_upload, (Eclusa, Squid, *REVERSE, Relay), [
        Figure("CPU per GiB of inspected upload", "s", [Ratio(0.9, BEST), FLOOR]),
    ], BULK, brief=True),
    "tunnel": Measure(cpu.per_download, (Eclusa, Haproxy), [
        Figure("CPU per GiB through a tunnel", "s", [Ratio(1.0, (Haproxy.name,))]),
    ], Job(tunnel=True), brief=True),
    "latency": Measure(delay.added_latency, (Eclusa, IdleKeeper, *REVERSE, Relay), [
        Figure("Added latency, p50", "µs", [Ratio(1.0, BEST)]),
        Figure("Added latency, p99", "µs", [Ratio(1.0, BEST), Ratio(None, BEST, IdleKeeper.name)]),
    ], brief=True),
    "idle": Measure(memory.per_idle_connection, (Eclusa, *REVERSE), [
        Figure(f"Memory per idle connection, at {memory.IDLE_CONNECTIONS:,}", "KiB",
               [Ratio(1.1, BEST)]),
    ], Job(clients=memory.IDLE_CONNECTIONS + 16), once=True),
    "start": Measure(delay.start_and_rest, (Eclusa, *REVERSE), [
        Figure("Start to first reply", "ms", [Ratio(1.0, (Nginx.name,))]),
        Figure("Memory at rest (PSS)", "MiB", [Ratio(1.0, (Nginx.name,))]),
    ], running=False),
    "scale": Measure(scale.costs, (Crowded, Few), [
        Figure("CPU per request, at scale", "µs", [Ratio(1.1, (Few.name,), Crowded.name)]),
        Figure("Creating a sandbox, at scale", "ms", [Ratio(None, (Few.name,), Crowded.name)]),
        Figure("Worst latency with no reload", "ms"),
        Figure("Worst latency during a reload", "ms"),
        Figure("Worst latency added by a reload, at scale", "ms",
               [Ceiling(10, Crowded.name, median)]),
    ]),
    "loading": Measure(scale.loading, (LongPolicy, ShortPolicy), [
        # Linear growth is 10, and the rest is the same tolerance as for a request.
        Figure("Time to load a policy", "ms",
               [Ratio(11, (ShortPolicy.name,), LongPolicy.name)]),
    ], running=False),
    "streams": Measure(agents.event_streams, (Eclusa, Squid), [
        Figure(f"Memory per event stream, at {agents.STREAMS:,}", "KiB", [BESIDE_SQUID]),
        Figure("CPU per event", "µs", [BESIDE_SQUID]),
    ], Job(port=EVENTS_PORT, clients=agents.STREAMS), once=True),
    "new-hosts": Measure(agents.first_contact, (Eclusa, Squid), [
        Figure(f"CPU per first contact, over {agents.NEW_HOSTS:,} hosts", "ms", [BESIDE_SQUID]),
        Figure("Wait per first contact", "ms", [BESIDE_SQUID]),
    ], Job(clients=agents.NEW_HOSTS), once=True),
    "workers": Measure(workers.shares, (TwoWorkers, OneWorker), [
        Figure("CPU per request, by number of workers", "µs",
               [Ratio(None, (OneWorker.name,), TwoWorkers.name)]),
        Figure("The busiest worker's share of the CPU", "%",
               [Ceiling(60, TwoWorkers.name, median)]),
        Figure("The keeper's CPU per request", "µs"),
        Figure("Rate at which the keeper fills a core", "thousand requests/s"),
    ], brief=True),
    "slow-download": Measure(memory.for_slow_download, (Eclusa, Squid, *REVERSE), [
        Figure("Memory added by a slow 1 GiB download", "MiB", [Ceiling(2)]),
    ], once=True),
    "stalled-stream": Measure(
        delay.slowdown_beside_stalled_stream,
        (Eclusa,),  # In haproxy 2.6 the other streams hang.
        [Figure("HTTP/2 requests beside a stalled stream", "times as long", [Ceiling(1.25)])],
        Job(http=Http.V2),
    ),
}
