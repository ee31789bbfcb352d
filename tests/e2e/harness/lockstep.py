"""Both ends of an exchange in one thread, on sockets that can stop after any byte."""
import contextlib
import select
import socket
import ssl

from .http2 import Peer, Plain
from .wait import PATIENCE
from .wire import Wire


class Blown(Exception):
    pass


class Fused:
    """A socket, with or without TLS, that raises `Blown` rather than send more than `left` bytes.

    Those are bytes on the wire, so that it can stop inside a TLS record.
    """

    def __init__(self, sock):
        self.bare, self.left, self.tls = sock, None, None
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __getattr__(self, name):
        return getattr(self.bare, name)

    def start_tls(self, context, **options):
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, **options)
        self._drive(self.tls.do_handshake)

    def sendall(self, data):
        if self.tls:
            self._drive(self.tls.write, data)
        else:
            self._pass(data)

    def recv(self, size):
        return self._drive(self.tls.read, size) if self.tls else self.bare.recv(size)

    def _pass(self, data):
        if data:
            self.bare.sendall(data[:self.left])
        if self.left is not None:
            if len(data) > self.left:
                raise Blown
            self.left -= len(data)

    def _drive(self, action, *arguments):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                result = action(*arguments)
                self._pass(self.outgoing.read())
                return result
            self._pass(self.outgoing.read())
            if not (data := self.bare.recv(65536)):
                raise EOFError("the peer has closed")
            self.incoming.write(data)


def close(wire):
    """Sends a FIN, and waits for the proxy to let the connection go."""
    with wire, contextlib.suppress(ConnectionError):
        with contextlib.suppress(OSError):  # it has been reset already
            wire.socket.shutdown(socket.SHUT_WR)
        while wire.socket.bare.recv(65536):
            pass


ENDINGS = {"FIN": close, "reset": Wire.reset}


class Stage:
    """An origin that speaks `version`, and clients for it. Each exchange has new connections."""

    name = "api.test"

    def __init__(self, authority, version, tls):
        self.version = version
        self.context = authority.server_context(self.name) if tls else None
        if tls:
            self.context.set_alpn_protocols(["h2" if version == 2 else "http/1.1"])
            self.context.num_tickets = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE)
        self.authority = f"{self.name}:{self.listener.getsockname()[1]}"
        self.rule = {"hosts": [self.authority], "addresses": ["127.0.0.1"]}

    def attach(self, proxy, client_version):
        self.proxy, self.client_version = proxy, client_version
        proxy.trust.set_alpn_protocols(["h2" if client_version == 2 else "http/1.1"])

    def dial(self):
        return Wire(Fused(self.proxy.open().socket))

    def greet_as_client(self, wire):
        wire.send_head(f"CONNECT {self.authority} HTTP/1.1",
                       {"Proxy-Authorization": self.proxy.credentials})
        assert wire.read_head().status == 200
        if self.context:
            wire.socket.start_tls(self.proxy.trust, server_hostname=self.name)
        return self._settle(Peer(wire, self)) if self.client_version == 2 else Plain(wire, self)

    def client(self):
        return self.greet_as_client(self.dial())

    def is_dialled(self):
        return bool(select.select([self.listener], [], [], 0)[0])

    def pick_up(self):
        return Wire(Fused(self.listener.accept()[0]))

    def greet_as_origin(self, wire):
        """Returns the first request, as a stream whose head is its `request`."""
        if self.context:
            wire.socket.start_tls(self.context, server_side=True)
        if self.version == 1:
            stream = Plain(wire)
            stream.request = stream.read_head()
            return stream
        peer = self._settle(Peer(wire))
        peer.until(lambda: peer.arrivals)
        return peer.arrivals.popleft()

    def accept(self):
        return self.greet_as_origin(self.pick_up())

    @staticmethod
    def _settle(peer):
        peer.until(lambda: peer.settings)
        return peer


def wire_of(stream):
    return stream.wire if isinstance(stream, (Plain, Peer)) else stream.peer.wire
