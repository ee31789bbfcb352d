"""HTTP/2 on either side: the same rules, secrets and records, and one request for one request."""
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hpack import NeverIndexedHeaderTuple

from harness import http2, socks
from harness.http2 import ENDED, Site, assert_flows, speak
from harness.sandbox import Guest
from harness.wait import wait_for

pytestmark = pytest.mark.isolated

KEY = "real-key-5f1c9a7e"
SMUGGLED = "GET /smuggled HTTP/1.1\r\nHost: api.test\r\n\r\n"


@pytest.fixture(params=[(1, 1), (1, 2), (2, 1), (2, 2)], ids=lambda pair: "%d to %d" % pair)
def pairing(request, make_origin):
    """The client's version, and a site that speaks the origin's."""
    return request.param[0], Site(make_origin, request.param[1])


def records(eclusa, count):
    """Of the requests, once there are so many."""
    def ended():
        found = [record for record in eclusa.audit() if record["kind"] == "http"]
        return len(found) >= count and found
    return wait_for(ended, f"{count} records")


def test_rules_secrets_and_records_are_the_same_in_every_pairing(eclusa, pairing, serve):
    version, site = pairing
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    proxy = serve([site.rule(methods=["GET"], paths=["/v1/**"], secret="acme")])
    client = site.client(proxy, version)

    refusals = [client.begin("DELETE", "/v1/a", end=True).read_message(), client.get("/admin"),
                client.get("/v1/a", {"x-http-method-override": "DELETE"}), client.get("/v1/../a")]
    request = site.answer(client.begin("GET", "/v1/a%2Fb?q=1", {
        "authorization": "Bearer theirs", "proxy-authorization": proxy.credentials, "x-a": "b"}))

    codes = ["method_not_allowed", "path_not_allowed", "method_not_allowed", "ambiguous_path"]
    assert [reply.refusal for reply in refusals] == [(403, code) for code in codes]
    assert request.line == f"GET /v1/a%2Fb?q=1 HTTP/{'2' if site.version == 2 else '1.1'}"
    assert (request.get("Host") or request.pseudo[":authority"]) == site.origin.authority
    assert {name.lower(): value for name, value in request.headers if name != "host"} == {
        "authorization": f"Bearer {KEY}", "x-a": "b"}
    *denied, allowed = records(eclusa, 5)
    assert [(each["decision"], each["reason"]) for each in denied] == [("deny", c) for c in codes]
    assert {"decision": "allow", "scheme": "https", "host": "api.test", "path": "/v1/a%2Fb",
            "secret": "acme", "status": 200, "bytes_down": 2}.items() <= allowed.items()
    assert "reason" not in allowed


def test_bodies_pass_whole_both_ways_with_their_lengths_or_trailers(eclusa, pairing, serve):
    version, site = pairing
    client = site.client(serve([site.rule()]), version)
    body = os.urandom(1_500_000)

    def mirror(headers, trailers):
        served = site.accept()
        request = served.read_body()
        served.send_head(200, headers)
        served.send(request.body[::-1])
        served.end(trailers)
        return request

    for headers, trailers in [({"content-length": len(body)}, []), ({}, [("x-sum", "1")])]:
        with ThreadPoolExecutor() as pool:
            mirrored = pool.submit(mirror, headers, trailers)
            stream = client.begin("PUT", "/", headers)
            stream.send(body)
            stream.end(trailers)
            reply, request = stream.read_message(), mirrored.result()

        assert request.body == body and reply.body == body[::-1]
        assert request.trailers == reply.trailers == trailers
        length = str(len(body)) if headers else None
        assert request.get("Content-Length") == reply.get("Content-Length") == length
    for record in records(eclusa, 2):
        assert record["bytes_up"] == record["bytes_down"] == len(body) and "reason" not in record


def test_messages_without_bodies_end_where_they_should(pairing, serve):
    version, site = pairing
    client = site.client(serve([site.rule(methods=["GET", "HEAD", "POST"])]), version)

    for method, status, length in [("HEAD", 200, "1234"), ("GET", 304, "1234"), ("GET", 204, None),
                                   ("GET", 200, "0")]:
        stream = client.begin(method)
        site.accept().send_head(status, {"content-length": length} if length else {}, end=True)
        reply = stream.read_head()
        assert (reply.status, reply.get("Content-Length")) == (status, length)
        assert version == 1 or stream.read_body(reply).body == b""

    stream = client.begin("POST")
    stream.end()
    served = site.accept()
    assert served.read_body().body == b""
    served.send_head()
    served.end()
    assert stream.read_message().body == b""
    assert len(site.peers) == 1


