"""Measures how fast a run starts beside srt. Prints Markdown."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from errors import BenchError
from processes import PATIENCE_SECONDS, SEARCH_PATH, Command, find_program
from report import summary, table
from run import add_common_options, conduct
from scale import milliseconds

STARTS_PER_ROUND = 3

Sample = Callable[[], float]
Row = list[str]


def compare(title: str, subject: Sample, yardstick: Sample, rounds: int) -> Row:
    print(title, file=sys.stderr)
    samples: dict[Sample, list[float]] = {subject: [], yardstick: []}
    for number in range(rounds):
        for sample in (subject, yardstick) if number % 2 else (yardstick, subject):
            samples[sample].append(sample())
    ratios = [ours / theirs for ours, theirs in zip(*samples.values(), strict=True)]
    return [title, *map(summary, samples.values()), summary(ratios)]


def measure_start(eclusa: Path, rounds: int) -> Row:
    with tempfile.TemporaryDirectory(prefix="eclusa-bench-") as home:
        project = Path(home, "project")
        subprocess.run(["git", "init", "--quiet", project], check=True)

        def starter(command: Command) -> Sample:
            def start() -> None:
                result = subprocess.run(command, cwd=project, capture_output=True, text=True,
                                        env={"PATH": SEARCH_PATH, "HOME": home},
                                        timeout=PATIENCE_SECONDS)
                if result.returncode != 0:
                    raise BenchError(f"{command[0]} failed:\n{result.stderr}")

            start()  # The first makes keys and fills caches.
            return lambda: median(milliseconds(start) for _ in range(STARTS_PER_ROUND))

        return compare("`eclusa run -- true` against `srt true`, ms",
                       starter([eclusa, "run", "--", "true"]),
                       starter([find_program("srt"), "true"]), rounds)


def benchmark(options: argparse.Namespace) -> str:
    rows = [measure_start(options.eclusa.resolve(), options.rounds)]
    return table(["Measure", "Subject", "Against", "Ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    sys.exit(conduct(benchmark, parser.parse_args()))
