"""What a worker gives up, what is kept from it, and what `status` says where that cannot be."""
import ctypes
import errno
import os
import resource
import signal
import ssl
import string
import struct
import subprocess
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from harness.memory import derived_key, holds, home_key, places
from harness.processes import Family
from harness.program import ECLUSA
from harness.run import Run, host_fixture  # noqa: F401
from harness.wait import wait_for
from harness.wire import dial

SECRET = "<secret>^{|}~" * 10
METRICS = ("--metrics", "127.0.0.1:0")
NO_CAPABILITIES = "0" * 16
ALLOW, FAIL_WITH, EQUALS, PR_SET_SECCOMP, SET_FILTER = 0x7FFF0000, 0x50000, 4, 22, 1

locks_memory = pytest.mark.skipif(
    b"__asan_init" in Path(ECLUSA).read_bytes()
    or 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < 2 << 20,
    reason="needs a build without ASan, and 2 MiB of `ulimit -l`")


def facts(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def failing(call, code, first_argument=None):
    """For `preexec_fn`: the system call fails, as it does on an older kernel or in a container."""
    def install():
        library = ctypes.CDLL("libseccomp.so.2")
        library.seccomp_init.restype = ctypes.c_void_p
        rules = ctypes.c_void_p(library.seccomp_init(ALLOW))
        test = struct.pack("IIQQ", 0, EQUALS, first_argument or 0, 0)
        assert library.seccomp_rule_add_array(
            rules, FAIL_WITH | code, library.seccomp_syscall_resolve_name(call.encode()),
            first_argument is not None, test) == library.seccomp_load(rules) == 0

    return install


def ca_key(eclusa):
    """The private number, in the byte order of a file and in that of OpenSSL's arithmetic."""
    alphabet = string.digits + string.ascii_uppercase + string.ascii_lowercase
    passphrase = "".join(alphabet[byte % 62] for byte in derived_key(eclusa, "eclusa ca", 48))
    key = load_pem_private_key((eclusa.home / "ca.key").read_bytes(), passphrase.encode())
    return [key.private_numbers().private_value.to_bytes(32, order) for order in ("big", "little")]


@pytest.fixture
def busy(eclusa, origin, serve):
    """Starts a server, and has it sign a leaf and send a secret."""
    def start(*arguments, **options):
        eclusa.set_secret("acme", SECRET, "--host", "api.test")
        proxy = serve([origin.rule(secret="acme")], *arguments, **options)
        assert proxy.get(origin.url).status == 200
        return proxy

    return start


def test_workers_their_replacements_and_the_monitor_are_confined(busy):
    proxy = busy(*METRICS)
    filters = int(facts(proxy.process.pid)["Seccomp_filters"][0])

    def assert_confined(pid):
        wait_for(lambda: int(facts(pid)["Seccomp_filters"][0]) == filters + 1, "its own filter")
        assert [facts(pid)[name] for name in ("Seccomp", "NoNewPrivs", "CapPrm", "CapEff")] == [
            ["2"], ["1"], [NO_CAPABILITIES], [NO_CAPABILITIES]]

    first, = proxy.status()["workers"]
    assert_confined(first)
    assert_confined(Family(proxy.process.pid).pid_of("eclusa-monitor"))
    os.kill(first, signal.SIGKILL)
    assert_confined(wait_for(lambda: set(proxy.status()["workers"]) - {first}).pop())


@pytest.mark.isolated
def test_a_worker_holds_neither_the_master_key_nor_the_ca_key(busy, eclusa):
    proxy = busy(*METRICS)
    keeper, (worker,) = proxy.process.pid, proxy.status()["workers"]
    monitor = Family(keeper).pid_of("eclusa-monitor")
    master = eclusa.key_file.read_text().strip()
    keys = [master.encode(), bytes.fromhex(master), home_key(eclusa), *ca_key(eclusa)]

    assert holds(keeper, home_key(eclusa)) and any(holds(keeper, key) for key in ca_key(eclusa))
    assert holds(worker, SECRET.encode())
    assert not any(holds(worker, key) for key in keys)
    assert not any(holds(monitor, key) for key in [*keys, SECRET.encode()])


@pytest.mark.isolated
@locks_memory
def test_secrets_and_keys_are_in_locked_memory(busy, eclusa):
    proxy = busy()
    keeper, (worker,) = proxy.process.pid, proxy.status()["workers"]
    eclusa.record(status=200)

    for pid, spellings in [(worker, [SECRET.encode()]), (keeper, [SECRET.encode()]),
                           (keeper, [home_key(eclusa)]), (keeper, ca_key(eclusa))]:
        assert {"lo" in flags for value in spellings for flags in places(pid, value)} == {True}
    assert proxy.status()["confinement"]["memory_locked"]


@locks_memory
def test_status_says_when_secrets_outgrow_the_locked_memory(busy, eclusa):
    proxy = busy(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (1 << 20,) * 2))
    assert proxy.status()["confinement"]["memory_locked"]

    for number in range(20):
        eclusa.set_secret(f"large-{number}", "x" * 16000, "--host", "api.test")

    assert not proxy.status()["confinement"]["memory_locked"]


