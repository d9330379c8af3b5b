"""Setting up an iterative fit: its objective, its solver and its starting point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from trigrad.errors import InputError
from trigrad.fitting.compression import CompressedObjective
from trigrad.fitting.curvature import LEAST_DAMPING, Curvature
from trigrad.fitting.factor import EPSILON, Factor, Request, factorize
from trigrad.fitting.iteration import Goal, NotFiniteAtStart, Run, minimize
from trigrad.fitting.objective import RowsObjective
from trigrad.fitting.solvers import GradientDescent, Lbfgs, Newton, Solver
from trigrad.fitting.summary import Gram, refuse_nonfinite
from trigrad.fitting.targets import Targets
from trigrad.interface import Backend, Floats, to_host
from trigrad.options import Options
from trigrad.reading.rows import Parts, Rows
from trigrad.text import counted

# A relative change of the parameters that the loss, at its minimum, does not show.
_TOO_SMALL_TO_SHOW = 1e-8


@dataclass
class Problem:
    rows: Rows
    options: Options
    survey: Factor
    objective: RowsObjective
    start: Floats
    targets: Targets | None = None  # not needed by squared losses
    curvature: Curvature | None = None  # near the start, if one is at hand
    keep_below: float = 0  # steps that leave this share of the distance keep their Hessian

    def solver(self) -> Solver:
        options = self.options
        if options.solver == "gd":
            watched = options.tol != 0 or options.target_loss is not None
            return GradientDescent(self.objective, options.learning_rate, options.momentum, watched)
        if options.solver == "lbfgs":
            return Lbfgs(self.objective)
        return Newton(self.objective, self.curvature, self.keep_below)

    def run(self) -> Run:
        options = self.options
        goal = Goal(options.tol, options.max_steps, options.target_loss)
        try:
            run = minimize(self.objective, self.solver(), self.start, goal)
        except NotFiniteAtStart:
            refuse_nonfinite(self.rows)
            raise
        if options.solver == "newton":
            run.positions[-1] = self._polished(run)
        elif self.objective.loss.link and options.tol != 0 and run.stop in ("max_steps", "stalled"):
            # First-order methods creep too slowly to tell a far optimum from none; Newton can.
            ahead = minimize(self.objective, Newton(self.objective), run.positions[-1], Goal())
            if ahead.stop == "separated":
                return run._replace(stop="separated")
        return run

    def _polished(self, run: Run) -> Floats:
        """Newton's last position, improved in ways that cost no pass and leave the loss alone."""
        position = run.positions[-1]
        if run.stop == "converged" and len(run.values) > 1:
            further = position + run.state.direction
            if self.objective.errors(position, further, run.values[-1]) < _TOO_SMALL_TO_SHOW:
                position = further
        if self.survey.dependent and not self.options.l2 and self.options.init is None:
            # Each Hessian scales the columns anew, so the steps drift among the best fits.
            slopes = self.survey.shortest(position[1:] * self.objective.frame.stretch[1:])
            position = np.append(position[0], slopes * self.survey.spread[:-1])
        return np.asarray(position)


def prepare(rows: Rows, backend: Backend, options: Options) -> Problem:
    loss = options.loss_function
    if loss.constant_curvature:
        return _quadratic(rows, backend, options)

    free_start = not options.chose_solver and options.solver == "newton" and options.init is None
    if free_start and rows.can_sample:
        targets, gram = rows.total(lambda block: Targets.of(block, loss)), None
        if problem := _from_sample(rows, backend, options, targets):
            return problem
    elif rows.whole:
        targets, gram = Targets.of(rows.whole, loss), None
    else:
        targets, gram = rows.total(
            lambda block: Parts([Targets.of(block, loss), Gram.of(backend, block)])
        )
    survey = factorize(rows, backend, Request(options.intercept), gram)
    objective = RowsObjective(rows, backend, options, survey, targets.weight)
    if not free_start:
        start = objective.from_data_units(_given_start(survey, options))
        return Problem(rows, options, survey, objective, start, targets)
    start, curvature = _good_start(objective, survey, options)
    keep_below = _cheaper_to_keep(targets.columns) if curvature else 0
    return Problem(rows, options, survey, objective, start, targets, curvature, keep_below)


