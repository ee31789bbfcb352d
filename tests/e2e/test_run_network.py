"""Under `eclusa run`, every connection is captured and judged, and operators stay in control."""
import ipaddress
import json
import os
import re
import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from harness.dns import StubDns, query
from harness.origin import Handover
from harness.run import host_fixture, needs, python  # noqa: F401
from harness.wait import wait_for
from harness.wire import basic

KEY = "real-key-8c27d90b"
CURL = "curl -sS --max-time 20"
LAN = {4: "192.0.2.7", 6: "2001:db8::7"}


def code(reply):
    return json.loads(reply)["error"]


def dial(name, port, then=""):
    """A command that connects, and runs more Python with `peer` and `lines`."""
    return python(f"import socket\npeer = socket.create_connection(({name!r}, {port}), 20)\n"
                  f"lines = peer.makefile()\n{then}")


def resolve(run, *names):
    return run.ask(python(f"import socket\nfor name in {names}: print(socket.gethostbyname(name))")
                   ).split()


def greet(wire):
    wire.send("SSH-2.0-server\r\n")
    wire.send(f"heard {wire.read_line()}\r\n")


GREETED = "print(lines.readline().strip()); peer.sendall(b'hello\\r\\n'); print(lines.readline())"


@pytest.fixture
def lan():
    """Gives the tests' own namespace addresses that are not loopback's."""
    def change(verb):
        return {version: address for version, address in LAN.items() if subprocess.run(
            ["ip", "address", verb, address, "dev", "lo", *(["nodad"] if version == 6 else [])],
            capture_output=True).returncode == 0}

    yield change("add")
    change("del")


@pytest.fixture
def public():
    """Of the global kind, but nobody's. The tests' namespace answers for it without owning it."""
    route = ["local", "3000::7", "dev", "lo"]
    if subprocess.run(["ip", "route", "add", *route], capture_output=True).returncode != 0:
        pytest.skip("needs IPv6")
    Path("/proc/sys/net/ipv6/ip_nonlocal_bind").write_text("1")
    yield route[1]
    Path("/proc/sys/net/ipv6/ip_nonlocal_bind").write_text("0")
    subprocess.run(["ip", "route", "del", *route], check=True)


def without_nft(host, complaint="Error: Operation not supported"):
    host.write(host.program.with_name("nft"), f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n", 0o755)


def advice_in(summary):
    return [shlex.split(line) for line in re.findall(r"\beclusa policy [^`\n]*", summary)]


def open_tunnel(host, make_origin, *flags):
    """A shell that holds a tunnel open, an HTTPS origin, and the tunnel's far end."""
    origin = make_origin()
    far = make_origin(name="ssh.test", tls=False, raw=(handover := Handover()))
    host.write_policy([origin.rule(), far.rule(tunnel=True)])
    run = host.shell(*flags)
    holder = dial(far.name, far.port, "peer.sendall(b'up\\r\\n'); lines.read()")
    run.ask(f"{holder} >/dev/null 2>&1 &")
    wire = handover.take()[0]
    assert wire.read_line() == "up"
    return run, origin, wire


# Capture


@pytest.mark.parametrize("as_invoker", [False, True], ids=["ordinary user", "invoker"])
def test_it_works_with_no_server_and_nothing_configured(host, as_invoker):
    host.user = None if as_invoker else host.user

    result = host.run("run", "--", "id", "-u")

    assert (result.stdout, result.stderr) == (host.call("id", "-u").stdout, "")


@pytest.mark.isolated
@pytest.mark.parametrize("tls, port", [(True, 443), (False, 80), (True, 0), (False, 0),
                                       (False, 443), (True, 1), (True, 2)])
def test_a_connection_on_any_port_is_judged_without_proxy_variables(host, make_origin, tls, port):
    origin = make_origin(tls=tls, port=port)
    host.write_policy([origin.rule(paths=["/open"])])
    run = host.shell()

    assert not run.can("env | grep -i '^https*_proxy='")
    assert run.ask(f"{CURL} {origin.url}/open") == "ok"
    assert code(run.ask(f"{CURL} {origin.url}/shut")) == "path_not_allowed"

    assert [request.target for request in origin.requests] == ["/open"]
    record = host.record(path="/open")
    assert {"host": "api.test", "port": origin.port, "decision": "allow"}.items() <= record.items()


@pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])
def test_a_refused_host_gets_its_explanation_and_is_not_looked_up(host, make_origin, dns, tls):
    origin = make_origin(tls=tls)

    reply = host.sealed(f"{CURL} -i {origin.url}/").stdout

    head, _, body = reply.partition("\n\n")
    assert " 403 " in head and 'details="not_allowed"' in head
    assert code(body) == "not_allowed" and "api.test" in json.loads(body)["message"]
    assert not origin.connections and not dns.queries


