"""The system's roots are parsed as chains name them, with the verdicts of a bundle read whole."""
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography import x509

from harness.namespace import mounted
from harness.pki import DAY, PEM, Authority

pytestmark = pytest.mark.isolated

TRUSTED, REFUSED = 200, 502


def block(text, label="CERTIFICATE"):
    return f"-----BEGIN {label}-----\n{text}\n-----END {label}-----\n".encode()


def certify(issuer, subject, remaining=DAY):
    """One authority's certificate for another, in PEM."""
    return issuer._sign(subject.name, subject.key, x509.BasicConstraints(True, None),
                        remaining).public_bytes(PEM)


@pytest.fixture
def authorities(tmp_path):
    """A root, an older one, and the one that signs the origin's certificate."""
    for name in (names := ["root", "older", "issuer"]):
        (tmp_path / name).mkdir()
    return [Authority(tmp_path / name) for name in names]


@pytest.fixture
def verdict(authorities, make_origin, serve, tmp_path):
    """The status of a request, given the system's bundle and what the origin sends of its chain."""
    real, bundle = Path("/etc/ssl/certs/ca-certificates.crt"), tmp_path / "bundle.pem"
    bundle.touch()

    def ask(listed, sent, *arguments):
        bundle.write_bytes(b"".join(listed))
        file = authorities[-1].server_file("api.test")
        file.write_bytes(b"".join([file.read_bytes(), *sent]))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        origin = make_origin(tls=context)
        return serve([origin.rule()], *arguments).get(origin.url).status

    with mounted(real, "--bind", bundle):
        yield ask


@pytest.mark.parametrize("listed, sent, status", [
    ("root", "issuer", TRUSTED),
    ("root issuer", "", TRUSTED),
    ("root", "", REFUSED),
    ("issuer", "issuer root", REFUSED),
    ("older", "issuer crossed", TRUSTED),
    ("older crossed", "issuer", TRUSTED),
    ("root older", "issuer lapsed", TRUSTED),
    ("older", "issuer lapsed", REFUSED),
    ("crossed reversed", "issuer", REFUSED),
])
def test_a_chain_is_followed_to_a_root(authorities, verdict, listed, sent, status):
    root, older, issuer = authorities
    pems = {"root": certify(root, root), "older": certify(older, older),
            "issuer": certify(root, issuer), "crossed": certify(older, root),
            "lapsed": certify(older, root, -DAY), "reversed": certify(root, older)}

    assert verdict(map(pems.get, listed.split()), map(pems.get, sent.split())) == status


def test_an_intermediate_of_the_operators_leads_to_a_root_of_the_system(authorities, verdict,
                                                                        tmp_path):
    root, _, issuer = authorities
    (file := tmp_path / "issuer.pem").write_bytes(certify(root, issuer))

    assert verdict([certify(root, root)], [], "--upstream-ca", file) == TRUSTED


@pytest.mark.parametrize("option, status", [("-addtrust", TRUSTED), ("-addreject", REFUSED)])
def test_a_root_keeps_the_trust_settings_that_it_is_listed_with(authorities, verdict, option,
                                                                status):
    listed = subprocess.check_output(
        ["openssl", "x509", "-in", authorities[-1].path, option, "serverAuth"])

    assert verdict([listed], []) == status


@pytest.mark.parametrize("entry", [
    block("AAAA"), block("AAAA", "X509 CRL"), block("not*base64"), block(""),
    b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END X509 CRL-----\n",
    block("Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC," + "0" * 32 + "\n\nAAAA"),
], ids=["no certificate", "another kind", "no base64", "empty", "another end", "encrypted"])
def test_a_damaged_entry_hides_none_of_the_roots_after_it(authorities, verdict, entry):
    root, _, issuer = authorities

    assert verdict([certify(root, root), entry, certify(issuer, issuer)], []) == TRUSTED


def test_a_worker_keeps_its_roots_though_the_bundle_is_replaced_before_it_needs_them(
        authorities, make_origin, serve):
    folder, origin = Path("/etc/ssl/certs"), make_origin(
        tls=authorities[0].server_context("api.test"))

    def install():
        (folder / "new").write_bytes(authorities[0].path.read_bytes())
        (folder / "new").rename(folder / "ca-certificates.crt")

    with mounted(folder, "-t", "tmpfs", "tmpfs"):
        install()
        proxy = serve([origin.rule()])
        install()
        assert proxy.get(origin.url).status == TRUSTED
