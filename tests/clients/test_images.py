"""skopeo and a real registry, whose token service demands the key."""
import base64
import gzip
import json
import random
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from harness.wait import wait_for

from .archives import sha256, tar
from .stage import BASIC, free_port, needs, running

OCI = "application/vnd.oci.image"


def base64url(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class TokenService:
    """Signs a JWT for whatever is asked, with the certificate and key in `path`."""

    def __init__(self, path):
        self.key = serialization.load_pem_private_key(path.read_bytes(), None)
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
        self.chain = [base64.b64encode(certificate.public_bytes(serialization.Encoding.DER))]

    def __call__(self, wire, request):
        scopes = [each.split(":") for each in parse_qs(urlsplit(request.target).query)["scope"]]
        header = {"typ": "JWT", "alg": "ES256", "x5c": [each.decode() for each in self.chain]}
        claims = {"iss": "auth.test", "sub": "robot", "aud": "images.test",
                  "exp": int(time.time()) + 300,
                  "access": [{"type": kind, "name": name, "actions": actions.split(",")}
                             for kind, name, actions in scopes]}
        signed = b".".join(base64url(json.dumps(part).encode()) for part in (header, claims))
        numbers = utils.decode_dss_signature(self.key.sign(signed, ec.ECDSA(hashes.SHA256())))
        token = signed + b"." + base64url(b"".join(each.to_bytes(32, "big") for each in numbers))
        wire.reply(json.dumps({"token": token.decode()}).encode(),
                   headers={"Content-Type": "application/json"})


@pytest.fixture
def token_site(authority, make_site):
    site = make_site("auth.test", BASIC)
    site.answer = TokenService(authority.server_file("auth.test"))
    return site


@pytest.fixture
def registry(authority, cleanup, dns, origin_offers_http2, tmp_path, token_site):
    """Starts an empty registry, and returns its name and port."""
    program, port = needs("docker-registry"), free_port()
    certificate = str(authority.server_file("images.test"))
    settings, log = tmp_path / "registry.yaml", tmp_path / "registry.log"
    settings.write_text(json.dumps({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "registry")}},
        "http": {"addr": f"127.0.0.1:{port}", "http2": {"disabled": not origin_offers_http2},
                 "tls": {"certificate": certificate, "key": certificate}},
        "auth": {"token": {"realm": f"{token_site.url}/token", "service": "images.test",
                           "issuer": "auth.test", "rootcertbundle": str(authority.path)}},
    }))
    with open(log, "w") as output:
        cleanup.enter_context(running([program, "serve", settings], stdout=output, stderr=output))
    wait_for(lambda: "listening on" in log.read_text(), "the registry")
    dns.set("images.test", "127.0.0.1")
    return f"images.test:{port}"


def write_image(sandbox, folder):
    """An image of four layers, as skopeo's `dir:` has it."""
    def blob(kind, data):
        sandbox.write(f"{folder}/{sha256(data)}", data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{sha256(data)}", "size": len(data)}

    layers = [tar({f"file{number}": random.randbytes(2 << 20)}, "w") for number in range(4)]
    config = {"architecture": "amd64", "os": "linux", "rootfs": {
        "type": "layers", "diff_ids": [f"sha256:{sha256(layer)}" for layer in layers]}}
    sandbox.write(f"{folder}/version", "Directory Transport Version: 1.1\n")
    sandbox.write(f"{folder}/manifest.json", json.dumps({
        "schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json",
        "config": blob("config.v1+json", json.dumps(config).encode()),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(layer, 1)) for layer in layers],
    }))


def digests(folder):
    return {path.name: sha256(path.read_bytes()) for path in folder.iterdir()}


@pytest.mark.slow
def test_skopeo_pushes_and_pulls_an_image(make_sandbox, registry, token_site):
    needs("skopeo")
    sandbox = make_sandbox(token_site, "--basic", "robot",
                           other_rules=[{"hosts": [registry], "addresses": ["127.0.0.1"]}])
    # As root, skopeo would keep its cache outside the home, and look for logins there.
    sandbox.variables.update(_CONTAINERS_ROOTLESS_UID="1000", XDG_RUNTIME_DIR=str(sandbox.folder))
    write_image(sandbox, "built")
    copy, image = ["skopeo", "--insecure-policy", "copy"], f"docker://{registry}/acme/app:1"
    sandbox.assert_locked_out(*copy, image, "dir:pulled")
    sandbox.grant_key()

    sandbox.run(*copy, "dir:built", image)
    sandbox.run(*copy, image, "dir:pulled")

    assert digests(sandbox.folder / "pulled") == digests(sandbox.folder / "built")
    assert parse_qs(urlsplit(token_site.admitted[-1].target).query)["scope"] == [
        "repository:acme/app:pull"]
