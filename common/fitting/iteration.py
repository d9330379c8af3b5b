"""The loop around any solver: stopping, history and progress, once."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from trigrad.errors import InputError
from trigrad.fitting.objective import Objective
from trigrad.fitting.outlook import Outlook, default_tol, look
from trigrad.fitting.solvers import Solver
from trigrad.interface import Floats
from trigrad.text import progress

# A loss this many times its first size is past saving, and still far from overflow.
_BLOW_UP = 1e6


class Goal(NamedTuple):
    tol: float | None = None
    max_steps: int | None = None
    target_loss: float | None = None


class Run(NamedTuple):
    stop: str  # converged, target_loss, max_steps, stalled, separated or diverged
    values: Floats  # before each step and after the last
    positions: Floats
    error: float  # estimated, relative
    converged: bool
    state: Any


class NotFiniteAtStart(InputError):
    """The loss or its gradient overflows, or is NaN, before the first step."""


@np.errstate(all="ignore")
def minimize(objective: Objective, solver: Solver, start: Floats, goal: Goal) -> Run:
    iteration = _Iteration(objective, solver, start, goal)
    with progress("Fitting", iteration.left if goal.tol == 0 else None) as advance:
        while (run := iteration.judge()) is None:
            advance(iteration.advance())
    return run


class _Iteration:
    """Solvers advance in stretches of steps, and the run is cut at the step that met the goal."""

    def __init__(self, objective: Objective, solver: Solver, start: Floats, goal: Goal) -> None:
        value, gradient = objective.evaluate(start)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            raise NotFiniteAtStart("The loss or its gradient is not finite at the starting point.")
        self._objective, self._solver, self._goal = objective, solver, goal
        self._ceiling = value + _BLOW_UP * (abs(value) + objective.eps * (1 + start @ start))
        self._state = solver.start(start, value, gradient)
        self._values, self._positions = [np.array([value])], [start[None]]
        self._taken, self._stalled = 0, False
        self.left = solver.max_steps if goal.max_steps is None else goal.max_steps

    def advance(self) -> int:
        state, left = self._state, self.left
        stretch = self._solver.advance(state, self._taken, left)
        if stretch is None and self._goal.tol != 0:
            self._stalled = True
            return 0
        # With tol=0 the remaining steps were asked for, even if they cannot move.
        stretch = stretch or (state, np.full(left, state.value), np.tile(state.position, (left, 1)))
        self._state, values, positions = stretch
        self._values.append(values)
        self._positions.append(positions)
        self._taken, self.left = self._taken + len(values), left - len(values)
        return len(values)

    def judge(self) -> Run | None:
        """The finished run, if the latest stretch ends it."""
        values, goal = self._values[-1], self._goal
        if (blown := _first(~(values <= self._ceiling))) is not None:
            return self._run("diverged", blown)
        reached = None if goal.target_loss is None else _first(values <= goal.target_loss)
        ending = reached is not None or self._stalled or not self.left
        if goal.tol == 0 and not ending:
            return None

        outlook = look(self._objective, self._state, self._positions[-1], goal.tol, surely=ending)
        if self._stalled and not goal.tol:
            # A solver that rounding has stopped has done all that the default asks of it.
            outlook = outlook._replace(tol=default_tol(self._objective.eps, math.inf))
        may_stop = outlook.is_close and goal.tol != 0
        close = _first(outlook.errors <= outlook.tol) if may_stop else None
        if reached is not None and (close is None or reached <= close):
            return self._run("target_loss", reached, outlook)
        if outlook.separated:
            return self._run("separated")
        if close is not None:
            return self._run("converged", close, outlook)
        if not ending:
            return None
        if not outlook.is_close and self._solver.is_diverging(self._state, self._values[0][0]):
            return self._run("diverged")
        return self._run("stalled" if self._stalled else "max_steps", outlook=outlook)

    def _run(self, stop: str, last: int = -1, outlook: Outlook | None = None) -> Run:
        """The run up to the step at index `last` of the latest stretch."""
        values, positions = np.concatenate(self._values), np.concatenate(self._positions)
        stretch = len(self._values[-1])
        kept = slice(len(values) - stretch + last % stretch + 1)
        error = math.inf if outlook is None or outlook.separated else float(outlook.errors[last])
        converged = outlook is not None and error <= outlook.tol
        return Run(stop, values[kept], positions[kept], error, converged, self._state)


def _first(flags: Any) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None
