"""Who agrees with whom, and within what."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from trigrad.text import listing

_MOST_PARAMETERS_SHOWN = 25


class Gap(NamedTuple):
    """A relative difference between two backends, and what rounding could make of it."""

    size: float
    tolerance: float
    where: str = ""

    @property
    def excess(self) -> float:
        return math.inf if math.isnan(self.size) else self.size / self.tolerance


class Agreement(NamedTuple):
    worst: Gap
    differing: tuple[str, ...]  # the odd ones out; everyone, if there is no majority

    @classmethod
    def among(cls, names: Sequence[str], gap: Callable[[str, str], Gap]) -> Agreement | None:
        gaps = {pair: gap(*pair) for pair in combinations(names, 2)}
        if not gaps:
            return None
        quarrels = [pair for pair, found in gaps.items() if found.excess > 1]
        counts = {name: sum(name in pair for pair in quarrels) for name in names}
        most = max(counts.values())
        differing = tuple(name for name in names if most and counts[name] == most)
        return cls(max(gaps.values(), key=lambda found: found.excess), differing)

    def to_dict(self) -> dict[str, float]:
        return {"disagreement": self.worst.size, "tolerance": self.worst.tolerance}

    def line(self, subject: str) -> str:
        size, tolerance, where = self.worst
        return f"Largest disagreement in {subject}: {size:.1e}{where} (tolerance {tolerance:.1e})"


def parameter_rows(names: Sequence[str], fits: Sequence[Any]) -> list[list[str]]:
    """A table's rows, with a column for each backend's run."""
    shown = names[:_MOST_PARAMETERS_SHOWN]
    rows = [[name, *(f"{fit.path[-1, i]:.12g}" for fit in fits)] for i, name in enumerate(shown)]
    if hidden := fits[0].path.shape[1] - len(shown):
        rows.append([f"... and {hidden:,} more"])
    return [
        *rows,
        ["final loss", *(f"{fit.final_loss:.12g}" for fit in fits)],
        ["steps", *(f"{fit.steps:,}" for fit in fits)],
        ["stop", *(fit.stop for fit in fits)],
    ]


def verdict(names: Sequence[str], findings: dict[str, Agreement | None]) -> list[str]:
    """The closing lines of a comparison."""
    found = {subject: finding for subject, finding in findings.items() if finding}
    if not found:
        return ["Fewer than two backends ran, so there is nothing to compare."]
    lines = [finding.line(subject) for subject, finding in found.items()]
    for subject, (_, differing) in found.items():
        if others := differing and [name for name in names if name not in differing]:
            lines.append(
                f"DISAGREE: {listing(differing)} differs from {listing(others)} in {subject}."
            )
        elif differing:
            lines.append(f"DISAGREE: {listing(differing)} differ from each other in {subject}.")
    return lines if len(lines) > len(found) else [*lines, f"{listing(names)} agree."]
