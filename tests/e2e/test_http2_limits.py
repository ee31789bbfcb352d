"""What bounds an HTTP/2 peer, and what becomes of open streams when the operator acts."""
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import http2
from harness.http2 import ENDED, Site, assert_flows, frame, number, speak
from harness.program import with_descriptors
from harness.sandbox import Guest
from harness.wait import PATIENCE

pytestmark = pytest.mark.isolated

MIB = 1 << 20
LINGER_TIME = 5


def fill(sender, settle, most=2 * MIB):
    """Sends until the proxy gives no more credit, and returns how much that was."""
    sent = 0
    while sender.room:
        while sender.room:
            sent += sender.room
            sender.send(bytes(sender.room))
        assert sent < most
        settle()
    return sent


def pour(sender, receiver, size):
    with ThreadPoolExecutor() as pool:
        pool.submit(sender.send, bytes(size), end=True)
        assert len(receiver.read(size)) == size


@pytest.mark.parametrize("direction", ["down", "up"])
def test_a_stalled_stream_holds_its_sender_back_and_no_neighbour(serve, site, direction):
    client = site.client(serve([site.rule()]))

    def open_stream():
        near, far = client.begin("PUT"), site.accept()
        far.send_head()
        near.read_head()
        return (far, near) if direction == "down" else (near, far)

    def settle():
        """What crosses both connections each way is behind any credit that is on its way."""
        for _ in range(2):
            site.answer(client.begin())

    (sender, stalled), neighbour = open_stream(), open_stream()
    stalled.stalled = True

    sent = fill(sender, settle)
    pour(*neighbour, 3 * MIB)

    assert len(site.peers) == 1 and not sender.room
    assert len(stalled.data) == http2.WINDOW < sent < MIB
    stalled.resume()
    stalled.read(sent)
    pour(sender, stalled, MIB)


def test_an_http1_peer_that_does_not_read_holds_back_its_own_stream(make_origin, serve, site):
    old = Site(make_origin, 1, name="old.test")
    proxy = serve([site.rule(), old.rule()])
    other, uploader = site.client(proxy), old.client(proxy)
    unread, source = site.download(site.client(proxy, 1))
    upload, sink = uploader.begin("PUT"), old.accept()
    old.set_aside(sink)

    for sender, settle in [(source, lambda: site.answer(other.begin())),
                           (upload, lambda: old.answer(uploader.begin()))]:
        sent = 0
        while sender.room or settle() and settle() and sender.room:
            sent += sender.room
            sender.send(bytes(sender.room))
            assert sent < 32 * MIB  # the kernel's buffers hold a few

    assert len(site.peers) == 1
    assert unread.wire.read_chunk() and sink.wire.read_chunk()


def test_a_client_that_sends_past_its_window_is_stopped(make_origin, serve):
    site = Site(make_origin, settings={http2.INITIAL_WINDOW: 0})
    client = site.client(serve([site.rule()]))
    near, far = client.begin("PUT"), site.accept()
    far.stalled = True

    with contextlib.suppress(*ENDED):
        client.wire.send(frame(http2.DATA, 0, near.id, bytes(http2.FRAME_MAX)) * 128)
        near.read_reset()

    assert http2.FLOW_CONTROL_ERROR in (near.reset_code, client.goaway and client.goaway[1])
    assert far.read_reset() == http2.CANCEL


def test_a_head_has_the_limits_that_it_has_in_http1(eclusa, serve, site):
    client = site.client(serve([site.rule()]))
    repeated = [("x", "a" * 3000)] * 2000  # each but the first is a byte on the wire

    assert site.answer(client.begin("GET", "/", {"x": "a" * 60_000})).get("x") == "a" * 60_000
    assert len(site.answer(client.begin("GET", "/", [("x", "a")] * 255)).headers) == 255
    for headers in [[("x", "a" * 33_000), ("y", "a" * 33_000)], [("x", "a")] * 256, repeated,
                    [("cookie", "a" * 3000)] * 30]:
        assert client.get("/", headers).refusal == (431, "bad_request")
    assert client.get("/" + "a" * 16384).refusal == (414, "bad_request")
    upload = client.begin("PUT")
    far = site.accept()
    upload.end(repeated)

    assert upload.read_message().refusal == (431, "bad_request")
    assert (far.read_reset(), far.ended) == (http2.CANCEL, False)
    assert client.settings[http2.MAX_HEADER_LIST] == 64 << 10
    assert eclusa.record(status=431)["decision"] == "deny"


