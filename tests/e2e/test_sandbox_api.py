"""An orchestrator manages sandboxes through the admin socket, with no command line."""
import datetime
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.processes import descendants
from harness.sandbox import Admin, Guest, assert_closed, assert_echoes, sandbox_files
from harness.wait import wait_for

VALUE = "own-key-1234"
ACME = {"value": VALUE, "hosts": ["api.test"], "env": "ACME_KEY"}


@pytest.fixture
def policy(origin, raw):
    return {"allow": [origin.rule(secret="acme", optional=True), raw.rule(tunnel=True)],
            "profiles": {"release": {}}}


@pytest.fixture
def admin(policy, serve):
    return Admin(serve(policy))


def test_one_call_makes_a_sandbox_with_its_secrets_and_gives_its_environment(eclusa, origin, admin):
    created = admin.create("task-7", profile="release", ttl="30m", group="acme",
                           secrets={"acme": ACME, "github": "ghs_" + VALUE})

    variables = created["env"]
    admin.proxy.tool("curl", "-sSf", "-H", f"Authorization: token {variables['ACME_KEY']}",
                     origin.url, env=variables)

    assert origin.requests[0].get("Authorization") == f"token {VALUE}"
    assert variables == eclusa.json("env", "task-7") and variables["GH_TOKEN"]
    assert f"//task-7:{created['password']}@" in variables["https_proxy"]
    assert sorted(created["secrets"]) == ["acme", "github"] and eclusa.json("secret", "ls") == []
    assert eclusa.record(secret="acme", sandbox="task-7", kind="http")["profile"] == "release"
    assert eclusa.record(action="sandbox_create", sandbox="task-7")["actor"]
    assert VALUE not in json.dumps([created, eclusa.audit(), admin.proxy.log])


def test_the_environment_is_from_the_sandboxs_point_of_view(admin):
    variables = admin.create("task", proxy_host="gateway.test:8080", ca_path="/eclusa.pem",
                             java_ca_path="/eclusa.jks")["env"]

    assert variables["https_proxy"].endswith("@gateway.test:8080")
    assert variables["SSL_CERT_FILE"] == "/eclusa.pem"
    assert "/eclusa.jks" in variables["JAVA_TOOL_OPTIONS"]


@pytest.mark.parametrize("secret, header, sent", [
    (VALUE, "X-Shared", VALUE),
    ({"value": VALUE, "header": None}, "X-Shared", VALUE),
    ({"value": VALUE, "header": "X-Own: key {}"}, "X-Own", f"key {VALUE}"),
    ({"value": "b", "basic": "a", "hosts": "api.test"}, "Authorization", "Basic YTpi"),
], ids=["value alone", "null", "header", "basic"])
def test_what_a_secret_leaves_out_comes_from_the_shared_one(
        eclusa, origin, admin, secret, header, sent):
    eclusa.set_secret("acme", "shared-key", "--host", "api.test", "--header", "X-Shared: {}")

    admin.guest("task", secrets={"acme": secret}).get(origin)
    admin.proxy.get(origin.url)

    own, shared = origin.requests
    assert (own.get(header), shared.get("X-Shared")) == (sent, "shared-key")


def test_a_secret_can_take_a_known_services_form_and_variable(origin, admin):
    created = admin.create("task", secrets={
        "acme": {"value": VALUE, "service": "anthropic", "hosts": ["api.test"]}})

    Guest(admin.proxy, "task", created["password"]).get(origin)

    assert origin.requests[0].get("x-api-key") == VALUE
    assert created["env"]["ANTHROPIC_API_KEY"].startswith("sk-ant-")


def test_a_secret_goes_only_to_the_hosts_that_it_came_with(origin, admin):
    guest = admin.guest("task", secrets={"acme": {**ACME, "hosts": ["elsewhere.test"]}})

    assert guest.get(origin).status == 200  # the rule's secret is optional
    assert origin.requests[0].headers == [("Host", origin.authority)]


def test_a_listener_and_sources_recognise_it(origin, admin):
    guest = admin.guest("own", listen="127.0.0.1:0")
    strict = admin.guest("strict", sources=["127.1.0.0/24", "127.2.0.1"], require_both=True)

    assert guest.but(password=None).get(origin).status == 200
    assert strict.but(source="127.2.0.1").get(origin).status == 200
    assert strict.try_connect(origin.authority)[1].status == 407


@pytest.mark.parametrize("ttl, seconds", [("1.5h", 5400), (90, 90), (90.0, 90), ("90", 90)])
def test_a_ttl_is_a_time_or_seconds(admin, ttl, seconds):
    created = admin.create("task", ttl=ttl, group=None)

    start, end = (datetime.datetime.fromisoformat(created[key].removesuffix("Z"))
                  for key in ("created", "expires"))
    assert (end - start).total_seconds() == seconds and "group" not in created


