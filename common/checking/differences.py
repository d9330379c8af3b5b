"""Slopes by extrapolated differences, each with an error bound that allows for noise and kinks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trigrad.autodiff import Floats

EPS = float(np.finfo(float).eps)
_SHORTEST_STEP = 1e-9  # as a share of the direction
_STEP_RATIO = 4
_QUICK_STEP = 1e-5
_QUICK_AGREEMENT = 2e-8
_SAFETY = 3


class Slope(NamedTuple):
    value: Any
    error: Any


def sizes(x: Floats) -> Floats:
    """The natural scale of each parameter; 1 for those that are zero, or zero but for rounding."""
    return np.where(np.abs(x) > 1e-14 * min(1, np.abs(x).max()), np.abs(x), 1.0)


class Differences:
    """Slopes at `x` of a function, scalar or not, that gives NaN where it is not defined."""

    def __init__(self, function: Callable[[Floats], Any], x: Floats, direction: Floats) -> None:
        """`direction` is a random one into the domain, along which to measure the noise."""
        self._function, self.x = function, x
        self.calls = 0
        self._centre = self._at(0.0, direction)
        self.noise = self._measure_noise(direction)

    def slope(self, direction: Floats, expected: Any = np.nan, size: float = 0.0) -> Slope:
        """The slope along a direction on the parameters' own scale.

        Two calls suffice when they bear out the `expected` slope, to a small share of `size`.
        """
        if size:
            rise = self._at(_QUICK_STEP, direction) - self._at(-_QUICK_STEP, direction)
            if abs(rise / (2 * _QUICK_STEP) - expected) <= _QUICK_AGREEMENT * size:
                return Slope(rise / (2 * _QUICK_STEP), _QUICK_AGREEMENT * size)
        best = Slope(np.full_like(self._centre, np.nan), np.full_like(self._centre, np.inf))
        settled = np.zeros_like(self._centre, bool)
        doubt = np.zeros_like(self._centre)
        # Short steps give wide bounds that can be trusted. Longer ones can narrow them, but
        # may pass over a ripple or a kink, so they count only while they agree with the shorter.
        for value, error in self._ladder(direction):
            settled |= (np.abs(value - best.value) > error + best.error) | (
                error > 100 * best.error
            )
            better = ~settled & (error < best.error)
            best = Slope(np.where(better, value, best.value), np.where(better, error, best.error))
            miss = np.abs(best.value - expected)
            # A loss can be a staircase, with the expected slope only over longer steps.
            from_afar = settled & (np.abs(value - expected) <= error) & (error < miss / 10)
            doubt = np.where(from_afar & (miss > best.error), miss, doubt)
            if np.all((settled | (best.error <= 1e-9 * np.abs(best.value))) & ~(miss > best.error)):
                break
        return Slope(best.value, best.error + doubt)

    def least_slope(self, direction: Floats) -> float:
        """How steep the function surely is over the shortest step."""
        slope, _, noise = self._rung(_SHORTEST_STEP, direction)
        return float(abs(slope) - noise)

    def _ladder(self, direction: Floats) -> Iterator[Slope]:
        """Estimates from ever longer steps, up to half a unit for a parameter below 1."""
        longest = 2 * max(1, 1 / np.abs(direction).max())
        step, rungs = _SHORTEST_STEP, []
        while step < longest * _STEP_RATIO:
            rungs.append(self._rung(step, direction))
            step *= _STEP_RATIO
            if len(rungs) >= 3:
                (near, bend, noise), (middle, wider_bend, _), (far, _, _) = rungs[-3:]
                value = near + (near - middle) / (_STEP_RATIO**2 - 1)
                coarser = middle + (middle - far) / (_STEP_RATIO**2 - 1)
                # What remains of the bend as the step goes to 0 is the jump in slope at a kink.
                jump = (_STEP_RATIO * bend - wider_bend) / (_STEP_RATIO - 1)
                error = noise + np.abs(value - coarser) / _STEP_RATIO + np.abs(jump) / 2
                yield Slope(value, np.where(np.isnan(error), np.inf, _SAFETY * error))

    def _rung(self, step: float, direction: Floats) -> tuple[Any, Any, Any]:
        """A second-order slope, the slope ahead less the slope behind, and the noise in them."""
        ahead, behind = self._at(step, direction), self._at(-step, direction)
        noise = (2 * self.noise + EPS * np.fmax(np.abs(ahead), np.abs(behind))) / step
        if np.isfinite(ahead).all() == np.isfinite(behind).all():
            return (ahead - behind) / (2 * step), (ahead + behind - 2 * self._centre) / step, noise
        step, near = (step, ahead) if np.isfinite(ahead).all() else (-step, behind)
        rise = 4 * near - 3 * self._centre - self._at(2 * step, direction)
        return rise / (2 * step), 0 * rise, 4 * noise

    def _measure_noise(self, direction: Floats) -> Any:
        """Fourth differences over tiny steps leave only the rounding (Moré and Wild, 2011)."""
        noise = EPS * np.abs(self._centre)
        for spacing in (2e-8, 2e-6, 2e-4):
            values = np.array([self._at(spacing * count, direction) for count in range(1, 10)])
            spread = np.sqrt(np.mean(np.diff(values, 4, axis=0) ** 2, axis=0) / 70)
            noise = np.fmax(noise, 2 * spread)
            if np.count_nonzero(np.diff(values.reshape(len(values), -1), axis=0).any(axis=1)) > 4:
                break
        return noise

    def _at(self, step: float, direction: Floats) -> Any:
        self.calls += 1
        return np.asarray(self._function(self.x + step * direction), float)
