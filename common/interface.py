"""What a backend is given and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from trigrad.autodiff import Autodiff
    from trigrad.losses import Loss

Floats: TypeAlias = NDArray[np.float64]
Array: TypeAlias = Any  # of NumPy, JAX or PyTorch, on any device
Evaluate: TypeAlias = Callable[[Array], tuple[Array, Array]]  # position -> value, gradient


class Mergeable(Protocol):
    """A block's result. Adding those of two blocks gives that of both together."""

    def __add__(self, other: Self, /) -> Self: ...


Part = TypeVar("Part", bound=Mergeable)


class Block(NamedTuple):
    """Some rows: X is (n, d), the rest are (n,). `numbers` names the rows in messages."""

    X: Array
    y: Array
    weight: Array | None = None
    numbers: Any = None

    def take(self, rows: slice) -> Block:
        return Block(*(None if field is None else field[rows] for field in self))

    def on_host(self) -> Block:
        return Block(*[to_host(part) if hasattr(part, "__dlpack__") else part for part in self])

    def design(self, shift: Floats, dtype: str = "float64") -> Floats:
        """The matrix √weight · [1, X - shift, y - shift] of a block on the host."""
        columns = np.empty((len(shift) + 1, len(self.y)), dtype)
        columns[0] = 1
        np.subtract(self.X.T, shift[:-1, None], out=columns[1:-1])
        np.subtract(self.y, shift[-1:], out=columns[-1])
        if self.weight is not None:
            columns *= np.sqrt(self.weight)
        return columns.T


class Frame(NamedTuple):
    """How a solver's position maps to a block's parameters, and the block's sums to a loss.

    Both start with the intercept. Without one, `stretch[0]` is 0, which pins it.
    """

    stretch: Array  # 1 / scale of each column
    offset: Array  # the centre of each column, as the block holds it
    first: Array  # (1, 0, 0, ...)
    penalty: Array  # l2 on each entry of the position
    share: Array  # 1 / total weight

    def to_params(self, position: Array) -> Array:
        params = position * self.stretch
        return params - self.first * (self.offset @ params)

    def evaluate(self, sums: Evaluate, position: Array) -> tuple[Array, Array]:
        total, slopes = sums(self.to_params(position))
        pull = self.penalty * position
        gradient = (slopes - self.offset * slopes[0]) * self.stretch * self.share
        return total * self.share + pull @ position / 2, gradient + pull


State = TypeVar("State", bound=tuple[Any, ...])  # a NamedTuple with `position` and `value`
Step: TypeAlias = Callable[[Evaluate, State], State]


class Backend(Protocol):
    """A library, a device and a precision. Results are finished, on the host and in float64."""

    name: str
    device: str
    dtype: str

    def __init__(self, device: str, dtype: str) -> None: ...

    @staticmethod
    def devices() -> list[str]:
        """Names such as "cpu" and "cuda:0"."""

    def gram(self, block: Block, shift: Floats) -> Floats:
        """AᵀA for A = `block.design(shift)`. The block may be loaded or not."""

    def load(self, block: Block, shift: Floats | None) -> Block:
        """The block with X - shift, made ready for the three methods below."""

    def value_and_grad(self, block: Block, loss: Loss, params: Floats) -> tuple[float, Floats]:
        """The weighted sum of the loss at scores params[0] + X @ params[1:], and its gradient."""

    def reweigh(self, block: Block, loss: Loss, params: Floats, floor: float) -> Block:
        """Multiply each weight by floor + the loss's second derivative: `gram` is the Hessian."""

    def repeat(
        self, step: Step[State], state: State, count: int, block: Block, loss: Loss, frame: Frame
    ) -> tuple[State, Floats, Floats]:
        """Take `count` steps without leaving the device; give each one's value and position."""

    def autodiff(self) -> Autodiff | None:
        """What differentiates users' own functions, if this backend can."""


def to_host(array: Array) -> Any:
    """A NumPy view of any library's array, or a copy if it is on a device."""
    if array is None or type(array) is np.ndarray:
        return array
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()  # NumPy has no bfloat16
        return array.numpy(force=True)
    return np.asarray(array)


def device_of(array: object) -> str | None:
    """The accelerator that holds the array, or None for anything on the host."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return {2: f"cuda:{index}", 8: "mps"}.get(int(kind))  # DLPack's device codes
