"""The proxies under test. Each has one worker, verifies the origin, adds the header and logs."""

import json
import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from certificates import make_ca, make_leaf
from processes import Command, is_listening
from rig import (
    ORIGIN_ADDRESS, ORIGIN_HOST, ORIGIN_PORTS, SECRET, Http, Rig, configure, nginx_command,
)


class Contender(ABC):
    """One life of one proxy, in a folder of its own."""

    name: str
    port: int
    needs_connect = False
    version_flag = "-v"
    log_marker = b"GET "  # once in the line for a request, and in no other line

    ca: Path  # what its clients trust; set by prepare()
    pid: int  # set by running()

    def __init__(self, rig: Rig, http: Http = Http.V1) -> None:
        self.rig = rig
        self.http = http
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=rig.proxy_side.folder))
        self.launcher = replace(rig.proxy_side, folder=self.folder)
        self.program: str | Path = self.name
        self.log = self.folder / "requests.log"

    @abstractmethod
    def prepare(self) -> Command:
        """Writes what the proxy needs, and returns the command that starts it."""

    def is_ready(self) -> bool:
        return is_listening("127.0.0.1", self.port)

    def credentials(self) -> str | None:
        """USER:PASSWORD for the CONNECT, if the running proxy asks for any."""
        return None

    def version(self) -> str:
        match = re.search(r"\d+(\.\d+)+", self.launcher.run([self.program, self.version_flag]))
        return match[0] if match else "unknown"

    @contextmanager
    def running(self) -> Iterator["Contender"]:
        with self.launcher.serve(self.prepare(), self.is_ready) as self.pid:
            yield self


class Eclusa(Contender):
    name = "eclusa"
    port = 3128
    needs_connect = True
    version_flag = "--version"
    log_marker = b'"kind":"http"'
    mask = "true"

    def __init__(self, rig: Rig, http: Http = Http.V1) -> None:
        super().__init__(rig, http)
        self.program = rig.eclusa
        self.launcher = self.launcher.with_environment(
            ECLUSA_HOME=self.folder / "home", ECLUSA_KEY_FILE=self.folder / "master.key"
        )

    def prepare(self) -> Command:
        self.launcher.run([self.program, "secret", "set", "bench", "--host", ORIGIN_HOST], SECRET)
        self.ca = self.folder / "ca.pem"
        self.ca.write_text(self.launcher.run([self.program, "ca", "cert"]))
        return [
            self.program, "serve",
            "--policy", configure(
                self.folder, "policy.yaml", ORIGIN_PORT=ORIGIN_PORTS[self.http], MASK=self.mask
            ),
            "--listen", f"127.0.0.1:{self.port}",
            "--workers", "1",
            "--resolver", f"127.0.0.1:{self.rig.resolver_port}",
            "--upstream-ca", self.rig.origin_ca,
            "--audit", self.log,
        ]

    def is_ready(self) -> bool:
        return "listening on " in self.launcher.stderr.read_text()

    def credentials(self) -> str:
        variables = json.loads(self.launcher.run([self.program, "env", "--format", "json"]))
        url = urlsplit(variables["https_proxy"])
        return unquote(f"{url.username}:{url.password}")


class Unmasked(Eclusa):
    name = "unmasked"
    port = 3132
    mask = "false"


class Squid(Contender):
    name = "squid"
    port = 3129
    needs_connect = True

    CERTGEN = "/usr/lib/squid/security_file_certgen"
    USER = "proxy"  # whom it becomes when root starts it

    def prepare(self) -> Command:
        ca = make_ca(self.launcher)
        self.ca = ca.certificate
        hosts = self.folder / "hosts"
        hosts.write_text(f"{ORIGIN_ADDRESS} {ORIGIN_HOST}\n")
        file = configure(
            self.folder, "squid.conf",
            PORT=self.port, CERTIFICATE=ca.certificate, KEY=ca.key, ORIGIN_CA=self.rig.origin_ca,
            LOG=self.log, HOSTS=hosts, CERTGEN=self.CERTGEN, USER=self.USER,
        )
        if os.geteuid() == 0:
            shutil.chown(self.folder, self.USER)
        # The service name keeps its shared memory apart from that of any other squid.
        return [self.program, "-N", "-d", "1", "-n", f"bench{os.getpid()}", "-f", file]


class Nginx(Contender):
    name = "nginx"
    port = 3130

    def prepare(self) -> Command:
        ca = make_ca(self.launcher)
        self.ca = ca.certificate
        return nginx_command(
            self.folder, "nginx.conf", make_leaf(self.launcher, ca, ORIGIN_HOST),
            PORT=self.port, ORIGIN_CA=self.rig.origin_ca, LOG=self.log,
        )


class Haproxy(Contender):
    name = "haproxy"
    port = 3131

    def prepare(self) -> Command:
        ca = make_ca(self.launcher)
        self.ca = ca.certificate
        self.log = self.launcher.stdout  # It opens no log files itself.
        leaf = make_leaf(self.launcher, ca, ORIGIN_HOST)
        file = configure(
            self.folder, "haproxy-http2.cfg" if self.http is Http.V2 else "haproxy.cfg",
            PORT=self.port, CERTIFICATE=leaf.certificate, ORIGIN_CA=self.rig.origin_ca,
        )
        return [self.program, "-db", "-f", file]


CONTENDERS: dict[str, type[Contender]] = {
    kind.name: kind for kind in (Eclusa, Unmasked, Squid, Nginx, Haproxy)
}
