"""Which entries of a hand Hessian are wrong, once the gradient is known to be right."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking.differences import Differences
from trigrad.checking.judging import DIFFERENCES, Comparison
from trigrad.checking.probes import Domain
from trigrad.checking.references import Reference

_MOST_COLUMNS = 3_000
# The products of the Hessian with some vectors, and bounds on their errors.
Products = Callable[[Floats], tuple[Floats, Floats]]


def compare_hessian(
    x: Floats,
    hand: Floats,
    gradient: Callable[[Floats], Floats],
    source: Reference | None,
    domain: Domain,
    relative: float,
) -> Comparison:
    """`hand` is a matrix or its diagonal. It is wrong only where every reference says so."""

    def by_autodiff(vectors: Floats) -> tuple[Floats, Floats]:
        assert source
        return source.hessian_times(x, vectors), np.zeros(vectors.shape)

    def by_differences(vectors: Floats) -> tuple[Floats, Floats]:
        def defined(near: Floats) -> Floats:
            return np.broadcast_to(domain.inside(gradient, near), x.shape)

        differences = Differences(defined, x, domain.direction(x))
        values, errors = zip(*map(differences.slope, vectors), strict=True)
        return np.array(values), np.array(errors)

    def compare(products: Products, name: str, relative: float) -> Comparison:
        reference, error = _entries(products, x, hand.ndim == 1, domain)
        diagonal = np.abs(reference if hand.ndim == 1 else np.diag(reference))
        size = np.median(diagonal) if hand.ndim == 1 else np.sqrt(np.outer(diagonal, diagonal))
        tolerance = error + relative * (np.abs(reference) + 1e-3 * size)
        agrees = np.abs(hand - reference) <= tolerance
        is_sharp = error <= 1e-2 * np.abs(reference) + 1e-4 * np.fmax(
            size, np.nanmax([1e-6, *diagonal])
        )
        wrong, confirmed = (~agrees & np.isfinite(tolerance)).ravel(), (agrees & is_sharp).ravel()
        return Comparison(
            x, hand.ravel(), reference.ravel(), tolerance.ravel(), wrong, confirmed, name
        )

    exact = compare(by_autodiff, source.name, relative) if source else None
    if exact and exact.confirmed.all():
        return exact
    measured = compare(by_differences, DIFFERENCES, max(relative, 1e-6))
    if not exact or not np.isfinite(exact.reference).all():
        return measured
    exact.wrong &= measured.wrong
    exact.confirmed |= measured.confirmed
    return exact


def _entries(
    products: Products, x: Floats, diagonal: bool, domain: Domain
) -> tuple[Floats, Floats]:
    if diagonal:
        # Where each entry of the gradient depends on its own parameter, any product shows them all.
        vectors = np.array([domain.direction(x) for _ in range(3)])
        values, errors = products(vectors)
        values, errors = values / vectors, errors / np.abs(vectors)
        if not (np.ptp(values, axis=0) > 2 * errors.max(axis=0) + 1e-9 * np.abs(values[0])).any():
            return values[0], errors[0]
        if x.size > _MOST_COLUMNS:
            return np.full(x.size, np.nan), np.full(x.size, np.nan)
    steps = domain.direction(x)
    values, errors = products(np.diag(steps))
    values, errors = values.T / steps, errors.T / np.abs(steps)
    return (np.diag(values), np.diag(errors)) if diagonal else (values, errors)
