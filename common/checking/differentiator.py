"""A backend's derivatives of the user's loss, over the flat vector of parameters."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from trigrad.autodiff import Autodiff, Compilation, Derivatives, Floats
from trigrad.backends import installed_backends
from trigrad.checking.parameters import autodiff_of
from trigrad.checking.problem import Problem
from trigrad.checking.tracing.program import Code, Program
from trigrad.checking.tracing.tape import TracingError
from trigrad.checking.tracing.tracer import trace
from trigrad.checking.user_code import describe
from trigrad.config import choose
from trigrad.errors import BackendError, TrigradError

MOST_STEPS = 2_000_000
_MOST_COMPILED_STEPS = 3_000  # beyond this, compiling an unrolled loop takes many seconds
_MOST_QUICKLY_COMPILED_STEPS = 1_000


def likely_backends() -> list[str]:
    """The installed backends, those that are already imported first."""
    return sorted(installed_backends(), key=lambda name: name not in sys.modules)


def choose_autodiff(backend: str | None = None, device: str | None = None) -> Autodiff:
    name, place = choose("backend", backend).value, choose("device", device).value or "cpu"
    for candidate in likely_backends() if name == "auto" else [name]:
        if autodiff := autodiff_of(candidate, place):
            return autodiff
    raise BackendError(
        f"The {name} backend cannot differentiate a function; choose jax or torch."
        if name != "auto"
        else "Autodiff needs JAX or PyTorch: install trigrad[jax] or trigrad[torch]."
    )


def why_uncompiled(autodiff: Autodiff, program: Program) -> str | None:
    if not autodiff.compiles:
        return f"{autodiff.name} runs eagerly"
    if program.branch:
        return f"the loss branches on the parameters' values at {program.branch}"
    steps = len(program.code.steps)
    return f"the loss unrolls into {steps:,} operations" if steps > _MOST_COMPILED_STEPS else None


@lru_cache(maxsize=32)
def derivatives_of(autodiff: Autodiff, code: Code, compilation: Compilation) -> Derivatives:
    return autodiff.differentiate(code.function(autodiff.operations), compilation)


def require_same_value(
    traced: float, plain: float, loss: Callable[[Floats], float], x: Floats
) -> None:
    """Raise unless a traced value is the loss's own, but for rounding."""
    if not math.isfinite(plain) or abs(traced - plain) <= 1e-9 * abs(plain):
        return
    # Rounding to float32 anywhere in the loss moves it about as far as this nudge does.
    nudge = 1e-6 * np.abs(x) * np.random.default_rng(0).standard_normal((3, x.size))
    moved = max(abs(loss(x + row) - plain) for row in nudge)
    if not abs(traced - plain) <= 1e-5 * abs(plain) + 10 * np.nan_to_num(moved) + 1e-14:
        raise TracingError(f"tracing gave a loss of {traced:.9g}, where NumPy gives {plain:.9g}")


class Recording:
    """The program of a loss whose data stays fixed, traced again only if it branches."""

    def __init__(self, problem: Problem, most_steps: int = MOST_STEPS) -> None:
        self._problem, self._most_steps = problem, most_steps
        self._x: Floats | None = None
        self._program: Program | None = None

    def at(self, x: Floats) -> Program:
        if self._program is None or (self._program.branch and np.any(x != self._x)):
            program, value, _ = trace(self._problem.traced, x.copy(), self._most_steps)
            if self._program is None and value is not None:
                require_same_value(value, self._problem.value(x), self._problem.value, x)
            self._x, self._program = x.copy(), program
        return self._program


class Differentiator:
    """Autodiff of a problem whose data does not change between calls.

    After a call, `why_uncompiled` is None if it ran compiled, and otherwise says why it did not.
    A loss that cannot be differentiated raises `TracingError`.
    """

    def __init__(
        self,
        problem: Problem,
        autodiff: Autodiff,
        recording: Recording | None = None,
        few_calls: bool = False,
    ) -> None:
        native = problem.form.native
        if native and native.name != autodiff.name:
            raise TracingError(f"the loss is written in {native.name}, not in {autodiff.name}")
        self.autodiff, self._problem, self._few_calls = autodiff, problem, few_calls
        self.recording = None if native else recording or Recording(problem)
        self.why_uncompiled: str | None = "it has not been called yet"
        self._program: Program | None = None
        self._prepared: tuple[Derivatives, Sequence[Any]] | None = None

    @property
    def compiled(self) -> bool:
        return self.why_uncompiled is None

    def value_and_grad(self, x: Floats) -> tuple[float, Floats]:
        with failures_as_tracing_errors():
            derivatives, data = self._prepare(x)
            return derivatives.value_and_grad(x, data)

    def hessian_times(self, x: Floats, vectors: Floats) -> Floats:
        with failures_as_tracing_errors():
            derivatives, data = self._prepare(x)
            return derivatives.hessian_times(x, data, vectors)

    def gradient_of(self, variant: Program, x: Floats) -> Floats:
        """The gradient of an altered program."""
        with failures_as_tracing_errors():
            return self._derivatives(variant).value_and_grad(x, variant.data)[1]

    def _derivatives(self, program: Program) -> Derivatives:
        compilation: Compilation = "full" if self.compiled else "none"
        if self._few_calls:
            is_short = len(program.code.steps) <= _MOST_QUICKLY_COMPILED_STEPS
            compilation = "quick" if is_short else "none"
        return derivatives_of(self.autodiff, program.code, compilation)

    def _prepare(self, x: Floats) -> tuple[Derivatives, Sequence[Any]]:
        if not self.recording:
            self._prepared = self._prepared or self._prepare_native(x)
        elif (program := self.recording.at(x)) is not self._program:
            self._program, self.why_uncompiled = program, why_uncompiled(self.autodiff, program)
            with self.autodiff.scope():
                data = [self.autodiff.array(array) for array in program.data]
            self._prepared = self._derivatives(program), data
        assert self._prepared
        return self._prepared

    def _prepare_native(self, x: Floats) -> tuple[Derivatives, Sequence[Any]]:
        self.why_uncompiled = f"{self.autodiff.name} runs eagerly"
        data = self._problem.native_data()
        if self.autodiff.compiles:
            compilation: Compilation = "quick" if self._few_calls else "full"
            compiled = self.autodiff.differentiate(self._problem.natively, compilation)
            try:
                compiled.value_and_grad(x, data)
            except Exception as error:
                self.why_uncompiled = f"compiling raised {describe(error)}"
            else:
                self.why_uncompiled = None
                return compiled, data
        return self.autodiff.differentiate(self._problem.natively, "none"), data


@contextmanager
def failures_as_tracing_errors() -> Iterator[None]:
    try:
        yield
    except TrigradError:
        raise
    except Exception as error:
        raise TracingError(describe(error)) from error
