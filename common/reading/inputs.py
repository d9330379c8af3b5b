"""Telling what kind of data the caller passed, and making rows of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from trigrad.chunks import spans
from trigrad.errors import InputError
from trigrad.interface import Block
from trigrad.options import Options
from trigrad.reading.arrays import ArrayRows, as_block, as_matrix, column_names
from trigrad.reading.rows import BlockRows, HeldRows, Rows
from trigrad.text import counted, listing

_MAPPED_BLOCK_ELEMENTS = 4_000_000


def as_rows(X: Any, y: Any, options: Options) -> Rows:
    weight = options.sample_weight
    if type(X) is not np.ndarray and hasattr(X, "__dask_graph__"):
        from trigrad.reading.cluster import DaskRows

        return DaskRows(X, y, weight)
    if y is None:
        return _weighted(_rows_with_targets(X), weight)
    if isinstance(X, np.memmap) and X.size > _MAPPED_BLOCK_ELEMENTS:
        return _memory_mapped(X, y, weight)
    exact = options.intercept and options.scale and options.init is None
    return ArrayRows(X, y, weight, exact=exact)


def _rows_with_targets(source: Any) -> Rows:
    if isinstance(source, Rows):
        return source
    if hasattr(source, "encoding") and hasattr(source, "rows"):
        rows: Rows = source.rows()
        return rows
    if isinstance(source, Iterator):
        raise InputError(
            "An iterator can be read only once, and a fit may need more passes. "
            "Pass the function that makes it."
        )
    is_table = hasattr(source, "shape") or isinstance(source, str | dict)
    if callable(source) or (isinstance(source, Iterable) and not is_table):
        return _CallersBlocks(source)
    raise InputError(
        "y is missing. Pass X and y, what trigrad.read returns, or a source of (X, y) blocks."
    )


def _weighted(rows: Rows, weight: Any) -> Rows:
    if weight is None:
        return rows
    if rows.whole is None:
        raise InputError("Rows that come in blocks bring their weights along: (X, y, weight).")
    X, y, _, numbers = rows.whole
    weighted = HeldRows(as_block(X, y, weight, numbers), rows.features)
    weighted.target = rows.target
    return weighted


def _memory_mapped(X: Any, y: Any, weight: Any) -> Rows:
    """Blocks, so that no backend and no conversion copies the whole file into memory."""
    _, y, weight, _ = as_block(X, y, weight)
    whole, size = Block(X, y, weight), max(1, _MAPPED_BLOCK_ELEMENTS * len(X) // X.size)

    def blocks() -> Iterator[Block]:
        for span in spans(0, len(X), size):
            block = whole.take(span)
            yield block._replace(X=as_matrix(block.X))

    return BlockRows(blocks)


class _CallersBlocks(BlockRows):
    """(X, y) or (X, y, weight) from a list, or from a function that yields them."""

    def __init__(self, source: Any) -> None:
        super().__init__(self._checked)
        self._source, self._width = source, 0

    def _checked(self) -> Iterator[Block]:
        first_row = 0
        for number, parts in enumerate(
            self._source() if callable(self._source) else self._source, 1
        ):
            if (
                not isinstance(parts, tuple | list)
                or not 2 <= len(parts) <= 4
                or not hasattr(parts[0], "__len__")
            ):
                raise InputError("y is missing, and X is not a source of (X, y) or (X, y, weight).")
            try:
                if len(parts[0]) or len(parts[1]):
                    X = self._matrix(parts[0])
                    numbers = range(first_row, first_row + len(X))
                    yield as_block(X, parts[1], parts[2] if len(parts) > 2 else None, numbers)
                    first_row = numbers.stop
            except InputError as error:
                raise InputError(f"Block {number}: {error}") from error

    def _matrix(self, X: Any) -> Any:
        names = column_names(X)
        if not self._width:
            self.features = names
        if names and self.features and names != self.features:
            if differing := sorted({*names} ^ {*self.features}):
                raise InputError(f"It differs from the first in the columns {listing(differing)}.")
            X = {name: X[name] for name in self.features}
        matrix = as_matrix(X)
        self._width = self._width or matrix.shape[1]
        if matrix.shape[1] != self._width:
            raise InputError(
                f"It has {counted(matrix.shape[1], 'column')} but the first has {self._width:,}."
            )
        return matrix
