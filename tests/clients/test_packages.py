"""pip, npm, apt and cargo, each with a private registry."""
import base64
import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .archives import sha256, tar, zipped
from .stage import BASIC, KEY, needs

PAYLOAD = random.randbytes(500_000)


def test_pip_installs_a_wheel(make_sandbox, make_site):
    pytest.importorskip("pip", reason="needs pip")
    name = "widget-1.0-py3-none-any.whl"
    wheel = zipped({
        "widget/payload": PAYLOAD,
        "widget-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: widget\nVersion: 1.0\n",
        "widget-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "widget-1.0.dist-info/RECORD": "",
    })
    site = make_site("pip.test", BASIC)
    site.files[f"/{name}"] = wheel
    site.files["/simple/widget/"] = f'<a href="/{name}#sha256={sha256(wheel)}">{name}</a>'.encode()
    sandbox = make_sandbox(site, "--basic", "robot")
    sandbox.variables["PIP_CONFIG_FILE"] = os.devnull

    sandbox.run_once_granted(
        sys.executable, "-m", "pip", "install", "--no-input", "--disable-pip-version-check",
        "--index-url", f"{site.url}/simple/", "--target", "installed", "widget")

    assert sha256((sandbox.folder / "installed/widget/payload").read_bytes()) == sha256(PAYLOAD)


def test_npm_installs_a_scoped_package(make_sandbox, make_site):
    needs("npm")
    manifest = {"name": "@acme/widget", "version": "1.0.0"}
    package = tar({"package/package.json": json.dumps(manifest), "package/payload": PAYLOAD})
    path = "/@acme/widget/-/widget-1.0.0.tgz"
    site = make_site("npm.test")
    site.files[path] = package
    site.files["/@acme%2fwidget"] = json.dumps({
        "name": "@acme/widget", "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": {**manifest, "dist": {
            "tarball": site.url + path,
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode(),
        }}},
    }).encode()
    sandbox = make_sandbox(site, "--service", "npm")
    sandbox.write("package.json", "{}")
    sandbox.write(".npmrc", f"@acme:registry={site.url}/\n"
                            f"//{site.authority}/:_authToken=${{NPM_TOKEN}}\n")

    sandbox.run_once_granted("npm", "install", "--globalconfig", os.devnull, "--no-audit",
                             "--no-update-notifier", "@acme/widget")

    installed = sandbox.folder / "node_modules/@acme/widget/payload"
    assert sha256(installed.read_bytes()) == sha256(PAYLOAD)


def test_apt_updates_and_downloads(make_sandbox, make_site):
    needs("apt-get")
    # Nothing unpacks it, so any bytes will do for the package.
    index = (f"Package: widget\nVersion: 1.0\nArchitecture: all\nFilename: pool/widget.deb\n"
             f"Size: {len(PAYLOAD)}\nSHA256: {sha256(PAYLOAD)}\n").encode()
    site = make_site("apt.test", BASIC)
    site.files = {
        "/pool/widget.deb": PAYLOAD,
        "/dists/stable/main/binary-all/Packages": index,
        "/dists/stable/Release": (
            "Suite: stable\nDate: Mon, 01 Jan 2024 00:00:00 UTC\nArchitectures: all\n"
            f"Components: main\nSHA256:\n {sha256(index)} {len(index)} main/binary-all/Packages\n"
        ).encode(),
    }
    sandbox = make_sandbox(site, "--basic", "robot")
    for folder in ["etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial",
                   "var/cache/apt/archives/partial"]:
        (sandbox.folder / "root" / folder).mkdir(parents=True)
    sandbox.write("root/var/lib/dpkg/status", "")
    sandbox.write("root/etc/apt/sources.list", f"deb [trusted=yes] {site.url} stable main\n")
    sandbox.variables["APT_CONFIG"] = str(sandbox.write("apt.conf", f"""
        Dir "{sandbox.folder}/root";
        APT::Sandbox::User "root";
        Acquire::https::CaInfo "{sandbox.variables['SSL_CERT_FILE']}";
    """))

    sandbox.run_once_granted("apt-get", "update", "--error-on=any")
    sandbox.run("apt-get", "download", "widget")

    assert sha256((sandbox.folder / "widget_1.0_all.deb").read_bytes()) == sha256(PAYLOAD)


@pytest.fixture
def toolchain():
    """The folder of cargo and rustc themselves, since rustup's stand-ins need the real home."""
    cargo = needs("cargo")
    if shutil.which("rustup"):
        cargo = subprocess.run(["rustup", "which", "cargo"], capture_output=True, text=True,
                               env={**os.environ, "RUSTUP_AUTO_INSTALL": "0"}).stdout.strip()
    words = cargo and subprocess.check_output([cargo, "--version"], text=True).split()
    if not words or [int(part) for part in words[1].split(".")[:2]] < [1, 74]:
        pytest.skip("needs cargo 1.74, for a registry that demands a token")
    return Path(cargo).parent


def test_cargo_fetches_from_a_sparse_registry(make_sandbox, make_site, toolchain):
    def manifest(name):
        return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'

    names = [f"widget{number}" for number in range(12)]  # cargo asks for them all at once
    site = make_site("cargo.test", KEY)
    site.files["/index/config.json"] = json.dumps({"dl": f"{site.url}/crates",
                                                   "auth-required": True}).encode()
    for name in names:
        crate = tar({f"{name}-1.0.0/Cargo.toml": manifest(name), f"{name}-1.0.0/src/lib.rs": "",
                     f"{name}-1.0.0/payload": PAYLOAD})
        site.files[f"/crates/{name}/1.0.0/download"] = crate
        site.files[f"/index/wi/dg/{name}"] = json.dumps({
            "name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(crate),
        }).encode()
    sandbox = make_sandbox(site, "--header", "Authorization: {}",
                           "--env", "CARGO_REGISTRIES_ACME_TOKEN")
    sandbox.variables["PATH"] = f"{toolchain}:{os.environ['PATH']}"
    sandbox.write(".cargo/config.toml", f'[registries.acme]\nindex = "sparse+{site.url}/index/"\n'
                                        'credential-provider = "cargo:token"\n')
    sandbox.write("src/lib.rs", "")
    sandbox.write("Cargo.toml", manifest("app") + "[dependencies]\n" + "".join(
        f'{name} = {{ version = "1", registry = "acme" }}\n' for name in names))

    result = sandbox.run_once_granted("cargo", "fetch")

    unpacked = sandbox.folder.glob(".cargo/registry/src/*/*/payload")
    assert [sha256(path.read_bytes()) for path in unpacked] == [sha256(PAYLOAD)] * len(names)
    assert "spurious" not in result.stderr, "cargo had to try again"
