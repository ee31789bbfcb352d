"""`serve --watch`."""
import json
import os

import pytest

from harness.pod import project
from harness.source import replace_text
from harness.wait import wait_for


def allowing(origin, *methods, **more):
    return json.dumps({"allow": [origin.rule(methods=list(methods))], **more})


def allowed(proxy, origin):
    return {method for method in ("GET", "PUT") if proxy.request(method, origin.url).status == 200}


def wait_until_it_allows(proxy, origin, *methods):
    wait_for(lambda: allowed(proxy, origin) == set(methods), f"a policy for {methods}")


def warning(proxy, text):
    return wait_for(lambda: [each for each in proxy.status()["warnings"] if text in each], text)[0]


def reloads(eclusa):
    return [each.get("error") for each in eclusa.audit() if each.get("action") == "reload"]


def write_in_place(path, text):
    path.write_text(text)


def move_aside_and_write(path, text):
    path.rename(path.with_suffix(".old"))
    path.write_text(text)


def write_and_keep_the_time(path, text):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("save", [write_in_place, replace_text, move_aside_and_write,
                                  write_and_keep_the_time])
def test_each_way_of_saving_is_taken_time_after_time(eclusa, serve, origin, save):
    proxy = serve(allowing(origin, "GET"), "--watch")

    for method in "PUT", "GET":
        save(eclusa.policy_file, allowing(origin, method))
        wait_until_it_allows(proxy, origin, method)

    assert proxy.status()["policy"]["watched"]
    assert reloads(eclusa) == [None, None]


def test_a_config_maps_swap_is_taken_whole(eclusa, serve, origin, tmp_path):
    def version(method, name):
        return {"policy.yaml": f"include: [{name}]", name: allowing(origin, method)}

    project(tmp_path / "map", version("GET", "a.yaml"))
    proxy = serve(None, "--policy", tmp_path / "map/policy.yaml", "--watch")

    for method, name in ("PUT", "a.yaml"), ("GET", "b.yaml"), ("PUT", "b.yaml"):
        project(tmp_path / "map", version(method, name))
        wait_until_it_allows(proxy, origin, method)

    assert reloads(eclusa).count(None) == 3


@pytest.mark.parametrize("spoil, complaint", [
    (lambda path: path.write_text("allow: [{hosts: "), "egress.yaml:"),
    (lambda path: path.unlink(), "No such file"),
], ids=["bad", "missing"])
def test_a_watched_file_that_does_not_load_leaves_the_old_policy_until_it_does(
        eclusa, serve, origin, spoil, complaint):
    proxy = serve(allowing(origin, "GET"), "--watch")

    spoil(eclusa.policy_file)

    assert complaint in warning(proxy, "the last reload failed")
    assert allowed(proxy, origin) == {"GET"}
    eclusa.write_policy(allowing(origin, "PUT"))
    wait_until_it_allows(proxy, origin, "PUT")
    assert not proxy.status()["warnings"]


def test_undoing_a_mistake_clears_the_warning(eclusa, serve, origin):
    proxy = serve(allowing(origin, "GET"), "--watch")
    eclusa.write_policy("alow: []")
    warning(proxy, "alow")

    eclusa.write_policy(allowing(origin, "GET"))

    wait_for(lambda: not proxy.status()["warnings"])


def test_an_include_that_comes_late_is_taken_and_then_watched(eclusa, serve, origin, tmp_path):
    proxy = serve(allowing(origin, "GET"), "--watch")
    eclusa.write_policy("include: [late.yaml]")
    warning(proxy, "late.yaml")

    for method in "PUT", "GET":
        replace_text(tmp_path / "late.yaml", allowing(origin, method))
        wait_until_it_allows(proxy, origin, method)

    assert [bool(error) for error in reloads(eclusa)] == [True, False, False]


@pytest.mark.parametrize("name", ["egress.yaml", "new.yaml"])
def test_a_half_written_file_is_not_taken_though_it_is_valid(eclusa, serve, origin, tmp_path, name):
    proxy = serve([], "--watch")

    with open(tmp_path / name, "w") as file:
        print("allow:", json.dumps([origin.rule()]), file=file, flush=True)
        if name == "new.yaml":
            eclusa.write_policy("include: [new.yaml]")
        assert name in warning(proxy, "is still being written")
        assert not allowed(proxy, origin)
        print("deny:", json.dumps([{"hosts": [origin.name], "methods": ["PUT"]}]), file=file)

    wait_until_it_allows(proxy, origin, "GET")
    assert reloads(eclusa) == [None]


def test_a_home_that_gains_a_policy_uses_it(eclusa, serve, origin):
    proxy = serve(None, "--watch")

    (eclusa.home / "policy.yaml").write_text(allowing(origin, "PUT"))

    wait_until_it_allows(proxy, origin, "PUT")


def test_only_a_server_that_was_asked_to_watches(eclusa, serve, origin):
    plain, watching = serve(allowing(origin, "GET")), serve(allowing(origin, "GET"), "--watch")

    eclusa.write_policy(allowing(origin, "PUT"))

    wait_until_it_allows(watching, origin, "PUT")
    assert allowed(plain, origin) == {"GET"}
    assert "unknown option --watch" in eclusa.run("run", "--watch", "true", status=125).stderr


@pytest.mark.parametrize("policy", ["balanced", "/dev/stdin"])
def test_what_cannot_be_watched_is_refused(eclusa, policy):
    result = eclusa.run("serve", "--listen", "127.0.0.1:0", "--policy", policy, "--watch", status=2)

    assert "--watch needs a policy in a plain file" in result.stderr
