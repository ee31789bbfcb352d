"""gRPC's own client and server, with the proxy between them. Messages are bare bytes."""
import contextlib
import os
import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import http2
from harness.http2 import Site
from harness.wait import PATIENCE

pytestmark = pytest.mark.isolated

KEY = "real-key-5f1c9a7e"
Code = grpc.StatusCode


class Service:
    """`calls` has each call's metadata, and `endings` gets an item when a Hold is over."""

    def __init__(self, pem):
        self.calls, self.endings = [], queue.Queue()
        self.server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(
            "Test", {"Echo": grpc.unary_unary_rpc_method_handler(self.echo),
                     "Fail": grpc.unary_unary_rpc_method_handler(self.fail),
                     "Spell": grpc.unary_stream_rpc_method_handler(self.spell),
                     "Hold": grpc.unary_stream_rpc_method_handler(self.hold),
                     "Join": grpc.stream_unary_rpc_method_handler(self.join),
                     "Chat": grpc.stream_stream_rpc_method_handler(self.chat)})])
        self.port = self.server.add_secure_port(
            "127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
        self.clear_port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    def rule(self, **more):
        return {"hosts": [f"api.test:{self.port}"], "addresses": ["127.0.0.1"], **more}

    def _note(self, context):
        self.calls.append(dict(context.invocation_metadata()))

    def echo(self, message, context):
        self._note(context)
        context.set_trailing_metadata([("sum-bin", b"\0\xff")])
        return message

    def fail(self, message, context):
        context.abort(Code.NOT_FOUND, "no such thing: 100% ñ")

    def spell(self, message, context):
        self._note(context)
        yield from (bytes([letter]) for letter in message)

    def hold(self, message, context):
        over = threading.Event()
        context.add_callback(over.set)
        context.add_callback(lambda: self.endings.put(True))  # a cancelled call may not resume
        yield b"%d" % min(context.time_remaining(), 1000)
        over.wait(2 * PATIENCE)

    def join(self, messages, context):
        self._note(context)
        return b"".join(messages)

    def chat(self, messages, context):
        self._note(context)
        yield from (message.upper() for message in messages)


@pytest.fixture
def service(authority, dns):
    dns.set("api.test", "127.0.0.1")
    running = Service(authority.server_file("api.test").read_bytes())
    yield running
    running.server.stop(0).wait(PATIENCE)


@pytest.fixture
def dial(eclusa):
    """Opens a channel through the proxy."""
    with contextlib.ExitStack() as channels:
        def open_channel(proxy, port, tls=True):
            target = f"api.test:{port}"
            options = [("grpc.http_proxy", proxy.variables["https_proxy"])]
            trust = grpc.ssl_channel_credentials((eclusa.home / "ca.pem").read_bytes())
            return channels.enter_context(grpc.secure_channel(target, trust, options) if tls
                                          else grpc.insecure_channel(target, options))
        yield open_channel


def echo(channel, message=b"", **options):
    return channel.unary_unary("/Test/Echo")(message, timeout=PATIENCE, **options)


def hold(channel, timeout=PATIENCE):
    call = channel.unary_stream("/Test/Hold")(b"", timeout=timeout)
    assert int(next(call)) <= timeout + 1  # so the server knows the deadline
    return call


def failure(action, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        action(*arguments, **options)
    return raised.value.code(), raised.value.details()


def test_every_kind_of_call_passes_and_gets_the_secret(dial, eclusa, serve, service):
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    channel = dial(serve([service.rule(secret="acme")]), service.port)
    large, said = os.urandom(3 << 20), queue.Queue()

    reply, call = channel.unary_unary("/Test/Echo").with_call(
        large, timeout=PATIENCE, metadata=[("authorization", "Bearer theirs"), ("a-bin", b"\0")])
    assert reply == large and call.trailing_metadata() == (("sum-bin", b"\0\xff"),)
    letters = channel.unary_stream("/Test/Spell")(b"abc" * 500, timeout=PATIENCE)
    assert list(letters) == [b"a", b"b", b"c"] * 500
    assert channel.stream_unary("/Test/Join")(iter([b"ab"] * 1500), PATIENCE) == b"ab" * 1500
    chat = channel.stream_stream("/Test/Chat")(iter(said.get, None), PATIENCE)
    for word in b"one", b"two":
        said.put(word)
        assert next(chat) == word.upper()
    said.put(None)
    assert (list(chat), chat.code()) == ([], Code.OK)

    assert [each["authorization"] for each in service.calls] == [f"Bearer {KEY}"] * 4
    assert service.calls[0]["a-bin"] == b"\0"
    for name in "Echo", "Spell", "Join", "Chat":
        record = eclusa.record(kind="http", path=f"/Test/{name}")
        assert (record["status"], record["secret"], record.get("reason")) == (200, "acme", None)


def test_the_servers_own_statuses_pass_also_in_the_clear(dial, eclusa, serve, service):
    proxy = serve([service.rule(), service.rule(hosts=[f"api.test:{service.clear_port}"])])

    for channel in dial(proxy, service.port), dial(proxy, service.clear_port, tls=False):
        assert echo(channel, b"hello") == b"hello"
        assert failure(channel.unary_unary("/Test/Fail"), b"", PATIENCE) == (
            Code.NOT_FOUND, "no such thing: 100% ñ")
        unending = queue.Queue()
        assert failure(channel.stream_unary("/Test/Absent"), iter(unending.get, None),
                       PATIENCE)[0] == Code.UNIMPLEMENTED
        unending.put(None)
    assert "reason" not in eclusa.record(scheme="http", path="/Test/Absent")


def test_a_refusal_is_a_status_with_its_reason(dial, eclusa, serve, service):
    proxy = serve({"allow": [service.rule(paths=["/Test/Echo", "/Test/Hold"])],
                   "limits": {"requests": "3/day"}})
    channel = dial(proxy, service.port)
    held = hold(channel)

    code, details = failure(channel.unary_unary("/Test/Fail"), bytes(1 << 20), PATIENCE)
    assert code == Code.PERMISSION_DENIED
    assert details.startswith("eclusa: path_not_allowed: POST https://api.test")
    assert echo(channel, b"still") == b"still" and held.is_active()
    code, details = failure(echo, channel, metadata=[("x-http-method-override", "no method")])
    assert (code, details.split(": ")[1]) == (Code.INTERNAL, "bad_request")
    echo(channel)
    code, details = failure(echo, channel)
    assert (code, details.split(": ")[1]) == (Code.RESOURCE_EXHAUSTED, "rate_limited")
    assert eclusa.record(reason="path_not_allowed")["status"] == 403
    assert eclusa.record(reason="rate_limited")["status"] == 429


def test_a_call_that_the_operator_cuts_ends_in_a_status(dial, eclusa, serve, service):
    proxy = serve([service.rule()])
    call = hold(dial(proxy, service.port))

    proxy.reload({"allow": [service.rule(paths=["/Test/Echo"])]})

    code, details = failure(next, call)
    assert (code, details.split(": ")[1]) == (Code.PERMISSION_DENIED, "path_not_allowed")
    assert service.endings.get(timeout=PATIENCE)
    assert eclusa.record(kind="http", path="/Test/Hold")["reason"] == "path_not_allowed"


def test_an_origin_that_fails_is_unavailable_even_in_the_middle_of_a_message(
        dial, make_origin, serve):
    site = Site(make_origin)
    channel = dial(serve([site.rule()]), site.origin.port)

    for sent in b"", b"\0\0\0\0\2ok", b"\0\0\0\0\2ok\0\0\0\0\x09half":
        call = channel.unary_stream("/Test/Spell")(b"", timeout=PATIENCE)
        served = site.accept()
        if sent:
            served.send_head(200, {"content-type": "application/grpc"})
            served.send(sent)
            assert next(call) == b"ok"
        served.cut(http2.INTERNAL_ERROR)

        code, details = failure(next, call)
        assert (code, details.split(": ")[1]) == (Code.UNAVAILABLE, "upstream_error")

    site.origin.close()
    site.peers[0].wire.reset()
    assert failure(echo, channel)[0] == Code.UNAVAILABLE


def test_a_deadline_or_a_cancellation_ends_the_call_at_the_server(dial, eclusa, serve, service):
    channel = dial(serve([service.rule()]), service.port)

    hold(channel).cancel()
    assert service.endings.get(timeout=PATIENCE)
    assert eclusa.record(kind="http", path="/Test/Hold")["reason"] == "client_closed"

    late = channel.unary_stream("/Test/Hold")(b"", timeout=0.3)
    assert failure(list, late)[0] == Code.DEADLINE_EXCEEDED
    assert echo(channel, b"still") == b"still"