@pytest.mark.isolated
@pytest.mark.parametrize("version", [4, 6])
def test_a_literal_address_is_judged_too(host, make_origin, lan, version):
    if version not in lan:
        pytest.skip("needs IPv6")
    allowed, refused = (make_origin(name=lan[version], address=lan[version], tls=False)
                        for _ in range(2))
    host.write_policy([allowed.authority])
    run = host.shell()

    assert run.ask(f"{CURL} -g {allowed.url}/") == "ok"
    assert code(run.ask(f"{CURL} -g {refused.url}/")) == "not_allowed"
    assert not refused.connections


@pytest.mark.isolated
def test_udp_goes_nowhere(host, lan):
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind((lan[4], 0))
        host.write_policy([f"{lan[4]}:*"])

        host.sealed(python("import socket\nsocket.socket(type=socket.SOCK_DGRAM)"
                           f".sendto(b'inside', {receiver.getsockname()})"))

        receiver.sendto(b"outside", receiver.getsockname())
        assert receiver.recv(100) == b"outside"


def test_ping_is_answered_inside(host):
    result = host.sealed(python(
        "import socket\nping = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)\n"
        "ping.settimeout(20)\nping.sendto(b'\\x08' + bytes(7) + b'echo', ('nowhere.test', 0))\n"
        "print(ping.recv(100)[8:].decode())"))

    assert result.stdout == "echo\n"


def test_a_request_for_another_host_than_was_dialled_is_refused(host, make_origin):
    origin = make_origin()
    host.write_policy([origin.rule()])

    reply = host.sealed(f"{CURL} -H 'Host: other.test:{origin.port}' {origin.url}/").stdout

    assert code(reply) == "host_mismatch" and not origin.requests


# The stub DNS and tunnels


def test_each_name_gets_a_steady_stand_in_and_no_query_leaves(host, origin, dns):
    host.write_policy([origin.rule()])
    run = host.shell()

    first, unknown, again = resolve(run, "api.test", "c2VjcmV0.leak.test", "API.test.")

    assert first == again != unknown
    assert not any(ipaddress.ip_address(each).is_loopback for each in (first, unknown))
    run.finish()
    assert not dns.queries


@pytest.mark.isolated
@pytest.mark.parametrize("transport", ["SOCK_DGRAM", "SOCK_STREAM"])
def test_a_query_to_another_resolver_is_answered_by_the_stub(host, lan, transport):
    outside = StubDns(lan[4], 53)
    asked = query("leak.test")
    framed = len(asked).to_bytes(2, "big") + asked if transport == "SOCK_STREAM" else asked
    try:
        run = host.shell()
        answer = run.ask(python(
            f"import socket\npeer = socket.socket(type=socket.{transport})\npeer.settimeout(20)\n"
            f"peer.connect(({lan[4]!r}, 53))\npeer.send({framed})\n"
            "print(socket.inet_ntoa(peer.recv(512)[-4:]))"))
    finally:
        outside.close()

    assert [answer] == resolve(run, "leak.test")
    assert not outside.queries


def test_a_tunnel_goes_by_name_and_its_server_may_speak_first(host, make_origin):
    server = make_origin(name="ssh.test", tls=False, raw=greet)
    host.write_policy([server.rule(tunnel=True)])

    result = host.sealed(dial("ssh.test", server.port, GREETED))

    assert result.stdout.split("\n")[:2] == ["SSH-2.0-server", "heard hello"]
    assert host.record(kind="tunnel")["host"] == "ssh.test"


def test_a_tunnel_to_another_name_for_the_same_server_is_reset(host, make_origin, dns):
    server = make_origin(name="ssh.test", tls=False, raw=greet)
    dns.set("other.test", server.address)
    host.write_policy([server.rule(tunnel=True)])

    result = host.sealed(dial("other.test", server.port,
                              "peer.sendall(b'SSH-2.0-client\\r\\n'); lines.read()"), status=1)

    assert "ConnectionResetError" in result.stderr and not server.connections
    assert host.record(host="other.test")["decision"] == "deny"


