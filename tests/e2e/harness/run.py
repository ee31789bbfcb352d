"""A user with a home and a project, for `eclusa run`. Import `host_fixture` to have `host`."""
import contextlib
import os
import pwd
import shlex
import shutil
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import pytest

from .processes import Family, readable
from .program import ECLUSA, Eclusa, assert_no_sanitizer_report
from .wait import PATIENCE

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
PYTHON = "/usr/bin/python3"


def needs(*programs):
    """Skips the test unless the system has these. Returns the path of the first."""
    paths = [shutil.which(name, path=f"{SYSTEM_PATH}:/usr/sbin:/sbin") for name in programs]
    if None in paths:
        pytest.skip(f"needs {programs[paths.index(None)]}")
    return paths[0]


def _ordinary_user():
    """Whom root can become. In a namespace that an ordinary user made, there is nobody else."""
    user = pwd.getpwnam("nobody")
    mapped = int(Path("/proc/self/uid_map").read_text().split()[2])
    return user if os.geteuid() == 0 and mapped > user.pw_uid else None


class Conversation:
    """A process that the test types to and reads from."""

    def __init__(self, process, keyboard, screen):
        self.process, self.keyboard, self.screen = process, keyboard, screen
        self.unread = ""

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def expect(self, text):
        """Returns what came before the text."""
        deadline = time.monotonic() + PATIENCE
        while text not in self.unread:
            more = readable(self.screen, deadline) and os.read(self.screen, 65536)
            assert more, f"no {text!r} in {self.unread!r}"
            self.unread += more.decode(errors="replace").replace("\r", "")
        before, _, self.unread = self.unread.partition(text)
        assert_no_sanitizer_report(before)
        return before


class Run(Conversation):
    """A run in progress. `ask` and `can` are for one whose command is a shell."""

    def __init__(self, process):
        super().__init__(process, process.stdin.fileno(), process.stdout.fileno())

    def rest(self):
        """What it prints until it closes its stdout."""
        deadline = time.monotonic() + PATIENCE
        while True:
            assert readable(self.screen, deadline), f"no end after {self.unread!r}"
            if not (more := os.read(self.screen, 65536)):
                return self.unread
            self.unread += more.decode(errors="replace")

    def _execute(self, script):
        self.type(f"({script}\n) </dev/null 2>&1; echo \"<status>$?</status>\"\n")
        return self.expect("<status>").strip(), int(self.expect("</status>\n"))

    def ask(self, script):
        output, status = self._execute(script)
        assert status == 0, output
        return output

    def can(self, script):
        output, status = self._execute(script)
        assert status != 127, output
        return status == 0

    def finish(self, status=0):
        """Ends its input, checks its exit status unless that is None, and returns its stderr."""
        errors = self.process.communicate(timeout=PATIENCE)[1].decode()
        assert_no_sanitizer_report(errors)
        assert status is None or self.process.returncode == status, errors
        return errors


class Terminal(Conversation):
    """An interactive bash, on a terminal that does not echo."""
    PROMPT = "outside> "

    def __init__(self, host):
        master, slave = os.openpty()
        mode = termios.tcgetattr(slave)
        mode[3] = mode[3] & ~termios.ECHO | termios.NOFLSH
        termios.tcsetattr(slave, termios.TCSANOW, mode)
        if host.user:
            os.fchown(slave, host.user.pw_uid, -1)
        process = host.spawn("setsid", "--ctty", "bash", "--norc", "--noediting", "-i",
                             stdin=slave, stdout=slave, stderr=slave, start_new_session=False,
                             env={"PS1": self.PROMPT, "PS2": "", "TERM": "dumb", "HISTFILE": ""})
        os.close(slave)
        super().__init__(process, master, master)
        self.expect(self.PROMPT)

    def enter(self, line, prompt=PROMPT):
        """Returns what is printed before the next prompt."""
        self.type(line + "\n")
        return self.expect(prompt).strip()

    def hang_up(self):
        if self.keyboard is not None:
            os.close(self.keyboard)
        self.keyboard = self.screen = None


