"""The editing commands change what they are asked to, keep the rest, and put only that in force."""
import datetime
import json
import re
import shlex
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def edit(eclusa):
    """Runs a command on a file with this text, and returns the file's new text."""
    def run(text, command, status=0):
        eclusa.policy_file.write_bytes(text.encode())
        eclusa.run("policy", *shlex.split(command), "--policy", "egress.yaml", status=status)
        return eclusa.policy_file.read_bytes().decode()

    return run


def verdict(eclusa, *request):
    answer = eclusa.json("policy", "check", *request, status=None)
    return answer["reason"] or answer["decision"]


@pytest.mark.parametrize("before, after", [
    ("", "allow:\n  - b.test\n"),
    ("# just a comment", "# just a comment\nallow:\n  - b.test\n"),
    ("deny: [x.test]  # no\n# end\n", "deny: [x.test]  # no\n# end\nallow:\n  - b.test\n"),
    ("allow:  # none\ndeny: x.test\n", "allow:  # none\n  - b.test\ndeny: x.test\n"),
    ("allow: ~\n", "allow: [b.test]\n"),
    ("allow:\n    - a.test  # é\n\n# next\ndeny: []\n",
     "allow:\n    - a.test  # é\n    - b.test\n\n# next\ndeny: []\n"),
    ("allow:\n- a.test", "allow:\n- a.test\n- b.test\n"),
    ("allow:\n  - host: a.test\n    reason: |\n      why\n\ndeny: []\n",
     "allow:\n  - host: a.test\n    reason: |\n      why\n  - b.test\n\ndeny: []\n"),
    ("allow: []\n", "allow: [b.test]\n"),
    ("allow: [ bücher.test, ]  # c\n", "allow: [ bücher.test, b.test, ]  # c\n"),
    ("allow: a.test  # one\n", "allow: [a.test, b.test]  # one\n"),
    ("\ufeffallow:\r\n  - a.test\r\n", "\ufeffallow:\r\n  - a.test\r\n  - b.test\r\n"),
    ('{"deny": ["x.test"]}', '{"deny": ["x.test"], allow: [b.test]}'),
    ("deny: &all [x.test]\nask: *all\n", "deny: &all [x.test]\nask: *all\nallow:\n  - b.test\n"),
    ("allow:\n  - b.test\n", "allow:\n  - b.test\n"),
])
def test_allow_adds_one_item_and_keeps_comments_and_layout(edit, before, after):
    assert edit(before, "allow b.test") == after


@pytest.mark.parametrize("before, after", [
    ("allow:\n  # why\n  - b.test  # own\n  - c.test\n", "allow:\n  # why\n  - c.test\n"),
    ("allow: [a.test, B.test, c.test]\n", "allow: [a.test, c.test]\n"),
    ("deny: [b.test]\n", "deny: []\n"),
    ("allow: [\n  a.test,  # a\n  # kept\n  b.test  # b\n]\n",
     "allow: [\n  a.test,  # a\n  # kept\n]\n"),
    ("allow:\n  - # own\n    host: b.test\n  - c.test\n", "allow:\n  - c.test\n"),
    ("allow: [\n  b.test,  # own\n  # kept\n  c.test,\n]\n", "allow: [\n  # kept\n  c.test,\n]\n"),
    ("allow:\n  - hosts: [a.test, b.test]\n    method: GET\n",
     "allow:\n  - hosts: [a.test]\n    method: GET\n"),
    ("allow:\n  - hosts: [b.test]\n    method: GET\n  - c.test\n", "allow:\n  - c.test\n"),
    ("allow:\n  - {name: b.test, host: a.test}\n", "allow:\n"),
])
def test_rm_takes_out_the_host_or_the_rule_and_nothing_else(edit, before, after):
    assert edit(before, "rm b.test") == after


@pytest.mark.parametrize("before, command", [
    ("allow: &same [a.test]\nask: *same\n", "allow b.test"),
    ("allow:\n  host: a.test\n  method: GET\n", "allow b.test"),
    ("allow:\n  - &it b.test\n  - {host: a.test, reason: *it}\n", "rm b.test"),
    ("alow: [a.test]\n", "allow b.test"),
    ("allow: [a.test\n", "allow b.test"),
    ("allow: [a.test]\n", "allow 'b .test'"),
    ("allow: [a.test]\n", "allow b.test --tunnel --method GET"),
    ("allow: [a.test]\n", "include githb"),
    ("allow: [a.test]\n", "include egress.yaml"),
    ("include: [github]\n", "rm api.github.com"),
    ("allow: [a.test]\n", "rm a.test b.test"),
    ("allow: [a.test]\n", "init"),
    ("allow: [a.test]\ndeny: [a.test]\n", "rm a.test"),
    ("allow: [b.test,\n  # about c\n  c.test]\n", "rm b.test"),
])
def test_an_edit_that_cannot_be_made_changes_nothing(edit, before, command):
    assert edit(before, command, status=2) == before


