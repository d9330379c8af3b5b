"""A model's predictions for the rows of a table, whose columns are read as they were fitted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from trigrad.errors import InputError, notify
from trigrad.interface import Floats
from trigrad.reading.columns import Category, Column, Date, Number, feature_names
from trigrad.reading.converting import Misfit, Tally, misfit, parse_chunk
from trigrad.reading.dataset import Dataset
from trigrad.reading.names import match_names, no_such
from trigrad.reading.options import ReadOptions
from trigrad.reading.parts import Chunk
from trigrad.reading.source import Source, open_source
from trigrad.reading.surveys import Survey
from trigrad.text import counted, listing

if TYPE_CHECKING:
    from trigrad.fitting.model import Model

Result = TypeVar("Result")


def table_scores(model: Model, table: Any, **options: Any) -> Floats:
    """A score for each row of a file or data frame, or for each row that a dataset kept."""
    if not isinstance(table, Dataset):
        source = open_source(table, ReadOptions(**options))
        return np.concatenate([[], *Scorer(model, source).map(lambda chunk, scores: scores)])

    if table.is_held and table.encoding == model.encoding:
        return model.score(table.X)
    columns = table.encoding.every

    def kept(chunk: Chunk, scores: Floats) -> Floats:
        return scores[~parse_chunk(table.source, columns, chunk).lacks]

    names = [column.name for column in columns]
    return np.concatenate([[], *Scorer(model, table.source).map(kept, names)])


class Scorer:
    """Scores one table. A row that lacks a value or has an unseen category scores NaN."""

    def __init__(self, model: Model, source: Source) -> None:
        self._model, self._source = model, source
        encoding = model.encoding
        self._fitted = encoding.columns if encoding else tuple(map(Number, model.features))
        self._names = self._find([column.name for column in self._fitted])
        self._survey = Survey(source, self._names)

    def _find(self, wanted: list[str]) -> list[str]:
        """By name, unless the model's own columns had none."""
        names = self._source.names
        found = match_names(wanted, names)
        if len(found) == len(wanted):
            return [found[name] for name in wanted]
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        if not found and by_number.keys() >= set(wanted):
            names = [by_number[name] for name in wanted]
        elif found or self._model.named or len(names) != len(wanted):
            lacking = [name for name in wanted if name not in found]
            error = no_such(lacking[0], names, "column", self._source.first.name)
            raise InputError(f"{error} The model needs {listing(lacking)}.")
        if self._source.first.has_header:
            notify(f"The model's columns have no names, so it takes {listing(names)} by position.")
        return names

    def _as_written(self, column: Column, name: str) -> Column:
        """The model's column, as this table writes it."""
        if isinstance(column, Category):
            return Category(name, column.levels)
        profile = self._survey.profiles[name]
        # A model fitted on a data frame knows its dates and booleans only as numbers.
        if isinstance(column, Date) or (profile.kind == "date" and not self._model.encoding):
            return self._survey.date(name)
        if profile.kind == "text" and {word.lower() for word in profile.words} <= {"true", "false"}:
            return Category(name, ("false", "true"))
        return self._survey.number(name)

    def map(
        self, finish: Callable[[Chunk, Floats], Result], also: Sequence[str] = ()
    ) -> Iterator[Result]:
        """What `finish` makes of each chunk and its scores. `also` names more columns to read."""
        names = list(dict.fromkeys([*also, *self._names]))
        done, gaps = 0, _Gaps()
        while True:
            columns = list(map(self._as_written, self._fitted, self._names))
            results = self._source.map(partial(self._score, columns, finish), names, "Predicting")
            try:
                for result, more in islice(results, done, None):
                    done += 1
                    gaps.add(more)
                    yield result
                break
            except Misfit as error:
                if not self._survey.reconsider(error.column, columns):
                    raise InputError(str(error)) from None
        self._source.give_notices()
        gaps.give_notices()

    def _score(
        self, columns: list[Column], finish: Callable[[Chunk, Floats], Result], chunk: Chunk
    ) -> tuple[Result, _Gaps]:
        values = parse_chunk(self._source, columns, chunk)
        scores, start = np.full(len(chunk.numbers), self._model.intercept), 0
        for column, value in zip(columns, values.columns, strict=True):
            coef = self._model.coef[start : start + len(feature_names(column))]
            start += len(coef)
            with np.errstate(all="ignore"):
                scores += _effects(coef, value) if isinstance(column, Category) else coef * value
        gaps = _Gaps(len(scores), int(np.isnan(scores).sum()), values.tally)
        for column, unseen in values.unseen.items():
            gaps.unseen[column.name] = int(unseen.sum())
            gaps.examples[column.name] = str(misfit(chunk, column, unseen))
        return finish(chunk, scores), gaps


def _effects(coef: Floats, places: Floats) -> Floats:
    effects = np.concatenate([[0], coef, [np.nan]])
    return effects[np.nan_to_num(places, nan=-1).astype(np.intp)]


@dataclass
class _Gaps:
    """The rows that have no prediction, and why."""

    rows: int = 0
    empty: int = 0
    tally: Tally = field(default_factory=Tally)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, other: _Gaps) -> None:
        self.rows, self.empty = self.rows + other.rows, self.empty + other.empty
        self.tally += other.tally
        self.unseen += other.unseen
        self.examples = other.examples | self.examples

    def give_notices(self) -> None:
        if self.empty:
            causes = [f"a value is lacking in {self.tally.where()}"] if self.tally.lacking else []
            if unseen := [f"{name} ({rows:,})" for name, rows in self.unseen.items()]:
                causes.append(f"the model has not seen the category in {listing(unseen)}")
            notify(
                f"No prediction for {self.empty:,} of {counted(self.rows, 'row')}: "
                f"{'; '.join(causes) or 'they are empty or their numbers overflow'}."
            )
        for example in islice(self.examples.values(), 8):
            notify(example)
