"""Running the proxy: starting, reloading, watching, stopping, and recovering."""
import contextlib
import datetime
import json
import os
import signal
import socket
import stat
import subprocess

import pytest

from harness.origin import Handover
from harness.processes import Family
from harness.program import Server, with_descriptors
from harness.sandbox import assert_closed, echo
from harness.wait import PATIENCE, wait_for
from harness.wire import get, is_listening
from harness.workers import only_worker

LISTEN = ("--listen", "127.0.0.1:0")


@pytest.fixture
def stream_origin(make_origin):
    return make_origin(Handover(), name="stream.test")


def open_stream(proxy, origin, path="/"):
    """The client's and the origin's ends of a reply that has begun."""
    wire = proxy.inside(origin)
    wire.send_head(f"GET {path} HTTP/1.1", {"Host": origin.authority})
    source, _ = origin.handler.take()
    source.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    origin.connections.append(source)  # or dropping it would cut the reply
    assert wire.read_head().status == 200
    return wire, source


def assert_flows(sender, receiver):
    sender.send_chunk(b"more")
    assert receiver.read_chunk() == b"more"


def admin_sockets(eclusa):
    return list((eclusa.home / "instances").iterdir())


def test_an_edited_policy_has_no_effect_until_reload(eclusa, origin, serve):
    proxy = serve([])
    eclusa.write_policy({"allow": [origin.rule()]})
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    assert proxy.get(origin.url).status == 403

    result = eclusa.run("reload")

    assert proxy.get(origin.url).status == 200
    assert proxy.get("https://unlisted.test/").status == 403
    assert f"instance {proxy.process.pid} took it" in result.stderr


def test_sighup_reloads_the_policy_and_its_includes(eclusa, origin, serve):
    included = eclusa.folder / "team.yaml"
    included.write_text("allow: []")
    proxy = serve({"include": "team.yaml"})
    included.write_text(json.dumps({"allow": [origin.rule()]}))

    proxy.process.send_signal(signal.SIGHUP)

    wait_for(lambda: proxy.get(origin.url).status == 200, "the new policy")


