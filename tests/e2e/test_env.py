"""What `eclusa env` and `eclusa ca` give a sandbox."""
import hashlib
import json
import os
import re
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from harness.program import ECLUSA
from harness.wait import PATIENCE

PROXY_VARIABLES = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]
TRUST_VARIABLES = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE",
                   "NODE_EXTRA_CA_CERTS"]


def shell(eclusa, script, *arguments):
    """Runs a script in which $0 is the program."""
    return subprocess.run(["sh", "-ec", script, ECLUSA, *arguments], env=eclusa.environment,
                          cwd=eclusa.folder, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=3 * PATIENCE).stdout


def certificates(text):
    return re.findall(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.DOTALL)


def test_eval_in_a_shell_is_all_that_curl_needs(eclusa, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test", "--env", "ACME_KEY")
    serve([origin.rule(secret="acme")])

    body = shell(eclusa, 'eval "$("$0" env)"; curl -sSf -u "me:$ACME_KEY" "$1"', origin.url)

    assert body == "ok"
    assert origin.requests[0].get("Authorization") == "Basic bWU6cmVhbC1rZXk="


@pytest.mark.parametrize("path", ["/ca.pem", "/a b/it's \"$(touch x)\" `y` \\ *;é.pem", "~/ca.pem"])
def test_every_format_gives_the_same_variables(eclusa, path):
    eclusa.set_secret("github", "real-key")

    expected = eclusa.json("env", "--ca-path", path)
    as_json = eclusa.run("env", "default", "--format", "json", "--ca-path", path).stdout
    as_docker = eclusa.run("env", "--format", "docker", "--ca-path", path).stdout
    exported = shell(eclusa, 'eval "$("$0" env --ca-path "$1")"; env', path)

    assert {expected[name] for name in TRUST_VARIABLES} == {path}
    assert json.loads(as_json) == expected
    assert as_docker.splitlines() == [f"{name}={value}" for name, value in expected.items()]
    assert set(as_docker.splitlines()) <= set(exported.splitlines())


def test_the_variables_cover_the_usual_clients(eclusa, serve):
    proxy = serve([])

    variables = eclusa.json("env")

    assert {variables[name] for name in PROXY_VARIABLES} == {
        f"http://default:{proxy.password}@{proxy.listeners[0]}"}
    assert {Path(variables[name]).read_text() for name in TRUST_VARIABLES} == {
        eclusa.run("ca", "bundle").stdout}
    assert variables["NODE_USE_ENV_PROXY"] == "1"
    assert {"localhost", "127.0.0.1", "::1", "[::1]"} <= set(variables["NO_PROXY"].split(","))


def test_with_nothing_running_the_usual_port_is_assumed_and_said(eclusa):
    result = eclusa.run("env", "--json")

    assert json.loads(result.stdout)["https_proxy"].endswith("@127.0.0.1:3128")
    assert "3128" in result.stderr


@pytest.mark.parametrize("given, host, port", [
    ("gateway.test", "gateway.test", None), ("gateway.test:8080", "gateway.test", 8080),
    ("::1", "::1", None), ("[::1]:8080", "::1", 8080),
])
def test_proxy_host_replaces_the_address_and_any_port_given(eclusa, serve, given, host, port):
    own = urlsplit(serve([]).variables["https_proxy"])

    url = urlsplit(eclusa.json("env", "--proxy-host", given)["https_proxy"])

    assert (url.hostname, url.port, url.password) == (host, port or own.port, own.password)


def test_each_variable_of_a_secret_holds_its_placeholder_until_it_is_removed(eclusa):
    bare = eclusa.json("env")
    eclusa.set_secret("acme", "real-key", "--host", "api.test", "--env", "ONE", "--env", "TWO")
    placeholder = eclusa.json("secret", "ls")[0]["placeholder"]

    digest = hashlib.sha256(placeholder.encode()).hexdigest()[:12]
    assert eclusa.json("env") == {**bare, "ONE": placeholder, "TWO": placeholder,
                                  "ECLUSA_PLACEHOLDERS": digest}
    eclusa.run("secret", "rm", "acme")
    assert eclusa.json("env") == bare


def test_two_secrets_that_want_one_variable_are_pointed_out(eclusa):
    for name in ("one", "two"):
        eclusa.set_secret(name, "real-key", "--host", "api.test", "--env", "SHARED_KEY")

    assert "SHARED_KEY" in eclusa.run("env").stderr


@pytest.mark.parametrize("arguments, hint", [
    (["--format", "xml"], "sh, docker or json"), (["nobody"], "nobody"),
    (["--proxy-host", "a b"], "--proxy-host"), (["--ca-path", "/a\nPATH=/b"], "--ca-path"),
])
def test_bad_arguments_give_a_shell_nothing_to_evaluate(eclusa, arguments, hint):
    result = eclusa.run("env", *arguments, status=2)

    assert hint in result.stderr and not result.stdout


def test_ca_cert_is_one_stable_authority_that_strict_clients_accept(eclusa):
    pem = eclusa.run("ca", "cert").stdout

    certificate = x509.load_pem_x509_certificate(pem.encode())
    extension = certificate.extensions.get_extension_for_class
    assert extension(x509.BasicConstraints).critical and extension(x509.BasicConstraints).value.ca
    assert extension(x509.KeyUsage).value.key_cert_sign and extension(x509.SubjectKeyIdentifier)
    assert certificate.public_key().curve.name == "secp256r1"
    assert certificates(pem) == [pem.strip()]
    assert eclusa.json("ca", "cert") == {"pem": pem}


def test_commands_that_race_on_a_new_home_agree_on_the_ca(eclusa):
    racers = [eclusa.start("ca", "cert", stdout=subprocess.PIPE, text=True) for _ in range(8)]

    printed = {racer.communicate(timeout=3 * PATIENCE)[0] for racer in racers}

    assert printed == {eclusa.run("ca", "cert").stdout}


def test_ca_bundle_adds_the_systems_roots(eclusa):
    roots = ssl.get_default_verify_paths().openssl_cafile
    if not os.path.exists(roots):
        pytest.skip("this machine has no root certificates")

    bundle = eclusa.run("ca", "bundle").stdout

    ours = eclusa.run("ca", "cert").stdout.strip()
    assert set(certificates(bundle)) == {ours, *certificates(Path(roots).read_text())}
    assert "PRIVATE" not in bundle


def test_an_env_evaluated_twice_does_not_grow_the_bundle(eclusa):
    first = eclusa.run("ca", "bundle").stdout

    again = shell(eclusa, 'eval "$("$0" env)"; eval "$("$0" env)"; cat "$SSL_CERT_FILE"')

    assert again == first
