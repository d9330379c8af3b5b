"""The form of a text file, from its first lines: separator, columns, and where the data starts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from trigrad.errors import InputError
from trigrad.reading.layout import HEAD_ROWS, Layout, Row, find_layout, is_blank
from trigrad.reading.names import column_names
from trigrad.reading.options import ReadOptions
from trigrad.reading.separators import find_separator, first_rows
from trigrad.text import counted


@dataclass(frozen=True)
class Form:
    separator: str
    names: list[str]
    unnamed: frozenset[str]
    start: int  # how many lines stand above the data
    top: bytes  # those lines, if a header is among them
    drops_empty_ends: bool  # whether rows leave off the separators of their last, empty cells
    notices: list[str]


def find_form(name: str, head: bytes, options: ReadOptions) -> Form | None:
    separator = options.separator or find_separator(head)
    rows = first_rows(head, separator, HEAD_ROWS + (options.header_row or 0))
    layout = find_layout(name, rows, options.header_row)
    if layout is None:
        return None
    body = [row for row in rows[layout.start :] if not is_blank(row)]
    top = b"".join(head.splitlines(keepends=True)[: layout.start]) if layout.header else b""
    header = _full_header(name, layout, body, like_r=separator in " \t" or b'"' in top)
    names, unnamed = column_names(header, layout.width)
    short = sum(len(row) < len(names) and not row[0].startswith("#") for row in body[:-1])
    drops = separator != " " and short > 1 and all(row[-1].strip() for row in body)
    return Form(separator, names, unnamed, layout.start, top, drops, layout.notices)


def _full_header(name: str, layout: Layout, body: Sequence[Row], like_r: bool) -> Row | None:
    """R writes no cell above the rows' names. Otherwise, too few names could be for any columns."""
    header, width = layout.header, layout.width
    if not header or all(is_blank(row[len(header) : width]) for row in body):
        return header
    if like_r and len(header) == width - 1 and len({row[0] for row in body}) == len(body):
        return ["", *header]
    raise InputError(
        f"{name}: the header has {counted(len(header), 'name')} but the rows have {width:,} cells. "
        "Name every column, and put quotes around cells that hold the separator."
    )
