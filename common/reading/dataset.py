"""`trigrad.read`: from files to the rows of a fit."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from trigrad.chunks import NARROW
from trigrad.errors import InputError, notify
from trigrad.interface import Block, Floats, Part
from trigrad.reading.arrays import ArrayRows
from trigrad.reading.choosing import Chooser
from trigrad.reading.columns import Category, Encoding, Number, design
from trigrad.reading.converting import Misfit, Tally, Usable, usable_rows
from trigrad.reading.names import Wanted
from trigrad.reading.options import ReadOptions
from trigrad.reading.parts import Chunk
from trigrad.reading.rows import ColumnsChanged, Rows
from trigrad.reading.source import Result, Source, open_source
from trigrad.text import Printable, counted, listing, plain

SMALL_BYTES = 2**24  # read at once, so that a fault shows at once
HELD_BYTES = 2**28


def read(
    source: Any, target: str | int | None = None, features: Wanted | None = None, **options: Any
) -> Dataset:
    """Read a table for `trigrad.fit`.

    `source` is a CSV, text, xlsx or Parquet file, a folder or glob of such parts, a list of
    them, "-" for standard input, an open file or a data frame. A column is a name or, where no
    column has that name, a number that counts from 1. The target defaults to the last column,
    and the features to all others that are of use.

    These are worked out from the file unless they are given: `separator`, `decimal` ("." or
    ","), `dates` ("dmy", "mdy" or "ymd"), `encoding`, `header_row` (0 for none) and `sheet`.
    `missing` lists more marks for no value, and `categorical` columns to read as categories.
    """
    return Dataset(open_source(source, ReadOptions(**options)), target, features)


class Dataset(Printable):
    """A table's usable rows. Those of a large one stay on disk until they are asked for.

    Until it has been read through, a large table's `encoding` rests on its first rows, and a
    category that comes later will add to it.
    """

    def __init__(self, source: Source, target: str | int | None, features: Wanted | None) -> None:
        self.source = source
        self._chooser = Chooser(source, target, features)
        self.encoding: Encoding = self._chooser.choose()
        self.tally: Tally | None = None  # of the first complete pass
        self.held_bytes = HELD_BYTES  # a table larger than this is read anew on each pass
        self._held: Block | None = None
        if self._size() <= SMALL_BYTES:
            self._whole()

    @property
    def paths(self) -> list[Path]:
        """The files read, which no output may overwrite."""
        return self.source.paths

    @property
    def target(self) -> str:
        return self.encoding.target.name

    @property
    def features(self) -> list[str]:
        """Their names. For a large table with categories, finding them all takes a pass."""
        self._find_all_categories()
        return self.encoding.features

    @property
    def X(self) -> Floats:
        return np.asarray(self._whole().X)

    @property
    def y(self) -> Floats:
        return np.asarray(self._whole().y)

    def __str__(self) -> str:
        rows = f"about {counted(self.source.rows, 'row')}"
        rows = counted(self.tally.used, "row") if self.tally else rows
        return plain(f"{self.source.name}: {rows}, {self.target} on {listing(self.features)}")

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def rows(self) -> Rows:
        if self._held is None and self._size() > self.held_bytes:
            return _StreamedRows(self)
        X, y, _, numbers = self._whole()
        return ArrayRows(X, y, features=self.features, target=self.target, numbers=numbers)

    def pieces(self) -> list[Piece]:
        """The rows as pieces for other processes to read. Give their tallies to `conclude`."""
        self._find_all_categories()
        return [Piece(share, self.encoding) for share in self.source.shares()]

    def reconsider(self, misfit: Misfit) -> None:
        """Raise ColumnsChanged if a survey of all rows may make the cell fit, else the error."""
        if not self._chooser.survey.reconsider(misfit.column, self.encoding.every):
            raise InputError(str(misfit)) from None
        self.encoding = self._chooser.choose()
        raise ColumnsChanged from None

    def conclude(self, tally: Tally) -> None:
        """End a pass: give the notices, or raise ColumnsChanged if a category had no rows."""
        if self.tally is not None:
            return
        if not tally.used:
            raise InputError(
                f"No row of {self.source.name} has every value. They lack one in {tally.where()}. "
                "Choose other columns with --features."
            )
        if self._drop_unused_levels(tally):
            raise ColumnsChanged
        self.tally = tally
        self.source.give_notices()
        for notice in self._chooser.notices:
            notify(notice)
        if tally.dropped:
            notify(
                f"Dropped {tally.dropped:,} of {counted(tally.used + tally.dropped, 'row')} "
                f"for lack of a value in {tally.where()}."
            )

    def _find_all_categories(self) -> None:
        texts = [column.name for column in self.encoding.every if isinstance(column, Category)]
        if self.tally is None and self._chooser.survey.deepen(texts):
            self.encoding = self._chooser.choose()

    def _drop_unused_levels(self, tally: Tally) -> bool:
        unused = [
            (column.name, level)
            for column in self.encoding.columns
            if isinstance(column, Category)
            for place, level in enumerate(column.levels)
            if (column.name, place) not in tally.levels
        ]
        for name, level in unused:
            self._chooser.unused.setdefault(name, set()).add(level)
        if unused:
            self.encoding = self._chooser.choose()
        return bool(unused)

    def _size(self) -> int:
        return 8 * self.source.rows * (len(self.encoding.features) + 1)

    def each_chunk(self, then: Callable[[Usable], Result]) -> Iterator[Result]:
        """One pass. `then` runs on the threads that read."""
        piece = Piece(self.source, self.encoding)
        try:
            yield from piece.each_chunk(then)
        except Misfit as misfit:
            self.reconsider(misfit)
        self.conclude(piece.tally)

    def _whole(self) -> Block:
        while self._held is None:
            with suppress(ColumnsChanged):
                self._held = _gathered(list(self.each_chunk(lambda usable: usable)), self.encoding)
        return self._held


class _StreamedRows(Rows):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._encoding = dataset, dataset.encoding
        self.features, self.target = dataset.encoding.features, dataset.target

    def total(self, task: Callable[[Block], Part]) -> Part:
        def results(usable: Usable) -> Iterable[Part]:
            # A wide block's result is large and keeps BLAS busy, so those are made one at a time.
            lazily = map(task, usable.blocks(self._encoding))
            return list(lazily) if len(self._encoding.features) <= NARROW else lazily

        total: Part = reduce(operator.add, chain.from_iterable(self._dataset.each_chunk(results)))
        return total


@dataclass
class Piece:
    """Some of a dataset's rows. Calling it reads them; `tally` then tells what it met."""

    source: Source
    encoding: Encoding
    tally: Tally = field(default_factory=Tally)

    def __call__(self) -> Iterator[Block]:
        return chain.from_iterable(self.each_chunk(lambda usable: usable.blocks(self.encoding)))

    def each_chunk(self, then: Callable[[Usable], Result]) -> Iterator[Result]:
        self.tally = Tally()
        names = [column.name for column in self.encoding.every]
        numbers = [column for column in self.encoding.every if isinstance(column, Number)]
        plain = {each.name: each.marks[0] for each in numbers if each.marks and not each.unit}

        def work(chunk: Chunk) -> tuple[Tally, Result]:
            usable = usable_rows(self.source, self.encoding, chunk)
            return usable.tally, then(usable)

        for tally, result in self.source.map(work, names, "Reading", plain):
            self.tally += tally
            yield result


def _gathered(chunks: list[Usable], encoding: Encoding) -> Block:
    numbers = np.concatenate([chunk.numbers for chunk in chunks])
    X, y = np.empty((len(numbers), len(encoding.features)), order="F"), np.empty(len(numbers))
    end = len(y)
    while chunks:  # each is let go as soon as it is copied
        *features, target = chunks.pop().columns
        rows = slice(end - len(target), end)
        design(encoding.columns, features, X[rows])
        y[rows], end = target, rows.start
    return Block(X, y, None, numbers)