class Host(Eclusa):
    """Every command runs in `project`, as `user`, or as whoever runs the tests if that is None.

    eclusa's files are in their usual places under `user_home`. Each run asks the stub DNS and
    trusts the tests' origins.
    """

    def __init__(self, folder, upstream_options):
        super().__init__(folder)
        self.upstream_options = upstream_options
        self.user = _ordinary_user()
        self.user_home, self.project = folder / "user", folder / "project"
        self.home = self.user_home / ".local/state/eclusa"
        self.key_file = self.user_home / ".config/eclusa/master.key"
        self.policy_file = self.home / "policy.yaml"
        self.program = folder / "bin" / "eclusa"
        self.processes, self.terminals = [], []
        for each in self.user_home, self.project, self.program.parent:
            each.mkdir()
        shutil.copy(ECLUSA, self.program)  # the build may be where only its owner can go
        del self.environment["ECLUSA_HOME"], self.environment["ECLUSA_KEY_FILE"]
        self.environment.update(HOME=str(self.user_home), LC_ALL="C",
                                PATH=f"{self.program.parent}:{SYSTEM_PATH}")

    def write(self, path, text="", mode=0o644):
        """A relative path is the project's, and `~` is the user's home."""
        path = self.project / str(path).replace("~", str(self.user_home), 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        self._hand_over()
        return path

    def write_policy(self, policy):
        """The home's own: YAML, a dictionary, or a list of allow rules."""
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        super().write_policy({"allow": policy} if isinstance(policy, list) else policy)

    def _hand_over(self):
        for parent, folders, files in os.walk(self.folder) if self.user else ():
            for path in (os.path.join(parent, name) for name in [".", *folders, *files]):
                with contextlib.suppress(FileNotFoundError):
                    if os.lstat(path).st_uid != self.user.pw_uid:
                        os.lchown(path, self.user.pw_uid, self.user.pw_gid)

    def spawn(self, *command, env=(), **options):
        """Starts a program outside any sandbox. `env` adds variables; `options` go to Popen."""
        self._hand_over()
        usual = {"cwd": self.project, "start_new_session": True, "stdin": subprocess.PIPE,
                 "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if self.user:
            usual.update(user=self.user.pw_uid, group=self.user.pw_gid, extra_groups=[])
        self.processes.append(subprocess.Popen(
            list(map(str, command)), env={**self.environment, **dict(env)}, **{**usual, **options}))
        return self.processes[-1]

    def call(self, *command, input="", status=0, **options):
        """Runs a program outside any sandbox, and checks its exit status unless that is None."""
        process = self.spawn(*command, encoding="utf-8", errors="surrogateescape", **options)
        output, errors = process.communicate(input, timeout=3 * PATIENCE)
        assert_no_sanitizer_report(errors)
        assert status is None or process.returncode == status, output + errors
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def run(self, *arguments, **options):
        return self.call(self.program, *arguments, **options)

    def sealing(self, *flags):
        """The words that come before a sealed command."""
        return [str(word) for word in (self.program, "run", *self.upstream_options, *flags, "--")]

    def sealed(self, command, *flags, **options):
        """Runs a list of words, or a shell's script, to its end."""
        return self.call(*self.sealing(*flags), *_words(command), **options)

    def begin(self, command, *flags, **options):
        return Run(self.spawn(*self.sealing(*flags), *_words(command), **options))

    def shell(self, *flags, **options):
        """A run, already sealed, that does what it is asked."""
        run = self.begin(["sh"], *flags, **options)
        run.ask("true")
        return run

    def terminal(self):
        needs("bash", "setsid")
        self.terminals.append(Terminal(self))
        return self.terminals[-1]

    def runs(self):
        """What `sandbox ls` says of the runs."""
        return [each for each in self.json("sandbox", "ls") if "command" in each]

    def close(self):
        families = [Family(each.pid) for each in self.processes if each.poll() is None]
        for terminal in self.terminals:
            terminal.hang_up()
        for process in self.processes:
            process.kill()
        survivors = [name for family in families for name in family.survivors()]
        for process in self.processes:
            with process:
                if process.stderr and not process.stderr.closed and not process.text_mode:
                    os.set_blocking(process.stderr.fileno(), False)
                    assert_no_sanitizer_report(str(process.stderr.read()))
        assert not survivors


def _words(command):
    return ["sh", "-c", command] if isinstance(command, str) else command


def python(source):
    """A shell's command that runs this."""
    return shlex.join([PYTHON, "-ISc", source])


@pytest.fixture(name="host")
def host_fixture(dns, authority):
    needs("bwrap", "nft")
    if not os.environ.get("ECLUSA_ISOLATED"):
        pytest.skip("needs namespaces, and none can be made here")
    # Only their owner can enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="eclusa-") as name:
        folder = Path(name).resolve()
        roots = shutil.copy(authority.path, folder / "origins.pem")
        made = Host(folder, ["--resolver", dns.endpoint, "--upstream-ca", roots])
        yield made
        made.close()
