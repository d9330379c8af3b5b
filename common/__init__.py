"""One interface over NumPy, JAX and PyTorch: check gradients, time backends, fit models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trigrad.errors import (
    BackendError,
    ConvergenceWarning,
    DivergenceError,
    InputError,
    TrigradError,
    TrigradWarning,
)

if TYPE_CHECKING:
    from trigrad.checking.checker import assert_gradient as assert_gradient
    from trigrad.checking.checker import check as check
    from trigrad.checking.derivatives import hessian as hessian
    from trigrad.checking.derivatives import value_and_grad as value_and_grad
    from trigrad.comparing.entry import compare as compare
    from trigrad.fitting.fitter import fit as fit
    from trigrad.fitting.model_file import load as load
    from trigrad.reading.dataset import read as read
    from trigrad.timing.entry import bench as bench

# Each function is imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "assert_gradient": "checking.checker",
    "bench": "timing.entry",
    "check": "checking.checker",
    "compare": "comparing.entry",
    "fit": "fitting.fitter",
    "hessian": "checking.derivatives",
    "load": "fitting.model_file",
    "read": "reading.dataset",
    "value_and_grad": "checking.derivatives",
}

__all__ = [
    "BackendError",
    "ConvergenceWarning",
    "DivergenceError",
    "InputError",
    "TrigradError",
    "TrigradWarning",
    "assert_gradient",
    "bench",
    "check",
    "compare",
    "fit",
    "hessian",
    "load",
    "read",
    "value_and_grad",
]


def __getattr__(name: str) -> Any:
    if name in ("plot", "sklearn"):
        return import_module(f"trigrad.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'trigrad' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"trigrad.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
