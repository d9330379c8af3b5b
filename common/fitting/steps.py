"""Each solver's step, once: from a state to the next, knowing nothing of rows or backends."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from trigrad.fitting.curvature import LEAST_DAMPING, Curvature
from trigrad.fitting.objective import Objective, RowsObjective
from trigrad.interface import Array, Evaluate, Floats

Memory: TypeAlias = tuple[tuple[Floats, Floats], ...]  # recent moves, and the gradient's changes

_MOST_REMEMBERED = 20
_MOST_TRIALS = 40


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


class Search(NamedTuple):
    """The state of Newton's method or, without a curvature, of L-BFGS."""

    position: Floats
    value: float
    gradient: Floats
    direction: Floats
    memory: Memory = ()
    curvature: Curvature | None = None
    contraction: float = 1.0  # the share of the distance that the last step left


def newton_step(objective: RowsObjective, state: Search, keep_below: float) -> Search | None:
    """The Hessian is kept, with secant corrections, while the contraction is below `keep_below`."""
    assert state.curvature
    if (found := _search(objective, state, flatter=0.5)) is None:
        return None
    length, moved = found
    direction = _downhill(moved, state.curvature.solve)
    contraction = math.sqrt(abs(moved.gradient @ direction / (state.gradient @ state.direction)))
    damping = _next_damping(state.curvature.damping, length)
    if contraction < keep_below and length == 1 and damping == state.curvature.damping:
        return moved._replace(direction=direction, contraction=contraction)
    curvature = objective.curvature(moved.position, damping)
    return moved._replace(
        direction=-curvature.solve(moved.gradient), curvature=curvature, memory=()
    )


def _next_damping(damping: float, length: float) -> float:
    """A step that had to be cut shows curvature that the Hessian missed, as at Huber's kinks."""
    if length < (0.01 if damping == LEAST_DAMPING else 1):
        return damping / length
    return max(LEAST_DAMPING, damping / length / 10) if length >= 1 else damping


def lbfgs_step(objective: Objective, state: Search) -> Search | None:
    if (found := _search(objective, state, flatter=0.9)) is None:
        return None
    _, moved = found
    if not moved.memory:
        return moved._replace(direction=cautious_direction(moved.position, moved.gradient))
    move, change = moved.memory[-1]
    scale = move @ change / (change @ change)
    return moved._replace(direction=_downhill(moved, lambda vector: scale * vector))


def cautious_direction(position: Floats, gradient: Floats) -> Floats:
    """Downhill, but not so far as to leap out of the valley that the start lies in."""
    length = float(np.hypot.reduce(gradient, initial=0.0))
    return -gradient / (length or 1) * 0.01 * (float(np.linalg.norm(position)) or 1)


def _downhill(state: Search, first_guess: Callable[[Floats], Floats]) -> Floats:
    """Nocedal's two loops: a guess at the inverse Hessian, corrected by the memory."""
    direction, shares = -state.gradient, []
    for move, change in reversed(state.memory):
        shares.append(move @ direction / (move @ change))
        direction = direction - shares[-1] * change
    direction = first_guess(direction)
    for (move, change), share in zip(state.memory, reversed(shares), strict=True):
        direction = direction + (share - change @ direction / (move @ change)) * move
    return direction


def _search(objective: Objective, state: Search, flatter: float) -> tuple[float, Search] | None:
    """Move along the direction to where the loss is no higher and its slope is `flatter`.

    Near the optimum rounding hides the fall in value but not the slope, so the slope steers.
    Gives the length of the move and the new state, or None if no point is better.
    """
    first_slope = float(state.gradient @ state.direction)
    noise = objective.eps**0.4 * abs(state.value)
    ceiling = state.value + (noise if -first_slope < noise else 0)
    short, long, length, cut, best = 0.0, math.inf, 1.0, 0.5, None
    for _ in range(_MOST_TRIALS if first_slope < 0 else 0):
        position = state.position + length * state.direction
        if np.array_equal(position, state.position):
            break
        value, gradient = objective.evaluate(position)
        slope = float(gradient @ state.direction)
        if value <= ceiling and abs(slope) <= -flatter * first_slope:
            return length, _moved(state, position, value, gradient)
        if value <= ceiling and slope < 0:
            short, best = length, (length, _moved(state, position, value, gradient))
        else:
            long = length
        if long == math.inf:
            length *= 4
        elif short:
            length = math.sqrt(short * long)
        else:
            length, cut = length * cut, max(cut * cut, 1e-8)
    return best if best and best[1].value < state.value else None


def _moved(state: Search, position: Floats, value: float, gradient: Floats) -> Search:
    move, change = position - state.position, gradient - state.gradient
    memory = (*state.memory, (move, change)) if move @ change > 0 else state.memory
    return Search(
        position, value, gradient, state.direction, memory[-_MOST_REMEMBERED:], state.curvature
    )
