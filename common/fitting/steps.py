"""Each solver's step, once: from a state to the next, knowing nothing of rows or backends."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trigrad.fitting.objective import LEAST_DAMPING, Curvature, Objective, RowsObjective
from trigrad.interface import Array, Evaluate, Floats

_MEMORY = 20
_MOST_TRIALS = 40
# Newton keeps its Hessian while each step leaves at most this share of the distance.
_FAST_CONTRACTION = 0.07


class Descent(NamedTuple):
    position: Array
    value: Array
    gradient: Array
    velocity: Array
    rate: Array
    momentum: Array


def descend(evaluate: Evaluate, state: Descent) -> Descent:
    velocity = state.momentum * state.velocity - state.rate * state.gradient
    position = state.position + velocity
    value, gradient = evaluate(position)
    return Descent(position, value, gradient, velocity, state.rate, state.momentum)


class Newton(NamedTuple):
    position: Floats
    value: float
    gradient: Floats
    direction: Floats
    curvature: Curvature


def newton_step(objective: RowsObjective, state: Newton) -> Newton | None:
    """None if no point along the direction is better."""
    found = _search(objective, state, flatter=0.5)
    if found is None:
        return None
    length, position, value, gradient = found
    curvature = state.curvature
    # A step that had to be cut shows curvature that the Hessian missed, as at Huber's kinks.
    damping = curvature.damping / (
        length if length < 0.01 or (curvature.damping > 1e-12 and length < 1) else 10 * length
    )
    damping = max(damping, LEAST_DAMPING)
    direction = -curvature.solve(gradient)
    slow = gradient @ direction < _FAST_CONTRACTION**2 * (state.gradient @ state.direction)
    if slow or length != 1 or damping != curvature.damping or objective.curvature_is_free:
        curvature = objective.curvature(position, damping)
        direction = -curvature.solve(gradient)
    return Newton(position, value, gradient, direction, curvature)


class Lbfgs(NamedTuple):
    position: Floats
    value: float
    gradient: Floats
    direction: Floats
    memory: tuple[tuple[Floats, Floats], ...] = ()  # recent moves, and the gradient's changes


def cautious_direction(position: Floats, gradient: Floats) -> Floats:
    """Downhill, but not so far as to leap out of the valley that the start lies in."""
    length = float(np.hypot.reduce(gradient, initial=0.0))
    return -gradient / (length or 1) * 0.01 * (float(np.linalg.norm(position)) or 1)


def lbfgs_step(objective: Objective, state: Lbfgs) -> Lbfgs | None:
    found = _search(objective, state, flatter=0.9)
    if found is None:
        return None
    _, position, value, gradient = found
    move, change = position - state.position, gradient - state.gradient
    memory = (*state.memory, (move, change))[-_MEMORY:] if move @ change > 0 else state.memory
    if not memory:
        return Lbfgs(position, value, gradient, cautious_direction(position, gradient))

    # Nocedal's two loops apply the inverse Hessian that the memory implies.
    direction, shares = -gradient, []
    for move, change in reversed(memory):
        shares.append(move @ direction / (move @ change))
        direction = direction - shares[-1] * change
    move, change = memory[-1]
    direction = direction * (move @ change / (change @ change))
    for (move, change), share in zip(memory, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (move @ change)) * move
    return Lbfgs(position, value, gradient, direction, memory)


def _search(
    objective: Objective, state: Newton | Lbfgs, flatter: float
) -> tuple[float, Floats, float, Floats] | None:
    """A length along the direction at which the loss is no higher and its slope is `flatter`.

    Near the optimum rounding hides the fall in value but not the slope, so the slope steers.
    """
    first_slope = float(state.gradient @ state.direction)
    if not first_slope < 0:
        return None
    ceiling = state.value + math.sqrt(objective.eps) * 1e-2 * abs(state.value)
    short, long, length, cut, best = 0.0, math.inf, 1.0, 0.5, None
    for _ in range(_MOST_TRIALS):
        position = state.position + length * state.direction
        if np.array_equal(position, state.position):
            break
        value, gradient = objective.evaluate(position)
        slope = float(gradient @ state.direction)
        if value <= ceiling and abs(slope) <= -flatter * first_slope:
            return length, position, value, gradient
        if value <= ceiling and slope < 0:
            short, best = length, (length, position, value, gradient)
        else:
            long = length
        if long == math.inf:
            length *= 4
        elif short:
            length = math.sqrt(short * long)
        else:
            length, cut = length * cut, max(cut * cut, 1e-8)
    return best if best and best[2] < state.value else None
