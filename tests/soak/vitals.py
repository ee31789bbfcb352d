"""The memory and descriptors of an instance's processes, and whether they have returned."""
import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

MIB = 1 << 20

# How much more a process may hold at the end than after the warm-up, and than one wave earlier.
# The first is mostly pages that the allocator cannot give back, as each has a piece in use.
ABOVE_THE_START = 2 * MIB
ABOVE_THE_LAST_WAVE = 1 * MIB


class Reading(NamedTuple):
    role: str
    memory: int  # anonymous, whether resident or swapped
    descriptors: int | None  # None if the kernel will not show them


def _read(pid, role):
    status = Path(f"/proc/{pid}/status").read_text()
    memory = sum(int(size) << 10 for size in re.findall(r"(?:RssAnon|VmSwap):\s*(\d+)", status))
    try:
        return Reading(role, memory, len(os.listdir(f"/proc/{pid}/fd")))
    except PermissionError:
        return Reading(role, memory, None)


def take(keeper):
    """By process id."""
    readings = {keeper: _read(keeper, "keeper")}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # processes come and go
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == keeper:
                role = (stat.parent / "cmdline").read_text().strip("\0").split("\0")[1]
                readings[int(stat.parent.name)] = _read(stat.parent.name, role.split("-")[-1])
    return readings


def describe(readings):
    return ", ".join(f"{role} {memory / MIB:.1f} MiB/{'?' if count is None else count}"
                     for role, memory, count in readings.values())


def excess(start, now, allowance):
    """Each way in which `now` is above `start`, where a new worker is set against the largest old
    one. All are allowed the same descriptors, as a worker makes a pipe when it first splices."""
    faults = []
    for pid, reading in now.items():
        peers = [each for each in start.values() if each.role == reading.role]
        if not peers:
            faults.append(f"a {reading.role} has stayed behind")
            continue
        memory = start[pid].memory if pid in start else max(each.memory for each in peers)
        descriptors = max(each.descriptors or 0 for each in peers)
        if reading.memory > memory + allowance:
            faults.append(f"a {reading.role} went from {memory / MIB:.1f} MiB to "
                          f"{reading.memory / MIB:.1f}")
        if (reading.descriptors or 0) > descriptors:
            faults.append(f"a {reading.role} went from {descriptors} descriptors to "
                          f"{reading.descriptors}")
    return faults
