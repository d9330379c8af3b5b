"""The race on a user's own loss: their hand gradient, autodiff, and their native versions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from trigrad.checking.differentiator import Differentiator
from trigrad.checking.isolation import Snapshot, private_copy
from trigrad.checking.problem import Problem
from trigrad.checking.user_code import name_of
from trigrad.errors import InputError
from trigrad.interface import Backend
from trigrad.text import listing
from trigrad.timing.jobs import Job
from trigrad.timing.race import Contestant, Race

_TOLERANCE = 1e-4  # the user's code may compute in float32


@dataclass
class _HandJob(Job):
    """The user's gradient function alone, with nothing of ours inside the clock."""

    given: dict[str, Any]

    def inputs(self, backend: Backend) -> Problem:
        return Problem(**self.given)

    def call(self, problem: Problem, backend: Backend) -> Callable[[], Any]:
        return problem.bare_gradient()

    def result(self, problem: Problem, returned: Any) -> tuple[Any, Any]:
        return problem.value(problem.start), problem.gradient(problem.start)


@dataclass
class _AutodiffJob(Job):
    """The first call traces, moves the data and compiles."""

    given: dict[str, Any]

    def inputs(self, backend: Backend) -> Differentiator:
        autodiff = backend.autodiff()
        assert autodiff
        self._problem = Problem(**self.given)
        return Differentiator(self._problem, autodiff)

    def call(self, differentiator: Differentiator, backend: Backend) -> Callable[[], Any]:
        # Each call is at a new point, as in a minimiser, so a loss that branches is traced anew.
        points = cycle([self._problem.start, np.nextafter(self._problem.start, np.inf)])
        return lambda: differentiator.value_and_grad(next(points))

    def remark(self, differentiator: Differentiator) -> str:
        reason = differentiator.why_uncompiled
        return f"ran uncompiled: {reason}" if reason and differentiator.autodiff.compiles else ""


def plan(
    given: dict[str, Any], native: dict[str, Callable[..., Any]], backends: dict[str, Contestant]
) -> tuple[list[Race], dict[str, Contestant]]:
    """`given` holds the arguments of `Problem`."""
    by_hand, *by_autodiff = backends
    if unknown := [name for name in native if name not in by_autodiff]:
        raise InputError(
            f"native takes versions for {listing(by_autodiff)}, not {listing(unknown)}."
        )
    size, has_gradient = _try_out(given)
    jobs: dict[str, Job] = {by_hand: _HandJob(given)} if has_gradient else {}
    jobs |= {name: _AutodiffJob(given) for name in by_autodiff}
    contestants = {name: backends[name] for name in jobs}
    for name, function in native.items():
        jobs[f"native {name}"] = _AutodiffJob(
            {"loss": function, "at": given["at"], "args": given["args"]}
        )
        contestants[f"native {name}"] = backends[name]
    return [Race("function", name_of(given["loss"]), (size,), jobs, _TOLERANCE)], contestants


def _try_out(given: dict[str, Any]) -> tuple[int, bool]:
    """One call here, so that a mistake in the loss is one error and not one for each backend."""
    working = private_copy(tuple(given.values()))
    state = Snapshot(working)
    try:
        problem = Problem(**dict(zip(given, working, strict=True)))
        problem.value(problem.start)
        return problem.start.size, problem.grad is not None
    finally:
        state.restore()
