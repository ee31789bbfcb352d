"""What all contenders share: a scratch folder, two cores, the TLS settings and the origin."""

import base64
import os
import re
import resource
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import resolver
from certificates import Identity, make_ca, make_leaf
from errors import BenchError
from processes import SEARCH_PATH, Command, Launcher, find_program, is_listening

KIB, MIB, GIB = 2**10, 2**20, 2**30

ORIGIN_HOST = "origin.test"
ORIGIN_ADDRESS = "127.0.0.2"
SECRET = "bench-0123456789abcdefghijklmnopqrstuvwxyz"
TLS = {"PROTOCOL": "TLSv1.3", "CIPHER": "TLS_AES_128_GCM_SHA256", "GROUP": "X25519"}

TEMPLATES = Path(__file__).resolve().parent / "conf"


class Http(Enum):
    """The version on both sides of a proxy."""

    V1 = "http/1.1"
    V2 = "h2"


# Each answers 505 to the other version.
ORIGIN_PORTS = {Http.V1: 8443, Http.V2: 8444}
EVENTS_PORT = 8445


@dataclass(frozen=True)
class File:
    """Something that the origin serves."""

    path: str
    size: int


SMALL_FILE = File("/files/small", KIB)
LARGE_FILE = File("/files/large", GIB)
TEXT_FILE = File("/files/text", 32 * MIB)
UPLOAD = File("/files/upload", 16 * MIB)  # is taken, and answered with SMALL_FILE


@dataclass(frozen=True)
class Programs:
    eclusa: Path
    load: Path
    relay: Path


@dataclass(frozen=True)
class Rig:
    proxy_side: Launcher  # a core for the proxy alone
    load_side: Launcher  # another for the load, the origin and this program
    spare_core: int  # a third if there is one, or else the load's
    origin_ca: Path
    origin_leaf: Identity
    programs: Programs


def configure(folder: Path, template: str, **values: object) -> Path:
    """Copies a file from conf/ into `folder`, with each @NAME@ filled in."""
    values |= TLS | {
        "ORIGIN_HOST": ORIGIN_HOST,
        "ORIGIN_ADDRESS": ORIGIN_ADDRESS,
        "HTTP1_PORT": ORIGIN_PORTS[Http.V1],
        "HTTP2_PORT": ORIGIN_PORTS[Http.V2],
        "RESOLVER": resolver.ADDRESS,
        "SECRET": SECRET,
    }
    text = (TEMPLATES / template).read_text()
    path = folder / template
    path.write_text(re.sub(r"@([A-Z0-9_]+)@", lambda match: str(values[match[1]]), text))
    return path


def nginx_options(folder: Path, template: str, leaf: Identity, **values: object) -> Command:
    file = configure(folder, template, CERTIFICATE=leaf.certificate, KEY=leaf.key, **values)
    return ["-p", folder, "-c", file, "-e", "stderr"]


@contextmanager
def assemble(programs: Programs) -> Iterator[Rig]:
    """Starts the origin and its name server. Nothing is left once the block ends."""
    proxy_core, load_core, spare_core = _choose_cores()
    os.sched_setaffinity(0, {load_core})
    os.umask(0o022)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="eclusa-bench-") as name:
        folder = Path(name)
        folder.chmod(0o755)  # Started by root, nginx and squid change to other users.
        environment = {
            "PATH": SEARCH_PATH,
            "OPENSSL_CONF": configure(folder, "openssl.cnf"),
            "GLIBC_TUNABLES": "glibc.malloc.tcache_count=256",  # for the peers
        }
        load_side = Launcher(folder, (load_core,), environment)
        proxy_side = replace(load_side, cores=(proxy_core,))
        origin = load_side.within("origin")
        ca = make_ca(origin)
        leaf = make_leaf(origin, ca, ORIGIN_HOST)
        with _serve_origin(origin, leaf), resolver.serve(ORIGIN_HOST, ORIGIN_ADDRESS):
            yield Rig(proxy_side, load_side, spare_core, ca.certificate, leaf, programs)


def _choose_cores() -> tuple[int, int, int]:
    """Returns three CPUs, on different physical cores if it can. With two, the last repeats."""
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise BenchError("two cores are needed: one for the proxy, one for the load and the origin")

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.read_text() if path.exists() else str(cpu)

    apart = {siblings(cpu): cpu for cpu in others if siblings(cpu) != siblings(first)}
    second, *rest = apart.values() or others
    return first, second, rest[0] if rest else second


@contextmanager
def _serve_origin(launcher: Launcher, leaf: Identity) -> Iterator[None]:
    for file in SMALL_FILE, LARGE_FILE:
        path = launcher.folder / file.path.lstrip("/")
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.truncate(path, file.size)  # Sparse, so it takes no room.
    # Base64 without a line ending is what looks most like a key to the masking.
    text = base64.b64encode(os.urandom(TEXT_FILE.size * 3 // 4))
    (launcher.folder / TEXT_FILE.path.lstrip("/")).write_bytes(text)
    # A copy shares no pages with the nginx under test, whose PSS it would lower.
    program = shutil.copy(find_program("nginx"), launcher.folder)
    command = [program, *nginx_options(
        launcher.folder, "origin.conf", leaf,
        SMALL_PATH=SMALL_FILE.path, UPLOAD_PATH=UPLOAD.path, UPLOAD_SIZE=UPLOAD.size,
    )]
    with launcher.serve(command, lambda: is_listening(ORIGIN_ADDRESS, ORIGIN_PORTS[Http.V1])):
        yield
