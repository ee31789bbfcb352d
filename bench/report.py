"""Writes a run's results as Markdown."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from measures import Measure
from rig import GIB, TLS
from targets import Samples

Results = Sequence[tuple[Measure, Samples]]


def render(results: Results, versions: Mapping[str, str], rounds: int) -> str:
    setting = table(["Setting", "Value"], [
        ["Hardware", _hardware()],
        ["System", f"{platform.freedesktop_os_release()['PRETTY_NAME']}, "
                   f"Linux {platform.release()}"],
        ["Versions", ", ".join(f"{name} {version}" for name, version in versions.items())],
        ["TLS, as negotiated", ", ".join(TLS.values())],
        ["Rounds", f"{rounds}, shown as median (least to most)"],
    ])
    return "\n\n".join([setting, _figures(results), _targets(results)])


def _figures(results: Results) -> str:
    contenders = list(dict.fromkeys(name for _, samples in results for name in samples))
    return table(["Measure", *contenders], [
        [f"{measure.title}, {measure.unit}",
         *(summary(samples[name]) if name in samples else "" for name in contenders)]
        for measure, samples in results
    ])


def _targets(results: Results) -> str:
    rows = []
    for measure, samples in results:
        for target in measure.targets:
            outcome = ["", "not measured"]
            if verdict := target.judge(samples):
                outcome = [summary(verdict.values), "met" if verdict.met else "**missed**"]
            rows.append([measure.title, target.describe(measure.unit), *outcome])
    return table(["Measure", "Target", "eclusa", "Result"], rows)


def summary(values: Sequence[float]) -> str:
    digits = 2 if median(values) < 10 else 1
    middle, least, most = (f"{pick(values):.{digits}f}" for pick in (median, min, max))
    return f"{middle} ({least} to {most})" if len(values) > 1 else middle


def table(header: list[str], rows: list[list[str]]) -> str:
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
