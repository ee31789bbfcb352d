"""Drives the load generator (load.c), and checks that the proxy did the whole job."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from contenders import Contender
from errors import BenchError
from processes import wait_until
from rig import ORIGIN_HOST, ORIGIN_PORT, TLS, File


@dataclass(frozen=True)
class Pace:
    bytes_per_second: int
    stall_ms: int  # after every 128 MiB


FULL_SPEED = Pace(0, 0)


class Client:
    """Open connections to one proxy. The load generator's own deadline bounds every call."""

    def __init__(self, proxy: Contender, load: "subprocess.Popen[str]") -> None:
        assert load.stdin and load.stdout
        self._proxy = proxy
        self._batches = load.stdin
        self._results = load.stdout
        negotiated = self._read_result()
        if negotiated.upper() != " ".join(TLS.values()).upper():
            raise BenchError(f"{proxy.name} negotiated {negotiated}, unlike the others")

    def fetch(self, file: File, requests: int, pace: Pace = FULL_SPEED) -> None:
        """Returns once every request has been answered and logged."""
        log_start = self._proxy.log.stat().st_size
        batch = "get", file.path, file.size, requests, pace.bytes_per_second, pace.stall_ms
        with suppress(BrokenPipeError):  # Reading the result reports it.
            print(*batch, file=self._batches, flush=True)
        self._read_result()
        self._await_log(log_start, requests)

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
def connect(proxy: Contender, connections: int) -> Iterator[Client]:
    command = [
        str(proxy.rig.load),
        f"--proxy-port={proxy.port}",
        f"--host={ORIGIN_HOST}",
        f"--port={ORIGIN_PORT}",
        f"--ca={proxy.ca}",
        f"--connections={connections}",
    ]
    if proxy.needs_connect:
        command.append("--connect")
    if credentials := proxy.credentials():
        command.append(f"--credentials={credentials}")
    pipe = subprocess.PIPE
    with proxy.rig.load_side.spawn(command, stdin=pipe, stdout=pipe) as load:
        yield Client(proxy, load)
        load.communicate()  # At the end of its input it closes the connections politely.
