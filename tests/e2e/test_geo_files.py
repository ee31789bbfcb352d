"""Geo databases are read in each layout, and a bad one is named."""
import gzip
import json
import os

import pytest

from harness import mmdb
from harness.mmdb import geolite_asn, geolite_country, ipinfo

POLICY = """\
allow:
  - {name: europe, hosts: [api.test, 11.0.0.0/8], countries: [DE, FR]}
  - {name: carrier, host: net.test, countries: DE, asns: [64500, 64501]}
  - open.test
deny:
  - {name: embargo, host: open.test, country: US}
"""
GOOD = mmdb.build({"11.0.0.0/24": ipinfo("DE", 64500), "11.0.1.0/24": ipinfo("US", 64502),
                   "2600::/32": ipinfo("FR", 64501), "10.0.0.0/8": ipinfo("DE", 64500)})


@pytest.fixture
def check(eclusa):
    eclusa.write_policy(POLICY)

    def run(arguments, *databases, status=None):
        words = ["policy", "check", "--json", "--policy", "egress.yaml", *arguments.split()]
        for number, contents in enumerate(databases):
            (eclusa.folder / f"{number}.mmdb").write_bytes(contents)
            words += ["--geo-db", f"{number}.mmdb"]
        return eclusa.run(*words, status=2).stderr if status == 2 else eclusa.json(
            *words, status=status)

    return run


@pytest.mark.parametrize("record, place", [
    (geolite_country("DE"), ("DE", None)),
    (geolite_asn(4200000000), (None, 4200000000)),
    ({"country": {"iso_code": "DE"}, "continent": {"code": "EU"}}, ("DE", None)),
    (ipinfo("DE", 64500), ("DE", 64500)),
    ({"country": "DE", "country_name": "Germany", "asn": "AS64500"}, ("DE", 64500)),
    ({"country_code": "de"}, ("DE", None)),
    ({"registered_country": {"iso_code": "DE"}}, (None, None)),
    ({"country": {"iso_code": "ZZ"}, "asn": ""}, (None, None)),
    ({"country": ["DE"], "country_code": 49, "asn": {"number": 1}}, (None, None)),
    ("DE", (None, None)),
])
@pytest.mark.parametrize("version", [4, 6])
def test_each_layout_is_read(check, record, place, version):
    database = mmdb.build({"11.0.0.0/24": record, "12.0.0.0/8": ipinfo("US", 1)}, version)

    answer = check("--address 11.0.0.1 https://api.test/", database)

    assert (answer["country"], answer["asn"]) == place
    assert answer["reason"] == (None if place[0] else "geo_not_allowed")


@pytest.mark.parametrize("arguments, country, reason", [
    ("--address 2600::1 https://api.test/", "FR", None),
    ("--address ::ffff:11.0.0.1 https://api.test/", "DE", None),
    ("--address 64:ff9b::b00:1 https://api.test/", "DE", None),
    ("--address 64:ff9b::b00:101 https://open.test/", "US", "denied_by_rule"),
    ("--address 12.0.0.1 https://api.test/", None, "geo_not_allowed"),
    ("--address 12.0.0.1 https://open.test/", None, "denied_by_rule"),
    ("--address 10.0.0.1 https://api.test/", None, "private_address"),
    ("https://11.0.0.1/", "DE", None),
    ("https://11.0.1.1/", "US", "geo_not_allowed"),
    ("--address 11.0.1.1 --country FR https://api.test/", "FR", None),
    ("--country US https://api.test/", "US", "geo_not_allowed"),
    ("https://api.test/", None, None),
])
def test_the_place_is_that_of_the_address_that_would_be_dialled(check, arguments, country, reason):
    answer = check(arguments, GOOD)

    assert (answer["country"], answer["reason"]) == (country, reason)


def test_each_fact_comes_from_the_first_database_that_has_it(check):
    answer = check("--address 2600::1 https://net.test/",
                   mmdb.build({"11.0.0.0/8": ipinfo("US", 1)}, version=4),
                   mmdb.build({"2600::/16": geolite_country("DE")}), GOOD, status=0)

    assert (answer["country"], answer["asn"]) == ("DE", 64501)


@pytest.mark.parametrize("arguments, words", [
    ("--address 11.0.1.1 https://api.test/",
     "(at 11.0.1.1, in US) is refused: rule europe covers only addresses in DE, FR."),
    ("--address 11.0.1.1 https://net.test/",
     "(at 11.0.1.1, in US, in AS64502) is refused: rule carrier covers only addresses in DE that "
     "are also in AS64500, AS64501."),
    ("--address 12.0.0.1 https://open.test/",
     "(at 12.0.0.1, in no known country) is refused: rule embargo denies it."),
    ("https://11.0.0.1/", "(in DE) passes"),
])
def test_the_explanation_gives_the_place(check, arguments, words):
    assert words in check(arguments, GOOD)["message"]


