import contextlib
import os

import pytest

from harness.wait import wait_for

from .stage import BEARER, KEY, Sandbox, Site, free_port, needs, running

pytest_plugins = ["conftest"]  # that of tests/e2e

# haproxy 2.6 would not do: it ends an HTTP/2 stream cleanly when the reply behind it is cut.
NGINX = """
daemon off;
master_process off;
user root;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_max_body_size 0;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate {certificate};
        ssl_certificate_key {certificate};
        location / {{
            proxy_pass http://127.0.0.1:{site_port};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header X-Arrived-By $server_protocol;
        }}
    }}
}}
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
    """Starts a site. For HTTP/2 it stands behind nginx, which adds `X-Arrived-By`."""
    def make(name, credential=BEARER):
        site = Site(name, credential)
        site.port = make_origin(site, name=name, tls=not origin_offers_http2).port
        if origin_offers_http2:
            folder, port = tmp_path / name, free_port()
            folder.mkdir()
            (folder / "nginx.conf").write_text(NGINX.format(
                port=port, site_port=site.port, certificate=authority.server_file(name)))
            cleanup.enter_context(running([needs("nginx"), "-p", folder, "-c", "nginx.conf",
                                           "-e", "stderr"]))
            wait_for((folder / "nginx.pid").exists, "nginx")  # written once it listens
            site.port = port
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
