"""The soak's origins and their name server. A path's first segment says how it is answered."""
import contextlib
import hashlib
import socket
import time

from harness import http2
from harness.dns import StubDns
from harness.origin import Origin
from harness.sandbox import echo

ADDRESS = "127.0.0.1"
HOSTS = [f"h{number}.many.test" for number in range(50)]
LARGE = 1 << 20
EVENTS, EVENT_SECONDS = 12, 0.5  # long enough for an `open` record


def key_of(sandbox, version=0):
    return f"soak-key:{sandbox}:{version}:0123456789abcdef"


def body_of(path, sandbox, size=1024):
    """No two requests get the same bytes, and they show whose key came with the request."""
    return hashlib.sha256(f"{path} {sandbox}".encode()).hexdigest().encode() * (size // 64)


def _owner(request):
    key = request.get("Authorization")
    return key.split(":")[1] if key else None


def _answer(wire, request):
    wire.socket.settimeout(None)  # closing an idle connection would race with its reuse
    path, kind = request.target, request.target.split("/")[1]
    body = body_of(path, _owner(request), LARGE if kind in ("large", "cut") else 1024)
    if kind == "upload":
        if request.get("Expect"):
            wire.send_head("HTTP/1.1 100 Continue")
        wire.reply(hashlib.sha256(wire.read_body(request).body).digest())
        request.body = b""
    elif kind == "echo":
        wire.reply(request.get("Authorization").encode())
    elif kind == "events":
        wire.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
        for _ in range(EVENTS):
            wire.send_chunk(body + b"\n")
            time.sleep(EVENT_SECONDS)
        wire.send_chunk(b"")
    elif kind == "websocket":
        wire.send_head("HTTP/1.1 101 Switching", {"Connection": "Upgrade", "Upgrade": "websocket"})
        echo(wire)
    elif kind == "cut":
        wire.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
        wire.send_chunk(body)
    elif kind == "garbled":
        wire.send("HTTP/1.1 2xx\r\n\r\n")
    elif kind == "silent":
        wire.read_to_close()
    else:
        wire.reply(body)
    return kind not in ("websocket", "cut", "garbled", "silent")


def _answer_in_http2(wire):
    wire.socket.settimeout(None)
    peer = http2.Peer(wire)
    while True:
        peer.until(lambda: peer.arrivals)
        stream = peer.arrivals.popleft()
        with contextlib.suppress(http2.Reset):
            stream.reply(body_of(stream.request.target, _owner(stream.request)))


class Origins:
    def __init__(self, authority):
        self.dns, self.all = StubDns(), []
        self.dns.before_answer = lambda name, kind: name != "mute.test"
        self.secure = self._add("api.test", authority.server_context("api.test", "*.many.test"))
        self.plain = self._add("plain.test", None)
        self.raw = self._add("raw.test", None, echo)
        self.impostor = self._add("impostor.test", authority.server_context("other.test"))
        self.framed = self._add("h2.test", authority.server_context("h2.test"), _answer_in_http2)
        self.framed.context.set_alpn_protocols(["h2"])
        for name in HOSTS:
            self.dns.set(name, ADDRESS, ttl=5)

    def _add(self, name, context, raw=None):
        self.all.append(Origin(name, ADDRESS, 0, context, _answer, raw))
        self.dns.set(name, ADDRESS, ttl=5)
        return self.all[-1]

    def policy(self, version):
        def rule(*hosts, **more):
            return {"hosts": [f"{host}:*" for host in hosts], "addresses": [ADDRESS], **more}

        return {
            "include": "balanced@1",
            "allow": [rule("api.test", "h2.test", "*.many.test", secret="key"),
                      rule("plain.test", "impostor.test", "mute.test", "unknown.test"),
                      rule("raw.test", tunnel=True), f"version-{version}.test"],
            "deny": [{"hosts": ["api.test"], "paths": ["/forbidden/**"]}],
            "limits": {"requests": "100000/s", "download": "1000GB/day"},
        }

    def hang_up(self):
        """Empties the proxy's pool, which would otherwise take a minute."""
        for origin in self.all:
            assert not origin.failures, origin.failures
            origin.requests.clear()
            while origin.connections:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(origin.connections.pop().socket, socket.SHUT_RDWR)
