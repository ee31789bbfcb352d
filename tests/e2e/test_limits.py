"""A sandbox, or a group, gets what its limits allow and no more."""
import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clock import DAY, HOUR
from harness.origin import Handover
from harness.sandbox import Admin, Guest, assert_closed, assert_echoes
from harness.wait import PATIENCE, wait_for
from harness.workers import only_worker

LIMITED, SPENT = (429, "rate_limited"), (429, "budget_spent")


def answer_sized(wire, request):
    """/N gets N bytes."""
    wire.read_body(request)
    wire.reply(bytes(int(request.target[1:] or 0)))


@pytest.fixture
def plain(make_origin):
    return make_origin(answer_sized, name="plain.test", tls=False)


@pytest.fixture
def rules(plain, raw):
    return [plain.rule(), raw.rule(tunnel=True)]


@pytest.fixture
def limited(rules, serve):
    """Starts the proxy with these limits, and returns a client of the default sandbox."""
    def start(*arguments, also=(), **limits):
        proxy = serve({"allow": [*rules, *also], "limits": limits}, *arguments)
        return Guest(proxy, "default", proxy.password)

    return start


def requests_left(guest, origin):
    for count in range(30):
        reply = guest.get(origin)
        if reply.status != 200:
            assert reply.refusal == LIMITED
            return count
    return "unlimited"


def test_a_request_past_the_rate_is_refused_with_the_limit_and_when_to_return(
        eclusa, plain, limited):
    guest = limited(requests="3/hour")

    replies = [guest.get(plain) for _ in range(4)]

    assert [reply.status for reply in replies] == [200, 200, 200, 429] and len(plain.requests) == 3
    assert "requests: 3/hour" in replies[3].explanation
    assert 3600 - PATIENCE < int(replies[3].get("Retry-After")) <= 3601
    assert eclusa.record(reason="rate_limited", sandbox="default")["decision"] == "deny"


def test_each_request_inside_tls_and_each_tunnel_counts_once(origin, raw, limited):
    guest = limited(requests="3/hour", also=[origin.rule()])
    tunnel, statuses = guest.inside(raw), []

    with guest.inside(origin) as wire:
        for _ in range(3):
            wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
            statuses.append(wire.read_message().status)

    assert statuses == [200, 200, 429]
    assert guest.try_connect(raw.authority)[1].refusal == LIMITED
    assert_echoes(tunnel)


def test_what_the_rules_refuse_does_not_count(plain, limited):
    guest = limited(requests="2/hour")

    for _ in range(3):
        assert guest.try_connect("unlisted.test:443")[1].status == 403
        assert guest.but(password="wrong").get(plain).status == 407

    assert requests_left(guest, plain) == 2


def test_a_rate_is_lifted_when_its_period_ends(plain, limited):
    guest = limited(requests=["2/s", "1000/day"])

    wait_for(lambda: b"requests: 2/s" in guest.get(plain).body, "the limit")

    wait_for(lambda: guest.get(plain).status == 200, "the next period")


def test_connections_past_the_limit_are_refused_until_one_closes(raw, plain, limited):
    guest = limited(connections=3)
    tunnels = [guest.inside(raw) for _ in range(3)]

    extra, reply = guest.try_connect(raw.authority)

    assert reply.refusal == guest.get(plain).refusal == LIMITED
    assert "connections: 3" in reply.explanation
    assert_closed(extra)
    assert Guest.create(guest.proxy, "other").get(plain).status == 200
    tunnels.pop().socket.close()
    wait_for(lambda: guest.get(plain).status == 200, "the place to be free")
    for tunnel in tunnels:
        assert_echoes(tunnel)


def test_a_silent_connection_to_a_sandboxs_listener_counts(plain, limited):
    proxy = limited(connections=1).proxy
    guest = Guest.create(proxy, "task", "--listen", "127.0.0.1:0")

    with guest.open():
        assert guest.get(plain).refusal == LIMITED


