"""Calling one of the user's functions the way it was written to be called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Autodiff
from trigrad.checking.parameters import Block, Layout, imported_autodiffs, owner
from trigrad.errors import InputError
from trigrad.text import listing, suggestion

Function = Callable[..., Any]
Args = tuple[Any, ...] | dict[str, Any]
DOUBLE, SINGLE = np.dtype(np.float64), np.dtype(np.float32)


def unchanged(thing: Any) -> Any:
    return thing


def map_args(convert: Callable[[Any], Any], args: Args) -> Args:
    if isinstance(args, dict):
        return {name: convert(value) for name, value in args.items()}
    return tuple(map(convert, args))


def values_of(args: Args) -> list[Any]:
    return list(args.values() if isinstance(args, dict) else args)


def is_data(value: Any) -> bool:
    """Whether this is an array of numbers: NumPy's, or a backend's."""
    return bool(value.dtype.kind in "biuf" if type(value) is np.ndarray else owner(value))


@dataclass(frozen=True)
class Caller:
    """Passes parameters first, by name, or as attributes of a method's object."""

    function: Function
    args: Args
    by_name: bool
    holder: Any = None  # with `wrt`, the object whose attributes are the parameters

    def __call__(self, at: Any, args: Args, through: Callable[[Any], Any] = unchanged) -> Any:
        function, args = through(self.function), through(args)
        placed, named = ((), args) if isinstance(args, dict) else (args, {})
        if self.holder is not None:
            for path, value in at.items():
                _set_attribute(through(self.holder), path, value)
            return function(*placed, **named)
        return function(*placed, **at, **named) if self.by_name else function(at, *placed, **named)

    def named_args(self) -> dict[str, Any]:
        if isinstance(self.args, dict):
            return self.args
        names = argument_names(self.function)[0][self.holder is None :]
        return dict(zip(names, self.args, strict=False))

    def parameters_after(self, at: Any) -> Any:
        """The parameters as a call has left them."""
        return at if self.holder is None else read_attributes(self.holder, tuple(at))


def caller_for(function: Function, at: Any, args: Args, holder: Any) -> Caller:
    if not callable(function):
        raise InputError(f"Expected a function, but got a {type(function).__name__}.")
    if not isinstance(args, dict) and not isinstance(at, Mapping):
        return Caller(function, args, False, holder)
    names, takes_any = argument_names(function)
    if isinstance(args, dict) and not takes_any:
        args = {name: value for name, value in args.items() if name in names}
    has_names = isinstance(at, Mapping) and all(key in names for key in at)
    by_name = has_names or (isinstance(at, Mapping) and isinstance(args, dict) and takes_any)
    if by_name and not isinstance(args, dict):
        others = [name for name in names if name not in at]
        by_name = len(args) <= len(others)
        args = dict(zip(others, args, strict=False)) if by_name else args
    return Caller(function, args, by_name, holder)


def argument_names(function: Function) -> tuple[list[str], bool]:
    """The names that a function takes, and whether it takes any others too."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return [], True
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return names, any(p.kind is p.VAR_KEYWORD for p in parameters)


def read_attributes(holder: Any, paths: tuple[str, ...]) -> dict[str, Any]:
    found = {}
    for path in paths:
        try:
            found[path] = attrgetter(path)(holder)
        except AttributeError:
            known = [name for name in getattr(holder, "__dict__", ()) if name[0] != "_"]
            raise InputError(
                f"`wrt` names {path!r}, but the {type(holder).__name__} has only "
                f"{listing(known) or 'methods'}.{suggestion(path, known)}"
            ) from None
    return found


def _set_attribute(holder: Any, path: str, value: Any) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        holder = getattr(holder, parent)
    old = getattr(holder, name)
    # Writing in place reaches the array's other names and views, such as a list of parameters.
    is_array = getattr(old, "ndim", 0) and not hasattr(old, "iloc") and not owner(old)
    if is_array and old.dtype == value.dtype == DOUBLE and old.flags.writeable:
        old[...] = value
    else:
        setattr(holder, name, value)


@dataclass(frozen=True)
class Form:
    """The kind of object in which a function wants its parameters."""

    layout: Layout
    dtype: np.dtype[Any] | None = DOUBLE  # None keeps each block's own
    native: Autodiff | None = None
    on_overflow: Literal["ignore", "raise"] = "ignore"

    def parameters(self, x: NDArray[Any], keep_integers: bool = False) -> Any:
        def build(block: Block, values: NDArray[Any]) -> Any:
            dtype = self.dtype or block.dtype
            if x.dtype.kind == "c" or (dtype.kind != "f" and not keep_integers):
                dtype = x.dtype
            if self.native:
                return self.native.array(np.array(values, dtype))
            return block.rebuild(values.astype(dtype, copy=False))

        return self.layout.unflatten(x, build)

    def arguments(self, args: Args) -> Args:
        def convert(value: Any) -> Any:
            if not self.native or not is_data(value) or owner(value):
                return value
            return self.native.array(value, self.dtype if value.dtype.kind == "f" else None)

        return map_args(convert, args)

    def scope(self) -> AbstractContextManager[object]:
        """Full precision in whichever backends the function may be using."""
        with ExitStack() as scopes:
            scopes.enter_context(np.errstate(all="ignore", over=self.on_overflow))
            for autodiff in imported_autodiffs():
                scopes.enter_context(autodiff.scope())
            return scopes.pop_all()


def forms(layouts: list[Layout], args: Args, dtype: np.dtype[Any] | None) -> Iterator[Form]:
    """The forms to try, the most likely first."""
    given = [block.given for block in layouts[0].blocks] + values_of(args)
    owners = [autodiff for autodiff in map(owner, given) if autodiff][:1]
    natives: list[Autodiff | None] = [*owners, None, *imported_autodiffs()]
    for native in dict.fromkeys(natives):
        for precision in dict.fromkeys((dtype, DOUBLE, SINGLE)):
            for layout in layouts[-1:] if native else layouts:
                yield Form(layout, precision, native)
