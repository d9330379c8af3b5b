"""The course of one check: `at` first, then the probes, then the Hessian."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking import habits
from trigrad.checking.curvature import compare_hessian
from trigrad.checking.diagnosis import Fault, context_of, diagnose
from trigrad.checking.differences import EPS
from trigrad.checking.format_faults import diagnose_shape, diagnose_truncation
from trigrad.checking.isolation import Snapshot
from trigrad.checking.judging import DIFFERENCES, Comparison, Judge, Precision
from trigrad.checking.parameters import ShapeError
from trigrad.checking.probes import Domain, Point, probes, symmetric_blocks
from trigrad.checking.problem import Hand, Problem
from trigrad.checking.references import References
from trigrad.checking.report import Report, spell_point
from trigrad.checking.user_code import UserCodeError
from trigrad.errors import InputError
from trigrad.text import counted, listing

# How Python's own numbers say what NumPy says with NaN.
_UNDEFINED = re.compile("math domain error|expected a (positive|nonnegative) input|complex")


class Examination:
    def __init__(self, problem: Problem, state: Snapshot, bounds: Any) -> None:
        self._problem, self._state = problem, state
        self._domain = Domain(problem, bounds)
        self._visits: list[tuple[Point, Hand]] = []
        self._used: set[str] = set()
        self._notes: list[str] = []
        self._subject = "gradient"

    def report(self) -> Report:
        problem, start = self._problem, self._problem.start
        value = problem.value(start)
        if not problem.grad:
            raise InputError("Pass `grad`, or `returns` to say what the one function returns.")
        if not math.isfinite(value):
            return self._report("inconclusive", f"the loss is {value} at `at`; try another point")
        is_random, variation = habits.why_loss_varies(problem, self._state)
        if variation and (is_random or not problem.is_one_function):
            return self._report("inconclusive", variation)
        try:
            if fault := self._visit_start():
                return self._blame(fault, start)
            if variation:
                return self._report("inconclusive", variation)
            habit = self._visit_probes()
            return self._blame(*habit) if habit else self._compare()
        except ShapeError as error:
            self._state.restore()
            fault = diagnose_shape(error, problem, self._reference_at(start))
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
                if _UNDEFINED.search(str(error)):
                    return Fault(
                        "nonfinite", f"it fails where the loss is finite. {error}"
                    ), point.x
                self._notes[:] = [f"A probe was skipped, though the loss is finite there. {error}"]
                continue
            # Far out, a sound formula may overflow.
            if np.isfinite(hand.gradient).all() or not self._problem.overflows(point.x):
                self._visits.append((point, hand))
            if fault:
                return fault, point.x
        return None

    @cached_property
    def _probes(self) -> list[Point]:
        return probes(self._problem, self._domain)

    @cached_property
    def _references(self) -> References:
        generic = self._probes[0].x if self._probes else self._problem.start
        found = References(self._problem, self._domain, generic)
        self._used.update(reference.name for reference in found.trusted)
        if found.obstacle:
            self._notes.append(f"Autodiff was not used: {found.obstacle}")
        return found

    @cached_property
    def _exact(self) -> list[Floats]:
        """The first reference at each visited point."""
        return [self._reference_at(point.x) for point, _ in self._visits]

    @cached_property
    def _precision(self) -> Precision:
        problem = self._problem
        problem.value(problem.start)
        dtypes = [block.dtype for block in problem.layout.blocks] + self._visits[0][1].dtypes
        return habits.precision(self._state.things, [*dtypes, problem.loss_dtype])

    @cached_property
    def _judge(self) -> Judge:
        around = [
            np.where(np.isfinite(exact), exact, hand.gradient)
            for exact, (point, hand) in zip(self._exact, self._visits, strict=True)
            if point.ordinary
        ]
        small, near_origin = self._domain.settle(self._problem.start / 500), 0 * around[0]
        leeway = 1000 if self._precision.eps == EPS else 1  # a pole at 0 must not blunt the check
        if self._domain.change(small) <= leeway * self._domain.ordinary_change:
            near_origin = self._reference_at(small)
            if np.isnan(near_origin).all():
                near_origin[:] = self._domain.inside(self._gradient, small)
        return Judge(self._gradient, self._domain, self._precision, around, near_origin)

    def _gradient(self, x: Floats) -> Floats:
        if not self._problem.is_one_function:
            self._problem.value(x)
        return self._problem.gradient(x)

    def _reference_at(self, x: Floats) -> Floats:
        sources = self._references.trusted
        return sources[0].gradient(x) if sources else np.full(x.size, np.nan)

    def _compare(self) -> Report:
        report = self._conclude(map(self._compare_at, range(len(self._visits))))
        if not report or not self._problem.has_hessian:
            return report
        self._subject = "Hessian"
        second = self._conclude(self._hessian_comparisons())
        report.notes.insert(0, "So is the Hessian.")
        return report if second else second

    def _compare_at(self, place: int) -> Comparison:
        """A second backend is heard when the first accuses, and it can only acquit."""
        (x, _), hand = self._visits[place]
        found = None
        for rank, source in enumerate(self._references.trusted):
            exact = source.gradient(x) if rank else self._exact[place]
            if found and np.all(np.abs(exact - found.reference) <= found.tolerance):
                break
            opinion = self._judge.by_reference(source, x, hand.gradient, exact, place > 0)
            found = found or opinion
            if opinion and opinion.wrong.any() and self._is_symmetric(hand.gradient):
                lopsided = self._with_skew_of(exact, hand.gradient)
                opinion = self._judge.by_reference(source, x, lopsided, exact, place > 0)
            if opinion and not opinion.wrong.any():
                return opinion
        return found or self._judge.by_differences(x, hand.gradient, place > 0)

    def _is_symmetric(self, gradient: Floats) -> bool:
        squares = [
            gradient[at].reshape(side, side) for at, side in symmetric_blocks(self._problem.layout)
        ]
        return bool(squares) and all(np.allclose(square, square.T, atol=0) for square in squares)

    def _with_skew_of(self, exact: Floats, gradient: Floats) -> Floats:
        """Cholesky reads one triangle of a symmetric matrix, so only G + Gᵀ has a meaning.

        This shares each such sum between the two triangles as the reference does.
        """
        gradient = gradient.copy()
        for entries, side in symmetric_blocks(self._problem.layout):
            square = exact[entries].reshape(side, side)
            even = ((square + square.T) / 2).ravel()
            gradient[entries] *= np.divide(
                square.ravel(), even, out=np.ones(even.size), where=even != 0
            )
        return gradient

    def _hessian_comparisons(self) -> Iterator[Comparison]:
        source, relative = next(iter(self._references.trusted), None), self._precision.relative
        for x in (point.x for point, _ in self._visits if point.ordinary):
            self._gradient(x)
            hand = self._problem.hessian(x)
            yield compare_hessian(x, hand, self._gradient, source, self._domain, relative)
            relative = self._precision.at_probes

    def _conclude(self, comparisons: Iterator[Comparison]) -> Report:
        first = None
        for found in comparisons:
            self._used.add(found.source)
            if found.wrong.any():
                kind, cause = self._diagnose(found)
                return self._report("wrong", cause, kind, found)
            first = first or found
            first.confirmed |= found.confirmed
        assert first
        if first.confirmed.all():
            where = f"`at` and {counted(len(self._visits) - 1, 'point')} around it"
            cause = f"it agrees with {listing(self._names())} at {where}"
            return self._report("correct", cause, None, first)
        unsure = np.flatnonzero(~first.confirmed)
        names = map(context_of(self._problem, [], first).name, unsure[:3])
        advice = "Try another point, or leave a large constant out of the loss"
        if self._precision.doubt:
            advice = "Pass rtol=1e-9 and atol=1e-12 to solve_ivp, whose own error is too large"
        cause = (
            "no entry is clearly wrong, but the loss is too noisy, flat or rough to confirm "
            f"{listing([*names, *['others'] * (unsure.size > 3)])}. {advice}"
        )
        return self._report("inconclusive", cause, None, first)

    def _diagnose(self, found: Comparison) -> Fault:
        context = context_of(self._problem, self._state.things, found)
        if self._subject != "gradient":
            return diagnose(found, context, [])
        elsewhere = [
            (hand.gradient, exact)
            for (point, hand), exact in zip(self._visits, self._exact, strict=True)
            if point.x is not found.x
        ]
        dtypes = next(hand.dtypes for point, hand in self._visits if point.x is found.x)
        truncation = diagnose_truncation(found, self._problem, dtypes)
        return truncation or diagnose(found, context, elsewhere)

    def _blame(self, fault: Fault, x: Floats) -> Report:
        """The report of a fault that needs no comparison. The reference is there to look at."""
        self._state.restore()
        hand = next((hand.gradient for point, hand in self._visits if point.x is x), None)
        found = Comparison.blank(x, hand)
        found.reference = self._reference_at(x)
        self._notes.clear()
        return self._report("wrong", fault.cause, fault.kind, found)

    def _names(self) -> list[str]:
        return sorted(self._used, key=lambda name: (name == DIFFERENCES, name))

    def _report(
        self, verdict: str, cause: str, kind: str | None = None, found: Comparison | None = None
    ) -> Report:
        layout, notes = self._problem.layout, list(self._notes)
        found = found or Comparison.blank(layout.start)
        if (np.sign(found.x) * np.sign(layout.start) < 0).any():
            notes.append("If the parameters never take those signs, say so with `bounds`.")
        is_probe = not np.array_equal(found.x, layout.start)
        return Report(
            verdict=verdict,
            kind=kind,
            cause=cause,
            subject=self._subject,
            references=tuple(self._names()),
            point=layout.unflatten(found.x),
            probe=spell_point(found.x, found.wrong, layout.name) if is_probe else None,
            points_checked=len(self._visits),
            hand=found.hand,
            reference=found.reference,
            wrong=found.wrong,
            name=context_of(self._problem, [], found).name,
            notes=notes,
        )
