"""Other points to check at, since a gradient can be right at one point by luck."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Floats
from trigrad.checking.differences import sizes
from trigrad.checking.parameters import Layout, ShapeError
from trigrad.checking.problem import Problem
from trigrad.errors import InputError

_RETREATS = 9
_MOST_GROUPS = 12


class Point(NamedTuple):
    x: Floats
    ordinary: bool  # whether the loss there is of about the size that it has at `at`


class Domain:
    """Where the loss may be evaluated: inside the bounds, and wherever it is finite."""

    def __init__(self, problem: Problem, bounds: Any) -> None:
        self._problem = problem
        self.low, self.high = _limits(problem.layout, bounds)
        self.random = np.random.default_rng(0)
        outside = (problem.start < self.low) | (problem.start > self.high)
        if outside.any():
            raise InputError(f"{problem.layout.name(int(outside.argmax()))} lies outside `bounds`.")

    def inside(self, function: Callable[[Floats], Any], x: Floats) -> Any:
        """The function's result, or NaN out of bounds and where it raises."""
        if (x < self.low).any() or (x > self.high).any():
            return math.nan
        try:
            return function(x)
        except InputError:
            return math.nan

    def value(self, x: Floats) -> float:
        return float(self.inside(self._problem.value, x))

    @cached_property
    def ordinary_change(self) -> float:
        return 30 * max(abs(self._base), 1)

    @cached_property
    def _base(self) -> float:
        return self.value(self._problem.start)

    def change(self, x: Floats) -> float:
        """How far the loss is from its value at `at`."""
        return abs(self.value(x) - self._base)

    def is_ordinary(self, x: Floats) -> bool:
        return self.change(x) <= self.ordinary_change

    def direction(self, x: Floats) -> Floats:
        """A random direction on the parameters' own scale, leading away from a near bound."""
        lengths = sizes(x) * self.random.uniform(0.5, 1, x.size)
        ahead = (self.random.random(x.size) < 0.5) | (x - self.low < lengths / 100)
        return np.where(ahead & (self.high - x >= lengths / 100), lengths, -lengths)

    def settle(self, x: Floats) -> Floats:
        """The nearest point within bounds that the parameters' own types can hold."""
        x = np.clip(x, self.low, self.high)
        for block in self._problem.layout.blocks:
            if block.dtype.kind == "f" and block.dtype.itemsize < 8:
                x[block.entries] = x[block.entries].astype(block.dtype)
        return x


def probes(problem: Problem, domain: Domain) -> list[Point]:
    """Two points close by, a wider and a smaller one, and two with other signs."""
    start, base = problem.start, problem.value(problem.start)
    symmetric = list(symmetric_blocks(problem.layout))

    def place(x: Floats) -> Floats:
        x = x.copy()
        for entries, side in symmetric:
            square = x[entries].reshape(side, side)
            x[entries] = (np.tril(square) + np.tril(square, -1).T).ravel()
        margin = np.nan_to_num((domain.high - domain.low) / 100, posinf=0)
        low = np.where(x < domain.low, (start + domain.low + margin) / 2, x)
        return domain.settle(np.where(x > domain.high, (start + domain.high - margin) / 2, low))

    def towards(move: Floats, allowance: float) -> Floats | None:
        """The farthest point along the move at which the loss changes by no more than allowed."""
        found = None
        if not math.isfinite(domain.value(place(start + move / 4**_RETREATS))):
            move = np.where(start == 0, np.abs(move), move)  # zero may be the edge of the domain
        for retreat in range(_RETREATS):
            x = place(start + move / 4**retreat)
            change = domain.change(x)
            found = x if math.isfinite(change) and retreat < _RETREATS - 1 else found
            if change <= allowance:
                return x
        return found

    nudge = domain.direction(start) / 5
    near = [towards(move, abs(base) / 2) for move in (nudge, -nudge)]
    shares = domain.random.uniform(0.1, 0.4, start.size)
    farther = [
        towards(domain.direction(start) * 0.9, abs(base) * 3),
        towards(start * (shares - 1), domain.ordinary_change),
    ]
    # Parameters that start at zero take their size from the nearest probe.
    anchor = next((np.where(start == 0, x, start) for x in near if x is not None), start)
    crossed = [
        _with_other_signs(anchor, -anchor * shares, chosen, place, domain)
        for chosen in (np.ones(start.size, bool), domain.random.permutation(start.size) % 2 == 1)
    ]
    points = {x.tobytes(): x for x in (*near, *farther, *crossed) if x is not None}
    points.pop(start.tobytes(), None)
    return [Point(x, domain.is_ordinary(x)) for x in points.values()]


