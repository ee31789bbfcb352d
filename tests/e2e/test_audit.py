"""The audit log: what it holds, what it never holds, and what happens when it cannot be written."""
import datetime
import fcntl
import json
import os
import pwd
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.origin import Handover
from harness.sandbox import echo
from harness.wait import PATIENCE, wait_for


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def paths(records):
    return [record["path"] for record in records if "path" in record]


def assert_numbered_in_order(records):
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))


def test_a_request_gets_one_record_with_every_field(eclusa, origin, serve):
    for value in ("old", "new"):
        eclusa.set_secret("acme", value, "--host", "api.test")
    proxy = serve([origin.rule(name="things", secret="acme")])
    digest = proxy.status()["policy"]["digest"]
    began = datetime.datetime.now(datetime.timezone.utc)

    with proxy.inside(origin) as wire:
        client = "%s:%d" % wire.socket.getsockname()
        wire.send_head("POST /a/%2Fb?c HTTP/1.1", {"Host": origin.authority, "Content-Length": 5})
        wire.send("hello")
        wire.read_message()
    proxy.stop()

    record, = [each for each in eclusa.audit() if each["kind"] != "admin"]
    time = datetime.datetime.strptime(record.pop("time"), "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(time - began) < datetime.timedelta(minutes=5)
    assert record.pop("seq") and record.pop("id") and record.pop("duration_ms") >= 0
    assert len(record.pop("chain")) == 32
    assert record == {
        "kind": "http", "sandbox": "default", "profile": "default", "client": client,
        "method": "POST", "scheme": "https", "host": "api.test", "port": origin.port,
        "path": "/a/%2Fb", "decision": "allow", "rule": "things", "secret": "acme",
        "secret_version": 2, "address": "127.0.0.1", "status": 200, "bytes_up": 5,
        "bytes_down": 2, "policy": digest,
    }


def test_a_refusal_is_recorded_without_the_fields_that_do_not_apply(eclusa, serve):
    serve([]).get("https://unlisted.test/")

    record = eclusa.record(host="unlisted.test", port=443)

    assert (record["decision"], record["reason"], record["status"]) == ("deny", "not_allowed", 403)
    assert not {"path", "rule", "secret", "secret_version", "address"} & set(record)


def test_administrative_changes_are_recorded_with_who_made_them(eclusa, serve):
    proxy = serve([])
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy.reload({"allow": "api.test"})
    eclusa.run("secret", "rm", "acme")
    proxy.stop()

    start, added, reload, removed, stop = records = eclusa.audit()

    assert [record["action"] for record in records] == [
        "start", "secret_set", "reload", "secret_rm", "stop"]
    assert {(record["kind"], record["actor"]) for record in records} == {
        ("admin", pwd.getpwuid(os.getuid()).pw_name)}
    assert added["secret"] == removed["secret"] == "acme" and start["policy"] != reload["policy"]


def test_a_tunnel_is_recorded_when_it_opens_and_when_it_ends(eclusa, make_origin, serve):
    origin = make_origin(tls=False, raw=echo)
    proxy = serve([origin.rule(tunnel=True)])

    with proxy.inside(origin) as wire:
        opening = eclusa.record(kind="open")
        wire.send("hello")
        wire.read(5)

    ending = eclusa.record(kind="tunnel", id=opening["id"], decision="allow")
    assert (ending["host"], ending["bytes_up"], ending["bytes_down"]) == ("api.test", 5, 5)
    assert "duration_ms" not in opening and "reason" not in ending


def test_a_stream_that_lasts_gets_an_opening_record(eclusa, make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()])

    with proxy.inside(origin) as wire:
        wire.send_head("GET /events HTTP/1.1", {"Host": origin.authority})
        server, _ = handover.take()
        server.send_head("HTTP/1.1 200 OK", {"Content-Length": 3})
        opening = eclusa.record(kind="open", path="/events")
        server.send("end")

        assert eclusa.record(kind="http", id=opening["id"])["bytes_down"] == 3


