"""A recorded loss: plain steps that any backend can replay and differentiate."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.checking.tracing.operations import EXACT, OPERATORS

_GUARD_SIZE = 1.5e-6


class Step(NamedTuple):
    operation: str
    inputs: tuple[int, ...]
    settings: tuple[Any, ...]
    shape: tuple[int, ...]
    rounds: bool


class Code(NamedTuple):
    """A loss without its data, so that equal code can share one compilation.

    Steps refer to values by number: the parameters, each scalar, each array, each step's result.
    The last of them is the loss.
    """

    steps: tuple[Step, ...]
    scalars: int
    array_shapes: tuple[tuple[int, ...], ...]

    def function(self, operations: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
        """The loss as `f(x, scalars, *arrays)`, in one backend's operations."""
        known = {**OPERATORS, **operations}
        last_reader = {read: step for step in self.steps for read in step.inputs}

        def replay(x: Any, scalars: Any, *arrays: Any) -> Any:
            values = [x, *(scalars if self.scalars else ()), *arrays]
            for step in self.steps:
                operands = [values[read] for read in step.inputs]
                values.append(known[step.operation](*operands, *step.settings))
                for read in step.inputs:
                    if last_reader[read] is step:
                        values[read] = None
            return values[-1]

        return replay


@dataclass(frozen=True)
class Program:
    code: Code
    scalars: NDArray[np.float64]
    arrays: tuple[NDArray[Any], ...]
    branch: str | None  # the first line whose course depended on the parameters' values

    @property
    def data(self) -> tuple[NDArray[Any], ...]:
        return (self.scalars, *self.arrays)

    def jittered(self, size: float, random: np.random.Generator) -> Program:
        """The same loss with a relative error of about `size` in the result of every step.

        How far that moves the gradient shows how far rounding can.
        """
        code = self.code
        shapes = [step.shape for step in code.steps if step.rounds]
        first_factor = 1 + code.scalars + len(self.arrays)
        factors = iter(range(first_factor, first_factor + len(shapes)))
        moved = list(range(first_factor))
        steps = []
        for step in code.steps:
            steps.append(step._replace(inputs=tuple(moved[read] for read in step.inputs)))
            if step.rounds:
                result = first_factor + len(shapes) + len(steps) - 1
                steps.append(Step("multiply", (result, next(factors)), (), step.shape, False))
            moved.append(first_factor + len(shapes) + len(steps) - 1)
        noise = [np.asarray(1 + size * random.uniform(-1, 1, shape)) for shape in shapes]
        code = Code(tuple(steps), code.scalars, (*code.array_shapes, *shapes))
        return replace(self, code=code, arrays=(*self.arrays, *noise))

    def unguarded(self) -> Program | None:
        """The same loss without tiny guards, as in log(p + 1e-9) or clip(p, 1e-12, 1 - 1e-12)."""
        scalars = self.scalars.copy()
        for step in self.code.steps:
            if step.operation in ("add", "maximum", "minimum"):
                for place in (read - 1 for read in step.inputs if 1 <= read <= len(scalars)):
                    for edge in (-1, 0, 1):
                        if abs(scalars[place] - edge) < _GUARD_SIZE:
                            scalars[place] = edge
        return None if np.array_equal(scalars, self.scalars) else replace(self, scalars=scalars)


def rounds(operation: str, dtype: np.dtype[Any]) -> bool:
    return dtype.kind != "b" and operation not in EXACT
