"""The ways of keeping the master key, and changing it."""
import base64
import hashlib
import itertools
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from harness.processes import has_ended
from harness.program import ECLUSA
from harness.run import host_fixture, needs  # noqa: F401
from harness.sandbox import Admin
from harness.wait import PATIENCE, wait_for

VALUE = "real-key-77e0b1d4"
HOST = ("--host", "api.test")
PHRASE = "seven tired herons"
KEY, OTHER_KEY = "c0ffee15" * 8, "5eed1e55" * 8
KEYS_HEADER = b"eclusa-M\0\0\0\1"


def unseal(data, key):
    return AESGCM(key).decrypt(data[12:24], data[24:], data[:12])


def stretch(cost, salt):
    return hashlib.scrypt(PHRASE.encode(), salt=salt, n=1 << cost, r=8, p=1, dklen=32,
                          maxmem=1 << 28)


def wrap(eclusa):
    """Wraps the plain key from the format alone, at a cost that keeps the tests quick."""
    salt, nonce = os.urandom(16), os.urandom(12)
    key = bytes.fromhex(eclusa.key_file.read_text())
    sealed = KEYS_HEADER + nonce + AESGCM(stretch(4, salt)).encrypt(nonce, key, KEYS_HEADER)
    eclusa.key_file.write_text(
        f"scrypt: 4 {salt.hex()}\nkeys: {base64.b64encode(sealed).decode()}\n")


