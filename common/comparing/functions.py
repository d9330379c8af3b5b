"""A user's loss, minimised with their gradient and with each backend's: the same parameters?"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trigrad.backends import installed_backends
from trigrad.checking.checker import check
from trigrad.checking.differentiator import Differentiator
from trigrad.checking.isolation import Snapshot, private_copy
from trigrad.checking.parameters import autodiff_of
from trigrad.checking.problem import Problem
from trigrad.checking.report import Report
from trigrad.checking.tracing.tape import TracingError
from trigrad.comparing.agreement import Agreement, Gap, parameter_rows, verdict
from trigrad.errors import ConvergenceWarning, InputError, notify
from trigrad.fitting.iteration import Goal, minimize
from trigrad.fitting.solvers import Lbfgs
from trigrad.interface import Floats
from trigrad.options import checked
from trigrad.text import Printable, listing, table

ValueAndGrad = Callable[[Floats], tuple[float, Floats]]
_USUAL_MAX_STEPS = 2000


@dataclass(eq=False)
class Minimum:
    """Where one backend's gradient led."""

    backend: str
    params: Any  # in the structure of `at`
    path: Floats  # flat, before each step and after the last
    history: Floats
    stop: str
    converged: bool

    @property
    def final_loss(self) -> float:
        return float(self.history[-1])

    @property
    def steps(self) -> int:
        return len(self.history) - 1


@dataclass(repr=False)
class Minima(Printable):
    fits: dict[str, Minimum]
    parameters: Agreement | None
    report: Report | None  # of the check on the hand gradient
    skipped: dict[str, str]  # why a backend did not take part
    _names: list[str]

    @property
    def agree(self) -> bool | None:
        """False also for a wrong gradient that happens to lead to the right place."""
        if self.report is not None and self.report.verdict == "wrong":
            return False
        return not self.parameters.differing if self.parameters else None

    @property
    def differing(self) -> tuple[str, ...]:
        found = self.parameters.differing if self.parameters else ()
        return found or (("numpy",) if self.agree is False else ())

    def __str__(self) -> str:
        fits = list(self.fits.values())
        header = ["numpy, by hand" if name == "numpy" else name for name in self.fits]
        lines = [table(["", *header], parameter_rows(self._names, fits)), ""] if fits else []
        lines += [f"{name} did not take part: {why}" for name, why in self.skipped.items()]
        if self.report is None or self.report.verdict != "wrong":
            return "\n".join(lines + verdict(list(self.fits), {"parameters": self.parameters}))
        lines += [self.parameters.line("parameters")] if self.parameters else []
        return "\n".join([*lines, "DISAGREE: the hand gradient is wrong.", "", str(self.report)])


def compare_minima(
    loss: Callable[..., Any],
    grad: Callable[..., Any] | bool | None = None,
    at: Any = None,
    args: Any = (),
    *,
    returns: str | Sequence[str] | None = None,
    wrt: str | Sequence[str] | None = None,
    tol: float | None = None,
    max_steps: int = _USUAL_MAX_STEPS,
    **others: Any,
) -> Minima:
    if unusable := [name for name, value in others.items() if value is not None]:
        raise InputError(f"With a function, compare cannot use {listing(unusable)}.")
    goal = Goal(None if tol is None else checked("tol", tol), checked("max_steps", max_steps))
    loss, grad, args = working = private_copy((loss, grad, args))
    state, fits, skipped = Snapshot(working), {}, {}
    try:
        problem = Problem(loss, grad, at, args, returns=returns, wrt=wrt)
        if not math.isfinite(problem.value(problem.start)):
            raise InputError("The loss is not finite at `at`.")
        for name in installed_backends():
            state.restore()
            try:
                fits[name] = _descend(name, problem, goal)
            except InputError as error:
                skipped[name] = str(error)
        state.restore()
        report = check(loss, grad, at, args, returns=returns, wrt=wrt) if problem.grad else None
    finally:
        state.restore()

    if fits and tol != 0 and not any(fit.converged for fit in fits.values()):
        notify("No run converged: the loss may have kinks, or no minimum.", ConvergenceWarning)
    tolerance = max(10 * (tol or 0), 1e-2 if problem.loss_dtype == np.float32 else 1e-5)

    def gap(first: str, second: str) -> Gap:
        a, b = fits[first].path[-1], fits[second].path[-1]
        return Gap(float(_relative_distance(b, a, problem.start)), tolerance)

    names = [problem.layout.name(entry) for entry in range(min(problem.start.size, 100))]
    return Minima(fits, Agreement.among(list(fits), gap), report, skipped, names)


def _descend(name: str, problem: Problem, goal: Goal) -> Minimum:
    function: ValueAndGrad
    if autodiff := autodiff_of(name):
        function = Differentiator(problem, autodiff).value_and_grad
    elif problem.grad:
        function = lambda x: (problem.value(x), problem.gradient(x))  # noqa: E731
    else:
        raise InputError("there is no hand gradient")
    function(problem.start)  # a failure here is the caller's to hear of; later, a step too far
    objective = _FunctionObjective(function, problem)
    run = minimize(objective, Lbfgs(objective), problem.start / objective.units, goal)
    path = run.positions * objective.units
    return Minimum(
        name, problem.layout.unflatten(path[-1]), path, run.values, run.stop, run.converged
    )


class _FunctionObjective:
    """Large parameters are counted in units of their starting size, to even out the valley."""

    may_separate = may_level = False

    def __init__(self, function: ValueAndGrad, problem: Problem) -> None:
        self._function, self._start = function, problem.start
        self.units = np.maximum(np.abs(problem.start) / 10, 1)
        self.eps = float(np.finfo(np.result_type(problem.loss_dtype, np.float32)).eps)

    def evaluate(self, position: Floats) -> tuple[float, Floats]:
        try:
            value, gradient = self._function(position * self.units)
        except (InputError, TracingError):
            return math.nan, position * math.nan  # outside the loss's domain
        return value, gradient * self.units

    def curvature(self, position: Floats, damping: float = 0) -> None:
        return None

    def errors(self, positions: Floats, optimum: Floats, value: float) -> Floats:
        return _relative_distance(positions * self.units, optimum * self.units, self._start)

    def is_separated(self, position: Floats) -> bool:
        return False


def _relative_distance(points: Floats, goal: Floats, start: Floats) -> Floats:
    """The worst entry's. One that ends near zero is measured by the others, or by its start."""
    sizes = np.abs(goal) + 1e-2 * np.abs(start) + 1e-3 * np.abs(goal).max() + 1e-300
    worst: Floats = (np.abs(points - goal) / sizes).max(axis=-1)
    return worst
