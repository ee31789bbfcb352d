"""`eclusa firewall`: what it accepts, and what its rules do between network namespaces."""
import functools
import select
import socket
import struct
import time
from socket import SOCK_DGRAM as UDP, SOCK_STREAM as TCP

import pytest

from harness.network import Host, family_of, kernel_takes
from harness.wait import PATIENCE, wait_for
from harness.wire import Wire, endpoint

A_MOMENT = 0.05  # seconds; a veth delivers a packet within the call that sends it
ANY = {4: "0.0.0.0", 6: "::"}
SO_ORIGINAL_DST = 80
ETH_P_IP, ETH_P_ARP, ETH_P_VLAN, ETH_P_EXPERIMENT = 0x0800, 0x0806, 0x8100, 0x88b5

isolated = pytest.mark.isolated
in_both_formats = pytest.mark.parametrize("site", ["nftables", "docker-user"], indirect=True)


def nft_takes(family, rule):
    return kernel_takes("nft", f"table {family} t {{ chain c {{ "
                               f"type filter hook input priority 0; {rule}; }}; }}")


class Site:
    """A host with a bridge of two guests, `ana` and `bo`, and the `outside` beyond it."""

    def __init__(self, eclusa, host, format):
        self.eclusa, self.host, self.format = eclusa, host, format
        self.bridge = host.add_bridge()
        self.ana, self.bo = self.bridge.add_guest(), self.bridge.add_guest()
        self.pins = ["--guest", self.ana.pin, "--guest", self.bo.pin]

    @functools.cached_property
    def outside(self):
        return self.host.add_bridge().add_guest()

    def load(self, *arguments, bridge=None):
        name = (bridge or self.bridge).name
        if not nft_takes("bridge", 'meta ibrname "br0"'):
            arguments += ("--port-prefix", f"{name}p")
        rules = self.eclusa.run("firewall", name, "--format", self.format, *arguments).stdout
        self.host.run(*(["nft", "-f", "-"] if self.format == "nftables" else ["sh"]), input=rules)

    def assert_closes(self, paths, *arguments):
        """Each path is open without the rules, and closed with them."""
        for path in paths:
            assert path(PATIENCE), f"{path} is closed without the rules"
        self.load(*arguments)
        for path in paths:
            assert not path(A_MOMENT), f"{path} is still open"


@pytest.fixture
def site(eclusa, request):
    format = getattr(request, "param", "nftables")
    if not (nft_takes("bridge", "drop") and nft_takes("inet", "fib daddr type local reject")):
        pytest.skip("needs nft, and a kernel with its bridge and inet families")
    if format == "docker-user" and not kernel_takes(
            "ip6tables", "-t", "raw", "-A", "PREROUTING", "-m", "rpfilter"):
        pytest.skip("needs iptables and ip6tables")
    host = Host()
    yield Site(eclusa, host, format)
    host.close()


def holds(condition, patience):
    deadline = time.monotonic() + patience
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(0.005)
    return held


def arrives(receiver, patience):
    return bool(select.select([receiver], [], [], patience)[0])


def datagram(sender, receiver, address):
    """A path, as are the next three: given a patience, it says whether anything gets through."""
    def attempt(patience):
        listener = receiver.listen(ANY[6 if ":" in address else 4], kind=UDP)
        sender.connect(address, listener.getsockname()[1], UDP).send(b"hello")
        return arrives(listener, patience)
    return attempt


def question(site, sender, version, source=None):
    """To the host's port 53, which the test opens with --dns."""
    stub = site.host.listen(ANY[version], 53, UDP)

    def attempt(patience):
        sender.connect(site.bridge.addresses[version], 53, UDP, source=source).send(b"hello")
        return arrives(stub, patience) and stub.recv(100)
    return attempt


def connection(sender, address, port):
    def attempt(patience):
        try:
            return bool(sender.connect(address, port, patience=patience))
        except OSError:
            return False
    return attempt


def frame(sender, data, receiver):
    """`receiver` is a socket."""
    def attempt(patience):
        send_frame(sender, data)
        return arrives(receiver, patience) and receiver.recv(2048)
    return attempt


