"""Puts mixed traffic and faults through one instance. Exits with 1 if it leaks, gives a wrong
answer, or leaves a request out of its log."""
import argparse
import contextlib
import itertools
import json
import math
import os
import random
import resource
import select
import signal
import socket
import ssl
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.pki import Authority
from harness.program import ECLUSA, SANITIZER_SIGNS, Eclusa, Server
from harness.sandbox import Admin, Guest
from harness.wait import PATIENCE, wait_for
from harness.wire import Wire
from harness.workers import stopped

import vitals
from ledger import Ledger
from origins import Origins, key_of
from traffic import ACTS, Visit, plain_http, unknown_host

WORKERS, SANDBOXES, KILLS = 4, 8, 6
ACTS_PER_SECOND, CLIENTS = 20, 64
BATCH = 50
CHORE_SECONDS = 2
REST_SECONDS = 12  # for connections to linger, and for workers to give memory back
FAULTS_SHOWN = 20


def paced(count, seconds):
    """Counts up, evenly over that time. It falls behind rather than skip."""
    start = time.monotonic()
    for number in range(count):
        time.sleep(max(0, start + seconds * number / count - time.monotonic()))
        yield number


class Soak:
    def __init__(self, eclusa):
        authority = Authority(eclusa.folder)
        self.eclusa, self.ledger, self.origins = eclusa, Ledger(), Origins(authority)
        self.versions = itertools.count()
        self.rotate_the_key()
        eclusa.write_policy(self.origins.policy(0))
        self.proxy = proxy = Server(eclusa, [
            "--policy", eclusa.policy_file, "--listen", "127.0.0.1:0", "--workers", WORKERS,
            "--resolver", self.origins.dns.endpoint, "--upstream-ca", authority.path,
            "--metrics", "127.0.0.1:0", "--audit-rotate", "4MB", "--reply-timeout", "10s",
            "--keepalive-timeout", "24h"])
        proxy.trust_in_http2 = ssl.create_default_context(cafile=eclusa.home / "ca.pem")
        proxy.trust_in_http2.set_alpn_protocols(["h2"])
        self.admin = Admin(proxy)
        self.guests = [Guest.of(proxy, "default"), *map(self.create, ["first", "second"])]
        self.crowd_guests = [self.create(f"crowd-{number}") for number in range(SANDBOXES)]
        self.crowd = []

    def create(self, name):
        return self.admin.guest(name, secrets={"key": key_of(name)})

    def status(self):
        return self.admin.call("GET", "/v1/status")[1]

    def perform(self, act, guest):
        with self.ledger.act(act.__name__):
            visit = Visit(self.ledger, self.origins, guest)
            with visit.wire:
                act(visit)

    # What the operator does meanwhile

    def rotate_the_key(self):
        self.eclusa.set_secret("key", key_of("default", next(self.versions)), "--host", "*.test",
                               "--host", "*.many.test")

    def reload(self):
        self.proxy.reload(self.origins.policy(next(self.versions)))

    def use_a_new_sandbox(self):
        guest = self.create(f"task-{next(self.versions)}")
        for act in random.sample([act for act in ACTS if ACTS[act] >= 3], 3):
            self.perform(act, guest)
        self.eclusa.run("sandbox", "rm", guest.name)

    def scrape(self):
        host, port = self.status()["metrics"].split(":")
        with Wire(socket.create_connection((host, int(port)), PATIENCE)) as wire:
            wire.send_head("GET /metrics HTTP/1.1", {"Host": "eclusa"})
            assert wire.read_message().status == 200

    def do_chores(self, seconds):
        chores = [self.use_a_new_sandbox, self.reload, self.rotate_the_key, self.scrape]
        for number in paced(max(len(chores), int(seconds / CHORE_SECONDS)), seconds):
            with self.ledger.act((chore := chores[number % len(chores)]).__name__):
                chore()

    # The crowd: connections that stay open

    def arrivals(self):
        """New connections, dealt out to the workers in turn, so that a kill takes a known share
        and no worker runs out of places."""
        for turn in itertools.count():
            others = self.status()["workers"]
            others.pop(turn % len(others))
            with stopped(others):
                batch = [Visit(self.ledger, self.origins, random.choice(self.crowd_guests))
                         for _ in range(BATCH)]
                self.perform(unknown_host, self.guests[0])  # is accepted after all of those
            try:
                while batch:
                    yield batch.pop()
            finally:
                for visit in batch:
                    visit.wire.socket.close()

    def join(self, visit):
        with self.ledger.act("crowd_joins"):
            # Half are in the clear, which keeps this program well within a core.
            visit.ask = visit.enter().get if random.random() < 0.5 else partial(plain_http, visit)
            visit.ask()
            self.crowd.append(visit)

    def kill_a_worker(self):
        victim, struck = random.choice(self.status()["workers"]), time.monotonic()
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: not Path(f"/proc/{victim}").exists(), "the worker to be gone")
        self.ledger.kills.append((struck, time.monotonic()))
        with select.epoll() as poll:
            for visit in self.crowd:
                poll.register(visit.wire.socket, select.EPOLLRDHUP)
            cut = {fd for fd, _ in poll.poll(0, len(self.crowd) + 1)}
        self.crowd = [visit for visit in self.crowd if visit.wire.socket.fileno() not in cut]

    def gather(self, size, seconds):
        with contextlib.closing(self.arrivals()) as arrivals:
            for _ in paced(size - len(self.crowd), seconds):
                self.join(next(arrivals))

    def tend_the_crowd(self, size, seconds, kills):
        """Fills it, has each member ask again, and lets it go. Returns the vitals at its height."""
        self.gather(size, seconds / 2)
        height = self.status()["connections"], vitals.take(self.proxy.process.pid)
        for _ in paced(kills, seconds / 2):
            self.kill_a_worker()
            self.gather(min(size, len(self.crowd) + size // 2 // kills), seconds / 2 / kills)
        for number in paced(len(self.crowd), seconds / 2 if not kills else 0):
            with self.ledger.act("crowd_asks_again"):
                self.crowd[number].ask()
        random.shuffle(self.crowd)
        while self.crowd:
            self.crowd.pop().wire.socket.close()
        return height

    def wave(self, title, seconds, size=0, kills=0):
        """Returns the vitals once all is quiet again."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            crowd = pool.submit(self.tend_the_crowd, size, seconds, kills)
            chores = pool.submit(self.do_chores, seconds)
            for _ in paced(int(seconds * ACTS_PER_SECOND), seconds):
                act, = random.choices(list(ACTS), ACTS.values())
                pool.submit(self.perform, act, random.choice(self.guests))
        chores.result()
        connections, height = crowd.result()
        wait_for(lambda: self.status()["connections"] == 0, "the connections to close")
        self.origins.hang_up()
        time.sleep(REST_SECONDS)
        rest = vitals.take(self.proxy.process.pid)
        print(title)
        if size:
            print(f"  with {connections:,} connections: {vitals.describe(height)}")
        print(f"  at rest: {vitals.describe(rest)}", flush=True)
        return rest

    def audit(self):
        """Stops the instance, and returns what is wrong with its log."""
        self.proxy.stop()
        records = map(json.loads, self.eclusa.run("log", "--json").stdout.splitlines())
        in_flight, lost, faults = self.ledger.reconcile(records)
        verdict = self.eclusa.json("log", "verify", status=None)
        print(f"{len(self.ledger.entries):,} requests; {in_flight} in flight at "
              f"{len(self.ledger.kills)} kills, of which {lost} have no record")
        print(f"{verdict['verified']:,} records verified")
        return faults + [problem["message"] for problem in verdict["problems"]]


def judge(soak, seconds, size):
    start = soak.wave("Warming up", seconds * 0.1)
    killed = soak.wave(f"A wave with {KILLS} kills", seconds * 0.3, size, KILLS)
    before = soak.wave("A wave with none", seconds * 0.3, size)
    end = soak.wave("Another", seconds * 0.3, size)

    allowances = vitals.ABOVE_THE_START, vitals.ABOVE_THE_LAST_WAVE
    if b"__asan_init" in Path(ECLUSA).read_bytes():
        print("Memory was NOT CHECKED: AddressSanitizer holds on to what is freed.")
        allowances = math.inf, math.inf
    faults = [f"since the start, {fault}" for fault in vitals.excess(start, end, allowances[0])]
    faults += [f"in the last wave, {fault}" for fault in vitals.excess(before, end, allowances[1])]
    if killed.keys() != end.keys() or soak.status()["worker_restarts"] != KILLS:
        faults.append("a process ended that nobody killed")
    if any(reading.descriptors is None for reading in end.values()):
        print("Descriptors marked ? were NOT CHECKED: the kernel hides them. Run this as root.")
    faults += soak.ledger.unexcused_failures() + soak.audit()
    return faults + [line for line in soak.proxy.log.splitlines()
                     if any(sign in line for sign in SANITIZER_SIGNS)]


def positive(text):
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=positive, default=600,
                        help="of traffic (default: %(default)s)")
    parser.add_argument("--connections", type=positive, default=10_000,
                        help="held open at once (default: %(default)s)")
    options = parser.parse_args()
    if not os.environ.get("ECLUSA_ISOLATED"):
        parser.error("this needs a network namespace; allow user namespaces, or run it as root")
    files, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], 2 * options.connections
    if files < needed:
        parser.error(f"this needs a hard limit of {needed} open files, or fewer --connections")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="eclusa-soak-") as folder:
        eclusa = Eclusa(Path(folder))
        try:
            faults = judge(Soak(eclusa), options.seconds, options.connections)
        finally:
            for server in eclusa.servers:
                server.stop()
    for fault in faults[:FAULTS_SHOWN]:
        print("FAULT:", fault)
    print(f"Failed, with {len(faults)} faults" if faults else "Passed")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
