"""What eclusa says to OAuth servers, GitHub and Vault, and how it reaches them."""
import base64
import json
import time

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.parent import NAME
from harness.source import HOST, Issuer, oauth, sent, source_of, vault_fixture  # noqa: F401
from harness.wait import wait_for
from harness.wire import basic


@pytest.fixture
def start(serve, origin):
    return lambda *arguments: serve([origin.rule(secret="acme")], *arguments)


def first_token(proxy, origin):
    wait_for(lambda: proxy.get(origin.url).status == 200)
    return sent(proxy, origin)


def failure(proxy):
    return wait_for(lambda: source_of(proxy).get("error"))


@pytest.mark.parametrize("options, authorization, more", [
    ((), basic("the%20client", "s%3A%2B%26"), {}),
    (("--secret-in-form",), None, {"client_id": "the client", "client_secret": "s:+&"})])
def test_client_credentials_buy_one_token_for_all_instances(
        eclusa, start, make_origin, origin, options, authorization, more):
    issuer = Issuer(make_origin)
    eclusa.set_secret("acme", "s:+&\n", *oauth(issuer), "--scope", "read", "--scope", "a/b",
                      "--audience", "https://api.test", *options)

    assert [first_token(start(), origin) for _ in range(2)] == ["token-1"] * 2

    call, = issuer.calls
    assert (call.method, call.target, call.get("Authorization")) == ("POST", "/token",
                                                                     authorization)
    assert call.form == {"grant_type": "client_credentials", "scope": "read a/b",
                         "audience": "https://api.test", **more}


@pytest.mark.parametrize("status, headers, body, cause", [
    ("401 No", {}, b'{"error": "invalid_client"}', "answered 401, invalid_client"),
    ("307 Moved", {"Location": "/elsewhere"}, b"", "answered 307"),
    ("200 OK", {}, b"<html>", "did not answer with JSON"),
    ("200 OK", {}, b'{"access_token": 7}', 'no text in "access_token"'),
    ("200 OK", {}, b'{"access_token": "a\\r\\nX: b"}', "more than one line"),
    ("200 OK", {}, b'{"access_token": "a", "expires_in": -1}', "not a positive number"),
    ("200 OK", {}, bytes(2 << 20), "over 1 MiB"),
], ids=range(7))
def test_set_says_why_a_server_gave_no_value(eclusa, start, make_origin, status, headers, body,
                                             cause):
    issuer = make_origin(lambda wire, request: wire.read_body(request)
                         and wire.reply(body, status, headers), name="login.test")
    proxy = start()

    said = eclusa.run("secret", "set", "acme", *oauth(issuer, "/token?key=hidden"), input="s",
                      status=None)

    assert cause in failure(proxy) and (said.returncode, cause in said.stderr) == (2, True)
    assert {request.target for request in issuer.requests} == {"/token?key=hidden"}
    assert "hidden" not in said.stderr + proxy.log + str([proxy.status(), eclusa.audit()])


def test_a_server_with_another_names_certificate_is_sent_nothing(
        eclusa, start, make_origin, authority):
    issuer = make_origin(name="login.test", tls=authority.server_context("other.test"))
    eclusa.set_secret("acme", "secret", *oauth(issuer))

    assert "certificate" in failure(start()) and not issuer.requests


@pytest.mark.isolated
@pytest.mark.parametrize("secure, resolves", [(False, False), (True, False), (False, True)])
def test_a_source_goes_through_the_upstream_proxy_or_not_at_all(
        eclusa, start, make_origin, origin, make_parent, dns, secure, resolves):
    issuer = Issuer(make_origin)
    parent = make_parent(secure)
    parent.hosts = {"login.test": "127.0.0.1", "api.test": "127.0.0.1"}
    parent.login = basic("ana", "corporate")
    eclusa.set_secret("acme", "secret", *oauth(issuer))
    proxy = start("--upstream-proxy", parent.url,
                  *["--upstream-proxy-resolves", "--upstream-proxy-except", "api.test"] * resolves)
    assert "the upstream proxy answered 407" in failure(proxy) and not issuer.origin.connections

    eclusa.run("secret", "set", "upstream-proxy", "--host", NAME, "--basic", "ana",
               input="corporate", status=None)

    assert first_token(proxy, origin) == "token-1"
    assert parent.asked[0] == f"CONNECT {issuer.origin.authority}"
    assert issuer.calls[0].get("Proxy-Authorization") is None
    assert not (resolves and dns.asked("login.test"))


def decode(part):
    return base64.urlsafe_b64decode(part + "==")


@pytest.mark.parametrize("form", [serialization.PrivateFormat.TraditionalOpenSSL,
                                  serialization.PrivateFormat.PKCS8])
def test_an_app_signs_for_a_narrowed_token(eclusa, start, make_origin, origin, form):
    def issue(wire, request):
        wire.read_body(request)
        wire.reply(b'{"token": "minted", "expires_at": "2099-01-01T00:00:00Z"}', "201 Created")

    hub, key = make_origin(issue, name="hub.test"), rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
    eclusa.set_secret("acme", pem.decode(), *HOST, "--github-app", "1", "--installation", "2",
                      "--github-api", f"{hub.url}/api/v3/", "--repository", "site",
                      "--permission", "contents=read")

    assert first_token(start(), origin) == "minted"

    call, = hub.requests
    assert call.line == "POST /api/v3/app/installations/2/access_tokens HTTP/1.1"
    assert json.loads(call.body) == {"repositories": ["site"], "permissions": {"contents": "read"}}
    head, claims, signature = call.get("Authorization").removeprefix("Bearer ").split(".")
    key.public_key().verify(decode(signature), f"{head}.{claims}".encode(), padding.PKCS1v15(),
                            hashes.SHA256())
    head, claims = json.loads(decode(head)), json.loads(decode(claims))
    assert (head["alg"], claims["iss"]) == ("RS256", "1")
    assert claims["iat"] < time.time() < claims["exp"] <= claims["iat"] + 600
    assert eclusa.json("secret", "ls")[0]["expires"].startswith("2099-01-01")


@pytest.mark.isolated
def test_a_value_follows_its_versions_in_vault(eclusa, start, origin, vault):
    vault.put(key="first")
    options = (*HOST, "--vault", vault.url, "--field", "key", "--refresh", "500ms")
    eclusa.set_secret("acme", vault.token, *options)
    proxy = start()
    assert first_token(proxy, origin) == "first"

    vault.put(key="second\n")
    wait_for(lambda: sent(proxy, origin) == "second")
    vault.put(other="third")

    assert 'no text in "key"' in failure(proxy) and sent(proxy, origin) == "second"
    eclusa.run("secret", "set", "acme", *options, input="wrong", status=None)
    assert "answered 403" in failure(proxy)
