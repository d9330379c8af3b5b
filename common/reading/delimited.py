"""Text with a separator as a part. Arrow splits regular rows, and the csv module the rest."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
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
from trigrad.reading.forms import Form, find_form
from trigrad.reading.layout import (
    FOOT_ROWS,
    HEAD_ROWS,
    Row,
    filled,
    footer_length,
    is_blank,
    skipped_notices,
)
from trigrad.reading.options import ReadOptions
from trigrad.reading.parts import Chunk, Loader, Numbers, Part, Plain
from trigrad.reading.separators import records, squeezed
from trigrad.reading.stretches import Stretches, count
from trigrad.text import counted

_STRETCH_BYTES = 2**22
_FOOTER_BYTES = 2**14


class DelimitedPart(Part):
    def __init__(self, file: File, options: ReadOptions, sibling: Part | None = None) -> None:
        """A file that begins as its sibling does, down to the header, has the same form."""
        super().__init__(file.name)
        self._stretches = Stretches(file, options.encoding)
        head = self._head(HEAD_ROWS + (options.header_row or 0))
        form: Form | None = getattr(sibling, "_form", None)
        if not (form and form.top and head.startswith(form.top)):
            form = find_form(self.name, head, options)
        if form is None:
            return
        self._form = form
        self._separator, self.names = form.separator, form.names
        self.unnamed, self.has_header = form.unnamed, bool(form.top)
        self.is_european, self.notices = self._separator == ";", list(form.notices)
        self._is_plain = True  # until a chunk's numbers prove to need a closer look
        self._size = file.size * (4 if file.compression else 1)
        self.rows = self._size * (count(head, "\n") + 1) // len(head)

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

    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        line, skip = 1, self._form.start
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
        # A spreadsheet may end a file with any number of rows of bare separators.
        last_text = len(data.rstrip(f"{self._separator} \r\n\x1a".encode()))
        data = data[: data.find(b"\n", last_text) % (len(data) + 1)] if last_text else b""
        lines = data.rsplit(b"\n", FOOT_ROWS)
        tail = lines[-FOOT_ROWS:]
        rows = [next(records(line, self._separator), (0, []))[1] for line in tail]
        end = len(tail) - footer_length(rows, len(self.names))
        if end == len(tail) or b"".join(tail[end:]).count(b'"') % 2:  # the end of a quoted cell
            return data
        self.notices.extend(skipped_notices(self.name, rows[end:], "below"))
        return b"\n".join(lines[:-FOOT_ROWS] + tail[:end])

    def _chunk(self, data: bytes, numbers: Numbers, names: Sequence[str], plain: Plain) -> Chunk:
        if self._separator == " ":
            data = squeezed(data)
        table = None
        if b'"' not in data or f'{self._separator} "'.encode() not in data:
            if plain and self._is_plain:
                table = self._regular_table(data, names, plain)
                self._is_plain = table is not None
            table = self._regular_table(data, names, {}) if table is None else table
        if table is None or len(table) != len(numbers):
            return self._irregular_chunk(data, int(numbers[0]), names)
        cells = dict(zip(names, map(simplified, table.columns), strict=True))
        chunk = Chunk(self.name, cells, numbers)
        may_have_blanks = all(column.null_count for column in cells.values())
        return self._with_blanks(chunk, data) if may_have_blanks else chunk

    def _regular_table(self, data: bytes, names: Sequence[str], plain: Plain) -> Any:
        """None unless every row has the right width, and the plain columns are numbers."""
        decimal = next(iter(plain.values()), ".")
        doubles = {name: pa.float64() for name, mark in plain.items() if mark == decimal}
        # Arrow has one list of marks for all columns, and in a category NA may be a value.
        marks = ["", "NA", "?"] if len(doubles) == len(names) else [""]
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=self.names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, pa.string()) | doubles,
                    decimal_point=decimal,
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
                if is_blank(row) or row[0].startswith("#"):
                    continue
                self._check_width(row, number)
                row = (row + [""] * width)[:width]
            rows.append(row)
            numbers.append(number)
        places = {name: place for place, name in enumerate(self.names)}
        cells = {name: from_texts([row[places[name]] for row in rows]) for name in names}
        blank = np.array(list(map(is_blank, rows)), bool)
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
            fits = self._form.drops_empty_ends or self.unnamed.issuperset(self.names[len(row) :])
            advice = "The file may be cut short, or a cell left out."
        if not fits:
            raise InputError(
                f"{self.name}, row {number}: {counted(len(row), 'cell')} where the table has "
                f"{counted(width, 'column')}. {advice}"
            )
