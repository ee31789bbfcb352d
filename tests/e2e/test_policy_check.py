"""`eclusa policy check` answers from the policy alone."""
import json

import pytest

POLICY = """\
allow:
  - web.test
  - name: tracker-read
    hosts: [api.test]
    methods: [GET]
    paths: [/v2/**]
    secret: tracker
    reason: The agent reads issues
    owner: platform
  - {host: git.test:22, tunnel: true, addresses: [10.20.0.0/16]}
  - {host: raw.test, tunnel: true}
  - {host: old.test, expires: 2020-03-31}
  - bücher.test
ask:
  - {host: api.test, method: DELETE, secret: admin}
deny:
  - paste.test
  - 11.0.0.0/8
profiles:
  release: {allow: [packages.test]}
"""


@pytest.fixture
def check(eclusa):
    eclusa.write_policy(POLICY)

    def run(*arguments, **options):
        return eclusa.run("policy", "check", "--policy", "egress.yaml", *arguments, **options)

    return run


@pytest.mark.parametrize("arguments, decision, reason", [
    ("https://web.test/", "allow", None),
    ("web.test/a?b", "allow", None),
    ("HTTP://WEB.test.:80", "allow", None),
    ("https://Bücher.test/", "allow", None),
    ("https://api.test/v2/a#/../b", "allow", None),
    ("get https://api.test/v2/a", "allow", None),
    ("DELETE https://api.test/v2/a", "ask", "approval_required"),
    ("POST https://api.test/v2/a", "deny", "method_not_allowed"),
    ("WEBSOCKET https://api.test/v2/a", "deny", "method_not_allowed"),
    ("TRACE https://web.test/", "deny", "method_not_allowed"),
    ("https://api.test/v1/a", "deny", "path_not_allowed"),
    ("https://api.test/v2/%2e%2e/a", "deny", "ambiguous_path"),
    ("http://api.test/v2/a", "deny", "not_allowed"),
    ("https://other.test/", "deny", "not_allowed"),
    ("https://paste.test/", "deny", "denied_by_rule"),
    ("https://0x7f.1/", "deny", "bad_request"),
    ("https://web.test@other.test/", "deny", "bad_request"),
    ("tcp://git.test:22", "allow", None),
    ("tcp://web.test:443", "deny", "not_allowed"),
    ("TRACE https://raw.test/a/../b", "allow", None),
    ("--address 10.20.0.1 tcp://git.test:22", "allow", None),
    ("--address 12.0.0.1 tcp://git.test:22", "deny", "address_not_allowed"),
    ("--address 12.0.0.1 https://web.test/", "allow", None),
    ("--address 11.0.0.1 https://web.test/", "deny", "denied_by_rule"),
    ("--address ::1 https://web.test/", "deny", "private_address"),
    ("--address=169.254.169.254 https://web.test/", "deny", "metadata_address"),
    ("https://old.test/", "deny", "rule_expired"),
    ("--at 2020-03-31 https://old.test/", "allow", None),
    ("--at 2020-03-31T23:00:00-02:00 https://old.test/", "deny", "rule_expired"),
    ("https://packages.test/", "deny", "not_allowed"),
    ("https://packages.test/ --profile release", "allow", None),
])
def test_the_answer_and_the_exit_status_agree(check, arguments, decision, reason):
    result = check(*arguments.split(), "--json", status=0 if decision == "allow" else 1)

    answer = json.loads(result.stdout)
    assert (answer["decision"], answer["reason"]) == (decision, reason)
    assert result.stderr == ""


def test_json_names_the_rule_and_the_secret(check):
    answer = json.loads(check("--json", "https://api.test/v2/a").stdout)

    assert answer.items() >= {
        "rule": "tracker-read", "secret": "tracker", "file": "egress.yaml", "line": 3,
        "rule_reason": "The agent reads issues", "owner": "platform", "tunnel": False}.items()


def test_json_has_nulls_where_no_rule_had_a_part(check):
    answer = json.loads(check("--json", "https://other.test/", status=1).stdout)

    assert (answer["rule"], answer["secret"], answer["preset"]) == (None, None, None)


