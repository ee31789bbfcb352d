"""Measures how fast a run starts beside srt, and what 10,000 sandboxes cost. Prints Markdown."""

import argparse
import http.client
import ipaddress
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

from contenders import Eclusa
from errors import BenchError
from measures import cpu_per_request
from processes import PATIENCE_SECONDS, SEARCH_PATH, Command, find_program
from report import summary, table
from rig import SECRET, Rig, assemble
from run import add_common_options, conduct

CROWD = 10_000
CREATIONS_PER_ROUND = 100
STARTS_PER_ROUND = 3
FIRST_SOURCE = ipaddress.ip_address("10.0.0.1")

Sample = Callable[[], float]
Row = list[str]


class Host(Eclusa):
    """A server whose client is the last sandbox that was made."""

    def __init__(self, rig: Rig, port: int) -> None:
        super().__init__(rig)
        self.port = port
        self.last: dict[str, Any] = {}

    def credentials(self) -> str:
        return f"{self.last['name']}:{self.last['password']}"

    def ask(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        connection = http.client.HTTPConnection("eclusa")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(PATIENCE_SECONDS)
            connection.sock.connect(str(next(self.folder.glob("home/instances/*.sock"))))
            connection.request(method, path, json.dumps(body) if body else None)
            reply = connection.getresponse()
            answer: dict[str, Any] = json.load(reply)
        if reply.status >= 300:
            raise BenchError(f"{method} {path} failed: {answer}")
        return answer

    def create(self, number: int) -> dict[str, Any]:
        return self.ask("POST", "/v1/sandboxes", {
            "name": f"task-{number}",
            "ttl": "1h",
            "sources": [str(FIRST_SOURCE + number)],
            "secrets": {"bench": SECRET},
        })

    def fill(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.last = self.create(number)

    def milliseconds_to_create(self) -> float:
        numbers = range(CROWD, CROWD + CREATIONS_PER_ROUND)
        time_taken = median(milliseconds(lambda: self.create(number)) for number in numbers)
        for number in numbers:
            self.ask("DELETE", f"/v1/sandboxes/task-{number}")
        return time_taken


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def compare(title: str, subject: Sample, yardstick: Sample, rounds: int) -> Row:
    print(title, file=sys.stderr)
    samples: dict[Sample, list[float]] = {subject: [], yardstick: []}
    for number in range(rounds):
        for sample in (subject, yardstick) if number % 2 else (yardstick, subject):
            samples[sample].append(sample())
    ratios = [ours / theirs for ours, theirs in zip(*samples.values(), strict=True)]
    return [title, *map(summary, samples.values()), summary(ratios)]


def measure_start(eclusa: Path, rounds: int) -> Row:
    with tempfile.TemporaryDirectory(prefix="eclusa-bench-") as home:
        project = Path(home, "project")
        subprocess.run(["git", "init", "--quiet", project], check=True)

        def starter(command: Command) -> Sample:
            def start() -> None:
                result = subprocess.run(command, cwd=project, capture_output=True, text=True,
                                        env={"PATH": SEARCH_PATH, "HOME": home},
                                        timeout=PATIENCE_SECONDS)
                if result.returncode != 0:
                    raise BenchError(f"{command[0]} failed:\n{result.stderr}")

            start()  # The first makes keys and fills caches.
            return lambda: median(milliseconds(start) for _ in range(STARTS_PER_ROUND))

        return compare("`eclusa run -- true` against `srt true`, ms",
                       starter([eclusa, "run", "--", "true"]),
                       starter([find_program("srt"), "true"]), rounds)


def measure_crowd(rig: Rig, rounds: int) -> list[Row]:
    crowded, quiet = Host(rig, 3128), Host(rig, 3129)
    with crowded.running(), quiet.running():
        print(f"Making {CROWD} sandboxes", file=sys.stderr)
        crowded.fill(range(CROWD))
        quiet.fill(range(1))
        os.sync()
        return [
            compare(f"CPU for a request among {CROWD:,} sandboxes against one, µs",
                    lambda: cpu_per_request(crowded), lambda: cpu_per_request(quiet), rounds),
            compare(f"Creating a sandbox among {CROWD:,} against one, ms",
                    crowded.milliseconds_to_create, quiet.milliseconds_to_create, rounds),
        ]


def benchmark(options: argparse.Namespace) -> str:
    rows = [measure_start(options.eclusa.resolve(), options.rounds)]
    with assemble(options.eclusa.resolve(), options.load.resolve()) as rig:
        rows += measure_crowd(rig, options.rounds)
    return table(["Measure", "Subject", "Against", "Ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    sys.exit(conduct(benchmark, parser.parse_args()))
