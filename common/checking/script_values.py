"""The small language of `--at`, `--args` and `--bounds`: numbers, lists and a script's names."""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from trigrad.errors import InputError
from trigrad.text import plain

_MOST_CHARACTERS = 100_000
_MOST_ENTRIES = 20_000_000
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf}
_FILLERS: dict[str, Callable[[tuple[int, ...]], Any]] = {
    "zeros": np.zeros,
    "ones": np.ones,
    "randn": lambda shape: np.random.default_rng(0).standard_normal(shape),
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_HELP = "Write numbers, lists, zeros(3), ones(2,3), randn(3) or names from the script: w=[1,2],b=0."


def parse(text: str, option: str) -> dict[str | None, ast.expr]:
    """`w=0,b=1` by name; a value without a name, or a row of them, under None."""
    try:
        if len(text) > _MOST_CHARACTERS:
            raise ValueError("it is too long")
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse(f"f({text}\n)", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
            raise ValueError("its brackets do not match")
        named: dict[str | None, ast.expr] = {word.arg: word.value for word in call.keywords}
        if bool(call.args) == bool(named) or None in named or len(named) < len(call.keywords):
            raise ValueError("give each value a name of its own, or give none a name")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise _unreadable(option, text, getattr(error, "msg", error)) from None
    return named or {None: call.args[0] if len(call.args) == 1 else ast.List(call.args, ast.Load())}


def names_used(value: ast.expr) -> set[str]:
    return {node.id for node in ast.walk(value) if isinstance(node, ast.Name)}


def evaluate(value: ast.expr, names: Mapping[str, Any], option: str) -> Any:
    """A whole number stays one only as an argument, where it may be a count."""
    try:
        with np.errstate(all="ignore"):
            result = _evaluate(value, {**_CONSTANTS, **names})
        return float(result) if option == "--at" and type(result) is int else result
    except (ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read {option}: {plain(error)[:200]}. {_HELP}") from None


def parse_bounds(text: str) -> Any:
    """`0,None` for all the parameters, or `sigma=(0,None)` by name."""

    def pair(value: ast.expr) -> tuple[Any, ...]:
        if not isinstance(value, ast.List | ast.Tuple) or len(value.elts) != 2:
            raise InputError("Write --bounds as 0,None or as sigma=(0,None),p=(0,1).")
        return tuple(evaluate(side, {}, "--bounds") for side in value.elts)

    pairs = {name: pair(value) for name, value in parse(text, "--bounds").items()}
    return pairs.get(None, pairs)


def _evaluate(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.Name(id=name):
            if name not in names:
                raise ValueError(f"the script sets no {name} before it trains")
            return names[name]
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            values = [_evaluate(part, names) for part in parts]
            if sum(map(np.size, values)) > _MOST_ENTRIES:
                raise ValueError(f"there are more than {_MOST_ENTRIES:,} entries")
            is_block = len({np.shape(value) for value in values}) == 1
            return np.array(values, float) if is_block else tuple(values)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _ARITHMETIC:
            return _ARITHMETIC[type(sign)](_number(operand, names))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _ARITHMETIC:
            a, b = _number(left, names), _number(right, names)
            _limited(np.broadcast_shapes(np.shape(a), np.shape(b)))
            return _ARITHMETIC[type(sign)](a, b)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args, keywords=[]):
            if name == "array" and len(args) == 1:
                return _evaluate(args[0], names)
            if name in _FILLERS and args:
                lengths = np.concatenate([np.ravel(_number(arg, names)) for arg in args])
                if len(lengths) > 32 or np.any(lengths % 1 != 0):
                    raise ValueError(f"{name} takes a few whole numbers")
                return _FILLERS[name](_limited(tuple(map(int, lengths))))
    raise ValueError(f"{ast.unparse(node)} is not understood")


def _number(node: ast.expr, names: Mapping[str, Any]) -> Any:
    value = _evaluate(node, names)
    if not isinstance(value, int | float | np.ndarray | np.number):
        raise ValueError(f"{ast.unparse(node)} is not a number")
    return value


def _limited(shape: tuple[int, ...]) -> tuple[int, ...]:
    if math.prod(shape) > _MOST_ENTRIES:
        raise ValueError(f"there are more than {_MOST_ENTRIES:,} entries")
    return shape


def _unreadable(option: str, text: str, reason: object) -> InputError:
    return InputError(f"Cannot read {option} {plain(text[:60])!r}: {reason}. {_HELP}")
