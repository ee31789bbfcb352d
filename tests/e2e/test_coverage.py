"""`make coverage` fails when it should."""
import subprocess
from pathlib import Path

import pytest

JUDGE = Path(__file__).parents[1] / "coverage/judge.awk"
STRICT = ["policy/decide.c", "policy/address_class.c", "secrets/inject.c"]


def measured(file, lines, branch):
    counts = "".join(f"DA:{number},{count}\n" for number, count in enumerate(lines))
    return f"SF:/top/{file}\n{counts}BRDA:7,0,0,1\nBRDA:7,0,1,{branch}\nend_of_record\n"


@pytest.mark.parametrize("files, lines_run, branch, complaint", [
    (STRICT, 90, 1, None),
    (STRICT, 89, 1, "fewer than 90% of the lines ran"),
    (STRICT, 90, 0, "secrets/inject.c:7: a condition is never false"),
    (STRICT, 90, "-", "secrets/inject.c:7: a condition is never false"),
    (STRICT[1:], 90, 1, "policy/decide.c was not measured"),
])
def test_too_few_lines_or_a_missed_branch_of_a_strict_file_fail(
        files, lines_run, branch, complaint):
    report = "".join(measured(file, [], branch) for file in files)
    report += measured("cli/main.c", [5] * lines_run + [0] * (100 - lines_run), 0)

    result = subprocess.run(["awk", "-v", "root=/top", "-f", JUDGE], input=report,
                            capture_output=True, text=True)

    assert result.returncode == bool(complaint), result.stderr
    assert (complaint or "90.0%") in result.stdout
