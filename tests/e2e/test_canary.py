"""Whichever way is taken in and whatever goes wrong, no secret comes out.

Each test plants canaries, provokes echoes and errors, and then searches all that clients received,
all that commands printed, and every file of eclusa's.
"""
import contextlib
import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness import http2, socks
from harness.canary import CANARIES, HTTP1_REPLIES, Parrot, echo_of, find_canaries
from harness.parent import NAME
from harness.run import host_fixture  # noqa: F401
from harness.sandbox import Admin
from harness.source import HOST, source_of
from harness.wait import PATIENCE, wait_for
from harness.wire import Message, basic

pytestmark = pytest.mark.isolated

SECRETS = ("header", "basic", "query", "aws", "minted")
TRAVELLERS = {"header", "basic", "query", "aws-id", "aws-token", "minted"}


class Mine:
    """A home with canaries in it. `seen` has all that has come out so far."""

    def __init__(self, eclusa, make_origin):
        self.eclusa, self.seen = eclusa, []
        token = json.dumps({"access_token": CANARIES["minted"]}).encode()
        issuer = make_origin(lambda wire, request: wire.read_body(request) and wire.reply(token),
                             name="login.test")
        self.set("header", CANARIES["header"], *HOST, "--header", "X-Key: {}")
        self.set("basic", CANARIES["basic"], *HOST, "--basic", "ana")
        self.set("query", CANARIES["query"], *HOST, "--query", "key")
        self.set("aws", ":".join(CANARIES[f"aws-{part}"] for part in ("id", "key", "token")), *HOST)
        self.set("minted", CANARIES["client-secret"], *HOST, "--oauth", issuer.url,
                 "--client-id", "c")
        self.set("upstream-proxy", CANARIES["proxy-password"], "--host", NAME, "--basic", "ana")
        key = eclusa.json("env")["AWS_ACCESS_KEY_ID"]
        self.signature = (f"AWS4-HMAC-SHA256 Credential={key}/20260101/eu-west-1/sqs/aws4_request, "
                          "SignedHeaders=host, Signature=00")

    def run(self, *arguments, **options):
        result = self.eclusa.run(*arguments, **options)
        self.seen += [result.stdout, result.stderr]
        return result

    def set(self, name, value, *options, status=0):
        return self.run("secret", "set", name, *options, input=value, status=status)

    def fields(self, secret):
        return {"authorization": self.signature} if secret == "aws" else {}

    def leaks(self):
        for server in self.eclusa.servers:
            if server.process.poll() is None:
                self.seen.append(server.status())
                server.stop()
        self.run("secret", "ls", "--json")
        files = [path.read_bytes() for path in self.eclusa.folder.rglob("*") if path.is_file()]
        return find_canaries(b"\n".join([repr(self.seen).encode(), *files]))


@pytest.fixture
def mine(eclusa, make_origin):
    return Mine(eclusa, make_origin)


def rules(origin, **more):
    return [origin.rule(paths=[f"/{secret}/**"], secret=secret, **more) for secret in SECRETS]


@pytest.fixture
def start(mine, serve):
    def begin(policy, *arguments):
        proxy = serve(policy, *arguments)
        wait_for(lambda: not proxy.status()["problems"])
        return proxy
    return begin


def ask(wire, origin, target, fields):
    with wire:
        wire.send_head(f"GET {target} HTTP/1.1",
                       {"Host": origin.authority, "Connection": "close", **fields})
        return wire.read_to_close()


def by_connect(proxy, origin, path, fields):
    return ask(proxy.inside(origin), origin, path, fields)


def by_absolute_form(proxy, origin, path, fields):
    return ask(proxy.open(), origin, origin.url + path,
               {**fields, "Proxy-Authorization": proxy.credentials})


def by_socks(proxy, origin, path, fields):
    wire = socks.connect(proxy.open(), "default", proxy.password, origin.name, origin.port)
    return ask(proxy.start_tls(wire, origin.name), origin, path, fields)


def by_http2(proxy, origin, path, fields):
    with proxy.connect(origin.authority) as wire:
        stream = http2.speak(proxy, wire, origin).begin("GET", path, fields)
        with contextlib.suppress(*http2.ENDED):
            stream.peer.until(lambda: stream.ended or stream.reset_code is not None)
        return repr((stream.heads, stream.data, stream.trailers)).encode()


