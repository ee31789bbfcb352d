"""DNS for both ends: a query, an answer, and a stub server that remembers what it was asked."""
import ipaddress
import socket
import struct
import threading
from dataclasses import dataclass

A, CNAME, AAAA = 1, 5, 28
SERVFAIL, NXDOMAIN = 2, 3


def _encode(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def _record(name, kind, ttl, data):
    return _encode(name) + struct.pack(">HHIH", kind, 1, ttl, len(data)) + data


def query(name, kind=A, *, id=7, flags=0x0100):
    return struct.pack(">HHH6x", id, flags, 1) + _encode(name) + struct.pack(">HH", kind, 1)


@dataclass
class Answer:
    """A DNS answer that has one A record at most."""
    data: bytes

    @property
    def id(self):
        return int.from_bytes(self.data[:2], "big")

    @property
    def code(self):
        return self.data[3] & 15

    @property
    def address(self):
        (count,) = struct.unpack_from(">H", self.data, 6)
        assert count <= 1
        return socket.inet_ntoa(self.data[-4:]) if count else None


class StubDns:
    def __init__(self, address="127.0.0.1", port=0):
        self.addresses = {}  # name: (addresses, ttl)
        self.aliases = {}  # name: (target, ttl)
        self.failing = set()  # names that get SERVFAIL
        self.queries = []  # (name, type)
        self.before_answer = lambda name, kind: True  # may wait; False drops the query
        self.forge = lambda answer: [answer]  # the datagrams to send in its place
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind((address, port))
        self.endpoint = "%s:%d" % self.socket.getsockname()
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()

    def set(self, name, *addresses, ttl=60):
        self.addresses[name] = (addresses, ttl)

    def asked(self, name, kind=A):
        return self.queries.count((name, kind))

    def close(self):
        self.socket.sendto(b"", self.socket.getsockname())
        self.thread.join()
        self.socket.close()

    def _serve(self):
        while (received := self.socket.recvfrom(512))[0]:
            threading.Thread(target=self._answer, args=received, daemon=True).start()

    def _answer(self, query, client):
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from(">H", query, at + 1)
        self.queries.append((name, kind))
        if self.before_answer(name, kind) is False:
            return

        records = []
        if name in self.aliases:
            target, ttl = self.aliases[name]
            records.append(_record(name, CNAME, ttl, _encode(target)))
            name = target
        addresses, ttl = self.addresses.get(name, ((), 0))
        for address in map(ipaddress.ip_address, addresses):
            if kind == (A if address.version == 4 else AAAA):
                records.append(_record(name, kind, ttl, address.packed))
        flags = 0x8180 | (0 if name in self.addresses else NXDOMAIN)
        if name in self.failing:
            flags, records = 0x8180 | SERVFAIL, []
        header = query[:2] + struct.pack(">HHHHH", flags, 1, len(records), 0, 0)
        try:
            for datagram in self.forge(header + query[12:at + 5] + b"".join(records)):
                self.socket.sendto(datagram, client)
        except OSError:
            pass  # the test has ended