def test_tls_in_a_tunnel_is_the_origins_own(host, origin, authority):
    host.write_policy([origin.rule(tunnel=True)])
    host.write("roots.pem", authority.path.read_text())

    assert host.sealed(f"{CURL} --cacert roots.pem {origin.url}/").stdout == "ok"


# Loopback


@pytest.mark.parametrize("bound, dialled", [("127.0.0.1", "localhost"), ("0.0.0.0", "127.0.0.1"),
                                            ("0.0.0.0", "0.0.0.0")])
def test_its_loopback_serves_its_own_servers_even_on_a_port_that_the_host_uses(
        host, make_origin, bound, dialled):
    hosts_own = make_origin(tls=False)

    result = host.sealed(python(
        f"import socket\nserver = socket.create_server(({bound!r}, {hosts_own.port}))\n"
        f"socket.create_connection(({dialled!r}, {hosts_own.port})).sendall(b'mine')\n"
        "server.settimeout(20)\nprint(server.accept()[0].recv(4).decode())"))

    assert (result.stdout, result.stderr) == ("mine\n", "")
    assert not hosts_own.connections


def test_its_servers_may_have_a_low_port(host):
    host.sealed(python("import socket\nsocket.create_server(('127.0.0.1', 80))"))


def test_the_hosts_loopback_is_out_of_reach(host, make_origin):
    origin = make_origin(tls=False)
    host.write_policy([f"**:{origin.port}"])
    run = host.shell()

    for name in "127.0.0.1", "localhost":
        assert not run.can(f"{CURL} http://{name}:{origin.port}/")
        assert not run.can(f'{CURL} --fail -x "$ECLUSA_PROXY" http://{name}:{origin.port}/')
    assert code(run.ask(f"{CURL} {origin.url}/")) == "private_address"
    assert not origin.connections


def test_host_port_opens_that_port_alone_and_is_recorded(host, make_origin):
    web, other = make_origin(tls=False), make_origin(tls=False)
    talker = make_origin(tls=False, raw=greet)
    run = host.shell("--host-port", web.port, "--host-port", talker.port)

    assert run.ask(f"{CURL} http://localhost:{web.port}/ http://127.0.0.1:{web.port}/") == "okok"
    assert run.ask(dial("127.0.0.1", talker.port, GREETED)) == "SSH-2.0-server\nheard hello"
    assert not run.can(f"{CURL} http://localhost:{other.port}/")

    assert not other.connections
    record = host.record(port=web.port, kind="tunnel")
    assert (record["decision"], record["rule"]) == ("allow", "host-port")


@pytest.mark.parametrize("name", ["localhost", "127.0.0.1"])
def test_host_port_carries_tls_with_or_without_a_name(host, make_origin, authority, name):
    origin = make_origin(name="localhost")
    host.write("roots.pem", authority.path.read_text())
    trust = "--cacert roots.pem" if name == "localhost" else "--insecure"

    result = host.sealed(f"{CURL} {trust} https://{name}:{origin.port}", "--host-port", origin.port)

    assert (result.stdout, result.stderr) == ("ok", "")


@pytest.mark.parametrize("denied", ["localhost", "127.0.0.0/8"])
def test_a_deny_wins_over_host_port(host, make_origin, denied):
    web = make_origin(tls=False)
    host.write_policy({"deny": [denied]})

    result = host.sealed(f"{CURL} --fail http://localhost:{web.port}/", "--host-port", web.port,
                         status=None)

    assert result.returncode != 0 and not web.connections
    assert host.record(port=web.port)["decision"] == "deny"


def test_host_port_outlasts_a_reload_and_is_for_its_own_run_alone(host, make_origin):
    web = make_origin(tls=False)
    with_port, without = host.shell("--host-port", web.port), host.shell()

    host.run("policy", "allow", "other.test")

    assert with_port.ask(f"{CURL} http://localhost:{web.port}/") == "ok"
    assert not without.can(f'{CURL} --fail -x "$ECLUSA_PROXY" http://localhost:{web.port}/')


# What is missing


@pytest.mark.isolated
def test_without_nftables_it_stays_sealed_uses_proxy_variables_and_says_so(host, make_origin, lan):
    origin, direct = make_origin(), make_origin(name="lan.test", address=lan[4], tls=False)
    web = make_origin(name="web.test", tls=False)
    host.write_policy([origin.rule()])
    without_nft(host)
    run = host.shell("--host-port", web.port)

    assert run.ask(f"{CURL} {origin.url}/ http://localhost:{web.port}/") == "okok"
    assert code(run.ask(f"{CURL} {direct.url}/")) == "not_allowed"
    assert not run.can(f"{CURL} --noproxy '*' http://{lan[4]}:{direct.port}/")

    errors = run.finish()
    assert "nftables" in errors and "not supported" in errors and "proxy variables" in errors
    assert not direct.connections


