"""What lets a server start from files alone: declared sandboxes, Vault's token in a file, and
placeholders that are the same in every home."""
import json

import pytest

from harness.program import Eclusa
from harness.run import host_fixture  # noqa: F401
from harness.sandbox import listing
from harness.wire import dial

ANN, BOB = "127.0.0.11", "127.0.0.12"
VAULT = ("--host", "api.test", "--vault", "https://vault.test/v1/secret/data/a", "--field", "k")


@pytest.fixture
def origin(make_origin):
    return make_origin(tls=False)


@pytest.fixture
def declare(serve, origin, tmp_path):
    """Starts a server with these sandboxes. All may GET, and the profile `release` may PUT."""
    def start(*sandboxes):
        (tmp_path / "serve.yaml").write_text(json.dumps({"sandboxes": sandboxes}))
        return serve({"allow": [origin.rule(methods=["GET"])], "limits": {"requests": 3},
                      "profiles": {"release": {"allow": [origin.rule(methods=["PUT"])]}}},
                     "--config", "serve.yaml")

    return start


def ask(wire, origin, method="GET"):
    with wire:
        wire.send_head(f"{method} {origin.url}/ HTTP/1.1", {"Host": origin.authority})
        return wire.read_message().status


def coming_from(source, proxy):
    return dial(proxy.listeners[0], source)


def test_a_declared_sandbox_is_known_by_its_source_or_its_listener(
        eclusa, declare, origin, tmp_path):
    proxy = declare({"name": "ann", "source": ANN},
                    {"name": "bob", "listener": "unix:b.sock", "profile": "release", "group": "g"})

    assert ask(coming_from(ANN, proxy), origin) == 200
    assert ask(coming_from(ANN, proxy), origin, "PUT") == 403
    assert ask(dial(f"unix:{tmp_path}/b.sock"), origin, "PUT") == 200
    assert ask(coming_from(BOB, proxy), origin) == 407
    assert eclusa.record(method="PUT", status=200)["sandbox"] == "bob"
    assert {"declared_in": str(tmp_path / "serve.yaml"), "group": "g", "profile": "release",
            "listen": f"unix:{tmp_path}/b.sock"}.items() <= listing(eclusa)["bob"].items()
    assert eclusa.json("env", "ann")["https_proxy"] == f"http://{proxy.listeners[0]}"


def test_a_declared_sandboxs_limits_narrow_its_profiles_and_never_widen_them(
        eclusa, declare, origin):
    proxy = declare({"name": "ann", "sources": [ANN], "limits": {"requests": 1}},
                    {"name": "bob", "sources": [BOB], "limits": {"requests": 9}})

    assert [ask(coming_from(ANN, proxy), origin) for _ in range(2)] == [200, 429]
    assert [ask(coming_from(BOB, proxy), origin) for _ in range(4)] == [200, 200, 200, 429]
    assert "limits requests: 1" in eclusa.run("sandbox", "ls").stdout


def test_a_pause_a_secret_and_a_spent_budget_outlast_a_new_declaration(eclusa, declare, origin):
    proxy = declare({"name": "ann", "source": ANN, "limits": {"requests": 1}})
    assert ask(coming_from(ANN, proxy), origin) == 200
    eclusa.set_secret("own", "value", "--host", "api.test", "--sandbox", "ann")
    eclusa.run("sandbox", "pause", "ann")
    proxy.stop()

    proxy = declare({"name": "ann", "source": BOB, "limits": {"requests": 1}})

    assert ask(coming_from(BOB, proxy), origin) == 403
    eclusa.run("sandbox", "resume", "ann")
    assert ask(coming_from(BOB, proxy), origin) == 429
    assert ask(coming_from(ANN, proxy), origin) == 407
    assert listing(eclusa)["ann"]["secrets"] == ["own"]


def test_a_new_declaration_holds_in_every_server_of_the_home(eclusa, declare, origin):
    old = declare({"name": "ann", "source": ANN, "profile": "release"},
                  {"name": "bob", "source": BOB}, {"name": "cy", "source": "127.0.0.13"})
    eclusa.run("sandbox", "create", "made")

    new = declare({"name": "ann", "source": BOB, "profile": "release"},
                  {"name": "bob", "source": ANN})

    for proxy in old, new:
        assert [ask(coming_from(source, proxy), origin, "PUT")
                for source in (ANN, BOB, "127.0.0.13")] == [403, 200, 407]
    assert set(listing(eclusa)) == {"default", "ann", "bob", "made"}
    assert eclusa.record(action="sandbox_rm")["sandbox"] == "cy"
    assert "belongs to the sandbox bob" in eclusa.run("sandbox", "create", "x", "--source", ANN,
                                                      status=2).stderr


def test_status_warns_while_the_policy_lacks_a_sandboxs_profile(eclusa, declare, origin):
    proxy = declare({"name": "ann", "source": ANN, "profile": "release"})
    warning = "sandbox {}: the policy has no profile release, so all is refused".format
    eclusa.run("sandbox", "create", "made", "--profile", "release")

    proxy.reload({"allow": [origin.rule()]})

    assert ask(coming_from(ANN, proxy), origin) == 403
    assert sorted(proxy.status()["warnings"]) == [warning("ann"), warning("made")]
    eclusa.run("sandbox", "rm", "made")
    assert proxy.status()["warnings"] == [warning("ann")]
    proxy.reload({"profiles": {"release": {}}})
    assert not proxy.status()["warnings"]


