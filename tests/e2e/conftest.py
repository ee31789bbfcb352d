import contextlib
import os

import pytest

from harness.clock import Clock, build_library
from harness.crowd import Crowd
from harness.http2 import Site
from harness.namespace import mounted
from harness.parent import NAME, MockParent
from harness.program import Eclusa, Server, assert_no_sanitizer_report
from harness.sandbox import echo

pytest_plugins = ["harness.fixtures"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("isolated") and not os.environ.get("ECLUSA_ISOLATED"):
        pytest.skip("needs a network namespace, and none can be made here")


@pytest.fixture
def eclusa(tmp_path):
    program = Eclusa(tmp_path)
    yield program
    for server in program.servers:
        server.stop()
    for server in program.servers:
        assert_no_sanitizer_report(server.log)
        assert "Aborted" not in server.log and "Segmentation" not in server.log, server.log


@pytest.fixture
def serve(eclusa, dns, authority):
    """Starts the proxy on a policy: YAML, a dictionary, or a list of allow rules.

    Options given in `arguments` replace the usual ones; `options` go to Popen.
    """
    def start(policy, *arguments, **options):
        usual = {"--listen": "127.0.0.1:0", "--workers": "1", "--resolver": dns.endpoint,
                 "--upstream-ca": authority.path}
        if policy is not None:
            eclusa.write_policy({"allow": policy} if isinstance(policy, list) else policy)
            usual["--policy"] = eclusa.policy_file
        words = [word for pair in usual.items() if pair[0] not in arguments for word in pair]
        return Server(eclusa, [*words, *arguments], **options)

    return start


@pytest.fixture
def plain(make_origin):
    return make_origin(tls=False)


@pytest.fixture
def raw(make_origin):
    return make_origin(name="raw.test", tls=False, raw=echo)


@pytest.fixture
def site(make_origin):
    return Site(make_origin)


@pytest.fixture
def make_parent(authority, dns):
    """Starts a mock upstream proxy and gives it its name."""
    with contextlib.ExitStack() as parents:
        def make(secure=False):
            parent = MockParent(authority.server_context(NAME) if secure else None)
            parents.callback(parent.close)
            dns.set(NAME, parent.address)
            return parent

        yield make


@pytest.fixture
def crowd(eclusa, make_origin):
    return Crowd(eclusa, make_origin)


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def clock(clock_library, eclusa):
    return Clock(clock_library, eclusa)


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 256 KiB. A test that uses it is marked `isolated`."""
    folder = tmp_path / "disk"
    folder.mkdir()
    with mounted(folder, "-t", "tmpfs", "-o", "size=256k", "tmpfs"):
        yield Disk(folder)


class Disk:
    def __init__(self, folder):
        self.folder = folder
        self.ballast = folder / "ballast"

    def fill(self):
        with pytest.raises(OSError, match="No space"):
            self.ballast.write_bytes(bytes(1 << 20))

    def make_room(self):
        self.ballast.unlink()
