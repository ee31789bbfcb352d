"""Under `eclusa run`, a command is a job like any other, and nothing of it outlasts the run."""
import contextlib
import fcntl
import json
import os
import shlex
import signal
import struct
import termios
from pathlib import Path

import pytest

from harness.processes import Family, is_stopped
from harness.run import host_fixture, needs, python  # noqa: F401
from harness.wait import PATIENCE, wait_for

INNER_PROMPT = "inside> "
ECHO = python("import sys\nprint('ready', flush=True)\n"
              "for line in sys.stdin: print('heard', line, end='', flush=True)")
SLEEPER = python("import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_DFL)\n"
                 "print('ready', flush=True)\ntime.sleep(600)")


def reporter(*names):
    """A command that prints the name of each of these signals, and exits with 7 on SIGTERM."""
    return "exec " + python(
        f"import signal\nwanted = [signal.Signals[name] for name in {[*names, 'SIGTERM']}]\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\nprint('ready', flush=True)\n"
        "while (got := signal.sigwait(wanted)) != signal.SIGTERM: print(got.name, flush=True)\n"
        "raise SystemExit(7)")


def typed(host, script, *flags):
    """What a user would type to run the script sealed."""
    return shlex.join([*host.sealing(*flags), "sh", "-c", script])


def start(terminal, line):
    terminal.type(line + "\n")
    terminal.expect("ready\n")


def press(terminal, key):
    """Presses Ctrl and a key, and waits for the prompt."""
    terminal.type(chr(ord(key) - ord("@")))
    return terminal.expect(terminal.PROMPT)


def files_under(folder):
    return set(folder.rglob("*"))


# Exit status


@pytest.mark.parametrize("script, status", [("true", 0), ("exit 1", 1), ("exit 255", 255),
                                            ("kill -TERM $$", 143), ("kill -KILL $$", 137)])
def test_the_exit_status_is_the_commands(host, script, status):
    result = host.sealed(script, status=status)

    assert (result.stdout, result.stderr) == ("", "")


@pytest.mark.parametrize("command, status", [("no-such-program", 127), ("./absent", 127),
                                             ("./text", 126), ("/usr", 126)])
def test_a_command_that_cannot_be_run_is_named(host, command, status):
    host.write("text")

    assert command in host.sealed([command], status=status).stderr


@pytest.mark.parametrize("words, said", [
    ([], "command is missing"), (["--json", "--", "true"], "--explain"),
    (["--policy", "bad.yaml", "--", "true"], "bad.yaml:1"), (["--env", "=", "--", "true"], "--env"),
    (["--audit", "-", "--", "true"], "stdout"), (["--ttl", "soon", "--", "true"], "--ttl"),
    (["--host-port", "65536", "--", "true"], "--host-port"),
    (["--unsealed", "--", "true"], "--unsealed")])
def test_eclusas_own_failure_is_125(host, words, said):
    host.write("bad.yaml", "alow: []\n")

    result = host.run("run", *words, status=125)

    assert said in result.stderr and not result.stdout


def test_arguments_arrive_unchanged(host):
    words = ["", "a b", "--help", "--", "$HOME", "*", "line\nbreak", "caf\udce9", "x" * 100_000]

    assert host.sealed(["printf", r"%s\0", *words]).stdout.split("\0")[:-1] == words


# Descriptors


def test_stdin_stdout_and_stderr_carry_any_bytes_and_stay_apart(host):
    data = os.urandom(1 << 20)
    process = host.spawn(*host.sealing(), "sh", "-c", "cat; printf aside >&2")

    assert process.communicate(data, timeout=PATIENCE) == (data, b"aside")


def test_a_server_on_stdio_answers_each_line_and_refusals_stay_off_its_stdout(host):
    run = host.begin('while read -r line; do curl -so reply http://one.test/; echo "$line"; done')

    for number in range(3):
        message = json.dumps({"jsonrpc": "2.0", "id": number, "method": "ping"})
        run.type(message + "\n")
        assert run.expect("\n") == message

    output, errors = run.process.communicate(timeout=PATIENCE)
    assert (run.process.returncode, output) == (0, b"") and b"3 requests were refused" in errors


