"""What the clients did, to set against the audit log."""
import collections
import contextlib
import ipaddress
import itertools
import time
from dataclasses import dataclass, field

FIRST_SOURCE = ipaddress.ip_address("127.64.0.1")

# A worker holds a record for up to 20 ms. The rest is for a machine that is busy.
RECORD_SECONDS = 0.25


@dataclass
class Entry:
    """A request. Each connection has an address of its own, and each request on it a path."""

    sandbox: str
    expected: dict  # fields of its record
    began: float = field(default_factory=time.monotonic)
    ended: float = None


class Ledger:
    def __init__(self):
        self.entries = {}  # by source address and path
        self.kills = []  # when each began, and when the worker was gone
        self.acts = collections.Counter()
        self.failures = []  # when it began, when it failed, and how
        self._numbers = itertools.count()

    def new_source(self):
        return str(FIRST_SOURCE + next(self._numbers))

    def new_path(self, kind):
        return f"/{kind}/{next(self._numbers)}"

    @contextlib.contextmanager
    def request(self, source, path, sandbox, **expected):
        entry = self.entries[source, path] = Entry(sandbox, expected)
        try:
            yield
        finally:
            entry.ended = time.monotonic()

    @contextlib.contextmanager
    def act(self, name):
        began = time.monotonic()
        self.acts[name] += 1
        try:
            yield
        except Exception as failure:
            self.failures.append((began, time.monotonic(), name, failure))

    def met_a_kill(self, began, ended):
        return any(began <= gone and struck <= ended for struck, gone in self.kills)

    def unexcused_failures(self):
        """A kill may cut a connection. It excuses no wrong answer."""
        return [f"{name}: {failure!r}" for began, ended, name, failure in self.failures
                if not (isinstance(failure, (OSError, EOFError)) and self.met_a_kill(began, ended))]

    def reconcile(self, records):
        """Returns how many requests were in flight at a kill, how many of those have no record,
        and each way in which the log is wrong."""
        found = collections.defaultdict(list)
        for record in records:
            if record["kind"] in ("http", "tunnel"):
                found[record.get("client", "").split(":")[0], record.get("path")].append(record)

        in_flight, lost, faults = 0, 0, []
        for key, entry in self.entries.items():
            own = found.pop(key, [])
            expected = {"sandbox": entry.sandbox, **entry.expected}
            is_excused = self.met_a_kill(entry.began, entry.ended + RECORD_SECONDS)
            in_flight += is_excused
            if is_excused and not own:
                lost += 1
            elif len(own) != 1 or any(own[0].get(name) != expected[name] for name in expected):
                faults.append(f"{key} should have one record with {expected}, and has {own}")
        return in_flight, lost, faults + [f"nobody asked for {own}" for own in found.values()]
