"""An `ask` rule holds a request, with nothing sent, until a person answers."""
import json
import os
import pwd
import select
import shlex
import signal
from datetime import datetime, timedelta

import pytest

from harness import socks
from harness.http2 import Site
from harness.origin import Handover
from harness.run import host_fixture, python  # noqa: F401
from harness.sandbox import Admin, Guest, assert_closed, assert_echoes, echo
from harness.wait import PATIENCE, wait_for
from harness.workers import only_worker

pytestmark = pytest.mark.isolated

KEY = "real-key-71b0c3e9"
ME = pwd.getpwuid(os.getuid()).pw_name
WAITING_MAX, WAITING_PER_SANDBOX_MAX, STANDING_MAX = 256, 16, 256
NOTICE = "eclusa: a request waits for approval; in another terminal, run: eclusa approval ls"


class Desk:
    """A server with a policy, a client of it, and the person who answers."""

    def __init__(self, proxy):
        self.proxy, self.admin, self.guest = proxy, Admin(proxy), Guest.of(proxy, "default")
        self.begin, self.reload = self.guest.begin, proxy.reload

    def list(self, which="approvals"):
        return self.admin.call("GET", "/v1/approvals")[1][which]

    def waiting(self, count):
        """Once there are just so many."""
        return wait_for(lambda: len(found := self.list()) == count and [found],
                        f"{count} waiting")[0]

    def id(self):
        return self.waiting(1)[0]["id"]

    def answer(self, verb, id=None, body=None):
        status, reply = self.admin.call("POST", f"/v1/approvals/{id or self.id()}/{verb}", body)
        assert status == 200, reply
        return reply["approval"]["id"]

    def let_stand(self, origin, *request, term="1h"):
        with self.begin(origin, *request) as wire:
            id = self.answer("allow", body={"for": term})
            assert wire.read_message().status == 200
        return id

    def assert_is_held(self, wire):
        self.answer("deny")
        with wire:
            assert wire.read_message().refusal == (403, "approval_denied")


@pytest.fixture
def open_desk(serve):
    return lambda policy, *arguments: Desk(serve(policy, *arguments))


@pytest.fixture
def desk(origin, open_desk):
    return open_desk({"ask": [origin.rule(name="careful")]})


@pytest.fixture
def tunnel(make_origin):
    return make_origin(tls=False, raw=echo)


def test_nothing_is_looked_up_or_sent_until_a_person_allows_it(eclusa, dns, origin, open_desk):
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    desk = open_desk({"ask": [origin.rule(name="careful", secret="acme", reason="It deletes")]})
    wire = desk.begin(origin, "POST", "/things/7?force=1",
                      {"X-HTTP-Method-Override": "DELETE", "Content-Length": 5})
    wire.send("hello")
    id = desk.id()

    shown, = eclusa.json("approval", "ls")["approvals"]
    text = eclusa.run("approval", "ls").stdout
    asked, expires = (datetime.fromisoformat(shown.pop(key)) for key in ("asked", "expires"))
    assert expires - asked == timedelta(minutes=5)
    assert shown == {
        "id": id, "instance": desk.proxy.process.pid, "sandbox": "default", "method": "POST",
        "overrides": "DELETE", "scheme": "https", "host": "api.test", "port": origin.port,
        "path": "/things/7", "query": "force=1", "body_bytes": 5, "rule": "careful",
        "reason": "It deletes", "secret": "acme"}
    for part in (f"{id}  POST {origin.url}/things/7?force=1", "DELETE", "default", "5 bytes",
                 "careful: It deletes", "acme"):
        assert part in text
    assert "approval ls" in desk.proxy.status()["warnings"][-1]
    assert "secret" not in eclusa.record(kind="open", decision="ask", approval=id)
    assert not dns.queries and not origin.connections

    assert "allowed once" in eclusa.run("approval", "allow", id).stderr

    assert wire.read_message().body == b"ok"
    request, = origin.requests
    assert (request.get("Authorization"), request.body) == (f"Bearer {KEY}", b"hello")
    assert eclusa.record(action="approval_allow", approval=id, sandbox="default")["actor"] == ME
    assert eclusa.record(kind="http", decision="allow", approval=id, secret="acme")[
        "approved_by"] == ME
    assert "force" not in json.dumps(eclusa.audit()) + desk.proxy.log


