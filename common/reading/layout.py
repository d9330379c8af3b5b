"""Where the table lies among a file's rows: below titles and a header, above totals and notes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise

from trigrad.errors import InputError
from trigrad.reading.dates import is_date
from trigrad.reading.names import quoted
from trigrad.reading.numerals import NO_NUMBER, UNITS, is_number
from trigrad.reading.options import MAX_COLUMNS
from trigrad.text import counted

Row = Sequence[str]

HEAD_ROWS = 200  # the header is looked for, and the kinds of column judged, in this many rows
FOOT_ROWS = 30
_JUDGED_ROWS, _JUDGED_COLUMNS = 20, 60
_UNIT = re.compile(rf"(?i)[\[(].*[\])]|-|(?:{UNITS}|[nvajkl]|k?pa|bar|units?|count)(?:/\w+)?")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计|合計|итого):?")
_AVERAGE = re.compile(r"(?i)(average|avg|mean|mittelwert|平均值?):?")


@dataclass(frozen=True)
class Layout:
    """The header's cells, if there is one, and the index of the first row of data."""

    header: list[str] | None
    start: int
    width: int
    notices: list[str]  # of titles, notes and units above the data


@lru_cache(maxsize=2**14)
def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell.strip()) or cell.strip().lower() in ("inf", "-inf")


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in NO_NUMBER and not is_value(cell)


def filled(row: Row) -> list[str]:
    return list(filter(None, map(str.strip, row)))


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def usual_width(rows: Sequence[Row]) -> int:
    """The width of most rows; a wide row counts for more than a line of a title."""
    counts = Counter(len(row) for row in rows if not (is_blank(row) or row[0].startswith("#")))
    return max(counts, key=lambda width: (counts[width] * min(width, 3), width), default=0)


def find_layout(name: str, rows: Sequence[Row], header_row: int | None = None) -> Layout | None:
    """Judge the first rows of a file. None if they hold nothing."""
    if header_row and (header_row > len(rows) or is_blank(rows[header_row - 1])):
        raise InputError(f"{name}: row {header_row} is empty, so it cannot be the header.")
    table = rows[(header_row or 1) - 1 :]
    width = usual_width(table) or max((len(row) for row in table if filled(row)), default=0)
    if not width:
        return None
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")
    head = _Head(name, rows, width)
    header, start = head.header_and_start() if header_row is None else head.below(header_row - 1)
    above = [rows[n] for n in range(header_row or 0, start) if n != header]
    names = None if header is None else _uncommented(rows[header], width)
    return Layout(names, start, width, skipped_notices(name, above, "above"))


def _uncommented(row: Row, width: int) -> list[str]:
    """NumPy writes '# ' before a header."""
    if row and row[0].strip() == "#" and len(row) > width:
        return list(row[1:])
    return [re.sub(r"^# (?!of )", "", cell) if n == 0 else cell for n, cell in enumerate(row)]


