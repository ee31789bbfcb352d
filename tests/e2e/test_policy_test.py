"""`eclusa policy test` runs the tests that a policy carries."""
import pytest

from harness import mmdb

RULES = """\
allow:
  - {name: read, host: api.test, method: GET, secret: tracker}
  - {host: git.test:22, tunnel: true, addresses: 10.20.0.0/16}
  - {host: eu.test, country: DE, asn: 64500}
  - {host: old.test, expires: 2020-03-31}
  - web.test
ask: {host: api.test, method: DELETE, secret: admin}
profiles: {release: {allow: packages.test}}
"""


@pytest.fixture
def run_tests(eclusa):
    """The first item is on line 10."""
    def run(*items, options=(), status=0):
        eclusa.write_policy(RULES + "tests:\n" + "".join(f"  - {item}\n" for item in items))
        return eclusa.run("policy", "test", "--policy", "egress.yaml", *options, status=status)

    return run


def test_tests_that_hold_pass(run_tests):
    result = run_tests(
        "allow: GET https://api.test/a?b=c",
        "allow: api.test/a",
        "{allow: get   https://api.test/, secret: tracker}",
        "{ask: DELETE https://api.test/, secret: admin, reason: approval_required}",
        "{deny: POST https://api.test/, reason: method_not_allowed}",
        "{deny: PUT https://packages.test/, profile: default}",
        "{allow: PUT https://packages.test/, profile: release}",
        "{allow: tcp://git.test:22, address: 10.20.0.1}",
        "{deny: tcp://git.test:22, address: 10.21.0.1, reason: private_address}",
        "{allow: https://eu.test/, country: de, asn: AS64500}",
        "{deny: https://eu.test/, country: NO, reason: geo_not_allowed}",
        "{allow: https://old.test/, at: 2020-03-31}",
        "{deny: https://old.test/, reason: rule_expired}",
        "{deny: https://0x7f.1/, reason: bad_request}")

    assert (result.stdout, result.stderr) == ("egress.yaml: 14 passed, 0 failed\n", "")


@pytest.mark.parametrize("item, expected, explanation", [
    ("allow: POST https://api.test/", "allow for POST https://api.test/", "read covers only GET"),
    ("deny: https://api.test/", "deny for", "rule at  egress.yaml:2"),
    ("deny: DELETE https://api.test/", "deny for", "asks for a person's approval"),
    ("{deny: https://old.test/, reason: not_allowed}", "deny (not_allowed)", "(rule_expired)"),
    ("{allow: https://api.test/, secret: admin}", "allow with the secret admin", "tracker"),
    ("{allow: https://web.test/, secret: admin}", "allow with the secret admin", "no secret"),
    ("allow: https://web.test:81/", "allow for", "but not port 81"),
    ("{deny: https://a.test/, profile: gone}", "deny for", 'no profile "gone"'),
])
def test_a_failure_has_its_place_and_the_explanation(run_tests, item, expected, explanation):
    printed = run_tests("allow: web.test", item, "allow: web.test", status=1).stdout

    assert printed.startswith(f"egress.yaml:11: expected {expected}")
    assert explanation in printed
    assert printed.endswith("egress.yaml: 2 passed, 1 failed\n")


def test_json_has_every_test(eclusa, run_tests):
    run_tests("allow: web.test", "{deny: GET https://api.test/, reason: not_allowed}", status=1)

    results = eclusa.json("policy", "test", "--policy", "egress.yaml", status=1)

    assert (results["passed"], results["failed"]) == (1, 1)
    first, second = results["tests"]
    assert first["passed"] and second.items() >= {
        "passed": False, "file": "egress.yaml", "line": 11, "request": "GET https://api.test/",
        "expected": {"decision": "deny", "reason": "not_allowed", "secret": None}}.items()
    assert second["answer"].items() >= {"decision": "allow", "rule": "read"}.items()