def test_a_connection_has_a_hundred_streams_at_once(serve, site):
    client = site.client(serve([site.rule()]))

    streams = [client.begin() for _ in range(101)]  # before it has read the proxy's settings

    assert streams.pop().read_reset() == http2.REFUSED_STREAM
    assert client.settings[http2.MAX_STREAMS] == 100
    for served in [site.accept() for _ in streams]:
        served.reply()
    assert [stream.read_message().status for stream in streams] == [200] * 100
    assert site.answer(client.begin())


def begin_head(client):
    client.until(lambda: client.settings)  # or their acknowledgement would interrupt it
    client.send(http2.HEADERS, 0, 1, client.encoder.encode(client.pseudo()))


def reset_at_once(client):
    stream = client.new_stream()
    return (client.block(stream.id, client.pseudo(), end=True)
            + frame(http2.RST_STREAM, 0, stream.id, number(http2.CANCEL)))


# Each gives one round, for a connection on which stream 1 is open.
FLOODS = {
    "pings": lambda peer: frame(http2.PING, payload=bytes(8)),
    "settings": lambda peer: frame(http2.SETTINGS),
    "priorities": lambda peer: frame(http2.PRIORITY, 0, 1, bytes(5)),
    "window updates": lambda peer: frame(http2.WINDOW_UPDATE, 0, 1, number(1)),
    "empty data": lambda peer: frame(http2.DATA, 0, 1),
    "padding alone": lambda peer: frame(http2.DATA, http2.PADDED, 1, bytes(1)),
    "unknown frames": lambda peer: frame(0x42),
}


def flood(peer, make_round):
    """Returns the code of the GOAWAY, or None if the connection ended without one."""
    peer.until(lambda: peer.settings)
    with contextlib.suppress(*ENDED):
        peer.wire.send(b"".join(make_round(peer) for _ in range(3000)))
    return peer.read_to_close()


def test_a_client_that_floods_is_cut_off_and_no_other(serve, site):
    proxy = serve([site.rule()])
    near, far = site.download(site.client(proxy))

    for name, make_round in {**FLOODS, "resets": reset_at_once}.items():
        client = site.client(proxy)
        client.begin("PUT")
        served = site.accept()

        assert flood(client, make_round) == http2.ENHANCE_YOUR_CALM, name
        assert served.read_reset() == http2.CANCEL
    assert_flows(far, near)


def test_padding_and_unknown_frames_are_skipped(serve, site):
    near = site.client(serve([site.rule()])).begin("POST")
    far = site.accept()
    far.send_head()

    for sender, receiver in (near, far), (far, near):
        for kind in 0x0a, 0x10, 0x42:
            sender.peer.send(kind, 0, 0, b"anything")
        sender.peer.send(http2.DATA, http2.PADDED, sender.id, b"\3body\0\0\0")
        assert receiver.read(4) == b"body"
        assert_flows(sender, receiver)


def test_a_head_that_is_continued_without_end_is_cut_off(eclusa, serve, site):
    client = site.client(serve([site.rule()]))
    begin_head(client)

    assert flood(client, lambda peer: frame(http2.CONTINUATION, 0, 1))
    assert eclusa.record(reason="bad_request") and not site.origin.connections


def test_an_origin_that_floods_or_pushes_is_cut_off(serve, site):
    client = site.client(serve([site.rule()]))
    rounds = {**FLOODS, "interim replies": lambda peer: peer.block(1, {":status": 103}),
              "a push": lambda peer: frame(http2.PUSH_PROMISE, http2.END_HEADERS, 1, number(2))}

    for name, make_round in rounds.items():
        near, far = client.begin("PUT"), site.accept()
        if name != "interim replies":
            far.send_head()
        flood(far.peer, make_round)

        near.peer.until(lambda: near.ended or near.reset_code)
        assert near.reset_code or near.heads.pop().status == 502, name
        assert len(near.heads) <= 16 and far.peer.settings[http2.ENABLE_PUSH] == 0


def test_heavy_honest_use_is_not_taken_for_a_flood(serve, site):
    client = site.client(serve([site.rule()]))
    near, far = client.begin("POST"), site.accept()
    far.send_head()
    chatter = frame(http2.PING, payload=bytes(8)) + frame(http2.WINDOW_UPDATE, 0, 0, number(1))

    for _ in range(14):
        streams = [client.begin() for _ in range(90)]
        for served in [site.accept() for _ in streams]:
            served.send_head()
            served.send(b"event")
        for stream in streams:
            stream.read(5)
            stream.cut()
        for sender, receiver in (near, far), (far, near):
            for _ in range(100):
                sender.send(b"x")
            sender.peer.wire.send(chatter * 25)
            receiver.read(100)

    assert_flows(far, near)
    assert (client.goaway, far.peer.goaway, len(site.peers)) == (None, None, 1)