def test_seq_runs_on_across_instances_commands_and_restarts(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    proxies = [serve([origin.rule()], "--workers", "2") for _ in range(2)]

    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda n: proxies[n % 2].get(f"{origin.url}/{n}"), range(200))
        eclusa.set_secret("acme", "real-key", "--host", "api.test")
        assert {reply.status for reply in replies} == {200}
    for proxy in proxies:
        proxy.stop()
    proxy = serve([origin.rule()])
    proxy.get(f"{origin.url}/200")
    proxy.stop()

    records = eclusa.audit()
    assert_numbered_in_order(records)
    assert sorted(paths(records)) == sorted(f"/{number}" for number in range(201))
    assert len({record["id"] for record in records}) == len(records)


@pytest.mark.parametrize("omit_paths", [False, True], ids=["usual", "omit paths"])
def test_no_query_header_value_or_body_is_recorded(eclusa, origin, serve, omit_paths):
    proxy = serve([origin.rule(methods=["POST"])], *["--audit-omit-paths"] * omit_paths)
    target = ("/botCANARY" if omit_paths else "/bot") + "?key=CANARY"
    headers = {name: "CANARY" for name in ("Authorization", "Cookie", "User-Agent", "Referer")}

    for method in ("POST", "PUT"):
        proxy.request(method, origin.url + target, headers, b"CANARY")
    for line, more in [
        (f"GET http://{origin.authority}{target} HTTP/1.1", {"Proxy-Authorization": "CANARY"}),
        (f"GET http://me:CANARY@{origin.authority}/ HTTP/1.1",
         {"Proxy-Authorization": proxy.credentials}),
        (f"GET {target} HTTP/1.1", {"Bad Name": "CANARY"}),
    ]:
        with proxy.open() as wire:
            wire.send_head(line, {"Host": origin.authority, **more})
            wire.read_message()
    proxy.stop()

    records = [record for record in eclusa.audit() if record["kind"] == "http"]
    assert [record["status"] for record in records] == [200, 403, 407, 400, 400]
    assert paths(records)[:3] == ([] if omit_paths else ["/bot"] * 3)
    text = json.dumps(records).lower() + proxy.log.lower()
    assert "canary" not in text and proxy.password.lower() not in text


def test_the_log_can_go_to_stdout(eclusa, origin, serve):
    proxy = serve([origin.rule()], "--audit", "-", stdout=subprocess.PIPE, text=True)

    proxy.get(f"{origin.url}/one")
    proxy.stop()

    records = parse(proxy.process.communicate(timeout=PATIENCE)[0])
    assert_numbered_in_order(records)
    assert paths(records) == ["/one"] and not (eclusa.home / "audit.jsonl").exists()


def test_the_log_can_go_to_a_file_that_also_hears_of_secrets(eclusa, origin, serve):
    log = eclusa.folder / "elsewhere.jsonl"
    proxy = serve([origin.rule()], "--audit", log.name, umask=0)

    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy.get(f"{origin.url}/one")
    proxy.stop()

    records = parse(log.read_text())
    assert paths(records) == ["/one"] and not paths(eclusa.audit())
    assert [record["secret"] for record in records if "secret" in record] == ["acme"]
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


@pytest.mark.parametrize("torn", ['{"se', '{"seq":3', '{"seq":3,"time":"20', "\0" * 5000],
                         ids=["in the key", "in the number", "later", "zeros"])
def test_a_torn_last_line_is_kept_and_spoils_no_record(eclusa, serve, torn):
    serve([]).stop()
    log = eclusa.home / "audit.jsonl"
    with open(log, "a") as file:
        file.write(torn)

    serve([]).stop()

    lines = log.read_text().splitlines()
    assert lines.pop(2) == torn
    numbers = [json.loads(line)["seq"] for line in lines]
    assert numbers in ([1, 2, 3, 4], [1, 2, 4, 5])


