"""A stand-in for systemd, and traffic to restart under. tests/install/ uses the real one."""
import os
import socket
import subprocess
import sys
import threading

from .program import ECLUSA
from .wait import wait_for

# Puts the descriptors in order from 3, and becomes the program.
LAUNCH = """
import fcntl, os, sys
fds = [int(fd) for fd in sys.argv[1].split()]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3 + len(fds)) for fd in fds]
for fd in fds:
    os.close(fd)
for place, fd in enumerate(copies, 3):
    os.dup2(fd, place)
os.execve(sys.argv[2], sys.argv[2:],
          {**os.environ, "LISTEN_PID": str(os.getpid()), "LISTEN_FDS": str(len(fds))})
"""


class Manager:
    def __init__(self):
        self.address = f"@manager-{os.getpid()}-{id(self)}"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.address.replace("@", "\0"))
        self.socket.setblocking(False)
        self.sockets = []  # (name, descriptor)
        self.states = []

    def listen(self, kind=socket.SOCK_STREAM, address=("127.0.0.1", 0)):
        """As a socket unit does. Returns the listener's label."""
        is_path = isinstance(address, str)
        sock = socket.socket(socket.AF_UNIX if is_path else socket.AF_INET, kind)
        sock.bind(address)
        if kind == socket.SOCK_STREAM:
            sock.listen(4096)
        label = f"unix:{address}" if is_path else "%s:%d" % sock.getsockname()
        self.sockets.append(("eclusa.socket", sock.detach()))
        return label

    def hear(self):
        """Acts on the messages that have come, and returns all the states so far."""
        while True:
            try:
                text, fds, _, _ = socket.recv_fds(self.socket, 4096, 1)
            except BlockingIOError:
                return self.states
            fields = dict(line.split("=") for line in text.decode().split("\n"))
            if "FDSTORE" in fields:
                self.sockets.append((fields["FDNAME"], fds[0]))
            elif "FDSTOREREMOVE" in fields:
                for each in [each for each in self.sockets if each[0] == fields["FDNAME"]]:
                    self.sockets.remove(each)
                    os.close(each[1])
            else:
                self.states.append(next(iter(fields)))

    def start(self, eclusa, *arguments, **options):
        """Returns the process, once it is ready or has ended."""
        self.hear()
        self.states = []
        fds = [fd for _, fd in self.sockets]
        environment = {**eclusa.environment, "NOTIFY_SOCKET": self.address,
                       "LISTEN_FDNAMES": ":".join(name for name, _ in self.sockets)}
        process = subprocess.Popen(
            [sys.executable, "-c", LAUNCH, " ".join(map(str, fds)), ECLUSA, "serve",
             *map(str, arguments)], pass_fds=fds, env=environment, **options)
        wait_for(lambda: "READY" in self.hear() or process.poll() is not None, "readiness")
        return process

    def close(self):
        self.hear()
        self.socket.close()
        for _, fd in self.sockets:
            os.close(fd)


class Traffic:
    """Each guest makes one new connection and request after another, and never tries again."""

    def __init__(self, guests, origin):
        self.served, self.failures, self.ended = [0] * len(guests), [], False
        self.threads = [threading.Thread(target=self._run, args=(i, guest, origin))
                        for i, guest in enumerate(guests)]

    def _run(self, index, guest, origin):
        while not self.ended and not self.failures:
            try:
                reply = guest.get(origin)
                assert reply.status == 200, reply
                self.served[index] += 1
            except Exception as failure:
                self.failures.append((guest.name, failure))

    def await_more(self):
        before = list(self.served)
        wait_for(lambda: self.failures
                 or all(now > then + 1 for now, then in zip(self.served, before)), "traffic")

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.ended = True
        for thread in self.threads:
            thread.join()
