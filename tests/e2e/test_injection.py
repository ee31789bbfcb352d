"""Which requests get which secret, in which form, and where a secret never shows."""
import gzip
import json

import pytest

from harness.wire import basic

KEY = "real-key-5f1c9a7e"
OTHER_KEY = "other-key-90b3d2c4"
THEIRS = "a-strangers-key-0123456789abcdef"
IN_HEADER = ("--header", "X-Api-Key: {}")


def store(eclusa, name, value, *options, host="api.test"):
    """Returns the secret's placeholder."""
    eclusa.set_secret(name, value, *(["--host", host] if host else []), *options)
    return next(each["placeholder"] for each in eclusa.json("secret", "ls") if each["name"] == name)


def passed(proxy, origin, headers=(), target="/"):
    """Sends a GET, and returns it as the origin got it."""
    reply = proxy.get(origin.url + target, headers)
    assert reply.status == 200, reply
    return origin.requests[-1]


def beside_host(request):
    return [(name.lower(), value) for name, value in request.headers if name != "Host"]


@pytest.mark.parametrize("form, header", [
    ((), ("authorization", f"Bearer {KEY}")),
    (IN_HEADER, ("x-api-key", KEY)),
    (("--header", 'Authorization: Token key="{}", v=1'),
     ("authorization", f'Token key="{KEY}", v=1')),
    (("--basic", "robot"), ("authorization", basic("robot", KEY))),
])
def test_with_no_credential_the_secret_is_added_in_its_own_form(
        eclusa, origin, serve, form, header):
    store(eclusa, "acme", KEY, *form)
    proxy = serve([origin.rule(secret="acme")])

    assert beside_host(passed(proxy, origin)) == [header]


@pytest.mark.parametrize("name, spell", [
    pytest.param("X-Api-Key", lambda key: key, id="own header"),
    pytest.param("x-api-key", lambda key: key, id="lower case"),
    pytest.param("Authorization", lambda key: f"Bearer {key}", id="bearer"),
    pytest.param("Authorization", lambda key: f"token {key}", id="token"),
    pytest.param("Authorization", lambda key: basic("me", key), id="basic password"),
    pytest.param("Authorization", lambda key: basic(key, ""), id="basic user"),
])
def test_a_placeholder_is_swapped_and_the_clients_scheme_kept(eclusa, origin, serve, name, spell):
    placeholder = store(eclusa, "acme", KEY, *IN_HEADER)
    proxy = serve([origin.rule(secret="acme")])

    request = passed(proxy, origin, {name: spell(placeholder)})

    assert beside_host(request) == [(name.lower(), spell(KEY))]


def test_a_placeholder_in_a_form_with_text_around_it_is_swapped(eclusa, origin, serve):
    placeholder = store(eclusa, "acme", KEY, "--header", 'X-Auth: key="{}"')
    proxy = serve([origin.rule(secret="acme")])

    request = passed(proxy, origin, {"X-Auth": f'key="{placeholder}"'})

    assert beside_host(request) == [("x-auth", f'key="{KEY}"')]


def test_a_placeholder_depends_on_the_home_and_not_on_the_value(eclusa):
    first, second = store(eclusa, "acme", KEY), store(eclusa, "acme", OTHER_KEY)
    twin = store(eclusa, "twin", KEY)
    eclusa.environment["ECLUSA_HOME"] += "-other"

    assert first == second
    assert len({first, twin, store(eclusa, "acme", KEY)}) == 3


def test_bodies_paths_and_other_headers_are_never_searched(eclusa, origin, serve):
    placeholder, elsewhere = store(eclusa, "acme", KEY), store(eclusa, "b", KEY, host="b.test")
    proxy = serve([origin.rule(secret="acme")])
    text = json.dumps({"ours": placeholder, "theirs": elsewhere}).encode()
    target = f"/{placeholder}?q={placeholder}&&a=%2f+&"

    for body in (text, gzip.compress(text)):
        proxy.request("POST", origin.url + target, {"X-Note": placeholder}, body)

        request = origin.requests.pop()
        assert (request.target, request.get("X-Note"), request.body) == (target, placeholder, body)
        assert request.get("Authorization") == f"Bearer {KEY}"


def test_a_streamed_upload_has_the_secret_before_its_first_byte(eclusa, make_origin, serve):
    origin = make_origin(lambda wire, request: wire.reply() or False)
    store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme")])

    with proxy.inside(origin) as wire:
        wire.send_head("POST / HTTP/1.1", {"Host": origin.authority, "Content-Length": 64 << 20})
        assert wire.read_head().status == 200

    assert origin.requests[0].get("Authorization") == f"Bearer {KEY}"