WAYS = by_connect, by_absolute_form, by_socks, by_http2


@pytest.mark.parametrize("version", [1, 2])
def test_no_way_in_and_no_reply_gives_a_secret_back(mine, start, make_origin, version):
    parrot = Parrot(make_origin, version)
    proxy = start(rules(parrot.origin))

    for way in WAYS:
        parrot.heard.clear()
        for secret in SECRETS:
            replies = {name: way(proxy, parrot.origin, f"/{secret}/{name}", mine.fields(secret))
                       for name in parrot.replies}
            mine.seen.append(replies)
            assert all(b"*" * 32 in replies[name] for name in ("error", "gzip", "trailers"))
        assert parrot.heard == TRAVELLERS, way

    assert mine.leaks() == set()


@pytest.mark.parametrize("way", [by_connect, by_http2])
def test_the_search_finds_what_an_unmasked_rule_lets_back(mine, start, make_origin, way):
    parrot = Parrot(make_origin)
    proxy = start(rules(parrot.origin, mask=False))

    mine.seen += [way(proxy, parrot.origin, f"/{secret}/error", mine.fields(secret))
                  for secret in SECRETS]

    assert mine.leaks() == TRAVELLERS
    mine.seen.clear()
    assert mine.leaks() == set()
    (mine.eclusa.home / "stray").write_text(basic("ana", CANARIES["own"]))
    assert mine.leaks() == {"own"}


def test_no_refusal_shows_a_secret(mine, start, make_origin, authority):
    parrot, clear = Parrot(make_origin), Parrot(make_origin, tls=False)
    forged = Parrot(make_origin, tls=authority.server_context("other.test"))
    unbound, closed = Parrot(make_origin, name="other.test"), make_origin()
    closed.close()
    origin = parrot.origin
    proxy = start([
        *(rule for each in (origin, forged.origin, unbound.origin, closed) for rule in rules(each)),
        *rules(clear.origin),
        *(origin.rule(paths=["/both/**"], secret=secret) for secret in ("basic", "minted")),
        origin.rule(paths=["/strict/**"], secret="header", own_credential="deny"),
    ], "--reply-timeout", "100ms")

    for way in by_connect, by_http2:
        for secret in SECRETS:
            mine.seen += [way(proxy, each, f"/{secret}/silent", mine.fields(secret))
                          for each in (origin, forged.origin, unbound.origin, closed)]
        mine.seen += [way(proxy, origin, path, fields) for path, fields in [
            ("/both/error", {}), ("/strict/error", {"x-key": "theirs"}), ("/elsewhere", {}),
            ("/query/../error", {}), ("/aws/error", {"authorization": mine.signature[:60]})]]
    mine.seen += [by_absolute_form(proxy, clear.origin, f"/{secret}/error", mine.fields(secret))
                  for secret in SECRETS]

    assert mine.leaks() == set() == clear.heard | forged.heard | unbound.heard
    assert {record.get("reason") for record in mine.eclusa.audit()} >= {
        "timeout", "upstream_tls", "secret_not_bound", "connect_failed", "secret_ambiguous",
        "own_credential", "path_not_allowed", "ambiguous_path", "bad_request"}


def test_no_websocket_gives_a_secret_back(mine, start, make_origin):
    parrot = Parrot(make_origin)
    proxy = start(rules(parrot.origin, methods=["WEBSOCKET"]))

    for secret in SECRETS:
        fields = {"Connection": "Upgrade, close", "Upgrade": "websocket", **mine.fields(secret)}
        mine.seen += [by_connect(proxy, parrot.origin, f"/{secret}/{name}", fields)
                      for name in ("error", "bad-upgrade", "websocket")]
        assert b"*" * 32 in mine.seen[-1].partition(b"\x81\x7e")[2]

    assert parrot.heard == TRAVELLERS and mine.leaks() == set()


def chat(messages, context):
    echo = echo_of(Message("POST / HTTP/2", context.invocation_metadata()))
    context.send_initial_metadata([("echo", echo)])
    yield from (message + echo.encode() for message in messages)
    context.set_trailing_metadata([("echo-bin", CANARIES["header"].encode())])
    context.abort(grpc.StatusCode.UNAUTHENTICATED, f"ñ {echo}")


