"""A part is one file or table, read in chunks of rows. This holds the ones that have types."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trigrad.errors import InputError
from trigrad.reading.cells import Cells, Mask, scalar, simplified
from trigrad.reading.files import File
from trigrad.reading.names import column_names
from trigrad.reading.options import MAX_COLUMNS

Numbers = NDArray[np.int64]
# Columns that may come as doubles, where that is quicker than text, and their decimal marks.
Plain = Mapping[str, str]

_CELLS_PER_CHUNK = 2**20


@dataclass(frozen=True)
class Chunk:
    """Some rows of some columns."""

    part: str
    cells: dict[str, Cells]
    numbers: Numbers  # each row's number in the part, as an editor shows it
    blank: Mask | None = None  # rows with nothing in any column, read or not

    def place(self, index: int) -> str:
        return f"{self.part}, row {self.numbers[index]}"


# A chunk's remaining work, left for a thread to do, and its share of the part.
Loader = tuple[Callable[[], Chunk], float]


class Part(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.names: list[str] = []  # none if the part is empty
        self.unnamed: frozenset[str] = frozenset()
        self.has_header = True
        self.is_european = False  # whether 1.234 may well be a whole number
        self.rows = 0  # an estimate
        self.notices: list[str] = []

    @abstractmethod
    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]: ...

    def shares(self) -> Sequence[Part]:
        """Parts of this part that can be read apart from each other."""
        return [self]


class PartitionPart(Part):
    """A part in folders such as year=2024, which Spark and pandas write in place of a column."""

    def __init__(self, part: Part, keys: dict[str, str]) -> None:
        super().__init__(part.name)
        self._part, self._keys = part, {k: v for k, v in keys.items() if k not in part.names}
        self.rows, self.names = part.rows, [*self._keys, *part.names]
        self.unnamed, self.is_european, self.notices = part.unnamed, part.is_european, part.notices

    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        stored = [name for name in names if name not in self._keys] or self._part.names[:1]
        for load, share in self._part.loaders(stored, plain):
            yield partial(self._with_keys, load), share

    def _with_keys(self, load: Callable[[], Chunk]) -> Chunk:
        chunk = load()
        keys = {
            key: pa.repeat(scalar(text), len(chunk.numbers)) for key, text in self._keys.items()
        }
        return replace(chunk, cells=chunk.cells | keys)

    def shares(self) -> Sequence[Part]:
        return [PartitionPart(share, self._keys) for share in self._part.shares()]


def _rows_per_chunk(width: int) -> int:
    return max(_CELLS_PER_CHUNK // max(width, 8), 1024)


def _read_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """The next batch is decoded while the caller works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


class TypedPart(Part):
    def _name_columns(self, header: Sequence[str]) -> None:
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{self.name} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}."
            )
        self.names, self.unnamed = column_names(header, len(header))
        self._places = {name: place for place, name in enumerate(self.names)}

    def _chunk(self, names: Sequence[str], columns: Sequence[Cells], start: int) -> Chunk:
        cells = dict(zip(names, map(simplified, columns), strict=True))
        return Chunk(self.name, cells, np.arange(start, start + len(columns[0])) + 1)


class FramePart(TypedPart):
    """A pandas, Polars or Arrow table, or a dict of columns."""

    def __init__(self, frame: Any) -> None:
        super().__init__("the data frame")
        self._frame = frame
        self._keys = list(getattr(frame, "column_names", None) or getattr(frame, "columns", frame))
        self._name_columns([str(key) for key in self._keys])
        if len(set(self._keys)) < len(self._keys):
            raise InputError("The data frame has two columns of the same name.")
        self.rows = len(frame[self._keys[0]]) if self._keys else 0

    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        columns = [self._column(name) for name in names]
        step = _rows_per_chunk(len(names))
        for start in range(0, self.rows, step):
            pieces = [column[start : start + step] for column in columns]
            yield partial(self._chunk, names, pieces, start), len(pieces[0]) / self.rows

    def _column(self, name: str) -> Cells:
        column = self._frame[self._keys[self._places[name]]]
        if len(column) != self.rows:
            raise InputError(f"Column {name!r} has {len(column):,} rows, not {self.rows:,}.")
        if isinstance(column, pa.ChunkedArray):
            return column
        if hasattr(column, "to_arrow"):
            return column.to_arrow()
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException:  # words and numbers in one column
            return pa.array(["" if cell is None else str(cell) for cell in column])


class ParquetPart(TypedPart):
    def __init__(self, file: File, groups: range | None = None, start: int = 0) -> None:
        super().__init__(file.name)
        self.file, self._start = file, start
        with file.reading(), self._open() as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
            self._groups = range(metadata.num_row_groups) if groups is None else groups
            self._sizes = [metadata.row_group(group).num_rows for group in self._groups]
        # pandas stores an index that has no name as a column.
        self._fields = [name for name in schema.names if not name.startswith("__index_level_")]
        if len(set(self._fields)) < len(self._fields):
            raise InputError(f"{self.name} has two columns of the same name.")
        self._name_columns(self._fields)
        self.rows = sum(self._sizes)

    def _open(self) -> Any:
        from pyarrow.parquet import ParquetFile

        # With a buffer and no reading ahead, memory does not grow with the size of a row group.
        return ParquetFile(
            self.file.path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        )

    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        fields = [self._fields[self._places[name]] for name in names]
        start = self._start
        with self.file.reading(), self._open() as parquet:
            batches = parquet.iter_batches(_rows_per_chunk(len(names)), self._groups, fields)
            for batch in _read_ahead(batches):
                columns = [batch[field] for field in fields]
                yield partial(self._chunk, names, columns, start), len(batch) / self.rows
                start += len(batch)

    def shares(self) -> Sequence[Part]:
        shares, first, start = [], 0, self._start
        for last in range(1, len(self._sizes) + 1):
            rows = sum(self._sizes[first:last])
            if rows * len(self.names) >= 16 * _CELLS_PER_CHUNK or last == len(self._sizes):
                shares.append(ParquetPart(self.file, self._groups[first:last], start))
                first, start = last, start + rows
        return shares
