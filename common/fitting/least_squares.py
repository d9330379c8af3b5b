"""The direct solve, refined against the rows only as far as its estimated error calls for."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from trigrad.backends import load_backend
from trigrad.fitting.extended import Wide, residual_sums
from trigrad.fitting.factor import Factor, Request, by_cholesky, factorize
from trigrad.fitting.summary import Gram
from trigrad.interface import Backend, Block, Floats, to_host
from trigrad.losses import Squared
from trigrad.reading.rows import Parts, Rows

# The relative error allowed in the slopes together. Its estimate is pessimistic, often tenfold.
_WANTED = {"float64": 1e-10, "float32": 1e-4}
_MOST_REFINEMENTS = 10


class Solution(NamedTuple):
    factor: Factor
    params: Floats  # intercept first
    residual: float  # the mean of its square


def solve(rows: Rows, backend: Backend, request: Request) -> Solution:
    if _is_wide(rows) and (solution := _from_single_precision(rows, backend, request)):
        return solution
    factor = factorize(rows, backend, request)
    params, centre, residual = _solved(factor), factor.centre, factor.unexplained()
    excess = _excess_error(factor, params, centre, residual, _WANTED[backend.dtype])
    if excess <= 1:
        penalty = request.ridge and request.ridge * float(params[1:].dot(params[1:]))
        return Solution(factor, params, residual - penalty)
    with np.errstate(all="ignore"):
        # Rounding errors in a pass over the rows average out, which those in the summary do not.
        if excess < math.sqrt(factor.rows) / 8:
            step, residual = _plain_step(rows, backend, factor, params, request)
            return Solution(factor, params + step, residual)
        return Solution(factor, *_refine_in_extended_precision(rows, factor, params, request))


def _is_wide(rows: Rows) -> bool:
    """Whether the products of the columns cost as much as many passes over them."""
    held = rows.whole
    return bool(held and held.weight is None and 700 <= held.X.shape[1] <= held.X.shape[0] / 5)


def _from_single_precision(rows: Rows, backend: Backend, request: Request) -> Solution | None:
    """Products in float32 take half the time, and passes in float64 win the digits back."""
    assert rows.whole
    if (backend.device, backend.dtype) != ("cpu", "float64"):
        return None
    gram = Gram.of(load_backend(backend.name, "cpu", "float32"), rows.whole)
    factor = by_cholesky(gram, request._replace(tolerable=0.3), "float32")
    if factor is None:
        return None
    y = np.asarray(to_host(rows.whole.y), np.float64)
    factor.spread[-1] = y.std() if request.intercept else math.sqrt(y.dot(y) / len(y))
    params, units = _solved(factor), factor.spread[:-1]
    last_size = size = float(np.linalg.norm(params[1:] * units))
    for _ in range(_MOST_REFINEMENTS):
        step, residual = _plain_step(rows, backend, factor, params, request)
        params, step_size = params + step, float(np.linalg.norm(step[1:] * units))
        # The error left is about this step times the ratio of the last two.
        if step_size <= 1e-9 * size and step_size * step_size <= 1e-13 * size * last_size:
            return Solution(factor, params, residual)
        last_size = step_size
    return None


def _solved(factor: Factor) -> Floats:
    slopes, centre = factor.whitener.dot(factor.projection), factor.centre
    params = np.empty(len(centre))
    params[0], params[1:] = centre[-1] - centre[:-1].dot(slopes), slopes
    return params


def _excess_error(
    factor: Factor, params: Floats, centre: Floats, residual: float, wanted: float
) -> float:
    """How many times too large the estimated error is."""
    if not factor.by_cholesky:
        return math.inf
    *spreads, y_spread = factor.spread.tolist()
    *means, y_mean = centre.tolist()
    intercept, *slopes = params.tolist()
    effects = [abs(slope) * spread for slope, spread in zip(slopes, spreads, strict=True) if spread]
    size = math.hypot(*effects)
    if not size:
        return 0.0
    error = factor.rounding * factor.inflation * (size + y_spread)

    # A small parameter loses digits of its own. The cheaper a pass is, the more are worth one.
    own = wanted * max(0.01, factor.rows * len(slopes) * 1e-4)
    each = error / len(effects)
    reach = math.hypot(*[mean / s for mean, s in zip(means, spreads, strict=True) if s])
    excess = error / size / wanted
    for doubt, param in (
        (each, min(effects)),
        (each * reach + factor.rounding * abs(y_mean), intercept),
    ):
        if doubt > own * abs(param):
            # One that is all rounding is a true zero, and any refinement will do for it.
            excess = max(excess, doubt / abs(param) / own if abs(param) > doubt else 2)
    # So it will for the loss of a near-perfect fit, which the summary has only by cancellation.
    if factor.rounding * (size + y_spread) * (size + y_spread) > 100 * wanted * residual:
        excess = max(excess, 2)
    return float(excess)


def _newton_step(factor: Factor, params: Floats, sums: Floats, request: Request) -> Floats:
    """From the sums of r and of (X - shift)·r."""
    level = sums[0] / factor.weight if request.intercept else 0.0
    gradient = sums[1:] / factor.weight - factor.mean[:-1] * level + request.ridge * params[1:]
    slopes = factor.solve(gradient)
    return np.append(factor.centre[:-1] @ slopes - level, -slopes)


def _plain_step(
    rows: Rows, backend: Backend, factor: Factor, params: Floats, request: Request
) -> tuple[Floats, float]:
    """One pass on the backend: the correction, and the mean squared residual before it."""
    shift = factor.shift[:-1]
    far = (np.abs(shift) > 30 * factor.spread[:-1]).any()  # else shifting is not worth its copy
    point = np.append(params[0] + far * shift @ params[1:], params[1:])

    def task(block: Block) -> Parts:
        loaded = backend.load(block, shift if far else None)
        return Parts(backend.value_and_grad(loaded, Squared(), point))

    half_squares, sums = rows.total(task)
    sums[1:] -= (not far) * shift * sums[0]
    return _newton_step(factor, params, sums, request), 2 * half_squares / factor.weight


def _refine_in_extended_precision(
    rows: Rows, factor: Factor, params: Floats, request: Request
) -> tuple[Floats, float]:
    shifts, units = list(map(Fraction, factor.shift[:-1])), factor.spread[:-1]
    # Each step is smaller than the last by about the factor's own relative error.
    contraction = factor.rounding * factor.inflation ** (1 if factor.by_cholesky else 0.5)
    last_size, residual = math.inf, math.inf
    for _ in range(_MOST_REFINEMENTS):
        wide = rows.total(partial(residual_sums, params=params))
        if not np.isfinite(wide.high[:-1]).all():
            break
        level, *moments = Wide(wide.high[:-1], wide.low[:-1]).fractions()
        shifted = [moment - shift * level for moment, shift in zip(moments, shifts, strict=True)]
        step = _newton_step(factor, params, np.array([level, *shifted], np.float64), request)
        # A huge intercept's own rounding moves every residual alike, and is no part of the fit.
        bias = wide.high[0] / factor.weight * request.intercept
        residual = max(0, wide.high[-1] / factor.weight - bias * bias)
        size = np.hypot.reduce(step[1:] * units)
        if size > last_size / 2:
            break
        params, last_size = params + step, size
        if size * contraction <= 1e-20 * np.hypot.reduce(params[1:] * units):
            break
    return params, float(residual)
