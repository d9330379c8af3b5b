"""Residual sums to about 28 digits, from float64 alone.

Each factor is cut into slices of 20 bits. A product of two slices has 40, so BLAS adds
thousands of them without rounding, and the slices' sums are then joined without loss.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from trigrad.chunks import chunk_rows, sum_chunks
from trigrad.interface import Block, Floats

_SLICE_BITS = 20
_MOST_TERMS = 4096


@dataclass(slots=True)
class Wide:
    """Numbers held as the unevaluated sum high + low."""

    high: Floats
    low: Floats

    @classmethod
    def sum_of(cls, terms: Iterable[Floats]) -> Wide:
        first, *others = terms
        high, low = first, np.zeros_like(first)
        for term in others:
            # Knuth's two-sum: what the addition rounded away, exactly.
            total = high + term
            taken = total - high
            low += (high - (total - taken)) + (term - taken)
            high = total
        return cls(high, low)

    def __add__(self, other: Wide) -> Wide:
        return Wide.sum_of([self.high, other.high, self.low + other.low])

    def fractions(self) -> list[Fraction]:
        return [Fraction(a) + Fraction(b) for a, b in zip(self.high, self.low, strict=True)]


def residual_sums(block: Block, params: Floats) -> Wide:
    """The weighted sums of r, of X·r and last of r², for r = params[0] + X @ params[1:] - y."""
    block = block.on_host()

    def of_chunk(chunk: slice) -> Wide:
        X, y, weight, _ = block.take(chunk)
        columns = np.empty((len(params) + 1, len(y)))
        columns[0], columns[1:-1], columns[-1] = 1, X.T, y
        unit = _power_of_two_above(np.maximum(columns.max(axis=1), -columns.min(axis=1)))
        columns /= unit[:, None]
        slices = _slices(columns)

        residual = _product([part.T for part in slices], np.append(params, -1) * unit)
        weighted = residual if weight is None else _scaled(residual, weight.astype(np.float64))
        sums = _product(slices, weighted.high, weighted.low)
        high, low = sums.high * unit, sums.low * unit
        high[-1], low[-1] = (weighted.high + weighted.low) @ (residual.high + residual.low), 0
        return Wide(high, low)

    rows, width = block.X.shape
    return sum_chunks(of_chunk, rows, width, min(_MOST_TERMS, chunk_rows(width)))


def _power_of_two_above(size: Floats) -> Floats:
    power: Floats = np.ldexp(1.0, np.clip(np.frexp(size)[1], -1000, 1023))
    return power


def _slices(values: Floats) -> list[Floats]:
    """Three arrays that sum exactly to values within ±1, which are overwritten."""
    slices = []
    for bits in (_SLICE_BITS, 2 * _SLICE_BITS):
        rounder = 1.5 * 2.0 ** (52 - bits)  # adding it rounds away all lower bits
        top = values + rounder
        top -= rounder
        values -= top
        slices.append(top)
    return [*slices, values]


def _product(matrix: list[Floats], vector: Floats, remainder: Floats | float = 0.0) -> Wide:
    unit = _power_of_two_above(np.abs(vector).max())
    parts = np.array(_slices(vector / unit))
    parts[-1] += remainder / unit
    first, second, third = (np.dot(parts, part.T) for part in matrix)
    # Only the three largest products need be exact: the others are below 2⁻⁴⁰ together.
    small = first[2] + second[1] + second[2] + third.sum(axis=0)
    total = Wide.sum_of([first[0], first[1], second[0], small])
    return Wide(total.high * unit, total.low * unit)


def _scaled(values: Wide, factor: Floats) -> Wide:
    """Dekker's product: halves of 26 bits multiply exactly."""

    def halves(x: Floats) -> tuple[Floats, Floats]:
        spread = x * (2.0**27 + 1)
        top = spread - (spread - x)
        return top, x - top

    products = [a * b for a in halves(values.high) for b in halves(factor)]
    return Wide.sum_of([*products, values.low * factor])