def test_no_grpc_stream_gives_a_secret_back(mine, start, authority, dns):
    pem = authority.server_file("api.test").read_bytes()
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(
        "Test", {"Chat": grpc.stream_stream_rpc_method_handler(chat)})])
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    dns.set("api.test", "127.0.0.1")
    proxy = start([{"hosts": [f"api.test:{port}"], "addresses": ["127.0.0.1"], "secret": secret}
                   for secret in ("header", "basic")])
    trust = grpc.ssl_channel_credentials((mine.eclusa.home / "ca.pem").read_bytes())
    messages = []

    with grpc.secure_channel(f"api.test:{port}", trust,
                             [("grpc.http_proxy", proxy.variables["https_proxy"])]) as channel:
        call = channel.stream_stream("/Test/Chat")(iter([b"", bytes(100_000)]), timeout=PATIENCE)
        with pytest.raises(grpc.RpcError):
            for message in call:
                messages.append(message)
        mine.seen += [messages, call.initial_metadata(), call.trailing_metadata(), call.details()]
    server.stop(0).wait(PATIENCE)

    assert call.code() == grpc.StatusCode.UNAUTHENTICATED and "*" * 32 in call.details()
    assert [b"*" * 32 in message for message in messages] == [True, True]
    assert mine.leaks() == set()


def test_a_run_finds_no_secret_in_replies_variables_or_files(host, make_origin):
    mine, parrot = Mine(host, make_origin), Parrot(make_origin)
    host.write_policy(rules(parrot.origin))
    script = "".join(shlex.join([
        "curl", "-sSiv", "-m20", *route, *(f"-H{name}: {value}" for name, value
                                           in mine.fields(secret).items()),
        *(f"{parrot.origin.url}/{secret}/{name}" for name in HTTP1_REPLIES)]) + "\n"
        for secret in SECRETS for route in ([], ["--noproxy", "*", "--http1.1"]))
    script += f"env; cat /proc/*/environ /proc/*/cmdline; grep -rs '' ~ /run/eclusa {host.home}\n"

    for flags in (), ("--explain",):
        result = host.sealed(script + "true", *flags, env={"INHERITED": CANARIES["header"]})
        mine.seen += [result.stdout, result.stderr]

    assert parrot.heard == TRAVELLERS and mine.leaks() == set()


def test_an_upstream_proxys_errors_do_not_show_its_password(mine, serve, make_origin, make_parent):
    parrot, clear, parent = Parrot(make_origin), Parrot(make_origin, tls=False), make_parent()
    parent.login = basic("ana", CANARIES["proxy-password"])
    parent.hosts = {"api.test": "127.0.0.1", "login.test": "127.0.0.1"}
    proxy = serve([*({"hosts": [parrot.origin.authority], "paths": [f"/{name}/**"], "secret": name}
                     for name in SECRETS), clear.origin.authority],
                  "--upstream-proxy", parent.url, "--upstream-proxy-resolves")
    assert b"*" * 32 in by_connect(proxy, parrot.origin, "/header/error", {})

    for answer in [
        *(lambda wire, request, status=status: parent.refuse(wire, request, status)
          for status in (403, 407, 503)),
        lambda wire, request: not wire.send(f"{echo_of(request)}\r\n\r\n"),
    ]:
        parent.answer = answer
        mine.seen += [way(proxy, parrot.origin, "/header/error", {}) for way in WAYS]
        mine.seen.append(by_absolute_form(proxy, clear.origin, "/error", {}))
        mine.set("minted", CANARIES["client-secret"], "--oauth", parrot.origin.url,
                 "--client-id", "c", status=None)
        mine.seen.append(wait_for(lambda: source_of(proxy, "minted").get("error")))

    assert "proxy-password" not in parrot.heard and mine.leaks() == set()


