"""NumPy, with every derivative written by hand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trigrad.chunks import CHUNK_ELEMENTS, chunk_rows, spans, sum_chunks
from trigrad.interface import Array, Block, Floats, Frame, State, Step
from trigrad.losses import Huber, Loss


class Derivatives(NamedTuple):
    """A loss's first and second derivative by the score z, as functions of (loss, z, y)."""

    first: Callable[[Any, Array, Array], Array]
    second: Callable[[Any, Array, Array], Array]


def _huber_first(loss: Huber, z: Array, y: Array) -> Array:
    # ½r² has slope r; outside ±δ, δ|r| - ½δ² has slope ±δ.
    return np.clip(z - y, -loss.delta, loss.delta)


def _huber_second(loss: Huber, z: Array, y: Array) -> Array:
    # The slope r rises by 1, and the slope ±δ not at all.
    return (np.abs(z - y) <= loss.delta).astype(z.dtype)


def _logistic_first(loss: Loss, z: Array, y: Array) -> Array:
    # (log(1 + eᶻ) - yz)' = σ(z) - y, and σ(z) is 1 - σ(-|z|) above 0, σ(-|z|) below.
    tail = 1 / (1 + np.exp(np.abs(z)))
    return (~np.signbit(z) - y) - np.copysign(tail, z)


def _logistic_second(loss: Loss, z: Array, y: Array) -> Array:
    # σ' = σ(1 - σ), which is even in z.
    tail = 1 / (1 + np.exp(np.abs(z)))
    return tail * (1 - tail)


DERIVATIVES = {
    # With r = z - y: (½r²)' = r and r' = 1.
    "squared": Derivatives(lambda _, z, y: z - y, lambda _, z, y: np.ones_like(z)),
    # (r²)' = 2r and (2r)' = 2.
    "mse": Derivatives(lambda _, z, y: 2 * (z - y), lambda _, z, y: np.full_like(z, 2)),
    "huber": Derivatives(_huber_first, _huber_second),
    "logistic": Derivatives(_logistic_first, _logistic_second),
    # (eᶻ - yz)' = eᶻ - y and (eᶻ - y)' = eᶻ.
    "poisson": Derivatives(lambda _, z, y: np.exp(z) - y, lambda _, z, y: np.exp(z)),
}

# Fresh memory is slow, so this many chunks share their buffers.
_CHUNKS_PER_SPAN = 16


@dataclass(frozen=True)
class NumpyBackend:
    device: str
    dtype: str
    name = "numpy"

    @staticmethod
    def devices() -> list[str]:
        return ["cpu"]

    def gram(self, block: Block, shift: Floats) -> Floats:
        block = block if type(block.X) is type(block.y) is np.ndarray else block.on_host()
        rows, width = block.X.shape
        if rows * (width + 2) <= (CHUNK_ELEMENTS if width > 1 else 15_000):
            # Up to one chunk, fewer calls and buffers beat less copying.
            with np.errstate(all="ignore"):
                design = block.design(shift, self.dtype)
                return np.asarray(np.dot(design.T, design), np.float64)
        block = block._replace(X=_Shifted.of(block.X, shift[:-1], self.dtype))
        span = _CHUNKS_PER_SPAN * chunk_rows(width)
        return sum_chunks(partial(_gram, block, shift[-1:]), rows, width, span)

    def load(self, block: Block, shift: Floats | None) -> Block:
        X, y, weight, numbers = block.on_host()
        if shift is not None or X.dtype != self.dtype:
            X = _Shifted.of(X, np.zeros(X.shape[1]) if shift is None else shift, self.dtype)
            if X.shape[0] * X.shape[1] <= CHUNK_ELEMENTS:
                X = X[:]
        weight = None if weight is None else np.asarray(weight, self.dtype)
        return Block(X, y, weight, numbers)

    def value_and_grad(self, block: Block, loss: Loss, params: Floats) -> tuple[float, Floats]:
        params = params.astype(self.dtype)
        sums = sum_chunks(lambda chunk: _sums(block.take(chunk), loss, params), *block.X.shape)
        return float(sums[0]), sums[1:]

    def reweigh(self, block: Block, loss: Loss, params: Floats, floor: float) -> Block:
        params = params.astype(self.dtype)
        weight = np.empty(len(block.y), self.dtype)

        def fill(chunk: slice) -> int:
            z = _times(block.X[chunk], params[1:]) + params[0]
            weight[chunk] = (
                DERIVATIVES[loss.name].second(loss, z, block.y[chunk].astype(z.dtype)) + floor
            )
            return len(z)

        sum_chunks(fill, *block.X.shape)
        return block._replace(weight=weight if block.weight is None else weight * block.weight)

    def repeat(
        self, step: Step[State], state: Any, count: int, block: Block, loss: Loss, frame: Frame
    ) -> tuple[State, Floats, Floats]:
        def one_chunk(params: Floats) -> tuple[float, Floats]:
            sums = _sums(block, loss, params.astype(self.dtype, copy=False))
            return sums[0], sums[1:]

        small = isinstance(block.X, np.ndarray) and block.X.size <= CHUNK_ELEMENTS
        sums = one_chunk if small else partial(self.value_and_grad, block, loss)
        evaluate = partial(frame.evaluate, sums)
        values, positions = np.empty(count), np.empty((count, len(state.position)))
        with np.errstate(all="ignore"):
            for index in range(count):
                state = step(evaluate, state)
                values[index], positions[index] = state.value, state.position
        return state, values, positions

    def autodiff(self) -> None:
        return None


