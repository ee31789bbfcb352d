"""Today's build opens, whole, the homes that earlier ones wrote. See tests/fixtures/README.md."""
import base64
import json
import re
import shutil
import tarfile
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.sandbox import Guest
from harness.wait import wait_for
from harness.wire import basic

ROOT = Path(__file__).parents[2]
ARCHIVES = {int(re.search(r"\d+", path.name)[0]): path
            for path in ROOT.glob("tests/fixtures/home-*.tar.gz")}
WRITTEN_IN = "/mnt/fixture"
KEY_WAYS = ["plain", "passphrase", "command", "credential"]

# The first home that has it, and what the origin then gets.
INJECTED = {
    "bearer": (1, "Authorization: Bearer made-up-bearer"),
    "header": (1, "X-Api-Key: made-up-header"),
    "basic": (1, "Authorization: " + basic("agent", "made-up-basic")),
    "anthropic": (1, "X-Api-Key: made-up-service"),
    "query": (3, "GET /query?key=made-up-query HTTP/1.1"),
    "expiring": (3, "Authorization: Bearer made-up-expiring"),
    "file": (3, "Authorization: Bearer made-up-file"),
    "command": (3, "Authorization: Bearer made-up-command"),
}


def since(first):
    return pytest.mark.parametrize("number", sorted(each for each in ARCHIVES if each >= first))


@pytest.fixture
def facts(eclusa, number):
    """Unpacks the home, and returns what its writer said of it."""
    shutil.unpack_archive(ARCHIVES[number], eclusa.folder)
    text = (eclusa.folder / "facts.json").read_text()
    return json.loads(text.replace(WRITTEN_IN + "/home", str(eclusa.home)))


@pytest.fixture
def proxy(facts, serve):
    return serve(None)


def guest(proxy, facts, name, **more):
    """With the password that it was given at the time."""
    variables = facts["said"]["env" if name == "default" else f"env {name}"]
    return Guest(proxy, name, urlsplit(variables["https_proxy"]).password, **more)


