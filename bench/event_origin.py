"""An origin of server-sent events, which sends one on every stream when it is told to."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from certificates import Identity
from processes import PATIENCE_SECONDS
from rig import EVENTS_PORT, ORIGIN_ADDRESS, SECRET

PATH = "/files/events"

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
# The load counts closing braces, so an event has just one.
EVENT = b'event: delta\ndata: {"type":"text_delta","index":0,"text":"a few words of a reply"}\n\n'
CHUNK = b"%x\r\n%s\r\n" % (len(EVENT), EVENT)


class EventOrigin:
    """Takes one client at a time, as the load opens them."""

    def __init__(self, leaf: Identity) -> None:
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(leaf.certificate, leaf.key)
        self._context.num_tickets = 0
        self._streams: list[ssl.SSLSocket] = []

    @contextmanager
    def serving(self) -> Iterator[None]:
        with socket.create_server((ORIGIN_ADDRESS, EVENTS_PORT)) as listener:
            acceptor = threading.Thread(target=self._accept, args=[listener])
            acceptor.start()
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                acceptor.join()
                for stream in self._streams:
                    stream.close()

    def broadcast(self) -> None:
        for stream in self._streams:
            stream.sendall(CHUNK)

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):  # The listener is shut, or else the load will report the failure.
            while True:
                self._greet(listener.accept()[0])

    def _greet(self, connection: socket.socket) -> None:
        connection.settimeout(PATIENCE_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = self._context.wrap_socket(connection, server_side=True)
        self._streams.append(stream)
        request = b""
        while b"\r\n\r\n" not in request and (more := stream.recv(4096)):
            request += more
        has_secret = f"Bearer {SECRET}\r\n".encode() in request
        stream.sendall(HEAD + CHUNK if has_secret else b"HTTP/1.1 401 Unauthorized\r\n\r\n")
