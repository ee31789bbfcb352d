"""A command that fails at its last step says truly how things stand."""
import subprocess

from harness.program import ECLUSA
from harness.run import needs
from harness.wait import PATIENCE


def test_a_sandbox_whose_creation_cannot_be_undone_is_said_to_remain(eclusa, serve):
    strace = needs("strace")
    serve([])
    create = ["sandbox", "create", "task", "--profile", "absent"]
    assert "nothing was created" in eclusa.run(*create, status=2).stderr

    for first in range(1, 20):  # creating removes files too, and those calls must work
        result = subprocess.run(
            [strace, "-o", "/dev/null", "--trace=/^unlink",
             f"--inject=/^unlink:error=EIO:when={first}+", ECLUSA, *create],
            capture_output=True, text=True, timeout=PATIENCE,
            env={**eclusa.environment, "ASAN_OPTIONS": "detect_leaks=0"})
        if "no profile" in result.stderr:
            break

    assert result.returncode == 2 and "remains, so run `eclusa sandbox rm task`" in result.stderr
    assert "Input/output error" in result.stderr
    eclusa.run("sandbox", "rm", "task")


def test_an_explanation_that_cannot_be_written_fails_as_a_run_does(eclusa):
    (project := eclusa.folder / "project").mkdir()
    with open("/dev/full", "w") as full:
        result = subprocess.run([ECLUSA, "run", "--explain"], stdout=full, stderr=subprocess.PIPE,
                                text=True, cwd=project, env=eclusa.environment, timeout=PATIENCE)

    assert result.returncode == 125 and "cannot write the output" in result.stderr