def as_far_as(now, then):
    """`now`, less the fields that JSON has gained since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_far_as(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


@since(1)
def test_every_command_says_what_it_said_then(eclusa, facts):
    for command, then in facts["said"].items():
        if command.startswith("env"):
            then.pop("JAVA_TOOL_OPTIONS", None)  # is quoted or not, as the home's path needs
        assert as_far_as(eclusa.json(*command.split()), then) == then, command
    assert eclusa.run("ca", "cert").stdout == facts["roots"]


@since(1)
def test_each_secret_is_injected_under_the_old_password_and_ca(number, facts, proxy, origin):
    proxy.trust = type(proxy.trust)(proxy.trust.protocol)
    proxy.trust.load_verify_locations(cadata=facts["roots"])

    for name, (first, expected) in INJECTED.items():
        if number >= first:
            assert guest(proxy, facts, "default").get(origin, f"/{name}").status == 200
            request = origin.requests[-1]
            lines = [request.line, *(f"{key.title()}: {value}" for key, value in request.headers)]
            assert expected in lines


@since(1)
def test_the_policy_decides_as_it_did(proxy, origin):
    assert proxy.get(origin.url + "/open/page").status == 200
    assert proxy.get(origin.url + "/open/closed").refusal == (403, "denied_by_rule")
    assert proxy.get(origin.url + "/metered").refusal == (403, "path_not_allowed")


@since(1)
def test_the_log_is_read_whole_and_carried_on(eclusa, number, facts, serve, origin):
    lines = {line for path in eclusa.home.glob("audit.jsonl*")
             for line in path.read_text().splitlines()}
    assert set(eclusa.run("log", "--json").stdout.splitlines()) == lines

    proxy = serve(None)
    proxy.get(origin.url + "/bearer")
    proxy.stop()

    head = ["--head", facts["said"]["log verify"]["head"]] if number >= 3 else []
    verdict = eclusa.json("log", "verify", *head)
    assert [note["kind"] for note in verdict["notes"]] == ["unchained"] * (number < 3)
    records = [json.loads(line) for line in eclusa.run("log", "--json").stdout.splitlines()]
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert len(records) > len(lines)


@since(1)
def test_a_change_to_the_store_keeps_all_else_in_it(eclusa, facts):
    eclusa.set_secret("zz-new", "value", "--host", "api.test")

    then = facts["said"]["secret ls"]
    now = [each for each in eclusa.json("secret", "ls") if each["name"] != "zz-new"]
    assert as_far_as(now, then) == then


@since(2)
def test_a_sandbox_keeps_its_password_its_secret_and_its_signs(facts, proxy, origin):
    assert guest(proxy, facts, "task").get(origin, "/bearer").status == 200
    assert origin.requests[-1].get("Authorization") == "Bearer made-up-own"
    assert guest(proxy, facts, "both", source="127.0.2.7").get(origin, "/open").status == 200
    assert guest(proxy, facts, "both").try_connect(origin.authority)[1].status == 407
    for name in "paused", "held":
        reply = Guest.of(proxy, name).try_connect(origin.authority)[1]
        assert reply.refusal == (403, "sandbox_paused")


@since(2)
@pytest.mark.isolated
def test_a_sandbox_keeps_its_listener(eclusa, proxy, origin):
    assert Guest(proxy, listener="127.0.0.1:18444").get(origin, "/open/door").status == 200
    assert eclusa.record(path="/open/door")["sandbox"] == "door"
    assert "door" in eclusa.run("sandbox", "create", "late", "--listen", "127.0.0.1:18444",
                                status=2).stderr


@since(2)
def test_a_budget_has_only_what_was_left(number, proxy, origin):
    for name in "metered", "member":
        client = Guest.of(proxy, name)
        assert [client.get(origin, "/metered").status for _ in range(4)] == [200, 200, 200, 429]
    if number >= 3:
        declared = Guest(proxy, source="127.0.3.9")
        assert [declared.get(origin, "/open").status for _ in range(3)] == [200, 200, 429]


@since(3)
def test_aws_keys_still_sign(facts, proxy, origin):
    placeholder = facts["said"]["env"]["AWS_ACCESS_KEY_ID"]
    proxy.get(origin.url + "/aws", {
        "Authorization": f"AWS4-HMAC-SHA256 Credential={placeholder}/20260101/eu-west-1/sqs/"
                         "aws4_request, SignedHeaders=host, Signature=00"})

    assert "Credential=AKIAMADEUP0000000000/" in origin.requests[0].get("Authorization")
    assert origin.requests[0].get("X-Amz-Security-Token") == "made-up-session"


@since(3)
@pytest.mark.isolated
def test_each_source_asks_its_server_with_what_was_stored(facts, make_origin, origin, serve):
    def issue(wire, request):
        wire.read_body(request)
        wire.reply(json.dumps({
            "access_token": "fetched", "token": "fetched", "expires_at": "2999-01-01T00:00:00Z",
            "data": {"data": {"key": "fetched"}}}).encode())

    issuer = make_origin(issue, name="login.test", port=18443)
    names = ["oauth", "refresh", "vault", "app"]
    proxy = serve([origin.rule(paths=[f"/{name}"], secret=name) for name in [*names, "agent"]])

    for name in names:
        wait_for(lambda: proxy.get(f"{origin.url}/{name}").status == 200)
        assert origin.requests[-1].get("Authorization") == "Bearer fetched"
    asked = {request.target.split("/")[-1]: request for request in issuer.requests}
    form = {name: dict(parse_qsl(asked[name].body.decode())) for name in names[:2]}
    assert (form["oauth"]["client_secret"], form["oauth"]["scope"]) == ("made-up-client", "read")
    assert form["refresh"]["refresh_token"] == "made-up-refresh"
    assert asked["vault"].get("X-Vault-Token") == "made-up-vault"
    assert asked["vault"].get("X-Vault-Namespace") == "team"
    assert json.loads(asked["access_tokens"].body) == {"repositories": ["site"]}
    assert f"{WRITTEN_IN}/token" in wait_for(
        lambda: proxy.status()["sources"]["agent"].get("error"))


@since(3)
def test_the_waiting_ca_can_take_over(eclusa, facts, serve, origin):
    eclusa.run("ca", "rotate", "--finish")

    successor = eclusa.run("ca", "cert").stdout
    assert successor != facts["roots"] and facts["roots"].endswith(successor)
    assert serve(None).get(origin.url + "/open").status == 200


@since(3)
def test_a_kept_policy_still_loads(eclusa, facts):
    kept, = (eclusa.home / "policies").iterdir()

    answer = eclusa.json("policy", "check", "--policy", kept, "https://api.test/open/closed",
                         status=1)
    assert answer["rule"] == "closed"


@since(3)
@pytest.mark.parametrize("way", KEY_WAYS)
def test_the_master_key_opens_however_it_is_kept(eclusa, facts, way):
    folder = eclusa.folder / "rekeyed" / way
    shutil.copy(folder / "master.key", eclusa.key_file)
    eclusa.environment |= {"ECLUSA_PASSPHRASE_FILE": str(folder / "secret"),
                           "CREDENTIALS_DIRECTORY": str(folder)}

    assert "--finish" in eclusa.run("secret", "ls").stderr  # by the key that it replaced
    shutil.copy(folder / "home.key", eclusa.home)
    assert eclusa.json("env")["https_proxy"] == facts["said"]["env"]["https_proxy"]


def source(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern)
                   if "tests" not in path.relative_to(ROOT).parts)


def members(enum, header):
    body = re.search(rf"enum {enum} {{(.*?)\n}};", source(header), re.S)[1]
    return set(re.findall(r"^    ([A-Z_]+)", body, re.M))


@pytest.fixture(scope="module")
def files():
    """The name and contents of everything in the archives."""
    found = []
    for path in ARCHIVES.values():
        with tarfile.open(path) as archive:
            found += [(member.name, archive.extractfile(member).read() if member.isfile() else b"")
                      for member in archive]
    return found


def test_every_format_version_in_the_source_has_a_fixture(files):
    code = source("*/*.[ch]", "*/*/*.[ch]")
    sealed = re.findall(r"\.magic = \{(.*?)\},\s*\.version = (\d+),", code)
    bare = re.findall(r'"(eclusa-[A-Z])\\0\\0\\0\\(\d+)"', code)
    written = {"".join(re.findall(r"'(.)'", magic)).encode() + int(version).to_bytes(4, "big")
               for magic, version in sealed}
    written |= {magic.encode() + int(version, 8).to_bytes(4, "big") for magic, version in bare}
    assert len(sealed) == code.count(".magic =") and len(bare) == len(
        re.findall(r'"eclusa-[A-Z]', code)) > 0, "a format is declared in a way that this misses"

    kept = {contents[:12] for _, contents in files}
    kept |= {base64.b64decode(contents.split(b"keys: ")[1])[:12]
             for name, contents in files if name.endswith("master.key") and b"keys: " in contents}
    assert written <= kept


def test_no_policy_version_is_read_that_has_no_fixture(eclusa, files):
    newest = max(int(re.match(rb"version: (\d+)", contents)[1])
                 for name, contents in files if name == "home/policy.yaml")
    eclusa.write_policy({"version": newest + 1})

    said = eclusa.run("policy", "ls", "--policy", eclusa.policy_file, status=2)
    assert "version" in said.stderr


def test_every_file_of_a_home_has_a_fixture(files):
    named = set(re.findall(r'#define (?!SERVICE)\w+ "(.+)"', source("common/home.h")))
    remade = {"ca-bundle.pem", "ca-bundle.jks", "instances", "projects"}

    assert named - {name.removeprefix("home/") for name, _ in files} == remade


def test_every_kind_of_entry_has_a_fixture(files):
    secrets = [each for name, contents in files if name == "facts.json"
               for each in json.loads(contents)["said"]["secret ls"]]
    kinds = {each["source"]["kind"].upper().replace("-", "_")
             for each in secrets if "source" in each}

    assert members("source_kind", "secrets/source.h") == {
        f"SOURCE_{kind}" for kind in kinds - {"STORED"} | {"NONE", "KIND_COUNT"}}
    assert members("key_way", "secrets/key_file.h") == {f"KEY_{way.upper()}" for way in KEY_WAYS}
    assert members("form_kind", "secrets/form.h") == {
        "FORM_HEADER", "FORM_BASIC", "FORM_QUERY", "FORM_AWS"}
