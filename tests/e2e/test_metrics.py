"""--metrics: the counters, and /healthz and /readyz."""
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from cryptography import x509

from harness.origin import Handover
from harness.processes import Family
from harness.program import with_descriptors
from harness.run import needs
from harness.source import Issuer, oauth
from harness.wait import PATIENCE, wait_for
from harness.wire import dial
from harness.workers import stopped

METRICS = ("--metrics", "127.0.0.1:0")


class Monitor:
    def __init__(self, proxy=None, address=None):
        self.address = address or proxy.status()["metrics"]

    def open(self):
        return dial(self.address)

    def get(self, path, method="GET"):
        with self.open() as wire:
            wire.send_head(f"{method} {path} HTTP/1.1", {"Host": self.address})
            return wire.read_message()

    def says(self, path):
        reply = self.get(path)
        return reply.status, reply.body.decode().strip()

    def samples(self):
        lines = self.says("/metrics")[1].split("\n")
        return {name.removeprefix("eclusa_"): float(value) for name, value in
                (line.split(" ") for line in lines if not line.startswith("#"))}

    def reaches(self, wanted):
        wait_for(lambda: wanted.items() <= self.samples().items(), wanted)


def test_requests_are_counted_and_nothing_is_named(eclusa, make_origin, serve):
    def echo(wire, request):
        wire.read_body(request)
        wire.reply(request.get("Authorization").encode())

    origin = make_origin(echo)
    eclusa.set_secret("acme", "0123456789abcdefghijk", "--host", origin.name)
    proxy = serve([origin.rule(secret="acme"), "gone.test"], *METRICS, "--workers", "2")
    monitor = Monitor(proxy)
    before = monitor.samples()

    for _ in range(3):
        assert proxy.request("POST", f"{origin.url}/hidden", body=b"12345").status == 200
    assert proxy.get("https://refused.test/").status == 403
    assert proxy.get("https://gone.test/").status == 502

    monitor.reaches({
        'requests_total{decision="allow"}': 4, 'requests_total{decision="deny"}': 1,
        'refusals_total{code="not_allowed"}': 1, 'failures_total{code="dns_failed"}': 1,
        'body_bytes_total{direction="up"}': 15, 'body_bytes_total{direction="down"}': 3 * 28,
        'request_duration_seconds_count{kind="http"}': 5,
        'request_duration_seconds_bucket{kind="http",le="1800"}': 5,
        "connections_total": 5, "connections": 0, "masked_echoes_total": 3,
        'alerts_total{kind="masked_echo"}': 3, "workers": 2, "ready": 1})
    assert monitor.samples().keys() == before.keys()
    assert not re.search(r"\.test|hidden|acme|default", monitor.says("/metrics")[1])
    assert f"listening on {monitor.address} (metrics)" in proxy.log


