"""An origin that is slow, never ends, or answers twice."""
import contextlib
import threading

import pytest

from harness import http2
from harness.http2 import ENDED, Site, assert_flows
from harness.origin import Handover
from harness.sandbox import Guest
from harness.wait import PATIENCE

OK, CHUNKED = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
ENDLESS = 1 << 30  # bytes, far more than the kernel's queues hold


class Firehose:
    """A handler that sends a beginning, and then one thing over and over until it is cut off."""

    def __init__(self, beginning, refrain):
        self.beginning, self.batch = beginning, refrain * (16384 // len(refrain))
        self.cut_off = threading.Event()

    def __call__(self, wire, request):
        try:
            wire.send(self.beginning)
            for _ in range(ENDLESS // len(self.batch)):
                wire.send(self.batch)
        except ENDED:
            self.cut_off.set()
        return False


@pytest.fixture(params=[1, 2], ids=["HTTP 1", "HTTP 2"])
def face(request, make_origin, origin, serve):
    """Asks a firehose for its reply. Returns the client's stream and the proxy."""
    def begin(firehose, **policy):
        endless = make_origin(firehose, name="endless.test")
        proxy = serve({"allow": [endless.rule(), origin.rule()], **policy})
        client = (http2.Plain(proxy.inside(endless), endless) if request.param == 1
                  else http2.speak(proxy, proxy.connect(endless.authority), endless))
        return client.begin("GET", "/endless"), proxy

    return begin


@pytest.mark.parametrize("beginning, refrain", [("HTTP/1.1 200 ", "a"), (OK, "A: b\r\n")],
                         ids=["status line", "headers"])
def test_a_head_without_end_becomes_a_502(face, beginning, refrain):
    near, _ = face(firehose := Firehose(beginning, refrain))

    assert near.read_message().refusal == (502, "upstream_error")
    assert firehose.cut_off.wait(PATIENCE)


@pytest.mark.parametrize("beginning, refrain", [("", "0"), ("1;", "a"), ("0\r\n", "A: b\r\n")],
                         ids=["size", "extension", "trailers"])
def test_framing_without_end_cuts_the_reply(eclusa, face, beginning, refrain):
    near, _ = face(firehose := Firehose(CHUNKED + beginning, refrain))

    with pytest.raises(ENDED):
        near.read_message()
    assert firehose.cut_off.wait(PATIENCE)
    assert eclusa.record(path="/endless")["reason"] == "upstream_error"


@pytest.mark.parametrize("beginning, refrain", [
    (CHUNKED, "1\r\na\r\n"), (OK + "\r\n", "a"), ("", "HTTP/1.1 102 Processing\r\n\r\n"),
], ids=["tiny chunks", "no length", "interim replies"])
def test_a_reply_without_end_holds_up_nobody_and_ends_with_its_client(
        eclusa, face, origin, beginning, refrain):
    near, proxy = face(firehose := Firehose(beginning, refrain))
    near.read_head()

    assert Guest.create(proxy, "other").get(origin).status == 200
    near.cut()

    assert firehose.cut_off.wait(PATIENCE)
    eclusa.record(path="/endless", reason="client_closed")


def test_a_body_without_end_is_cut_at_the_budget(eclusa, face):
    near, _ = face(firehose := Firehose(CHUNKED, "4\r\nmore\r\n"), limits={"download": "10KB"})

    with pytest.raises(ENDED):
        near.read_message()
    assert firehose.cut_off.wait(PATIENCE)
    assert eclusa.record(reason="budget_spent")["bytes_down"] == 10_000


@pytest.mark.parametrize("version", [1, 2])
def test_a_head_that_trickles_in_does_not_put_off_the_time_out(eclusa, make_origin, serve, version):
    site = Site(make_origin, version)
    near = site.client(serve([site.rule()], "--reply-timeout", "300ms")).begin()
    far = site.accept()
    wire = far.wire if version == 1 else far.peer.wire
    head = (f"{OK}A: {'b' * 10_000}".encode() if version == 1
            else far.peer.block(1, {":status": 200, "a": "b" * 10_000}))

    with contextlib.suppress(*ENDED):
        for byte in head[:PATIENCE * 100]:
            wire.send(bytes([byte]))
            if any(each.get("reason") for each in eclusa.audit()) or threading.Event().wait(0.01):
                break
        else:
            pytest.fail("the trickle kept the request alive")

    assert near.read_message().refusal == (504, "timeout")


def test_a_second_answer_reaches_no_other_sandbox(make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()])
    red, blue = (Guest.create(proxy, name) for name in ("red", "blue"))
    with red.begin(origin) as wire:
        reds, _ = handover.take()
        reds.reply(b"for red")
        assert wire.read_message().body == b"for red"

    with blue.begin(origin) as wire:
        blues, _ = handover.take()
        reds.reply(b"for red again")
        assert reds.read_to_close() == b""
        blues.reply(b"for blue")

        assert wire.read_message().body == b"for blue"


@pytest.mark.parametrize("version", [1, 2])
def test_a_body_where_none_may_be_is_not_taken_for_the_next_reply(make_origin, serve, version):
    site = Site(make_origin, 1)
    client = site.client(serve([site.rule()]), version)
    smuggled = f"{OK}Content-Length: 2\r\n\r\nno"

    for method, status in ("HEAD", 200), ("GET", 204), ("GET", 304):
        near, far = client.begin(method), site.accept()
        far.wire.send(f"HTTP/1.1 {status} \r\nContent-Length: {len(smuggled)}\r\n\r\n{smuggled}")

        assert near.read_head().status == status and far.wire.read_to_close() == b""
        site.answer(client.begin())


@pytest.mark.parametrize("version", [1, 2])
def test_a_second_answer_in_http2_reaches_nobody(make_origin, serve, version):
    site = Site(make_origin)
    client = site.client(serve([site.rule()]), version)
    near, far = client.begin(), site.accept()
    far.reply(b"first")
    assert near.read_message().body == b"first"
    near, next_far = client.begin(), site.accept()

    far.reply(b"again")
    next_far.send_head()
    reply = near.read_head()
    assert_flows(next_far, near)
    next_far.send_head(end=True)

    with pytest.raises(ENDED):
        near.read_body(reply)
