"""Text with a separator as a part. Arrow splits regular rows, and the csv module the rest."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trigrad.errors import InputError
from trigrad.reading.cells import from_mask, from_texts, simplified, to_mask
from trigrad.reading.files import File
from trigrad.reading.layout import (
    HEAD_ROWS,
    Layout,
    Row,
    filled,
    find_layout,
    footer_length,
    skipped_notices,
)
from trigrad.reading.names import column_names
from trigrad.reading.options import ReadOptions
from trigrad.reading.parts import Chunk, Loader, Numbers, Part
from trigrad.reading.separators import find_separator, first_rows, records, squeezed
from trigrad.reading.stretches import Stretches, count
from trigrad.text import counted

_STRETCH_BYTES = 2**22
_FOOTER_BYTES = 2**14


class DelimitedPart(Part):
    def __init__(self, file: File, options: ReadOptions) -> None:
        self.name, self.names, self.rows = file.name, [], 0
        self._stretches = Stretches(file, options.encoding)
        most = HEAD_ROWS + (options.header_row or 0)
        head = self._head(most)
        self._separator = options.separator or find_separator(head)
        rows = first_rows(head, self._separator, most)
        layout = find_layout(self.name, rows, options.header_row)
        if layout is None:
            return
        body = [row for row in rows[layout.start :] if filled(row)]
        self.names, self.unnamed = column_names(self._header(layout, body), layout.width)
        self.has_header, self.is_european = layout.header is not None, self._separator == ";"
        self._start = layout.start
        self._is_plain = True  # until a chunk's numbers prove to need a closer look
        self._drops_empty_ends = self._separator != " " and _drops_empty_ends(body, len(self.names))
        self._size = file.size * (4 if file.compression else 1)
        self.rows = self._size * (count(head, "\n") + 1) // len(head)
        self.notices = skipped_notices(self.name, rows, layout, [])

    def _head(self, lines: int) -> bytes:
        head = b""
        with closing(self._stretches.read(2**16)) as stretches:
            for data in stretches:
                head += data
                if count(head, "\n") >= (lines if len(head) < 2**20 else lines - HEAD_ROWS + 5):
                    break
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head[:4096])) > 40:
            raise InputError(f"{self.name} is not text, Parquet or a workbook.")
        if re.match(rb'\s*(\{\s*"|\[\s*[\[{]|<[!?a-zA-Z][^,;\t]*>\s*<|%PDF)', head):
            raise InputError(f"{self.name} is JSON, markup or a document. Save the table as CSV.")
        return head

    @staticmethod
    def _header(layout: Layout, body: Sequence[Row]) -> list[str] | None:
        header, width = layout.header, layout.width
        # R writes no header cell above the rows' names.
        if header and len(header) == width - 1 and any(filled(row[width - 1 :]) for row in body):
            firsts = [row[0] for row in body]
            if len(set(firsts)) == len(firsts):
                return ["", *header]
        return header

    def loaders(self, names: Sequence[str], plain: Collection[str] = ()) -> Iterator[Loader]:
        line, skip = 1, self._start
        size = max(_STRETCH_BYTES, min(2**13 * len(self.names), 2**26))
        held = b""
        for data, following in pairwise(chain(self._stretches.read(size), [b""])):
            share, data = len(data) / self._size, held + data
            held = data if 0 < len(following) < _FOOTER_BYTES else b""
            if held:  # a footer must be seen whole
                continue
            if skip:
                *above, data = (data + b"\n" * (count(data, "\n") < skip)).split(b"\n", skip)
                line, skip = line + len(above), skip - len(above)
            data = data if following else self._without_footer(data)
            if data:
                lines = count(data, "\n") + (not data.endswith(b"\n"))
                yield partial(self._chunk, data, np.arange(line, line + lines), names, plain), share
                line += lines

    def _without_footer(self, data: bytes) -> bytes:
        lines = data.rstrip(b"\0\x1a").rsplit(b"\n", HEAD_ROWS)
        tail = lines[1:] if len(lines) > HEAD_ROWS else lines
        rows = [next(records(line, self._separator), (0, []))[1] for line in tail]
        length = footer_length(rows, len(self.names))
        if b"".join(tail[len(tail) - length :]).count(b'"') % 2:  # the end of a quoted cell
            return data
        notices = skipped_notices(self.name, [], Layout(None, 0, 0), rows[len(rows) - length :])
        self.notices = list(dict.fromkeys([*self.notices, *notices]))
        if length == len(tail) < len(lines):
            return self._without_footer(lines[0])
        return b"\n".join(lines[: len(lines) - length])

    def _chunk(
        self, data: bytes, numbers: Numbers, names: Sequence[str], plain: Collection[str]
    ) -> Chunk:
        if self._separator == " ":
            data = squeezed(data)
        table = None
        if b'"' not in data or f'{self._separator} "'.encode() not in data:
            if plain and self._is_plain:
                table = self._regular_table(data, names, plain)
                self._is_plain = table is not None
            table = self._regular_table(data, names) if table is None else table
        if table is None or len(table) != len(numbers):
            return self._irregular_chunk(data, int(numbers[0]), names)
        cells = dict(zip(names, map(simplified, table.columns), strict=True))
        chunk = Chunk(self.name, cells, numbers)
        may_have_blanks = all(column.null_count for column in cells.values())
        return self._with_blanks(chunk, data) if may_have_blanks else chunk

    def _regular_table(self, data: bytes, names: Sequence[str], plain: Collection[str] = ()) -> Any:
        """None unless every row has the right width, and the plain columns are numbers."""
        # Arrow has one list of marks for all columns, and in a category NA may be a value.
        marks = ["", "NA", "?"] if len(plain) == len(names) else [""]
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=self.names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types={n: pa.float64() if n in plain else pa.string() for n in names},
                    include_columns=names,
                    null_values=marks,
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _with_blanks(self, chunk: Chunk, data: bytes) -> Chunk:
        """Drop empty lines, and mark the rows that are nothing but separators."""
        lines = data.split(b"\n")
        blank, keep = np.zeros(len(chunk.numbers), bool), np.ones(len(chunk.numbers), bool)
        for index in np.flatnonzero(to_mask(next(iter(chunk.cells.values())).is_null())):
            blank[index] = not lines[index].strip(f'{self._separator}" \r'.encode())
            keep[index] = len(self.names) == 1 or bool(lines[index].strip(b"\r"))
        cells = {name: column.filter(from_mask(keep)) for name, column in chunk.cells.items()}
        return Chunk(self.name, cells, chunk.numbers[keep], blank[keep])

    def _irregular_chunk(self, data: bytes, first: int, names: Sequence[str]) -> Chunk:
        width, rows, numbers, read = len(self.names), [], [], 0
        lines = data.splitlines(keepends=True)
        for end, row in records(data, self._separator):
            number, start, read = first + read, read, end
            if end - start > 1:
                self._check_quotes(b"".join(lines[start:end]), number)
            if len(row) != width:
                if not filled(row) or row[0].startswith("#"):
                    continue
                self._check_width(row, number)
                row = (row + [""] * width)[:width]
            rows.append(row)
            numbers.append(number)
        places = {name: place for place, name in enumerate(self.names)}
        cells = {name: from_texts([row[places[name]] for row in rows]) for name in names}
        blank = np.array([not "".join(row).strip() for row in rows], bool)
        return Chunk(self.name, cells, np.array(numbers, np.int64), blank)

    def _check_quotes(self, record: bytes, number: int) -> None:
        """A quote that is never closed would swallow the rows below it."""
        try:
            list(records(record, self._separator, strict=True))
        except csv.Error:
            raise InputError(f"{self.name}, row {number}: a quote is not closed.") from None

    def _check_width(self, row: Row, number: int) -> None:
        width = len(self.names)
        if len(row) > width:
            fits = not filled(row[width:])
            advice = "Put quotes around a cell that holds the separator, or give --separator."
        else:
            fits = self._drops_empty_ends or self.unnamed.issuperset(self.names[len(row) :])
            advice = "The file may be cut short, or a cell left out."
        if not fits:
            raise InputError(
                f"{self.name}, row {number}: {counted(len(row), 'cell')} where the table has "
                f"{counted(width, 'column')}. {advice}"
            )


def _drops_empty_ends(rows: Sequence[Row], width: int) -> bool:
    """Whether the writer left off the separators of empty cells at the ends of rows."""
    short = sum(len(row) < width and not row[0].startswith("#") for row in rows[:-1])
    return short > 1 and all(row[-1].strip() for row in rows)
