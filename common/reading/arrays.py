"""From whatever holds numbers in Python (lists, arrays, tensors, data frames) to rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trigrad.errors import InputError, notify
from trigrad.interface import Array, Block, Floats, device_of, to_host
from trigrad.reading.rows import NO_ROWS, HeldRows, row_name
from trigrad.text import counted, listing, plain

_FLOATS = (np.dtype("float64"), np.dtype("float32"))
_LARGEST_EXACT_INTEGER = 2**53


class ArrayRows(HeldRows):
    """Rows in memory. Floats are used where they lie; anything else is converted once.

    With `exact`, integers too large for a float are first counted from an `origin` near them.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        weight: Any = None,
        features: Sequence[str] | None = None,
        target: str | None = None,
        numbers: Any = None,
        exact: bool = False,
    ) -> None:
        if type(X) is not np.ndarray or type(y) is not np.ndarray:
            features = column_names(X) if features is None else features
            target = target or next(iter(column_names(y) or ()), None)
        if exact:
            self.origin = _origin(X)
        self.whole = as_block(as_matrix(X, self.origin), y, weight, numbers)
        self.features, self.target = features, target
        if not len(self.whole.y):
            raise InputError(NO_ROWS)


def as_block(X: Array, y: Any, weight: Any = None, numbers: Any = None) -> Block:
    """Join a matrix with its targets and weights."""
    block = Block(X, _as_vector(y, "y", len(X)), None, numbers)
    if weight is None:
        return block
    weight = np.full(len(X), weight) if np.isscalar(weight) else to_host(weight)
    weight = _as_vector(weight, "sample_weight", len(X))
    usable = (weight >= 0) & (weight < np.inf)
    if not usable.all():
        index = int(np.argmin(usable))
        raise InputError(
            f"sample_weight is {weight[index]:g} in {row_name(block, index)}; "
            "weights must be finite and not negative."
        )
    return block._replace(weight=weight)


def as_matrix(X: Any, origin: Floats | None = None) -> Array:
    """X as (n, d) floats."""
    if columns := _mixed_columns(X, split=origin is not None):
        converted = [
            _as_floats(column, f"Column {plain(name)}", None if origin is None else origin[index])
            for index, (name, column) in enumerate(columns)
        ]
        if len({column.shape for column in converted}) > 1 or converted[0].ndim > 1:
            raise InputError("The columns of X must be flat and of one length.")
        return np.array(converted, np.float64).reshape(len(columns), -1).T
    matrix = _as_floats(X, "X", origin)
    if matrix.ndim == 1:
        return matrix[:, None]
    if matrix.ndim != 2:
        raise InputError(f"X must have shape (n,) or (n, d), not {tuple(matrix.shape)}.")
    if not matrix.shape[1]:
        raise InputError("X has no columns.")
    return matrix


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names of a data frame's, a dict's or a series' columns, if they are words."""
    labels = _labels(table)
    if labels is None:
        labels = [getattr(table, "name", None)]
    if not labels or not all(isinstance(label, str) and label for label in labels):
        return None
    if len(set(labels)) < len(labels):
        repeated = sorted({label for label in labels if labels.count(label) > 1})
        raise InputError(f"More than one column is named {listing(repeated)}.")
    return tuple(labels)


def _labels(table: Any) -> list[Any] | None:
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names) if table.dtype.names else None
    labels = getattr(table, "column_names", None) if hasattr(type(table), "column_names") else None
    if labels is None and hasattr(type(table), "columns"):
        labels = table.columns
    return None if labels is None else list(labels)


def _mixed_columns(X: Any, split: bool = False) -> list[tuple[Any, Any]]:
    """The columns of a table, unless it converts whole without a copy or a loss."""
    labels = None if type(X) is np.ndarray and X.dtype.names is None else _labels(X)
    if not labels:
        return []
    if hasattr(X, "iloc"):
        kinds = set(X.dtypes)
        return [] if len(kinds) == 1 and kinds <= {*_FLOATS} and not split else list(X.items())
    return [(label, X[label]) for label in labels]


def _origin(X: Any) -> Floats | None:
    """The first value of each column of huge integers, such as nanoseconds, and 0 for others."""
    if type(X) is np.ndarray and X.dtype.kind == "f":
        return None
    parts = [column for _, column in _mixed_columns(X)] or [X]
    if any(device_of(part) or not hasattr(part, "shape") or not part.shape for part in parts):
        return None
    firsts = [to_host(getattr(part, "iloc", part)[:1]).ravel() for part in parts]
    origin = [
        float(value) if first.dtype == np.int64 and abs(value) > _LARGEST_EXACT_INTEGER else 0.0
        for first in firsts
        for value in first
    ]
    return np.array(origin) if any(origin) else None


def _as_vector(values: Any, label: str, rows: int) -> Array:
    vector = _as_floats(values, label)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{label} must have shape (n,) or (n, 1), not {tuple(vector.shape)}.")
    if len(vector) != rows:
        raise InputError(f"X has {counted(rows, 'row')} but {label} has {len(vector):,}.")
    return vector


def _as_floats(values: Any, label: str, origin: Any = None) -> Array:
    if type(values) is np.ndarray and values.dtype in _FLOATS:
        return values
    if device_of(values):
        return values
    if hasattr(values, "toarray"):
        raise InputError(f"{label} is sparse, and only dense data can be fitted: use .toarray().")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if getattr(getattr(values, "dtype", None), "tz", None):
        values = values.to_numpy("datetime64[ns]")
    try:
        array = to_host(values)
    except ValueError as error:
        raise InputError(f"The rows of {label} are not all of one length.") from error
    if array.dtype in _FLOATS:
        return array
    if array.dtype.kind in "Mm":
        dates = array.dtype.kind == "M"
        notify(f"{label} is counted in days{' since 1970-01-01' if dates else ''}.")
        return (array - np.datetime64(0, "s") if dates else array) / np.timedelta64(1, "D")
    if array.dtype.kind == "c":
        raise InputError(f"{label} holds complex numbers; only real ones can be fitted.")
    if origin is not None and array.dtype == np.int64:
        array = array - np.asarray(origin).astype(np.int64)
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(_first_stranger(array, label)) from error


def _first_stranger(array: Any, label: str) -> str:
    for place, cell in np.ndenumerate(array):
        try:
            float(cell)
        except (TypeError, ValueError, OverflowError):
            where = ", ".join(map("{} {}".format, ("row", "column"), place))
            shown = plain(cell)[:40]
            if where:
                return f"{label} has '{shown}', not a number, in {where} (counting from 0)."
    return f"{label} does not hold numbers."
