"""What all commands have in common: help, exit statuses, errors and default places."""
import contextlib
import os
import pty
import re
import select
import socket
import subprocess

import pytest

from harness.commands import helps
from harness.program import Server
from harness.wait import PATIENCE

HOST = ("--host", "api.test")


def test_every_command_has_help_with_an_example_and_makes_no_file(eclusa):
    found = {words: text for words, text, _, _ in helps(eclusa)}

    assert {("serve",), ("secret", "rm"), ("policy", "check"), ("ca", "bundle")} <= set(found)
    for command, text in found.items():
        name = " ".join(["eclusa", *command])
        assert f"Usage: {name}" in text
        assert name in text.split("\nExample:\n")[1]
    assert not list(eclusa.folder.iterdir())


@pytest.mark.parametrize("words", [("secret", "set", "-h"), ("help", "secret", "set"),
                                   ("secret", "set", "acme", "--help")], ids=" ".join)
def test_help_can_be_asked_for_in_the_usual_ways(eclusa, words):
    assert eclusa.run(*words).stdout == eclusa.run("secret", "set", "--help").stdout


def test_version_is_one_line(eclusa):
    assert re.fullmatch(r"eclusa \d+\.\d+\S*\n", eclusa.run("--version").stdout)


@pytest.mark.parametrize("words, hint", [
    ("", "command is missing"),
    ("secret", "eclusa secret --help"),
    ("stauts", 'did you mean "status"'),
    ("secret frobnicate", "frobnicate"),
    ("secret set", "NAME"),
    ("status extra", "too many"),
    ("status -x", "-x"),
    ("status --json=yes", "takes no value"),
    ("serve --polcy x", "did you mean --policy"),
    ("serve --pol x", "--pol"),
    ("serve --policy", "needs a value"),
    ("serve --policy a --policy b", "one value"),
    ("env --policy x", "unknown option --policy"),
    ("policy rm a.test --from alow", "include, allow, ask or deny"),
    ("policy check", "URL"),
    ("policy check ftp://api.test/", "https://"),
    ("policy check --policy missing.yaml https://api.test/", "missing.yaml"),
    ("policy check --profile nobody https://api.test/", "nobody"),
])
def test_wrong_usage_exits_with_2_and_says_what_is_wrong(eclusa, words, hint):
    result = eclusa.run(*words.split(), status=2)

    assert hint in result.stderr and not result.stdout
    assert not list(eclusa.folder.iterdir())


def test_an_unknown_options_value_is_not_repeated(eclusa):
    assert "CANARY" not in eclusa.run("secret", "set", "a", "--value=CANARY", status=2).stderr


@pytest.mark.parametrize("host, status, decision", [
    ("yes.test", 0, "allow"), ("maybe.test", 1, "ask"), ("no.test", 1, "deny"),
])
def test_policy_check_answers_with_its_status_and_opens_no_store(eclusa, host, status, decision):
    eclusa.write_policy({"allow": "yes.test", "ask": "maybe.test"})
    command = ("policy", "check", "--policy", eclusa.policy_file, f"https://{host}/")

    text, answer = eclusa.run(*command, status=status), eclusa.json(*command, status=status)

    assert decision in text.stdout and "\x1b" not in text.stdout and not text.stderr
    assert answer["decision"] == decision and {"reason", "rule", "secret"} <= set(answer)
    assert list(eclusa.folder.iterdir()) == [eclusa.policy_file]


@pytest.mark.parametrize("command", ["status", "reload"])
def test_with_nothing_running_the_answer_is_a_plain_no(eclusa, command):
    assert "no instance" in eclusa.run(command, status=1).stderr
    assert eclusa.json(command, status=1)["instances"] == []