def test_it_has_the_callers_own_files_and_no_other_descriptor(host):
    source = host.write(host.folder / "input", "first\nsecond\n")
    with open(source) as given, open(source) as extra:
        high = fcntl.fcntl(extra, fcntl.F_DUPFD, 200)
        process = host.spawn(*host.sealing(), "sh", "-c", "read line; ls /proc/$$/fd",
                             stdin=given, pass_fds=[extra.fileno(), high])
        os.close(high)

        assert process.communicate(timeout=PATIENCE)[0].split() == [b"0", b"1", b"2"]
        assert given.read() == "second\n"


def test_it_dumps_no_core(host):
    assert host.sealed("ulimit -Hc").stdout == "0\n"


def test_it_cannot_take_descriptors_from_the_sandboxs_init(host):
    host.sealed("test -d /proc/1 && ! readlink /proc/1/fd/*")


def test_a_directory_as_stdin_is_refused(host):
    result = host.call("sh", "-c", f"{typed(host, 'echo ran')} <{host.user_home}", status=125)

    assert "directory" in result.stderr and not result.stdout


def test_it_runs_when_the_caller_has_closed_its_descriptors(host):
    host.call("sh", "-c", f"{typed(host, 'touch ran; exit 4')} <&- >&- 2>&-", status=4)

    assert (host.project / "ran").exists()


def test_the_other_end_sees_it_close_stdin_and_stdout_while_it_lives(host):
    run = host.begin("exec <&- >&-; exec sleep 600")

    assert run.rest() == ""

    def is_broken():
        with contextlib.suppress(BrokenPipeError):
            return run.type("x")
        return True

    wait_for(is_broken, "stdin to close")
    assert run.process.poll() is None


def test_a_reader_that_leaves_ends_it_quietly(host):
    script = f"{typed(host, 'exec yes')} | head -1; echo ${{PIPESTATUS[0]}}"

    result = host.call(needs("bash"), "-c", script)

    assert (result.stdout, result.stderr) == ("y\n141\n", "")


@pytest.mark.parametrize("setting", ["", "trap '' HUP INT PIPE; umask 027; ulimit -Sn 100;"],
                         ids=["usual", "changed"])
def test_signal_dispositions_the_umask_and_limits_are_the_callers(host, setting):
    probe = ["grep", "-hE", "^(SigIgn|SigBlk|Umask|Max [^c])", "/proc/self/status",
             "/proc/self/limits"]

    outside, inside = (host.call("sh", "-c", f'{setting} exec "$@"', "sh", *words, *probe).stdout
                       for words in ([], host.sealing()))

    assert inside.split("\n") == outside.split("\n")


# Signals


def test_signals_reach_the_command_which_may_handle_them(host):
    names = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGALRM"]
    run = host.begin(reporter(*names))
    run.expect("ready\n")

    for name in names:
        run.process.send_signal(signal.Signals[name])
        assert run.expect("\n") == name
    run.process.terminate()

    assert run.rest() == "" and run.finish(7) == ""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP"])
@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["process", "group"])
def test_the_run_dies_of_the_signal_that_ended_its_command_and_still_sums_up(host, kill, name):
    run = host.begin(f"curl -so /dev/null http://one.test/; exec {SLEEPER}")
    run.expect("ready\n")

    kill(run.process.pid, signal.Signals[name])

    assert "1 request was refused" in run.finish(-signal.Signals[name])


def test_signalling_its_own_group_does_not_reach_the_caller(host):
    if [int(part) for part in os.uname().release.split(".")[:2]] < [6, 12]:
        pytest.skip("needs Linux 6.12")
    with contextlib.suppress(OSError):
        if "landlock" not in Path("/sys/kernel/security/lsm").read_text():
            pytest.skip("needs Landlock")
    script = host.write("script", f"{typed(host, 'kill -TERM 0')}; echo caller got $?")

    assert host.terminal().enter(f"sh {script}") == "caller got 143"


# The terminal


def test_it_has_the_terminal_with_its_size_and_modes(host):
    terminal = host.terminal()
    fcntl.ioctl(terminal.keyboard, termios.TIOCSWINSZ, struct.pack("4H", 31, 101, 0, 0))
    script = "test -t 0 && test -t 1 && test -t 2 && stty size </dev/tty >$(tty); stty -g"

    outside, inside = terminal.enter(script), terminal.enter(typed(host, script))

    assert inside == outside and inside.startswith("31 101\n")


