"""eclusa on a host of its own, with guests on a bridge. For tests marked `isolated`.

Importing `machine_fixture` moves each of a module's tests, with its other fixtures, into a new
network namespace, in which every port is free. Import `premises_fixture` too, to have `premises`.
"""
import functools
import os
import socket

import pytest

from .dns import Answer, query
from .network import Host, kernel_takes
from .wire import Wire, endpoint

PROXY_PORT, TRANSPARENT_PORT, DNS_PORT = 3128, 3129, 53
KERNEL_PROBE = """
table bridge probe { chain c { type filter hook input priority 0; }; }
table inet probe { chain c { type nat hook prerouting priority 0; fib saddr type local accept; }; }
"""


class Premises:
    """The guests `ana` and `bo`, and the `outside` beyond the host, each made on first use."""

    def __init__(self, host, eclusa, serve, make_origin):
        self.host, self.eclusa, self._serve, self._make_origin = host, eclusa, serve, make_origin
        self.bridge = host.add_bridge()
        self.gateway = self.bridge.addresses[4]

    @functools.cached_property
    def ana(self):
        return self.bridge.add_guest()

    @functools.cached_property
    def bo(self):
        return self.bridge.add_guest()

    @functools.cached_property
    def outside(self):
        return self.host.add_bridge().add_guest()

    def outside_origin(self, **options):
        """One that a guest can reach directly, until there is a firewall."""
        with self.outside.entered():
            return self._make_origin(address=self.outside.addresses[4], **options)

    def serve(self, policy, *arguments, capture=True):
        """Starts eclusa on the bridge's addresses."""
        doors = {"--listen": PROXY_PORT}
        if capture:
            doors.update({"--transparent": TRANSPARENT_PORT, "--dns": DNS_PORT})
        self.server = self._serve(policy, *arguments, *(
            word for option, port in doors.items() for address in self.bridge.addresses.values()
            for word in (option, endpoint(address, port))))
        return self.server

    def confine(self, *arguments):
        """Loads what `eclusa firewall` prints for the running instance."""
        if not kernel_takes("nft", KERNEL_PROBE):
            pytest.skip("needs nft, and a kernel with its bridge and inet families")
        rules = self.eclusa.run("firewall", "--bridge", self.bridge.name,
                                "--port-prefix", f"{self.bridge.name}p", *arguments).stdout
        self.host.run("nft", "-f", "-", input=rules)

    def admit(self, guest, name, *options):
        """Makes the guest a sandbox, known by its addresses."""
        sources = [word for address in guest.addresses.values() for word in ("--source", address)]
        self.eclusa.run("sandbox", "create", name, *sources, *options)

    def look_up(self, guest, name, server=None):
        with guest.connect(server or self.gateway, DNS_PORT, socket.SOCK_DGRAM) as sock:
            sock.send(query(name))
            return Answer(sock.recv(512))

    def dial(self, guest, name, port):
        """A connection as a program makes it that knows of no proxy."""
        return Wire(guest.connect(self.look_up(guest, name).address, port))

    def tool(self, guest, *command, env=(), **options):
        """Runs a real client in the guest, whose resolver is the gateway."""
        folder = self.eclusa.folder
        (folder / "resolv.conf").write_text(f"nameserver {self.gateway}\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: dns\n")
        script = ("mount --bind resolv.conf /etc/resolv.conf && "
                  'mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@"')
        environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **dict(env)}
        return guest.run("unshare", "--mount", "sh", "-c", script, "sh", *command, cwd=folder,
                         env=environment, **options)


@pytest.fixture(name="machine", autouse=True)
def machine_fixture():
    host = Host()
    with host.entered():
        yield host
    host.close()


@pytest.fixture(name="premises")
def premises_fixture(machine, eclusa, serve, make_origin):
    return Premises(machine, eclusa, serve, make_origin)
