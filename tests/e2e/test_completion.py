"""Man pages and completion say what --help says, and Tab works in real shells."""
import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.commands import helps
from harness.program import ECLUSA
from harness.wait import PATIENCE

PACKAGING = Path(__file__).parents[2] / "packaging"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")

# Ctrl-T prints the line between brackets, and clears it.
SHELLS = {
    "bash": (["bash", "--norc", "-i"],
             f"""source {BASH_COMPLETION}; source {PACKAGING}/bash/eclusa
             bind -x '"\\C-t": printf "\\133[%s]]" "$READLINE_LINE"; READLINE_LINE='"""),
    "zsh": (["zsh", "-f", "-i"],
            f"""fpath+=({PACKAGING}/zsh); autoload compinit; compinit -u -D; bindkey -e
            show() {{ printf '\\133[%s]]' "$BUFFER"; BUFFER= }}; zle -N show; bindkey '^T' show"""),
}

TYPED = [
    ("eclusa sec\tse\t--hea\t", "eclusa secret set --header"),
    ("eclusa --home policy sand\t", "eclusa --home policy sandbox"),
    ("eclusa env --format do\t", "eclusa env --format docker"),
    ("eclusa env --format=do\t", "eclusa env --format=docker"),
    ("eclusa policy diff --fail-on ne\t", "eclusa policy diff --fail-on never"),
    ("eclusa serve --listen 127.0.0.1:1 --policy egr\t",
     "eclusa serve --listen 127.0.0.1:1 --policy egress.yaml"),
    ("eclusa serve --policy=egr\t", "eclusa serve --policy=egress.yaml"),
    ("eclusa policy include hugg\t", "eclusa policy include huggingface@1"),
    ("eclusa secret import tw\t", r"eclusa secret import two\ words.env"),
    ("eclusa log --den\t", "eclusa log --denied"),
    ("eclusa log ver\tegr\t", "eclusa log verify egress.yaml"),
    ("eclusa secret set egr\t", "eclusa secret set egr"),
    ("eclusa nothing sec\t", "eclusa nothing sec"),
    ("eclusa run --ttl=5m -- eclusa fire\t", "eclusa run --ttl=5m -- eclusa firewall"),
    ("eclusa run --ttl 5m eclus\t", "eclusa run --ttl 5m eclusa"),
]


def test_every_command_and_option_is_offered(eclusa):
    def offered(*words):
        lines = eclusa.run("internal-complete", *words).stdout.splitlines()
        return [line.split("\t")[0] for line in lines]

    for words, _, below, options in helps(eclusa):
        assert offered(*words, "--") == options
        assert not below or offered(*words, "") == below
    assert not eclusa.home.exists()


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_every_command_has_a_man_page_with_its_options_and_example(eclusa):
    eclusa.run("internal-manual", eclusa.folder)

    for words, text, _, options in helps(eclusa):
        page = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou",
                               eclusa.folder / ("-".join(["eclusa", *words]) + ".1")],
                              capture_output=True, text=True, check=True)
        assert page.stderr == ""
        assert re.search(r"^Usage: (.*?\[OPTIONS])", text, re.M)[1] in page.stdout
        for part in *options, *text.split("\nExample:\n")[1].splitlines():
            assert part.strip() in page.stdout


def read_until(keyboard, pattern):
    text = b""
    while not (found := re.search(pattern, text)):
        assert select.select([keyboard], [], [], PATIENCE)[0], text
        text += os.read(keyboard, 4096)
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_real_shell(eclusa, shell):
    if not shutil.which(shell) or (shell == "bash" and not BASH_COMPLETION.exists()):
        pytest.skip("needs what `scripts/deps shells` installs")
    command, setup = SHELLS[shell]
    for name in "egress.yaml", "two words.env":
        (eclusa.folder / name).touch()
    (eclusa.folder / "bin").mkdir()
    (eclusa.folder / "bin/eclusa").symlink_to(ECLUSA)
    (eclusa.folder / "setup").write_text(f"{setup}\nPS1='ready> '\n")
    keyboard, terminal = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=terminal, stdout=terminal, stderr=terminal,
        cwd=eclusa.folder,
        env={**eclusa.environment, "TERM": "xterm", "PATH": f"{eclusa.folder}/bin:/usr/bin:/bin"})
    try:
        os.write(keyboard, b"source ./setup\n")
        read_until(keyboard, b"ready> ")
        lines = []
        for keys, _ in TYPED:
            os.write(keyboard, keys.encode() + b"\x14")
            lines.append(read_until(keyboard, rb"\[\[(eclusa.*?)\]\]")[1].decode().rstrip())
    finally:
        process.kill()
        process.wait()
        os.close(keyboard), os.close(terminal)

    assert lines == [line for _, line in TYPED]
