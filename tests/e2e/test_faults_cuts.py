"""Either side of an exchange is cut after every byte, by a FIN and by a reset."""
import contextlib
import itertools
from dataclasses import dataclass

import pytest

from harness import http2
from harness.http2 import ENDED, frame
from harness.lockstep import ENDINGS, Blown, Stage, close, wire_of
from harness.wait import wait_for

BYTES_MAX = 2000
PIECES = b"first ", b"second"
BODY = b"".join(PIECES)
TRAILERS = [("x-sum", "1")]
VERSIONS = {"length": 1, "chunked": 1, "HTTP 2": 2, "HTTP 2 with length": 2}


@pytest.fixture
def make_stage(authority, dns, serve):
    stages = []

    def make(client_version, origin_version, tls):
        stages.append(stage := Stage(authority, origin_version, tls))
        dns.set(stage.name, "127.0.0.1")
        stage.attach(serve([stage.rule]), client_version)
        return stage

    yield make
    for stage in stages:
        stage.listener.close()


@dataclass
class Progress:
    """What the proxy can know of a message."""

    head: bool = False
    body: bytes = b""
    whole: bool = False


def spell(sender, framing, path=None):
    """A request for `path`, or else a reply, as (bytes, what they are)."""
    length = [("content-length", len(BODY))] * ("length" in framing)
    if VERSIONS[framing] == 2:
        peer = sender.peer
        start = peer.pseudo("POST", path).items() if path else [(":status", 200)]
        yield peer.block(sender.id, [*start, *length]), "head"
        for piece in PIECES:
            flags = http2.END_STREAM if length and piece is PIECES[-1] else 0
            yield frame(http2.DATA, flags, sender.id, piece)[:-len(piece)], "framing"
            yield piece, "body"
        if not length:
            yield peer.block(sender.id, TRAILERS, end=True), "framing"
        return
    start = f"POST {path} HTTP/1.1\r\nhost: {sender.origin.authority}" if path else "HTTP/1.1 200 "
    field = f"content-length: {len(BODY)}" if length else "transfer-encoding: chunked"
    yield f"{start}\r\n{field}\r\n\r\n".encode(), "head"
    if length:
        yield BODY, "body"
        return
    yield from [(b"6\r\n", "framing"), (PIECES[0], "body"), (b"\r\n6;a=b\r\n", "framing"),
                (PIECES[1], "body"), (b"\r\n0\r\nx-sum: 1\r\n\r\n", "framing")]


def send_first(count, sender, parts):
    """Sends that many bytes of the message. In TLS each part is a record, useless until whole."""
    wire, progress = wire_of(sender), Progress()
    wire.socket.left = count
    for data, kind in parts:
        left = wire.socket.left
        try:
            wire.send(data)
        except Blown:
            progress.body += data[:left] if kind == "body" and not wire.socket.tls else b""
            break
        progress.head = True
        progress.body += data if kind == "body" else b""
    else:
        progress.whole = True
    wire.socket.left = None
    return progress


def begin_upload(stage, framing, count, path):
    """Returns both ends and the progress, once the origin has all that it can have."""
    client = stage.client()
    near = client.new_stream() if stage.client_version == 2 else client
    progress = send_first(count, near, spell(near, framing, path))
    far = stage.accept() if progress.head else None
    if far:
        assert (far.request.target, far.read(len(progress.body))) == (path, progress.body)
    return near, far, progress


def begin_download(stage, framing, count, path):
    """The same, once the client has. It has the reply's `head` if that has been sent."""
    near = stage.client().begin("POST", path, end=True)
    far = stage.accept()
    assert far.request.target == path
    progress = send_first(count, far, spell(far, framing))
    if progress.head:
        near.head = near.read_head()
        assert (near.head.status, near.read(len(progress.body))) == (200, progress.body)
    return near, far, progress


def assert_ends_unfinished(receiver):
    """Nothing more comes: no byte of a body, no last chunk and no END_STREAM."""
    if isinstance(receiver, http2.Plain):
        with pytest.raises(ENDED):
            receiver.wire.read(1)
    else:
        with contextlib.suppress(*ENDED):
            receiver.read_reset()
        assert (receiver.data, receiver.ended) == (b"", False)


def assert_bad_gateway(near, code="upstream_error"):
    assert near.read_message().refusal == (502, code)


def at_every_byte(stage, begin, framing, endings):
    """Yields each unfinished exchange for the test to cut, and then checks a whole one.

    Each byte gets every ending, but in TLS, where a cut costs two handshakes, they take turns.
    """
    cuts = (zip(range(BYTES_MAX), itertools.cycle(endings.items())) if stage.context
            else itertools.product(range(BYTES_MAX), endings.items()))
    for count, (name, ending) in cuts:
        path = f"/{count:04}/{name:_<5}"
        near, far, progress = begin(stage, framing, count, path)
        if not progress.whole:
            yield path, ending, near, far, progress
        for stream in filter(None, [near, far]):
            if wire_of(stream).socket.fileno() >= 0:
                close(wire_of(stream))
        assert not stage.is_dialled(), path
        if progress.whole:
            assert progress.body == BODY and count > len(BODY)
            return assert_unharmed(stage)
    pytest.fail("the message never ended")


