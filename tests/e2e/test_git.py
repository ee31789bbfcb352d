"""Real git clones and pushes over HTTPS, with a key that it does not hold."""
import random

import pytest

from harness.git import GIT_ENVIRONMENT, commit, git, serve_git
from harness.wire import basic

KEY = "real-key-0d41b6e2"
CREDENTIALS = basic("robot", KEY)


@pytest.fixture
def remote(tmp_path):
    """A bare repository with one commit."""
    git(tmp_path, "init", "-b", "main", "seed")
    commit(tmp_path / "seed", "data", random.randbytes(300_000))
    git(tmp_path, "clone", "--bare", "seed", "served/project.git")
    return tmp_path / "served" / "project.git"


@pytest.fixture
def origin(eclusa, make_origin, remote):
    """Serves the repository through `git http-backend`, to those who have the key."""
    def answer(wire, request):
        wire.read_body(request)
        if request.get("Authorization") != CREDENTIALS:
            return wire.reply(b"", "401 Unauthorized", {"WWW-Authenticate": 'Basic realm="git"'})
        serve_git(remote.parent, wire, request)

    eclusa.set_secret("forge", KEY, "--host", "git.test", "--basic", "robot", "--env", "FORGE_KEY")
    return make_origin(answer, name="git.test")


def clone(proxy, origin, **options):
    return proxy.tool("git", "clone", f"{origin.url}/project.git", "work", env=GIT_ENVIRONMENT,
                      **options)


def push(proxy, **options):
    return proxy.tool("git", "-C", "work", "push", env=GIT_ENVIRONMENT, **options)


def test_git_clones_and_pushes_over_2_mib_without_the_key(origin, remote, serve, tmp_path):
    proxy = serve([origin.rule(secret="forge")])

    clone(proxy, origin)
    assert git(tmp_path / "work", "rev-parse", "HEAD") == git(remote, "rev-parse", "main")
    pushed = commit(tmp_path / "work", "large", random.randbytes(3 << 20))
    push(proxy)

    assert git(remote, "rev-parse", "main") == pushed
    git(remote, "fsck", "--strict")
    probe, pack = (request for request in origin.requests
                   if request.target.endswith("/git-receive-pack"))
    assert probe.body == b"0000"
    assert pack.get("Transfer-Encoding") == "chunked" and len(pack.body) > 2 << 20
    assert {request.get("Authorization") for request in origin.requests} == {CREDENTIALS}
    assert KEY not in str(proxy.variables)


def test_a_clone_whose_request_is_compressed_works(origin, remote, serve, tmp_path):
    for number in range(40):
        git(remote, "branch", f"topic-{number}")
    proxy = serve([origin.rule(secret="forge")])

    clone(proxy, origin)

    assert "gzip" in [request.get("Content-Encoding") for request in origin.requests]
    git(tmp_path / "work", "rev-parse", "origin/topic-39")


def test_without_the_grant_the_clone_fails(origin, serve):
    result = clone(serve([origin.rule()]), origin, check=False)

    assert result.returncode != 0
    assert {request.get("Authorization") for request in origin.requests} == {None}


def test_a_rule_for_fetching_lets_no_push_through(origin, remote, serve, tmp_path):
    proxy = serve([origin.rule(secret="forge", paths=["/*/info/refs", "/*/git-upload-pack"])])
    clone(proxy, origin)
    before = git(remote, "rev-parse", "main")
    commit(tmp_path / "work", "small", b"text")

    result = push(proxy, check=False)

    assert result.returncode != 0 and "403" in result.stderr
    assert git(remote, "rev-parse", "main") == before


def test_git_shows_why_it_was_refused(origin, serve):
    result = clone(serve([origin.rule(paths=["/other.git/**"])]), origin, check=False)

    assert "path_not_allowed" in result.stderr
    assert not origin.requests