def test_a_denial_says_so_and_is_recorded(eclusa, origin, desk):
    wire = desk.begin(origin)
    id = desk.id()

    assert eclusa.json("approval", "deny", id)["path"] == "/"

    reply = wire.read_message()
    assert reply.refusal == (403, "approval_denied") and "A person has denied" in reply.explanation
    assert eclusa.record(action="approval_deny", approval=id)["actor"] == ME
    assert eclusa.record(decision="deny", reason="approval_denied", approval=id)["denied_by"] == ME
    assert not origin.connections


def test_a_request_that_nobody_answers_times_out(eclusa, origin, open_desk):
    desk = open_desk({"ask": [origin.rule()]}, "--approval-timeout", "50ms")

    assert desk.guest.get(origin).refusal == (403, "approval_required")

    id = eclusa.record(decision="ask", reason="approval_required")["approval"]
    assert "no request" in eclusa.run("approval", "allow", id, status=1).stderr
    assert not origin.connections


def test_an_approval_is_for_one_request_and_its_id_is_never_used_again(origin, desk):
    first, second = desk.begin(origin), desk.begin(origin)
    ids = [each["id"] for each in desk.waiting(2)]
    desk.answer("allow", ids[0])
    wait_for(lambda: origin.requests)

    assert desk.admin.call("POST", f"/v1/approvals/{ids[0]}/allow", {})[0] == 404
    desk.answer("deny", ids[1])
    assert sorted(wire.read_message().status for wire in (first, second)) == [200, 403]
    first.send_head("GET / HTTP/1.1", {"Host": origin.authority})
    assert desk.id() not in ids and len(origin.requests) == 1


def test_a_standing_approval_covers_only_what_was_shown(eclusa, origin, make_origin, open_desk):
    others = [make_origin(), make_origin(name="other.test", address="127.0.0.2", port=origin.port)]
    desk = open_desk({"ask": [{"hosts": ["*.test:*"], "addresses": ["127.0.0.0/8"]}]})
    id = desk.let_stand(origin, "PUT", "/a?b")

    assert desk.begin(origin, "PUT", "/a?b").read_message().status == 200

    for request in [("DELETE", "/a?b"), ("PUT", "/A?b"), ("PUT", "/a?c"), ("PUT", "/a"),
                    ("PUT", "/a?b", {"X-HTTP-Method": "DELETE"}),
                    ("PUT", "/a?b", {"Content-Length": 1}),
                    ("PUT", "/a?b", {"Transfer-Encoding": "chunked"})]:
        desk.assert_is_held(desk.begin(origin, *request))
    for other in others:
        desk.assert_is_held(desk.begin(other, "PUT", "/a?b"))
    desk.assert_is_held(desk.admin.guest("task").begin(origin, "PUT", "/a?b"))
    wire = desk.proxy.connect(origin.authority)  # in the clear
    wire.send_head("PUT /a?b HTTP/1.1", {"Host": origin.authority})
    desk.assert_is_held(wire)

    standing, = eclusa.json("approval", "ls")["standing"]
    assert (standing["id"], standing["approved_by"], standing["uses"]) == (id, ME, 2)
    assert eclusa.record(action="approval_allow")["until"] == standing["expires"]
    assert [each["approval"] for each in eclusa.audit()
            if each["kind"] == "http" and each.get("approved_by") == ME] == [id, id]


