"""Each sandbox has an identity, which the `sandbox` commands make, pause and take away."""
import datetime
import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from harness.clock import HOUR
from harness.origin import Handover
from harness.sandbox import Guest, assert_closed, assert_echoes, listing, sandbox_files, states
from harness.wait import PATIENCE, wait_for
from harness.wire import is_listening

PAUSED, UNIDENTIFIED = (403, "sandbox_paused"), (407, "unidentified")


@pytest.fixture
def plain(make_origin):
    return make_origin(name="plain.test", tls=False)


@pytest.fixture
def proxy(origin, plain, raw, serve):
    return serve([origin.rule(secret="acme", optional=True), plain.rule(), raw.rule(tunnel=True)])


@pytest.fixture
def who(eclusa, plain):
    """The sandbox that a guest's request is recorded for, or None if it gets 407."""
    def ask(guest):
        path = f"/{len(plain.requests)}"
        reply = guest.get(plain, path)
        if reply.status != 200:
            assert reply.refusal == UNIDENTIFIED
            return None
        return eclusa.record(path=path, status=200)["sandbox"]

    return ask


def moment(text):
    return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))


def key_sent(guest, origin):
    assert guest.get(origin).status == 200
    return origin.requests[-1].get("Authorization")


def test_a_new_home_has_only_the_default_sandbox(eclusa):
    assert eclusa.json("sandbox", "ls") == [
        {"name": "default", "state": "active", "profile": "default", "sources": [],
         "require_both": False, "secrets": []}]


def test_ls_shows_what_a_sandbox_was_created_with_but_not_its_password(eclusa):
    created = eclusa.json("sandbox", "create", "task-7", "--profile", "release", "--ttl", "30m",
                          "--group", "acme", "--listen", "127.0.0.1:4100", "--require-both",
                          "--source", "127.0.1.0/24", "--source", "fd00::/64")

    shown, table = listing(eclusa)["task-7"], eclusa.run("sandbox", "ls").stdout

    password, variables = created.pop("password"), created.pop("env")
    assert shown == created and variables == eclusa.json("env", "task-7")
    assert variables["https_proxy"] == f"http://task-7:{password}@127.0.0.1:4100"
    assert moment(shown.pop("expires")) - moment(shown.pop("created")) == datetime.timedelta(
        minutes=30)
    assert shown == {
        "name": "task-7", "state": "active", "profile": "release", "group": "acme", "secrets": [],
        "listen": "127.0.0.1:4100", "sources": ["127.0.1.0/24", "fd00::/64"], "require_both": True}
    row = table.splitlines()[2]
    assert row.split()[:4] == ["task-7", "active", "release", "acme"]
    assert "127.0.0.1:4100" in row and "127.0.1.0/24" in row and password not in table


def test_curl_needs_only_the_sandboxs_environment(eclusa, origin, proxy):
    eclusa.run("sandbox", "create", "task")

    result = proxy.tool("curl", "-sSf", origin.url, env=eclusa.json("env", "task"))

    assert result.stdout == "ok" and eclusa.record(method="GET")["sandbox"] == "task"


def test_a_password_is_good_for_its_own_sandbox_alone(proxy, who):
    one, two = Guest.create(proxy, "one"), Guest.create(proxy, "two")

    assert (who(one), who(two)) == ("one", "two")
    for password in (two.password, proxy.password, one.password[:-1], "", None):
        assert who(one.but(password=password)) is None
    assert who(one.but(name="default")) is None


@pytest.mark.parametrize("address", [
    "127.0.0.1:0", "unix:own.sock", pytest.param("[::1]:0", marks=pytest.mark.isolated)])
def test_its_own_listener_is_enough_to_recognise_a_sandbox(proxy, who, address):
    guest, other = Guest.create(proxy, "task", "--listen", address), Guest.create(proxy, "other")

    assert (who(guest.but(password=None)), who(guest)) == ("task", "task")
    assert who(guest.but(listener=None)) == "task"
    assert who(guest.but(password="wrong")) is None
    assert who(other.but(listener=guest.listener)) is None


