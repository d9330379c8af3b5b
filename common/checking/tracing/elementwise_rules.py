"""Rules for what works entry by entry: NumPy's ufuncs, `math`, choices and conversions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from trigrad.checking.tracing.flavours import Column
from trigrad.checking.tracing.recording import alike, apply, as_array, numbers, rule, truth
from trigrad.checking.tracing.stand_in import RULES, StandIn
from trigrad.checking.tracing.tape import active

_DIRECT = (
    *("add", "subtract", "multiply", "divide", "negative", "remainder", "absolute", "conjugate"),
    *("exp", "expm1", "log", "log1p", "sqrt", "logaddexp", "maximum", "minimum"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("floor", "ceil", "trunc", "sign", "isnan", "isfinite", "less", "less_equal", "equal"),
)
RULES.update({name: partial(apply, name) for name in _DIRECT})


def _logical(operation: str, *operands: Any) -> Any:
    return StandIn(active().record(operation, tuple(map(truth, operands))))


def _either(on_truths: Callable[..., Any], name: str) -> Callable[..., Any]:
    """NumPy's + and * of two masks are masks again."""
    return lambda a, b: (
        on_truths(a, b) if a.dtype == bool and b.dtype == bool else apply(name, a, b)
    )


_and, _or, _not = (partial(_logical, f"logical_{name}") for name in ("and", "or", "not"))
_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": _either(_or, "add"),
    "multiply": _either(_and, "multiply"),
    "logical_and bitwise_and": _and,
    "logical_or bitwise_or": _or,
    "logical_not invert": _not,
    "logical_xor bitwise_xor not_equal": lambda a, b: _not(a == b),
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "isinf": lambda x: abs(x) == math.inf,
    "signbit": lambda x: x < 0,
    "positive": lambda x: x * 1,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "cbrt": lambda x: np.sign(x) * abs(x) ** (1 / 3),
    "fabs": abs,
    "exp2": lambda x: np.exp(x * math.log(2)),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "logaddexp2": lambda a, b: np.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    "hypot": lambda *sides: np.sqrt(sum(side * side for side in sides)),
    "fmax": np.maximum,
    "fmin": np.minimum,
    "floor_divide": lambda a, b: np.floor(a / b),
    "fmod": lambda a, b: a - np.trunc(a / b) * b,
    "rint": partial(apply, "round"),
    "copysign": lambda a, b: np.where(b < 0, -abs(a), abs(a)),
    "heaviside": lambda x, at_zero: np.where(x == 0, at_zero, x > 0),
    "deg2rad radians": lambda x: x * (math.pi / 180),
    "rad2deg degrees": lambda x: x * (180 / math.pi),
    "conj": np.conjugate,
    "real attribute.real": lambda x: apply("real", x) if x.dtype.kind == "c" else x,
    "imag attribute.imag": lambda x: apply("imag", x) if x.dtype.kind == "c" else 0 * x,
    "angle": lambda z: np.arctan2(z.imag, z.real),
    "builtins.complex": lambda real, imag=0: real + 1j * imag,
    "round around": lambda x, decimals=0: np.rint(x * 10.0**decimals) / 10.0**decimals,
    "math.log": lambda x, base=math.e: np.log(x) / np.log(base),
    "math.fsum": sum,
    "math.prod": math.prod,
    "math.dist": lambda p, q: np.linalg.norm(as_array(p) - as_array(q)),
    "math.floor": lambda x: math.floor(numbers(x)),
    "math.ceil": lambda x: math.ceil(numbers(x)),
    "math.isclose": lambda *pair, **options: math.isclose(*numbers(pair), **options),
    **{
        f"math.a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
}
for _names, _formula in _FORMULAS.items():
    rule(*_names.split())(_formula)
RULES["math.fmod"], RULES["math.remainder"] = np.fmod, lambda a, b: a - np.rint(a / b) * b


@rule("power", "float_power", "math.pow")
def _power(base: Any, exponent: Any) -> Any:
    base, exponent = as_array(base), as_array(exponent)
    if isinstance(exponent, StandIn) or exponent.dtype.kind == "c":
        return apply("power", base, exponent)
    if exponent.ndim:
        # The slope of x**0 is 0 * x**-1, which is NaN at 0.
        return apply("power", base if exponent.all() else np.where(exponent, base, 1), exponent)
    # A whole exponent is part of the code: it compiles to products, and allows a negative base.
    if exponent % 1 == 0 and abs(exponent) <= 64:
        return apply("power", base, settings=(int(exponent),))
    return np.sqrt(base) if exponent == 0.5 else apply("power", base, exponent)


@rule("where")
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(numbers(condition))
    return StandIn(active().record("where", (truth(condition), *alike(*choices))))


@rule("select")
def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    pairs = reversed(list(zip(conditions, choices, strict=True)))
    return reduce(lambda rest, pair: where(*pair, rest), pairs, default)


@rule("piecewise")
def _piecewise(x: Any, conditions: Any, pieces: Any) -> Any:
    masks = list(np.atleast_2d(numbers(conditions)))
    result = 0 * x
    for mask, piece in zip([*masks, ~np.any(masks, axis=0)], pieces, strict=False):
        result[mask] = piece(x[mask]) if callable(piece) else piece
    return result


@rule("clip")
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@rule("nan_to_num")
def _nan_to_num(x: Any, copy: bool = True, **options: Any) -> Any:
    nan, high, low = np.nan_to_num([math.nan, math.inf, -math.inf], **options)
    return _select([np.isnan(x), x == math.inf, x == -math.inf], [nan, high, low], x)


@rule("sinc")
def _sinc(x: Any) -> Any:
    angle = math.pi * np.where(x == 0, 1, x)
    return np.where(x == 0, 1, np.sin(angle) / angle)


@rule("asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "asarray_chkfinite")
def convert(x: Any, dtype: Any = None, *_: Any, copy: bool | None = None, **__: Any) -> Any:
    """Floats stay in float64: the derivative wanted is that of the formula, not of its rounding."""
    x = as_array(x)
    kind = x.dtype.kind if dtype is None else np.dtype(dtype).kind
    if kind in "iu" and x.dtype != bool:
        return x.numbers().astype(dtype)
    if kind == "b":
        return StandIn(truth(x))
    if kind == x.dtype.kind and not copy:
        return x
    return apply("as_complex", x) if kind == "c" else StandIn(alike(x.real)[0])


@rule("array", "copy", "fromiter")
def _array(x: Any, dtype: Any = None, *, ndmin: int = 0, copy: Any = True, **_: Any) -> Any:
    x = convert(x, dtype, copy=copy)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x


RULES["method.astype"] = RULES["astype"] = lambda x, dtype, **_: _array(x, dtype)
RULES["pandas.Series"] = lambda data, index=None, name=None: Column(convert(data).node)
for _name, _ufunc in {"add": np.add, "sub": np.subtract, "mul": np.multiply}.items():
    RULES[f"object.{_name}"] = _ufunc
RULES["method.copy"] = lambda x, order=None: _array(x)
RULES["method.tolist"] = lambda x: [row.tolist() for row in x] if x.ndim else x
rule("float64", "float32", "longdouble")(lambda x: convert(x, float))


@rule("builtins.float", "method.item")
def _scalar(x: Any, *position: int) -> Any:
    return x.ravel()[position] if position else StandIn(alike(x.reshape(()))[0])
