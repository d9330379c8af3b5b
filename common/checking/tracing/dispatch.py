"""Every call from a loss into a library passes through here.

A call on data alone is simply made. A call that involves a variable goes to its rule.
"""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from trigrad.checking.tracing.flavours import Column, Matrix, is_pandas, plain
from trigrad.checking.tracing.recording import as_array
from trigrad.checking.tracing.stand_in import RULES, StandIn
from trigrad.checking.tracing.tape import active
from trigrad.checking.user_code import is_users, name_of

_SCALARS = (int, float, complex, str, bytes, type(None), np.generic, np.dtype, range)
# Objects with one of these can be handed a variable: tables, sparse matrices, distributions, np.r_.
_TAKES_ARRAYS = ("dot", "logpdf", "logpmf", "standard_normal", "concatenate")
_UNDER_PLAIN_NAMES = {("math", ""), ("numpy", ""), ("numpy", "lib"), ("scipy", "special")}
_TAKE_ITERATORS = (math.fsum, math.prod, np.fromiter)
_GIVE_PLAIN_ARRAYS = (np.array, np.asarray, np.ravel, np.where, np.outer, np.diag, np.einsum)


class Foreign:
    """A library's module, function or object, as the loss sees it while it is traced."""

    __slots__ = ("_columns", "_real")
    __array_priority__ = __pandas_priority__ = 9_000

    def __init__(self, real: Any) -> None:
        self._real = real
        self._columns: dict[str, StandIn] = {}  # variables that the loss has put in a table

    def __getattr__(self, name: str) -> Any:
        if name in self._columns:
            return self._columns[name]
        if self._columns and name in self._real.columns:
            return self[name]
        if self._columns and name == "index":
            return wrap(self._real.index)
        if name == "dtype" and isinstance(self._real, type):
            return np.dtype(self._real)  # how NumPy reads `dtype=float` from a stranger
        return wrap(getattr(self.unwrapped(), name))

    def unwrapped(self) -> Any:
        if self._columns:
            active().refuse("pandas was given a column that depends on the parameters")
        return self._real

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        if any(self._real is function for function in _TAKE_ITERATORS):
            args = (list(args[0]), *args[1:])
        return active().dispatch(self._real, args, options)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self._columns[key] if key in self._columns else wrap(self._real[key])
        return active().dispatch(operator.getitem, (self, key), {}, RULES["getitem"])

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, str) and isinstance(value, StandIn) and value.is_variable:
            self._columns[key] = Column(value.node)
        else:
            active().dispatch(operator.setitem, (self, key, value), {}, RULES["setitem"])

    def __len__(self) -> int:
        return len(self._real)

    def __iter__(self) -> Iterator[Any]:
        return map(wrap, self.unwrapped())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.unwrapped(), dtype, copy=copy)

    def __hash__(self) -> int:
        return hash(self._real)


