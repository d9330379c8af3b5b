"""Seeded data to time on, shared by `trigrad bench` and the benchmark suites."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from trigrad.interface import Block, Floats
from trigrad.losses import LOSSES


class Scenario(NamedTuple):
    """Correlated columns with offsets and unlike scales, and a noisy target that suits the loss."""

    rows: int
    columns: int
    loss: str = "squared"
    dtype: str = "float64"

    def block(self) -> Block:
        random = np.random.default_rng([self.rows, self.columns])
        X = random.standard_normal((self.rows, self.columns))
        X += random.standard_normal((self.rows, 1))
        effects = random.standard_normal(self.columns) / np.sqrt(2 * self.columns)
        expected = LOSSES[self.loss].predict(0.3 + X @ effects)
        X *= random.uniform(0.5, 5, self.columns)
        X += random.uniform(-10, 10, self.columns)

        low, high = LOSSES[self.loss].targets
        if high == 1:
            y = random.binomial(1, expected).astype(float)
        elif low == 0:
            y = random.poisson(expected).astype(float)
        else:
            y = expected + random.standard_normal(self.rows)
        return Block(X.astype(self.dtype, copy=False), y.astype(self.dtype))


def example(loss: str | None) -> tuple[Floats, Floats]:
    """What `trigrad compare` fits when it is given no file."""
    X, y, *_ = Scenario(1000, 3, loss if loss in LOSSES else "squared").block()
    return X, y