def test_nftables_that_is_not_installed_is_named(host, origin):
    host.write_policy([origin.rule()])

    result = host.call(needs("bwrap"), "--dev-bind", "/", "/", "--ro-bind", "/dev/null",
                       os.path.realpath(needs("nft")), *host.sealing(), "curl", "-sS", origin.url)

    assert result.stdout == "ok" and "nftables is not installed" in result.stderr


@pytest.mark.parametrize("script, said", [
    (None, "install"),
    ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "No permissions"),
    ("echo 'bwrap: Unknown option --disable-userns' >&2; exit 1", "version"),
    ("exit 0", "no reason"),
])
def test_without_a_working_bubblewrap_the_command_is_not_run(host, script, said):
    if script:
        host.write(host.program.with_name("bwrap"), f"#!/bin/sh\n{script}\n", 0o755)

    result = host.sealed(["/bin/sh", "-c", ": > ran"], env={"PATH": str(host.program.parent)},
                         status=125)

    assert "bubblewrap" in result.stderr and said in result.stderr
    assert not (host.project / "ran").exists()
    assert not list(host.home.glob("instances/*"))


def test_without_user_namespaces_the_command_is_not_run(host):
    result = host.call(needs("bwrap"), "--dev-bind", "/", "/", "--unshare-user", "--disable-userns",
                       *host.sealing(), "touch", "ran", status=125)

    assert "user namespace" in result.stderr and not (host.project / "ran").exists()


def test_a_bwrap_or_nft_that_the_command_could_have_written_is_not_used(host):
    for name in "bwrap", "nft":
        host.write(f"bin/{name}", f"#!/bin/sh\n: > {host.folder}/unsealed\n", 0o755)

    result = host.sealed("true", env={"PATH": f"{host.project}/bin:{host.environment['PATH']}"})

    assert not result.stderr and not (host.folder / "unsealed").exists()


# The summary


def test_refusals_are_summed_up_at_exit_and_leave_stdout_and_the_status_alone(host):
    urls = "https://one.test/a https://one.test/a https://one.test/a https://two.test/"

    result = host.sealed(f"{CURL} {urls} >/dev/null; echo done >&2; exit 3", status=3)

    assert not result.stdout and result.stderr.startswith("done\n")
    assert "4 requests were refused" in result.stderr and "2 like it" in result.stderr
    assert [words[:4] for words in advice_in(result.stderr)] == [
        ["eclusa", "policy", "allow", name] for name in ("one.test", "two.test")]


@pytest.mark.isolated
@pytest.mark.parametrize("case", ["host", "method", "path", "tunnel", "named policy", "profile"])
def test_the_summarys_commands_lift_the_refusal(host, make_origin, public, case):
    origin = make_origin(address=public, tls=case != "tunnel", raw=case == "tunnel" and greet)
    narrow = {"method": {"methods": ["GET"]}, "path": {"paths": ["/other"]}}.get(case)
    host.write_policy({"allow": [{"hosts": [origin.authority], **narrow}] if narrow else [],
                       "profiles": {"release": {"allow": []}}})
    flags = {"named policy": ["--policy", host.write("my rules.yaml", "allow: []\n")],
             "profile": ["--profile", "release"]}.get(case, [])
    command = f"{CURL} --fail -X PUT {origin.url}/v1/thing" if case != "tunnel" else dial(
        origin.name, origin.port,
        "peer.sendall(b'SSH-2.0-client\\r\\n'); assert 'server' in lines.readline()")
    refused = host.sealed(command, *flags, status=None)
    assert refused.returncode != 0

    (words,) = advice_in(refused.stderr)
    host.call(*words)

    assert host.sealed(command, *flags).stderr == ""
    if case == "profile":
        assert host.sealed(command, status=None).returncode != 0


@pytest.mark.parametrize("reason", ["private_address", "rule_expired", "method_not_allowed"])
def test_the_summary_explains_what_a_new_rule_should_not_go_round(host, origin, reason):
    host.set_secret("acme", KEY, "--host", origin.name)
    host.write_policy([{"hosts": [origin.authority], **{
        "rule_expired": {"expires": "2020-01-01"},
        "method_not_allowed": {"methods": ["GET"], "secret": "acme"}}.get(reason, {})}])

    (words,) = advice_in(host.sealed(f"{CURL} -X PUT {origin.url}/").stderr)

    assert words[:3] == ["eclusa", "policy", "check"]
    assert reason in host.call(*words, status=1).stdout


