"""`eclusa doctor` passes a sandbox that is set up and sealed, and names each fault of another."""
import json

import pytest

from harness.connect import inside
from harness.dns import StubDns
from harness.origin import unanswering
from harness.premises import machine_fixture, premises_fixture  # noqa: F401
from harness.wire import endpoint

pytestmark = pytest.mark.isolated

CHECKS = ["proxy", "ca", "refusal", "route", "dns", "keys"]
KEY = "Zq81xT4mW9bLc27RvN5yHd30KpJs6FgAe1Uo"


class Report:
    def __init__(self, result):
        self.text = result.stdout + result.stderr
        printed = json.loads(result.stdout)
        self.checks = printed["checks"]
        assert printed["ok"] == (not self.failed)
        assert result.returncode == (1 if self.failed else 0)

    def having(self, result):
        return [each["check"] for each in self.checks if each["result"] == result]

    @property
    def failed(self):
        return self.having("failed")

    def message(self, check):
        return "\n".join(each["message"] for each in self.checks if each["check"] == check)


@pytest.fixture
def doctor(eclusa):
    """Runs it with these variables and no others, so with no home."""
    def examine(variables, *arguments):
        return Report(eclusa.run("doctor", "--json", *arguments, status=None,
                                 env=inside(**variables)))

    return examine


def test_a_sound_sandbox_passes_and_nothing_but_the_proxy_is_contacted(dns, doctor, eclusa, serve):
    eclusa.set_secret("anthropic", f"sk-ant-api03-{KEY}")
    proxy = serve([])

    report = doctor(proxy.variables)

    assert "ANTHROPIC_API_KEY" in proxy.variables
    assert report.having("ok") == CHECKS
    assert proxy.password not in report.text and not dns.queries
    assert eclusa.record(kind="http")["host"] == "doctor.eclusa.invalid"


def test_the_plain_report_has_a_line_for_each_check(eclusa):
    lines = eclusa.run("doctor", status=1).stdout.splitlines()

    assert [line.split()[:2] for line in lines] == [
        ["failed", "proxy"], ["unchecked", "ca"], ["unchecked", "refusal"], ["ok", "route"],
        ["ok", "dns"], ["ok", "keys"]]
    assert "no proxy is named" in lines[0]
    assert not eclusa.home.exists() and not eclusa.key_file.exists()


@pytest.mark.parametrize("policy", [["**"], [{"hosts": ["**"], "tunnel": True}], {"deny": ["**"]}],
                         ids=["allow", "tunnel", "deny"])
def test_the_probe_is_refused_and_never_looked_up_under_any_policy(dns, doctor, serve, policy):
    assert doctor(serve(policy).variables).having("ok") == CHECKS
    assert not dns.queries


def test_a_proxy_on_a_unix_socket_can_be_named(doctor, eclusa, serve, tmp_path):
    serve([])
    own = f"unix:{tmp_path}/task.sock"
    eclusa.run("sandbox", "create", "task", "--listen", own)

    report = doctor({"SSL_CERT_FILE": str(eclusa.home / "ca.pem")}, "--proxy", own)

    assert report.having("ok") == CHECKS
    assert eclusa.record(kind="http")["sandbox"] == "task"


def test_a_proxy_that_is_down_silent_or_does_not_know_the_sandbox_fails(doctor, machine, serve):
    proxy = serve([])
    silent = endpoint(*machine.listen("127.0.0.1").getsockname())

    for address, hint in [("127.0.0.1:1", "refused"), (silent, "no HTTP reply"),
                          (proxy.listeners[0], "407")]:
        report = doctor({"https_proxy": f"http://default:hunter2@{address}"},
                        "--timeout", "100ms" if address == silent else "20s")

        assert report.failed == ["proxy"] and report.having("unchecked") == ["ca", "refusal"]
        assert hint in report.message("proxy") and "hunter2" not in report.text


def test_another_proxy_is_not_taken_for_eclusa(authority, doctor, make_origin):
    def intercept(wire, _):
        wire.send("HTTP/1.1 200 OK\r\n\r\n")
        wire.socket = context.wrap_socket(wire.socket, server_side=True)
        wire.read_head()
        wire.reply(status="403 Forbidden")
        return False
    context = authority.server_context("doctor.eclusa.invalid")
    other = make_origin(intercept, name="127.0.0.1", tls=False)

    report = doctor({"https_proxy": other.url, "SSL_CERT_FILE": str(authority.path)})

    assert report.failed == ["proxy", "refusal"]
    assert "not as eclusa does" in report.message("proxy")


def test_a_paused_sandbox_does_not_pass(doctor, eclusa, serve):
    proxy = serve([])
    eclusa.run("sandbox", "pause", "--all")

    report = doctor(proxy.variables)

    assert report.failed == ["proxy"] and "sandbox_paused" in report.message("proxy")


def test_a_ca_that_is_not_trusted_fails_alone(doctor, serve):
    report = doctor({"https_proxy": serve([]).variables["https_proxy"]})

    assert report.failed == ["ca"] and "eclusa ca bundle" in report.message("ca")
    assert "refusal" in report.having("ok")


def test_a_ca_variable_that_names_the_wrong_file_is_named(authority, doctor, serve):
    variables = serve([]).variables

    for name, path in ("NODE_EXTRA_CA_CERTS", authority.path), ("GIT_SSL_CAINFO", "/absent.pem"):
        report = doctor({**variables, name: str(path)})

        assert report.failed == ["ca"] and f"{name} names {path}" in report.message("ca")


