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

    @classmethod
    def blank(cls, x: Floats, hand: Floats | None = None, source: str = "") -> Comparison:
        unknown, nothing = np.full(x.size, np.nan), np.zeros(x.size, bool)
        hand = unknown.copy() if hand is None else hand
        return cls(x, hand, unknown, unknown.copy(), nothing, nothing.copy(), source)


class Precision(NamedTuple):
    eps: float  # of the coarsest type that the user computes in
    relative: float  # the share by which an entry may be off at `at`
    at_probes: float
    doubt: float  # a miss of up to this share may be a loose solver's, and proves nothing


class Judge:
    """Knows how large each entry is around here, so that one near zero is not held to more."""

    def __init__(
        self,
        hand: Callable[[Floats], Floats],
        domain: Domain,
        precision: Precision,
        around: list[Floats],
        unsaturated: Floats,
    ) -> None:
        """`around` holds the gradient at several points, and `unsaturated` near the origin."""
        self._hand, self._domain, self._precision = hand, domain, precision
        ordered = np.sort(np.nan_to_num(np.abs(around), posinf=0), axis=0)
        self._typical = ordered[len(ordered) // 2]
        # Where p rounds to 1, the entry 1 - p is tiny, but has the rounding of larger terms.
        largest = np.maximum(ordered[-1], np.nan_to_num(np.abs(unsaturated), posinf=0))
        self._floor = max(16 * precision.eps, 1e4 * EPS) * largest + 1e-290

    def by_reference(
        self, source: Reference, x: Floats, hand: Floats, exact: Floats, is_probe: bool
    ) -> Comparison | None:
        """None if the reference does not hold at this point."""
        if not np.isfinite(exact).all():
            return None
        scale, miss = np.maximum(np.abs(exact), self._typical), np.abs(hand - exact)
        tolerance = self._relative(is_probe) * scale + self._floor
        if (miss > tolerance).any():
            tolerance += _NOISE_MARGIN * source.rounding(x, self._precision.eps)
        if (miss > tolerance).any():
            explained = np.abs(hand - source.without_guards(x)) <= tolerance
            explained &= is_probe or miss <= _GUARD_EFFECT * scale
            tolerance = np.where(explained, np.fmax(tolerance, miss), tolerance)
        if (miss > tolerance).any():
            tolerance += self._kinks_and_noise(source, x, exact, miss - tolerance, _SHARP * scale)
        wrong = ~(miss <= tolerance)
        confirmed = ~wrong & self._is_sharp(miss, scale, x)
        found = Comparison(x, hand, exact, tolerance, wrong, confirmed, source.name)
        return found if not wrong.any() or self._upheld(found, source) else None

    def by_differences(self, x: Floats, hand: Floats, is_probe: bool) -> Comparison:
        """Entry by entry where time allows; otherwise in groups, splitting those that fail."""
        began, direction = time.perf_counter(), self._domain.direction(x)
        differences = Differences(self._domain.value, x, direction)
        seconds = (time.perf_counter() - began) / differences.calls
        budget = max(_FEWEST_CALLS, _SECONDS_FOR_DIFFERENCES / seconds / (8 if is_probe else 1))
        found, entries = Comparison.blank(x, hand, DIFFERENCES), np.arange(x.size)
        if x.size <= _SAMPLED_ENTRIES or (x.size * 8 <= budget and not is_probe):
            waiting = list(entries[::-1, None])
        else:
            sample = np.linspace(0, x.size - 1, _SAMPLED_ENTRIES).astype(int)
            waiting = [*np.array_split(entries, _GROUPS), *([] if is_probe else sample[:, None])]
        relative = max(self._relative(is_probe), _GUARD_EFFECT if is_probe else 1e-6)
        while waiting and differences.calls < budget:
            group = waiting.pop()
            self._compare_group(differences, direction, group, found, relative)
            if group.size > 1 and not found.confirmed[group].all():
                waiting += np.array_split(group, min(group.size, _GROUPS))[::-1]
        if found.wrong.any():
            unrest = self._unrest(x, max(64 * self._precision.eps, 3e-6 if is_probe else 1e-7))
            found.tolerance += self._precision.doubt * np.fmax(abs(found.reference), self._typical)
            found.wrong &= ~(np.abs(hand - found.reference) <= found.tolerance + unrest)
        return found

    def _unrest(self, x: Floats, radius: float) -> Floats:
        """How rounding and kinks move the hand gradient, too close to x for differences to see."""
        steps = [side * radius * self._domain.direction(x) for side in (1, -1) * 3]
        nearby = [self._domain.inside(self._hand, self._domain.settle(x + step)) for step in steps]
        spread: Floats = np.ptp(np.broadcast_arrays(x, *nearby)[1:], axis=0)
        return 2 * np.nan_to_num(spread, posinf=0)

    def _relative(self, is_probe: bool) -> float:
        return self._precision.at_probes if is_probe else self._precision.relative

    def _compare_group(
        self,
        differences: Differences,
        full: Floats,
        group: NDArray[np.intp],
        found: Comparison,
        relative: float,
    ) -> None:
        """Record what the slope along these entries of the `full` direction shows."""
        direction = np.zeros(full.size)
        direction[group] = steps = full[group]
        terms = found.hand[group] * steps
        usual = np.maximum(np.nan_to_num(abs(terms), posinf=0), self._typical[group] * abs(steps))
        size, largest = float(np.linalg.norm(usual)), np.max(self._typical * np.abs(full))
        slope = differences.slope(direction, terms.sum(), size)
        allowed = slope.error + relative * max(size, abs(slope.value))
        allowed += self._floor[group] @ np.abs(steps)
        agrees = abs(terms.sum() - slope.value) <= allowed
        is_sharp = slope.error <= max(_SHARP * size / math.sqrt(group.size), 1e-5 * largest)
        found.confirmed[group] |= bool(agrees and is_sharp)
        if group.size == 1:
            found.reference[group] = slope.value / steps
            found.tolerance[group] = allowed / abs(steps)
            # NaN is no mistake where the true slope is infinite.
            is_fair = math.isfinite(terms[0]) or differences.least_slope(direction) <= 30 * largest
            found.wrong[group] = not agrees and math.isfinite(slope.error) and is_fair

    def _is_sharp(self, blur: Floats, scale: Floats, x: Floats) -> Mask:
        negligible = blur * sizes(x) <= 1e3 * self._precision.eps * np.max(scale * sizes(x))
        sharp: Mask = (blur <= _SHARP * scale) | negligible | (np.max(scale) <= 1e3 * EPS)
        return sharp

    def _kinks_and_noise(
        self, source: Reference, x: Floats, exact: Floats, excess: Floats, most: Floats
    ) -> Floats:
        """The allowance for what the two gradients do in the immediate neighbourhood.

        A mistake changes smoothly from point to point. Rounding is erratic, and at a kink the
        reference jumps, so that any value between its two sides is right.
        """
        eps, allowance = self._precision.eps, np.zeros(x.size)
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
            noise = _NOISE_MARGIN / 2 * np.nan_to_num(np.ptp(np.array(misses), axis=0), posinf=0)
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
