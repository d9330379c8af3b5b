"""How each solver starts, and how it takes its next run of steps."""

from __future__ import annotations

import math
from typing import Any, Protocol, TypeAlias

import numpy as np

from trigrad.fitting.curvature import Curvature
from trigrad.fitting.objective import Objective, RowsObjective
from trigrad.fitting.steps import (
    Descent,
    Search,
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


class _LineSearching:
    def advance(self, state: Search, taken: int, left: int) -> Advance | None:
        after = self._step(state)
        return None if after is None else (after, np.array([after.value]), after.position[None])

    def is_diverging(self, state: Search, first_value: float) -> bool:
        return False  # a line search never goes uphill

    def _step(self, state: Search) -> Search | None:
        raise NotImplementedError


class Newton(_LineSearching):
    max_steps = 500

    def __init__(
        self, objective: RowsObjective, guess: Curvature | None = None, keep_below: float = 0
    ) -> None:
        """Start from a `guess` at the Hessian, and keep one while steps contract below a bound."""
        self._objective, self._guess, self._keep_below = objective, guess, keep_below

    def start(self, position: Floats, value: float, gradient: Floats) -> Search:
        curvature = self._guess or self._objective.curvature(position)
        return Search(position, value, gradient, -curvature.solve(gradient), curvature=curvature)

    def _step(self, state: Search) -> Search | None:
        return newton_step(self._objective, state, self._keep_below)


class Lbfgs(_LineSearching):
    max_steps = 10_000

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def start(self, position: Floats, value: float, gradient: Floats) -> Search:
        return Search(position, value, gradient, cautious_direction(position, gradient))

    def _step(self, state: Search) -> Search | None:
        return lbfgs_step(self._objective, state)