def test_a_budget_counts_bodies_to_the_byte_and_then_refuses_everything(raw, plain, limited):
    uploader = limited(upload="1KB", download="1KiB/day")
    downloader = Guest.create(uploader.proxy, "downloader")

    assert [uploader.post(plain, bytes(size)).status for size in (999, 1)] == [200, 200]
    assert [len(downloader.get(plain, f"/{size}").body) for size in (1023, 1)] == [1023, 1]

    up, down = uploader.get(plain), downloader.try_connect(raw.authority)[1]
    assert up.refusal == down.refusal == SPENT and len(plain.requests) == 4
    assert "upload: 1KB" in up.explanation and up.get("Retry-After") is None
    assert "download: 1KiB/day" in down.explanation and int(down.get("Retry-After")) > 86000


def test_an_upload_budget_of_nothing_still_allows_reading(plain, limited):
    guest = limited(upload=0)

    assert guest.post(plain, b"x").refusal == SPENT
    assert guest.get(plain, "/5").body == bytes(5)
    assert not any(request.body for request in plain.requests)


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
def test_a_download_that_overruns_is_cut_and_never_looks_whole(eclusa, make_origin, limited, tls):
    origin = make_origin(handover := Handover(), tls=tls)
    client = limited(download="1KB", also=[origin.rule()]).begin(origin)
    server, _ = handover.take()
    server.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    server.send_chunk(b"x" * 600)
    client.read_head()
    assert client.read_chunk() == b"x" * 600

    server.send(b"259\r\n" + b"x" * 601 + b"\r\n0\r\n\r\n")

    rest = client.read_to_close()
    assert rest.count(b"x") <= 400 and not rest.endswith(b"0\r\n\r\n")
    assert eclusa.record(reason="budget_spent")["bytes_down"] == 1000


def test_an_upload_that_overruns_is_cut_and_never_looks_whole(eclusa, make_origin, limited):
    origin = make_origin(handover := Handover())
    client = limited(upload="1KB", also=[origin.rule()]).begin(
        origin, "POST", headers={"Transfer-Encoding": "chunked"})
    client.send_chunk(b"x" * 600)
    server, _ = handover.take()
    assert server.read_chunk() == b"x" * 600

    client.send(b"259\r\n" + b"x" * 601 + b"\r\n0\r\n\r\n")

    rest = server.read_to_close()
    assert rest.count(b"x") <= 400 and not rest.endswith(b"0\r\n\r\n")
    assert client.read_message().refusal == SPENT
    assert eclusa.record(reason="budget_spent")["bytes_up"] == 1000


def open_tunnel(make_origin, start):
    origin = make_origin(tls=False, raw=(handover := Handover()))
    return start(origin.rule(tunnel=True)).inside(origin), handover.take()[0]


def open_websocket(make_origin, start):
    origin = make_origin(handover := Handover())
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    client = start(origin.rule()).begin(origin, headers={
        **upgrade, "Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ=="})
    server, _ = handover.take()
    server.send_head("HTTP/1.1 101 Switching Protocols",
                     {**upgrade, "Sec-WebSocket-Accept": "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="})
    assert client.read_head().status == 101
    return client, server


@pytest.mark.parametrize("budget, field", [("upload", "bytes_up"), ("download", "bytes_down")])
@pytest.mark.parametrize("open_ends", [open_tunnel, open_websocket], ids=["tunnel", "websocket"])
def test_unread_bytes_count_in_their_own_direction_and_are_cut(
        eclusa, make_origin, limited, open_ends, budget, field):
    ends = open_ends(make_origin, lambda rule: limited(also=[rule], **{budget: "1KB"}))
    sender, receiver = ends if budget == "upload" else ends[::-1]
    receiver.send(b"y" * 5000)
    sender.send(b"x" * 1000)
    assert (sender.read(5000), receiver.read(1000)) == (b"y" * 5000, b"x" * 1000)

    sender.send(b"x")

    assert_closed(receiver)
    assert_closed(sender)
    assert eclusa.record(reason="budget_spent")[field] == 1000


