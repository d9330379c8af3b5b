"""`check` and `assert_gradient`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from trigrad.checking.calling import Function
from trigrad.checking.examination import Examination
from trigrad.checking.isolation import Snapshot, private_copy
from trigrad.checking.problem import Problem
from trigrad.checking.report import Report


def check(
    loss: Function,
    grad: Function | bool | None = None,
    at: Any = None,
    args: Any = (),
    *,
    hess: Function | None = None,
    returns: str | Sequence[str] | None = None,
    wrt: str | Sequence[str] | None = None,
    bounds: Any = None,
) -> Report:
    """Check a hand-derived gradient, and say what is wrong with it.

    loss: plain NumPy (or JAX or PyTorch) code, `loss(at, *args)`. A loss for each row is summed.
    grad: its gradient, in the structure of `at`. Leave it out if `loss` returns both.
    at: a number, an array, or nested lists, tuples and dicts of them.
    args: the other arguments. With a dict, they and the entries of `at` are passed by name.
    hess: a function that returns the Hessian, or its diagonal.
    returns: what the gradient function returns, in order: names from `at` or `wrt`, "grad",
        "loss", "hess", "hess_diag", or "_" for anything else.
    wrt: for a method, the attributes of its object that are the parameters.
    bounds: where probing is allowed: (low, high), a list of such pairs, or a dict of them.
    """
    loss, grad, hess, args = working = private_copy((loss, grad, hess, args))
    state = Snapshot(working)
    try:
        with np.errstate(all="ignore"):
            problem = Problem(loss, grad, at, args, hess=hess, returns=returns, wrt=wrt)
            return Examination(problem, state, bounds).report()
    finally:
        state.restore()


def assert_gradient(
    loss: Function,
    grad: Function | bool | None = None,
    at: Any = None,
    args: Any = (),
    **options: Any,
) -> Report:
    """For test suites: `check`, raising AssertionError unless the verdict is "correct"."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check(loss, grad, at, args, **options)
    if not report:
        raise AssertionError(str(report))
    return report
