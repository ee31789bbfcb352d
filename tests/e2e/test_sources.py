"""Secrets that renew themselves: when a source is asked, and what serves meanwhile."""
import json
import os
from datetime import datetime, timedelta, timezone

import pytest

from harness.origin import Handover
from harness.pod import project
from harness.processes import has_ended
from harness.run import host_fixture  # noqa: F401
from harness.sandbox import Guest
from harness.source import HOST, Issuer, oauth, replace_text, sent, source_of
from harness.wait import wait_for

OFTEN = ("--refresh", "500ms")


def test_a_failing_command_leaves_the_last_value(eclusa, serve, origin, tmp_path):
    (tmp_path / "key").write_text("first\n")
    eclusa.set_secret("acme", "", *HOST, "--command", "cat ./key", *OFTEN)
    proxy = serve([origin.rule(secret="acme")])
    assert sent(proxy, origin) == "first"

    replace_text(tmp_path / "key", "second\n")
    wait_for(lambda: sent(proxy, origin) == "second")
    (tmp_path / "key").unlink()
    wait_for(lambda: proxy.status()["warnings"])

    assert sent(proxy, origin) == "second"


def test_a_refresh_token_rotates_and_an_outage_ends_in_a_refusal(eclusa, serve, make_origin):
    """Tokens last long while requests must pass, and are brief only for the outage."""
    forms, lifetime, down = [], 3600, False

    def issue(wire, request):
        body = wire.read_body(request).body.decode()
        if down:
            return wire.reply(b"canary", "500 Down")
        forms.append(body)
        wire.reply(json.dumps({"access_token": f"a{len(forms)}", "expires_in": lifetime,
                               "refresh_token": f"r{len(forms)}"}).encode())

    def time_left():
        expires = eclusa.json("secret", "ls")[0]["expires"].replace("Z", "+00:00")
        return datetime.fromisoformat(expires) - datetime.now(timezone.utc)

    origin, issuer = make_origin(), make_origin(issue, name="login.test")
    eclusa.set_secret("acme", "r0", *HOST, "--oauth", f"{issuer.url}/token", "--client-id", "c",
                      "--refresh-token", *OFTEN)
    proxy, _ = [serve([origin.rule(secret="acme")]) for _ in range(2)]
    wait_for(lambda: proxy.get(origin.url).status == 200, "the first token")
    wait_for(lambda: sent(proxy, origin) not in ("a1", "a2"), "two rotations")
    lifetime = 2
    wait_for(lambda: time_left() < timedelta(minutes=1), "a brief token")
    down = True
    wait_for(lambda: "500" in str(proxy.status()["problems"]), "the outage to outlast the token")

    assert all(f"refresh_token=r{number}&" in form for number, form in enumerate(forms))
    assert proxy.get(origin.url).refusal == (503, "secret_unavailable")
    assert "canary" not in proxy.log + json.dumps(proxy.status())


def test_a_run_cannot_read_or_change_a_sources_file(host):
    key = host.write("key", "real-value\n")
    host.set_secret("acme", "", *HOST, "--file", key)

    assert "real-value" not in host.sealed("cat key; echo x > key; rm key; true").stdout
    assert key.read_text() == "real-value\n"


def test_cut_closes_what_carries_the_old_value(eclusa, serve, make_origin):
    handover = Handover()
    origin = make_origin(handover)
    eclusa.set_secret("acme", "old", *HOST)
    with serve([origin.rule(secret="acme")]).inside(origin) as wire:
        wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        with handover.take()[0]:
            eclusa.set_secret("acme", "new", "--cut", "--expires", "30d")

            assert wire.read_message().status == 403
    eclusa.record(secret="acme", kind="http")
    assert {"expires", "last_used"} <= set(eclusa.json("secret", "ls")[0])


def download(guest, origin, handover):
    """Both ends of a request that the origin has not answered yet."""
    return guest.begin(origin), handover.take()[0]


def test_cut_tells_a_sandboxs_own_value_from_the_shared_one(eclusa, serve, make_origin):
    origin = make_origin(handover := Handover())
    eclusa.set_secret("acme", "shared", *HOST)
    proxy = serve([origin.rule(secret="acme")])
    guest, other = Guest.create(proxy, "task"), Guest.create(proxy, "other")
    before = download(guest, origin, handover)
    eclusa.set_secret("acme", "own", "--sandbox", "task")
    own, spared = download(guest, origin, handover), download(guest, origin, handover)

    eclusa.set_secret("acme", "shared-2", "--cut")

    assert before[0].read_message().status == 403
    spared[1].reply(headers={"Connection": "close"})
    assert spared[0].read_message().status == 200
    shared = download(other, origin, handover)

    eclusa.set_secret("acme", "own-2", "--sandbox", "task", "--cut")
    eclusa.set_secret("acme", "shared-3")

    assert own[0].read_message().status == 403
    shared[1].reply()
    assert shared[0].read_message().status == 200