class _Head:
    """The first rows of a file, and which columns hold numbers or dates further down."""

    def __init__(self, name: str, rows: Sequence[Row], width: int) -> None:
        self.name, self.rows, self.width = name, rows, width
        full = [row for row in rows if len(row) == width and not is_blank(row)] or [rows[-1]]
        self.body = full[len(full) // 2 :][:_JUDGED_ROWS]
        self.usually_filled = sorted(len(filled(row)) for row in self.body)[len(self.body) // 2]
        ends = {*range(width)[:_JUDGED_COLUMNS], *range(width)[-_JUDGED_COLUMNS:]}
        self.valued = [n for n in sorted(ends) if self._holds_values(n)]

    def _holds_values(self, column: int) -> bool:
        cells = [row[column] for row in self.body if column < len(row)]
        return sum(map(is_value, cells)) >= max(1, sum(map(_is_word, cells)))

    def header_and_start(self) -> tuple[int | None, int]:
        """The indices of the header, if there is one, and of the first row of data."""
        spanning = (n for n, row in enumerate(self.rows) if self._spans_the_table(row))
        wide = list(islice(spanning, _JUDGED_ROWS))
        if not wide:
            return None, 0
        if not self.valued:
            return wide[0], wide[0] + 1
        # Details of an export can look like data, but end at an empty row above the header.
        for n in wide[1:12]:
            if not filled(self.rows[n - 1]) and self._names_every_value(self.rows[n]):
                wide = wide[wide.index(n) :]
                break
        data = next((n for n in wide if self._is_data(self.rows[n])), len(self.rows))
        above = [n for n in wide if n < data and self._could_be_header(n)]
        if not above:
            first = wide[0]
            return (first, first + 1) if self._are_numbered_names(first) else (None, first)
        named = [n for n in above if not self._are_units(self.rows[n])] or above
        return self.below(max(named, key=lambda n: self._merit(self.rows[n])))

    def below(self, header: int) -> tuple[int | None, int]:
        """This header, or none for -1, and where its data starts: below any row of units."""
        if header < 0:
            return None, 0
        row = self.rows[header + 1] if header + 2 < len(self.rows) else ()
        all_words = len(filled(self._valued_cells(row))) > 1 and self._names_every_value(row)
        return header, header + 1 + (all_words or self._are_units(row))

    def _could_be_header(self, index: int) -> bool:
        """It has a word above numbers or, if it is blank there, words that do not recur below."""
        row, below = self.rows[index], self.rows[index + 1 :]
        if filled(cells := self._valued_cells(row)):
            return any(map(_is_word, cells))
        named = [(n, cell) for n, cell in enumerate(row[:_JUDGED_COLUMNS]) if cell.strip()]
        recur = any(each[n : n + 1] == [cell] for each in below for n, cell in named)
        return not row[0].strip() and not recur

    def _spans_the_table(self, row: Row) -> bool:
        cells = _uncommented(row, self.width)
        if row and row[0].startswith("#") and (len(cells) != self.width or ": " in " ".join(row)):
            return False
        if len(cells) < self.width - 1 or (row and re.match("```|sep=", row[0])):
            return False
        if filled(cells[self.width :]) and sum(len(each) == len(row) for each in self.rows) < 2:
            return False
        # One cell of two is a title, unless it is the name beside an unnamed index.
        count = len(filled(cells)) + (len(cells) == self.width > 1 and not cells[0].strip())
        return bool(filled(cells)) and (2 * count > self.usually_filled or self._is_data(row))

    def _valued_cells(self, row: Row) -> list[str]:
        return [row[n] for n in self.valued if n < len(row)]

    def _is_data(self, row: Row) -> bool:
        cells = self._valued_cells(row)
        words, values = (
            sum(map(_is_word, cells)),
            [cell.strip() for cell in cells if is_value(cell)],
        )
        if not words:
            return (len(row) >= self.width and bool(values)) or self._are_gaps(row)
        # Words beside numbers are slips in a row of data, unless the numbers could be names.
        return words <= len(values) and not self._could_be_names(values)

    def _could_be_names(self, values: list[str]) -> bool:
        """Years, dates above numbers, 0, 1, 2 from pandas, or a scale such as wavelengths."""
        if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in values):
            return True
        if all(map(is_date, values)):
            return sum(map(is_date, self.body[-1])) < len(values)
        if not all(re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", cell) for cell in values):
            return False
        steps = [float(b) - float(a) for a, b in pairwise(values)]
        if len(steps) > 2:
            return all(step > 0 for step in steps) or all(step < 0 for step in steps)
        return values[0] in ("0", "1") and set(steps) == {1}

    def _are_gaps(self, row: Row) -> bool:
        return bool(filled(row)) and all(cell.lower() in NO_NUMBER - {"-"} for cell in filled(row))

    def _names_every_value(self, row: Row) -> bool:
        cells = filled(self._valued_cells(row))
        return bool(cells) and all(map(_is_word, cells))

    def _are_units(self, row: Row) -> bool:
        cells = filled(self._valued_cells(row))
        others = [cell for cell in filled(row) if not _UNIT.fullmatch(cell)]
        if not cells or any(map(is_value, cells)) or (others and set(cells) == {"-"}):
            return False
        return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)

    def _merit(self, row: Row) -> int:
        """A header has more distinct names than a row of groups or a 'Source:' line."""
        names = {cell for cell in filled(row) if not cell.endswith(":") and cell[0] != "#"}
        return len(names) + (not row[0].strip())

    def _are_numbered_names(self, index: int) -> bool:
        """Whether a row of numbers is a header: years in a run, or pandas's 0, 1, 2."""
        cells = filled(self._valued_cells(self.rows[index]))[:_JUDGED_COLUMNS]
        if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
            return False
        first, steps = int(cells[0]), {int(b) - int(a) for a, b in pairwise(cells)}
        below = self.rows[index + 1 :]
        if 1800 < first < 2200 and steps in ({1}, {-1}, {5}, {10}):
            later = [cell for row in below for cell in self._valued_cells(row)]
            years = sum(bool(re.fullmatch(r"(18|19|20|21)\d\d", cell)) for cell in later)
            return 4 * years < len(later)
        if first or steps != {1}:
            return False
        if not self.rows[index][0].strip():
            return True
        decimals = all("." in cell for row in below for cell in filled(self._valued_cells(row)))
        if decimals and len(cells) == 2 and len(below) > 10:
            raise InputError(
                f"{self.name}: row {index + 1} could be data, or a header that numbers the "
                f"columns. Say which with --header-row 0 (there is none) or "
                f"--header-row {index + 1}."
            )
        return len(cells) > 2 and bool(below) and (decimals or len(cells) > 7)


def footer_length(rows: Sequence[Row], width: int) -> int:
    """How many of a file's last rows are empty, notes or a total, and so no part of the table."""
    end = len(rows)
    while end and (
        is_blank(rows[end - 1]) or _is_note(rows[:end], width) or _is_summary(rows[:end])
    ):
        end -= 1
    return len(rows) - end


def _is_summary(rows: Sequence[Row]) -> bool:
    """Whether the last row is the only total, or an average that is set off from the table."""
    *above, label = ("".join(filled(row[:9])[:1]) for row in rows)
    if not above or label in above:
        return False
    set_off = not above[-1] or _TOTAL.fullmatch(above[-1])
    return bool(_TOTAL.fullmatch(label) or (set_off and _AVERAGE.fullmatch(label)))


def _is_note(rows: Sequence[Row], width: int) -> bool:
    """Whether the last row is a line of prose: marked as one, or set off from the table."""
    *above, row = rows
    if row[0].startswith("```") or row[0].strip() == "\x1a":
        return True
    if row[0].startswith("# "):
        return True
    if width == 1 or len(filled(row)) > 1 or not _is_word(filled(row)[0]):
        return False
    while above and len(filled(above[-1])) == 1:
        above.pop()
    is_prose = len(row) < width and " " in filled(row)[0]
    return is_prose or (bool(above) and not filled(above[-1]))


def skipped_notices(name: str, rows: Sequence[Row], side: str) -> list[str]:
    texts = [" ".join(filled(row)) for row in rows if not is_blank(row)]
    if not texts:
        return []
    return [
        f"{name}: skipped {counted(len(texts), 'row')} {side} the data, from {quoted(texts[0])}."
    ]
