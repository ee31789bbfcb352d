"""Load for a fault to strike: two sandboxes that use every protocol, and check every byte.

Each path is used once, and its body is made from it, so a byte that strays or is lost shows.
"""
import collections
import contextlib
import hashlib
import itertools
import json
import ssl
import threading
import time

from .http2 import Peer, Plain
from .sandbox import Guest
from .wait import PATIENCE, wait_for

SANDBOXES = "red", "blue"
WAYS = "http1", "http2", "tunnel"
REQUESTS_MAX, SECONDS_MAX = 20_000, 6 * PATIENCE  # of one client
REQUESTS_PER_CONNECTION = 5
HALF = 10_000


def body_for(path):
    return hashlib.shake_128(path.encode()).hexdigest(HALF).encode()


class Refused(Exception):
    pass


class Crowd:
    """Make it, start the proxy on its `rules`, and use it in `with crowd.at(proxy)`."""

    def __init__(self, eclusa, make_origin):
        self.eclusa = eclusa
        self.origins = {
            "http1": make_origin(raw=self._serve_http1, name="one.test"),
            "http2": make_origin(raw=self._serve_http2, name="two.test"),
            "tunnel": make_origin(raw=self._serve_tunnel, name="raw.test", tls=False),
        }
        self.origins["http2"].context.set_alpn_protocols(["h2"])
        self.rules = [origin.rule(tunnel=True) if way == "tunnel" else origin.rule(secret="acme")
                      for way, origin in self.origins.items()]
        self.keys = {}  # path: the key that its request reached the origin with
        self.outcomes = {}  # path: "whole", "cut" or a refusal's code
        self.served = collections.Counter()  # whole replies, by sandbox and way
        self.stalled, self.flowing = set(), threading.Event()
        self.era = 0  # is in each path, and is the least version that its key may have
        self.flowing.set()
        self._ending, self._errors = threading.Event(), []

    def set_keys(self):
        for name in SANDBOXES:
            self.eclusa.set_secret("acme", f"key-of-{name}-{self.era + 1}", "--sandbox", name,
                                   "--host", "*.test")
        self.era += 1

    def take_bundle(self):
        contexts = {}
        for way, protocol in ("http1", "http/1.1"), ("http2", "h2"):
            contexts[way] = ssl.create_default_context(cafile=self.eclusa.home / "ca.pem")
            contexts[way].set_alpn_protocols([protocol])
        self._trust = contexts

    @contextlib.contextmanager
    def at(self, proxy):
        guests = [Guest.create(proxy, name).but(listener=proxy.listeners[0]) for name in SANDBOXES]
        self.set_keys()
        self.take_bundle()
        clients = [threading.Thread(target=self._run, args=each, daemon=True)
                   for each in itertools.product(guests, WAYS)]
        for client in clients:
            client.start()
        try:
            self.advance()
            yield self
        finally:
            self._ending.set()
            self.flowing.set()
            for client in clients:
                client.join(2 * PATIENCE)
        assert not self._errors and not any(client.is_alive() for client in clients)
        for path, key in self.keys.items():
            name, _, era, _ = path.split("/")[1:]
            assert key.startswith(f"Bearer key-of-{name}-"), path
            assert int(key.rpartition("-")[2]) >= int(era), path

    def advance(self, count=REQUESTS_PER_CONNECTION + 2):
        """Waits for each client to get that many more whole replies, on a new connection too."""
        goals = {each: self.served[each] + count for each in itertools.product(SANDBOXES, WAYS)}
        wait_for(lambda: self._errors or all(self.served[each] >= goals[each] for each in goals),
                 "every client to be served")
        assert not self._errors

    @contextlib.contextmanager
    def in_mid_reply(self):
        """Holds every client's reply half way. Yields their paths."""
        self.stalled.clear()
        self.flowing.clear()
        wait_for(lambda: len(self.stalled) == len(SANDBOXES) * len(WAYS), "the replies to begin")
        yield set(self.stalled)
        self.flowing.set()

    @property
    def failures(self):
        return set(self.outcomes.copy().values()) - {"whole"}

    def assert_recorded(self, *log):
        """Each request that reached an origin is in the log once, as its own sandbox's."""
        self.eclusa.run("log", "verify", *log)
        lines = self.eclusa.run("log", "--json", *(f"--file={each}" for each in log)).stdout
        records = [each for each in map(json.loads, lines.splitlines()) if "bytes_down" in each]
        assert sorted((each["path"], each["sandbox"]) for each in records if "secret" in each) == [
            (path, path.split("/")[1]) for path in sorted(self.keys)]
        assert sum(each["kind"] == "tunnel" and each["bytes_down"] == 2 * HALF
                   for each in records) == sum(self.served[name, "tunnel"] for name in SANDBOXES)

    def _send_halves(self, path, send):
        body = body_for(path)
        send(body[:HALF])
        if not self.flowing.is_set():
            self.stalled.add(path)
            self.flowing.wait(PATIENCE)
        send(body[HALF:])

    def _answer(self, stream):
        path = stream.request.target
        self.keys[path] = stream.request.get("Authorization")
        assert stream.read_body().body == path.encode()
        stream.send_head(200, {"content-length": 2 * HALF} if path[-1] in "02468" else {})
        self._send_halves(path, stream.send)
        stream.end()

    def _serve_http1(self, wire):
        stream = Plain(wire)
        for _ in range(REQUESTS_MAX):
            stream.request = stream.read_head()
            self._answer(stream)

    def _serve_http2(self, wire):
        peer = Peer(wire)
        for _ in range(REQUESTS_MAX):
            peer.until(lambda: peer.arrivals)
            self._answer(peer.arrivals.popleft())

    def _serve_tunnel(self, wire):
        self._send_halves(wire.read_line(), wire.send)

    def _run(self, guest, way):
        deadline = time.monotonic() + SECONDS_MAX
        paths = (f"/{guest.name}/{way}/{self.era}/{number}" for number in range(REQUESTS_MAX))
        for path in paths:
            if self._ending.is_set() or time.monotonic() > deadline:
                return
            try:
                with guest.open() as wire:
                    client = self._connect(wire, guest, way)
                    for number in range(1 if way == "tunnel" else REQUESTS_PER_CONNECTION):
                        path = next(paths) if number else path
                        assert self._fetch(client, way, path) == body_for(path), path
                        self.outcomes[path] = "whole"
                        self.served[guest.name, way] += 1
            except (Refused, EOFError, ConnectionError, ssl.SSLError) as failure:
                self.outcomes[path] = str(failure) if isinstance(failure, Refused) else "cut"
                self._ending.wait(0.01)
            except Exception as error:
                self._errors.append((path, error))
                return

    def _connect(self, wire, guest, way):
        origin = self.origins[way]
        wire.send_head(f"CONNECT {origin.authority} HTTP/1.1", guest.fields)
        if (reply := wire.read_head()).status != 200:
            raise Refused(wire.read_body(reply).refusal[1])
        if way == "tunnel":
            return wire
        guest.proxy.start_tls(wire, origin.name, self._trust[way])
        return (Peer if way == "http2" else Plain)(wire, origin)

    def _fetch(self, client, way, path):
        if way == "tunnel":  # only a FIN in place of a reset says that this is whole
            client.send(f"{path}\r\n")
            return client.read_to_end()
        stream = client.begin("POST", path)
        stream.send(path.encode(), end=True)
        if (reply := stream.read_message()).status != 200:
            raise Refused(reply.refusal[1])
        return reply.body