@pytest.mark.parametrize("whose", [(), ("--sandbox", "task")])
def test_an_expired_value_is_not_sent_until_it_is_set_again(eclusa, serve, origin, whose):
    guest = Guest.create(serve([origin.rule(secret="acme")]), "task")
    eclusa.set_secret("acme", "brief", *HOST, *whose, "--expires", "2s")

    wait_for(lambda: not eclusa.json("secret", "ls", *whose)[0]["available"])

    assert guest.get(origin).refusal == (503, "secret_unavailable") and not origin.requests
    assert "expired" in eclusa.run("secret", "ls", *whose).stdout
    eclusa.set_secret("acme", "lasting", *whose)
    assert guest.get(origin).status == 200
    assert "expires" not in eclusa.json("secret", "ls", *whose)[0]


def test_expires_ends_a_source_too(eclusa, serve, origin):
    eclusa.set_secret("acme", "", *HOST, "--command", "echo value", *OFTEN, "--expires", "3s")
    proxy = serve([origin.rule(secret="acme")])

    wait_for(lambda: "the secret acme has expired" in proxy.status()["warnings"])

    assert proxy.get(origin.url).refusal == (503, "secret_unavailable")


def test_ls_shows_sources_expiries_own_copies_and_whose_use_it_was(eclusa, serve, origin):
    eclusa.set_secret("acme", "", *HOST, "--command", "echo hidden", "--expires", "2099-01-01")
    guest = Guest.create(serve([origin.rule(secret="acme")]), "task")
    eclusa.set_secret("acme", "own", "--sandbox", "task", "--expires", "30d")
    eclusa.set_secret("only", "own", *HOST, "--sandbox", "task")
    guest.get(origin)
    used = eclusa.record(kind="http")["time"]

    shared, = eclusa.json("secret", "ls")
    listed = eclusa.run("secret", "ls")
    own = eclusa.run("secret", "ls", "--sandbox", "task").stdout.split("\n")[1]

    assert shared["sandboxes"] == ["task"] and "last_used" not in shared
    assert shared["expires"].startswith("2099-01-02T00:00:00")
    assert shared["source"]["from"].endswith("/echo") and "hidden" not in str(shared)
    row = listed.stdout.split("\n")[1].split()
    assert row[:3] + row[-4:] == ["acme", "command", "1", "-", "task", "-", "api.test"]
    assert "only is not shared, but these sandboxes have their own: task" in listed.stderr
    assert "stored" in own and "in 30d" in own and " ago" in own
    assert eclusa.json("secret", "ls", "--sandbox", "task")[0]["last_used"] == used


def test_a_file_is_followed_through_kubernetes_swap_of_links(eclusa, serve, origin, tmp_path):
    project(tmp_path / "volume", {"key": "first"})
    eclusa.set_secret("acme", "", *HOST, "--file", "volume/key", *OFTEN)
    proxy = serve([origin.rule(secret="acme")])
    assert sent(proxy, origin) == "first"

    project(tmp_path / "volume", {"key": "second\r\n"})

    wait_for(lambda: sent(proxy, origin) == "second")
    assert eclusa.record(action="secret_refresh", secret_version=2)["secret"] == "acme"


def test_a_run_uses_but_cannot_read_what_kubernetes_swaps_in(host, origin):
    volume = host.project / "volume"
    project(volume, {"key": "first"})
    host.set_secret("acme", "", *HOST, "--file", volume / "key", *OFTEN)
    host.write_policy([origin.rule(secret="acme")])
    run = host.shell()

    project(volume, {"key": "second"})

    wait_for(lambda: run.ask(f"curl -sS {origin.url}")
             and origin.requests[-1].get("Authorization") == "Bearer second")
    assert "second" not in run.ask("cat volume/key volume/..*/key; true")


@pytest.mark.parametrize("text, cause", [("", "is empty"), ("a\nb\n", "more than one line"),
                                         ('{"Expiration": "soon"}', "is not a time"),
                                         ('{"Expiration": "2020-01-01T00:00:00Z"}', "expired")])
def test_a_bad_value_does_not_replace_a_good_one(eclusa, serve, origin, tmp_path, text, cause):
    replace_text(tmp_path / "key", "good")
    eclusa.set_secret("acme", "", *HOST, "--file", "key", *OFTEN)
    proxy = serve([origin.rule(secret="acme")])

    replace_text(tmp_path / "key", text)

    assert cause in wait_for(lambda: source_of(proxy).get("error"))
    assert sent(proxy, origin) == "good"


