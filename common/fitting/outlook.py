"""What can be told from one state about the optimum: how far it is, or that there is none."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from trigrad.fitting.curvature import LEAST_DAMPING, Curvature
from trigrad.fitting.objective import Objective
from trigrad.interface import Floats

_LONG = 1e-5  # a relative step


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

    needs_flat = objective.may_separate and not tol
    if own and needs_flat and not surely and not _is_flat(objective, state, direction):
        return Outlook(np.full(len(positions), np.inf), 0.0)  # no error, however small, ends it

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
            if not (
                guess.is_close
                or (guess.errors[-1] > _LONG and _is_flat(objective, state, direction))
            ):
                return guess
        if (found := objective.curvature(state.position)) is None:
            return along(direction)
        curvature, direction = found, -found.solve(state.gradient)
        outlook = along(direction, curvature.factor.inflation)
    if objective.may_level and outlook.errors[-1] > _LONG and _is_flat(objective, state, direction):
        # Along a level floor a long step gains nothing. In a bowl the step would be rounding alone.
        bowl = objective.curvature(state.position, damping=1.0)
        assert bowl
        if (floor := along(-bowl.solve(state.gradient))).errors[-1] < objective.eps**0.75:
            return floor
    if not objective.may_separate:
        return outlook
    if not _is_flat(objective, state, direction):
        return outlook if tol else outlook._replace(tol=0.0)  # some row's score is still on its way

    # On the way to infinity, steps stay long or else the curvature vanishes. Looking costs a pass.
    flattest = np.linalg.norm(curvature.solve(state.position)) * objective.eps**0.5
    suspect = outlook.errors[-1] > _LONG or flattest > np.linalg.norm(state.position)
    return outlook._replace(separated=bool(suspect) and objective.is_separated(state.position))


def _is_flat(objective: Objective, state: Any, direction: Floats) -> bool:
    gain = -(state.gradient @ direction)
    return bool(gain < objective.eps**0.75 * max(abs(state.value), 1))
