"""Keeping the user's arrays and objects as they were, whatever their functions do to them."""

from __future__ import annotations

import copy
import random
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from trigrad.checking.tracing.memory import owner_of
from trigrad.checking.tracing.tape import LARGE
from trigrad.checking.user_code import attributes, is_users, names_in

_ATOMS = (int, float, complex, str, bytes, type(None), np.generic)
_OF_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__")
_MISSING = object()


def reachable(roots: Any, enter_code: bool = True) -> dict[int, Any]:
    """By id, all that the roots hold, and with `enter_code` all that their code mentions."""
    found: dict[int, Any] = {}
    waiting = [roots]
    while waiting:
        thing = waiting.pop()
        if not isinstance(thing, _ATOMS) and id(thing) not in found:
            found[id(thing)] = thing
            if enter_code or not isinstance(thing, FunctionType | type):
                waiting.extend(_held_by(thing))
    return found


def _held_by(thing: Any) -> Iterable[Any]:
    if isinstance(thing, dict):
        return thing.values()
    if isinstance(thing, list | tuple | set | deque):
        return thing
    if isinstance(thing, MethodType):
        return thing.__func__, thing.__self__
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, staticmethod | classmethod | property):
        return [getattr(thing, "__func__", None), getattr(thing, "fget", None)]
    if isinstance(thing, CellType):
        return [_contents(thing)]
    if isinstance(thing, ModuleType) or not (is_users(thing) or isinstance(thing, SimpleNamespace)):
        return [getattr(thing, "__wrapped__", None)] if callable(thing) else []
    if isinstance(thing, FunctionType):
        mentioned = [space[name] for space, name in _globals_of(thing) if name in space]
        defaults = thing.__defaults__, thing.__kwdefaults__
        return [*mentioned, *(thing.__closure__ or ()), *defaults, vars(thing)]
    if isinstance(thing, type):
        members = vars(thing).items()
        return [*thing.__bases__, *(m for name, m in members if callable(m) or name[:2] != "__")]
    return [type(thing), *attributes(thing).values()]


def _globals_of(function: FunctionType) -> list[tuple[dict[str, Any], str]]:
    """The globals that a function mentions, in its own module and in the user's others."""
    names, spaces = names_in(function.__code__), [function.__globals__]
    modules = (function.__globals__.get(name) for name in names)
    spaces += [vars(m) for m in modules if isinstance(m, ModuleType) and is_users(m)]
    return [(space, name) for space in spaces for name in names if name[:2] != "__"]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def private_copy(roots: tuple[Any, ...]) -> tuple[Any, ...]:
    """One deep copy, as far as a copy behaves like the original. `Snapshot` covers the rest.

    What a closure or a global refers to stays itself, since code cannot be pointed at the copy;
    so do arrays that share memory, since their copies would not.
    """
    held = reachable(roots, enter_code=False).values()
    kept = reachable([thing for thing in held if isinstance(thing, FunctionType | type)])
    arrays = [thing for thing in (*held, *kept.values()) if isinstance(thing, np.ndarray)]
    owners = Counter(id(owner_of(array)) for array in arrays)
    kept |= {id(array): array for array in arrays if owners[id(owner_of(array))] > 1}
    try:
        return copy.deepcopy(roots, kept)
    except Exception:
        return roots


class _Saved(NamedTuple):
    thing: Any
    differs: Callable[[], bool]
    put_back: Callable[[], Any]


class Snapshot:
    """The state of all that the roots reach, with or without large arrays' contents."""

    def __init__(self, roots: Any, enter_code: bool = True, copy_large: bool = True) -> None:
        self.things = list(reachable(roots, enter_code).values())
        self._saved = [saved for thing in self.things for saved in _save(thing, copy_large)]

    def changed(self) -> list[Any]:
        return [saved.thing for saved in self._saved if saved.differs()]

    def restore(self, generators: bool = True) -> None:
        for thing, differs, put_back in self._saved:
            if (generators or not _is_generator(thing)) and differs():
                with suppress(ValueError):  # an array that has since been locked or resized
                    put_back()


def _is_generator(thing: Any) -> bool:
    return isinstance(thing, np.random.Generator | np.random.RandomState | random.Random)