def test_a_source_goes_on_through_a_rekey_and_after_it(eclusa, serve, origin, tmp_path):
    replace_text(tmp_path / "key", "first")
    eclusa.set_secret("acme", "", *HOST, "--file", "key", *OFTEN)
    proxy = serve([origin.rule(secret="acme")])

    eclusa.run("secret", "rekey")

    replace_text(tmp_path / "key", "second")
    wait_for(lambda: sent(proxy, origin) == "second")
    proxy.stop()
    replace_text(tmp_path / "key", "third")
    proxy = serve([origin.rule(secret="acme")])
    wait_for(lambda: sent(proxy, origin) == "third")


def test_an_expiration_sets_the_schedule(eclusa, serve, origin, tmp_path):
    end = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(hours=3)
    replace_text(tmp_path / "key", json.dumps({"Expiration": end.isoformat()}, indent=2))
    eclusa.set_secret("acme", "", *HOST, "--command", "cat ~/key")
    proxy = serve([origin.rule(secret="acme")])

    due = datetime.fromisoformat(wait_for(lambda: source_of(proxy).get("next")))

    assert datetime.fromisoformat(eclusa.json("secret", "ls")[0]["expires"]) == end
    assert round((end - due) / timedelta(minutes=10)) == 6


def test_the_last_value_serves_until_it_expires_and_then_only_its_requests_fail(
        eclusa, serve, make_origin):
    origin, other = make_origin(), make_origin(name="other.test")
    issuer = Issuer(make_origin, lifetime=3600)
    eclusa.set_secret("acme", "secret", *oauth(issuer), *OFTEN)
    proxy = serve([origin.rule(secret="acme"), other.rule()])
    wait_for(lambda: proxy.get(origin.url).status == 200)

    issuer.down = True
    wait_for(lambda: source_of(proxy)["failures"])
    assert sent(proxy, origin) == f"token-{len(issuer.calls)}"
    assert "last value serves" in proxy.status()["warnings"][0]
    assert "answered 500" in eclusa.record(action="secret_refresh", secret="acme")["error"]

    issuer.lifetime, issuer.remaining, issuer.down = 1, 1, False
    wait_for(lambda: proxy.status()["problems"])
    assert proxy.get(origin.url).refusal == (503, "secret_unavailable")
    assert proxy.get(other.url).status == 200

    issuer.lifetime, issuer.remaining = 3600, -1
    wait_for(lambda: proxy.get(origin.url).status == 200)
    wait_for(lambda: "the source of acme works again" in proxy.log)


def test_each_failure_doubles_the_pause(eclusa, serve, make_origin, origin):
    issuer = Issuer(make_origin)
    issuer.down = True
    eclusa.set_secret("acme", "secret", *oauth(issuer))
    proxy = serve([origin.rule(secret="acme")])

    source = wait_for(lambda: (now := source_of(proxy))["failures"] >= 3 and now)

    tries = [*issuer.refused[:source["failures"]],
             datetime.fromisoformat(source["next"]).timestamp()]
    assert all(later - earlier > 2 ** number - 0.01
               for number, (earlier, later) in enumerate(zip(tries, tries[1:])))


def test_a_hung_source_holds_up_nothing_else(eclusa, serve, make_origin, origin, tmp_path):
    issuer = make_origin(handover := Handover(), name="login.test")
    other = make_origin(name="other.test")
    eclusa.set_secret("hung", "secret", "--host", "other.test", "--oauth", issuer.url,
                      "--client-id", "c", "--timeout", "10m")
    replace_text(tmp_path / "key", "first")
    eclusa.set_secret("acme", "", *HOST, "--file", "key", *OFTEN)
    proxy = serve([origin.rule(secret="acme"), other.rule(secret="hung")])

    with handover.take()[0] as waiting:
        replace_text(tmp_path / "key", "second")
        eclusa.run("reload")

        wait_for(lambda: sent(proxy, origin) == "second")
        assert proxy.get(other.url).refusal == (503, "secret_unavailable")
        assert handover.arrivals.empty()
        waiting.reply(b'{"access_token": "at-last"}')
        wait_for(lambda: proxy.get(other.url).status == 200)


def test_a_server_that_never_answers_is_given_up(eclusa, serve, make_origin, origin):
    issuer = make_origin(Handover(), name="login.test")
    eclusa.set_secret("acme", "secret", *oauth(issuer), "--timeout", "500ms")
    proxy = serve([origin.rule(secret="acme")])

    assert "Timeout" in wait_for(lambda: source_of(proxy).get("error"))


