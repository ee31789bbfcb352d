"""Writes a run's results as Markdown."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from measure import BRIEF_TURNS, Result
from rig import GIB, TLS

Results = Sequence[Result]

PRODUCTS = ("eclusa", "squid", "nginx", "haproxy")
COLUMNS = (*PRODUCTS, "relay")  # Any other contender is eclusa, set up in another way.
NOT_MEASURED = "not measured"


def render(results: Results, versions: Mapping[str, str], rounds: int) -> str:
    setting = table(["Setting", "Value"], [
        ["Hardware", _hardware()],
        ["System", f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
                   f"Linux {platform.release()}"],
        ["Versions", ", ".join(f"{name} {version}" for name, version in versions.items())],
        ["TLS, as negotiated", ", ".join(TLS.values())],
        ["Rounds", f"{rounds} or {rounds * BRIEF_TURNS}, shown as median (least to most); "
                   "a lone figure is taken once"],
    ])
    tables = [setting, _peers(results), _variants(results), _targets(results)]
    return "\n\n".join(filter(None, tables))


def _peers(results: Results) -> str:
    rows = [
        [figure.heading, *(summary(samples[name]) if name in samples else "" for name in COLUMNS)]
        for figure, samples in results if samples.keys() & COLUMNS
    ]
    return table(["Measure", *COLUMNS], rows)


def _variants(results: Results) -> str:
    return table(["Measure", "eclusa as", "Figure"], [
        [figure.heading, name, summary(values)]
        for figure, samples in results for name, values in samples.items() if name not in COLUMNS
    ])


def _targets(results: Results) -> str:
    words = {True: "met", False: "**missed**", None: "reported"}
    rows = []
    for figure, samples in results:
        for target in figure.targets:
            outcome = ["", NOT_MEASURED]
            if verdict := target.judge(samples):
                outcome = [summary(verdict.values), words[verdict.met]]
            rows.append([figure.title, target.describe(figure.unit), *outcome])
    return table(["Measure", "Target", "eclusa", "Result"], rows)


def summary(values: Sequence[float]) -> str:
    if not values:
        return NOT_MEASURED
    digits = 2 if median(values) < 10 else 1
    middle, least, most = (f"{pick(values):.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle


def table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        f"| {' | '.join(cell.ljust(width) for cell, width in zip(row, widths))} |"
        for row in [header, rule, *rows]
    )


def _hardware() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / GIB
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, {memory:.0f} GiB"
