"""Root's commands where the service is installed: the real paths, in overlays that only we see."""
import contextlib
import json
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.namespace import mounted
from harness.program import ECLUSA, Server
from harness.run import needs
from harness.sandbox import Guest
from harness.source import sent
from harness.tmux import Tmux

pytestmark = [
    pytest.mark.isolated,
    pytest.mark.skipif(os.stat("/etc").st_uid != 0 or os.geteuid() != 0,
                       reason="changing users takes real root"),
]

PACKAGING = Path(__file__).parents[2] / "packaging"
HOME, ETC = Path("/var/lib/eclusa"), Path("/etc/eclusa")
NOBODY = 65534
COPY = "/var/eclusa"  # a copy of the program that other users can reach


@pytest.fixture
def installed(tmp_path):
    layers = tmp_path / "layers"
    layers.mkdir()
    with contextlib.ExitStack() as mounts:
        def mount(kind, options, place):
            mounts.enter_context(mounted(place, "-t", kind, "-o", options, kind))

        mount("tmpfs", "mode=755", layers)
        for place in "/etc", "/var":
            upper, work = layers / f"upper-{place[1:]}", layers / f"work-{place[1:]}"
            upper.mkdir(), work.mkdir()
            mount("overlay", f"lowerdir={place},upperdir={upper},workdir={work}", place)
        for own in HOME, ETC:
            shutil.rmtree(own, ignore_errors=True)
        shutil.copytree(PACKAGING, layers / "defaults")
        subprocess.run([shutil.copy(PACKAGING / "set-up-service", layers)], check=True)
        yield


@pytest.fixture
def sudo(installed, eclusa, dns, authority):
    """The program as `sudo` runs it for the user nobody, in a folder that only root can enter."""
    del eclusa.environment["ECLUSA_HOME"], eclusa.environment["ECLUSA_KEY_FILE"]
    eclusa.environment["SUDO_UID"] = str(NOBODY)
    eclusa.home = HOME
    eclusa.folder.chmod(0o700)
    (ETC / "origins.pem").write_text(authority.path.read_text())
    with open(ETC / "serve.yaml", "a") as config:
        config.write(f"listen: 127.0.0.1:0\nworkers: 1\nresolver: {dns.endpoint}\n"
                     "upstream-ca: origins.pem\n")
    yield eclusa
    for server in eclusa.servers:
        server.stop()
    assert not (eclusa.folder / ".local").exists() and not (eclusa.folder / ".config").exists()
    assert {path.owner() for path in HOME.rglob("*") if not path.is_symlink()} <= {"eclusa"}


@pytest.fixture
def proxy(sudo, origin):
    sudo.set_secret("acme", "first-key", "--host", "api.test")
    (ETC / "policy.yaml").write_text(json.dumps({"allow": [origin.rule(secret="acme")]}))
    return Server(sudo, [])


def configure(line):
    with open(ETC / "serve.yaml", "a") as config:
        config.write(line + "\n")


def run_as(uid, *arguments, home="/nonexistent"):
    shutil.copy(ECLUSA, COPY)
    return subprocess.run([COPY, *map(str, arguments)], input="a-key", capture_output=True,
                          text=True, cwd="/", env={"HOME": str(home)}, user=uid, group=uid,
                          extra_groups=[])


def test_roots_rotation_reaches_the_service_whatever_variables_come_along(sudo, proxy, origin):
    other = sudo.folder / "other"
    variables = {name: str(other) for name in ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME",
                                               "ECLUSA_KEY_FILE", "ECLUSA_POLICY"]}

    said = sudo.run("secret", "set", "acme", input="second-key",
                    env={**sudo.environment, **variables}).stderr

    assert sent(proxy, origin) == "second-key"
    assert str(HOME) in said and f"instance {proxy.process.pid} took it" in said
    assert not other.exists()


@pytest.mark.parametrize("option, name", [("--file", "/var/tmp/key"), ("--file", ETC / "link"),
                                          ("--command", "/var/tmp/key")])
