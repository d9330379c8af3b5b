"""What the rules are made of. A rule does for variables what a library function does for arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trigrad.checking.tracing.stand_in import RULES, StandIn
from trigrad.checking.tracing.tape import Node, active

Rule = TypeVar("Rule", bound=Callable[..., Any])


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def holds_variable(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_variable, value))
    return isinstance(value, StandIn) and value.is_variable


def as_array(value: Any) -> Any:
    """A variable or a real array, also from nested lists with variables in them."""
    if isinstance(value, StandIn):
        return value if value.is_variable else value.layout
    if isinstance(value, list | tuple) and holds_variable(value):
        return apply("stack", *value)
    return np.asarray(value)


def numbers(value: Any) -> Any:
    """The value with each variable in it replaced by its real numbers."""
    if isinstance(value, list | tuple):
        return type(value)(map(numbers, value))
    return value.numbers()[()] if isinstance(value, StandIn) else value


def number(value: Any) -> Node:
    value = as_array(value)
    if isinstance(value, StandIn):
        return active().record("as_float", (value.node,)) if value.dtype == bool else value.node
    return active().constant(value, complex if value.dtype.kind == "c" else float)


def truth(value: Any) -> Node:
    value = as_array(value)
    if isinstance(value, StandIn):
        return (value if value.dtype == bool else value != 0).node
    return active().constant(value, bool)


def alike(*values: Any) -> tuple[Node, ...]:
    """Nodes of one type: complex if any of the values is."""
    nodes = [number(value) for value in values]
    if any(node.dtype.kind == "c" for node in nodes):
        return tuple(active().record("as_complex", (node,)) for node in nodes)
    return tuple(nodes)


def apply(operation: str, *operands: Any, settings: tuple[Any, ...] = ()) -> Any:
    """Record one operation on numbers."""
    return StandIn(active().record(operation, alike(*operands), *settings))


def take(source: StandIn, positions: NDArray[np.intp]) -> Any:
    """The entries at these positions in the flattened source."""
    tape = active()
    flat = tape.constant(positions.ravel(), np.intp)
    picked = tape.record("take", (source.node, flat))
    return StandIn(tape.record("reshape", (picked,), positions.shape))


def places(array: Any) -> NDArray[np.intp]:
    """Each entry's position, in the array's own shape."""
    return np.arange(array.size).reshape(array.shape)
