"""The record of one run of a loss."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from trigrad.checking.tracing.operations import IN_NUMPY
from trigrad.checking.tracing.program import Code, Program, Step, rounds
from trigrad.checking.user_code import current_line
from trigrad.errors import InputError

if TYPE_CHECKING:
    from trigrad.checking.tracing.memory import Memory

ACTIVE: ContextVar[Tape] = ContextVar("tape")
LARGE = 4096  # entries; a smaller array is cheaper to copy than to keep track of

Shapes = dict[tuple[Any, ...], tuple[tuple[int, ...], np.dtype[Any]]]


class TracingError(InputError):
    """The loss does something that autodiff cannot follow."""


class Node:
    """One value on a tape. It holds no inputs, so its numbers go when the loss drops them."""

    __slots__ = ("dtype", "number", "shape", "tape", "value")

    def __init__(
        self, tape: Tape, shape: tuple[int, ...], dtype: np.dtype[Any], value: Any = None
    ) -> None:
        self.tape, self.shape, self.dtype, self.value = tape, shape, dtype, value
        self.number = tape.count
        tape.count += 1


class Tape:
    """Records steps. A `careful` tape also computes each one, and copies each array it reads.

    The other kind is for a loss that has passed a careful run: it looks shapes up in `shapes`,
    and computes numbers only when the loss asks for one.
    """

    dispatch: Callable[..., Any]  # where stand-ins send NumPy's calls; `trace` sets it

    def __init__(
        self, x: NDArray[np.float64], shapes: Shapes, careful: bool, most_steps: int
    ) -> None:
        self.count = 0
        self.parameters = Node(self, x.shape, x.dtype, x)
        self.memories: dict[int, Memory] = {}
        self.branch: str | None = None
        self.failure: TracingError | None = None
        self._shapes, self._careful, self._most_steps = shapes, careful, most_steps
        self._steps: dict[int, Step] = {}
        self._constants: dict[int, NDArray[Any]] = {}
        self._large: dict[tuple[Any, ...], tuple[NDArray[Any], Node]] = {}
        self._rewritten = False
        self._waiting: deque[tuple[Node, str, tuple[Node, ...], tuple[Any, ...]]] = deque()

    def refuse(self, reason: str) -> NoReturn:
        """Stop tracing. The failure is kept, in case the loss catches the exception."""
        self.failure = self.failure or TracingError(f"{reason} at {current_line()}")
        raise self.failure

    def record(self, operation: str, inputs: tuple[Node, ...], *settings: Any) -> Node:
        if len(self._steps) >= self._most_steps:
            self.refuse(f"the loss passed {self._most_steps:,} array operations")
        if any(node.tape is not self for node in inputs):
            self.refuse("a value kept from an earlier call was used")
        key = (operation, settings, *[(node.shape, node.dtype) for node in inputs])
        if self._careful or key not in self._shapes:
            self._catch_up()
            value = np.asarray(IN_NUMPY[operation](*[node.value for node in inputs], *settings))
            self._shapes[key] = value.shape, value.dtype
            result = Node(self, value.shape, value.dtype, value)
        else:
            result = Node(self, *self._shapes[key])
            self._waiting.append((result, operation, inputs, settings))
        numbers = tuple(node.number for node in inputs)
        self._steps[result.number] = Step(
            operation, numbers, settings, result.shape, rounds(operation, result.dtype)
        )
        return result

    def constant(self, values: NDArray[Any], dtype: Any) -> Node:
        if values.size < LARGE:
            return self._keep(np.array(values, dtype))
        if values.ndim == 2 and values.flags.f_contiguous and not values.flags.c_contiguous:
            return self.record("transpose", (self.constant(values.T, dtype),), (1, 0))
        key = (values.ctypes.data, values.shape, values.strides, values.dtype, dtype)
        if key in self._large and not (self._careful and self._changed(*self._large[key])):
            return self._large[key][1]
        node = self._keep(np.array(values, dtype, copy=self._careful or None))
        self._large[key] = values, node
        return node

    def rewrote_data(self) -> bool:
        """Whether the loss changed a large array after using it. Then it needs careful runs."""
        return self._rewritten or any(self._changed(*pair) for pair in self._large.values())

    def value(self, node: Node) -> NDArray[Any]:
        self._catch_up()
        value: NDArray[Any] = node.value
        return value

    def decide(self, node: Node) -> NDArray[Any]:
        """The node's numbers, for a branch or an index: the record now holds at this point only."""
        self.branch = self.branch or current_line()
        return self.value(node)

    def program(self, loss: Node) -> Program:
        """The steps that lead to `loss`, which is the last one recorded."""
        needed = {loss.number}
        for number, step in reversed(self._steps.items()):
            if number in needed:
                needed.update(step.inputs)
        constants = {n: array for n, array in self._constants.items() if n in needed}
        scalars = {n: a for n, a in constants.items() if not a.shape and a.dtype.kind == "f"}
        arrays = {n: array for n, array in constants.items() if n not in scalars}
        steps = {n: step for n, step in self._steps.items() if n in needed}
        place = {n: i for i, n in enumerate([self.parameters.number, *scalars, *arrays, *steps])}
        code = Code(
            tuple(Step(s[0], tuple([place[n] for n in s.inputs]), *s[2:]) for s in steps.values()),
            len(scalars),
            tuple(array.shape for array in arrays.values()),
        )
        packed = np.array(list(scalars.values()), np.float64)
        return Program(code, packed, tuple(arrays.values()), self.branch)

    def close(self) -> None:
        """Break the cycles through the nodes, so that large arrays go at once."""
        for held in (self._constants, self._large, self._waiting, self.memories):
            held.clear()

    def _keep(self, values: NDArray[Any]) -> Node:
        node = Node(self, values.shape, values.dtype, values)
        self._constants[node.number] = values
        return node

    def _changed(self, source: NDArray[Any], node: Node) -> bool:
        changed = not np.array_equal(source, node.value, equal_nan=True)
        self._rewritten |= changed
        return changed

    def _catch_up(self) -> None:
        while self._waiting:
            node, operation, inputs, settings = self._waiting.popleft()
            node.value = np.asarray(IN_NUMPY[operation](*[n.value for n in inputs], *settings))


def active() -> Tape:
    tape = ACTIVE.get(None)
    if tape is None:
        raise TracingError(f"a traced value was used in another thread at {current_line()}")
    return tape
