"""A refusal says why, where real clients show it, and `policy check` says the same."""
import json
import shlex

import pytest

from harness.wait import wait_for


@pytest.fixture
def proxy(origin, serve):
    """A proxy with a rule for each way of being refused."""
    port = origin.port
    return serve({
        "allow": [
            origin.rule(name="read", methods=["GET", "HEAD"], paths=["/v1/**", "/@scope%2fpkg"]),
            origin.rule(name="write", methods=["POST", "DELETE"], paths=["/v1/things/*"]),
            origin.rule(name="old", hosts=[f"old.test:{port}"], expires="2001-01-01"),
            origin.rule(name="wild", hosts=[f"*.wild.test:{port}"]),
            origin.rule(name="pinned", hosts=[f"pinned.test:{port}"], addresses=["127.0.0.2"]),
            {"name": "public", "hosts": [f"private.test:{port}"]},
        ],
        "ask": [origin.rule(name="careful", methods=["DELETE"], paths=["/v1/things/*"])],
        "deny": ["bad.wild.test", {"name": "admin", "hosts": "api.test", "paths": "/v1/admin/**"}],
    }, "--approval-timeout", "1ms")


def assert_reason_stands_three_times(reply, status, code):
    assert reply.refusal == (status, code)
    assert code in reply.line
    assert reply.get("Proxy-Status").startswith("eclusa; error=")
    assert f'details="{code}"' in reply.get("Proxy-Status")
    assert reply.get("Content-Type").startswith("text/plain")
    assert int(reply.get("Content-Length")) == len(reply.body)


CASES = [
    ("GET", "api.test", "/v1", None),
    ("GET", "API.test", "/v1/a/b?c=/../admin", None),
    ("GET", "api.test", "/@scope%2fpkg", None),
    ("POST", "api.test", "/v1/things/7", None),
    ("GET", "a.wild.test", "/", None),
    ("POST", "api.test", "/v1/things/7%2Fowner", "path_not_allowed"),
    ("GET", "api.test", "/v2", "path_not_allowed"),
    ("GET", "api.test", "/V1/things", "path_not_allowed"),
    ("PUT", "api.test", "/v1/things/7", "method_not_allowed"),
    ("TRACE", "a.wild.test", "/", "method_not_allowed"),
    ("TRACK", "a.wild.test", "/", "method_not_allowed"),
    ("DELETE", "api.test", "/v1/things/7", "approval_required"),
    ("GET", "api.test", "/v1/admin", "denied_by_rule"),
    ("GET", "api.test", "/v1//%2541dmin;x/users", "denied_by_rule"),
    ("GET", "bad.wild.test", "/", "denied_by_rule"),
    ("GET", "api.test", "/v1/%2e%2e/v2", "ambiguous_path"),
    ("GET", "unlisted.test", "/", "not_allowed"),
    ("GET", "wild.test", "/", "not_allowed"),
    ("GET", "a.b.wild.test", "/", "not_allowed"),
    ("GET", "127.0.0.1", "/", "not_allowed"),
    ("GET", "old.test", "/", "rule_expired"),
    ("GET", "private.test", "/", "private_address"),
    ("GET", "pinned.test", "/", "private_address|address_not_allowed"),
    ("GET", "127.1", "/", "bad_request"),
]


@pytest.fixture
def origin(authority, dns, make_origin):
    for name in ("a.wild.test", "private.test", "pinned.test"):
        dns.set(name, "127.0.0.1")
    return make_origin(tls=authority.server_context("api.test", "a.wild.test"))


def test_policy_check_and_the_proxy_give_the_same_verdict_reason_and_rule(eclusa, origin, proxy):
    for method, host, target, codes in CASES:
        url = f"https://{host}:{origin.port}{target}"
        origin.requests.clear()
        before = len(eclusa.audit())

        reply = proxy.request(method, url)
        answer = eclusa.json("policy", "check", "--policy", eclusa.policy_file, "--address",
                             "127.0.0.1", method, url, status=1 if codes else 0)

        record = wait_for(lambda: [each for each in eclusa.audit()[before:]
                                   if each["kind"] != "open"], "its record")[0]
        for field in ("decision", "reason", "rule"):
            assert answer.get(field) == record.get(field), (url, answer, record)
        if codes:
            assert answer["reason"] in codes.split("|"), url
            status = 400 if codes == "bad_request" else 403
            assert_reason_stands_three_times(reply, status, answer["reason"])
        else:
            assert (reply.status, answer["decision"]) == (200, "allow"), url
        assert len(origin.requests) == (0 if codes else 1), url


@pytest.mark.parametrize("method, host, path", [
    ("PUT", "api.test", "/v1/things/7"), ("GET", "api.test", "/it's/$(x)/a;b"),
    ("GET", "unlisted.test", "/"), ("GET", "private.test", "/"),
])
def test_the_command_in_a_refusal_reproduces_it(eclusa, origin, proxy, method, host, path):
    reply = proxy.request(method, f"https://{host}:{origin.port}{path}")
    command = shlex.split(reply.explanation.split("can run: ")[1])

    answer = eclusa.json(*command[1:], status=1)

    assert command[:3] == ["eclusa", "policy", "check"]
    assert answer["reason"] == reply.refusal[1] and host in reply.explanation


