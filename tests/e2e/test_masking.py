"""A key that an origin sends back is overwritten before the sandbox sees it."""
import base64
import gzip
import json
import zlib
from urllib.parse import quote

import pytest

from harness.http2 import DATA, Site, frame
from harness.origin import Handover

KEY = b"sk-test-4f9a1c77/e2b0+4d6a91c3b5e8=Zq"
STARS = b"*" * len(KEY)
CHUNKED = {"Transfer-Encoding": "chunked"}


@pytest.fixture
def start(eclusa, make_origin, serve):
    """Returns a function that makes a request, and gives both ends and what the origin got."""
    def begin(*form, **rule):
        origin = make_origin(handover := Handover())
        eclusa.set_secret("acme", KEY.decode(), "--host", origin.name, *form)
        proxy = serve([origin.rule(secret="acme", **rule)])

        def ask(headers=()):
            client = proxy.inside(origin)
            client.send_head("GET / HTTP/1.1", {"Host": origin.authority, **dict(headers)})
            return client, *handover.take()

        ask.proxy, ask.origin = proxy, origin
        return ask

    return begin


def test_each_form_is_overwritten_in_every_part_of_the_reply(eclusa, start):
    client, server, request = start("--basic", "ana")()
    sent = request.get("Authorization").encode()
    encoded = [encode(b"x" * shift + KEY + b"yz") for shift in range(3)
               for encode in (base64.b64encode, base64.urlsafe_b64encode)]
    exact = [KEY, quote(KEY, safe="").encode(), quote(KEY).encode(), KEY.replace(b"/", b"\\/"),
             KEY.replace(b"+", b"\\u002B"), quote(quote(KEY, safe="")).encode()]
    body = b"\n".join([*exact, sent, *encoded])

    server.send_head(f"HTTP/1.1 401 bad {KEY.decode()}", {"X-Echo": KEY.decode(), **CHUNKED})
    server.send_chunk(body)
    server.send(b"0\r\nX-Late: <" + KEY + b">\r\n\r\n")

    reply = client.read_message()
    lines = reply.body.split(b"\n")
    assert reply.line.endswith(f"bad {STARS.decode()}") and reply.get("X-Echo") == STARS.decode()
    assert reply.trailers == [("X-Late", f"<{STARS.decode()}>")]
    assert len(reply.body) == len(body)
    assert lines[:len(exact)] == [b"*" * len(form) for form in exact]
    assert all(line.count(b"*") >= len(KEY) * 4 // 3 - 1 for line in lines[len(exact):])
    assert eclusa.record(status=401)["masked"] == 3 + len(lines)


def test_a_key_is_found_wherever_the_body_is_split(start):
    client, server, _ = start()()
    server.send_head("HTTP/1.1 200 OK", CHUNKED)
    pieces = [piece for at in range(1, len(KEY)) for piece in (b"<" + KEY[:at], KEY[at:] + b">")]
    pieces += [bytes([byte]) for byte in KEY]

    server.send(b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in pieces) + b"0\r\n\r\n")

    assert client.read_message().body == b"".join(pieces).replace(KEY, STARS)


def test_a_large_body_is_masked_across_reads_and_keeps_its_length(eclusa, start):
    client, server, _ = start()()
    piece = (KEY + b"0123456") * 700

    server.send_head("HTTP/1.1 200 OK", {"Content-Length": 60 * len(piece)})
    server.send(piece)
    head, body = client.read_head(), b""
    for _ in range(59):
        server.send(piece)
        body += client.read(len(piece))

    assert head.get("Content-Length") == str(60 * len(piece))
    assert body + client.read(len(piece)) == piece.replace(KEY, STARS) * 60
    assert eclusa.record(status=200)["masked"] == 60 * 700


def test_nothing_waits_for_good_and_the_rest_of_a_key_is_still_overwritten(start):
    client, server, _ = start()()
    server.send_head("HTTP/1.1 200 OK", CHUNKED)
    client.read_head()

    server.send_chunk(b"data: " + KEY[:9])
    assert client.read_chunk() == b"data: " + KEY[:9]
    server.send_chunk(KEY[9:] + b"\n")
    assert client.read_chunk() == STARS[9:] + b"\n"


def test_a_right_guess_is_held_back_just_as_a_wrong_one(start):
    client, server, _ = start()()
    server.send_head("HTTP/1.1 200 OK", CHUNKED)
    client.read_head()

    for guess in KEY[:20], KEY[:19] + b"!", b"nothing like it at all":
        server.send_chunk(b"line\n= " + guess)
        assert [client.read_chunk(), client.read_chunk()] == [b"line\n", b"= " + guess]


