"""The chain: what `log verify` finds, across restarts, crashes and rotation; and kept policies."""
import hmac
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.memory import derived_key
from harness.wait import PATIENCE, wait_for

SMALL = ("--audit-rotate", "4KB")


def verify(eclusa, *arguments, **options):
    result = eclusa.run("log", "verify", "--json", *arguments, status=None, **options)
    answer = json.loads(result.stdout)
    assert result.returncode == (0 if answer["ok"] else 1)
    assert answer["ok"] == (not answer["problems"])
    return answer


def kinds(remarks):
    return [remark["kind"] for remark in remarks]


def problems(eclusa, *arguments, **options):
    return kinds(verify(eclusa, *arguments, **options)["problems"])


def notes(eclusa, *arguments, **options):
    """The notes on a log that must be sound."""
    answer = verify(eclusa, *arguments, **options)
    assert answer["problems"] == []
    return kinds(answer["notes"])


def log_of(eclusa):
    return eclusa.home / "audit.jsonl"


def lines_of(eclusa):
    return log_of(eclusa).read_text().splitlines(keepends=True)


def rotated(eclusa):
    return sorted(eclusa.home.glob("audit.jsonl.0*"))


def strip(line):
    return re.sub(r',"chain":"\w+"', "", line)


def before_the_chain(first, last):
    return "".join(f'{{"seq":{seq},"time":"2026-01-01T00:00:00.000Z","id":"{seq:016x}",'
                   f'"kind":"admin","action":"start"}}\n' for seq in range(first, last + 1))


def append(eclusa, text):
    with open(log_of(eclusa), "a") as file:
        file.write(text)


def add_record(eclusa, *options):
    eclusa.set_secret("acme", "real-key", "--host", "api.test", *options)


def refuse(proxy, count):
    for number in range(count):
        proxy.get(f"http://refused.test/{number}")


def fill_files(eclusa, proxy, count):
    """Each request's record is larger than a file."""
    for _ in range(count):
        before = rotated(eclusa)[-1:]
        proxy.get("http://refused.test/" + "x" * 4000)
        wait_for(lambda: rotated(eclusa)[-1:] != before, "a rotation")


@pytest.fixture
def lines(eclusa, serve):
    """A sound log of eight records."""
    proxy = serve([])
    refuse(proxy, 6)
    eclusa.record(path="/5")
    proxy.stop()
    assert len(lines_of(eclusa)) == 8
    return lines_of(eclusa)


def test_the_chain_runs_across_instances_commands_restarts_rotation_and_a_rekey(eclusa, serve):
    proxies = [serve([], *SMALL) for _ in range(2)]
    with ThreadPoolExecutor(3) as pool:
        floods = [pool.submit(refuse, proxy, 100) for proxy in proxies]
        add_record(eclusa)
        eclusa.run("policy", "allow", "api.test", "--policy", eclusa.policy_file)
        eclusa.run("secret", "rekey")
        assert notes(eclusa) in ([], ["torn"])  # a write may be under way
        for flood in floods:
            flood.result()
    for proxy in proxies:
        proxy.stop()
    serve([]).stop()

    answer = verify(eclusa)
    records = [json.loads(line) for line in eclusa.run("log", "--json").stdout.splitlines()]

    assert answer["ok"] and not answer["notes"] and answer["files"] == len(rotated(eclusa)) + 1 > 2
    assert [record["seq"] for record in records] == list(range(1, answer["verified"] + 1))
    assert sum(record["kind"] == "http" for record in records) == 200
    assert answer["head"] == "{seq}:{chain}".format(**records[-1])
    assert f"head: {answer['head']}\n" in eclusa.run("log", "verify").stdout