def test_a_host_that_no_rule_allows_is_refused_at_the_connect_with_no_look_up(dns, origin, proxy):
    wire, reply = proxy.try_connect(f"unlisted.test:{origin.port}")

    with wire:
        assert_reason_stands_three_times(reply, 403, "not_allowed")
    assert not dns.queries


def test_a_refused_request_leaves_its_connection_usable(origin, proxy):
    with proxy.inside(origin) as wire:
        statuses = []
        for path in ("/v2", "/v1"):
            wire.send_head(f"GET {path} HTTP/1.1", {"Host": origin.authority})
            statuses.append(wire.read_message().status)

    assert statuses == [403, 200]
    assert [request.target for request in origin.requests] == ["/v1"]


def test_a_refused_head_has_no_body(origin, proxy):
    with proxy.inside(origin) as wire:
        wire.send_head("HEAD /v2 HTTP/1.1", {"Host": origin.authority})
        wire.send_head("GET /v1 HTTP/1.1", {"Host": origin.authority})

        assert "path_not_allowed" in wire.read_head().line
        assert wire.read_message().line == "HTTP/1.1 200 OK"


def test_an_ask_that_nobody_answers_is_refused_and_recorded_as_such(eclusa, origin, proxy):
    reply = proxy.request("DELETE", f"{origin.url}/v1/things/7")

    assert reply.refusal == (403, "approval_required") and not origin.connections
    assert eclusa.record(method="DELETE", decision="ask")["rule"] == "careful"


def test_failures_of_the_origin_are_told_apart_from_denials(make_origin, serve):
    closed, rude = make_origin(name="closed.test"), make_origin(lambda *_: False, name="rude.test")
    mute = make_origin(lambda *_: None, name="mute.test")
    closed.close()
    proxy = serve([closed.rule(), rude.rule(), "unknown.test"])
    hasty = serve([mute.rule()], "--reply-timeout", "50ms")

    assert_reason_stands_three_times(proxy.get("https://unknown.test/"), 502, "dns_failed")
    assert_reason_stands_three_times(proxy.get(closed.url), 502, "connect_failed")
    assert_reason_stands_three_times(proxy.get(rude.url), 502, "upstream_error")
    assert_reason_stands_three_times(hasty.get(mute.url), 504, "timeout")


@pytest.mark.parametrize("policy, method, url, preset", [
    ({}, "POST", "https://api.anthropic.com/v1/messages", "anthropic@1"),
    ({"include": "github"}, "POST", "https://github.com/a/b.git/git-receive-pack",
     "github-write@1"),
    ({"include": "gitlab"}, "POST", "https://gitlab.com/api/graphql", "gitlab-write@1"),
])
def test_a_refusal_names_the_preset_that_would_lift_it(eclusa, serve, policy, method, url, preset):
    reply = serve(policy).request(method, url)

    assert reply.status == 403 and preset in reply.line and preset in reply.explanation
    eclusa.run("policy", "check", "--policy", preset, method, url)


@pytest.mark.parametrize("policy, method, url", [
    ({}, "GET", "https://unlisted.test/"),
    ({"deny": "api.anthropic.com"}, "POST", "https://api.anthropic.com/v1/messages"),
    ({"include": "github"}, "POST", "https://api.github.com/gists"),
])
def test_a_refusal_names_no_preset_that_would_not_lift_it(serve, policy, method, url):
    reply = serve(policy).request(method, url)

    assert reply.status == 403 and "the preset" not in reply.line + reply.explanation


def test_what_a_client_sends_stays_text_in_the_refusal_and_the_log(eclusa, origin, proxy):
    for number, text in enumerate([
        '","error":"none', "\\", "%0d%0aX-Added:%201", "%1b[2J%00", "%s%n", "<script>",
        "\xff\xfe", "\xc2\x9b2J", "\xe2\x80\xae", "\x1b[2J", "a" * 290 + "\xc3\xa9" * 2000,
    ]):
        reply = proxy.get(f"{origin.url}/{text}")

        assert reply.refusal in [(403, "path_not_allowed"), (400, "bad_request")], text
        assert list(json.loads(reply.body.decode())) == ["error", "message"]
        assert reply.explanation.isprintable(), ascii(reply.explanation)
        assert reply.line.isascii() and not reply.get("X-Added")
        assert eclusa.record(seq=number + 2)["reason"] == reply.refusal[1]


def test_curl_and_git_show_the_reason(origin, proxy):
    curl = proxy.tool("curl", "-sSi", f"https://unlisted.test:{origin.port}/", check=False)
    git = proxy.tool("git", "ls-remote", f"{origin.url}/project.git", check=False)

    assert curl.returncode and "not_allowed" in curl.stdout
    assert git.returncode and "path_not_allowed" in git.stderr
