"""Exact gradients to compare with: autodiff where the loss can be traced, else complex steps."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from trigrad.autodiff import Autodiff, Floats
from trigrad.checking.differences import Differences, sizes
from trigrad.checking.differentiator import (
    Differentiator,
    Recording,
    likely_backends,
    require_same_value,
)
from trigrad.checking.parameters import autodiff_of
from trigrad.checking.probes import Domain
from trigrad.checking.problem import Problem
from trigrad.checking.tracing.tape import TracingError
from trigrad.errors import InputError

_MOST_STEPS = 30_000  # a longer loop is checked faster by differences
# A second backend only confirms the first, so it is spared a long compilation or a slow import.
_MOST_COMPILED_STEPS = (500, 200)
_MOST_CONFIRMED_PARAMETERS = 10_000
_SECONDS_FOR_COMPLEX_STEPS = 0.2
_JITTERED_RUNS = 4


class Reference:
    name: str
    can_miss_terms = False  # whether an accusation needs the word of differences as well

    def gradient(self, x: Floats) -> Floats:
        """NaN where there is none."""
        raise NotImplementedError

    def rounding(self, x: Floats, eps: float) -> Floats:
        """How far rounding in the loss's steps moves each entry of the gradient."""
        return np.zeros(x.size)

    def without_guards(self, x: Floats) -> Floats:
        """The gradient if the loss had no tiny guards against log(0) or division by 0."""
        return np.full(x.size, np.nan)

    def hessian_times(self, x: Floats, vectors: Floats) -> Floats:
        return np.full(vectors.shape, np.nan)


class ByAutodiff(Reference):
    def __init__(self, differentiator: Differentiator) -> None:
        self.name, self._differentiator = differentiator.autodiff.name, differentiator
        self._recording = differentiator.recording

    def gradient(self, x: Floats) -> Floats:
        with suppress(TracingError):
            return self._differentiator.value_and_grad(x)[1]
        return np.full(x.size, np.nan)

    def rounding(self, x: Floats, eps: float) -> Floats:
        exact, spread, random = self.gradient(x), np.zeros(x.size), np.random.default_rng(0)
        for _ in range(_JITTERED_RUNS if self._recording else 0):
            with suppress(TracingError):
                variant = self._recording.at(x).jittered(4 * eps, random)  # type: ignore[union-attr]
                spread = np.fmax(spread, abs(self._differentiator.gradient_of(variant, x) - exact))
        return spread

    def without_guards(self, x: Floats) -> Floats:
        with suppress(TracingError):
            if self._recording and (variant := self._recording.at(x).unguarded()):
                return self._differentiator.gradient_of(variant, x)
        return super().without_guards(x)

    def hessian_times(self, x: Floats, vectors: Floats) -> Floats:
        with suppress(TracingError):
            return self._differentiator.hessian_times(x, vectors)
        return super().hessian_times(x, vectors)


class ByComplexSteps(Reference):
    name = "complex step"
    can_miss_terms = True  # abs and float() drop the imaginary part without a word

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    def gradient(self, x: Floats) -> Floats:
        gradient = np.full(x.size, np.nan)
        with warnings.catch_warnings(), suppress(InputError):
            warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
            for entry, step in enumerate(1e-40 * sizes(x)):
                moved = x.astype(complex)
                moved[entry] += 1j * step
                gradient[entry] = self._problem.value(moved).imag / step
        return gradient


class References:
    """Those that reproduce the loss and hold up against differences, the fastest first."""

    def __init__(self, problem: Problem, domain: Domain, x: Floats) -> None:
        """`x` is a point in general position, away from the kinks that users like to start on."""
        self._problem, self._domain, self._x = problem, domain, x
        self._differences = Differences(domain.value, x, domain.direction(x))
        self.obstacle: str | None = None
        self.trusted: list[Reference] = []
        try:
            self.trusted.extend(self._by_autodiff())
        except TracingError as error:
            self.obstacle = str(error)
        self.obstacle = None if self.trusted else self.obstacle
        if not self.trusted and not problem.form.native and self._is_quick():
            steps = ByComplexSteps(problem)
            self.trusted = [steps] if self._holds_up(steps.gradient(x)) else []

    def _by_autodiff(self) -> Iterator[Reference]:
        problem = self._problem
        recording, found = Recording(problem, _MOST_STEPS), 0
        for autodiff in self._autodiffs(recording):
            steps = 0 if problem.form.native else len(recording.at(self._x).code.steps)
            if autodiff.compiles and steps > _MOST_COMPILED_STEPS[found > 0]:
                raise TracingError(f"{autodiff.name} is slow on a loop of {steps:,} operations")
            differentiator = Differentiator(problem, autodiff, recording, few_calls=True)
            try:
                value, gradient = differentiator.value_and_grad(self._x)
                require_same_value(value, problem.value(self._x), problem.value, self._x)
                if not np.isfinite(gradient).all():
                    raise TracingError(
                        "autodiff gives NaN, as it does for a NaN that np.where hides"
                    )
                if not self._holds_up(gradient):
                    raise TracingError("its derivative disagrees with differences of the loss")
            except TracingError as error:
                self.obstacle = str(error)
            else:
                found += 1
                yield ByAutodiff(differentiator)

    def _autodiffs(self, recording: Recording) -> list[Autodiff]:
        if native := self._problem.form.native:
            return [native]
        names = likely_backends()
        if len(names) == 1:
            raise TracingError("neither JAX nor PyTorch is installed")
        recording.at(self._x)  # before any import, which would be wasted if it fails
        is_small = self._problem.start.size <= _MOST_CONFIRMED_PARAMETERS
        found: list[Autodiff] = []
        for name in names:
            if (is_small or not found or name in sys.modules) and (autodiff := autodiff_of(name)):
                found.append(autodiff)
        return sorted(found, key=lambda autodiff: autodiff.compiles)

    def _holds_up(self, gradient: Floats) -> bool:
        if not np.isfinite(gradient).all():
            return False
        for _ in range(2):
            direction = self._domain.direction(self._x)
            expected, size = gradient @ direction, float(np.linalg.norm(gradient * direction))
            slope = self._differences.slope(direction, expected, size)
            if abs(slope.value - expected) > slope.error + 1e-5 * size:
                return False
        return True

    def _is_quick(self) -> bool:
        began = time.perf_counter()
        self._problem.value(self._x)
        return (time.perf_counter() - began) * self._x.size < _SECONDS_FOR_COMPLEX_STEPS
