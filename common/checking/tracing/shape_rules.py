"""Rules for indexing, writing, viewing, joining and moving entries."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from trigrad.checking.tracing.flavours import Matrix
from trigrad.checking.tracing.memory import owner_of
from trigrad.checking.tracing.recording import (
    apply,
    as_array,
    holds_variable,
    number,
    numbers,
    places,
    rule,
    take,
    truth,
)
from trigrad.checking.tracing.stand_in import RULES, StandIn
from trigrad.checking.tracing.tape import Node, active

_VIEWS = (
    *("reshape", "ravel", "transpose", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis"),
    *("squeeze", "expand_dims", "diagonal", "flip", "fliplr", "flipud", "rot90", "unstack"),
    *("split", "array_split", "hsplit", "vsplit"),
)
_MOVES = (
    *("roll", "tile", "repeat", "take", "take_along_axis", "delete", "resize", "compress"),
    *("diag", "diagflat", "tril", "triu"),
)
_DESCRIBE = (
    *("shape", "ndim", "size", "result_type", "iscomplexobj", "isrealobj", "isscalar"),
    *("zeros_like", "ones_like", "empty_like", "triu_indices_from", "tril_indices_from"),
    "diag_indices_from",
)
# Their results are indices or answers, which have no derivative.
_DECIDE = (
    *("argmax", "argmin", "argsort", "argpartition", "argwhere", "nonzero", "flatnonzero"),
    *("searchsorted", "digitize", "count_nonzero", "allclose", "isclose", "array_equal", "isin"),
    *("isreal", "iscomplex", "nanargmax", "nanargmin", "lexsort"),
)


def _plain_key(key: Any) -> tuple[Any, ...]:
    """An index as a tuple of real values."""

    def settle(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(*map(settle, (part.start, part.stop, part.step)))
        if holds_variable(part):
            part = np.asarray(numbers(part))
            return (part if part.dtype == bool else part.astype(np.intp))[()]
        return part[()] if isinstance(part, np.ndarray) else part

    return tuple(map(settle, key if isinstance(key, tuple) else (key,)))


def _is_basic(key: tuple[Any, ...]) -> bool:
    return all(type(part) in (int, slice, type(None), type(...)) or _is_int(part) for part in key)


def _is_int(part: Any) -> bool:
    return type(part) is int or isinstance(part, np.integer)


def _view(array: StandIn, key: tuple[Any, ...]) -> Any:
    return array.layout[key if ... in key else (*key, ...)]


@rule("getitem")
def _getitem(array: Any, key: Any) -> Any:
    if array is np.r_ or array is np.c_:
        parts = key if isinstance(key, tuple) else (key,)
        return np.hstack(parts) if array is np.r_ else np.column_stack(parts)
    key = _plain_key(key)
    if not isinstance(array, StandIn):
        return array[key[0] if len(key) == 1 else key]
    if not _is_basic(key):
        return take(array, np.asarray(places(array)[key]))
    view = _view(array, key)
    memory = array.writable_memory()
    if memory.version or min(view.strides, default=0) < 0 or min(array.layout.strides or [0]) < 0:
        return StandIn(None, view) if view.ndim else StandIn(memory.read(view))
    hashable = tuple(
        tuple(None if n is None else int(n) for n in (part.start, part.stop, part.step))
        if isinstance(part, slice)
        else (int(part) if _is_int(part) else part)
        for part in key
    )
    return StandIn(active().record("index", (array.node,), hashable), view if view.ndim else None)


@rule("setitem")
def _setitem(array: Any, key: Any, values: Any) -> None:
    if not isinstance(array, StandIn | np.ndarray):
        active().refuse(f"the parameters were written into a {type(array).__name__}")
    values = as_array(values)
    if isinstance(array, np.ndarray):
        if not isinstance(values, StandIn) or array.dtype.kind in "iu":
            array[_plain_key(key)] = numbers(values)  # whole numbers have no derivative
            return
        array = StandIn(None, array)
    if holds_variable(key) and np.shape(key) == array.shape and not values.ndim:
        mask = as_array(key)
        if mask.dtype == bool:  # hidden[hidden < 0] = 0 needs no look at the numbers
            key, values = ..., np.where(mask, values, array if array.is_variable else array.layout)
    if key is ...:
        array.overwrite(_fitted(values, array))
    elif _is_basic(key := _plain_key(key)):
        view = _view(array, key)
        array.writable_memory().write(view, _fitted(values, view))
    else:
        _scatter("put", array, key, values)


def _scatter(operation: str, array: StandIn, key: tuple[Any, ...], values: Any) -> None:
    memory = array.writable_memory()
    positions = np.asarray(memory.positions(array.layout)[key])
    memory.scatter(positions, _fitted(values, array, positions.shape), operation)


def _fitted(values: Any, target: Any, shape: tuple[int, ...] | None = None) -> Node:
    """The values in the type and shape of what they replace."""
    shape, record = target.shape if shape is None else shape, active().record
    node = truth(values) if target.dtype == bool else number(values)
    if node.dtype.kind != target.dtype.kind and "c" in (node.dtype.kind, target.dtype.kind):
        node = record("as_complex" if target.dtype.kind == "c" else "real", (node,))
    if len(node.shape) > len(shape):
        node = record("reshape", (node,), node.shape[len(node.shape) - len(shape) :])
    return node if node.shape == shape else record("broadcast_to", (node,), shape)


@rule("ufunc.at")
def _at(ufunc: np.ufunc, array: Any, key: Any, values: Any) -> None:
    signed = {np.add: 1, np.subtract: -1}[ufunc] * as_array(values)  # type: ignore[index]
    target = array if isinstance(array, StandIn) else StandIn(None, array)
    _scatter("add_at", target, _plain_key(key), signed)


@rule("bincount")
def _bincount(bins: Any, weights: Any, minlength: int = 0) -> Any:
    totals = StandIn(None, np.zeros(max(minlength, np.max(bins) + 1)))
    _at(np.add, totals, bins, weights)
    return totals


@rule("fill_diagonal")
def _fill_diagonal(array: Any, values: Any) -> None:
    _setitem(array, np.diag_indices(min(array.shape)), values)


def _move(function: Callable[..., Any], array: Any, *args: Any, **options: Any) -> Any:
    """Run the function on each entry's position, counted from 1 so that 0 means a new zero."""
    array = as_array(array)
    args, options = _plain_key(args), {name: numbers(part) for name, part in options.items()}
    if not isinstance(array, StandIn):
        return function(array, *args, **options)
    positions = np.asarray(function(places(array) + 1, *args, **options)).astype(np.intp)
    moved = take(array, np.maximum(positions - 1, 0))
    return moved if positions.all() else np.where(positions > 0, moved, 0)


