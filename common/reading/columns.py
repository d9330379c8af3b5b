"""How a column becomes features: as a number, as a date, or as indicators of its categories."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from trigrad.interface import Floats
from trigrad.reading.cells import (
    Cells,
    Mask,
    as_text,
    days,
    distinct,
    is_text,
    to_floats,
)
from trigrad.reading.dates import is_date, parse_dates
from trigrad.reading.names import quoted, tidy_label
from trigrad.reading.numerals import AMBIGUOUS, MISSING, is_number, parse_numbers
from trigrad.text import listing, suggestion

# Each cell's value, NaN where it has none; and which cells do not belong, where any may not.
Parsed = tuple[Floats, Mask | None]

_SHORT_WORDS = {"no", "y", "n", "m", "f", "na", "ja", "si", "ok"}


@dataclass(frozen=True)
class Number:
    """`marks` and `unit` are one file's way of writing it, and no part of a model."""

    name: str
    marks: str = field(default=".", compare=False)
    unit: str = field(default="", compare=False)

    def parse(self, cells: Cells) -> Parsed:
        if is_text(cells) or pa.types.is_temporal(cells.type):
            values, wrong = parse_numbers(as_text(cells), self.marks, self.unit)
        else:
            values, wrong = to_floats(cells), None
        infinite = np.isinf(values)
        return values, infinite if wrong is None else infinite | wrong

    def complaint(self, text: str) -> str:
        if len(self.marks) < 2 and re.match(AMBIGUOUS, bare := re.sub(r"[^\d.,]", "", text)):
            as_point, as_comma = bare.replace(",", ""), bare.replace(".", "").replace(",", ".")
            return (
                f"is ambiguous: it is {as_point} with --decimal '.' and {as_comma} with "
                "--decimal ','. Say which is the file's decimal mark."
            )
        if re.fullmatch(r"(?i)[+-]?(inf(inity)?|∞|[\d.]+e\+?\d{3,})", text):
            return "is not a finite number."
        if is_number(text):
            return (
                "is not written as the column's other numbers are. Check its decimal mark "
                "(--decimal) and its unit."
            )
        return (
            "is not a number. Correct it, count it as no value with --missing, or read the "
            "column as categories with --categorical."
        )


@dataclass(frozen=True)
class Date:
    """Days since 1970-01-01. `order` is one file's way of writing it, and no part of a model."""

    name: str
    order: str | None = field(default=None, compare=False)

    def parse(self, cells: Cells) -> Parsed:
        if pa.types.is_temporal(cells.type):
            return days(cells), None
        return parse_dates(as_text(cells), self.order)

    def complaint(self, text: str) -> str:
        if self.order is None and is_date(text) and re.match(r"\d\d?[-/.]\d", text):
            return (
                "is ambiguous, since nothing in the column shows whether the day or the month "
                "comes first. Say which with --dates dmy or --dates mdy."
            )
        return "is not a date like the column's others. Correct it, or name it with --missing."


@dataclass(frozen=True)
class Category:
    """Parses to each cell's place among `levels`. The first level has no indicator."""

    name: str
    levels: tuple[str, ...]

    @cached_property
    def _places(self) -> dict[str, float]:
        known = {label_key(level): place for place, level in enumerate(self.levels)}
        return dict.fromkeys(MISSING, np.nan) | known

    def parse(self, cells: Cells) -> Parsed:
        texts, text_of = distinct(cells)
        places = np.array([self._places.get(label_key(text), -1.0) for text in texts])[text_of]
        unseen = places < 0
        places[unseen] = np.nan
        return places, unseen

    def complaint(self, text: str) -> str:
        return f"is not among its categories, {listing(map(quoted, self.levels))}." + suggestion(
            text, self.levels
        )


Column = Number | Date | Category


def label_key(text: str) -> str:
    """What two spellings of one category share: 'Male ', 'male.' and 'MALE'; '3' and '3.0'."""
    label = tidy_label(unicodedata.normalize("NFKC", text))
    label = re.sub(r"(?<=[^\W\d])\.$|^(-?\d+)\.0*$", r"\1", label)
    # In short codes, such as the genotypes Aa and aa, case can be the whole difference.
    folded = label.casefold()
    return folded if len(label) > 2 or folded in _SHORT_WORDS or folded in MISSING else label


@dataclass(frozen=True)
class Encoding:
    """The columns that a model reads, and the one that it was fitted to."""

    columns: tuple[Column, ...]
    target: Column

    @property
    def every(self) -> tuple[Column, ...]:
        return *self.columns, self.target

    @cached_property
    def features(self) -> list[str]:
        return [name for column in self.columns for name in feature_names(column)]


def feature_names(column: Column) -> list[str]:
    if isinstance(column, Category):
        return [f"{column.name}={level}" for level in column.levels[1:]]
    return [column.name]


def design(columns: Sequence[Column], values: Sequence[Floats], X: Floats) -> Floats:
    """Fill X from the columns' parsed values."""
    start = 0
    for column, value in zip(columns, values, strict=True):
        if isinstance(column, Category):
            width = len(column.levels) - 1
            X[:, start : start + width] = (np.arange(1, width + 1)[:, None] == value).T
        else:
            width = 1
            X[:, start] = value
        start += width
    return X
