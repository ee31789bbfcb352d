"""Watches the processes that a test has started."""
import contextlib
import os
import select
import signal
import time
from pathlib import Path

from .wait import PATIENCE


def _state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "X"


def is_stopped(pid):
    return _state(pid) == "T"


def has_ended(pid):
    return _state(pid) in "XZ"


def descendants(pid):
    children = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, (task / "children").read_text().split())
    return children + [each for child in children for each in descendants(child)]


class Family:
    """A process and its present descendants, held so that a reused id cannot be mistaken."""

    def __init__(self, pid):
        self.members = {}
        for each in [pid, *descendants(pid)]:
            with contextlib.suppress(OSError):
                name = Path(f"/proc/{each}/comm").read_text().strip()
                self.members[each] = name, open(os.pidfd_open(each))

    def pid_of(self, name):
        return next(pid for pid, (each, _) in self.members.items() if each == name)

    def survivors(self, patience=PATIENCE):
        """Waits for all to end. Kills and names those that do not."""
        deadline, names = time.monotonic() + patience, []
        for name, handle in self.members.values():
            if not readable(handle, deadline):
                names.append(name)
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
        return names


def readable(fd, deadline):
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(max(0, deadline - time.monotonic()) * 1000))