def _with_other_signs(
    x: Floats,
    flipped: Floats,
    chosen: NDArray[np.bool_],
    place: Callable[[Floats], Floats],
    domain: Domain,
) -> Floats | None:
    """As many of the chosen entries flipped as the loss allows."""
    entries, found = np.flatnonzero(chosen), None
    groups = np.array_split(entries, min(max(entries.size, 1), _MOST_GROUPS))
    for group in (entries, *groups):
        trial = (x if found is None else found).copy()
        trial[group] = flipped[group]
        if group.size and math.isfinite(domain.value(trial := place(trial))):
            found = trial
            if group is entries:
                break
    return found


def symmetric_blocks(layout: Layout) -> Iterator[tuple[slice, int]]:
    """Matrices that are symmetric on purpose, such as covariances. Their probes are too."""
    for block in layout.blocks:
        if len(block.shape) == 2 and block.shape[0] == block.shape[1]:
            square = layout.start[block.entries].reshape(block.shape)
            is_plain = np.ptp(square) == 0 or not np.tril(square, -1).any()
            if np.allclose(square, square.T, rtol=1e-12, atol=0) and not is_plain:
                yield block.entries, len(square)


def _limits(layout: Layout, bounds: Any) -> tuple[Floats, Floats]:
    low, high = np.full(layout.size, -np.inf), np.full(layout.size, np.inf)
    try:
        for entries, pair in _pairs(layout, bounds):
            for limits, side in zip((low, high), pair, strict=True):
                if side is not None:
                    limits[entries] = _side(layout, side, limits[entries])
    except (TypeError, ValueError) as error:
        raise InputError(
            "`bounds` must be (low, high), a list with one such pair for each parameter, or a "
            f"dict of pairs by name; None means no limit. ({error})"
        ) from None
    return low, high


def _pairs(layout: Layout, bounds: Any) -> list[tuple[Any, Any]]:
    if bounds is None:
        return []
    if hasattr(bounds, "lb"):  # scipy.optimize.Bounds
        return [(slice(None), (bounds.lb, bounds.ub))]
    if isinstance(bounds, Mapping):
        blocks = {block.name: block.entries for block in layout.blocks}
        if unknown := set(bounds) - set(blocks):
            raise ValueError(f"there is no parameter {unknown.pop()!r}")
        return [(blocks[name], pair) for name, pair in bounds.items()]
    is_list_of_pairs = all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in bounds)
    # For two parameters, ([0, 0], [1, 1]) is curve_fit's spelling and [(0, 1), (0, 1)] minimize's.
    is_two_sides = isinstance(bounds, tuple) and isinstance(bounds[0], list) and len(bounds) == 2
    if is_list_of_pairs and len(bounds) == layout.size and not is_two_sides:
        return [(slice(place, place + 1), pair) for place, pair in enumerate(bounds)]
    if is_list_of_pairs and len(bounds) == len(layout.blocks) and not is_two_sides:
        return [(block.entries, pair) for block, pair in zip(layout.blocks, bounds, strict=True)]
    return [(slice(None), bounds)]


def _side(layout: Layout, side: Any, unlimited: Floats) -> Floats:
    try:
        values = layout.flatten(side) if unlimited.size == layout.size else np.ravel(side)
    except ShapeError:
        values = np.ravel(side)
    values = values.astype(float)
    return np.where(np.isnan(values), unlimited, values)
