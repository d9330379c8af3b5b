"""What a pass learns from y alone: that it suits the loss, and the baseline for the deviance."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Block, Floats, to_host
from trigrad.losses import Loss
from trigrad.reading.rows import row_name


@dataclass(slots=True)
class Targets:
    rows: int
    columns: int
    weight: float
    total: float  # of y
    lowest: float  # the loss of a model that fits every row exactly

    @classmethod
    def of(cls, block: Block, loss: Loss) -> Targets:
        y, weight = np.asarray(to_host(block.y), np.float64), to_host(block.weight)
        low, high = loss.targets
        if y.min() < low or y.max() > high:
            index = int(np.argmax((y < low) | (y > high)))
            allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of {low:g} or more"
            raise InputError(
                f"The {loss.name} loss needs targets {allowed}, "
                f"but {row_name(block, index)} has {y[index]:g}."
            )

        def weighted(values: Floats | None) -> float:
            if values is None:
                return 0.0
            return float((values if weight is None else values * weight).sum())

        total_weight = len(y) if weight is None else weight.sum(dtype=np.float64)
        with np.errstate(invalid="ignore"):
            return cls(
                len(y), block.X.shape[1], float(total_weight), weighted(y), weighted(loss.lowest(y))
            )

    def __add__(self, other: Targets) -> Targets:
        return Targets(
            self.rows + other.rows,
            self.columns,
            self.weight + other.weight,
            self.total + other.total,
            self.lowest + other.lowest,
        )

    @property
    def mean(self) -> float:
        return self.total / self.weight

    def deviance(self, mean_loss: float) -> float:
        return max(0.0, 2 * (mean_loss * self.weight - self.lowest))
