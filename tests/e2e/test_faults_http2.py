"""What comes on a stream that has ended, or seems to have."""
import contextlib

import pytest

from harness import http2
from harness.http2 import ENDED, Site, assert_flows, frame, number

ROUNDS = 5000

# Each gives one round, for a connection on which stream 1 has ended.
AFTERTHOUGHTS = {
    "empty data": lambda peer: frame(http2.DATA, 0, 1),
    "data": lambda peer: frame(http2.DATA, 0, 1, b"x"),
    "padding": lambda peer: frame(http2.DATA, http2.PADDED, 1, bytes(1)),
    "trailers": lambda peer: peer.block(1, {"a": "b"}, end=True),
    "resets": lambda peer: frame(http2.RST_STREAM, 0, 1, number(http2.CANCEL)),
    "window updates": lambda peer: frame(http2.WINDOW_UPDATE, 0, 1, number(1)),
    "priorities": lambda peer: frame(http2.PRIORITY, 0, 1, bytes(5)),
}


@pytest.mark.parametrize("side", ["client", "origin"])
def test_frames_on_a_closed_stream_count_as_a_flood(serve, site, side):
    proxy = serve([site.rule()])

    for name, make_round in AFTERTHOUGHTS.items():
        client = site.client(proxy)
        site.answer(client.begin())
        peer = client if side == "client" else site.peers[-1]
        with contextlib.suppress(*ENDED):
            peer.wire.send(b"".join(make_round(peer) for _ in range(ROUNDS)))
            peer.go_away(0)

        assert peer.read_to_close() == http2.ENHANCE_YOUR_CALM, name


def test_data_that_was_on_its_way_when_a_stream_was_reset_is_no_flood(serve, site):
    client = site.client(serve([site.rule()]))
    near, far = site.download(client)
    given_up, unaware = site.download(client)
    given_up.cut()
    unaware.read_reset()

    far.peer.wire.send(frame(http2.DATA, 0, unaware.id, b"event") * ROUNDS)

    assert_flows(far, near)


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_trailers_follow_a_request_of_any_length(serve, site, method):
    client = site.client(serve([site.rule(methods=[method])]))

    for body, trailers in (b"", [("x-sum", "0")]), (b"", []), (b"ok", [("x-sum", "2")]):
        near = client.begin(method, "/", {"content-length": len(body)}, end=False)
        near.send(body)
        near.end(trailers)

        if method == "GET" and body:
            assert near.read_message().refusal == (403, "method_not_allowed")
        else:
            request = site.answer(near)
            assert (request.body, request.trailers) == (body, trailers)


def test_a_request_of_no_length_that_is_cut_does_not_look_whole(serve, site):
    near = site.client(serve([site.rule()])).begin("POST", "/", {"content-length": 0})
    far = site.accept()

    near.cut()

    assert (far.read_reset(), far.ended) == (http2.CANCEL, False)


def test_trailers_after_no_length_are_no_second_request_in_http1(make_origin, serve):
    site = Site(make_origin, 1)
    client = site.client(serve([site.rule()]))

    for path in "/first", "/second":
        near = client.begin("POST", path, {"content-length": 0})
        near.end([("x-sum", "0")])

        request = site.answer(near)
        assert (request.target, request.get("Content-Length")) == (path, "0")
    assert len(site.peers) == 1