def test_options_become_the_rules_keys_and_text_stays_text(eclusa, edit):
    reason = 'a: b # "c"\n  - "**"'

    edit("", "allow 'a.test,*.b.test' --method get,POST --path '/v1/**' --address 10.0.0.0/8 "
             f"--secret acme --owner ops --name acme --for 1h --reason {shlex.quote(reason)}")

    [rule] = eclusa.json("policy", "ls", "--policy", "egress.yaml")
    left = datetime.datetime.fromisoformat(rule.pop("expires")) - datetime.datetime.now(
        datetime.timezone.utc)
    assert datetime.timedelta(minutes=55) < left <= datetime.timedelta(hours=1)
    assert rule.pop("file") == "egress.yaml"
    assert rule == {
        "decision": "allow", "name": "acme", "hosts": ["a.test", "*.b.test"],
        "methods": ["get", "POST"], "paths": ["/v1/**"], "addresses": ["10.0.0.0/8"],
        "secret": "acme", "expired": False, "reason": reason.replace("\n", "\\x0a"),
        "owner": "ops", "line": 2}


def test_rm_takes_a_range_an_include_or_one_side_of_a_host(eclusa, edit):
    (eclusa.folder / "t.yaml").write_text("")

    assert edit("deny: [10.0.0.0/8]\n", "rm 10.0.0.0/8") == "deny: []\n"
    assert edit("include: [./t.yaml, npm]\n", "rm t.yaml npm@1") == "include: []\n"
    assert edit("allow: a.b\ndeny: a.b\n", "rm a.b --from allow") == "allow: \ndeny: a.b\n"


def test_includes_are_found_beside_a_link_and_not_its_target(eclusa):
    (eclusa.folder / "real").mkdir()
    (eclusa.folder / "real" / "p.yaml").write_text("include: team.yaml\n")
    (eclusa.folder / "real" / "more.yaml").write_text("allow: more.test\n")
    (eclusa.folder / "team.yaml").write_text("")
    eclusa.policy_file.symlink_to("real/p.yaml")

    eclusa.run("policy", "include", "real/more.yaml", "--policy", "egress.yaml")

    assert verdict(eclusa, "--policy", "egress.yaml", "https://more.test/") == "allow"


def test_a_profile_gets_lists_of_its_own(edit):
    once = edit("allow: [a.test]\n", "deny b.test --profile ci")

    assert once == "allow: [a.test]\nprofiles:\n  ci:\n    deny:\n      - b.test\n"
    assert edit(once, "include npm --profile ci") == once + "    include:\n      - npm@1\n"
    assert edit(once, "rm a.test --profile ci", status=2) == once


def test_the_first_edit_starts_from_the_built_in_policy(eclusa):
    eclusa.run("policy", "allow", "network", "b.test")

    assert verdict(eclusa, "https://b.test/") == verdict(eclusa, "https://pypi.org/") == "allow"
    assert eclusa.record(action="policy_allow")


def test_init_and_reset_start_from_a_preset_and_lose_nothing(eclusa):
    eclusa.run("policy", "init", "deny-all")
    assert verdict(eclusa, "https://pypi.org/") == "not_allowed"
    eclusa.run("policy", "allow", "b.test")
    edited = (eclusa.home / "policy.yaml").read_text()

    eclusa.run("policy", "reset")
    eclusa.run("policy", "reset")

    assert verdict(eclusa, "https://pypi.org/") == "allow"
    assert verdict(eclusa, "https://b.test/") == "not_allowed"
    assert (eclusa.home / "policy.yaml.old").read_text() == edited


def test_an_edit_keeps_a_link_and_a_mode_and_makes_no_home(eclusa):
    real = eclusa.folder / "real.yaml"
    real.write_text("allow: []\n")
    real.chmod(0o640)
    eclusa.policy_file.symlink_to(real)

    eclusa.run("policy", "allow", "b.test", "--policy", "egress.yaml")

    assert eclusa.policy_file.is_symlink() and real.read_text() == "allow: [b.test]\n"
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert not eclusa.home.exists()


def test_an_allow_that_a_deny_outranks_says_so(eclusa):
    eclusa.run("policy", "deny", "**.b.test")

    assert "a deny always wins" in eclusa.run("policy", "allow", "a.b.test").stderr


def test_ls_spells_hosts_as_a_policy_does(eclusa):
    allowed = ["a.test", "a.test:22", "a.test:1-9", "a.test:*", "[2600::1]:22", "10.0.0.0/8:22"]
    eclusa.write_policy({"allow": {"hosts": allowed}, "deny": {"hosts": ["b.test", "b.test:22"]}})

    rules = eclusa.json("policy", "ls", "--policy", "egress.yaml")

    assert [rule["hosts"] for rule in rules] == [allowed, ["b.test", "b.test:22"]]
    assert "github-fetch" in eclusa.run("policy", "ls").stdout


