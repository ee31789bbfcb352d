"""HTTP/2 frame by frame, for both ends of a test. Nothing is checked or mended on the way out.

Nothing runs in the background: a peer reads only while the test waits on it, so each belongs to one
thread at a time. `Plain` gives an exchange in HTTP/1.1 the methods of a `Stream`.
"""
import collections
import select
import ssl
import struct

import hpack

from .origin import Handover
from .wait import wait_for
from .wire import Message

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY = range(8)
WINDOW_UPDATE, CONTINUATION = 8, 9
END_STREAM, ACK, END_HEADERS, PADDED = 1, 1, 4, 8
ENABLE_PUSH, MAX_STREAMS, INITIAL_WINDOW, MAX_HEADER_LIST = 2, 3, 4, 6
NO_ERROR, PROTOCOL_ERROR, INTERNAL_ERROR, FLOW_CONTROL_ERROR = range(4)
REFUSED_STREAM, CANCEL, ENHANCE_YOUR_CALM, HTTP_1_1_REQUIRED = 7, 8, 11, 13
FRAME_MAX, WINDOW = 16384, 65535

ENDED = (EOFError, ConnectionError, ssl.SSLError)  # what a cut raises, in either version


class Reset(ConnectionError):
    pass


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def number(value):
    return value.to_bytes(4, "big")


def pairs(fields):
    return list(fields.items() if isinstance(fields, dict) else fields)


def _spell(fields):
    return [field if isinstance(field, hpack.HeaderTuple)
            else (field[0].encode("latin-1"), str(field[1]).encode("latin-1"))
            for field in pairs(fields)]


def _message(fields):
    """A `Message`, which also has the `pseudo` fields and the names of the `unindexed` ones."""
    pseudo = {name: value for name, value in fields if name.startswith(":")}
    line = (f"HTTP/2 {pseudo[':status']}" if ":status" in pseudo
            else f"{pseudo[':method']} {pseudo[':path']} HTTP/2")
    message = Message(line, [tuple(field) for field in fields if field[0] not in pseudo])
    message.pseudo = pseudo
    message.unindexed = {field[0] for field in fields if not field.indexable}
    return message


def _has_input(wire):
    pending = isinstance(wire.socket, ssl.SSLSocket) and wire.socket.pending()
    return wire.unread or pending or select.select([wire.socket], [], [], 0)[0]


class Stream:
    """It gives credit for what it gets, unless it is `stalled`."""

    def __init__(self, peer, id):
        self.peer, self.id = peer, id
        self.heads, self.data, self.trailers = collections.deque(), bytearray(), []
        self.request = self.reset_code = None
        self.ended = self.stalled = False
        self.window, self.owed = peer.settings.get(INITIAL_WINDOW, WINDOW), 0

    def send_fields(self, fields, end=False):
        self.peer.wire.send(self.peer.block(self.id, fields, end))

    def send_head(self, status=200, headers=(), end=False):
        self.send_fields([(":status", status), *pairs(headers)], end)

    @property
    def room(self):
        return min(self.window, self.peer.window, FRAME_MAX)

    def send(self, data, end=False):
        rest = memoryview(data)
        while rest:
            self._wait(lambda: self.room > 0)
            piece, rest = bytes(rest[:self.room]), rest[self.room:]
            self.window -= len(piece)
            self.peer.window -= len(piece)
            self.peer.send(DATA, END_STREAM if end and not rest else 0, self.id, piece)
        if end and not data:
            self.end()

    def end(self, trailers=None):
        if trailers is None:
            self.peer.send(DATA, END_STREAM, self.id)
        else:
            self.send_fields(trailers, end=True)

    def reply(self, body=b"ok", status=200, headers=()):
        self.send_head(status, [*pairs(headers), ("content-length", len(body))], end=not body)
        if body:
            self.send(body, end=True)

    def cut(self, code=CANCEL):
        self.peer.send(RST_STREAM, 0, self.id, number(code))

    def resume(self):
        self.stalled = False
        if self.owed:
            self.peer.send(WINDOW_UPDATE, 0, self.id, number(self.owed))
        self.owed = 0

    def _wait(self, condition):
        self.peer.until(lambda: condition() or self.reset_code is not None)
        if not condition():
            raise Reset(f"stream {self.id} was reset with code {self.reset_code}")

    def read_head(self):
        self._wait(lambda: self.heads)
        return self.heads.popleft()

    def read(self, count):
        self._wait(lambda: len(self.data) >= count)
        data = bytes(self.data[:count])
        del self.data[:count]
        return data

    def read_body(self, message=None):
        """By default, of the request."""
        message = message or self.request
        self._wait(lambda: self.ended)
        message.body, message.trailers = self.read(len(self.data)), self.trailers
        return message

    def read_message(self):
        return self.read_body(self.read_head())

    def read_reset(self):
        """Returns its code."""
        self.peer.until(lambda: self.reset_code is not None)
        return self.reset_code