def test_a_cut_reply_does_not_give_up_what_was_held(eclusa, start):
    client, server, _ = start()()

    server.send(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                b"%x\r\nok\n%s\r\nbroken\r\n" % (len(KEY) + 2, KEY[:-1]))

    assert KEY[:8] not in client.read_to_close()
    assert eclusa.record(kind="http")["reason"] == "upstream_error"


def deflate(data, bits):
    packer = zlib.compressobj(wbits=bits)
    return packer.compress(data) + packer.flush()


@pytest.mark.parametrize("coding, pack", [
    ("gzip", gzip.compress),
    ("X-GZIP, identity", lambda data: gzip.compress(data[:20]) + gzip.compress(data[20:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: deflate(data, -15)),
])
def test_compression_does_not_hide_it(start, coding, pack):
    client, server, _ = start()()
    body = b"echo " + KEY + bytes(200_000) + KEY

    server.reply(pack(body), headers={"Content-Encoding": coding, "Content-MD5": "x"})

    reply = client.read_message()
    assert reply.body == body.replace(KEY, STARS)
    assert [name for name, _ in reply.headers] == ["Transfer-Encoding"]


def test_a_compressed_event_stream_flows_event_by_event(start):
    client, server, _ = start()()
    packer = zlib.compressobj(wbits=31)
    server.send_head("HTTP/1.1 200 OK", {"Content-Encoding": "gzip", **CHUNKED})
    client.read_head()

    for event in b"data: 1\n\n", b"data: " + KEY + b"\n\n":
        server.send_chunk(packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH))
        assert client.read_chunk() == event.replace(KEY, STARS)


def test_a_body_that_expands_a_thousandfold_waits_for_its_reader(eclusa, start):
    client, server, _ = start()()

    server.reply(gzip.compress(bytes(64 << 20)), headers={"Content-Encoding": "gzip"})
    client.read_head(), client.read_chunk()
    client.reset()

    assert eclusa.record(status=200, kind="http")["bytes_down"] < 32 << 20


@pytest.mark.parametrize("offered, passed", [
    ("br, gzip;q=0.5, zstd", "gzip"), ("br", "identity"), ("*", "identity"),
    ("deflate, gzip", "deflate, gzip")])
def test_the_origin_is_offered_only_what_can_be_read(start, offered, passed):
    _, _, request = start()({"Accept-Encoding": offered, "grpc-accept-encoding": "gzip"})

    assert request.get("Accept-Encoding") == passed
    assert request.get("grpc-accept-encoding") == "identity"


@pytest.mark.parametrize("status, headers", [
    ("200 OK", {"Content-Encoding": "br"}), ("200 OK", {"Content-Encoding": "gzip, gzip"}),
    ("206 Part", {"Content-Encoding": "gzip"}), ("200 OK", {"grpc-encoding": "gzip"})])
def test_a_reply_that_cannot_be_read_is_refused(start, status, headers):
    client, server, _ = start()()

    server.send_head(f"HTTP/1.1 {status}", {**headers, "Content-Length": len(KEY)})

    reply = client.read_message()
    assert reply.refusal == (502, "upstream_error") and "mask: false" in reply.explanation


@pytest.mark.parametrize("spoil", [lambda data: data[:-4], lambda data: data + KEY,
                                   lambda data: data[:-8] + bytes(8)])
def test_a_damaged_compressed_body_never_looks_whole(start, spoil):
    client, server, _ = start()()

    server.reply(spoil(gzip.compress(b"text\n")), headers={"Content-Encoding": "gzip"})

    received = client.read_to_close()
    assert not received.endswith(b"0\r\n\r\n") and KEY not in received


def test_a_websockets_frames_are_masked_and_not_compressed(start):
    client, server, request = start()({"Connection": "Upgrade", "Upgrade": "websocket",
                                       "Sec-WebSocket-Extensions": "permessage-deflate"})
    prefix = bytes([0x81, len(KEY)])

    server.send_head("HTTP/1.1 101 Yes", {"Connection": "Upgrade", "Upgrade": "websocket"})
    server.send(prefix + KEY)

    assert request.get("Sec-WebSocket-Extensions") is None
    assert client.read_head().status == 101 and client.read(2 + len(KEY)) == prefix + STARS


def test_it_is_masked_for_an_http2_client(eclusa, make_origin, serve):
    def echo(wire, request):
        seen = request.get("Authorization")
        wire.reply(gzip.compress(seen.encode()), headers={"Content-Encoding": "gzip", "X": seen})

    origin = make_origin(echo)
    eclusa.set_secret("acme", KEY.decode(), "--host", origin.name)

    proxy = serve([origin.rule(secret="acme")])

    shown = proxy.tool("curl", "-si", "--compressed", origin.url).stdout

    assert "HTTP/2 200" in shown and shown.count(f"Bearer {STARS.decode()}") == 2


@pytest.mark.parametrize("near, far", [(1, 2), (2, 1), (2, 2)])
def test_it_is_masked_with_http2_on_either_side(eclusa, make_origin, serve, near, far):
    site = Site(make_origin, far)
    eclusa.set_secret("acme", KEY.decode(), "--host", "api.test")
    client = site.client(serve([site.rule(secret="acme")]), near).begin()
    server = site.accept()
    pieces = [piece for at in range(1, len(KEY)) for piece in (b"<" + KEY[:at], KEY[at:] + b">")]

    server.send_head(200, {"x-echo": KEY.decode()})
    if far == 1:  # in one write, as a pause would let the start of a key through
        server.wire.send(b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in pieces))
    else:
        server.peer.wire.send(b"".join(frame(DATA, 0, server.id, each) for each in pieces))
    server.end({"x-late": KEY.decode()})

    reply = client.read_message()
    assert reply.body == b"".join(pieces).replace(KEY, STARS)
    assert (reply.get("x-echo"), reply.trailers) == (STARS.decode(), [("x-late", STARS.decode())])
    assert eclusa.record(status=200)["masked"] == len(KEY) + 1


