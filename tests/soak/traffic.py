"""What the sandboxes do. Each act checks the answer that it gets, and books its requests."""
import contextlib
import hashlib
import random
import ssl

from harness import http2, socks

from origins import EVENTS, HOSTS, LARGE, body_of

ACTS = {}  # each with its share of the traffic
BULK = random.randbytes(256 << 10)  # enough for a tunnel to be spliced


def act(share):
    def register(function):
        ACTS[function] = share
        return function

    return register


class Visit:
    """One connection of a sandbox's."""

    def __init__(self, ledger, origins, guest):
        self.ledger, self.origins, self.name = ledger, origins, guest.name
        self.guest = guest.but(source=ledger.new_source())
        self.wire = self.guest.open()

    def request(self, path, **expected):
        """Books what is done within the block. A tunnel or a refused CONNECT has no path."""
        expected.setdefault("sandbox", self.name)
        return self.ledger.request(self.guest.source, path, **expected)

    def connect(self, authority):
        self.wire.send_head(f"CONNECT {authority} HTTP/1.1", self.guest.fields)
        return self.wire.read_head()

    def enter(self, origin=None, name=None, trust=None):
        origin = origin or self.origins.secure
        self.authority = f"{name or origin.name}:{origin.port}"
        reply = self.connect(self.authority)
        assert reply.status == 200, reply
        self.guest.proxy.start_tls(self.wire, name or origin.name, trust)
        return self

    @contextlib.contextmanager
    def asking(self, kind, method="GET", headers=(), **expected):
        path = self.ledger.new_path(kind)
        with self.request(path, **expected):
            self.wire.send_head(f"{method} {path} HTTP/1.1",
                                {"Host": self.authority, **dict(headers)})
            yield path

    def get(self, kind="small", size=1024):
        with self.asking(kind, status=200, secret="key", bytes_down=size, reason=None) as path:
            reply = self.wire.read_message()
        assert reply.body == body_of(path, self.name, size), reply.line

    def be_refused(self, kind, status, reason):
        with self.asking(kind, status=status, reason=reason):
            assert self.wire.read_message().refusal == (status, reason)

    def get_plain(self, authority, kind="small", **expected):
        path = self.ledger.new_path(kind)
        with self.request(path, **expected):
            self.wire.send_head(f"GET http://{authority}{path} HTTP/1.1",
                                {"Host": authority, **self.guest.fields})
            reply = self.wire.read_message()
        assert reply.status == expected["status"], reply
        return path, reply

    def speak_http2(self, origin):
        self.enter(origin, trust=self.guest.proxy.trust_in_http2)
        return http2.Peer(self.wire, origin)

    def assert_echoes(self):
        for start in range(0, len(BULK), 1 << 16):
            self.wire.send(piece := BULK[start:start + (1 << 16)])
            assert self.wire.read(len(piece)) == piece


# Ordinary traffic


@act(20)
def keep_alive(visit):
    visit.enter()
    for _ in range(5):
        visit.get()


@act(5)
def another_host(visit):
    visit.enter(name=random.choice(HOSTS)).get()


@act(10)
def plain_http(visit):
    path, reply = visit.get_plain(visit.origins.plain.authority, status=200, secret=None)
    assert reply.body == body_of(path, None)


@act(2)
def download(visit):
    visit.enter().get("large", LARGE)


@act(3)
def upload(visit):
    headers = {"Content-Length": len(BULK)}
    with visit.enter().asking("upload", "PUT", headers, status=200, bytes_up=len(BULK)):
        visit.wire.send(BULK)
        assert visit.wire.read_message().body == hashlib.sha256(BULK).digest()


@act(3)
def echoed_key(visit):
    with visit.enter().asking("echo", status=200, masked=1):
        assert visit.wire.read_message().body.rstrip(b"*") == b"Bearer "


@act(2)
def event_stream(visit):
    with visit.enter().asking("events", status=200, reason=None) as path:
        assert visit.wire.read_message().body == (body_of(path, visit.name) + b"\n") * EVENTS


