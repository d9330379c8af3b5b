"""What trigrad raises and warns with."""

from __future__ import annotations

import sys
import warnings
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any


class TrigradError(Exception):
    """The base of every error that trigrad raises."""


class InputError(TrigradError, ValueError):
    """The data, an option or a setting cannot be used."""


class BackendError(InputError):
    """A backend, device or extra is unknown, absent or out of memory."""

    @classmethod
    def out_of_memory(cls, backend: str, device: str) -> BackendError:
        return cls(
            f"{backend} ran out of memory on {device}. Pass the rows as a source of blocks, "
            "use dtype float32, or choose another device."
        )


class DivergenceError(TrigradError):
    """The descent moved away from the optimum. `result` holds the run so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class TrigradWarning(UserWarning):
    """A notice: the answer stands, but there is something to know about it."""


class ConvergenceWarning(TrigradWarning):
    """A fit stopped short of its tolerance."""


def notify(message: str, category: type[TrigradWarning] = TrigradWarning) -> None:
    """Warn, pointing at the first line outside trigrad."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "trigrad":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise BackendError(
            f"{error}. Install trigrad with its '{extra}' extra, trigrad[{extra}]."
        ) from error