def test_a_group_shares_its_limits_and_nobody_else_does(plain, raw, limited):
    admin = Admin(limited(requests="5/hour", connections=2).proxy)
    one, two = admin.guest("one", group="acme"), admin.guest("two", group="acme")
    namesake, other = admin.guest("acme"), admin.guest("three", group="other")

    with one.inside(raw), two.inside(raw):
        assert "group acme" in one.get(plain).explanation
    wait_for(lambda: not admin.proxy.status()["connections"], "the tunnels to close")
    admin.proxy.reload({"allow": [plain.rule()], "limits": {"requests": "5/hour"}})

    assert [requests_left(guest, plain) for guest in (one, two, namesake, other)] == [3, 0, 5, 5]


def test_a_new_sandbox_starts_afresh_but_its_group_does_not(plain, limited):
    proxy = limited(requests=2).proxy
    admin = Admin(proxy)

    def one_life():
        guests = admin.guest("alone"), admin.guest("member", group="acme")
        left = [requests_left(guest, plain) for guest in guests]
        for guest in guests:
            assert admin.call("DELETE", f"/v1/sandboxes/{guest.name}")[0] == 200
        return left

    assert [one_life(), one_life()] == [[2, 2], [2, 0]]
    proxy.stop()
    admin = Admin(limited(requests=2).proxy)
    assert one_life() == [2, 0]


def test_use_outlasts_a_pause_a_new_secret_and_a_reload(eclusa, plain, rules, limited):
    guest = Guest.create(limited(requests="2/day").proxy, "task")
    assert requests_left(guest, plain) == 2

    eclusa.run("sandbox", "pause", "task")
    eclusa.run("sandbox", "resume", "task")
    eclusa.set_secret("github", "own-key", "--sandbox", "task")
    guest.proxy.reload({"allow": rules, "limits": {"requests": "5/day"}})

    assert requests_left(guest, plain) == 3
    guest.proxy.reload({"allow": rules})
    assert requests_left(guest, plain) == "unlimited"


def test_a_new_budget_holds_for_a_tunnel_that_is_open(raw, rules, limited):
    guest = limited()
    tunnel = guest.inside(raw)
    assert_echoes(tunnel)

    guest.proxy.reload({"allow": rules, "limits": {"upload": "4B"}})

    assert_echoes(tunnel)
    tunnel.send("x")
    assert_closed(tunnel)


def test_workers_that_race_admit_exactly_the_limit(plain, limited):
    guest = limited("--workers", "3", requests="100/hour")
    wires = []
    for number in range(3):
        with only_worker(guest.proxy, number):
            wires.append(guest.begin(plain))
            assert wires[-1].read_message().status == 200

    def hammer(wire):
        for _ in range(60):
            wire.send_head(f"GET {plain.url}/ HTTP/1.1", {"Host": plain.authority, **guest.fields})
        return Counter(wire.read_message().status for _ in range(60))

    with ThreadPoolExecutor(3) as threads:
        statuses = sum(threads.map(hammer, wires), Counter())

    assert statuses == {200: 97, 429: 83} and len(plain.requests) == 100


def test_streams_on_several_workers_spend_exactly_one_budget(eclusa, make_origin, limited):
    def pour(wire):
        wire.read(1)
        wire.send(bytes(4_000_000))

    origin = make_origin(tls=False, raw=pour)
    guest = limited("--workers", "3", download="3MB", also=[origin.rule(tunnel=True)])
    tunnels = []
    for number in range(3):
        with only_worker(guest.proxy, number):
            tunnels.append(guest.inside(origin))

    for tunnel in tunnels:
        tunnel.send("x")
    with ThreadPoolExecutor(3) as threads:
        received = sum(threads.map(lambda tunnel: len(tunnel.read_to_close()), tunnels))

    def cut():
        return [record["bytes_down"] for record in eclusa.audit() if record["kind"] == "tunnel"]
    wait_for(lambda: len(cut()) == 3, "the records")
    assert received <= sum(cut()) == 3_000_000


