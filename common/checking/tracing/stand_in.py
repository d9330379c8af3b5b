"""The array that a loss receives in place of NumPy's."""

from __future__ import annotations

import dis
import math
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from trigrad.checking.tracing.memory import Memory, owner_of
from trigrad.checking.tracing.tape import ACTIVE, Node, active

# Methods that do what NumPy's function of the same name does.
_METHODS = frozenset(
    {"all", "any", "argmax", "argmin", "argsort", "argpartition", "clip", "conj", "conjugate"}
    | {"cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel"}
    | {"repeat", "round", "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace"}
    | {"var"}
)
# By name: NumPy's functions, "method.NAME", "attribute.NAME", and other libraries' functions.
RULES: dict[str, Callable[..., Any]] = {}


class StandIn(NDArrayOperatorsMixin):
    """Either a real array of data, or a variable: a value that depends on the parameters.

    Data needs a stand-in too, for `X.dot(w)`, and since a write can turn it into a variable.
    This is no subclass of ndarray, so compiled code cannot read it and cut the derivative unseen.
    """

    __slots__ = ("_layout", "_node", "_version")
    __array_priority__ = __pandas_priority__ = 10_000
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: Node | None, layout: NDArray[Any] | None = None) -> None:
        self._node, self._layout = node, layout
        self._version = -1 if node is None else 0

    @property
    def memory(self) -> Memory | None:
        tape = ACTIVE.get(None)
        if self._layout is None or tape is None:
            return None
        return tape.memories.get(id(owner_of(self._layout)))

    @property
    def is_variable(self) -> bool:
        return self._node is not None or self.memory is not None

    @property
    def node(self) -> Node:
        """The variable's value as it is now, after any writes to the memory that it views."""
        memory = self.memory
        if memory and memory.version != self._version:
            self._node, self._version = memory.read(self.layout), memory.version
        assert self._node is not None
        return self._node

    @property
    def layout(self) -> NDArray[Any]:
        """The real array; of a variable's, only the address and the strides mean anything."""
        if self._layout is None:
            self._layout = np.empty(self.node.shape, self.node.dtype)
            Memory(self._layout, self._node)
        return self._layout

    @property
    def _described(self) -> Any:
        return self._node if self._layout is None else self._layout

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._described.shape)

    @shape.setter
    def shape(self, shape: tuple[int, ...]) -> None:
        self._node, self._layout, self._version = None, self.reshape(shape).layout, -1

    @property
    def dtype(self) -> Any:
        return self._described.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def overwrite(self, values: Node) -> None:
        """Replace every entry, in this array and in all that share its memory."""
        if self._layout is None:
            self._node = values
        else:
            self.writable_memory().write(self._layout, values)

    def writable_memory(self) -> Memory:
        layout = self.layout
        return self.memory or Memory(owner_of(layout), None)

    def numbers(self) -> NDArray[Any]:
        """The real numbers, for a decision or an index, which have no derivative."""
        return active().decide(self.node) if self.is_variable else self.layout

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _dispatch(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _dispatch(function, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self.is_variable and self.dtype != bool:
            active().refuse("a library turned the parameters into plain numbers")
        return np.array(self.numbers(), dtype, copy=copy)

    def __float__(self) -> float:
        if self.is_variable and self.dtype != bool:
            caller = sys._getframe(1)
            # The one operator that converts like this is %, as it formats a message.
            if dis.opname[caller.f_code.co_code[caller.f_lasti]] != "BINARY_OP":
                active().refuse("a library turned a parameter into a plain number")
        return float(self.numbers().item())

    def __bool__(self) -> bool:
        return bool(self.numbers())

    def __int__(self) -> int:
        return int(self.numbers().item())

    def __index__(self) -> int:
        if self.ndim or self.numbers() % 1:
            raise TypeError("only whole numbers can be used as an index")
        return int(self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.numbers().item(), digits)

    def __format__(self, spec: str) -> str:
        return format(active().value(self.node) if self.is_variable else self.layout, spec)

    def __repr__(self) -> str:
        return format(self) if ACTIVE.get(None) else f"<traced array of shape {self.shape}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, key: Any) -> Any:
        return _dispatch(operator.getitem, (self, key), {}, RULES["getitem"])

    def __setitem__(self, key: Any, value: Any) -> None:
        _dispatch(operator.setitem, (self, key, value), {}, RULES["setitem"])

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "flat":
            return self.reshape(-1)
        if name in _METHODS or f"method.{name}" in RULES:
            return partial(self._call_method, name)
        if self.is_variable and f"attribute.{name}" not in RULES:
            raise AttributeError(f"a traced array has no attribute {name!r}")
        return _dispatch(operator.attrgetter(name), (self,), {}, RULES.get(f"attribute.{name}"))

    def _call_method(self, name: str, /, *args: Any, **options: Any) -> Any:
        def method(array: Any, *args: Any, **options: Any) -> Any:
            return getattr(array, name)(*args, **options)

        rule = RULES[name if name in _METHODS else f"method.{name}"]
        return _dispatch(method, (self, *args), options, rule)


def _dispatch(function: Any, args: Any, options: Any, rule: Any = None) -> Any:
    return active().dispatch(function, args, options, rule)
