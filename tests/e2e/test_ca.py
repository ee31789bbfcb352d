"""Importing a company's CA, and replacing the CA while sandboxes run."""
import datetime
import json
import os
import pty
import re
import ssl
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from harness.company import CompanyCa, key_usage
from harness.pki import DAY
from harness.program import ECLUSA
from harness.run import Conversation, host_fixture, needs  # noqa: F401
from harness.wait import PATIENCE, wait_for

PASSPHRASE = "correct horse 71c0"
EXAMPLE_OID = x509.ObjectIdentifier("2.999.1")
ROOT = CompanyCa("Acme Root")
RSA_KEY = rsa.generate_private_key(65537, 2048)


def certificates(pem):
    return [x509.load_pem_x509_certificate(block.encode())
            for block in re.findall(r"-----BEGIN CERT.*?END CERTIFICATE-----", pem, re.S)]


def roots(eclusa):
    return eclusa.run("ca", "cert").stdout


def files(eclusa):
    return {path.name: path.read_bytes() for path in eclusa.home.glob("ca*")}


def import_text(eclusa, text, *options, **more):
    (eclusa.folder / "given.pem").write_bytes(text.encode())
    return eclusa.run("ca", "import", "given.pem", *options, **more)


def import_ca(eclusa, ca, *options, **more):
    return import_text(eclusa, ca.chain + ca.key_pem(), *options, **more)


def is_served(proxy, origin, trusted):
    """To a Python that trusts only these roots, and is as strict as 3.13."""
    proxy.trust = ssl.create_default_context(cadata=trusted)
    proxy.trust.verify_flags |= ssl.VERIFY_X509_STRICT
    try:
        return proxy.get(origin.url).body == b"ok"
    except ssl.SSLCertVerificationError:
        return False


def shown_to_openssl(proxy, origin):
    return certificates(proxy.tool(
        "openssl", "s_client", "-proxy", proxy.listeners[0], "-proxy_user", "default",
        "-proxy_pass", "env:PASSWORD", "-connect", origin.authority, "-showcerts", "-x509_strict",
        "-auth_level", "2", "-verify_hostname", origin.name, "-verify_return_error",
        env={"PASSWORD": proxy.password}, input="").stdout)


def constrained(permitted=None, excluded=None):
    return {"names": (x509.NameConstraints(permitted, excluded), True)}


@pytest.mark.parametrize("key", [RSA_KEY, ec.generate_private_key(ec.SECP384R1())],
                         ids=["RSA", "P-384"])
def test_strict_clients_that_trust_only_the_companys_root_are_served(eclusa, origin, serve, key):
    middle = CompanyCa("Acme Policy", ROOT, basic=(x509.BasicConstraints(True, 1), True))
    ca = CompanyCa("Acme Egress", middle, key=key, end=2 * DAY)
    import_ca(eclusa, ca)

    proxy = serve([origin.rule()])

    assert roots(eclusa) == ROOT.pem
    assert is_served(proxy, origin, ROOT.pem)
    assert proxy.tool("curl", "-sS", origin.url).stdout == "ok"
    leaf, *chain = shown_to_openssl(proxy, origin)
    assert chain == [ca.certificate, middle.certificate]
    assert leaf.not_valid_after == ca.certificate.not_valid_after
    assert "its CA expires at" in proxy.status()["warnings"][0]


def test_a_leaf_does_not_outlive_any_of_its_chain(eclusa, origin, serve):
    root = CompanyCa("Old Root", end=DAY)
    import_ca(eclusa, CompanyCa("Acme Egress", root))

    leaf = shown_to_openssl(serve([origin.rule()]), origin)[0]

    assert leaf.not_valid_after == root.certificate.not_valid_after


