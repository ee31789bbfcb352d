"""The Kubernetes manifests, run for real: three replicas behind haproxy on one Vault, and a
sidecar. Only names, addresses and the refresh interval are replaced."""
import contextlib
import http.client
import json
import os
import re
import shutil
import ssl
import subprocess
import time
from pathlib import Path

import pytest

from harness.pod import Pod, read_manifest
from harness.source import VAULT
from harness.wait import PATIENCE, wait_for
from harness.wire import dial, is_listening

ROOT = Path(__file__).parents[2]
HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")
VAULT_AT = "127.0.0.1:18201"
BALANCER = "127.0.2.1"
REPLICAS = ["127.0.1.1", "127.0.1.2", "127.0.1.3"]
AGENTS, RELEASE = 3129, 3130

pytestmark = pytest.mark.isolated
needs_vault_and_haproxy = pytest.mark.skipif(
    not VAULT.exists() or not HAPROXY,
    reason="needs vault and haproxy; `scripts/install-vault` and `scripts/deps replicas` get them")


def slowly(condition):
    return lambda: condition() or time.sleep(0.05)


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.kill()


def ask_vault(path, body):
    """Posts as root. Returns the reply, or None if it is not a success."""
    with contextlib.closing(http.client.HTTPConnection(VAULT_AT, timeout=PATIENCE)) as vault:
        with contextlib.suppress(ConnectionError):
            vault.request("POST", f"/v1/{path}", json.dumps(body), {"X-Vault-Token": "root"})
            reply = vault.getresponse()
            return reply.status < 300 and {"body": json.loads(reply.read() or "{}")}


def put_key(value):
    return ask_vault("secret/data/acme", {"data": {"key": value}})


def new_token():
    return ask_vault("auth/token/create", {"policies": ["acme"]})["body"]["auth"]["client_token"]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with running(VAULT, "server", "-dev", "-dev-root-token-id=root", "-dev-no-store-token",
                 f"-dev-listen-address={VAULT_AT}", stderr=subprocess.DEVNULL,
                 env={"HOME": str(tmp_path_factory.mktemp("vault"))}):
        wait_for(slowly(lambda: put_key("unused")), "vault")
        assert ask_vault("sys/policies/acl/acme",
                         {"policy": 'path "secret/data/acme" {capabilities = ["read"]}'})
        yield


def from_the_manual(start):
    """The example in docs/kubernetes.md that starts so."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    return next(block for block in blocks if block.startswith(start))


def local_names(origin):
    return {"hosts: [api.acme.example]":
            f"hosts: ['{origin.authority}'], addresses: [{origin.address}]",
            "--host api.acme.example": f"--host {origin.name}"}


def config_maps(objects):
    return {name: each["data"] for (kind, name), each in objects.items() if kind == "ConfigMap"}


def use_test_network(pod, dns, authority):
    shutil.copy(authority.path, pod.folder / "state/origins.pem")
    pod.containers["eclusa"]["args"] += ["--resolver", dns.endpoint,
                                         "--upstream-ca", "/state/origins.pem"]


class Gateway:
    def __init__(self, folder, origin, dns, authority):
        self.origin = origin
        subprocess.run(["sh", "-ec", from_the_manual("openssl")], cwd=folder, check=True,
                       capture_output=True)
        self.trust = ssl.create_default_context(cafile=folder / "ca.crt")
        self.token = new_token()
        secrets = {"eclusa-ca": {name: (folder / name).read_text()
                                 for name in ("tls.crt", "tls.key", "ca.crt")},
                   "eclusa-vault": {"token": self.token}}
        self.pods = []
        for address in REPLICAS:
            objects = read_manifest("gateway.yaml", {
                **local_names(origin), "0.0.0.0": address, "--refresh 30s": "--refresh 500ms",
                "https://vault.corp.example:8200": f"http://{VAULT_AT}",
                # Each pod has a loopback of its own, and these do not.
                "watch: true": f"watch: true\n    listen: {address}:3128"})
            spec = objects["Deployment", "eclusa"]["spec"]["template"]["spec"]
            self.pods.append(Pod(folder / address, spec, {**config_maps(objects), **secrets}))
            use_test_network(self.pods[-1], dns, authority)

    def start(self, *pods):
        for pod in pods:
            pod.run("prepare")
            pod.start("eclusa")
        for pod in pods:
            wait_for(pod.is_listening, "a replica")

    def update(self, name, files):
        for pod in self.pods:
            pod.update(name, files)

    def connect(self, address=BALANCER, port=AGENTS):
        """TLS with the origin's name, trusting only the one root, and giving no password."""
        wire = dial(f"{address}:{port}")
        wire.send_head(f"CONNECT {self.origin.authority} HTTP/1.1", {})
        assert wire.read_head().status == 200
        wire.socket = self.trust.wrap_socket(wire.socket, server_hostname=self.origin.name)
        return wire

    def ask(self, wire, method="GET", path="/"):
        wire.send_head(f"{method} {path} HTTP/1.1",
                       {"Host": self.origin.authority, "Content-Length": 0})
        return wire.read_message().status

    def status_of(self, method, address=BALANCER, port=AGENTS):
        with self.connect(address, port) as wire:
            return self.ask(wire, method)

    def keys_sent(self):
        """What the origin gets through each replica."""
        assert [self.status_of("GET", address) for address in REPLICAS] == [200] * 3
        return [each.get("Authorization").split()[1] for each in self.origin.requests[-3:]]

    def pod_that_logged(self, path):
        def logged(pod):
            lines = pod.output_file.read_text().split("\n")[:-1]
            return any(json.loads(line).get("path") == path for line in lines)
        [pod] = wait_for(lambda: list(filter(logged, self.pods)), f"a record of {path}")
        return pod