def _quadratic(rows: Rows, backend: Backend, options: Options) -> Problem:
    shape = None if rows.whole is None else rows.whole.X.shape
    if options.compress and (shape is None or shape[0] > 2 * shape[1] or shape[1] < 16):
        # The summary stands in for the rows, so it must be as good as the tolerance.
        faithful = Request(options.intercept, tolerable=max(1e-10, 1e3 * EPSILON[backend.dtype]))
        survey = factorize(rows, backend, faithful)
        cancelled = survey.unexplained() < 1e9 * survey.rounding * survey.spread[-1] ** 2
        if survey.by_cholesky and cancelled:
            survey = factorize(rows, backend, faithful._replace(tolerable=0))
        objective: RowsObjective = CompressedObjective(backend, options, survey)
    else:
        survey = factorize(rows, backend, Request(options.intercept))
        objective = RowsObjective(rows, backend, options, survey, survey.weight)
    start = objective.from_data_units(_given_start(survey, options))
    return Problem(rows, options, survey, objective, start)


def _from_sample(
    rows: Rows, backend: Backend, options: Options, targets: Targets
) -> Problem | None:
    """Fit every k-th row first. Its optimum and Hessian leave few passes over all the rows."""
    count, width = targets.rows, targets.columns
    stride = (
        count // max(min(count // 16, 10_000 * width), 190 * width, 2000) | 1
    )  # odd: alternating rows are common
    if stride < 5:
        return None
    sample = rows.sample(stride)
    try:
        survey = factorize(sample, backend, Request(options.intercept))
        if survey.is_deficient:
            return None
        small = RowsObjective(sample, backend, options, survey, survey.weight)
        start, curvature = _good_start(small, survey, options)
        run = minimize(small, Newton(small, curvature, 0.4), start, Goal(tol=0.03, max_steps=25))
    except InputError:
        return None  # the pass over all the rows will find the cause, and name its true row
    if not run.converged:
        return None
    objective = RowsObjective(rows, backend, options, survey, targets.weight)
    objective.fuses = False
    position, first, last = run.positions[-1], run.values[0], run.values[-1]
    # An outlier that the sample missed can make its optimum a hopeless start.
    if not objective.evaluate(position)[0] - last <= abs(first) + abs(last):
        return None
    curvature, keep_below = small.curvature(position), max(0.2, _cheaper_to_keep(width))
    return Problem(rows, options, survey, objective, position, targets, curvature, keep_below)


def _cheaper_to_keep(width: int) -> float:
    """The more columns, the more passes a new Hessian costs, and the slower the steps it beats."""
    return min(0.05 + width / 150, 0.4)


def _good_start(
    objective: RowsObjective, survey: Factor, options: Options
) -> tuple[Floats, Curvature | None]:
    """The least-squares line where scores are in y's units; else the best constant.

    With it comes the Hessian there, if that is worth keeping while steps go well.
    """
    loss, slopes = options.loss_function, survey.whitener @ survey.projection
    if loss.link is None:
        level = survey.centre[-1] - survey.centre[:-1] @ slopes
    else:
        level, slopes = loss.score(float(survey.centre[-1])) * options.intercept, 0 * slopes
    start = objective.from_data_units(np.append(level, slopes))
    if objective.fuses:
        return start, None
    if loss.link is None or options.l2:
        return start, objective.curvature(start)
    # Equal scores curve every row alike, by the prediction's slope: the survey is the Hessian.
    slope = np.diff(loss.predict(level + np.array([-1e-3, 1e-3]))).item() / 2e-3
    factor = replace(survey, weight=survey.weight * slope)
    return start, Curvature(factor, objective.frame, np.zeros(len(slopes)), LEAST_DAMPING)


def _given_start(survey: Factor, options: Options) -> Floats:
    width = len(survey.spread) - 1
    if options.init is None:
        return np.zeros(width + 1)
    wanted = ("the intercept, then " if options.intercept else "") + counted(width, "coefficient")
    try:
        params = np.array(to_host(options.init), np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"init must be a list of numbers: {wanted}.") from error
    if len(params) != width + options.intercept or not all(map(math.isfinite, params)):
        raise InputError(f"init must hold {width + options.intercept} finite numbers: {wanted}.")
    return params if options.intercept else np.append(0.0, params)