def forgery(site, version, source):
    """A question that ana sends from an address that is not hers."""
    site.ana.ip(f"address add {source} dev eth0 {'nodad' if version == 6 else ''}",
                f"neighbour add {site.bridge.addresses[version]} lladdr {site.bridge.mac} dev eth0")
    return question(site, site.ana, version, source)


def send_frame(guest, data):
    guest.open_socket(socket.AF_PACKET, socket.SOCK_RAW).sendto(data, ("eth0", 0))


def packed(address):
    return socket.inet_pton(family_of(address), address)


def packed_mac(mac):
    return bytes.fromhex(mac.replace(":", ""))


def ethernet(source, destination, kind, payload):
    return packed_mac(destination) + packed_mac(source) + struct.pack("!H", kind) + payload


def udp_packet(source, destination, port):
    def header(checksum):
        return struct.pack("!BxH4xBBH4s4s", 0x45, 29, 64, socket.IPPROTO_UDP, checksum,
                           packed(source), packed(destination))
    checksum = -sum(struct.unpack("!10H", header(0))) % 0xffff
    return header(checksum) + struct.pack("!4H", 4000, port, 9, 0) + b"!"


def doors(option, addresses, port):
    return [word for address in addresses.values() for word in (option, endpoint(address, port))]


def original_destination(sock):
    if sock.family == socket.AF_INET:
        raw = sock.getsockopt(socket.IPPROTO_IP, SO_ORIGINAL_DST, 16)
        address = raw[4:8]
    else:
        raw = sock.getsockopt(socket.IPPROTO_IPV6, SO_ORIGINAL_DST, 28)
        address = raw[8:24]
    return socket.inet_ntop(sock.family, address), int.from_bytes(raw[2:4], "big")


@pytest.mark.parametrize("words, hint", [
    ([], "bridge is missing"),
    (["br0", "--bridge", "br1"], "named twice"),
    (['br0" accept'], "cannot name an interface"),
    (["--bridge", "$(true)"], "cannot name an interface"),
    (["--bridge", "br0\n"], "cannot name an interface"),
    (["--bridge", "-j"], "cannot name an interface"),
    (["b" * 16], "cannot name an interface"),
    (["br0", "--port-prefix", "tap*"], "cannot name an interface"),
    (["br0", "--port-prefix", "p" * 15], "at most 14"),
    (["br0", "--port-prefix", "tap", "--guest", "veth0=10.0.0.2"], "does not start with"),
    (["br0", "--format", "pf"], "nftables or docker-user"),
    (["br0", "--listen", "proxy.test:3128"], "not an address and a port"),
    (["br0", "--listen", "unix:eclusa.sock"], "not an address and a port"),
    (["br0", "--transparent", "10.0.0.1:0"], "not an address and a port"),
    (["br0", "--dns", "10.0.0.1"], "not an address and a port"),
    (["br0", "--dns", "[::1]:53"], "loopback"),
    (["br0", "--guest", "tap0"], "not a port and its addresses"),
    (["br0", "--guest", "tap;0=10.0.0.2"], "cannot name an interface"),
    (["br0", "--guest", "tap0=10.0.0.2,"], "neither an IP address nor a MAC"),
    (["br0", "--guest", "tap0=10.0.0.2,02:00:00:00:00:0}"], "neither an IP address nor a MAC"),
    (["br0", "--guest", "tap0=02:00:00:00:00:02"], "needs an IP address"),
    (["br0", "--guest", "tap0=fe80::2"], "cannot identify"),
    (["br0", "--guest", "a=fd00::2", "--guest", "b=FD00:0::2"], "already belongs to a"),
])
def test_a_bad_argument_is_explained_and_no_rule_is_printed(eclusa, words, hint):
    result = eclusa.run("firewall", *words, status=2)

    assert hint in result.stderr
    assert not result.stdout