def test_a_source_that_the_unit_hides_is_refused(sudo, option, name):
    for path in Path("/var/tmp/key"), ETC / "key":
        path.write_text("#!/bin/echo")
        path.chmod(0o755)
    (ETC / "link").symlink_to("/var/tmp/key")
    command = ["secret", "set", "acme", "--host", "api.test", option]

    assert "cannot see /var/tmp" in sudo.run(*command, name, status=2).stderr
    assert sudo.json("secret", "ls") == []
    sudo.run(*command, ETC / "key")


def test_the_log_names_who_ran_sudo(sudo, proxy):
    sudo.run("reload")

    assert sudo.record(action="secret_set")["actor"] == "nobody"
    assert sudo.record(action="reload")["actor"] == "nobody"


def test_roots_top_answers_in_the_name_of_who_ran_sudo_and_leaves_the_policy_to_root(
        sudo, proxy, origin):
    needs("tmux", "bash")
    (ETC / "policy.yaml").write_text(json.dumps({"ask": [origin.rule()]}))
    sudo.run("reload")
    proxy.get("https://new.test/")
    with contextlib.closing(Tmux(sudo.folder, sudo.environment)) as top:
        top.start()
        top.line("403", "new.test")
        top.press("a", "a")
        top.line("eclusa policy allow new.test")
        top.press("Escape")
        top.lacks("policy allow")

        with Guest.of(proxy, "default").begin(origin) as wire:
            top.line("s left")
            top.press("d", "d")
            top.line("y deny")
            top.press("y")
            assert wire.read_message().status == 403

    assert sudo.record(action="approval_deny")["actor"] == "nobody"


def test_roots_log_is_the_one_that_the_service_is_told_to_write(sudo, proxy, origin):
    proxy.stop()
    configure("audit: ../../var/lib/eclusa/other.jsonl")
    proxy = Server(sudo, [])
    sent(proxy, origin)
    sudo.set_secret("acme", "second-key")
    proxy.stop()

    records = [json.loads(line) for line in sudo.run("log", "--json").stdout.splitlines()]
    assert "api.test" in [record.get("host") for record in records]
    assert "nobody" in [record.get("actor") for record in records]
    assert sudo.json("log", "verify")["verified"] == len(records)
    assert sudo.json("secret", "ls")[0]["last_used"]


def test_a_service_that_logs_to_the_journal_has_no_other_log_verified_in_its_place(sudo):
    sudo.set_secret("acme", "first-key", "--host", "api.test")
    configure('audit: "-"')

    for command in ["log"], ["log", "verify"]:
        assert "journalctl" in sudo.run(*command, status=2).stderr
        sudo.run(*command, "--file", HOME / "audit.jsonl")


def test_roots_edit_is_chained_and_its_policy_is_kept(sudo, proxy):
    sudo.run("policy", "allow", "new.test")
    proxy.stop()

    record = sudo.record(action="policy_allow")
    assert record["actor"] == "nobody" and "keyless" not in record
    assert sudo.json("log", "verify")["verified"] == len(sudo.audit())
    assert "new.test" in sudo.run("log", "policy", record["policy"]).stdout


def test_roots_serve_is_the_services_user_for_good(proxy):
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    user = pwd.getpwnam("eclusa")

    for line in ["Uid:" + f"\t{user.pw_uid}" * 4, "Gid:" + f"\t{user.pw_gid}" * 4,
                 f"Groups:\t{user.pw_gid} ", "CapPrm:\t" + "0" * 16]:
        assert line in status.split("\n")


def test_the_service_cannot_be_given_another_user(sudo):
    assert "service's user is eclusa" in sudo.run("serve", "--user", "nobody", status=2).stderr


def test_a_change_made_while_it_is_stopped_is_there_when_it_starts(sudo, proxy, origin):
    proxy.stop()

    assert "no instance is running" in sudo.set_secret("acme", "second-key").stderr
    assert "systemctl start eclusa" in sudo.run("status", status=1).stderr
    assert sent(Server(sudo, []), origin) == "second-key"


def test_an_edit_changes_the_services_policy_which_stays_roots(sudo, proxy, origin):
    sudo.run("policy", "deny", "api.test", env={**sudo.environment, "ECLUSA_POLICY": "mine.yaml"})

    assert proxy.get(origin.url).status == 403
    assert sudo.json("policy", "check", origin.url, status=1)["reason"] == "denied_by_rule"
    assert (ETC / "policy.yaml").owner() == "root"


