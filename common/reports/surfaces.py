"""The cost on a line or a plane through the optimum: how far to show it, and its heights."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import product

import numpy as np

from trigrad.errors import InputError
from trigrad.interface import Floats
from trigrad.reports.descents import Landscape, Walk
from trigrad.reports.figures import column_name
from trigrad.text import listing, suggestion

_MARGIN = 1.15
_FURTHEST = 1.6  # a diverging path is followed this many times as far out as the start's contour
# Times the start's height: a cost that passes the first, as poisson's does, is cut at the second.
_TOWERING, _CEILING = 16.0, 4.0
_CELLS_AT_ONCE = 50_000


class Surface:
    """The cost along one or two directions from the optimum, in the solver's coordinates.

    `basis` holds the directions as orthonormal rows, and a point has a number for each.
    """

    def __init__(
        self, land: Landscape, walks: Sequence[Walk], basis: Floats, labels: list[str]
    ) -> None:
        self.land, self.labels, self._basis = land, labels, basis
        self._is_quadratic = bool(land.options.loss_function.constant_curvature)
        objective, anchor = land.problem.objective, _anchor(land, walks)
        self.value, gradient = objective.evaluate(anchor)
        self.centre, self._gradient = basis @ anchor, basis @ gradient
        self._hessian = basis @ objective.curvature(anchor).matrix @ basis.T
        self._penalty = basis * objective.frame.penalty @ basis.T

        # Each sampled row's score at the centre, and how it moves along the directions.
        X, self._y, weight = land.sample.arrays()
        design = np.column_stack([np.ones(len(X)), X])
        self._scores = design @ objective.to_data_units(anchor)
        self._moves = objective.to_data_units(basis) @ design.T
        self._shares = weight / (weight.sum() or 1)
        self.low, self.high, self.ceiling = self._window(walks)

    @classmethod
    def over_parameters(cls, land: Landscape, walk: Walk, names: Sequence[str] | None) -> Surface:
        """Over the two that are named, or else over the two that tell the most."""
        shown = _telling(land) if names is None else _named(land, names)
        basis = np.equal.outer(shown, np.arange(len(land.problem.start))).astype(float)
        return cls(land, [walk], basis, [_label(land, index) for index in shown])

    @classmethod
    def across_valley(cls, land: Landscape, walks: Sequence[Walk]) -> Surface:
        """Along the steepest direction, which is the one that sets the limit on the rate."""
        anchor = _anchor(land, walks)
        bends, directions = np.linalg.eigh(land.problem.objective.curvature(anchor).matrix)
        # Among several as steep, as in a round bowl, take the one that the descent comes by.
        steepest = directions[:, bends >= 0.9 * bends[-1]]
        way = steepest @ ((anchor - land.problem.start) @ steepest)
        way = way / np.linalg.norm(way) if way.any() else steepest[:, -1]
        return cls(land, walks, way[None], ["along the steepest direction"])

    @property
    def is_curve(self) -> bool:
        return len(self.centre) == 1

    @property
    def caveats(self) -> list[str]:
        land, sample = self.land, self.land.sample
        sampled = sample.is_partial and not self._is_quadratic
        notes = {
            "other parameters held at the optimum": land.has_bottom and len(_free(land)) > 2,
            "no optimum: the targets are separated": not land.has_bottom,
            f"cost estimated from {sample}": sampled,
        }
        return [note for note, applies in notes.items() if applies]

    def path(self, walk: Walk) -> Floats:
        """The walk's shadow, short of where it overflows."""
        shadow: Floats = (
            walk.positions[(np.abs(walk.positions) < 1e150).all(axis=1)] @ self._basis.T
        )
        return shadow

    @np.errstate(all="ignore")
    def rise(self, points: Floats) -> Floats:
        """How far the cost at each point lies above that at the centre."""
        away = (points - self.centre).reshape(-1, len(self.centre))
        if self._is_quadratic:
            bend = _quadratic(self._hessian, away)
        else:
            # The sample gives only the bend, so the optimum stays where all the rows put it.
            bend = self._sampled_bend(away) + _quadratic(self._penalty, away)
        rise: Floats = np.nan_to_num(away @ self._gradient + bend, nan=np.inf)
        return rise.reshape(points.shape[:-1])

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
        if self.is_curve:
            return across[:, None]
        floor = self.centre[1] - (across - self.centre[0]) * np.divide(*self._hessian[1])
        up = outward(np.clip(floor, self.low[1], self.high[1]), 1)
        return np.stack(np.broadcast_arrays(across, up), axis=-1)

    def _sampled_bend(self, away: Floats) -> Floats:
        """The sample's mean loss, less its tangent plane at the centre."""

        def losses(moves: Floats | float) -> Floats:
            each: Floats = self.land.options.loss_function.formula(
                np, self._scores + moves, self._y
            )
            return each

        nudge = 1e-6 * (1 + np.abs(self._scores))
        slopes = (losses(nudge) - losses(-nudge)) / (2 * nudge)
        tangent = losses(0) @ self._shares + away @ (self._moves @ (slopes * self._shares))
        pieces = np.array_split(away, 1 + len(away) * len(self._y) // _CELLS_AT_ONCE)
        means = np.concatenate([losses(piece @ self._moves) @ self._shares for piece in pieces])
        bend: Floats = means - tangent
        return bend

    def _window(self, walks: Sequence[Walk]) -> tuple[Floats, Floats, float]:
        """Two corners that hold the start's contour and the paths, and the highest rise to show."""
        away = np.concatenate([self.path(walk) for walk in walks]) - self.centre
        start = away[0]
        settling = [self.path(walk) - self.centre for walk in walks if not walk.diverged]
        whole = np.vstack([start, *settling])
        height = float(self.rise(self.centre + start))
        if not height > 1e-12 * abs(self.value):  # it starts at the optimum
            height = abs(self.value) or 1.0
        reach = np.sqrt(max(start @ self._hessian @ start, 2 * height) / self._hessian.diagonal())
        corners = []
        for side in (-1, 1):
            sides = np.maximum(self._reach_within(height, side * reach), (side * whole).max(axis=0))
            followed = np.minimum((side * away).max(axis=0), _FURTHEST * sides)
            corners.append(self.centre + side * _MARGIN * np.maximum(sides, followed))
        return corners[0], corners[1], self._ceiling(corners, height, self.centre + whole)

    def _ceiling(self, corners: list[Floats], height: float, passed: Floats) -> float:
        """The highest rise to show: all there is, unless its walls would dwarf the path."""
        highest = float(self.rise(np.array(list(product(*np.transpose(corners))))).max())
        if highest <= _TOWERING * height or self._is_quadratic:
            return highest
        reached = float(self.rise(passed[:: 1 + len(passed) // 200]).max())
        return max(_CEILING * height, _MARGIN * reached)

    def _reach_within(self, height: float, reach: Floats) -> Floats:
        """How much of `reach` along each axis stays below `height`."""
        shares = np.geomspace(1, 1e-6, 120)
        rises = self.rise(self.centre + shares[:, None, None] * np.diag(reach))
        within: Floats = shares[np.argmax(rises <= 1.001 * height, axis=0)] * np.abs(reach)
        return within


def _quadratic(matrix: Floats, vectors: Floats) -> Floats:
    halves: Floats = (vectors @ matrix * vectors).sum(axis=1) / 2
    return halves


def _anchor(land: Landscape, walks: Sequence[Walk]) -> Floats:
    """The optimum or, without one, the lowest point that the slowest walk reached."""
    values, positions = land.bottom.values, land.bottom.positions
    if not land.has_bottom:
        values, positions = walks[0].fit.history, walks[0].positions
    lowest: Floats = positions[-1 if land.has_bottom else np.nanargmin(values)]
    return lowest


def _free(land: Landscape) -> list[int]:
    varies = [land.options.intercept, *(land.problem.survey.spread[:-1] > 0)]
    if not any(varies):
        raise InputError("There is no cost to draw: no intercept, and no column that varies.")
    return [index for index, free in enumerate(varies) if free]


def _telling(land: Landscape) -> list[int]:
    """Both parameters of a line; otherwise the two slopes that move the score the most."""
    if len(free := _free(land)) <= 2:
        return free
    slopes = land.problem.objective.to_data_units(land.bottom.positions[-1])[1:]
    effects = np.abs(slopes) * land.problem.survey.spread[:-1]
    return sorted(sorted(set(free) - {0}, key=lambda index: -effects[index - 1])[:2])


def _named(land: Landscape, names: Sequence[str]) -> list[int]:
    every = ["intercept", *land.features]
    known = {every[index]: index for index in _free(land)}
    if isinstance(names, str) or len(names) != 2 or names[0] == names[1]:
        raise InputError(f"parameters must be two of {listing(known)}.")
    for name in names:
        if name not in known:
            hint = suggestion(str(name), known) or f" There are {listing(known)}."
            raise InputError(f"There is no parameter {name!r} that varies.{hint}")
    return [known[name] for name in names]


def _label(land: Landscape, index: int) -> str:
    if index == 0:
        return "intercept at the mean" if land.options.scale else "intercept"
    return f"slope of {'scaled ' * land.options.scale}{column_name(land.features[index - 1])}"
