"""What scripts/check-install has built, installed as the manual says, under a real systemd."""
import json
import ssl
from types import SimpleNamespace

import pytest

from harness.manager import Traffic
from harness.program import Eclusa, Server
from harness.sandbox import Guest
from harness.wait import wait_for

FROM_SOURCE = """make -s -C /srv/builds/{} install >/dev/null
    /usr/local/share/eclusa/set-up-service
    systemctl enable --now eclusa.socket eclusa.service"""
WAYS = {"package": "dpkg -i /srv/builds/eclusa_*.deb",
        "tarball": FROM_SOURCE.format("tarball"), "clone": FROM_SOURCE.format("clone")}


@pytest.fixture
def install(machine, authority, dns, origin):
    def by(way):
        machine.sh(WAYS[way])
        machine.sh("rm -r /srv/builds/clone /srv/builds/tarball; systemctl is-active eclusa")
        machine.sh("cat >/etc/eclusa/origins.pem", input=authority.path.read_text())
        machine.sh("cat >>/etc/eclusa/serve.yaml; systemctl restart eclusa",
                   input=f"resolver: {dns.endpoint}\nupstream-ca: origins.pem\n")
        machine.as_user("sudo eclusa secret set acme --host api.test", input="first-key")
        machine.as_user(f"sudo eclusa policy allow {origin.authority} --method GET --secret acme "
                        "--address 127.0.0.1")
    return by


@pytest.fixture
def mechanisms(tmp_path_factory):
    """What workers confine themselves with outside any unit."""
    plain = Server(Eclusa(tmp_path_factory.mktemp("plain")), ["--listen", "127.0.0.1:0"])
    confinement = plain.status()["confinement"]
    plain.stop()
    return {key: confinement[key] for key in ("seccomp", "landlock")}


def key_sent(machine, origin):
    said = machine.as_user(f'eval "$(sudo eclusa env)"; curl -sS --fail {origin.url}/')
    assert said.stdout == "ok"
    return origin.requests[-1].get("Authorization").removeprefix("Bearer ")


@pytest.mark.parametrize("way", WAYS)
def test_it_installs_and_does_its_main_job(machine, install, origin, way):
    install(way)

    assert key_sent(machine, origin) == "first-key"
    machine.as_user("sudo -E XDG_STATE_HOME=$HOME/state eclusa secret set acme", input="second-key")
    assert key_sent(machine, origin) == "second-key"
    refused = machine.as_user(f'eval "$(sudo eclusa env)"; curl -sS -X DELETE {origin.url}/')
    assert json.loads(refused.stdout)["error"] == "method_not_allowed"
    assert machine.sh("find /var/lib/eclusa ! -user eclusa; find /home -user root ! -path /home "
                      "-path '/home/operator1*'").stdout == ""
    machine.as_user("cat /var/lib/eclusa/secrets.store || cat /etc/eclusa/master.key", status=1)
    assert machine.as_user("mkdir project; cd project; eclusa run -- echo in").stdout == "in\n"


def test_the_unit_is_sound_and_a_reload_tells_of_a_bad_policy(machine, install, origin, mechanisms):
    install("package")

    assert machine.sh("systemd-analyze verify --man=no eclusa.service eclusa.socket").stderr == ""
    machine.sh("systemd-analyze security --offline=yes --threshold=20 eclusa.service")
    status, = json.loads(machine.sh("eclusa status --json").stdout)["instances"]
    assert mechanisms.items() <= status["confinement"].items()
    machine.sh("systemctl reload eclusa")
    machine.sh("echo 'alow: []' >>/etc/eclusa/policy.yaml; systemctl reload eclusa", status=1)
    assert machine.sh("systemctl is-active eclusa").stdout == "active\n"
    assert key_sent(machine, origin) == "first-key"


def test_a_watched_policy_a_declared_sandbox_and_a_log_elsewhere_work(machine, install, origin):
    install("package")
    machine.sh("install -D /dev/stdin /etc/systemd/system/eclusa.service.d/log.conf -m 644",
               input="[Service]\nLogsDirectory=eclusa\n")
    machine.sh("cat >>/etc/eclusa/serve.yaml; systemctl daemon-reload; systemctl restart eclusa",
               input="watch: true\naudit: /var/log/eclusa/audit.jsonl\n"
                     "sandboxes: [{name: builder, listen: '127.0.0.1:4002'}]\n")

    def answer():
        return machine.as_user(f'eval "$(sudo eclusa env builder)"; curl -sS {origin.url}/ '
                               "-o /dev/null -w '%{http_code}'", status=None).stdout

    assert answer() == "200"
    machine.sh("echo 'deny: [api.test]' >/etc/eclusa/policy.yaml")
    wait_for(lambda: answer() != "200", "the new policy")
    machine.sh("systemctl restart eclusa")
    assert "builder" in machine.as_user("sudo eclusa log --denied").stdout
    machine.as_user("sudo eclusa log verify")


def test_an_upgrade_under_traffic_refuses_no_connection(machine, install, origin):
    install("package")
    trust = ssl.create_default_context(cadata=machine.sh("eclusa ca cert").stdout)
    proxy = SimpleNamespace(trust=trust, listeners=["127.0.0.1:3128"])
    proxy.start_tls = lambda *arguments: Server.start_tls(proxy, *arguments)
    guests = []
    for name, options in [("shared", ""), ("own", "--listen 127.0.0.1:4001"),
                          ("local", "--listen unix:/run/eclusa/local.sock")]:
        made = json.loads(machine.sh(f"eclusa sandbox create {name} {options} --json").stdout)
        listener = made.get("listen", "").replace("unix:", f"unix:/proc/{machine.init}/root")
        guests.append(Guest(proxy, name, made["password"], listener))
    before = machine.sh("systemctl show -P MainPID eclusa").stdout

    with Traffic(guests, origin) as traffic:
        traffic.await_more()
        machine.sh(WAYS["package"])
        traffic.await_more()

    assert traffic.failures == []
    assert machine.sh("systemctl show -P MainPID eclusa").stdout not in (before, "0\n")


def test_the_key_can_be_an_encrypted_credential(machine, install, origin):
    install("package")

    machine.sh("""mkdir -p /etc/credstore.encrypted /etc/systemd/system/eclusa.service.d
        openssl rand -hex 32 | systemd-creds encrypt --with-key=host --name=key-1 - \
            /etc/credstore.encrypted/key-1
        printf '[Service]\nLoadCredentialEncrypted=key-1:/etc/credstore.encrypted/key-1\n' \
            >/etc/systemd/system/eclusa.service.d/key.conf
        systemctl daemon-reload
        eclusa secret rekey --credential key-1
        systemctl stop eclusa""")
    machine.as_user("sudo eclusa secret set acme", input="second-key")

    assert machine.sh("head -n 1 /etc/eclusa/master.key").stdout == "credential: key-1\n"
    assert key_sent(machine, origin) == "second-key"  # the socket starts it


def test_a_purge_loses_no_secret(machine, install):
    install("package")

    machine.sh("dpkg --purge eclusa; ! systemctl is-active eclusa.socket eclusa.service")
    machine.sh(WAYS["package"])

    assert "acme" in machine.sh("eclusa secret ls").stdout
