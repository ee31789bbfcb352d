"""`policy learn` turns an audit log into rules that allow what was seen, and little else."""
import json
import random
import re
import uuid
from urllib.parse import urlsplit

import pytest

WORDS = "ant bee cat dog eel fox gnu hen ibis jay koi lynx mole newt".split()
TUNNEL = {"kind": "tunnel", "method": "CONNECT", "scheme": "tcp", "host": "db.test", "port": 5432}


def record(request, **more):
    """The record of "METHOD URL". A URL with no path gives a record with none."""
    method, url = request.split(" ", 1)
    scheme, rest = url.split("://", 1)
    authority, slash, path = rest.partition("/")
    parts = urlsplit(f"//{authority}")
    return {"time": "2027-01-05T09:30:00.000Z", "kind": "http", "profile": "default",
            "method": method, "scheme": scheme, "host": parts.hostname,
            "port": parts.port or {"http": 80, "https": 443}[scheme],
            **({"path": slash + path} if slash else {}), "decision": "allow", **more}


def refused(authority, **more):
    return record(f"CONNECT tcp://{authority}", decision="deny", reason="not_allowed", **more)


def write_log(path, records):
    path.write_text("".join(
        json.dumps(record(each) if isinstance(each, str) else each) + "\n" for each in records))


class Proposal:
    """Both forms of what is learned. The file has been loaded, and holds what the JSON says."""

    def __init__(self, eclusa, *arguments):
        self.eclusa = eclusa
        self.text = eclusa.run("policy", "learn", *arguments).stdout
        self.json = eclusa.json("policy", "learn", *arguments)
        (eclusa.folder / "learned.yaml").write_text(self.text)
        self.rules = eclusa.json("policy", "ls", "--policy", "learned.yaml")

        assert re.fullmatch(r"[ -~\n]*", self.text)
        assert [(rule["hosts"], rule.get("methods", []), rule.get("paths", []))
                for rule in self.rules] == [
            ([rule["host"]], rule["methods"], rule["paths"])
            for rule in self.json["rules"] for _ in rule["secrets"] or [None]]
        counts = self.json["counts"]
        assert counts["requests"] == sum(
            counts[key] for key in ("allowed", "rules", "suggestions", "left_out", "omitted",
                                    "unplaced"))

    @property
    def paths(self):
        return [path for rule in self.rules for path in rule.get("paths", [])]

    def whys(self, where):
        return [each["why"] for each in self.json[where]]

    def allows(self, request, *options):
        return not self.eclusa.run("policy", "check", "--policy", "learned.yaml", *options,
                                   *request.split(), status=None).returncode


@pytest.fixture
def learn(eclusa):
    def run(records, policy=None, *options):
        write_log(eclusa.folder / "log", records)
        eclusa.write_policy(policy or {})
        return Proposal(eclusa, "log", "--policy", eclusa.policy_file.name, *options)

    return run


def answer(wire, request):
    if request.get("Upgrade"):
        wire.send_head("HTTP/1.1 101 Switching Protocols",
                       {"Connection": "Upgrade", "Upgrade": "websocket"})
        return False
    wire.read_body(request)
    return wire.reply()