def test_a_change_of_the_terminals_size_reaches_it(host):
    terminal = host.terminal()
    start(terminal, typed(host, reporter("SIGWINCH")))

    fcntl.ioctl(terminal.keyboard, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))

    terminal.expect("SIGWINCH\n")


def placed(host, place, script):
    line = typed(host, script)
    return {"alone": line, "in a pipeline": f"{line} | cat",
            "in a script": f"sh {host.write('script', line + '; exit')}"}[place]


PLACES = pytest.mark.parametrize("place", ["alone", "in a pipeline", "in a script"])


@PLACES
def test_ctrl_c_ends_it(host, place):
    terminal = host.terminal()
    start(terminal, placed(host, place, f"exec {SLEEPER}"))

    press(terminal, "C")

    assert terminal.enter("echo ${PIPESTATUS[0]}") == "130"
    wait_for(lambda: not host.runs(), "the run's end")


@pytest.mark.parametrize("redirection", ["", "</dev/null"], ids=["own group", "shared group"])
def test_ctrl_c_arrives_once_and_a_command_that_handles_it_keeps_its_network(host, origin,
                                                                             redirection):
    host.write_policy([origin.rule()])
    terminal = host.terminal()
    script = f"trap : INT; ({reporter('SIGINT')}); curl -s {origin.url}/"
    start(terminal, f"{typed(host, script)} {redirection}")
    command = Family(terminal.process.pid).pid_of("python3")

    terminal.type("\x03")
    terminal.expect("SIGINT\n")
    os.kill(command, signal.SIGTERM)

    assert terminal.expect(terminal.PROMPT) == "ok"


def test_ctrl_c_breaks_off_the_shells_loop(host):
    terminal = host.terminal()
    start(terminal, f"for turn in 1 2; do {typed(host, f'exec {SLEEPER}')}; echo went on; done")

    assert "went on" not in press(terminal, "C")


@PLACES
def test_ctrl_z_stops_it_and_fg_gives_it_the_terminal_again(host, place):
    terminal = host.terminal()
    start(terminal, placed(host, place, f"exec {ECHO}"))
    family = Family(terminal.process.pid)
    front, command = family.pid_of("eclusa"), family.pid_of("python3")

    for word in "once", "twice":
        assert "Stopped" in press(terminal, "Z")
        wait_for(lambda: is_stopped(front) and is_stopped(command), "the job to stop")
        assert terminal.enter("echo the shell reads") == "the shell reads"
        terminal.type("fg\n")
        wait_for(lambda: not is_stopped(command), "the command to go on")
        terminal.enter(word, f"heard {word}\n")

    press(terminal, "D")
    assert terminal.enter("echo $?") == "0"


@PLACES
def test_a_command_that_stops_its_own_group_as_editors_do_stops_the_job(host, place):
    terminal = host.terminal()

    assert "Stopped" in terminal.enter(placed(host, place, "kill -TSTP 0; echo went $((1+1))"))
    front = Family(terminal.process.pid).pid_of("eclusa")
    wait_for(lambda: is_stopped(front), "the job to stop")

    assert "went 2" in terminal.enter("fg")


def test_bg_lets_it_go_on_without_the_terminal(host):
    terminal = host.terminal()
    start(terminal, typed(host, reporter("SIGCONT")))
    press(terminal, "Z")

    terminal.type("bg >/dev/null\n")
    terminal.expect("SIGCONT\n")

    terminal.enter("kill %1; wait %1; echo status $?", "status 7\n")


def test_in_the_background_it_stops_to_read_until_fg(host):
    terminal = host.terminal()
    start(terminal, f"{typed(host, f'exec {ECHO}')} &")
    family = Family(terminal.process.pid)
    front, command = family.pid_of("eclusa"), family.pid_of("python3")
    wait_for(lambda: is_stopped(front) and is_stopped(command), "the job to stop")

    terminal.type("fg\n")

    wait_for(lambda: not is_stopped(command), "the command to go on")
    terminal.enter("hello", "heard hello\n")


