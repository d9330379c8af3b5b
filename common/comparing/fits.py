"""The same fit on every backend: do their gradients and their parameters agree?"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trigrad.backends import load_backend
from trigrad.comparing.agreement import Agreement, Gap, parameter_rows, verdict
from trigrad.fitting.fitter import announce, fit_rows
from trigrad.fitting.objective import RowsObjective
from trigrad.fitting.outlook import default_tol
from trigrad.fitting.problem import Problem, prepare
from trigrad.fitting.result import Fit
from trigrad.interface import Floats
from trigrad.options import Options
from trigrad.reading.rows import Rows
from trigrad.text import Printable, counted, duration, plain, progress, table
from trigrad.timing.isolation import Conditions
from trigrad.timing.jobs import FitJob, Timing
from trigrad.timing.race import Contestant, Race, run_races

_RANDOM_POINTS = 3


@dataclass(repr=False)
class Comparison(Printable):
    fits: dict[str, Fit]
    gradients: Agreement | None
    parameters: Agreement | None
    _job: FitJob = field(repr=False)

    @property
    def agree(self) -> bool | None:
        """None with fewer than two backends."""
        return not self.differing if self.gradients else None

    @property
    def differing(self) -> tuple[str, ...]:
        """The backends that stand out."""
        return next(
            (a.differing for a in (self.gradients, self.parameters) if a and a.differing), ()
        )

    @property
    def succeeded(self) -> bool:
        return all(fit.succeeded for fit in self.fits.values())

    @cached_property
    def timings(self) -> dict[str, Timing]:
        """Each backend's whole fit, timed in a process of its own when first asked for."""
        contestants = {name: Contestant(name, f.device, f.dtype) for name, f in self.fits.items()}
        race = Race("fit", "", (), dict.fromkeys(contestants, self._job), tolerance=math.inf)
        run_races([race], contestants, Conditions(timeout=3600))
        return race.timings

    def __str__(self) -> str:
        fits, timings = list(self.fits.values()), self.timings.values()
        first = fits[0]
        rows = [
            *parameter_rows(["intercept", *first.features], fits),
            ["first call", *("-" if t.failure else duration(t.first or 0) for t in timings)],
            ["warm", *("-" if t.failure else duration(t.warm) for t in timings)],
        ]
        header = [f.backend if f.device == "cpu" else f"{f.backend} on {f.device}" for f in fits]
        lines = [
            f"{plain(first.target)} on {counted(first.rows_used, 'row')}: "
            f"{first.loss} loss, {first.solver} solver, {first.dtype}",
            "",
            table(["", *header], rows),
            "",
            *(f"{name} has no time: {t.failure}" for name, t in self.timings.items() if t.failure),
            *verdict(list(self.fits), {"gradients": self.gradients, "parameters": self.parameters}),
        ]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "agree": self.agree,
            "differing": self.differing,
            "gradients": self.gradients and self.gradients.to_dict(),
            "parameters": self.parameters and self.parameters.to_dict(),
            "backends": {
                name: fit.to_dict() | {"timing": self.timings[name].to_dict()}
                for name, fit in self.fits.items()
            },
        }


def compare_fits(rows: Rows, options: Options, contestants: dict[str, Contestant]) -> Comparison:
    backends = {name: load_backend(*contestant) for name, contestant in contestants.items()}
    fits = {}
    with progress("Fitting", len(backends)) as advance:
        for name, backend in backends.items():
            fits[name] = fit_rows(rows, backend, options)
            advance(1)
    # One backend that goes astray is a disagreement. If all do, the fault is in the options.
    best = min(fits.values(), key=lambda fit: (fit.stop == "diverged", not fit.succeeded))
    announce(best)

    # Gradients are compared on the rows, in one set of standardised coordinates.
    common = options.changed(solver="gd", compress=False, scale=True)
    yardstick = prepare(rows, load_backend("numpy"), common)
    weight = 1 / yardstick.objective.frame.share
    points, gradients = _points(yardstick, best), {}
    for name, backend in backends.items():
        objective = RowsObjective(rows, backend, common, yardstick.survey, weight)
        gradients[name] = [objective.evaluate(point)[1] for point in points.values()]
    eps, names = objective.eps, list(backends)

    def gradient_gap(first: str, second: str) -> Gap:
        pairs = zip(points.items(), gradients[first], gradients[second], strict=True)
        gaps = [_gradient_gap(objective, yardstick, *point, a, b) for point, a, b in pairs]
        return max(gaps, key=lambda gap: gap.excess)

    def parameter_gap(first: str, second: str) -> Gap:
        return _parameter_gap(yardstick, eps, fits[first], fits[second])

    agreements = Agreement.among(names, gradient_gap), Agreement.among(names, parameter_gap)
    return Comparison(fits, *agreements, FitJob(rows, options))


def _position(yardstick: Problem, fit: Fit) -> Floats:
    params, origin = fit.path[-1].copy(), yardstick.rows.origin
    params[0] += 0 if origin is None else origin @ params[1:]
    return yardstick.objective.from_data_units(params)


def _points(yardstick: Problem, best: Fit) -> dict[str, Floats]:
    optimum = _position(yardstick, best)
    reach = 0.5 if yardstick.objective.loss.link else yardstick.survey.spread[-1] or 1
    random = np.random.default_rng(0)
    points = {"the start": yardstick.start, "the optimum": optimum}
    for number in range(1, _RANDOM_POINTS + 1):
        offset = random.standard_normal(len(optimum)) * reach / math.sqrt(len(optimum))
        points[f"random point {number}"] = optimum + offset
    return points


@np.errstate(all="ignore")
def _gradient_gap(
    objective: RowsObjective, yardstick: Problem, where: str, point: Floats, a: Floats, b: Floats
) -> Gap:
    """The difference, relative to the size of the terms that are added up to make a gradient."""
    if not (np.isfinite(a).all() or np.isfinite(b).all()):
        return Gap(0, objective.eps)  # both overflow
    frame, survey = objective.frame, yardstick.survey
    offsets = 1 + np.abs(frame.offset * frame.stretch)
    scores, steepness = np.abs(point) @ offsets, min(np.abs(a).max(), np.abs(b).max())
    targets = abs(survey.centre[-1]) + survey.spread[-1]
    # A score's rounding reaches the slope through the second derivative.
    second = 2 + (steepness + targets if objective.loss.link else 0)
    terms = (second * scores + targets + steepness) * offsets + 1e-300
    tolerance = objective.eps * (32 + 2 * math.sqrt(survey.rows))
    return Gap(float((np.abs(a - b) / terms).max()), tolerance, f", at {where}")


@np.errstate(all="ignore")
def _parameter_gap(yardstick: Problem, eps: float, a: Fit, b: Fit) -> Gap:
    """The difference of the standardised parameters, relative to their size."""
    survey = yardstick.survey
    first, second = _position(yardstick, a), _position(yardstick, b)
    # An intercept in the data's units is rounded at the size of the offsets that it cancels.
    size = (
        np.linalg.norm(first)
        + math.sqrt(eps) * (survey.spread[-1] + np.abs(a.path[-1, 0]))
        + 1e-300
    )
    reached = max(yardstick.options.tol or 0, default_tol(eps, survey.inflation))
    tolerance = 4 * reached + 16 * eps * survey.inflation + 4 * eps * abs(a.intercept) / size
    if a.stop == b.stop == "separated":
        return Gap(0, tolerance)  # both are on their way to infinity
    return Gap(float(np.linalg.norm(first - second) / size), float(min(tolerance, 0.1)))
