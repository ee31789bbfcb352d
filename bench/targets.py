"""What eclusa must achieve, and whether a run shows that it does."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Protocol

# For each contender that ran, its figure in each round; none if it could not be taken.
Samples = dict[str, list[float]]

SUBJECT = "eclusa"


@dataclass(frozen=True)
class Verdict:
    values: list[float]
    judged: float  # the one of them that counts
    limit: float | None

    @property
    def met(self) -> bool | None:
        return None if self.limit is None else self.judged <= self.limit


class Target(Protocol):
    def describe(self, unit: str) -> str:
        """The target in words."""

    def judge(self, samples: Samples) -> Verdict | None:
        """Returns None if a figure that it needs was not taken."""


@dataclass(frozen=True)
class Ratio:
    """At most `limit` times the best of `peers`. With no limit, it is only reported."""

    limit: float | None
    peers: tuple[str, ...]
    subject: str = SUBJECT

    def describe(self, unit: str) -> str:
        peers = ("the better of " if len(self.peers) > 1 else "") + " and ".join(self.peers)
        subject = "" if self.subject == SUBJECT else f"of {self.subject} "
        if self.limit is None:
            return f"ratio {subject}to {peers}"
        return f"at most {self.limit:g} of {peers}"

    def judge(self, samples: Samples) -> Verdict | None:
        if not all(samples.get(name) for name in (self.subject, *self.peers)):
            return None
        best = min((samples[peer] for peer in self.peers), key=median)
        # Dividing within each round cancels the drift of a busy machine. Noise can bring a
        # difference of two figures to nothing, and such a round counts against eclusa.
        ratios = [ours / theirs if min(ours, theirs) > 0 else math.inf
                  for ours, theirs in zip(samples[self.subject], best, strict=True)]
        return Verdict(ratios, median(ratios), self.limit)


@dataclass(frozen=True)
class Ceiling:
    """At most `limit` in the round that `pick` chooses: by default, the worst."""

    limit: float
    subject: str = SUBJECT
    pick: Callable[[list[float]], float] = max

    def describe(self, unit: str) -> str:
        return f"at most {self.limit:g} {unit}"

    def judge(self, samples: Samples) -> Verdict | None:
        values = samples.get(self.subject)
        return Verdict(values, self.pick(values), self.limit) if values else None
