"""The proxies under test. Each has one worker, and verifies the origin unless it tunnels."""

import http.client
import json
import os
import re
import shutil
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import resolver
from certificates import Identity, make_ca, make_leaf
from errors import BenchError
from processes import PATIENCE_SECONDS, Command, is_listening
from rig import (
    KIB, ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS, SECRET, Http, Rig, configure, nginx_options,
)


@dataclass(frozen=True)
class Job:
    """What a proxy is set up for. The peers are tuned for each; eclusa has nothing to tune."""

    http: Http = Http.V1
    port: int | None = None  # the origin's, if not the usual one for `http`
    tunnel: bool = False
    bulk: bool = False  # large buffers pay
    clients: int = 128  # at once, at most

    @property
    def origin_port(self) -> int:
        return self.port or ORIGIN_PORTS[self.http]


class Contender(ABC):
    """One proxy, in a folder of its own."""

    name: str
    address = "127.0.0.1"
    port: int
    needs_connect = False
    reads_http = True  # and so adds the header and logs each request
    version_flag = "-v"
    log_marker = re.compile(rb"(?:GET|PUT) ")  # once in the line for a request, and in no other

    has_run = False
    pid: int  # set by running()

    def __init__(self, rig: Rig, job: Job = Job()) -> None:
        self.rig = rig
        self.job = job
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=rig.proxy_side.folder))
        self.launcher = replace(rig.proxy_side, folder=self.folder)
        self.program: str | Path = self.name
        self.log = self.folder / "requests.log"
        self.ca = rig.origin_ca  # what its clients trust; prepare() changes it, unless it tunnels
        self.reads_http &= not job.tunnel

    @abstractmethod
    def prepare(self) -> Command:
        """Writes what the proxy needs, and returns the command that starts it."""

    @cached_property
    def command(self) -> Command:
        return self.prepare()

    def is_ready(self) -> bool:
        return is_listening(self.address, self.port)

    @cached_property
    def credentials(self) -> str | None:
        """USER:PASSWORD for the CONNECT, if it asks for any. Read it first while it runs."""
        return None

    def version(self) -> str:
        match = re.search(r"\d+(\.\d+)+", self.launcher.run([self.program, self.version_flag]))
        return match[0] if match else "unknown"

    @contextmanager
    def running(self, wait: bool = True) -> Iterator[None]:
        with self.launcher.serve(self.command, lambda: not wait or self.is_ready()) as self.pid:
            self.has_run = True
            yield

    def make_leaf(self) -> Identity:
        """Returns a certificate for the origin's name, which its clients will trust."""
        ca = make_ca(self.launcher)
        self.ca = ca.certificate
        return make_leaf(self.launcher, ca, ORIGIN_HOST)


