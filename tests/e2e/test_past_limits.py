"""Input that is just past a limit of docs/limits.md is refused with that limit named, and input
at the limit is taken. A limit that belongs to one feature's tests is tested there."""
import json

import pytest

from harness.company import CompanyCa
from harness.sandbox import Admin

KIB, MIB = 1 << 10, 1 << 20
HOST = ("--host", "api.test")


def refusal(eclusa, *arguments, **options):
    return eclusa.run(*arguments, status=2, **options).stderr


def sparse(eclusa, size):
    with open(path := eclusa.folder / "large", "wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize("option", [
    "--listen=127.0.0.1:0", "--anonymous=10.0.{}.0/24", "--upstream-ca={ca}",
    "--upstream-proxy-except=h{}.test"])
def test_serve_takes_an_option_64_times_and_no_more(eclusa, serve, authority, option):
    words = [option.format(number, ca=authority.path) for number in range(65)]
    words = [part for word in words for part in (
        [word] if "anonymous" in word else word.split("="))]
    most = len(words) // 65 * 64
    parent = ["--upstream-proxy", "http://127.0.0.1:9"] * ("except" in option)

    assert "at most 64" in refusal(eclusa, "serve", *parent, *words)
    assert serve([], *parent, *words[:most]).status()["state"] == "serving"


@pytest.mark.parametrize("arguments, limit", [
    (["serve", "--workers", "257"], "1 to 256"),
    (["serve", "--audit-rotate", "3999B"], "4KB"),
    (["secret", "set", "a", *HOST, "--command", "/bin/echo a", "--timeout", "61m"], "at most 1h"),
])
def test_a_number_past_its_limit_is_refused(eclusa, arguments, limit):
    assert limit in refusal(eclusa, *arguments)


def test_a_run_takes_only_so_many_host_ports(eclusa):
    ports = [f"--host-port={2000 + number}" for number in range(65)]

    assert "at most 64" in eclusa.run("run", *ports, "--", "true", status=125).stderr


@pytest.mark.parametrize("arguments, size, limit", [
    (["secret", "import"], MIB, "1 MiB"),
    (["ca", "import"], MIB, "1 MiB"),
    (["serve", "--config"], MIB, "1 MiB"),
    (["ca", "cert", "--key-file"], 64 * KIB, "65536 bytes"),
    (["secret", "set", "a", *HOST, "--oauth", "https://login.test/", "--client-id", "a",
      "--client-secret-file"], 16 * KIB, "16384 bytes"),
    (["serve", "--listen", "127.0.0.1:0", "--upstream-ca"], 16 * MIB, "16 MiB"),
    (["serve", "--listen", "127.0.0.1:0", "--alert-webhook-file"], 16 * KIB, "16384 bytes"),
    (["policy", "check", "https://a.test/", "--geo-db"], 1024 * MIB, "1024 MiB"),
])
def test_a_file_past_its_limit_is_refused(eclusa, arguments, size, limit):
    assert f"the limit is {limit}" in refusal(eclusa, *arguments, sparse(eclusa, size + 1))


@pytest.mark.parametrize("most, limit, arguments", [
    (64, "at most 64 hosts", lambda count: ["a", *(f"--host=h{n}.test" for n in range(count))]),
    (KIB, "at most 1024 bytes", lambda length: ["a", *HOST, "--basic", "u" * length]),
    (64, "64", lambda length: ["a" * length, *HOST]),
], ids=["hosts", "form", "name"])
def test_a_secret_past_a_limit_is_not_stored(eclusa, most, limit, arguments):
    assert limit in refusal(eclusa, "secret", "set", *arguments(most + 1), input="value")
    assert eclusa.json("secret", "ls") == []
    eclusa.run("secret", "set", *arguments(most), input="value")


def test_a_passphrase_past_its_limit_changes_no_key(eclusa):
    eclusa.set_secret("acme", "value", *HOST)
    key, file = eclusa.key_file.read_text(), eclusa.folder / "passphrase"
    file.write_text("p" * (KIB + 1))

    assert "1 to 1024 bytes" in refusal(eclusa, "secret", "rekey", "--passphrase",
                                        "--new-passphrase-file", file)
    assert eclusa.key_file.read_text() == key


def test_a_chain_has_at_most_eight_certificates(eclusa):
    def chain(length, ca=None):
        for number in range(length):
            ca = CompanyCa(f"level {number}", ca)
        (eclusa.folder / "chain.pem").write_text(ca.chain + ca.key_pem())
        return "chain.pem"

    assert "more than 8 certificates" in refusal(eclusa, "ca", "import", chain(9))
    eclusa.run("ca", "import", chain(8))


@pytest.mark.parametrize("most, limit, policy", [
    (200, "at most 200 bytes", lambda size: {"allow": [{"name": "n" * size, "host": "a.test"}]}),
    (10_000, "the limit is 10000",  # with the default one
     lambda count: {"profiles": {f"p{n}": {} for n in range(count - 1)}}),
    (10**9, "GB", lambda amount: {"limits": {"upload": f"{amount}GB"}}),
], ids=["name", "profiles", "amount"])
def test_a_policy_past_a_limit_does_not_load(eclusa, most, limit, policy):
    check = ("policy", "check", "--policy", eclusa.policy_file, "https://b.test/")
    eclusa.write_policy(policy(most + 1))
    assert limit in refusal(eclusa, *check)

    eclusa.write_policy(policy(most))
    eclusa.run(*check, status=1)


def test_a_policy_includes_only_so_many_files(eclusa):
    names = [f"{number}.yaml" for number in range(1001)]
    for name in names:
        (eclusa.folder / name).write_text("allow: a.test")
    eclusa.write_policy({"include": names})

    assert "1000" in refusal(eclusa, "policy", "ls", "--policy", eclusa.policy_file)


def test_a_file_declares_only_so_many_sandboxes(eclusa):
    sandboxes = [{"name": f"s{n}", "source": f"10.0.{n >> 8}.{n & 255}"} for n in range(1001)]
    (eclusa.folder / "serve.yaml").write_text(json.dumps({"sandboxes": sandboxes}))

    assert "the limit is 1000" in refusal(eclusa, "serve", "--config", "serve.yaml")


def test_an_admin_request_past_its_limit_is_refused_and_the_next_is_answered(serve):
    admin = Admin(serve([]))
    order = b'{"name": "a"}'

    status, answer = admin.call("POST", "/v1/sandboxes", order.ljust(MIB + 1))

    assert (status, "1 MiB" in answer["message"]) == (413, True)
    assert admin.call("POST", "/v1/sandboxes", order.ljust(MIB))[0] == 201


def test_a_sandbox_whose_file_would_be_too_large_is_not_made(serve):
    admin = Admin(serve([]))
    secret = {"value": "v", "hosts": [f"h{number}.test" for number in range(64)],
              "header": f"X-Key: {'x' * 1000}{{}}"}

    status, answer = admin.call("POST", "/v1/sandboxes", {
        "name": "a", "secrets": {f"s{number}": secret for number in range(70)}})

    assert status >= 400 and "limit of 4 MiB" in answer["message"]
    assert admin.names() == ["default"]
