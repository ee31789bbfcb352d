"""What is malformed or oversized is refused, from either side, and is never passed on."""
import contextlib

import pytest

from harness.origin import Handover

# HOST stands for the origin's name and port.
GET = "GET / HTTP/1.1\r\nHost: HOST\r\n"
POST = "POST / HTTP/1.1\r\nHost: HOST\r\n"
CHUNKED = "Transfer-Encoding: chunked\r\n"
OK = "HTTP/1.1 200 OK\r\n"


def with_line(line):
    return f"{line}\r\nHost: HOST\r\n\r\n"


def with_length(value):
    return f"{POST}Content-Length: {value}\r\n\r\nhello"


def with_coding(value):
    return f"{POST}Transfer-Encoding: {value}\r\n\r\n0\r\n\r\n"


# Each kind of fault has a status, and the requests that show it.
BAD_REQUESTS = {
    "two lengths": (400, [
        f"{POST}Content-Length: 5\r\nContent-Length: 0\r\n\r\nhello",
        f"{POST}Content-Length: 5\r\n{CHUNKED}\r\n0\r\n\r\n",
        f"{POST}{CHUNKED}Content-Length: 0\r\n\r\n0\r\n\r\n",
        f"{POST}{CHUNKED}{CHUNKED}\r\n0\r\n\r\n"]),
    "a length that is no number": (400, [
        with_length(value) for value in
        ["", "-5", "+5", "0x5", "5, 6", "5 5", "5.0", 2 ** 64 + 5]]),
    "an unknown coding": (400, [
        with_coding(value) for value in
        ["", "identity", "gzip, chunked", "chunked, gzip", "xchunked", '"chunked"', "\vchunked"]]),
    "chunks in HTTP 1.0": (400, [f"POST / HTTP/1.0\r\nHost: HOST\r\n{CHUNKED}\r\n0\r\n\r\n"]),
    "a bare line ending": (400, [
        "GET / HTTP/1.1\nHost: HOST\n\n", f"{GET}A: b\nC: d\r\n\r\n", f"{GET}A: b\rC: d\r\n\r\n",
        f"{GET}\n", f"{GET}A: b\r\r\n\r\n"]),
    "a malformed header": (400, [
        f"{GET}{line}\r\n\r\n" for line in
        ["A : b", "A\t: b", "A: b\r\n c", " A: b", ": b", "A", "A B: c", "\xe9: b", "A\0: b",
         "A: b\0c", "A: b\x7f", "A: \x1b[0m"]]),
    "a malformed first line": (400, [
        with_line(line) for line in
        ["GET /", "GET  / HTTP/1.1", "GET / HTTP/1.1 ", " GET / HTTP/1.1", "GET\t/\tHTTP/1.1",
         "G(T / HTTP/1.1", "GET / http/1.1", "GET / HTTP/1.10", "GET / HTTP/2.0",
         "GET / HTTP/0.9"]]),
    "a malformed target": (400, [
        with_line(f"GET {target} HTTP/1.1") for target in
        ["", "a", "*", "?a", "/a b", "/a\0b", "/a\tb", "/a\x7f", "/a#b", "ftp://HOST/", "https:///",
         "https://user@HOST/"]]),
    "no single host": (400, [
        "GET / HTTP/1.1\r\n\r\n", f"{GET}Host: HOST\r\n\r\n", f"{GET}Host: other.test\r\n\r\n",
        *(f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n"
          for host in ["", "HOST, other.test", "user@HOST", "HOST/a", "[api.test]"])]),
    "another protocol": (400, [
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "SSH-2.0-OpenSSH_9.2\r\n", "\x05\x01\x00"]),
    "a long target": (414, [
        with_line(f"GET /{'a' * length} HTTP/1.1") for length in (20_000, 200_000)]),
    "long headers": (431, [
        f"{GET}A: {'b' * 200_000}\r\n\r\n", GET + f"A: {'b' * 1000}\r\n" * 100 + "\r\n",
        GET + "A: b\r\n" * 1000 + "\r\n", f"{GET}A: {'b' * 70_000}"]),
}

