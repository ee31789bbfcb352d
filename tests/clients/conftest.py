import contextlib
import os
import socket

import pytest

from .stage import BEARER, KEY, Sandbox, Site, needs, running

pytest_plugins = ["conftest"]  # that of tests/e2e

HAPROXY = """
global
    nbthread 1
    maxconn 100
defaults
    mode http
    timeout connect 20s
    timeout client 60s
    timeout server 60s
listen site
    bind fd@{descriptor} ssl crt {certificate} alpn h2,http/1.1
    http-request set-header X-Arrived-By HTTP/%[req.ver]
    server origin 127.0.0.1:{port}
"""


def pytest_runtest_setup():
    # Given a route, some of these clients would call their makers.
    if not os.environ.get("ECLUSA_ISOLATED"):
        pytest.skip("needs a network namespace, and none can be made here")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(params=["h1-origin", pytest.param("h2-origin", marks=pytest.mark.slow)])
def origin_offers_http2(request):
    return request.param == "h2-origin"


@pytest.fixture
def make_site(authority, cleanup, make_origin, origin_offers_http2, tmp_path):
    """Starts a site. For HTTP/2 it stands behind haproxy, which adds `X-Arrived-By`."""
    def make(name, credential=BEARER):
        site = Site(name, credential)
        site.port = make_origin(site, name=name, tls=not origin_offers_http2).port
        if origin_offers_http2:
            settings = tmp_path / f"{name}.cfg"
            with socket.create_server(("127.0.0.1", 0)) as listener:
                settings.write_text(HAPROXY.format(descriptor=listener.fileno(), port=site.port,
                                                   certificate=authority.server_file(name)))
                cleanup.enter_context(running([needs("haproxy"), "-db", "-f", settings],
                                              pass_fds=[listener.fileno()]))
                site.port = listener.getsockname()[1]
        return site

    return make


@pytest.fixture
def make_sandbox(cleanup, eclusa, serve, tmp_path):
    """Stores the site's key with `secret_options`, and serves a policy that does not yet grant it.

    A client that sends no password to a proxy is known by its `own_listener`.
    """
    def make(site, *secret_options, other_rules=(), own_listener=False):
        eclusa.set_secret("key", KEY, "--host", site.name, *secret_options)
        proxy = serve([site.rule(), *other_rules])
        if own_listener:
            eclusa.run("sandbox", "create", "task", "--listen", "127.0.0.1:0")
        folder = tmp_path / "sandbox"
        folder.mkdir()
        sandbox = Sandbox(folder, proxy, site, other_rules, "task" if own_listener else "default")
        cleanup.callback(sandbox.assert_holds_no_key)
        return sandbox

    return make
