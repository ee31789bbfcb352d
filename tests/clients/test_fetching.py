"""curl, wget and git."""
import random

import pytest

from harness.git import GIT_ENVIRONMENT, commit, git, serve_git

from .stage import BASIC, needs


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl_uploads_and_downloads(make_sandbox, make_site, origin_offers_http2, version):
    needs("curl")
    site = make_site("api.test")
    site.files["/data"] = random.randbytes(3 << 20)
    sandbox = make_sandbox(site, "--env", "API_KEY")
    upload = sandbox.write("up", random.randbytes(3 << 20))

    result = sandbox.run_once_granted(
        "curl", "-sSf", f"--http{version}", "--oauth2-bearer", sandbox.variables["API_KEY"],
        "--data-binary", "@up", "-o", "down", "-w", "%{http_version}", f"{site.url}/data")

    (request,) = site.admitted
    assert (request.body == upload.read_bytes()) is True
    assert ((sandbox.folder / "down").read_bytes() == site.files["/data"]) is True
    assert result.stdout == version
    if origin_offers_http2:
        assert request.get("X-Arrived-By") == "HTTP/2.0"


def test_wget_downloads(make_sandbox, make_site):
    needs("wget")
    site = make_site("files.test")
    site.files["/data"] = random.randbytes(3 << 20)
    sandbox = make_sandbox(site)
    sandbox.write(".wgetrc", f"ca_certificate = {sandbox.variables['SSL_CERT_FILE']}\n")

    sandbox.run_once_granted("wget", "-nv", f"{site.url}/data")

    assert ((sandbox.folder / "data").read_bytes() == site.files["/data"]) is True


def test_git_clones_and_pushes_3_mib(make_sandbox, make_site, tmp_path):
    needs("git")
    git(tmp_path, "init", "-b", "main", "seed")
    first = commit(tmp_path / "seed", "data", random.randbytes(300_000))
    remote = tmp_path / "served/project.git"
    git(tmp_path, "clone", "--bare", "seed", remote)
    site = make_site("git.test", BASIC)
    site.answer = lambda wire, request: serve_git(remote.parent, wire, request)
    sandbox = make_sandbox(site, "--basic", "robot")
    sandbox.variables.update(GIT_ENVIRONMENT)

    sandbox.run_once_granted("git", "clone", f"{site.url}/project.git", "work")
    assert git(sandbox.folder / "work", "rev-parse", "HEAD") == first
    pushed = commit(sandbox.folder / "work", "large", random.randbytes(3 << 20))
    sandbox.run("git", "-C", "work", "push")

    assert git(remote, "rev-parse", "main") == pushed
    assert max(len(request.body) for request in site.admitted) > 3 << 20
    git(remote, "fsck", "--strict")
