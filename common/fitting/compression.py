"""Squared losses on a few rows that stand for all, so that a step's cost does not depend on n."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from trigrad.fitting.factor import Factor
from trigrad.fitting.objective import RowsObjective, shift_for_loading
from trigrad.interface import Backend, Block, Floats, State, Step
from trigrad.options import Options
from trigrad.reading.rows import HeldRows

# With more parameters than this, squaring the step's matrix costs more than stepping.
_MOST_FOR_DOUBLING = 128


class CompressedObjective(RowsObjective):
    """The loss of the rows that `survey` describes, from 2(d + 1) rows with the same moments."""

    def __init__(self, backend: Backend, options: Options, survey: Factor) -> None:
        root = survey.full_root()
        root = root * math.sqrt(len(root)) if len(root) else np.zeros((1, root.shape[1]))
        centre, shift = survey.shift.copy(), shift_for_loading(survey, backend)
        centre[:-1] -= 0 if shift is None else shift
        # Each row stands on both sides of the mean, which keeps the mean as it is.
        cells = np.vstack([root, -root]) + (centre + survey.mean)
        self._block = Block(cells[:, :-1].copy(), cells[:, -1].copy())
        super().__init__(HeldRows(self._block), backend, options, survey, len(cells), shifted=True)
        self._doubles = len(survey.spread) <= _MOST_FOR_DOUBLING
        self.shortest_run = 1024 if self._doubles else 1

    @np.errstate(all="ignore")
    def repeat(self, step: Step[State], state: Any, count: int) -> tuple[State, Floats, Floats]:
        """A quadratic's gradient is linear, so a step is a matrix, and its square is two steps.

        The backend supplies the gradient at the start of the run, and the curvature.
        """
        if not self._doubles or count < 16:
            return super().repeat(step, state, count)
        size, hessian = len(state.position), self.curvature(state.position).matrix

        # A state is the row (move so far, velocity, 1). Stepping every unit row gives the matrix.
        units = np.eye(2 * size + 1)
        moves, velocities, ones = units[:, :size], units[:, size:-1], units[:, -1:]
        gradients = ones * state.gradient + moves @ hessian
        before = state._replace(position=moves, velocity=velocities, gradient=gradients)
        after: Any = step(lambda position: (None, None), before)
        matrix = np.hstack([after.position, after.velocity, ones])

        states = np.empty((count + 1, len(matrix)))
        states[0] = np.concatenate([np.zeros(size), state.velocity, [1]])
        known = 1
        while known <= count:
            states[known : 2 * known] = states[: min(known, count + 1 - known)] @ matrix
            matrix, known = matrix @ matrix, 2 * known

        positions = state.position + states[1:, :size]
        values = self._values(positions)
        gradient = self.evaluate(positions[-1])[1]
        state = state._replace(
            position=positions[-1],
            velocity=states[-1, size:-1],
            value=values[-1],
            gradient=gradient,
        )
        return state, values, positions

    def _values(self, positions: Floats) -> Floats:
        frame, (X, y, _, _) = self.frame, self._block
        design = (np.column_stack([np.ones(len(y)), X]) - frame.offset) * frame.stretch
        losses = self.loss.formula(np, design @ positions.T, y[:, None])
        values: Floats = losses.mean(axis=0) + positions**2 @ frame.penalty / 2
        return values
