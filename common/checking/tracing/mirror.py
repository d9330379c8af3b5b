"""A private twin of the user's code and data, in which libraries are seen through `Foreign`.

NumPy's protocols do not cover `np.asarray`, `np.zeros`, `float`, `math` or `X.dot`. Patching
those would show in other threads, so nothing is patched: each function is made again from the
same code, with globals, closure and objects of its own.
"""

from __future__ import annotations

import builtins
import copy
from abc import ABCMeta
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from trigrad.checking.tracing.dispatch import Foreign, wrap
from trigrad.checking.tracing.flavours import Matrix
from trigrad.checking.tracing.stand_in import StandIn
from trigrad.checking.user_code import attributes, is_users

_PLAIN = (int, float, str, bool, type(None))
_WRAPPED_PACKAGES = ("numpy", "scipy", "pandas", "math", "sklearn", "statsmodels")
_NOT_INHERITED = ("__slots__", "__dict__", "__weakref__", "_abc_impl", "__abstractmethods__")


class _Globals(dict[str, Any]):
    """A module's globals, mirrored one by one as they are read."""

    def __init__(self, mirror: Mirror, real: dict[str, Any]) -> None:
        super().__init__(__name__=real.get("__name__", "__main__"), __builtins__=mirror.builtins)
        self.update(__package__=real.get("__package__"), __spec__=real.get("__spec__"))
        self._mirror, self._real, self.first = mirror, real, dict(self)

    def __missing__(self, name: str) -> Any:
        self[name] = self.first[name] = self._mirror.of(self._real[name])
        return self[name]


class _Module:
    def __init__(self, names: _Globals) -> None:
        vars(self)["_names"] = names

    def __getattr__(self, name: str) -> Any:
        try:
            return self._names[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name: str, value: Any) -> None:
        self._names[name] = value


