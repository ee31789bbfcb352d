"""Alerts to a webhook or a command, and a policy's `pause_on`."""
import json
import subprocess

import pytest

from harness.origin import Handover
from harness.parent import NAME
from harness.run import host_fixture, needs  # noqa: F401
from harness.sandbox import Guest
from harness.wait import PATIENCE, wait_for
from harness.wire import basic

KEY = "sk-test-0123456789abcdefghijk"
TOKEN = "T0-canary"
PAUSED = (403, "sandbox_paused")


class Webhook:
    def __init__(self, make_origin, folder):
        self.messages, self.status = [], "200 OK"
        self.origin = make_origin(self._take, name="hooks.test")
        self.url = f"{self.origin.url}/services/{TOKEN}"
        (folder / "hook.url").write_text(self.url + "\r\n")
        self.option = "--alert-webhook-file", folder / "hook.url"

    def _take(self, wire, request):
        status, body = self.status, wire.read_body(request).body
        assert (request.method, request.target) == ("POST", f"/services/{TOKEN}")
        assert request.get("Content-Type") == "application/json"
        if status == "200 OK":
            self.messages.append(json.loads(body))
        wire.reply(TOKEN.encode(), status)

    def alerts(self, kind):
        return [alert for message in self.messages for alert in message["alerts"]
                if alert["kind"] == kind]

    def await_alert(self, kind):
        return wait_for(lambda: self.alerts(kind), f"the alert {kind}")[0]


@pytest.fixture
def webhook(make_origin, tmp_path):
    return Webhook(make_origin, tmp_path)


def refuse(proxy, times=1):
    for _ in range(times):
        assert proxy.get("http://refused.test/private-path").refusal == (403, "not_allowed")


def test_refusals_are_a_burst_only_from_the_threshold_on(serve, webhook):
    proxy = serve([], *webhook.option, "--alert-burst", "5/hour", "--workers", "2")
    quiet = Guest.create(proxy, "quiet")

    for _ in range(4):
        assert quiet.try_connect("refused.test:443")[1].status == 403
    refuse(proxy, 5)

    alert = webhook.await_alert("refusal_burst")
    proxy.stop()
    assert webhook.alerts("refusal_burst") == [alert]
    assert (alert["sandbox"], alert["count"]) == ("default", 5)
    assert alert["detail"] == "refused.test:80 (not_allowed)"
    assert "A burst of refusals, sandbox `default`, 5 times" in webhook.messages[0]["text"]


def test_repeats_are_grouped_and_flushed_at_exit(serve, webhook):
    proxy = serve([], *webhook.option, "--alert-burst", "1/hour", "--alert-interval", "1h")
    refuse(proxy)
    webhook.await_alert("refusal_burst")

    refuse(proxy, 200)
    proxy.stop()

    assert [alert["count"] for alert in webhook.alerts("refusal_burst")] == [1, 200]


@pytest.mark.parametrize("limits, code", [({"requests": 1}, "rate_limited"),
                                          ({"download": 2}, "budget_spent")])
def test_a_limit_that_is_reached_is_alerted(origin, serve, webhook, limits, code):
    proxy = serve({"allow": [origin.rule()], "limits": limits}, *webhook.option)

    assert [proxy.get(origin.url).status for _ in range(2)] == [200, 429]

    assert webhook.await_alert("limit_reached")["detail"] == f"{origin.authority} ({code})"


def test_a_waiting_approval_is_alerted_without_its_query(eclusa, origin, serve, webhook):
    proxy = serve({"ask": [origin.rule()]}, *webhook.option)

    with proxy.inside(origin) as client:
        client.send_head(f"DELETE /things/7?key={TOKEN} HTTP/1.1", {"Host": origin.authority})
        alert = webhook.await_alert("approval_waiting")
        id, _, request = alert["detail"].partition(": ")
        eclusa.run("approval", "allow", id)
        assert client.read_message().status == 200

    assert (alert["sandbox"], request) == ("default", f"DELETE {origin.authority}/things/7")


def test_a_failing_source_is_alerted(eclusa, origin, serve, webhook, tmp_path):
    (tmp_path / "key").write_text(KEY)
    eclusa.set_secret("acme", "", "--host", origin.name, "--file", "key", "--refresh", "500ms")
    serve([origin.rule(secret="acme")], *webhook.option)

    (tmp_path / "key").unlink()

    alert = webhook.await_alert("source_failing")
    assert alert["secret"] == "acme" and "No such file" in alert["detail"]


def test_a_failing_webhook_shows_in_status_and_is_tried_again(eclusa, serve, webhook):
    proxy = serve([], *webhook.option, "--alert-burst", "1/hour")
    webhook.status = "500 Down"

    refuse(proxy)

    assert wait_for(lambda: proxy.status()["warnings"]) == [
        "the alert webhook fails: it answered 500"]
    shown = json.dumps(proxy.status()) + eclusa.run("status").stdout
    webhook.status = "200 OK"
    assert webhook.await_alert("refusal_burst")["count"] == 1
    wait_for(lambda: proxy.status()["alerts"] == [
        {"destination": "webhook", "waiting": 0, "failures": 0}])
    assert TOKEN not in shown + proxy.log + json.dumps(eclusa.audit())


