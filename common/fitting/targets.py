"""What a pass learns from y alone: that it suits the loss, and the baseline for the deviance."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from trigrad.chunks import sum_chunks
from trigrad.errors import InputError
from trigrad.interface import Block, to_host
from trigrad.losses import Loss
from trigrad.reading.rows import row_name


@dataclass(slots=True)
class Targets:
    rows: int
    columns: int
    weight: float
    lowest: float  # the loss of a model that fits every row exactly

    @classmethod
    def of(cls, block: Block, loss: Loss) -> Targets:
        y, weight = to_host(block.y), to_host(block.weight)
        low, high = loss.targets
        if y.min() < low or y.max() > high:
            index = int(np.argmax((y < low) | (y > high)))
            allowed = f"from {low:g} to {high:g}" if math.isfinite(high) else f"of {low:g} or more"
            raise InputError(
                f"The {loss.name} loss needs targets {allowed}, "
                f"but {row_name(block, index)} has {y[index]:g}."
            )

        def of_chunk(chunk: slice) -> Targets:
            part = y[chunk].astype(np.float64, copy=False)
            weights = np.ones(len(part)) if weight is None else weight[chunk].astype(np.float64)
            lowest = loss.lowest(part)
            sums = weights.sum(), 0 if lowest is None else weights.dot(lowest)
            return cls(len(part), block.X.shape[1], *map(float, sums))

        return sum_chunks(of_chunk, len(y), 1)

    def __add__(self, other: Targets) -> Targets:
        return Targets(
            self.rows + other.rows,
            self.columns,
            self.weight + other.weight,
            self.lowest + other.lowest,
        )

    def deviance(self, mean_loss: float) -> float:
        return max(0.0, 2 * (mean_loss * self.weight - self.lowest))
