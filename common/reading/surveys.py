"""Working out how columns are written: from the first rows, and from all where that fails."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial

from trigrad.reading.columns import Category, Column, Date, Number
from trigrad.reading.numerals import MISSING
from trigrad.reading.parts import Chunk
from trigrad.reading.profiles import Profile, profile
from trigrad.reading.source import Source

_CELLS_SURVEYED_AT_ONCE = 2**18
_ROWS_SAMPLED = 2000


class Survey:
    def __init__(self, source: Source, names: Sequence[str], labelled: Iterable[str] = ()) -> None:
        self.source, self._labelled = source, set(labelled)
        self.complete: set[str] = set()  # the columns whose profile covers every row
        self.profiles = {name: Profile() for name in names}
        if source.rows * len(names) <= _CELLS_SURVEYED_AT_ONCE:
            self.deepen(names)
        else:
            self.profiles |= self._sampled(names)

    def deepen(self, names: Iterable[str]) -> bool:
        """Go through every row of these columns. False if that was done before."""
        names = [name for name in dict.fromkeys(names) if name not in self.complete]
        if not names:
            return False
        totals = {name: Profile() for name in names}
        for profiles in self.source.map(partial(self._profiles, names), names, "Surveying"):
            totals = {name: totals[name] + profiles[name] for name in names}
        self.profiles |= totals
        # Where a chunk of a text column held only digits, its labels were not kept.
        again = [
            n for n, each in totals.items() if each.kind == "text" and each.counts["unlabelled"]
        ]
        self._labelled.update(again)
        self.complete.update(set(names) - set(again))
        self.deepen(again)
        return True

    def reconsider(self, misfit: Column, columns: Collection[Column]) -> bool:
        """A late cell did not fit its column: survey that one, and all of its kind with it."""
        alike = (column.name for column in columns if type(column) is type(misfit))
        return misfit.name not in self.complete and self.deepen(alike)

    def _sampled(self, names: Sequence[str]) -> dict[str, Profile]:
        chunks = self.source.sample(names)
        return self._profiles(names, chunks[0], _ROWS_SAMPLED) if chunks else {}

    def _profiles(
        self, names: Sequence[str], chunk: Chunk, judged: int | None = None
    ) -> dict[str, Profile]:
        return {
            name: profile(self.source.cells(chunk, name), name in self._labelled, judged)
            for name in names
        }

    def number(self, name: str) -> Number:
        own = self.profiles[name]
        decimal = self.source.options.decimal or own.shown(".", ",")
        if decimal is None and own.counts["ambiguous"]:
            decimal = self._decimal_elsewhere()
        unsettled = "" if self.source.first.is_european else "."
        marks = {".": ".,", ",": ",.", None: unsettled}[decimal]
        # A currency may stand on only some of the cells; a percent sign must be on most.
        units = [unit for unit, _ in own.units.most_common() if unit]
        return Number(name, marks, units[0] if units else "")

    def _decimal_elsewhere(self) -> str | None:
        profiles = (self._first_rows | self.profiles).values()
        shown = {each.shown(".", ",") for each in profiles if each.kind == "number"} - {None}
        return shown.pop() if len(shown) == 1 else None

    @cached_property
    def _first_rows(self) -> dict[str, Profile]:
        others = [name for name in self.source.names if name not in self.profiles]
        return self._sampled(others) if others else {}

    def date(self, name: str) -> Date:
        own = self.profiles[name]
        return Date(name, self.source.options.dates or own.shown("dmy", "mdy") or own.shown("ymd"))

    def category(self, name: str, as_typed: bool = False) -> Category:
        """With `as_typed`, NA and its like are categories too."""
        spellings = self.profiles[name].spellings
        keys = spellings.keys() - ({""} if as_typed else MISSING)
        return Category(name, tuple(spellings[key][0] for key in sorted(keys, key=_level_order)))


def _level_order(key: str) -> tuple[bool, int, str, str]:
    is_whole = key.isdecimal() and len(key) < 19
    return not is_whole, int(key) if is_whole else 0, key.casefold(), key
