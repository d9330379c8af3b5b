"""JAX: `grad` differentiates each loss's formula, and `jit` compiles the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from trigrad.chunks import chunk_rows, panels, sum_chunks
from trigrad.errors import BackendError
from trigrad.interface import Array, Block, Floats, Frame, State, Step, device_of, to_host
from trigrad.losses import Loss

if TYPE_CHECKING:
    from trigrad.autodiff import Autodiff

_ALIGNMENT = 64  # bytes; JAX shares a host buffer only from such a boundary
_SLACK = 16  # the most numbers that lie between two boundaries
_GPU_CHUNK_ELEMENTS = 2**26
_WORTH_ITS_OWN_PROGRAM = 10_000_000  # numbers in a block


@dataclass(frozen=True)
class JaxBackend:
    device: str
    dtype: str
    name = "jax"

    @staticmethod
    def devices() -> list[str]:
        return ["cpu", *(f"cuda:{card.id}" for card in jax.devices() if card.platform == "gpu")]

    @cached_property
    def target(self) -> Any:
        kind, _, index = self.device.partition(":")
        return jax.devices("gpu" if kind == "cuda" else kind)[int(index or 0)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.device, self.dtype)  # a device object cannot be pickled

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Full precision for this thread alone, with the caller's settings back afterwards."""
        try:
            with (
                jax.enable_x64(True),
                jax.default_device(self.target),
                jax.default_matmul_precision("highest"),
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
            ):
                yield
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise BackendError.out_of_memory(self.name, self.device) from error

    def gram(self, block: Block, shift: Floats) -> Floats:
        rows, width = block.X.shape
        span = 4 * self._chunk_rows(width)
        if self.device != "cpu" or not isinstance(block.X, np.ndarray):
            return self._gram(block, shift)
        flat = block.X.reshape(-1) if block.X.flags.c_contiguous else None

        def span_gram(rows: slice) -> Floats:
            part = block.take(rows)
            start = rows.start * width
            skip = part.X.ctypes.data % _ALIGNMENT // part.X.itemsize
            stop = start - skip + span * width + _SLACK
            if flat is None or start < skip or stop > len(flat) or len(part.y) < span:
                return self._gram(_padded(part, None, part.X.dtype), shift)
            # Handing over a flat view from the boundary before these rows saves copying them.
            return self._gram(part._replace(X=flat[start - skip : stop]), shift, skip)

        return sum_chunks(span_gram, rows, width, span)

    def load(self, block: Block, shift: Floats | None) -> Block:
        if isinstance(block.X, np.ndarray):
            block, shift = _padded(block.on_host(), shift, self.dtype), None
        with self.scope():
            X, y, weight, _ = self._move(block)
            X = X if shift is None else X - shift
            return Block(
                *(
                    a if a is None else a.astype(self.dtype).block_until_ready()
                    for a in (X, y, weight)
                )
            )

    def value_and_grad(self, block: Block, loss: Loss, params: Floats) -> tuple[float, Floats]:
        with self.scope():
            value, gradient = _sums(block, loss, params.astype(self.dtype))
            return float(value), np.array(gradient, np.float64)

    def reweigh(self, block: Block, loss: Loss, params: Floats, floor: float) -> Block:
        with self.scope():
            return block._replace(weight=_reweigh(block, loss, params.astype(self.dtype), floor))

    def repeat(
        self, step: Step[State], state: State, count: int, block: Block, loss: Loss, frame: Frame
    ) -> tuple[State, Floats, Floats]:
        # Runs of any length share one program, as long as its record has the same room.
        room = max(1024, 1 << (count - 1).bit_length())
        with self.scope():
            state, frame = jax.tree.map(lambda leaf: np.asarray(leaf, self.dtype), (state, frame))
            done = _repeat(step, loss, room, state, count, block, frame)
            state, values, positions = jax.tree.map(lambda leaf: np.array(leaf, np.float64), done)
        return state, values[:count], positions[:count].copy()

    def autodiff(self) -> Autodiff:
        from trigrad.backends.jax_autodiff import JaxAutodiff

        return JaxAutodiff(self)

    def _move(self, block: Block) -> Block:
        def known(array: Array) -> Array:
            if isinstance(array, jax.Array | np.ndarray | None):
                return array
            return jnp.from_dlpack(array.detach()) if device_of(array) else to_host(array)

        moved: Block = jax.device_put(Block(*map(known, block[:3])), self.target)
        return moved

    def _gram(self, block: Block, shift: Floats, skip: int = 0) -> Floats:
        size = self._chunk_rows(len(shift) - 1)
        with self.scope():
            if self.device != "cpu" or device_of(block.X):
                block = self._move(block)  # `jit` moves a host array to the CPU faster by itself
            block = block._replace(numbers=None)
            return np.array(_gram(block, shift, skip, size, self.dtype))

    def _chunk_rows(self, width: int) -> int:
        return (
            chunk_rows(width) // 2 if self.device == "cpu" else _GPU_CHUNK_ELEMENTS // (width + 2)
        )


