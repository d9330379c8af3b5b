"""The loop around any solver: stopping, history and progress, once."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from trigrad.errors import InputError
from trigrad.fitting.objective import LEAST_DAMPING, Objective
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


class _Outlook(NamedTuple):
    """What can be told from one state about the optimum."""

    errors: Floats  # of the latest run's positions
    tol: float
    separated: bool = False


@np.errstate(all="ignore")
def minimize(objective: Objective, solver: Solver, start: Floats, goal: Goal) -> Run:
    first_value, gradient = objective.evaluate(start)
    if not (math.isfinite(first_value) and np.isfinite(gradient).all()):
        raise NotFiniteAtStart("The loss or its gradient is not finite at the starting point.")
    max_steps = solver.max_steps if goal.max_steps is None else goal.max_steps
    ceiling = first_value + _BLOW_UP * (abs(first_value) + objective.eps * (1 + start @ start))
    state = solver.start(start, first_value, gradient)
    values, positions, taken = [np.array([first_value])], [start[None]], 0

    def finish(stop: str, last: int = -1, outlook: _Outlook | None = None) -> Run:
        """The run up to the step at index `last` of the latest stretch."""
        kept = last % len(values[-1]) + 1
        error, converged = math.inf, False
        if stop not in ("diverged", "separated"):
            outlook = outlook or _look(objective, state, positions[-1], goal.tol or None, True)
            error = float(outlook.errors[kept - 1])
            # A solver that rounding has stopped has done all that the default asks of it.
            tol = (
                default_tol(objective.eps, math.inf)
                if stop == "stalled" and not goal.tol
                else outlook.tol
            )
            converged = error <= tol and not outlook.separated
            if not converged and stop == "max_steps" and solver.is_diverging(state, first_value):
                stop = "diverged"
            elif stop == "stalled" and (converged or outlook.separated):
                stop = "converged" if converged else "separated"
        values[-1], positions[-1] = values[-1][:kept], positions[-1][:kept]
        return Run(stop, np.concatenate(values), np.concatenate(positions), error, converged, state)

    with progress("Fitting", max_steps if goal.tol == 0 else None) as advance:
        while True:
            if (blown := _first(~(values[-1] <= ceiling))) is not None:
                return finish("diverged", blown)
            reached = None if goal.target_loss is None else _first(values[-1] <= goal.target_loss)
            if goal.tol != 0:
                outlook = _look(objective, state, positions[-1], goal.tol)
                if outlook.separated:
                    return finish("separated")
                close = (
                    _first(outlook.errors <= outlook.tol)
                    if outlook.errors[-1] <= outlook.tol
                    else None
                )
                if close is not None and (reached is None or close < reached):
                    return finish("converged", close, outlook)
            if reached is not None:
                return finish("target_loss", reached)
            if taken == max_steps:
                return finish("max_steps")

            stretch = solver.advance(state, taken, max_steps - taken)
            if stretch is None:
                if goal.tol != 0:
                    return finish("stalled")
                left = max_steps - taken  # they were asked for, and would not move
                stretch = state, np.full(left, state.value), np.tile(state.position, (left, 1))
            state = stretch[0]
            values.append(stretch[1])
            positions.append(stretch[2])
            taken += len(stretch[1])
            advance(len(stretch[1]))


def _look(
    objective: Objective, state: Any, positions: Floats, tol: float | None, surely: bool = False
) -> _Outlook:
    """Estimate the optimum by Newton's step, which a small last step cannot fool."""
    position, value, eps = state.position, float(state.value), objective.eps
    curvature, direction = getattr(state, "curvature", None), getattr(state, "direction", None)

    def judged(direction: Floats, inflation: float) -> tuple[Floats, float, bool]:
        errors = objective.errors(positions, position + direction, value)
        flat = -(state.gradient @ direction) < eps**0.75 * max(abs(value), 1)
        return errors, tol or default_tol(eps, inflation), bool(flat)

    if curvature is None or curvature.damping > LEAST_DAMPING:
        # The solver's own guess is free. The true curvature is computed only to confirm it.
        if direction is not None and not surely:
            errors, wanted, flat = judged(direction, 1)
            if errors[-1] > wanted and not (flat and errors[-1] > 1e-3):
                return _Outlook(errors, wanted)
        if curvature := objective.curvature(position):
            direction = -curvature.solve(state.gradient)

    errors, wanted, flat = judged(direction, curvature.factor.inflation if curvature else 1)
    separated = flat and (
        (abs(value) < eps**0.5 and objective.falls_forever(position, value, position))
        or (errors[-1] > 1e-5 and objective.falls_forever(position, value, direction))
    )
    return _Outlook(errors, wanted, separated)


def default_tol(eps: float, inflation: float) -> float:
    """Ten digits in float64 and five in float32, or what the conditioning leaves of them."""
    tightest, loosest = (1e-10, 1e-6) if eps < 1e-10 else (1e-5, 1e-3)
    return min(max(tightest, 4 * eps * inflation), loosest)


def _first(flags: Any) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None
