"""Drives the load generator (load_commands.c), and checks that the proxy did the whole job."""

import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from contenders import Contender
from errors import BenchError
from processes import wait_until
from rig import ORIGIN_HOST, SECRET, SMALL_FILE, TLS, UPLOAD, File, Http

MOST_TIMED = 10_000_000  # the load generator's limit


@dataclass(frozen=True)
class Pace:
    bytes_per_second: int
    stall_ms: int  # after every 128 MiB


FULL_SPEED = Pace(0, 0)


@dataclass(frozen=True)
class Latency:
    """In seconds."""

    p50: float
    p99: float
    worst: float
    elapsed: float  # over all the requests


class Client:
    """Connections to one proxy. The load generator's own deadline bounds every call.

    A call that makes requests returns once each is answered and logged. If it returns a number,
    that is the seconds until they were answered. Where no file is named, it is SMALL_FILE.
    """

    def __init__(self, proxy: Contender, load: "subprocess.Popen[str]") -> None:
        self._proxy = proxy
        self._load = load
        self._connections = 0
        self._read_line()

    def open(self, connections: int) -> None:
        self._command("open", connections)
        self._connections += connections

    def fetch(self, file: File, requests: int, pace: Pace = FULL_SPEED) -> float:
        return self._logged(
            requests, "get", file.path, file.size, requests, pace.bytes_per_second, pace.stall_ms
        )

    def upload(self, requests: int) -> float:
        return self._logged(requests, "put", UPLOAD.path, SMALL_FILE.size, requests, UPLOAD.size)

    def join(self, connections: int) -> float:
        """Adds connections, with one request on each as it opens."""
        self._connections += connections
        return self._logged(connections, "join", SMALL_FILE.path, SMALL_FILE.size, connections)

    def fetch_on_each(self) -> float:
        """One request on each connection, in turn."""
        return self._logged(self._connections, "each", SMALL_FILE.path, SMALL_FILE.size)

    def visit(self, requests: int) -> float:
        """Each request on a new connection."""
        return self._logged(requests, "visit", SMALL_FILE.path, SMALL_FILE.size, requests)

    def tour(self, hosts: range) -> float:
        """A request to each of these numbered hosts."""
        count = len(hosts)
        return self._logged(count, "tour", SMALL_FILE.path, SMALL_FILE.size, count, hosts.start)

    def time(self, requests: int) -> Latency:
        """One request after another, on one connection."""
        return self._timed(requests, lambda: None)

    def time_during(self, work: Callable[[], object]) -> Latency:
        """The same, for as long as `work` runs."""
        def work_then_stop() -> None:
            work()
            self._load.send_signal(signal.SIGUSR1)

        return self._timed(MOST_TIMED, work_then_stop)

    def subscribe(self, path: str, connections: int) -> None:
        """Adds connections, each with a stream of events whose first has come."""
        self._command("subscribe", path, connections)

    def await_events(self, count: int) -> None:
        self._command("await", count)

    @contextmanager
    def stalling(self, file: File) -> Iterator[None]:
        """Within the block, each HTTP/2 connection has a download whose window is full."""
        self._command("hold", file.path, file.size)
        yield
        self._logged(self._connections, "drop")

    def _timed(self, requests: int, meanwhile: Callable[[], None]) -> Latency:
        log_start = self._log_size()
        self._send("time", SMALL_FILE.path, SMALL_FILE.size, requests)
        meanwhile()
        count, *seconds = self._read_line().split()
        self._await_log(log_start, int(count))
        return Latency(*map(float, seconds))

    def _logged(self, requests: int, *words: object) -> float:
        log_start = self._log_size()
        seconds = self._command(*words)
        self._await_log(log_start, requests)
        return seconds

    def _command(self, *words: object) -> float:
        self._send(*words)
        return float(self._read_line())

    def _send(self, *words: object) -> None:
        with suppress(BrokenPipeError):  # Reading the result reports it.
            print(*words, file=self._load.stdin, flush=True)

    def _read_line(self) -> str:
        assert self._load.stdout
        line = self._load.stdout.readline().strip()
        if not line:
            name, messages = self._proxy.name, self._proxy.launcher.last_messages()
            raise BenchError(f"the load on {name} failed; {name} last said:\n{messages}")
        return line

    def _log_size(self) -> int:
        return self._proxy.log.stat().st_size if self._proxy.reads_http else 0

    def _await_log(self, start: int, requests: int) -> None:
        def logged() -> int:
            with self._proxy.log.open("rb") as log:
                log.seek(start)
                return len(self._proxy.log_marker.findall(log.read()))

        if self._proxy.reads_http and not wait_until(lambda: logged() == requests):
            raise BenchError(f"{self._proxy.name} logged {logged()} of {requests} requests")


@contextmanager
def connect(
    proxy: Contender, connections: int, streams: int = 1, await_proxy: bool = False
) -> Iterator[Client]:
    """In HTTP/2, each connection carries `streams` requests at once."""
    command = [
        str(proxy.rig.programs.load),
        f"--proxy-address={proxy.address}",
        f"--proxy-port={proxy.port}",
        f"--host={ORIGIN_HOST}",
        f"--port={proxy.job.origin_port}",
        f"--ca={proxy.ca}",
        f"--tls={' '.join(TLS.values())}",
    ]
    if proxy.job.http is Http.V2:
        command.append(f"--http2-streams={streams}")
    if not proxy.reads_http:
        command.append(f"--token={SECRET}")
    if proxy.needs_connect:
        command.append("--connect")
    if proxy.credentials:
        command.append(f"--credentials={proxy.credentials}")
    if await_proxy:
        command.append("--await-proxy")
    pipe = subprocess.PIPE
    with proxy.rig.load_side.spawn(command, stdin=pipe, stdout=pipe) as load:
        client = Client(proxy, load)
        client.open(connections)
        yield client
        load.communicate()  # At the end of its input it closes the connections politely.
