"""Secrets that are easy to look for, and an origin that gives back whatever it is sent."""
import base64
import gzip
import hashlib
import json
from urllib.parse import quote, unquote

from . import http2


def _halves(name):
    digest = base64.b32encode(hashlib.sha256(name.encode()).digest()).decode()
    return digest[:8].lower() + digest[8:16], digest[16:24] + digest[24:32].lower()


NAMES = ("header", "basic", "query", "aws-id", "aws-key", "aws-token", "minted", "client-secret",
         "refresh-token", "vault-token", "printed", "proxy-password", "own", "mistyped")
CANARIES = {name: ("" if name == "aws-id" else "/+=").join(_halves(name)) for name in NAMES}


def _spellings(half):
    """No escaping changes letters and digits, so these also find every escaped form."""
    yield from (half, half.lower(), half.upper(), half.hex().encode(), half.hex().upper().encode())
    for start in range(3):
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            yield encode(half[start:start + 12])


def find_canaries(data):
    """The names of those of which either half is there, in any spelling."""
    return {name for name in NAMES for half in _halves(name)
            if any(spelling in data for spelling in _spellings(half.encode()))}


def echo_of(request):
    """One line with the request's target and fields, and each canary in them spelt in more ways."""
    sent = " ".join([request.target, *(value for _, value in request.headers)])
    plain = unquote(sent) + "".join(base64.b64decode(value[6:]).decode() for _, value
                                    in request.headers if value.startswith("Basic "))
    more = [spelling for key in CANARIES.values() if key in plain for spelling in (
        key, quote(key, safe=""), json.dumps(key).replace("/", "\\/"),
        *(base64.b64encode(b"x" * shift + key.encode()).decode() for shift in range(3)))]
    return " ".join([sent, quote(request.target, safe=""), *more])


def _sized(status, body, fields=""):
    return f"HTTP/1.1 {status}\r\n{fields}Content-Length: {len(body)}\r\n\r\n{body}"


def _chunked(echo, rest):
    return f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{len(echo):x}\r\n{echo}\r\n{rest}"


HTTP1_REPLIES = {
    "error": lambda echo: _sized(f"401 {echo}", echo, f"WWW-Authenticate: {echo}\r\n"),
    "redirect": lambda echo: _sized("302 Found", "", f"Location: {echo}\r\n"),
    "gzip": lambda echo: _sized("200 OK", gzip.compress(echo.encode()).decode("latin-1"),
                                "Content-Encoding: gzip\r\n"),
    "interim": lambda echo: f"HTTP/1.1 103 {echo}\r\nLink: {echo}\r\n\r\n" + _sized("200 OK", echo),
    "trailers": lambda echo: _chunked(echo, f"0\r\nX-Echo: {echo}\r\n\r\n"),
    "cut": lambda echo: _chunked(echo, ""),
    "hang-up": lambda echo: "",
    "bad-status": lambda echo: f"{echo}\r\n\r\n",
    "bad-field": lambda echo: _sized("200 OK", "", f"{echo}\r\n"),
    "bad-length": lambda echo: f"HTTP/1.1 200 OK\r\nContent-Length: {echo}\r\n\r\n",
    "bad-coding": lambda echo: _sized("200 OK", echo, f"Content-Encoding: {echo}\r\n"),
    "bad-gzip": lambda echo: _sized("200 OK", echo, "Content-Encoding: gzip\r\n"),
    "bad-framing": lambda echo: f"HTTP/1.1 200 OK\r\nTransfer-Encoding: {echo}\r\n\r\n{echo}",
    "bad-chunk": lambda echo: _chunked(echo, f"{echo}\r\n"),
    "bad-upgrade": lambda echo: f"HTTP/1.1 101 {echo}\r\nUpgrade: {echo}\r\n\r\n{echo}",
    "huge-head": lambda echo: _sized("200 OK", "", f"X-Echo: {echo}\r\n" * 300),
    "too-much": lambda echo: _sized("200 OK", "") + echo,
}


def _framed(heads, after=lambda stream, echo: stream.end(), pack=bytes):
    def reply(stream, echo):
        for head in heads(echo):
            stream.send_fields(head)
        stream.send(pack(echo.encode()))
        after(stream, echo)
    return reply


def _with(name, value=None, **more):
    return _framed(lambda echo: [{":status": 200, name: value or echo}], **more)


HTTP2_REPLIES = {
    "error": _framed(lambda echo: [{":status": 401, "www-authenticate": echo}]),
    "gzip": _with("content-encoding", "gzip", pack=gzip.compress),
    "interim": _framed(lambda echo: [{":status": 103, "link": echo}, {":status": 200}]),
    "trailers": _with("x-echo", after=lambda stream, echo: stream.end({"x-echo": echo})),
    "cut": _with("x-echo", after=lambda stream, echo: stream.cut()),
    "go-away": lambda stream, echo: stream.peer.send(
        http2.GOAWAY, payload=http2.number(0) + http2.number(http2.INTERNAL_ERROR) + echo.encode()),
    "bad-status": _framed(lambda echo: [{":status": echo}]),
    "bad-field": _framed(lambda echo: [{":status": 200, echo: "x"}]),
    "bad-length": _with("content-length"),
    "bad-coding": _with("content-encoding"),
}


class Parrot:
    """An origin whose reply is the one that the path's last segment names. `heard` has the names of
    the canaries that it was sent."""

    def __init__(self, make_origin, version=1, **options):
        self.heard = set()
        self.replies = HTTP1_REPLIES if version == 1 else HTTP2_REPLIES
        self.origin = make_origin(raw=self._speak_http1 if version == 1 else self._speak_http2,
                                  **options)
        if version == 2:
            self.origin.context.set_alpn_protocols(["h2"])

    def _hear(self, request):
        echo = echo_of(request)
        self.heard |= find_canaries(echo.encode())
        return request.target.partition("?")[0].rpartition("/")[2], echo

    def _speak_http1(self, wire):
        request = wire.read_message()
        name, echo = self._hear(request)
        if name == "silent":
            wire.read_to_close()
        elif name == "websocket":
            wire.send(f"HTTP/1.1 101 {echo}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                      .encode() + b"\x81\x7e" + len(echo).to_bytes(2, "big") + echo.encode())
        else:
            wire.send(HTTP1_REPLIES[name](echo).replace("\r\n", "\r\nConnection: close\r\n", 1))

    def _speak_http2(self, wire):
        peer = http2.Peer(wire)
        while True:
            peer.until(lambda: peer.arrivals)
            stream = peer.arrivals.popleft()
            name, echo = self._hear(stream.request)
            HTTP2_REPLIES[name](stream, echo)
