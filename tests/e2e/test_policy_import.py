"""`policy import` keeps what it can of another tool's file, and never allows more than that did."""
import ipaddress
import itertools
import json
import random
import re
import shlex
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent / "imports"


def convert(eclusa, source, *options):
    """Imports text or a structure, and makes the result the policy that `check` asks about."""
    text = source if isinstance(source, str) else json.dumps(source, indent=1)
    result = eclusa.json("policy", "import", "-", *options, input=text)
    eclusa.write_policy(result["policy"])
    return result


def check(eclusa, request, profile="default"):
    """The decision, or for an allow with a secret, its name."""
    answer = eclusa.json("policy", "check", "--policy", eclusa.policy_file, "--profile", profile,
                         *request.split(), status=None)
    return answer["secret"] if answer["secret"] and not answer["reason"] else answer["decision"]


EXPECTED = {
    "kit1.yaml": ("kit", {
        "https://api.shop.test/": "shop", "https://api.shop.test:8443/": "deny",
        "https://img.cdn.test:8443/": "allow", "https://a.b.cdn.test/": "deny",
        "https://ads.cdn.test/": "deny", "tcp://git.shop.test:22": "allow",
        "https://eu2.shop.test/": "allow", "https://eu3.shop.test/": "deny",
        "https://other.test/": "deny"}),
    "kit2.yaml": ("kit", {
        "https://api.shop.test/": "shop", "https://git.shop.test/": "shop-2",
        "https://api.shop.test:8443/": "deny", "https://img.cdn.test/": "allow",
        "https://ad1.cdn.test/": "deny", "https://europe.shop.test/": "deny"}),
    "kit3.yaml": ("kit", {
        "DELETE https://api.shop.test/v1/a": "shop", "POST https://api.shop.test/v1/a": "deny",
        "DELETE https://api.shop.test/v1/admins/a": "deny", "https://a.b.cdn.test/": "allow",
        "https://other.test/": "deny", ("https://other.test/", "install"): "allow",
        ("https://api.shop.test/v1/a", "install"): "deny"}),
    "short.yaml": ("kit", {
        "https://api.shop.test/": "allow", "http://api.shop.test/": "deny",
        "https://api.openai.com/": "deny"}),
    "sbx.json": ("sbx", {
        "https://a.b.cdn.test/": "allow", "https://ads.cdn.test/": "deny",
        "http://10.1.2.3:81/": "allow", "https://other.test/": "deny", "https://shop.test/": "deny",
        "https://git.shop.test/": "deny", "https://api.shop.test/v1/a": "deny",
        ("https://api.shop.test/v1/a", "build"): "allow"}),
    "srt.json": ("srt", {
        "PUT https://x.y.cdn.test/": "allow", "https://cdn.test/": "deny",
        "https://a.b.cdn.test/": "allow", "PUT https://a.b.cdn.test/": "deny",
        "https://git.shop.test/v1/a": "allow", "https://git.shop.test/v2": "deny",
        "https://api.shop.test/v1/admin": "shop-key", "PUT https://api.shop.test/v2": "ask",
        "PUT https://api.shop.test/v1/Admin.json": "deny",
        "MKCOL https://api.shop.test/v1/admin": "deny", "https://10.1.2.3:8443/": "allow"}),
    "iron.yaml": ("iron-proxy", {
        "https://cdn.test/": "allow", "https://img.cdn.test/": "cdn-key",
        "https://api.shop.test/v1": "allow", "POST https://api.shop.test/v1/a/b": "shop-key",
        "https://api.shop.test/v2/a/b": "deny", "POST https://git.shop.test/": "deny",
        "POST https://ads.cdn.test/": "deny", "http://10.1.2.3/": "allow",
        "http://127.0.0.1/": "deny", "https://other.test/": "deny"}),
    "smokescreen.yaml": ("smokescreen", {
        "https://img.cdn.test/": "deny", ("https://a.b.cdn.test/", "idle"): "allow",
        ("https://ads.cdn.test/", "idle"): "deny", ("https://ads.cdn.test/", "build"): "allow",
        ("https://api.shop.test/", "build"): "build-x-shop-key",
        ("https://10.1.2.3/", "build"): "deny", ("https://other.test/", "crawler"): "allow",
        ("https://api.shop.test/", "crawler"): "deny"}),
    "list.txt": ("list", {
        "https://cdn.test/": "allow", "https://a.b.cdn.test/": "allow",
        "https://ads.cdn.test/": "deny", "https://api.shop.test/": "allow",
        "https://a.b.shop.test/": "deny", "https://shop.test/": "deny",
        "https://other.test:8443/": "allow", "https://hooks.test/": "deny"}),
    "squid.conf": ("list", {
        "https://cdn.test/": "allow", "https://api.shop.test/": "allow",
        "https://git.shop.test/": "deny", "https://ads.cdn.test/": "deny",
        "https://other.test/": "deny"}),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_format_is_recognised_and_keeps_its_meaning(eclusa, name):
    kind, expected = EXPECTED[name]

    assert convert(eclusa, (SAMPLES / name).read_text())["format"] == kind

    assert {request: check(eclusa, *([request] if isinstance(request, str) else request))
            for request in expected} == expected


@pytest.mark.parametrize("name", EXPECTED)
def test_omissions_and_commands_are_told_and_no_value_is(eclusa, name):
    printed = eclusa.run("policy", "import", SAMPLES / name, env={})
    result = eclusa.json("policy", "import", SAMPLES / name)

    assert printed.stdout == result["policy"] and not list(eclusa.folder.iterdir())
    assert "CANARY" not in (printed.stdout + printed.stderr).upper()
    for text in [*result["commands"], *(each["message"] for each in result["omissions"])]:
        assert text in printed.stdout and text in printed.stderr
    for command in result["commands"]:
        eclusa.run(*shlex.split(command)[1:], input="a-key")
    assert set(re.findall(r"^ +secret: (\S+)", printed.stdout, re.M)) == {
        command.split()[3] for command in result["commands"]}


# Each model below is a source's own matching, written from its documentation. `allows` takes the
# file, a profile, and a request's method, host, port and path.

FILES = 8
HOSTS = ["x.test", "a.x.test", "ab.x.test", "b.a.x.test", "a.b.x.test", "y.test", "10.1.2.3",
         "127.0.0.1"]
PATHS = ["/", "/v1", "/v1/a", "/v1/a/z", "/v1/a/b/z", "/v1.json", "/v1x/a", "/V1/a"]
METHODS = ["GET", "POST", "DELETE", "MKCOL"]
PLAIN_PATTERNS = ["x.test", "a.x.test", "*.x.test", "*.a.x.test", "y.test", "10.1.2.3", "127.0.0.1"]
GLOBS = ["**.x.test", "a*.x.test", "a?.x.test", "[ab].x.test", "a.*.test", "*"]
PATH_PATTERNS = ["/v1", "/v1/*", "/v1/**", "/v1*", "/v1/*/z", "/**/z", "/v1/?", "/v1**"]


def glob(pattern, text, separator, flags=0):
    """`*` and `?` stop at the separator, and `**` does not."""
    one = f"[^{separator}]"
    meanings = {"/**": "(/.*)?", "**": ".*", "*": one + "*", "?": one, ".": r"\."}
    return re.fullmatch(re.sub(r"/\*\*(?=/|$)|\*\*|[*?.]", lambda m: meanings[m[0]], pattern),
                        text, flags)


def is_address(host):
    return host[0].isdigit()


def on_port(entry, port):
    """The entry's host pattern, if the entry holds on this port."""
    pattern, _, wanted = entry.partition(":")
    return pattern if wanted in ("", str(port)) else ""


def suffix_match(pattern, host):
    return pattern == host or pattern.startswith("*.") and host.endswith(pattern[1:])


class Model:
    profiles = ["default"]

    def __init__(self, dice):
        self.dice = dice

    def some(self, choices, most=2, least=0):
        return self.dice.sample(choices, self.dice.randint(least, most))

    def ported(self, patterns):
        return [each + self.dice.choice(["", "", ":443", ":8443"]) for each in patterns]


class Kit(Model):
    def entries(self, least, most):
        return [self.dice.choice([host, {"hosts": [host], "methods": self.some(METHODS, 3, 1),
                                         "paths": self.some(PATH_PATTERNS, 2, 1)}])
                for host in self.ported(self.some(PLAIN_PATTERNS + GLOBS, most, least))]

    def make(self):
        runtime = {"allow": self.entries(3, 6), "deny": self.entries(1, 2)}
        return {"schemaVersion": "3", "capabilities": [
            {"type": "com.docker.sandbox/network-policy@2", "config": {"runtime": runtime}}]}

    def allows(self, file, profile, method, host, port, path):
        def matches(entry):
            if isinstance(entry, str):
                return on_port(entry, port) == "*" or glob(on_port(entry, port), host, ".")
            return (matches(entry["hosts"][0]) and method in entry["methods"]
                    and any(glob(each, path, "/") for each in entry["paths"]))
        lists = file["capabilities"][0]["config"]["runtime"]
        return any(map(matches, lists["allow"])) and not any(map(matches, lists["deny"]))


class Srt(Model):
    def targets(self, patterns):
        return [host + self.dice.choice(["", *PATH_PATTERNS])
                for host in self.ported(self.some(patterns, 1))]

    def make(self):
        return {"network": {
            "allowedDomains": self.ported(self.some(PLAIN_PATTERNS, 5, 2)), "tlsTerminate": {},
            "deniedDomains": self.ported(self.some(PLAIN_PATTERNS + ["*"], 1)),
            **{key: self.targets(PLAIN_PATTERNS) for key in ("allowRead", "allowWrite")},
            **{key: self.targets(PLAIN_PATTERNS + ["a*.test", "*b.x.test"])
               for key in ("askWrite", "denyRead", "denyWrite")}}}

    def allows(self, file, profile, method, host, port, path):
        def paths(key):
            found = [re.match("([^/]*)(.*)", each).groups() for each in file["network"][key]]
            return [rest for name, rest in found if (
                suffix_match(on_port(name, port), host) if key.startswith("allow")
                else glob(on_port(name, port), host, "/"))]

        def grants(pattern):
            exact = re.search("[*?]", pattern) and not pattern.endswith("/**")
            return glob(pattern if exact else pattern.removesuffix("/**") + "/**", path, "/", re.I)

        def restricts(pattern):
            return any(glob(pattern.removesuffix("/**") + ending, path, "\n", re.I)
                       for ending in ("", "/*", ".*"))

        refusing = ["denyRead"] + ([] if method == "GET" else ["denyWrite", "askWrite"])
        if paths("deniedDomains") or any(restricts(p) for key in refusing for p in paths(key)):
            return False
        if paths("allowRead") or paths("allowWrite"):
            return any(map(grants, paths("allowWrite") + paths("allowRead") * (method == "GET")))
        return bool(paths("allowedDomains"))


class Iron(Model):
    def allowlist(self):
        rules = [{"host": host, "methods": self.some(METHODS), "paths": self.some(PATH_PATTERNS)}
                 for host in self.some(PLAIN_PATTERNS + GLOBS, 4, 2)]
        return {"name": "allowlist", "config": {
            "domains": self.some(PLAIN_PATTERNS + GLOBS), "rules": rules,
            "cidrs": self.some(["10.0.0.0/8", "127.0.0.0/8"])}}

    def make(self):
        secret = {"source": {"type": "env", "var": "KEY"}, "inject": {"header": "X-Key"},
                  "rules": self.allowlist()["config"]["rules"]}
        return {"transforms": [*(self.allowlist() for _ in range(self.dice.randint(1, 2))),
                               {"name": "secrets", "config": {"secrets": [secret]}}]}

    def matches(self, rule, method, host, path):
        def path_matches(pattern):
            if pattern.endswith("/*"):
                return (path + "/").startswith(pattern[:-1])
            return glob(pattern.replace("**", "*"), path, "/")
        name = rule["host"]
        return ((("." + host).endswith(name[1:]) if name[:2] == "*." else glob(name, host, "/"))
                and method in (rule.get("methods") or [method])
                and any(map(path_matches, rule.get("paths") or ["/*"])))

    def allows(self, file, profile, method, host, port, path):
        def passes(config):
            rules = config["rules"] + [{"host": each} for each in config["domains"]]
            return any(self.matches(rule, method, host, path) for rule in rules) or (
                is_address(host) and any(ipaddress.ip_address(host) in ipaddress.ip_network(each)
                                         for each in config["cidrs"]))
        return host != "127.0.0.1" and all(passes(t["config"]) for t in file["transforms"][:-1])

    def injects(self, file, profile, method, host, port, path):
        rules = file["transforms"][-1]["config"]["secrets"][0]["rules"]
        return any(self.matches(rule, method, host, path) for rule in rules)


class Smokescreen(Model):
    profiles = ["default", "one", "two"]

    def role(self, **more):
        return {"action": self.dice.choice(["enforce", "enforce", "open", "report"]),
                "allowed_domains": self.some(PLAIN_PATTERNS, 3), **more}

    def make(self):
        return {"version": "v1", "services": [self.role(name="one"), self.role(name="two")],
                "default": self.dice.choice([None, self.role()]),
                "global_allow_list": self.some(PLAIN_PATTERNS),
                "global_deny_list": self.some(PLAIN_PATTERNS)}

    def allows(self, file, profile, method, host, port, path):
        def listed(patterns):
            return any(suffix_match(each, host) for each in patterns)
        role = next((each for each in file["services"] if each["name"] == profile), file["default"])
        if not role or is_address(host):
            return False
        return listed(role["allowed_domains"]) or not listed(file["global_deny_list"]) and (
            listed(file["global_allow_list"]) or role["action"] != "enforce")


class Squid(Model):
    def make(self):
        domains = ["x.test", ".x.test", "a.x.test", ".a.x.test", "y.test", "*.x.test"]
        others = ["", "", "", "", "CONNECT", "!CONNECT", "tls", "!tls", "list0", "!list0", "posts"]
        lines = [f"acl list{n} dstdomain {' '.join(self.some(domains, 2, 1))}" for n in range(4)]
        for n in range(4):
            action = self.dice.choice(["allow ", "allow ", "allow ", "deny ", "deny !"])
            lines.append(f"http_access {action}list{n} {self.dice.choice(others)}")
        return "\n".join(["acl tls port 443", "acl posts method POST", *lines])

    def allows(self, file, profile, method, host, port, path):
        holds = {"CONNECT": True, "tls": port == 443, "posts": False}
        for name, domains in re.findall(r"acl (\w+) dstdomain (.*)", file):
            holds[name] = any(each == host or each[0] == "." and ("." + host).endswith(each)
                              for each in domains.split())
        for action, terms in re.findall(r"http_access (\w+) (.*)", file):
            if all(holds[term.lstrip("!")] != (term[0] == "!") for term in terms.split()):
                return action == "allow"
        return False


@pytest.mark.parametrize("kind", [Kit, Srt, Iron, Smokescreen, Squid])
def test_the_result_is_never_wider_than_the_source(eclusa, kind):
    dice = random.Random(kind.__name__)
    model, kept = kind(dice), 0
    requests = list(itertools.product(model.profiles, METHODS, HOSTS, [443, 8443], PATHS))

    def ask(profile, method, host, port, path):
        return check(eclusa, f"{method} https://{host}:{port}{path}", profile)

    for _ in range(FILES):
        file = model.make()
        convert(eclusa, file)
        sorts = {True: [], False: []}
        for request in dice.sample(requests, 100):
            sorts[bool(model.allows(file, *request))].append(request)

        # A mistake is most likely on a host that is allowed something.
        open_hosts = {request[2] for request in sorts[True]}
        near = [request for request in sorts[False] if request[2] in open_hosts]
        for request in {*near[:4], *sorts[False][:4]}:
            assert ask(*request) in ("deny", "ask"), (request, file)
        for request in sorts[True][:2]:
            answer = ask(*request)
            kept += answer != "deny"
            assert answer != "key" or model.injects(file, *request), (request, file)

    assert kept >= FILES / 2


def kit(**lists):
    return {"schemaVersion": "2", "permissions": {"network": lists}}


@pytest.mark.parametrize("deny, spared", [
    ("${{ kit.args.region }}.x.test", True), ("https://user:CANARY@a.x.test/CANARY", True),
    ("a.x.test:http", True), (" A.X.test. ", True), ("[!b].x.test", True),
    ("${{ kit.args.host }}", False),
    ({"hosts": ["a.x.test"], "methods": ["G T"], "paths": ["no-slash"], "when": "CANARY"}, True),
])
def test_a_deny_that_is_not_understood_is_widened(eclusa, deny, spared):
    result = convert(eclusa, kit(allow=["a.x.test", "y.test"], deny=[deny]))

    assert check(eclusa, "https://a.x.test/") == "deny"
    assert check(eclusa, "https://y.test/") == ("allow" if spared else "deny")
    assert "CANARY" not in json.dumps(result)


@pytest.mark.parametrize("allow", [
    "a.test\nallow: ['**']", "a.test, b.test", "a.test\u2028\x1b[2J\x85", "-a.test", "", "0x7f.1",
    "169.254.169.254", "a.test:0", "user:CANARY@a.test", "a.test/CANARY", "CANARY!", "a" * 300,
    {"hosts": ["a.test"], "methods": []}, {"hosts": ["a.test"], "methods": ["TRACE", "WEBSOCKET"]},
    {"hosts": ["a.test"], "paths": ["/a/../b", "/a?key=CANARY", "/%2a"]}, "*.",
    {"hosts": ["a.test"], "x\nallow: ['**']": "CANARY"},
])
def test_an_allow_that_is_not_understood_is_dropped_and_stays_a_comment(eclusa, allow):
    result = convert(eclusa, kit(allow=[allow]))

    assert result["omissions"] and "CANARY" not in json.dumps(result)
    assert re.fullmatch(r"(#[ -~]*\n)+version: 1\n", result["policy"])


def test_hostile_names_and_reasons_stay_text(eclusa):
    text = "x\"\n\u2028allow: ['**'] # \U0001f600\\ud83d"
    convert(eclusa, {"version": "v1", "services": [
        {"name": text, "project": text, "action": "enforce", "allowed_domains": ["a.test"]},
        {"name": "default", "action": "open"}, {"name": "null", "action": "enforce"}]})

    rule, = eclusa.json("policy", "ls", "--policy", eclusa.policy_file)
    assert rule["hosts"] == ["a.test:*"] and rule["owner"].endswith(text[text.index("allow"):])
    assert check(eclusa, "https://b.test/") == check(eclusa, "https://b.test/", "null") == "deny"


@pytest.mark.parametrize("text, hint", [
    ("", "--from"),
    ("KEY=CANARY.x\n", "--from"),
    ("allow: [a.test]\ndeny: [b.test]\n", "--from"),
    ('{"network": {"allowedDomains": ["a.test"], "deniedDomains": ["b', "stdin:1:"),
    ("transforms: []\npassword: *CANARY\n", "stdin:2:"),
    ("transforms: []\nx: {CANARY, CANARY}\n", "duplicate key"),
    ("network: {allowedDomains: [a.test], deniedDomains: [[CANARY]]}", "expected text"),
    ("schemaVersion: 2\npermissions: CANARY\n", "expected keys"),
    ("schemaVersion: 9\n", "schemas 1, 2 and 3"),
    ("schemaVersion: 3\ncapabilities: [{type: com.docker.sandbox/network-policy@3}]", "@2"),
    ("x: &x {deny: [b.test]}\nnetwork: {<<: *x, allow: ['**']}\n", "<<"),
    ('{"rules": [{"decision": "CANARY"}]}', "allow or deny"),
    ("version: v1\ndefault: {action: CANARY}\n", "enforce"),
    ("a.test\nb.test\nBlocked hosts\nc.test\n", "stdin:3:"),
    ("acl bad_sites dstdomain a.test\n", "http_access"),
    ("acl a dstdomain a.test\nacl b dstdomain b.test\n", "http_access"),
    pytest.param("[" * 100, "nested", id="deep"),
    pytest.param("a.test\n" * 1300000, "too large", id="large"),
])
def test_a_file_that_cannot_be_trusted_is_refused_whole(eclusa, text, hint):
    result = eclusa.run("policy", "import", "-", input=text, status=2)

    assert hint in result.stderr and "CANARY" not in result.stderr and not result.stdout


def test_from_overrides_recognition(eclusa):
    assert convert(eclusa, "", "--from", "list")["policy"].endswith("\nversion: 1\n")
    assert "smokescreen" in eclusa.run("policy", "import", "--from", "x", "-", status=2).stderr
    eclusa.run("policy", "import", "--from", "srt", SAMPLES / "list.txt", status=2)
    eclusa.run("policy", "import", "missing.json", status=2)


@pytest.mark.parametrize("name", ["list.txt", "srt.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(eclusa, name, encoding):
    (eclusa.folder / name).write_text((SAMPLES / name).read_text(), encoding, newline="\r\n")

    assert eclusa.json("policy", "import", name) == eclusa.json("policy", "import", SAMPLES / name)


def test_a_long_list_is_converted_and_repeats_are_dropped(eclusa):
    result = convert(eclusa, "".join(f"host{n % 20000}.test\n" for n in range(30000)))

    assert result["policy"].count("\n  - ") == 20000


def omissions(result):
    return "\n".join(each["message"] for each in result["omissions"])


SQUID_ACLS = """\
acl localnet src 10.0.0.0/8
acl admins src 10.0.0.7
acl SSL_ports port 443
acl Safe_ports port 80 443 1025-65535
acl more_ports port "/etc/squid/ports"
acl night time 00:00-06:00
acl allowed dstdomain .a.test 127.0.0.1
acl other dstdomain b.test x.a.test
"""
STOCK = ("deny !Safe_ports, deny CONNECT !SSL_ports, allow localhost manager, deny manager, "
         "deny to_localhost, deny to_linklocal")
PROBES = {"plain": "http://a.test/", "tls": "https://a.test/", "under": "https://x.a.test/",
          "other": "https://b.test/", "loopback": "http://127.0.0.1/"}


def squid(access):
    return SQUID_ACLS + "".join(f"http_access {line}\n" for line in access.split(", "))


@pytest.mark.parametrize("access, reached, omission", [
    (f"{STOCK}, allow allowed, deny all", "plain tls under", ""),
    ("allow localnet allowed", "plain tls under loopback", "localnet could reach"),
    ("deny !localnet, allow other", "under other", "to every sandbox"),
    ("allow CONNECT allowed", "tls under", ""),
    ("deny !SSL_ports, allow allowed", "tls under", ""),
    ("deny !allowed, allow all", "plain tls under loopback", ""),
    ("deny !allowed, allow other", "under", ""),
    ("deny night CONNECT, allow allowed", "plain loopback", "no later allow is on its port"),
    ("allow admins allowed, allow other", "under other", "in the profile"),
    ("deny !localnet, allow admins allowed", "", "allow is dropped"),
    ("allow allowed night, allow !other, allow all", "", "allow is dropped"),
    ("deny !more_ports, allow allowed", "", "no later allow"),
    ("deny admins, allow allowed", "", "no later allow"),
])
def test_squids_access_lines_are_followed(eclusa, access, reached, omission):
    result = convert(eclusa, squid(access))

    assert [name for name, url in PROBES.items() if check(eclusa, url) == "allow"] == (
        reached.split())
    assert omission in omissions(result) and bool(omission) == bool(result["omissions"])
    assert bool(result["warning"]) == (not reached)


@pytest.mark.parametrize("line, listed", [
    ("ssl_bump terminate other", True), ("ssl_bump splice other", False),
    ("adapted_http_access deny other", True), ("miss_access allow admins", True),
    ("url_rewrite_program /usr/bin/filter CANARY", True), ("cache deny all", False),
])
def test_squids_other_ways_of_refusing_are_listed(eclusa, line, listed):
    result = convert(eclusa, squid("allow allowed, deny all") + f"{line}\n{line}\n")

    assert [f'"{line.split()[0]}" is not carried over' in omission["message"]
            for omission in result["omissions"]] == [True] * listed
    assert "CANARY" not in json.dumps(result)


@pytest.mark.parametrize("gap", [" ", ""])
def test_a_squid_deny_that_goes_on_in_the_next_line_is_not_cut_short(eclusa, gap):
    convert(eclusa, f"acl bad dstdomain c.te{gap}\\\nst x.a.test\n"
            + squid("deny bad, allow allowed"))

    assert check(eclusa, "https://x.a.test/") == "deny"


@pytest.mark.parametrize("lines", [
    "http_\\\n\\\naccess deny other", "http_\\\r\n\taccess deny other",
    "http_ac\\\n\n  # a comment\ncess deny other", "# a comment \\\nhttp_access deny other",
    "acl bad dstdomain c.test\nacl \\\n bad dstdomain x.a.test\nhttp_access deny bad",
    "mail_program mail \\\nhttp_access allow other\nhttp_access deny other",
])
def test_squids_lines_are_joined_as_squid_joins_them(eclusa, lines):
    result = convert(eclusa, f"{SQUID_ACLS}{lines}\n"
                             "http_access allow \\\n  allowed\nhttp_access allow night\n")

    assert [check(eclusa, PROBES[name]) for name in ("tls", "under", "other")] == [
        "allow", "deny", "deny"]
    assert [each["line"] for each in result["omissions"]] == [
        (SQUID_ACLS + lines).count("\n") + 4]


def test_a_hash_inside_a_word_starts_no_comment_for_squid(eclusa):
    convert(eclusa, "acl both dstdomain a.test b.test\nacl both#1 dstdomain a.test # b.test\n"
                    "http_access allow both#1\n")

    assert [check(eclusa, f"https://{host}/") for host in ("a.test", "b.test")] == ["allow", "deny"]


def test_a_squid_allow_that_is_cut_short_is_dropped(eclusa):
    result = convert(eclusa, SQUID_ACLS + "http_access allow other \\\n")

    assert "allows nothing" in result["warning"]


def test_an_import_that_allows_nothing_says_so(eclusa):
    result = eclusa.run("policy", "import", "-", input=squid("deny night, allow allowed"))

    assert "allows nothing" in result.stderr and "allows nothing" in result.stdout


def iron(**secret):
    return {"transforms": [
        {"name": "allowlist", "config": {"domains": ["a.test"]}},
        {"name": "secrets", "config": {"secrets": [{"source": {"var": "KEY"}, **secret}]}}]}


def keyed_kit(*allow, user="git"):
    inject = {"domain": "a.test", "scheme": "basic", "username": user}
    return {**kit(allow=allow), "credentials": [{"service": "key", "apiKey": {"inject": [inject]}}]}


@pytest.mark.parametrize("source, omission", [
    ("acl sites dstdomain a.test\n", '"sites" is TAKEN AS ALLOWED'),
    ("a.test\n# Blocked\nb.test\n", "speaks of denying"),
    ("a.test # banned\n", "speaks of denying"),
    ("https://a.test/simple/\n", "more than a host"),
    (iron(replace={"match_headers": ["X-Key"]}, rules=[{"host": "a.test"}]), "EVERY request"),
    (iron(inject={"header": "X-Key"}), "no rules"),
    ({"network": {"allowedDomains": ["a.test"]}, "credentials": {"envVars": [
        {"name": "KEY", "mode": "mask", "injectHosts": ["a.test"]}]}}, "EVERY request"),
    ("secrets: [npm, CANARY]\n", '"npm" is dropped'),
    (keyed_kit("a.test", user="sk_CANARY1234"), "cannot be copied safely"),
])
def test_what_differs_is_listed(eclusa, source, omission):
    result = convert(eclusa, source)

    assert omission in omissions(result) and "CANARY" not in json.dumps(result)
    assert re.search(r"#   line \d+, column \d+: ", result["policy"])


def test_smokescreen_adds_a_header_on_a_globally_allowed_host(eclusa):
    convert(eclusa, {"version": "v1", "global_allow_list": ["a.test"],
                     "default": {"action": "enforce"},
                     "services": [{"name": "ci", "action": "enforce", "mitm_domains": [
                         {"domain": "a.test", "add_headers": {"Key": "CANARY"}}]}]})

    assert check(eclusa, "https://a.test/", "ci") == "ci-key"
    assert check(eclusa, "https://a.test/") == "allow"


def test_no_secret_is_named_as_the_upstream_proxys_password(eclusa):
    convert(eclusa, iron(source={"var": "UPSTREAM_PROXY"}, inject={"header": "X-Key"},
                         rules=[{"host": "a.test"}]))

    assert check(eclusa, "https://a.test/") == "upstream-proxy-2"


@pytest.mark.parametrize("web", ["a.test:443", "a.test", "*.test"])
def test_a_secret_leaves_its_hosts_tunnels_open(eclusa, web):
    convert(eclusa, keyed_kit(web, "a.test:22", "a.test:9418"))

    assert check(eclusa, "tcp://a.test:22") == check(eclusa, "tcp://a.test:9418") == "allow"
    assert check(eclusa, "https://a.test/") == "key"


def test_a_tunnel_that_a_deny_closes_is_listed(eclusa):
    result = convert(eclusa, kit(allow=["a.test:22"], deny=[{"hosts": "a.test", "methods": "PUT"}]))

    assert "only HTTP passes" in omissions(result) and "tunnel: true" not in result["policy"]


def test_a_list_gets_a_tunnel_for_ssh(eclusa):
    convert(eclusa, "a.test:22\n")

    assert check(eclusa, "tcp://a.test:22") == "allow"
