"""JAX's derivatives of a user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import SAME_EVERYWHERE, SPECIAL_FUNCTIONS, Floats

if TYPE_CHECKING:
    from trigrad.backends.jax_backend import JaxBackend

_HESSIAN_ROWS_AT_ONCE = 32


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
    operations = OPERATIONS

    def __init__(self, backend: JaxBackend) -> None:
        self._backend = backend

    def scope(self) -> AbstractContextManager[object]:
        return self._backend.scope()

    def owns(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def array(self, values: Any, dtype: np.dtype[Any] | None = None) -> Any:
        if not self.owns(values):
            # The copy keeps later writes to the caller's array out of JAX's.
            values = jax.device_put(np.array(values), self._backend.target)
        return values if dtype is None else values.astype(dtype)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.array(array)

    def differentiate(self, function: Callable[..., Any], compiled: bool) -> JaxDerivatives:
        return JaxDerivatives(self, function, compiled)


class JaxDerivatives:
    def __init__(self, autodiff: JaxAutodiff, function: Callable[..., Any], compiled: bool) -> None:
        def hessian_times(x: jax.Array, vectors: jax.Array, *data: jax.Array) -> Any:
            _, product = jax.linearize(lambda at: jax.grad(function)(at, *data), x)
            return jax.lax.map(product, vectors, batch_size=_HESSIAN_ROWS_AT_ONCE)

        prepare: Any = jax.jit if compiled else lambda step: step
        self._autodiff = autodiff
        self._value_and_grad = prepare(jax.value_and_grad(function))
        self._hessian_times = prepare(hessian_times)

    def value_and_grad(self, x: Floats, data: Sequence[NDArray[Any]]) -> tuple[float, Floats]:
        with self._autodiff.scope():
            value, gradient = self._value_and_grad(*map(self._autodiff.array, (x, *data)))
            return float(value), np.array(gradient)

    def hessian_times(self, x: Floats, data: Sequence[NDArray[Any]], vectors: Floats) -> Floats:
        with self._autodiff.scope():
            return np.array(self._hessian_times(*map(self._autodiff.array, (x, vectors, *data))))
