"""`policy lint` finds what is risky or dead, and is quiet about the rest."""
import json

import pytest


@pytest.fixture
def lint(eclusa):
    """Returns the findings as (code, line), without the notes unless they are asked for."""
    def run(text, *options, status=None, notes=False):
        eclusa.write_policy(text)
        found = eclusa.json("policy", "lint", "egress.yaml", "--at", "2027-01-01", *options,
                            status=status)
        run.findings = [each for each in found["findings"] if notes or each["level"] != "note"]
        return [(each["code"], each["line"]) for each in run.findings]

    return run


def lines(section, *rules):
    return f"{section}:\n" + "".join(f"  - {rule}\n" for rule in rules)


def test_a_tidy_policy_has_no_findings_even_when_strict(eclusa, lint):
    tidy = ("include: [balanced@1]\n"
            + lines("allow", "{host: a.test, method: GET, reason: r, owner: o}")
            + lines("deny", "{host: b.test, reason: r, owner: o}"))

    assert lint(tidy, "--strict", status=0, notes=True) == []
    assert "no findings" in eclusa.run("policy", "lint", "--policy", "egress.yaml").stderr


@pytest.mark.parametrize("rule, code", [
    ("{host: a.test, addresses: 10.0.0.0/8}", "private_range"),
    ("{host: a.test:22, tunnel: true}", "tunnel"),
    ("'*.github.io'", "public_wildcard"),
    ("pastebin.com", "open_host"),
    ("{host: a.test, secret: k, own_credential: keep}", "own_credential"),
    ("{host: a.test, secret: k, optional: true}", "own_credential"),
    ("api.anthropic.com", "own_credential"),
    ("{host: a.test, expires: 2026-12-31}", "expired"),
    ("{host: a.test, expires: 2027-01-10}", "expiring"),
])
def test_each_warning_names_its_line(lint, rule, code):
    assert lint(lines("allow", "z.test", rule), status=1) == [(code, 3)]


def test_a_rules_purpose_is_only_a_note(lint):
    policy = lines("allow", "{host: a.test, secret: k, expires: 2027-02-01}")

    assert sorted(lint(policy, status=0, notes=True)) == [
        ("no_reason", 2), ("secret", 2), ("write_method", 2)]
    lint(policy, "--fail-on", "note", status=1)


def test_a_wider_rule_beside_a_secret_lets_a_strangers_key_through(lint):
    assert lint(lines("allow", "{host: a.test, path: /v1/**, secret: k}",
                      "{host: a.test, method: GET}")) == [("own_credential", 3)]
    assert "without the secret k" in lint.findings[0]["message"]


@pytest.mark.parametrize("policy, shadowed", [
    (lines("allow", "b.a.test", "'*.a.test'"), [2]),
    (lines("allow", "a.test", "a.test", "A.test"), [3, 4]),
    (lines("allow", "{hosts: [a.test, b.test]}", "{hosts: [b.test, c.test]}", "c.test:80"), [4]),
    (lines("allow", "a.test:80-90", "a.test:70-85", "a.test:86-99"), [2]),
    (lines("allow", "a.test") + lines("deny", "'*.test'", "a.test", "b.org"), [2, 5]),
    (lines("allow", "{host: a.test, method: PUT}") + lines("ask", "a.test"), [2]),
    (lines("allow", "{host: a.test, path: /a/b}", "{host: a.test, path: /a/**}"), [2]),
    (lines("allow", "{host: a.test, expires: 2027-06-01}", "a.test"), [2]),
    (lines("allow", "a.test", "{host: '*.test', expires: 2027-06-01}"), []),
    (lines("allow", "a.test") + "profiles: {p: {allow: a.test}, q: {allow: b.test}}", [3]),
    (lines("allow", "{host: github.com:443, method: GET, secret: github, optional: true}")
     + "include: github@1", [2]),
])
def test_the_shadowed_rules_can_all_be_removed_together(eclusa, lint, policy, shadowed):
    assert [line for code, line in lint(policy) if code == "shadowed"] == shadowed

    rest = [line for number, line in enumerate(policy.split("\n"), 1)
            if number not in shadowed or "profiles" in line]
    (eclusa.folder / "rest.yaml").write_text("\n".join(rest))
    assert eclusa.json("policy", "diff", "egress.yaml", "rest.yaml", "--at", "2027-01-01")[
        "changes"] == []


