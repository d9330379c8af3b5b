"""Rules for products and for the linear algebra of NumPy and SciPy."""

from __future__ import annotations

import math
import operator
import string
from collections import namedtuple
from functools import partial, reduce
from typing import Any

import numpy as np

from trigrad.checking.tracing.recording import apply, as_array, rule
from trigrad.checking.tracing.stand_in import RULES
from trigrad.checking.tracing.tape import active

Slogdet = namedtuple("Slogdet", "sign logabsdet")
Eigh = namedtuple("Eigh", "eigenvalues eigenvectors")
Svd = namedtuple("Svd", "U S Vh")


@rule("matmul", "linalg.matmul", "object.dot")
def _matmul(a: Any, b: Any) -> Any:
    if hasattr(b, "tocoo"):
        return _matmul(b.T, as_array(a).T).T
    if not hasattr(a, "tocoo"):
        return apply("matmul", a, b)
    entries, b = a.tocoo(), as_array(b)
    totals = 0 * np.sum(b) + np.zeros((a.shape[0], *b.shape[1:]))
    np.add.at(totals, entries.row, (b[entries.col].T * entries.data).T)
    return totals


@rule("dot")
def _dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, ([-1], [-2]))


@rule("einsum")
def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Any:
    return apply("einsum", *operands, settings=(subscripts.replace(" ", ""),))


@rule("tensordot", "linalg.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    paired = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    left, right = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    for in_a, in_b in zip(*paired, strict=True):
        right[in_b] = left[in_a]
    kept = [letter for letter in left + right if (left + right).count(letter) == 1]
    return _einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b)


@rule("kron")
def _kron(a: Any, b: Any) -> Any:
    left, right = np.atleast_2d(as_array(a), as_array(b))
    product = _einsum("ij,kl->ikjl", left, right).reshape(len(left) * len(right), -1)
    return product if max(np.ndim(a), np.ndim(b)) > 1 else product[0]


@rule("cross", "linalg.cross")
def _cross(a: Any, b: Any) -> Any:
    a, b, ahead, behind = as_array(a), as_array(b), (..., [1, 2, 0]), (..., [2, 0, 1])
    if a.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return a[ahead] * b[behind] - a[behind] * b[ahead]


RULES.update(
    outer=lambda a, b: as_array(a).reshape(-1, 1) * as_array(b).ravel(),
    inner=lambda a, b: _tensordot(a, b, ([-1], [-1])) if np.ndim(a) and np.ndim(b) else a * b,
    vdot=lambda a, b: np.conj(as_array(a)).ravel() @ as_array(b).ravel(),
    vecdot=lambda a, b: np.sum(np.conj(a) * b, -1),
    matvec=lambda a, b: np.sum(a * b[..., None, :], -1),
    trace=lambda a, *args, **options: np.diagonal(as_array(a), *args, **options).sum(-1),
)


@rule("linalg.norm", "linalg.vector_norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, **_: Any) -> Any:
    x = as_array(x)
    over = {"axis": axis, "keepdims": keepdims}
    of_matrix = x.ndim == 2 if axis is None else np.size(axis) == 2
    if ord in (None, "fro") or (ord == 2 and not of_matrix):
        squares = np.sum((x * x.conj()).real if x.dtype.kind == "c" else x * x, **over)
        # At the origin, the slope is taken as 0 and not as NaN.
        return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))
    if of_matrix:
        if axis is not None or keepdims:
            active().refuse("there is no rule for this matrix norm along axes")
        sizes = _svdvals(x) if ord in (2, -2, "nuc") else abs(x).sum(0 if abs(ord) == 1 else 1)
        return sizes.sum() if ord == "nuc" else sizes.max() if ord > 0 else sizes.min()
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), **over)
    return np.sum(abs(x) ** ord, **over) ** (1 / ord) if ord else np.sum(x != 0, **over)


def _from_triangle(a: Any, lower: bool) -> Any:
    """The symmetric matrix that LAPACK sees. It reads one triangle, so the other has no slope."""
    a = as_array(a)
    in_lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(in_lower if lower else in_lower.T, a, a.mT.conj())