def test_a_rule_without_a_name_goes_by_its_place(check):
    assert json.loads(check("--json", "https://web.test/").stdout)["rule"] == "egress.yaml:2"


def test_a_person_is_told_why_in_plain_text(check):
    printed = check("POST", "https://api.test/v2/a", status=1).stdout

    assert printed.startswith("deny (method_not_allowed): POST https://api.test/v2/a")
    assert "tracker-read covers only GET" in printed and "egress.yaml:3" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("request_line, preset", [
    ("GET https://api.github.com/user", "github@1"),
    ("POST https://github.com/acme/app.git/git-receive-pack", "github-write@1"),
    ("POST https://api.github.com/gists", None),
])
def test_a_refusal_names_the_preset_that_would_lift_it(check, request_line, preset):
    assert json.loads(check("--json", *request_line.split(), status=1).stdout)["preset"] == preset


def test_no_preset_is_suggested_where_a_deny_would_still_win(eclusa):
    eclusa.write_policy({"deny": [{"host": "api.github.com", "path": "/user"}]})

    answer = eclusa.json("policy", "check", "--policy", "egress.yaml",
                         "https://api.github.com/user", status=1)

    assert answer["preset"] is None


@pytest.mark.parametrize("arguments, words", [
    ("", "URL"),
    ("GET", "not a URL"),
    ("GET https://web.test/ more", "too many arguments"),
    ("https://web.test/ GET", "before the URL"),
    ("ftp://web.test/", "not a URL"),
    ("tcp://git.test", "needs a port"),
    ("tcp://[2600::1]", "needs a port"),
    ("--profile nobody https://web.test/", 'no profile "nobody"'),
    ("--address web.test https://web.test/", "not an IP address"),
    ("--at tomorrow https://web.test/", "not a date"),
    ("--adress 12.0.0.1 https://web.test/", "did you mean --address"),
    ("--country UK https://web.test/", "such as GB"),
    ("--asn Acme https://web.test/", "not a network's number"),
    ("--geo-db gone.mmdb https://web.test/", "--geo-db gone.mmdb: cannot read it"),
    ("https://web.test/ --at", "needs a value"),
])
def test_wrong_usage_exits_with_2_and_prints_no_answer(check, arguments, words):
    result = check(*arguments.split(), status=2)

    assert words in result.stderr
    assert result.stdout == ""


def test_a_missing_policy_is_an_error_and_not_the_built_in_one(eclusa):
    result = eclusa.run("policy", "check", "--policy", "gone.yaml", "https://github.com/", status=2)

    assert "gone.yaml" in result.stderr


def test_the_policy_is_the_options_then_the_variables_then_the_homes(eclusa):
    eclusa.home.mkdir(mode=0o700)
    for path in (eclusa.home / "policy.yaml", eclusa.folder / "a.yaml", eclusa.folder / "b.yaml"):
        path.write_text("allow: web.test")
    command = ("policy", "check", "https://web.test/")
    variable = {**eclusa.environment, "ECLUSA_POLICY": "a.yaml"}

    assert eclusa.json(*command)["rule"] == "policy.yaml:1"
    assert eclusa.json(*command, env=variable)["rule"] == "a.yaml:1"
    assert eclusa.json(*command, "--policy", "b.yaml", env=variable)["rule"] == "b.yaml:1"


def test_no_policy_is_picked_up_from_the_working_directory(eclusa):
    for name in ("policy.yaml", "egress.yaml", "balanced", "balanced@1"):
        (eclusa.folder / name).write_text("allow: web.test")

    eclusa.run("policy", "check", "https://web.test/", status=1)
    eclusa.run("policy", "check", "https://github.com/", status=0)


def test_it_creates_no_home_and_no_key(eclusa, check):
    check("https://api.test/v2/a")

    assert list(eclusa.folder.iterdir()) == [eclusa.policy_file]


