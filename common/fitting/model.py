"""A linear model: parameters, and how to predict from them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Floats, to_host
from trigrad.losses import LOSSES
from trigrad.reading.arrays import as_matrix, column_names
from trigrad.text import Printable, counted, plain, suggestion, table

if TYPE_CHECKING:
    from trigrad.reading.columns import Encoding
    from trigrad.saving import PathLike

_LONGEST_EQUATION = 3
_MOST_LINES = 60


@dataclass(eq=False, repr=False)
class Model(Printable):
    coef: Floats
    intercept: float
    loss: str
    features: tuple[str, ...]
    target: str
    named: bool  # whether `features` came with the data, and so can be matched
    encoding: Encoding | None  # how a file's columns became the features

    def predict(self, X: Any, **options: Any) -> Floats:
        """The expected y for each row: a probability for logistic, a rate for poisson.

        X may also be a file, with the options of `trigrad.read`, or what that function returns.
        A row that lacks a value, or has a category that the fit never saw, gets NaN.
        """
        return LOSSES[self.loss].predict(self.score(X, **options))

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `trigrad.load` and `trigrad predict`."""
        from trigrad.fitting.model_file import save

        save(self, path)

    def score(self, X: Any, **options: Any) -> Floats:
        """intercept + X @ coef. Named columns are matched by name, and one row may stand alone."""
        if type(X) is not np.ndarray:
            X = self._as_columns(X)
        if options or self._is_table(X):
            from trigrad.fitting.predicting import table_scores

            return table_scores(self, X, **options)
        matrix = to_host(as_matrix(self._matched(X)))
        if matrix.shape[1] != len(self.coef):
            raise InputError(
                f"The model has {counted(len(self.coef), 'feature')} "
                f"but X has {counted(matrix.shape[1], 'column')}."
            )
        scores: Floats = matrix @ self.coef + self.intercept
        return scores

    def _as_columns(self, X: Any) -> Any:
        """One row of a data frame, or a dict of single values, as columns of one row."""
        if hasattr(X, "iloc") and X.ndim == 1 and X.index.inferred_type == "string":
            needed = (
                [each.name for each in self.encoding.columns] if self.encoding else self.features
            )
            X = X.to_dict() if set(needed) <= set(X.index) else X
        if isinstance(X, Mapping):
            return {name: [value] if np.ndim(value) == 0 else value for name, value in X.items()}
        return X

    def _is_table(self, X: Any) -> bool:
        """Whether X has cells that must be read as the fitted file's were."""
        if isinstance(X, str | os.PathLike) or hasattr(X, "read") or hasattr(type(X), "pieces"):
            return True
        if self.encoding is None or not (isinstance(X, dict) or hasattr(type(X), "columns")):
            return False
        names = set(column_names(X) or ())
        indicators = set(self.features) - {column.name for column in self.encoding.columns}
        return bool(names) and not (indicators and indicators <= names)

    def _matched(self, X: Any) -> Any:
        names = column_names(X) if isinstance(X, dict) or np.ndim(X) > 1 else None
        if names and (self.named or set(self.features) <= set(names)):
            for name in self.features:
                if name not in names:
                    raise InputError(f"X lacks the column {name!r}.{suggestion(name, names)}")
            return {name: X[name] for name in self.features}
        if not names and (np.ndim(X) == 0 or (np.ndim(X) == 1 and len(self.coef) > 1)):
            return to_host(X).reshape(1, -1)
        return X

    def __str__(self) -> str:
        link = LOSSES[self.loss].link
        left = plain(f"{link}({self.target})" if link else self.target)
        terms = list(zip(self.features, self.coef.tolist(), strict=True))
        if len(terms) <= _LONGEST_EQUATION:
            right = [f"{'-' if c < 0 else '+'} {abs(c):.10g} * {plain(name)}" for name, c in terms]
            return " ".join([left, "=", f"{self.intercept:.10g}", *right])
        lines = [(name, f"{c:.10g}") for name, c in [("(intercept)", self.intercept), *terms]]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [(f"... and {len(lines) - _MOST_LINES:,} more", "")]
        return table([left, "coefficient"], lines)
