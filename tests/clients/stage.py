"""The two sides of the proxy: a site that demands the key, and a sandbox that lacks it."""
import base64
import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from harness.wait import PATIENCE

KEY = "real-key-71c9e04b5a"
BEARER = f"Bearer {KEY}"
BASIC = "Basic " + base64.b64encode(f"robot:{KEY}".encode()).decode()


def needs(*programs):
    """Skips the test unless these are on PATH. Returns the path of the first."""
    for name in programs:
        if not shutil.which(name):
            pytest.skip(f"needs {name}")
    return shutil.which(programs[0])


def free_port():
    """For a server that cannot pick its own. Nothing else runs in the namespace to take it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, **options):
    """A process that is killed when the block ends. `options` go to Popen."""
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_no_key(data, where):
    found = KEY.encode() in data or BASIC.split()[1].encode() in data
    assert not found, f"the key is in {where}"


class Site:
    """Answers 401 without the key. With it, `answer(wire, request)` serves `files` by default."""

    def __init__(self, name, credential):
        self.name, self.credential = name, credential
        self.port = None
        self.files = {}  # path: bytes
        self.answer = self.send_file
        self.admitted, self.refused = [], []

    @property
    def authority(self):
        return f"{self.name}:{self.port}"

    @property
    def url(self):
        return f"https://{self.authority}"

    def rule(self, **more):
        return {"hosts": [self.authority], "addresses": ["127.0.0.1"], **more}

    def __call__(self, wire, request):
        assert not request.all("Proxy-Authorization"), "the sandbox's password reached the origin"
        if request.get("Expect"):
            wire.send_head("HTTP/1.1 100 Continue")
        wire.read_body(request)
        if request.get("Authorization") != self.credential:
            self.refused.append(request)
            return wire.reply(b"no key", "401 Unauthorized", {"Content-Type": "text/plain"})
        self.admitted.append(request)
        return self.answer(wire, request)

    def send_file(self, wire, request):
        path = request.target.partition("?")[0]
        if path not in self.files:
            return wire.reply(b"", "404 Not Found")
        kind = "text/html" if path.endswith("/") else "application/octet-stream"
        wire.reply(self.files[path], headers={"Content-Type": kind})


class Sandbox:
    """Runs clients in `folder`, their home, with what `eclusa env` prints and `variables`."""

    def __init__(self, folder, proxy, site, other_rules, identity):
        self.folder, self.proxy, self.site, self.other_rules = folder, proxy, site, other_rules
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(folder),
                          **proxy.eclusa.json("env", identity)}

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def start(self, *command):
        """A client whose output the test reads as it comes."""
        assert_no_key(repr((command, self.variables)).encode(), "what the client is given")
        return running(command, cwd=self.folder, env=self.variables, bufsize=0,
                       stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def finish(self, process, check=True):
        output, errors = process.communicate(timeout=3 * PATIENCE)
        assert_no_key(output + errors, "what the client printed")
        result = subprocess.CompletedProcess(process.args, process.returncode,
                                             output.decode(), errors.decode())
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def run(self, *command, check=True):
        with self.start(*command) as process:
            return self.finish(process, check)

    def grant_key(self):
        self.proxy.reload({"allow": [self.site.rule(secret="key"), *self.other_rules]})

    def assert_locked_out(self, *command):
        """Before the grant, the client reaches the site and has nothing that the site accepts."""
        result = self.run(*command, check=False)
        assert self.site.refused and not self.site.admitted, result.stdout + result.stderr
        self.site.refused.clear()

    def run_once_granted(self, *command):
        """Runs a command twice. The policy's grant alone turns its failure into success."""
        self.assert_locked_out(*command)
        self.grant_key()
        result = self.run(*command)
        assert self.site.admitted and not self.site.refused
        return result

    def assert_holds_no_key(self):
        for path in self.folder.rglob("*"):
            if path.is_file():
                assert_no_key(path.read_bytes(), path)