def test_grpc_messages_are_masked_one_by_one_and_only_on_their_own_stream(
        eclusa, make_origin, serve):
    site = Site(make_origin)
    eclusa.set_secret("acme", KEY.decode(), "--host", "api.test")
    client = site.client(serve([site.rule(secret="acme", paths=["/keyed"]), site.rule()]))
    grpc, prefix = {"content-type": "application/grpc"}, b"\0" + len(KEY).to_bytes(4, "big")
    calls = []
    for path, shown in ("/keyed", STARS), ("/open", KEY):
        calls.append((client.begin("POST", path, grpc), site.accept(), shown))
        calls[-1][1].send_head(200, grpc)

    for near, far, shown in calls * 3:
        far.send(prefix + KEY)
        assert near.read(5 + len(KEY)) == prefix + shown
    assert len(site.peers) == 1


def test_a_rule_can_turn_it_off_unless_another_keeps_it_on(start):
    ask = start(mask=False)
    client, server, request = ask({"Accept-Encoding": "br"})
    server.send_head("HTTP/1.1 200 OK", {"Content-Encoding": "br", **CHUNKED})
    server.send_chunk(KEY)
    client.read_head()
    assert (request.get("Accept-Encoding"), client.read_chunk()) == ("br", KEY)

    ask.proxy.reload({"allow": [ask.origin.rule(secret="acme", mask=on) for on in (False, True)]})

    assert client.read_to_close() == b""
    client, server, _ = ask()
    server.reply(KEY)
    assert client.read_message().body == STARS


def test_a_reply_to_a_request_with_no_secret_is_left_alone(make_origin, serve):
    origin = make_origin(lambda wire, _: wire.reply(KEY, headers={"Content-Encoding": "br"}))
    proxy = serve([origin.rule(secret="absent", optional=True)])

    assert proxy.get(origin.url, {"Accept-Encoding": "br"}).body == KEY
    assert origin.requests[0].get("Accept-Encoding") == "br"


def test_turning_it_off_is_a_risk_in_a_review(eclusa):
    rule = {"host": "a.test", "method": "GET", "secret": "k", "reason": "r"}
    (eclusa.folder / "old.yaml").write_text(json.dumps({"allow": [rule]}))
    eclusa.write_policy({"allow": [{**rule, "mask": False}]})

    change, = eclusa.json("policy", "diff", "old.yaml", "egress.yaml", status=1)["changes"]
    findings = eclusa.json("policy", "lint", "egress.yaml", status=1)["findings"]

    assert (change["dimension"], change["risks"]) == ("mask", ["unmasked"])
    assert change["summary"] == "unmasked replies to GET to a.test"
    assert findings[0]["code"] == "unmasked"
