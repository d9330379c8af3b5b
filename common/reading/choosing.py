"""Which columns become the target and the features, and how."""

from __future__ import annotations

import re
from collections import Counter
from functools import cached_property

import numpy as np

from trigrad.errors import InputError
from trigrad.reading.columns import Category, Column, Date, Encoding, Number
from trigrad.reading.names import Wanted, find_columns, find_name, quoted
from trigrad.reading.numerals import MISSING
from trigrad.reading.options import MAX_CATEGORIES, MAX_COLUMNS
from trigrad.reading.source import Source
from trigrad.reading.surveys import Survey
from trigrad.text import counted, listing

_FEW_CATEGORIES = 100
_ROWS_JUDGED = 1000
_INDEX = re.compile(
    r"(?i)unnamed: ?\d+|index|idx|level_0|id|#|№|no\.?|nr\.?|obs|序号|编号|"
    r"(row|record|case|serial|sr?|sl)[ ._]*(no\.?|nr|num(ber)?|id|index|names?|#)|row"
)
_IDENTIFIER = re.compile(r"(?i:(.*[ ._-])?id|(cust(omer)?|user|order|patient)id)|.*[a-z]I[dD]")


class Chooser:
    """Holds the user's wishes, and makes an encoding from the survey as it then stands."""

    def __init__(self, source: Source, target: str | int | None, features: Wanted | None) -> None:
        self.source, names, place = source, source.names, source.first.name
        self._categorical = set(find_columns(source.options.categorical, names, place))
        self._named = None if features is None else find_columns(features, names, place)
        chosen = [] if target is None else [find_name(target, names, "column", place)]
        needed = chosen + self._named if chosen and self._named is not None else names
        self.survey = Survey(source, list(dict.fromkeys(needed)), self._categorical)
        self._target = chosen[0] if chosen else self._last_column()
        self._check_named()
        self.unused: dict[str, set[str]] = {}  # categories found only in rows that lack a value
        self.notices: list[str] = []

    def _last_column(self) -> str:
        """A separator at the end of each row makes a column that nobody meant."""
        names = self.source.names
        return next((name for name in reversed(names) if not self._is_padding(name)), names[-1])

    def _is_padding(self, name: str) -> bool:
        first = self.source.first
        if first.has_header and name not in first.unnamed:
            return False
        if self.survey.profiles[name].kind == "empty":
            self.survey.deepen(
                n for n, each in self.survey.profiles.items() if each.kind == "empty"
            )
        return self.survey.profiles[name].kind == "empty"

    def _check_named(self) -> None:
        if self._named is None:
            return
        if self._target in self._named:
            raise InputError(
                f"{self._target!r} cannot be both the target and a feature. Without --target, "
                "the target is the last column."
            )
        if twice := [name for name, times in Counter(self._named).items() if times > 1]:
            raise InputError(f"The features name {listing(twice)} more than once.")
        if not self._named:
            raise InputError("The list of features is empty.")

    def choose(self) -> Encoding:
        names = self._named or [name for name in self.source.names if name != self._target]
        self.survey.deepen(filter(self._is_doubtful, [*names, self._target]))
        if not any(each.counts["filled"] for each in self.survey.profiles.values()):
            raise InputError(f"There are no rows of data in {self.source.name}.")
        self.notices = []
        target = self._target_column()
        columns = [self._column(name) for name in self._named or self._default_features(names)]
        self._describe(columns, target)
        encoding = Encoding(tuple(columns), target)
        self._check_size(encoding)
        return encoding

    def _is_text(self, name: str) -> bool:
        kind = self.survey.profiles[name].kind
        return kind == "text" or (kind != "empty" and name in self._categorical)

    def _level_count(self, name: str) -> float:
        too_many = self.survey.profiles[name].texts is None
        return np.inf if too_many else len(self._category(name).levels)

    def _category(self, name: str) -> Category:
        return self.survey.category(name, as_typed=name in self._categorical)

    def _is_doubtful(self, name: str) -> bool:
        """Whether later rows could save a column that the first rows would rule out."""
        if self._is_text(name):
            return self._level_count(name) <= _FEW_CATEGORIES and self._flaw(name) is not None
        return self.survey.profiles[name].kind == "empty"

    def _flaw(self, name: str) -> str | None:
        """Why a column is no feature unless it is asked for."""
        if self.survey.profiles[name].kind == "empty":
            return "no values"
        if not self._is_text(name):
            return None
        levels, texts = self._level_count(name), self.survey.profiles[name].texts or Counter[str]()
        filled = sum(times for text, times in texts.items() if text.lower() not in MISSING)
        if levels < 2:
            return "one value throughout"
        repeats = 2 * levels <= filled or (levels <= 10 and levels < filled)
        if name in self._categorical or (repeats and levels <= _FEW_CATEGORIES):
            return None
        many = f"over {MAX_CATEGORIES:,}" if levels > MAX_CATEGORIES else f"{levels:,}"
        return f"text with {many} different values"

    def _default_features(self, names: list[str]) -> list[str]:
        flaws = {name: self._flaw(name) for name in names if not self._is_padding(name)}
        sound = [name for name, flaw in flaws.items() if flaw is None]
        roles = {name: role for name in sound if (role := self._role(name))}
        if roles and len(roles) == len(sound):  # never the only feature
            roles.popitem()
        unnamed = {name: f"the unnamed column {name}" for name in self.source.first.unnamed}
        left_out = [f"{unnamed.get(n, n)} ({why})" for n, why in (flaws | roles).items() if why]
        if not sound:
            raise InputError(
                f"There is no feature in {self.source.name} beside the target, {self._target!r}. "
                + (f"Left out: {listing(left_out)}." if left_out else "Is --separator needed?")
            )
        if left_out:
            self.notices.append(f"Left out {listing(left_out, 20)}. --features can name them.")
        return [name for name in sound if name not in roles]

    def _role(self, name: str) -> str | None:
        """Whether a column of numbers only tells the rows apart."""
        is_index = name in self.source.first.unnamed or _INDEX.fullmatch(name)
        if not (is_index or _IDENTIFIER.fullmatch(name)) or self._is_text(name):
            return None
        number, cells = self.survey.number(name), self.source.cells
        chunks = self.source.sample([name])
        values = np.concatenate([[], *(number.parse(cells(each, name))[0] for each in chunks)])
        values = values[~np.isnan(values)][:_ROWS_JUDGED]
        if len(values) < 2 or np.any(values % 1):
            return None
        steps = np.diff(values)
        if is_index and np.all(steps > 0) and (len(values) > 20 or np.all(steps == 1)):
            return "it numbers the rows"
        is_shuffled_index = is_index and len(values) > 20 and len(set(values)) == len(values)
        is_identifier = _IDENTIFIER.fullmatch(name) and len(set(values)) >= 0.9 * len(values)
        return "an identifier" if is_identifier or is_shuffled_index else None

    def _column(self, name: str) -> Column:
        profile = self.survey.profiles[name]
        if profile.kind == "empty":
            raise InputError(f"Column {name!r} of {self.source.name} has no values.")
        if not self._is_text(name):
            return self.survey.date(name) if profile.kind == "date" else self.survey.number(name)
        if self._level_count(name) > MAX_CATEGORIES:
            raise InputError(
                f"Column {name!r} has more than {MAX_CATEGORIES:,} different values, the limit "
                f"for categories, such as {listing(map(quoted, sorted(profile.words)[:2]))}."
            )
        levels = self._category(name).levels
        return Category(name, tuple(n for n in levels if n not in self.unused.get(name, ())))

    def _target_column(self) -> Column:
        name = self._target
        if self._is_text(name) and self._level_count(name) != 2:
            words = sorted(self.survey.profiles[name].words) or self._category(name).levels
            raise InputError(
                f"The target, {name!r}, holds text such as {listing(map(quoted, words[:3]))}. "
                "It must be numbers, or have exactly two values. Choose another with --target."
            )
        return self._category(name) if self._is_text(name) else self._column(name)

    def _check_size(self, encoding: Encoding) -> None:
        features = encoding.features
        if not features:
            raise InputError("Each feature is text with only one value among the usable rows.")
        if len(features) > MAX_COLUMNS:
            raise InputError(
                f"The categories make {counted(len(features), 'feature')}, and the limit is "
                f"{MAX_COLUMNS:,}. Choose fewer with --features."
            )
        if twice := [name for name, times in Counter(features).items() if times > 1]:
            raise InputError(f"A column has the name of an indicator, {twice[0]!r}. Rename it.")

    def _describe(self, columns: list[Column], target: Column) -> None:
        say, every = self.notices.append, [*columns, target]
        categories = [column for column in columns if isinstance(column, Category)]
        if bases := [f"{each.name}={each.levels[0]}" for each in categories if each.levels]:
            say(f"Categories became indicators, measured against {listing(bases, 20)}.")
        if isinstance(target, Category):
            zero, one = map(quoted, target.levels)
            say(f"In {target.name}, {one} is 1 and {zero} is 0.")
        if dates := [column.name for column in every if isinstance(column, Date)]:
            say(f"Dates are counted in days since 1970-01-01: {listing(dates)}.")
        if shares := [each.name for each in every if isinstance(each, Number) and each.unit == "%"]:
            say(f"Percentages are read as fractions, so that 12% is 0.12: {listing(shares)}.")
        if merged := [text for column in every for text in self._merged(column)]:
            say(f"Read as one category: {listing(merged)}.")
        for column in every:
            if f"{column.name} (column " in self._all_names:
                say(f"Several columns are named {column.name!r}; that name means the first.")

    @cached_property
    def _all_names(self) -> str:
        return "\n".join(name for name in self.source.names if " (column " in name)

    def _merged(self, column: Column) -> list[str]:
        if not isinstance(column, Category):
            return []
        groups = map(dict.fromkeys, self.survey.profiles[column.name].spellings.values())
        return [
            f"{' = '.join(map(quoted, group))} in {column.name}"
            for group in groups
            if len(group) > 1 and next(iter(group)) in column.levels
        ]