def test_a_silent_webhook_holds_up_neither_traffic_nor_the_exit(make_origin, origin, serve):
    hook = make_origin(handover := Handover(), name="hooks.test")
    proxy = serve([origin.rule()], "--alert-webhook", hook.url, "--alert-burst", "1/hour")
    refuse(proxy)

    with handover.take()[0]:
        assert proxy.get(origin.url).status == 200
        proxy.process.terminate()
        assert proxy.process.wait(PATIENCE) == 0

    assert "the alert webhook was not told of 1 event: " in proxy.log


def test_a_webhook_is_reached_through_the_upstream_proxy(eclusa, make_parent, serve, webhook):
    parent = make_parent()
    parent.hosts, parent.login = {"hooks.test": "127.0.0.1"}, basic("ana", "corporate")
    eclusa.set_secret("upstream-proxy", "corporate", "--host", NAME, "--basic", "ana")
    serve([], *webhook.option, "--upstream-proxy", parent.url, "--upstream-proxy-resolves")

    eclusa.run("alert", "test")

    assert webhook.alerts("test") and parent.asked == [f"CONNECT {webhook.origin.authority}"]


def test_alert_test_says_how_each_destination_fared(eclusa, serve, webhook, tmp_path):
    assert "no running instance" in eclusa.run("alert", "test", status=1).stderr
    good = serve([], *webhook.option, "--alert-command", "tee './$got it'").process.pid

    assert eclusa.run("alert", "test").stdout.splitlines() == [
        f"instance {good}, webhook: delivered", f"instance {good}, command: delivered"]
    assert json.loads((tmp_path / "$got it").read_text())["text"] == webhook.messages[0]["text"]

    serve([], "--alert-webhook", f"https://{TOKEN}.test/", "--alert-command", "false")
    errors = {row["destination"]: row["error"] for row in
              eclusa.json("alert", "test", status=2)["tests"] if row["result"] == "failed"}
    assert errors["webhook"] == "its host did not resolve"
    assert "false exited with 1" in errors["command"]


@pytest.mark.parametrize("words, message", [
    (["--alert-webhook", f"http://hooks.test/{TOKEN}"], "https or on loopback"),
    (["--alert-webhook", f"https://{TOKEN}:b@hooks.test/"], "no user or password"),
    (["--alert-webhook-file", f"https://hooks.test/{TOKEN}"], "name of a file"),
    (["--alert-webhook-file", "missing"], "No such file"),
    (["--alert-webhook-file", "/dev/null"], "expected one URL"),
    (["--alert-command", "cat | wc"], "no shell"),
    (["--alert-command", "no-such-program"], "is not on the PATH"),
    (["--alert-burst", "20"], "20/min"),
])
def test_a_bad_alert_option_is_refused_without_repeating_a_url(eclusa, words, message):
    errors = eclusa.run("serve", "--listen", "127.0.0.1:0", *words, status=2).stderr

    assert words[0] in errors and message in errors and TOKEN not in errors


def test_an_echo_in_an_endless_stream_is_alerted_and_pauses(eclusa, make_origin, serve, webhook):
    origin = make_origin(handover := Handover())
    eclusa.set_secret("acme", KEY, "--host", origin.name)
    proxy = serve({"allow": [origin.rule(secret="acme")], "pause_on": "masked_echo"},
                  *webhook.option)
    client = Guest.of(proxy, "default").begin(origin)
    server, _ = handover.take()

    server.send_head("HTTP/1.1 200 OK", {"Transfer-Encoding": "chunked"})
    server.send_chunk(f"{KEY}\n".encode())

    assert KEY.encode() not in client.read_to_close()
    assert proxy.get(origin.url).refusal == PAUSED
    assert webhook.await_alert("masked_echo")["secret"] == "acme"
    assert webhook.await_alert("sandbox_paused")["detail"].startswith("masked_echo")
    assert KEY not in json.dumps(webhook.messages)