def test_the_narrowest_source_recognises_a_sandbox(eclusa, proxy, who):
    Guest.create(proxy, "narrow", "--source", "127.1.1.7", "--source", "127.2.0.0/24")
    Guest.create(proxy, "wide", "--source", "127.1.0.0/16")

    seen = [who(Guest(proxy, source=source))
            for source in ("127.1.1.7", "127.2.0.255", "127.1.1.8", "127.2.1.0")]

    assert seen == ["narrow", "narrow", "wide", None]
    eclusa.run("sandbox", "rm", "narrow")
    assert who(Guest(proxy, source="127.2.0.255")) is None


def test_a_source_that_is_given_twice_goes_with_its_sandbox(eclusa, proxy, who):
    Guest.create(proxy, "task", "--source", "127.1.0.1", "--source", "127.1.0.1/32")
    assert who(Guest(proxy, source="127.1.0.1")) == "task"

    eclusa.run("sandbox", "rm", "task")

    assert who(Guest(proxy, source="127.1.0.1")) is None
    assert proxy.status()["worker_restarts"] == 0


def test_signs_that_disagree_are_nobodys(proxy, who):
    one = Guest.create(proxy, "one", "--listen", "127.0.0.1:0")
    two = Guest.create(proxy, "two", "--source", "127.1.0.2")

    assert who(two.but(source="127.1.0.2")) == "two"
    assert who(one.but(listener=None, source="127.1.0.2")) is None
    for guest in (one, two, Guest(proxy)):
        assert who(guest.but(listener=one.listener, source="127.1.0.2")) is None


def test_a_sandbox_can_require_both_its_source_and_its_password(proxy, who):
    guest = Guest.create(proxy, "task", "--source", "127.1.0.1", "--require-both")

    assert who(guest.but(source="127.1.0.1")) == "task"
    assert who(guest.but(source="127.1.0.2")) is None
    assert who(Guest(proxy, source="127.1.0.1")) is None


def test_anonymous_does_not_make_a_known_source_the_default_sandbox(eclusa, plain, serve, who):
    proxy = serve([plain.rule()], "--anonymous")
    Guest.create(proxy, "task", "--source", "127.1.0.1")
    Guest.create(proxy, "strict", "--source", "127.1.0.2", "--require-both")

    seen = [who(Guest(proxy, source=f"127.1.0.{last}")) for last in (1, 2, 3)]

    assert seen == ["task", None, "default"]
    eclusa.run("sandbox", "pause", "task")
    assert Guest(proxy, source="127.1.0.1").get(plain).refusal == PAUSED


def test_each_request_on_a_plain_connection_is_its_own_sandboxs(eclusa, plain, proxy):
    one, two = Guest.create(proxy, "one"), Guest.create(proxy, "two")

    with proxy.open() as wire:
        for guest in (one, two):
            wire.send_head(f"GET {plain.url}/{guest.name} HTTP/1.1",
                           {"Host": plain.authority, **guest.fields})
            assert wire.read_message().status == 200

    assert [eclusa.record(path=f"/{name}")["sandbox"] for name in ("one", "two")] == ["one", "two"]
    assert len(plain.connections) == 2


def test_no_rule_opens_a_sandboxs_listener_to_another(plain, serve):
    proxy = serve([{"hosts": ["127.0.0.1:*"], "tunnel": True}])
    owner = Guest.create(proxy, "owner", "--listen", "127.0.0.1:0")
    other = Guest.create(proxy, "other")

    assert other.try_connect(f"127.0.0.1:{plain.port}")[1].status == 200
    assert other.try_connect(owner.listener)[1].status == 403


def test_a_profile_adds_its_rules_for_its_sandboxes_alone(eclusa, origin, plain, serve):
    proxy = serve({"allow": [origin.rule()], "profiles": {"release": {"allow": [plain.rule()]}}})
    release = Guest.create(proxy, "release-1", "--profile", "release")
    usual = Guest.create(proxy, "usual")

    assert (release.get(origin).status, release.get(plain).status) == (200, 200)
    assert (usual.get(origin).status, usual.get(plain).refusal) == (200, (403, "not_allowed"))
    assert eclusa.record(sandbox="release-1", host="plain.test")["profile"] == "release"


def test_a_sandbox_is_refused_everything_while_its_profile_is_gone(plain, raw, serve):
    common = {"allow": [plain.rule(), raw.rule(tunnel=True)]}
    proxy = serve({**common, "profiles": {"release": {}}})
    guest = Guest.create(proxy, "task", "--profile", "release")
    tunnel = guest.inside(raw)

    proxy.reload(common)

    assert_closed(tunnel)
    reply = guest.get(plain)
    assert reply.refusal == (403, "not_allowed") and "release" in reply.explanation
    proxy.reload({**common, "profiles": {"earlier": {"deny": "plain.test"}, "release": {}}})
    assert guest.get(plain).status == 200