def _view_or_move(function: Callable[..., Any], array: Any, *args: Any, **options: Any) -> Any:
    array = as_array(array)
    found = function(array.layout, *args, **options)
    if isinstance(found, list | tuple):
        return type(found)(StandIn(None, part) for part in found)
    if owner_of(found) is owner_of(array.layout):
        return StandIn(None, found)
    return _move(function, array, *args, **options)


def _describe(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    arrays = [as_array(x) if holds_variable(x) else x for x in args]
    blanks = [np.empty(x.shape, x.dtype)[()] if isinstance(x, StandIn) else x for x in arrays]
    return function(*blanks, **options)


def _decide(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return function(*numbers(args), **options)


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    shaped = [_view_or_move(function, x) if holds_variable(x) else function(x) for x in arrays]
    return shaped[0] if len(shaped) == 1 else tuple(shaped)


for _names, _kind in (
    (_VIEWS, _view_or_move),
    (_MOVES, _move),
    (_DESCRIBE, _describe),
    (_DECIDE, _decide),
    (("atleast_1d", "atleast_2d", "atleast_3d"), _each),
):
    RULES.update({name: partial(_kind, getattr(np, name)) for name in _names})
for _name in ("reshape", "transpose", "view"):
    RULES[f"method.{_name}"] = partial(_view_or_move, getattr(np.ndarray, _name))
RULES["attribute.T"], RULES["attribute.mT"] = RULES["transpose"], RULES["matrix_transpose"]
RULES["method.flatten"] = lambda x, order="C": x.ravel(order).copy()
RULES["method.fill"] = RULES["copyto"] = lambda x, values: _setitem(x, ..., values)
RULES["putmask"] = lambda x, mask, values: _setitem(x, ..., np.where(mask, values, x))
RULES["sliding_window_view"] = partial(_move, np.lib.stride_tricks.sliding_window_view)
RULES["fft.fftshift"] = partial(_move, np.fft.fftshift)
RULES["fft.ifftshift"] = partial(_move, np.fft.ifftshift)
RULES["matrix"] = lambda x, *_, **__: Matrix.of(as_array(x).copy())
RULES["asmatrix"] = lambda x, *_: Matrix.of(as_array(x))


@rule("broadcast_to")
def _broadcast_to(x: Any, shape: Any, **_: Any) -> Any:
    x = as_array(x)
    return StandIn(_fitted(x, x, np.broadcast_shapes(shape)))


RULES["full"] = lambda shape, fill_value, dtype=None: _broadcast_to(fill_value, shape)
RULES["full_like"] = lambda x, fill_value, dtype=None: (
    _broadcast_to(fill_value, x.shape)
    if holds_variable(fill_value)
    else np.full(x.shape, fill_value, dtype or x.dtype)
)


@rule("broadcast_arrays")
def _broadcast_arrays(*arrays: Any, subok: bool = False) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(np.broadcast_to(x, shape) for x in arrays)


@rule("concatenate")
def _concatenate(parts: Any, axis: int | None = 0, **_: Any) -> Any:
    parts = [as_array(part).ravel() if axis is None else as_array(part) for part in parts]
    return apply("concatenate", *parts, settings=(operator.index(axis or 0),))


@rule("stack")
def _stack(parts: Any, axis: int = 0) -> Any:
    return np.moveaxis(apply("stack", *parts), 0, axis)


@rule("hstack")
def _hstack(parts: Any) -> Any:
    parts = [np.atleast_1d(as_array(part)) for part in parts]
    return _concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@rule("column_stack")
def _column_stack(parts: Any) -> Any:
    arrays = map(as_array, parts)
    return _concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in arrays], 1)


