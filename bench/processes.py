"""Runs commands and servers in a known environment, on chosen cores, for a bounded time."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from errors import BenchError

Command = Sequence[str | Path]

PATIENCE_SECONDS = 20

# Debian keeps the peers in sbin, which an ordinary user's PATH lacks.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])


def find_program(name: str | Path) -> str:
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        raise BenchError(f"cannot find {name}; `make bench` builds and installs what is needed")
    return path


def wait_until(condition: Callable[[], bool]) -> bool:
    """Returns false if patience runs out first."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


@dataclass(frozen=True)
class Launcher:
    """Where processes run. They see `environment` and none of the caller's."""

    folder: Path
    cores: tuple[int, ...]
    environment: Mapping[str, str | Path]

    def within(self, name: str) -> "Launcher":
        """Returns a launcher for a new subfolder."""
        (self.folder / name).mkdir()
        return replace(self, folder=self.folder / name)

    def with_environment(self, **variables: str | Path) -> "Launcher":
        return replace(self, environment={**self.environment, **variables})

    @contextmanager
    def spawn(self, command: Command, **streams: Any) -> Iterator["subprocess.Popen[str]"]:
        """Runs a process, and ends it and its children on leaving the block."""
        program, *arguments = command
        cores = ",".join(map(str, self.cores))
        pinned = [find_program("taskset"), "--cpu-list", cores, find_program(program)]
        with subprocess.Popen(
            [*pinned, *arguments],
            cwd=self.folder,
            env=self.environment,
            start_new_session=True,
            text=True,
            **streams,
        ) as process:
            try:
                yield process
            finally:
                _stop(process)

    def run(self, command: Command, stdin: str = "") -> str:
        """Runs a command that must succeed. Returns its output, or its messages if it has none."""
        pipe = subprocess.PIPE
        with self.spawn(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            output, messages = process.communicate(stdin, timeout=PATIENCE_SECONDS)
        if process.returncode != 0:
            raise BenchError(f"`{' '.join(map(str, command))}` failed:\n{messages}")
        return output or messages

    @contextmanager
    def serve(self, command: Command, is_ready: Callable[[], bool]) -> Iterator[int]:
        """Runs a server, and yields its process id once it is ready."""
        with (
            self.stdout.open("a") as out,
            self.stderr.open("w") as err,
            self.spawn(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process,
        ):
            in_time = wait_until(lambda: process.poll() is not None or is_ready())
            if not in_time or process.poll() is not None:
                raise BenchError(f"{command[0]} did not start:\n{self.last_messages()}")
            yield process.pid

    @property
    def stdout(self) -> Path:
        return self.folder / "stdout"

    @property
    def stderr(self) -> Path:
        return self.folder / "stderr"

    def last_messages(self) -> str:
        """The end of what the server in this folder has written to standard error."""
        return "\n".join(self.stderr.read_text(errors="replace").splitlines()[-10:])


def _stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(PATIENCE_SECONDS)
    # It leads a process group of its own, which holds whatever it left behind.
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
