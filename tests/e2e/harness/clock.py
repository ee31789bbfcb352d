"""Moves the proxy's clocks, by way of clock.c."""
import ctypes
import datetime
import mmap
import subprocess
from pathlib import Path

HOUR, DAY = 3600, 86400


def build_library(folder):
    subprocess.run(["gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-o", folder / "clock.so",
                    Path(__file__).with_suffix(".c")], check=True)
    return folder / "clock.so"


class Offsets(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("wall", "steady", "steady_pid")]


class Clock:
    """It holds for the processes that are started with its `environment`."""

    def __init__(self, library, eclusa):
        path = eclusa.folder / "clock-offset"
        path.write_bytes(bytes(ctypes.sizeof(Offsets)))
        with open(path, "r+b") as file:
            self._offsets = Offsets.from_buffer(mmap.mmap(file.fileno(), 0))
        sanitizer = eclusa.environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        self.environment = {**eclusa.environment, "LD_PRELOAD": str(library),
                            "CLOCK_OFFSET_FILE": str(path), "ASAN_OPTIONS": sanitizer}

    def set(self, seconds_ahead):
        """The wall clock."""
        self._offsets.wall = seconds_ahead

    def now(self):
        return datetime.datetime.utcnow() + datetime.timedelta(seconds=self._offsets.wall)

    def age_worker(self, proxy, seconds):
        """Advances the only worker's steady clock, and wakes it. The keeper's stays, or it might
        take the worker for hung."""
        self._offsets.steady_pid, = proxy.status()["workers"]
        self._offsets.steady += seconds
        proxy.open().socket.close()
