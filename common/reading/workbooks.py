"""A sheet of a workbook as a part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from trigrad.errors import InputError
from trigrad.reading.cells import Cells, from_floats, from_texts
from trigrad.reading.files import File
from trigrad.reading.layout import (
    FOOT_ROWS,
    HEAD_ROWS,
    filled,
    find_layout,
    footer_length,
    is_value,
    skipped_notices,
)
from trigrad.reading.names import column_names, find_name
from trigrad.reading.options import MAX_SHEET_CELLS, ReadOptions
from trigrad.reading.parts import Chunk, Loader, Part, Plain
from trigrad.text import listing

Grid = list[list[Any]]


class SheetPart(Part):
    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file.name)
        with file.reading():
            grid, self.notices = _chosen_sheet(file, options.sheet)
        head = _as_text(grid[: HEAD_ROWS + (options.header_row or 0)])
        layout = find_layout(file.name, head, options.header_row)
        if layout is None:
            return
        self.names, self.unnamed = column_names(layout.header, layout.width)
        self.has_header = layout.header is not None
        while len(grid) > layout.start and not any(cell != "" for cell in grid[-1]):
            grid.pop()
        tail = _as_text(grid[layout.start :][-FOOT_ROWS:])
        footer = tail[len(tail) - footer_length(tail, layout.width) :]
        self.notices += layout.notices + skipped_notices(self.name, footer, "below")
        body = grid[layout.start : len(grid) - len(footer)]
        self.rows = len(body)
        self._numbers = np.arange(self.rows) + layout.start + 1
        self._blank = np.array([row.count("") == len(row) for row in body], bool)
        self._cells = dict(zip(self.names, map(_cells, zip(*body, strict=True)), strict=False))

    def loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        if self.rows:
            cells = {name: self._cells[name] for name in names}
            yield partial(Chunk, self.name, cells, self._numbers, self._blank), 1.0


def _chosen_sheet(file: File, wanted: str | int | None) -> tuple[Grid, list[str]]:
    """The rows of the sheet asked for, or of the first that holds a table; and what to tell."""
    merged = file.path.suffix.lower() != ".ods"  # the reader cannot tell them there
    try:
        with file.open() as stream, CalamineWorkbook.from_filelike(stream) as book:
            titles = _titles(file, book, wanted)
            sheets = [book.get_sheet_by_name(each, load_merged_cells=merged) for each in titles]
    except CalamineError as error:
        raise InputError(
            f"{file.name} is damaged, or is no workbook ({error}). Unpack it if it is an archive."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.start is not None]
    if any(sheet.height * sheet.width > MAX_SHEET_CELLS for sheet in sheets):
        raise InputError(
            f"A sheet of {file.name} spans more than {MAX_SHEET_CELLS:,} cells, the limit. "
            "Clear any cell far from the table, or save it as CSV."
        )
    if not sheets:
        return [], []
    sheet = next(filter(_holds_a_table, sheets), sheets[0])
    others = listing(repr(other.name) for other in sheets if other is not sheet)
    notice = f"{file.name}: read the sheet {sheet.name!r}, not {others}. --sheet chooses."
    return _grid(sheet), [notice] if others else []


def _grid(sheet: CalamineSheet) -> Grid:
    """The rows from the sheet's first, and the columns from the first that is used."""
    grid: Grid = sheet.to_python()
    top, left = sheet.start or (0, 0)
    grid[:0] = [[""] * len(grid[0]) for _ in range(top)]
    # A cell merged down several rows stands for each of them.
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and 0 <= column - left < len(grid[0]):
            for row in grid[first + 1 : last + 1]:
                row[column - left] = grid[first][column - left]
    return grid


def _titles(file: File, book: CalamineWorkbook, wanted: str | int | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    return [find_name(wanted, [sheet.name for sheet in sheets], "sheet", file.name)]


def _holds_a_table(sheet: CalamineSheet) -> bool:
    rows = _as_text(sheet.to_python(nrows=HEAD_ROWS))
    return sum(len(filled(row)) > 1 and any(map(is_value, row)) for row in rows) > 2


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell / timedelta(days=1)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _as_text(grid: Grid) -> list[list[str]]:
    return [list(map(_text, row)) for row in grid]


def _cells(column: Sequence[Any]) -> Cells:
    if all(type(cell) in (float, int) or cell == "" for cell in column):
        return from_floats(np.array([np.nan if cell == "" else cell for cell in column], float))
    return from_texts(list(map(_text, column)))
