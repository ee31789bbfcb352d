"""The leaves that clients are shown, the checks on origins, and the one-name rule."""
import ipaddress
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from harness.namespace import mounted
from harness.pki import Authority, lenient_context

LONGEST_NAME = ".".join(["a" * 63, "b" * 63, "c" * 63, "d" * 56, "test"])


def leaf_for(proxy, host):
    """In DER. No origin is needed: one is dialled only for a request."""
    with proxy.connect(f"{host}:443") as client:
        proxy.start_tls(client, host.strip("[]"), lenient_context())
        return client.socket.getpeercert(binary_form=True)


@pytest.fixture
def stranger(tmp_path):
    """An authority that the proxy does not trust unless it is told to."""
    (tmp_path / "stranger").mkdir()
    return Authority(tmp_path / "stranger")


@pytest.mark.parametrize("host", [
    "api.test", "a" * 59 + ".test", "a" * 60 + ".test", LONGEST_NAME, "_my_service.test",
    "1.2.test", "xn--caf-dma.test", "127.0.0.1", "[::1]",
], ids=lambda host: host if len(host) < 20 else f"{len(host)} letters")
def test_a_leaf_passes_strict_verification_for_its_name_alone(eclusa, serve, tmp_path, host):
    name, is_name = host.strip("[]"), host.endswith(".test")
    leaf = leaf_for(serve([host]), host)
    (tmp_path / "leaf.pem").write_text(ssl.DER_cert_to_PEM_cert(leaf))

    result = subprocess.run(
        ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-auth_level", "2",
         "-verify_hostname" if is_name else "-verify_ip", name, "-CAfile", eclusa.home / "ca.pem",
         tmp_path / "leaf.pem"], capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    certificate = x509.load_der_x509_certificate(leaf)
    extension = certificate.extensions.get_extension_for_class
    assert list(extension(x509.SubjectAlternativeName).value) == [
        x509.DNSName(name) if is_name else x509.IPAddress(ipaddress.ip_address(name))]
    assert list(extension(x509.ExtendedKeyUsage).value) == [x509.ExtendedKeyUsageOID.SERVER_AUTH]
    assert isinstance(certificate.public_key().curve, ec.SECP256R1)


def test_a_leaf_is_made_once_for_all_spellings_of_a_name(serve):
    proxy = serve(["*.test"])

    first, other, *again = (leaf_for(proxy, host)
                            for host in ["a.test", "b.test", "a.test", "A.Test", "a.test."])

    assert again == [first] * 3
    assert (x509.load_der_x509_certificate(first).serial_number
            != x509.load_der_x509_certificate(other).serial_number)


def test_a_client_keeps_its_trust_across_a_restart(origin, serve):
    before = serve([origin.rule()])
    before.stop()

    after = serve([origin.rule()])
    after.trust = before.trust

    assert after.get(origin.url).status == 200


def test_tls_1_2_works_on_both_sides(origin, serve):
    proxy = serve([origin.rule()])
    proxy.trust.maximum_version = origin.context.maximum_version = ssl.TLSVersion.TLSv1_2

    assert proxy.get(origin.url).body == b"ok"


def test_a_client_that_also_offers_h2_is_served(origin, serve):
    origin.context.set_alpn_protocols(["http/1.1"])
    proxy = serve([origin.rule()])

    shown = proxy.tool("curl", "-sS", "--http2", "-w", " %{http_version}", origin.url).stdout
    assert shown == "ok 2"


@pytest.mark.parametrize("name, address, certified, server_name", [
    ("api.test", "127.0.0.1", "api.test", "api.test"),
    ("v1.api.test", "127.0.0.1", "*.api.test", "v1.api.test"),
    ("my_service.api.test", "127.0.0.1", "my_service.api.test", "my_service.api.test"),
    ("127.0.0.1", "127.0.0.1", "127.0.0.1", None),
    ("::1", "::1", "::1", None),
])
def test_an_origin_is_asked_for_its_name_and_verified(authority, make_origin, serve, name, address,
                                                      certified, server_name):
    context, asked = authority.server_context(certified), []
    context.sni_callback = lambda _, name, __: asked.append(name)
    origin = make_origin(name=name, address=address, tls=context)

    assert serve([origin.rule()]).get(origin.url).body == b"ok"
    assert asked == [server_name]


@pytest.mark.parametrize("name, certify, cause", [
    ("api.test", lambda ours, _: ours.server_context("other.test"), "mismatch"),
    ("api.test", lambda ours, _: ours.server_context("api.test", expired=True), "expired"),
    ("api.test", lambda ours, _: ours.server_context(common_name="api.test"), "mismatch"),
    ("api.test", lambda ours, _: ours.server_context("127.0.0.1"), "mismatch"),
    ("api.test", lambda _, theirs: theirs.server_context("api.test"), "issuer"),
    ("a.b.api.test", lambda ours, _: ours.server_context("*.api.test"), "mismatch"),
    ("127.0.0.1", lambda ours, _: ours.server_context("127.0.0.2"), "mismatch"),
], ids=["wrong name", "expired", "common name only", "address only", "untrusted", "deep wildcard",
        "wrong address"])
def test_an_unverified_origin_is_sent_nothing(eclusa, authority, stranger, make_origin, serve, name,
                                              certify, cause):
    origin = make_origin(name=name, tls=certify(authority, stranger))

    reply = serve([origin.rule()]).get(origin.url)

    assert reply.refusal == (502, "upstream_tls")
    assert cause in reply.explanation
    assert not origin.requests
    assert eclusa.record(reason="upstream_tls")["host"] == name


