"""The few operations in which a loss is recorded, and what each means in NumPy."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import SAME_EVERYWHERE, SPECIAL_FUNCTIONS


def _index(array: Any, key: tuple[Any, ...]) -> Any:
    """Basic indexing. A slice is given as a tuple, since Python 3.11 cannot hash one."""
    return array[tuple(slice(*part) if isinstance(part, tuple) else part for part in key)]


# Every array library has these through Python's own syntax.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "power": operator.pow,
    "remainder": operator.mod,
    "matmul": operator.matmul,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
    "index": _index,
    "take": lambda array, positions: array.reshape(-1)[positions],
    "reshape": lambda array, shape: array.reshape(shape),
}


def _put(flat: NDArray[Any], positions: NDArray[np.intp], values: NDArray[Any]) -> NDArray[Any]:
    flat = flat.copy()
    flat[positions] = values
    return flat


def _add_at(flat: NDArray[Any], positions: NDArray[np.intp], values: NDArray[Any]) -> NDArray[Any]:
    flat = flat.copy()
    np.add.at(flat, positions, values)
    return flat


def _from_scipy(module: str, name: str) -> Callable[..., Any]:
    """Only a loss that has itself imported SciPy gets here."""
    return lambda *operands: getattr(import_module(f"scipy.{module}"), name)(*operands)


IN_NUMPY: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **{name: operator.attrgetter(name)(np) for name in SAME_EVERYWHERE},
    **{name: _from_scipy("special", name) for name in SPECIAL_FUNCTIONS},
    # `math` has these three too, so they must work without SciPy.
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "gammaln": np.vectorize(lambda x: math.inf if x <= 0 and x % 1 == 0 else math.lgamma(x), "d"),
    "absolute": np.absolute,
    "conjugate": np.conjugate,
    "as_float": lambda x: x.astype(np.float64),
    "as_complex": lambda x: x.astype(np.complex128),
    "transpose": np.transpose,
    "sort": np.sort,
    "stack": lambda *parts: np.array(parts),
    "concatenate": lambda *parts: np.concatenate(parts[:-1], parts[-1]),
    "einsum": lambda *parts: np.einsum(parts[-1], *parts[:-1], optimize=len(parts) > 3),
    "put": _put,
    "add_at": _add_at,
    "logsumexp": _from_scipy("special", "logsumexp"),
    "expm": _from_scipy("linalg", "expm"),
    "slogdet": lambda a, part: np.linalg.slogdet(a)[part],
    "eigh": lambda a, part: np.linalg.eigh(a)[part],
    "qr": lambda a, part: np.linalg.qr(a)[part],
    "svd": lambda a, part: np.linalg.svd(a, full_matrices=False)[part],
}

# These only pick or move numbers, so they add no rounding error.
EXACT = frozenset(
    {"index", "take", "put", "reshape", "transpose", "broadcast_to", "stack", "concatenate"}
    | {"where", "maximum", "minimum", "amax", "sort", "negative", "absolute", "as_float"}
    | {"sign", "floor", "ceil", "round", "trunc"}
)
