"""Each loss, once: a formula for one row's score z and target y, over an array namespace."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trigrad.interface import Array, Floats

LOSSES: dict[str, type[Loss]] = {}
_TINY = 1e-12  # stands in for a prediction whose score would be infinite


@dataclass(frozen=True)
class Loss:
    """A convex loss. A subclass joins `LOSSES` under its name; its fields are options of `fit`."""

    name: ClassVar[str]
    targets: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    # The second derivative, for a loss that is a multiple of r² and so can be solved directly.
    constant_curvature: ClassVar[float | None] = None
    # A score's name in the printed equation, for a loss whose prediction is not the score itself.
    link: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        LOSSES[cls.name] = cls

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        raise NotImplementedError

    def lowest(self, y: Floats) -> Floats | None:
        """Each row's loss at its best score, from which the deviance is measured; None if 0."""
        return None

    @staticmethod
    def predict(z: Floats) -> Floats:
        return z

    @staticmethod
    def score(prediction: float) -> float:
        """The inverse of `predict`."""
        return prediction


class Squared(Loss):
    name = "squared"
    constant_curvature = 1.0

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        return 0.5 * (z - y) ** 2


class MeanSquared(Loss):
    name = "mse"
    constant_curvature = 2.0

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        return (z - y) ** 2


@dataclass(frozen=True)
class Huber(Loss):
    """½r² up to |r| = delta, then a straight line."""

    name = "huber"
    delta: float

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        r = z - y
        # Libraries disagree on the slope of `clip` at its bounds, but not on `where`.
        held = xp.where(xp.abs(r) <= self.delta, r, self.delta * xp.sign(r))
        return held * (r - 0.5 * held)


class Logistic(Loss):
    """log(1 + exp(z)) - y·z."""

    name = "logistic"
    targets = (0.0, 1.0)
    link = "logit"

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        # Either side's form is exact and smooth through 0, and neither overflows on its side.
        side = xp.copysign(xp.ones_like(z), z)
        return (0.5 + 0.5 * side - y) * z + xp.log1p(xp.exp(-side * z))

    def lowest(self, y: Floats) -> Floats | None:
        return -_x_log_x(y) - _x_log_x(1 - y) if (y * (1 - y)).any() else None

    @staticmethod
    def predict(z: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -z))

    @staticmethod
    def score(prediction: float) -> float:
        return math.log(max(prediction, _TINY) / max(1 - prediction, _TINY))


class Poisson(Loss):
    name = "poisson"
    targets = (0.0, math.inf)
    link = "log"

    def formula(self, xp: Any, z: Array, y: Array) -> Array:
        return xp.exp(z) - y * z

    def lowest(self, y: Floats) -> Floats | None:
        return y - _x_log_x(y)

    @staticmethod
    def predict(z: Floats) -> Floats:
        return np.exp(z)

    @staticmethod
    def score(prediction: float) -> float:
        return math.log(prediction or _TINY)


def _x_log_x(x: Floats) -> Floats:
    product: Floats = x * np.log(x + (x == 0))
    return product
