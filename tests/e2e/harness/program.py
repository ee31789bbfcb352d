"""The built program, in a home of its own."""
import json
import os
import resource
import signal
import ssl
import subprocess
from urllib.parse import urlsplit

from .wait import PATIENCE, wait_for
from .wire import basic, dial

ECLUSA = os.environ["ECLUSA"]
SANITIZER_SIGNS = ("Sanitizer", "runtime error:")
SANITIZER_OPTIONS = {name: os.environ[name] for name in os.environ if name.endswith("SAN_OPTIONS")}


def assert_no_sanitizer_report(text):
    assert not any(sign in text for sign in SANITIZER_SIGNS), text


def with_descriptors(most):
    """For `preexec_fn`."""
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Eclusa:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.key_file = folder / "keys" / "master.key"
        self.policy_file = folder / "egress.yaml"
        self.servers = []
        self.environment = {
            **SANITIZER_OPTIONS, "PATH": os.environ["PATH"], "HOME": str(folder),
            "ECLUSA_HOME": str(self.home), "ECLUSA_KEY_FILE": str(self.key_file),
        }

    def run(self, *arguments, input="", status=0, **options):
        """Runs a command, and checks its exit status unless that is None."""
        options.setdefault("env", self.environment)
        result = subprocess.run([ECLUSA, *map(str, arguments)], input=input, capture_output=True,
                                encoding="utf-8", errors="surrogateescape", cwd=self.folder,
                                timeout=3 * PATIENCE, **options)
        assert_no_sanitizer_report(result.stderr)
        assert status is None or result.returncode == status, result.stderr
        return result

    def start(self, *arguments, **options):
        """Starts a command without waiting for it. `options` go to Popen."""
        options.setdefault("env", self.environment)
        return subprocess.Popen([ECLUSA, *map(str, arguments)], cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def set_secret(self, name, value, *options):
        return self.run("secret", "set", name, *options, input=value)

    def write_policy(self, policy):
        """`policy` is YAML, or a dictionary."""
        self.policy_file.write_text(policy if isinstance(policy, str) else json.dumps(policy))

    def audit(self):
        text = (self.home / "audit.jsonl").read_text()
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def record(self, **fields):
        """Waits for an audit record that has these fields, and returns the last."""
        def matching():
            return [record for record in self.audit() if fields.items() <= record.items()]
        return wait_for(matching, f"a record with {fields}")[-1]


class Server:
    """A running `eclusa serve`. `options` go to Popen."""

    def __init__(self, eclusa, arguments, **options):
        self.eclusa = eclusa
        self.log_file = eclusa.folder / f"serve-{len(eclusa.servers)}.log"
        options.setdefault("env", eclusa.environment)
        with open(self.log_file, "w") as log:
            self.process = subprocess.Popen([ECLUSA, "serve", *map(str, arguments)], stderr=log,
                                            stdin=subprocess.DEVNULL, cwd=eclusa.folder, **options)
        eclusa.servers.append(self)
        wait_for(lambda: len(self.listeners) >= max(1, arguments.count("--listen"))
                 or self.process.poll() is not None, "the listeners")
        assert self.process.poll() is None, self.log

        self.variables = eclusa.json("env")
        self.password = urlsplit(self.variables["https_proxy"]).password
        self.credentials = basic("default", self.password)
        self.trust = ssl.create_default_context(cafile=eclusa.home / "ca.pem")

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def listeners(self):
        return [line.removeprefix("listening on ") for line in self.log.split("\n")[:-1]
                if line.startswith("listening on ")]

    def status(self):
        instances = self.eclusa.json("status", status=None)["instances"]
        return next(each for each in instances if each["pid"] == self.process.pid)

    def reload(self, policy):
        self.eclusa.write_policy(policy)
        self.eclusa.run("reload")

    def stop(self):
        """Cuts whatever is still open, as a second signal does."""
        self.process.send_signal(signal.SIGTERM)
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()  # one that hangs must not outlive its test

    def open(self, listener=0):
        """A connection to the proxy, with nothing sent."""
        return dial(self.listeners[listener])

    def try_connect(self, authority):
        """Sends CONNECT. Returns the connection and the reply."""
        wire = self.open()
        wire.send_head(f"CONNECT {authority} HTTP/1.1", {"Proxy-Authorization": self.credentials})
        reply = wire.read_head()
        return wire, reply if reply.status == 200 else wire.read_body(reply)

    def connect(self, authority):
        wire, reply = self.try_connect(authority)
        assert reply.status == 200, reply
        return wire

    def start_tls(self, wire, name, context=None):
        wire.socket = (context or self.trust).wrap_socket(wire.socket, server_hostname=name)
        return wire

    def inside(self, origin):
        """A connection on which to send the origin's requests, through CONNECT and any TLS."""
        wire = self.connect(origin.authority)
        return self.start_tls(wire, origin.name) if origin.context else wire

    def request(self, method, url, headers=(), body=None):
        """One request, as a client would make it. A refused CONNECT is returned as the reply."""
        scheme, rest = url.split("://", 1)
        authority, _, path = rest.partition("/")
        fields = [("Host", authority), *(headers.items() if isinstance(headers, dict) else headers)]
        if body is not None:
            fields.append(("Content-Length", len(body)))
        if scheme == "http":
            wire, target = self.open(), url
            fields.append(("Proxy-Authorization", self.credentials))
        else:
            has_port = urlsplit(url).port is not None
            wire, reply = self.try_connect(authority if has_port else f"{authority}:443")
            if reply.status != 200:
                wire.socket.close()
                return reply
            wire, target = self.start_tls(wire, urlsplit(url).hostname), f"/{path}"
        with wire:
            wire.send_head(f"{method} {target} HTTP/1.1", fields)
            wire.send(body or b"")
            return wire.read_head() if method == "HEAD" else wire.read_message()

    def get(self, url, headers=()):
        return self.request("GET", url, headers)

    def tool(self, *command, check=True, **options):
        """Runs a real client with only what `eclusa env` prints."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.eclusa.folder),
                       **self.eclusa.json("env"), **options.pop("env", {})}
        options.setdefault("cwd", self.eclusa.folder)
        result = subprocess.run(list(map(str, command)), env=environment, capture_output=True,
                                text=True, timeout=3 * PATIENCE, **options)
        assert not check or result.returncode == 0, result.stderr
        return result