def _save(thing: Any, copy_large: bool) -> Iterator[_Saved]:
    if isinstance(thing, np.ndarray):
        if thing.size >= LARGE and not (copy_large and thing.flags.writeable):
            shape = thing.shape
            yield _Saved(thing, lambda: thing.shape != shape, lambda: None)
        elif thing.dtype.kind in "biufc":
            old = thing.copy()
            yield _Saved(thing, lambda: not _same_array(thing, old), lambda: _refill(thing, old))
    elif _is_generator(thing):
        yield _Saved(thing, lambda: True, _rewinder(thing))
    elif isinstance(thing, dict):
        yield _save_dict(thing, thing)
    elif isinstance(thing, list | deque | set):
        parts = list(thing)
        yield _Saved(
            thing, lambda: not _same(thing, parts), partial(_refill_collection, thing, parts)
        )
    elif isinstance(thing, CellType):
        yield from _save_attributes(thing, {"cell_contents": _contents(thing)})
    elif hasattr(type(thing), "iloc"):
        table = thing.copy()
        yield _Saved(thing, lambda: not thing.equals(table), lambda: thing.__init__(table.copy()))
    elif isinstance(thing, FunctionType) and is_users(thing):
        yield from (_save_name(space, name) for space, name in _globals_of(thing))
        yield from _save_attributes(thing, {name: getattr(thing, name) for name in _OF_A_FUNCTION})
        yield _save_dict(thing, vars(thing))
    elif isinstance(thing, type) and is_users(thing):
        yield _save_class(thing)
    elif isinstance(thing, SimpleNamespace) or (
        is_users(thing) and not isinstance(thing, ModuleType)
    ):
        own = getattr(thing, "__dict__", {})
        yield _save_dict(thing, own)
        yield from _save_attributes(
            thing, {k: v for k, v in attributes(thing).items() if k not in own}
        )


def _same_array(now: Any, old: Any) -> bool:
    if now.size < LARGE:
        return bool(now.shape == old.shape and now.tobytes() == old.tobytes())
    return np.array_equal(now, old) or np.array_equal(now, old, equal_nan=True)


def _refill(array: Any, old: Any) -> None:
    if array.shape != old.shape:
        array.resize(old.shape, refcheck=False)
    array[...] = old


def _refill_collection(thing: list[Any] | deque[Any] | set[Any], parts: list[Any]) -> None:
    thing.clear()
    (thing.update if isinstance(thing, set) else thing.extend)(parts)


def _same(now: Any, old: Any) -> bool:
    return len(now) == len(old) and all(a is b for a, b in zip(now, old, strict=True))


def _rewinder(generator: Any) -> Callable[[], None]:
    if isinstance(generator, np.random.Generator):
        return partial(setattr, generator.bit_generator, "state", generator.bit_generator.state)
    if isinstance(generator, random.Random):
        return partial(generator.setstate, generator.getstate())
    return partial(generator.set_state, generator.get_state())


def _save_dict(thing: Any, names: dict[Any, Any]) -> _Saved:
    old = dict(names)

    def put_back() -> None:
        names.clear()
        names.update(old)

    return _Saved(
        thing, lambda: not (_same(names, old) and _same(names.values(), old.values())), put_back
    )


def _save_class(kind: type) -> _Saved:
    old = dict(vars(kind))

    def changes() -> list[str]:
        return [name for name, value in old.items() if vars(kind).get(name, _MISSING) is not value]

    def put_back() -> None:
        for name in changes():
            setattr(kind, name, old[name])

    return _Saved(kind, lambda: bool(changes()), put_back)


def _save_name(space: dict[str, Any], name: str) -> _Saved:
    old = space.get(name, _MISSING)
    put_back = partial(space.pop, name) if old is _MISSING else partial(space.update, {name: old})
    return _Saved(space, lambda: space.get(name, _MISSING) is not old, put_back)


def _save_attributes(thing: Any, values: dict[str, Any]) -> Iterator[_Saved]:
    def differs(name: str) -> bool:
        return getattr(thing, name, _MISSING) is not values[name]

    for name, value in values.items():
        if value is not _MISSING:
            yield _Saved(thing, partial(differs, name), partial(setattr, thing, name, value))