FAULTS = {
    "is not a CA": {"basic": (x509.BasicConstraints(False, None), True)},
    "not marked critical": {"basic": (x509.BasicConstraints(True, None), False)},
    "has no keyUsage": {"usage": None},
    "without keyCertSign": {"usage": (key_usage(False), True)},
    "without serverAuth": {
        "purpose": (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), False)},
    "no subjectKeyIdentifier": {"own_id": None},
    "no authorityKeyIdentifier": {"parent_id": None},
    "expired at": {"end": -DAY},
    "not valid until": {"start": DAY},
    "RSA key of 1024 bits": {"key": rsa.generate_private_key(65537, 1024)},
    "curve is not": {"key": ec.generate_private_key(ec.SECP256K1())},
    "type ED25519": {"key": ed25519.Ed25519PrivateKey.generate()},
    "critical extension": {"odd": (x509.UnrecognizedExtension(EXAMPLE_OID, b"\5\0"), True)},
    "require a policy": {
        "policies": (x509.CertificatePolicies([x509.PolicyInformation(EXAMPLE_OID, None)]), False),
        "demand": (x509.PolicyConstraints(0, None), True)},
    "only corp.example": constrained([x509.DNSName("corp.example")]),
    "subjects under": constrained([x509.DirectoryName(ROOT.name)]),
    "fails strict verification": {
        "parent_id": (x509.AuthorityKeyIdentifier(b"another key", None, None), False)},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_ca_that_strict_clients_would_refuse_is_not_imported(eclusa, cause):
    errors = import_ca(eclusa, CompanyCa("Acme Egress", ROOT, **FAULTS[cause]), status=2).stderr

    assert cause in errors
    assert len(errors.splitlines()) == 2, errors
    assert not files(eclusa)


def test_every_fault_along_the_chain_is_named_at_once(eclusa):
    root = CompanyCa("Old Root", basic=(x509.BasicConstraints(True, 0), False), usage=None)
    ca = CompanyCa("Acme Egress", root, parent_id=None, **FAULTS["only corp.example"])

    errors = import_ca(eclusa, ca, status=2).stderr

    for cause in ['Egress" has no authorityKey', 'Root" has a path length of 0, and needs 1',
                  'Root" has basicConstraints that are not', 'Root" has no keyUsage', "only corp"]:
        assert cause in errors


def test_sha_1_is_refused_except_where_a_root_signs_itself(eclusa):
    def signed_with_sha_1(*options):
        (eclusa.folder / "weak.key").write_text(weak.key_pem())
        return subprocess.run(
            ["openssl", "req", "-x509", "-sha1", "-key", "weak.key", "-subj", "/CN=Weak",
             "-addext", "keyUsage=keyCertSign", *options],
            capture_output=True, text=True, cwd=eclusa.folder, check=True).stdout

    weak = CompanyCa("Weak")
    below = CompanyCa("Acme Egress", weak)
    (eclusa.folder / "root.pem").write_text(ROOT.pem + ROOT.key_pem())
    rest = below.pem + below.key_pem()

    result = import_text(eclusa, signed_with_sha_1("-CA", "root.pem") + ROOT.pem + rest, status=2)

    assert '"CN=Weak" is signed with ecdsa-with-SHA1' in result.stderr
    import_text(eclusa, signed_with_sha_1() + rest)


def test_what_is_wrong_with_the_files_is_named_and_changes_nothing(eclusa):
    ca, impostor = CompanyCa("Acme Egress", ROOT), CompanyCa("Acme Root")
    key = ca.key_pem()
    eclusa.run("env")
    before = files(eclusa)

    for text, cause in [
            (ca.chain + impostor.key_pem(), "does not match"),
            (ca.pem + key, 'signed by "CN=Acme Root", which no file holds'),
            (ca.pem + impostor.pem + key, "which no file holds"),
            (ca.chain, "no file holds the CA's private key"),
            (key, "no file holds the CA's certificate"),
            (ca.chain + key + ROOT.key_pem(), "a second"),
            (ca.chain + key[:-40], "cut short"),
            (key[:-40] + ca.chain, "cut short"),
            (ca.chain + key.replace("\nM", "\n", 1), "key in given.pem is damaged"),
            (ca.chain.replace("\nM", "\n", 1) + key, "certificate in given.pem is damaged"),
            (ca.chain + ca.key_pem(PASSPHRASE), "needs its passphrase"),
            ("", "in PEM form")]:
        errors = import_text(eclusa, text, "--now", status=2).stderr

        assert cause in errors
        assert key.split("\n")[2] not in errors
        assert files(eclusa) == before


