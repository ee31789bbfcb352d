"""Moves the benchmark into a network namespace that has nothing but loopback.

Fixed ports are then always free, and nothing that it starts can reach a real network.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys

from errors import BenchError

# Holds the process id, which exec keeps, so a value inherited from elsewhere does not count.
MARKER = "ECLUSA_BENCH_ISOLATED"

SIOCSIFFLAGS = 0x8914
IFF_UP = 1
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_CLEAR_ALL = 4


def isolate() -> None:
    """Runs this program again in a new namespace. Returns only in that second run."""
    if os.environ.get(MARKER) != str(os.getpid()):
        _execute_again()
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # The capabilities were kept for that call and for port 53; the servers do not inherit them.
    ctypes.CDLL(None).prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)


def _execute_again() -> None:
    unshare = ["unshare", "--net"]
    if os.geteuid() != 0:
        # Mapped to root, squid and nginx would change to users that the namespace lacks.
        unshare += ["--map-current-user", "--keep-caps"]
    trial = subprocess.run([*unshare, "true"], capture_output=True, text=True, timeout=10)
    if trial.returncode != 0:
        raise BenchError(
            f"cannot make a network namespace ({trial.stderr.strip()}); allow unprivileged user "
            "namespaces, or run as root (in a container, with CAP_SYS_ADMIN and CAP_NET_ADMIN)"
        )
    os.environ[MARKER] = str(os.getpid())
    os.execvp(unshare[0], [*unshare, sys.executable, *sys.orig_argv[1:]])