def test_a_profile_that_no_server_has_creates_nothing(eclusa, proxy):
    result = eclusa.run("sandbox", "create", "task", "--profile", "relaese",
                        "--source", "127.1.0.1", status=2)

    assert "relaese" in result.stderr
    assert not sandbox_files(eclusa) and proxy.status()["sandboxes"] == 1


def test_with_no_server_an_unknown_profile_is_a_warning(eclusa):
    result = eclusa.run("sandbox", "create", "task", "--profile", "relaese")

    assert "warning" in result.stderr and "relaese" in result.stderr


def test_sandboxes_survive_a_kill(eclusa, origin, plain, proxy, serve, who):
    eclusa.set_secret("acme", "shared-key", "--host", "api.test")
    guest = Guest.create(proxy, "task", "--listen", "127.0.0.1:0", "--source", "127.1.0.1")
    paused, removed = Guest.create(proxy, "paused"), Guest.create(proxy, "removed")
    eclusa.set_secret("acme", "own-key", "--sandbox", "task")
    eclusa.run("sandbox", "pause", "paused")
    eclusa.run("sandbox", "rm", "removed")
    before = listing(eclusa)

    proxy.process.kill()
    wait_for(lambda: not is_listening(guest.listener), "the listener to close")
    again = serve(None, "--policy", eclusa.policy_file)

    assert listing(eclusa) == before
    assert [who(Guest(again, listener=guest.listener)), who(Guest(again, source="127.1.0.1")),
            who(guest.but(proxy=again, listener=None))] == ["task"] * 3
    assert key_sent(guest, origin) == "Bearer own-key"
    assert paused.but(proxy=again).get(plain).refusal == PAUSED
    assert who(removed.but(proxy=again)) is None


def test_a_new_worker_knows_the_sandboxes_as_they_are_now(eclusa, plain, proxy, who):
    guest = Guest.create(proxy, "task", "--listen", "127.0.0.1:0")
    paused = Guest.create(proxy, "paused")
    eclusa.run("sandbox", "pause", "paused")
    dead, = proxy.status()["workers"]

    os.kill(dead, signal.SIGKILL)
    wait_for(lambda: proxy.status()["workers"] not in ([], [dead]), "another worker")

    assert who(guest.but(password=None)) == "task"
    assert paused.get(plain).refusal == PAUSED


@pytest.mark.parametrize("ending, refusal, action", [
    ("pause", PAUSED, "sandbox_pause"), ("rm", UNIDENTIFIED, "sandbox_rm"),
    ("expiry", UNIDENTIFIED, "sandbox_expire"),
])
def test_pause_removal_and_expiry_close_every_connection_of_that_sandbox(
        eclusa, clock, make_origin, origin, plain, raw, serve, ending, refusal, action):
    slow = make_origin(handover := Handover(), name="slow.test")
    proxy = serve([origin.rule(), plain.rule(), slow.rule(), raw.rule(tunnel=True)],
                  "--workers", "2", env=clock.environment)
    bystander = Guest.create(proxy, "bystander").inside(raw)
    guest = Guest.create(proxy, "task", "--ttl", "1h")
    tunnel, idle, kept_alive = guest.inside(raw), guest.inside(origin), guest.begin(plain)
    kept_alive.read_message()
    before_hello = guest.try_connect(origin.authority)[0]
    stream, (sender, _) = guest.begin(slow), handover.take()
    sender.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    stream.read_head()
    waiting, (silent, _) = guest.begin(slow), handover.take()

    if ending == "expiry":
        clock.set(2 * HOUR)
    else:
        eclusa.run("sandbox", ending, "task")

    for wire in (tunnel, idle, kept_alive, before_hello, stream):
        assert_closed(wire)
    assert waiting.read_message().refusal == refusal
    assert sender.read_to_close() == silent.read_to_close() == waiting.read_to_close() == b""
    assert guest.get(plain).refusal == refusal
    assert_echoes(bystander)
    assert eclusa.record(kind="tunnel", sandbox="task")["reason"] == refusal[1]
    assert eclusa.record(kind="admin", action=action)["sandbox"] == "task"


