"""`policy diff` says what becomes reachable. tests/unit/diff.c proves it on random policies."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.program import ECLUSA

AT = ("--at", "2027-01-01")
MANUAL = Path(__file__).parents[2] / "docs/review.md"


@pytest.fixture
def diff(eclusa):
    def run(old, new, *options, status=None):
        (eclusa.folder / "old.yaml").write_text(old)
        (eclusa.folder / "new.yaml").write_text(new)
        return eclusa.run("policy", "diff", "old.yaml", "new.yaml", *AT, *options, status=status)

    return run


def changes_of(result):
    return json.loads(result.stdout)["changes"]


def answer(eclusa, policy, change):
    example = {"at": AT[1], **change["example"]}
    method, url = example.pop("method"), example.pop("url")
    facts = [word for key, value in example.items() for word in (f"--{key}", value)]
    found = eclusa.json("policy", "check", "--policy", policy, "--profile", change["profile"],
                        *facts, method, url, status=None)
    return found["decision"], found["secret"]


def get(rest="", host="a.test"):
    return f"{{host: '{host}', method: GET, reason: r, {rest}}}"


WIDENINGS = [
    ("host", [], "", f"allow: [{get()}]"),
    ("host", [], f"allow: [{get()}]\ndeny: a.test", f"allow: [{get()}]"),
    ("host", [], f"allow: [{get(host='*.a.test')}]", f"allow: [{get(host='**.a.test')}]"),
    ("port", [], f"allow: [{get()}]", f"allow: [{get()}, {get(host='a.test:8443')}]"),
    ("method", ["write_method"], f"allow: [{get()}]", "allow: [{host: a.test, reason: r}]"),
    ("path", [], f"allow: [{get('path: /a/*')}]", f"allow: [{get('path: /a/**')}]"),
    ("path", [], f"allow: [{get()}]\ndeny: [{get('path: /a')}]", f"allow: [{get()}]"),
    ("address", ["private_range"], f"allow: [{get()}]",
     f"allow: [{get('addresses: [0.0.0.0/0, ' + repr('::/0') + ', 10.1.0.0/16]')}]"),
    ("address", [], f"allow: [{get()}]\ndeny: 8.8.8.0/24", f"allow: [{get()}]"),
    ("country", [], f"allow: [{get('country: DE')}]", f"allow: [{get('countries: [DE, FR]')}]"),
    ("asn", [], f"allow: [{get('asn: 64500')}]", f"allow: [{get()}]"),
    ("tunnel", ["tunnel"], "allow: a.test", "allow: [{host: a.test, tunnel: true, reason: r}]"),
    ("secret", ["secret"], f"allow: [{get()}]", f"allow: [{get()}, {get('secret: k')}]"),
    ("ask", [], f"ask: [{get()}]", f"allow: [{get()}]"),
    ("expiry", ["expiry_lifted"], f"allow: [{get('expires: 2027-02-01')}]", f"allow: [{get()}]"),
    ("expiry", ["expiry_lifted"], f"allow: [{get('expires: 2026-02-01')}]", f"allow: [{get()}]"),
    ("expiry", ["expiry_lifted"], f"allow: [{get()}]\ndeny: a.test",
     f"allow: [{get()}]\ndeny: [{{host: a.test, expires: 2027-02-01}}]"),
    ("host", ["no_reason"], "", "allow: [{host: a.test, method: GET}]"),
    ("host", ["public_wildcard"], "", f"allow: [{get(host='*.github.io')}]"),
    ("host", ["public_wildcard"], "", f"allow: [{get(host='*.blob.core.windows.net')}]"),
    ("host", ["public_wildcard"], "", f"allow: [{get(host='**.co.uk')}]"),
    ("host", ["public_wildcard"], "", f"allow: [{get(host='0.0.0.0/1')}]"),
    ("host", ["public_wildcard", "open_host"], "", f"allow: [{get(host='**')}]"),
    ("host", ["open_host"], "", f"allow: [{get(host='webhook.site')}]"),
    ("host", [], "", f"allow: [{get(host='pastebin.com')}]"),
    ("host", ["open_host", "write_method"], "", "allow: [{host: '*.slack.com', reason: r}]"),
]


@pytest.mark.parametrize("dimension, risks, narrow, wide", WIDENINGS)
def test_one_change_is_found_both_ways_with_an_example_that_check_confirms(
        eclusa, diff, dimension, risks, narrow, wide):
    undone, = changes_of(diff(wide, narrow, "--json", status=0))
    change, = changes_of(diff(narrow, wide, "--json", status=1))

    assert (change["kind"], change["dimension"], change["risks"]) == ("widened", dimension, risks)
    assert (undone["kind"], undone["dimension"], undone["risks"]) == ("narrowed", dimension, [])
    for policy, side in ("old.yaml", change["before"]), ("new.yaml", change["after"]):
        assert answer(eclusa, policy, change) == (side["decision"], side["secret"])
    assert answer(eclusa, "old.yaml", change) != answer(eclusa, "new.yaml", change)


@pytest.mark.parametrize("old, new", [
    ("allow: [a.test, b.test]", "allow: [{name: both, hosts: [B.test., a.test], owner: me}]"),
    ("allow: a.test", "allow: [a.test:80, a.test:443]"),
    ("allow: '**.a.test'", "allow: ['*.a.test', '**.*.a.test', b.a.test]"),
    ("allow: 10.0.0.0/8", "allow: [10.0.0.0/9, 10.128.0.0/9]"),
    ("allow: [{host: a.test, paths: [/v1, /v1/*, /v1/*/*]}]",
     "allow: [{host: a.test, path: /v1/*}, {host: a.test, paths: [/v1/*/*, /v1]}]"),
    ("allow: a.test\ndeny: b.test", "allow: a.test"),
    ("deny: a.test", "allow: a.test\ndeny: a.test"),
    ("", "allow: [{host: a.test, expires: 2026-01-01}]"),
    ("include: github", "include: [github@1, locked-down]"),
    ("limits: {requests: 10/s}", "limits: {requests: [10/s, 600/min]}"),
])
def test_saying_the_same_in_another_way_is_no_change(diff, old, new):
    assert changes_of(diff(old, new, "--json", status=0)) == []
    assert "No change" in diff(new, old, status=0).stdout


def test_a_removed_deny_is_shown_by_what_lay_under_it(diff):
    allow = "allow: [{name: docs, host: b.a.test, method: GET, path: /x/**}, c.test]\n"

    change, = changes_of(diff(allow + "deny: ['**.a.test']", allow, "--json", status=1))

    assert change["summary"] == "GET to b.a.test on /x/**"
    assert [change[key] for key in ("in", "line", "allowed_by")] == ["old", 2, "docs"]


def test_a_path_that_only_an_odd_spelling_reaches_is_found(eclusa, diff):
    split = "allow: [{host: a.test, path: /*, secret: k}, {host: a.test, path: /*/*, secret: k%s}]"
    changes = changes_of(diff(split % ", own_credential: deny", split % "", "--json", status=1))
    odd, = [change for change in changes if change["dimension"] == "path"]
    assert "odd spellings" in odd["summary"]
    assert answer(eclusa, "old.yaml", odd) == ("deny", None)
    assert answer(eclusa, "new.yaml", odd) == ("allow", "k")


def test_a_rule_that_expires_does_not_hide_one_that_lasts(diff):
    new = f"allow:\n  - {get('expires: 2027-02-01')}\n  - {get('path: /a')}"

    changes = changes_of(diff("", new, "--json", status=1))

    assert [(each["line"], each["summary"]) for each in changes] == [
        (2, "GET to a.test, until the end of 2027-02-01"), (3, "GET to a.test on /a")]


def test_a_deny_that_expires_says_until_when(diff):
    new = "allow: a.test\ndeny: [{host: a.test, expires: '2027-02-01T09:30:00Z'}]"

    assert "- any method to a.test, until 2027-02-01 09:30 UTC" in diff("allow: a.test", new).stdout


def test_a_change_in_one_country_does_not_stand_for_another(diff):
    changes = changes_of(diff(f"allow: [{get('path: /a, country: DE')}]",
                              f"allow: [{get('countries: [DE, FR, US]')}]", "--json", status=1))

    assert sorted(each["summary"] for each in changes) == [
        "GET to a.test in FR, US", "GET to a.test on any path in DE, FR, US"]


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_a_long_list_is_shown_whole(diff, form):
    hosts = [f"h{n}.test" for n in range(20)] + ["*.github.io"]
    new = json.dumps({"allow": [{"hosts": hosts, "methods": "GET HEAD A B C D DELETE".split()}]})

    shown = diff("", new, "--format", form).stdout

    assert all(host in shown for host in hosts) and "DELETE" in shown
    assert "an address in *.github.io" in shown


def test_a_wildcard_over_older_rules_is_one_change(diff):
    old = (f"profiles: {{ci: {{allow: [{get()}]}}}}\n"
           f"allow:\n  - {get('expires: 2027-02-01', 'b.test')}")

    assert "1 widened" in diff(old, old + "\n  - '**'").stdout


def test_taking_a_secret_off_says_that_the_clients_own_passes(diff):
    def kinds(options):
        old, new = f"allow: [{get()}, {get(options)}]", f"allow: [{get()}]"
        changes = changes_of(diff(old, new, "--json"))
        assert changes[-1]["summary"].endswith("where a client's own credential now passes")
        return [each["kind"] for each in changes]

    assert kinds("secret: k") == ["narrowed"]
    assert kinds("secret: k, own_credential: deny") == ["widened", "narrowed"]


def test_kinds_of_file_can_be_denied_over_a_preset(diff):
    kinds = "exe dll sh bat ps1 msi dmg apk deb rpm".split()
    deny = json.dumps([{"host": "**", "paths": [f"/**/*.{kind}" for kind in kinds]}])

    changes = changes_of(diff("include: github@1", f"include: github@1\ndeny: {deny}", "--json",
                              status=0))

    assert any(len(each["paths"]) == len(kinds) for each in changes)


def test_every_denied_range_that_goes_is_listed(diff):
    ranges = [f"8.8.{n}.0/24" for n in range(0, 40, 2)]
    rules = "allow: [a.test, b.test]\n"

    change, = changes_of(diff(rules + json.dumps({"deny": [{"hosts": ranges}]})[1:-1], rules,
                              "--json", status=1))

    assert (change["addresses"], change["hosts"]) == (ranges, ["a.test", "b.test"])


@pytest.mark.parametrize("options", ["optional: true", "own_credential: keep"])
def test_letting_a_clients_credential_pass_is_a_widening(diff, options):
    change, = changes_of(diff(f"allow: [{get('secret: k')}]",
                              f"allow: [{get('secret: k, ' + options)}]", "--json", status=1))

    assert (change["dimension"], change["risks"]) == ("credential", ["own_credential"])


def test_the_addresses_behind_an_ask_count_though_check_stops_before_them(diff):
    old, new = (f"ask: [{get(f'addresses: {ranges}')}]" for ranges in ("10.1.0.0/16", "10.0.0.0/8"))

    change, = changes_of(diff(old, new, "--json", status=1))

    assert change["risks"] == ["private_range"] and "example" not in change


@pytest.mark.parametrize("old, new, kinds", [
    ("requests: 600/min", "requests: 601/min", ["widened"]),
    ("requests: 600/min", "", ["widened"]),
    ("requests: 600/min", "requests: 10/s", ["narrowed"]),
    ("requests: 600/min", "requests: 11/s", ["widened", "narrowed"]),
    ("upload: 1GB", "upload: 1MB/day", ["widened", "narrowed"]),
    ("", "connections: 5", ["narrowed"]),
])
def test_limits_are_compared_by_what_they_let_through(diff, old, new, kinds):
    changes = changes_of(diff(f"limits: {{{old}}}", f"limits: {{{new}}}", "--json"))

    assert [(each["kind"], each["dimension"], each["line"]) for each in changes] == [
        (kind, "limit", 1) for kind in kinds]
    assert [each["risks"] for each in changes] == [
        ["limit_lifted"] if kind == "widened" else [] for kind in kinds]


def test_a_change_is_reported_for_each_profile_that_it_is_new_to(diff):
    profiles = "profiles: {has: {allow: a.test}, lacks: {}, bars: {deny: a.test}}\n"

    changes = changes_of(diff(profiles, profiles + "allow: a.test", "--json", status=1))

    assert [each["profile"] for each in changes] == ["default", "lacks"]
    assert diff(profiles, profiles + "allow: a.test").stdout.count("profile   default, lacks") == 1


def test_a_profile_that_comes_shows_its_own_rules_and_one_that_goes_narrows(diff):
    changes = changes_of(diff(
        "allow: a.test\nlimits: {requests: 1/s}\nprofiles: {gone: {allow: b.test}}",
        "allow: a.test\nlimits: {requests: 1/s}\n"
        "profiles: {fresh: {allow: c.test, deny: a.test, limits: {requests: unlimited}}}",
        "--json", status=1))

    assert [(each["kind"], each["dimension"], each["profile"]) for each in changes] == [
        ("widened", "host", "fresh"), ("widened", "limit", "fresh"),
        ("widened", "profile", "fresh"), ("narrowed", "profile", "gone")]


def test_the_gravest_change_comes_first(diff):
    rules = [get(), "{host: b.test, reason: r}", "{host: c.test, tunnel: true, reason: r}",
             get("secret: k", "d.test")]

    changes = changes_of(diff("allow: z.test", f"allow: [{', '.join(rules)}]", "--json", status=1))

    assert [each["hosts"][0][0] for each in changes] == list("dcbaz")


@pytest.mark.parametrize("new, widened, risk", [
    ("", 0, 0), (f"allow: [{get()}]", 1, 0), ("allow: a.test", 1, 1)])
def test_fail_on_sets_the_exit_status(diff, new, widened, risk):
    for word, status in ("widened", widened), ("risk", risk), ("never", 0):
        diff("allow: z.test", new, "--fail-on", word, status=status)


@pytest.mark.parametrize("form", ["text", "markdown", "json"])
def test_a_pair_that_is_too_complex_is_never_called_unchanged(diff, form):
    result = diff("allow: [{host: a.test, path: /a%2*}]", "allow: [{host: a.test, path: /a%3*}]",
                  "--format", form, "--fail-on", "never", status=2)

    assert "too complex" in result.stderr and "No change" not in result.stdout
    assert "Too complex" in result.stdout or json.loads(result.stdout)["complete"] is False


def test_a_policys_text_stays_text_in_every_format(diff):
    hostile = "\x1b[2J\u202e\n+ fake <img src=x> `` | @team [a](https://x.test) **b**"
    new = json.dumps({"allow": [{"host": "a.test", "path": "/`<b>|", "name": hostile,
                                 "reason": hostile, "owner": "`"}]})

    text, markdown, data = (diff("", new, "--format", form, status=1).stdout
                            for form in ("text", "markdown", "json"))

    for output in text, markdown, json.loads(data)["changes"][0]["reason"]:
        assert "fake" in output and not re.search("\x1b|\u202e|\n\\+ fake", output)
    outside = re.sub(r"<code>[\w ,/&#;→-]*</code>|`[^`<>|@\[]*`", "", markdown)
    assert not re.search(r"[`<>|@\[]|fake", outside)


def test_colour_is_only_for_a_terminal_that_wants_it(eclusa, diff):
    assert "\x1b" not in diff("", "allow: a.test").stdout
    for variables, coloured in ({}, True), ({"NO_COLOR": "1"}, False):
        master, slave = os.openpty()
        subprocess.run([ECLUSA, "policy", "diff", "old.yaml", "new.yaml"], cwd=eclusa.folder,
                       stdout=slave, env={**eclusa.environment, **variables}, check=False)
        assert (b"\x1b[1;31m+ any method to a.test" in os.read(master, 9999)) == coloured
        os.close(master), os.close(slave)


def test_it_needs_no_home_and_makes_none(eclusa):
    result = eclusa.run("policy", "diff", "github", "github-write", status=1,
                        env={key: value for key, value in eclusa.environment.items()
                             if "HOME" not in key and "KEY" not in key})

    assert "git-receive-pack" in result.stdout and not list(eclusa.folder.iterdir())


@pytest.mark.parametrize("arguments, message", [
    (["absent.yaml", "open"], "absent.yaml"),
    (["open", "open", "--format", "html"], "text, markdown or json"),
    (["open", "open", "--fail-on", "always"], "widened, risk or never"),
    (["open", "open", "--replay", "absent.jsonl"], "absent.jsonl"),
    (["main:egress.yaml", "open"], "not a git repository"),
])
def test_what_cannot_be_compared_is_named(eclusa, arguments, message):
    result = eclusa.run("policy", "diff", *arguments, status=2)

    assert message in result.stderr and not result.stdout


class Repository:
    def __init__(self, eclusa):
        self.folder = eclusa.folder
        self.environment = {**eclusa.environment,
                            "PATH": f"{Path(ECLUSA).parent}:{eclusa.environment['PATH']}"}
        self.shell("git init -qb main && git config user.name T && git config user.email t@a.test")

    def shell(self, script):
        return subprocess.run(script, shell=True, cwd=self.folder, env=self.environment,
                              capture_output=True, text=True)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)

    def commit(self, files):
        self.write(files)
        assert self.shell("git add -A && git commit -qm change").returncode == 0


@pytest.fixture
def repository(eclusa):
    return Repository(eclusa)


def test_a_revisions_includes_and_links_are_that_revisions(eclusa, repository):
    (eclusa.folder / "link.yaml").symlink_to("team/a.yaml")
    repository.commit({"net/egress.yaml": "include: [../link.yaml]",
                       "team/a.yaml": "allow: a.test"})
    repository.write({"team/a.yaml": "allow:\n  - a.test\n  - b.test"})

    for command in ("eclusa policy diff main:net/egress.yaml net/egress.yaml",
                    "cd net && eclusa policy diff HEAD:./egress.yaml egress.yaml",
                    "git add -A && eclusa policy diff HEAD:team/a.yaml :team/a.yaml"):
        result = repository.shell(command + " --json")
        assert result.returncode == 1, result.stderr
        assert [(each["hosts"], each["line"]) for each in changes_of(result)] == [(["b.test"], 3)]


@pytest.mark.parametrize("word, text, message", [
    ("other:egress.yaml", "", "no revision other"),
    ("main:absent.yaml", "", "no file absent.yaml in main"),
    ("main:egress.yaml", "include: gone.yaml", "egress.yaml:1:10: there is no file gone.yaml"),
    ("main:egress.yaml", "include: ../out.yaml", "outside the repository"),
    ("main:egress.yaml", "include: ./egress.yaml", "includes itself"),
    ("main:egress.yaml", "alow: a.test", 'unknown key "alow"'),
    ("--output=made:egress.yaml", "", "no revision"),
])
def test_a_revision_that_cannot_be_read_is_an_error(eclusa, repository, word, text, message):
    repository.commit({"egress.yaml": text})

    assert message in eclusa.run("policy", "diff", "--", word, "open", status=2).stderr
    assert repository.shell("git status --porcelain").stdout == ""


def test_a_file_cannot_stand_in_for_a_revision(eclusa, repository):
    repository.commit({"egress.yaml": ""})
    repository.write({"egress.yaml": "allow: a.test", "main:egress.yaml": "allow: a.test"})

    eclusa.run("policy", "diff", "main:egress.yaml", "egress.yaml", status=1)
    eclusa.run("policy", "diff", "./main:egress.yaml", "egress.yaml", status=0)


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL.read_text(), re.DOTALL)


def test_the_manuals_review_and_difftool_work_as_shown(repository):
    lines = blocks("diff")[0].splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
    repository.commit({"egress.yaml": old})
    repository.write({"egress.yaml": new})
    command, shown = blocks("console")[0].split("\n", 1)

    assert repository.shell(command[2:]).stdout == shown
    assert repository.shell(blocks("sh")[0]).stdout.split("\n")[1:] == shown.split("\n")[1:]


def test_replay_shows_what_recorded_requests_would_meet(eclusa, diff, origin, serve):
    proxy = serve([origin.rule()])
    for path in "/kept", "/lost", "/lost":
        proxy.get(origin.url + path)
    proxy.stop()
    old, new = (json.dumps({"allow": [origin.rule(path=path)]}) for path in ("/**", "/kept"))
    log = ("--replay", eclusa.home / "audit.jsonl")

    replay = json.loads(diff(old, new, *log, "--json", status=0).stdout)["replay"]

    assert replay["requests"] == 3
    assert [(each["kind"], each["count"], each["url"]) for each in replay["changes"]] == [
        ("narrowed", 2, f"{origin.url}/lost")]
    assert f"2 × GET {origin.url}/lost: allowed → refused" in diff(old, new, *log).stdout
    assert f"| 2 | `GET {origin.url}/lost` |" in diff(old, new, *log, "--format=markdown").stdout


def test_an_edit_shows_what_it_changed(eclusa):
    def edit(*words):
        return eclusa.run("policy", *words).stdout

    assert edit("allow", "a.test") == "+ any method to a.test  [write_method, no_reason]\n"
    assert edit("deny", "a.test", "--method", "PUT") == "- PUT to a.test\n"
    assert edit("deny", "b.test") == "No change in what the policy allows.\n"
    assert "git-receive-pack" in edit("include", "github-write")
    assert re.search(r"\nand \d+ more\n$", edit("reset", "locked-down"))


def test_reload_shows_what_it_changed(eclusa, serve):
    serve(["a.test"])
    eclusa.write_policy({"allow": [{"host": "b.test", "method": "GET", "reason": "r"}]})

    assert eclusa.run("reload").stdout == "+ GET to b.test\n- any method to a.test\n"
    assert eclusa.json("reload")["instances"][0]["diff"]["changes"] == []
