"""`eclusa log`: filters, the summary, following, and text that stays text."""
import datetime
import json
import os
import subprocess
import unicodedata

import pytest

from harness.wait import PATIENCE, wait_for

HOSTILE = ["\x1b[2J", "\x1b]0;title\x07", "\x9b2J", "\x7f", "\r", "\n", "\0", "\u202e", "\u2066",
           "\u2028", '"}', '\\', '","chain":"' + "0" * 32 + '"}', "%s%n"]


def record(seq, **fields):
    now = datetime.datetime.now(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    return json.dumps({
        "seq": seq, "time": now, "kind": "http", "sandbox": "default", "method": "GET",
        "scheme": "https", "host": "api.test", "port": 443, "path": "/", "decision": "allow",
        "status": 200, **fields}, separators=(",", ":"), ensure_ascii=False) + "\n"


SAMPLE = "".join([
    record(1, time="2020-01-01T00:00:00.000Z", bytes_up=5, bytes_down=1500),
    record(2, sandbox="builder", secret="acme,other", bytes_down=1000),
    record(3, host="evil.test", decision="deny", reason="not_allowed", status=403, path="/builder"),
    record(4, host="cdn.api.test", secret="acme2", reason="connect_failed", status=502),
    record(5, decision="ask", reason="approval_required", status=403),
    record(6, kind="open"),
])


def numbers(text):
    return [json.loads(line)["seq"] for line in text.split("\n")[:-1]]


def assert_is_text(output, lines):
    assert output.count("\n") == lines
    assert not [c for c in output.replace("\n", "")
                if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp")]


@pytest.mark.parametrize("options, expected", [
    ("", [1, 2, 3, 4, 5, 6]),
    ("--sandbox builder", [2]),
    ("--host API.test.", [1, 2, 5, 6]),
    ("--host *.api.test", [4]),
    ("--secret acme", [2]),
    ("--denied", [3, 5]),
    ("--since 1h", [2, 3, 4, 5, 6]),
    ("--since 2020-01-01", [1, 2, 3, 4, 5, 6]),
    ("--denied --host api.test --since 7d", [5]),
])
def test_a_record_must_pass_every_filter(eclusa, options, expected):
    output = eclusa.run("log", "--json", "--file", "-", *options.split(), input=SAMPLE).stdout

    assert numbers(output) == expected
    assert set(output.splitlines()) <= set(SAMPLE.splitlines())


def test_a_line_shows_who_asked_for_what_and_what_came_of_it(eclusa, origin, serve):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    proxy = serve([origin.rule(name="things", secret="acme")])
    proxy.get(f"{origin.url}/one")
    eclusa.record(path="/one")
    proxy.get("http://refused.test/two")
    eclusa.record(path="/two")
    proxy.stop()

    added, _, allowed, denied, _ = eclusa.run("log").stdout.splitlines()

    assert " admin - secret_set actor=" in added and added.endswith(" secret=acme")
    assert f" allow default GET {origin.url}/one 200 rule=things secret=acme " in allowed
    assert " deny  default GET http://refused.test/two 403 not_allowed" in denied


def test_the_summary_adds_up_each_host(eclusa):
    command = ("log", "--summary", "--file", "-")

    totals, text = eclusa.json(*command, input=SAMPLE), eclusa.run(*command, input=SAMPLE).stdout

    assert [list(total.values())[:6] for total in totals] == [
        ["api.test", 3, 1, 0, 5, 2500], ["cdn.api.test", 1, 0, 1, 0, 0],
        ["evil.test", 1, 1, 0, 0, 0]]
    assert text.splitlines()[1].split()[:5] == ["3", "1", "0", "5B", "2.5kB"]


def test_the_summary_holds_only_so_many_hosts_and_loses_no_request(eclusa):
    text = "".join(record(seq, host=f"{seq}.test") for seq in range(10_050))

    totals = eclusa.json("log", "--summary", "--file", "-", input=text)

    assert len(totals) == 10_001 and (totals[0]["host"], totals[0]["requests"]) == ("(others)", 50)


def test_lines_that_are_no_records_are_skipped_and_counted(eclusa):
    text = "\ufeff" + record(1)[:-1] + "\r\n" + "x" * 3_000_000 + "\n[]\n\n" + record(2) + '{"seq'

    result = eclusa.run("log", "--json", "--file", "-", input=text)

    assert numbers(result.stdout) == [1, 2]
    assert "input:2 is not a record" in result.stderr and "3 lines" in result.stderr


def test_one_name_brings_its_rotated_files_in_order_and_several_do_not(eclusa):
    for seq, suffix in enumerate([".10", ".9", "-20270331", ".000000000004", ".1", ""], 1):
        (eclusa.folder / f"log{suffix}").write_text(record(seq, host=f"host{seq}.test"))
    (eclusa.folder / "log.2.gz").write_text(record(7))

    assert numbers(eclusa.run("log", "--json", "--file", "log").stdout) == [1, 2, 3, 4, 5, 6]
    assert numbers(eclusa.run("log", "--json", "--file=log.1", "--file=log").stdout) == [5, 6]
    (eclusa.folder / "other").write_text(record(1))
    assert numbers(eclusa.run("log", "--json", "--file=log", "--file=other").stdout) == [6, 1]
    assert "host1.test" in eclusa.run("policy", "learn", "log", "--policy", "locked-down").stdout


def test_a_secrets_last_use_is_found_in_a_rotated_file(eclusa):
    eclusa.set_secret("acme", "real-key", "--host", "api.test")
    used = "2026-01-01T00:00:00.000Z"
    (eclusa.home / "audit.jsonl.1").write_text(record(1, secret="acme", time=used))

    assert eclusa.json("secret", "ls")[0]["last_used"] == used


@pytest.fixture
def follow(eclusa):
    """Starts `log -f`, and returns a function that gives the numbers printed so far."""
    output = eclusa.folder / "followed"
    with open(output, "w") as file:
        process = eclusa.start("log", "-f", "--json", stdout=file)
    yield lambda: numbers(output.read_text())
    assert process.poll() is None
    process.terminate()
    process.wait(PATIENCE)


def test_following_misses_and_repeats_nothing_across_rotation(eclusa, follow, serve):
    proxy = serve([], "--audit-rotate", "4KB")
    wait_for(follow, "the first record")
    for _ in range(40):
        proxy.get("http://refused.test/" + "x" * 2000)
    proxy.stop()
    last = eclusa.audit()[-1]["seq"]

    wait_for(lambda: last in follow(), "the last record")

    assert follow() == list(range(1, last + 1))


def test_following_waits_for_half_a_line_and_survives_truncation(eclusa, follow):
    eclusa.home.mkdir()
    with open(eclusa.home / "audit.jsonl", "ab", buffering=0) as log:
        second = record(2).encode()
        log.write(record(1).encode() + second[:20])
        wait_for(follow, "the first record")
        log.write(second[20:])
        wait_for(lambda: 2 in follow(), "the second")
        log.truncate(0)
        log.write(record(3).encode())

    wait_for(lambda: follow() == [1, 2, 3], "the third")


def test_following_ends_when_its_reader_has_gone(eclusa):
    process = eclusa.start("log", "-f", stdout=subprocess.PIPE)

    process.stdout.close()

    assert process.wait(PATIENCE) == 0


def test_nothing_that_a_sandbox_sends_breaks_a_record_or_reaches_the_terminal(eclusa, serve):
    proxy = serve([])
    heads = [head for text in [*(each.encode() for each in HOSTILE), b"\x9b\xff"] for head in (
        b"GET http://refused.test/%b HTTP/1.1" % text, b"G%bT http://refused.test/ HTTP/1.1" % text,
        b"CONNECT a%b.test:443 HTTP/1.1" % text)]
    for head in heads:
        with proxy.open() as wire:
            wire.send(head + b"\r\nHost: refused.test\r\nProxy-Authorization: "
                      + proxy.credentials.encode() + b"\r\n\r\n")
            wire.read_head()
    proxy.stop()

    count = len(heads) + 2
    assert eclusa.json("log", "verify")["verified"] == len(eclusa.audit()) == count
    assert any("\u202e" in each.get("path", "") for each in eclusa.audit())
    for options in ((), ("--json",)):
        assert_is_text(eclusa.run("log", *options).stdout, count)


def test_a_log_that_anyone_wrote_stays_text(eclusa):
    fields = ("time", "sandbox", "method", "scheme", "host", "path", "reason", "rule", "decision")
    lines = [record(1, **{field: text for field in fields}, **{f"key{text[1:]}": [text]})
             for text in HOSTILE]
    command = ("log", "--file", "-")

    text, as_json, summary = (eclusa.run(*command, *options, input="".join(lines)).stdout
                              for options in ((), ("--json",), ("--summary",)))

    assert_is_text(text, len(lines))
    assert_is_text(as_json, len(lines))
    assert_is_text(summary, len(lines) + 1)
    assert list(map(json.loads, as_json.split("\n")[:-1])) == list(map(json.loads, lines))


def test_with_no_log_yet_it_says_so_and_makes_nothing(eclusa):
    result = eclusa.run("log")

    assert "nothing has been recorded" in result.stderr and not result.stdout
    assert not os.listdir(eclusa.folder)


@pytest.mark.parametrize("words, hint", [
    ("--since yesterday", "30m"), ("--host a/b", "--host"), ("--file missing", "missing"),
    ("-f --summary", "--summary"), ("verfy", 'did you mean "verify"'),
    ("--file -", "not an audit log"),
])
def test_wrong_usage_says_what_is_wrong(eclusa, words, hint):
    assert hint in eclusa.run("log", *words.split(), input="a\nb\n", status=2).stderr