def test_a_stopped_run_can_be_killed_from_the_shell(host):
    terminal = host.terminal()
    start(terminal, typed(host, f"exec {SLEEPER}"))
    press(terminal, "Z")
    family = Family(Family(terminal.process.pid).pid_of("eclusa"))

    terminal.enter("kill %1")

    assert not family.survivors()


def test_a_shell_inside_has_job_control_and_gives_the_terminal_back(host):
    terminal = host.terminal()
    shell = f"PS1='{INNER_PROMPT}' exec bash --norc --noediting -i"
    assert terminal.enter(typed(host, shell), INNER_PROMPT) == ""

    start(terminal, SLEEPER)
    assert "Stopped" in terminal.enter("\x1a", INNER_PROMPT)
    terminal.enter("exec sh -c 'exit 5'")

    assert terminal.enter("echo $?") == "5"


def test_the_summary_reaches_a_terminal_that_stops_background_writers(host):
    terminal = host.terminal()
    terminal.enter("stty tostop")

    said = terminal.enter(typed(host, "curl -so /dev/null http://one.test/"))

    assert "eclusa policy allow one.test" in said and "Stopped" not in said


def test_it_cannot_type_into_the_terminal(host):
    script = python("import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'#')\n"
                    "except OSError as error: print(error.strerror)")

    assert host.terminal().enter(typed(host, script)) == "Operation not permitted"


def test_secret_set_does_not_prompt_on_a_terminal_that_a_run_shares(host):
    terminal = host.terminal()
    start(terminal, typed(host, f"exec {SLEEPER}"))
    press(terminal, "Z")

    assert "shares this terminal" in terminal.enter("eclusa secret set anthropic")

    terminal.enter("echo piped-key | eclusa secret set anthropic")
    assert "anthropic" in host.run("secret", "ls").stdout


def test_a_key_that_is_withheld_is_mentioned_on_a_terminal(host):
    said = host.terminal().enter(f"ANTHROPIC_API_KEY=my-own-key {typed(host, 'true')}")

    assert "eclusa secret set anthropic" in said and "my-own-key" not in said


# Nothing is left behind


STRAGGLERS = "setsid sleep 600 & (trap '' TERM HUP; exec sleep 600) &"


def test_everything_that_it_started_ends_with_it(host):
    run = host.shell()
    run.ask(STRAGGLERS)
    family = Family(run.process.pid)

    run.finish()

    assert not family.survivors(patience=0)


@pytest.mark.parametrize("victim", ["eclusa", "its group", "eclusa-keeper", "eclusa-warden",
                                    "bwrap"])
def test_nothing_is_left_behind_after_a_kill(host, victim):
    host.write(".env")
    host.sealed("true")
    files, mounts = files_under(host.folder), Path("/proc/self/mounts").read_text()
    run = host.shell()
    run.ask(STRAGGLERS)
    family = Family(run.process.pid)

    os.kill(-run.process.pid if victim == "its group" else family.pid_of(victim), signal.SIGKILL)

    assert not family.survivors()
    run.finish(-signal.SIGKILL if victim in ("eclusa", "its group") else 125)
    assert (files_under(host.folder), Path("/proc/self/mounts").read_text()) == (files, mounts)
    assert not host.runs()


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_closing_the_terminal_ends_the_run(host, stopped):
    terminal = host.terminal()
    start(terminal, typed(host, f"exec {SLEEPER}"))
    if stopped:
        press(terminal, "Z")
    family = Family(terminal.process.pid)

    terminal.hang_up()

    assert not family.survivors() and not host.runs()


def test_ttl_ends_a_run_that_is_stopped(host):
    run = host.begin("kill -STOP $$", "--ttl", "1s")

    assert "--ttl" in run.finish(143)


def test_first_runs_that_start_together_all_work_and_share_one_home(host, origin):
    host.write_policy([origin.rule()])
    host.write("~/.cargo/bin/tool")

    runs = [host.begin(f"curl -sS {origin.url}/ >~/{number}") for number in range(6)]

    assert [run.finish() for run in runs] == [""] * 6
    assert host.sealed("cat ~/[0-5]").stdout == "ok" * 6
