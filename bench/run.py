"""Measures eclusa beside squid, nginx and haproxy, and prints the results as Markdown.

Progress goes to standard error. The exit status is 0 if the figures were taken, whether or not
they meet the targets, and 2 if they could not be.
"""

import argparse
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import chart
import report
from errors import BenchError
from isolation import isolate
from measure import Result
from measures import MEASURES
from rig import Programs, assemble

MAX_ROUNDS = 99
CONTENDERS = {kind.name: kind for measure in MEASURES.values() for kind in measure.contenders}


def round_count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_ROUNDS:
        raise argparse.ArgumentTypeError(f"expected a number from 1 to {MAX_ROUNDS}")
    return int(text)


def contender_list(text: str) -> set[str]:
    names = set(text.split(","))
    if not names <= CONTENDERS.keys():
        raise argparse.ArgumentTypeError(f"expected some of {','.join(CONTENDERS)}")
    return names


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--eclusa", type=Path, default="eclusa", metavar="FILE",
                        help="the program to measure (default: ./%(default)s)")
    parser.add_argument("--rounds", type=round_count, default=9, metavar="N",
                        help="alternating rounds (default: %(default)s)")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("--load", type=Path, default="bench/load", metavar="FILE",
                        help="the load generator (default: %(default)s)")
    parser.add_argument("--relay", type=Path, default="bench/relay", metavar="FILE",
                        help="the bare relay (default: %(default)s)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw an SVG chart")
    parser.add_argument("--only", type=contender_list, default=",".join(CONTENDERS),
                        metavar="NAME,...", help="contenders (default: %(default)s)")
    parser.add_argument("--measure", action="append", choices=MEASURES,
                        help="take only this measure; repeatable")
    return parser.parse_args()


def benchmark(options: argparse.Namespace) -> str:
    programs = Programs(options.eclusa.resolve(), options.load.resolve(), options.relay.resolve())
    results: list[Result] = []
    with assemble(programs) as rig:
        versions = {name: CONTENDERS[name](rig).version()
                    for name in report.PRODUCTS if name in options.only}
        versions["OpenSSL"] = rig.load_side.run(["openssl", "version"]).split()[1]
        for name in options.measure or MEASURES:
            print(f"== {name}", file=sys.stderr)
            start = time.monotonic()
            results += MEASURES[name].take(rig, options.only, options.rounds)
            print(f"took {time.monotonic() - start:.0f} s", file=sys.stderr)
    if options.chart:
        options.chart.write_text(chart.draw(results))
    return report.render(results, versions, options.rounds)


def conduct(measure: Callable[[argparse.Namespace], str], options: argparse.Namespace) -> int:
    # Leave by an exception, so that the servers are stopped and the scratch folder is removed.
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        isolate()
        print(measure(options))
    except (BenchError, OSError, subprocess.TimeoutExpired) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(conduct(benchmark, parse_options()))