def test_someone_elses_credentials_are_removed(eclusa, origin, serve):
    placeholder = store(eclusa, "acme", KEY, *IN_HEADER)
    proxy = serve([origin.rule(secret="acme")])

    for headers in [
        [("Authorization", f"Bearer {THEIRS}")],
        [("Authorization", basic("me", THEIRS))],
        [("X-Api-Key", THEIRS), ("x-api-key", THEIRS)],
        [("X_Api_Key", THEIRS)],
        [("X-Api-Key", placeholder), ("X-Api-Key", THEIRS), ("Authorization", THEIRS)],
        [("X-Api-Key", f"{THEIRS}, {placeholder}")],
        [("X-Api-Key", placeholder), ("X-Api-Key", placeholder)],
        [("Connection", "X-Api-Key")],
    ]:
        assert beside_host(passed(proxy, origin, headers)) == [("x-api-key", KEY)], headers


def test_own_credential_keep_passes_the_clients_own_and_still_fills_in(eclusa, origin, serve):
    placeholder = store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme", own_credential="keep")])

    seen = [passed(proxy, origin, headers).get("Authorization") for headers in
            ({"Authorization": "update-token abc"}, {"Authorization": f"token {placeholder}"}, {})]

    assert seen == ["update-token abc", f"token {KEY}", f"Bearer {KEY}"]


@pytest.mark.parametrize("settings", [["deny"], ["keep", "deny"], ["deny", "replace"]], ids=str)
def test_own_credential_deny_refuses_and_wins_over_laxer_rules(eclusa, origin, serve, settings):
    placeholder = store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme", own_credential=each) for each in settings])

    reply = proxy.get(origin.url, {"Authorization": f"Bearer {THEIRS}"})

    assert reply.refusal == (403, "own_credential") and not origin.requests
    assert THEIRS not in reply.explanation
    request = passed(proxy, origin, {"Authorization": f"Bearer {placeholder}"})
    assert request.get("Authorization") == f"Bearer {KEY}"


def test_a_credential_in_the_trailers_is_removed(eclusa, origin, serve):
    placeholder = store(eclusa, "acme", KEY, *IN_HEADER)
    proxy = serve([origin.rule(secret="acme")])

    with proxy.inside(origin) as wire:
        wire.send_head("POST / HTTP/1.1",
                       {"Host": origin.authority, "Transfer-Encoding": "chunked"})
        wire.send_chunk(b"data")
        wire.send_head("0", {"X-Api-Key": THEIRS, "X-Sum": placeholder})
        assert wire.read_message().status == 200

    assert origin.requests[0].trailers == [("X-Sum", placeholder)]
    assert origin.requests[0].get("X-Api-Key") == KEY


@pytest.mark.parametrize("bound", ["other.test", "*.api.test", "pi.test"])
def test_the_policy_alone_cannot_send_a_secret_to_a_new_host(eclusa, origin, serve, bound):
    placeholder = store(eclusa, "acme", KEY, host=bound)
    proxy = serve([origin.rule(secret="acme")])

    reply = proxy.get(origin.url, {"Authorization": f"Bearer {placeholder}"})

    assert reply.refusal == (403, "secret_not_bound")
    assert not origin.connections


def test_the_store_alone_cannot_send_a_secret(eclusa, origin, serve):
    headers = {"Authorization": "Bearer " + store(eclusa, "acme", KEY, host="*.test")}
    proxy = serve([origin.rule(), origin.rule(paths=["/v1/**"], secret="acme")])

    granted, other = passed(proxy, origin, headers, "/v1/x"), passed(proxy, origin, headers, "/v2")

    assert granted.get("Authorization") == f"Bearer {KEY}"
    assert other.get("Authorization") == headers["Authorization"]


