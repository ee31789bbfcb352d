"""The fixtures of every suite. A conftest.py names this module in `pytest_plugins`."""
import pytest

from .dns import StubDns
from .origin import Origin
from .pki import Authority


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def dns():
    server = StubDns()
    yield server
    server.close()


@pytest.fixture
def make_origin(authority, dns):
    """Starts an origin and gives it a name. `tls` is True, False, or a server's SSLContext."""
    origins = []

    def make(handler=None, *, name="api.test", address="127.0.0.1", port=0, tls=True, raw=None):
        context = authority.server_context(name) if tls is True else tls or None
        origins.append(Origin(name, address, port, context, handler, raw))
        dns.set(name, address)
        return origins[-1]

    yield make
    for each in origins:
        each.close()


@pytest.fixture
def origin(make_origin):
    """An HTTPS origin that answers 200."""
    return make_origin()
