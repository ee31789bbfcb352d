"""Sandboxes as the proxy sees them, and the admin socket as an orchestrator uses it."""
import json
import os
import socket
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import pytest

from .program import Server
from .wire import Wire, basic, dial


def echo(wire):
    """A `raw` origin."""
    while data := wire.socket.recv(65536):
        wire.send(data)


def assert_echoes(wire):
    wire.send("ping")
    assert wire.read(4) == b"ping"


def assert_closed(wire):
    """It ends with no more bytes, and so with no last chunk."""
    with wire, pytest.raises((EOFError, ConnectionError)):
        wire.read(1)


@dataclass
class Guest:
    """A client, and the signs that it shows. `but` gives one that differs in some of them."""

    proxy: Server
    name: str = None
    password: str = None
    listener: str = None  # by default the server's first
    source: str = None

    but = replace

    @classmethod
    def of(cls, proxy, name):
        """With the password that `eclusa env` prints."""
        return cls(proxy, name, urlsplit(proxy.eclusa.json("env", name)["https_proxy"]).password)

    @classmethod
    def create(cls, proxy, name, *options):
        """Of a new sandbox. It shows its password, on the sandbox's own listener if it has one."""
        created = proxy.eclusa.json("sandbox", "create", name, *options)
        return cls(proxy, name, created["password"], created.get("listen"))

    @property
    def fields(self):
        if self.password is None:
            return {}
        return {"Proxy-Authorization": basic(self.name, self.password)}

    def open(self):
        return dial(self.listener or self.proxy.listeners[0], self.source)

    def try_connect(self, authority):
        """Sends CONNECT. Returns the connection and the reply."""
        wire = self.open()
        wire.send_head(f"CONNECT {authority} HTTP/1.1", self.fields)
        reply = wire.read_head()
        return wire, reply if reply.status == 200 else wire.read_body(reply)

    def inside(self, origin):
        """A connection on which to talk to the origin, through CONNECT and any TLS."""
        wire, reply = self.try_connect(origin.authority)
        assert reply.status == 200, reply
        return self.proxy.start_tls(wire, origin.name) if origin.context else wire

    def begin(self, origin, method="GET", path="/", headers=()):
        """Sends a request's head, and returns the connection."""
        fields = {"Host": origin.authority, **dict(headers)}
        if origin.context:
            wire = self.inside(origin)
        else:
            wire, path, fields = self.open(), origin.url + path, {**fields, **self.fields}
        wire.send_head(f"{method} {path} HTTP/1.1", fields)
        return wire

    def get(self, origin, path="/", headers=()):
        with self.begin(origin, "GET", path, headers) as wire:
            return wire.read_message()

    def post(self, origin, body):
        with self.begin(origin, "POST", headers={"Content-Length": len(body)}) as wire:
            wire.send(body)
            return wire.read_message()


class Admin:
    """One server's admin socket."""

    def __init__(self, proxy):
        self.proxy = proxy
        self.path, = (proxy.eclusa.home / "instances").glob(f"{proxy.process.pid}-*.sock")

    def call(self, method, route, body=None):
        """Returns the status and the JSON. `body` is bytes, or a value to send as JSON."""
        if not isinstance(body, bytes):
            body = b"" if body is None else json.dumps(body).encode()
        with Wire(socket.socket(socket.AF_UNIX)) as wire:
            folder = os.open(self.path.parent, os.O_PATH)  # the whole path may be too long
            wire.socket.connect(f"/proc/self/fd/{folder}/{self.path.name}")
            os.close(folder)
            wire.send_head(f"{method} {route} HTTP/1.1",
                           {"Host": "eclusa", "Content-Length": len(body)})
            wire.send(body)
            reply = wire.read_message()
        assert reply.get("Content-Type") == "application/json"
        return reply.status, json.loads(reply.body)

    def create(self, name, **more):
        status, created = self.call("POST", "/v1/sandboxes", {"name": name, **more})
        assert status == 201, created
        return created

    def guest(self, name, **more):
        created = self.create(name, **more)
        return Guest(self.proxy, name, created["password"], created.get("listen"))

    def names(self):
        return [each["name"] for each in self.call("GET", "/v1/sandboxes")[1]["sandboxes"]]


def listing(eclusa):
    return {each["name"]: each for each in eclusa.json("sandbox", "ls")}


def states(eclusa):
    return {name: each["state"] for name, each in listing(eclusa).items()}


def sandbox_files(eclusa):
    return sorted(path.name for path in eclusa.home.glob("sandboxes/*"))
