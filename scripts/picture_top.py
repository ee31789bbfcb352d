"""Draws docs/top.svg from a real `eclusa top` in tmux, after a minute of made-up traffic.

    ECLUSA=$PWD/build/eclusa scripts/isolated /usr/bin/python3 -B scripts/picture_top.py
"""
import contextlib
import itertools
import math
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests/e2e"))

from harness.dns import StubDns  # noqa: E402
from harness.origin import Origin  # noqa: E402
from harness.pki import Authority  # noqa: E402
from harness.program import Eclusa, Server  # noqa: E402
from harness.sandbox import Guest  # noqa: E402
from harness.tmux import Tmux  # noqa: E402

COLUMNS, LINES = 100, 21
CELL_WIDTH, CELL_HEIGHT, MARGIN = 8, 18, 12
PAPER, INK, FAINT = "#14181f", "#d5dae2", "#77818f"
COLOURS = {31: "#ff7b72", 32: "#6fd08c", 33: "#e8c268", 36: "#5fc6d9", 39: INK}
BLOCKS = "▁▂▃▄▅▆▇"
RULES = {"─": 1, "━": 4}
SHAPE_OR_WORDS = re.compile(rf"([{BLOCKS}─━])\1*|[^{BLOCKS}─━ ]+( [^{BLOCKS}─━ ]+)*")
REPLY_SIZES = {"api.model.test": 9_000, "registry.test": 410_000, "git.test": 31_000}
SECONDS = 60

Style = tuple[int, frozenset[int]]  # a colour, and attributes, as the terminal numbers them


def restyle(style: Style, codes: str) -> Style:
    colour, attributes = style
    for code in map(int, (codes or "0").split(";")):
        if code == 0:
            colour, attributes = 39, frozenset()
        elif code in COLOURS:
            colour = code
        elif code < 10:
            attributes |= {code}
    return colour, attributes


def runs(capture: str) -> Iterator[tuple[int, int, Style, str]]:
    """Each piece of text that has one style, with its column and line."""
    style: Style = 39, frozenset()
    for y, line in enumerate(capture.split("\n")):
        x = 0
        for index, piece in enumerate(re.split(r"\x1b\[([0-9;]*)m", line)):
            if index % 2:
                style = restyle(style, piece)
                continue
            for word in SHAPE_OR_WORDS.finditer(piece):
                yield x + word.start(), y, style, word[0]
            x += len(piece)


def element(column: int, line: int, style: Style, text: str) -> str:
    """Bars and rules are drawn, since a reader's font may not have them at this width."""
    x, y = MARGIN + column * CELL_WIDTH, MARGIN + line * CELL_HEIGHT
    width, (colour, attributes) = len(text) * CELL_WIDTH, style
    fill = FAINT if 2 in attributes else COLOURS[colour]
    if text[0] in BLOCKS:
        height = 1 + 2 * BLOCKS.index(text[0])
        return f'<path d="M{x} {y + 15}h{width}v-{height}H{x}" fill="{fill}"/>'
    if text[0] in RULES:
        height = RULES[text[0]]
        return f'<path d="M{x} {y + 9 - height // 2}h{width}v{height}H{x}" fill="{fill}"/>'
    weight = ' font-weight="bold"' if 1 in attributes else ""
    return (f'<text x="{x}" y="{y + 14}" textLength="{width}" fill="{fill}"{weight}>'
            f'{escape(text)}</text>')


def svg(capture: str) -> str:
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, LINES * CELL_HEIGHT + 2 * MARGIN
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-size="13.3" '
        'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace">',
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        *itertools.starmap(element, runs(capture)), "</svg>\n"])


def answer(wire: Any, request: Any) -> None:
    wire.read_body(request)
    wire.reply(bytes(REPLY_SIZES[request.get("Host").split(":")[0]]))


def play(proxy: Server, model: Origin, registry: Origin, git: Origin) -> Any:
    """Returns the connection of a request that is left waiting."""
    coder, builder, reviewer, scraper = (
        Guest.create(proxy, name, "--profile", profile) for name, profile in [
            ("fix-login", "agent"), ("nightly-build", "ci"), ("review-412", "agent"),
            ("research", "agent")])

    def send(guest: Guest, origin: Origin, method: str, path: str, size: int = 0) -> None:
        with guest.begin(origin, method, path, {"Content-Length": size} if size else {}) as wire:
            wire.send(bytes(size))
            wire.read_message()

    began = time.monotonic()
    for second in range(SECONDS):
        time.sleep(max(0, began + second - time.monotonic()))
        for _ in range(round(2.4 + 2 * math.sin(second / 5))):
            send(coder, model, "POST", "/v1/messages", 21_000)
        for _ in range(max(1, 7 - abs(second - 36) // 3) if second > 12 else 0):
            send(builder, registry, "GET", "/left-pad/-/left-pad-1.3.0.tgz")
        if second % 9 < 4:
            send(reviewer, git, "GET", "/acme/shop/pull/412.diff")
        if second < 20:
            send(scraper, git, "GET", "/acme/wiki")
        for _ in range(3 if 24 < second < 32 else 0):
            scraper.try_connect("paste.test:443")[0].socket.close()
    proxy.eclusa.run("sandbox", "pause", "research")
    send(reviewer, git, "PUT", "/acme/shop/pull/412/merge", 90)
    send(reviewer, git, "GET", "/acme/shop/pull/412.diff")
    send(builder, registry, "GET", "/is-odd/-/is-odd-3.0.1.tgz")
    coder.try_connect("errors.test:443")[0].socket.close()
    send(coder, model, "POST", "/v1/messages", 34_000)
    return coder.begin(git, "DELETE", "/acme/shop/branches/old-login")


def capture(folder: Path, stack: contextlib.ExitStack) -> str:
    eclusa, dns, authority = Eclusa(folder), StubDns(), Authority(folder)
    stack.callback(dns.close)
    origins = []
    for number, name in enumerate(REPLY_SIZES, 2):
        address = f"127.0.0.{number}"
        origins.append(Origin(name, address, 443, authority.server_context(name), answer, None))
        stack.callback(origins[-1].close)
        dns.set(name, address)
    model, registry, git = origins
    eclusa.set_secret("model", "made-up-model-key", "--host", model.name)
    eclusa.set_secret("git", "made-up-git-key", "--host", git.name)
    eclusa.write_policy({
        "allow": [model.rule(secret="model"), registry.rule(), git.rule(methods=["GET"])],
        "ask": [git.rule(methods=["DELETE"], secret="git")],
        "profiles": {"agent": {"limits": {"requests": "300/hour"}},
                     "ci": {"limits": {"download": "70MB/day"}}}})
    proxy = Server(eclusa, ["--listen", "127.0.0.1:0", "--policy", eclusa.policy_file,
                            "--resolver", dns.endpoint, "--upstream-ca", authority.path])
    stack.callback(proxy.stop)
    terminal = Tmux(folder, eclusa.environment, COLUMNS, LINES)
    stack.callback(terminal.close)
    terminal.start("top")
    stack.enter_context(play(proxy, model, registry, git))
    terminal.line("research", "paused")
    terminal.line("old-login")
    return terminal.text("-e")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        (ROOT / "docs/top.svg").write_text(svg(capture(Path(folder), stack)))


if __name__ == "__main__":
    main()