def test_pause_closes_a_connection_that_has_sent_nothing(eclusa, proxy):
    wire = Guest.create(proxy, "task", "--listen", "127.0.0.1:0").open()
    wait_for(lambda: proxy.status()["connections"] == 1, "the connection")

    eclusa.run("sandbox", "pause", "task")

    assert_closed(wire)


def socket_state(local_port, remote_port):
    """Bytes that the kernel holds to send and to be read, and whether a process has it open."""
    for line in Path("/proc/net/tcp").read_text().splitlines():
        _, local, remote, _, queues, *more = line.split()
        if local.endswith(f":{local_port:04X}") and remote.endswith(f":{remote_port:04X}"):
            return *(int(queue, 16) for queue in queues.split(":")), more[4] != "0"
    return 0, 0, False


@pytest.mark.parametrize("ending", ["pause", "rm"])
def test_pause_and_removal_cut_an_origin_that_has_yet_to_take_the_last_bytes(
        eclusa, make_origin, serve, ending):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    origin.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    origin.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)  # for a small queue
    proxy = serve([origin.rule(tunnel=True)])
    client, (server, _) = Guest.create(proxy, "task").inside(origin), handover.take()
    inner = client.socket.getpeername()[1], client.socket.getsockname()[1]
    outer = server.socket.getpeername()[1], origin.port
    server.socket.shutdown(socket.SHUT_WR)
    client.read_to_end()

    # Until the proxy itself holds some bytes, but not so many that it stops reading.
    for sent in range(8192, 8 << 20, 8192):
        client.send(b"x" * 8192)
        wait_for(lambda: not socket_state(*inner)[1], "the proxy to read")
        if sent - socket_state(*outer)[0] > 32768:
            break
    client.socket.close()
    wait_for(lambda: not proxy.status()["connections"], "the client to have left")
    assert socket_state(*outer)[2]

    eclusa.run("sandbox", ending, "task")

    wait_for(lambda: not socket_state(*outer)[2], "the origin's connection to close")
    assert len(server.read_to_close()) < sent


def test_pause_holds_before_the_command_returns_and_resume_undoes_it(eclusa, dns, plain, proxy):
    guest = Guest.create(proxy, "task")

    eclusa.run("sandbox", "pause", "task", "default")
    reply = guest.get(plain)

    assert reply.refusal == proxy.get(plain.url).refusal == PAUSED and not dns.queries
    assert "eclusa sandbox resume task" in reply.explanation
    assert states(eclusa) == {"default": "paused", "task": "paused"}
    eclusa.run("sandbox", "resume", "task", "default")
    assert guest.get(plain).status == proxy.get(plain.url).status == 200


def test_a_wrong_name_does_not_keep_the_others_from_being_paused(eclusa):
    eclusa.run("sandbox", "create", "task")

    result = eclusa.run("sandbox", "pause", "nobody", "../x", "task", status=2)

    assert "nobody" in result.stderr and states(eclusa)["task"] == "paused"


@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:own.sock"])
def test_removal_frees_the_name_and_the_signs_but_not_the_password(eclusa, proxy, who, address):
    old = Guest.create(proxy, "task", "--listen", address, "--source", "127.1.0.1")
    assert who(old) == "task"

    eclusa.run("sandbox", "rm", "task")

    assert not is_listening(old.listener) and not sandbox_files(eclusa)
    Guest.create(proxy, "heir", "--listen", old.listener, "--source", "127.1.0.1")
    new = Guest.create(proxy, "task")
    assert who(old.but(password=None)) == who(Guest(proxy, source="127.1.0.1")) == "heir"
    assert (who(new), who(old.but(listener=None))) == ("task", None)


def test_a_sandbox_that_expires_while_no_server_runs_is_gone(eclusa, plain, serve, who):
    password = eclusa.json("sandbox", "create", "task", "--ttl", "200ms")["password"]
    wait_for(lambda: "task" not in listing(eclusa), "the expiry")

    eclusa.run("env", "task", status=2)
    eclusa.run("sandbox", "resume", "task", status=2)
    assert who(Guest(serve([plain.rule()]), "task", password)) is None
    wait_for(lambda: not sandbox_files(eclusa), "its file to go")