def _forward(name: str, reflected: bool = False) -> Callable[..., Any]:
    function = {"bool": bool, "repr": repr}.get(name) or getattr(operator, f"__{name}__")

    def method(*operands: Any) -> Any:
        return active().dispatch(function, operands[::-1] if reflected else operands, {}, in_turn)

    def in_turn(*operands: Any) -> Any:
        if name == "matmul" or (name == "mul" and any(hasattr(x, "getH") for x in operands)):
            return RULES["matmul"](*operands)  # in SciPy's sparse matrices, * is @
        return function(*map(as_array, operands))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"):
    setattr(Foreign, f"__{_name}__", _forward(_name))
    setattr(Foreign, f"__r{_name}__", _forward(_name, reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", "invert", "contains"):
    setattr(Foreign, f"__{_name}__", _forward(_name))
for _name in ("bool", "repr"):
    setattr(Foreign, f"__{_name}__", _forward(_name))


def wrap(value: Any) -> Any:
    """What a library hands to the loss, ready to meet a variable."""
    kind = type(value)
    if kind is np.ndarray:
        return StandIn(None, value) if value.dtype.kind in "biufc" else value
    if isinstance(value, (*_SCALARS, StandIn, Foreign)):
        return value
    if kind is np.matrix:
        return Matrix(None, value)
    if kind is tuple or (kind is list and value and isinstance(value[0], np.ndarray)):
        return kind(map(wrap, value))
    if is_users(value) or (isinstance(value, type) and issubclass(value, BaseException)):
        return value
    if isinstance(value, ModuleType) or (callable(value) and not hasattr(kind, "__enter__")):
        return Foreign(value)
    return Foreign(value) if any(hasattr(kind, name) for name in _TAKES_ARRAYS) else value


class _Arguments:
    """A call's arguments with data as real arrays, and variables as ordinary stand-ins."""

    def __init__(self, args: Any, options: dict[str, Any]) -> None:
        self.variable = False
        self.flavour: type[StandIn] = StandIn
        self.args = [self._unwrap(value) for value in args]
        self.options = {name: self._unwrap(value) for name, value in options.items()}

    def _unwrap(self, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return value
        if type(value) in (list, tuple):
            return type(value)([self._unwrap(part) for part in value])
        if type(value) is dict:
            return {name: self._unwrap(part) for name, part in value.items()}
        if type(value) is np.ndarray:
            value = StandIn(None, value)  # the loss may have written a variable into it
        elif isinstance(value, Foreign):
            value = value.unwrapped()
        if isinstance(value, Matrix | np.matrix):
            self.flavour = Matrix
        elif isinstance(value, Column) or is_pandas(value):
            self.flavour = Column
        if not isinstance(value, StandIn):
            return value
        if not value.is_variable:
            return value.layout
        self.variable = True
        return value if type(value) is StandIn else plain(value)


def dispatch(
    as_users: Callable[[FunctionType], Any],
    function: Any,
    args: Any,
    options: dict[str, Any],
    rule: Callable[..., Any] | None = None,
) -> Any:
    """Make one call. `as_users` lets a library's Python function be traced like the user's."""
    call = _Arguments(args, options)
    if not call.variable:
        return wrap(function(*call.args, **call.options))
    rule = rule or _find_rule(function)
    if rule is None:
        source = inspect.unwrap(function)
        if not isinstance(source, FunctionType):
            active().refuse(f"there is no rule for {name_of(function)}")
        return as_users(source)(*map(wrap, call.args), **call.options)
    if call.flavour is Matrix:
        call.args = [np.asarray(x) if isinstance(x, np.matrix) else x for x in call.args]
    if not call.args and "a" in call.options:  # NumPy's name for the array
        call.args = [call.options.pop("a")]
    out = call.options.pop("out", None)
    if isinstance(function, np.ufunc):
        out = call.args.pop() if len(call.args) > function.nin else out
        result = _call_ufunc(rule, call.args, call.options, out)
    else:
        result = rule(*call.args, **call.options)
    if out is not None:
        result = _write(out, result)
    if call.flavour is StandIn or not isinstance(result, StandIn) or not result.ndim:
        return wrap(result)
    return result if function in _GIVE_PLAIN_ARRAYS else _flavoured(result, function, call)


def _call_ufunc(rule: Any, args: list[Any], options: dict[str, Any], out: Any) -> Any:
    where = options.get("where", True)
    if where is True:
        return rule(*map(as_array, args)) if rule is not RULES["matmul"] else rule(*args)
    # What is left out is often undefined there, and its slope would be NaN.
    result = rule(*(np.where(where, as_array(value), 1.0) for value in args))
    return np.where(where, result, 0.0 if out is None else _single(out))


def _single(out: Any) -> Any:
    return out[0] if isinstance(out, tuple) else out


def _write(out: Any, result: Any) -> Any:
    out = _single(out)
    if not out.shape:
        return result  # `total += x` makes a new number, and leaves the old one's other names alone
    RULES["setitem"](out, ..., result)
    return out


def _flavoured(result: StandIn, function: Any, call: _Arguments) -> StandIn:
    if call.flavour is Column:
        return Column(None, result.layout)
    second = call.args[1] if len(call.args) > 1 else None
    if function is operator.getitem:
        return Matrix.of(result, isinstance(second, tuple) and np.isscalar(second[-1]))
    axis = call.options.get("axis", second)
    return Matrix.of(result, isinstance(axis, int) and axis == 1 and call.args[0].ndim == 2)


def _find_rule(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, np.ufunc):
        return RULES.get(function.__name__)
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        family = "ufunc" if isinstance(owner, np.ufunc) else "object"
        found = RULES.get(f"{family}.{function.__name__}")
        return found and partial(found, owner)
    if isinstance(function, np.vectorize) or hasattr(function, "rvs"):
        return partial(RULES["object.__call__"], function)
    package, _, rest = (getattr(function, "__module__", None) or "").partition(".")
    section, name = rest.partition(".")[0], getattr(function, "__name__", "")
    names = [f"{package}.{section}.{name}", f"{section or package}.{name}", f"{package}.{name}"]
    if (package, section) in _UNDER_PLAIN_NAMES:
        names.append(name)
    return next((RULES[name] for name in names if name in RULES), None)
