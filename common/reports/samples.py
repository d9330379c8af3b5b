"""As many rows as a picture can use, from a source of any size, in one pass."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trigrad.interface import Block, Floats
from trigrad.options import Options
from trigrad.reading.inputs import as_rows
from trigrad.reading.rows import ColumnsChanged, Rows
from trigrad.text import counted

# From a block and the source's names for its columns, to what is kept of it.
Keep = Callable[[Block, Any], Block]
Part = tuple[Floats, ...]  # each row's lot, then X, y and the weights


@dataclass
class Sample:
    """All the rows seen, or a fair draw from them: those whose lots fell below `share`."""

    parts: list[Part]
    most: int
    seen: int
    kept: int
    share: float = 1.0

    @classmethod
    def of(cls, block: Block, most: int) -> Sample:
        # Seeded by the rows, so that a picture is the same each time and blocks draw unlike lots.
        seed = zlib.crc32(block.X[:64].tobytes() + block.y[:64].tobytes())
        lots = np.random.default_rng(seed).random(len(block.y))
        weight = np.broadcast_to(1.0, len(lots)) if block.weight is None else block.weight
        return cls([(lots, block.X, block.y, weight)], most, len(lots), len(lots))._thinned()

    @property
    def is_partial(self) -> bool:
        return self.kept < self.seen

    def __add__(self, other: Sample) -> Sample:
        share = min(self.share, other.share)
        first, second = self._below(share), other._below(share)
        counts = self.seen + other.seen, first.kept + second.kept
        return Sample(first.parts + second.parts, self.most, *counts, share)._thinned()

    def __str__(self) -> str:
        rows = counted(self.seen, "row")
        return f"{self.kept:,} of {rows}" if self.is_partial else rows

    def arrays(self) -> tuple[Floats, Floats, Floats]:
        """X, y and the weights."""
        X, y, weight = zip(*(columns for _, *columns in self.parts), strict=True)
        return np.vstack(X, dtype=float), np.hstack(y, dtype=float), np.hstack(weight, dtype=float)

    def _thinned(self) -> Sample:
        if self.kept <= self.most:
            return self
        return self._below(self.share * 0.8 * self.most / self.kept)  # so that thinning is rare

    def _below(self, share: float) -> Sample:
        if share == self.share:
            return self
        picks = [(part, np.flatnonzero(part[0] < share)) for part in self.parts]
        parts = [tuple(column[rows] for column in part) for part, rows in picks if len(rows)]
        return Sample(parts, self.most, self.seen, sum(len(part[0]) for part in parts), share)


def sample_rows(
    X: Any, y: Any, most: int, weight: Any = None, keep: Keep = lambda block, names: block
) -> tuple[Rows, Sample]:
    """The rows of whatever `trigrad.fit` takes, and at most about `most` of them."""
    as_given = Options(scale=False, sample_weight=weight)  # so that no origin is taken off
    while True:
        rows = as_rows(X, y, as_given)
        try:
            return rows, _one_pass(rows, most, keep)
        except ColumnsChanged:
            continue


def _one_pass(rows: Rows, most: int, keep: Keep) -> Sample:
    names = rows.features
    return rows.total(lambda block: Sample.of(keep(block.on_host(), names), most))