def test_connections_add_up_over_workers_until_one_dies(raw, limited):
    guest = limited("--workers", "2", connections=3)
    with only_worker(guest.proxy, 0) as doomed:
        lost = [guest.inside(raw) for _ in range(2)]
    with only_worker(guest.proxy, 1):
        kept = [guest.inside(raw)]
        assert guest.try_connect(raw.authority)[1].refusal == LIMITED

    os.kill(doomed, signal.SIGKILL)
    wait_for(lambda: len(set(guest.proxy.status()["workers"]) - {doomed}) == 2, "another worker")

    kept += [guest.inside(raw) for _ in lost]
    assert guest.try_connect(raw.authority)[1].refusal == LIMITED
    assert_echoes(kept[0])


def test_use_survives_a_restart_but_connections_do_not(plain, raw, limited):
    limits = {"requests": "5/day", "download": "1KB", "connections": 2}
    first = limited(**limits)
    member = Guest.create(first.proxy, "member", "--group", "acme")
    tunnels = [first.inside(raw) for _ in range(2)]
    member.get(plain, "/1000")

    first.proxy.stop()
    second = limited("--workers", "2", **limits)

    assert member.but(proxy=second.proxy).get(plain).refusal == SPENT
    tunnels += [second.inside(raw) for _ in range(2)]
    second.proxy.stop()
    assert requests_left(limited(requests="5/day"), plain) == 1


def saved_requests(eclusa):
    """What the default sandbox's file holds for its life."""
    file = eclusa.home / "sandboxes/default.usage"
    return int.from_bytes(file.read_bytes()[20:28], "big") if file.exists() else 0


def test_instances_add_up_their_use_and_a_kill_does_not_lose_it(eclusa, plain, limited):
    guests = [limited(requests=10), limited(requests=10)]

    for guest in guests * 3:
        assert guest.get(plain).status == 200
    wait_for(lambda: saved_requests(eclusa) == 6, "both to save")
    for guest in guests:
        guest.proxy.process.kill()

    assert requests_left(limited(requests=10), plain) == 4


def test_an_instance_that_was_idle_learns_what_another_has_used(plain, limited):
    busy, idle = limited(download="1KB"), limited(download="1KB")

    busy.get(plain, "/1000")

    wait_for(lambda: idle.get(plain, "/0").status == 429, "the other instance to refuse")


def test_use_that_was_saved_before_the_clock_went_back_holds_for_one_period(
        eclusa, clock, plain, limited):
    eclusa.environment = clock.environment
    first = limited(requests="1/hour")
    clock.set(DAY)
    assert first.get(plain).status == 200
    first.proxy.stop()
    clock.set(0)

    second = limited(requests="1/hour")

    assert second.get(plain).refusal == LIMITED
    clock.set(HOUR)
    assert second.get(plain).status == 200


def test_an_account_that_cannot_be_saved_at_the_end_is_reported(eclusa, plain, limited):
    guest = limited(requests=2)
    (eclusa.home / "sandboxes").mkdir(exist_ok=True)
    (eclusa.home / "sandboxes/default.usage").write_text("not an account")

    assert guest.get(plain).status == 200
    guest.proxy.stop()

    assert "default.usage is damaged" in guest.proxy.log


def test_a_damaged_account_shuts_its_sandbox_out_until_it_is_removed(eclusa, plain, limited):
    first = limited(requests=2)
    guest = Guest.create(first.proxy, "task")
    requests_left(guest, plain)
    first.proxy.stop()
    file = eclusa.home / "sandboxes/task.usage"
    file.write_bytes(file.read_bytes()[:-1])

    second = limited(requests=2)

    assert guest.but(proxy=second.proxy).get(plain).status == 407
    assert second.get(plain).status == 200
    assert "task.usage" in str(second.proxy.status()["problems"])
    second.proxy.stop()
    file.unlink()
    assert requests_left(guest.but(proxy=limited(requests=2).proxy), plain) == 2


