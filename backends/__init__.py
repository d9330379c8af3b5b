"""The registry: the only place that imports a backend, and only on first use."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from trigrad.errors import BackendError, require
from trigrad.text import listing, suggestion

if TYPE_CHECKING:
    from trigrad.interface import Backend

# A backend has the name of the library that it needs, and of the extra that installs it.
BACKENDS = {
    "numpy": "numpy_backend:NumpyBackend",
    "jax": "jax_backend:JaxBackend",
    "torch": "torch_backend:TorchBackend",
}


def is_installed(name: str) -> bool:
    """Whether the backend's library is there, without importing it."""
    return find_spec(name) is not None


def installed_backends() -> list[str]:
    return [name for name in BACKENDS if is_installed(name)]


def backend_class(name: str) -> type[Backend]:
    if name not in BACKENDS:
        raise BackendError(
            f"There is no backend {name!r}; there are {listing(BACKENDS)}."
            + suggestion(name, BACKENDS)
        )
    module, _, attribute = BACKENDS[name].partition(":")
    found: type[Backend] = getattr(require(f"{__name__}.{module}", extra=name), attribute)
    return found


@cache
def load_backend(name: str, device: str = "cpu", dtype: str = "float64") -> Backend:
    """The backend as a value. A device that it lacks is an error, never a fallback."""
    kind = backend_class(name)
    if not has_device(name, device):
        devices = listing(kind.devices())
        raise BackendError(f"{name} has no device {device!r} here; it has {devices}.")
    return kind(device, dtype)


def has_device(name: str, device: str) -> bool:
    return device == "cpu" or not {device, f"{device}:0"}.isdisjoint(backend_class(name).devices())


def backends_with(device: str, preferring: str = "") -> Iterator[str]:
    """The installed backends that have the device, imported one by one. None is an error."""
    found = False
    order = sorted(BACKENDS, key=lambda n: (not preferring.startswith(n), n not in sys.modules))
    for name in order:
        if is_installed(name) and has_device(name, device):
            found = True
            yield name
    if not found:
        raise BackendError(
            f"No installed backend has the device {device!r}. `trigrad backends` lists those found."
        )