@pytest.mark.parametrize("variables, coloured", [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_told_otherwise(eclusa, variables, coloured):
    screen, terminal = pty.openpty()

    eclusa.start("policy", "check", "https://api.test/", stdout=terminal,
                 env={**eclusa.environment, "TERM": "xterm", **variables}).wait(PATIENCE)

    assert (b"\x1b[" in os.read(screen, 4096)) == coloured
    os.close(screen)
    os.close(terminal)


def test_output_that_cannot_be_written_is_a_failure(eclusa):
    with open("/dev/full", "w") as full:
        process = eclusa.start("ca", "cert", stdout=full, stderr=subprocess.PIPE, text=True)

    assert "cannot write" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 2


@pytest.mark.parametrize("variables, options, home, key", [
    ({}, (), ".local/state/eclusa", ".config/eclusa/master.key"),
    ({"XDG_STATE_HOME": "{}/s", "XDG_CONFIG_HOME": "{}/c"}, (), "s/eclusa", "c/eclusa/master.key"),
    ({"XDG_STATE_HOME": "relative", "XDG_CONFIG_HOME": "", "ECLUSA_HOME": ""}, (),
     ".local/state/eclusa", ".config/eclusa/master.key"),
    ({"XDG_STATE_HOME": "{}/s", "ECLUSA_HOME": "h", "ECLUSA_KEY_FILE": "k"}, (), "h", "k"),
    ({"ECLUSA_HOME": "h", "ECLUSA_KEY_FILE": "k"}, ("--home", "a/b/", "--key-file=c"), "a/b", "c"),
])
def test_the_home_and_the_key_go_to_their_places(eclusa, variables, options, home, key):
    del eclusa.environment["ECLUSA_HOME"], eclusa.environment["ECLUSA_KEY_FILE"]
    eclusa.environment.update(
        {name: value.format(eclusa.folder) for name, value in variables.items()})

    eclusa.set_secret("acme", "real-key", *HOST, *options)

    made = {path for path in eclusa.folder.rglob("*") if path.is_file()}
    assert eclusa.folder / home / "secrets.store" in made
    assert {path for path in made if path.parent != eclusa.folder / home} == {eclusa.folder / key}


def test_the_policy_is_the_option_the_variable_the_homes_or_balanced(eclusa):
    def allows(host, *options):
        return not eclusa.run("policy", "check", *options, host, status=None).returncode

    for name in ("policy", "egress", "variable", "option"):
        (eclusa.folder / f"{name}.yaml").write_text(f"allow: {name}.test")
    assert allows("github.com") and not allows("policy.test") and not allows("egress.test")

    eclusa.home.mkdir()
    (eclusa.home / "policy.yaml").write_text("allow: home.test")
    assert allows("home.test") and not allows("github.com")

    eclusa.environment["ECLUSA_POLICY"] = "variable.yaml"
    assert allows("variable.test") and not allows("home.test")
    assert allows("option.test", "--policy", "option.yaml")


@contextlib.contextmanager
def beside_a_mute_instance(eclusa, name, *arguments, **options):
    """Starts a command, and hangs up on its first question to an instance with this socket."""
    eclusa.run("ca", "cert")
    (eclusa.home / "instances").mkdir(exist_ok=True)
    with socket.socket(socket.AF_UNIX) as mute:
        with contextlib.chdir(eclusa.home / "instances"):  # the whole path may be too long
            mute.bind(name)
        mute.listen()
        mute.settimeout(PATIENCE)
        with eclusa.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          **options) as process:
            try:
                mute.accept()[0].close()
                yield process
            finally:
                process.kill()


@pytest.mark.parametrize("name, words", [("run-7-0.sock", b"run 7 does not answer"),
                                         ("7-0.sock", b"Value for anthropic (hidden)")])
def test_a_prompt_is_refused_while_a_run_has_not_said_which_terminal_it_has(eclusa, name, words):
    keyboard, terminal = pty.openpty()

    with beside_a_mute_instance(eclusa, name, "secret", "set", "anthropic",
                                stdin=terminal) as process:
        assert select.select([process.stderr], [], [], PATIENCE)[0]
        assert words in process.stderr.read1()

    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("command", ["sandbox ls", "env", "firewall br0"])
def test_an_instance_that_does_not_answer_is_not_left_out_in_silence(eclusa, command):
    with beside_a_mute_instance(eclusa, "run-7-0.sock", *command.split()) as process:
        printed, said = process.communicate(timeout=PATIENCE)

    assert b"instance 7 is left out: " in said
    assert printed and process.returncode == 0


@pytest.mark.parametrize("policy, log", [("env=prod.yaml", "day=1.jsonl"), ("unix:a.yaml", "open")])
def test_a_config_files_path_is_beside_it_whatever_else_it_looks_like(eclusa, policy, log):
    folder = eclusa.folder / "etc"
    folder.mkdir()
    (folder / policy).write_text("allow: a.test")
    (folder / "serve.yaml").write_text(f"policy: '{policy}'\naudit: {log}\nlisten: 127.0.0.1:0")

    proxy = Server(eclusa, ["--config", "etc/serve.yaml", "--workers", "1"])

    assert proxy.status()["policy"]["source"] == str(folder / policy)
    assert (folder / log).exists()