def test_a_long_summary_is_cut_and_points_to_the_log(host):
    summary = host.sealed(f"{CURL} 'http://host[1-25].test/'").stderr

    assert "25 requests were refused" in summary and len(advice_in(summary)) == 20
    assert f"5 more, which are in {host.home}/audit.jsonl" in summary


def test_a_request_cannot_put_commands_or_control_codes_in_the_summary(host, origin):
    host.write_policy([origin.rule(paths=["/other"])])
    path = "/$(touch${IFS}planted)';touch${IFS}planted;'%1b[2J"

    summary = host.sealed(["curl", "-sg", origin.url + path]).stderr

    assert "\x1b" not in summary
    host.call("sh", "-c", re.search(r"eclusa policy .*", summary)[0], status=None)
    assert not (host.project / "planted").exists()


# While it runs


def test_several_run_at_once_and_each_is_listed_and_recorded(host, origin):
    host.write_policy([origin.rule()])
    runs = [host.begin(["sh"]) for _ in range(3)]

    for number, run in enumerate(runs):
        assert run.ask(f"{CURL} {origin.url}/{number}") == "ok"

    listed = host.runs()
    assert {each["name"] for each in listed} == {
        host.record(path=f"/{number}")["sandbox"] for number in range(3)}
    assert {(each["command"], each["directory"]) for each in listed} == {("sh", str(host.project))}
    assert all(re.fullmatch("run-[0-9a-f]{8}", each["name"]) for each in listed)
    assert all(each["name"] in host.run("sandbox", "ls").stdout for each in listed)
    assert [run.finish() for run in runs] == [""] * 3
    assert not host.runs()


def test_policy_allow_and_deny_reach_every_run(host, origin):
    runs = [host.shell(), host.shell()]
    fetch = f"{CURL} {origin.url}/"
    assert [code(run.ask(fetch)) for run in runs] == ["not_allowed"] * 2

    host.run("policy", "allow", origin.authority, "--address", origin.address)
    assert [run.ask(fetch) for run in runs] == ["ok"] * 2

    host.run("policy", "deny", origin.name)
    assert [code(run.ask(fetch)) for run in runs] == ["denied_by_rule"] * 2


def test_secret_set_and_rm_reach_a_run(host, origin):
    host.set_secret("acme", KEY, "--host", "api.test", "--env", "ACME_KEY")
    host.write_policy([origin.rule(secret="acme")])
    run = host.shell()
    fetch = f'{CURL} -H "Authorization: Bearer $ACME_KEY" {origin.url}/'

    run.ask(fetch)
    host.set_secret("acme", f"{KEY}-2")
    run.ask(fetch)
    host.run("secret", "rm", "acme")

    assert code(run.ask(fetch)) == "secret_missing"
    assert [request.get("Authorization") for request in origin.requests] == [
        f"Bearer {KEY}", f"Bearer {KEY}-2"]


@pytest.mark.parametrize("everyone", [False, True], ids=["by name", "all"])
def test_pause_closes_a_runs_connections_and_resume_lets_it_on(host, make_origin, everyone):
    run, origin, tunnel = open_tunnel(host, make_origin)
    whom = "--all" if everyone else host.runs()[0]["name"]
    fetch = f"{CURL} {origin.url}/"

    host.run("sandbox", "pause", whom)

    assert tunnel.read_to_close() == b""
    assert code(run.ask(fetch)) == "sandbox_paused"
    assert [each["state"] for each in host.runs()] == ["paused"]
    later = host.sealed(fetch).stdout
    assert code(later) == "sandbox_paused" if everyone else later == "ok"
    host.run("sandbox", "resume", whom)
    assert run.ask(fetch) == "ok"


def test_sandbox_rm_ends_that_run_alone(host, make_origin):
    run, origin, tunnel = open_tunnel(host, make_origin)
    name = host.runs()[0]["name"]
    other = host.shell()

    host.run("sandbox", "rm", name)

    assert tunnel.read_to_close() == b""
    wait_for(lambda: run.process.poll() is not None, "the run's end")
    assert "removed" in run.finish(143)
    assert other.ask(f"{CURL} {origin.url}/") == "ok"


def test_ttl_ends_the_run(host):
    result = host.sealed(["sleep", "600"], "--ttl", "1s", status=143)

    assert "--ttl" in result.stderr and not host.runs()


