"""A policy file means what its author meant, or is refused with the place, cause and fix."""
import json

import pytest

CLEAN = """\
version: 1
allow:
  - plain.test
  - xn--bcher-kva.test
  - hosts: [api.test]
    methods: [GET]
    paths: [/v1/**]
deny:
  - hosts: [plain.test]
    methods: [DELETE]
"""
MEANING = {
    "GET https://plain.test/": "allow",
    "DELETE https://plain.test/": "denied_by_rule",
    "GET https://xn--bcher-kva.test/": "allow",
    "GET https://api.test/v1/a": "allow",
    "PUT https://api.test/v1/a": "method_not_allowed",
    "GET https://api.test/v2": "path_not_allowed",
    "GET https://other.test/": "not_allowed",
}
AS_JSON = {
    "allow": ["plain.test", "bücher.test", {"host": "api.test", "method": "GET", "path": "/v1/**"}],
    "deny": [{"host": "plain.test", "method": "DELETE"}],
}
ACCENTED = CLEAN.replace("xn--bcher-kva", "bücher")
SPELLINGS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "trailing blanks": CLEAN.replace("\n", " \t\n"),
    "document markers": f"---\n{CLEAN}...\n",
    "utf-16le": ("\ufeff" + ACCENTED.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16be": ("\ufeff" + ACCENTED).encode("utf-16-be"),
    "utf-16 without a mark": ACCENTED.encode("utf-16-le"),
    "upper-case hosts": CLEAN.replace("plain.test", "PLAIN.Test").replace("xn--", "XN--"),
    "lower-case methods": CLEAN.replace("GET", "get").replace("DELETE", "Delete"),
    "final dots": CLEAN.replace(".test", ".test."),
    "pasted urls": CLEAN.replace("plain.test", "https://plain.test/"),
    "accents": ACCENTED,
    "upper-case accents": CLEAN.replace("xn--bcher-kva", "BÜCHER"),
    "combining accents": CLEAN.replace("xn--bcher-kva", "bu\u0308cher"),
    "single values": CLEAN.replace("s: [", ": ").replace("]", ""),
    "aliases": CLEAN.replace("- plain.test", "- &p plain.test").replace("[plain.test]", "[*p]"),
    "json": json.dumps(AS_JSON, indent="\t"),
}


def write(eclusa, text, name="egress.yaml"):
    path = eclusa.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def outcome(eclusa, request, *options):
    answer = eclusa.json("policy", "check", "--policy", "egress.yaml", *options, *request.split(),
                         status=None)
    return answer["reason"] or answer["decision"]


def refusal(eclusa, text):
    write(eclusa, text)
    result = eclusa.run("policy", "check", "--policy", "egress.yaml", "https://a.test/", status=2)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_saved_or_typed_another_way_means_the_same(eclusa, spelling):
    write(eclusa, SPELLINGS[spelling])

    assert {request: outcome(eclusa, request) for request in MEANING} == MEANING


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "allow:\n", "allow: []\n"])
def test_a_file_with_no_rules_denies_everything(eclusa, text):
    write(eclusa, text)

    assert outcome(eclusa, "https://a.test/") == "not_allowed"


@pytest.mark.parametrize("host, url", [
    ("'[2600::1]:8443'", "https://[2600:0::1]:8443/"),
    ("2600::/16", "https://[2600::1]/"),
    ("'[2600::]/16:8443'", "https://[2600::1]:8443/"),
    ("10.0.0.0/8:8000-8100", "http://10.1.2.3:8100/"),
    ("https://a.test:8443/", "https://a.test:8443/"),
    ("no", "https://no/"),
])
def test_a_host_may_be_an_address_a_range_or_a_url(eclusa, host, url):
    write(eclusa, f"allow:\n  - {host}\n")

    assert outcome(eclusa, url) == "allow"


