"""Runs a loss on stand-ins and returns the record."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Floats
from trigrad.checking.tracing import (  # noqa: F401  (importing a module registers its rules)
    elementwise_rules,
    linalg_rules,
    reduction_rules,
    scipy_rules,
    shape_rules,
)
from trigrad.checking.tracing.dispatch import dispatch, wrap
from trigrad.checking.tracing.mirror import Mirror
from trigrad.checking.tracing.program import Program
from trigrad.checking.tracing.recording import number
from trigrad.checking.tracing.stand_in import StandIn
from trigrad.checking.tracing.tape import ACTIVE, LARGE, Node, Shapes, Tape, TracingError
from trigrad.checking.user_code import describe

# Calls the loss on the flat parameters, passing the function and its data through the second.
Run = Callable[[Any, Callable[[Any], Any]], Any]


class Trace(NamedTuple):
    program: Program
    value: float | None  # NumPy's own result, from a careful run
    rewrote_data: bool


def trace(
    run: Run, x: Floats, most_steps: int, shapes: Shapes | None = None, follow_data: bool = False
) -> Trace:
    """Record one call. Passing the `shapes` of earlier calls skips computing and copying.

    With `follow_data`, large arrays are variables too, so that nothing is computed from them
    outside the program.
    """
    careful = not shapes
    tape = Tape(x, {} if shapes is None else shapes, careful, most_steps)
    followed: list[tuple[StandIn, Node]] = []

    def as_variable(array: NDArray[Any]) -> Any:
        if array.size < LARGE or array.dtype.kind not in "biuf":
            return wrap(array)
        node = tape.constant(array, array.dtype)
        node = node if array.dtype in (bool, float) else tape.record("as_float", (node,))
        followed.append((StandIn(node), node))
        return followed[-1][0]

    mirror = Mirror(as_variable if follow_data else wrap)
    tape.dispatch = partial(dispatch, mirror.function)
    token = ACTIVE.set(tape)
    try:
        with np.errstate(all="ignore"):
            loss = tape.record("reshape", (number(run(StandIn(tape.parameters), mirror.of)),), ())
        if any(variable.node is not node for variable, node in followed):
            tape.refuse("the loss wrote to its data")
        if tape.failure:
            raise tape.failure
        mirror.write_back()
        value = float(tape.value(loss)) if careful else None
        return Trace(tape.program(loss), value, careful and tape.rewrote_data())
    except TracingError:
        raise
    except Exception as error:
        raise tape.failure or TracingError(describe(error)) from error
    finally:
        ACTIVE.reset(token)
        tape.close()