def test_what_is_learned_from_a_proxy_allows_its_traffic_and_not_the_neighbours(
        eclusa, make_origin, serve):
    api, plain = make_origin(answer), make_origin(name="plain.test", tls=False)
    db = make_origin(name="db.test", tls=False, raw=lambda wire: wire.send("hello"))
    eclusa.set_secret("acme", "real-key", "--host", api.name)
    proxy = serve([api.rule(secret="acme"), plain.rule(), db.rule(tunnel=True)])

    def passes(method, url):
        if method == "WEBSOCKET":
            with proxy.inside(api) as wire:
                wire.send_head(f"GET {urlsplit(url).path} HTTP/1.1", {
                    "Host": api.authority, "Connection": "Upgrade", "Upgrade": "websocket"})
                return wire.read_head().status == 101
        body = b"{}" if method == "POST" or url.endswith("/search") else None
        return proxy.request(method, url, body=body).status == 200

    def send_traffic():
        assert [each for each in traffic if not passes(*each)] == []
        with proxy.inside(db) as wire:
            assert wire.read(5) == b"hello"

    traffic = [("GET", f"{api.url}/v2/issues/7?q=1"), ("HEAD", f"{api.url}/@scope%2fpkg"),
               ("POST", f"{api.url}/v2/issues/7/notes"), ("POST", f"{api.url}/v2/issues/8/notes"),
               ("DELETE", f"{api.url}/v2/labels/3"), ("GET", f"{api.url}/v2/search"),
               ("WEBSOCKET", f"{api.url}/live"), ("GET", f"{plain.url}/dist/tool-1.2.3.tgz")]
    send_traffic()
    assert passes("GET", f"{api.url}/v2/*")
    proxy.stop()

    # These origins have a private address, so a person has to take the comment signs away.
    proposal = Proposal(eclusa, eclusa.home / "audit.jsonl", "--policy", "locked-down")
    assert proposal.json["counts"]["requests"] == len(traffic) + 2 and not proposal.rules
    assert proposal.whys("left_out") == ["inexpressible"]
    proxy = serve(re.sub(r"(?m)^  # (?=- |  )", "  ", proposal.text))

    send_traffic()
    assert {request.get("Authorization") for request in api.requests} == {"Bearer real-key"}
    assert passes("GET", f"{api.url}/v2/issues/9")
    assert passes("GET", f"{plain.url}/dist/tool-2.0.tgz")
    neighbours = [("GET", f"{api.url}/v2/users"), ("GET", f"{api.url}/v2/issues/7/notes"),
                  ("POST", f"{api.url}/v2/issues/7"), ("DELETE", f"{api.url}/v2/labels/4"),
                  ("GET", f"{api.url}/live"), ("WEBSOCKET", f"{api.url}/v2/issues/7"),
                  ("GET", f"{plain.url}/dist/other-1.2.3.tgz"),
                  ("GET", f"http://{api.authority}/v2/issues/7"),
                  ("GET", f"https://db.test:{api.port}/")]
    assert [each for each in neighbours if passes(*each)] == []


def test_a_proposal_reads_as_a_policy_with_its_evidence(learn):
    proposal = learn([
        "GET https://api.test/v1/items/1", "GET https://api.test/v1/items/2",
        "GET https://api.test/health", "HEAD https://known.test/", "GET http://www.test/",
        "HEAD http://www.test/", record("POST https://api.test/v1/items", secret="acme"), TUNNEL,
        record("GET https://wiki.test/", address="10.0.0.7"), "GET https://paste.test/raw",
    ], {"allow": "known.test", "deny": {"host": "paste.test", "name": "no-pastes"}})

    assert proposal.text == """\
# Rules to add to egress.yaml, proposed by `eclusa policy learn`.
# A sandbox chose these hosts and paths: review each, and give it a reason.
#
#        10 recorded
#         1   allowed already
#         7   allowed by the rules below
#         1   in suggestions, which are commented out
#         1   left out, and listed at the end
version: 1
allow:
  # 3 requests.
  - hosts: [api.test:443]
    methods: [GET]
    paths:
      - /health      # 1
      - /v1/items/*  # 2, like /v1/items/1

  # 1 request.
  - hosts: [api.test:443]
    methods: [POST]
    paths: [/v1/items]
    secret: acme

  # 1 connection.
  # A tunnel's bytes pass unread.
  - hosts: [db.test:5432]
    tunnel: true

  # 2 requests in plain HTTP.
  - hosts: [www.test:80]
    methods: [GET, HEAD]
    paths: [/]

  # 1 request.
  # Only a suggestion: the address is private.
  # - hosts: [wiki.test:443]
  #   methods: [GET]
  #   paths: [/]
  #   addresses: [10.0.0.7]

# Left out:
#         1 like GET https://paste.test/raw
#           because a rule denies it (no-pastes).
"""


