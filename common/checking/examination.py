"""The course of one check: `at` first, then the probes, then the Hessian."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking import habits
from trigrad.checking.curvature import compare_hessian
from trigrad.checking.diagnosis import Context, Fault, diagnose, diagnose_shape
from trigrad.checking.isolation import Snapshot
from trigrad.checking.judging import DIFFERENCES, Comparison, Judge, yardstick
from trigrad.checking.parameters import ShapeError
from trigrad.checking.probes import Domain, Point, probes
from trigrad.checking.problem import Hand, Problem
from trigrad.checking.references import References
from trigrad.checking.report import Report
from trigrad.checking.user_code import UserCodeError
from trigrad.errors import InputError
from trigrad.text import counted, listing

_NUMBERS_SHOWN = 12


class Examination:
    def __init__(self, problem: Problem, state: Snapshot, bounds: Any) -> None:
        self._problem, self._state = problem, state
        self._domain = Domain(problem, bounds)
        self._visits: list[tuple[Point, Hand]] = []
        self._exact: list[Floats] = []
        self._used: set[str] = set()
        self._notes: list[str] = []
        self._subject = "gradient"

    def report(self) -> Report:
        problem, start = self._problem, self._problem.start
        value = problem.value(start)
        if not problem.grad:
            raise InputError("Pass `grad`, or `returns` to say what the one function returns.")
        if not math.isfinite(value):
            return self._report(
                "inconclusive", f"the loss is {value} at `at`, so it has no gradient there"
            )
        is_random, variation = habits.why_loss_varies(problem, self._state)
        if variation and (is_random or not problem.is_one_function):
            return self._report("inconclusive", variation)
        try:
            fault = self._visit_start()
            if variation and not fault:
                return self._report("inconclusive", variation)
            return self._blame(fault, start) if fault else self._compare_everywhere()
        except ShapeError as error:
            self._state.restore()
            fault = diagnose_shape(error, problem.layout, self._reference_at(start), problem.at)
            return self._blame(fault, start)

    def _visit_start(self) -> Fault | None:
        self._problem.prepare()
        self._state.restore()  # the gradient's first call is to find things as the user left them
        hand, fault = habits.call_twice(self._problem, self._problem.start, watch_data=True)
        self._visits.append((Point(self._problem.start, True), hand))
        return fault

    def _visit_probes(self) -> tuple[Fault, Floats] | None:
        for point in self._probes:
            try:
                hand, fault = habits.call_twice(self._problem, point.x, len(self._visits) == 1)
            except (UserCodeError, ShapeError) as error:
                self._notes[:] = [f"A probe was skipped, though the loss is finite there. {error}"]
                continue
            if fault:
                return fault, point.x
            # Far out, a sound formula may overflow or lose all its digits.
            if np.isfinite(hand.gradient).all() or not self._problem.overflows(point.x):
                self._visits.append((point, hand))
        return None

    @cached_property
    def _probes(self) -> list[Point]:
        return probes(self._problem, self._domain)

    @cached_property
    def _references(self) -> References:
        generic = self._probes[0].x if self._probes else self._problem.start
        found = References(self._problem, self._domain, generic)
        self._used.update(reference.name for reference in found.trusted)
        return found

    @cached_property
    def _precision(self) -> tuple[float, float]:
        problem = self._problem
        problem.value(problem.start)
        dtypes = [block.dtype for block in problem.layout.blocks] + self._visits[0][1].dtypes
        return habits.precision(self._state.things, [*dtypes, problem.loss_dtype])

    def _gradient(self, x: Floats) -> Floats:
        if not self._problem.is_one_function:
            self._problem.value(x)
        return self._problem.gradient(x)

    def _reference_at(self, x: Floats) -> Floats | None:
        return next((source.gradient(x) for source in self._references.trusted), None)

    def _gradient_near_origin(self) -> Floats:
        """There no sigmoid is saturated, so it shows how large the terms of each entry are."""
        x = self._domain.settle(self._problem.start / 500)
        if not self._domain.is_ordinary(x):
            return np.zeros(x.size)
        exact = self._reference_at(x)
        return np.zeros(x.size) + (
            self._domain.inside(self._gradient, x) if exact is None else exact
        )

    def _comparisons(self) -> Iterator[Comparison]:
        sources, visits = self._references.trusted, self._visits
        self._exact = [sources[0].gradient(point.x) for point, _ in visits] if sources else []
        gradients = self._exact or [hand.gradient for _, hand in visits]
        ordinary = [g for g, (point, _) in zip(gradients, visits, strict=True) if point.ordinary]
        stick = yardstick(ordinary, self._gradient_near_origin(), *self._precision)
        judge = Judge(self._gradient, self._domain, stick)
        for place, ((x, _), hand) in enumerate(visits):
            found = None
            for source in sources:
                exact = self._exact[place] if source is sources[0] else source.gradient(x)
                if found is not None and np.all(np.abs(exact - found.reference) <= found.tolerance):
                    break
                # A later backend is heard when the first accuses, and can only acquit.
                second = judge.by_reference(source, x, hand.gradient, exact, place > 0)
                found = second if found is None or (second and not second.wrong.any()) else found
                if found is not None and not found.wrong.any():
                    break
            found = found or judge.by_differences(x, hand.gradient, place > 0)
            self._used.add(found.source)
            yield found

    def _compare_everywhere(self) -> Report:
        habit = self._visit_probes()
        if habit:
            return self._blame(*habit)
        report = self._conclude(self._comparisons())
        if report and self._problem.has_hessian:
            self._subject = "Hessian"
            second = self._conclude(self._hessian_comparisons())
            report.subject = "gradient"
            report.notes.insert(0, "So is the Hessian.")
            return report if second else second
        return report

    def _hessian_comparisons(self) -> Iterator[Comparison]:
        source = next(iter(self._references.trusted), None)
        for (x, ordinary), _ in self._visits:
            if ordinary:
                self._gradient(x)
                hand = self._problem.hessian(x)
                found = compare_hessian(
                    x, hand, self._gradient, source, self._domain, self._precision[1]
                )
                self._used.add(found.source)
                yield found

    def _conclude(self, comparisons: Iterator[Comparison]) -> Report:
        first, confirmed = None, None
        for found in comparisons:
            if found.wrong.any():
                fault = self._truncation(found) or diagnose(
                    found, self._context(found), self._elsewhere(found)
                )
                return self._report("wrong", fault.cause, fault.kind, found)
            first = first or found
            confirmed = found.confirmed if confirmed is None else confirmed | found.confirmed
        assert first and confirmed is not None
        if confirmed.all():
            where = f"`at` and {counted(len(self._visits) - 1, 'point')} around it"
            return self._report(
                "correct", f"it agrees with {listing(self._names())} at {where}", None, first
            )
        unsure = np.flatnonzero(~confirmed)
        names = listing(map(self._context(first).name, unsure[:3])) + (
            " and others" if unsure.size > 3 else ""
        )
        cause = (
            f"no entry is clearly wrong, but the loss is too noisy, flat or rough to confirm {names}. "
            "Try another point, or leave a large constant out of the loss"
        )
        return self._report("inconclusive", cause, None, first)

    def _elsewhere(self, found: Comparison) -> list[tuple[Floats, Floats]]:
        if self._subject != "gradient":
            return []
        exact = self._exact or [np.full(found.x.size, np.nan)] * len(self._visits)
        visits = zip(self._visits, exact, strict=True)
        return [(hand.gradient, true) for (point, hand), true in visits if point.x is not found.x]

    def _truncation(self, found: Comparison) -> Fault | None:
        if self._subject != "gradient" or not np.isfinite(found.hand).all():
            return None
        hand, true = found.hand[found.wrong], found.reference[found.wrong]
        is_integer = any(dtype.kind in "iu" for dtype in self._visits[0][1].dtypes)
        is_cut = np.all(hand % 1 == 0) and (
            is_integer or (hand.any() and np.all(hand == np.trunc(true)))
        )
        if not (is_cut and np.all(np.abs(hand - true) < 1)):
            try:
                as_floats = self._problem.hand(found.x, as_floats=True).gradient
            except InputError:
                return None
            is_cured = not (np.abs(as_floats - found.reference) > found.tolerance).any()
            if not is_cured and not (is_cut and is_integer and not np.all(true % 1 == 0)):
                return None
        return Fault(
            "truncated",
            "its values were cut to whole numbers: an integer array, such as np.zeros_like of "
            "integers, cannot hold a slope. Make it with dtype=float",
        )

    def _blame(self, fault: Fault, x: Floats) -> Report:
        """The report of a fault that needs no comparison; the reference is there to be looked at."""
        self._state.restore()
        unknown, nothing = np.full(x.size, np.nan), np.zeros(x.size, bool)
        hand = next((hand.gradient for point, hand in self._visits if point.x is x), unknown)
        reference = self._reference_at(x)
        if reference is None:
            self._references.obstacle = None
        found = Comparison(
            x, hand, unknown if reference is None else reference, unknown, nothing, nothing, ""
        )
        return self._report("wrong", fault.cause, fault.kind, found)

    def _names(self) -> list[str]:
        return sorted(self._used, key=lambda name: (name == DIFFERENCES, name))

    def _report(
        self, verdict: str, cause: str, kind: str | None = None, found: Comparison | None = None
    ) -> Report:
        layout, notes = self._problem.layout, list(self._notes)
        if found is None:
            unknown, nothing = np.full(layout.size, np.nan), np.zeros(layout.size, bool)
            found = Comparison(layout.start, unknown, unknown, unknown, nothing, nothing, "")
        elif self._references.obstacle and not self._references.by_autodiff:
            notes.append(f"Autodiff was not used: {self._references.obstacle}")
        at_probe = not np.array_equal(found.x, layout.start)
        if at_probe and (np.sign(found.x) * np.sign(layout.start) < 0).any():
            notes.append("If the parameters never take those signs, say so with `bounds`.")
        return Report(
            verdict=verdict,
            kind=kind,
            cause=cause,
            subject=self._subject,
            references=tuple(self._names()),
            point=layout.unflatten(found.x),
            at_probe=at_probe,
            points_checked=len(self._visits),
            hand=found.hand,
            reference=found.reference,
            wrong=found.wrong,
            name=self._context(found).name,
            point_text=self._spell(found),
            notes=notes,
        )

    def _spell(self, found: Comparison) -> str:
        x, name = found.x, self._problem.layout.name
        shown = np.arange(x.size)
        if x.size > _NUMBERS_SHOWN:
            shown = np.flatnonzero(found.wrong)[:3] if found.wrong.shape == x.shape else shown[:3]
        words = ", ".join(f"{name(int(entry))} = {x[entry]:.6g}" for entry in shown)
        return (
            words
            if shown.size == x.size
            else f"a nearby point (report.point){words and ' with '}{words}"
        )

    def _context(self, found: Comparison) -> Context:
        problem, layout = self._problem, self._problem.layout
        tables = [
            thing
            for thing in self._state.things
            if isinstance(thing, np.ndarray | list) or hasattr(type(thing), "iloc")
        ]
        shapes = [(len(thing),) if isinstance(thing, list) else thing.shape for thing in tables]
        lengths = {math.prod(shape): "values" for shape in shapes} | {layout.size: "parameters"}
        lengths |= {shape[1]: "columns" for shape in shapes if len(shape) > 1}
        lengths |= {shape[0]: "rows" for shape in shapes if shape}
        named = problem.loss.named_args()
        constants = {name: value for name, value in named.items() if isinstance(value, int | float)}
        if found.hand.size == layout.size:
            blocks = [(block.name, block.entries, block.shape) for block in layout.blocks]
            return Context(layout.name, blocks, lengths, constants, isinstance(problem.at, dict))

        def name(entry: int) -> str:
            return f"({', '.join(map(layout.name, divmod(entry, layout.size)))})"

        square = ("the Hessian", slice(0, found.hand.size), (layout.size, layout.size))
        return Context(name, [square], lengths, constants, False)
