"""docs/policy.schema.json stays true of the loader."""
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs/policy.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)

# Each kind of mapping, and a policy with room for its keys.
MAPPINGS = [
    (SCHEMA, "{%s}"),
    (DEFINITIONS["profile"], "profiles: {a: {%s}}"),
    (DEFINITIONS["conditions"], "allow: {%s}"),
    (DEFINITIONS["limits"], "limits: {%s}"),
    (DEFINITIONS["test"], "tests: {%s}"),
]

GOOD = """

{version: 1, allow: , ask: [], deny: , include: , limits: , profiles: , tests: }
{version: "1", include: balanced, allow: a.test, profiles: {a: , b.2: {include: [npm@1]}}}
allow: [a.test:8000-8100, "**.a.test:*", api-*.a.test, "**", https://a.test/, bücher.test]
allow: [10.0.0.0/8:22, "[fd00::1]:22", "fd00::/8", 192.0.2.7]
allow: {host: a.test, method: get, path: /a/**, country: de, asn: AS64500}
allow: {hosts: a.test, countries: [NO, DE], asns: [64500, "4294967295"], addresses: "::1"}
allow: {host: a.test, secret: a-b_c.1, optional: yes, own_credential: Keep}
allow: {host: a.test, tunnel: false, methods: [GET], name: 7, reason: , owner: true}
allow: [{host: a.test, expires: 2027-03-31}, {host: a.test, expires: 2027-03-31T09:30:00+02:00}]
ask: {host: a.test:22, tunnel: true}
deny: {host: a.test, method: TRACE, tunnel: false}
limits: {requests: [10/s, 600 / Min, 5], connections: Unlimited, upload: 1.5GiB/day, download: 9}
{pause_on: [metadata_attempt, refusal_burst], profiles: {a: {pause_on: masked_echo}}}
tests: {allow: a.test, secret: a, profile: b, address: "2600::1", at: 2027-03-31}
tests: [{deny: PUT https://a.test/, reason: not_allowed}, {ask: tcp://a.test:22, asn: 1}]
""".split("\n")[1:-1]

BAD = """
[a.test]
version: 2
alow: a.test
include: [{a: b}]
include: Balanced Preset
profiles: [a]
profiles: {a b: }
profiles: {a: {version: 1}}
profiles: {a: {tests: []}}
pause_on: source_failing
pause_on: [[limit_reached]]
allow: [[a.test]]
allow: [null]
allow: "*"
allow: .a.test
allow: a.test, b.test
allow: a.test/path
allow: https://a.test/path
allow: user@a.test
allow: {method: GET}
allow: {hosts: []}
allow: {host: a.test, hosts: b.test}
allow: {host: a.test, port: 443}
allow: {host: a.test, methods: }
allow: {host: a.test, method: "*"}
allow: {host: a.test, method: any}
allow: {host: a.test, method: GET POST}
allow: {host: a.test, path: v1}
allow: {host: a.test, path: "/a?b"}
allow: {host: a.test, path: /a/../b}
allow: {host: a.test, addresses: b.test}
allow: {host: a.test, country: UK}
allow: {host: a.test, country: Germany}
allow: {host: a.test, country: DE, countries: FR}
allow: {host: a.test, asn: 0}
allow: {host: a.test, asn: 4294967296}
allow: {host: a.test, asn: Acme}
allow: {host: a.test, tunnel: maybe}
allow: {host: a.test, tunnel: true, path: /a}
allow: {host: a.test, tunnel: on, secret: a}
allow: {host: a.test, optional: true}
allow: {host: a.test, own_credential: keep}
allow: {host: a.test, secret: a, own_credential: drop}
allow: {host: a.test, secret: [a]}
allow: {host: a.test, secret: a/b}
allow: {host: a.test, expires: 31/03/2027}
allow: {host: a.test, reason: [a]}
deny: {host: a.test, secret: a}
deny: {host: a.test, tunnel: true}
limits: {requests: 10MB}
limits: {requests: 10/year}
limits: {requests: -1}
limits: {requests: []}
limits: {connections: 10/s}
limits: {upload: 1.5}
limits: {upload: 10 parsecs}
tests: [GET https://a.test/]
tests: [{}]
tests: {allow: a.test, deny: b.test}
tests: {allow: a.test, deny: b.test, reason: not_allowed}
tests: {allow: [a.test]}
tests: {allow: GET}
tests: {allow: GET a.test b.test}
tests: {allow: a.test, reason: not_allowed}
tests: {ask: a.test, reason: not_allowed}
tests: {deny: a.test, reason: approval_required}
tests: {deny: a.test, reason: it leaks}
tests: {deny: a.test, secret: a}
tests: {deny: a.test, address: 10.0.0.0/8}
tests: {deny: a.test, at: tomorrow}
""".split("\n")[1:-1]


