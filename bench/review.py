"""Measures how the time of `policy diff` grows with the number of rules. Prints Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from report import summary, table

FEW, MANY = 1_000, 10_000

Policy = dict[str, Any]
# A policy with that many rules, in the first or the second version.
Shape = Callable[[int, int], Policy]


def rule(host: str, path: str) -> Policy:
    return {"hosts": [host], "methods": ["GET", "POST"], "paths": [path], "reason": "Measuring"}


SHAPES: dict[str, Shape] = {
    "A host and path each; reversed, and one added": lambda count, version: {"allow": [
        rule(f"h{n}.test", f"/v1/{n}/**") for n in range(count + version)[::1 - 2 * version]]},
    "A host and path each; all differ": lambda count, version: {"allow": [
        rule(f"h{n}.test", f"/v{version}/{n}/**") for n in range(count)]},
    "Paths on one host; all differ": lambda count, version: {"allow": [
        rule("one.test", f"/v{version}/{n}/*") for n in range(count)]},
    "Wildcard hosts; all differ": lambda count, version: {"allow": [
        f"**.h{n}.v{version}.test" for n in range(count)]},
    "Half hosts, half denied ranges; the ranges differ": lambda count, version: {
        "allow": [f"h{n}.test" for n in range(count // 2)],
        "deny": [f"{20 + version}.{n // 256}.{n % 256}.0/24" for n in range(count // 2)]},
}


def seconds_to_diff(eclusa: Path, folder: Path, shape: Shape, count: int) -> float:
    files = [folder / "old.yaml", folder / "new.yaml"]
    for version, file in enumerate(files):
        file.write_text(json.dumps(shape(count, version)))
    began = time.perf_counter()
    result = subprocess.run([eclusa, "policy", "diff", *files], stdout=subprocess.DEVNULL)
    if result.returncode != 1:
        sys.exit(f"the diff should have found a widening, but exited with {result.returncode}")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eclusa", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for title, shape in SHAPES.items():
            rounds = [[seconds_to_diff(options.eclusa.resolve(), Path(folder), shape, count)
                       for count in (FEW, MANY)] for _ in range(options.rounds)]
            rows.append([title, summary([few for few, _ in rounds]),
                         summary([many for _, many in rounds]),
                         summary([many / few for few, many in rounds])])
    print(table(["Two policies", f"{FEW:,} rules, s", f"{MANY:,} rules, s", "Ratio"], rows))


if __name__ == "__main__":
    main()
