"""`trigrad.fit`: from data and options to a result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from trigrad.chunks import NARROW, one_blas_thread
from trigrad.errors import ConvergenceWarning, DivergenceError, notify
from trigrad.fitting import least_squares
from trigrad.fitting.choice import pick_backend
from trigrad.fitting.factor import Factor, Request
from trigrad.fitting.iteration import Run
from trigrad.fitting.problem import Problem, prepare
from trigrad.fitting.result import Fit
from trigrad.fitting.solvers import GradientDescent
from trigrad.interface import Backend, Floats
from trigrad.options import Options, resolve
from trigrad.reading.inputs import as_rows
from trigrad.reading.rows import ColumnsChanged, Rows
from trigrad.text import counted


def fit(X: Any, y: Any = None, **options: Any) -> Fit:
    """Fit a linear model of y on X.

    X is (n,) or (n, d) and y is (n,) or (n, 1): lists, arrays, tensors, data frames or Dask
    collections. X alone may be what `trigrad.read` returns, or a source of (X, y) blocks.

    Options, each described in docs/fitting.md: backend, device, dtype; loss, delta, l2,
    sample_weight, intercept; solver, learning_rate, momentum, scale, init, compress, tol,
    max_steps, target_loss.

    Raises DivergenceError if descent diverges, and warns if it stops short of the tolerance.
    """
    settled = resolve(options)
    while True:
        rows = as_rows(X, y, settled)
        try:
            result = fit_rows(rows, pick_backend(settled, rows), settled)
        except ColumnsChanged:
            continue
        if y is None:
            result.encoding = getattr(X, "encoding", None)
        announce(result)
        return result


def announce(result: Fit) -> None:
    """Raise for a run that diverged, and warn of whatever else the result has to say."""
    if result.stop == "diverged":
        raise DivergenceError(result.notices[-1], result)
    for index, notice in enumerate(result.notices, 1):
        if index == len(result.notices) and not result.succeeded:
            notify(notice, ConvergenceWarning)
        else:
            notify(notice)


def fit_rows(rows: Rows, backend: Backend, options: Options) -> Fit:
    """The fit, however it ended. The last notice of one that failed says why."""
    # Tiny products never wake BLAS's threads and wide ones keep them busy; between, they spin.
    count, width = rows.whole.X.shape if rows.whole else (math.inf, len(rows.features or "x"))
    if count * width < 20_000 or width > NARROW:
        return _fit_rows(rows, backend, options)
    with one_blas_thread():
        return _fit_rows(rows, backend, options)


def _fit_rows(rows: Rows, backend: Backend, options: Options) -> Fit:
    if options.solver != "exact":
        problem = prepare(rows, backend, options)
        return describe(problem, problem.run())

    curvature = options.loss_function.constant_curvature or 1
    ridge = options.l2 / curvature
    factor, params, residual = least_squares.solve(rows, backend, Request(options.intercept, ridge))
    penalty = ridge * params[1:].dot(params[1:]) if ridge else 0
    history = np.array([curvature * (residual + penalty) / 2])
    result = _result(rows, backend, options, factor, history, params[None], "solved")
    result.r2 = _r2(residual, factor)
    return result


def describe(problem: Problem, run: Run) -> Fit:
    options, objective = problem.options, problem.objective
    with np.errstate(all="ignore"):
        path = objective.to_data_units(run.positions)
        unpenalised = float(run.values[-1] - objective.frame.penalty @ run.positions[-1] ** 2 / 2)
    result = _result(
        problem.rows, objective.backend, options, problem.survey, run.values, path, run.stop
    )
    asked_for = run.stop == "target_loss" or (run.stop == "max_steps" and options.tol == 0)
    result.converged, result.succeeded = run.converged, run.converged or asked_for
    if problem.targets is None:
        result.r2 = _r2(2 * unpenalised / (objective.loss.constant_curvature or 1), problem.survey)
    else:
        result.rows_used = problem.targets.rows
        result.deviance = problem.targets.deviance(unpenalised)
    if options.solver == "gd":
        result.learning_rate = options.learning_rate or float(run.state.rate)
    if not result.succeeded:
        result.notices += (_why_not(problem, run),)
    return result


def _result(
    rows: Rows,
    backend: Backend,
    options: Options,
    factor: Factor,
    history: Floats,
    path: Floats,
    stop: str,
) -> Fit:
    if rows.origin is not None:
        path[:, 0] -= path[:, 1:] @ rows.origin
    names = rows.feature_names(path.shape[1] - 1)
    return Fit(
        coef=path[-1, 1:].copy(),
        intercept=path.item(-1, 0),
        loss=options.loss,
        features=names,
        target=rows.target or "y",
        named=rows.features is not None,
        encoding=None,
        backend=backend.name,
        device=backend.device,
        dtype=backend.dtype,
        solver=options.solver,
        rows_used=factor.rows,
        history=history,
        path=path,
        stop=stop,
        converged=True,
        succeeded=True,
        notices=factor.notices(names, options.scale)
        if not options.l2 and factor.is_deficient
        else (),
    )


def _r2(residual: float, factor: Factor) -> float | None:
    spread = factor.spread.item(-1)
    return 1 - residual / spread / spread if spread else None


def _why_not(problem: Problem, run: Run) -> str:
    options, steps = problem.options, counted(len(run.values) - 1, "step")
    if run.stop == "separated":
        return (
            "The targets are perfectly separated by the columns, or some of them are, so no finite "
            "coefficients are best: these grow without limit. Add a penalty (l2), or drop the "
            "column that gives the answer away."
        )
    solver = problem.solver()
    if run.stop == "diverged" and isinstance(solver, GradientDescent):
        where = "" if problem.objective.loss.constant_curvature else " at the start"
        scaling = "" if options.scale else ", or let the columns be scaled"
        return (
            f"Gradient descent diverged at learning rate {float(run.state.rate):g}: the loss went "
            f"from {run.values[0]:.4g} to {run.values[-1]:.4g} in {steps}. The largest stable "
            f"rate{where} is {solver.stable_limit(problem.start):.4g}. Lower the rate, leave it "
            f"out to have it chosen{scaling}."
        )
    if run.stop != "max_steps":
        advice = (
            "Rounding hides any further progress: loosen tol, or remove nearly dependent columns."
        )
    elif options.solver != "gd":
        advice = "Raise max_steps."
    else:
        scaling = "add momentum" if options.scale else "let the columns be scaled"
        advice = f"Raise max_steps, {scaling}, or use the newton solver."
    doubt = f"the parameters' relative error is about {run.error:.1g}"
    return f"Not converged after {steps}: {doubt}. {advice}"