def _gram(block: Block, y_shift: Floats, span: slice) -> Floats:
    """The design's first and last column are kept apart, so that X's rows are copied in one run."""
    X, width = block.X, block.X.shape[1]
    chunks = spans(span.start, span.stop, chunk_rows(width))
    height = chunks[0].stop - chunks[0].start
    buffer = np.empty_like(X.X[chunks[0]], X.dtype)
    roots, targets = np.ones(height, X.dtype), np.empty(height, X.dtype)
    product, gram = np.empty((width, width), X.dtype), np.zeros((width + 2, width + 2))
    for chunk in chunks:
        length = chunk.stop - chunk.start
        columns, root = X.into(buffer[:length], chunk), roots[:length]
        target = np.subtract(block.y[chunk], y_shift, out=targets[:length])
        if block.weight is not None:
            np.sqrt(block.weight[chunk], out=root)
            columns *= root[:, None]
            target *= root
        gram[1:-1, 1:-1] += np.dot(columns.T, columns, out=product)
        gram[0, 1:-1] += _times(columns.T, root)
        gram[-1, 1:-1] += _times(columns.T, target)
        gram[0, 0] += root.dot(root)
        gram[0, -1] += root.dot(target)
        gram[-1, -1] += target.dot(target)
    gram[1:, 0], gram[1:-1, -1] = gram[0, 1:], gram[-1, 1:-1]
    return gram


def _sums(block: Block, loss: Loss, params: Array) -> Floats:
    """The loss, then its gradient. Both products run while the rows are in the cache."""
    X, y, weight, _ = block
    z = _times(X, params[1:])
    z += params[0]
    y = y.astype(z.dtype, copy=False)
    values, slopes = loss.formula(np, z, y), DERIVATIVES[loss.name].first(loss, z, y)
    if weight is not None:
        values, slopes = values * weight, slopes * weight
    # z = b + Xw, so by the chain rule the gradient is Σ slopes for b and Xᵀ slopes for w.
    sums = np.empty(len(params) + 1)
    sums[0], sums[1], sums[2:] = np.add.reduce(values), np.add.reduce(slopes), _times(X.T, slopes)
    return sums


def _times(matrix: Array, vector: Array) -> Array:
    # `dot` lets other threads run where `@` may not, but it copies a matrix with gaps.
    return np.dot(matrix, vector) if matrix.flags.forc else matrix @ vector


class _Shifted:
    """X - shift in a given dtype, made a chunk at a time so that X is never copied whole."""

    def __init__(self, X: Array, shift: Floats, dtype: str) -> None:
        self.X, self.shift, self.dtype, self.shape = X, shift, dtype, X.shape
        # Against a full tile NumPy runs one long loop, not a short one for each row.
        tiled = X.flags.c_contiguous and 1 < X.shape[1] < 64 and len(X) > 20_000
        self._tile = (
            np.tile(shift, (min(len(X), chunk_rows(X.shape[1])), 1)) if tiled else shift[None]
        )

    @classmethod
    def of(cls, X: Array, shift: Floats, dtype: str) -> _Shifted:
        return cls(X.X, X.shift + shift, dtype) if isinstance(X, cls) else cls(X, shift, dtype)

    def __getitem__(self, rows: slice) -> Array:
        return self.into(np.empty_like(self.X[rows], self.dtype), rows)

    def into(self, out: Array, rows: slice) -> Array:
        shift = self._tile[: len(out)] if len(out) <= len(self._tile) else self.shift
        return np.subtract(self.X[rows], shift, out=out)
