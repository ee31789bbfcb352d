"""Servers that give out secrets. Import `vault_fixture` to have `vault`."""
import json
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from .wait import wait_for
from .wire import dial

HOST = ("--host", "api.test")
VAULT = Path(__file__).parents[3] / "build/vault/bin/vault"


def sent(proxy, origin):
    """The token that a request gets now."""
    assert proxy.get(origin.url).status == 200
    return origin.requests[-1].get("Authorization").removeprefix("Bearer ")


def source_of(proxy, name="acme"):
    return proxy.status()["sources"][name]


def replace_text(path, text):
    """In one step, so that no source reads half of it."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def oauth(issuer, path="/token"):
    return *HOST, "--oauth", issuer.url + path, "--client-id", "the client"


class Issuer:
    """An OAuth server. It fails while it is `down`, or once no tokens are `remaining`.

    `calls` has the requests that got one, each with its `form`, and `refused` when the others came.
    """

    def __init__(self, make_origin, lifetime=3600):
        self.lifetime, self.remaining, self.down = lifetime, -1, False
        self.calls, self.refused = [], []
        self.origin = make_origin(self._issue, name="login.test")
        self.url = self.origin.url

    def _issue(self, wire, request):
        request.form = dict(parse_qsl(wire.read_body(request).body.decode()))
        if self.down or not self.remaining:
            self.refused.append(time.time())
            return wire.reply(b"", "500 Down")
        self.remaining -= 1
        self.calls.append(request)
        wire.reply(json.dumps({"access_token": f"token-{len(self.calls)}",
                               "expires_in": self.lifetime}).encode())


class Vault:
    """One secret of a real server. The port is fixed, so a test that uses it is `isolated`."""
    token, port, path = "root-token", 18200, "/v1/secret/data/acme"
    url = f"http://127.0.0.1:{port}{path}"

    def try_put(self, **fields):
        body = json.dumps({"data": fields}).encode()
        try:
            with dial(f"127.0.0.1:{self.port}") as wire:
                wire.send_head(f"POST {self.path} HTTP/1.1", {
                    "Host": "vault", "X-Vault-Token": self.token, "Content-Length": len(body)})
                wire.send(body)
                return wire.read_message().status == 200
        except ConnectionRefusedError:
            return False

    def put(self, **fields):
        wait_for(lambda: self.try_put(**fields), "Vault")


@pytest.fixture(name="vault")
def vault_fixture(tmp_path):
    if not VAULT.exists():
        pytest.skip("needs vault; scripts/install-vault installs it")
    with subprocess.Popen([VAULT, "server", "-dev", f"-dev-root-token-id={Vault.token}",
                           "-dev-no-store-token", f"-dev-listen-address=127.0.0.1:{Vault.port}"],
                          env={"HOME": str(tmp_path)}, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as server:
        yield Vault()
        server.kill()