class Eclusa(Contender):
    name = "eclusa"
    port = 3128
    needs_connect = True
    version_flag = "--version"
    log_marker = re.compile(rb'"kind":"http"')
    mask = "true"
    workers = 1

    def __init__(self, rig: Rig, job: Job = Job()) -> None:
        super().__init__(rig, job)
        self.program = rig.programs.eclusa
        self.launcher = self.launcher.with_environment(
            ECLUSA_HOME=self.folder / "home", ECLUSA_KEY_FILE=self.folder / "master.key",
            GLIBC_TUNABLES="",
        )

    def prepare(self) -> Command:
        self.set_secret("bench", SECRET, ORIGIN_HOST, f"*.{ORIGIN_HOST}")
        if not self.job.tunnel:
            self.ca = self.folder / "ca.pem"
            self.ca.write_text(self.launcher.run([self.program, "ca", "cert"]))
        return [
            self.program, "serve",
            "--policy", self.write_policy(),
            "--listen", f"{self.address}:{self.port}",
            "--workers", str(self.workers),
            "--resolver", resolver.ADDRESS,
            "--upstream-ca", self.rig.origin_ca,
            "--audit", self.log,
        ]

    def write_policy(self) -> Path:
        template = "policy-tunnel.yaml" if self.job.tunnel else "policy.yaml"
        return configure(self.folder, template, ORIGIN_PORT=self.job.origin_port, MASK=self.mask)

    def set_secret(self, name: str, value: str, *hosts: str) -> None:
        options = [f"--host={host}" for host in hosts]
        self.launcher.run([self.program, "secret", "set", name, *options], value)

    def is_ready(self) -> bool:
        return "listening on " in self.launcher.stderr.read_text()

    @cached_property
    def credentials(self) -> str:
        variables = json.loads(self.launcher.run([self.program, "env", "--format", "json"]))
        url = urlsplit(variables["https_proxy"])
        return unquote(f"{url.username}:{url.password}")

    def ask(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        """Makes a request on the admin socket, which must succeed."""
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


class Unmasked(Eclusa):
    name = "unmasked"
    port = 3132
    mask = "false"


class IdleKeeper(Eclusa):
    """Its keeper never holds up the worker, as if it had a core of its own."""

    name = "idle-keeper"
    port = 3138

    @contextmanager
    def running(self, wait: bool = True) -> Iterator[None]:
        with super().running(wait):
            os.sched_setscheduler(self.pid, os.SCHED_IDLE, os.sched_param(0))
            yield


class Squid(Contender):
    name = "squid"
    port = 3129
    needs_connect = True

    CERTGEN = "/usr/lib/squid/security_file_certgen"
    USER = "proxy"  # whom it becomes when root starts it

    def prepare(self) -> Command:
        ca = make_ca(self.launcher)
        self.ca = ca.certificate
        file = configure(
            self.folder, "squid.conf",
            PORT=self.port, CERTIFICATE=ca.certificate, KEY=ca.key, ORIGIN_CA=self.rig.origin_ca,
            LOG=self.log, CERTGEN=self.CERTGEN, USER=self.USER,
            DESCRIPTORS=max(1024, 3 * self.job.clients),
        )
        if os.geteuid() == 0:
            shutil.chown(self.folder, self.USER)
        # The service name keeps its shared memory apart from that of any other squid.
        return [self.program, "-N", "-d", "1", "-n", f"bench{os.getpid()}", "-f", file]


class Nginx(Contender):
    name = "nginx"
    port = 3130

    def prepare(self) -> Command:
        return [self.program, *nginx_options(
            self.folder, "nginx.conf", self.make_leaf(),
            PORT=self.port, ORIGIN_CA=self.rig.origin_ca, LOG=self.log,
            BUFFER=(1024 if self.job.bulk else 4) * KIB,
            # It counts those to the origin, and closes idle ones when a sixteenth are left.
            CONNECTIONS=self.job.clients * 9 // 8 + 128,
        )]


class Haproxy(Contender):
    name = "haproxy"
    port = 3131

    def prepare(self) -> Command:
        self.log = self.launcher.stdout  # It opens no log files itself.
        values = {"PORT": self.port, "CONNECTIONS": self.job.clients}
        if self.job.tunnel:
            file = configure(self.folder, "haproxy-tunnel.cfg", **values)
        else:
            file = configure(
                self.folder, "haproxy-http2.cfg" if self.job.http is Http.V2 else "haproxy.cfg",
                CERTIFICATE=self.make_leaf().certificate, ORIGIN_CA=self.rig.origin_ca,
                BUFFER=(256 if self.job.bulk else 16) * KIB, **values,
            )
        return [self.program, "-db", "-f", file]


class Relay(Contender):
    """The floor: see relay.c."""

    name = "relay"
    port = 3133
    reads_http = False

    def prepare(self) -> Command:
        leaf = self.make_leaf()
        return [
            self.rig.programs.relay, str(self.port), leaf.certificate, leaf.key,
            ORIGIN_ADDRESS, str(self.job.origin_port), ORIGIN_HOST, self.rig.origin_ca,
        ]


class Direct(Contender):
    """No proxy: its clients go straight to the origin."""

    name = "direct"
    address = ORIGIN_ADDRESS
    port = ORIGIN_PORTS[Http.V1]
    reads_http = False

    def prepare(self) -> Command:
        raise BenchError("the origin is already running")