def test_pause_all_holds_every_sandbox_and_later_ones_across_a_restart(
        eclusa, plain, raw, proxy, serve):
    guests = [Guest.of(proxy, "default"), Guest.create(proxy, "early")]
    tunnels = [guest.inside(raw) for guest in guests]

    eclusa.run("sandbox", "pause", "--all")

    for tunnel in tunnels:
        assert_closed(tunnel)
    guests.append(Guest.create(proxy, "late"))
    assert {guest.get(plain).refusal for guest in guests} == {PAUSED}
    assert set(states(eclusa).values()) == {"paused"}
    assert "pause --all" in str(proxy.status()["warnings"])
    assert eclusa.record(action="sandbox_pause_all")

    proxy.stop()
    again = serve([plain.rule()])
    guests = [guest.but(proxy=again) for guest in guests]
    assert {guest.get(plain).refusal for guest in guests} == {PAUSED}
    eclusa.run("sandbox", "resume", "--all")
    assert {guest.get(plain).status for guest in guests} == {200}


def test_one_sandbox_can_be_let_out_of_pause_all_until_the_next(eclusa, plain, proxy):
    guest = Guest.create(proxy, "task")
    eclusa.run("sandbox", "pause", "--all")

    eclusa.run("sandbox", "resume", "task")

    assert (guest.get(plain).status, proxy.get(plain.url).refusal) == (200, PAUSED)
    eclusa.run("sandbox", "pause", "--all")
    assert guest.get(plain).refusal == PAUSED


def test_resume_all_leaves_one_that_was_paused_by_name(eclusa, plain, proxy):
    guest = Guest.create(proxy, "suspect")
    eclusa.run("sandbox", "pause", "suspect")
    eclusa.run("sandbox", "pause", "--all")

    result = eclusa.run("sandbox", "resume", "--all")

    assert (guest.get(plain).refusal, proxy.get(plain.url).status) == (PAUSED, 200)
    assert "suspect" in result.stderr


@pytest.mark.isolated
def test_pause_all_works_on_a_full_disk(eclusa, plain, serve, small_disk):
    proxy = serve([plain.rule()])
    (small_disk.folder / "sandboxes").mkdir(0o700)
    (eclusa.home / "sandboxes").symlink_to(small_disk.folder / "sandboxes")
    guest = Guest.create(proxy, "task")
    small_disk.fill()

    assert "No space" in eclusa.run("sandbox", "create", "late", status=2).stderr
    eclusa.run("sandbox", "pause", "--all")

    assert guest.get(plain).refusal == PAUSED
    assert sandbox_files(eclusa) == ["paused", "task.sandbox"]


def test_a_sandboxs_own_secret_wins_for_it_alone_until_it_is_removed(eclusa, origin, proxy):
    eclusa.set_secret("acme", "shared-key", "--host", "api.test")
    guest, other = Guest.create(proxy, "task"), Guest.create(proxy, "other")

    eclusa.set_secret("acme", "own-key", "--sandbox", "task")

    assert key_sent(guest, origin) == "Bearer own-key"
    assert key_sent(other, origin) == "Bearer shared-key"
    assert [each["secrets"] for each in listing(eclusa).values()] == [[], [], ["acme"]]
    eclusa.run("secret", "rm", "acme", "--sandbox", "task")
    assert key_sent(guest, origin) == "Bearer shared-key"


def test_another_sandboxs_placeholder_does_not_fetch_its_secret(eclusa, origin, proxy):
    guest, other = Guest.create(proxy, "task"), Guest.create(proxy, "other")
    eclusa.set_secret("acme", "own-key", "--sandbox", "task", "--host", "api.test", "--env", "ACME")
    header = {"Authorization": f"token {eclusa.json('env', 'task')['ACME']}"}

    guest.get(origin, headers=header)
    other.get(origin, headers=header)

    assert [request.get("Authorization") for request in origin.requests] == [
        "token own-key", header["Authorization"]]
    assert "ACME" not in eclusa.json("env", "other") and eclusa.json("secret", "ls") == []