def test_a_shadowed_rule_is_told_by_what(lint):
    lint(lines("allow", "b.a.test", "{name: wide, host: '*.a.test'}"))

    assert "allow rule wide" in lint.findings[0]["message"]


def test_a_file_that_is_needed_in_one_profile_is_not_shadowed_by_another(eclusa, lint):
    (eclusa.folder / "team.yaml").write_text("allow: a.test")

    assert not lint("profiles: {p: {allow: '*.test', include: team.yaml}, q: {include: team.yaml}}")


def test_a_preset_without_a_version_is_named(lint):
    assert lint("include:\n  - github@1\n  - npm\n", status=1) == [("unpinned_preset", 3)]


def test_strict_demands_a_reason_and_an_owner_of_every_rule(lint):
    policy = lines("allow", "{host: a.test, reason: r}") + lines("deny", "{host: b.test, owner: o}")

    assert lint(policy, status=0) == []
    assert lint(policy, "--strict", "--fail-on", "error", status=1) == [
        ("no_owner", 2), ("no_reason", 4)]


def test_with_a_log_it_finds_the_rules_that_nothing_used(eclusa, lint, origin, serve):
    proxy = serve([origin.rule()])
    proxy.get(f"{origin.url}/a/b")
    proxy.stop()
    rules = [origin.rule(path="/a/**"), origin.rule(path="/*/b"), origin.rule(path="/c"),
             origin.rule(method="PUT"), "other.test"]

    found = lint(lines("allow", *map(json.dumps, rules)) + "deny: b.test",
                 "--audit", eclusa.home / "audit.jsonl")

    assert [line for code, line in found if code == "unused"] == [4, 5, 6]


def test_it_says_how_many_lines_of_a_log_it_could_not_read(eclusa):
    eclusa.write_policy("allow: [a.test]")
    command = ("policy", "lint", "egress.yaml", "--json", "--audit", "-")
    start = '{"kind":"admin","action":"start"}\n'

    sound = eclusa.run(*command, input=start, status=1)
    damaged = eclusa.run(*command, input=start + '{"kind":"http","host":"a.te\n' * 2, status=1)

    assert sound.stderr == "" and "warning: 2 of the log's lines" in damaged.stderr
    assert damaged.stdout == sound.stdout


def test_text_gives_a_place_that_editors_can_jump_to_and_no_control_codes(eclusa):
    eclusa.write_policy('allow:\n  - {name: "t\\e[2J", host: a.test, tunnel: true, reason: r}\n')

    result = eclusa.run("policy", "lint", "egress.yaml", status=1)

    assert result.stdout == ("egress.yaml:2:5: warning: t\\x1b[2J: a tunnel to a.test: "
                             "a tunnel's bytes pass unread [tunnel]\n")


def test_sarif_has_rules_places_and_no_links_from_the_policy(eclusa):
    (eclusa.folder / "a team.yaml").write_text(
        "allow:\n  - {name: '[x](y){0}', host: a.test:22, tunnel: true, reason: r}")
    eclusa.write_policy("include: [a team.yaml, open@1]")

    log = json.loads(eclusa.run("policy", "lint", eclusa.policy_file, "--format", "sarif",
                                status=1).stdout)

    run, = log["runs"]
    results = {each["ruleId"]: each for each in run["results"]}
    assert log["version"] == "2.1.0"
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == set(results)
    assert results["tunnel"]["message"]["text"].startswith("\\[x\\](y){{0}}: ")
    assert [results[code]["locations"] for code in ("tunnel", "public_wildcard")] == [
        [{"physicalLocation": {"artifactLocation": {"uri": uri},
                               "region": {"startLine": line, "startColumn": column}}}]
        for uri, line, column in (("a%20team.yaml", 2, 5), ("egress.yaml", 1, 1))]


def test_what_cannot_be_settled_or_read_exits_with_2(eclusa):
    eclusa.write_policy("allow: [{host: a.test, path: /a%2*}]")

    assert "too complex" in eclusa.run("policy", "lint", "egress.yaml", status=2).stderr
    assert "absent" in eclusa.run("policy", "lint", "--audit", "absent", status=2).stderr
