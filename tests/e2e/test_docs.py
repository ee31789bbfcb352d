"""The manual stays true of the program."""
import re
import shlex
import subprocess
from pathlib import Path

from harness.program import ECLUSA
from harness.wait import PATIENCE

ROOT = Path(__file__).parents[2]


def test_every_test_that_the_threat_model_names_exists():
    rows = [line for line in (ROOT / "docs/threat-model.md").read_text().split("\n")
            if line.startswith("|")]
    named = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[2])}
    sources = "".join(path.read_text() for path in [*ROOT.glob("tests/*/*.py"),
                                                    *ROOT.glob("tests/*/*.c")])

    assert named
    assert named <= set(re.findall(r"(?:def |TEST\()(\w+)", sources))


def test_every_reason_code_is_documented():
    table = (ROOT / "common/reason.c").read_text()
    codes = set(re.findall(r'\[REASON_\w+\] =[^"]*"(\w+)"', table))

    assert codes
    assert codes <= set(re.findall(r"`(\w+)`", (ROOT / "docs/operation.md").read_text()))


def test_every_option_of_serve_is_documented(eclusa):
    options = set(re.findall(r"^  (--[a-z-]+)", eclusa.run("serve", "--help").stdout, re.M))
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))

    assert options - set(re.findall(r"--[a-z-]+", manual)) == {"--version"}


def test_every_link_in_the_manual_leads_to_a_page_and_a_heading():
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)

    def anchors(page):
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}

    links = [(page, page.parent / path if path else page, anchor)
             for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
             for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page))]

    assert links
    assert not [f"{page.name}: {target.name}#{anchor}" for page, target, anchor in links
                if not target.exists() or anchor and anchor not in anchors(target)]


def test_an_auditors_commands_work_as_they_are_written(eclusa, serve, tmp_path_factory):
    eclusa.set_secret("acme", "a-made-up-key", "--host", "api.acme.example")
    serve({"allow": [{"host": "api.acme.example", "secret": "acme"}],
           "tests": [{"deny": "https://paste.example/"}]}, "--alert-command", "true")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/threat-model.md").read_text(), re.S)
    project = tmp_path_factory.mktemp("project")
    (project / "egress.yaml").symlink_to(eclusa.policy_file)

    result = subprocess.run(
        ["sh", "-exc", f'eclusa() {{ {shlex.quote(ECLUSA)} "$@"; }}\n' + "".join(blocks)],
        cwd=project, env=eclusa.environment, capture_output=True, text=True, timeout=6 * PATIENCE)

    assert result.returncode == 0, result.stdout + result.stderr
    assert "a-made-up-key" not in result.stdout
    eclusa.record(action="sandbox_pause_all")
    eclusa.record(host="paste.example", reason="not_allowed")


def test_the_table_of_faults_names_every_fault_test_and_only_tests_that_exist():
    def defined_in(pattern):
        sources = "".join(path.read_text() for path in ROOT.glob(pattern))
        return set(re.findall(r"^(?:def (?=test_)|TEST\()(\w+)", sources, re.M))

    rows = [line for line in (ROOT / "docs/faults.md").read_text().split("\n")
            if line.startswith("|")]
    named = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[3])}

    assert defined_in("tests/e2e/test_faults*.py") <= named
    assert named and named <= defined_in("tests/e2e/*.py") | defined_in("tests/unit/*.c")