@pytest.mark.parametrize("answer", ["", "HTTP/1.1 400 Bad Request\r\n\r\n"], ids=["none", "HTTP"])
def test_an_origin_that_speaks_no_tls_is_not_tried_in_the_clear(make_origin, serve, answer):
    origin = make_origin(tls=False, raw=lambda wire: (wire.read(1), wire.send(answer)))

    reply = serve([origin.rule()]).get(f"https://{origin.authority}/")

    assert reply.refusal == (502, "upstream_tls")
    assert len(origin.connections) == 1


@pytest.mark.parametrize("pattern", ["a.corp.test", "*.corp.test"])
def test_roots_for_one_host_vouch_for_no_other(authority, stranger, make_origin, serve, pattern):
    inside, outside = (make_origin(name=name, tls=stranger.server_context(name))
                       for name in ("a.corp.test", "api.test"))
    usual = make_origin(name="b.corp.test")
    proxy = serve([inside.rule(), outside.rule(), usual.rule()],
                  "--upstream-ca", f"{pattern}={stranger.path}", "--upstream-ca", authority.path)

    assert proxy.get(inside.url).status == 200
    assert proxy.get(outside.url).refusal == (502, "upstream_tls")
    assert proxy.get(usual.url).status == 200


@pytest.fixture
def system_bundle(tmp_path):
    """A copy of the system's roots that stands in their place, in this namespace."""
    real, copy = Path("/etc/ssl/certs/ca-certificates.crt"), tmp_path / "bundle.pem"
    copy.write_bytes(real.read_bytes())
    with mounted(real, "--bind", copy):
        yield copy


@pytest.mark.isolated
@pytest.mark.parametrize("listed", [True, False])
def test_a_system_root_vouches_and_one_that_only_has_its_name_does_not(
        tmp_path, stranger, system_bundle, make_origin, serve, listed):
    (folder := tmp_path / "other" / stranger.folder.name).mkdir(parents=True)
    namesake = Authority(folder)
    with system_bundle.open("ab") as bundle:
        bundle.write((stranger if listed else namesake).path.read_bytes())
    origin = make_origin(tls=stranger.server_context("api.test"))

    reply = serve([origin.rule()]).get(origin.url)

    assert (reply.status, len(origin.requests)) == ((200, 1) if listed else (502, 0))


def test_a_hello_for_another_name_is_refused(eclusa, make_origin, serve):
    origin, other = make_origin(), make_origin(name="other.test")
    proxy = serve([origin.rule(), other.rule()])
    client = proxy.connect(origin.authority)

    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        proxy.start_tls(client, other.name, lenient_context())

    assert eclusa.record(reason="host_mismatch")["host"] == origin.name
    assert not origin.connections and not other.connections


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_a_request_for_another_name_is_refused_though_both_are_allowed(make_origin, serve, tls):
    origin = make_origin(tls=tls)
    proxy = serve([origin.rule(hosts=["*.test:*"])])
    scheme, other_scheme = ("https", "http") if tls else ("http", "https")
    other = f"other.test:{origin.port}"

    for target, host in [("/", other), ("/", "api.test:1"), ("/", f"127.0.0.1:{origin.port}"),
                         (f"{scheme}://{other}/", origin.authority), (f"{origin.url}/", other),
                         (f"{other_scheme}://{origin.authority}/", origin.authority)]:
        with proxy.inside(origin) as client:
            client.send_head(f"GET {target} HTTP/1.1", {"Host": host})
            assert client.read_message().refusal == (403, "host_mismatch"), (target, host)

    assert not origin.connections


def test_a_whole_url_and_its_host_header_must_agree(make_origin, serve):
    origin = make_origin(tls=False)
    client = serve([origin.rule(hosts=["*.test:*"])], "--anonymous").open()

    client.send_head(f"GET {origin.url}/ HTTP/1.1", {"Host": f"other.test:{origin.port}"})

    assert client.read_message().refusal == (403, "host_mismatch")
    assert not origin.connections


@pytest.mark.parametrize("server_name", ["API.test", None])
def test_spellings_of_one_name_agree_and_a_hello_needs_none(origin, serve, server_name):
    proxy = serve([origin.rule()])
    client = proxy.connect(f"Api.Test.:{origin.port}")
    proxy.start_tls(client, server_name, lenient_context())

    client.send_head("GET / HTTP/1.1", {"Host": f"api.TEST:{origin.port}"})
    assert client.read_message().status == 200
    client.send_head("GET / HTTP/1.1", {"Host": f"other.test:{origin.port}"})
    assert client.read_message().refusal == (403, "host_mismatch")


def test_a_client_that_does_not_trust_the_ca_is_recorded(eclusa, origin, serve):
    proxy = serve([origin.rule()])

    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.start_tls(proxy.connect(origin.authority), origin.name,
                        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    assert eclusa.record(reason="client_tls")["host"] == origin.name


def test_the_environment_cannot_add_roots(eclusa, authority, origin, serve):
    unrelated = eclusa.folder / "unrelated.pem"
    unrelated.write_text(eclusa.run("ca", "cert").stdout)
    proxy = serve([origin.rule()], "--upstream-ca", unrelated,
                  env={**eclusa.environment, "SSL_CERT_FILE": str(authority.path)})

    assert proxy.get(origin.url).refusal == (502, "upstream_tls")