BAD_CHUNKS = [
    "\r\n", "g\r\n", "-1\r\n", "+1\r\n", "0x1\r\n", " 1\r\n", "1 1\r\n", "1\n", "1;a\nb\r\n",
    "1;a\0\r\n", "f" * 16 + "\r\n", "1" + "0" * 16 + "\r\n", "1;" + "a" * 5000 + "\r\n",
    "1\r\nab\r\n", "1\r\na\n", "0\r\nA : b\r\n", "0\r\nA: b\n", "0\r\nGET / HTTP/1.1\r\n",
]

BAD_REPLIES = {
    "nothing": [""],
    "a cut head": ["HTTP/1.1 2", f"{OK}Content-Le", "HTTP/1.1 100 Continue\r\n\r\n"],
    "a malformed status line": [
        f"{line}\r\nContent-Length: 0\r\n\r\n" for line in
        ["SSH-2.0-x", "HTTP/1.1", "HTTP/1.1 20 OK", "HTTP/1.1 2000 OK", "HTTP/1.1 099 OK",
         "HTTP/1.1 +20 OK", "HTTP/2.0 200 OK", "HTTP/1.1 200 O\0K", "HTTP/1.1 200 O\rK"]],
    "a malformed header": [
        f"{OK}{line}\r\nContent-Length: 0\r\n\r\n" for line in
        ["A : b", "A: b\r\n c", "A", "A: b\0", "A: b\nC: d", "A: b\rC: d"]],
    "an unclear length": [
        f"{OK}{lines}\r\n0\r\n\r\n" for lines in
        ["Content-Length: 5\r\nContent-Length: 0\r\n", f"Content-Length: 5\r\n{CHUNKED}",
         "Content-Length: -5\r\n", "Content-Length: five\r\n", "Transfer-Encoding: gzip\r\n"]],
    "long headers": [f"{OK}A: {'b' * 70_000}\r\n\r\n", OK + "A: b\r\n" * 1000 + "\r\n"],
    "a switch nobody asked for": [
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"],
}


@pytest.mark.parametrize("kind", BAD_REQUESTS)
def test_a_malformed_request_is_refused_and_nothing_is_forwarded(eclusa, origin, serve, kind):
    status, requests = BAD_REQUESTS[kind]
    proxy = serve([origin.rule()])

    for request in requests:
        with proxy.inside(origin) as client:
            client.send(request.replace("HOST", origin.authority))
            reply = client.read_message()
        assert reply.status == status, request[:100]
        assert reply.refusal == (status, "bad_request")
        assert 'details="bad_request"' in reply.get("Proxy-Status")

    assert not origin.connections
    assert eclusa.record(status=status, reason="bad_request")["decision"] == "deny"


def test_nothing_is_read_after_a_request_of_unclear_length(origin, serve):
    proxy = serve([origin.rule()])

    for request in BAD_REQUESTS["two lengths"][1]:
        with proxy.inside(origin) as client:
            client.send(f"{request}{GET}\r\n".replace("HOST", origin.authority))
            assert client.read_message().get("Connection") == "close"
            assert client.read_to_close() == b""

    assert not origin.connections


@pytest.mark.parametrize("line", ["CONNECT {} HTTP/1.1", "GET http://{}/ HTTP/1.0"])
def test_a_malformed_authority_is_refused_before_any_look_up(dns, serve, line):
    proxy = serve(["**.test:*"], "--anonymous")

    for authority in [":80", "a.test:0", "a.test:65536", "a.test:+80", "a.test:80x", "a.test:80:80",
                      "[a.test]:80", "[::1:80", "::1:80", "[::1%25lo]:80", "a..test:80",
                      ".a.test:80", "a\0.test:80", "a%2e.test:80", "\xff.test:80", "*.test:80",
                      "a\\b.test:80", "u@a.test:80", "127.1:80", "0x7f.0.0.1:80", "2130706433:80",
                      "127.0.0.01:80", "a" * 64 + ".test:80", "a." * 125 + "test:80"]:
        with proxy.open() as client:
            client.send_head(line.format(authority))
            assert client.read_head().status == 400, authority

    assert not dns.queries


@pytest.mark.parametrize("request_text", [
    "CONNECT api.test HTTP/1.1\r\n\r\n",
    "CONNECT HOST/path HTTP/1.1\r\n\r\n",
    "CONNECT HOST HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello",
    f"{GET}\r\n",
    "\x16\x03\x01\x02\x00\x01",
], ids=["no port", "a path", "a body", "no URL", "TLS to the proxy"])
def test_what_is_not_a_proxy_request_is_refused(origin, serve, request_text):
    client = serve([origin.rule()], "--anonymous").open()

    client.send(request_text.replace("HOST", origin.authority))

    assert client.read_message().refusal == (400, "bad_request")
    assert not origin.connections


def test_a_connect_inside_a_connect_is_refused(make_origin, serve):
    origin, other = make_origin(), make_origin(name="other.test")
    client = serve([origin.rule(), other.rule(tunnel=True)]).inside(origin)

    client.send_head(f"CONNECT {other.authority} HTTP/1.1")

    assert 400 <= client.read_message().status < 500
    assert not origin.connections and not other.connections


def test_a_malformed_chunk_is_refused_and_cuts_the_upload(make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()])

    for chunk in BAD_CHUNKS:
        with proxy.inside(origin) as client:
            client.send(f"{POST}{CHUNKED}\r\n".replace("HOST", origin.authority))
            server, _ = handover.take()
            client.send(f"{chunk}0\r\n\r\n")
            assert client.read_message().refusal == (400, "bad_request"), chunk
            assert client.read_to_close() == b""
            assert server.read_to_close() in (b"", b"1\r\na\r\n"), chunk


