"""HTTP/1.1 byte by byte, for both ends of a test. Nothing is added, reordered or mended."""
import base64
import json
import socket
import ssl
import struct
from dataclasses import dataclass, field

from .wait import PATIENCE


@dataclass
class Message:
    line: str
    headers: list
    body: bytes = b""
    trailers: list = field(default_factory=list)

    def all(self, name):
        return [value for key, value in self.headers if key.lower() == name.lower()]

    def get(self, name):
        """The header's one value, or None."""
        values = self.all(name)
        assert len(values) <= 1, f"{name} is repeated"
        return values[0] if values else None

    @property
    def method(self):
        return self.line.split(" ")[0]

    @property
    def target(self):
        return self.line.split(" ")[1]

    @property
    def status(self):
        return int(self.line.split(" ")[1])

    @property
    def refusal(self):
        """(status, code) of one of the proxy's own replies."""
        return self.status, json.loads(self.body)["error"]

    @property
    def explanation(self):
        return json.loads(self.body)["message"]


class Wire:
    """A socket that is read without reading ahead of what was asked for by more than a buffer."""

    def __init__(self, sock):
        self.socket = sock
        self.socket.settimeout(PATIENCE)
        self.unread = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data.encode("latin-1") if isinstance(data, str) else data)

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def _more(self):
        data = self.socket.recv(65536)
        if not data:
            raise EOFError("the peer has closed")
        self.unread += data

    def read(self, count):
        while len(self.unread) < count:
            self._more()
        data = bytes(self.unread[:count])
        del self.unread[:count]
        return data

    def read_line(self):
        while b"\r\n" not in self.unread:
            self._more()
        return self.read(self.unread.index(b"\r\n") + 2)[:-2].decode("latin-1")

    def read_to_end(self):
        try:
            while True:
                self._more()
        except EOFError:
            return self.read(len(self.unread))

    def read_to_close(self):
        """Whatever comes before the peer closes, whether it does so cleanly or not."""
        try:
            return self.read_to_end()
        except (ConnectionError, ssl.SSLError):
            return self.read(len(self.unread))

    def read_fields(self):
        return [(name, value.strip()) for name, value in
                (line.split(":", 1) for line in iter(self.read_line, ""))]

    def read_head(self):
        return Message(self.read_line(), self.read_fields())

    def read_chunk(self):
        """Empty for the last, after which the trailers follow."""
        data = self.read(int(self.read_line(), 16))
        assert not data or self.read(2) == b"\r\n"
        return data

    def read_body(self, message):
        if message.get("Transfer-Encoding"):
            message.body = b"".join(iter(self.read_chunk, b""))
            message.trailers = self.read_fields()
        elif message.get("Content-Length"):
            message.body = self.read(int(message.get("Content-Length")))
        elif message.line.startswith("HTTP/") and message.status not in (204, 304):
            message.body = self.read_to_end()
        return message

    def read_message(self):
        return self.read_body(self.read_head())

    def send_head(self, line, headers=()):
        pairs = headers.items() if isinstance(headers, dict) else headers
        self.send("\r\n".join([line, *(f"{name}: {value}" for name, value in pairs), "", ""]))

    def send_chunk(self, data):
        self.send(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body=b"ok", status="200 OK", headers=()):
        fields = [*dict(headers).items(), ("Content-Length", len(body))]
        self.send_head(f"HTTP/1.1 {status}", fields)
        self.send(body)


def dial(label, source=None):
    """Connects to a listener, as the program names it, perhaps from a chosen address."""
    if label.startswith("unix:"):
        wire = Wire(socket.socket(socket.AF_UNIX))
        wire.socket.connect(label.removeprefix("unix:"))
        return wire
    host, port = label.rsplit(":", 1)
    sock = socket.create_connection((host.strip("[]"), int(port)), PATIENCE, source and (source, 0))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Wire(sock)


def is_listening(label):
    try:
        dial(label).socket.close()
    except (ConnectionError, FileNotFoundError):
        return False
    return True


def endpoint(address, port):
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def get(wire, authority, path="/", headers=(), method="GET"):
    """One request, as to an origin."""
    wire.send_head(f"{method} {path} HTTP/1.1", {"Host": authority, **dict(headers)})
    return wire.read_message()


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