@pytest.mark.parametrize("method, seen, learned", [
    ("GET", "/v2/issues/7", "/v2/issues/*"),
    ("GET", f"/jobs/{uuid.UUID(int=7 ** 45)}/log", "/jobs/*/log"),
    ("GET", "/blobs/sha256:" + "3fa9" * 16, "/blobs/sha256:*"),
    ("GET", "/left-pad/-/left-pad-1.3.0.tgz", "/left-pad/-/left-pad-*.tgz"),
    ("GET", "/files/file_011CNha8iCJcU1wXNR6q4V8w", "/files/file_*"),
    ("GET", "/1.2.3 /api/2/issue /v1/7", "/1.2.3 /api/2/issue /v1/7"),
    ("GET", "/7 /a /a/ /A /feed/decade /v1/oauth2", "/7 /A /a /a/ /feed/decade /v1/oauth2"),
    ("GET", " ".join(f"/simple/{word}/" for word in WORDS), "/simple/*/"),
    ("GET", " ".join(f"/js/{word}.js" for word in WORDS) + " /js/ant.js/map",
     "/js/*.js /js/ant.js/map"),
    ("GET", " ".join(f"/{word}" for word in WORDS) + " /@a%2fb / /x;y", "/ /* /@a%2Fb /x;y"),
    ("DELETE", "/issues/7", "/issues/7"),
    ("POST", "/hooks/7/a /hooks/8/a /hooks/7/a", "/hooks/7/a /hooks/8/a"),
    ("POST", " ".join(f"/teams/1/issues/{n}/notes" for n in range(13)), "/teams/1/issues/*/notes"),
    ("POST", "/1 /2 /api/1 /api/2 /v1/1 /v1/2", "/1 /2 /api/1 /api/2 /v1/1 /v1/2"),
    ("PUT", " ".join(f"/zoo/{word}" for word in WORDS), " ".join(f"/zoo/{word}" for word in WORDS)),
])
def test_paths_are_generalised_only_where_they_are_alike(learn, method, seen, learned):
    assert learn([f"{method} https://a.test{path}" for path in seen.split()]).paths == (
        learned.split())


def test_a_method_gets_only_the_paths_that_it_was_seen_with(learn):
    proposal = learn([*(f"GET https://a.test/{word}" for word in WORDS), "POST https://a.test/ant"])

    assert proposal.allows("POST https://a.test/ant") and proposal.allows("GET https://a.test/x")
    for other in ("POST https://a.test/bee", "GET https://a.test:80/ant", "GET https://b.a.test/x"):
        assert not proposal.allows(other)


@pytest.mark.parametrize("seed", range(4))
def test_every_request_of_random_traffic_is_allowed_afterwards(eclusa, learn, seed):
    draw = random.Random(seed)
    parts = [*WORDS, "", ".", "a;b", "a%2Fb", "%41", "%2541", "a%20b", "é", "\\", "-", "1", "22",
             "a-1.0.tgz", "a-b.tgz", "a-.tgz", "a.1", "%", "x%-1", "'", "A-2", "[", "a:"]
    proposal = learn([f"{draw.choice(['GET', 'GET', 'PUT'])} https://h{draw.randrange(30)}.test/"
                      + "/".join(draw.choices(parts, k=draw.randint(1, 4))) for _ in range(2000)])

    again = eclusa.json("policy", "learn", "log", "--policy", "learned.yaml")

    assert proposal.json["counts"]["rules"] == again["counts"]["allowed"] == 2000


