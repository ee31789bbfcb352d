"""Runs a manifest's containers without Kubernetes: each has its own command, variables, user and
mounts, on a read-only root. They share this network, and the image is this machine's /usr."""
import contextlib
import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import yaml

from .program import ECLUSA, SANITIZER_OPTIONS, assert_no_sanitizer_report
from .wait import PATIENCE

MANIFESTS = Path(__file__).parents[3] / "deploy/kubernetes"
IMAGE = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"]
VERSIONS = itertools.count()


def read_manifest(name, replacements=()):
    """Its objects, by kind and name, after some text has been replaced."""
    text = (MANIFESTS / name).read_text()
    for old, new in dict(replacements).items():
        assert old in text, old
        text = text.replace(old, new)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def project(folder, files):
    """Makes or updates a ConfigMap's or a Secret's volume, in the steps that the kubelet takes."""
    data, version = folder / "..data", f"..version_{next(VERSIONS)}"
    old = data.resolve() if data.exists() else None
    (folder / version).mkdir(parents=True)
    for name, text in files.items():
        (folder / version / name).write_text(text)
    (folder / "..data_tmp").symlink_to(version)
    (folder / "..data_tmp").rename(data)
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    if old:
        shutil.rmtree(old)


class Pod:
    """`data` has the contents of the ConfigMaps and Secrets, by name."""

    def __init__(self, folder, spec, data):
        self.folder, self.spec, self.data = folder, spec, dict(data)
        self.containers = {each["name"]: each
                           for each in spec.get("initContainers", []) + spec["containers"]}
        self.process = None
        self.log_file, self.output_file = folder / "stderr", folder / "stdout"
        for volume in spec["volumes"]:
            (folder / volume["name"]).mkdir(parents=True)
        for name, files in data.items():
            self.update(name, files)

    def update(self, name, files):
        for volume in self.spec["volumes"]:
            if name in (volume.get("configMap", {}).get("name"),
                        volume.get("secret", {}).get("secretName")):
                project(self.folder / volume["name"], files)

    def _command(self, name, words):
        container = self.containers[name]
        user = {**self.spec["securityContext"], **container["securityContext"]}["runAsUser"]
        variables = {"PATH": "/image:/usr/sbin:/usr/bin", "HOME": "/nonexistent",
                     **SANITIZER_OPTIONS}
        for each in container.get("envFrom", []):
            variables.update(self.data[each["configMapRef"]["name"]])
        variables.update({each["name"]: each["value"] for each in container.get("env", [])})

        line = ["bwrap", "--unshare-user", "--uid", str(user), "--cap-drop", "ALL", "--clearenv",
                "--dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind", ECLUSA, "/image/eclusa"]
        for path in IMAGE:
            line += ["--ro-bind-try", path, path]
        for mount in container["volumeMounts"]:
            line += ["--ro-bind" if mount.get("readOnly") else "--bind",
                     self.folder / mount["name"], mount["mountPath"]]
        for pair in variables.items():
            line += ["--setenv", *pair]
        words = words or container.get("command", ["eclusa"]) + container.get("args", [])
        return [*line, "--remount-ro", "/", "--chdir", "/", *words]

    def run(self, name, *words, check=True):
        """Runs a container to its end, or else `words` in it, as `kubectl exec` does."""
        result = subprocess.run(self._command(name, words), capture_output=True, text=True,
                                stdin=subprocess.DEVNULL, timeout=3 * PATIENCE)
        assert_no_sanitizer_report(result.stderr)
        assert not check or result.returncode == 0, result.stderr
        return result

    def start(self, name):
        with open(self.log_file, "w") as log, open(self.output_file, "w") as output:
            self.process = subprocess.Popen(self._command(name, ()), stdin=subprocess.DEVNULL,
                                            stdout=output, stderr=log, start_new_session=True)

    def is_listening(self):
        assert self.process.poll() is None, self.log_file.read_text()
        return "listening on" in self.log_file.read_text()

    def kill(self):
        """Ends all of its processes at once, as the loss of its node does."""
        if self.process and self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            assert_no_sanitizer_report(self.log_file.read_text())