def test_an_own_secret_is_sealed_on_disk_and_goes_with_its_sandbox(eclusa, origin, proxy):
    guest = Guest.create(proxy, "task")
    eclusa.set_secret("acme", "own-key-1234", "--sandbox", "task", "--host", "api.test")
    file = eclusa.home / "sandboxes/task.sandbox"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    for path in filter(lambda path: path.is_file(), eclusa.home.rglob("*")):
        assert not any(text in path.read_bytes()
                       for text in (b"own-key-1234", guest.password.encode())), path

    eclusa.run("sandbox", "rm", "task")

    assert not sandbox_files(eclusa)
    assert key_sent(Guest.create(proxy, "task"), origin) is None
    assert eclusa.json("secret", "ls", "--sandbox", "task") == []


def test_removing_an_own_secret_cuts_only_the_streams_that_carried_it(eclusa, make_origin, serve):
    slow = make_origin(handover := Handover())
    eclusa.set_secret("acme", "shared-key", "--host", "api.test")
    proxy = serve([slow.rule(secret="acme")])
    guests = [Guest.create(proxy, "task"), Guest.create(proxy, "other")]
    eclusa.set_secret("acme", "own-key", "--sandbox", "task")
    streams = [(guest.begin(slow), handover.take()[0]) for guest in guests]
    for client, server in streams:
        server.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
        client.read_head()

    eclusa.run("secret", "rm", "acme", "--sandbox", "task")

    assert_closed(streams[0][0])
    client, server = streams[1]
    server.send_chunk(b"more")
    assert client.read_chunk() == b"more"


def test_every_instance_takes_each_change_before_the_command_returns(eclusa, plain, serve):
    first, second = serve([plain.rule()]), serve([plain.rule()])
    guest = Guest.create(first, "task")

    def statuses():
        return [guest.but(proxy=each).get(plain).status for each in (first, second)]

    assert statuses() == [200, 200]
    for words, status in [("pause task", 403), ("resume task", 200), ("pause --all", 403),
                          ("resume --all", 200), ("rm task", 407)]:
        result = eclusa.run("sandbox", *words.split())
        assert statuses() == [status, status], words
        assert all(str(each.process.pid) in result.stderr for each in (first, second))


@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:own.sock"])
def test_another_instance_takes_a_listener_over(plain, serve, who, address):
    first = serve([plain.rule()])
    guest = Guest.create(first, "task", "--listen", address)
    second = serve([plain.rule()])
    assert who(guest) == "task" and not second.status()["problems"]

    first.stop()

    wait_for(lambda: is_listening(guest.listener), "the listener")
    assert who(guest.but(password=None)) == "task"


def test_of_commands_that_race_for_one_name_exactly_one_wins(eclusa, proxy):
    racers = [eclusa.start("sandbox", "create", "task", stderr=subprocess.DEVNULL)
              for _ in range(6)]

    assert sorted(racer.wait(PATIENCE) for racer in racers) == [0, 2, 2, 2, 2, 2]
    assert proxy.status()["sandboxes"] == 2


@pytest.mark.parametrize("damage", [
    lambda own, other: b"", lambda own, other: own[:-1], lambda own, other: other,
    lambda own, other: own[:40] + bytes([own[40] ^ 1]) + own[41:],
], ids=["empty", "short", "another's", "one bit"])
def test_a_damaged_sandbox_is_reported_and_shut_out_and_can_be_removed(
        eclusa, plain, serve, who, damage):
    passwords = {name: eclusa.json("sandbox", "create", name)["password"]
                 for name in ("broken", "sound")}
    file = eclusa.home / "sandboxes/broken.sandbox"
    damaged = damage(file.read_bytes(), file.with_stem("sound").read_bytes())
    file.write_bytes(damaged)

    proxy = serve([plain.rule()])

    assert who(Guest(proxy, "sound", passwords["sound"])) == "sound"
    assert [who(Guest(proxy, "broken", each)) for each in passwords.values()] == [None, None]
    assert states(eclusa) == {"broken": "damaged", "default": "active", "sound": "active"}
    assert "broken.sandbox" in str(proxy.status()["problems"])
    for command in ("create", "resume"):
        assert "broken.sandbox" in eclusa.run("sandbox", command, "broken", status=2).stderr
    assert file.read_bytes() == damaged
    eclusa.run("sandbox", "rm", "broken")
    assert not proxy.status()["problems"] and "broken" not in states(eclusa)