@pytest.mark.parametrize("change", [
    {"path": "/a/*"}, {"path": "/**"}, {"path": "/a/%2a"}, {"path": "/a/%252A"}, {"path": "*"},
    {"path": "/%4%31"}, {"path": "/a#b"}, {"path": "/a" * 33}, {"path": "/" + "a" * 2000},
    {"path": "/a/../b"}, {"method": "*"}, {"method": "any"}, {"method": "TRACE"},
    {"method": "GET, PUT"}, {"host": "**"}, {"host": "*.test"}, {"host": "-a.test"},
    {"host": "10.0.0.0/8"}, {"host": "a.test\nallow: b.test"}, {"port": "*"}, {"port": 0},
    {"profile": "a:\n  b"}, {"secret": "a\n    tunnel: true"}, {"secret": "a", "scheme": "http"},
], ids=lambda change: ascii(change)[:40])
def test_what_a_rule_cannot_say_exactly_makes_no_rule(learn, change):
    proposal = learn([{**record("GET https://a.test/"), **change}])

    assert not proposal.rules and not proposal.json["suggestions"]
    assert proposal.json["left_out"] or proposal.json["counts"]["unreadable"]


def test_syntax_in_a_log_stays_text(learn):
    breaks = "\nallow: [x.test]\r\x1b[2J\x85\u2028\u202e\ufeff\uffff"
    proposal = learn([
        record(f"GET https://a.test/{breaks}"), 'GET https://a.test/"],{a:&b}!|>\'',
        record(f"GET https://b.test/{breaks}", reason="denied_by_rule", rule=breaks),
        record("GET https://c.test/", reason="rule_expired", rule=breaks * 100)])

    assert [rule["hosts"] for rule in proposal.rules] == [["a.test:443"]]
    assert '/"],{a:&b}!|>\'' in proposal.paths and len(proposal.paths) == 2


@pytest.mark.parametrize("policy, seen, why", [
    ({"deny": "a.test"}, refused("a.test:443"), "denied"),
    ({"deny": {"host": "a.test", "path": "/x"}}, "GET https://a.test/X", "denied"),
    ({"deny": "8.8.8.0/24"}, record("GET https://a.test/", address="8.8.8.8"), "denied"),
    ({"ask": {"host": "a.test", "method": "PUT"}}, "PUT https://a.test/x", "asked"),
    ({"ask": "a.test"}, "GET https://a.test/x", "asked"),
    ({}, record("GET https://a.test/", reason="denied_by_rule"), "denied"),
    ({}, record("GET https://a.test/", reason="approval_required"), "asked"),
    ({}, "GET http://169.254.169.254/", "metadata_address"),
    ({}, record("GET http://a.test/", address="169.254.169.254"), "metadata_address"),
])
def test_what_is_forbidden_is_listed_and_never_proposed(learn, policy, seen, why):
    proposal = learn([seen], policy)

    assert proposal.whys("left_out") == [why] and "hosts:" not in proposal.text


@pytest.mark.parametrize("guard, seen, why", [
    (None, "GET http://10.0.0.7/", "private_address"),
    (None, "GET http://[fd00::1]/", "private_address"),
    (None, refused("localhost:8080"), "private_address"),
    (None, refused("a.test:22"), "refused_tunnel"),
    (None, refused("a.test:443", rule="web"), "refused_tunnel"),
    (None, record("GET https://a.test/", reason="secret_missing"), "guarded_secret"),
    ({"secret": "acme"}, "PUT https://a.test/", "guarded_secret"),
    ({"secret": "acme"}, "GET http://a.test/", "guarded_secret"),
    ({"addresses": "8.8.8.0/24"}, "PUT https://a.test/", "guarded_addresses"),
    ({"countries": "DE"}, record("GET https://a.test/", country="FR"), "guarded_addresses"),
    ({"expires": "2020-01-01"}, "GET https://a.test/", "guarded_expiry"),
    ({}, {**TUNNEL, "host": "a.test", "port": 443}, "inspected"),
])
def test_a_way_round_a_guard_is_only_suggested(learn, guard, seen, why):
    rules = [] if guard is None else [{"host": "a.test", "method": "GET", **guard}]

    proposal = learn([seen], {"allow": rules})

    assert proposal.whys("suggestions") == [why] and not proposal.rules
    assert "# - hosts:" in proposal.text


