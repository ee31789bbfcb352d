"""A stub name server that gives one IPv4 address for a name and all below it (RFC 1035)."""

import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager

ADDRESS = "127.0.0.1"
PORT = 53  # Squid can ask no other.
TTL_SECONDS = 3600

HEADER = struct.Struct("!2s5H")
RESPONSE = 0x8180  # with recursion desired and available
NO_SUCH_NAME = 3
TYPE_A_CLASS_IN = struct.pack("!HH", 1, 1)
POINTER_TO_QUESTION = struct.pack("!H", 0xC000 | HEADER.size)


@contextmanager
def serve(host: str, address: str) -> Iterator[None]:
    """Answers until the block ends."""

    class Handler(socketserver.DatagramRequestHandler):
        def handle(self) -> None:
            self.wfile.write(_answer(self.rfile.read(), host, address))

    with socketserver.UDPServer((ADDRESS, PORT), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()


def _answer(query: bytes, host: str, address: str) -> bytes:
    name, root, rest = query[HEADER.size:].partition(b"\0")
    kind = rest[:len(TYPE_A_CLASS_IN)]
    flags, records = RESPONSE, []
    known = b"".join(bytes([len(label)]) + label for label in host.encode().split(b"."))
    if not name.lower().endswith(known):
        flags |= NO_SUCH_NAME
    elif kind == TYPE_A_CLASS_IN:
        data = struct.pack("!IH4s", TTL_SECONDS, 4, socket.inet_aton(address))
        records.append(POINTER_TO_QUESTION + kind + data)
    header = HEADER.pack(query[:2], flags, 1, len(records), 0, 0)
    return b"".join([header, name, root, kind, *records])