class EditorsLoader(yaml.SafeLoader):
    """As YAML 1.2, in which a date and Norway's code are text."""
    yaml_implicit_resolvers = {}


for kind, pattern in ("null", "~|null|"), ("bool", "true|false"), ("int", r"-?\d+"), (
        "float", r"-?\d+\.\d+"):
    EditorsLoader.add_implicit_resolver(f"tag:yaml.org,2002:{kind}", re.compile(f"({pattern})$"),
                                        None)


def complaints(text):
    return [error.message for error in VALIDATOR.iter_errors(yaml.load(text, EditorsLoader))]


def refusal(eclusa, text):
    """Empty if the policy loads."""
    eclusa.write_policy(text)
    result = eclusa.run("policy", "ls", "--policy", "egress.yaml", status=None)
    return result.stderr if result.returncode else ""


def test_it_is_a_schema_and_describes_every_key():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for mapping, _ in MAPPINGS:
        assert mapping["additionalProperties"] is False
        assert all(each["description"] for each in mapping["properties"].values())


@pytest.mark.parametrize("mapping, frame", MAPPINGS, ids=[frame for _, frame in MAPPINGS])
def test_its_keys_are_the_loaders(eclusa, mapping, frame):
    listed = set(refusal(eclusa, frame % "zzzzzzzz: 1").split("here are ")[1].strip().split(", "))
    # The list leaves second spellings out.
    singulars = {re.sub(end, to, key) for key in listed
                 for end, to in [("s$", ""), ("es$", ""), ("ies$", "y")]}
    others = {key for key in (singulars | mapping["properties"].keys()) - listed
              if "unknown key" not in refusal(eclusa, frame % f"{key}: 1")}

    assert mapping["properties"].keys() == listed | others


def test_its_countries_and_codes_are_the_loaders(eclusa):
    table = re.search(r"countries\[\] =(.*?);", (ROOT / "policy/geo.c").read_text(), re.S)[1]
    codes = refusal(eclusa, "tests: {deny: a.test, reason: x}").split("one of ")[1].strip()

    assert DEFINITIONS["country"]["anyOf"][0]["enum"] == re.findall("[A-Z]{2}", table)
    assert DEFINITIONS["test"]["properties"]["reason"]["enum"] == [*codes.split(", "),
                                                                   "approval_required"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("policy/presets/*.yaml")), ids=lambda p: p.stem)
def test_every_preset_is_valid(path):
    assert not complaints(path.read_text())


def test_every_policy_in_the_manual_is_valid():
    blocks = [block for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
              for block in re.findall(r"```yaml\n(.*?)```", path.read_text(), re.S)
              if re.search(r"^(allow|ask|deny|include|limits|profiles|tests):", block, re.M)]

    assert len(blocks) >= 2
    assert not [each for block in blocks for each in complaints(block)]


@pytest.mark.parametrize("text", GOOD)
def test_both_accept(eclusa, text):
    assert (refusal(eclusa, text), complaints(text)) == ("", [])


@pytest.mark.parametrize("text", BAD)
def test_both_refuse(eclusa, text):
    assert refusal(eclusa, text)
    assert complaints(text)