def balancer_configuration():
    lines = ["defaults", "mode tcp", "timeout connect 20s", "timeout client 1h",
             "timeout server 1h", "retries 3", "option redispatch 1"]
    for port in AGENTS, RELEASE:
        lines += [f"listen port{port}", f"bind {BALANCER}:{port}", "balance roundrobin",
                  *(f"server {address} {address}:{port}" for address in REPLICAS)]
    return "\n".join(lines) + "\n"


@pytest.fixture
def gateway(vault, tmp_path, origin, dns, authority):
    assert put_key("first")
    gateway = Gateway(tmp_path, origin, dns, authority)
    (tmp_path / "haproxy.cfg").write_text(balancer_configuration())
    with contextlib.ExitStack() as stack:
        for pod in gateway.pods:
            stack.callback(pod.kill)
        gateway.start(*gateway.pods)
        stack.enter_context(running(HAPROXY, "-db", "-f", tmp_path / "haproxy.cfg"))
        wait_for(lambda: is_listening(f"{BALANCER}:{RELEASE}"), "haproxy")
        wait_for(slowly(lambda: all(gateway.status_of("GET", at) == 200 for at in REPLICAS)))
        yield gateway


@needs_vault_and_haproxy
def test_a_serving_replica_passes_its_probes(gateway):
    container = gateway.pods[0].containers["eclusa"]
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}

    for probe in container["readinessProbe"]["httpGet"], container["livenessProbe"]["httpGet"]:
        with dial(f"{REPLICAS[0]}:{ports[probe['port']]}") as wire:
            wire.send_head(f"GET {probe['path']} HTTP/1.1", {"Host": REPLICAS[0]})
            assert wire.read_head().status == 200


@needs_vault_and_haproxy
def test_a_rotation_reaches_all_three_replicas_also_after_their_token_is_replaced(gateway):
    assert gateway.keys_sent() == ["first"] * 3
    assert put_key("second")
    wait_for(slowly(lambda: gateway.keys_sent() == ["second"] * 3), "the rotation")

    gateway.update("eclusa-vault", {"token": new_token() + "\n"})
    assert ask_vault("auth/token/revoke", {"token": gateway.token})
    assert put_key("third")

    wait_for(slowly(lambda: gateway.keys_sent() == ["third"] * 3), "the next rotation")
    for pod in gateway.pods:
        assert gateway.token not in pod.log_file.read_text() + pod.output_file.read_text()


@needs_vault_and_haproxy
def test_killing_a_replica_loses_only_its_own_connections_and_it_can_come_back(gateway):
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(gateway.connect()) for _ in range(6)]
        assert [gateway.ask(wire, path=f"/{i}") for i, wire in enumerate(wires)] == [200] * 6
        holders = [gateway.pod_that_logged(f"/{i}") for i in range(6)]
        victim = holders[0]
        assert set(holders) == set(gateway.pods)

        victim.kill()

        for wire, holder in zip(wires, holders):
            if holder is victim:
                with pytest.raises((EOFError, ConnectionError, ssl.SSLError)):
                    wire.read_head()
            else:
                assert gateway.ask(wire) == 200
    wait_for(lambda: not is_listening(f"{victim.folder.name}:{AGENTS}"), "the listener to close")
    assert [gateway.status_of("GET") for _ in range(6)] == [200] * 6

    gateway.start(victim)  # on the home that the kill left
    wait_for(slowly(lambda: gateway.status_of("GET", victim.folder.name) == 200))
    assert gateway.keys_sent() == ["first"] * 3