def test_an_edited_removed_inserted_or_reordered_record_is_found(eclusa, lines):
    def replacing(index, *others):
        return lines[:index] + list(others) + lines[index + 1:]

    forged = lines[3].replace("refused", "harmless")
    for text, expected in [
        (replacing(3, forged), [("edited", 4)]),
        (replacing(0, lines[0].replace("start", "stop")), [("edited", 1)]),
        (replacing(7, lines[7].replace("stop", "start")), [("edited", 8)]),
        (replacing(3, lines[3][:-35] + "0" * 32 + '"}\n'), [("edited", 4)]),
        (replacing(3), [("removed", 4)]),
        (replacing(0), [("removed", 1), ("missing_file", None)]),
        (replacing(3, lines[3], lines[3]), [("inserted", 5)]),
        (replacing(3, lines[3], forged), [("inserted", 5)]),
        (replacing(3, lines[3], "\n"), [("inserted", 5)]),
        (replacing(3, lines[3], '{"seq":5,"ti\n'), [("inserted", 5)]),
        (replacing(7, lines[7], "hello"), [("inserted", 9)]),
        (lines[:3] + [lines[4], lines[3]] + lines[5:], [("reordered", 5)]),
        (replacing(3, lines[3][:50] + "\n"), [("edited", 4), ("removed", 5)]),
        (replacing(7, lines[7][:50] + "\n"), [("edited", 8)]),
        (replacing(7, strip(lines[7])), [("stripped", 8)]),
        ([strip(lines[0])] + lines, [("stripped", 1)]),
        (lines + lines, [("restarted", 9)]),
    ]:
        log_of(eclusa).write_text("".join(text))

        found = verify(eclusa)["problems"]

        assert [(problem["kind"], problem.get("line")) for problem in found] == expected
    assert "restarted: " in eclusa.run("log", "verify", status=1).stdout


def test_another_homes_key_verifies_nothing_and_verify_makes_no_key(eclusa, lines):
    other = ("--home", eclusa.folder / "other")
    assert "has no key" in eclusa.run("log", "verify", log_of(eclusa), *other, status=2).stderr
    assert not (eclusa.folder / "other").exists()
    add_record(eclusa, *other)

    assert problems(eclusa, log_of(eclusa), *other) == ["wrong_key"]


def test_an_earlier_head_shows_a_cut_end(eclusa, lines):
    head = ("--head", verify(eclusa)["head"])
    add_record(eclusa)
    assert notes(eclusa, *head) == []

    log_of(eclusa).write_text("".join(lines[:7]))

    assert notes(eclusa) == [] and problems(eclusa, *head) == ["cut"]
    add_record(eclusa)
    assert problems(eclusa, *head) == ["cut"]
    assert "a head is" in eclusa.run("log", "verify", "--head", "8", status=2).stderr


def test_a_running_instance_does_not_cover_up_a_cut(eclusa, serve):
    proxy = serve([])
    refuse(proxy, 2)
    eclusa.record(path="/1")

    log_of(eclusa).write_text(lines_of(eclusa)[0])
    proxy.stop()

    assert problems(eclusa) == ["removed"]


@pytest.mark.parametrize("torn", ['{"se', '{"seq":2,"path":"/}', "\0" * 300_000],
                         ids=["in the key", "at a brace", "zeros"])
def test_a_torn_line_is_told_from_tampering_also_once_records_follow(eclusa, torn):
    add_record(eclusa)
    append(eclusa, torn)
    assert notes(eclusa) == ["torn"]

    add_record(eclusa)
    assert notes(eclusa) == ["torn"]

    first, _, last = lines_of(eclusa)
    log_of(eclusa).write_text(first + last)
    assert problems(eclusa) == ["removed"]


def test_a_record_that_lacks_only_its_line_ending_is_whole(eclusa):
    add_record(eclusa)
    log_of(eclusa).write_text(lines_of(eclusa)[0].rstrip())
    add_record(eclusa)

    assert notes(eclusa) == [] and verify(eclusa)["verified"] == 2


@pytest.mark.parametrize("count", [3, 50_000], ids=["short", "longer than a writer looks back"])
def test_a_log_from_before_the_chain_is_an_unchained_beginning(eclusa, count):
    eclusa.run("ca", "cert")
    log_of(eclusa).write_text(before_the_chain(1, count))
    assert problems(eclusa) == ["unchained"]

    add_record(eclusa)

    assert notes(eclusa) == ["unchained"] and verify(eclusa)["head"].startswith(f"{count + 1}:")
    log_of(eclusa).write_text("".join(lines_of(eclusa)[1:]))
    assert problems(eclusa) == ["edited"]


@pytest.mark.parametrize("live", [0, 3], ids=["empty", "begun again"])
def test_files_from_before_the_chain_come_first_whatever_their_numbers(eclusa, serve, live):
    eclusa.run("ca", "cert")
    (eclusa.home / "audit.jsonl.2").write_text(before_the_chain(1, 50))
    (eclusa.home / "audit.jsonl.1").write_text(before_the_chain(51, 60))
    log_of(eclusa).write_text(before_the_chain(1, live))

    proxy = serve([], *SMALL)
    fill_files(eclusa, proxy, 2)
    proxy.stop()

    assert notes(eclusa) == ["unchained"]