@pytest.mark.parametrize("key, word, withhold", [
    ("landlock", "Landlock", failing("landlock_create_ruleset", errno.ENOSYS)),
    ("seccomp", "seccomp", failing("prctl", errno.EINVAL, first_argument=PR_SET_SECCOMP)),
    ("memory_locked", "ulimit -l", lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))),
], ids=["landlock", "seccomp", "memory"])
def test_it_serves_without_a_mechanism_and_status_says_so(busy, eclusa, key, word, withhold):
    confinement = busy(preexec_fn=withhold).status()["confinement"]

    gap, = [each for each in confinement["gaps"] if word in each]
    assert confinement[key] is False
    assert gap in eclusa.run("status").stdout


@pytest.mark.parametrize("key, call", [("landlock", "landlock_restrict_self"),
                                       ("seccomp", "seccomp")])
def test_a_worker_that_fails_to_confine_itself_serves_nobody(busy, eclusa, key, call):
    if not busy().status()["confinement"][key]:
        pytest.skip(f"needs {key}")
    withhold = failing(call, errno.ENOMEM, first_argument=SET_FILTER if key == "seccomp" else None)

    result = eclusa.run("serve", "--listen", "127.0.0.1:0", preexec_fn=withhold, status=2)

    assert key in result.stderr.lower() and "listening" not in result.stderr


def test_a_worker_still_follows_openssls_configuration(authority, eclusa, make_origin, serve):
    (config := eclusa.folder / "openssl.cnf").write_text(
        "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
        "[c]\nMinProtocol = TLSv1.3\n")
    context = authority.server_context("api.test")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    origin = make_origin(tls=context)

    assert [serve([origin.rule()], env={**eclusa.environment, **more}).get(origin.url).status
            for more in ({}, {"OPENSSL_CONF": str(config)})] == [200, 502]


def test_no_process_of_eclusas_can_be_read_by_its_own_user(host):
    if not host.user:
        pytest.skip("needs a user without privileges")
    server = Run(host.spawn(host.program, "serve", "--listen", "127.0.0.1:0", *METRICS,
                            stderr=subprocess.STDOUT))
    server.expect("(metrics)")
    run = host.shell()
    members = {**Family(server.process.pid).members, **Family(run.process.pid).members}
    init = Family(Family(run.process.pid).pid_of("bwrap")).members

    def can_read(pid):
        return host.call("cat", f"/proc/{pid}/environ", status=None).returncode == 0

    ours = {pid: name for pid, (name, _) in members.items() if pid not in init}
    assert {"eclusa", "eclusa-worker", "eclusa-warden"} <= set(ours.values())
    assert [name for pid, name in ours.items() if can_read(pid)] == []
    assert can_read(host.spawn("cat").pid)


@pytest.fixture
def as_root(host):
    """Starts `serve --user` as root, with root's variables, and the home of the host's user."""
    if not host.user:
        pytest.skip("changing users takes real root")

    def start(*arguments, user=host.user.pw_name, home=host.home):
        return Run(host.spawn(host.program, "serve", "--user", user, "--key-file", host.key_file,
                              *(["--home", home] if home else []), *host.upstream_options,
                              *arguments, user=0, group=0, extra_groups=[0],
                              stderr=subprocess.STDOUT))

    return start


def test_root_becomes_the_user_once_it_listens_and_before_it_writes(as_root, host, make_origin):
    origin = make_origin(tls=False)
    host.write_policy([origin.rule()])
    config = host.write("serve.yaml", "sandboxes: [{name: ann, sources: [127.0.0.11]}]")

    server = as_root("--listen", "127.0.0.1:81", "--anonymous", "--workers", "1",
                     "--config", config)
    server.expect("listening on")

    assert {path.lstat().st_uid for path in host.user_home.rglob("*")} == {host.user.pw_uid}
    for pid in Family(server.process.pid).members:
        assert [facts(pid)[name] for name in ("Uid", "Gid", "CapPrm", "NoNewPrivs")] == [
            [str(host.user.pw_uid)] * 4, [str(host.user.pw_gid)] * 4, [NO_CAPABILITIES], ["1"]]
        assert "0" not in facts(pid)["Groups"]
        host.call("cat", f"/proc/{pid}/environ", status=1)
    with dial("127.0.0.1:81") as wire:
        wire.send_head(f"GET {origin.url}/ HTTP/1.1", {"Host": origin.authority})
        assert wire.read_message().status == 200
    assert host.json("status")["instances"][0]["confinement"]["unprivileged"]
    assert "ann" in host.run("sandbox", "ls").stdout


def test_the_usual_home_is_the_users_and_not_roots(as_root, host):
    if os.path.exists(host.user.pw_dir):
        pytest.skip("needs a user whose home does not exist")

    assert f"cannot create {host.user.pw_dir}" in as_root(home=None).rest()


def test_a_user_that_it_cannot_become_stops_it(as_root, host):
    assert 'no user "no-such-user"' in as_root(user="no-such-user").rest()
    assert "only root can" in host.run("serve", "--user", "root", status=2).stderr
    assert not host.home.exists()


def test_status_says_when_it_runs_as_root(busy):
    confinement = busy().status()["confinement"]

    assert confinement["unprivileged"] == (os.geteuid() != 0)
    assert ("--user" in str(confinement["gaps"])) == (os.geteuid() == 0)