def test_it_stands_on_every_worker_and_releases_its_like(eclusa, plain, open_desk):
    desk = open_desk({"ask": [plain.rule()]}, "--workers", "2")
    wires = []
    for number in range(2):
        with only_worker(desk.proxy, number):
            wires.append(desk.begin(plain))
            id = desk.waiting(number + 1)[0]["id"]

    assert "allowed until" in eclusa.run("approval", "allow", id, "--for", "1h").stderr

    for wire in wires:
        assert wire.read_message().status == 200
        wire.send_head(f"GET {plain.url}/ HTTP/1.1", {"Host": plain.authority, **desk.guest.fields})
        assert wire.read_message().status == 200
    assert f"by {ME} (uses: 4)" in eclusa.run("approval", "ls").stdout


def test_a_standing_approval_runs_out(origin, desk):
    desk.let_stand(origin, term="1ms")
    wait_for(lambda: not desk.list("standing"))

    desk.assert_is_held(desk.begin(origin))


@pytest.mark.parametrize("change", [{"secret": "other"}, {"mask": False},
                                    {"addresses": ["127.0.0.0/8"]}], ids=lambda each: [*each][0])
def test_a_standing_approval_ends_when_its_rules_grant_changes(eclusa, origin, open_desk, change):
    for name in "acme", "other":
        eclusa.set_secret(name, KEY + name, "--host", "api.test")
    rule = origin.rule(secret="acme")
    desk = open_desk({"ask": [rule]})
    desk.let_stand(origin)
    desk.reload({"ask": ["new.test", {**rule, "name": "renamed"}]})
    assert desk.guest.get(origin).status == 200

    desk.reload({"ask": [{**rule, **change}]})
    desk.assert_is_held(desk.begin(origin))
    desk.reload({"ask": [rule]})
    desk.assert_is_held(desk.begin(origin))
    assert not desk.list("standing")


def test_a_standing_approval_does_not_cover_a_secret_that_another_rule_adds(
        eclusa, origin, open_desk):
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    desk = open_desk({"ask": [origin.rule()]})
    desk.let_stand(origin)

    desk.reload({"ask": [origin.rule(), origin.rule(secret="acme")]})

    desk.assert_is_held(desk.begin(origin))


def test_a_new_sandbox_of_the_same_name_inherits_no_approval(eclusa, origin, desk):
    desk.begin = desk.admin.guest("task").begin
    desk.let_stand(origin)

    eclusa.run("sandbox", "rm", "task")

    desk.assert_is_held(desk.admin.guest("task").begin(origin))


def connecting(desk, origin):
    wire = desk.guest.open()
    wire.send_head(f"CONNECT {origin.authority} HTTP/1.1", desk.guest.fields)
    return wire


def test_a_tunnel_outlasts_an_unrelated_reload_and_not_a_withdrawal(eclusa, dns, tunnel, open_desk):
    desk = open_desk({"ask": [tunnel.rule(tunnel=True)]})
    wire = connecting(desk, tunnel)
    shown, = desk.waiting(1)
    assert (shown["method"], shown["scheme"]) == ("CONNECT", "tcp") and "path" not in shown
    assert "a tunnel" in eclusa.run("approval", "ls").stdout and not dns.queries
    id = desk.answer("allow", body={"for": "1h"})
    assert wire.read_head().status == 200

    desk.reload({"allow": ["new.test"], "ask": [tunnel.rule(tunnel=True, name="renamed")]})
    assert_echoes(wire)
    assert "withdrawn" in eclusa.run("approval", "deny", id).stderr

    assert_closed(wire)
    assert eclusa.record(action="approval_withdraw", approval=id)["actor"] == ME
    assert eclusa.record(kind="tunnel", approval=id)["reason"] == "approval_denied"
    desk.assert_is_held(connecting(desk, tunnel))


@pytest.mark.parametrize("change, code", [("deny", "denied_by_rule"),
                                          ("secret", "approval_required")])