def test_what_is_assumed_or_unsafe_is_said(eclusa):
    vague = eclusa.run("firewall", "absent0").stderr
    exact = eclusa.run("firewall", "lo", "--listen", "10.0.0.1:80", "--guest", "a=10.0.0.2").stderr

    assert "assuming port 3128 on any address of absent0" in vague
    assert "no interface absent0" in vague
    assert "could pass for another" in vague
    assert not exact


def test_listeners_that_no_guest_could_reach_are_passed_over(eclusa, serve):
    serve([], "--listen", "127.0.0.1:0", "--listen", "unix:proxy.sock")

    assert "no instance listens where a guest" in eclusa.run("firewall", "br0").stderr


@isolated
@in_both_formats
def test_guests_reach_the_running_proxy(site, serve):
    with site.host.entered():
        server = serve([], "--listen", endpoint(site.bridge.addresses[4], 0), "--listen", "[::]:0")

    site.load(*site.pins)

    for address, label in zip(site.bridge.addresses.values(), server.listeners):
        wire = Wire(site.ana.connect(address, int(label.rsplit(":", 1)[1])))
        wire.send_head("CONNECT api.test:443 HTTP/1.1", {"Proxy-Authorization": server.credentials})
        assert wire.read_head().status == 403


@isolated
@in_both_formats
def test_guests_reach_nothing_else_on_the_host(site):
    own, other = site.bridge.addresses, site.host.add_bridge()
    other.add_guest()
    paths = []
    for version in 4, 6:
        site.host.listen(ANY[version], 3128)
        site.host.listen(ANY[version], 22)
        paths += [connection(site.ana, own[version], 22),
                  connection(site.ana, other.addresses[version], 3128),
                  datagram(site.ana, site.host, own[version])]

    site.assert_closes(paths)

    for version in 4, 6:
        site.ana.connect(own[version], 3128)


@isolated
@in_both_formats
def test_nothing_is_forwarded_in_or_out(site):
    paths = []
    for sender, receiver in (site.ana, site.outside), (site.outside, site.ana):
        for address in receiver.addresses.values():
            receiver.listen(address, 443)
            paths += [connection(sender, address, 443), datagram(sender, receiver, address)]

    site.assert_closes(paths)


@isolated
@in_both_formats
def test_a_refusal_is_immediate(site):
    addresses = site.outside.addresses.values()
    for address in addresses:
        site.outside.listen(address, 443, TCP)
        site.outside.listen(address, 443, UDP)

    site.load(*site.pins)

    for address in addresses:
        with pytest.raises(ConnectionRefusedError):
            site.ana.connect(address, 443)
        sock = site.ana.connect(address, 443, UDP)
        sock.send(b"hello")
        with pytest.raises(ConnectionRefusedError):
            sock.recv(1)


@isolated
@in_both_formats
def test_the_host_still_reaches_its_guests(site):
    site.load(*site.pins)

    for address in site.ana.addresses.values():
        site.ana.listen(address, 22)
        site.host.connect(address, 22)


@isolated
def test_a_pinned_guest_can_check_on_its_gateway_from_a_link_local_address(site):
    site.load(*site.pins)
    entry = f"{site.bridge.addresses[6]} dev eth0"
    wait_for(lambda: site.ana.ip("address show dev eth0 scope link -tentative").count("fe80"))

    site.ana.ip(f"neighbour replace {entry} lladdr {site.bridge.mac} nud probe")

    wait_for(lambda: "REACHABLE" in site.ana.ip(f"neighbour show {entry}"), "the host's answer")