def test_interim_replies_and_each_piece_of_a_body_pass_at_once(pairing, serve):
    version, site = pairing
    proxy = serve([site.rule()])

    near = site.client(proxy, version).begin("POST", "/", {"expect": "100-continue"})
    far = site.accept()
    far.send_head(100)
    assert (far.request.get("Expect"), near.read_head().status) == ("100-continue", 100)
    assert_flows(near, far)
    far.send_head(103, {"link": "</a>"})
    far.send_head()
    assert near.read_head().get("Link") == "</a>"
    reply = near.read_head()
    assert_flows(far, near)
    assert_flows(near, far)
    near.end()
    far.end()
    assert far.read_body().body == near.read_body(reply).body == b""

    unwanted = site.client(proxy, version).begin(
        "POST", "/", {"expect": "100-continue", "content-length": 1 << 20})
    site.accept().reply(b"no", 401)
    assert unwanted.read_message().status == 401


def test_a_cut_body_never_looks_whole_in_any_pairing(eclusa, pairing, serve):
    version, site = pairing
    proxy = serve([site.rule()])

    for path, headers in [("/streamed", {}), ("/sized", {"content-length": 100})]:
        near, far = site.client(proxy, version).begin("GET", path), site.accept()
        far.send_head(200, headers)
        reply = near.read_head()
        assert_flows(far, near)
        far.cut()
        with pytest.raises(ENDED):
            near.read_body(reply)
        assert eclusa.record(method="GET", path=path)["reason"] == "upstream_error"

        near, far = site.client(proxy, version).begin("PUT", path, headers), site.accept()
        assert_flows(near, far)
        near.cut()
        with pytest.raises(ENDED):
            far.read_body()
        assert eclusa.record(method="PUT", path=path)["reason"] == "client_closed"


def test_a_reply_that_only_seems_to_end_is_cut(make_origin, serve, site):
    old = Site(make_origin, 1, name="old.test")
    proxy = serve([site.rule(), old.rule()])

    def close_cleanly(far):
        far.peer.go_away(far.id)
        with contextlib.suppress(OSError):
            far.peer.wire.socket.unwrap()

    for version in 1, 2:
        for headers, ending in [({"content-length": 5}, lambda far: far.end()),
                                ({}, lambda far: far.cut(http2.NO_ERROR)), ({}, close_cleanly)]:
            near, far = site.client(proxy, version).begin(), site.accept()
            far.send_head(200, headers)
            reply = near.read_head()
            assert_flows(far, near)
            ending(far)
            with pytest.raises(ENDED):
                near.read_body(reply)

    near, far = old.client(proxy).begin(), old.accept()
    far.wire.send("HTTP/1.1 200 OK\r\n\r\nmore")
    far.cut()  # with no close_notify
    assert (near.read_reset(), near.data, near.ended) == (http2.INTERNAL_ERROR, b"more", False)


def test_what_one_version_leaves_unsaid_is_said_in_the_other(make_origin, serve, site):
    old = Site(make_origin, 1, name="old.test")
    proxy = serve([site.rule(), old.rule()])

    stream = old.client(proxy).begin("POST", "/", [("cookie", "a=1"), ("cookie", "b=2")], end=True)
    served = old.accept()
    served.reply(headers=[("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Keep-Alive", "max=1"),
                          ("Connection", "keep-alive, x-hop"), ("X-Hop", "1")])
    assert (served.request.get("Cookie"), served.request.get("Content-Length")) == ("a=1; b=2", "0")
    assert stream.read_message().headers == [
        ("set-cookie", "a=1"), ("set-cookie", "b=2"), ("content-length", "2")]

    stream = site.client(proxy, 1).begin("GET", "/", {
        "Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "",
        "TE": "Trailers", "X-Mixed": "Case"})
    served = site.accept()
    served.send_head(end=True)
    assert served.request.headers == [("te", "trailers"), ("x-mixed", "Case")]
    assert stream.read_message().get("Content-Length") == "0"


def test_trailers_follow_a_reply_of_any_length(serve, site):
    proxy = serve([site.rule()])

    for version in 1, 2:
        client = site.client(proxy, version)
        for body, trailers in (b"", [("x-sum", "0")]), (b"ok", [("x-sum", "2")]), (b"ok", []):
            near, far = client.begin(), site.accept()
            far.send_head(200, {"content-length": len(body)})
            far.send(body)
            far.end(trailers)

            reply = near.read_message()
            assert (reply.body, reply.trailers) == (body, trailers if version == 2 else [])