def test_an_approved_stream_lasts_as_long_as_its_grant(
        eclusa, make_origin, open_desk, change, code):
    origin = make_origin(handover := Handover())
    for name in "acme", "other":
        eclusa.set_secret(name, KEY + name, "--host", "api.test")
    rule = origin.rule(secret="acme", mask=False)
    desk = open_desk({"ask": [rule]})
    client = desk.begin(origin)
    desk.answer("allow")
    server, _ = handover.take()
    server.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    assert client.read_head().status == 200

    desk.reload({"ask": [{**rule, "hosts": ["new.test", origin.authority], "name": "wider"}]})
    server.send_chunk(b"more")
    assert client.read_chunk() == b"more"
    desk.reload({"ask": [rule], "deny": ["api.test"]} if change == "deny" else
                {"ask": [{**rule, "secret": "other"}]})

    assert eclusa.record(kind="http")["reason"] == code
    assert client.read_to_close() == b""


def test_an_approved_request_still_has_its_addresses_vetted(origin, open_desk):
    desk = open_desk({"ask": [origin.authority]})
    private = desk.begin(origin)
    desk.answer("allow")
    assert private.read_message().refusal == (403, "private_address")

    desk.reload({"ask": [origin.rule()], "deny": [origin.address]})
    denied = desk.begin(origin)
    desk.answer("allow")
    assert denied.read_message().refusal == (403, "denied_by_rule")
    assert not origin.connections


def test_an_ask_that_turns_on_the_address_holds_an_allowed_name_after_its_look_up(
        origin, open_desk):
    desk = open_desk({"allow": [origin.rule()], "ask": [origin.rule()],
                      "limits": {"requests": "1/hour"}})
    wire = desk.begin(origin)
    id = desk.id()
    assert not origin.connections

    desk.answer("allow", id)

    assert wire.read_message().status == 200


def test_a_request_is_held_if_the_rule_comes_while_it_is_dialled(make_origin, authority, open_desk):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    desk = open_desk({"allow": [origin.rule()]})
    client = desk.proxy.start_tls(desk.proxy.connect(origin.authority), origin.name)
    client.send_head("GET / HTTP/1.1", {"Host": origin.authority})
    server, _ = handover.take()

    desk.reload({"ask": [origin.rule()]})
    server.socket = authority.server_context("api.test").wrap_socket(server.socket, True)

    desk.assert_is_held(client)
    desk.proxy.stop()
    assert server.read_to_close() == b""


def test_a_change_of_policy_settles_what_waits_or_asks_afresh(eclusa, origin, open_desk):
    eclusa.set_secret("acme", KEY, "--host", "api.test")
    rules = {name: origin.rule(paths=[f"/{name}"]) for name in ("yes", "no", "same", "more")}
    desk = open_desk({"ask": list(rules.values())})
    wires = {name: desk.begin(origin, "GET", f"/{name}") for name in rules}
    before = {each["path"]: each for each in desk.waiting(4)}

    desk.reload({"allow": [rules["yes"]],
                 "ask": [rules["same"], {**rules["more"], "secret": "acme"}]})

    assert wires["yes"].read_message().status == 200
    assert wires["no"].read_message().refusal == (403, "path_not_allowed")
    assert "approval" not in eclusa.record(kind="http", path="/yes")
    wait_for(lambda: any("secret" in each for each in desk.list()))
    after = {each["path"]: each for each in desk.waiting(2)}
    assert after["/same"] == before["/same"] and after["/more"]["secret"] == "acme"
    assert desk.admin.call("POST", f"/v1/approvals/{before['/more']['id']}/allow")[0] == 404
    assert len(origin.requests) == 1


@pytest.mark.parametrize("how", ["tls", "plain", "tunnel", "reset", "unread body"])
def test_a_client_that_leaves_takes_its_request_with_it(eclusa, make_origin, open_desk, how):
    origin = make_origin(tls=how == "tls")
    desk = open_desk({"ask": [origin.rule(tunnel=how == "tunnel")]})
    body = bytes(70_000 if how == "unread body" else 5)
    if how == "tunnel":
        wire = connecting(desk, origin)
    else:
        wire = desk.begin(origin, "POST", "/", {"Content-Length": len(body)})
        wire.send(body)
    id = desk.id()

    wire.reset() if how == "reset" else wire.socket.close()

    assert eclusa.record(approval=id, reason="client_closed")["decision"] == "ask"
    assert not desk.waiting(0) and not origin.connections