def test_a_command_that_hangs_is_ended_with_its_children(eclusa, serve, origin, tmp_path):
    (tmp_path / "script").write_text(f"""
        if test -e {tmp_path}/hang; then sleep 60 & echo $! >>{tmp_path}/pids; wait; fi
        echo value""")
    eclusa.set_secret("acme", "", *HOST, "--command", "sh ./script", *OFTEN, "--timeout", "2s")
    proxy = serve([origin.rule(secret="acme")])

    (tmp_path / "hang").touch()

    assert "did not finish in time" in wait_for(lambda: source_of(proxy).get("error"))
    (tmp_path / "hang").unlink()
    wait_for(lambda: has_ended((tmp_path / "pids").read_text().split()[0]), "the child's end")
    assert sent(proxy, origin) == "value"


def test_a_commands_words_are_a_shells_with_nothing_expanded(eclusa, serve, origin):
    line = r"""printf %s, a\ b 'c $d' "e\"f" '' * """ + "\\\n\tg"

    eclusa.set_secret("acme", "", *HOST, "--command", line)

    assert sent(serve([origin.rule(secret="acme")]), origin) == 'a b,c $d,e"f,,*,g,'


def test_a_source_that_cannot_work_is_refused_and_the_old_value_stays(eclusa, tmp_path):
    eclusa.set_secret("acme", "old", *HOST)
    os.mkfifo(tmp_path / "pipe")

    for options, cause in [
        (("--command", "true && echo x"), "no shell"), (("--command", "echo 'x"), "not closed"),
        (("--command", " "), "is empty"), (("--command", "no-such-program"), "PATH"),
        (("--command", "./missing"), "No such file"), (("--command", "false"), "exited with 1"),
        (("--command", "yes"), "far more"), (("--file", "pipe"), "not a plain file"),
        (("--file", "a", "--command", "b"), "one source"), (("--refresh", "1m"), "go with"),
        (("--oauth", "http://login.test", "--client-id", "c"), "needs https"),
        (("--oauth", "https://a:b@login.test", "--client-id", "c"), "no user or password"),
        (("--field", "k"), "goes with --vault"), (("--expires", "2020-01-01"), "has passed"),
        (("--github-app", "1", "--installation", "2"), "not an RSA private key"),
    ]:
        assert cause in eclusa.run("secret", "set", "acme", *options, input="x", status=2).stderr
    assert eclusa.json("secret", "ls")[0]["version"] == 1


def test_a_run_cannot_change_a_sources_program_or_add_to_its_path(host, origin):
    host.write("tools/note")
    settings = host.write("settings", "first")
    text = '#!/bin/sh\ncat "${1#--from=}"\n'
    program = host.write("bin/token", text, 0o755)
    host.set_secret("acme", "", *HOST, "--command", f"bin/token --from={settings}", *OFTEN)
    host.write_policy([origin.rule(secret="acme")])
    run = host.shell(env={"PATH": f"{host.project}/tools:{host.environment['PATH']}"})

    for change in ("echo x >> bin/token", "rm bin/token", "mv bin old", "echo x > settings"):
        assert not run.can(change)
    run.ask("printf '#!/bin/sh\\necho planted' > tools/cat; chmod +x tools/cat")
    settings.write_text("second")

    wait_for(lambda: run.ask(f"curl -sS {origin.url}")
             and origin.requests[-1].get("Authorization") == "Bearer second")
    assert program.read_text() == text


@pytest.mark.parametrize("named", ["project/token", "link"])
def test_a_run_is_refused_if_its_command_could_make_a_sources_missing_program(host, named):
    program = host.write("token", "#!/bin/sh\necho value\n", 0o755)
    (host.folder / "link").symlink_to(program)
    host.set_secret("acme", "", *HOST, "--command", host.folder / named)
    program.unlink()

    result = host.sealed("echo ran", status=125)

    assert not result.stdout and "the command could make it" in result.stderr


def test_a_run_does_not_run_a_program_that_its_command_can_change(host, origin):
    host.write_policy([origin.rule(secret="acme")])
    host.write("token", "#!/bin/sh\necho value\n", 0o755)
    run = host.shell()

    host.run("secret", "set", "acme", *HOST, "--command", "./token", *OFTEN, status=None)

    instance = wait_for(lambda: [each for each in host.json("status", status=None)["instances"]
                                 if each["sources"]["acme"]["failures"]])[0]
    assert "this run's command can change" in instance["sources"]["acme"]["error"]
    run.finish()