def test_a_failing_source_shows_neither_its_credentials_nor_what_it_said(
        mine, serve, make_origin, origin, tmp_path_factory):
    heard = set()

    def complain(wire, request):
        request.headers.append(("Body", wire.read_body(request).body.decode()))
        echo = echo_of(request)
        heard.update(find_canaries(echo.encode()))
        name = request.target.rpartition("/")[2]
        body = json.dumps({"error": echo, "access_token": f"{echo}\n", "expires_in": echo})
        wire.send(HTTP1_REPLIES[name](body))
        return False

    issuer, outside = make_origin(complain, name="issuer.test"), tmp_path_factory.mktemp("outside")
    names = []
    for reply in "error", "gzip", "interim", "bad-status", "bad-length", "bad-chunk":
        url = f"{issuer.url}/v1/secret/data/{reply}"
        for canary, options in [
            ("client-secret", ("--oauth", url, "--client-id", "c")),
            ("refresh-token", ("--oauth", url, "--client-id", "c", "--refresh-token")),
            ("vault-token", ("--vault", url, "--field", "k")),
        ]:
            names.append(f"{canary}-{reply}")
            mine.set(names[-1], CANARIES[canary], *HOST, *options)
    (outside / "script").write_text(f"set -x; echo {CANARIES['printed']}; test ! -e $0.fails")
    mine.set("printed", "", *HOST, "--command", f"sh {outside}/script", "--refresh", "500ms")
    (outside / "script.fails").touch()
    mine.set("printed", "", "--command", f"sh {outside}/script", status=2)
    names.append("printed")

    proxy = serve([origin.rule(paths=[f"/{name}"], secret=name) for name in names])
    wait_for(lambda: all(each["failures"] for each in proxy.status()["sources"].values()))
    mine.seen += [proxy.get(f"{origin.url}/{name}") for name in names]
    mine.run("status", status=1)

    assert heard == {"client-secret", "refresh-token", "vault-token"} and mine.leaks() == set()


def test_the_admin_socket_gives_no_secret_back(mine, start, make_origin):
    parrot, own = Parrot(make_origin), CANARIES["own"]
    admin = Admin(start(rules(parrot.origin)))
    guest = admin.guest("task", secrets={"header": own})
    mine.seen.append(guest.get(parrot.origin, "/header/error"))

    for secret in [f"{own}\n{own}", own * 1000, [own], {own: own}, {"value": [own]},
                   {"value": own, "hosts": "a b"}, {"value": own, "header": f"X: {own}"}]:
        mine.seen.append(admin.call("POST", "/v1/sandboxes",
                                    {"name": "bad", "secrets": {"header": secret}}))
        assert mine.seen[-1][0] == 400
    for body in f'{{"secrets": {{"a": "{own}', f'{{"secrets": {own}}}', f'{{"a" "{own[:17]}"}}':
        mine.seen.append(admin.call("POST", "/v1/sandboxes", body.encode()))
    mine.seen += [admin.call(*route.split()) for route in (
        "GET /v1/status", "GET /v1/sandboxes", "GET /v1/sandboxes/task", "POST /v1/reload",
        "POST /v1/secrets/reload", "GET /v1/secrets")]

    assert parrot.heard == {"own"} and mine.leaks() == set()


def test_no_command_prints_a_secret_even_one_that_is_typed_in_the_wrong_place(mine, start, origin):
    key = CANARIES["mistyped"]
    start(rules(origin))
    mine.run("sandbox", "create", "task")
    mine.set("header", CANARIES["own"], "--sandbox", "task")

    for words in ["secret ls", "secret ls --sandbox task", "env", "env task", "status", "reload",
                  "sandbox ls", f"policy check {origin.url}/query/x"]:
        mine.run(*words.split(), status=None)
        mine.run(*words.split(), "--json", status=None)
    for name, value in [("header", f"{key}\n{key}"), ("header", f" {key}"), ("header", key * 1000),
                        ("unknown", key), ("aws", key), ("aws", f'{{"AccessKeyId": {key}')]:
        mine.set(name, value, status=2)
    for options in [(key,), ("--header", f"X-Key: {key}"), ("--env", f"KEY={key}"),
                    ("--token", key, "--host", "a,b"), (f"--tokn={key}",),
                    ("--command", f"false {key}"), ("--github-app", "1", "--installation", "2"),
                    ("--oauth", f"https://c:{key}@login.test", "--client-id", "c")]:
        mine.set("header", key, *options, status=2)
    for flags in ["--dry-run"], ["--force"]:
        mine.run("secret", "import", "-", *flags, status=None,
                 input=f"OPENAI_API_KEY={key}\nMY_TOKEN={key}\nHF_TOKEN=${key}\n{key}\nA='{key}")
    mine.run("serve", "--upstream-proxy", f"http://ana:{key}@{NAME}:1", status=2)
    mine.run("secret", "rekey")
    mine.run("secret", "rm", "basic")

    assert mine.leaks() == set()
