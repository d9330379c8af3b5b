"""What a column holds, as counts that add up from chunk to chunk."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trigrad.reading.cells import (
    Cells,
    Mask,
    as_text,
    emptied,
    from_mask,
    is_text,
    joined,
    matching,
    to_floats,
)
from trigrad.reading.columns import label_key
from trigrad.reading.dates import parse_dates
from trigrad.reading.names import tidy_label
from trigrad.reading.numerals import (
    AMBIGUOUS,
    SPELLINGS,
    cast_numbers,
    commonest_unit,
    normalised,
    without_blanks,
    without_unit,
)
from trigrad.reading.options import DATE_ORDERS, MAX_CATEGORIES

Kind = Literal["empty", "number", "date", "text"]

_MOST_SPELLINGS = 4 * MAX_CATEGORIES
_FEW_WORDS = 5


@dataclass
class Profile:
    """`counts` has the cells that are "filled", a "number" or a "date", and those that show how
    the column is written: they can be read only with "." or "," as the decimal mark, or only as
    "dmy" or "mdy". Numbers that read differently with each mark are "ambiguous".
    """

    counts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    words: set[str] = field(default_factory=set)  # a few cells that are neither number nor date
    texts: Counter[str] | None = field(default_factory=Counter)  # None if there are too many

    def __add__(self, other: Profile) -> Profile:
        texts = None if self.texts is None or other.texts is None else self.texts + other.texts
        return Profile(
            self.counts + other.counts,
            self.units + other.units,
            set(sorted(self.words | other.words)[: _FEW_WORDS + 1]),
            texts if texts is not None and len(texts) <= _MOST_SPELLINGS else None,
        )

    @property
    def kind(self) -> Kind:
        """Words among numbers or dates are slips if they are rare, or are the same few."""
        if not self.counts["filled"]:
            return "empty"
        kind: Kind = "date" if self.counts["date"] > self.counts["number"] else "number"
        enough = 0.25 if len(self.words) <= _FEW_WORDS else 0.9
        return kind if self.counts[kind] >= enough * self.counts["filled"] else "text"

    def shown(self, *ways: str) -> str | None:
        """The way of writing that most cells show, if any does."""
        best = max(ways, key=self.counts.__getitem__)
        return best if self.counts[best] else None

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """Each category's spellings, the commonest first."""
        spellings: dict[str, list[str]] = {}
        for text, _ in sorted((self.texts or {}).items(), key=lambda item: (-item[1], item[0])):
            spellings.setdefault(label_key(text), []).append(tidy_label(text))
        return spellings


def profile(cells: Cells, as_labels: bool = False, judged: int | None = None) -> Profile:
    """Distinct texts are kept where there are words among them, or with `as_labels`.

    With `judged`, only that many of the first cells decide what kind of column this is.
    """
    result = _text_profile(cells[:judged]) if is_text(cells) else _typed_profile(cells)
    if as_labels or result.words:
        texts, times = pc.value_counts(as_text(cells).drop_null()).flatten()
        many = len(texts) > _MOST_SPELLINGS
        pairs = () if many else zip(texts.to_pylist(), times.to_pylist(), strict=True)
        result.texts = None if many else Counter(dict(pairs))
    else:
        result.counts["unlabelled"] = len(cells) - cells.null_count
    return result


def _typed_profile(cells: Cells) -> Profile:
    if pa.types.is_temporal(cells.type):
        return Profile(Counter(dict.fromkeys(["filled", "date"], len(cells) - cells.null_count)))
    filled = int(np.count_nonzero(~np.isnan(to_floats(cells))))
    return Profile(Counter(filled=filled, number=filled))


def _text_profile(cells: Cells) -> Profile:
    if (values := cast_numbers(cells)) is not None:
        return _plain_profile(cells, int(np.count_nonzero(~np.isnan(values))))
    texts, times = pc.value_counts(without_blanks(cells).drop_null()).flatten()
    bare = normalised(texts)
    unit = commonest_unit(bare)
    bare = without_unit(bare, unit)
    point, comma = (matching(bare, SPELLINGS[marks]) for marks in (".,", ",."))
    others = emptied(texts, from_mask(point | comma))
    dmy, mdy, ymd = _possible_orders(others)
    flags = {
        "filled": np.ones(len(texts), bool),
        "number": point | comma,
        ".": point & ~comma,
        ",": comma & ~point,
        "ambiguous": point & comma & matching(bare, "[.,]"),
        "date": dmy | mdy | ymd,
        "dmy": dmy & ~mdy,
        "mdy": mdy & ~dmy,
        "ymd": ymd & ~dmy & ~mdy,
    }
    counts = Counter({name: int(to_floats(times)[flag].sum()) for name, flag in flags.items()})
    words = texts.filter(from_mask(~flags["number"] & ~flags["date"]))[: _FEW_WORDS + 1]
    return Profile(counts, Counter({unit: counts["number"]}), set(words.to_pylist()))


def _possible_orders(texts: Cells) -> list[Mask]:
    """Which texts are dates in each order.

    24-01-30, 24-01-31 and 24-02-01 are days in a row, not dates strewn over thirty years.
    """
    *others, year_first = readings = [parse_dates(texts, order)[0] for order in DATE_ORDERS]
    masks = [~np.isnan(days) for days in readings]
    if masks[-1].sum() > 2 and not ((masks[0] | masks[1]) & ~masks[-1]).any():
        span = np.ptp(year_first[masks[-1]])
        for days, mask in zip(others, masks, strict=False):
            mask &= not mask.any() or np.ptp(days[mask]) <= 3 * span
    return masks


def _plain_profile(cells: Cells, filled: int) -> Profile:
    """The quick way, for numbers as programs write them."""
    counts = Counter(filled=filled, number=filled)
    if b"." in joined(cells):
        first = filter(None, cells[:4].to_pylist())
        shows_point = any("." in text and not re.match(AMBIGUOUS, text) for text in first) or (
            (matching(cells, r"\.") & ~matching(cells, AMBIGUOUS)).any()
        )
        counts["." if shows_point else "ambiguous"] = filled
    return Profile(counts)
