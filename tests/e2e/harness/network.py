"""A host with bridges of guests, each in a new network namespace. For tests marked `isolated`."""
import ctypes
import functools
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .wait import PATIENCE, wait_for

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _current_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def _coming_back():
    home = _current_namespace()
    try:
        yield
    finally:
        _check(LIBC.setns(home, CLONE_NEWNET))
        os.close(home)


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Machine:
    """A network namespace. `addresses` has its own by IP version, once it has a link."""

    def __init__(self):
        with _coming_back():
            _check(LIBC.unshare(CLONE_NEWNET))
            self._namespace = _current_namespace()
        self._cleanup = ExitStack()
        self._cleanup.callback(os.close, self._namespace)
        self.path = f"/proc/{os.getpid()}/fd/{self._namespace}"
        self.addresses = {}
        self.sysctl("ipv6/conf/default/accept_dad", 0)
        self.sysctl("ipv6/conf/default/router_solicitations", 0)

    def close(self):
        self._cleanup.close()

    @contextmanager
    def entered(self):
        """Sockets, threads and processes that are made in this block belong to the machine."""
        with _coming_back():
            _check(LIBC.setns(self._namespace, CLONE_NEWNET))
            yield

    def run(self, *command, check=True, **options):
        with self.entered():
            result = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                                    timeout=PATIENCE, **options)
        assert not check or result.returncode == 0, result.stderr
        return result

    def ip(self, *commands):
        return self.run("ip", "-batch", "-", input="\n".join(commands) + "\n").stdout

    def sysctl(self, name, value):
        """Sets one under net/, if the kernel has it."""
        with self.entered():
            path = Path("/proc/sys/net", name)
            if path.exists():
                path.write_text(str(value))

    def open_socket(self, *arguments):
        """It is closed with the machine, if not before."""
        with self.entered():
            sock = self._cleanup.enter_context(socket.socket(*arguments))
        sock.settimeout(PATIENCE)
        return sock

    def listen(self, address, port=0, kind=socket.SOCK_STREAM):
        sock = self.open_socket(family_of(address), kind)
        if sock.family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        sock.bind((address, port))
        if kind == socket.SOCK_STREAM:
            sock.listen()
        return sock

    def connect(self, address, port, kind=socket.SOCK_STREAM, *, source=None, patience=PATIENCE):
        sock = self.open_socket(family_of(address), kind)
        sock.settimeout(patience)
        if source:
            sock.bind((source, 0))
        sock.connect((address, port))
        return sock


class Guest(Machine):
    """Its eth0 is joined to the bridge's `port`, and its default routes lead to the bridge."""

    def __init__(self, bridge, number):
        super().__init__()
        self.port = f"{bridge.name}p{number}"
        self.mac, self.addresses = bridge.mac_of(number), bridge.addresses_of(number)
        bridge.host.ip(
            f"link add {self.port} up master {bridge.name} type veth "
            f"peer name eth0 address {self.mac} netns {self.path}")
        self.ip("link set lo up", "link set eth0 up", *_assign(self.addresses, "eth0"),
                *(f"route add default via {gateway}" for gateway in bridge.addresses.values()))
        for machine, link in (self, "eth0"), (bridge.host, self.port), (bridge.host, bridge.name):
            wait_for(lambda: "state UP" in machine.ip(f"link show {link}"), f"{link} to come up")

    @property
    def pin(self):
        """The value of --guest for it, without the MAC."""
        return f"{self.port}={self.addresses[4]},{self.addresses[6]}"


class Bridge:
    """Bridge N is brN, and has the first address of 10.0.N.0/24 and of fd00:N::/64."""

    def __init__(self, host, number):
        self.host, self.number, self.name = host, number, f"br{number}"
        self.mac, self.addresses = self.mac_of(1), self.addresses_of(1)
        self.guests = []
        host.ip(f"link add {self.name} up address {self.mac} type bridge",
                *_assign(self.addresses, self.name))

    def mac_of(self, member):
        return f"02:00:00:00:{self.number:02x}:{member:02x}"

    def addresses_of(self, member):
        return {4: f"10.0.{self.number}.{member}", 6: f"fd00:{self.number}::{member}"}

    def add_guest(self):
        self.guests.append(Guest(self, len(self.guests) + 2))
        return self.guests[-1]


class Host(Machine):
    """It forwards between its bridges, and has no firewall. Closing it closes their guests."""

    def __init__(self):
        super().__init__()
        self.bridges = []
        self.ip("link set lo up")
        self.sysctl("ipv4/ip_forward", 1)
        self.sysctl("ipv6/conf/all/forwarding", 1)
        for name in "all", "default":
            self.sysctl(f"ipv4/conf/{name}/rp_filter", 0)
        self.filter_bridged_packets(False)

    def filter_bridged_packets(self, enabled):
        """Whether br_netfilter, if it is loaded, shows them to the IP rules, as under Docker."""
        for name in "iptables", "ip6tables":
            self.sysctl(f"bridge/bridge-nf-call-{name}", int(enabled))

    def add_bridge(self):
        self.bridges.append(Bridge(self, len(self.bridges) + 1))
        return self.bridges[-1]

    def close(self):
        for bridge in self.bridges:
            for guest in bridge.guests:
                guest.close()
        super().close()


def _assign(addresses, link):
    return [f"address add {addresses[4]}/24 dev {link}",
            f"address add {addresses[6]}/64 dev {link} nodad"]


@functools.cache
def kernel_takes(*command):
    """Whether the command succeeds on a new host."""
    if not shutil.which(command[0]):
        return False
    host = Host()
    try:
        return host.run(*command, check=False).returncode == 0
    finally:
        host.close()