def assert_unharmed(stage):
    near = stage.client().begin("POST", "/whole")
    near.send(BODY, end=True)
    far = stage.accept()
    assert far.read_body().body == BODY
    far.reply(BODY)
    assert near.read_message().body == BODY
    for stream in near, far:
        close(wire_of(stream))
    wait_for(lambda: not stage.proxy.status()["connections"], "every connection to end")
    assert stage.proxy.status()["worker_restarts"] == 0


def reasons(eclusa, paths):
    eclusa.record(path="/whole")
    recorded = {each.get("path"): each.get("reason") for each in eclusa.audit()}
    return {recorded[path] for path in paths}


def other_version(framing, tls):
    """Only TLS lets the two sides differ, so that is where they do."""
    return 3 - VERSIONS[framing] if tls else VERSIONS[framing]


in_each_framing = pytest.mark.parametrize("framing", VERSIONS)
with_and_without_tls = pytest.mark.parametrize("tls", [False, True], ids=["clear", "TLS"])


@in_each_framing
@with_and_without_tls
def test_a_request_cut_at_any_byte_never_reaches_the_origin_as_whole(
        eclusa, make_stage, framing, tls):
    stage, begun = make_stage(VERSIONS[framing], other_version(framing, tls), tls), []

    for path, cut, near, far, _ in at_every_byte(stage, begin_upload, framing, ENDINGS):
        cut(wire_of(near))

        if far:
            assert_ends_unfinished(far)
            begun.append(path)
    assert reasons(eclusa, begun) == {"client_closed"}


@in_each_framing
@with_and_without_tls
def test_a_reply_cut_at_any_byte_never_reaches_the_client_as_whole(
        eclusa, make_stage, framing, tls):
    stage, paths = make_stage(other_version(framing, tls), VERSIONS[framing], tls), []

    for path, cut, near, far, progress in at_every_byte(stage, begin_download, framing, ENDINGS):
        cut(wire_of(far))

        (assert_ends_unfinished if progress.head else assert_bad_gateway)(near)
        paths.append(path)
    assert reasons(eclusa, paths) == {"upstream_error"}


@in_each_framing
def test_an_origin_that_leaves_at_any_byte_of_the_request_causes_a_502(make_stage, framing):
    stage = make_stage(VERSIONS[framing], VERSIONS[framing], False)

    for _, cut, near, far, _ in at_every_byte(stage, begin_upload, framing, ENDINGS):
        if far:
            cut(wire_of(far))

            assert_bad_gateway(near)


@in_each_framing
def test_a_client_that_leaves_at_any_byte_of_the_reply_frees_the_origin(
        eclusa, make_stage, framing):
    stage, paths = make_stage(VERSIONS[framing], VERSIONS[framing], False), []
    # In HTTP/1.1 in the clear, a client that has sent a FIN may still be listening.
    endings = ENDINGS if VERSIONS[framing] == 2 else {"reset": ENDINGS["reset"]}

    for path, cut, near, far, _ in at_every_byte(stage, begin_download, framing, endings):
        cut(wire_of(near))

        assert_ends_unfinished(far) if VERSIONS[framing] == 1 else far.read_reset()
        paths.append(path)
    assert reasons(eclusa, paths) == {"client_closed"}


def cut_greeting(count, greet, wire):
    """Cuts it after that many bytes, by a FIN and a reset in turn. False if it has no more."""
    wire.socket.left = count
    try:
        greet(wire)
    except Blown:
        [*ENDINGS.values()][count % 2](wire)
        return True
    close(wire)
    return False


def test_a_client_cut_at_any_byte_of_its_connect_handshake_or_preface_costs_no_dial(make_stage):
    stage = make_stage(2, 2, True)

    whole = next(count for count in range(BYTES_MAX)
                 if not cut_greeting(count, stage.greet_as_client, stage.dial()))

    assert whole > 500 and not stage.is_dialled()
    assert_unharmed(stage)


def test_an_origin_cut_at_any_byte_of_its_handshake_or_settings_causes_a_502(make_stage):
    stage = make_stage(1, 2, True)
    client, codes = stage.client(), []

    for count in range(BYTES_MAX):
        client.begin("POST", end=True)
        was_cut = cut_greeting(count, stage.greet_as_origin, stage.pick_up())

        codes.append(client.read_message().refusal)
        if not was_cut:
            break
    assert set(codes) == {(502, "upstream_tls"), (502, "upstream_error")} and not was_cut
    close(client.wire)
    assert_unharmed(stage)