def test_a_host_is_not_taken_for_a_file_in_a_folder_that_anyone_can_write(sudo):
    sudo.folder.chmod(0o777)

    sudo.run("policy", "allow", "a.test")

    assert "a.test" in (ETC / "policy.yaml").read_text()


def test_an_edit_that_misses_the_running_policy_fails(sudo, proxy):
    (ETC / "next.yaml").write_text("allow: []")
    (ETC / "serve.yaml").write_text("policy: next.yaml")

    assert "no running instance took" in sudo.run("policy", "deny", "a.test", status=2).stderr


def test_with_no_policy_configured_an_edit_goes_to_the_services_home(sudo):
    (ETC / "serve.yaml").write_text("workers: 1")

    sudo.run("policy", "allow", "a.test")

    assert "a.test" in (HOME / "policy.yaml").read_text()


def test_files_that_only_root_can_read_can_be_imported_and_checked(sudo, proxy):
    sudo.write_policy({"allow": ["a.test"]})
    (sudo.folder / ".env").write_text("OPENAI_API_KEY=sk-" + "a1" * 24)
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=company", "-days", "400",
                    "-addext", "keyUsage=critical,keyCertSign", "-keyout", "key", "-out", "ca"],
                   cwd=sudo.folder, check=True, capture_output=True)

    sudo.run("secret", "import", ".env")
    sudo.run("ca", "import", "ca", "key", "--now")
    sudo.run("policy", "check", "--policy", sudo.policy_file, "https://a.test/")

    assert "openai" in sudo.run("secret", "ls").stdout
    assert sudo.run("ca", "cert").stdout == (sudo.folder / "ca").read_text()


@pytest.mark.parametrize("name, command", [
    ("audit.jsonl", ["sandbox", "create", "a"]),
    ("audit.jsonl", ["policy", "allow", "a.test"]),
    ("audit.jsonl", ["secret", "import", HOME / "audit.jsonl"]),
    ("mine.yaml", ["policy", "allow", "a.test", "--policy", HOME / "mine.yaml"]),
    ("mine.yaml", ["policy", "ls", "--policy", ETC / "link.yaml"]),
])
def test_root_follows_no_link_that_the_services_user_could_have_made(sudo, name, command):
    roots = ETC / "private.yaml"
    roots.write_text("allow: [private.test]\n")
    roots.chmod(0o600)
    (HOME / name).symlink_to(roots)
    (ETC / "link.yaml").symlink_to(HOME / name)

    result = sudo.run(*command, status=2)

    assert roots.read_text() == "allow: [private.test]\n"
    assert "Permission denied" in result.stderr and "private.test" not in result.stdout


def test_roots_prompt_follows_no_link_that_the_services_user_could_have_made(sudo):
    needs("tmux", "bash")
    roots = sudo.folder / "another.sock"
    roots.touch()
    (HOME / "instances").symlink_to(sudo.folder)

    with contextlib.closing(Tmux(sudo.folder, sudo.environment)) as terminal:
        terminal.start("secret", "rekey", "--passphrase")
        terminal.line("New passphrase")

    assert roots.exists()


@pytest.mark.parametrize("name", [".", "serve.yaml", "master.key"])
@pytest.mark.parametrize("spoil", [["chown", "eclusa"], ["chmod", "o+w"]], ids=" ".join)
def test_root_trusts_no_configuration_that_the_services_user_can_change(sudo, name, spoil):
    subprocess.run([*spoil, ETC / name], check=True)

    for command in ["secret", "ls"], ["secret", "rekey"], ["serve"]:
        assert "chown" in sudo.run(*command, status=2).stderr


def test_a_rekey_changes_roots_file_and_the_service_starts_with_it(sudo, proxy, origin):
    old = (ETC / "master.key").read_text()

    sudo.run("secret", "rekey")
    sudo.run("secret", "rekey", "--finish")
    proxy.stop()

    assert sent(Server(sudo, []), origin) == "first-key"
    assert (ETC / "master.key").owner() == "root"
    (ETC / "master.key").write_text(old)
    assert "wrong key" in sudo.run("secret", "ls", status=2).stderr