@pytest.mark.parametrize("spoil", [
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", " \n\n    "),
    lambda text: text.replace("-----\n-----", "----------"),
    lambda text: text.replace("-----BEGIN", "Bag Attributes\n    localKeyID: 01\n-----BEGIN"),
], ids=["Windows", "indented", "run on", "from PKCS 12"])
def test_pem_is_read_in_any_order_and_as_people_save_it(eclusa, spoil):
    ca = CompanyCa("Acme Egress", ROOT)
    lapsed = CompanyCa("Acme Root", key=ROOT.key, end=-DAY)
    key = ca.key_pem(PASSPHRASE, PrivateFormat.TraditionalOpenSSL)

    import_text(eclusa, spoil(lapsed.pem + ROOT.pem + key + CompanyCa("Other").pem + ca.chain),
                input=f"{PASSPHRASE}\r\n")

    assert roots(eclusa) == ROOT.pem


def test_a_passphrase_is_typed_unseen_and_the_key_is_never_in_the_clear(eclusa):
    ca = CompanyCa("Acme Egress", ROOT, key=RSA_KEY)
    wrong = import_text(eclusa, ca.chain + ca.key_pem(PASSPHRASE), input="wrong", status=2)
    keyboard, terminal = pty.openpty()
    process = eclusa.start("ca", "import", "given.pem", stdin=terminal, stderr=terminal)
    conversation = Conversation(process, keyboard, keyboard)

    conversation.expect("Passphrase for given.pem (hidden): ")
    conversation.type(f"{PASSPHRASE}\n")

    assert PASSPHRASE not in conversation.expect("no instance is running")
    assert process.wait(PATIENCE) == 0
    assert "does not open it" in wrong.stderr
    kept = "".join(path.read_text("latin-1") for path in eclusa.home.glob("[ac]*"))
    assert re.findall("BEGIN (.*) KEY", kept) == ["ENCRYPTED PRIVATE"]
    assert PASSPHRASE not in kept
    os.close(keyboard)
    os.close(terminal)


def test_a_constrained_ca_is_taken_for_the_hosts_that_it_can_serve(eclusa, origin, serve):
    ca = CompanyCa("Acme Egress", ROOT,
                   **constrained([x509.DNSName("test")], [x509.DNSName("bank.test")]))
    refused = import_ca(eclusa, ca, "--host", "api.test", "--host", "my.bank.test", "--host",
                        "a.example", status=2).stderr

    taken = import_ca(eclusa, ca, "--host", "api.test").stderr

    assert re.findall(r'forbid ".*CN=(.*)"', refused) == ["my.bank.test", "a.example"]
    assert "warning" in taken and "only test, not bank.test" in taken
    proxy = serve([origin.rule()])
    assert is_served(proxy, origin, ROOT.pem)
    assert "the proxy's CA is trusted" in proxy.tool(ECLUSA, "doctor", check=False).stdout