def test_expiry_deletes_the_sandbox_and_its_secrets(eclusa, admin):
    admin.create("task", ttl="500ms", sources="127.1.0.1", secrets={"acme": ACME})

    eclusa.record(action="sandbox_expire", sandbox="task")

    assert not sandbox_files(eclusa) and admin.call("GET", "/v1/sandboxes/task")[0] == 404


def test_the_socket_and_the_commands_show_the_same_sandboxes(eclusa, admin):
    created = admin.create("by-socket", secrets={"acme": ACME})
    eclusa.run("sandbox", "create", "by-command", "--group", "acme")

    listed = eclusa.json("sandbox", "ls")

    assert admin.call("GET", "/v1/sandboxes") == (200, {"sandboxes": listed})
    assert [each["name"] for each in listed] == ["by-command", "by-socket", "default"]
    for each in listed:
        assert admin.call("GET", f"/v1/sandboxes/{each['name']}") == (200, each)
    assert created["password"] not in json.dumps(listed)


def test_each_change_is_in_force_in_every_instance_when_the_reply_comes(policy, raw, admin, serve):
    other = serve(policy, "--workers", "2")
    here = admin.guest("task")
    guests = [here, here.but(proxy=other)]

    for method, route, field, status in [
        ("POST", "/v1/sandboxes/task/pause", ("state", "paused"), 403),
        ("POST", "/v1/sandboxes/task/resume", ("state", "active"), 200),
        ("POST", "/v1/pause", ("paused", True), 403),
        ("POST", "/v1/resume", ("paused", False), 200),
        ("DELETE", "/v1/sandboxes/task", ("name", "task"), 407),
    ]:
        tunnels = [guest.inside(raw) for guest in guests if status != 200]

        answer, body = admin.call(method, route)

        assert answer == 200 and field in body.items(), route
        assert [guest.try_connect(raw.authority)[1].status for guest in guests] == [status] * 2
        for tunnel in tunnels:
            assert_closed(tunnel)


def test_pausing_or_resuming_twice_is_no_error_and_disturbs_nothing(raw, admin):
    guest = admin.guest("task")
    for action in ("pause", "pause", "resume"):
        assert admin.call("POST", f"/v1/sandboxes/task/{action}")[0] == 200
    tunnel = guest.inside(raw)

    assert admin.call("POST", "/v1/sandboxes/task/resume")[0] == 200
    assert admin.call("POST", "/v1/resume")[0] == 200

    assert_echoes(tunnel)


def test_calls_at_once_through_two_instances_each_get_their_own_answer(policy, origin, serve):
    admins = [Admin(serve(policy)) for _ in range(2)]

    def create(number):
        body = {"name": f"task-{number // 2}", "secrets": {"acme": {**ACME, "value": f"k{number}"}}}
        return admins[number % 2].call("POST", "/v1/sandboxes", body)

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(create, range(16)))

    assert sorted(status for status, _ in answers) == [201] * 8 + [409] * 8
    for number, (status, body) in enumerate(answers):
        if status == 201:
            Guest(admins[0].proxy, f"task-{number // 2}", body["password"]).get(origin)
            assert origin.requests[-1].get("Authorization") == f"Bearer k{number}"


BAD_ORDERS = [
    ({"name": None}, "name"), ({"name": 7}, "name"), ({"name": "../up"}, "name"),
    ({"nmae": "task"}, "nmae"), ({"profile": "relaese"}, "relaese"), ({"group": ""}, "group"),
    ({"group": ["a"]}, "group"), ({"ttl": 0}, "ttl"), ({"ttl": -5}, "ttl"), ({"ttl": True}, "ttl"),
    ({"ttl": "soon"}, "ttl"), ({"listen": "nowhere"}, "nowhere"), ({"listen": 3128}, "listen"),
    ({"sources": [7]}, "sources"), ({"sources": ["127.1.0.1/8"]}, "127.0.0.0/8"),
    ({"require_both": True, "sources": []}, "source"), ({"require_both": "yes"}, "require_both"),
    ({"proxy_host": "a b"}, "a b"), ({"ca_path": "/a\nPATH=/b"}, "path"),
    ({"secrets": ["acme"]}, "secrets"), ({"secrets": {"acme": ACME, "a b": VALUE}}, "name"),
    *(({"secrets": {"acme": ACME, "second": second}}, hint) for second, hint in [
        (VALUE, "host"), (7, "second"), ({"hosts": ["api.test"]}, "second"),
        ({**ACME, "hostz": []}, "second"), ({**ACME, "value": ""}, "empty"),
        ({**ACME, "value": VALUE + "\r\nX-More: 1"}, "line"), ({**ACME, "hosts": [1]}, "hosts"),
        ({**ACME, "value": VALUE * 2000}, "long"), ({**ACME, "env": "PATH"}, "PATH"),
        ({**ACME, "header": "X-Key: {}", "basic": "me"}, "one form"),
        ({**ACME, "service": "nothing"}, "service"),
    ]),
]