class Mirror:
    def __init__(self, as_array: Callable[[Any], Any] = wrap) -> None:
        self._as_array = as_array
        self._twins: dict[int, tuple[Any, Any]] = {}  # holding the original keeps its id unique
        self._globals: dict[int, _Globals] = {}
        # The original, its twin, and what the twin held at first.
        self._namespaces: list[tuple[dict[str, Any], dict[str, Any], dict[str, Any]]] = []
        self._cells: list[tuple[CellType, CellType, Any]] = []
        self.builtins = {
            **vars(builtins),
            "float": Foreign(float),
            "complex": Foreign(complex),
            "isinstance": _isinstance,
            "__import__": lambda *args, **options: self.of(__import__(*args, **options)),
        }

    def of(self, thing: Any) -> Any:
        if type(thing) in _PLAIN or isinstance(thing, StandIn):
            return thing
        if id(thing) not in self._twins:
            self._remember(thing, self._build(thing))
        return self._twins[id(thing)][1]

    def function(self, real: FunctionType) -> FunctionType:
        cells = [self._cell(cell) for cell in real.__closure__ or ()]
        names = self._module_globals(real.__globals__)
        closure = tuple(twin for twin, _ in cells)
        twin = FunctionType(real.__code__, names, real.__name__, None, closure)
        self._remember(real, twin)
        for (cell, is_new), original in zip(cells, real.__closure__ or (), strict=True):
            if is_new:
                with suppress(ValueError):  # a cell that is still empty
                    cell.cell_contents = self.of(original.cell_contents)
                    self._cells.append((original, cell, cell.cell_contents))
        twin.__defaults__ = self.of(real.__defaults__)
        twin.__kwdefaults__ = self.of(real.__kwdefaults__)
        self._fill(vars(twin), vars(real))
        return twin

    def write_back(self) -> None:
        """Pass on the plain numbers that the loss has set, such as a count of its calls."""
        for real, twin, first in self._namespaces:
            for name, value in twin.items():
                if type(value) in _PLAIN and name in real and first.get(name, twin) is not value:
                    real[name] = value
        for real_cell, twin_cell, first_value in self._cells:
            value = twin_cell.cell_contents
            if type(value) in _PLAIN and value is not first_value:
                real_cell.cell_contents = value

    def _remember(self, thing: Any, twin: Any) -> Any:
        self._twins[id(thing)] = thing, twin
        return twin

    def _build(self, thing: Any) -> Any:
        if type(thing) is np.ndarray:
            return self._as_array(thing)
        if isinstance(thing, MethodType) and is_users(thing.__func__):
            return MethodType(self.of(thing.__func__), self.of(thing.__self__))
        if isinstance(thing, partial):
            return partial(self.of(thing.func), *self.of(thing.args), **self.of(thing.keywords))
        if isinstance(thing, staticmethod | classmethod):
            return type(thing)(self.of(thing.__func__))
        if isinstance(thing, property):
            return property(self.of(thing.fget), self.of(thing.fset), self.of(thing.fdel))
        if isinstance(thing, cached_property):
            return cached_property(self.of(thing.func))
        if isinstance(thing, np.vectorize):
            return Foreign(np.vectorize(self.of(thing.pyfunc)))
        if isinstance(thing, dict | list | deque | tuple):
            return self._container(thing)
        if is_users(thing) or isinstance(thing, SimpleNamespace):
            return self._users(thing)
        home = thing.__name__ if isinstance(thing, ModuleType) else _module_of(thing)
        is_wrapped = home.partition(".")[0] in _WRAPPED_PACKAGES or thing is float
        return wrap(thing) if is_wrapped else thing

    def _container(self, thing: Any) -> Any:
        if isinstance(thing, tuple):
            kind = self.of(type(thing)) if is_users(thing) else type(thing)
            if kind is tuple or hasattr(kind, "_fields"):
                return tuple.__new__(kind, map(self.of, thing))
            return thing
        twin = self._remember(thing, copy.copy(thing))
        if isinstance(thing, dict):
            self._fill(twin, thing)
        else:
            twin.clear()
            twin.extend(map(self.of, thing))
        return twin

    def _users(self, thing: Any) -> Any:
        if isinstance(thing, FunctionType):
            return self.function(thing)
        if isinstance(thing, ModuleType):
            return _Module(self._module_globals(vars(thing)))
        if isinstance(thing, type):
            return self._class(thing)
        kind = self.of(type(thing))
        if id(thing) in self._twins:
            return self.of(thing)  # its class's methods refer to it
        if kind is type(thing) and kind is not SimpleNamespace:
            return thing
        twin = self._remember(thing, kind() if kind is SimpleNamespace else object.__new__(kind))
        self._fill(vars(twin), attributes(thing))
        return twin

    def _class(self, real: type) -> type:
        # A class that builds on a library's own, such as an exception or an Enum, stays itself.
        bases = [base.__name__ for base in real.__mro__ if not is_users(base)]
        if type(real) not in (type, ABCMeta) or set(bases) - {"object", "ABC", "Generic", "tuple"}:
            return real
        parents = tuple(map(self.of, real.__bases__))
        if id(real) in self._twins:
            return self.of(real)  # type: ignore[no-any-return]
        members = {
            name: member
            for name, member in vars(real).items()
            if name not in _NOT_INHERITED
            and not isinstance(member, MemberDescriptorType | GetSetDescriptorType)
        }
        twin: type = self._remember(real, type(real)(real.__name__, parents, members))
        for name, member in members.items():
            if isinstance(member, FunctionType) or not name.startswith("__"):
                setattr(twin, name, self.of(member))
                if isinstance(member, cached_property):
                    vars(twin)[name].__set_name__(twin, name)
        return twin

    def _module_globals(self, real: dict[str, Any]) -> _Globals:
        if id(real) not in self._globals:
            twin = self._globals[id(real)] = _Globals(self, real)
            self._namespaces.append((real, twin, twin.first))
        return self._globals[id(real)]

    def _cell(self, real: CellType) -> tuple[CellType, bool]:
        is_new = id(real) not in self._twins
        if is_new:
            self._remember(real, CellType())
        return self.of(real), is_new

    def _fill(self, twin: dict[Any, Any], real: dict[Any, Any]) -> None:
        first = {name: self.of(value) for name, value in list(real.items())}
        twin.update(first)
        self._namespaces.append((real, twin, first))


def _module_of(thing: Any) -> str:
    owner = getattr(thing, "__self__", None)
    if owner is not None and not isinstance(owner, ModuleType):
        return type(owner).__module__
    return getattr(thing, "__module__", None) or type(thing).__module__


def _isinstance(value: Any, kinds: Any) -> bool:
    """`isinstance` as it would answer if nothing stood in for anything."""
    if isinstance(kinds, tuple):
        return any(_isinstance(value, kind) for kind in kinds)
    if isinstance(value, Matrix):
        value = np.empty((0, 0)).view(np.matrix)
    elif isinstance(value, StandIn):
        value = np.empty(0) if value.ndim else np.float64(0)
    value, kinds = (x.unwrapped() if isinstance(x, Foreign) else x for x in (value, kinds))
    return isinstance(value, kinds)