def test_a_file_that_loses_the_key_loses_its_sandboxes(eclusa, declare, serve, tmp_path):
    declare({"name": "ann", "source": ANN}).stop()
    (tmp_path / "serve.yaml").write_text("")

    serve([], "--config", tmp_path / "serve.yaml")

    assert set(listing(eclusa)) == {"default"}


def test_rm_is_refused_while_a_server_declares_it(eclusa, declare, origin):
    proxy = declare({"name": "ann", "source": ANN})

    assert "ann is declared in" in eclusa.run("sandbox", "rm", "ann", status=2).stderr
    assert ask(coming_from(ANN, proxy), origin) == 200
    proxy.stop()
    eclusa.run("sandbox", "rm", "ann")
    assert "ann" not in listing(eclusa)


@pytest.mark.parametrize("item, complaint", [
    ("b", "3:5: expected keys with values"),
    ("{source: 10.0.0.2}", '3:5: a sandbox needs a "name"'),
    ("{name: b}", '3:5: b needs "listen" or "sources"'),
    ("{name: b/c, source: 10.0.0.2}", "3:12: "),
    ("{name: a, source: 10.0.0.2}", '3:12: there is already a sandbox "a"'),
    ("{name: default, source: 10.0.0.2}", '3:12: there is already a sandbox "default"'),
    ("{name: b, sorces: 10.0.0.2}", '3:15: unknown key "sorces"; did you mean "sources"?'),
    ("{name: b, source: 10.0.0.300}", "3:23: "),
    ("{name: b, source: [10.0.0.2, 10.0.0.2/32]}", "3:34: the source 10.0.0.2"),
    ("{name: b, source: 10.0.0.1/32}", "3:5: the source 10.0.0.1"),
    (f"{{name: b, source: {[f'10.0.1.{i}' for i in range(9)]}}}", "3:120: a sandbox can have at"),
    ("{name: b, listen: '127.0.0.1:0'}", "3:23: give a port other than 0"),
    ("{name: b, listen: 'unix:a.sock'}", "3:5: the listener unix:"),
    ("{name: b, listen: '0.0.0.0:3128'}", "3:5: the server itself listens on"),
    ("{name: b, listen: '127.0.0.1:3128'}", "3:5: the server itself listens on"),
    ("{name: b, source: 10.0.0.2, limits: {upload: lots}}", '3:50: "lots" is not a limit'),
    ("{name: b, source: 10.0.0.2, limits: {upload: unlimited}}", "3:41: a sandbox's limits only"),
    ("{name: b, source: 10.0.0.2, profile: gone}", '3:5: balanced'),
    ("{name: made, source: 10.0.0.2}", "3:5: the sandbox made exists already"),
    ("{name: b, source: 10.0.0.9}", "3:5: the source 10.0.0.9"),
])
def test_a_mistake_is_located_and_changes_nothing(eclusa, tmp_path, item, complaint):
    eclusa.run("sandbox", "create", "made", "--source", "10.0.0.9")
    (tmp_path / "serve.yaml").write_text(
        f"sandboxes:\n  - {{name: a, source: 10.0.0.1, listen: 'unix:a.sock'}}\n  - {item}\n")

    result = eclusa.run("serve", "--config", "serve.yaml", status=2)

    assert f"serve.yaml:{complaint}" in result.stderr
    assert set(listing(eclusa)) == {"default", "made"}


def test_sandboxes_is_no_option(eclusa):
    assert "only in the --config file" in eclusa.run("serve", "--sandboxes", status=2).stderr


def test_a_common_placeholder_is_the_same_in_every_home(eclusa, tmp_path):
    (tmp_path / "other").mkdir()
    homes = [eclusa, Eclusa(tmp_path / "other")]
    for home in homes:
        home.set_secret("openai", "value")
        for _ in range(2):
            home.set_secret("github", "value", "--common-placeholder")
        home.set_secret("github", "another")

    first, second = (home.json("env") for home in homes)

    assert first["GH_TOKEN"] == second["GH_TOKEN"]
    assert first["OPENAI_API_KEY"] != second["OPENAI_API_KEY"]
    assert "a placeholder of this home's own" in eclusa.run(
        "secret", "set", "openai", "--common-placeholder", input="value", status=2).stderr


@pytest.mark.parametrize("contents, complaint", [
    (None, "No such file"), ("\n", "is empty"), ("canary\ncanary\n", "more than one line")])
def test_a_bad_token_file_is_refused_and_not_quoted(eclusa, tmp_path, contents, complaint):
    if contents:
        (tmp_path / "token").write_text(contents)

    said = eclusa.run("secret", "set", "acme", *VAULT, "--vault-token-file", "token",
                      status=2).stderr

    assert complaint in said and str(tmp_path / "token") in said and "canary" not in said


def test_a_run_cannot_read_vaults_token_file(host):
    token = host.write("token", "real-token\n")
    host.set_secret("acme", "", *VAULT, "--vault-token-file", token)

    assert host.sealed("cat token; echo end").stdout == "end\n"