def test_a_head_that_comes_with_a_malformed_chunk_is_not_forwarded(make_origin, serve):
    origin = make_origin(handover := Handover())
    client = serve([origin.rule()]).inside(origin)
    client.send(f"{GET}\r\n".replace("HOST", origin.authority))
    pooled, _ = handover.take()
    pooled.reply()
    client.read_message()

    client.send(f"{POST}{CHUNKED}\r\n1\r\na\r\nzz\r\n".replace("HOST", origin.authority))

    assert client.read_message().refusal == (400, "bad_request")
    assert pooled.read_to_close() == b""


@pytest.mark.parametrize("kind", BAD_REPLIES)
def test_a_malformed_reply_becomes_a_502(make_origin, serve, kind):
    origin = make_origin(handover := Handover(), tls=False)
    client = serve([origin.rule()]).inside(origin)

    for text in BAD_REPLIES[kind]:
        client.send(f"{GET}\r\n".replace("HOST", origin.authority))
        with handover.take()[0] as server, contextlib.suppress(ConnectionError):
            server.send(text)  # a long one may be cut off
        while (reply := client.read_head()).status == 100:
            pass
        assert reply.status == 502, text[:100]
        assert client.read_body(reply).refusal == (502, "upstream_error")


def test_a_malformed_chunk_cuts_the_reply(make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()])

    for chunk in BAD_CHUNKS:
        with proxy.inside(origin) as client:
            client.send(f"{GET}\r\n".replace("HOST", origin.authority))
            server, _ = handover.take()
            server.send(f"{OK}{CHUNKED}\r\n")
            client.read_head()
            server.send(f"{chunk}0\r\n\r\n")
            assert client.read_to_close() in (b"", b"1\r\na\r\n"), chunk
            assert server.read_to_close() == b""