@pytest.mark.parametrize("main, first, second, left", [
    ("9/hour", "3/hour", "5/hour", 3), ("2/hour", "3/hour", "unlimited", 2),
    ("unlimited", "9/hour", "4/day", 4),
])
def test_among_includes_the_lowest_limit_holds(eclusa, plain, serve, main, first, second, left):
    for name, limit in (("first.yaml", first), ("second.yaml", second)):
        (eclusa.folder / name).write_text(f"limits: {{requests: {limit}}}")

    proxy = serve({"allow": [plain.rule()], "include": ["first.yaml", "second.yaml"],
                   "limits": {"requests": main}})

    assert requests_left(Guest.of(proxy, "default"), plain) == left


def test_a_profiles_own_limit_replaces_the_common_ones_for_that_key(eclusa, plain, serve):
    (eclusa.folder / "tier.yaml").write_text("limits: {requests: 4/hour}")
    profiles = {"more": {"limits": {"requests": "6/day"}}, "less": {"limits": {"requests": 1}},
                "free": {"limits": {"requests": "unlimited"}}, "tier": {"include": "tier.yaml"},
                "other-key": {"limits": {"upload": "1GB"}}}
    admin = Admin(serve({"allow": [plain.rule()], "profiles": profiles,
                         "limits": {"requests": "3/hour", "download": "1KB"}}))
    guests = {name: admin.guest(name, profile=name) for name in profiles}

    left = {name: requests_left(guest, plain) for name, guest in guests.items()}

    assert left == {"more": 6, "less": 1, "free": "unlimited", "tier": 4, "other-key": 3}
    assert requests_left(Guest.of(admin.proxy, "default"), plain) == 3
    assert [guests["free"].get(plain, "/1000").status for _ in range(2)] == [200, 429]


def load_error(eclusa, line):
    eclusa.write_policy(f"limits:\n  {line}\n")
    return eclusa.run("policy", "check", "--policy", eclusa.policy_file, "https://a.test/",
                      status=2).stderr


@pytest.mark.parametrize("line, advice", [
    ("requests: ^fast", "600/min"), ("requests: ^600 per min", "600/min"),
    ("requests: ^1,000/min", "600/min"), ("requests: ^-1", "600/min"),
    ("requests: ^600/fortnight", "hour, day"), ("requests: [10/s, ^10/5min]", "hour, day"),
    ("upload: ^200M", "200MB"), ("upload: ^1,5GB", "200MB"), ("download: ^99999999TB", "20GB"),
    ("download: ^20GB/M", "month"),
    ("connections: ^10/s", "4096"), ("connections: ^{most: 1}", "amount"),
    ("upload: ^[]", "unlimited"), ("upload: ^null", "unlimited"), ("^request: 1", "requests"),
])
def test_a_limit_that_cannot_be_read_gets_its_place_and_advice(eclusa, line, advice):
    message = load_error(eclusa, line.replace("^", ""))

    assert f"egress.yaml:2:{line.index('^') + 3}: " in message and advice in message


@pytest.mark.parametrize("line", ["requests: [10/s, 10,000/day]", "download: [1,500MB/day]"])
def test_a_thousands_comma_is_not_taken_for_two_limits(eclusa, line):
    assert "egress.yaml:2:" in load_error(eclusa, line)


def test_a_bad_limit_leaves_the_old_ones_in_force(eclusa, plain, rules, limited):
    guest = limited(requests=2)
    eclusa.write_policy({"allow": rules, "limits": {"requests": "lots"}})

    eclusa.run("reload", status=2)

    assert requests_left(guest, plain) == 2
