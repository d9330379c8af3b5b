"""A linear model: parameters, and how to predict from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Floats, to_host
from trigrad.losses import LOSSES
from trigrad.reading.arrays import as_matrix, column_names
from trigrad.text import Printable, counted, plain, suggestion, table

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
    encoding: Any  # how a file's columns became the features

    def predict(self, X: Any) -> Floats:
        """The expected y for each row: a probability for logistic, a rate for poisson."""
        return LOSSES[self.loss].predict(self.score(X))

    def score(self, X: Any) -> Floats:
        """intercept + X @ coef. Named columns are matched by name, and one row may stand alone."""
        matrix = to_host(as_matrix(self._matched(X)))
        if matrix.shape[1] != len(self.coef):
            raise InputError(
                f"The model has {counted(len(self.coef), 'feature')} "
                f"but X has {counted(matrix.shape[1], 'column')}."
            )
        scores: Floats = matrix @ self.coef + self.intercept
        return scores

    def _matched(self, X: Any) -> Any:
        if hasattr(X, "iloc") and X.ndim == 1 and set(self.features) <= set(X.index):
            X = X.to_dict()  # one row of a data frame
        names = column_names(X) if isinstance(X, dict) or np.ndim(X) > 1 else None
        if names and (self.named or set(self.features) <= set(names)):
            for name in self.features:
                if name not in names:
                    raise InputError(f"X lacks the column {name!r}.{suggestion(name, names)}")
            return {name: [X[name]] if np.ndim(X[name]) == 0 else X[name] for name in self.features}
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
