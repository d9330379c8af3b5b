"""JAX's derivatives of a user's function."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import SAME_EVERYWHERE, SPECIAL_FUNCTIONS, Compilation, Floats

if TYPE_CHECKING:
    from trigrad.backends.jax_backend import JaxBackend

_HESSIAN_ROWS_AT_ONCE = 32
_LARGE = 2**19  # bytes
_ALIGNMENT = 64
_QUICK_OPTIONS = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


_memcmp = ctypes.CDLL("msvcrt" if os.name == "nt" else None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def _absolute(x: jax.Array) -> jax.Array:
    # JAX's own slope at 0 is 1. The middle of the corner keeps max(z, 0) - |z| / 2 smooth.
    return jnp.abs(x) if jnp.iscomplexobj(x) else x * jnp.sign(x)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: attrgetter(name)(jnp) for name in SAME_EVERYWHERE},
    **{name: getattr(jax.scipy.special, name) for name in SPECIAL_FUNCTIONS},
    "absolute": _absolute,
    "conjugate": jnp.conjugate,
    "as_float": lambda x: x.astype(jnp.float64),
    "as_complex": lambda x: x.astype(jnp.complex128),
    "transpose": jnp.transpose,
    "sort": jnp.sort,
    "stack": lambda *parts: jnp.stack(parts),
    "concatenate": lambda *parts: jnp.concatenate(parts[:-1], parts[-1]),
    "einsum": lambda *parts: jnp.einsum(parts[-1], *parts[:-1]),
    "put": lambda flat, positions, values: flat.at[positions].set(values),
    "add_at": lambda flat, positions, values: flat.at[positions].add(values),
    "logsumexp": jax.scipy.special.logsumexp,
    "expm": jax.scipy.linalg.expm,
    "slogdet": lambda a, part: jnp.linalg.slogdet(a)[part],
    "eigh": lambda a, part: jnp.linalg.eigh(a)[part],
    "qr": lambda a, part: jnp.linalg.qr(a)[part],
    "svd": lambda a, part: jnp.linalg.svd(a, full_matrices=False)[part],
}


class JaxAutodiff:
    name = "jax"
    compiles = True
    operations: Mapping[str, Callable[..., Any]] = OPERATIONS

    def __init__(self, backend: JaxBackend) -> None:
        self._backend = backend

    def scope(self) -> AbstractContextManager[None]:
        return self._backend.scope()

    def owns(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def array(self, values: Any, dtype: np.dtype[Any] | None = None) -> Any:
        if not self.owns(values):
            # The copy keeps later writes to the caller's array out of JAX's.
            values = jax.device_put(np.array(values, order="C"), self._backend.target)
        return values if dtype is None else values.astype(dtype)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.array(array)

    def differentiate(
        self, function: Callable[..., Any], compilation: Compilation
    ) -> JaxDerivatives:
        return JaxDerivatives(self, function, compilation)


@cache
def _quick_options() -> dict[str, Any]:
    """They make compiling four times faster, where this version of XLA knows them."""
    try:
        jax.jit(jnp.negative, compiler_options=_QUICK_OPTIONS)(0.0)
    except jax.errors.JaxRuntimeError:
        return {}
    return _QUICK_OPTIONS


class JaxDerivatives:
    def __init__(
        self, autodiff: JaxAutodiff, function: Callable[..., Any], compilation: Compilation
    ) -> None:
        def value_then_grad(x: jax.Array, *data: jax.Array) -> jax.Array:
            value, gradient = jax.value_and_grad(function)(x, *data)
            return jnp.append(value, gradient)  # one array is one wait for the device

        def hessian_times(x: jax.Array, vectors: jax.Array, *data: jax.Array) -> Any:
            _, product = jax.linearize(lambda at: jax.grad(function)(at, *data), x)
            return jax.lax.map(product, vectors, batch_size=_HESSIAN_ROWS_AT_ONCE)

        options = _quick_options() if compilation == "quick" else None
        self._autodiff, self._compilation = autodiff, compilation
        self._value_then_grad, self._hessian_times = (
            jax.jit(step, compiler_options=options) if compilation != "none" else step
            for step in (value_then_grad, hessian_times)
        )
        self._copies: dict[int, tuple[NDArray[Any], jax.Array]] = {}

    def value_and_grad(self, x: Floats, data: Sequence[Any]) -> tuple[float, Floats]:
        both = self._run(self._value_then_grad, x, *data)
        return float(both[0]), both[1:]

    def hessian_times(self, x: Floats, data: Sequence[Any], vectors: Floats) -> Floats:
        return self._run(self._hessian_times, x, vectors, *data)

    def _run(self, function: Callable[..., Any], x: Floats, *data: Any) -> Floats:
        with self._autodiff.scope():
            if self._compilation != "full":
                return np.array(function(*map(self._autodiff.array, (x, *data))))
            # Start on the copies made last time, and see meanwhile whether they are stale.
            sent = {place: self._copy(place, a) for place, a in enumerate(data) if _is_costly(a)}
            result = function(x, *(sent.get(place, a) for place, a in enumerate(data)))
            stale = [place for place in sent if not _same(data[place], self._copies[place][0])]
            if stale:
                sent |= {place: self._copy(place, data[place], renew=True) for place in stale}
                result = function(x, *(sent.get(place, a) for place, a in enumerate(data)))
            return np.array(result)

    def _copy(self, place: int, array: NDArray[Any], renew: bool = False) -> jax.Array:
        if renew or place not in self._copies or self._copies[place][0].shape != array.shape:
            sent = self._autodiff.array(array)
            self._copies[place] = np.asarray(sent), sent
        return self._copies[place][1]


def _is_costly(array: Any) -> bool:
    """Whether sending this takes longer than comparing it. From a boundary, JAX shares it."""
    is_large = isinstance(array, np.ndarray) and array.nbytes >= _LARGE
    return is_large and bool(array.ctypes.data % _ALIGNMENT or not array.flags.c_contiguous)


def _same(array: NDArray[Any], copy: NDArray[Any]) -> bool:
    """Bit for bit, so that NaN equals itself."""
    if array.dtype != copy.dtype or not array.flags.c_contiguous:
        return array.dtype == copy.dtype and np.array_equal(array, copy, equal_nan=True)
    return bool(_memcmp(array.ctypes.data, copy.ctypes.data, array.nbytes) == 0)
