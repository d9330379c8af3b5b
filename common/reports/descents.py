"""Running descent so that it can be watched: at a rate, and for a time, that show something."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trigrad.backends import backends_with, load_backend
from trigrad.errors import InputError
from trigrad.fitting.choice import pick_backend
from trigrad.fitting.fitter import describe
from trigrad.fitting.iteration import Run
from trigrad.fitting.problem import Problem, prepare
from trigrad.fitting.result import Fit
from trigrad.interface import Floats
from trigrad.options import Options, resolve
from trigrad.reports.samples import Sample, sample_rows
from trigrad.text import counted

_MOST_ROWS = 5_000
_MOST_STEPS = 100
# The eye sees no more once this share of the loss above the lowest is left.
_ARRIVED = 1e-7


class Walk(NamedTuple):
    """One descent, as `trigrad.fit` reports it and in the coordinates that the solver saw."""

    fit: Fit
    positions: Floats

    @property
    def diverged(self) -> bool:
        return self.fit.stop == "diverged"

    def __str__(self) -> str:
        fit, steps = self.fit, counted(self.fit.steps, "step")
        how = f"rate {fit.learning_rate:g}" if fit.learning_rate else fit.solver
        return f"{how}, diverged after {steps}" if self.diverged else f"{how}, {steps}"


@dataclass
class Landscape:
    """A loss over some rows, raw or scaled, for descents to run on."""

    problem: Problem
    sample: Sample
    encoding: Any

    @classmethod
    def of(cls, X: Any, y: Any, given: dict[str, Any]) -> Landscape:
        if isinstance(X, Fit):
            raise InputError("This picture runs its own descent: pass X, y and the fit's options.")
        options = resolve(given, default_solver="gd")
        if options.solver == "exact":
            raise InputError("The exact solver takes no steps to draw. Leave the solver out.")
        rows, sample = sample_rows(X, y, _MOST_ROWS, options.sample_weight)
        problem = prepare(rows, pick_backend(options, rows), options)
        return cls(problem, sample, getattr(X, "encoding", None) if y is None else None)

    @property
    def options(self) -> Options:
        return self.problem.options

    @property
    def features(self) -> tuple[str, ...]:
        return self.problem.rows.feature_names(len(self.problem.start) - 1)

    def raw(self) -> Landscape:
        """The same rows and options, with the columns as they came."""
        rows, backend = self.problem.rows, self.problem.objective.backend
        return replace(self, problem=prepare(rows, backend, self.options.changed(scale=False)))

    @cached_property
    def bottom(self) -> Run:
        """Newton's run to the optimum. Its stop is "separated" if there is none."""
        newton = self.options.changed(solver="newton", tol=1e-7, max_steps=None, target_loss=None)
        return replace(self.problem, options=newton).run()

    @property
    def has_bottom(self) -> bool:
        return self.bottom.stop != "separated"

    @cached_property
    def curvatures(self) -> tuple[float, float]:
        """The flattest and the steepest, at the optimum if there is one."""
        where = self.bottom.positions[-1] if self.has_bottom else self.problem.start
        return self.problem.objective.curvature(where).extremes

    @property
    def stable_limit(self) -> float:
        """The largest rate at which descent settles."""
        return 2 * (1 + self.options.momentum) / self.curvatures[1]

    def walk(self, **changes: Any) -> Walk:
        """Descend, however it ends. A rate and a stop that nobody gave are chosen for the eye."""
        options = self.options.changed(**changes)
        if options.tol is None and options.target_loss is None:
            options.tol = 0
            if options.max_steps is None:
                first, lowest = self.bottom.values[[0, -1]]
                options.max_steps = _MOST_STEPS
                options.target_loss = float(lowest + _ARRIVED * (first - lowest))
        if options.solver != "gd" or options.learning_rate:
            return self._run(options)

        options.learning_rate = round_rate(self._telling_rate())
        walk = self._run(options)
        # A loss that is steeper on the way than at the bottom needs less.
        while _went_uphill(walk) and options.learning_rate > 1e-12 * self.stable_limit:
            options.learning_rate = round_rate(options.learning_rate / 3)
            walk = self._run(options)
        return walk

    def _telling_rate(self) -> float:
        """Short steps into a round bowl; into a narrow one, steps long enough to zigzag."""
        start, (flattest, steepest) = self.problem.start, self.curvatures
        distance = math.hypot(*self.bottom.positions[-1] - start)
        slope = math.hypot(*self.problem.objective.evaluate(start)[1])
        is_round = steepest < 10 * flattest and distance and slope
        return min(0.3 * distance / slope if is_round else math.inf, 1.6 / steepest)

    def _run(self, options: Options) -> Walk:
        problem = replace(self.problem, options=options)
        run = problem.run()
        fit = describe(problem, run)
        fit.encoding = self.encoding
        return Walk(fit, run.positions)


def on_each_backend(X: Any, y: Any, given: dict[str, Any]) -> dict[str, Fit]:
    """One descent on the rows themselves, by the backend named or by all that have the device."""
    land = Landscape.of(X, y, {"compress": False} | given)
    first, rows, options = land.walk().fit, land.problem.rows, land.options
    fits = {first.backend: first}
    same = options.changed(
        learning_rate=first.learning_rate, max_steps=first.steps, tol=0, target_loss=None
    )
    for name in () if "backend" in given else backends_with(first.device):
        if name not in fits:
            problem = prepare(rows, load_backend(name, first.device, first.dtype), same)
            fits[name] = describe(problem, problem.run())
    return fits


def _went_uphill(walk: Walk) -> bool:
    history = walk.fit.history
    return not np.all(history <= history[0] + 1e-6 * abs(history[0]))


def round_rate(rate: float) -> float:
    """Two digits, so that the rate in a title is the very rate that was used."""
    return float(f"{rate:.2g}")
