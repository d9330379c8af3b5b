"""Factorising the columns' covariance: by Cholesky where that is safe, by QR and SVD where not."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trigrad.errors import InputError
from trigrad.fitting.summary import Gram, Triangle, refuse_nonfinite
from trigrad.interface import Backend, Floats
from trigrad.reading.rows import Rows
from trigrad.text import counted, listing

EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23}
_EPS = EPSILON["float64"]
# Outside this range a variance may have lost digits to underflow, or be about to overflow.
_SAFE_VARIANCE = {"float64": (1e-280, 1e280), "float32": (1e-28, 1e28)}


class NoWeight(InputError):
    pass


@dataclass(slots=True)
class Factor:
    """The weighted covariance C of [X y], and the inverse of its X part plus a ridge.

    Without an intercept nothing is centred: `shift` and `mean` are zero.
    """

    rows: int
    weight: float
    shift: Floats  # the columns' means are shift + mean, kept apart for their digits
    mean: Floats
    spread: Floats  # the columns' standard deviations; 0 for a constant one
    whitener: Floats  # T, with T·Tᵀ the pseudo-inverse
    projection: Floats  # Tᵀ·cov(X, y): the least-squares slopes are T times this
    inflation: float  # about the condition number of the columns' correlations
    rounding: float  # the relative error of C's entries
    root: Floats  # rows with rootᵀ·root = C; by Cholesky, only the X part, with the ridge
    by_cholesky: bool
    dependent: tuple[int, ...] = ()
    beyond: tuple[Floats, float] | None = None  # more columns than rows: their span, and the ridge

    @property
    def centre(self) -> Floats:
        return self.shift + self.mean

    @property
    def is_deficient(self) -> bool:
        return bool(self.dependent) or 0 in self.spread.tolist()[:-1]

    @property
    def rank(self) -> int:
        return int(
            np.count_nonzero(self.spread[:-1]) if self.by_cholesky else self.whitener.shape[1]
        )

    def solve(self, vector: Floats) -> Floats:
        solved: Floats = self.whitener @ (vector @ self.whitener)
        if self.beyond:
            span, ridge = self.beyond
            solved += (vector - span @ (vector @ span)) / ridge
        return solved

    def shortest(self, slopes: Floats) -> Floats:
        """Of the slopes that give the same fitted values, the smallest when standardised."""
        columns = self.root[:, : len(slopes)]
        shortest: Floats = self.whitener @ ((columns @ slopes) @ (columns @ self.whitener))
        return shortest

    def full_root(self) -> Floats:
        """Rows whose products are C, for a factor made without a ridge."""
        if not self.by_cholesky:
            return self.root
        width = len(self.root)
        rows = np.zeros((width + 1, width + 1))
        rows[:-1, :-1], rows[:-1, -1] = self.root, self.projection
        rows[-1, -1] = math.sqrt(max(self.unexplained(), 0))
        return rows

    def unexplained(self) -> float:
        """The mean squared residual plus the ridge's term, to within rounding of y's variance."""
        spread = float(self.spread[-1])
        return spread * spread - float(self.projection.dot(self.projection))

    def notices(self, names: tuple[str, ...], scaled: bool) -> tuple[str, ...]:
        """`scaled` says that the solver worked on standardised columns, as all but raw gd do."""
        found = []
        if constant := [names[index] for index in np.flatnonzero(self.spread[:-1] == 0)]:
            outcome = "given the coefficient 0" if scaled else "not told apart from the intercept"
            found.append(f"Constant, and so {outcome}: {listing(constant)}.")
        if self.dependent:
            cause = f"With {counted(self.rows, 'row')}, the" if self.rows <= len(names) else "The"
            found.append(
                f"{cause} columns {listing(names[index] for index in self.dependent)} are linearly "
                "dependent, so their coefficients are not unique, though the fitted values are."
            )
        return tuple(found)


class Request(NamedTuple):
    """What a factor is wanted for."""

    intercept: bool
    ridge: float = 0.0
    total_weight: float | None = None  # the weight that `ridge` is relative to, if not the rows'
    shift: Floats | None = None  # a point inside the rows, if one is known
    taken_off: Floats | float = 0.0  # what the blocks' columns have lost already
    tolerable: float = 1e-4  # the relative error of a solve above which QR is used


def factorize(rows: Rows, backend: Backend, request: Request, gram: Gram | None = None) -> Factor:
    """One pass if the columns are well conditioned (none, given their `gram`), two if not."""
    shift = request.shift
    if rows.whole is None or rows.whole.X.shape[0] > rows.whole.X.shape[1]:
        gram = gram or rows.total(lambda block: Gram.of(backend, block, shift))
        if factor := by_cholesky(gram, request, backend.dtype):
            return factor
    with np.errstate(all="ignore"):
        triangle = rows.total(lambda block: Triangle.of(block, shift))
        if not np.isfinite(triangle.matrix).all():
            refuse_nonfinite(rows)
            raise InputError("The numbers are too large to add up; rescale the columns.")
        return _by_svd(triangle, request)


def _ridge(request: Request, weight: float) -> float:
    if not weight:
        raise NoWeight("Every sample weight is zero, so there are no rows to fit.")
    return request.ridge * (request.total_weight or weight) / weight


@np.errstate(all="ignore")
def by_cholesky(gram: Gram, request: Request, dtype: str) -> Factor | None:
    shift, matrix = gram.shift + request.taken_off, gram.matrix
    if not request.intercept:
        shift, matrix = np.zeros_like(shift), gram.about(gram.shift - shift)
    weight = matrix.item(0)
    ridge = _ridge(request, weight)
    moments = matrix / weight
    mean, covariance = moments[0, 1:], moments[1:, 1:]
    squares = covariance.diagonal().tolist()
    if request.intercept:
        covariance -= mean[:, None] * mean

    # Python's own floats are faster than arrays at the sizes where this loop's time counts.
    low, high = _SAFE_VARIANCE[dtype]
    variances, cancellation, constant = covariance.diagonal().tolist(), 1.0, []
    for index, (variance, square, offset) in enumerate(
        zip(variances, squares, shift.tolist(), strict=True)
    ):
        if low < variance < high and math.sqrt(variance) > _EPS * abs(offset):
            cancellation = max(cancellation, square / variance)
        elif square == 0 == mean[index]:
            constant.append(index)
        else:
            return None

    spread = np.sqrt(variances)
    scale = np.hypot(spread[:-1], math.sqrt(ridge)) if ridge else spread[:-1].copy()
    if constant := [index for index in constant if index < len(scale)]:
        scale[constant] = np.inf
    correlation = covariance[:-1, :-1] / scale / scale[:, None]
    if ridge or constant:
        np.fill_diagonal(correlation, 1)
    try:
        root, inverse = _cholesky_and_inverse(correlation)
    except np.linalg.LinAlgError:
        return None
    inflation = float(np.vdot(inverse, inverse))
    rounding = 2 * EPSILON[dtype] * cancellation
    if not inflation * rounding < request.tolerable:
        return None
    whitener = (inverse / scale).T
    projection = covariance[-1, :-1].dot(whitener)
    mean = mean if request.intercept else shift
    if constant:
        scale[constant] = 0
    parts = whitener, projection, inflation, rounding, root.T * scale
    return Factor(gram.rows, weight, shift, mean, spread, *parts, by_cholesky=True)


def _cholesky_and_inverse(correlation: Floats) -> tuple[Floats, Floats]:
    if len(correlation) == 1:
        return correlation, correlation  # which is 1
    root = np.asarray(np.linalg.cholesky(correlation), np.float64)
    return root, _invert_lower(root)


def _invert_lower(matrix: Floats) -> Floats:
    """By halves, in matrix products: NumPy has no triangular solve."""
    half = len(matrix) // 2
    if half < 32:
        return np.asarray(np.linalg.inv(matrix), np.float64)
    inverse = np.zeros_like(matrix)
    top = inverse[:half, :half] = _invert_lower(matrix[:half, :half])
    bottom = inverse[half:, half:] = _invert_lower(matrix[half:, half:])
    inverse[half:, :half] = -bottom @ (matrix[half:, :half] @ top)
    return inverse


def _by_svd(triangle: Triangle, request: Request) -> Factor:
    shift, first = triangle.shift + request.taken_off, triangle.matrix.item(0)
    weight = first * first
    ridge = _ridge(request, weight)
    # R's first row holds the means, and the rows below it are the centred columns.
    mean, root = triangle.matrix[0, 1:] / first, triangle.matrix[1:, 1:] / first
    if not request.intercept:
        root = np.vstack([shift + mean, root])
        shift = mean = np.zeros_like(shift)
    spread = np.hypot.reduce(root, axis=0, initial=0.0)
    coarseness = _EPS * np.abs(shift + mean)  # of the data itself, as floats
    spread[spread <= coarseness / 2 + 64 * _EPS * np.abs(mean)] = 0
    root = root * (spread > 0)

    width = len(spread) - 1
    columns, target = root[:, :-1], root[:, -1]
    # A row for each column's ridge keeps the columns scaled, but makes a very wide problem square.
    ridge_on_wide = ridge > 0 and width > max(2 * len(root), 500)
    scale = np.ones(width) if ridge_on_wide else np.hypot(spread[:-1], math.sqrt(ridge))
    scale[spread[:-1] == 0] = np.inf
    if ridge and not ridge_on_wide:
        columns = np.vstack([columns, math.sqrt(ridge) * np.eye(width)])
    left, sizes, directions = np.linalg.svd(columns / scale, full_matrices=False)

    # A direction is void if rounding, in the data or in the factorisation, could explain it.
    data_noise = np.minimum(32 * np.abs(directions) @ (coarseness[:-1] / scale), 1e-7)
    kept = sizes > data_noise + 32 * _EPS * math.sqrt(width) * sizes.max(initial=0)
    span, sizes, projection = directions[kept].T, sizes[kept], target @ left[: len(root), kept]
    lengths = np.hypot(sizes, math.sqrt(ridge)) if ridge_on_wide else sizes
    outside_span = (1 - (span**2).sum(axis=1) > 1e-10) & (spread[:-1] > 0)
    return Factor(
        rows=triangle.rows,
        weight=weight,
        shift=shift,
        mean=mean,
        spread=spread,
        whitener=span / lengths / scale[:, None],
        projection=projection * sizes / lengths,
        inflation=float(((lengths.max(initial=0) / lengths) ** 2).sum()),
        rounding=2 * _EPS,
        root=root,
        by_cholesky=False,
        dependent=() if ridge_on_wide else tuple(np.flatnonzero(outside_span).tolist()),
        beyond=(span, ridge) if ridge_on_wide else None,
    )