def test_ttl_closes_the_network_and_kills_a_command_that_outstays_it(host, origin):
    host.write_policy([origin.rule()])
    script = f"sleep 600 & trap '' TERM; wait; {CURL} {origin.url}/; echo asked; exec sleep 600"

    result = host.sealed(script, "--ttl", "1s", status=137)

    assert "asked" in result.stdout and "--ttl" in result.stderr
    assert not origin.requests


def test_audit_names_another_log_which_the_command_cannot_read_or_change(host):
    script = f"{CURL} http://one.test/ >/dev/null; cat log.jsonl; ! echo >>log.jsonl"

    assert host.sealed(script, "--audit", "log.jsonl").stdout == ""

    records = map(json.loads, (host.project / "log.jsonl").read_text().splitlines())
    assert "one.test" in [record.get("host") for record in records]


def test_it_takes_serves_time_outs(host, make_origin):
    origin = make_origin(lambda wire, request: None)
    host.write_policy([origin.rule()])

    reply = host.sealed(f"{CURL} {origin.url}/", "--reply-timeout", "100ms").stdout

    assert code(reply) == "timeout"


def test_a_profile_adds_its_rules_to_its_own_run(host, origin):
    host.write_policy({"profiles": {"release": {"allow": [origin.rule()]}}})
    fetch = f"{CURL} {origin.url}/"

    assert host.sealed(fetch, "--profile", "release").stdout == "ok"
    assert code(host.sealed(fetch).stdout) == "not_allowed"
    assert "relaese" in host.sealed("touch ran", "--profile", "relaese", status=125).stderr

    assert host.record(decision="allow", host="api.test")["profile"] == "release"
    assert not (host.project / "ran").exists()


@pytest.mark.parametrize("limits, reason", [({"requests": "2/day"}, "rate_limited"),
                                            ({"upload": "25KB"}, "budget_spent")])
def test_limits_hold_for_each_run(host, origin, limits, reason):
    host.write_policy({"allow": [origin.rule()], "limits": limits})
    host.write("data", "x" * 10_000)
    post = f"{CURL} --fail --data-binary @data {origin.url}/"

    for _ in range(2):
        result = host.sealed(f"{post} && {post} && ! {post}")

        assert result.stdout == "okok" and reason in result.stderr


# Known services, played by local origins


@pytest.mark.parametrize("prefix, variable, header, form", [
    ("sk-ant-oat01-", "CLAUDE_CODE_OAUTH_TOKEN", "Authorization", "Bearer {}"),
    ("sk-ant-api03-", "ANTHROPIC_API_KEY", "X-Api-Key", "{}"),
], ids=["subscription", "api key"])
def test_a_subscription_token_works_as_an_api_key_does(host, make_origin, prefix, variable, header,
                                                       form):
    origin, token = make_origin(name="api.anthropic.com"), prefix + "Re4l" * 23
    host.set_secret("anthropic", token)
    host.write_policy([origin.rule(secret="anthropic")])
    run = host.shell(env={variable: token})

    run.ask(f'{CURL} --fail -H "{header}: {form.format("$" + variable)}" {origin.url}/v1/messages')

    (seen,) = run.ask("env | grep sk-ant-").split()
    assert seen.startswith(f"{variable}={prefix}") and token not in seen
    assert [(name.lower(), value) for name, value in origin.requests[0].headers
            if "sk-ant-" in value] == [(header.lower(), form.format(token))]


@pytest.mark.isolated
@pytest.mark.parametrize("service, user, remote", [
    ("github", "x-access-token", "git@github.com:acme/app.git"),
    ("github", "x-access-token", "ssh://git@github.com/acme/app.git"),
    ("gitlab", "oauth2", "git@gitlab.com:acme/app.git"),
])
def test_ssh_remotes_go_over_https_and_get_the_key(host, make_origin, service, user, remote):
    needs("git")
    refs = b"1" * 40 + b"\trefs/heads/main\n"
    origin = make_origin(lambda wire, asked: wire.reply(refs if "refs" in asked.target else b""),
                         name=f"{service}.com", port=443)
    host.set_secret(service, KEY)
    host.write_policy([origin.rule(secret=service)])

    assert host.sealed(["git", "ls-remote", remote]).stdout == refs.decode()

    assert origin.requests[0].target.startswith("/acme/app.git/info/refs")
    assert origin.requests[0].get("Authorization") == basic(user, KEY)