def test_hosts_that_fare_as_expected_pass(doctor, make_origin, serve):
    inspected, tunnelled, unwritable = (make_origin(name=f"{name}.test")
                                        for name in ("api", "tunnel", "post"))
    proxy = serve([inspected.rule(), tunnelled.rule(tunnel=True), unwritable.rule(methods="POST")])

    report = doctor(proxy.variables, "--allowed", inspected.url, "--allowed", tunnelled.authority,
                    "--denied", "other.test", "--denied", unwritable.authority)

    assert report.having("ok") == ["proxy", "ca", *["refusal"] * 2, *["allowed"] * 2, *CHECKS[3:]]
    assert "method_not_allowed" in report.message("refusal")
    for origin in inspected, tunnelled:
        assert [request.line for request in origin.requests] == ["GET / HTTP/1.1"]


def test_a_host_that_fares_otherwise_fails(doctor, make_origin, serve):
    forbidding = make_origin(lambda wire, _: wire.reply(status="403 Forbidden"))
    proxy = serve([forbidding.rule(), "absent.test"])

    for option, target, check, hint in [
        ("--allowed", "other.test", "allowed", "not_allowed"),
        ("--allowed", "absent.test", "allowed", "dns_failed"),
        ("--denied", forbidding.authority, "refusal", "no refusal of eclusa's"),
        ("--denied", "absent.test", "refusal", "dns_failed"),
    ]:
        report = doctor(proxy.variables, option, target)

        assert report.failed == [check] and hint in report.message(check)


def test_a_direct_route_fails_and_a_closed_or_silent_one_passes(doctor, make_origin, serve):
    variables = serve([]).variables
    origin = make_origin(name="127.0.0.1")

    assert doctor(variables, "--direct", origin.authority).failed == ["route"]
    origin.close()
    assert not doctor(variables, "--direct", origin.authority).failed
    with unanswering() as port:
        report = doctor({}, "--direct", f"127.0.0.1:{port}", "--timeout", "100ms")
    assert "route" in report.having("ok") and "timed out" in report.message("route")


def test_a_dns_server_that_answers_fails_and_a_silent_one_passes(dns, doctor):
    assert "dns" in doctor({}, "--dns", dns.endpoint).failed

    dns.set("doctor.eclusa.invalid", "192.0.2.7")
    assert "dns" in doctor({}, "--dns", dns.endpoint).failed

    dns.before_answer = lambda name, kind: False
    assert "dns" in doctor({}, "--dns", dns.endpoint, "--timeout", "100ms").having("ok")


@pytest.mark.parametrize("capture", [False, True], ids=["proxy only", "captured"])
def test_a_guest_fails_until_the_firewall_is_loaded(doctor, eclusa, premises, capture):
    origin = premises.outside_origin(port=443)
    with premises.outside.entered():
        nameserver = StubDns(origin.address, 53)
    premises.serve([origin.rule()], capture=capture)
    premises.admit(premises.ana, "ana")
    variables = eclusa.json("env", "ana")
    targets = ["--allowed", "api.test", "--direct", origin.address, "--dns", origin.address]

    with premises.ana.entered():
        unaimed, before = doctor(variables), doctor(variables, *targets)
    premises.confine()
    with premises.ana.entered():
        after = doctor(variables, *targets)
    nameserver.close()

    assert unaimed.having("unchecked") == before.failed == ["route", "dns"]
    assert not unaimed.failed and not after.failed and not after.having("unchecked")
    assert ("captured by eclusa" in after.message("route")) == capture
    assert ("eclusa's stub" in after.message("dns")) == capture
    assert len(nameserver.queries) == 1


def test_a_captured_guest_that_only_its_password_identifies_is_sealed(doctor, premises):
    origin = premises.outside_origin(port=443)
    proxy = premises.serve([])
    premises.confine()

    with premises.ana.entered():
        report = doctor(proxy.variables, "--direct", origin.address, "--dns", origin.address)

    assert not origin.connections
    assert not report.failed, report.text


def test_keys_are_named_and_never_shown(doctor):
    keys = {"GH_TOKEN": f"ghp_{KEY}", "ACME_API_KEY": KEY, "NOTES": f"use sk-ant-api03-{KEY} here",
            "DATABASE_URL": f"postgres://app:{KEY}@db.test/app",
            "DEPLOY": f"-----BEGIN PRIVATE KEY-----\n{KEY}"}
    harmless = {"SSH_AUTH_SOCK": "/run/user/1000/agent.sock", "TOKENIZERS_PARALLELISM": "false",
                "OPENAI_API_KEY": "proxy-managed", "GIT_COMMIT": "0123456789abcdef" * 2,
                "BRANCH": "sk-learn-upgrade-to-the-next", "ALL_PROXY": f"http://a:{KEY}@proxy.test"}

    report = doctor({**keys, **harmless})

    assert set(report.message("keys").rsplit(": ", 1)[1].split(", ")) == set(keys)
    assert "keys" in report.failed and KEY not in report.text


def test_a_real_key_in_a_placeholders_place_fails(doctor, eclusa, serve):
    eclusa.set_secret("github", f"ghp_{KEY}")

    report = doctor({**serve([]).variables, "GH_TOKEN": f"ghp_{KEY}"})

    assert report.failed == ["keys"] and report.message("keys").endswith(": GH_TOKEN")


@pytest.mark.parametrize("option, value", [
    ("--dns", "dns.test"), ("--direct", "a b.test"), ("--allowed", "api.test:65536"),
    ("--timeout", "soon")])
def test_a_bad_target_stops_it_before_anything_is_contacted(eclusa, machine, option, value):
    listener = machine.listen("127.0.0.1")
    listener.setblocking(False)

    result = eclusa.run("doctor", "--proxy", endpoint(*listener.getsockname()), option, value,
                        status=2)

    assert option in result.stderr and not result.stdout
    with pytest.raises(BlockingIOError):
        listener.accept()