def test_a_refused_head_has_no_body(serve, site):
    stream = site.client(serve([site.rule(methods=["POST"])])).begin("HEAD")

    reply = stream.read_message()

    assert (reply.status, reply.body) == (403, b"")


def test_secrets_are_never_indexed_and_do_not_pass_in_trailers(eclusa, serve, site):
    eclusa.set_secret("acme", KEY, "--host", "api.test", "--header", "X-Api-Key: {}")
    placeholder = eclusa.json("secret", "ls")[0]["placeholder"]
    client = site.client(serve([site.rule(secret="acme")]))

    for own in [], [("x-api-key", placeholder)]:
        stream = client.begin("POST", "/?a=b", [
            *own, ("x-plain", "1"), NeverIndexedHeaderTuple("x-private", "2")])
        stream.end({"x-api-key": "theirs", "x-sum": "3"})
        request = site.answer(stream)

        assert (request.get("X-Api-Key"), request.trailers) == (KEY, [("x-sum", "3")])
        assert request.unindexed == {"x-api-key", "x-private", ":path"}
    assert KEY not in str(site.peers[0].decoder.header_table.dynamic_entries)


def test_cookies_stay_unindexed_if_their_sender_kept_one_so(serve, site):
    client = site.client(serve([site.rule()]))
    session, plain = NeverIndexedHeaderTuple("cookie", "s=1"), ("cookie", "theme=" + "a" * 30)

    private = site.answer(client.begin("GET", "/", [session, plain]))
    public = site.answer(client.begin("GET", "/", [plain]))

    assert (private.unindexed, public.unindexed) == ({"cookie"}, set())


def test_one_sandboxs_requests_share_a_connection_and_anothers_never_do(serve, site):
    proxy = serve([site.rule()])
    wire, _ = Guest.create(proxy, "other").try_connect(site.origin.authority)
    ours, plain, theirs = site.client(proxy), site.client(proxy, 1), speak(proxy, wire, site.origin)

    streams = {f"/{n}": ours.begin("GET", f"/{n}") for n in range(20)}
    streams["/plain"] = plain.begin("GET", "/plain")
    served = [site.accept() for _ in streams]
    streams["/theirs"] = theirs.begin("GET", "/theirs")
    stranger = site.accept()
    for each in reversed([*served, stranger]):
        each.reply(each.request.target.encode())

    assert {each.peer for each in served} == {site.peers[0]} != {stranger.peer}
    assert len(site.origin.connections) == 2
    assert all(stream.read_message().body == path.encode() for path, stream in streams.items())


def test_a_burst_that_overflows_one_connection_shares_the_next(serve, site):
    proxy = serve([site.rule()])
    clients = [site.client(proxy) for _ in range(3)]
    bursts = [b"".join(client.block(client.new_stream().id, client.pseudo(), end=True)
                       for _ in range(100)) for client in clients]

    for client, burst in zip(clients, bursts):
        client.wire.send(burst)

    assert len({site.accept().peer for _ in range(300)}) == 3


def test_requests_past_the_origins_limit_on_streams_get_another_connection(make_origin, serve):
    site = Site(make_origin, settings={http2.MAX_STREAMS: 2})
    client = site.client(serve([site.rule()]))

    ends = [site.download(client) for _ in range(5)]

    assert [len(peer.streams) for peer in site.peers] == [2, 2, 1]
    for near, far in ends:
        assert_flows(far, near)


def test_streams_that_overran_a_limit_not_yet_known_all_get_through(make_origin, serve):
    site = Site(make_origin, settings={http2.MAX_STREAMS: 1})
    client = site.client(serve([site.rule()]))

    streams, admitted = [client.begin() for _ in range(8)], {}
    for _ in range(4 * len(streams)):
        served = site.accept()
        if admitted.setdefault(served.peer, served) is not served:
            served.cut(http2.REFUSED_STREAM)
        if len(admitted) == len(streams):
            break
    for served in admitted.values():
        served.reply()

    assert [stream.read_message().status for stream in streams] == [200] * len(streams)


