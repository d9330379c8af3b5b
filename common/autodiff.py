"""What a backend must do to differentiate a user's own function."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# "quick" spends little on compiling, for a function that is called only a few times.
Compilation = Literal["none", "quick", "full"]

# Operations that NumPy, JAX and PyTorch spell and call alike. A recorded loss also uses those
# that each backend lists itself; `trigrad.checking.tracing.operations` defines all of them.
SAME_EVERYWHERE = (
    *("exp", "expm1", "log", "log1p", "sqrt", "logaddexp", "maximum", "minimum", "where"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("floor", "ceil", "round", "trunc", "sign", "real", "imag", "isnan", "isfinite"),
    *("broadcast_to", "sum", "prod", "amax", "cumsum", "cumprod"),
    *("linalg.inv", "linalg.det", "linalg.pinv", "linalg.solve", "linalg.cholesky"),
    *("linalg.eigvalsh", "linalg.svdvals", "fft.fft", "fft.ifft", "fft.irfft"),
)
# The same holds for these in each library's module of special functions.
SPECIAL_FUNCTIONS = (
    *("expit", "erf", "erfc", "erfinv", "gammaln", "digamma", "gammainc"),
    *("ndtr", "ndtri", "log_ndtr", "i0e", "i1e"),
)


class Derivatives(Protocol):
    """The derivatives of `function(x, *data)`, a scalar, by the vector `x`.

    Arguments and results are NumPy arrays. Data is taken as it is at the time of each call.
    """

    def value_and_grad(self, x: Floats, data: Sequence[NDArray[Any]]) -> tuple[float, Floats]: ...

    def hessian_times(self, x: Floats, data: Sequence[NDArray[Any]], vectors: Floats) -> Floats:
        """The Hessian's product with each row of `vectors`."""


class Autodiff(Protocol):
    """A backend's automatic differentiation, in float64 on its device."""

    name: str
    compiles: bool
    operations: Mapping[str, Callable[..., Any]]

    def __hash__(self) -> int: ...

    def scope(self) -> AbstractContextManager[object]:
        """The settings under which this backend's arrays may be used."""

    def owns(self, value: object) -> bool:
        """Whether `value` is one of this backend's arrays."""

    def array(self, values: Any, dtype: np.dtype[Any] | None = None) -> Any:
        """A NumPy array, or one of this backend's, as one of this backend's."""

    def to_numpy(self, array: Any) -> NDArray[Any]: ...

    def differentiate(self, function: Callable[..., Any], compilation: Compilation) -> Derivatives:
        """Compiling fixes whatever `function` reads other than through its arguments."""
