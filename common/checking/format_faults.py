"""Mistakes in a gradient's shape or number type, where the formula itself may be right."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking.diagnosis import Fault, in_other_order
from trigrad.checking.judging import Comparison
from trigrad.checking.parameters import Block, ShapeError, to_numpy
from trigrad.checking.problem import Problem
from trigrad.errors import InputError
from trigrad.text import counted

_MOST_PERMUTED_BLOCKS = 6
_TRUNCATED = Fault(
    "truncated",
    "values were cut to whole numbers: an integer array, such as np.zeros_like of integers, "
    "cannot hold a slope. Make it with dtype=float",
)


def diagnose_truncation(
    found: Comparison, problem: Problem, dtypes: list[np.dtype[Any]]
) -> Fault | None:
    """`dtypes` are those of the arrays that the gradient returned."""
    hand, true = found.hand[found.wrong], found.reference[found.wrong]
    if not np.isfinite(hand).all():
        return None
    is_integer = any(dtype.kind in "iu" for dtype in dtypes)
    is_no_coincidence = is_integer or (np.abs(hand).max() > 1 and not np.any(found.hand % 1))
    if is_no_coincidence and np.all(hand == np.trunc(true)) and np.any(true % 1):
        return _TRUNCATED
    with suppress(InputError):
        from_floats = problem.hand(found.x, as_floats=True).gradient
        if not (np.abs(from_floats - found.reference) > found.tolerance).any():
            return _TRUNCATED
    # Cutting at each step of a sum loses more than the fraction of the total.
    return _TRUNCATED if is_integer and np.any(true % 1) and np.all(hand * true >= 0) else None


def diagnose_shape(error: ShapeError, problem: Problem, reference: Floats) -> Fault:
    blocks, arrays = problem.layout.blocks, _arrays_in(error.result)
    is_keyed = isinstance(problem.at, Mapping)
    order = _order_that_fits(arrays, blocks, reference)
    if order and order != [block.name for block in blocks]:
        return Fault("shape", in_other_order(order, is_keyed))
    hint = ""
    if order and is_keyed and not isinstance(error.result, Mapping):
        hint = "the values are right, so pass `returns` to name them"
    elif len(arrays) == len(blocks):
        pairs = zip(arrays, blocks, strict=True)
        hint = next((_hint(a.shape, b.shape) for a, b in pairs if a.shape != b.shape), "")
    hint = "is a `return` missing?" if "is None" in str(error) else hint
    return Fault("shape", f"{error}: {hint}" if hint else str(error))


def _arrays_in(result: Any) -> list[Floats]:
    if isinstance(result, Mapping):
        result = list(result.values())
    try:
        parts = result if isinstance(result, tuple | list) else [result]
        return [to_numpy(part).astype(complex).real for part in parts]
    except (TypeError, ValueError):
        return []


def _order_that_fits(arrays: list[Floats], blocks: list[Block], true: Floats) -> list[str] | None:
    def fits(array: Floats, block: Block) -> bool:
        values = true[block.entries]
        return array.size == values.size and np.allclose(array.ravel(), values, 1e-3, 0)

    if 1 < len(arrays) == len(blocks) <= _MOST_PERMUTED_BLOCKS:
        for order in itertools.permutations(blocks):
            if all(map(fits, arrays, order)):
                return [block.name for block in order]
    return None


def _hint(found: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    if math.prod(found) == math.prod(wanted):
        if len(found) == 2 and found == wanted[::-1]:
            return "is it transposed?"
        return "reshape it, or `theta - rate * gradient` will broadcast"
    if not found:
        return "a sum over all axes where one was meant?"
    if len(found) == 2 and found[0] == math.prod(wanted) and min(found) > 1:
        return "has an (n,) array met an (n, 1) one and broadcast to (n, n), or is a sum missing?"
    if len(found) > len(wanted):
        return "is a sum over the rows missing?"
    return f"{counted(math.prod(found), 'value')} for {counted(math.prod(wanted), 'parameter')}"