def test_after_a_goaway_begun_streams_end_and_the_others_are_sent_again(eclusa, serve, site):
    client = site.client(serve([site.rule()]))
    near, far = site.download(client)
    late = client.begin("POST", "/late")
    late.send(b"body", end=True)
    site.accept().read_body()

    far.peer.go_away(last=far.id)

    assert site.answer(late).body == b"body"
    assert site.answer(client.begin()) and len(site.peers) == 2
    far.send(b"last", end=True)
    assert near.read_body(near.head).body == b"last"
    assert far.peer.read_to_close() in (http2.NO_ERROR, None)
    assert [each.get("reason") for each in records(eclusa, 3)] == [None] * 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_refused_stream_is_sent_again_with_its_secret_and_body(eclusa, serve, site, version):
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    client = site.client(serve([site.rule(secret="acme")]), version)
    body = os.urandom(50_000)

    stream = client.begin("POST", "/", {"content-length": len(body) + 4})
    stream.send(body)
    for _ in range(2):
        served = site.accept()
        assert served.read(len(body)) == body
        served.cut(http2.REFUSED_STREAM)
    stream.send(b"rest", end=True)
    request = site.answer(stream)

    assert (request.body, request.get("Authorization")) == (body + b"rest", f"Bearer {KEY}")
    record, = records(eclusa, 1)
    assert (record["bytes_up"], record["secret"]) == (len(body) + 4, "acme")


def test_a_chunked_upload_that_has_ended_is_sent_again_too(serve, site):
    stream = site.client(serve([site.rule()]), 1).begin("POST")
    stream.send(b"body", end=True)
    served = site.accept()
    served.read_body()

    served.cut(http2.REFUSED_STREAM)

    assert site.answer(stream).body == b"body"


def test_a_request_is_not_sent_again_if_it_may_have_been_read_or_is_not_kept(eclusa, serve, site):
    client = site.client(serve([site.rule()]))

    for size, code, tries in [(4, http2.INTERNAL_ERROR, 1), (4, http2.NO_ERROR, 1),
                              ((256 << 10) + 1, http2.REFUSED_STREAM, 1),
                              (4, http2.REFUSED_STREAM, 4)]:
        stream = client.begin("POST")
        with ThreadPoolExecutor() as pool:
            pool.submit(stream.send, bytes(size), end=True)
            for _ in range(tries):
                served = site.accept()
                served.read_body()
                served.cut(code)

        assert stream.read_message().refusal == (502, "upstream_error")
        assert not site.poll()
    assert {(each["status"], each["decision"]) for each in records(eclusa, 4)} == {(502, "allow")}


@pytest.mark.parametrize("by", ["reset", "goaway"])
def test_an_origin_that_requires_http1_gets_the_request_in_that(serve, site, by):
    stream = site.client(serve([site.rule()])).begin("POST")
    stream.send(b"body", end=True)
    served = site.accept()
    served.read_body()

    if by == "reset":
        served.cut(http2.HTTP_1_1_REQUIRED)
    else:
        served.peer.go_away(0, http2.HTTP_1_1_REQUIRED)

    request = site.answer(stream)
    assert (request.line, request.body) == ("POST / HTTP/1.1", b"body")


def test_a_reset_from_either_side_ends_that_stream_alone(eclusa, serve, site):
    proxy = serve([site.rule()])
    client = site.client(proxy)
    kept, left, dropped = (site.download(client, path) for path in ("/kept", "/left", "/dropped"))

    left[0].cut()
    dropped[1].cut()

    assert (left[1].read_reset(), dropped[0].read_reset()) == (http2.CANCEL, http2.INTERNAL_ERROR)
    assert_flows(kept[1], kept[0])
    assert eclusa.record(path="/left")["reason"] == "client_closed"
    assert eclusa.record(path="/dropped")["reason"] == "upstream_error"
    client.wire.reset()
    assert kept[1].read_reset() == http2.CANCEL
    assert site.answer(site.client(proxy).begin()) and len(site.peers) == 1


def test_a_whole_reply_counts_though_the_origin_then_stops_the_upload(eclusa, serve, site):
    near = site.client(serve([site.rule()])).begin("PUT")
    far = site.accept()
    assert_flows(near, far)

    far.reply(b"enough")
    far.cut(http2.NO_ERROR)

    assert near.read_message().body == b"enough"
    assert "reason" not in eclusa.record(method="PUT")


def test_a_client_that_leaves_with_the_whole_body_is_not_recorded_as_cut(eclusa, serve, site):
    proxy = serve([site.rule()])

    for version in 1, 2:
        near, far = site.client(proxy, version).begin("GET", f"/{version}"), site.accept()
        far.send_head(200, {"content-length": 4})
        near.read_head()
        assert_flows(far, near)
        near.cut()

        assert "reason" not in eclusa.record(kind="http", path=f"/{version}")