def test_a_pause_by_the_policy_holds_everywhere_until_it_is_resumed(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    (eclusa.folder / "strict.yaml").write_text("pause_on: [limit_reached]")
    policy = {"allow": [origin.rule()], "limits": {"requests": 1},
              "profiles": {"strict": {"include": "strict.yaml"}}}
    first, second = serve(policy), serve(policy)
    strict, lax = Guest.create(first, "ci", "--profile", "strict"), Guest.create(first, "lax")

    assert [lax.get(origin).status for _ in range(3)] == [200, 429, 429]
    assert [strict.get(origin).status for _ in range(3)] == [200, 429, 403]

    assert eclusa.record(action="sandbox_auto_pause", sandbox="ci")["cause"] == "limit_reached"
    eclusa.record(action="sandbox_pause", sandbox="ci")
    wait_for(lambda: strict.but(proxy=second).try_connect("a.test:1")[1].refusal == PAUSED)
    first.stop()
    third = serve({**policy, "limits": None})
    assert strict.but(proxy=third).get(origin).refusal == PAUSED
    eclusa.run("sandbox", "resume", "ci")
    assert strict.but(proxy=third).get(origin).status == 200


def test_a_sandbox_that_is_resumed_after_a_burst_starts_afresh(eclusa, origin, serve):
    proxy = serve({"allow": [origin.rule()], "pause_on": "refusal_burst"},
                  "--alert-burst", "3/hour")
    refuse(proxy, 3)
    eclusa.record(action="sandbox_pause", sandbox="default")
    for _ in range(3):
        assert proxy.get(origin.url).refusal == PAUSED

    eclusa.run("sandbox", "resume", "default")
    refuse(proxy, 2)
    proxy.stop()

    assert [record.get("cause") for record in eclusa.audit()
            if record.get("action") == "sandbox_auto_pause"] == ["refusal_burst"]


def test_a_pause_that_cannot_be_stored_still_holds_and_shows(eclusa, origin, serve):
    proxy = serve({"allow": [origin.rule()], "limits": {"requests": 0},
                   "pause_on": "limit_reached"})
    guest = Guest.create(proxy, "ci")
    stored, = (path for path in eclusa.home.rglob("ci*") if path.is_file())
    stored.write_text("damaged")

    assert guest.get(origin).status == 429

    assert "paused ci here" in wait_for(lambda: proxy.status()["warnings"])[0]
    assert guest.try_connect(origin.authority)[1].refusal == PAUSED


def test_diff_reports_a_lost_pause_as_a_widening(eclusa):
    (eclusa.folder / "old.yaml").write_text("pause_on: [masked_echo]\nprofiles: {a: , b: }")
    (eclusa.folder / "new.yaml").write_text("profiles: {a: {pause_on: masked_echo}, b: }")

    changes = eclusa.json("policy", "diff", "old.yaml", "new.yaml", status=1)["changes"]
    back = eclusa.json("policy", "diff", "new.yaml", "old.yaml")["changes"]

    assert {(each["kind"], each["dimension"], each["profile"], *each["risks"])
            for each in changes} == {("widened", "pause", name, "pause_lifted")
                                     for name in ("default", "b")}
    assert {each["kind"] for each in back} == {"narrowed"}
    assert "masked_echo no longer pauses" in eclusa.run("policy", "diff", "old.yaml", "new.yaml",
                                                        status=1).stdout


def test_a_run_is_paused_and_its_alerts_arrive_before_it_ends(host, origin):
    needs("curl")
    host.write_policy({"allow": [origin.rule()], "limits": {"requests": 1},
                       "pause_on": "limit_reached"})
    got = host.write("~/alerts")

    result = host.sealed(f"for i in 1 2 3; do curl -s {origin.url}; done; true",
                         "--alert-command", f"tee -a {got}")

    kinds = {alert["kind"] for line in got.read_text().splitlines()
             for alert in json.loads(line)["alerts"]}
    assert kinds == {"limit_reached", "sandbox_paused"} and "(sandbox_paused)" in result.stderr
    assert host.record(action="sandbox_auto_pause")["sandbox"].startswith("run-")


def test_a_run_cannot_change_its_alert_command_or_read_its_webhook(host):
    host.write("tools/notify", "#!/bin/sh\nexec helper\n", 0o755)
    host.write("tools/helper", "#!/bin/sh\n", 0o755)
    host.write("hook.url", f"https://hooks.test/{TOKEN}")
    host.write("settings")
    path = {"PATH": f"{host.project}/tools:{host.environment['PATH']}"}

    run = host.shell("--alert-command", "./tools/notify ./settings",
                     "--alert-webhook-file", "hook.url", env=path)

    for change in "echo >>tools/notify", "rm tools/notify", "mv tools other", "echo >settings":
        assert not run.can(change)
    assert TOKEN not in run.ask("cat hook.url; env")
    assert "notify exited with 127" in host.run("alert", "test", status=2).stdout
    assert "the command can write" in host.sealed("true", "--alert-command", "notify", env=path,
                                                  status=125).stderr
    assert "is missing" in host.sealed("true", "--alert-command", "cat ./later", status=125).stderr


def test_a_run_cannot_change_a_running_servers_alert_command(host):
    host.write("notify", "#!/bin/sh\n", 0o755)
    server = host.spawn(host.program, "serve", "--listen", "127.0.0.1:0", "--workers", "1",
                        "--alert-command", "./notify", stdout=subprocess.DEVNULL)
    assert server.stderr.readline().startswith(b"listening on")

    host.sealed("! echo >>notify")

    server.kill()
    server.wait(PATIENCE)
    host.sealed("echo >>notify")