class Peer:
    """A client's end of a connection to `origin`, or without one the origin's end."""

    def __init__(self, wire, origin=None, settings=()):
        self.wire, self.origin = wire, origin
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder(1 << 20)
        self.streams, self.arrivals = {}, collections.deque()
        self.settings, self.window = {}, WINDOW  # as the proxy has given them
        self.goaway = None  # (last stream, code)
        self.next_id = 1
        if origin:
            wire.send(PREFACE)
        else:
            assert wire.read(len(PREFACE)) == PREFACE
        self.send(SETTINGS, payload=b"".join(struct.pack(">HI", *each) for each in pairs(settings)))
        self.send(WINDOW_UPDATE, payload=number(1 << 30))

    def send(self, *arguments, **options):
        self.wire.send(frame(*arguments, **options))

    def block(self, id, fields, end=False):
        """The frames of a block of fields."""
        text = self.encoder.encode(_spell(fields), huffman=False)
        starts = range(0, len(text) or 1, FRAME_MAX)
        return b"".join(
            frame(CONTINUATION if start else HEADERS,
                  END_STREAM * (end and not start) | END_HEADERS * (start == starts[-1]),
                  id, text[start:start + FRAME_MAX]) for start in starts)

    def pseudo(self, method="GET", path="/"):
        return {":method": method, ":scheme": "https" if self.origin.context else "http",
                ":authority": self.origin.authority, ":path": path}

    def new_stream(self):
        stream = self.streams[self.next_id] = Stream(self, self.next_id)
        self.next_id += 2
        return stream

    def open(self, fields, end=True):
        stream = self.new_stream()
        stream.send_fields(fields, end)
        return stream

    def begin(self, method="GET", path="/", headers=(), end=None):
        """A GET or a HEAD ends with its head, and by default no other does."""
        return self.open([*self.pseudo(method, path).items(), *pairs(headers)],
                         method in ("GET", "HEAD") if end is None else end)

    def get(self, path="/", headers=()):
        return self.begin("GET", path, headers).read_message()

    def go_away(self, last, code=NO_ERROR):
        self.send(GOAWAY, payload=number(last) + number(code))

    def poll(self):
        """The next request, if one has come."""
        while not self.arrivals and _has_input(self.wire):
            self._read_frame()
        return self.arrivals.popleft() if self.arrivals else None

    def until(self, condition):
        while not condition():
            self._read_frame()

    def read_to_close(self):
        """Returns the code of the last GOAWAY, if there was one."""
        try:
            self.until(lambda: False)
        except ENDED:
            return self.goaway and self.goaway[1]

    def _next_frame(self):
        head = self.wire.read(9)
        return *struct.unpack(">BBI", head[3:]), self.wire.read(int.from_bytes(head[:3], "big"))

    def _read_frame(self):
        kind, flags, id, payload = self._next_frame()
        stream = self.streams.get(id)
        if kind == HEADERS:
            self._take_block(id, flags, payload)
        elif kind == DATA:
            stream.data += payload
            stream.owed += len(payload)
            stream.ended = bool(flags & END_STREAM)
            if not stream.stalled and not stream.ended and stream.owed >= FRAME_MAX:
                stream.resume()
        elif kind == RST_STREAM and stream and stream.reset_code is None:
            stream.reset_code = int.from_bytes(payload, "big")
        elif kind == WINDOW_UPDATE:
            (stream or self).window += int.from_bytes(payload, "big")
        elif kind == GOAWAY:
            self.goaway = struct.unpack(">II", payload[:8])
        elif kind == SETTINGS and not flags & ACK:
            self.settings.update(struct.iter_unpack(">HI", payload))
            self.send(SETTINGS, ACK)

    def _take_block(self, id, flags, text):
        ends = bool(flags & END_STREAM)
        while not flags & END_HEADERS:
            _, flags, _, more = self._next_frame()
            text += more
        fields = self.decoder.decode(text)
        if id not in self.streams:
            self.streams[id] = Stream(self, id)
            self.streams[id].request = _message(fields)
            self.arrivals.append(self.streams[id])
        elif fields and fields[0][0] == ":status":
            self.streams[id].heads.append(_message(fields))
        else:
            self.streams[id].trailers = [tuple(field) for field in fields]
        self.streams[id].ended = ends