@pytest.mark.parametrize("verb, refusal", [("pause", (403, "sandbox_paused")),
                                           ("rm", (407, "unidentified"))])
def test_pausing_or_removing_its_sandbox_refuses_it(eclusa, origin, desk, verb, refusal):
    wire = desk.admin.guest("task").begin(origin)
    desk.id()

    eclusa.run("sandbox", verb, "task")

    assert wire.read_message().refusal == refusal
    assert not desk.waiting(0)


def test_a_dead_workers_requests_stop_waiting_and_approvals_still_stand(origin, desk):
    desk.let_stand(origin, "GET", "/standing")
    wire = desk.begin(origin)
    desk.id()

    os.kill(desk.proxy.status()["workers"][0], signal.SIGKILL)

    assert wire.read_to_close() == b"" and not desk.waiting(0)
    assert desk.guest.get(origin, "/standing").status == 200


def test_a_drain_does_not_wait_for_a_person(origin, open_desk):
    desk = open_desk({"ask": [origin.rule()]}, "--drain-timeout", "1h")
    with desk.begin(origin) as wire:
        desk.id()
        desk.proxy.process.terminate()

        assert wire.read_message().refusal == (503, "shutting_down")
    assert desk.proxy.process.wait(PATIENCE) == 0


def test_an_approval_that_cannot_be_recorded_lets_nothing_through(origin, small_disk, open_desk):
    desk = open_desk({"ask": [origin.rule()]}, "--audit", small_disk.folder / "audit.jsonl")
    wire = desk.begin(origin)
    id = desk.id()
    small_disk.fill()
    wait_for(lambda: desk.proxy.get("http://unlisted.test/").status == 503)

    desk.answer("allow", id)

    assert wire.read_message().refusal == (503, "audit_unavailable") and not origin.connections
    small_disk.make_room()