def test_a_reload_cuts_only_the_streams_that_it_no_longer_allows(eclusa, serve, site):
    proxy = serve([site.rule()])
    client = site.client(proxy)
    kept, lost = site.download(client, "/kept"), site.download(client, "/lost")
    waiting, unanswered = client.begin("GET", "/waiting"), site.accept()

    proxy.reload({"allow": [site.rule(paths=["/kept"])]})

    assert (lost[0].read_reset(), lost[0].ended) == (http2.INTERNAL_ERROR, False)
    assert lost[1].read_reset() == unanswered.read_reset() == http2.CANCEL
    assert waiting.read_message().refusal == client.get("/new").refusal == (403, "path_not_allowed")
    assert_flows(kept[1], kept[0])
    assert {"decision": "deny", "reason": "path_not_allowed", "status": 200}.items() <= (
        eclusa.record(kind="http", path="/lost").items())


def test_removing_a_secret_cuts_only_the_streams_that_carried_it(eclusa, serve, site):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([site.rule(paths=["/keyed"], secret="acme"), site.rule(paths=["/open"])])
    client = site.client(proxy)
    keyed, keyless = site.download(client, "/keyed"), site.download(client, "/open")

    eclusa.run("secret", "rm", "acme")

    assert (keyed[0].read_reset(), keyed[1].read_reset()) == (http2.INTERNAL_ERROR, http2.CANCEL)
    assert keyless[1].request.get("Authorization") is None
    assert_flows(keyless[1], keyless[0])
    assert client.get("/keyed").refusal == (403, "secret_missing")
    assert eclusa.record(kind="http", path="/keyed", status=200)["reason"] == "not_allowed"


def test_a_pause_closes_that_sandboxs_connections_on_both_sides(eclusa, serve, site):
    proxy = serve([site.rule()])
    wire, _ = Guest.create(proxy, "other").try_connect(site.origin.authority)
    client = speak(proxy, wire, site.origin)
    near, far = site.download(client, "/begun")
    waiting, _ = client.begin(), site.accept()
    unaffected = site.download(site.client(proxy))

    eclusa.run("sandbox", "pause", "other")

    assert waiting.read_message().refusal == (403, "sandbox_paused")
    assert (near.read_reset(), near.ended) == (http2.INTERNAL_ERROR, False)
    assert client.read_to_close() == http2.NO_ERROR
    far.peer.read_to_close()
    assert_flows(unaffected[1], unaffected[0])
    assert eclusa.record(kind="http", path="/begun")["reason"] == "sandbox_paused"


def test_limits_count_each_stream_as_a_request_and_all_as_one_connection(eclusa, serve, site):
    proxy = serve({"allow": [site.rule()],
                   "limits": {"connections": 1, "requests": "3/day", "download": "100B"}})
    client = site.client(proxy)
    (near, far), *others = (site.download(client, f"/{n}") for n in range(3))

    assert client.get().refusal == (429, "rate_limited")
    far.send(bytes(200), end=True)

    assert (near.read_reset(), len(near.data), near.ended) == (http2.INTERNAL_ERROR, 88, False)
    assert client.get().refusal == (429, "budget_spent")
    assert eclusa.record(kind="http", path="/0")["reason"] == "budget_spent"


def test_streams_count_towards_a_sandboxs_share_of_a_worker(make_origin, serve):
    site = Site(make_origin, 1)
    proxy = serve([site.rule()], preexec_fn=with_descriptors(128))
    wire, _ = Guest.create(proxy, "other").try_connect(site.origin.authority)
    greedy = speak(proxy, wire, site.origin)

    streams = [greedy.begin("GET", "/greedy") for _ in range(100)]

    assert streams[-1].read_message().refusal == (503, "overloaded")
    modest = site.client(proxy).begin()
    next(served for served in (site.accept() for _ in streams)
         if served.request.target == "/").reply()
    assert modest.read_message().status == 200


