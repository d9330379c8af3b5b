"""From chunks of cells to blocks of numbers, with a count of what was left behind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from trigrad.errors import InputError
from trigrad.interface import Block, Floats
from trigrad.reading.cells import Mask, as_text
from trigrad.reading.columns import Category, Column, Encoding, design
from trigrad.reading.layout import HEAD_ROWS, is_value
from trigrad.reading.names import quoted
from trigrad.reading.parts import Chunk, Numbers
from trigrad.reading.source import Source
from trigrad.text import listing

_CELLS_PER_BLOCK = 2**18


class Misfit(InputError):
    """A cell that its column cannot read. If the column was a guess, a better one may."""

    def __init__(self, message: str, column: Column) -> None:
        super().__init__(message, column)
        self.column = column

    def __str__(self) -> str:
        return str(self.args[0])


def misfit(chunk: Chunk, column: Column, wrong: Mask) -> Misfit:
    """The error for the first of the wrong cells."""
    index = int(np.argmax(wrong))
    text = as_text(chunk.cells[column.name][index : index + 1])[0].as_py().strip()
    place = f"{chunk.place(index)}, column {column.name!r}"
    message = f"{place}: {quoted(text)} {column.complaint(text)}"
    if column.name.isdigit() and not index and chunk.numbers[0] < HEAD_ROWS and not is_value(text):
        message += f" If this row is the header, say so with --header-row {chunk.numbers[0]}."
    return Misfit(message, column)


@dataclass
class Tally:
    """What a pass met. The tallies of several chunks or pieces add up."""

    used: int = 0
    dropped: int = 0
    lacking: Counter[str] = field(default_factory=Counter)  # empty cells, by column
    levels: set[tuple[str, int]] = field(default_factory=set)  # the categories in rows used

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.used + other.used,
            self.dropped + other.dropped,
            self.lacking + other.lacking,
            self.levels | other.levels,
        )

    def where(self) -> str:
        return listing((f"{name} ({rows:,})" for name, rows in self.lacking.most_common()), 20)


@dataclass
class Values:
    """A chunk's columns as numbers."""

    columns: list[Floats]
    lacks: Mask  # the rows that lack a value
    unseen: dict[Column, Mask]  # the rows that hold a category which their column does not know
    tally: Tally


def parse_chunk(source: Source, columns: Sequence[Column], chunk: Chunk) -> Values:
    result = Values([], np.zeros(len(chunk.numbers), bool), {}, Tally())
    counts = True if chunk.blank is None else ~chunk.blank
    for column in columns:
        values, wrong = column.parse(source.cells(chunk, column.name))
        result.columns.append(values)
        lacks = np.isnan(values)
        if wrong is not None and wrong.any():
            if not isinstance(column, Category):
                raise misfit(chunk, column, wrong)
            result.unseen[column] = wrong
            lacks &= ~wrong
        if lacks.any():
            result.lacks |= lacks
            result.tally.lacking += {column.name: int(np.count_nonzero(lacks & counts))}
    result.tally.dropped = int(np.count_nonzero(result.lacks & counts))
    return result


@dataclass
class Usable:
    """The rows of a chunk that have every value. The target is the last of the columns."""

    columns: list[Floats]
    numbers: Numbers
    tally: Tally

    def blocks(self, encoding: Encoding) -> Iterator[Block]:
        """Indicators make rows wide, so a chunk may become several blocks."""
        width = len(encoding.features)
        for rows in slices(len(self.numbers), width):
            *features, y = (values[rows] for values in self.columns)
            # Arrow's allocator keeps its memory, where the system's would fault each block in anew.
            room = np.frombuffer(pa.allocate_buffer(8 * len(y) * width))
            X = design(encoding.columns, features, room.reshape((len(y), width), order="F"))
            yield Block(X, y, None, self.numbers[rows])


def slices(rows: int, width: int) -> Iterator[slice]:
    step = max(_CELLS_PER_BLOCK // width, 4 * 1024)
    return (slice(start, start + step) for start in range(0, rows, step))


def usable_rows(source: Source, encoding: Encoding, chunk: Chunk) -> Usable:
    columns = encoding.every
    values = parse_chunk(source, columns, chunk)
    for column, unseen in values.unseen.items():
        if (unseen & ~values.lacks).any():
            raise misfit(chunk, column, unseen & ~values.lacks)
    keep = ~values.lacks if values.lacks.any() else slice(None)
    usable = Usable([each[keep] for each in values.columns], chunk.numbers[keep], values.tally)
    usable.tally.used = len(usable.numbers)
    for column, places in zip(columns, usable.columns, strict=True):
        if isinstance(column, Category):
            present = np.flatnonzero(np.bincount(places.astype(np.intp)))
            usable.tally.levels.update((column.name, place) for place in present.tolist())
    return usable