@pytest.mark.parametrize("text, place, words", [
    ("allow:\n  - *.x.test\n", "2:5", ["alias", 'quote it: "*.x.test"']),
    ("allow:\n  - **.x.test\n", "2:5", ['quote it: "**.x.test"']),
    ("allow:\n  - *-api.x.test\n", "2:5", ['quote it: "*-api.x.test"']),
    ("allow:\n  - *foo\n", "2:5", ['quote it: "*foo"']),
    ("\ufeffallow:\r\n  - *.x.test\r\n", "2:5", ['quote it: "*.x.test"']),
    ("allow:\n  - *.x.test\n".encode("utf-16"), "2:5", ['quote it: "*.x.test"']),
    ("allow: [bücher.test, *.x.test]\n", "1:22", ['quote it: "*.x.test"']),
    ("allow:\n\t- a.test\n", "2:1", ["tab", "spaces"]),
    ("allow:\n  - host: a.test\n\tmethod: GET\n", "3:1", ["tab", "spaces"]),
    ("alow: [a.test]\n", "1:1", ['"alow"', 'did you mean "allow"']),
    ("Deny: [a.test]\n", "1:1", ['did you mean "deny"']),
    ("allow:\n  - host: a.test\n    metods: GET\n", "3:5", ['did you mean "methods"']),
    ("deny: [a.test]\nallow: []\ndeny: [b.test]\n", "3:1", ['duplicate key "deny"', "line 1"]),
    ("allow:\n  - host: a.test\n    hosts: b.test\n", "3:5", ["same key", "keep one"]),
    ("allow:\n  - !a.test\n", "2:5", ["tag", '"deny"']),
    ("allow: !!seq [a.test]\n", "1:8", ["tag"]),
    ("allow:\n  - fd00::\n", "2:5", ['quote it: "fd00::"']),
    ("allow:\n  - [::1]:443\n", "2:6", ["IPv6", "quotes"]),
    ("allow: [a.test]\n---\ndeny: [a.test]\n", "3:1", ["second document", "remove"]),
    ("allow: [a.test\n", "2:1", ["line 1", "brackets"]),
    ("allow:\n  -a.test\n", "2:3", ["space after"]),
    ("allow:\n  - a.test\n    b.test\n", "2:5", ["each host as an item"]),
    ("allow:\n  -\n", "2:4", ["empty", "remove it"]),
    ("- a.test\n", "1:1", ['"allow: ..."']),
    ("version: 2\n", "1:10", ['"version: 1"']),
    ('allow: ["a.test\\0.b.test"]\n', "1:9", ["NUL"]),
    ("allow:\n  - bücher.test\n".encode("latin-1"), "2:6", ["save the file as UTF-8"]),
    ("profiles: [a]\n", "1:11", ["names"]),
    ("profiles: {a: {profiles: {}}}\n", "1:16", ['unknown key "profiles"']),
])
def test_a_slip_in_the_yaml_gets_its_place_cause_and_fix(eclusa, text, place, words):
    message = refusal(eclusa, text)

    assert f"egress.yaml:{place}: " in message
    assert all(word in message for word in words), message


# A caret stands before the value that is to blame.
@pytest.mark.parametrize("kind, rule, advice", [
    ("allow", "^'*'", 'write "**"'),
    ("allow", "^.x.test", 'write "**.x.test"'),
    ("allow", "^'10.0.*'", "write a range"),
    ("allow", "^'**.**.test'", "once"),
    ("allow", "^https://a.test/v1", 'in a rule\'s "paths"'),
    ("allow", "^ssh://a.test", "host:port"),
    ("allow", "^a.test, b.test", "item of a list"),
    ("allow", "^a.test:0", "1 to 65535"),
    ("allow", "^a.test:90-80", "backwards"),
    ("allow", "^0177.0.0.1", "four decimal numbers"),
    ("allow", "^10.0.0.1/8", "write 10.0.0.0/8"),
    ("allow", "^169.254.169.254", "no rule can open"),
    ("allow", "^'[64:ff9b::a9fe:a9fe]'", "no rule can open"),
    ("ask", "^metadata.google.internal", "no rule can open"),
    ("allow", "{host: a.test, addresses: [^168.63.129.16]}", "no rule can open"),
    ("allow", "^{methods: [GET]}", 'no "hosts"'),
    ("allow", "{hosts: ^[]}", "give it a host"),
    ("allow", "{host: a.test, methods: ^[]}", "give it a method"),
    ("deny", "{host: a.test, paths: ^[]}", "give it a path"),
    ("allow", "{host: a.test, addresses: ^null}", "give it an address"),
    ("allow", "{host: a.test, secret: ^null}", "missing"),
    ("allow", "{host: a.test, methods: [GET, ^TRACE]}", "never forwarded"),
    ("deny", "{host: a.test, methods: ^'*'}", 'leave "methods" out'),
    ("deny", "{host: a.test, methods: ^PUT POST}", "[GET, HEAD]"),
    ("allow", "{host: a.test, path: ^v1}", 'starts with "/"'),
    ("deny", "{host: a.test, path: ^'/a?b=1'}", "query is never matched"),
    ("allow", "{host: a.test, path: ^/a/../b}", "always refused"),
    ("allow", "{host: a.test, path: ^/a**}", '"**" alone'),
    ("allow", "{host: a.test, expires: ^01/02/2027}", "2027-03-31"),
    ("allow", "{host: a.test, tunnel: ^maybe}", "true or false"),
    ("allow", "{host: a.test, tunnel: true, methods: ^[GET]}", "remove one"),
    ("allow", "{host: a.test, tunnel: true, paths: ^[/a]}", "remove one"),
    ("allow", "{host: a.test, tunnel: true, secret: ^key}", "remove one"),
    ("deny", "{host: a.test, secret: ^key}", "remove it"),
    ("allow", "{host: a.test, optional: ^true}", 'without "secret"'),
    ("allow", "{host: a.test, secret: key, own_credential: ^drop}", "replace, keep or deny"),
    ("allow", "{host: ^10.0.0.1, addresses: 10.1.0.0/16}", "never match"),
])
def test_a_rule_that_cannot_work_gets_its_place_and_advice(eclusa, kind, rule, advice):
    line = f"  - {rule}"

    message = refusal(eclusa, f"{kind}:\n{line.replace('^', '')}\n")

    assert f"egress.yaml:2:{line.index('^') + 1}: " in message
    assert advice in message


