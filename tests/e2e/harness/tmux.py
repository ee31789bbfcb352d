"""A real terminal: a tmux server of the test's own, with a shell in it."""
import shlex
import subprocess
import time

from .program import ECLUSA, assert_no_sanitizer_report
from .wait import PATIENCE

CURSORS = ("▸", ">")


class Tmux:
    def __init__(self, folder, environment, width=80, height=24):
        self.folder = folder
        self.environment = {**environment, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh", "PS1": "$ ",
                            "HISTFILE": ""}
        self.command("-f", "/dev/null", "start-server", ";", "set", "-g", "status", "off", ";",
                     "new-session", "-d", "-x", width, "-y", height,
                     "bash --norc --noediting -i")

    def command(self, *words):
        """The socket is named from its folder, whose path may be too long for one."""
        return subprocess.run(["tmux", "-u", "-S", "./tmux.sock", *map(str, words)],
                              cwd=self.folder, env=self.environment, check=True, timeout=PATIENCE,
                              capture_output=True, encoding="utf-8").stdout

    def close(self):
        self.command("kill-server")

    def ask(self, format):
        return self.command("display-message", "-p", format).strip()

    def modes(self):
        return subprocess.check_output(["stty", "-g", "-F", self.ask("#{pane_tty}")])

    def press(self, *keys):
        self.command("send-keys", *keys)

    def enter(self, line):
        self.command("send-keys", "-l", line + "\n")

    def start(self, *arguments, program=ECLUSA, **variables):
        """Runs eclusa. Its id goes to the file `pid`, and its status is printed when it ends."""
        words = ["env", *(f"{name}={value}" for name, value in variables.items()),
                 "sh", "-c", 'echo $$ >pid; exec "$@"', "sh", program, *arguments]
        self.enter(shlex.join(map(str, words)) + "; echo ended with $?.")

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    def resize(self, width, height):
        self.command("resize-window", "-x", width, "-y", height)

    def text(self, *options):
        return self.command("capture-pane", "-p", *options)

    def until(self, condition, what):
        """Waits until `condition(text)` holds, and returns the text."""
        deadline = time.monotonic() + PATIENCE
        while not condition(text := self.text()):
            assert_no_sanitizer_report(text)
            assert time.monotonic() < deadline, f"gave up waiting for {what} in:\n{text}"
            time.sleep(0.02)
        assert_no_sanitizer_report(text)
        return text

    def line(self, *words):
        """Waits for a line that has all these, and returns it."""
        def find(text):
            return next((line for line in text.split("\n") if all(w in line for w in words)), None)
        return find(self.until(find, words))

    def lacks(self, word):
        return self.until(lambda text: word not in text, f"the end of {word!r}")

    def cursor(self, word):
        """Waits for the cursor to be on a row that has this."""
        self.until(lambda text: any(line.startswith(CURSORS) and word in line
                                    for line in text.split("\n")), f"the cursor on {word!r}")
