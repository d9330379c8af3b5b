"""What repeated calls show about the user's functions: randomness, kept state, changed inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking.calling import Caller, values_of
from trigrad.checking.diagnosis import Fault
from trigrad.checking.differences import EPS
from trigrad.checking.isolation import Snapshot
from trigrad.checking.judging import Precision
from trigrad.checking.parameters import owner
from trigrad.checking.problem import Hand, Problem
from trigrad.checking.user_code import UserCodeError, is_users, names_in
from trigrad.text import listing

_SINGLE_NAMES = {"float32", "single", "f4"}
# A loss that uses one of these is only as exact as its solver's tolerance.
_SOLVER_NAMES = {"tol", "rtol", "atol", "xtol", "tolerance", "solve_ivp", "odeint", "quad"}
_SOLVER_NAMES |= {"minimize", "minimize_scalar", "fsolve", "root", "newton", "cg", "gmres"}
_SOLVER_ERROR = 1e-5
# So is one with a constant this small: a guard against division by 0, or the end of an iteration.
_LARGEST_EPSILON = 1e-7
# solve_ivp's default tolerance is 1e-3 a step, and its slopes are rougher than its values.
_LOOSE_SOLVER_ERROR = 0.05


def precision(things: Iterable[Any], dtypes: Iterable[np.dtype[Any]]) -> Precision:
    """From the types in use, and from the tolerances and epsilons in the user's code."""
    kinds, names = set(dtypes), set()
    constants: list[Any] = [0.0]
    for thing in things:
        if isinstance(thing, FunctionType) and is_users(thing):
            names |= names_in(thing.__code__) | set(thing.__code__.co_varnames)
            constants += [*thing.__code__.co_consts, *(thing.__defaults__ or ())]
        elif isinstance(thing, np.ndarray) or hasattr(type(thing), "tocoo"):
            kinds.add(thing.dtype)
        elif hasattr(type(thing), "iloc"):
            kinds.update(kind for kind in np.ravel(thing.dtypes) if isinstance(kind, np.dtype))
        elif autodiff := owner(thing):
            kinds.add(autodiff.to_numpy(thing.reshape(-1)[:0]).dtype)
    if names & _SINGLE_NAMES or {"astype", "f"} <= names:
        kinds.add(np.dtype(np.float32))
    eps = max([EPS, *(float(np.finfo(kind).eps) for kind in kinds if kind.kind in "fc")])
    epsilon = max(c for c in constants if isinstance(c, float) and c <= _LARGEST_EPSILON)
    solver = _SOLVER_ERROR if names & _SOLVER_NAMES else 0
    relative = max(math.sqrt(eps), min(100 * epsilon, _SOLVER_ERROR), solver)
    # Nobody asked about a probe, so a fault there has to be plain; and an epsilon counts for more.
    at_probes = max(8 * relative, min(30 * math.sqrt(epsilon), 1e-3))
    keywords = (word for group in constants if isinstance(group, tuple) for word in group)
    has_rtol = "rtol" in names or any(isinstance(word, str) and word == "rtol" for word in keywords)
    is_loose = "solve_ivp" in names and not has_rtol
    return Precision(eps, relative, at_probes, _LOOSE_SOLVER_ERROR * is_loose)


def differ(first: Any, second: Any) -> bool:
    """By more than threads or a solver's warm start can explain."""
    size = np.abs(np.nan_to_num(first, posinf=0, neginf=0)).max()
    return not np.allclose(first, second, rtol=1e-9, atol=1e-12 * size, equal_nan=True)


def why_loss_varies(problem: Problem, state: Snapshot) -> tuple[bool, str | None]:
    """Whether the loss is random, and a sentence if its value differs from call to call."""
    values = [problem.value(problem.start) for _ in range(4)]
    other = next((value for value in values if differ(values[0], value)), None)
    if other is None:
        return False, None
    fresh = []
    for _ in range(4):
        state.restore(generators=False)
        fresh.append(problem.value(problem.start))
    state.restore(generators=False)
    seen = f"two calls at the same point gave {values[0]:.9g} and {other:.9g}"
    if any(differ(fresh[0], value) for value in fresh):
        return True, f"the loss is random: {seen}. Seed it inside the function, or fix its draws"
    return False, f"the loss keeps state between calls, or changes its data: {seen}"


def call_twice(problem: Problem, x: Floats, watch_data: bool) -> tuple[Hand, Fault | None]:
    """The hand gradient, and the fault if it changes its arguments or does not repeat itself."""
    assert problem.grad
    # The loss goes first, since a backward pass may rely on what the forward pass has stored.
    before = None if problem.is_one_function else problem.value(x)
    data = Snapshot(problem.grad.args if watch_data else (), enter_code=False)
    first = problem.hand(x)
    if first.changed.any():
        names = listing(problem.layout.name(int(i)) for i in np.flatnonzero(first.changed)[:4])
        return first, Fault(
            "mutates",
            f"it changes the parameters that it is given ({names}): `a = b` and `b[1:]` share "
            "b's memory, so copy before writing",
        )
    changed = data.changed()
    try:
        second = problem.hand(x).gradient
    except UserCodeError:  # a backward pass may use up what the forward pass stored
        problem.value(x)
        second = problem.hand(x).gradient
    repeats = not differ(first.gradient, second)
    spoils_loss = before is not None and differ(before, problem.value(x))
    if changed and (not repeats or spoils_loss or not _is_scratch(problem, x, changed, second)):
        return first, Fault(
            "mutates",
            f"it changes {_argument_holding(problem.grad, changed)} in place: "
            "use `a = a - b` for `a -= b`, or work on a copy",
        )
    if not repeats:
        return first, Fault("stateful", _why_it_differs(first.gradient, second))
    if spoils_loss:
        return first, Fault(
            "stateful",
            "calling it changes the loss at the same point: does it write to shared data?",
        )
    return first, None


def _is_scratch(problem: Problem, x: Floats, changed: list[Any], gradient: Floats) -> bool:
    """Whether the changed arrays are workspace, whose earlier contents make no difference."""
    assert problem.grad
    given = values_of(problem.grad.args)
    arrays = [a for a in changed if isinstance(a, np.ndarray) and any(a is b for b in given)]
    state = Snapshot(arrays)
    for array in arrays:
        array.fill(np.nan if array.dtype.kind == "f" else 0)
    try:
        problem.value(x)
        return not differ(gradient, problem.gradient(x))
    except UserCodeError:
        return False
    finally:
        state.restore()


def _argument_holding(caller: Caller, changed: list[Any]) -> str:
    named = caller.named_args()
    found = [name for name, value in named.items() if any(value is thing for thing in changed)]
    return f"its argument {listing(found)}" if found else "one of its arguments"


def _why_it_differs(first: Floats, second: Floats) -> str:
    grew = np.isclose(second, first, rtol=1e-6, atol=0) | (np.abs(second) > np.abs(first))
    if grew.all() and (np.sign(first) == np.sign(second)).all():
        return "a second call at the same point gives more: an accumulator that is never cleared?"
    return "two calls at the same point differ: does it keep state, or draw random numbers?"
