"""`value_and_grad` and `hessian`: exact derivatives of an unchanged NumPy function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trigrad.autodiff import Autodiff, Derivatives, Floats
from trigrad.checking.calling import Function
from trigrad.checking.differentiator import (
    choose_autodiff,
    failures_as_tracing_errors,
    why_uncompiled,
)
from trigrad.checking.isolation import Snapshot
from trigrad.checking.live_trace import LiveTrace
from trigrad.checking.problem import Problem
from trigrad.checking.tracing.program import Code
from trigrad.checking.tracing.tape import TracingError
from trigrad.checking.user_code import name_of

_MOST_KEPT_COMPILATIONS = 16


def value_and_grad(
    loss: Function, *, backend: str | None = None, device: str | None = None
) -> ValueAndGrad:
    """Return `f(at, *args) -> (value, gradient)`; the gradient has the structure of `at`.

    The derivative is exact. A loss that cannot be traced raises, naming the line.
    """
    return ValueAndGrad(loss, backend, device)


def hessian(loss: Function, *, backend: str | None = None, device: str | None = None) -> Hessian:
    """Return `f(at, *args)`: the square matrix of second derivatives, over `at` flattened."""
    return Hessian(loss, backend, device)


class _Derivative:
    """Sees data, globals and closures as they are at each call.

    A compilation is reused for as long as the loss takes the same steps. After a call, `compiled`
    tells whether it ran compiled, and `why_uncompiled` why it did not.
    """

    def __init__(self, loss: Function, backend: str | None, device: str | None) -> None:
        self._loss, self._autodiff = loss, choose_autodiff(backend, device)
        self._is_backend_named = backend not in (None, "auto")
        self.why_uncompiled: str | None = "it has not been called yet"
        self._trace = LiveTrace()
        self._derivatives = lru_cache(_MOST_KEPT_COMPILATIONS)(self._differentiate)

    @property
    def backend(self) -> str:
        return self._autodiff.name

    @property
    def compiled(self) -> bool:
        return self.why_uncompiled is None

    def _evaluate(self, method: Callable[..., Any], problem: Problem) -> Any:
        try:
            with failures_as_tracing_errors():
                derivatives, data = self._prepare(problem)
                return method(derivatives, problem.start, data)
        except TracingError as error:
            problem.value(problem.start)  # a mistake in the loss itself is shown as such
            message = f"{self.backend} cannot differentiate {name_of(self._loss)}: {error}"
            raise TracingError(message) from error.__cause__

    def _prepare(self, problem: Problem) -> tuple[Derivatives, Sequence[Any]]:
        program = self._trace.known_program(problem)
        if program is None:
            state = Snapshot((problem.loss.function, problem.args))
            native = problem.form.native
            state.restore()
            if native:
                return self._natively(problem, native)
            program = self._trace.new_program(problem, state)
        self.why_uncompiled = why_uncompiled(self._autodiff, program)
        return self._derivatives(program.code, self.compiled), program.data

    def _differentiate(self, code: Code, compiled: bool) -> Derivatives:
        replay = code.function(self._autodiff.operations)
        return self._autodiff.differentiate(replay, "full" if compiled else "none")

    def _natively(self, problem: Problem, native: Autodiff) -> tuple[Derivatives, Sequence[Any]]:
        if self._is_backend_named and native.name != self.backend:
            raise TracingError(f"it is written in {native.name}")
        self._autodiff = native
        self.why_uncompiled = f"the loss is written in {native.name}, and runs as written"
        return native.differentiate(problem.natively, "none"), problem.native_data()


class ValueAndGrad(_Derivative):
    def __call__(self, at: Any, /, *args: Any, **named: Any) -> tuple[float, Any]:
        problem = _problem(self._loss, at, args, named)
        value, gradient = self._evaluate(lambda d, x, data: d.value_and_grad(x, data), problem)
        if not math.isfinite(value):
            problem.value(problem.start)  # where NumPy would raise, so does this
        return value, problem.layout.unflatten(gradient)


class Hessian(_Derivative):
    def __call__(self, at: Any, /, *args: Any, **named: Any) -> Floats:
        problem = _problem(self._loss, at, args, named)
        matrix: Floats = self._evaluate(
            lambda d, x, data: d.hessian_times(x, data, np.eye(x.size)), problem
        )
        return matrix


def _problem(loss: Function, at: Any, args: tuple[Any, ...], named: dict[str, Any]) -> Problem:
    return Problem(partial(loss, **named) if named else loss, at=at, args=args)
