"""Models as JSON. Loading one runs no code, and checks everything that predicting relies on."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from trigrad.errors import InputError
from trigrad.fitting.model import Model
from trigrad.losses import LOSSES
from trigrad.reading.columns import Category, Column, Date, Encoding, Number, label_key
from trigrad.saving import PathLike, atomic_output

FORMAT, VERSION = "trigrad-model", 1
MAX_BYTES = 2**26

_KINDS: dict[str, type[Column]] = {"number": Number, "date": Date, "category": Category}


class _Damaged(Exception):
    """Says what is wrong with the content; the caller adds which file."""


def save(model: Model, path: PathLike) -> None:
    if not np.isfinite([model.intercept, *model.coef]).all():
        raise InputError("The model's parameters are not all finite, so it was not saved.")
    encoding = model.encoding
    content = {
        "format": FORMAT,
        "version": VERSION,
        "loss": model.loss,
        "target": model.target,
        "features": list(model.features),
        "named": model.named,
        "intercept": float(model.intercept),
        "coef": model.coef.tolist(),
        "columns": encoding and [_described(column) for column in encoding.columns],
        "target_column": encoding and _described(encoding.target),
    }
    with atomic_output(path) as stream:
        stream.write(json.dumps(content, indent=2).encode() + b"\n")


def _described(column: Column) -> dict[str, Any]:
    kind = next(name for name, each in _KINDS.items() if isinstance(column, each))
    levels = {"categories": list(column.levels)} if isinstance(column, Category) else {}
    return {"name": column.name, "kind": kind} | levels


def load(path: PathLike) -> Model:
    """Load a model that `Model.save` or `trigrad fit --save` wrote."""
    content = _content(path)
    version = content.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{path} was saved by a newer trigrad, in version {version} of the model format; "
            f"this one reads version {VERSION}. Upgrade trigrad."
        )
    try:
        return _model(content)
    except _Damaged as error:
        raise InputError(f"The model file {path} is damaged: {error}.") from None


def _content(path: PathLike) -> dict[str, Any]:
    try:
        with Path(path).expanduser().open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is not a model file: it is over {MAX_BYTES >> 20} MB.")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a model file: it is not valid JSON ({error})."
        ) from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a model file; `trigrad fit --save` writes one.")
    return content


def _model(content: dict[str, Any]) -> Model:
    if _field(content, "version", int) != VERSION:
        raise _Damaged("there is no such version")
    loss, features = _field(content, "loss", str), _names(content, "features")
    if loss not in LOSSES:
        raise _Damaged(f"there is no loss called {loss!r:.50}")
    coef = [_finite(value, "coef") for value in _field(content, "coef", list)]
    if len(coef) != len(features):
        raise _Damaged(f"it has {len(features):,} features but {len(coef):,} coefficients")
    encoding = _encoding(content)
    if encoding and encoding.features != features:
        raise _Damaged("its columns and categories do not make its features")
    return Model(
        coef=np.array(coef),
        intercept=_finite(content.get("intercept"), "intercept"),
        loss=loss,
        features=tuple(features),
        target=_field(content, "target", str),
        named=_field(content, "named", bool),
        encoding=encoding,
    )


def _encoding(content: dict[str, Any]) -> Encoding | None:
    if content.get("columns", ()) is None:
        return None
    columns = tuple(map(_column, _field(content, "columns", list)))
    if len({column.name for column in columns}) < len(columns):
        raise _Damaged("it lists a column twice")
    return Encoding(columns, _column(_field(content, "target_column", dict)))


def _column(entry: Any) -> Column:
    name, kind = _field(entry, "name", str), _field(entry, "kind", str)
    if kind not in _KINDS:
        raise _Damaged(f"there is no kind of column called {kind!r:.50}")
    if kind != "category":
        return Date(name) if kind == "date" else Number(name)
    levels = _names(entry, "categories")
    if len(set(map(label_key, levels))) < len(levels):
        raise _Damaged(f"it lists a category of {name!r:.50} twice")
    return Category(name, tuple(levels))


def _field(entry: Any, key: str, kind: type) -> Any:
    if type(entry) is not dict or type(entry.get(key)) is not kind:
        raise _Damaged(f"{key!r} is missing or of the wrong type")
    return entry[key]


def _names(entry: Any, key: str) -> list[str]:
    names: list[str] = _field(entry, key, list)
    if not names or any(type(name) is not str for name in names) or len(set(names)) < len(names):
        raise _Damaged(f"{key!r} must be a list of distinct names")
    return names


def _finite(value: Any, key: str) -> float:
    if type(value) not in (int, float) or not abs(value) <= np.finfo(float).max.item():
        raise _Damaged(f"{key!r} must hold finite numbers")
    return float(value)