def test_a_secret_never_goes_over_plain_http(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme")])

    direct = proxy.get(origin.url + "/")
    with proxy.inside(origin) as wire:
        wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        inside_connect = wire.read_message()

    assert direct.refusal == inside_connect.refusal == (403, "not_allowed")
    assert "HTTPS" in direct.explanation and not origin.connections


def test_plain_http_that_another_rule_allows_gets_no_secret(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme"), origin.rule()])

    assert beside_host(passed(proxy, origin)) == []


def test_a_secret_never_goes_to_an_origin_with_another_names_certificate(
        eclusa, authority, make_origin, serve):
    origin = make_origin(tls=authority.server_context("other.test"))
    store(eclusa, "acme", KEY, "--host", "other.test")
    proxy = serve([origin.rule(secret="acme")])

    assert proxy.get(origin.url).refusal == (502, "upstream_tls")
    assert not origin.requests


def test_among_several_secrets_the_placeholder_picks_one(eclusa, origin, serve):
    keys = {store(eclusa, "one", KEY): KEY, store(eclusa, "two", OTHER_KEY): OTHER_KEY}
    proxy = serve([origin.rule(secret="one"), origin.rule(secret="two")])

    assert proxy.get(origin.url).refusal == (403, "secret_ambiguous")
    assert not origin.requests
    for placeholder, key in keys.items():
        request = passed(proxy, origin, {"Authorization": f"Bearer {placeholder}"})
        assert beside_host(request) == [("authorization", f"Bearer {key}")]


def test_several_secrets_that_do_not_clash_are_all_added(eclusa, origin, serve):
    store(eclusa, "one", KEY)
    store(eclusa, "two", OTHER_KEY, *IN_HEADER)
    proxy = serve([origin.rule(secret="one"), origin.rule(secret="two")])

    assert sorted(beside_host(passed(proxy, origin))) == [
        ("authorization", f"Bearer {KEY}"), ("x-api-key", OTHER_KEY)]


@pytest.mark.parametrize("optional", [[False], [True, False]], ids=str)
def test_a_missing_secret_refuses_the_request_and_says_how_to_add_it(origin, serve, optional):
    proxy = serve([origin.rule(secret="acme", optional=each) for each in optional])

    reply = proxy.get(origin.url)

    assert reply.refusal == (403, "secret_missing") and not origin.connections
    assert "eclusa secret set acme --host api.test" in reply.explanation


def test_an_optional_secret_lets_the_clients_own_pass_until_it_is_stored(eclusa, origin, serve):
    proxy = serve([origin.rule(secret="acme", optional=True)])

    before = passed(proxy, origin, {"Authorization": THEIRS})
    store(eclusa, "acme", KEY)
    after = passed(proxy, origin, {"Authorization": THEIRS})

    assert (before.get("Authorization"), after.get("Authorization")) == (THEIRS, f"Bearer {KEY}")


BEARER = ("authorization", f"Bearer {KEY}")
GIT = "/owner/project.git/info/refs?service=git-upload-pack"


@pytest.mark.parametrize("service, host, target, variable, prefix, header", [
    ("anthropic", "api.anthropic.com", "/", "ANTHROPIC_API_KEY", "sk-ant-", ("x-api-key", KEY)),
    ("openai", "api.openai.com", "/", "OPENAI_API_KEY", "sk-", BEARER),
    ("google", "generativelanguage.googleapis.com", "/", "GEMINI_API_KEY", "AIza",
     ("x-goog-api-key", KEY)),
    ("github", "api.github.com", "/user", "GH_TOKEN", "gh", BEARER),
    ("github", "github.com", GIT, "GITHUB_TOKEN", "gh",
     ("authorization", basic("x-access-token", KEY))),
    ("gitlab", "gitlab.com", "/api/v4/user", "GITLAB_TOKEN", "glpat-", ("private-token", KEY)),
    ("gitlab", "gitlab.com", GIT, "GITLAB_TOKEN", "glpat-",
     ("authorization", basic("oauth2", KEY))),
    ("npm", "any.npmjs.org", "/", "NPM_TOKEN", "npm_", BEARER),
    ("huggingface", "huggingface.co", "/", "HF_TOKEN", "hf_", BEARER),
    ("openrouter", "openrouter.ai", "/", "OPENROUTER_API_KEY", "sk-or-", BEARER),
    ("stripe", "api.stripe.com", "/", "STRIPE_API_KEY", "sk_", BEARER),
])
def test_a_known_service_needs_only_its_name(
        eclusa, make_origin, serve, service, host, target, variable, prefix, header):
    origin = make_origin(name=host)
    eclusa.set_secret(service, KEY)
    proxy = serve([origin.rule(secret=service)])

    request = passed(proxy, origin, {"Authorization": f"Bearer {THEIRS}"}, target)

    assert (request.target, beside_host(request)) == (target, [header])
    assert proxy.variables[variable].startswith(prefix)


def test_a_second_account_takes_its_services_hosts_and_form(eclusa, make_origin, serve):
    origin = make_origin(name="api.anthropic.com")
    eclusa.set_secret("team", KEY, "--service", "anthropic")
    proxy = serve([origin.rule(secret="team")])

    assert beside_host(passed(proxy, origin)) == [("x-api-key", KEY)]


def test_someone_elses_key_is_removed_wherever_the_service_takes_one(eclusa, make_origin, serve):
    origin = make_origin(name="gitlab.com")
    eclusa.set_secret("gitlab", KEY)
    proxy = serve([origin.rule(secret="gitlab")])
    headers = {"Job-Token": THEIRS, "Cookie": f"_gitlab_session={THEIRS}"}

    for query, left in {
        f"?private_token={THEIRS}": "",
        f"?a=1&access_token={THEIRS}&b=%2F": "?a=1&b=%2F",
        f"?private%5Ftoken={THEIRS}&a=1": "?a=1",
        f"?job_token[]={THEIRS}&job_token={THEIRS}": "",
        "?page_token=2&q=private_token": "?page_token=2&q=private_token",
    }.items():
        request = passed(proxy, origin, headers, "/api/v4/user" + query)

        assert request.target == "/api/v4/user" + left
        assert beside_host(request) == [("private-token", KEY)]


def test_a_placeholder_in_a_services_query_key_gets_the_secret(eclusa, make_origin, serve):
    origin = make_origin(name="generativelanguage.googleapis.com")
    placeholder = store(eclusa, "google", KEY, host=None)
    proxy = serve([origin.rule(secret="google", own_credential="deny")])

    request = passed(proxy, origin, target=f"/v1/models?key={placeholder}&alt=sse")

    assert (request.target, request.get("X-Goog-Api-Key")) == ("/v1/models?alt=sse", KEY)
    assert proxy.get(f"{origin.url}/?key={THEIRS}").refusal == (403, "own_credential")


def test_a_change_reaches_old_connections_of_every_instance_before_it_returns(
        eclusa, origin, serve):
    store(eclusa, "acme", KEY)
    proxies = [serve([origin.rule(secret="acme")], "--workers", "2") for _ in range(2)]
    wires = [proxy.inside(origin) for proxy in proxies for _ in range(3)]

    def replies():
        origin.requests.clear()
        for wire in wires:
            wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        return [wire.read_message() for wire in wires]

    replies()
    assert {request.get("Authorization") for request in origin.requests} == {f"Bearer {KEY}"}

    told = eclusa.set_secret("acme", OTHER_KEY).stderr
    replies()
    assert [request.get("Authorization") for request in origin.requests] == [
        f"Bearer {OTHER_KEY}"] * 6
    assert all(f"instance {proxy.process.pid} took it" in told for proxy in proxies)

    eclusa.run("secret", "rm", "acme")
    assert {reply.refusal for reply in replies()} == {(403, "secret_missing")}
    assert not origin.requests


def test_a_secret_shows_in_no_output_and_no_file(eclusa, make_origin, serve):
    origin = make_origin(lambda wire, request: wire.reply() if request.target == "/" else False)
    results = [eclusa.set_secret("acme", KEY, "--host", "api.test", "--env", "ACME_KEY"),
               eclusa.set_secret("git", KEY, "--host", "api.test", "--basic", "robot"),
               eclusa.run("secret", "set", "acme", input=f"{KEY}\n{KEY}", status=2)]
    proxy = serve([origin.rule(methods=["GET"], secret="acme"),
                   origin.rule(paths=["/both"], secret="git")])

    replies = [proxy.get(origin.url + path) for path in ("/", "/hang-up", "/both")]
    for command in [("secret", "ls"), ("env",), ("status",), ("reload",), ("ca", "cert")]:
        results += [eclusa.run(*command), eclusa.run(*command, "--json")]
    results.append(eclusa.run("secret", "rm", "git"))
    proxy.stop()

    assert [reply.status for reply in replies] == [200, 502, 403]
    assert origin.requests[0].get("Authorization") == f"Bearer {KEY}"
    everything = repr((results, replies)).encode() + b"".join(
        path.read_bytes() for path in eclusa.folder.rglob("*") if path.is_file())
    for spelling in (KEY, KEY.encode().hex(), basic("robot", KEY)[6:]):
        assert spelling.encode() not in everything


def test_a_strangers_key_cannot_ride_beside_the_placeholder_in_basic(eclusa, origin, serve):
    placeholder = store(eclusa, "acme", KEY, "--basic", "robot")
    proxy = serve([origin.rule(secret="acme")])
    address = "a.person.with.a.long.name@mail.test"
    smuggled = {"Authorization": basic(THEIRS, placeholder)}

    assert passed(proxy, origin, smuggled).get("Authorization") == basic("robot", KEY)
    assert passed(proxy, origin, {"Authorization": basic(address, placeholder)}).get(
        "Authorization") == basic(address, KEY)
    proxy.reload({"allow": [origin.rule(secret="acme", own_credential="deny")]})
    assert proxy.get(origin.url, smuggled).refusal == (403, "own_credential")


def test_removing_again_reaches_an_instance_that_missed_the_removal(eclusa, origin, serve):
    store(eclusa, "acme", KEY)
    proxy = serve([origin.rule(secret="acme")])
    (eclusa.home / "instances").rename(eclusa.home / "hidden")
    eclusa.run("secret", "rm", "acme")
    (eclusa.home / "hidden").rename(eclusa.home / "instances")

    eclusa.run("secret", "rm", "acme", status=2)

    assert proxy.get(origin.url).refusal == (403, "secret_missing")