@pytest.mark.parametrize("key, text", [
    ("bandwidth", "limits: {bandwidth: 1MB/s}"),
    ("bandwidth", "profiles: {a: {limits: {bandwidth: 1MB/s}}}"),
    ("tests", "profiles: {a: {tests: [{allow: GET https://a.test/}]}}"),
    ("<<", "allow: [&a {host: a.test}, {<<: *a}]"),
])
def test_a_key_that_would_have_no_effect_is_refused(eclusa, key, text):
    assert f'unknown key "{key}"' in refusal(eclusa, text)


def test_an_include_is_relative_to_the_file_that_names_it(eclusa):
    write(eclusa, "include: [teams/data.yaml, openai]")
    write(eclusa, "include: more.yaml", "teams/data.yaml")
    write(eclusa, "allow: near.test", "teams/more.yaml")
    write(eclusa, "allow: far.test", "more.yaml")

    assert outcome(eclusa, "https://near.test/") == "allow"
    assert outcome(eclusa, "https://far.test/") == "not_allowed"
    assert outcome(eclusa, "https://api.openai.com/v1/models") == "allow"


def test_an_included_deny_wins(eclusa):
    write(eclusa, "allow: a.test\ninclude: base.yaml")
    write(eclusa, "deny: a.test", "base.yaml")

    assert outcome(eclusa, "https://a.test/") == "denied_by_rule"


def test_a_file_reached_in_many_ways_is_read_once(eclusa):
    for level in range(12):
        write(eclusa, f"include: [{level + 1}.yaml, ./{level + 1}.yaml]", f"{level}.yaml")
    write(eclusa, "allow: a.test", "12.yaml")
    write(eclusa, "include: 0.yaml")

    assert outcome(eclusa, "https://a.test/") == "allow"


def test_a_cycle_is_refused_at_the_include_that_closes_it(eclusa):
    write(eclusa, "\ninclude: [link.yaml]", "other.yaml")
    (eclusa.folder / "link.yaml").symlink_to("egress.yaml")

    message = refusal(eclusa, "include: other.yaml")

    assert "other.yaml:2:11: " in message and "cycle" in message


def test_an_error_in_an_included_file_names_that_file(eclusa):
    write(eclusa, "\n\nalow: a.test", "other.yaml")

    assert "other.yaml:3:1: " in refusal(eclusa, "include: other.yaml")


@pytest.mark.parametrize("name, words", [
    ("gone.yaml", "No such file"),
    ("./", "directory"),
    ("balansed", 'did you mean "balanced@1"'),
    ("balanced@99", "no preset"),
])
def test_an_include_that_cannot_be_read_is_refused(eclusa, name, words):
    message = refusal(eclusa, f"include: {name}")

    assert "egress.yaml:1:10: " in message and words in message


def test_what_a_profile_includes_stays_in_that_profile(eclusa):
    write(eclusa, "profiles: {a: {include: x.yaml}, b: {include: x.yaml}, c: {}}")
    write(eclusa, "allow: x.test", "x.yaml")

    outcomes = [outcome(eclusa, "https://x.test/", "--profile", name)
                for name in ("a", "b", "c", "default")]

    assert outcomes == ["allow", "allow", "not_allowed", "not_allowed"]


