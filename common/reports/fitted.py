"""Lining rows up with a model, whether or not they are the rows that it was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from trigrad.errors import InputError, notify
from trigrad.fitting.model import Model
from trigrad.interface import Block, Floats
from trigrad.reading.arrays import column_names
from trigrad.reports.samples import Sample, sample_rows
from trigrad.text import counted, suggestion

if TYPE_CHECKING:
    from trigrad.reading.columns import Encoding
    from trigrad.reading.dataset import Dataset

_MOST_ROWS = 2_000_000


def points_of(model: Model, X: Any, y: Any) -> tuple[Floats, Floats, Sample]:
    """Each row's only feature or else its fitted value; its target; and which rows these are."""
    keep = partial(_along_one_axis, model, X if hasattr(type(X), "pieces") else None)
    _, sample = sample_rows(_model_columns(model, X), y, _MOST_ROWS, keep=keep)
    columns, targets, _ = sample.arrays()
    return *_finite(columns[:, 0], targets), sample


def _model_columns(model: Model, X: Any) -> Any:
    """A table without the columns that the model does not use, which may not be numbers."""
    names = () if hasattr(X, "__dask_graph__") else column_names(X) or ()
    return {name: X[name] for name in model.features} if {*model.features} < {*names} else X


def _along_one_axis(
    model: Model, dataset: Dataset | None, block: Block, names: Sequence[str] | None
) -> Block:
    """The block with one column for X: its only feature, or else the fitted values."""
    X = _as_fitted(model, dataset, block.X, names)
    if X.shape[1] == len(model.coef) == 1:
        return Block(X, block.y)
    with np.errstate(all="ignore"):
        return Block(model.predict(X)[:, None], block.y)


def _as_fitted(
    model: Model, dataset: Dataset | None, X: Floats, names: Sequence[str] | None
) -> Floats:
    """The columns that the model was fitted on, in its order, if both have names."""
    if names is None or not model.named or tuple(names) == tuple(model.features):
        return X
    columns = dict(zip(names, X.T, strict=True))
    if dataset is not None and model.encoding is not None:
        columns |= _indicators(model.encoding, dataset.encoding, columns, len(X))
    for name in model.features:
        if name not in columns:
            raise InputError(f"The data lacks the column {name!r}.{suggestion(name, names)}")
    return np.column_stack([columns[name] for name in model.features])


def _indicators(
    fitted: Encoding, read: Encoding, columns: dict[str, Floats], rows: int
) -> dict[str, Floats]:
    """The model's indicators for a file with other categories: NaN for one it never saw."""
    from trigrad.reading.columns import Category, feature_names, label_key

    theirs = {column.name: column for column in read.columns if isinstance(column, Category)}
    indicators: dict[str, Floats] = {}
    for own in fitted.columns:
        if isinstance(own, Category) and (other := theirs.get(own.name)):
            level = np.zeros(rows, int)
            for place, name in enumerate(feature_names(other), 1):
                level[columns[name] == 1] = place
            same = np.equal.outer(*([*map(label_key, each.levels)] for each in (own, other)))
            values = np.where(same.any(axis=0), same[1:], np.nan)[:, level]
            indicators |= zip(feature_names(own), values, strict=True)
    return indicators


def _finite(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    usable = np.isfinite(x) & np.isfinite(y)
    if usable.all():
        return x, y
    if not usable.any():
        raise InputError("No row has finite values to draw.")
    rows = counted(int(np.sum(~usable)), "row")
    notify(f"Left out {rows} with no finite value, or with a category that the fit never saw.")
    return x[usable], y[usable]
