"""Drives the load generator (load.c), and checks that the proxy did the whole job."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from contenders import Contender
from errors import BenchError
from processes import wait_until
from rig import ORIGIN_HOST, ORIGIN_PORTS, TLS, File, Http


@dataclass(frozen=True)
class Pace:
    bytes_per_second: int
    stall_ms: int  # after every 128 MiB


FULL_SPEED = Pace(0, 0)


class Client:
    """Open connections to one proxy. The load generator's own deadline bounds every call."""

    def __init__(self, proxy: Contender, load: "subprocess.Popen[str]", connections: int) -> None:
        assert load.stdin and load.stdout
        self._proxy = proxy
        self._connections = connections
        self._commands = load.stdin
        self._results = load.stdout
        negotiated = self._read_result()
        if negotiated.upper() != " ".join(TLS.values()).upper():
            raise BenchError(f"{proxy.name} negotiated {negotiated}, unlike the others")

    def fetch(self, file: File, requests: int, pace: Pace = FULL_SPEED) -> float:
        """Returns once every request is answered and logged, with the seconds until answered."""
        log_start = self._proxy.log.stat().st_size
        seconds = self._command(
            "get", file.path, file.size, requests, pace.bytes_per_second, pace.stall_ms
        )
        self._await_log(log_start, requests)
        return seconds

    @contextmanager
    def stalling(self, file: File) -> Iterator[None]:
        """Within the block, each HTTP/2 connection has a download whose window is full."""
        self._command("hold", file.path, file.size)
        yield
        log_start = self._proxy.log.stat().st_size
        self._command("drop")
        self._await_log(log_start, self._connections)

    def _command(self, *words: object) -> float:
        with suppress(BrokenPipeError):  # Reading the result reports it.
            print(*words, file=self._commands, flush=True)
        return float(self._read_result())

    def _read_result(self) -> str:
        result = self._results.readline().strip()
        if not result:
            name, messages = self._proxy.name, self._proxy.launcher.last_messages()
            raise BenchError(f"the load on {name} failed; {name} last said:\n{messages}")
        return result

    def _await_log(self, start: int, requests: int) -> None:
        def logged() -> int:
            with self._proxy.log.open("rb") as log:
                log.seek(start)
                return log.read().count(self._proxy.log_marker)

        if not wait_until(lambda: logged() == requests):
            raise BenchError(f"{self._proxy.name} logged {logged()} of {requests} requests")


@contextmanager
def connect(proxy: Contender, connections: int, streams: int = 1) -> Iterator[Client]:
    """In HTTP/2, each connection carries `streams` requests at once."""
    command = [
        str(proxy.rig.load),
        f"--proxy-port={proxy.port}",
        f"--host={ORIGIN_HOST}",
        f"--port={ORIGIN_PORTS[proxy.http]}",
        f"--ca={proxy.ca}",
        f"--connections={connections}",
    ]
    if proxy.http is Http.V2:
        command.append(f"--http2-streams={streams}")
    if proxy.needs_connect:
        command.append("--connect")
    if credentials := proxy.credentials():
        command.append(f"--credentials={credentials}")
    pipe = subprocess.PIPE
    with proxy.rig.load_side.spawn(command, stdin=pipe, stdout=pipe) as load:
        yield Client(proxy, load, connections)
        load.communicate()  # At the end of its input it closes the connections politely.