def test_it_opens_no_store(eclusa, check):
    eclusa.set_secret("tracker", "dummy-value", "--host", "api.test")
    (eclusa.home / "secrets.store").write_text("damaged")
    eclusa.key_file.unlink()

    result = check("--json", "https://api.test/v2/a")

    assert (json.loads(result.stdout)["secret"], result.stderr) == ("tracker", "")
    assert not eclusa.key_file.exists()


def test_help_has_an_example(eclusa):
    assert "eclusa policy check --policy" in eclusa.run("policy", "check", "--help").stdout


@pytest.mark.parametrize("path, reason", [
    ("/admin;x%2fy/users", "denied_by_rule"),
    ("/admin;x%5cy/users", "denied_by_rule"),
    ("/;%2Fx/admin/users", "denied_by_rule"),
    ("/admin;x%2fy/groups", None),
])
def test_a_deny_holds_for_origins_that_drop_parameters_before_decoding(eclusa, path, reason):
    eclusa.write_policy({"allow": "a.test", "deny": {"host": "a.test", "path": "/admin/users"}})

    answer = eclusa.json("policy", "check", "--policy", "egress.yaml", f"https://a.test{path}",
                         status=None)

    assert answer["reason"] == reason


NEAR = """\
allow:
  - web.test
  - "*.one.test"
  - "**.deep.test"
  - www.site.test
  - db.test:5000-5010
  - {host: 10.0.0.0/8:22, tunnel: true}
  - {host: old.test:8443, expires: 2020-01-01}
  - exact.one.test:8443
deny: [bad.test:8443]
profiles:
  release: {allow: [packages.test]}
"""


@pytest.mark.parametrize("url, line, words", [
    ("https://web.test:8443/", 2, "web.test, but not port 8443: with no port, it means 80 and 443"),
    ("https://db.test/", 6, "db.test:5000-5010, but not port 443."),
    ("tcp://10.0.0.1:23", 7, "10.0.0.0/8:22, but not port 23."),
    ("https://one.test/", 3, "*.one.test, which does not cover one.test itself."),
    ("https://deep.test/", 4, "**.deep.test, which does not cover deep.test itself."),
    ("https://a.b.one.test/", 3, "where * is one label (**.one.test takes several)."),
    ("https://a.b.one.test:81/", 3, "several), and not port 81"),
    ("https://api.web.test/", 2, "web.test, which is that name alone"),
    ("https://site.test/", 5, "www.site.test, which does not cover site.test itself."),
    ("https://packages.test/", 12, "but only in the profile release."),
    ("https://other.example/", None, None),
    ("https://notweb.test/", None, None),
    ("https://old.test/", None, None),
    ("https://bad.test/", None, None),
    ("https://packages.test:81/", None, None),
])
def test_a_rule_that_nearly_covers_the_host_is_pointed_out(eclusa, url, line, words):
    eclusa.write_policy(NEAR)
    command = "policy", "check", "--policy", "egress.yaml", url

    answer, printed = eclusa.json(*command, status=1), eclusa.run(*command, status=1).stdout

    assert (answer["reason"], answer["rule"]) == ("not_allowed", None)
    if line:
        assert answer["nearest"]["line"] == line and words in answer["hint"]
        assert answer["hint"] in printed and f"nearest  egress.yaml:{line}\n" in printed
    else:
        assert (answer["nearest"], answer["hint"]) == (None, None)


def test_every_name_is_said_to_be_no_address(eclusa):
    answer = eclusa.json("policy", "check", "--policy", "open", "https://11.0.0.1/", status=1)

    assert "every name but no address" in answer["hint"]


def test_the_proxy_tells_a_sandbox_of_no_near_miss(serve):
    reply = serve(NEAR).get("https://packages.test/")

    assert reply.status == 403 and b"release" not in reply.body


def test_a_condition_on_the_address_is_spelt_out(check):
    assert "only if the name resolves" in check("tcp://git.test:22").stdout
    assert "addresses are 10.20.0.0/16" in check("--address", "12.0.0.1", "tcp://git.test:22",
                                                 status=1).stdout
