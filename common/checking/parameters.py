"""The user's parameters, in any nesting of lists, tuples and dicts, as one flat vector."""

from __future__ import annotations

import bisect
import math
import numbers
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Autodiff, Floats
from trigrad.backends import BACKENDS, load_backend
from trigrad.errors import InputError
from trigrad.text import listing, plain


class ShapeError(InputError):
    """A result does not have the structure of the parameters."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


@cache
def autodiff_of(backend: str, device: str = "cpu") -> Autodiff | None:
    return load_backend(backend, device).autodiff()


def imported_autodiffs() -> list[Autodiff]:
    found = (autodiff_of(name) for name in BACKENDS if sys.modules.get(name))
    return [autodiff for autodiff in found if autodiff]


def owner(value: object) -> Autodiff | None:
    """The backend whose own array this is."""
    if isinstance(value, np.ndarray | np.generic | int | float | list | tuple | dict):
        return None
    return next((autodiff for autodiff in imported_autodiffs() if autodiff.owns(value)), None)


def to_numpy(value: Any) -> NDArray[Any]:
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int | float):
        parts = [to_numpy(part) for part in value]
        single = all(part.size == 1 for part in parts) and len({p.shape for p in parts}) > 1
        return np.array([part.item() for part in parts] if single else parts)
    autodiff = owner(value)
    if autodiff:
        return autodiff.to_numpy(value)
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


class Block(NamedTuple):
    """One array or number among the parameters, or one list of plain numbers."""

    name: str
    given: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    entries: slice

    def rebuild(self, values: NDArray[Any]) -> Any:
        """A copy of the values, in the kind of object that the user gave."""
        given = self.given
        if isinstance(given, list | tuple):
            return _like(given, values.tolist())
        if isinstance(given, np.matrix):
            return values.copy().view(np.matrix)
        if hasattr(given, "iloc"):
            return type(given)(values.copy(), *given.axes)
        if isinstance(given, np.generic):
            return values[()]
        return values.item() if isinstance(given, numbers.Number) else values.copy()


def _like(sequence: Any, parts: list[Any]) -> Any:
    return type(sequence)(*parts) if hasattr(sequence, "_fields") else type(sequence)(parts)


class Layout:
    """Where each of the user's parameters lies in the flat vector, and what to call it."""

    def __init__(self, at: Any, name: str = "at") -> None:
        self.blocks: list[Block] = []
        self.size = 0
        self._tree = self._describe(at, "" if isinstance(at, Mapping) else name)
        if not self.size:
            raise InputError("`at` holds no parameters.")
        self.start = self.flatten(at)

    def _describe(self, value: Any, name: str) -> Any:
        if isinstance(value, Mapping):
            return {key: self._describe(part, _keyed(name, key)) for key, part in value.items()}
        if isinstance(value, list | tuple) and not _is_row_of_numbers(value):
            parts = [self._describe(part, f"{name}[{place}]") for place, part in enumerate(value)]
            return _like(value, parts)
        array = to_numpy(value)
        if array.dtype.kind not in "biuf":
            found = f"of type {array.dtype}" if array.ndim else f"a {type(value).__name__}"
            raise InputError(f"Parameters must be real numbers, but {name} is {found}.")
        self.size += array.size
        entries = slice(self.size - array.size, self.size)
        self.blocks.append(Block(name, value, array.shape, array.dtype, entries))
        return self.blocks[-1]

    def unflatten(self, flat: Any, build: Callable[[Block, Any], Any] = Block.rebuild) -> Any:
        """The vector in the structure of `at`. `build` makes each block from its values."""

        def assemble(node: Any) -> Any:
            if isinstance(node, Block):
                if node.shape == (self.size,):
                    return build(node, flat)
                part = flat[node.entries].reshape(node.shape)
                return build(node, part)
            if isinstance(node, dict):
                return {key: assemble(part) for key, part in node.items()}
            return _like(node, [assemble(part) for part in node])

        return assemble(self._tree)

    def flatten(self, tree: Any) -> Floats:
        """Anything with the structure of `at`, such as a gradient, as a new flat vector."""
        flat = np.empty(self.size)
        for block, values in zip(self.blocks, self.split(tree), strict=True):
            flat[block.entries] = values.ravel()
        return flat

    def split(self, tree: Any) -> list[NDArray[Any]]:
        """One array for each block."""
        try:
            return _match(self._tree, tree, "the result")
        except ShapeError as error:
            error.result = tree
            raise

    def name(self, entry: int) -> str:
        """'w[2]', 'W[0, 1]' or 'b'."""
        block = self.blocks[bisect.bisect(self.blocks, entry, key=lambda b: b.entries.stop)]
        if not block.shape:
            return block.name
        place = np.unravel_index(entry - block.entries.start, block.shape)
        if hasattr(block.given, "_fields"):
            return f"{block.name}.{block.given._fields[place[0]]}"
        return f"{block.name}[{', '.join(map(str, place))}]"


