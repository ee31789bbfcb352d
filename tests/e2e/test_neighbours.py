"""The recipes of docs/sandboxes.md. srt is run; for the others, what they send is replayed."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness import socks
from harness.origin import Handover
from harness.premises import machine_fixture, premises_fixture  # noqa: F401
from harness.program import ECLUSA, assert_no_sanitizer_report
from harness.wait import PATIENCE
from harness.wire import Wire, get

pytestmark = pytest.mark.isolated

ROOT = Path(__file__).parents[2]
SRT = shutil.which("srt", path=f"{os.environ['PATH']}:{ROOT}/build/srt/node_modules/.bin")


@pytest.fixture
def api(eclusa, make_origin):
    """https://api.test, with a stored key."""
    eclusa.set_secret("acme", "real-key", "--host", "api.test", "--env", "ACME_API_KEY")
    return make_origin(port=443)


def keys_seen(origin):
    return [request.get("Authorization") for request in origin.requests]


def bundle(eclusa):
    """A copy outside the home, as a sandbox is given."""
    path = eclusa.folder / "eclusa.pem"
    path.write_text(eclusa.run("ca", "bundle").stdout)
    return path


def port_of(label):
    return int(label.rsplit(":", 1)[1])


@pytest.fixture
def srt(eclusa, tmp_path):
    """Runs a shell script under the real srt, with the variables of the sandbox `srt`."""
    if not (SRT and all(map(shutil.which, ["node", "bwrap", "socat", "rg"]))):
        pytest.skip("needs srt (scripts/install-srt), node, bubblewrap, socat and ripgrep")
    project, settings = tmp_path / "project", tmp_path / "srt.json"
    project.mkdir()

    def run(script, **network):
        settings.write_text(json.dumps({
            "network": {"allowedDomains": [], "deniedDomains": [], **network},
            "filesystem": {"denyRead": [str(eclusa.home), str(eclusa.key_file.parent)],
                           "allowWrite": ["."], "denyWrite": []}}))
        variables = eclusa.json("env", "srt", "--ca-path", bundle(eclusa))
        result = subprocess.run([SRT, "--settings", settings, "-c", script], cwd=project,
                                env={**eclusa.environment, **variables, "ECLUSA": ECLUSA},
                                stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                timeout=3 * PATIENCE)
        assert_no_sanitizer_report(result.stderr)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_srt_uses_a_sandboxs_own_listener_as_its_proxies(api, eclusa, make_origin, serve, srt):
    git = make_origin(name="git.test", port=22, tls=False, raw=lambda wire: wire.send("SSH-2.0\n"))
    serve([api.rule(secret="acme"), git.rule(tunnel=True)])
    port = port_of(eclusa.json("sandbox", "create", "srt", "--listen", "127.0.0.1:0")["listen"])

    output = srt(f"""
        curl -sS -w '\\n' -H "Authorization: Bearer $ACME_API_KEY" https://api.test/http
        curl -sS -w '\\n' --proxy "$FTP_PROXY" https://api.test/socks
        curl -s -w '%{{http_connect}}\\n' https://other.test
        socat -u "PROXY:localhost:git.test:22,proxyport=${{HTTP_PROXY##*:}}" -
        test -e {eclusa.key_file} || test -e {eclusa.home}/secrets.store || echo hidden
        "$ECLUSA" doctor --direct 127.0.0.1:443 >&2
    """, httpProxyPort=port, socksProxyPort=port)

    assert output.splitlines() == ["ok", "ok", "403", "SSH-2.0", "hidden"]
    assert keys_seen(api) == ["Bearer real-key"] * 2
    for fields in {"path": "/http"}, {"path": "/socks"}, {"host": "other.test"}, {"port": 22}:
        assert eclusa.record(**fields)["sandbox"] == "srt"


def test_srt_filters_first_when_eclusa_is_its_parent_proxy(api, eclusa, serve, srt):
    serve([api.rule(secret="acme", methods=["GET"]), "other.test"])
    eclusa.run("sandbox", "create", "srt")

    output = srt("""
        curl -sS -w '\\n' https://api.test/read
        curl -sS -o /dev/null -w '%{http_code}\\n' -X DELETE https://api.test/write
        curl -s -w '%{http_connect}\\n' https://other.test || true
    """, allowedDomains=["api.test"])

    assert output.splitlines() == ["ok", "403", "403"]
    assert keys_seen(api) == ["Bearer real-key"]
    assert eclusa.record(path="/write", sandbox="srt")["reason"] == "method_not_allowed"
    assert "other.test" not in [record.get("host") for record in eclusa.audit()]


def test_srt_hands_listed_domains_to_a_unix_listener(api, eclusa, serve, srt, tmp_path):
    serve([api.rule(secret="acme")])
    path = f"{tmp_path}/srt.sock"
    eclusa.run("sandbox", "create", "srt", "--listen", f"unix:{path}")

    output = srt("curl -sS https://api.test/", allowedDomains=["api.test"],
                 mitmProxy={"socketPath": path, "domains": ["api.test"]})

    assert output == "ok" and keys_seen(api) == ["Bearer real-key"]
    assert eclusa.record(path="/")["sandbox"] == "srt"


def env_file(eclusa, name):
    """As Docker reads it: a value is all that follows the equals sign, quotes included."""
    text = eclusa.run("env", name, "--format", "docker", "--ca-path", bundle(eclusa)).stdout
    # Compose would expand or strip these.
    assert not re.search(r"""[$"'#]""", text)
    return dict(line.split("=", 1) for line in text.splitlines())