def test_root_finds_a_credential_where_systemd_does(sudo, proxy, origin):
    Path("/etc/credstore").mkdir(0o700, exist_ok=True)
    Path("/etc/credstore/key-1").write_text("5a" * 32)

    sudo.run("secret", "rekey", "--credential", "key-1")
    sudo.set_secret("acme", "second-key")

    assert sent(proxy, origin) == "second-key"


def test_a_lost_key_is_never_replaced_and_status_does_without(sudo, proxy):
    (ETC / "master.key").unlink()

    subprocess.run([sudo.folder / "layers/set-up-service"], check=True)

    assert "is missing" in sudo.run("secret", "set", "acme", input="x", status=2).stderr
    assert proxy.status()["state"] == "serving"
    assert not (ETC / "master.key").exists()


@pytest.mark.parametrize("config, words",
                         [("home: /srv/other", "are fixed"), ("a: [", "serve.yaml")])
def test_a_configuration_that_leaves_the_home_in_doubt_fails(sudo, config, words):
    (ETC / "serve.yaml").write_text(config)

    assert words in sudo.run("secret", "ls", status=2).stderr


@pytest.mark.parametrize("command, status, words", [
    (["run", "--", "true"], 125, "without sudo"),
    (["secret", "ls", "--key-file", "other.key"], 2, "leave out --key-file"),
    (["secret", "rekey", "--new-key-file", "other.key"], 2, "leave out --new-key-file"),
])
def test_what_cannot_be_done_to_the_service_is_refused(sudo, command, status, words):
    assert words in sudo.run(*command, status=status).stderr


def test_only_the_option_chooses_another_home_through_sudo(sudo, proxy, origin):
    other = ["--home", sudo.folder / "other", "--key-file", sudo.folder / "other.key"]
    inherited = {**sudo.environment, "ECLUSA_HOME": str(other[1])}

    refused = sudo.run("secret", "set", "acme", input="x", env=inherited, status=2)
    assert "came through sudo" in refused.stderr and not other[1].exists()
    sudo.set_secret("acme", "other-key", "--host", "api.test", *other)
    assert sent(proxy, origin) == "first-key"

    del inherited["SUDO_UID"]
    assert "not the system's service" in sudo.run("secret", "ls", *other[2:], env=inherited).stderr
    sudo.set_secret("acme", "second-key", "--home", f"{HOME}/.")
    assert sent(proxy, origin) == "second-key"


def test_roots_run_in_another_home_cannot_read_the_services_key(sudo):
    project = sudo.folder / "project"
    project.mkdir()
    other = ["--home", sudo.folder / "other", "--key-file", sudo.folder / "keys/other.key"]

    seen = subprocess.run([ECLUSA, "run", *other, "--", "cat", ETC / "policy.yaml",
                           ETC / "master.key"], cwd=project, env=sudo.environment,
                          capture_output=True, text=True)

    assert seen.stdout == (ETC / "policy.yaml").read_text(), seen.stderr


def test_an_ordinary_user_has_a_home_of_their_own_and_is_told_so(sudo, proxy, origin):
    own = Path("/var/own")
    own.mkdir()
    os.chown(own, NOBODY, NOBODY)

    stored = run_as(NOBODY, "secret", "set", "acme", "--host", "api.test", home=own)
    refused = run_as(NOBODY, "secret", "ls", "--home", HOME, home=own)

    assert stored.returncode == 0
    assert "not the system's service; for that, use sudo" in stored.stderr
    assert (own / ".local/state/eclusa/secrets.store").exists()
    assert refused.returncode == 2 and "with sudo" in refused.stderr
    assert sent(proxy, origin) == "first-key"


def test_the_services_user_gets_no_second_home(sudo):
    uid = pwd.getpwnam("eclusa").pw_uid

    for command in ["secret", "set", "openai"], ["serve", "--home", HOME / "second"]:
        result = run_as(uid, *command, home=HOME)
        assert result.returncode == 2 and "has no home but" in result.stderr