@isolated
@in_both_formats
@pytest.mark.parametrize("wildcard", [False, True], ids=["address", "wildcard"])
@pytest.mark.parametrize("br_netfilter", [False, True], ids=["plain", "br_netfilter"])
def test_tcp_and_dns_are_redirected(site, wildcard, br_netfilter):
    site.host.filter_bridged_packets(br_netfilter)
    own = ANY if wildcard else site.bridge.addresses
    site.load(*doors("--transparent", own, 3129), *doors("--dns", own, 5353),
              *doors("--listen", own, 3128), *site.pins)

    for version, far in (4, "198.18.0.7"), (6, "2001:db8::7"):
        near = site.bridge.addresses[version]
        proxy, transparent, dns = (site.host.listen(own[version], port)
                                   for port in (3128, 3129, 5353))
        for listener, target in [(transparent, (far, 443)), (transparent, (far, 3128)),
                                 (transparent, (near, 22)), (dns, (far, 53)),
                                 (proxy, (near, 3128))]:
            site.ana.connect(*target)
            accepted, peer = listener.accept()
            with accepted:
                assert original_destination(accepted) == target
                assert peer[0] == site.ana.addresses[version]
        assert not connection(site.ana, near, 3129)(A_MOMENT)

        stub, client = site.host.listen(own[version], 5353, UDP), site.ana.connect(far, 53, UDP)
        client.send(b"question")
        stub.sendto(b"answer", stub.recvfrom(100)[1])
        assert client.recv(100) == b"answer"


@isolated
@in_both_formats
@pytest.mark.parametrize("pinned", [False, True], ids=["unpinned", "pinned"])
def test_nothing_passes_between_guests(site, pinned):
    ana, bo = site.ana, site.bo
    tap = bo.open_socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.bind(("eth0", ETH_P_EXPERIMENT))
    broadcast = ethernet(ana.mac, "ff:ff:ff:ff:ff:ff", ETH_P_EXPERIMENT, bytes(46))
    paths = [frame(ana, broadcast, tap),
             *(datagram(ana, bo, address) for address in bo.addresses.values())]

    site.assert_closes(paths, *(site.pins if pinned else []))


@isolated
@in_both_formats
def test_an_answer_cannot_be_aimed_outside(site):
    paths = [forgery(site, *each) for each in site.outside.addresses.items()]

    site.assert_closes(paths, *doors("--dns", ANY, 53))


@isolated
@in_both_formats
@pytest.mark.parametrize("pinned", [False, True], ids=["unpinned", "pinned"])
def test_a_vlan_tag_or_a_group_address_gets_no_frame_to_the_host(site, pinned):
    stub = site.host.listen(ANY[4], 53, UDP)
    packet = udp_packet(site.ana.addresses[4], site.bridge.addresses[4], 53)
    plain, tagged = (ETH_P_IP, packet), (ETH_P_VLAN, struct.pack("!HH", 0, ETH_P_IP) + packet)
    eapol, lldp = (f"01:80:c2:00:00:{last}" for last in ("03", "0e"))
    paths = [frame(site.ana, ethernet(site.ana.mac, destination, *contents), stub)
             for destination, contents in [(site.bridge.mac, tagged), (eapol, plain),
                                           (lldp, plain), (lldp, tagged)]]

    site.assert_closes(paths, "--dns", "0.0.0.0:53", *(site.pins if pinned else []))


@isolated
@in_both_formats
def test_a_guest_cannot_send_from_anothers_address(site):
    paths = [forgery(site, *each) for each in site.bo.addresses.items()]

    site.assert_closes(paths, *doors("--dns", ANY, 53), *site.pins)


@isolated
def test_a_guest_cannot_change_a_pinned_mac(site):
    stub = site.host.listen(ANY[4], 53, UDP)
    packet = udp_packet(site.ana.addresses[4], site.bridge.addresses[4], 53)
    own, other = (frame(site.ana, ethernet(mac, site.bridge.mac, ETH_P_IP, packet), stub)
                  for mac in (site.ana.mac, site.bo.mac))

    site.assert_closes([other], "--dns", "0.0.0.0:53", "--guest", f"{site.ana.pin},{site.ana.mac}")

    assert own(PATIENCE)


@isolated
def test_a_guest_that_takes_anothers_mac_gets_none_of_its_packets(site):
    def theft(address):
        site.ana.ip(f"address add {address} dev eth0")
        site.host.ip(f"neighbour replace {address} lladdr {site.bo.mac} dev {site.bridge.name}")
        return datagram(site.host, site.ana, address)
    site.bo.ip("link set eth0 down")
    site.ana.ip(f"link set eth0 address {site.bo.mac}")

    site.assert_closes([theft(address) for address in site.bo.addresses.values()], *site.pins)