@needs_vault_and_haproxy
def test_the_port_gives_the_profile_and_a_new_config_map_reaches_all_three(gateway):
    def statuses(method, port):
        return {gateway.status_of(method, address, port) for address in [*REPLICAS, BALANCER]}

    assert (statuses("PUT", AGENTS), statuses("PUT", RELEASE)) == ({403}, {200})
    files = gateway.pods[0].data["eclusa-policy"]

    gateway.update("eclusa-policy",
                   {**files, "release.yaml": files["release.yaml"].replace("PUT", "POST")})

    wait_for(slowly(lambda: statuses("PUT", RELEASE) == {403}), "the new policy")
    assert (statuses("POST", AGENTS), statuses("POST", RELEASE)) == ({403}, {200})


@needs_vault_and_haproxy
def test_one_replicas_variables_and_bundle_serve_a_pod_on_any_replica(gateway, tmp_path, origin):
    printed = {pod.run("eclusa", "eclusa", "env", "agents", "--format", "docker", "--proxy-host",
                       BALANCER, "--ca-path", "/eclusa/bundle.pem").stdout for pod in gateway.pods}
    bundles = {pod.run("eclusa", "eclusa", "ca", "bundle").stdout for pod in gateway.pods}
    assert len(printed) == len(bundles) == 1
    variables = dict(line.split("=", 1) for line in printed.pop().splitlines())
    spec = read_manifest("agents.yaml", {"https://api.acme.example": origin.url})["Pod", "agent"]
    agent = Pod(tmp_path / "agent", spec["spec"],
                {"eclusa-env": variables, "eclusa-bundle": {"bundle.pem": bundles.pop()}})
    origin.requests.clear()

    for _ in REPLICAS:
        agent.run("agent")

    assert variables["ACME_KEY"].startswith("eclusa_")
    assert [each.get("Authorization") for each in origin.requests] == ["Bearer first"] * 3


def test_the_sidecar_gives_its_agent_a_key_that_it_cannot_see(tmp_path, origin, dns, authority):
    objects = read_manifest("sidecar.yaml",
                            {**local_names(origin), "https://api.acme.example": origin.url})
    pod = Pod(tmp_path / "pod", objects["Pod", "agent"]["spec"],
              {**config_maps(objects), "acme": {"key": "the-real-key"}})
    use_test_network(pod, dns, authority)
    probe = pod.containers["eclusa"]["startupProbe"]["exec"]["command"]
    pod.run("prepare")
    assert pod.run("eclusa", *probe, check=False).returncode == 1
    try:
        pod.start("eclusa")
        wait_for(pod.is_listening)
        pod.run("eclusa", *probe)

        pod.run("agent")
    finally:
        pod.kill()

    assert origin.requests[0].get("Authorization") == "Bearer the-real-key"
    assert "the-real-key" not in pod.run("agent", "sh", "-c", "cat /eclusa/*").stdout


def test_the_sidecars_firewall_lets_only_eclusas_user_out(make_origin):
    if Path("/proc/self/uid_map").read_text().split()[2] == "1":
        pytest.skip("needs root, to be two users")
    objects = read_manifest("sidecar.yaml")
    spec = objects["Pod", "agent"]["spec"]
    users = {each["name"]: each["securityContext"]["runAsUser"]
             for each in spec["initContainers"] + spec["containers"]}
    outside, inside = (make_origin(address=at, tls=False) for at in ("127.0.0.2", "127.0.0.1"))

    def reaches(container, origin):
        return not subprocess.call(
            ["curl", "-qsf", "-m20", "--noproxy", "*", f"http://{origin.address}:{origin.port}"],
            user=users[container], stdout=subprocess.DEVNULL)

    assert reaches("agent", outside)
    rules = config_maps(objects)["agent-eclusa"]["firewall.nft"]
    try:
        for _ in range(2):  # an init container may run again
            subprocess.run(["nft", "-f", "-"], input=rules, text=True, check=True)

        assert not reaches("agent", outside)
        assert reaches("agent", inside) and reaches("eclusa", outside)
    finally:
        subprocess.run(["nft", "delete", "table", "inet", "eclusa"])
