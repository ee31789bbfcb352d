import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.wait import PATIENCE, wait_for

pytest_plugins = ["harness.fixtures"]

HERE = Path(__file__).parent


class Machine:
    """A throwaway copy of this one, booted by systemd, with the user `operator1` in sudoers."""

    def __init__(self, folder):
        builds = Path(os.environ["ECLUSA_BUILDS"])
        assert (builds / "clone").is_dir() and (builds / "tarball").is_dir()
        assert list(builds.glob("*.deb"))
        self.process = subprocess.Popen([HERE / "boot", folder, builds, HERE.parents[1]],
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                        stderr=subprocess.PIPE, text=True)
        pid = self.process.stdout.readline()
        if not pid:
            pytest.skip(f"systemd cannot be booted here: {self.process.communicate()[1].strip()}")
        self.init = int(pid)

    def await_boot(self):
        comm = Path(f"/proc/{self.init}/comm")
        wait_for(lambda: comm.read_text() == "systemd\n", "systemd")
        wait_for(lambda: self.sh("systemctl is-active multi-user.target", status=None).returncode
                 == 0, "the boot")
        self.sh("echo 127.0.0.1 $(hostname) >>/etc/hosts; useradd --create-home operator1; "
                "echo 'operator1 ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/operator1")

    def sh(self, script, input="", status=0, user="root"):
        result = subprocess.run(
            ["nsenter", "--target", str(self.init), "--all", "setpriv", f"--reuid={user}",
             f"--regid={user}", "--init-groups", "--reset-env", "sh", "-ec", f"cd; {script}"],
            input=input, capture_output=True, text=True, timeout=9 * PATIENCE)
        assert status is None or result.returncode == status, result.stdout + result.stderr
        return result

    def as_user(self, script, **options):
        return self.sh(script, user="operator1", **options)

    def halt(self):
        os.kill(self.init, signal.SIGKILL)
        self.process.wait(PATIENCE)


@pytest.fixture
def machine(tmp_path):
    if not os.environ.get("ECLUSA_ISOLATED") or os.stat("/etc").st_uid != 0:
        pytest.skip("booting systemd takes root, and namespaces")
    booted = Machine(tmp_path)
    try:
        booted.await_boot()
        yield booted
        print(booted.sh("journalctl --no-pager --unit eclusa --lines 40", status=None).stdout)
    finally:
        booted.halt()