def test_a_refusal_ends_its_own_stream_and_takes_the_rest_of_the_upload(serve, site):
    client = site.client(serve([site.rule(methods=["GET"])]))
    near, far = site.download(client)

    refused = client.begin("PUT")
    refused.send(bytes(2 << 20), end=True)

    assert refused.read_message().refusal == (403, "method_not_allowed")
    assert_flows(far, near)
    assert client.goaway is None


def test_curl_reads_a_refusal_of_a_large_upload_and_goes_on(origin, serve, tmp_path):
    proxy = serve([origin.rule(methods=["GET"])])
    with open(tmp_path / "large", "wb") as large:
        large.truncate(64 << 20)
    shown = ["-sS", "-w", " %{http_version} %{http_code} %{num_connects}\n"]

    output = proxy.tool("curl", *shown, "-T", "large", origin.url + "/up",
                        "--next", *shown, origin.url).stdout

    assert output.startswith('{"error":"method_not_allowed"')
    assert output.endswith(" 2 403 1\nok 2 200 0\n")


def test_authority_and_host_must_both_name_the_connections_host(eclusa, make_origin, origin, serve):
    other = make_origin(name="other.test")
    proxy = serve([origin.rule(), other.rule()])
    client = speak(proxy, proxy.connect(origin.authority), origin)
    ours, theirs = origin.authority, f"other.test:{origin.port}"

    def ask(authority, host):
        fields = {**client.pseudo(), ":authority": authority, "host": host}
        return client.open({name: value for name, value in fields.items() if value}).read_message()

    for names in [(theirs, None), (other.authority, None), (f"api.test:{other.port}", None),
                  (ours, theirs), (theirs, ours), (None, theirs)]:
        assert ask(*names).refusal == (403, "host_mismatch"), names
    for names in [(f"other.test@{ours}", None), (f"user@{ours}", ours)]:
        assert ask(*names).refusal == (400, "bad_request"), names
    assert not origin.connections and not other.connections
    for names in [(ours, ours), (None, ours), (ours.upper(), None)]:
        assert ask(*names).status == 200
        assert origin.requests.pop().get("Host").lower() == ours
    assert eclusa.record(reason="host_mismatch")["host"] == "api.test"


def malformed_heads(usual):
    def changed(**pseudo):
        return list({**usual, **{f":{name}": value for name, value in pseudo.items()}}.items())

    authority = usual[":authority"]
    for path in ["/ HTTP/1.1\r\n\r\n" + SMUGGLED, "/a b", "/a\tb", "/a\nb", "/a\0", "/a#b", "",
                 "a", "*", f"https://{authority}/"]:
        yield changed(path=path)
    for method in ["GET /smuggled HTTP/1.1\r\nX:", "GET /smuggled", "GET\t", "", "A" * 65]:
        yield changed(method=method)
    for scheme in ["https://api.test/smuggled?", "ftp", ""]:
        yield changed(scheme=scheme)
    yield changed(scheme="ftp", path=f"https://{authority}/")
    for name in [f"{authority}\r\nX: y", f"{authority}/a", f"{authority} ", ""]:
        yield changed(authority=name)
    for field in [("x", "a\r\n\r\n" + SMUGGLED), ("x", "a\nb: c"), ("x", "a\rb"), ("x", "a\0"),
                  ("cookie", "a\r\nb: c"), ("x\r\ny", "a"), ("x: y", "a"), ("x y", "a"), ("", "a"),
                  ("X-Upper", "a"), ("transfer-encoding", "chunked"), ("te", "chunked"),
                  ("transfer-encoding ", "chunked"), ("connection", "close"), ("keep-alive", "1"),
                  ("upgrade", "websocket"), ("content-length", "5"), ("content-length", "-0"),
                  ("content-length", "0, 0"), (":status", "200"), (":protocol", "websocket"),
                  (":other", "a"), *usual.items()]:
        yield [*usual.items(), field]
    yield [*usual.items(), ("content-length", "0"), ("content-length", "0")]
    yield [*usual.items(), ("host", authority), ("host", authority)]
    yield [("x", "a"), *usual.items()]
    for missing in usual:
        yield [field for field in usual.items() if field[0] != missing]
    yield changed(method="CONNECT")
    yield changed(method="CONNECT", protocol="websocket")


