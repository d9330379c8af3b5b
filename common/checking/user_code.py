"""Telling the user's code from libraries, and pointing at a line of it."""

from __future__ import annotations

import dis
import linecache
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from functools import cache
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from trigrad.errors import InputError
from trigrad.text import plain

# Everything else counts as the user's, so that a loss in an installed package can be traced.
_LIBRARIES = frozenset(
    {"trigrad", "numpy", "scipy", "pandas", "polars", "pyarrow", "xarray", "dask", "numba"}
    | {"jax", "jaxlib", "torch", "sklearn", "statsmodels", "patsy", "sympy", "joblib"}
    | {"matplotlib", "tqdm", "rich", "IPython", "pytest", "_pytest", "pluggy", "hypothesis"}
)


_COMPILED_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


class UserCodeError(InputError):
    """The user's own function raised. The original exception is its `__cause__`."""


@cache
def is_library(module: str | None) -> bool:
    package = (module or "").partition(".")[0]
    if package in sys.stdlib_module_names:
        # A script may well be called code.py or statistics.py.
        file = getattr(sys.modules.get(package), "__file__", None)
        return not file or file.startswith(sysconfig.get_path("stdlib"))
    return package in _LIBRARIES


def is_users(thing: object) -> bool:
    """Whether a function, class or module is the user's; for any other object, its class."""
    if isinstance(thing, FunctionType):
        return not is_library(thing.__globals__.get("__name__"))
    if isinstance(thing, ModuleType):
        return not is_library(thing.__name__)
    kind = thing if isinstance(thing, type) else type(thing)
    return not kind.__flags__ & _COMPILED_TYPE and not is_library(kind.__module__)


def names_in(code: CodeType) -> set[str]:
    """The globals, attributes and strings that a function mentions."""
    names = set(code.co_names)
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
        names.add("__import__")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= names_in(constant)
        elif isinstance(constant, str):
            names.add(constant)
    return names


def attributes(thing: object) -> dict[str, Any]:
    """An object's own attributes: its `__dict__` itself, or a copy if it also has slots."""
    own: dict[str, Any] = getattr(thing, "__dict__", {})
    slots = {
        name: getattr(thing, name)
        for kind in type(thing).__mro__
        if "__slots__" in vars(kind)
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and hasattr(thing, name)
    }
    return own | slots if slots else own


def name_of(function: object) -> str:
    return plain(getattr(function, "__name__", type(function).__name__))


def current_line() -> str:
    return _innermost(traceback.walk_stack(sys._getframe()))


def describe(error: BaseException) -> str:
    """'ValueError: ..., at file.py, line 3: source', for the user's line that raised."""
    frames = list(traceback.walk_tb(error.__traceback__))
    message = " ".join(str(error).split())
    return plain(f"{type(error).__name__}: {message[:400]}, at ") + _innermost(reversed(frames))


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> str:
    fallback = "a line that is not known"
    for frame, number in frames:
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if module.startswith("trigrad.checking.tracing") and frame.f_code.co_name == "trace":
            break
        if not module.startswith("trigrad."):
            source = linecache.getline(file, number).strip()
            fallback = plain(f"{os.path.basename(file)}, line {number}{source and ': '}{source}")
            if not is_library(module):
                break
    return fallback