@rule("linalg.cholesky")
def _cholesky(a: Any, *, upper: bool = False) -> Any:
    factor = apply("linalg.cholesky", _from_triangle(a, not upper))
    return factor.mT.conj() if upper else factor


@rule("linalg.solve")
def _solve(a: Any, b: Any, **_: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    # Given the same number of axes, PyTorch cannot mistake b for a stack of vectors.
    return apply("linalg.solve", a, b.reshape((1,) * (a.ndim - b.ndim) + b.shape))


@rule("linalg.solve_triangular")
def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, **_: Any
) -> Any:
    a = np.tril(as_array(a)) if lower else np.triu(as_array(a))
    a = np.where(np.eye(len(a), dtype=bool), 1, a) if unit_diagonal else a
    return _solve(a if trans in (0, "N") else a.T, b)


@rule("linalg.cho_solve")
def _cho_solve(factor: Any, b: Any, **_: Any) -> Any:
    triangle, lower = factor
    halfway = _solve_triangular(triangle, b, trans=int(not lower), lower=lower)
    return _solve_triangular(triangle, halfway, trans=int(lower), lower=lower)


@rule("linalg.eigh")
def _eigh(a: Any, UPLO: str = "L", *, lower: bool = True, eigvals_only: bool = False) -> Any:
    a = _from_triangle(a, lower and UPLO == "L")
    values = apply("linalg.eigvalsh", a)
    return values if eigvals_only else Eigh(values, apply("eigh", a, settings=(1,)))


@rule("linalg.svdvals")
def _svdvals(a: Any) -> Any:
    return apply("linalg.svdvals", a)


@rule("linalg.svd")
def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return _svdvals(a)
    left, right = (apply("svd", a, settings=(part,)) for part in (0, 2))
    if full_matrices:  # the extra vectors are arbitrary, so a loss that uses them is refused later
        left = np.pad(left, ((0, 0), (0, len(left) - left.shape[1])), constant_values=math.nan)
        right = np.pad(right, ((0, right.shape[1] - len(right)), (0, 0)), constant_values=math.nan)
    return Svd(left, _svdvals(a), right)


@rule("linalg.lstsq")
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    solution = np.linalg.pinv(a) @ b
    misses = np.atleast_1d(np.sum((a @ solution - b) ** 2, 0))
    return solution, misses, min(a.shape), np.linalg.svdvals(a)


@rule("linalg.matrix_power")
def _matrix_power(a: Any, n: int) -> Any:
    return reduce(operator.matmul, [a if n > 0 else np.linalg.inv(a)] * abs(n), np.eye(len(a)))


@rule("linalg.block_diag")
def _block_diag(*blocks: Any) -> Any:
    squares = [np.atleast_2d(as_array(block)) for block in blocks]
    ends = np.cumsum([block.shape[1] for block in squares])
    margins = [
        (end - block.shape[1], ends[-1] - end) for block, end in zip(squares, ends, strict=True)
    ]
    return np.vstack([np.pad(b, ((0, 0), m)) for b, m in zip(squares, margins, strict=True)])


for _name in ("inv", "det", "pinv"):
    RULES[f"linalg.{_name}"] = partial(lambda name, a, **_: apply(name, a), f"linalg.{_name}")
RULES.update(
    {
        "linalg.expm": partial(apply, "expm"),
        "linalg.slogdet": lambda a: Slogdet(*(apply("slogdet", a, settings=(n,)) for n in (0, 1))),
        "numpy.linalg.qr": lambda a: tuple(apply("qr", a, settings=(part,)) for part in (0, 1)),
        "linalg.eigvalsh": partial(_eigh, eigvals_only=True),
        "linalg.multi_dot": partial(reduce, _matmul),
        "linalg.outer": RULES["outer"],
        "scipy.linalg.cholesky": lambda a, lower=False, **_: _cholesky(a, upper=not lower),
        "linalg.cho_factor": lambda a, lower=False, **_: (_cholesky(a, upper=not lower), lower),
        "linalg.lu_factor": lambda a, **_: (a, None),
        "linalg.lu_solve": lambda factor, b: _solve(factor[0], b),
    }
)