def test_edits_are_in_force_when_they_return(eclusa, origin, serve):
    proxy = serve(None)

    eclusa.run("policy", "allow", origin.authority, "--address", origin.address)
    assert proxy.get(origin.url).status == 200
    eclusa.run("policy", "deny", origin.name)
    assert proxy.get(origin.url).refusal == (403, "denied_by_rule")
    eclusa.run("policy", "reset")
    assert proxy.get(origin.url).refusal == (403, "not_allowed")


def test_many_edits_at_once_all_land(eclusa, serve):
    proxy = serve({})

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda number: eclusa.run("policy", "allow", f"h{number}.test", "--policy",
                                                "egress.yaml"), range(10)))

    assert proxy.status()["policy"]["rules"] == 10


@pytest.mark.parametrize("meddled", ["egress.yaml", "team.yaml"])
def test_an_edit_does_not_carry_someone_elses_change_into_force(eclusa, origin, serve, meddled):
    (eclusa.folder / "team.yaml").write_text("")
    proxy = serve({"include": "team.yaml"})
    (eclusa.folder / meddled).write_text(json.dumps({"allow": [origin.rule()]}))

    result = eclusa.run("policy", "allow", "b.test", "--policy", "egress.yaml", status=2)

    assert f"{meddled} has changes that this command did not make" in result.stderr
    assert proxy.get(origin.url).refusal == (403, "not_allowed")
    assert "the last reload failed" in eclusa.run("status").stdout
    eclusa.run("reload")
    assert proxy.get(origin.url).status == 200


@pytest.mark.parametrize("target", ["base.yaml", "release.yaml", "new.yaml"])
def test_an_edit_does_not_carry_a_moved_link_into_force(eclusa, serve, target):
    for name in "base", "release", "new", "denies", "added":
        (eclusa.folder / f"{name}.yaml").write_text(f"deny: {name}.test")
    proxy = serve({"include": ["base.yaml", "denies.yaml"],
                   "profiles": {"release": {"include": "release.yaml"}}})
    digest = proxy.status()["policy"]["digest"]
    (eclusa.folder / "denies.yaml").unlink()
    (eclusa.folder / "denies.yaml").symlink_to(target)

    eclusa.run("policy", "include", "added.yaml", "--policy", "egress.yaml", status=2)

    assert proxy.status()["policy"]["digest"] == digest


def test_deleting_the_file_does_not_make_the_next_edit_widen_it(eclusa, serve):
    proxy = serve({})
    eclusa.policy_file.unlink()

    eclusa.run("policy", "deny", "b.test", "--policy", "egress.yaml", status=2)

    assert proxy.status()["policy"]["rules"] == 0


def test_an_included_file_can_be_added_and_then_edited(eclusa, origin, serve):
    (eclusa.folder / "team.yaml").write_text("")
    proxy = serve({})

    eclusa.run("policy", "include", "team.yaml", "--policy", "egress.yaml")
    eclusa.run("policy", "allow", origin.authority, "--address", origin.address,
               "--policy", "team.yaml")

    assert proxy.get(origin.url).status == 200


def test_an_edit_that_misses_the_running_policy_fails_unless_it_was_aimed_elsewhere(eclusa, serve):
    serve({})

    assert "does not read this file" in eclusa.run("policy", "deny", "b.test", status=2).stderr
    eclusa.run("policy", "deny", "b.test", "--policy", "other.yaml", status=2)
    eclusa.run("policy", "deny", "c.test", "--policy", "other.yaml")


def test_the_commands_that_eclusa_suggests_work(eclusa, origin, serve):
    proxy = serve([{"host": origin.authority, "method": "GET"}])
    suggested = [
        re.search("`(.*)`", proxy.request("PUT", f"{origin.url}/it's").explanation)[1],
        re.search("`(.*)`", proxy.get("https://github.com/").explanation)[1],
        eclusa.set_secret("acme", "real-key", "--host", "*.acme.test").stderr.splitlines()[-1],
    ]

    for command in suggested:
        eclusa.run(*shlex.split(command)[1:])

    policy = ("--policy", "egress.yaml")
    assert verdict(eclusa, *policy, "PUT", f"{origin.url}/it's") == "allow"
    assert verdict(eclusa, *policy, "PUT", f"{origin.url}/other") == "path_not_allowed"
    assert verdict(eclusa, *policy, "https://github.com/") == "allow"
    assert proxy.status()["secrets"] == ["acme"]


def test_no_command_is_suggested_that_does_more_than_it_seems_to(serve):
    proxy = serve([{"host": "a.test", "method": "GET"},
                   {"host": "key.test", "method": "GET", "secret": "acme"}])

    assert "eclusa policy allow" in proxy.request("PUT", "https://a.test/x").explanation
    assert "policy include" not in proxy.get("https://pypi.org/").explanation
    for request in ("PUT https://a.test/**", "PUT https://a.test/%2a", "ANY https://a.test/",
                    "ALL https://a.test/", "PUT https://a.test/%6%31dmin",
                    "PUT https://key.test/x", "GET http://127.0.0.1:9/"):
        assert "eclusa policy allow" not in proxy.request(*request.split()).explanation