def test_files_that_name_one_profile_add_to_it(eclusa):
    write(eclusa, "include: x.yaml\nprofiles: {ci: {allow: a.test}}")
    write(eclusa, "profiles: {ci: {allow: b.test}}", "x.yaml")

    assert outcome(eclusa, "https://a.test/", "--profile", "ci") == "allow"
    assert outcome(eclusa, "https://b.test/", "--profile", "ci") == "allow"


def test_a_profile_cannot_include_profiles(eclusa):
    write(eclusa, "profiles: {b: {allow: b.test}}", "x.yaml")

    assert "x.yaml:1:11: " in refusal(eclusa, "profiles: {a: {include: x.yaml}}")


def test_a_large_policy_loads(eclusa):
    write(eclusa, "allow:\n" + "".join(f"  - h{number}.test\n" for number in range(50_000)))

    assert outcome(eclusa, "https://h49999.test/") == "allow"


def test_an_oversized_file_is_refused(eclusa):
    assert "limit" in refusal(eclusa, "#" * (32 * 1024 * 1024 + 1))


def test_deep_nesting_is_refused(eclusa):
    assert "nested too deeply" in refusal(eclusa, "allow: " + "[" * 1_000_000)


def test_a_long_chain_of_includes_is_refused(eclusa):
    for level in range(20):
        write(eclusa, f"include: {level + 1}.yaml", f"{level}.yaml")

    assert "too many includes" in refusal(eclusa, "include: 0.yaml")


def test_aliases_that_multiply_values_are_refused(eclusa):
    levels = [f"  - &n{n + 1} [{', '.join([f'*n{n}'] * 10)}]\n" for n in range(30)]

    assert "aliases" in refusal(eclusa, "allow:\n  - &n0 a.test\n" + "".join(levels))


def test_aliases_that_multiply_text_are_refused(eclusa):
    rule = f"  - &a {{host: a.test, reason: {'x' * 100_000}}}\n"

    assert "aliases" in refusal(eclusa, "allow:\n" + rule + "  - *a\n" * 1000)


def test_an_alias_cannot_hold_itself(eclusa):
    assert "egress.yaml:1:12: " in refusal(eclusa, "allow: &a [*a]")


HOSTILE = "%s%n $(x) \x1b[2J\r\n\u202e\x9b\",\"decision\":\"deny"
SPELT_OUT = r'%s%n $(x) \x1b[2J\x0d\x0a\xe2\x80\xae\xc2\x9b","decision":"deny'


def test_hostile_remarks_stay_text(eclusa):
    eclusa.write_policy({"allow": [
        {"host": "a.test", "name": HOSTILE, "reason": HOSTILE, "owner": HOSTILE}]})
    command = ("policy", "check", "--policy", "egress.yaml", "https://a.test/")

    answer, printed = eclusa.json(*command), eclusa.run(*command).stdout

    assert (answer["decision"], answer["rule"], answer["owner"]) == ("allow", SPELT_OUT, SPELT_OUT)
    assert printed.count(SPELT_OUT) == 3
    assert all(line.isprintable() for line in printed.split("\n"))


@pytest.mark.parametrize("policy", [
    {HOSTILE: 1},
    {"include": HOSTILE},
    {"include": f"./{HOSTILE}"},
    {"allow": HOSTILE.replace(" ", "").replace(",", "")},
    {"allow": {"host": "a.test", "expires": HOSTILE}},
])
def test_hostile_text_in_an_error_stays_text(eclusa, policy):
    assert refusal(eclusa, json.dumps(policy)).rstrip("\n").isprintable()


@pytest.mark.parametrize("rule", ["https://me:canary@a.test/", "{host: a.test, secret: canary/=}"])
def test_a_credential_pasted_by_mistake_is_not_repeated(eclusa, rule):
    assert "canary" not in refusal(eclusa, f"allow:\n  - {rule}\n")


def test_many_profiles_can_each_include_a_preset(eclusa):
    profiles = {f"p{number}": {"include": "balanced"} for number in range(200)}
    write(eclusa, json.dumps({"profiles": profiles}))

    assert outcome(eclusa, "https://api.github.com/", "--profile", "p199") == "allow"


@pytest.mark.parametrize("text, words", [
    ("version:\u00a01\nallow: [a.test]\n", "egress.yaml:1:1: this line has a no-break space"),
    ("```yaml\nallow: [a.test]\n```\n", "egress.yaml:1:1: this line is Markdown's code fence"),
])
def test_what_pasting_leaves_behind_is_named(eclusa, text, words):
    assert words in refusal(eclusa, text)