@pytest.mark.parametrize("kind", ["deny", "ask"])
@pytest.mark.parametrize("fence, inside", [("/admin/**", "/admin/1/x"), ("/*/9/x", "/ant/9/x"),
                                           ("/**/9/x", "/ant/9/x")])
def test_no_wildcard_reaches_into_a_deny_or_an_ask(learn, kind, fence, inside):
    proposal = learn([f"GET https://a.test/{word}/{n}/x" for word in WORDS for n in (1, 2)],
                     {kind: {"host": "a.test", "path": fence}})

    assert all("*" in path for path in proposal.paths)
    assert proposal.allows("https://a.test/ant/1/x")
    assert not proposal.allows(f"https://a.test{inside}")


def test_no_wildcard_reaches_into_a_deny_in_either_reading(learn):
    proposal = learn(["GET https://a.test/a/1/", "GET https://a.test/B/1"],
                     {"deny": {"host": "a.test", "paths": ["/a/9/*", "/b/9"]}})

    assert proposal.paths == ["/B/1", "/a/1/"]


@pytest.mark.parametrize("reason", ["denied_by_rule", "approval_required"])
@pytest.mark.parametrize("held, seen, reached", [
    ("GET https://a.test/p/7/keys", "GET https://a.test/p/8/keys", True),
    ("GET https://a.test/P/7/keys/", "GET https://a.test/p/8/keys", True),
    ("GET https://a.test/p/7/keys", refused("a.test:443"), True),
    ("GET https://a.test/p/7/keys", "GET https://a.test", True),
    ("CONNECT tcp://a.test:443", "PUT https://a.test/p", True),
    ("PUT https://a.test/p/7/keys", "GET https://a.test/p/8/keys", False),
    ("GET https://a.test/p/7/keys", "GET https://a.test/p/8/name", False),
])
def test_no_rule_allows_what_was_held_back_at_the_time(learn, reason, held, seen, reached):
    proposal = learn([seen, record(held, reason=reason, rule="no-keys")])

    assert [(each["why"], each["rule"]) for each in proposal.json["suggestions"]] == (
        [("held_back", "no-keys")] * reached)
    assert bool(proposal.rules) != reached


def test_a_secret_gets_no_wildcard_for_an_endpoint(learn):
    proposal = learn([record(f"GET https://a.test{start}/{word}", secret="acme")
                      for start in ("", "/v2") for word in [*WORDS, "ant-7"]])

    assert len(proposal.paths) == 30 and "*" not in "".join(proposal.paths)


@pytest.mark.parametrize("seen, caution", [
    ([f"POST https://a.test/hooks/{n}" for n in range(12)], "write to a stranger's"),
    (["GET https://a.test/acme-1234-data/x.csv"], "first segment"),
])
def test_a_wildcard_that_may_reach_a_stranger_is_marked(learn, seen, caution):
    text = learn(seen).text

    assert caution in text and f", like {urlsplit(seen[0].split()[1]).path}\n" in text


def test_secrets_stay_on_the_requests_that_had_them(learn):
    proposal = learn([record("PUT https://a.test/a", secret="one,two"), "PUT https://a.test/b",
                      record("GET https://a.test/a/1", secret="one"), "GET https://a.test/a/me",
                      record("PUT https://b.test/", secret="one")],
                     {"allow": {"host": "b.test", "method": "GET", "secret": "one"}})

    assert [(rule["paths"], rule.get("secret")) for rule in proposal.rules] == [
        (["/a/me"], None), (["/b"], None), (["/a"], "one"), (["/a"], "two"), (["/"], "one")]
    assert proposal.whys("suggestions") == ["mixed_secrets"]


