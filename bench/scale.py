"""eclusa with many rules, secrets and sandboxes, and samples of what their number costs."""

import ipaddress
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import cpu
from client import connect
from contenders import Eclusa
from errors import BenchError
from measure import BRIEF_TURNS
from processes import Command
from rig import SECRET

DOMAIN = "scale.test"  # of the rules that no request uses
FIRST_SOURCE = ipaddress.ip_address("10.0.0.1")
RANGES = ipaddress.IPv4Network("10.0.0.0/8")
CREATIONS_PER_ROUND = 20
QUIET_SECONDS = 0.1  # before and after a reload


def _host(number: int) -> str:
    return f"{RANGES[number * 16]}/28" if number % 10 == 5 else f"h{number}.{DOMAIN}"


class Populated(Eclusa):
    """Each rule has a name or range and a path of its own, and grants one of the secrets."""

    rules: int  # besides those of the usual policy
    secrets = 1
    sandboxes = 0

    def prepare(self) -> Command:
        print(f"setting up {self.name}", file=sys.stderr)
        command = super().prepare()
        # The sandboxes come first, as each is slower to make once there are many secrets.
        with self.launcher.serve(command, self.is_ready):
            for number in range(self.sandboxes):
                self.newest = self.create_sandbox(number)
        for number in range(self.secrets):
            self.set_secret(f"s{number}", f"{number}-{SECRET}", f"*.{DOMAIN}")
        self.add_rules(range(self.rules))
        os.sync()
        return command

    def write_policy(self) -> Path:
        self.policy = super().write_policy()
        return self.policy

    def add_rules(self, numbers: range) -> None:
        with self.policy.open("a") as policy:
            policy.writelines(
                f"  - {{name: r{n}, hosts: [{_host(n)}], methods: [GET], paths: [/v{n}/**], "
                f"secret: s{n % self.secrets}}}\n" for n in numbers
            )
        self.rules = numbers.stop

    @contextmanager
    def running(self, wait: bool = True) -> Iterator[None]:
        with super().running(wait):
            status = self.ask("GET", "/v1/status")
            if (status["policy"]["rules"] < self.rules or len(status["secrets"]) < self.secrets
                    or status["sandboxes"] < self.sandboxes):
                raise BenchError(f"{self.name} lacks some of its rules, secrets or sandboxes")
            yield

    @cached_property
    def credentials(self) -> str:
        return f"{self.newest['name']}:{self.newest['password']}"

    def create_sandbox(self, number: int) -> dict[str, Any]:
        return self.ask("POST", "/v1/sandboxes", {
            "name": f"task-{number}",
            "ttl": "1h",
            "sources": [str(FIRST_SOURCE + number)],
            "secrets": {"bench": SECRET},
        })


class Few(Populated):
    name = "ten-of-each"
    port = 3134
    rules = secrets = sandboxes = 10


class Crowded(Populated):
    name = "crowded"
    port = 3135
    rules, secrets, sandboxes = 100_000, 1_000, 10_000


class ShortPolicy(Populated):
    name = "10k-rules"
    rules = 10_000


class LongPolicy(Populated):
    name = "100k-rules"
    rules = 100_000


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def costs(proxy: Populated) -> tuple[float, ...]:
    """CPU per request; the time to create a sandbox; the worst latency without and with a reload,
    and their difference."""
    per_request = median(cpu.per_request(proxy) for _ in range(BRIEF_TURNS))
    creation = _creation(proxy)
    quiet, reloading = _worst_latencies(proxy)
    return per_request, creation, quiet, reloading, reloading - quiet


def loading(proxy: Populated) -> float:
    """Milliseconds for a command to load the policy and find its last rule."""
    last = proxy.rules - 1
    policy = proxy.write_policy()
    proxy.add_rules(range(proxy.rules))
    command = [proxy.program, "policy", "check", "--json", "--policy", policy,
               f"https://h{last}.{DOMAIN}/v{last}/x"]
    start = time.perf_counter()
    answer = proxy.launcher.run(command)
    seconds = time.perf_counter() - start
    if json.loads(answer)["rule"] != f"r{last}":
        raise BenchError(f"the last rule did not decide: {answer}")
    return seconds * 1e3


def _creation(proxy: Populated) -> float:
    numbers = range(proxy.sandboxes, proxy.sandboxes + CREATIONS_PER_ROUND)
    time_taken = median(milliseconds(lambda: proxy.create_sandbox(number)) for number in numbers)
    for number in numbers:
        proxy.ask("DELETE", f"/v1/sandboxes/task-{number}")
    return time_taken


def _worst_latencies(proxy: Populated) -> tuple[float, float]:
    """In milliseconds, over two spans of the same length."""
    rules_before = proxy.ask("GET", "/v1/status")["policy"]["rules"]
    proxy.add_rules(range(proxy.rules, proxy.rules + 1))

    def reload() -> None:
        time.sleep(QUIET_SECONDS)
        if proxy.ask("POST", "/v1/reload")["policy"]["rules"] != rules_before + 1:
            raise BenchError("the reload did not bring the new rule into force")
        time.sleep(QUIET_SECONDS)

    with connect(proxy, 1) as client:
        client.fetch_on_each()
        reloading = client.time_during(reload)
        quiet = client.time_during(lambda: time.sleep(reloading.elapsed))
    return quiet.worst * 1e3, reloading.worst * 1e3
