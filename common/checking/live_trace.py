"""The program of a loss whose data, globals and closure may change from call to call."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from trigrad.checking.calling import values_of
from trigrad.checking.differentiator import MOST_STEPS, require_same_value
from trigrad.checking.isolation import Snapshot
from trigrad.checking.parameters import Layout, lists_as_arrays
from trigrad.checking.problem import Problem
from trigrad.checking.tracing.program import Code, Program
from trigrad.checking.tracing.tape import LARGE, Shapes, TracingError
from trigrad.checking.tracing.tracer import Trace, trace
from trigrad.checking.user_code import is_users, names_in

_MOST_KNOWN_PROGRAMS = 64
_WATCHED_KINDS = (dict, list, tuple, set, deque, range, slice, SimpleNamespace, partial, CellType)
_WATCHED_KINDS += (MethodType, property, staticmethod, classmethod, np.ufunc)  # type: ignore[assignment]
_PURE_MODULES = ("math", "numpy", "scipy.special", "scipy.linalg", "scipy.stats")
# Code that mentions one of these can see or do something that no snapshot shows.
_IMPURE_NAMES = {"random", "rvs", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "open"}
_IMPURE_NAMES |= {"input", "print", "eval", "exec", "globals", "getattr", "vars", "__import__"}


class _Shortcut(NamedTuple):
    program: Program
    state: Snapshot
    arguments: list[Any]
    structure: Any


class LiveTrace:
    """Takes the cheapest of three ways that is sure to give today's program.

    A careful trace computes every step and is held against the plain loss. A quick one only
    records, and must arrive at known code. None is needed while all that the loss can read is as
    it was, except for the contents of large arrays, which the program reads afresh anyway.
    """

    def __init__(self) -> None:
        self._shapes: Shapes = {}
        self._known: set[Code] = set()
        self._follows_data = self._wants_arrays = False
        self._shortcut: _Shortcut | None = None

    def known_program(self, problem: Problem) -> Program | None:
        arguments = [problem.loss.function, *values_of(problem.args)]
        structure = problem.layout.unflatten(problem.start, lambda b, _: (type(b.given), b.shape))
        last, self._shortcut = self._shortcut, None
        if (
            last
            and last.structure == structure
            and _same_arguments(last.arguments, arguments)
            and not last.state.changed()
        ):
            self._shortcut = last
            return last.program
        if not self._shapes:
            return None
        state = Snapshot(arguments, copy_large=False) if self._follows_data else None
        layout = Layout(lists_as_arrays(problem.at)) if self._wants_arrays else problem.layout
        try:
            run = partial(problem.traced, layout=layout)
            program = trace(
                run, problem.start, MOST_STEPS, self._shapes, self._follows_data
            ).program
        except TracingError:
            return None
        if program.branch:
            return program
        if state and program.code in self._known and all(map(_is_watched, state.things)):
            self._shortcut = _Shortcut(program, state, arguments, structure)
        return program if program.code in self._known else None

    def new_program(self, problem: Problem, state: Snapshot) -> Program:
        """`state` undoes the side effects of all the calls but the last."""
        shapes: Shapes = {}
        found = None
        with suppress(TracingError):
            found = _trace_carefully(problem, state, shapes, follow_data=True)
        self._follows_data = found is not None and not found.program.branch
        if found is None or not self._follows_data:
            shapes = {}
            found = _trace_carefully(problem, state, shapes, follow_data=False)
        if len(self._known) >= _MOST_KNOWN_PROGRAMS:
            self._known, self._shapes = set(), {}
        self._shapes = {} if found.rewrote_data else self._shapes | shapes
        self._known.add(found.program.code)
        self._wants_arrays = problem.form.layout is not problem.layout
        return found.program


def _trace_carefully(problem: Problem, state: Snapshot, shapes: Shapes, follow_data: bool) -> Trace:
    def plain(x: Any) -> Any:
        state.restore()
        return problem.value(x)

    value = plain(problem.start)
    is_repeatable = value == plain(problem.start)  # it is not if it draws from np.random
    state.restore()
    found = trace(problem.traced, problem.start, MOST_STEPS, shapes, follow_data)
    if is_repeatable and found.value is not None:
        require_same_value(found.value, value, plain, problem.start)
    return found


def _same_arguments(old: list[Any], new: list[Any]) -> bool:
    def same(a: Any, b: Any) -> bool:
        return a is b or (type(a) is type(b) and type(a) in (int, float) and a == b)

    return len(old) == len(new) and all(map(same, old, new))


def _is_watched(thing: Any) -> bool:
    """Whether a snapshot shows every change in this that could alter the program."""
    if isinstance(thing, np.ndarray):
        is_followed = type(thing) is np.ndarray and thing.dtype.kind in "biuf"
        return is_followed or (thing.size < LARGE and thing.dtype.kind in "biufc")
    if isinstance(thing, FunctionType) and is_users(thing):
        return not names_in(thing.__code__) & _IMPURE_NAMES
    if isinstance(thing, ModuleType):
        return thing.__name__ in _PURE_MODULES
    if type(thing) in _WATCHED_KINDS or thing is object:
        return True
    if is_users(thing):
        kind = thing if isinstance(thing, type) else type(thing)
        return type(kind) is type and all(map(is_users, kind.__mro__[:-1]))
    home = getattr(thing, "__module__", None) or ""
    if home.startswith("scipy.stats"):
        return type(thing).__name__.endswith("_gen")  # not a frozen one, which holds arrays
    is_pure = home in _PURE_MODULES or home.startswith(
        ("numpy.linalg", "scipy.special", "scipy.linalg")
    )
    return is_pure and getattr(thing, "__name__", "") not in _IMPURE_NAMES