def test_profiles_are_kept_apart(learn):
    log = ["GET https://a.test/", record("GET https://b.test/", profile="ci")]

    both = learn(log)
    assert [(rule["hosts"], rule["profile"]) for rule in both.rules] == [
        (["b.test:443"], "ci"), (["a.test:443"], "default")]
    assert not both.allows("https://a.test/", "--profile", "ci")
    assert [rule["profile"] for rule in learn(log, None, "--profile", "ci").rules] == ["ci"]
    assert "  ci:\n" in learn(log, {"allow": ["a.test", "b.test"]}).text


def test_a_refused_connection_gets_reading_unless_requests_say_more(learn):
    proposal = learn([refused("a.test:443", count=5), refused("b.test:443"),
                      refused("c.test:443"), "PUT https://b.test/x"], {"allow": "c.test"})

    assert [(rule["methods"], rule["count"]) for rule in proposal.json["rules"]] == [
        (["GET", "HEAD"], 5), (["PUT"], 2)]
    assert "reading is a guess" in proposal.text


def test_a_log_without_paths_gives_methods_and_says_so(learn):
    proposal = learn(["PUT https://a.test", "PUT https://b.test"],
                     {"deny": {"host": "b.test", "path": "/admin"}})

    assert proposal.allows("PUT https://a.test/x") and not proposal.allows("GET https://a.test/x")
    assert "has no paths" in proposal.text and proposal.whys("suggestions") == ["unknown_paths"]


def test_a_refusal_that_its_record_does_not_explain_is_pointed_out(eclusa, make_origin, serve):
    origin = make_origin(tls=False)
    proxy = serve([origin.rule(methods=["GET"])])
    assert proxy.get(f"{origin.url}/", {"X-HTTP-Method-Override": "DELETE"}).status == 403
    proxy.stop()

    proposal = Proposal(eclusa, eclusa.home / "audit.jsonl", "--policy", eclusa.policy_file)

    assert proposal.whys("left_out") == ["hidden_method"]


def test_a_preset_is_named_where_it_covers_a_rule(learn):
    proposal = learn(["POST https://api.anthropic.com/v1/messages", "GET https://a.test/"])

    assert [rule["preset"] for rule in proposal.json["rules"]] == [None, "anthropic@1"]
    assert "The preset anthropic@1 allows this and more." in proposal.text


def test_a_flood_is_cut_short_and_counted(learn):
    proposal = learn([*(f"PUT https://a.test/x{n}" for n in range(1100)),
                      *(f"GET https://h{n}.test/" for n in range(21000))])

    assert len(proposal.rules) == 10000 and len(proposal.rules[0]["paths"]) == 1000
    assert set(proposal.whys("left_out")) == {"too_many"} and proposal.json["counts"]["omitted"]


def test_a_request_that_spans_two_files_counts_once(eclusa):
    write_log(eclusa.folder / "old", [{**TUNNEL, "kind": "open", "id": "1"}])
    rest = json.dumps({**TUNNEL, "id": "1"}) + '\n{"kind":"ht'

    counts = eclusa.json("policy", "learn", "old", "-", input=rest)["counts"]

    assert (counts["requests"], counts["unreadable"]) == (1, 1)


def test_with_nothing_to_learn_it_says_so(learn):
    assert "nothing to learn" in learn(["GET https://a.test/"], {"allow": "a.test"}).text
    assert "nothing to learn" in learn([]).text


def test_records_that_cannot_be_read_do_not_pass_for_no_traffic(eclusa):
    write_log(eclusa.folder / "log", [record("GET https://a.test/", port="443")])

    result = eclusa.run("policy", "learn", "log")

    assert "cannot be read" in result.stderr and "nothing to learn" not in result.stdout


@pytest.mark.parametrize("name, hint", [("missing", "cannot open missing"), (".", "cannot read"),
                                        ("egress.yaml", "not an audit log")])
def test_a_log_that_cannot_be_read_is_a_failure(eclusa, name, hint):
    eclusa.write_policy("allow: a.test")

    result = eclusa.run("policy", "learn", name, status=2)

    assert hint in result.stderr and not result.stdout
