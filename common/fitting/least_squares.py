"""The direct solve, refined against the rows only as far as its estimated error calls for."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial

import numpy as np

from trigrad.fitting.extended import Wide, residual_sums
from trigrad.fitting.factor import Factor
from trigrad.interface import Backend, Block, Floats
from trigrad.losses import Squared
from trigrad.reading.rows import Parts, Rows

# The relative error allowed in the slopes together. Its estimate is pessimistic, often tenfold.
_WANTED = {"float64": 1e-10, "float32": 1e-4}
_MOST_REFINEMENTS = 10


def solve(
    rows: Rows, backend: Backend, factor: Factor, intercept: bool, ridge: float
) -> tuple[Floats, float]:
    """The parameters, intercept first, and the mean squared residual."""
    slopes, centre = factor.whitener.dot(factor.projection), factor.centre
    params = np.empty(len(centre))
    params[0], params[1:] = centre[-1] - centre[:-1].dot(slopes), slopes
    residual = factor.unexplained()
    excess = _excess_error(factor, params, centre, residual, _WANTED[backend.dtype])
    if excess <= 1:
        return params, residual - (ridge * float(slopes.dot(slopes)) if ridge else 0)
    with np.errstate(all="ignore"):
        # Rounding errors in a pass over the rows average out, which those in the summary do not.
        if excess < math.sqrt(factor.rows) / 8:
            return _refine_once(rows, backend, factor, params, intercept, ridge)
        return _refine_in_extended_precision(rows, factor, params, intercept, ridge)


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
    return excess


def _correct(factor: Factor, params: Floats, sums: Floats, intercept: bool, ridge: float) -> Floats:
    """Newton's step, from the sums of r and of (X - shift)·r."""
    level = sums[0] / factor.weight if intercept else 0.0
    slopes = factor.solve(sums[1:] / factor.weight - factor.mean[:-1] * level + ridge * params[1:])
    return np.append(factor.centre[:-1] @ slopes - level, -slopes)


def _refine_once(
    rows: Rows, backend: Backend, factor: Factor, params: Floats, intercept: bool, ridge: float
) -> tuple[Floats, float]:
    shift = factor.shift[:-1]
    shifted = np.append(params[0] + shift @ params[1:], params[1:])

    def task(block: Block) -> Parts:
        return Parts(backend.value_and_grad(backend.load(block, shift), Squared(), shifted))

    half_squares, sums = rows.total(task)
    return params + _correct(
        factor, params, sums, intercept, ridge
    ), 2 * half_squares / factor.weight


def _refine_in_extended_precision(
    rows: Rows, factor: Factor, params: Floats, intercept: bool, ridge: float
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
        step = _correct(factor, params, np.array([level, *shifted], np.float64), intercept, ridge)
        residual = max(
            0, wide.high[-1] / factor.weight - (wide.high[0] / factor.weight * intercept) ** 2
        )
        size = np.hypot.reduce(step[1:] * units)
        if size > last_size / 2:
            break
        params, last_size = params + step, size
        if size * contraction <= 1e-20 * np.hypot.reduce(params[1:] * units):
            break
    return params, float(residual)
