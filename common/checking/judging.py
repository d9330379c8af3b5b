"""Which entries of a hand gradient are wrong at one point, each judged on its own scale."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Floats
from trigrad.checking.differences import EPS, Differences, sizes
from trigrad.checking.probes import Domain
from trigrad.checking.references import Reference

Mask = NDArray[np.bool_]
DIFFERENCES = "differences"
_NOISE_MARGIN = 16
_SHARP = 1e-2  # a comparison that would miss an error of this share has shown nothing
_GUARD_EFFECT = 1e-5
_PROBE_LENIENCY = 8  # the user never asked about a probe, so a fault there has to be plain
_SECONDS_FOR_DIFFERENCES = 1.0
_FEWEST_CALLS = 1500
_SAMPLED_ENTRIES = 24
_GROUPS = 8


@dataclass
class Comparison:
    """`reference` is NaN for an entry that was only compared as part of a group."""

    x: Floats
    hand: Floats
    reference: Floats
    tolerance: Floats
    wrong: Mask
    confirmed: Mask
    source: str


class Yardstick(NamedTuple):
    """What counts as agreement, before the noise at a point is measured."""

    eps: float  # of the least precise type that the user computes in
    relative: float
    typical: Floats  # each entry's size around here, so that one near zero is not held to more
    largest: Floats

    def scale(self, reference: Floats) -> Floats:
        return np.fmax(np.abs(reference), self.typical)

    def tolerance(self, reference: Floats) -> Floats:
        # The second term is for 1 - p where p rounds to 1: tiny here, but made of larger terms.
        return self.relative * self.scale(reference) + 16 * self.eps * self.largest + 1e-290


def yardstick(around: list[Floats], unsaturated: Floats, eps: float, relative: float) -> Yardstick:
    """From the gradients at several points."""
    ordered = np.sort(np.nan_to_num(np.abs(around), posinf=0), axis=0)
    largest = np.maximum(ordered[-1], np.nan_to_num(np.abs(unsaturated), posinf=0))
    return Yardstick(eps, relative, ordered[len(ordered) // 2], largest)


class Judge:
    def __init__(self, hand: Callable[[Floats], Floats], domain: Domain, stick: Yardstick) -> None:
        self._hand, self._domain, self._stick = hand, domain, stick

    def by_reference(
        self, source: Reference, x: Floats, hand: Floats, exact: Floats, is_probe: bool
    ) -> Comparison | None:
        """None if the reference does not hold at this point."""
        if not np.isfinite(exact).all():
            return None
        scale, tolerance = self._stick.scale(exact), self._stick.tolerance(exact)
        tolerance *= _PROBE_LENIENCY if is_probe else 1
        miss = np.abs(hand - exact)
        if (miss > tolerance).any():
            tolerance += _NOISE_MARGIN * source.rounding(x, self._stick.eps)
        if (miss > tolerance).any():
            explained = np.abs(hand - source.without_guards(x)) <= tolerance
            explained &= is_probe or miss <= _GUARD_EFFECT * scale
            tolerance = np.where(explained, np.fmax(tolerance, miss), tolerance)
        if (miss > tolerance).any():
            tolerance += self._kinks_and_noise(source, x, exact, miss - tolerance)
        wrong = ~(miss <= tolerance)
        confirmed = ~wrong & self._is_sharp(np.fmin(miss, tolerance), scale, x)
        found = Comparison(x, hand, exact, tolerance, wrong, confirmed, source.name)
        return found if not wrong.any() or self._upheld(found, source) else None

    def by_differences(self, x: Floats, hand: Floats, is_probe: bool) -> Comparison:
        """Entry by entry where time allows; otherwise in groups, splitting those that fail."""
        began, direction = time.perf_counter(), self._domain.direction(x)
        differences = Differences(self._domain.value, x, direction)
        seconds = (time.perf_counter() - began) / differences.calls
        budget = max(_FEWEST_CALLS, _SECONDS_FOR_DIFFERENCES / seconds / (8 if is_probe else 1))
        unknown, nothing = np.full(x.size, np.nan), np.zeros(x.size, bool)
        found = Comparison(x, hand, unknown, unknown.copy(), nothing, nothing.copy(), DIFFERENCES)
        entries = np.arange(x.size)
        if x.size <= _SAMPLED_ENTRIES or (x.size * 8 <= budget and not is_probe):
            waiting = list(entries[::-1, None])
        else:
            sample = np.linspace(0, x.size - 1, _SAMPLED_ENTRIES).astype(int)
            waiting = [*np.array_split(entries, _GROUPS), *([] if is_probe else sample[:, None])]
        while waiting and differences.calls < budget:
            group = waiting.pop()
            if not self._compare_group(differences, direction, group, found, is_probe):
                waiting += np.array_split(group, min(group.size, _GROUPS))[::-1]
        return found

    def _compare_group(
        self,
        differences: Differences,
        full: Floats,
        group: NDArray[np.intp],
        found: Comparison,
        is_probe: bool,
    ) -> bool:
        """Record what the slope along these entries shows. False means that they need splitting."""
        direction = np.zeros(full.size)
        direction[group] = steps = full[group]
        terms = found.hand[group] * steps
        size = float(
            np.linalg.norm(np.fmax(np.abs(terms), self._stick.typical[group] * np.abs(steps)))
        )
        slope = differences.slope(direction, terms.sum(), size if math.isfinite(size) else 0)
        # Differences cannot tell a guard such as log(p + 1e-9) from a mistake, so they allow more.
        relative = max(self._stick.relative, _GUARD_EFFECT if is_probe else 1e-6)
        floor = 16 * self._stick.eps * self._stick.largest[group] @ np.abs(steps)
        allowed = (
            slope.error
            + relative * np.fmax(abs(slope.value), size if math.isfinite(size) else 0)
            + floor
        )
        agrees = abs(terms.sum() - slope.value) <= allowed
        negligible = allowed <= 1e-5 * np.max(self._stick.typical * np.abs(full))
        is_sharp = slope.error <= _SHARP * size / math.sqrt(group.size) or negligible
        if group.size == 1:
            found.reference[group], found.tolerance[group] = (
                slope.value / steps,
                allowed / abs(steps),
            )
            # A slope that grows without limit as the steps shrink is no ground for accusing NaN.
            is_bounded = math.isfinite(terms[0]) or slope.error <= 100 * max(
                np.nan_to_num(size, posinf=0), 1e-3 * abs(slope.value)
            )
            found.wrong[group] = not agrees and math.isfinite(slope.error) and is_bounded
        found.confirmed[group] |= bool(agrees and is_sharp)
        return group.size == 1 or bool(agrees and is_sharp)

    def _is_sharp(self, blur: Floats, scale: Floats, x: Floats) -> Mask:
        negligible = blur * sizes(x) <= 1e3 * self._stick.eps * np.max(scale * sizes(x))
        return (blur <= _SHARP * scale) | negligible | (np.max(scale) <= 1e3 * EPS)

    def _kinks_and_noise(
        self, source: Reference, x: Floats, exact: Floats, excess: Floats
    ) -> Floats:
        """The allowance for what the two gradients do in the immediate neighbourhood.

        A mistake changes smoothly from point to point. Rounding is erratic, and at a kink the
        reference jumps, so that any value between its two sides is right.
        """
        eps, allowance = self._stick.eps, np.zeros(x.size)
        most = _SHARP * self._stick.scale(exact)
        for radius in (64 * eps, eps ** (1 / 2), eps ** (1 / 3)):
            low, high, misses = exact, exact, []
            for _ in range(3):
                step = radius * self._domain.direction(x)
                pair = [self._domain.settle(x + side) for side in (step, -step)]
                sides = [source.gradient(near) for near in pair]
                low, high = np.fmin(low, np.fmin(*sides)), np.fmax(high, np.fmax(*sides))
                # Adding the two sides cancels whatever is smooth.
                misses.append(
                    sum(self._domain.inside(self._hand, near) for near in pair) - sum(sides)
                )
            noise = _NOISE_MARGIN / 2 * np.nan_to_num(np.ptp(misses, axis=0), posinf=0)
            is_nearest = radius == 64 * eps
            allowance = np.fmax(
                allowance, noise + 2 * (high - low) if is_nearest else np.fmin(noise, most)
            )
            if not ((excess > allowance) & (excess <= most)).any():
                break
        return allowance

    def _upheld(self, found: Comparison, source: Reference) -> bool:
        """Hear differences on the worst entries, in case the reference has lost a term."""
        x, direction = found.x, self._domain.direction(found.x)
        differences = Differences(self._domain.value, x, direction)
        excess = np.nan_to_num(np.abs(found.hand - found.reference) / found.tolerance, nan=np.inf)
        worst = np.flatnonzero(found.wrong)[np.argsort(-excess[found.wrong])]
        for entry in {worst[0], worst[len(worst) // 2], worst[-1]}:
            along = np.where(np.arange(x.size) == entry, direction, 0)
            exact, hand = found.reference[entry] * along[entry], found.hand[entry] * along[entry]
            slope = differences.slope(along, exact)
            off, hand_off = abs(slope.value - exact), abs(slope.value - hand)
            if off > slope.error and hand_off < off / 2:
                return False
            if source.can_miss_terms and off > slope.error:
                return False
            if source.can_miss_terms and hand_off <= slope.error:
                found.wrong[:] = False  # and the disputed entries stay unconfirmed
        return True
