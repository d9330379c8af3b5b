"""What a solver sees: a value, a gradient and a curvature at any position."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Protocol

import numpy as np

from trigrad.fitting.curvature import LEAST_DAMPING, Curvature
from trigrad.fitting.factor import EPSILON, Factor, Request, factorize
from trigrad.fitting.separation import is_separated
from trigrad.fitting.summary import Gram
from trigrad.interface import Backend, Block, Floats, Frame, State, Step, device_of, to_host
from trigrad.options import Options
from trigrad.reading.rows import Parts, Rows

# A run on a device cannot be interrupted, so it handles this many numbers at most.
_ELEMENTS_PER_RUN = 50_000_000
# Columns whose means are further from zero than this, in deviations, are centred on loading.
_HARMLESS_OFFSET = {"float64": 100, "float32": 2}


class Objective(Protocol):
    eps: float  # of the precision that it computes in
    may_separate: bool
    may_level: bool  # whether its minimum can be a level floor, as Huber's can

    def evaluate(self, position: Floats) -> tuple[float, Floats]: ...

    def curvature(self, position: Floats, damping: float = LEAST_DAMPING) -> Curvature | None:
        """None if it is not known."""

    def errors(self, positions: Floats, optimum: Floats, value: float) -> Floats:
        """Each position's relative distance from the optimum, beyond what rounding explains."""

    def is_separated(self, position: Floats) -> bool:
        """Whether the optimum is at infinity, given a position where the loss has gone flat."""


