"""Real clients reach an HTTPS origin from under `eclusa run`, with no step by the user."""
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.run import PYTHON, SYSTEM_PATH, host_fixture, needs  # noqa: F401

KEY = "real-key-3be07f41"
JAVA_SOURCE = """class Get { public static void main(String[] words) throws Exception {
    new java.net.URL(words[0]).openStream().transferTo(System.out);
} }"""
PAGES = {
    "/hello": "from the origin",
    "/app.git/info/refs": "1" * 40 + "\trefs/heads/from-the-origin\n",
    "/app.git/HEAD": "ref: refs/heads/from-the-origin\n",
    "/debian/Packages": "Package: from-the-origin\nVersion: 1\nArchitecture: all\n",
    "/simple/widget/": '<a href="widget-4.5.6-py3-none-any.whl">widget</a>',
    "/widget": json.dumps({"name": "widget", "dist-tags": {"latest": "4.5.6"},
                           "versions": {"4.5.6": {"name": "widget", "version": "4.5.6"}}}),
    "/api/v3/user": json.dumps({"login": "from-the-origin"}),
    "/api/v1/crates": json.dumps({"crates": [{"name": "widget", "max_version": "4.5.6"}],
                                  "meta": {"total": 1}}),
}
APT = ("-o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=- "
       "-o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD/cache -o APT::Sandbox::User=$(id -un)")

# What it needs, a script in which $1 is the origin's URL, and what that prints.
CLIENTS = {
    "curl": ("curl", "curl -sS $1/hello", "from the origin"),
    "system bundle": ("curl", "env -i curl -sS $1/hello", "from the origin"),
    "wget": ("wget", "wget -nv -O - $1/hello", "from the origin"),
    "git": ("git", "git ls-remote $1/app.git", "from-the-origin"),
    "apt": ("apt-get", 'mkdir -p lists/partial cache; echo "deb [trusted=yes] $1/debian /" '
            f">sources.list; apt-get {APT} update && apt-cache {APT} pkgnames from-",
            "from-the-origin"),
    "pip": ("python pip", f"{PYTHON} -m pip index versions --disable-pip-version-check "
            "--no-index --find-links $1/simple/widget/ widget", "4.5.6"),
    "requests": ("python requests", f"{PYTHON} -c 'import requests, sys; "
                 "print(requests.get(sys.argv[1]).text)' $1/hello", "from the origin"),
    "urllib": ("python ssl", f"{PYTHON} -c 'import urllib.request, sys; "
               "print(urllib.request.urlopen(sys.argv[1]).read())' $1/hello", "from the origin"),
    "fetch": ("node", "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' "
              "$1/hello", "from the origin"),
    "npm": ("npm", "npm view --no-update-notifier --registry $1 widget version", "4.5.6"),
    "gh": ("gh", "GH_NO_UPDATE_NOTIFIER=1 gh api $1/api/v3/user", "from-the-origin"),
    "java": ("javac", "java -XX:TieredStopAtLevel=1 Get.java $1/hello", "from the origin"),
}


@pytest.fixture
def origin(make_origin):
    def answer(wire, request):
        pages = {**PAGES, "/index/config.json": json.dumps({"dl": made.url, "api": made.url})}
        page = pages.get(request.target.partition("?")[0].replace("//", "/"))
        if page is None:
            return wire.reply(b"", "404 Not Found")
        kind = {"{": "application/json", "<": "text/html"}.get(page[0], "text/plain")
        wire.reply(page.encode(), headers={"Content-Type": kind})

    made = make_origin(answer)
    return made


def grant_key(host, origin):
    host.set_secret("acme", KEY, "--host", origin.name, "--env", "GH_TOKEN")
    host.write_policy([origin.rule(secret="acme")])


def assert_inspected(origin):
    """Only a connection that eclusa has opened up can have been given the key."""
    assert {request.get("Authorization").split()[-1] for request in origin.requests} == {KEY}


@pytest.mark.parametrize("client", CLIENTS)
def test_the_client_trusts_the_ca(host, origin, client):
    needed, script, expected = CLIENTS[client]
    if not needed.startswith("python "):
        needs(needed)
    elif host.call(PYTHON, "-c", f"import {needed.split()[1]}", status=None).returncode != 0:
        pytest.skip(f"needs {needed}")
    host.write("Get.java", JAVA_SOURCE)
    grant_key(host, origin)

    result = host.sealed(["sh", "-c", script, client, origin.url])

    assert expected in result.stdout, result.stderr
    assert_inspected(origin)


def test_cargo_trusts_the_ca(host, origin):
    cargo, flags = shutil.which("cargo", path=SYSTEM_PATH), []
    if shutil.which("rustup"):
        found = subprocess.run(["rustup", "which", "cargo"], capture_output=True, text=True,
                               env={**os.environ, "RUSTUP_AUTO_INSTALL": "0"}).stdout.strip()
        if found:
            cargo, flags, host.user = found, ["--read", Path(found).parents[1]], None
    version = host.call(cargo, "--version").stdout.split()[1] if cargo else "0.0"
    if [int(part) for part in version.split(".")[:2]] < [1, 68]:
        pytest.skip("needs cargo 1.68, for an index over HTTP")
    grant_key(host, origin)

    result = host.sealed([cargo, "search", f"--index=sparse+{origin.url}/index/", "widget"], *flags)

    assert "4.5.6" in result.stdout
    assert_inspected(origin)