class Plain:
    """A client's end of a connection to `origin` in HTTP/1.1, or without one the origin's end."""

    def __init__(self, wire, origin=None):
        self.wire, self.origin = wire, origin
        self.request = None
        self.chunked = self.incoming_chunked = False

    def _send_head(self, line, headers, end):
        fields = pairs(headers)
        self.chunked = not end and "content-length" not in dict(fields)
        self.wire.send_head(line, fields + [("transfer-encoding", "chunked")] * self.chunked)

    def begin(self, method="GET", path="/", headers=(), end=None):
        self._send_head(f"{method} {path} HTTP/1.1",
                        [("host", self.origin.authority), *pairs(headers)],
                        method in ("GET", "HEAD") if end is None else end)
        return self

    def get(self, path="/", headers=()):
        return self.begin("GET", path, headers).read_message()

    def poll(self):
        if not _has_input(self.wire):
            return None
        self.request = self.read_head()
        return self

    def send_head(self, status=200, headers=(), end=False):
        self._send_head(f"HTTP/1.1 {status} Status", headers, end or status < 200)

    def send(self, data, end=False):
        if data:
            (self.wire.send_chunk if self.chunked else self.wire.send)(data)
        if end:
            self.end()

    def end(self, trailers=()):
        if self.chunked:
            self.wire.send_head("0", trailers)

    reply = Stream.reply

    def cut(self):
        self.wire.socket.close()

    def read_head(self):
        head = self.wire.read_head()
        self.incoming_chunked = bool(head.get("Transfer-Encoding"))
        return head

    def read(self, count):
        """In a chunked body, `count` must end where a chunk does."""
        if not self.incoming_chunked:
            return self.wire.read(count)
        data = b""
        while len(data) < count:
            chunk = self.wire.read_chunk()
            assert chunk, "the body has ended"
            data += chunk
        return data

    def read_body(self, message=None):
        return self.wire.read_body(message or self.request)

    def read_message(self):
        return self.read_body(self.read_head())


def speak(proxy, wire, origin, settings=()):
    """Starts HTTP/2 on a connection that leads to the origin: by ALPN, or by prior knowledge."""
    if origin.context:
        context = ssl.create_default_context(cafile=proxy.eclusa.home / "ca.pem")
        context.set_alpn_protocols(["h2"])
        proxy.start_tls(wire, origin.name, context)
        assert wire.socket.selected_alpn_protocol() == "h2"
    return Peer(wire, origin, settings)


class Site:
    """An origin that the test plays. With `version` 2 it prefers HTTP/2, and has `settings`."""

    def __init__(self, make_origin, version=2, settings=(), **options):
        self.version, self.settings = version, settings
        self.handover, self.peers, self._open = Handover(), [], []
        self.origin = make_origin(raw=self.handover, **options)
        self.rule = self.origin.rule
        if self.origin.context and version == 2:
            self.origin.context.set_alpn_protocols(["h2", "http/1.1"])

    def client(self, proxy, version=2, settings=()):
        if version == 1:
            return Plain(proxy.inside(self.origin), self.origin)
        return speak(proxy, proxy.connect(self.origin.authority), self.origin, settings)

    def accept(self):
        """The next request on any connection, as a stream whose head is its `request`."""
        return wait_for(self.poll, "a request")

    def poll(self):
        while not self.handover.arrivals.empty():
            wire, _ = self.handover.take()
            framed = (wire.socket.selected_alpn_protocol() == "h2" if self.origin.context
                      else self.version == 2)
            self.peers.append(Peer(wire, settings=self.settings) if framed else Plain(wire))
            self._open.append(self.peers[-1])
        for peer in list(self._open):
            try:
                if stream := peer.wire.socket.fileno() >= 0 and peer.poll():
                    return stream
            except ENDED:
                self._open.remove(peer)
        return None

    def set_aside(self, peer):
        """Keeps `accept` from reading it."""
        self._open.remove(peer)

    def answer(self, stream):
        """Replies to the next request, checks that `stream` gets that, and returns the request."""
        served = self.accept()
        request = served.read_body()
        served.reply()
        reply = stream.read_message()
        assert (reply.status, reply.body) == (200, b"ok"), reply
        return request

    def download(self, client, path="/", headers=()):
        """Both ends of a reply that has begun, and has no length."""
        near = client.begin("GET", path, headers)
        far = self.accept()
        far.send_head()
        near.head = near.read_head()
        assert_flows(far, near)
        return near, far


def assert_flows(sender, receiver):
    sender.send(b"more")
    assert receiver.read(4) == b"more"
