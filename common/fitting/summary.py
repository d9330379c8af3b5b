"""One pass's account of the design [1, X - shift, y - shift], in two forms that merge."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from trigrad.chunks import chunk_rows, sum_chunks
from trigrad.errors import InputError
from trigrad.interface import Backend, Block, Floats, to_host
from trigrad.reading.rows import Rows, row_name
from trigrad.text import plain

# A summary is a square of this side, 3 GB at the limit.
MOST_COLUMNS = 20_000


@dataclass(slots=True)
class Gram:
    """AᵀA for the design A. Fast to build, but it squares the condition number."""

    shift: Floats
    matrix: Floats
    rows: int

    @classmethod
    def of(cls, backend: Backend, block: Block, shift: Floats | None = None) -> Gram:
        rows, width = block.X.shape
        _refuse_too_large(width)
        shift = typical_row(block) if shift is None else shift
        return cls(shift, backend.gram(block, shift), rows)

    def about(self, shift: Floats) -> Floats:
        """The matrix for another shift: each column gains a multiple of the first."""
        gain = np.append(0.0, self.shift - shift)
        cross = np.outer(self.matrix[0] + gain * (self.matrix[0, 0] / 2), gain)
        moved: Floats = self.matrix + cross + cross.T
        return moved

    def __add__(self, other: Gram) -> Gram:
        with np.errstate(all="ignore"):
            shift = _common_mean(self.shift, self.matrix[0], other.shift, other.matrix[0])
            return Gram(shift, self.about(shift) + other.about(shift), self.rows + other.rows)


@dataclass(slots=True)
class Triangle:
    """R of the design's QR factorisation, in float64 on the host. Slower, and loses nothing."""

    shift: Floats
    matrix: Floats
    rows: int

    @classmethod
    def of(cls, block: Block, shift: Floats | None = None) -> Triangle:
        rows, width = block.X.shape
        _refuse_too_large(min(rows, width))
        block = block.on_host()
        centre = typical_row(block) if shift is None else shift

        def of_chunk(chunk: slice) -> Triangle:
            design = block.take(chunk).design(centre)
            return cls(centre, _triangle(design), len(design))

        return sum_chunks(of_chunk, rows, width, max(chunk_rows(width) // 2, 8 * width))

    def about(self, shift: Floats) -> Floats:
        moved = self.matrix.copy()
        moved[0, 1:] += moved[0, 0] * (self.shift - shift)
        return moved

    def __add__(self, other: Triangle) -> Triangle:
        shift = self.shift
        if other.shift is not shift:
            sums, other_sums = (part.matrix[0] * part.matrix[0, 0] for part in (self, other))
            shift = _common_mean(shift, sums, other.shift, other_sums)
        stacked = np.vstack([self.about(shift), other.about(shift)])
        return Triangle(shift, _triangle(stacked), self.rows + other.rows)


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def typical_row(block: Block) -> Floats:
    """A point inside the cloud of [X y]. Taking it off first keeps offsets out of the products."""
    rows, width = block.X.shape
    if rows < 256 and block.weight is None and type(block.X) is type(block.y) is np.ndarray:
        shift = np.empty(width + 1)
        shift[:-1], shift[-1] = block.X[rows // 2], block.y[rows // 2]
        return shift
    weight = to_host(block.weight)
    if weight is None or not weight.any():
        picked = np.arange(0, rows, rows // 64 + 1)
    else:
        running = np.cumsum(weight, dtype=np.float64)
        picked = np.searchsorted(running, (np.arange(32) + 0.5) / 32 * running[-1])
    sample = np.empty((len(picked), width + 1))
    sample[:, :-1], sample[:, -1] = to_host(block.X[picked]), to_host(block.y[picked])
    # A median is one of the values, so a constant column becomes exactly zero.
    sample.partition(len(sample) // 2, axis=0)
    median: Floats = sample[len(sample) // 2]
    return median


def refuse_nonfinite(rows: Rows) -> None:
    """Name the first NaN or infinity. Called only once a result has shown that there may be one."""
    names, target = rows.features, rows.target

    def scan(block: Block) -> int:
        block = block.on_host()
        size = chunk_rows(block.X.shape[1])
        for start in range(0, len(block.y), size):
            chunk = block.take(slice(start, start + size))
            cells = np.column_stack([chunk.X, chunk.y])
            for row, column in np.argwhere(~np.isfinite(cells))[:1]:
                if column == cells.shape[1] - 1:
                    holder, place = f"The target {plain(target)}" if target else "y", ""
                else:
                    holder, place = "X", f", column {plain(names[column]) if names else column}"
                what = "NaN" if np.isnan(cells[row, column]) else "infinity"
                raise InputError(f"{holder} has {what} in {row_name(block, start + row)}{place}.")
        return 0

    rows.total(scan)


def _common_mean(shift: Floats, sums: Floats, other_shift: Floats, other_sums: Floats) -> Floats:
    """The mean of two parts, given the weight and the column sums of each about its shift."""
    if not (sums[0] and other_sums[0]):
        return shift if sums[0] else other_shift
    total = sums[1:] + other_sums[1:] + other_sums[0] * (other_shift - shift)
    mean: Floats = shift + total / (sums[0] + other_sums[0])
    return mean


def _refuse_too_large(side: int) -> None:
    if side > MOST_COLUMNS:
        raise InputError(
            f"The data has more than {MOST_COLUMNS:,} columns and as many rows, which is the limit."
        )
