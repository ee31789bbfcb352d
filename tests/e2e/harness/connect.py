"""ssh through `eclusa connect`. Import `ssh_origin_fixture` to have `ssh_origin`."""
import shlex
import shutil
import subprocess

import pytest

from .program import ECLUSA, SANITIZER_OPTIONS, assert_no_sanitizer_report
from .wait import PATIENCE


def inside(**variables):
    """The environment of a sandbox, which has no home."""
    return {**SANITIZER_OPTIONS, **variables}


@pytest.fixture(name="ssh_origin")
def ssh_origin_fixture(make_origin, tmp_path):
    """A real sshd, which lets `guest` in with the key in the file `key`."""
    sshd = shutil.which("sshd")
    if not (sshd and all(map(shutil.which, ["ssh", "ssh-keygen", "bwrap"]))):
        pytest.skip("needs sshd, ssh and bubblewrap")
    key, passwd = tmp_path / "key", tmp_path / "passwd"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    passwd.write_text(f"guest:*:1000:1000::{tmp_path}:/bin/sh\n")

    # As an ordinary user, sshd needs no account or folder of its own.
    command = ["bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev-bind", "/", "/",
               "--ro-bind", passwd, "/etc/passwd", sshd, "-i", "-f", "/dev/null", "-h", key,
               "-E", tmp_path / "sshd.log", "-o", f"AuthorizedKeysFile={key}.pub",
               "-o", "StrictModes=no"]
    return make_origin(name="git.test", tls=False, raw=lambda wire: subprocess.run(
        command, stdin=wire.socket, stdout=wire.socket, timeout=PATIENCE))


def ssh(proxy, origin, *command, **options):
    folder = proxy.eclusa.folder
    (folder / "known_hosts").write_text("origin " + (folder / "key.pub").read_text())
    settings = {"ProxyCommand": f"{shlex.quote(ECLUSA)} connect %h %p", "BatchMode": "yes",
                "UserKnownHostsFile": "known_hosts", "HostKeyAlias": "origin",
                "KexAlgorithms": "curve25519-sha256"}
    result = proxy.tool("ssh", "-F", "/dev/null", "-i", "key", "-p", origin.port,
                        *(f"-o{name}={value}" for name, value in settings.items()),
                        f"guest@{origin.name}", *command, env=inside(), **options)
    assert_no_sanitizer_report(result.stderr)
    return result