def test_no_head_in_http2_becomes_another_request_in_http1(eclusa, origin, serve):
    proxy = serve([origin.rule()])
    client = speak(proxy, proxy.connect(origin.authority), origin)
    heads = list(malformed_heads(client.pseudo()))

    for fields in heads:
        stream = client.open(fields)
        try:
            assert stream.read_message().refusal == (400, "bad_request"), fields
        except http2.Reset:
            assert stream.reset_code == http2.PROTOCOL_ERROR, fields
    tunnel = client.open({":method": "CONNECT", ":authority": origin.authority}, end=False)
    tunnel.send(SMUGGLED.encode())

    assert tunnel.read_message().refusal == (403, "method_not_allowed")
    assert not origin.connections
    assert [(each["decision"], each["reason"]) for each in records(eclusa, len(heads) + 1)] == [
        *[("deny", "bad_request")] * len(heads), ("deny", "method_not_allowed")]
    assert client.get().status == 200


def test_no_body_in_http2_becomes_another_request_in_http1(eclusa, make_origin, serve):
    site = Site(make_origin, 1)
    client = site.client(serve([site.rule()]))
    smuggled = SMUGGLED.encode()

    for length, rest, trailers in [(4, smuggled, None), (6, b"..." + smuggled, None),
                                   (100, b"", None), (100, b"", {"x": "a"}),
                                   (None, b"", {"x": "a\r\n\r\n" + SMUGGLED}),
                                   (None, b"", {":path": "/smuggled"}),
                                   (None, b"", {"transfer-encoding": "chunked"})]:
        near = client.begin("POST", "/", {"content-length": length} if length else {})
        far = site.accept()
        assert_flows(near, far)
        near.send(rest)
        near.end(trailers)

        assert near.read_reset() == http2.PROTOCOL_ERROR
        assert far.wire.read_to_close() == b""
    assert {each["reason"] for each in records(eclusa, 7)} == {"bad_request"}

    near = client.begin("GET", end=False)
    near.send(b"0\r\n\r\n" + smuggled)
    near.end({"host": "other.test", "x-http-method-override": "DELETE"})
    request = site.answer(near)
    assert (request.body, request.trailers) == (b"0\r\n\r\n" + smuggled, [])


def test_no_reply_in_http2_becomes_another_in_http1(serve, site):
    proxy = serve([site.rule()])
    ok = (":status", "200")

    for fields in [[ok, ("x", "a\r\n\r\nHTTP/1.1 200 OK")], [ok, ("transfer-encoding", "chunked")],
                   [ok, ("content-length", "5")], [ok, ok], [("x", "a")], [(":status", "101")],
                   [(":status", "200 OK")], [(":status", "099")],
                   [ok, ("x", "a" * 40_000), ("y", "a" * 40_000)], [ok, *[("x", "a")] * 300]]:
        near = site.client(proxy, 1).begin("POST", end=True)
        site.accept().send_fields(fields, end=True)

        assert near.read_message().refusal == (502, "upstream_error"), fields[:2]
    assert len(site.peers) == 1


def test_in_the_clear_only_a_client_that_starts_with_http2_has_it_passed_on(
        eclusa, make_origin, serve):
    site, old = Site(make_origin, tls=False), Site(make_origin, 1, name="old.test", tls=False)
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    proxy = serve([site.rule(methods=["GET"], secret="acme"), old.rule()])
    client = site.client(proxy)

    assert client.begin("PUT").read_message().status == 403
    assert client.get().status == 403  # a secret needs TLS
    proxy.reload({"allow": [site.rule(), old.rule()]})
    request = site.answer(client.begin())

    assert (request.pseudo[":scheme"], request.headers) == ("http", [])
    assert eclusa.record(host="api.test", status=200)["scheme"] == "http"
    assert old.answer(old.client(proxy, 1).begin()).line == "GET / HTTP/1.1"


def test_http2_passes_through_socks(eclusa, make_origin, serve, site):
    clear = Site(make_origin, name="clear.test", tls=False)
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    proxy = serve([site.rule(methods=["GET"], secret="acme"), clear.rule(methods=["GET"])])

    for each, key in (site, f"Bearer {KEY}"), (clear, None):
        wire = socks.connect(proxy.open(), "default", proxy.password, each.origin.name,
                             each.origin.port)
        client = speak(proxy, wire, each.origin)

        assert each.answer(client.begin()).get("Authorization") == key
        assert client.begin("PUT").read_message().refusal == (403, "method_not_allowed")