@pytest.mark.parametrize("stripped", [slice(0, 3), slice(5, 8), slice(0, 8)], ids=str)
def test_links_cannot_be_stripped_unnoticed_even_if_the_log_goes_on(eclusa, lines, stripped):
    lines[stripped] = map(strip, lines[stripped])
    log_of(eclusa).write_text("".join(lines))
    assert {"stripped", "unchained"} & set(problems(eclusa))

    add_record(eclusa)

    assert "stripped" in problems(eclusa)


def test_an_edit_of_policy_asks_for_no_passphrase_and_the_next_record_pins_it(eclusa):
    (eclusa.folder / "phrase").write_text("correct horse battery staple")
    phrase = ("--passphrase-file", "phrase")
    add_record(eclusa)
    eclusa.run("secret", "rekey", "--passphrase", "--new-passphrase-file", "phrase")

    eclusa.run("policy", "allow", "api.test")

    assert eclusa.audit()[-1]["keyless"] and notes(eclusa, *phrase) == ["keyless"]
    add_record(eclusa, *phrase)
    assert notes(eclusa, *phrase) == ["keyless"]
    sound = "".join(lines_of(eclusa))
    log_of(eclusa).write_text(sound.replace("policy_allow", "policy_reset"))
    assert problems(eclusa, *phrase) == ["edited"]
    log_of(eclusa).write_text(sound + '{"seq":5,"keyless":true,"kind":"http"}\n')
    assert problems(eclusa, *phrase) == ["stripped"]


def test_each_instance_chains_its_stdout(eclusa, serve):
    text = ""
    for _ in range(2):
        proxy = serve([], "--audit", "-", stdout=subprocess.PIPE, text=True)
        refuse(proxy, 1)
        proxy.stop()
        text += proxy.process.communicate(timeout=PATIENCE)[0]

    assert notes(eclusa, "-", input=text) == ["instance"]
    assert problems(eclusa, "-", input=text.replace("refused", "allowed", 1)) == ["edited"]


def test_the_chain_survives_a_rename_from_outside_with_or_without_an_instance(eclusa, serve):
    proxy = serve([])
    log_of(eclusa).rename(eclusa.home / "audit.jsonl.2")
    add_record(eclusa)
    proxy.stop()
    log_of(eclusa).rename(eclusa.home / "audit.jsonl.1")
    add_record(eclusa)

    assert notes(eclusa) == [] and verify(eclusa)["files"] == 3
    (eclusa.home / "audit.jsonl.2").unlink()
    assert problems(eclusa) == ["missing_file"] and notes(eclusa, "--excerpt") == ["excerpt"]


def test_a_logs_files_can_be_named_in_the_order_of_a_shells_pattern(eclusa, serve):
    proxy = serve([], *SMALL)
    fill_files(eclusa, proxy, 2)
    proxy.stop()
    live, old, recent = sorted(eclusa.home.glob("audit.jsonl*"))

    assert notes(eclusa, live, old, recent) == []
    assert verify(eclusa, live, old, recent) == verify(eclusa)
    assert problems(eclusa, live, old) == ["missing_file"]


def test_retention_is_told_from_the_removal_of_a_file(eclusa, serve):
    (eclusa.folder / "serve.yaml").write_text("audit-rotate: 4KB\naudit-keep: 3\n")
    proxy = serve([], "--config", "serve.yaml")
    early = verify(eclusa)["head"]
    fill_files(eclusa, proxy, 5)
    proxy.stop()

    assert len(rotated(eclusa)) == 3 and notes(eclusa) == ["retention"]
    assert problems(eclusa, "--head", early) == ["head"]
    for file in rotated(eclusa):
        file.rename(eclusa.folder / "aside")
        assert problems(eclusa) == ["missing_file"]
        (eclusa.folder / "aside").rename(file)