def _padded(block: Block, shift: Floats | None, dtype: Any) -> Block:
    """An aligned copy, filled up with weightless rows so that like sizes share one program."""
    rows, width = block.X.shape
    grain = 1 << max(0, rows.bit_length() - 5)
    extra = -rows % grain if rows * width < _WORTH_ITS_OWN_PROGRAM else 0
    buffer = np.empty((rows + extra) * width + _SLACK, dtype)
    skip = -buffer.ctypes.data % _ALIGNMENT // buffer.itemsize
    X = buffer[skip : skip + (rows + extra) * width].reshape(rows + extra, width)
    np.subtract(block.X, 0.0 if shift is None else shift, out=X[:rows])
    X[rows:] = X[rows - 1]
    if not extra:
        return Block(X, block.y, block.weight)
    weight = np.ones(rows) if block.weight is None else block.weight
    return Block(X, np.append(block.y, [block.y[-1]] * extra), np.append(weight, np.zeros(extra)))


def _slice(arrays: Any, start: Array, length: int) -> Any:
    return jax.tree.map(lambda array: lax.dynamic_slice_in_dim(array, start, length), arrays)


@partial(jax.jit, static_argnames=("size", "dtype"))
def _gram(block: Block, shift: Array, skip: Array, size: int, dtype: str) -> Array:
    width = len(shift) - 1

    def chunk_gram(start: Array, length: int) -> Array:
        X = _slice(block.X.reshape(-1), skip + start * width, length * width).reshape(length, width)
        y, weight = _slice((block.y, block.weight), start, length)
        shifted = [jnp.ones((1, length)), (X - shift[:-1]).T, (y - shift[-1])[None]]
        columns = jnp.concatenate([part.astype(dtype) for part in shifted])
        if weight is not None:
            columns *= jnp.sqrt(weight).astype(dtype)
        gram = jnp.zeros((width + 2, width + 2))
        for first, second in combinations_with_replacement(panels(width + 2, 3), 2):
            gram = gram.at[first, second].set(columns[first] @ columns[second].T)
        return gram

    whole, rest = divmod(len(block.y), size)
    gram = chunk_gram(whole * size, rest) if rest else jnp.zeros((width + 2, width + 2))
    if whole:
        gram = lax.fori_loop(0, whole, lambda k, gram: gram + chunk_gram(k * size, size), gram)
    return jnp.triu(gram) + jnp.triu(gram, 1).T


@partial(jax.jit, static_argnames="loss")
def _sums(block: Block, loss: Loss, params: Array) -> Any:
    def total(params: Array) -> Array:
        values = loss.formula(jnp, block.X @ params[1:] + params[0], block.y)
        return (values if block.weight is None else values * block.weight).sum()

    return jax.value_and_grad(total)(params)


@partial(jax.jit, static_argnames="loss")
def _reweigh(block: Block, loss: Loss, params: Array, floor: Array) -> Array:
    second = jax.vmap(jax.grad(jax.grad(partial(loss.formula, jnp))))
    weight = second(block.X @ params[1:] + params[0], block.y) + floor
    return weight if block.weight is None else weight * block.weight


@partial(jax.jit, static_argnames=("step", "loss", "room"))
def _repeat(
    step: Step[Any],
    loss: Loss,
    room: int,
    state: Any,
    count: int,
    block: Block,
    frame: Frame,
) -> Any:
    evaluate = partial(frame.evaluate, partial(_sums, block, loss))

    def advance(index: Array, carried: Any) -> Any:
        state, values, positions = carried
        state = step(evaluate, state)
        return state, values.at[index].set(state.value), positions.at[index].set(state.position)

    positions = jnp.zeros((room, len(state.position)), state.position.dtype)
    return lax.fori_loop(0, count, advance, (state, positions[:, 0], positions))
