"""Servers on loopback for the proxy to reach."""
import contextlib
import queue
import socket
import threading

from .wait import PATIENCE
from .wire import Wire


def answer_ok(wire, request):
    wire.read_body(request)
    wire.reply()


def shout(wire):
    """A `raw` that waits for the end, and then says it all again in capitals."""
    wire.send(wire.read_to_end().upper())


class Handover:
    """A `handler` or a `raw` that gives each connection to the test, which then plays both ends."""

    def __init__(self):
        self.arrivals = queue.Queue()

    def __call__(self, wire, request=None):
        taken = Wire(wire.socket)
        taken.unread = wire.unread
        wire.socket = socket.socket()  # for the origin to close instead
        self.arrivals.put((taken, request))
        return False

    def take(self):
        """The next connection, and the head of its first request (None if it is raw)."""
        return self.arrivals.get(timeout=PATIENCE)


@contextlib.contextmanager
def unanswering(address="127.0.0.1", port=0):
    """Yields a port that neither accepts nor refuses: Linux drops a SYN when the queue is full."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, port), family=family, backlog=0) as listener:
        port = listener.getsockname()[1]
        with socket.create_connection((address, port), PATIENCE):
            yield port


class Origin:
    """Serves each connection in a thread.

    `handler(wire, request)` gets each request's head, and reads the body and replies as it likes;
    returning False closes the connection. With `raw(wire)` instead, it need not speak HTTP.
    """

    def __init__(self, name, address, port, context, handler, raw):
        self.name, self.address, self.context = name, address, context
        self.handler, self.raw = handler or answer_ok, raw
        self.requests, self.connections, self.failures = [], [], []
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.listener = socket.create_server((address, port), family=family, backlog=4096)
        self.port = self.listener.getsockname()[1]
        self.authority = f"[{name}]:{self.port}" if ":" in name else f"{name}:{self.port}"
        self.url = f"{'https' if context else 'http'}://{self.authority}"
        self.thread = threading.Thread(target=self._accept, daemon=True)
        self.thread.start()

    def rule(self, **more):
        """A policy rule that allows this origin, on its private address."""
        return {"hosts": [self.authority], "addresses": [self.address], **more}

    def close(self):
        if self.thread.is_alive():
            self.listener.shutdown(socket.SHUT_RDWR)
            self.thread.join()
            self.listener.close()
        assert not self.failures

    def _accept(self):
        while True:
            try:
                sock, _ = self.listener.accept()
            except OSError:
                return
            wire = Wire(sock)
            self.connections.append(wire)
            threading.Thread(target=self._serve, args=(wire,), daemon=True).start()

    def _serve(self, wire):
        try:
            with wire:
                wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self.context:
                    wire.socket = self.context.wrap_socket(wire.socket, server_side=True)
                    wire.socket.settimeout(PATIENCE)
                self._converse(wire)
        except (OSError, EOFError):
            pass  # the proxy may cut a connection; tests look at what got through
        except Exception as failure:
            self.failures.append(failure)

    def _converse(self, wire):
        if self.raw:
            return self.raw(wire)
        while True:
            request = wire.read_head()
            self.requests.append(request)
            if self.handler(wire, request) is False:
                return