def test_promtool_accepts_the_metrics(origin, serve):
    promtool = os.environ.get("PROMTOOL") or needs("promtool")
    proxy = serve([origin.rule()], *METRICS)
    proxy.get(origin.url)

    reply = Monitor(proxy).get("/metrics")

    result = subprocess.run([promtool, "check", "metrics"], input=reply.body, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")
    assert reply.get("Content-Type").startswith("text/plain; version=0.0.4")


def test_every_metric_is_documented(serve):
    text = Monitor(serve([], *METRICS)).says("/metrics")[1]
    manual = (Path(__file__).parents[2] / "docs/monitoring.md").read_text()

    assert set(re.findall(r"# TYPE (\w+)", text)) == set(re.findall(r"`(eclusa_\w+)`", manual))


def test_reloads_sources_and_the_cas_expiry_are_shown(eclusa, origin, serve, tmp_path):
    (tmp_path / "key").write_text("first\n")
    eclusa.set_secret("acme", "", "--host", origin.name, "--file", "key", "--refresh", "500ms")
    monitor = Monitor(serve([origin.rule(secret="acme")], *METRICS))
    monitor.reaches({'sources{state="working"}': 1, 'sources{state="failing"}': 0})

    eclusa.run("reload")
    eclusa.write_policy("alow: []")
    eclusa.run("reload", status=2)
    (tmp_path / "key").unlink()

    end = x509.load_pem_x509_certificate((eclusa.home / "ca.pem").read_bytes()).not_valid_after
    monitor.reaches({
        'reloads_total{result="success"}': 1, 'reloads_total{result="failure"}': 1,
        "last_reload_successful": 0, 'sources{state="failing"}': 1, "ready": 1,
        "ca_expiry_time_seconds": (end - type(end)(1970, 1, 1)).total_seconds()})


def test_counters_carry_on_when_a_worker_or_the_monitor_is_replaced(origin, serve):
    proxy = serve([origin.rule()], *METRICS)
    monitor = Monitor(proxy)
    proxy.get(origin.url)
    monitor.reaches({'requests_total{decision="allow"}': 1})

    family = Family(proxy.process.pid)
    os.kill(family.pid_of("eclusa-worker"), signal.SIGKILL)
    os.kill(family.pid_of("eclusa-monitor"), signal.SIGKILL)
    wait_for(lambda: proxy.log.count("starting another") == 2)
    proxy.get(origin.url)

    monitor.reaches({'requests_total{decision="allow"}': 2, "worker_restarts_total": 1})


def test_no_rule_opens_the_metrics_listener(serve, dns):
    dns.set("inside.test", "127.0.0.1")
    proxy = serve(["127.0.0.1:*", {"hosts": "inside.test:*", "addresses": "127.0.0.1"}], *METRICS)
    port = Monitor(proxy).address.split(":")[1]

    for host in "127.0.0.1", "inside.test":
        assert proxy.get(f"http://{host}:{port}/metrics").refusal == (403, "private_address")


def test_other_requests_get_an_error(serve):
    monitor = Monitor(serve([], *METRICS))

    assert monitor.get("/v1/status").status == 404
    assert monitor.get("/metrics", "POST").status == 405
    assert monitor.get("/a b").status == 400
    with monitor.open() as wire:
        wire.send("HEAD /healthz HTTP/1.0\r\n\r\n")
        assert (wire.read_head().status, wire.read_to_end()) == (200, b"")
    assert monitor.says("/healthz?probe=1") == monitor.says("/readyz") == (200, "ok")


def test_a_crowd_on_the_metrics_listener_costs_the_keeper_nothing(origin, serve):
    proxy = serve([origin.rule()], *METRICS, preexec_fn=with_descriptors(128))
    monitor = Monitor(proxy)

    crowd = [monitor.open() for _ in range(300)]

    assert monitor.says("/readyz") == (200, "ok")
    assert crowd[0].read_to_close() == b""
    assert proxy.get(origin.url).status == 200
    assert not proxy.status()["problems"] and "starting another" not in proxy.log


def test_it_is_not_ready_while_a_source_holds_up_the_start(eclusa, make_origin):
    issuer = make_origin(handover := Handover(), name="127.0.0.1", tls=False)
    eclusa.set_secret("acme", "s", "--host", "api.test", "--oauth", issuer.url, "--client-id", "c")
    eclusa.write_policy({"allow": {"hosts": "api.test", "secret": "acme"}})
    with socket.create_server(("127.0.0.1", 0)) as spare:
        monitor = Monitor(address=f"127.0.0.1:{spare.getsockname()[1]}")
    process = eclusa.start("serve", "--listen", "127.0.0.1:0", "--policy", eclusa.policy_file,
                           "--workers", "1", "--metrics", monitor.address)
    try:
        wire, request = handover.take()
        assert monitor.says("/readyz") == (503, "starting")
        assert monitor.says("/healthz") == (200, "ok")

        wire.read_body(request)
        wire.reply(b'{"access_token": "a"}')
        wait_for(lambda: monitor.says("/readyz") == (200, "ok"))
    finally:
        process.terminate()
        process.wait(PATIENCE)


def test_a_source_that_has_never_answered_keeps_only_a_new_server_from_being_ready(
        eclusa, serve, make_origin):
    issuer = Issuer(make_origin)
    issuer.down = True
    for name in "first", "later":
        eclusa.set_secret(name, "s", *oauth(issuer))
    rules = [{"hosts": "api.test", "paths": f"/{name}", "secret": name}
             for name in ("first", "later")]
    proxy = serve(rules[:1], *METRICS)
    monitor = Monitor(proxy)
    assert monitor.says("/readyz") == (503, "a secret has had no value since the start")
    assert monitor.says("/healthz") == (200, "ok")

    issuer.down = False
    wait_for(lambda: monitor.says("/readyz") == (200, "ok"))
    issuer.down = True
    proxy.reload({"allow": rules})

    assert "later is unavailable" in proxy.status()["problems"][0]
    assert monitor.says("/readyz") == (200, "ok")


def test_it_is_alive_but_not_ready_while_it_drains(make_origin, serve):
    origin = make_origin(handover := Handover())
    proxy = serve([origin.rule()], *METRICS, start_new_session=True)
    monitor = Monitor(proxy)
    client = proxy.inside(origin)
    client.send_head("GET / HTTP/1.1", {"Host": origin.authority})
    server, _ = handover.take()

    os.kill(Family(proxy.process.pid).pid_of("eclusa-monitor"), signal.SIGTERM)
    proxy.process.terminate()

    wait_for(lambda: monitor.says("/readyz") == (503, "draining"))
    assert monitor.says("/healthz") == (200, "ok")
    with client:
        server.reply()
        client.read_message()
    assert proxy.process.wait(PATIENCE) == 0 and "starting another" not in proxy.log
    with pytest.raises(ConnectionRefusedError):
        monitor.open()


def test_it_is_not_ready_while_the_log_cannot_be_written(eclusa, origin, serve):
    folder, aside = eclusa.folder / "logs", eclusa.folder / "aside"
    folder.mkdir()
    proxy = serve([origin.rule()], *METRICS, "--audit", folder / "audit.jsonl")
    monitor = Monitor(proxy)

    folder.rename(aside)
    proxy.get(origin.url)

    wait_for(lambda: monitor.says("/readyz") == (503, "the audit log cannot be written"))
    aside.rename(folder)
    wait_for(lambda: monitor.says("/readyz") == (200, "ok"))


def test_it_is_not_ready_while_it_is_short_of_descriptors(serve):
    proxy = serve([], *METRICS, preexec_fn=with_descriptors(64))
    monitor = Monitor(proxy)

    crowd = [proxy.open() for _ in range(100)]

    wait_for(lambda: monitor.says("/readyz") == (503, "short of descriptors"))
    monitor.reaches({'alerts_total{kind="limit_reached"}': 1})
    for wire in crowd:
        wire.socket.close()
    wait_for(lambda: monitor.says("/readyz") == (200, "ok"))


@pytest.mark.parametrize("who, reason", [("worker", "no worker answers"),
                                         ("keeper", "the main process does not answer")])
def test_it_is_not_alive_while_a_process_hangs(serve, who, reason):
    proxy = serve([], *METRICS)
    monitor = Monitor(proxy)
    assert monitor.says("/healthz") == (200, "ok")
    pid = proxy.status()["workers"][0] if who == "worker" else proxy.process.pid

    with stopped([pid]):
        wait_for(lambda: monitor.says("/healthz") == (503, reason))

    wait_for(lambda: monitor.says("/healthz") == (200, "ok"))


def test_an_address_that_cannot_be_used_stops_the_start(eclusa, serve):
    for address in Monitor(serve([], *METRICS)).address, "nonsense":
        result = eclusa.run("serve", "--listen", "127.0.0.1:0", "--metrics", address, status=2)
        assert "--metrics" in result.stderr