def test_what_a_crash_leaves_in_the_registry_does_no_harm(eclusa, plain, serve, who):
    eclusa.run("sandbox", "create", "lost", "--source", "127.1.0.1")
    file = eclusa.home / "sandboxes/lost.sandbox"
    file.rename(file.with_name("lost.sandbox.eclusa-new"))

    proxy = serve([plain.rule()])

    assert list(listing(eclusa)) == ["default"] and not proxy.status()["problems"]
    Guest.create(proxy, "heir", "--source", "127.1.0.1")
    assert who(Guest(proxy, source="127.1.0.1")) == "heir"
    assert who(Guest.create(proxy, "lost")) == "lost"


def test_a_pause_mark_that_cannot_be_read_still_pauses(eclusa, plain, serve):
    eclusa.run("sandbox", "pause", "--all")
    mark = eclusa.home / "sandboxes/paused"
    mark.unlink()
    mark.write_text("copied by a tool that keeps no links")

    proxy = serve([plain.rule()])

    assert proxy.get(plain.url).refusal == PAUSED
    eclusa.run("sandbox", "resume", "--all")
    assert proxy.get(plain.url).status == 200


@pytest.mark.parametrize("options, hint", [
    (["taken"], "exists already"), (["default"], "exists already"),
    (["task", "--source", "127.1.0.2", "--source", "127.1.0.1/32"], "sandbox taken"),
    (["task", "--source", "::ffff:127.1.0.1"], "sandbox taken"),
    (["task", "--listen", "127.0.0.1:4100"], "sandbox taken"),
])
def test_a_name_or_a_sign_belongs_to_one_sandbox(eclusa, options, hint):
    eclusa.run("sandbox", "create", "taken", "--source", "127.1.0.1", "--listen", "127.0.0.1:4100")
    before = listing(eclusa), sandbox_files(eclusa)

    assert hint in eclusa.run("sandbox", "create", *options, status=2).stderr
    assert (listing(eclusa), sandbox_files(eclusa)) == before


def test_a_listener_that_cannot_be_opened_creates_nothing(eclusa, proxy, who):
    precious = eclusa.folder / "notes.txt"
    precious.write_text("keep me")

    with socket.create_server(("127.0.0.1", 0)) as busy:
        for address in ("%s:%d" % busy.getsockname(), proxy.listeners[0], "unix:notes.txt",
                        "unix:no/such/folder.sock"):
            result = eclusa.run("sandbox", "create", "task", "--listen", address, status=2)
            assert address.removeprefix("unix:") in result.stderr and not sandbox_files(eclusa)

    assert precious.read_text() == "keep me" and who(Guest.of(proxy, "default")) == "default"


@pytest.mark.parametrize("words, hint", [
    (["create"], "NAME"), (["create", ""], "empty"), (["create", "../up"], "name"),
    (["create", "a:b"], "name"), (["create", "é"], "name"), (["create", "x" * 300], "name"),
    (["create", "a", "--group", "../up"], "group"), (["create", "a", "--profile", ""], "profile"),
    (["create", "a", "--ttl", "0"], "--ttl"), (["create", "a", "--ttl", "soon"], "--ttl"),
    (["create", "a", "--source", "127.1.0.1/8"], "127.0.0.0/8"),
    (["create", "a", "--source", "guest.test"], "guest.test"),
    (["create", "a", *(f"--source=127.1.0.{last}" for last in range(9))], "at most 8"),
    (["create", "a", "--require-both"], "source"),
    (["create", "a", "--listen", "127.0.0.1:70000"], "70000"),
    (["create", "a", "--listen", "unix:"], "unix:"),
    (["create", "a", "--listen", "unix:/" + "x" * 200], "long"),
    (["pause"], "--all"), (["pause", "default", "--all"], "--all"), (["resume"], "--all"),
    (["pause", "nobody"], "sandbox ls"), (["rm", "nobody"], "sandbox ls"),
    (["rm", "default"], "pause it"), (["rm", "../secrets"], "name"),
], ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "")
def test_bad_arguments_are_explained_and_change_nothing(eclusa, words, hint):
    result = eclusa.run("sandbox", *words, status=2)

    assert hint in result.stderr and not result.stdout and not sandbox_files(eclusa)


def test_a_secret_for_an_unknown_sandbox_is_not_stored_anywhere(eclusa):
    result = eclusa.run("secret", "set", "github", "--sandbox", "nobody", input="key", status=2)

    assert "nobody" in result.stderr
    assert eclusa.json("secret", "ls") == [] and not sandbox_files(eclusa)
