"""The CPU time and memory of a process and all its descendants, and the connections made.

eclusa's processes are not dumpable, so all but PSS comes from files that anyone may read.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from errors import BenchError

SAMPLE_SECONDS = 0.02


def cpu_seconds_by_process(root: int, work: Callable[[], object]) -> dict[int, float]:
    """Returns the user and system time that each of the tree spends while `work` runs."""
    tree = _tree(root)
    before = {pid: _cpu_nanoseconds(pid) for pid in tree}
    work()
    _require_unchanged(root, tree)
    return {pid: (_cpu_nanoseconds(pid) - before[pid]) / 1e9 for pid in tree}


def cpu_seconds(root: int, work: Callable[[], object]) -> float:
    return sum(cpu_seconds_by_process(root, work).values())


def cpu_seconds_so_far(root: int) -> float:
    return sum(map(_cpu_nanoseconds, _tree(root))) / 1e9


def peak_bytes(root: int) -> int:
    return sum(_memory(pid, "VmHWM") for pid in _tree(root))


def connections_dialled() -> int:
    """How many TCP connections have been started in this network namespace."""
    lines = Path("/proc/self/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Tcp:"))
    return int(values[names.index("ActiveOpens")])


def resident_bytes(root: int) -> int:
    return sum(_memory(pid, "VmRSS") for pid in _tree(root))


def proportional_bytes(root: int) -> int | None:
    """Returns the tree's PSS, or None if this user may not read it."""
    try:
        return sum(_memory(pid, "Pss", "smaps_rollup") for pid in _tree(root))
    except PermissionError:
        return None


def memory_growth(root: int, work: Callable[[], object]) -> int:
    """Returns how many bytes above its present level the tree's RSS peaks while `work` runs.

    The kernel's high-water mark misses no spike, but only its owner can reset it, and it may date
    from start-up. So it counts only if it rises, and samples cover the range below it.
    """
    tree = _tree(root)
    resident = {pid: _memory(pid, "VmRSS") for pid in tree}
    old_marks = {pid: _memory(pid, "VmHWM") for pid in tree}
    peaks = dict(resident)
    finished = threading.Event()

    def sample() -> None:
        with suppress(OSError, KeyError):  # A process has ended, which is reported below.
            while not finished.wait(SAMPLE_SECONDS):
                for pid in tree:
                    peaks[pid] = max(peaks[pid], _memory(pid, "VmRSS"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        work()
    finally:
        finished.set()
        sampler.join()
    _require_unchanged(root, tree)
    for pid in tree:
        if (mark := _memory(pid, "VmHWM")) > old_marks[pid]:
            peaks[pid] = max(peaks[pid], mark)
    return sum(peaks.values()) - sum(resident.values())


def _tree(root: int) -> set[int]:
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # Unrelated processes come and go.
            state, parent, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if state != b"Z":
                children[int(parent)].append(int(folder.name))
    tree = [root]
    for pid in tree:
        tree += children[pid]
    return set(tree)


def _require_unchanged(root: int, tree: set[int]) -> None:
    if _tree(root) != tree:
        raise BenchError("a process started or ended during the measurement, so it went uncounted")


def _cpu_nanoseconds(pid: int) -> int:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)


def _memory(pid: int, field: str, file: str = "status") -> int:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    status = dict(line.split(":", 1) for line in lines)
    return int(status[field].removesuffix("kB")) * 1024
