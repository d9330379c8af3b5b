"""Rows: a source of weighted blocks that can be read again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Block, Floats, Part

NO_ROWS = "There are no rows to fit."


class ColumnsChanged(Exception):
    """Raised by a source that has met a new category in mid-pass: ask it for its rows again."""


class Parts(tuple[Any, ...]):
    """Several results of one pass, which merge one by one."""

    def __add__(self, other: Any) -> Parts:
        return Parts(map(operator.add, self, other))


class Rows:
    """What the fitter needs of any data. A new kind of source implements `total`."""

    features: Sequence[str] | None = None  # None for columns without names
    target: str | None = None
    can_sample = False
    whole: Block | None = None  # all the rows, where they are held in memory
    origin: Floats | None = None  # what was taken off each column before it became floats

    def total(self, task: Callable[[Block], Part]) -> Part:
        """One pass: the sum of the task's results over the blocks, none of which is empty."""
        raise NotImplementedError

    def mapped(self, change: Callable[[Block], Block]) -> Rows:
        """These rows with each block changed: at once if they are held, else on each pass."""
        if self.whole is None:
            return _MappedRows(self, change)
        return HeldRows(change(self.whole), self.features)

    def sample(self, stride: int) -> Rows:
        """Every `stride`-th row, held where the rows are. Only for rows that `can_sample`."""
        raise NotImplementedError

    def feature_names(self, width: int) -> tuple[str, ...]:
        if self.features is not None:
            return tuple(self.features)
        return ("x",) if width == 1 else tuple([f"x{index}" for index in range(width)])


class HeldRows(Rows):
    """One block, in memory or on a device."""

    whole: Block
    can_sample = True

    def __init__(self, block: Block, features: Sequence[str] | None = None) -> None:
        self.whole, self.features = block, features

    def total(self, task: Callable[[Block], Part]) -> Part:
        return task(self.whole)

    def sample(self, stride: int) -> Rows:
        return HeldRows(thinned(self.whole, stride))


class BlockRows(Rows):
    """Blocks from a function that gives them anew for each pass."""

    def __init__(
        self,
        blocks: Callable[[], Iterable[Block]],
        features: Sequence[str] | None = None,
        target: str | None = None,
    ) -> None:
        self._blocks, self.features, self.target = blocks, features, target
        self._count: int | None = None

    def total(self, task: Callable[[Block], Part]) -> Part:
        total: Part = reduce(operator.add, map(task, self._numbered()))
        return total

    def _numbered(self) -> Iterator[Block]:
        count = 0
        for block in self._blocks():
            rows = len(block.y)
            if rows:
                yield with_numbers(block, count)
            count += rows
        if self._count not in (None, count):
            raise InputError(
                f"The source gave {self._count:,} rows on one pass and {count:,} on the next. "
                "It must give the same rows each time it is read."
            )
        if not count:
            raise InputError(NO_ROWS)
        self._count = count


class _MappedRows(Rows):
    def __init__(self, source: Rows, change: Callable[[Block], Block]) -> None:
        self._source, self._change, self.features = source, change, source.features

    def total(self, task: Callable[[Block], Part]) -> Part:
        change = self._change  # the task may travel to a worker; the source must not
        return self._source.total(lambda block: task(change(block)))


def thinned(block: Block, stride: int) -> Block:
    """A compact copy of every `stride`-th row."""
    picked = block.take(slice(None, None, stride)).on_host()
    return Block(*(part if part is None else part.copy() for part in picked[:3]))


def with_numbers(block: Block, first: int) -> Block:
    """Number the rows by their position, unless the source has numbers of its own."""
    if block.numbers is not None:
        return block
    return block._replace(numbers=range(first, first + len(block.y)))


def row_name(block: Block, index: int) -> str:
    if isinstance(block.numbers, np.ndarray):
        return f"row {block.numbers[index]}"
    return f"row {index if block.numbers is None else block.numbers[index]} (counting from 0)"
