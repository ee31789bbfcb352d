"""Secrets that renew themselves."""
import json
import subprocess
import time
from pathlib import Path

import pytest

from harness.origin import Handover
from harness.run import host_fixture  # noqa: F401
from harness.wait import wait_for

HOST = ("--host", "api.test")
VAULT = Path(__file__).parents[2] / "build/vault/bin/vault"


def sent(proxy, origin):
    assert proxy.get(origin.url).status == 200
    return origin.requests[-1].get("Authorization").removeprefix("Bearer ")


def test_a_failing_command_leaves_the_last_value(eclusa, serve, origin, tmp_path):
    (tmp_path / "key").write_text("first\n")
    eclusa.set_secret("acme", "", *HOST, "--command", "cat ./key", "--refresh", "500ms")
    proxy = serve([origin.rule(secret="acme")])
    assert sent(proxy, origin) == "first"

    (tmp_path / "key").write_text("second\n")
    wait_for(lambda: sent(proxy, origin) == "second")
    (tmp_path / "key").unlink()
    wait_for(lambda: proxy.status()["warnings"])

    assert sent(proxy, origin) == "second"


def test_a_refresh_token_rotates_and_an_outage_ends_in_a_refusal(eclusa, serve, make_origin):
    forms, down = [], []

    def issue(wire, request):
        body = wire.read_body(request).body.decode()
        if down:
            return wire.reply(b"canary", "500 Down")
        forms.append(body)
        wire.reply(json.dumps({"access_token": f"a{len(forms)}", "expires_in": 2,
                               "refresh_token": f"r{len(forms)}"}).encode())

    origin, issuer = make_origin(), make_origin(issue, name="login.test")
    eclusa.set_secret("acme", "r0", *HOST, "--oauth", f"{issuer.url}/token", "--client-id", "c",
                      "--refresh-token")
    proxy, _ = [serve([origin.rule(secret="acme")]) for _ in range(2)]
    wait_for(lambda: sent(proxy, origin) == "a2")
    down.append(True)
    wait_for(lambda: proxy.status()["problems"])

    assert all(f"refresh_token=r{number}&" in form for number, form in enumerate(forms))
    assert proxy.get(origin.url).refusal == (503, "secret_unavailable")
    assert "canary" not in proxy.log + json.dumps(proxy.status())


def test_a_run_cannot_read_or_change_a_sources_file(host):
    key = host.write("key", "real-value\n")
    host.set_secret("acme", "", *HOST, "--file", key)

    assert "real-value" not in host.sealed("cat key; echo x > key; rm key; true").stdout
    assert key.read_text() == "real-value\n"


@pytest.mark.isolated
@pytest.mark.skipif(not VAULT.exists(), reason="needs vault; scripts/install-vault installs it")
def test_a_value_comes_from_vault(eclusa, serve, origin, tmp_path):
    url = "http://127.0.0.1:18200/v1/secret/data/acme"
    put = ["curl", "-sf", "--noproxy", "*", "-m5", "-HX-Vault-Token: t",
           '-d{"data":{"k":"kept"}}', url]
    with subprocess.Popen([VAULT, "server", "-dev", "-dev-root-token-id=t", "-dev-no-store-token",
                           "-dev-listen-address=127.0.0.1:18200"], env={"HOME": str(tmp_path)},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as vault:
        try:
            wait_for(lambda: time.sleep(0.1) or not subprocess.call(put), "vault")
            eclusa.set_secret("acme", "t", *HOST, "--vault", url, "--field", "k")

            assert sent(serve([origin.rule(secret="acme")]), origin) == "kept"
        finally:
            vault.kill()


def test_an_apps_token_is_narrowed(eclusa, serve, make_origin):
    def issue(wire, request):
        assert json.loads(wire.read_body(request).body) == {
            "repositories": ["site"], "permissions": {"contents": "read"}}
        wire.reply(b'{"token": "minted", "expires_at": "2099-01-01T00:00:00Z"}', "201 Created")

    origin, hub = make_origin(), make_origin(issue, name="hub.test")
    key = subprocess.check_output(["openssl", "genrsa", "2048"], text=True)
    eclusa.set_secret("acme", key, *HOST, "--github-app", "1", "--installation", "2",
                      "--github-api", hub.url, "--repository", "site",
                      "--permission", "contents=read")

    assert sent(serve([origin.rule(secret="acme")]), origin) == "minted"


def test_cut_closes_what_carries_the_old_value(eclusa, serve, make_origin):
    handover = Handover()
    origin = make_origin(handover)
    eclusa.set_secret("acme", "old", *HOST)
    with serve([origin.rule(secret="acme")]).inside(origin) as wire:
        wire.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        with handover.take()[0]:
            eclusa.set_secret("acme", "new", "--cut", "--expires", "30d")

            assert wire.read_message().status == 403
    eclusa.record(secret="acme", kind="http")
    assert {"expires", "last_used"} <= set(eclusa.json("secret", "ls")[0])