def _keyed(name: str, key: object) -> str:
    return f"{name}[{plain(repr(key))}]" if name else plain(key)


def _is_row_of_numbers(values: Any) -> bool:
    return bool(values) and all(isinstance(value, int | float | np.number) for value in values)


def _match(node: Any, found: Any, where: str) -> list[NDArray[Any]]:
    if isinstance(node, Block):
        return [_match_block(node, found)]
    if isinstance(node, dict):
        if not hasattr(found, "keys"):
            raise ShapeError(f"{where} is {sketch(found)}, not a dict with {listing(node)}")
        pairs = [(part, found[_key_for(key, found, where)], key) for key, part in node.items()]
    else:
        is_sequence = isinstance(found, list | tuple) or getattr(found, "ndim", 0) > 0
        if not is_sequence or len(found) != len(node):
            raise ShapeError(f"{where} is {sketch(found)}, but `at` has {len(node)} parts there")
        pairs = list(zip(node, found, range(len(node)), strict=True))
    return [x for part, value, key in pairs for x in _match(part, value, f"{where}[{key!r}]")]


def _key_for(key: Any, found: Any, where: str) -> Any:
    for spelling in (key, f"d{key}", f"d_{key}", f"grad_{key}", f"{key}_grad"):
        if spelling in found:
            return spelling
    raise ShapeError(f"{where} has no entry for {plain(key)}; it has {listing(found.keys())}")


def _match_block(block: Block, found: Any) -> NDArray[Any]:
    try:
        array = to_numpy(found)
        array = array.astype(float) if array.dtype == object and found is not None else array
    except (TypeError, ValueError):
        array = np.array(None)
    fits = array.shape == block.shape or array.size == math.prod(block.shape) == 1
    if array.dtype.kind == "c" and not array.imag.any():
        array = array.real
    if array.dtype.kind not in "biuf" or not fits:
        wanted = f"has shape {block.shape}" if block.shape else "is one number"
        raise ShapeError(
            f"the gradient of {block.name} is {sketch(found)}, but {block.name} {wanted}"
        )
    return array


def sketch(value: Any) -> str:
    """'an array of shape (3, 10)', 'a tuple of 2', 'None'."""
    if isinstance(value, list | tuple | dict):
        return f"a {type(value).__name__} of {len(value)}"
    kind = "a complex" if getattr(getattr(value, "dtype", None), "kind", "") == "c" else ""
    if getattr(value, "shape", ()):
        return f"{kind or 'an'} array of shape {tuple(value.shape)}"
    if isinstance(value, numbers.Number):
        return "one number" if isinstance(value, numbers.Real) else "a complex number"
    return "None" if value is None else f"a {type(value).__name__}"


def lists_as_arrays(at: Any) -> Any:
    """The parameters as SciPy would pass them: each list of numbers an array."""
    if isinstance(at, Mapping):
        return {key: lists_as_arrays(part) for key, part in at.items()}
    if not isinstance(at, list | tuple) or hasattr(at, "_fields"):
        return at
    if _is_row_of_numbers(at):
        return np.array(at)
    parts = [lists_as_arrays(part) for part in at]
    is_table = all(isinstance(part, list) for part in at) and all(
        isinstance(part, np.ndarray) and part.shape == parts[0].shape for part in parts
    )
    return np.array(parts) if is_table else type(at)(parts)
