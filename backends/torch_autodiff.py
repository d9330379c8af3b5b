"""PyTorch's derivatives of a user's function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from trigrad.autodiff import SAME_EVERYWHERE, SPECIAL_FUNCTIONS, Compilation, Floats

if TYPE_CHECKING:
    from trigrad.backends.torch_backend import TorchBackend

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: attrgetter(name)(torch) for name in SAME_EVERYWHERE},
    **{name: getattr(torch.special, name) for name in SPECIAL_FUNCTIONS},
    "absolute": torch.abs,
    "conjugate": torch.conj_physical,
    "as_float": lambda x: x.to(torch.float64),
    "as_complex": lambda x: x.to(torch.complex128),
    "transpose": torch.permute,
    "sort": lambda x, axis: torch.sort(x, axis).values,
    "stack": lambda *parts: torch.stack(parts),
    "concatenate": lambda *parts: torch.cat(parts[:-1], parts[-1]),
    "einsum": lambda *parts: torch.einsum(parts[-1], *parts[:-1]),
    "put": lambda flat, positions, values: flat.index_put((positions,), values),
    "add_at": lambda flat, positions, values: flat.index_add(0, positions, values),
    "logsumexp": torch.logsumexp,
    "expm": torch.linalg.matrix_exp,
    "slogdet": lambda a, part: torch.linalg.slogdet(a)[part],
    "eigh": lambda a, part: torch.linalg.eigh(a)[part],
    "qr": lambda a, part: torch.linalg.qr(a)[part],
    "svd": lambda a, part: torch.linalg.svd(a, full_matrices=False)[part],
}


class TorchAutodiff:
    name = "torch"
    compiles = False
    operations: Mapping[str, Callable[..., Any]] = OPERATIONS

    def __init__(self, backend: TorchBackend) -> None:
        self._backend = backend

    def scope(self) -> AbstractContextManager[object]:
        return self._backend.scope()

    def owns(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def array(self, values: Any, dtype: np.dtype[Any] | None = None) -> Any:
        if not self.owns(values):
            if min(values.strides, default=0) < 0:
                values = values.copy()
            # Unlike from_numpy, this shares a read-only array without a warning.
            share = torch.from_numpy if values.flags.writeable else from_dlpack
            values = share(values).to(self._backend.target)
        return values if dtype is None else values.to(getattr(torch, dtype.name))

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.array(array.numpy(force=True))

    def differentiate(
        self, function: Callable[..., Any], compilation: Compilation
    ) -> TorchDerivatives:
        return TorchDerivatives(self, function)


class TorchDerivatives:
    def __init__(self, autodiff: TorchAutodiff, function: Callable[..., Any]) -> None:
        self._autodiff = autodiff
        self._function = function

    def value_and_grad(self, x: Floats, data: Sequence[NDArray[Any]]) -> tuple[float, Floats]:
        with self._autodiff.scope():
            at, value = self._forward(x, data)
            return value.item(), self._autodiff.to_numpy(_slope(value, at))

    def hessian_times(self, x: Floats, data: Sequence[NDArray[Any]], vectors: Floats) -> Floats:
        with self._autodiff.scope():
            at, value = self._forward(x, data)
            gradient = _slope(value, at, create_graph=True)
            rows = [
                _slope(gradient @ vector, at, retain_graph=True)
                for vector in self._autodiff.array(vectors)
            ]
            return self._autodiff.to_numpy(torch.stack(rows))

    def _forward(self, x: Floats, data: Sequence[NDArray[Any]]) -> tuple[Any, Any]:
        at = self._autodiff.array(x.copy()).requires_grad_()
        return at, self._function(at, *map(self._autodiff.array, data))


def _slope(value: torch.Tensor, at: torch.Tensor, **options: Any) -> torch.Tensor:
    if not value.requires_grad:
        return torch.zeros_like(at)
    return torch.autograd.grad(value, at, materialize_grads=True, **options)[0]
