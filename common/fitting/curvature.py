"""A Hessian in a solver's coordinates: solving with it, and its extreme eigenvalues."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trigrad.fitting.factor import Factor
from trigrad.interface import Floats, Frame

# Added to every row's second derivative, so that a flat stretch still has a Newton step.
LEAST_DAMPING = 1e-16


@dataclass
class Curvature:
    factor: Factor  # of the rows, weighted by their second derivatives
    frame: Frame
    mean: Floats  # of those weighted columns, measured from the frame's centre
    damping: float

    def solve(self, gradient: Floats) -> Floats:
        """The intercept is eliminated by centring, which leaves the columns' covariance."""
        slopes = self.factor.solve(gradient[1:] * self._scale - self.mean * gradient[0])
        solved = np.empty_like(gradient)
        solved[0] = (gradient[0] - self.mean.dot(slopes)) * self.frame.stretch[0]
        solved[1:] = slopes * self._scale
        return solved / self._share

    @cached_property
    def matrix(self) -> Floats:
        # A Cholesky root has the penalty in it already.
        penalty = self.frame.penalty * (not self.factor.by_cholesky)
        matrix: Floats = self._root.T @ self._root + np.diag(penalty)
        return matrix

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The smallest and the largest eigenvalue; bounds on them for more columns than rows."""
        if len(self._root) < self._root.shape[1]:
            return 0.0, float(np.linalg.norm(self._root, 2) ** 2 + self.frame.penalty.max())
        free = self.frame.stretch > 0
        values = np.linalg.eigvalsh(self.matrix[np.ix_(free, free)]) if free.any() else [1.0]
        return float(values[0]), float(values[-1])

    @property
    def _share(self) -> float:
        return float(self.factor.weight * self.frame.share)

    @cached_property
    def _scale(self) -> Floats:
        stretch = self.frame.stretch[1:]
        scale: Floats = 1 / np.where(stretch > 0, stretch, np.inf)
        return scale

    @cached_property
    def _root(self) -> Floats:
        columns = self.factor.root[:, : len(self.mean)]
        rows = np.zeros((len(columns) + 1, len(self.mean) + 1))
        rows[0, 0], rows[0, 1:], rows[1:, 1:] = 1, self.mean, columns
        stretched: Floats = rows * self.frame.stretch * math.sqrt(self._share)
        return stretched