def write(path, text, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


def script(eclusa, body):
    return write(eclusa.folder / "bin" / "get key", f"#!/bin/sh\n{body}\n", 0o700)


def rekey(eclusa, *options, **more):
    return eclusa.run("secret", "rekey", *options, **more)


def names(eclusa, *options, **more):
    return [each["name"] for each in eclusa.json("secret", "ls", *options, **more)]


def refusal(eclusa, *options, **more):
    return eclusa.run("secret", "ls", *options, status=2, **more).stderr


def key_files(eclusa):
    return eclusa.key_file.read_bytes(), (eclusa.home / "home.key").read_bytes()


def everything(eclusa):
    return b"".join(path.read_bytes() for folder in (eclusa.home, eclusa.key_file.parent)
                    for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def used(eclusa):
    eclusa.set_secret("acme", VALUE, *HOST)
    return eclusa


@pytest.fixture
def phrase_file(eclusa):
    return write(eclusa.folder / "phrase", PHRASE + "\n")


def test_a_passphrase_wraps_a_new_key_as_the_manual_says(used, phrase_file):
    old = used.key_file.read_text().strip()

    said = rekey(used, "--new-passphrase-file", phrase_file).stderr

    salt, sealed = re.fullmatch(r"scrypt: 17 (\w+)\nkeys: (\S+)\n",
                                used.key_file.read_text()).groups()
    keys = unseal(base64.b64decode(sealed), stretch(17, bytes.fromhex(salt)))
    assert keys[32:].hex() == old and unseal(key_files(used)[1], keys[:32])
    for text in PHRASE, old, keys[:32].hex():
        assert text not in said and text.encode() not in everything(used)
    assert names(used, "--passphrase-file", phrase_file) == ["acme"]


def test_a_passphrase_comes_from_a_file_a_variable_or_a_descriptor(used, phrase_file):
    wrap(used)

    assert names(used, "--passphrase-file", write(used.folder / "a", PHRASE + "\r\nx")) == ["acme"]
    assert names(used, env={**used.environment, "ECLUSA_PASSPHRASE_FILE": phrase_file}) == ["acme"]
    used.set_secret("next", f"{PHRASE}\n{VALUE}", *HOST, "--passphrase-fd", 0)
    with open(phrase_file) as file:
        assert names(used, "--passphrase-fd", file.fileno(),
                     pass_fds=[file.fileno()]) == ["acme", "next"]


def test_a_wrong_or_missing_passphrase_is_explained_and_never_repeated(used):
    wrap(used)
    before = key_files(used)

    for options, typed, words in [
        ((), PHRASE, "no terminal"), (("--passphrase-fd", 0), PHRASE + "!", "is wrong"),
        (("--passphrase-fd", 0), "\n", "one line"), (("--passphrase-fd", 9), "", "descriptor"),
        (("--passphrase-file", "/dev/zero"), "", "one line"),
        (("--passphrase-file", PHRASE), "", "cannot open"),
        (("--passphrase-fd", PHRASE), "", "descriptor"),
    ]:
        said = rekey(used, "--plain", *options, input=typed, status=2,
                     start_new_session=True).stderr
        assert words in said and PHRASE not in said
    assert key_files(used) == before


def test_a_damaged_key_file_is_named(used, phrase_file):
    wrap(used)
    text = used.key_file.read_text()

    for damaged in (text.split("\n")[0], text[:-9], text + "more\n", text.replace(": 4", ": 40"),
                    text.replace(": 4", ": 5"), text.replace("keys", "kegs")):
        used.key_file.write_text(damaged)
        assert re.search(f"{used.key_file}.* damaged",
                         refusal(used, "--passphrase-file", phrase_file))


def test_a_command_gives_the_key_once_for_a_server_and_its_clerk(used, origin, serve):
    calls = used.folder / "calls"
    program = script(used, f'echo "$PWD $# $1" >>{calls}; echo {KEY}; echo {KEY} >&2')
    rekey(used, "--command", """'get key' "it's \\$HOME" ''""",
          env={**used.environment, "PATH": program.parent})
    calls.unlink()

    proxy = serve([origin.rule(secret="acme")])
    Admin(proxy).create("task")

    assert proxy.get(origin.url).status == 200
    assert calls.read_text() == "/ 2 it's $HOME\n" * 2  # the server's, and that of `env`
    assert KEY not in proxy.log and KEY.encode() not in everything(used)


@pytest.mark.parametrize("body, words", [
    (f"echo {KEY}; echo {KEY} >&2; exit 3", "exited with 3"), (f"echo {KEY}0", "64 hexadecimal"),
    ("yes", "far more"), ("openssl rand -hex 32", "two different"),
    ('cat "$ECLUSA_KEY_FILE"', "is or was"),
])
def test_a_command_that_gives_no_steady_new_key_changes_nothing(used, body, words):
    before = key_files(used)

    said = rekey(used, "--command", shlex.quote(str(script(used, body))), status=2).stderr

    assert words in said and KEY not in said and key_files(used) == before


def test_a_command_that_hangs_is_ended_with_its_children(used):
    program = script(used, f"sleep 60 & echo $! >{used.folder}/pid; wait")

    said = rekey(used, "--command", f"'{program}'", "--timeout", "500ms", status=2).stderr

    assert "in time" in said
    wait_for(lambda: has_ended(int((used.folder / "pid").read_text())), "the child's end")


def test_a_key_file_that_others_can_write_runs_no_command(used):
    write(used.key_file, f"command: '{script(used, f'touch {used.folder}/ran')}'\n", 0o620)

    assert "another user" in refusal(used) and not (used.folder / "ran").exists()


def test_bad_usage_changes_nothing(used):
    before = key_files(used)

    for options, words in [
        (("--plain", "--passphrase"), "one of"), (("--timeout", "1s"), "goes with"),
        (("--command", "cat key | head"), "no shell"), (("--command", "cat 'key"), "quote"),
        (("--command", "cat\nkeys: x"), "control"), (("--command", "no-such-program"), "PATH"),
        (("--credential", "../key"), "name"), (("--new-key-file", used.key_file), "exists"),
    ]:
        assert words in rekey(used, *options, status=2).stderr
    assert key_files(used) == before


def test_a_new_home_starts_from_a_credential_with_no_plain_key(eclusa, serve):
    credential = write(eclusa.folder / "credentials" / "eclusa.key", KEY + "\n")
    eclusa.environment["CREDENTIALS_DIRECTORY"] = str(credential.parent)

    rekey(eclusa, "--credential", "eclusa.key")

    serve([])
    assert unseal(key_files(eclusa)[1], bytes.fromhex(KEY))
    assert KEY.encode() not in everything(eclusa)
    credential.write_text(OTHER_KEY)
    assert "wrong key" in refusal(eclusa)
    del eclusa.environment["CREDENTIALS_DIRECTORY"]
    assert "systemd-run" in refusal(eclusa)


def test_a_rekey_retires_the_old_key_while_an_instance_carries_on(used, origin, serve):
    proxy = serve([origin.rule(secret="acme")])
    old = shutil.copy(used.key_file, used.folder / "old.key")

    rekey(used)

    assert "wrong key" in refusal(used, "--key-file", old)
    assert used.record(action="secret_rekey")["actor"] and used.json("env") == proxy.variables
    used.set_secret("acme", "second")
    Admin(proxy).create("task")
    assert proxy.get(origin.url).status == 200
    assert origin.requests[-1].get("Authorization") == "Bearer second"


def test_a_rekey_does_not_strand_another_home(used):
    other = ("--home", used.folder / "other")
    used.set_secret("theirs", VALUE, *HOST, *other)
    old = shutil.copy(used.key_file, used.folder / "old.key")

    rekey(used)
    rekey(used, "--command", f"cat {write(used.folder / 'stored', KEY)}")

    assert names(used, *other) == ["theirs"]
    assert "--finish" in used.run("secret", "ls", *other).stderr
    rekey(used, "--finish", *other)
    assert not used.run("secret", "ls", *other).stderr
    assert "wrong key" in refusal(used, *other, "--key-file", old)


def test_a_rekey_follows_a_link_or_writes_another_file(used):
    real = used.key_file.rename(used.folder / "real.key")
    used.key_file.symlink_to(real)
    first = real.read_text()
    rekey(used)
    second = real.read_text()

    rekey(used, "--new-key-file", "new/master.key")

    assert used.key_file.is_symlink() and first != second == real.read_text()
    assert names(used, "--key-file", "new/master.key") == ["acme"]


def test_rekeys_at_once_lose_no_home(eclusa):
    homes = [("--home", eclusa.folder / f"home-{number}") for number in range(4)]
    for home in homes:
        eclusa.set_secret("acme", VALUE, *HOST, *home)

    for process in [eclusa.start("secret", "rekey", *home, stderr=subprocess.PIPE, text=True)
                    for home in homes * 2]:
        said = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == 0 or "try again" in said

    assert all(names(eclusa, *home) == ["acme"] for home in homes)


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
def test_a_kill_or_a_failure_at_every_step_of_a_rekey_loses_nothing(used, fault):
    strace, other = needs("strace"), ("--home", used.folder / "other")
    used.set_secret("theirs", VALUE, *HOST, *other)
    trace, outcomes = used.folder / "trace", set()

    for call in "flock", "/^unlink", "fchmod", "write", "fsync", "/^rename":
        for number in itertools.count(1):
            before = key_files(used)
            result = subprocess.run(
                [strace, "-o", trace, f"--trace={call}", f"--inject={call}:{fault}:when={number}",
                 ECLUSA, "secret", "rekey"], capture_output=True, timeout=PATIENCE,
                env={**used.environment, "ASAN_OPTIONS": "detect_leaks=0"})
            if result.returncode != -signal.SIGKILL and "INJECTED" not in trace.read_text():
                assert result.returncode == 0, result.stderr
                break
            outcomes.add(tuple(then != now for then, now in zip(before, key_files(used))))
            assert names(used) == ["acme"] and names(used, *other) == ["theirs"]

    assert outcomes == {(False, False), (True, False), (True, True)}
    assert not list(used.folder.rglob("*.eclusa-new"))


def test_the_manuals_backup_restores_on_another_machine(eclusa, origin, serve):
    manual = (Path(__file__).parents[2] / "docs/keys.md").read_text()
    back_up, restore = re.findall(r"```sh\n(.*?)```", manual.split("## Backing up")[1], re.S)[:2]
    eclusa.set_secret("acme", VALUE, *HOST)
    eclusa.run("sandbox", "create", "task")
    before = eclusa.run("ca", "cert").stdout, eclusa.json("env", "task")

    def follow(steps):
        subprocess.run(["sh", "-ec", steps], cwd=eclusa.folder, check=True, env={
            **eclusa.environment, "PATH": f"{Path(ECLUSA).parent}:{os.environ['PATH']}"})

    running = serve([])
    follow(back_up)
    running.stop()
    shutil.rmtree(eclusa.home)
    shutil.rmtree(eclusa.key_file.parent)
    follow(restore)

    assert eclusa.run("ca", "cert").stdout == before[0]
    assert eclusa.json("env", "task") == before[1]
    assert serve([origin.rule(secret="acme")]).get(origin.url).status == 200
    assert origin.requests[-1].get("Authorization") == f"Bearer {VALUE}"


def test_a_passphrase_is_typed_unseen_once_and_not_where_a_run_could_read_it(host):
    host.set_secret("acme", VALUE, *HOST)
    wrap(host)
    terminal = host.terminal()
    terminal.enter("stty echo")

    terminal.enter(f"echo {VALUE} | eclusa secret set next --host api.test", "(hidden): ")
    said = terminal.enter(PHRASE)
    assert "stored next" in said and PHRASE not in said

    terminal.enter("eclusa secret rekey", "(hidden): ")
    assert "New passphrase" in terminal.enter(PHRASE, "(hidden): ")
    terminal.enter("one", "(hidden): ")
    assert "differ" in terminal.enter("another")

    sealing = shlex.join(host.sealing("--home", str(host.folder / "fresh")))
    terminal.enter(f"{sealing} sh -c 'echo $((6 * 7))!; read line; echo \"[$line]\"'", "(hidden): ")
    assert PHRASE not in terminal.enter(PHRASE + "\nspare line", "42!").split("42")[0]
    assert "[later]" in terminal.enter("later")

    phrase = host.write("~/phrase", PHRASE)
    terminal.enter(f"{shlex.join(host.sealing('--passphrase-file', phrase))} sleep 60 &")
    wait_for(lambda: host.json("status", status=None)["instances"], "the run")
    assert "shares this terminal" in terminal.enter("eclusa secret ls")
    terminal.enter("kill $!; wait")


def test_a_run_cannot_read_a_passphrase_or_a_credential(host):
    host.set_secret("acme", VALUE, *HOST)
    wrap(host)
    given, named, spare = (host.write(name, PHRASE) for name in ("given", "named", "units/phrase"))
    variables = {"ECLUSA_PASSPHRASE_FILE": str(named), "CREDENTIALS_DIRECTORY": str(spare.parent)}
    look = "cat given named units/* /proc/self/fd/[3-9]* 2>/dev/null; env; echo ran"

    with open(given) as file:
        for options in ("--passphrase-file", given), ("--passphrase-fd", file.fileno()):
            seen = host.sealed(look, *options, env=variables, pass_fds=[file.fileno()]).stdout
            assert "ran" in seen and PHRASE not in seen and "CREDENTIALS" not in seen
        assert "descriptor 0" in host.sealed("cat", "--passphrase-file", given, stdin=file,
                                             input=None, status=125).stderr


def test_a_run_cannot_change_the_key_command_or_read_its_files(host):
    stored = host.write("vault/stored", KEY)
    program = host.write("tools/key", '#!/bin/sh\ncat "${1#--in=}"\n', 0o755)
    host.run("secret", "rekey", "--command", f"tools/key --in={stored}")
    run = host.shell()

    assert run.ask(f"cat {stored}") == ""
    for change in f"echo >>{program}", f"rm {program}", "mv tools moved", f"echo >{stored}":
        assert not run.can(change)
    host.run("secret", "rekey", "--plain")
    assert run.can("true")


def test_a_rekey_is_refused_while_an_instance_does_not_answer(used, monkeypatch):
    before = key_files(used)
    (used.home / "instances").mkdir(exist_ok=True)
    monkeypatch.chdir(used.home / "instances")  # the whole path may be too long

    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind("1-mute.sock")
        mute.listen()
        mute.settimeout(PATIENCE)
        process = used.start("secret", "rekey", stderr=subprocess.PIPE, text=True)
        mute.accept()[0].close()
        said = process.communicate(timeout=PATIENCE)[1]

    assert "does not answer" in said and key_files(used) == before


def test_a_rekey_is_refused_while_a_run_would_see_the_new_file(host):
    host.set_secret("acme", VALUE, *HOST)
    run = host.shell("--read", host.user_home / ".config")

    assert "could read a new key" in rekey(host, status=2).stderr
    run.finish()
    rekey(host)
