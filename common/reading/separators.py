"""Splitting lines of text into cells, and finding the separator that makes a table of them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile, islice

import numpy as np

from trigrad.reading.layout import HEAD_ROWS, is_blank, is_value, usual_width
from trigrad.reading.options import MAX_ROW_BYTES

# How much more regular a table must look under each separator before it is believed.
_HANDICAPS = {",": 0.0, "\t": 0.0, ";": 0.0, "|": 0.01, " ": 0.3}
_SAMPLE_BYTES = 2**11
ONE_COLUMN = "\x1f"  # a separator that never occurs

Record = tuple[int, list[str]]  # how many lines were read once this row was, and its cells


def records(data: bytes, separator: str, strict: bool = False) -> Iterator[Record]:
    text = (squeezed(data) if separator == " " else data).decode(errors="replace")
    if len(text) > csv.field_size_limit():
        csv.field_size_limit(MAX_ROW_BYTES)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return ((reader.line_num, row) for row in reader)


def squeezed(data: bytes) -> bytes:
    """One space between the words of each line, and none at its ends."""
    signs = np.frombuffer(data.replace(b"\t", b" ").replace(b"\r", b" "), np.uint8)
    keep = signs != ord(" ")
    keep[:-1] |= keep[1:] & (signs[1:] != ord("\n"))
    return bytes(signs[keep]).replace(b"\n ", b"\n").removeprefix(b" ")


def first_rows(head: bytes, separator: str, most: int) -> list[list[str]]:
    """One row for each line, so that an index into them is a number of lines."""
    rows: list[list[str]] = []
    for end, row in islice(records(head, separator), most):
        rows += [[]] * (end - len(rows) - 1) + [row]
    return rows


def find_separator(head: bytes) -> str:
    if told := re.match(rb'"?sep=([,;|\t])', head):
        return told[1].decode()
    lines = [line for line in head.splitlines() if line.strip() and not line.startswith(b"#")]
    if _is_one_column([line.decode(errors="replace") for line in lines[:HEAD_ROWS]]):
        return ONE_COLUMN
    # Wide rows are judged from fewer lines.
    sample = b"\n".join(lines[: max(30, _SAMPLE_BYTES * len(lines) // (len(head) + 1))])
    scores = {
        sign: _regularity(sample, sign) - handicap
        for sign, handicap in _HANDICAPS.items()
        if sign.encode() in sample or (sign == " " and b"\t" in sample)
    }
    scores[ONE_COLUMN] = 0.6
    return max(scores, key=scores.__getitem__)


def _is_one_column(lines: list[str]) -> bool:
    """A name above numbers or dates, whose commas and spaces are then their own."""
    if not lines or is_value(lines[0]) or not all(is_value(line.strip('"')) for line in lines[1:]):
        return False
    below = "".join(lines[1:]) or "".join(_HANDICAPS)
    return not any(sign in lines[0].strip() and sign in below for sign in _HANDICAPS)


def _regularity(sample: bytes, separator: str) -> float:
    """High where rows are equally wide, the cells are numbers, and a header is as wide."""
    rows = [row for row in first_rows(sample, separator, HEAD_ROWS) if not is_blank(row)]
    width = usual_width(rows)
    table = [row[:50] for row in rows if len(row) == width]
    if width < 2:
        return 0
    cells = [cell for row in table[-20:] for cell in row]
    values = sum(len(cell) for cell in cells if is_value(cell)) / (sum(map(len, cells)) or 1)
    has_header = not any(map(is_value, table[0]))
    overflows = any(len(row) > width for row in dropwhile(lambda row: len(row) != width, rows))
    return len(table) / len(rows) + 0.5 * values + 0.2 * has_header - 0.3 * overflows