def test_a_reload_brings_the_secret_that_a_new_rule_names(eclusa, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([origin.rule()])
    assert proxy.status()["secrets"] == []

    proxy.reload({"allow": [origin.rule(secret="acme")]})
    proxy.get(origin.url)

    assert origin.requests[0].get("Authorization") == "Bearer real-key"


@pytest.mark.parametrize("text, cause", [
    ('allow: ["**", {hosts: [api.te', "egress.yaml:"), ("\nalow: ['**']", "egress.yaml:2:1"),
    ("include: gone.yaml", "gone.yaml"), (None, "egress.yaml"),
], ids=["truncated", "misspelt", "missing include", "removed"])
def test_a_bad_file_leaves_the_old_policy_in_force(eclusa, origin, serve, text, cause):
    proxy = serve([origin.rule()])
    before = proxy.status()["policy"]
    eclusa.policy_file.unlink()
    if text:
        eclusa.write_policy(text)

    result = eclusa.run("reload", status=2)

    assert cause in result.stderr and cause in eclusa.record(action="reload")["error"]
    assert proxy.status()["policy"] == before
    assert (proxy.get(origin.url).status, proxy.get("https://unlisted.test/").status) == (200, 403)
    proxy.reload({"allow": []})
    assert proxy.get(origin.url).status == 403


def test_reload_reaches_every_instance_even_if_one_fails(eclusa, origin, serve):
    doomed = eclusa.folder / "doomed.yaml"
    doomed.write_text("allow: []")
    failing, taking = serve(None, "--policy", doomed), serve([])
    doomed.unlink()
    eclusa.write_policy({"allow": [origin.rule()]})

    result = eclusa.run("reload", status=2)

    assert f"instance {failing.process.pid} did not take it" in result.stderr
    assert taking.get(origin.url).status == 200


def test_a_home_that_loses_its_policy_does_not_fall_back_on_the_built_in_one(eclusa, serve):
    proxy = serve(None)
    assert proxy.status()["policy"]["source"].startswith("balanced")
    own = eclusa.home / "policy.yaml"
    own.write_text("allow: []")
    eclusa.run("reload")

    own.unlink()
    eclusa.run("reload", status=2)

    assert proxy.status()["policy"]["source"] == str(own)


def test_each_request_on_an_old_connection_is_judged_by_the_current_policy(origin, serve):
    proxy = serve([origin.rule()])

    with proxy.inside(origin) as wire:
        assert get(wire, origin.authority).status == 200
        for rules, code in [([origin.rule(methods=["POST"])], "method_not_allowed"),
                            ([origin.authority], "private_address"), ([], "not_allowed")]:
            proxy.reload({"allow": rules})
            assert get(wire, origin.authority).refusal == (403, code)
        proxy.reload({"allow": [origin.rule()]})
        assert get(wire, origin.authority).status == 200

    assert len(origin.requests) == 2


@pytest.mark.parametrize("instead", [
    pytest.param(lambda origin: [], id="gone"),
    pytest.param(lambda origin: [origin.rule()], id="inspected"),
    pytest.param(lambda origin: [origin.rule(tunnel=True, addresses=["127.0.0.2"])], id="moved"),
])
def test_a_change_closes_only_the_tunnels_that_it_no_longer_allows(
        eclusa, make_origin, raw, serve, instead):
    other = make_origin(name="kept.test", tls=False, raw=echo)
    proxy = serve([raw.rule(tunnel=True), other.rule(tunnel=True)])
    doomed, kept = proxy.inside(raw), proxy.inside(other)
    assert_flows(doomed, doomed)

    proxy.reload({"allow": [*instead(raw), other.rule(tunnel=True)]})

    assert_closed(doomed)
    assert_flows(kept, kept)
    assert eclusa.record(kind="tunnel", host="raw.test")["reason"]


def test_a_change_cuts_only_the_streams_that_it_no_longer_allows(eclusa, stream_origin, serve):
    proxy = serve([stream_origin.rule()])
    doomed, _ = open_stream(proxy, stream_origin, "/doomed")
    kept, source = open_stream(proxy, stream_origin, "/kept")

    proxy.reload({"allow": [stream_origin.rule(paths=["/kept"])]})

    assert_closed(doomed)
    assert_flows(source, kept)
    assert eclusa.record(kind="http", path="/doomed")["reason"] == "path_not_allowed"


def test_a_stream_is_cut_when_its_secret_is_no_longer_granted(eclusa, stream_origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "stream.test")
    proxy = serve([stream_origin.rule(secret="acme")])
    wire, _ = open_stream(proxy, stream_origin)

    proxy.reload({"allow": [stream_origin.rule()]})

    assert_closed(wire)


def test_a_stream_outlives_a_rotation_but_not_a_removal(eclusa, stream_origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "stream.test")
    proxy = serve([stream_origin.rule(secret="acme")])
    wire, source = open_stream(proxy, stream_origin)

    eclusa.set_secret("acme", "newer-key")
    assert_flows(source, wire)
    eclusa.run("secret", "rm", "acme")

    assert_closed(wire)


def test_a_damaged_store_does_not_keep_a_narrower_policy_out(eclusa, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([origin.rule(secret="acme")])
    (eclusa.home / "secrets.store").write_bytes(b"damaged")

    proxy.reload({})

    assert proxy.get(origin.url).refusal == (403, "not_allowed")
    assert "secrets.store is damaged" in eclusa.run("status", status=1).stdout


def test_a_killed_worker_resets_its_tunnels_rather_than_ending_them(raw, serve):
    proxy = serve([raw.rule(tunnel=True)])

    with proxy.inside(raw) as wire:
        os.kill(proxy.status()["workers"][0], signal.SIGKILL)

        with pytest.raises(ConnectionResetError):
            wire.read_to_end()


def test_tunnels_and_streams_end_when_their_rule_expires(
        eclusa, stream_origin, raw, serve):
    rules = [stream_origin.rule(), raw.rule(tunnel=True)]
    proxy = serve(rules)
    wires = [open_stream(proxy, stream_origin)[0], proxy.inside(raw)]
    soon = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(seconds=2)
    expiry = soon.replace(microsecond=0)

    proxy.reload({"allow": [{**rule, "expires": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"} for rule in rules]})

    for wire in wires:
        assert_closed(wire)
        assert datetime.datetime.now(datetime.timezone.utc) >= expiry
    assert eclusa.record(kind="tunnel")["reason"] == "rule_expired"
    assert proxy.get(stream_origin.url).refusal == (403, "rule_expired")


def test_status_shows_what_an_instance_is_doing(eclusa, origin, serve):
    proxy = serve([origin.rule(methods=["GET"])], "--workers", "2")

    proxy.request("PUT", origin.url)
    with proxy.inside(origin) as wire:
        get(wire, origin.authority)
        expected = {"state": "serving", "requests": 2, "refusals": 1, "connections": 1,
                    "listeners": proxy.listeners, "problems": []}
        wait_for(lambda: expected.items() <= proxy.status().items(), "the counts")

    assert len(proxy.status()["workers"]) == 2
    text = eclusa.run("status").stdout
    for fact in (eclusa.home, proxy.process.pid, proxy.listeners[0], eclusa.policy_file):
        assert str(fact) in text


def test_curl_can_use_the_admin_socket(eclusa, origin, serve):
    proxy = serve([], umask=0)
    path, = admin_sockets(eclusa)

    def call(method, route):
        body, status = subprocess.run(
            ["curl", "-qsS", "--noproxy", "*", "--unix-socket", path.name, "-X", method, "-w",
             "%{http_code}", f"http://eclusa.test{route}"], cwd=path.parent, check=True, text=True,
            stdout=subprocess.PIPE, timeout=PATIENCE).stdout.rsplit("\n", 1)
        return int(status), json.loads(body)

    assert call("GET", "/v1/status") == (200, proxy.status())
    assert [call("GET", route)[0] for route in ("/v1/nothing", "/v1/reload")] == [404, 405]
    eclusa.write_policy({"allow": [origin.rule()]})
    assert call("POST", "/v1/reload")[0] == proxy.get(origin.url).status == 200
    eclusa.write_policy("alow: []")
    assert call("POST", "/v1/reload")[0] == 422
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


def test_a_silent_or_garbled_admin_client_holds_nobody_up(eclusa, serve, monkeypatch):
    serve([])
    path, = admin_sockets(eclusa)
    monkeypatch.chdir(path.parent)

    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as garbled:
        silent.connect(path.name)
        garbled.connect(path.name)
        garbled.settimeout(PATIENCE)
        garbled.sendall(b"not http\r\n\r\n")

        assert garbled.recv(12) == b"HTTP/1.1 400"
        eclusa.run("reload")


def test_a_stuck_worker_with_fewer_clients_keeps_none_waiting(origin, serve):
    proxy = serve([origin.rule()], "--workers", "2")

    with only_worker(proxy, 0), contextlib.ExitStack() as held:
        wires = [held.enter_context(proxy.inside(origin)) for _ in range(20)]
        statuses = [get(wire, origin.authority).status for wire in wires]

    assert statuses == [200] * 20


def test_workers_exit_when_the_keeper_is_killed(origin, serve):
    proxy = serve([origin.rule()], "--workers", "2")
    family = Family(proxy.process.pid)
    wire = proxy.inside(origin)

    proxy.process.kill()

    assert len(family.members) == 3 and not family.survivors()
    assert_closed(wire)
    assert not is_listening(proxy.listeners[0])


def test_the_sockets_that_a_killed_instance_leaves_are_cleared_away(eclusa, serve):
    killed = serve([], "--listen", "unix:proxy.sock")
    family = Family(killed.process.pid)
    killed.process.kill()
    killed.process.wait()
    assert not family.survivors()
    assert admin_sockets(eclusa) and (eclusa.folder / "proxy.sock").exists()

    eclusa.set_secret("acme", "real-key", "--host", "api.test")

    assert not admin_sockets(eclusa)
    serve([], "--listen", "unix:proxy.sock").stop()
    assert not admin_sockets(eclusa) and not (eclusa.folder / "proxy.sock").exists()


def test_a_home_whose_path_is_too_long_for_a_socket_works(eclusa, origin, serve):
    eclusa.home = eclusa.folder / ("long " * 30) / ("é" * 100)
    eclusa.environment["ECLUSA_HOME"] = str(eclusa.home)
    proxy = serve([])

    proxy.reload({"allow": [origin.rule()]})

    assert proxy.tool("curl", "-sSf", origin.url).stdout == "ok"


def test_sigterm_lets_a_request_end_and_takes_no_more(eclusa, origin, stream_origin, serve):
    proxy = serve([origin.rule(), stream_origin.rule()])
    idle = proxy.inside(origin)
    get(idle, origin.authority)
    wire, source = open_stream(proxy, stream_origin)

    proxy.process.terminate()

    wait_for(lambda: not is_listening(proxy.listeners[0]), "the listener to close")
    assert_closed(idle)
    assert "draining" in eclusa.run("status", status=1).stdout
    with wire:
        assert_flows(source, wire)
        source.send_chunk(b"")
        assert wire.read_chunk() == b""
    assert proxy.process.wait(PATIENCE) == 0
    assert "reason" not in eclusa.record(kind="http", host="stream.test")


def test_sigterm_to_every_process_at_once_drains_too(stream_origin, serve):
    proxy = serve([stream_origin.rule()])
    wire, source = open_stream(proxy, stream_origin)

    for pid in [proxy.process.pid, *proxy.status()["workers"]]:
        os.kill(pid, signal.SIGTERM)

    wait_for(lambda: not is_listening(proxy.listeners[0]), "the listener to close")
    assert_flows(source, wire)


@pytest.mark.parametrize("timeout, twice", [("100ms", False), ("1h", True)])
def test_a_drain_is_cut_by_its_time_out_or_a_second_signal(
        eclusa, stream_origin, serve, timeout, twice):
    proxy = serve([stream_origin.rule()], "--drain-timeout", timeout)
    wire, _ = open_stream(proxy, stream_origin)

    proxy.process.terminate()
    if twice:
        wait_for(lambda: not is_listening(proxy.listeners[0]), "the listener to close")
        proxy.process.terminate()

    assert_closed(wire)
    assert proxy.process.wait(PATIENCE) == 0
    assert eclusa.record(kind="http", host="stream.test")["reason"] == "shutting_down"


def test_a_dead_worker_is_replaced_by_one_with_the_current_policy_and_secrets(
        eclusa, origin, serve):
    proxy = serve([])
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy.reload({"allow": [origin.rule(secret="acme")]})
    wire = proxy.inside(origin)
    dead, = proxy.status()["workers"]

    os.kill(dead, signal.SIGKILL)

    assert_closed(wire)
    wait_for(lambda: proxy.status()["workers"] not in ([], [dead]), "another worker")
    status = proxy.status()
    assert (status["worker_restarts"], status["connections"], status["problems"]) == (1, 0, [])
    assert proxy.get(origin.url).status == 200 and f"worker {dead}" in proxy.log
    assert origin.requests[0].get("Authorization") == "Bearer real-key"


def test_running_out_of_descriptors_is_reported_and_recovered_from(eclusa, origin, serve):
    proxy = serve([origin.rule()], preexec_fn=with_descriptors(64))
    early = proxy.inside(origin)

    crowd = [proxy.open() for _ in range(100)]

    wait_for(lambda: "descriptors" in str(proxy.status()["problems"]), "the problem to show")
    eclusa.run("status", status=1)
    assert get(early, origin.authority).status == 200
    for wire in crowd:
        wire.socket.close()
    assert proxy.get(origin.url).status == 200
    wait_for(lambda: not proxy.status()["problems"], "the problem to clear")
    assert proxy.status()["worker_restarts"] == 0


def test_a_worker_that_is_out_of_descriptors_still_takes_a_new_policy(raw, serve):
    rules = [raw.rule(tunnel=True)]
    proxy = serve(rules, preexec_fn=with_descriptors(64))
    crowd = [proxy.open() for _ in range(34)]
    wait_for(lambda: proxy.status()["connections"] == len(crowd), "the connections")
    statuses = []
    for wire in crowd:
        wire.send_head(f"CONNECT {raw.authority} HTTP/1.1",
                       {"Proxy-Authorization": proxy.credentials})
        statuses.append(wire.read_head().status)

    proxy.reload({"allow": rules})

    assert set(statuses) == {200, 503}
    crowd[0].send("x")
    assert crowd[0].read(1) == b"x"


def test_a_worker_that_hangs_is_replaced(origin, serve):
    proxy = serve([origin.rule()])

    os.kill(proxy.status()["workers"][0], signal.SIGSTOP)

    wait_for(lambda: "starting another" in proxy.log, "the replacement")
    assert proxy.get(origin.url).status == 200


def test_a_config_file_gives_options_with_paths_relative_to_itself(eclusa, authority, dns, origin):
    folder = eclusa.folder / "etc"
    folder.mkdir()
    (folder / "rules.yaml").write_text(json.dumps({"allow": [origin.rule()]}))
    (folder / "roots.pem").write_bytes(authority.path.read_bytes())
    (folder / "serve.yaml").write_text(json.dumps({
        "policy": "rules.yaml", "listen": ["127.0.0.1:0", "unix:proxy.sock"], "workers": 3,
        "resolver": dns.endpoint, "upstream-ca": "api.test=roots.pem", "audit": "log.jsonl",
        "audit-omit-paths": True, "anonymous": False}))

    proxy = Server(eclusa, ["--config", "etc/serve.yaml", "--workers", "1"])

    assert proxy.get(f"{origin.url}/CANARY").status == 200
    assert len(proxy.status()["workers"]) == 1 and (folder / "proxy.sock").is_socket()
    with proxy.open() as wire:
        wire.send_head(f"CONNECT {origin.authority} HTTP/1.1")
        assert wire.read_head().status == 407
    proxy.stop()
    log = (folder / "log.jsonl").read_text()
    assert "api.test" in log and "CANARY" not in log


@pytest.mark.parametrize("text, hints", [
    ("workers: 1\npolcy: x", ["serve.yaml:2:1", "did you mean policy"]),
    ("workers: many", ["serve.yaml:1:10", "many"]),
    ("workers: 1\nworkers: 2", ["serve.yaml:2:1", "workers"]),
    ("audit-omit-paths: perhaps", ["serve.yaml:1:19"]),
    ("policy:", ["serve.yaml:1:1", "no value"]),
    ("config: other.yaml", ["config"]),
    ("- workers", ["serve.yaml:1:1"]),
])
def test_a_bad_config_file_is_refused_with_the_place(eclusa, text, hints):
    (eclusa.folder / "serve.yaml").write_text(text)

    result = eclusa.run("serve", *LISTEN, "--config", "serve.yaml", status=2)

    assert all(hint in result.stderr for hint in hints), result.stderr


@pytest.mark.parametrize("options, hint", [
    ("--policy missing.yaml", "missing.yaml"),
    ("--policy bad.txt", "bad.txt:1:1"),
    ("--config missing.yaml", "missing.yaml"),
    ("--listen 3128", "127.0.0.1:3128"),
    ("--listen 127.0.0.1:65536", "65536"),
    ("--listen unix:missing/proxy.sock", "missing/proxy.sock"),
    ("--listen unix:bad.txt", "bad.txt"),
    ("--workers 0", "--workers"),
    ("--resolver dns.test", "dns.test"),
    ("--upstream-ca missing.pem", "missing.pem"),
    ("--upstream-ca bad.txt", "bad.txt"),
    ("--audit missing/audit.jsonl", "missing/audit.jsonl"),
    ("--anonymous=everyone", "--anonymous"),
    ("--idle-timeout soon", "--idle-timeout"),
    ("--home bad.txt", "bad.txt"),
])
def test_a_start_that_cannot_work_says_why_and_leaves_nothing(eclusa, options, hint):
    bad = eclusa.folder / "bad.txt"
    bad.write_text("nonsense: 1")

    result = eclusa.run("serve", *LISTEN, *options.split(), status=2)

    assert hint in result.stderr and "listening on" not in result.stderr
    assert bad.read_text() == "nonsense: 1" and not list(eclusa.home.glob("instances/*"))


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_listener_in_use_is_not_taken_over(eclusa, serve, kind):
    first = serve([], *LISTEN, "--listen", "unix:proxy.sock")
    taken = first.listeners[0] if kind == "tcp" else "unix:proxy.sock"

    result = eclusa.run("serve", "--listen", taken, status=2)

    assert taken in result.stderr and "in use" in result.stderr
    assert is_listening(first.listeners[0]) and (eclusa.folder / "proxy.sock").is_socket()


@pytest.mark.isolated
def test_with_no_options_it_listens_on_the_usual_port_and_can_at_once_again(eclusa, dns):
    for _ in range(2):
        proxy = Server(eclusa, ["--resolver", dns.endpoint])

        assert proxy.listeners == ["127.0.0.1:3128"]
        with proxy.try_connect("unlisted.test:443")[0]:
            proxy.stop()