def test_each_stream_has_its_own_time_outs(eclusa, serve, site):
    proxy = serve([site.rule()], "--reply-timeout", "300ms")
    client = site.client(proxy)
    near, far = client.begin("PUT"), site.accept()

    waiting, unanswered = client.begin("GET", "/late"), site.accept()

    assert waiting.read_message().refusal == (504, "timeout")
    assert unanswered.read_reset() == http2.CANCEL
    assert_flows(near, far)
    assert eclusa.record(path="/late")["reason"] == "timeout"


def test_a_head_that_is_never_finished_ends_its_connection(eclusa, serve, site):
    proxy = serve([site.rule()], "--head-timeout", "1s")
    near, far = site.download(site.client(proxy))
    client = site.client(proxy)

    begin_head(client)

    assert client.read_to_close() == http2.NO_ERROR
    assert eclusa.record(reason="timeout")["status"] == 408
    assert_flows(far, near)


def test_a_stream_that_stalls_is_reset_and_an_unused_connection_closed(eclusa, serve, site):
    proxy = serve([site.rule()], "--idle-timeout", "500ms", "--keepalive-timeout", "500ms")
    unused = site.client(proxy)
    near, far = site.client(proxy).begin("GET", "/quiet"), site.accept()
    far.send_head()
    shut = site.client(proxy, settings={http2.INITIAL_WINDOW: 0}).begin()
    site.accept().reply()

    assert (near.read_reset(), far.read_reset()) == (http2.INTERNAL_ERROR, http2.CANCEL)
    for client in unused, near.peer, shut.peer:
        assert client.read_to_close() == http2.NO_ERROR
    assert not shut.ended
    assert eclusa.record(path="/quiet")["reason"] == "timeout"


def test_a_request_left_open_after_its_whole_reply_is_reset_without_an_error(serve, site):
    client = site.client(serve([site.rule(methods=["GET", "PUT"])]))
    near, far = site.download(client)
    began = time.monotonic()
    refused, answered = client.begin("POST"), client.begin("PUT")
    assert refused.read_message().refusal == (403, "method_not_allowed")
    served = site.accept()
    served.reply(b"enough")
    served.cut(http2.NO_ERROR)
    assert answered.read_message().body == b"enough"

    assert refused.read_reset() == http2.NO_ERROR
    assert time.monotonic() - began > LINGER_TIME - 0.01
    assert answered.read_reset() == http2.NO_ERROR
    assert_flows(far, near)
    site.answer(client.begin())
    assert client.goaway is None


def test_sigterm_lets_streams_end_and_takes_no_more(eclusa, serve, site):
    proxy = serve([site.rule()])
    idle, client = site.client(proxy), site.client(proxy)
    near, far = site.download(client, "/begun")

    proxy.process.terminate()

    assert idle.read_to_close() == http2.NO_ERROR
    client.until(lambda: client.goaway)
    assert client.goaway == (near.id, http2.NO_ERROR)
    client.begin("GET", "/late")
    pour(far, near, MIB)
    near.read_body(near.head)
    client.read_to_close()
    for peer in idle, client:
        peer.wire.socket.close()
    assert proxy.process.wait(PATIENCE) == 0
    assert len(far.peer.streams) == 1
    assert "reason" not in eclusa.record(kind="http", path="/begun")


def test_a_request_behind_a_goaway_that_waits_to_be_sent_is_not_acted_on(serve, site):
    proxy = serve([site.rule()])
    idle, other = site.client(proxy), site.client(proxy)
    client = site.client(proxy, settings={http2.INITIAL_WINDOW: 1 << 30})
    _, far = site.download(client)
    upload, sink = client.begin("PUT"), site.accept()
    fill(far, lambda: [site.answer(other.begin()) for _ in range(2)], most=32 * MIB)

    proxy.process.terminate()
    idle.read_to_close()
    client.begin("POST", "/late", end=True)
    for _ in range(2):
        assert_flows(upload, sink)

    client.until(lambda: client.goaway)
    assert client.goaway == (upload.id, http2.NO_ERROR)
    assert not site.poll()


def test_the_end_of_a_drain_cuts_the_streams_that_are_left(eclusa, serve, site):
    proxy = serve([site.rule()], "--drain-timeout", "100ms")
    client = site.client(proxy)
    near, far = site.download(client, "/begun")
    waiting, _ = client.begin(), site.accept()

    proxy.process.terminate()

    assert waiting.read_message().refusal == (503, "shutting_down")
    with pytest.raises(ENDED):
        near.read_body(near.head)
    client.wire.socket.close()
    assert proxy.process.wait(PATIENCE) == 0
    assert eclusa.record(kind="http", path="/begun")["reason"] == "shutting_down"