def claim_by_arp(site, address):
    send_frame(site.ana, ethernet(site.ana.mac, site.bridge.mac, ETH_P_ARP, struct.pack(
        "!HHBBH6s4s6x4s", 1, ETH_P_IP, 6, 4, 1, packed_mac(site.ana.mac), packed(address),
        packed(site.bridge.addresses[4]))))


def claim_by_advertisement(site, address, options=b""):
    sock = site.ana.open_socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 255)
    sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, options)
    advertisement, override, target_mac = 136, 0x20, b"\2\1" + packed_mac(site.ana.mac)
    sock.sendto(struct.pack("!B3xB3x", advertisement, override) + packed(address) + target_mac,
                (site.bridge.addresses[6], 0))


@isolated
def test_a_guest_cannot_claim_anothers_address_from_the_host(site):
    def poisoning(claim, address, *arguments):
        def attempt(patience):
            entry = f"{address} dev {site.bridge.name}"
            site.host.ip(f"neighbour replace {entry} lladdr {site.bo.mac} nud stale")
            claim(site, address, *arguments)
            return holds(lambda: site.ana.mac in site.host.ip(f"neighbour show {entry}"), patience)
        return attempt
    site.host.sysctl(f"ipv4/neigh/{site.bridge.name}/locktime", 0)
    # An option that the host skips, with ana's own address where the rules look for the target.
    decoy = struct.pack("!xBBB4x16s", 2, 0x1e, 20, packed(site.ana.addresses[6]))

    site.assert_closes([poisoning(claim_by_arp, site.bo.addresses[4]),
                        poisoning(claim_by_advertisement, site.bo.addresses[6]),
                        poisoning(claim_by_advertisement, site.bo.addresses[6], decoy)],
                       *site.pins)


@isolated
def test_an_unlisted_port_is_cut_off_until_it_is_added_to_the_sets(site):
    paths = [question(site, site.bo, version) for version in (4, 6)]
    site.assert_closes(paths, *doors("--dns", ANY, 53), "--guest", site.ana.pin)

    for name, value in [("ipv4", site.bo.addresses[4]), ("ipv6", site.bo.addresses[6]),
                        ("ipv6_targets", "0x" + packed(site.bo.addresses[6]).hex())]:
        site.host.run("nft", f'add element bridge eclusa_br1 {name} '
                             f'{{ "{site.bo.port}" . {value} }}')

    assert all(path(PATIENCE) for path in paths)


@isolated
@in_both_formats
def test_loading_again_changes_nothing_and_other_rules_stay(site):
    def ruleset():
        return sorted(site.host.run("nft", "--stateless", "list", "ruleset").stdout.split("\n"))
    site.host.run("nft", "table inet other { chain kept { tcp dport 7 drop; }; }")
    second = site.host.add_bridge()
    guest = second.add_guest()
    site.host.listen(ANY[4], 3128)
    site.host.listen(ANY[4], 8080)
    site.load(*site.pins)
    site.load("--listen", "0.0.0.0:8080", "--guest", guest.pin, bridge=second)
    before = ruleset()

    site.load("--transparent", "0.0.0.0:3129")
    site.load(*site.pins)

    assert ruleset() == before
    assert "\tchain kept {" in before
    for sender, bridge, open_port in (site.ana, site.bridge, 3128), (guest, second, 8080):
        sender.connect(bridge.addresses[4], open_port)
        with pytest.raises(ConnectionRefusedError):
            sender.connect(bridge.addresses[4], ({3128, 8080} - {open_port}).pop())


@isolated
@in_both_formats
def test_another_bridge_is_undisturbed(site):
    other = site.host.add_bridge()
    sender, neighbour = other.add_guest(), other.add_guest()

    site.load("--transparent", "0.0.0.0:3129", *site.pins)

    for receiver, addresses in [(neighbour, neighbour.addresses), (site.host, other.addresses),
                                (site.outside, site.outside.addresses)]:
        for address in addresses.values():
            receiver.listen(address, 443)
            sender.connect(address, 443)
