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


@dataclass
class Sample:
    """All the rows seen, or a fair draw from them: those whose lots fell below `share`."""

    parts: list[tuple[Floats, Block]]  # each row's lot, and the rows
    most: int
    seen: int
    share: float = 1.0

    @classmethod
    def of(cls, block: Block, most: int) -> Sample:
        # Seeded by the rows, so that a picture is the same each time and blocks draw unlike lots.
        seed = zlib.crc32(block.X[:64].tobytes() + block.y[:64].tobytes())
        lots = np.random.default_rng(seed).random(len(block.y))
        return cls([(lots, block._replace(numbers=None))], most, len(lots))._thinned()

    def __len__(self) -> int:
        return sum(len(lots) for lots, _ in self.parts)

    def __add__(self, other: Sample) -> Sample:
        share = min(self.share, other.share)
        parts = self._below(share) + other._below(share)
        return Sample(parts, self.most, self.seen + other.seen, share)._thinned()

    def __str__(self) -> str:
        rows = counted(self.seen, "row")
        return rows if len(self) == self.seen else f"{len(self):,} of {rows}"

    def block(self) -> Block:
        blocks = [block for _, block in self.parts]
        X, y = (np.concatenate([block[i] for block in blocks], dtype=np.float64) for i in (0, 1))
        weights = [np.ones(len(b.y)) if b.weight is None else b.weight for b in blocks]
        return Block(X, y, np.concatenate(weights, dtype=np.float64))

    def _thinned(self) -> Sample:
        if len(self) <= self.most:
            return self
        share = self.share * 0.8 * self.most / len(self)  # with room, so that thinning is rare
        return Sample(self._below(share), self.most, self.seen, share)

    def _below(self, share: float) -> list[tuple[Floats, Block]]:
        if share == self.share:
            return self.parts
        picks = [(lots, block, np.flatnonzero(lots < share)) for lots, block in self.parts]
        return [(lots[rows], block.take(rows)) for lots, block, rows in picks]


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