def test_retention_by_age_removes_only_old_files_of_our_own(eclusa, serve):
    proxy = serve([], *SMALL, "--audit-keep", "2d")
    fill_files(eclusa, proxy, 2)
    old, recent = rotated(eclusa)
    foreign = eclusa.home / "audit.jsonl.1"
    foreign.touch()
    for file in (old, foreign):
        os.utime(file, (0, 0))

    fill_files(eclusa, proxy, 1)
    proxy.stop()

    assert not old.exists() and recent.exists() and foreign.exists()
    assert notes(eclusa) == ["retention"]


def test_a_log_that_cannot_be_rotated_grows_and_says_so_once(eclusa, serve):
    (eclusa.folder / "link").symlink_to("real")
    proxy = serve([], "--audit", "link", *SMALL)

    refuse(proxy, 30)
    proxy.stop()

    assert proxy.log.count("cannot rotate") == 1 and verify(eclusa, "real")["verified"] == 32


@pytest.mark.parametrize("options, hint", [
    ("--audit-rotate 100", "at least 4KB"),
    ("--audit-rotate 1GB/day", "is not a size"),
    ("--audit-keep 0", "from 1"),
    ("--audit-keep 6m", "90d"),
    ("--audit - --audit-rotate 1MB", "regular file"),
    ("--audit elsewhere --audit-keep 3", "is not rotated"),
])
def test_rotation_that_makes_no_sense_is_refused(eclusa, options, hint):
    assert hint in eclusa.run("serve", "--listen", "127.0.0.1:0", *options.split(), status=2).stderr


def test_each_policy_in_force_is_kept_whole_and_can_be_asked_again(eclusa, serve):
    team = eclusa.folder / "our team.yaml"
    team.write_text("# the team's own\nallow: team.test")
    (eclusa.folder / "link.yaml").symlink_to(team)
    proxy = serve({"include": ["balanced", str(team), "link.yaml"],
                   "profiles": {"other": {"include": "link.yaml"}}})
    question = ("policy", "check", "https://team.test/", "--policy")
    answer = eclusa.json(*question, eclusa.policy_file)
    proxy.reload({"allow": "new.test"})
    proxy.stop()
    team.unlink()
    old, new = (eclusa.record(action=action)["policy"] for action in ("start", "reload"))

    text = eclusa.run("log", "policy", old[:12]).stdout
    paths = [eclusa.run("log", "policy", digest, "--path").stdout.strip() for digest in (old, new)]

    assert {each["digest"] for each in eclusa.json("log", "policy")} == {old, new}
    assert "# the team's own\nallow: team.test\n" in text
    assert eclusa.json("log", "policy", old)["text"] == text
    assert eclusa.json(*question, "/dev/stdin", input=text) == {**answer, "policy": "/dev/stdin"}
    assert "new.test" in eclusa.run("policy", "diff", *paths, status=1).stdout
    assert serve(None, "--policy", paths[0]).status()["policy"]["digest"] == old


def test_a_kept_policy_that_was_changed_is_refused_and_is_mended_when_next_loaded(eclusa, serve):
    serve(["one.test"]).stop()
    serve(None, "--policy", "balanced").stop()
    first, second = (eclusa.home / "policies" / f"{record['policy']}.policy"
                     for record in eclusa.audit() if record["action"] == "start")
    sound = first.read_text()

    for text, hint in [(sound.replace("one.test", "two.test"), "changed or damaged"),
                       (sound[:-9], "changed or damaged"), (second.read_text(), "another policy")]:
        first.write_text(text)
        assert hint in eclusa.run("log", "policy", first.stem, status=2).stderr

    serve(["one.test"]).stop()
    assert eclusa.run("log", "policy", first.stem).stdout == sound
    assert "no kept policy" in eclusa.run("log", "policy", "../home", status=2).stderr


def test_records_that_were_lost_are_noted_and_are_no_problem(eclusa, lines):
    """The record is chained as the manual says, since a real loss takes a great flood."""
    record = ('{"seq":9,"time":"2026-01-01T00:00:00.000Z","id":"0000000000000009","kind":"admin",'
              '"action":"records_lost","count":41')
    link = hmac.digest(derived_key(eclusa, "eclusa audit chain"),
                       bytes.fromhex(json.loads(lines[-1])["chain"]) + record.encode(), "sha256")
    append(eclusa, f'{record},"chain":"{link[:16].hex()}"}}\n')

    assert notes(eclusa) == ["lost"]
    assert re.search(r"^note: .*:9: .*\(41\) were lost", eclusa.run("log", "verify").stdout)
