"""Stand-ins for the arrays that have manners of their own: np.matrix and pandas columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from trigrad.checking.tracing.stand_in import StandIn


def plain(array: StandIn) -> StandIn:
    """An ordinary view of the same memory."""
    return StandIn(None, np.asarray(array.layout))


def is_pandas(value: object) -> bool:
    return hasattr(type(value), "iloc") and not isinstance(value, StandIn)


class Matrix(StandIn):
    """Always two-dimensional, and * multiplies matrices."""

    __slots__ = ()
    A = property(plain)
    A1 = property(lambda self: plain(self).ravel())
    I = property(np.linalg.inv)  # noqa: E741

    @classmethod
    def of(cls, array: StandIn, column: bool = False) -> StandIn:
        if array.ndim < 2:
            array = array.reshape((-1, 1) if column else (1, -1))
        return cls(None, array.layout)

    def __mul__(self, other: Any) -> Any:
        return np.dot(self, np.atleast_2d(other) if np.ndim(other) else other)

    def __rmul__(self, other: Any) -> Any:
        return np.dot(other, self)

    def __pow__(self, exponent: Any) -> Any:
        return np.linalg.matrix_power(self, exponent)


class Column(StandIn):
    """The result of arithmetic on a pandas Series or DataFrame, without its labels."""

    __slots__ = ()
    values = iloc = property(plain)

    def to_numpy(self, *_: Any, **__: Any) -> StandIn:
        return plain(self)

    add, sub, mul, div = StandIn.__add__, StandIn.__sub__, StandIn.__mul__, StandIn.__truediv__

    def abs(self) -> Any:
        return abs(self)

    def pow(self, exponent: Any) -> Any:
        return self**exponent

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        return np.clip(self, lower, upper)

    def where(self, keep: Any, other: Any) -> Any:
        return Column(np.where(keep, self, other).node)  # type: ignore[attr-defined]

    def sum(self, axis: int | None = 0) -> Any:
        return np.sum(self, axis)

    def mean(self, axis: int | None = 0) -> Any:
        return np.mean(self, axis)

    def var(self, axis: int | None = 0, ddof: int = 1) -> Any:
        return np.var(self, axis, ddof=ddof)

    def std(self, axis: int | None = 0, ddof: int = 1) -> Any:
        return np.std(self, axis, ddof=ddof)