class RowsObjective:
    """A built-in loss over rows, on a backend, in the coordinates that the options ask for.

    `survey` describes the columns. It may come from a sample, so `weight` is given apart.
    `shifted` says that the rows have lost `shift_for_loading` already.
    """

    shortest_run = 1

    def __init__(
        self,
        rows: Rows,
        backend: Backend,
        options: Options,
        survey: Factor,
        weight: float,
        shifted: bool = False,
    ) -> None:
        self.backend, self.loss, self.eps = backend, options.loss_function, EPSILON[backend.dtype]
        self._survey, self.may_separate = survey, self.loss.link is not None
        self.may_level = not (self.may_separate or self.loss.constant_curvature)
        self._mean, self._spread = survey.centre[:-1], survey.spread[:-1]
        self._centre = self._mean if options.scale else np.zeros_like(self._mean)
        shift = shift_for_loading(survey, backend)
        self._shift = np.zeros_like(self._mean) if shift is None else shift
        if self.may_separate:
            rows = rows.mapped(partial(_with_weightless_rows_at, survey.centre[:-1]))
        self.rows = rows.mapped(partial(backend.load, shift=None if shifted else shift))

        stretch = np.ones(len(self._mean) + 1)
        if options.scale:
            stretch[1:] = 1 / np.where(self._spread > 0, self._spread, np.inf)
        stretch[0] = options.intercept
        first = np.eye(1, len(stretch))[0]
        penalty = options.l2 * stretch * stretch * (1 - first) if options.l2 else 0 * first
        offset = np.append(0.0, self._centre - self._shift)
        self.frame = Frame(stretch, offset, first, penalty, 1 / weight)

        # Rows that are read afresh on each pass give Newton's Hessian in that same pass.
        self.fuses = rows.whole is None and options.solver == "newton"
        self._inside = np.append(self._mean - self._shift, 0.0)
        taken_off = np.append(self._shift, 0.0)
        self._request = Request(options.intercept, options.l2, weight, self._inside, taken_off)
        self._pass: tuple[Floats, Parts] | None = None
        self._latest: tuple[Floats, Curvature] | None = None

    @property
    def longest_run(self) -> int:
        if self.rows.whole is None:
            return 1
        rows, width = self.rows.whole.X.shape
        budget = _ELEMENTS_PER_RUN * (1 if self.backend.device == "cpu" else 100)
        return int(min(1024, max(1, budget // (rows * (width + 16)))))

    @np.errstate(all="ignore")
    def evaluate(self, position: Floats) -> tuple[float, Floats]:
        value, gradient = self.frame.evaluate(self._sums, position)
        return float(value), gradient

    def _sums(self, params: Floats) -> tuple[float, Floats]:
        backend, loss, inside, fuses = self.backend, self.loss, self._inside, self.fuses

        def task(block: Block) -> Parts:
            sums = backend.value_and_grad(block, loss, params)
            if not fuses:
                return Parts([*sums, 0])
            weighted = backend.reweigh(block, loss, params, LEAST_DAMPING)
            return Parts([*sums, Gram.of(backend, weighted, inside)])

        value, gradient, _ = self._passed(params) or self._keep(params, self.rows.total(task))
        return value, gradient

    def _passed(self, params: Floats) -> Parts | None:
        return self._pass[1] if self._pass and (self._pass[0] == params).all() else None

    def _keep(self, params: Floats, parts: Parts) -> Parts:
        self._pass = params, parts
        return parts

    def curvature(self, position: Floats, damping: float = LEAST_DAMPING) -> Curvature:
        if self._latest:
            at, latest = self._latest
            if latest.damping == damping and (
                self.loss.constant_curvature or (at == position).all()
            ):
                return latest
        backend, loss, params = self.backend, self.loss, self.frame.to_params(position)
        passed = self._passed(params) if self.fuses and damping == LEAST_DAMPING else None
        weighted = self.rows.mapped(lambda block: backend.reweigh(block, loss, params, damping))
        factor = factorize(weighted, backend, self._request, passed[-1] if passed else None)
        mean = (factor.shift[:-1] - self._centre) + factor.mean[:-1]
        self._latest = position, Curvature(factor, self.frame, mean, damping)
        return self._latest[1]

    def repeat(self, step: Step[State], state: Any, count: int) -> tuple[State, Floats, Floats]:
        """`count` steps, with each one's value and position."""
        values, positions = [], []
        for done in range(0, count, self.longest_run):
            if self.rows.whole is None:
                state = step(self.evaluate, state)
                trace = [np.array([state.value]), state.position[None]]
            else:
                length = min(self.longest_run, count - done)
                state, *trace = self.backend.repeat(
                    step, state, length, self.rows.whole, self.loss, self.frame
                )
            values.append(trace[0])
            positions.append(trace[1])
        return state, np.concatenate(values), np.concatenate(positions)

    def to_data_units(self, positions: Floats) -> Floats:
        params: Floats = positions * self.frame.stretch
        params[..., 0] -= params[..., 1:] @ self._centre
        return params

    def from_data_units(self, params: Floats) -> Floats:
        stretch = self.frame.stretch
        centred = np.append(params[0] + self._centre @ params[1:], params[1:])
        position: Floats = np.divide(centred, stretch, out=0 * centred, where=stretch > 0)
        return position

    def errors(self, positions: Floats, optimum: Floats, value: float) -> Floats:
        # Slopes are judged apart from the level, which a large mean of y would let hide them.
        level, slopes = self._sizes(optimum)
        level_gap, slopes_gap = self._sizes(positions - optimum)
        noise = self.eps * (level + 16 * math.sqrt(abs(value))) + 1e-150
        worst: Floats = np.maximum(
            np.maximum(slopes_gap - noise, 0) / (slopes + noise),
            np.maximum(level_gap - noise, 0) / (level + slopes + noise),
        )
        return worst

    def _sizes(self, positions: Floats) -> tuple[Any, Any]:
        """The size of the score at the columns' means, and of the standardised slopes."""
        params = positions * self.frame.stretch
        level = params[..., 0] + params[..., 1:] @ (self._mean - self._centre)
        return np.abs(level), np.linalg.norm(params[..., 1:] * self._spread, axis=-1)

    def is_separated(self, position: Floats) -> bool:
        params = self.frame.to_params(position)
        return is_separated(self.rows, self.backend, self.loss, params, self._survey, self._request)


def shift_for_loading(survey: Factor, backend: Backend) -> Floats | None:
    """The columns' means, if any is so far from zero that scores would lose digits to it."""
    mean, spread = survey.centre[:-1], survey.spread[:-1]
    return mean if (np.abs(mean) > _HARMLESS_OFFSET[backend.dtype] * spread).any() else None


def _with_weightless_rows_at(centre: Floats, block: Block) -> Block:
    """Nothing holds such a row's score down, and zero times an overflow is not zero."""
    if not isinstance(block.weight, np.ndarray) or block.weight.all() or device_of(block.X):
        return block
    return block._replace(X=np.where(block.weight[:, None] > 0, to_host(block.X), centre))
