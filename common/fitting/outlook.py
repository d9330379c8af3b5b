"""What can be told from one state about the optimum: how far it is, or that there is none."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from trigrad.fitting.curvature import LEAST_DAMPING, Curvature
from trigrad.fitting.objective import Objective
from trigrad.interface import Floats


class Outlook(NamedTuple):
    errors: Floats  # estimated and relative, for each position of the latest stretch
    tol: float
    separated: bool = False

    @property
    def is_close(self) -> bool:
        return bool(self.errors[-1] <= self.tol)


def default_tol(eps: float, inflation: float, leeway: float = 1) -> float:
    """Ten digits in float64 and five in float32, or what the conditioning leaves of them."""
    tightest, loosest = (1e-10, 1e-6) if eps < 1e-10 else (1e-5, 1e-3)
    return min(max(tightest * leeway, 4 * eps * inflation), loosest)


def look(
    objective: Objective, state: Any, positions: Floats, tol: float | None, surely: bool = False
) -> Outlook:
    """Estimate the optimum by Newton's step, which a small last step cannot fool.

    A solver's own direction is free, so unless `surely` it is believed when it says "not yet".
    """
    own: Curvature | None = getattr(state, "curvature", None)
    direction: Any = getattr(state, "direction", None)

    def along(direction: Floats, inflation: float = 1, leeway: float = 1) -> Outlook:
        errors = objective.errors(positions, state.position + direction, float(state.value))
        return Outlook(errors, tol or default_tol(objective.eps, inflation, leeway))

    if own and own.damping == LEAST_DAMPING:
        # Newton's last direction is added unevaluated, and contracts the error as the others did.
        leeway = 1 / min(max(3 * state.contraction, 0.02), 1)
        curvature, outlook = own, along(direction, own.factor.inflation, leeway)
    else:
        if direction is not None and not surely:
            guess = along(direction)
            if not (guess.is_close or _is_long_and_flat(objective, state, direction, guess)):
                return guess
        if (found := objective.curvature(state.position)) is None:
            return along(direction)
        curvature, direction = found, -found.solve(state.gradient)
        outlook = along(direction, curvature.factor.inflation)
    escapes = _escapes(objective, state, curvature, direction, outlook)
    return outlook._replace(
        separated=any(objective.falls_forever(state.position, state.value, way) for way in escapes)
    )


def _is_long_and_flat(
    objective: Objective, state: Any, direction: Floats, outlook: Outlook
) -> bool:
    gain = -(state.gradient @ direction)
    return bool(outlook.errors[-1] > 1e-5 and gain < objective.eps**0.75 * max(abs(state.value), 1))


def _escapes(
    objective: Objective, state: Any, curvature: Curvature, direction: Floats, outlook: Outlook
) -> list[Floats]:
    """Directions in which the loss might fall for ever. Trying one costs a pass."""
    found = [direction] if _is_long_and_flat(objective, state, direction, outlook) else []
    if abs(state.value) < math.sqrt(objective.eps):
        found.append(state.position)  # every row may be on its own side already
    if outlook.is_close:
        # Far enough out the slope vanishes too. Dividing by the curvature finds that way.
        flattest = curvature.solve(state.position)
        if np.linalg.norm(flattest) * objective.eps**0.6 > np.linalg.norm(state.position):
            found.append(flattest)
    return found
