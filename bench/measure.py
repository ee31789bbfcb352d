"""What a measure is, and how its rounds are taken."""

import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

from contenders import Contender, Job
from rig import Rig
from targets import Samples, Target

# A value for each of a measure's figures, or just the value if it has one. None is "not measured".
Sample = float | None | tuple[float | None, ...]

# A virtual machine's speed drifts within seconds, so short turns compare better than long ones.
BRIEF_TURNS = 3


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    targets: Sequence[Target] = ()

    @property
    def heading(self) -> str:
        return f"{self.title}, {self.unit}"


class Result(NamedTuple):
    figure: Figure
    samples: Samples


@dataclass(frozen=True)
class Measure:
    sample: Callable[[Any], Sample]  # takes one of `contenders`
    contenders: Sequence[type[Contender]]
    figures: Sequence[Figure]
    job: Job = Job()
    once: bool = False  # where only a fresh process gives a true figure
    brief: bool = False  # a sample is quick, so there are BRIEF_TURNS times as many rounds
    running: bool = True  # false where `sample` starts what it needs

    def take(self, rig: Rig, names: Collection[str], rounds: int) -> list[Result]:
        """Sets up afresh those of its contenders that are named, and samples them in turn."""
        proxies = [kind(rig, self.job) for kind in self.contenders if kind.name in names]
        results = [Result(figure, {proxy.name: [] for proxy in proxies}) for figure in self.figures]
        rounds *= BRIEF_TURNS if self.brief else 1
        with ExitStack() as stack:
            for proxy in proxies if self.running else ():
                stack.enter_context(proxy.running())
            for number in range(1, 1 + (1 if self.once else rounds)):
                for proxy in proxies:
                    noted = _note(results, proxy.name, self.sample(proxy))
                    print(f"round {number}: {proxy.name} {noted}", file=sys.stderr)
                proxies = proxies[1:] + proxies[:1]  # Nobody always goes first.
        return results


def _note(results: Sequence[Result], name: str, sample: Sample) -> str:
    """Adds a sample to the results, and returns it in words."""
    values = sample if isinstance(sample, tuple) else (sample,)
    words = []
    for (figure, samples), value in zip(results, values, strict=True):
        if value is not None:
            samples[name].append(value)
        words.append("not measured" if value is None else f"{value:.2f} {figure.unit}")
    return ", ".join(words)