def test_an_answer_for_want_of_a_database_says_so(check):
    assert "No --geo-db" in check("--address 11.0.0.1 https://api.test/")["warning"]
    assert check("--address 11.0.0.1 --country US https://api.test/")["warning"] is None
    assert check("--address 12.0.0.1 https://api.test/", GOOD)["warning"] is None


@pytest.mark.parametrize("contents, words", [
    pytest.param(b"", "not a whole .mmdb", id="empty"),
    pytest.param(GOOD[:len(GOOD) // 2], "not a whole .mmdb", id="cut"),
    pytest.param(GOOD[-400:], "not a whole .mmdb", id="headless"),
    pytest.param(gzip.compress(GOOD), "unpack it", id="packed"),
    pytest.param(bytes(60) + GOOD[60:], "damaged", id="zeroed"),
    pytest.param(mmdb.build({"11.0.0.0/8": {"city": "Porto"}}), "no countries", id="other"),
])
def test_a_bad_file_is_named(check, contents, words):
    message = check("https://api.test/", GOOD, contents, status=2)

    assert "--geo-db 1.mmdb: " in message and words in message


def test_a_pipe_is_refused_rather_than_waited_for(eclusa, check):
    os.mkfifo(eclusa.folder / "pipe")

    assert "not a regular file" in check("--geo-db pipe https://api.test/", status=2)


def test_there_is_a_limit_on_databases(check):
    check("https://api.test/", *[GOOD] * 8, status=0)

    assert "at most 8" in check("https://api.test/", *[GOOD] * 9, status=2)


def test_a_name_that_a_deny_may_cover_gets_a_hint(check):
    assert "Rule embargo denies it if" in check("https://open.test/")["hint"]
    assert check("--country DE https://open.test/")["hint"] is None


def test_a_deny_on_all_ranges_covers_names_and_literal_hosts(eclusa, check):
    eclusa.write_policy({"allow": ["**", "11.0.0.0/8"],
                         "deny": {"hosts": ["0.0.0.0/0", "::/0"], "country": "US"}})

    assert [check(each, GOOD)["decision"] for each in (
        "https://11.0.1.1/", "--address 11.0.1.1 https://a.test/", "https://11.0.0.1/")] == [
        "deny", "deny", "allow"]


@pytest.fixture
def unplaced_log(eclusa):
    """Requests to Germany and America, from a proxy that had no database."""
    (eclusa.folder / "world.mmdb").write_bytes(GOOD)
    (eclusa.folder / "log").write_text("".join(
        json.dumps({"kind": "http", "method": "GET", "scheme": "https", "host": host, "port": 443,
                    "path": "/", "address": address}) + "\n"
        for host, address in (("de.test", "11.0.0.1"), ("us.test", "11.0.1.1"))))


@pytest.mark.parametrize("rules", [{"allow": "**", "deny": {"host": "**", "country": "US"}},
                                   {"allow": {"host": "**", "country": "DE"}}])
def test_replay_judges_a_place_only_with_a_database(eclusa, unplaced_log, rules):
    eclusa.write_policy(rules)
    diff = ("policy", "diff", "open", "egress.yaml", "--replay", "log", "--fail-on", "never")

    blind = eclusa.json(*diff)["replay"]
    placed = eclusa.json(*diff, "--geo-db", "world.mmdb")["replay"]

    assert (blind["skipped"], blind["unplaced"], blind["changes"]) == (2, 2, [])
    assert "for want of --geo-db" in eclusa.run(*diff).stdout
    assert [each["url"] for each in placed["changes"]] == ["https://us.test/"]
    assert "no recorded request" not in eclusa.run(
        "policy", "lint", "egress.yaml", "--audit", "log", status=None).stdout


def test_learning_judges_a_place_only_with_a_database(eclusa, unplaced_log):
    eclusa.write_policy({"deny": {"host": "**", "country": "US"}})
    learn = ("policy", "learn", "log", "--policy", "egress.yaml")

    blind, placed = eclusa.json(*learn), eclusa.json(*learn, "--geo-db", "world.mmdb")

    assert blind["counts"]["unplaced"] == 2 and not blind["left_out"]
    assert [[each["host"] for each in placed[key]] for key in ("rules", "left_out")] == [
        ["de.test:443"], ["us.test:443"]]