def test_a_container_with_the_env_file_has_no_way_but_the_proxy(api, eclusa, premises):
    container, outside = premises.ana, premises.outside_origin(name="other.test", tls=False)
    premises.host.filter_bridged_packets(True)
    premises.serve([api.rule(secret="acme")], capture=False)
    eclusa.run("sandbox", "create", "agent")
    variables = env_file(eclusa, "agent")
    container.connect(outside.address, outside.port).close()

    premises.confine()

    result = premises.tool(container, "sh", "-c", 'curl -sS -H "Authorization: Bearer '
                           '$ACME_API_KEY" https://api.test/', env=variables)
    assert result.stdout == "ok" and keys_seen(api) == ["Bearer real-key"]
    assert "real-key" not in str(variables)
    assert eclusa.record(path="/")["sandbox"] == "agent"
    with pytest.raises(ConnectionRefusedError):
        container.connect(outside.address, outside.port)


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
def test_docker_sandboxes_chain_with_a_password_and_their_own_placeholders(
        api, eclusa, serve, scheme):
    proxy = serve([api.rule(secret="acme")])
    password = eclusa.json("sandbox", "create", "sbx")["password"]
    curl = ["curl", "-s", "--proxy", f"{scheme}://sbx:{password}@{proxy.listeners[0]}"]

    for placeholder in "proxy-managed", "sbx-cs-4f9a1c7e2b":
        proxy.tool(*curl, "-H", f"Authorization: Bearer {placeholder}", "https://api.test/")
    refused = proxy.tool(*curl, "https://other.test/", check=False)

    assert keys_seen(api) == ["Bearer real-key"] * 2 and refused.returncode != 0
    assert eclusa.record(host="api.test", secret="acme")["sandbox"] == "sbx"
    assert eclusa.record(host="other.test", decision="deny")["sandbox"] == "sbx"


def test_an_openclaw_sandbox_gets_its_key_though_the_placeholder_is_filtered(api, eclusa, premises):
    premises.serve([api.rule(secret="acme")], capture=False)
    eclusa.run("sandbox", "create", "claw")
    premises.confine()
    variables = {name: value for name, value
                 in eclusa.json("env", "claw", "--ca-path", bundle(eclusa)).items()
                 if not name.endswith(("API_KEY", "TOKEN", "PASSWORD", "PRIVATE_KEY", "SECRET"))}

    for header in [], ["-H", "Authorization: Bearer"]:
        premises.tool(premises.ana, "curl", "-sS", *header, "https://api.test/", env=variables)

    assert "ACME_API_KEY" not in variables and keys_seen(api) == ["Bearer real-key"] * 2


def test_openclaws_gateway_reaches_its_allowed_url_and_not_its_canary(api, make_origin, serve):
    canary = make_origin(name="127.0.0.1", tls=False)
    proxy = serve([api.rule(secret="acme"), "**:*"])

    assert proxy.get("https://api.test/").status == 200
    for host in "127.0.0.1", "localhost":
        assert proxy.get(f"http://{host}:{canary.port}/").status == 403
    assert not canary.connections


def test_e2b_tunnels_by_name_or_address_with_a_password_for_each_task(
        api, eclusa, make_origin, serve):
    database = make_origin(name="127.0.0.2", address="127.0.0.2", tls=False,
                           raw=(handover := Handover()))
    proxy = serve([api.rule(secret="acme"), database.rule(tunnel=True)])
    login = urlsplit(eclusa.json("sandbox", "create", "task-7")["env"]["https_proxy"])
    eclusa.set_secret("acme", "own-key", "--sandbox", "task-7")

    def flow(host, port):
        return socks.connect(proxy.open(), login.username, login.password, host, port)

    # A flow that matched none of E2B's domain rules has only the address that the guest resolved.
    for host in "api.test", "192.0.2.7":
        assert get(proxy.start_tls(flow(host, 443), "api.test"), "api.test").body == b"ok"
    refusal = get(proxy.start_tls(flow("192.0.2.7", 443), "other.test"), "other.test").refusal
    client = flow(database.address, database.port)
    client.send(b"\0\0\0\x08")
    assert handover.take()[0].read(4) == b"\0\0\0\x08"
    eclusa.run("sandbox", "rm", "task-7")

    assert keys_seen(api) == ["Bearer own-key"] * 2 and refusal == (403, "not_allowed")
    assert client.read_to_close() == b""
    assert not socks.log_in(proxy.open(), login.username, login.password)


def test_firecracker_guests_are_told_apart_by_their_pinned_addresses(api, eclusa, premises):
    guests = {"vm1": premises.ana, "vm2": premises.bo}
    proxy = premises.serve([api.rule(secret="acme")])
    for name, guest in guests.items():
        premises.admit(guest, name)
        eclusa.set_secret("acme", f"key-of-{name}", "--sandbox", name)
    premises.confine(*(f"--guest={guest.pin},{guest.mac}" for guest in guests.values()))

    for guest in guests.values():
        premises.tool(guest, "curl", "-sS", "--cacert", bundle(eclusa), "https://api.test/")
    borrowed = Wire(premises.ana.connect(premises.gateway, port_of(proxy.listeners[0])))
    password = urlsplit(eclusa.json("env", "vm2")["https_proxy"]).password

    assert keys_seen(api) == ["Bearer key-of-vm1", "Bearer key-of-vm2"]
    assert not socks.log_in(borrowed, "vm2", password)
