"""The built-in policies keep their promises, and never change."""
import hashlib
import re
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
PRESETS = {path.stem: path for path in sorted((SOURCE / "policy" / "presets").glob("*.yaml"))}
CASES = [line for line in (HERE / "preset_cases.txt").read_text().splitlines()
         if line and not line.startswith("#")]

# A change to a preset would change policies that nobody reviewed again. Add NAME@2 instead.
PINS = {
    "anthropic@1": "44b8bf2acf1e47458b3773f9d3c2a7e2a63eac95af991901e72f10530bb6dede",
    "balanced@1": "fb6070b8aae57fdb28300444296e5ef1785571f39a204ed68475d14436c1634d",
    "github-write@1": "a7f1e8810e404a7622eec8468e9135ac0b2adcbcb558af930c7d85e311fc0b23",
    "github@1": "2876d4ae53c71ee6738dfead9ced9b240bf9914f614093ecaed8b872888f8bd0",
    "gitlab-write@1": "f3e2afec8c8de7693c0074b6c44e40e09afc1f8961f41de7ca80a344221445b3",
    "gitlab@1": "d3f2b56b386af2c839addc2bf5f24103949d81795c545ae0e69f54398b7922fc",
    "google@1": "cfa5ca851a759700359f490fe37f675a8a6ef0a94055203a81e06d96b36401d4",
    "huggingface@1": "d34c7bfb388146825be0f2adc8ad41885a5b46daf4573a5b3f524640b556700d",
    "locked-down@1": "e61abb3a17d689e0aba3c0d718962a509a4e2f7c39cf7d61eff9e546ae008319",
    "npm@1": "249cddfdafce1731b7da8a93afd3a443fbcf76db41a466f6b8e241481b53bd47",
    "open@1": "438d7c144a745f55e5a7505f5b617c26251fce71dd60b1b28f1b409ffdafa4de",
    "openai@1": "f6f479b07ba02046fdbd9feaa92a044658e2c9d28af9d915ff6b96819a149107",
    "openrouter@1": "e5a7df6f8696a8004fe084ef7482205297e69a757e381c4f062f8bb8f0a0a5c3",
    "stripe@1": "546767016cb630679b473f804d47138f380f19c4e064397a3944b4d9a54b60db",
}

# Only the operator of each of these can add a name to it.
CLOSED_DOMAINS = {
    "ec2.archive.ubuntu.com", "clouds.archive.ubuntu.com",
    "cdn.hf.co", "data.mcr.microsoft.com", "debian.org", "npmjs.org",
    "quay.io", "xethub-eu.hf.co", "xethub.hf.co", "yarnpkg.com",
}


def text_of(preset):
    return re.sub(r"(?m)^ *#.*\n", "", PRESETS[preset].read_text())


def with_includes(preset):
    return {preset}.union(*map(with_includes, re.findall(r"[\w-]+@\d+", text_of(preset))))


def rules_of(preset):
    """Each rule's host patterns and secret. Presets write every rule in one way."""
    rules = text_of(preset).partition("\nallow:")[2].split("\n  - ")[1:]
    for rule in rules:
        hosts = re.search(r"hosts:(.*(?:\n {6}.*)*)", rule)[1]
        secret = re.search(r"secret: (\S+)", rule)
        patterns = [word.partition(":")[0] for word in re.findall(r"[\w*][\w*.:-]*", hosts)]
        assert patterns, rule
        yield patterns, secret and secret[1]


def bound_hosts():
    table = (SOURCE / "secrets" / "service.c").read_text()
    services = re.findall(r'\.name = "(\w+)",\s*\.hosts = \{(.*?\})\s*,?\s*\}', table, re.DOTALL)
    return {name: set(re.findall(r'\{"([^"]+)"', hosts)) for name, hosts in services}


@pytest.mark.parametrize("case", CASES)
def test_a_preset_allows_what_it_promises_and_no_more(eclusa, case):
    preset, decision, method, url, secret = case.split()

    answer = eclusa.json("policy", "check", "--policy", preset, method, url, status=None)

    assert (answer["decision"], answer["secret"] or "-") == (decision, secret)


def test_every_preset_has_cases():
    assert {case.split()[0] for case in CASES} == {name.removesuffix("@1") for name in PRESETS}


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_built_in_and_opens_no_private_address(eclusa, preset):
    eclusa.run("policy", "check", "--policy", preset, "--address", "10.0.0.1",
               "https://github.com/", status=1)

    assert not re.search(r"\b(addresses|tunnel):", text_of(preset))


@pytest.mark.parametrize("service", bound_hosts())
def test_a_services_secret_is_granted_only_where_it_is_bound(service):
    granted = {host for preset in PRESETS for hosts, secret in rules_of(preset)
               for host in hosts if secret == service}

    assert bool(granted) == (f"{service}@1" in PRESETS)
    assert granted <= bound_hosts()[service]


def test_presets_grant_only_known_services_and_never_insist_on_them():
    for preset in PRESETS:
        secrets = [secret for _, secret in rules_of(preset) if secret]
        assert set(secrets) <= set(bound_hosts())
        assert text_of(preset).count("optional: true") == len(secrets)


def test_balanced_has_no_wildcard_over_a_domain_where_names_are_for_rent():
    domains = {host.rpartition("*")[2].partition(".")[2] for preset in with_includes("balanced@1")
               for hosts, _ in rules_of(preset) for host in hosts if "*" in host}

    assert domains == CLOSED_DOMAINS


def test_no_preset_has_changed():
    digests = {name: hashlib.sha256(path.read_bytes()).hexdigest()
               for name, path in PRESETS.items()}

    assert digests == PINS