@pytest.mark.parametrize("text", ["allow: web.test", "tests:", "tests: []"])
def test_having_no_tests_is_no_pass(eclusa, text):
    eclusa.write_policy(text)
    command = "policy", "test", "--policy", "egress.yaml"

    assert "egress.yaml has no tests" in eclusa.run(*command, status=1).stderr
    assert eclusa.json(*command, status=1)["tests"] == []


def test_an_includes_tests_are_put_to_the_whole_policy(eclusa):
    (eclusa.folder / "all.yaml").write_text("tests: {deny: https://web.test/}")
    (eclusa.folder / "own.yaml").write_text("allow: own.test\ntests: {allow: https://own.test/}")
    eclusa.write_policy("{include: all.yaml, allow: web.test, profiles: {a: {include: own.yaml}}}")

    tests = eclusa.json("policy", "test", "--policy", "egress.yaml", status=1)["tests"]

    assert [(each["file"], each["profile"], each["passed"]) for each in tests] == [
        ("all.yaml", None, False), ("own.yaml", "a", True)]


def test_a_database_places_an_address(eclusa, run_tests):
    (eclusa.folder / "a.mmdb").write_bytes(mmdb.build({"11.0.0.0/8": mmdb.ipinfo("DE", 64500)}))
    items = "{allow: eu.test, address: 11.0.0.1}", "{deny: eu.test, address: 12.0.0.1}"

    assert run_tests(*items, options=["--geo-db", "a.mmdb"]).stderr == ""

    without = run_tests(*items, status=1)
    assert "No --geo-db" in without.stdout and "warning: egress.yaml:11" in without.stderr


@pytest.mark.parametrize("item, advice", [
    ("^GET https://a.test/", 'such as "allow: ..."'),
    ("^{profile: release}", 'no "allow", "ask" or "deny"'),
    ("{allow: a.test, deny: ^b.test}", "one decision"),
    ("{^alow: a.test}", 'did you mean "allow"'),
    ("allow: ^[a.test, b.test]", "not a list"),
    ("allow: ^''", "empty"),
    ("deny: ^GET", "not a URL"),
    ("deny: ^a.test b.test", "one request"),
    ("deny: ^GET https://a.test/ HTTP/1.1", "one request"),
    ("deny: ^tcp://a.test", "needs a port"),
    ("deny: ^https://a.test:99999/", "reason: bad_request"),
    ("deny: ^https://*.test/", "reason: bad_request"),
    ("{deny: a.test, address: ^a.test}", "not an IP address"),
    ("{deny: a.test, country: ^UK}", "GB"),
    ("{deny: a.test, asn: ^0}", "network's number"),
    ("{deny: a.test, at: ^31/03/2027}", "not a date"),
    ("{deny: a.test, profile: ^a b}", "profile's name"),
    ("{deny: a.test, secret: ^key}", "gets no secret"),
    ("{deny: a.test, reason: ^it leaks}", "one of not_allowed, "),
    ("{deny: a.test, reason: ^dns_failed}", "one of not_allowed, "),
    ("{ask: a.test, reason: ^not_allowed}", "approval_required"),
    ("{allow: a.test, reason: ^we need it}", "comment"),
])
def test_a_malformed_test_is_a_load_error(eclusa, run_tests, item, advice):
    message = run_tests(item.replace("^", ""), status=2).stderr

    assert f"egress.yaml:10:{item.index('^') + 5}: " in message and advice in message
    eclusa.run("policy", "check", "--policy", "egress.yaml", "web.test", status=2)


def test_a_failing_test_neither_stops_the_proxy_nor_allows_anything(serve, origin):
    server = serve({"allow": origin.rule(), "tests": [
        {"deny": origin.url}, {"allow": "https://other.test/", "country": "DE"}]})

    assert server.get(origin.url).status == 200
    assert server.get("https://other.test/").status == 403


def test_an_edit_leaves_the_tests_alone(eclusa, run_tests):
    run_tests("allow: web.test")

    eclusa.run("policy", "rm", "--policy", "egress.yaml", "web.test")

    assert "1 failed" in eclusa.run("policy", "test", "--policy", "egress.yaml", status=1).stdout