@act(2)
def websocket(visit):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with visit.enter().asking("websocket", headers=upgrade, status=101), visit.wire:
        assert visit.wire.read_head().status == 101
        visit.wire.send(frame := b"\x82\x04ping")
        assert visit.wire.read(len(frame)) == frame


@act(8)
def http2_streams(visit):
    client = visit.speak_http2(random.choice([visit.origins.framed, visit.origins.secure]))
    paths = [visit.ledger.new_path("small") for _ in range(4)]
    with contextlib.ExitStack() as booked:
        for path in paths:
            booked.enter_context(visit.request(path, status=200, bytes_down=1024))
        for path, stream in [(path, client.begin("GET", path)) for path in paths]:
            assert stream.read_message().body == body_of(path, visit.name)


@act(3)
def tunnel(visit):
    with visit.request(None, kind="tunnel", bytes_up=len(BULK), bytes_down=len(BULK)), visit.wire:
        assert visit.connect(visit.origins.raw.authority).status == 200
        visit.assert_echoes()


@act(2)
def socks_tunnel(visit):
    with visit.request(None, kind="tunnel", bytes_down=len(BULK)), visit.wire:
        socks.connect(visit.wire, visit.name, visit.guest.password, "raw.test",
                      visit.origins.raw.port)
        visit.assert_echoes()


# Refusals


@act(3)
def unknown_host(visit):
    with visit.request(None, status=403, reason="not_allowed"):
        assert visit.connect(f"{visit.guest.source}.elsewhere.test:443").status == 403


@act(3)
def denied_path(visit):
    visit.enter().be_refused("forbidden", 403, "denied_by_rule")


@act(2)
def wrong_password(visit):
    visit.guest.password = "wrong"
    with visit.request(None, sandbox=None, status=407):
        assert visit.connect(visit.origins.secure.authority).status == 407


@act(2)
def oversized_head(visit):
    with visit.enter().request(None, status=431, reason="bad_request"):
        visit.wire.send_head("GET / HTTP/1.1", {"Host": visit.authority, "Padding": "x" * 70_000})
        assert visit.wire.read_head().status == 431


# Faults of origins and of DNS


@act(2)
def origin_cuts_its_reply(visit):
    with visit.enter().asking("cut", reason="upstream_error"), contextlib.suppress(*http2.ENDED):
        assert visit.wire.read_message().status == 502, "a cut body passed as whole"


@act(2)
def origin_is_garbled(visit):
    visit.enter().be_refused("garbled", 502, "upstream_error")


@act(0.5)
def origin_is_silent(visit):
    visit.enter().be_refused("silent", 504, "timeout")


@act(2)
def origin_is_an_impostor(visit):
    visit.enter(visit.origins.impostor).be_refused("small", 502, "upstream_tls")


@act(2)
def origin_is_down(visit):
    visit.get_plain("plain.test:9", status=502, reason="connect_failed")


@act(2)
def name_is_unknown(visit):
    visit.get_plain("unknown.test", status=502, reason="dns_failed")


@act(0.5)
def dns_is_silent(visit):
    visit.get_plain("mute.test", status=502, reason="dns_failed")


# Faults of clients


@act(2)
def client_leaves_a_stream(visit):
    with visit.enter().asking("events", status=200, reason="client_closed"):
        assert visit.wire.read_head().status == 200
        visit.wire.reset()


@act(2)
def client_cuts_an_upload(visit):
    headers = {"Content-Length": 2 * len(BULK), "Expect": "100-continue"}
    with visit.enter().asking("upload", "PUT", headers, reason="client_closed"):
        assert visit.wire.read_head().status == 100
        visit.wire.send(BULK)
        visit.wire.reset()


@act(2)
def client_cancels_in_http2(visit):
    client, path = visit.speak_http2(visit.origins.secure), visit.ledger.new_path("events")
    with visit.request(path, status=200, reason="client_closed"), visit.wire:
        stream = client.begin("GET", path)
        assert stream.read_head().status == 200
        stream.cut()


@act(2)
def client_lacks_the_ca(visit):
    with visit.request(None, reason="client_tls"), contextlib.suppress(ssl.CertificateError):
        visit.enter(trust=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        raise AssertionError("it was trusted")
