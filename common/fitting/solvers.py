"""How each solver starts, and how it takes its next run of steps."""

from __future__ import annotations

import math
from typing import Any, Protocol, TypeAlias

import numpy as np

from trigrad.fitting.objective import Curvature, Objective, RowsObjective
from trigrad.fitting.steps import (
    Descent,
    Lbfgs,
    Newton,
    cautious_direction,
    descend,
    lbfgs_step,
    newton_step,
)
from trigrad.interface import Floats

Advance: TypeAlias = tuple[Any, Floats, Floats]  # the new state; each step's value and position


class Solver(Protocol):
    max_steps: int  # unless the caller says otherwise

    def start(self, position: Floats, value: float, gradient: Floats) -> Any: ...

    def advance(self, state: Any, taken: int, left: int) -> Advance | None:
        """At least one step and at most `left`, or None if the solver is stuck."""

    def is_diverging(self, state: Any, first_value: float) -> bool:
        """Whether a run that ends here unconverged was moving away from the optimum."""


class GradientDescent:
    max_steps = 100_000

    def __init__(
        self, objective: RowsObjective, rate: float | None, momentum: float, watched: bool
    ) -> None:
        """`watched` says that the run may stop early, so that long runs could be wasted."""
        self._objective, self._rate, self._momentum = objective, rate, momentum
        self._adapts = rate is None and not objective.loss.constant_curvature
        self._watched = watched or self._adapts

    def start(self, position: Floats, value: float, gradient: Floats) -> Descent:
        rate = self._rate
        if self._adapts:
            rate = 1 / self._objective.curvature(position, damping=1.0).extremes[1]
        elif rate is None:
            # The fastest rate, held back from the limit at which the steepest direction rings.
            lowest, highest = self._objective.curvature(position).extremes
            rate = 2 / (highest + max(lowest, highest / 10))
        return Descent(position, value, gradient, np.zeros_like(position), rate, self._momentum)

    def advance(self, state: Descent, taken: int, left: int) -> Advance | None:
        objective = self._objective
        count = max(objective.shortest_run, taken // 2 if self._watched else left)
        count = min(count, left, 8 * objective.longest_run)
        if not self._adapts:
            return objective.repeat(descend, state, count)

        # This loss's curvature changes on the way: follow it, and redo a run that went uphill.
        rate = min(4 * float(state.rate), 1 / objective.curvature(state.position).extremes[1])
        state = state._replace(rate=rate)
        for _ in range(60):
            run = objective.repeat(descend, state, count)
            if run[0].value <= state.value + math.sqrt(objective.eps) * abs(state.value):
                return run
            state = state._replace(rate=state.rate / 2, velocity=0 * state.velocity)
        return None

    def stable_limit(self, position: Floats) -> float:
        """The largest rate at which descent near this position settles."""
        return 2 * (1 + self._momentum) / self._objective.curvature(position).extremes[1]

    def is_diverging(self, state: Descent, first_value: float) -> bool:
        if self._rate is None:
            return False
        if self._objective.loss.constant_curvature:
            return self._rate > self.stable_limit(state.position)
        risen = state.value > first_value + math.sqrt(self._objective.eps) * abs(first_value)
        return bool(
            risen and (not self._momentum or self._rate > self.stable_limit(state.position))
        )


class NewtonSolver:
    max_steps = 500

    def __init__(self, objective: RowsObjective, curvature: Curvature | None = None) -> None:
        self._objective, self._first_curvature = objective, curvature

    def start(self, position: Floats, value: float, gradient: Floats) -> Newton:
        curvature = self._first_curvature or self._objective.curvature(position)
        return Newton(position, value, gradient, -curvature.solve(gradient), curvature)

    def advance(self, state: Newton, taken: int, left: int) -> Advance | None:
        return _one(newton_step(self._objective, state))

    def is_diverging(self, state: Newton, first_value: float) -> bool:
        return False  # its line search never goes uphill


class LbfgsSolver:
    max_steps = 10_000

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def start(self, position: Floats, value: float, gradient: Floats) -> Lbfgs:
        return Lbfgs(position, value, gradient, cautious_direction(position, gradient))

    def advance(self, state: Lbfgs, taken: int, left: int) -> Advance | None:
        return _one(lbfgs_step(self._objective, state))

    def is_diverging(self, state: Lbfgs, first_value: float) -> bool:
        return False


def _one(state: Newton | Lbfgs | None) -> Advance | None:
    return None if state is None else (state, np.array([state.value]), state.position[None])
