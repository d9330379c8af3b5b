"""One job timed on several contestants: whose time counts, and who wins."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from trigrad.backends import is_installed
from trigrad.interface import Floats
from trigrad.text import progress
from trigrad.timing import clock
from trigrad.timing.isolation import Conditions, time_jobs
from trigrad.timing.jobs import Job, Timing


class Contestant(NamedTuple):
    backend: str
    device: str
    dtype: str


@dataclass
class Race:
    work: str
    loss: str
    shape: tuple[int, ...]  # rows and columns; or the number of a user's parameters
    jobs: Mapping[str, Job] = field(repr=False)  # by contestant
    tolerance: float  # between results, relative to their size
    timings: dict[str, Timing] = field(default_factory=dict)

    @property
    def size(self) -> str:
        return " x ".join(f"{length:,}" for length in self.shape)

    @property
    def counted(self) -> dict[str, Timing]:
        """The timings that count, fastest first."""
        good = [(name, timing) for name, timing in self.timings.items() if not timing.failure]
        return dict(sorted(good, key=lambda item: item[1].warm))

    @property
    def winners(self) -> list[str]:
        """The fastest, and any that it beats by no more than the noise."""
        counted = self.counted
        best = next(iter(counted.values()), None)
        return [
            name
            for name in self.timings
            if best and name in counted and clock.are_tied(best.samples, counted[name].samples)
        ]

    def calls_to_pay_off(self, name: str, baseline: str) -> int | None:
        """After how many calls a faster contestant has made up for its transfer and first call."""
        counted = self.counted
        if name not in counted or baseline not in counted:
            return None
        own, other = counted[name], counted[baseline]
        if own.warm >= other.warm or clock.are_tied(own.samples, other.samples):
            return None
        start, other_start = ((t.transfer or 0) + (t.first or 0) for t in (own, other))
        return 1 + max(0, math.ceil((start - other_start) / (other.warm - own.warm)))

    def to_dict(self) -> dict[str, Any]:
        timings = {name: timing.to_dict() for name, timing in self.timings.items()}
        found = {"work": self.work, "loss": self.loss, "shape": self.shape}
        return found | {"winners": self.winners, "timings": timings}


def run_races(
    races: Sequence[Race], contestants: Mapping[str, Contestant], conditions: Conditions
) -> None:
    """Fill in the timings. Each kind of work gets new processes, so that it compiles afresh."""
    kinds = dict.fromkeys((race.work, race.loss) for race in races)
    with progress("Timing", len(races) * len(contestants)) as advance:
        for kind, (name, contestant) in product(kinds, contestants.items()):
            alike = [race for race in races if (race.work, race.loss) == kind]
            if is_installed(contestant.backend):
                timings = time_jobs(contestant, [race.jobs[name] for race in alike], conditions)
            else:
                absent = f"not installed: it comes with the '{contestant.backend}' extra"
                timings = (Timing(failure=absent) for _ in alike)
            for race, timing in zip(alike, timings, strict=True):
                race.timings[name] = timing
                advance(1)
    for race in races:
        _disqualify_dissenters(race)


def _disqualify_dissenters(race: Race) -> None:
    """A time counts only if its result is that of most who finished."""
    results = {name: t.result for name, t in race.timings.items() if t.result is not None}
    for name, result in results.items():
        votes = sum(agree(result, other, race.tolerance) for other in results.values())
        if not np.isfinite(result).all():
            race.timings[name].failure = "its result is not finite"
        elif 2 * votes <= sum(np.isfinite(other).all() for other in results.values()):
            race.timings[name].failure = "its result disagrees with the others'"


@np.errstate(invalid="ignore")
def agree(first: Floats, second: Floats, tolerance: float) -> bool:
    """Whether two results, each a value and then a vector, are the same but for rounding."""
    if first.shape != second.shape:
        return False
    value, size = abs(first[0]), np.linalg.norm(first[1:])
    # A value or a vector that is all rounding has only the other to be measured by.
    return bool(
        abs(first[0] - second[0]) <= tolerance * (value + tolerance * size)
        and np.linalg.norm(first[1:] - second[1:]) <= tolerance * (size + tolerance * value)
    )
