"""The cost over two parameters: which two, how far around the optimum, and its heights."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Floats
from trigrad.reports.descents import Landscape, Walk
from trigrad.reports.figures import short
from trigrad.text import listing, suggestion

_MARGIN = 1.15
_FURTHEST = 2.5  # a path is followed this many times further out than the start's contour
_CEILING = 8.0  # times the start's height; poisson's walls would dwarf all else
_CELLS_AT_ONCE = 100_000


class Surface:
    """The cost in the plane of two parameters through the optimum, in the solver's coordinates.

    Points in the plane are pairs. A model with one parameter has a line of single numbers.
    """

    def __init__(self, land: Landscape, walks: Sequence[Walk], names: Sequence[str] | None) -> None:
        self.land, objective = land, land.problem.objective
        anchor = land.bottom.positions[-1] if land.has_bottom else _best_position(walks)
        self.value, gradient = objective.evaluate(anchor)
        free = _free_parameters(land)
        self.shown = _named(land, names, free) if names is not None else _telling(land, free)
        self.is_slice = len(free) > 2
        self.centre, self._gradient = anchor[self.shown], gradient[self.shown]
        self._hessian = objective.curvature(anchor).matrix[np.ix_(self.shown, self.shown)]

        # Each sampled row's score at the centre, and how it moves with the parameters shown.
        X, self._y, weight, _ = land.sample.block()
        design = np.column_stack([np.ones(len(X)), X])
        directions = np.zeros((len(self.shown), len(anchor)))
        directions[np.arange(len(self.shown)), self.shown] = 1
        self._scores = design @ objective.to_data_units(anchor)
        self._moves = objective.to_data_units(directions) @ design.T
        self._shares = weight / (weight.sum() or 1)
        self.low, self.high, self.ceiling = self._window(walks)

    @property
    def labels(self) -> list[str]:
        names = ["intercept", *(f"slope of {short(name)}" for name in self.land.features)]
        return [names[index] for index in self.shown]

    @property
    def is_estimate(self) -> bool:
        sample, loss = self.land.sample, self.land.problem.objective.loss
        return len(sample) < sample.seen and not loss.constant_curvature

    def path(self, walk: Walk) -> Floats:
        """The walk's shadow on the plane, as far as it is finite."""
        return walk.positions[np.isfinite(walk.positions).all(axis=1)][:, self.shown]

    @np.errstate(all="ignore")
    def rise(self, points: Floats) -> Floats:
        """How far the cost at each point lies above that at the centre."""
        away, objective = points - self.centre, self.land.problem.objective
        if objective.loss.constant_curvature:
            bend = ((away @ self._hessian) * away).sum(axis=-1) / 2
        else:
            # The sample gives only the bend, so the optimum stays where all the rows put it.
            flat = away.reshape(-1, len(self.centre))
            bend = self._sampled_bend(flat).reshape(away.shape[:-1])
            bend += away**2 @ objective.frame.penalty[self.shown] / 2
        rise: Floats = np.nan_to_num(away @ self._gradient + bend, nan=np.inf)
        return rise

    @cached_property
    def mesh(self) -> tuple[Floats, Floats]:
        """A grid of points, and the rise at each up to the ceiling."""
        points = self._grid()
        return points, np.minimum(self.rise(points), self.ceiling)

    def _grid(self, half: int = 30) -> Floats:
        """Points that fill the window, in lines that follow the valley, however narrow it is."""
        spacing = np.linspace(0, 1, half + 1) ** 1.5

        def outward(middle: Floats, axis: int) -> Floats:
            below = middle + np.multiply.outer(spacing[:0:-1], self.low[axis] - middle)
            above = middle + np.multiply.outer(spacing, self.high[axis] - middle)
            return np.concatenate([below, above])

        across = outward(self.centre[0], 0)
        if len(self.centre) == 1:
            return across[:, None]
        floor = self.centre[1] - (across - self.centre[0]) * np.divide(*self._hessian[1])
        up = outward(np.clip(floor, self.low[1], self.high[1]), 1)
        return np.stack(np.broadcast_arrays(across, up), axis=-1)

    def _sampled_bend(self, away: Floats) -> Floats:
        """The sample's mean loss, less its tangent plane at the centre."""
        formula, scores, y = self.land.problem.objective.loss.formula, self._scores, self._y
        nudge = 1e-6 * (1 + np.abs(scores))
        slopes = (formula(np, scores + nudge, y) - formula(np, scores - nudge, y)) / (2 * nudge)
        pieces = np.array_split(away, 1 + len(away) * len(y) // _CELLS_AT_ONCE)
        means = [formula(np, scores + piece @ self._moves, y) @ self._shares for piece in pieces]
        tangent = formula(np, scores, y) @ self._shares + away @ self._moves @ (
            slopes * self._shares
        )
        bend: Floats = np.concatenate(means) - tangent
        return bend

    def _window(self, walks: Sequence[Walk]) -> tuple[Floats, Floats, float]:
        """Two corners that hold the start's contour and the paths, and the highest rise to show."""
        away = np.concatenate([self.path(walk) for walk in walks]) - self.centre
        start = away[0]
        height = float(self.rise(self.centre + start))
        if not height > 1e-12 * abs(self.value):  # it starts at the optimum
            height = abs(self.value) or 1.0
        reach = np.sqrt(max(start @ self._hessian @ start, 2 * height) / self._hessian.diagonal())
        corners = []
        for side in (-1, 1):
            sides = np.maximum(self._reach_within(height, side * reach), side * start)
            followed = np.minimum((side * away).max(axis=0), _FURTHEST * sides)
            corners.append(self.centre + side * _MARGIN * np.maximum(sides, followed))
        return corners[0], corners[1], _CEILING * height

    def _reach_within(self, height: float, reach: Floats) -> Floats:
        """How much of `reach` along each axis stays below `height`."""
        shares = np.geomspace(1, 1e-3, 60)
        rises = self.rise(self.centre + shares[:, None, None] * np.diag(reach))
        within: Floats = shares[np.argmax(rises <= 1.001 * height, axis=0)] * np.abs(reach)
        return within


def _best_position(walks: Sequence[Walk]) -> Floats:
    best = min(walks, key=lambda walk: np.nanmin(walk.fit.history))
    position: Floats = best.positions[np.nanargmin(best.fit.history)]
    return position


def _free_parameters(land: Landscape) -> list[int]:
    varies = [land.options.intercept, *(land.problem.survey.spread[:-1] > 0)]
    if not any(varies):
        raise InputError("There is no cost to draw: no intercept, and no column that varies.")
    return [index for index, free in enumerate(varies) if free]


def _telling(land: Landscape, free: list[int]) -> list[int]:
    """Both parameters of a line; otherwise the two slopes that move the score the most."""
    if len(free) <= 2:
        return free
    slopes = land.problem.objective.to_data_units(land.bottom.positions[-1])[1:]
    effects = np.abs(slopes) * land.problem.survey.spread[:-1]
    return sorted(sorted(set(free) - {0}, key=lambda index: -effects[index - 1])[:2])


def _named(land: Landscape, names: Sequence[str], free: list[int]) -> list[int]:
    every = ["intercept", *land.features]
    known = {every[index]: index for index in free}
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise InputError(f"parameters must be two of {listing(known)}.")
    for name in names:
        if name not in known:
            hint = suggestion(str(name), known) or f" There are {listing(known)}."
            raise InputError(f"There is no parameter {name!r} that varies.{hint}")
    return [known[name] for name in names]