@pytest.mark.parametrize("how", ["rotate", "import"])
def test_a_sandbox_that_takes_the_bundle_during_the_overlap_is_never_cut_off(eclusa, origin, serve,
                                                                             how):
    proxies = [serve([origin.rule()], "--workers", "2"), serve([origin.rule()])]
    old = roots(eclusa)
    assert all(is_served(proxy, origin, old) for proxy in proxies * 3)

    if how == "rotate":
        eclusa.run("ca", "rotate")
    else:
        import_ca(eclusa, CompanyCa("Acme Egress", ROOT))

    both = (eclusa.home / "ca.pem").read_text()
    new, status = both.removeprefix(old), eclusa.json("ca", "status")
    assert len(certificates(new)) == 1
    assert (eclusa.home / "ca-bundle.pem").read_text().startswith(both)
    assert eclusa.run("ca", "bundle").stdout.startswith(both)
    keystore = (eclusa.home / "ca-bundle.jks").read_bytes()
    assert all(each.public_bytes(Encoding.DER) in keystore for each in certificates(both))
    assert all(is_served(proxy, origin, old) for proxy in proxies)
    due = datetime.datetime.fromisoformat(status["next"]["signs_from"].rstrip("Z"))
    assert 6.9 * DAY < due - datetime.datetime.utcnow() <= 7 * DAY

    eclusa.run("ca", "rotate", "--finish")

    assert all(is_served(proxy, origin, new) for proxy in proxies * 3)
    assert proxies[0].tool("curl", "-sS", origin.url).stdout == "ok"
    assert old not in (eclusa.home / "ca-bundle.pem").read_text()
    assert [(record["action"], record["ca"]) for record in eclusa.audit() if "ca" in record] == [
        (action, status["next"]["fingerprint"])
        for action in [f"ca_{how}", "ca_finish", "ca_switch", "ca_switch"]]


def test_an_overlap_ends_by_itself(eclusa, origin, serve):
    proxy, old = serve([origin.rule()]), roots(eclusa)
    assert is_served(proxy, origin, old)

    import_ca(eclusa, CompanyCa("Acme Egress", ROOT), "--overlap", "500ms")

    wait_for(lambda: is_served(proxy, origin, ROOT.pem), "the new CA")
    eclusa.record(action="ca_switch")
    assert "next" not in eclusa.json("ca", "status")
    assert old not in (eclusa.home / "ca.key").read_text()
    assert old not in (eclusa.home / "ca-bundle.pem").read_text()


def test_after_a_leak_nothing_signs_with_or_trusts_a_key_that_was_in_the_home(eclusa, origin, serve,
                                                                              tmp_path):
    proxy = serve([origin.rule()], "--audit", tmp_path / "elsewhere.jsonl")
    eclusa.run("ca", "rotate")
    leaked = roots(eclusa)
    assert is_served(proxy, origin, leaked)

    eclusa.run("ca", "rotate", "--now")

    assert not is_served(proxy, origin, leaked)
    assert is_served(proxy, origin, roots(eclusa))
    bundle = (eclusa.home / "ca-bundle.pem").read_text()
    assert not any(each.public_bytes(Encoding.PEM).decode() in bundle
                   for each in certificates(leaked))
    records = map(json.loads, (tmp_path / "elsewhere.jsonl").read_text().split("\n")[:-1])
    assert [each["action"] for each in records if "ca" in each] == [
        "ca_rotate", "ca_rotate", "ca_switch"]


def test_a_waiting_ca_is_dropped_only_on_request(eclusa):
    old, ca = roots(eclusa), CompanyCa("Acme Egress", ROOT)
    import_ca(eclusa, ca)
    before = files(eclusa)

    import_ca(eclusa, ca)
    assert "--finish or --cancel" in eclusa.run("ca", "rotate", status=2).stderr
    assert "only one of" in eclusa.run("ca", "rotate", "--now", "--cancel", status=2).stderr
    assert files(eclusa) == before
    assert "next: CN=Acme Egress" in eclusa.run("ca", "status").stdout

    eclusa.run("ca", "rotate", "--cancel")
    assert roots(eclusa) == old
    assert "no CA is waiting" in eclusa.run("ca", "rotate", "--finish", status=2).stderr