def test_a_websocket_is_shown_as_one_and_is_not_covered_as_a_get(eclusa, origin, desk):
    desk.let_stand(origin)

    wire = desk.begin(origin, headers={
        "Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": 13,
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="})

    assert desk.waiting(1)[0]["websocket"] and "WebSocket" in eclusa.run("approval", "ls").stdout
    desk.assert_is_held(wire)


def test_a_client_that_expects_an_invitation_gets_it_only_from_the_origin(make_origin, open_desk):
    def invite(wire, request):
        wire.send("HTTP/1.1 100 Continue\r\n\r\n")
        wire.reply(wire.read_body(request).body)

    origin = make_origin(invite)
    desk = open_desk({"ask": [origin.rule()]})
    request = origin, "PUT", "/", {"Expect": "100-continue", "Content-Length": 5}
    desk.assert_is_held(desk.begin(*request))
    wire = desk.begin(*request)

    desk.answer("allow")

    assert wire.read_head().status == 100
    wire.send("hello")
    assert wire.read_message().body == b"hello"


def test_a_large_body_waits_with_its_client_and_arrives_whole(plain, open_desk):
    desk = open_desk({"ask": [plain.rule()]})
    body = memoryview(os.urandom(32 << 20))
    wire = desk.begin(plain, "PUT", "/", {"Content-Length": len(body)})
    id, sent = desk.id(), 0
    while sent < len(body) and select.select([], [wire.socket], [], 0.1)[1]:
        sent += wire.socket.send(body[sent:])
    assert sent < len(body) // 2

    desk.answer("allow", id)

    wire.send(body[sent:])
    assert wire.read_message().status == 200 and plain.requests[0].body == body


def test_other_streams_go_on_while_one_waits(make_origin, open_desk):
    site = Site(make_origin)
    desk = open_desk({"allow": [site.rule()], "ask": [site.rule(methods=["PUT"])]})
    client = site.client(desk.proxy)
    held, cancelled = client.begin("PUT", "/held"), client.begin("PUT", "/cancelled")
    held.send(b"hello", end=True)
    assert all(each["body_streamed"] for each in desk.waiting(2))

    assert site.answer(client.begin("GET", "/free")).target == "/free"
    cancelled.cut()
    desk.answer("allow")

    arrived = site.accept()
    assert (arrived.request.target, arrived.read_body().body) == ("/held", b"hello")
    arrived.reply()
    assert held.read_message().status == 200


def test_a_socks_client_gets_its_reply_with_the_answer(tunnel, open_desk):
    desk = open_desk({"ask": [tunnel.rule(tunnel=True)]})
    for verb, code in ("deny", socks.NOT_ALLOWED), ("allow", socks.SUCCEEDED):
        wire = desk.proxy.open()
        assert socks.log_in(wire, "default", desk.proxy.password) and not tunnel.connections
        wire.send(socks.request(tunnel.name, tunnel.port))

        desk.answer(verb)

        assert socks.read_reply(wire) == code
    assert_echoes(wire)


def test_the_queue_is_bounded_for_each_sandbox_and_in_all(plain, open_desk):
    desk = open_desk({"ask": [plain.rule()]})
    desk.let_stand(plain, "GET", "/standing")
    wires = []
    while len(wires) < WAITING_MAX:
        guest = desk.admin.guest(f"task-{len(wires)}")
        wires += [guest.begin(plain) for _ in range(WAITING_PER_SANDBOX_MAX)]
        desk.waiting(len(wires))
        assert guest.get(plain).refusal == (503, "overloaded")

    assert desk.guest.get(plain).refusal == (503, "overloaded")
    assert desk.guest.get(plain, "/standing").status == 200
    for wire in wires:
        wire.reset()
    desk.waiting(0)
    desk.assert_is_held(desk.begin(plain))


def test_standing_approvals_are_bounded_and_all_can_be_listed(eclusa, plain, open_desk):
    desk = open_desk({"ask": [plain.rule()]})
    wires = []
    for first in range(0, STANDING_MAX, WAITING_PER_SANDBOX_MAX):
        wires += [desk.begin(plain, "GET", f"/{first + number}/{'a' * 4000}")
                  for number in range(WAITING_PER_SANDBOX_MAX)]
        for each in desk.waiting(WAITING_PER_SANDBOX_MAX):
            desk.answer("allow", each["id"], {"for": "1h"})
    wire = desk.begin(plain)

    assert "too many" in eclusa.run("approval", "allow", desk.id(), "--for", "1h", status=2).stderr

    assert len(eclusa.json("approval", "ls")["standing"]) == STANDING_MAX
    desk.answer("allow")
    assert wire.read_message().status == 200


def test_a_url_too_long_to_read_is_not_put_to_a_person(origin, desk):
    assert desk.guest.get(origin, "/?" + "a" * 4096).refusal == (414, "bad_request")


def test_what_is_shown_stays_plain_text(eclusa, origin, open_desk):
    desk = open_desk({"ask": [origin.rule(reason="tidy\u202e\x9b2J")]})
    trick = "\u202e\x9b2J".encode().decode("latin-1") + "\x9b"
    with desk.begin(origin, "GET", f"/a{trick}?b{trick}"):
        id = desk.id()

        texts = [eclusa.run("approval", "ls").stdout, eclusa.run("approval", "deny", id).stderr]

    for text in texts:
        assert "/a\\x" in text and text.isascii() and text.replace("\n", "").isprintable()


def test_a_mistaken_answer_changes_nothing(eclusa, origin, desk):
    wire = desk.begin(origin)
    route = f"/v1/approvals/{desk.id()}"

    for body in [{"fro": "1h"}, {"for": "soon"}, {"for": 60}, {"for": "8d"}, [], b"{"]:
        assert desk.admin.call("POST", f"{route}/allow", body)[0] == 400, body
    assert desk.admin.call("POST", f"{route}/deny", {"for": "1h"})[0] == 400
    assert desk.admin.call("GET", f"{route}/allow")[0] == 405
    for unknown in (route, f"{route}/allow/deny", "/v1/approvals//allow", "/v1/approvals/0/deny"):
        assert desk.admin.call("POST", unknown)[0] == 404, unknown
    assert "not an ID" in eclusa.run("approval", "allow", "../reload", status=2).stderr
    assert "7 days" in eclusa.run("approval", "allow", desk.id(), "--for", "8d", status=2).stderr

    desk.assert_is_held(wire)


def test_an_approval_is_not_learned_as_a_rule(eclusa, origin, desk):
    desk.let_stand(origin)
    eclusa.record(kind="http")

    learned = eclusa.json("policy", "learn", "--policy", "locked-down", eclusa.home / "audit.jsonl")

    assert not learned["rules"] and [each["why"] for each in learned["left_out"]] == ["asked"]


def waiting_in(host, count=1):
    return wait_for(lambda: len(found := host.json("approval", "ls")["approvals"]) == count
                    and found, f"{count} waiting")


def test_the_commands_reach_every_run_and_each_tells_its_user(host, origin, make_origin):
    tunnel = make_origin(name="db.test", tls=False, raw=echo)
    host.write_policy({"ask": [origin.rule(), tunnel.rule(tunnel=True)]})
    web = host.begin(["curl", "-sS", f"{origin.url}/"])
    other = host.begin(python(
        f"import socket\npeer = socket.create_connection(('db.test', {tunnel.port}))\n"
        "peer.sendall(b'GET / HTTP/1.1\\r\\n\\r\\n'); print(peer.recv(3).decode())"))
    shown = {each["scheme"]: each["id"] for each in waiting_in(host, 2)}
    assert shown.keys() == {"https", "tcp"} and not tunnel.connections

    for id in shown.values():
        host.run("approval", "allow", id)

    assert (web.rest(), other.rest()) == ("ok", "GET\n")
    assert web.finish() == other.finish() == NOTICE + "\n"


def test_a_run_is_named_by_one_process_id_everywhere(host, origin):
    host.write_policy({"ask": [origin.rule()]})
    host.begin(["curl", "-sS", f"{origin.url}/"])

    pid = waiting_in(host)[0]["instance"]

    assert [each["pid"] for each in host.json("status")["instances"]] == [pid]
    assert f"instance {pid} took it" in host.run("reload").stderr


def test_an_approval_cannot_be_given_from_inside_a_run(host, origin):
    host.write_policy({"ask": [origin.rule()]})
    run = host.shell("--write", host.user_home / ".local")
    run.ask(f"curl -sS {origin.url}/ >reply 2>&1 &")
    id = waiting_in(host)[0]["id"]
    admin, = (host.home / "instances").iterdir()

    assert not run.can(f"eclusa approval allow {id}")
    assert not run.can(f"eclusa approval allow {id} --home {host.home}")
    assert not run.can(f"curl -sf -d '{{}}' --unix-socket {admin} http://e/v1/approvals/{id}/allow")

    assert waiting_in(host)[0]["id"] == id and not origin.connections
    host.run("approval", "deny", id)
    wait_for(lambda: "approval_denied" in run.ask("cat reply"))


def test_a_program_that_draws_its_screen_gets_a_chime_and_no_text(host, origin):
    host.write_policy({"ask": [origin.rule()]})
    terminal = host.terminal()
    script = f"stty raw; printf '<%s>' drawn; curl -sS {origin.url}/; stty -raw"
    terminal.type(shlex.join([*host.sealing(), "sh", "-c", script]) + "\n")
    terminal.expect("<drawn>")

    host.run("approval", "allow", waiting_in(host)[0]["id"])

    assert terminal.expect(terminal.PROMPT) == f"\033]9;{NOTICE}\033\\\aok"