def test_an_order_with_any_fault_is_explained_and_creates_nothing(eclusa, admin):
    unexplained = []
    for fault, hint in BAD_ORDERS:
        order = {"name": "task", "sources": ["127.1.0.1"], "secrets": {"acme": ACME}, **fault}

        status, body = admin.call("POST", "/v1/sandboxes", order)

        assert (status, body.get("error")) == (400, "bad_request"), fault
        assert VALUE not in body["message"] and not sandbox_files(eclusa), fault
        if hint not in body["message"]:
            unexplained.append((hint, body["message"]))
    assert not unexplained
    assert admin.proxy.status()["sandboxes"] == 1


def test_a_body_that_is_no_json_object_is_refused_without_being_quoted(eclusa, admin):
    for body in [b"", b"[]", b'"task"', b"name=task", b'{"name": "a", "name": "b"}',
                 b'{"name": "a"} {}', b'{"name": "a\\u0000b"}', b'{"name": "\xff"}', b"[" * 100000,
                 b'{"name": "a", "secrets": {"github": %s}}' % VALUE.encode()]:
        status, answer = admin.call("POST", "/v1/sandboxes", body)

        assert (status, answer["error"]) == (400, "bad_request"), body[:40]
        assert "own" not in answer["message"]
    assert not sandbox_files(eclusa)


def test_what_is_taken_is_a_conflict_and_its_owner_is_untouched(eclusa, origin, admin):
    owner = admin.guest("owner", listen="127.0.0.1:0", sources="127.1.0.1", secrets={"acme": ACME})
    before = sandbox_files(eclusa)

    for order in [{"name": "owner"}, {"name": "default"}, {"listen": owner.listener},
                  {"sources": ["127.1.0.2", "127.1.0.1"]}, {"listen": admin.proxy.listeners[0]}]:
        status, body = admin.call("POST", "/v1/sandboxes", {
            "name": "task", "secrets": {"acme": {**ACME, "value": "another"}}, **order})

        assert (status, body["error"], sandbox_files(eclusa)) == (409, "conflict", before), order
    assert owner.get(origin).status == 200
    assert origin.requests[0].get("Authorization") == f"Bearer {VALUE}"


def test_a_wrong_route_method_or_name_changes_nothing(admin):
    before = admin.create("task")
    for line, status in {
        "GET /v1/sandboxes/nobody": 404, "DELETE /v1/sandboxes/nobody": 404,
        "POST /v1/sandboxes/nobody/pause": 404, "POST /v1/sandboxes/nobody/resume": 404,
        "POST /v1/sandboxes/task/freeze": 404, "DELETE /v1/sandboxes/task/secrets": 404,
        "GET /v1/sandboxesx": 404, "GET /v1/sandboxes/task/pause": 405,
        "PUT /v1/sandboxes/task": 405, "DELETE /v1/sandboxes": 405, "GET /v1/pause": 405,
        "DELETE /v1/sandboxes/default": 400, "DELETE /v1/sandboxes/": 400,
        "DELETE /v1/sandboxes/..%2Ftask": 400,
    }.items():
        answer, body = admin.call(*line.split())

        assert answer == status and body["error"] and body["message"], line
    assert admin.call("GET", "/v1/sandboxes/task")[1].items() <= before.items()
    assert admin.names() == ["default", "task"]


def test_a_store_that_cannot_be_read_fails_the_call_and_creates_nothing(eclusa, admin):
    (eclusa.home / "secrets.store").write_bytes(b"damaged")

    status, body = admin.call("POST", "/v1/sandboxes", {"name": "task", "secrets": {"acme": ACME}})

    assert status == 500 and "secrets.store" in body["message"] and not sandbox_files(eclusa)


def test_calls_go_on_after_the_process_that_answers_them_dies(admin):
    admin.create("before")
    clerk, = set(descendants(admin.proxy.process.pid)) - set(admin.proxy.status()["workers"])

    os.kill(clerk, signal.SIGKILL)
    wait_for(lambda: not os.path.exists(f"/proc/{clerk}"), "it to be reaped")

    admin.create("after")
    assert admin.names() == ["after", "before", "default"]