def test_an_overlap_outlasts_neither_ca(eclusa):
    import_ca(eclusa, CompanyCa("Acme Egress", ROOT, end=2 * DAY))

    brief = import_ca(eclusa, CompanyCa("Brief", ROOT, end=DAY), status=2)
    renewal = import_ca(eclusa, CompanyCa("Acme Egress 2", ROOT))

    assert "before it would sign" in brief.stderr
    assert "need no new bundle" in renewal.stderr and roots(eclusa) == ROOT.pem
    status = eclusa.json("ca", "status")
    assert status["next"]["signs_from"] < status["current"]["expires"]


def test_an_expired_ca_is_reported_and_can_be_replaced(eclusa, origin, serve):
    proxy = serve([origin.rule()])
    import_ca(eclusa, CompanyCa("Brief", ROOT, end=datetime.timedelta(seconds=3)), "--now")

    assert "expired" in wait_for(lambda: proxy.status()["problems"], "the expiry")[0]
    assert "eclusa ca rotate" in eclusa.run("env", status=2).stderr
    assert "CN=Brief" in eclusa.run("ca", "status", status=1).stdout

    eclusa.run("ca", "rotate")
    assert is_served(proxy, origin, roots(eclusa))


def test_a_run_keeps_the_ca_that_its_command_trusts_unless_that_leaked(host, origin):
    needs("curl")
    fetch = f"curl -sS {origin.url}"
    host.write_policy([origin.rule()])
    early = host.shell()
    assert early.ask(fetch) == "ok"
    host.run("ca", "rotate")
    late = host.shell()
    assert late.ask(fetch) == "ok"

    host.run("ca", "rotate", "--finish")

    assert early.ask(fetch) == late.ask(fetch) == "ok"
    instances = host.json("ca", "status", status=1)["instances"]
    assert sorted(each["current"] for each in instances) == [False, True]

    errors = host.run("ca", "rotate", "--now").stderr

    assert errors.count("start the run again") == 2
    assert not early.can(fetch) and not late.can(fetch)


def test_a_file_with_only_a_key_and_our_own_root_opens_unchanged(eclusa, origin, serve):
    old, path = roots(eclusa), eclusa.home / "ca.key"
    plain = path.read_text().partition("MAC: ")[0]
    path.write_text(plain)

    assert is_served(serve([origin.rule()]), origin, old)
    assert path.read_text() == plain
    eclusa.run("ca", "rotate")
    assert roots(eclusa).startswith(old)


def test_a_tampered_ca_is_refused_and_an_instance_keeps_its_own(eclusa, origin, serve):
    proxy, old, path = serve([origin.rule()]), roots(eclusa), eclusa.home / "ca.key"
    import_ca(eclusa, CompanyCa("Acme Egress", ROOT))
    sound = path.read_text()

    for text in [sound.replace(ROOT.pem, CompanyCa("Stranger").pem), sound.partition("MAC: ")[0],
                 sound.replace("Next: 20", "Next: 19"), sound + ROOT.pem]:
        path.write_text(text)
        assert "is damaged" in eclusa.run("ca", "rotate", "--now", status=2).stderr
        assert path.read_text() == text

    assert "is damaged" in eclusa.run("reload").stderr
    assert is_served(proxy, origin, old)


@pytest.mark.isolated
@pytest.mark.parametrize("room", [0, 8192])
def test_a_full_disk_leaves_the_ca_as_it_was(eclusa, small_disk, room):
    subprocess.run(["mount", "-o", "remount,size=900k", small_disk.folder], check=True)
    eclusa.home = small_disk.folder / "home"
    eclusa.environment["ECLUSA_HOME"] = str(eclusa.home)
    eclusa.run("env")
    before = files(eclusa)
    small_disk.fill()
    os.truncate(small_disk.ballast, small_disk.ballast.stat().st_size - room)

    assert "No space" in eclusa.run("ca", "rotate", status=2).stderr

    assert files(eclusa) == before