@pytest.mark.parametrize("rotate", [
    pytest.param(lambda log: log.rename(log.with_suffix(".1")), id="renamed"),
    pytest.param(lambda log: log.write_text(""), id="truncated"),
])
def test_records_follow_the_name_when_the_log_is_rotated(eclusa, origin, serve, rotate):
    proxy = serve([origin.rule()])
    proxy.get(f"{origin.url}/before")
    last = eclusa.record(path="/before")["seq"]

    rotate(eclusa.home / "audit.jsonl")
    proxy.get(f"{origin.url}/after")
    proxy.stop()

    assert paths(eclusa.audit()) == ["/after"] and eclusa.audit()[0]["seq"] == last + 1


def assert_refuses_until_mended(eclusa, origin, proxy, mend):
    wait_for(lambda: proxy.get(f"{origin.url}/{'x' * 2000}").status == 503, "a 503")
    reached = len(origin.requests)

    assert proxy.get(origin.url).refusal == (503, "audit_unavailable")
    assert len(origin.requests) == reached
    assert "audit log" in eclusa.run("status", status=1).stdout and "audit log" in proxy.log

    mend()

    wait_for(lambda: proxy.get(f"{origin.url}/mended").status == 200, "recovery")
    eclusa.run("status")
    proxy.stop()


def assert_nothing_is_missing(records, origin):
    assert_numbered_in_order(records)
    assert paths(records) == [request.target for request in origin.requests]
    assert any(record.get("reason") == "audit_unavailable" for record in records)


@pytest.mark.isolated
def test_a_full_disk_stops_requests_until_there_is_room(eclusa, origin, serve, small_disk):
    log = small_disk.folder / "audit.jsonl"
    proxy = serve([origin.rule()], "--audit", log)

    small_disk.fill()

    assert_refuses_until_mended(eclusa, origin, proxy, small_disk.make_room)
    assert_nothing_is_missing(parse(log.read_text()), origin)


def test_a_log_that_cannot_be_reopened_stops_requests_until_it_can(eclusa, origin, serve):
    folder, aside = eclusa.folder / "logs", eclusa.folder / "aside"
    folder.mkdir()
    proxy = serve([origin.rule()], "--audit", folder / "audit.jsonl")

    folder.rename(aside)

    assert_refuses_until_mended(eclusa, origin, proxy, lambda: aside.rename(folder))
    assert_nothing_is_missing(parse((folder / "audit.jsonl").read_text()), origin)


def test_a_log_whose_name_becomes_a_pipe_stops_requests_until_it_is_a_file(eclusa, origin, serve):
    log, aside = eclusa.folder / "audit.jsonl", eclusa.folder / "aside"
    proxy = serve([origin.rule()], "--audit", log)

    log.rename(aside)
    os.mkfifo(log)

    assert_refuses_until_mended(eclusa, origin, proxy, lambda: aside.rename(log))
    assert_nothing_is_missing(parse(log.read_text()), origin)


def test_a_reader_that_is_stuck_stops_requests_until_it_reads(eclusa, origin, serve):
    proxy = serve([origin.rule()], "--audit", "-", stdout=subprocess.PIPE, text=True)
    fcntl.fcntl(proxy.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    reading = []

    with ThreadPoolExecutor(1) as pool:
        try:
            assert_refuses_until_mended(
                eclusa, origin, proxy,
                lambda: reading.append(pool.submit(proxy.process.stdout.read)))
        finally:
            proxy.stop()

    assert_nothing_is_missing(parse(reading[0].result()), origin)


def test_a_log_that_never_could_be_written_lets_no_request_through(origin, serve):
    proxy = serve([origin.rule()], "--audit", "/dev/full")

    assert proxy.get(origin.url).refusal == (503, "audit_unavailable")
    assert "/dev/full" in proxy.log and not origin.connections


def test_a_reader_that_has_gone_stops_requests(origin, serve):
    proxy = serve([origin.rule()], "--audit", "-", stdout=subprocess.PIPE)

    proxy.process.stdout.close()

    wait_for(lambda: proxy.get(origin.url).status == 503, "a 503")
    proxy.stop()
    assert proxy.process.returncode == 2
