"""Proxies for eclusa to go through: a small mock, and Squid."""
import contextlib
import os
import select
import socket
import ssl
import subprocess
from urllib.parse import urlsplit

from .origin import Origin
from .run import needs
from .wait import PATIENCE, wait_for
from .wire import Wire, is_listening

NAME = "proxy.test"
SOURCE = "127.0.0.77"  # where their connections come from, so an origin can tell


def _relay(near, far):
    """Copies both ways until both have ended, or all is silent for too long."""
    others = {near: far, far: near}
    near.setblocking(False)
    while others and (ready := select.select(list(others), [], [], PATIENCE)[0]):
        for source in ready:
            try:
                data = source.recv(65536)
            except ssl.SSLWantReadError:
                continue
            near.settimeout(PATIENCE)
            if data:
                others[source].sendall(data)
            else:
                socket.socket.shutdown(others.pop(source), socket.SHUT_WR)
            near.setblocking(False)


class MockParent(Origin):
    """Connects only to loopback. `answer(wire, request)` may deal with a request, and say True."""

    def __init__(self, context=None):
        self.hosts, self.login, self.answer = {}, None, lambda wire, request: False
        super().__init__(NAME, "127.0.0.1", 0, context, self._handle, None)

    @property
    def asked(self):
        return [f"{request.method} {request.target}" for request in self.requests]

    def refuse(self, wire, request, status, headers=()):
        """Quotes the request wherever it can, as error pages do."""
        quoted = f"{request.line} {request.get('Proxy-Authorization')}"
        wire.reply(quoted.encode(), f"{status} {quoted}", {"X-Quoted": quoted, **dict(headers)})
        return True

    def _handle(self, wire, request):
        if self.answer(wire, request):
            return False
        if request.get("Proxy-Authorization") != self.login:
            return not self.refuse(wire, request, 407, {"Proxy-Authenticate": "Basic"})
        connects = request.method == "CONNECT"
        url = urlsplit("//" + request.target if connects else request.target)
        address = self.hosts.get(url.hostname, url.hostname)
        assert address.startswith("127."), address
        try:
            far = socket.create_connection((address, url.port), PATIENCE, (SOURCE, 0))
        except ConnectionRefusedError:
            return not self.refuse(wire, request, 503)
        with Wire(far) as origin:
            if connects:
                wire.send("HTTP/1.0 200 Connected\r\n\r\n")
                _relay(wire.socket, far)
                return False
            origin.send_head(f"{request.method} {url.path} HTTP/1.1",
                             [each for each in request.headers if each[0] != "Proxy-Authorization"])
            origin.send(wire.read_body(request).body)
            reply = origin.read_message()
            wire.send_head(reply.line, reply.headers)
            wire.send(reply.body)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def squid(folder, authority, user, password):
    """Like a stock one, it takes CONNECT only for port 443. Yields its URLs, by scheme."""
    program = needs("squid")
    if "--with-openssl" not in subprocess.check_output([program, "-v"], text=True):
        needs("squid-openssl")
    ports = {"http": _free_port(), "https": _free_port()}
    digest = subprocess.check_output(["openssl", "passwd", "-apr1", "-stdin"], input=password,
                                     text=True)
    (folder / "users").write_text(f"{user}:{digest}")
    (folder / "hosts").write_text("127.0.0.1 api.test\n")
    (folder / "squid.conf").write_text(f"""
        http_port 127.0.0.1:{ports["http"]}
        https_port 127.0.0.1:{ports["https"]} tls-cert={authority.server_file(NAME)}
        auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/users
        acl known proxy_auth REQUIRED
        acl secure port 443
        http_access deny CONNECT !secure
        http_access allow known
        http_access deny all
        tcp_outgoing_address {SOURCE}
        hosts_file {folder}/hosts
        dns_nameservers 127.0.0.1
        cache deny all
        access_log none
        cache_log {folder}/log
        pid_filename none
        netdb_filename none
        pinger_enable off
        max_filedescriptors 256
        shutdown_lifetime 0 seconds
        visible_hostname {NAME}
    """)
    # As root it would change to a user who cannot read the folder, or whom the namespace lacks.
    modestly = ["unshare", "--map-user=1", "--map-group=1"] if os.geteuid() == 0 else []
    process = subprocess.Popen([*modestly, program, "-N", "-n", f"eclusa{os.getpid()}",
                                "-f", folder / "squid.conf"])
    try:
        wait_for(lambda: process.poll() is not None
                 or all(is_listening(f"127.0.0.1:{port}") for port in ports.values()), "Squid")
        assert process.poll() is None
        yield {scheme: f"{scheme}://{NAME}:{port}" for scheme, port in ports.items()}
    finally:
        process.terminate()
        process.wait(PATIENCE)