RULES["vstack"] = lambda parts: _concatenate([np.atleast_2d(as_array(x)) for x in parts])
RULES["dstack"] = lambda parts: _concatenate([np.atleast_3d(as_array(x)) for x in parts], 2)
RULES["append"] = lambda arr, values, axis=None: _concatenate([arr, values], axis)
RULES["block"] = lambda rows: np.vstack([_hstack(row) for row in rows])


@rule("insert")
def _insert(array: Any, where: Any, values: Any, axis: int | None = None) -> Any:
    array, values = as_array(array), as_array(values)
    positions = np.insert(places(array), where, array.size + places(values), axis)
    return take(_concatenate([array, values], None), positions)


@rule("pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        active().refuse(f"there is no rule for padding by {mode!r}")
    padded = _move(np.pad, array, pad_width, mode)
    if mode != "constant":
        return padded
    return padded + np.pad(np.zeros(np.shape(array)), pad_width, constant_values=constant_values)


@rule("apply_along_axis")
def _apply_along_axis(function: Any, axis: int, array: Any, *args: Any) -> Any:
    lanes = np.moveaxis(array, axis, -1)
    results = as_array([function(lane, *args) for lane in lanes.reshape(-1, lanes.shape[-1])])
    results = results.reshape(lanes.shape[:-1] + results.shape[1:])
    return np.moveaxis(results, -1, axis) if results.ndim == array.ndim else results
