"""From the wrong entries to the kind of mistake, and its likely cause in the user's terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from trigrad.autodiff import Floats
from trigrad.checking.judging import Comparison, Mask
from trigrad.checking.problem import Problem
from trigrad.text import listing

_CONSTANTS = {
    math.log(2): "a factor ln 2, from log2 or 2**x",
    math.log(10): "a factor ln 10, from log10 or 10**x",
    180 / math.pi: "degrees in place of radians",
    math.pi: "a factor π",
    2 * math.pi: "a factor 2π",
    math.sqrt(2): "a factor √2",
}

_NOT_FINITE = (
    "NaN or infinite where the true gradient is finite: an overflow in exp, a 0/0, or the log or "
    "root of a negative number?"
)
_NEGATED = (
    "every entry has the wrong sign: y - prediction for prediction - y, or the gradient of the "
    "negative of the loss?"
)
_VARYING_FACTOR = "and other multiples elsewhere: a missing term, or a step of the chain rule?"
_ALWAYS_THE_SAME = (
    "it is the same at every point, and the true gradient is not: does it use a global or a "
    "cached value in place of its argument, or lack a sign()?"
)


class Fault(NamedTuple):
    kind: str
    cause: str


class Context(NamedTuple):
    """What a mistake can be named after."""

    name: Callable[[int], str]
    blocks: list[tuple[str, slice, tuple[int, ...]]]
    lengths: dict[int, str]  # of the user's data: {20: "rows"}
    constants: dict[str, float]  # the plain numbers among the arguments
    is_keyed: bool  # whether `returns` can name the blocks


def context_of(problem: Problem, things: list[Any], found: Comparison) -> Context:
    """`things` are the objects that the user's functions can reach."""
    layout = problem.layout
    shapes: list[tuple[int, ...]] = [(len(thing),) for thing in things if isinstance(thing, list)]
    shapes += [t.shape for t in things if isinstance(t, np.ndarray) or hasattr(type(t), "iloc")]
    lengths = {math.prod(shape): "values" for shape in shapes} | {layout.size: "parameters"}
    lengths |= {shape[1]: "columns" for shape in shapes if len(shape) > 1}
    lengths |= {shape[0]: "rows" for shape in shapes if shape}
    named = problem.loss.named_args()
    constants = {name: value for name, value in named.items() if isinstance(value, int | float)}
    if found.hand.size == layout.size:
        blocks = [(block.name, block.entries, block.shape) for block in layout.blocks]
        return Context(layout.name, blocks, lengths, constants, isinstance(problem.at, Mapping))

    def name(entry: int) -> str:
        return f"({', '.join(map(layout.name, divmod(entry, layout.size)))})"

    square = ("the Hessian", slice(0, found.hand.size), (layout.size, layout.size))
    return Context(name, [square], lengths, constants, False)


def diagnose(found: Comparison, context: Context, elsewhere: list[tuple[Floats, Floats]]) -> Fault:
    """`elsewhere` holds the hand gradient and its reference at other points."""
    hand, wrong, measured = found.hand, found.wrong, np.isfinite(found.reference)
    if not np.isfinite(hand[wrong]).all():
        return Fault("nonfinite", f"{_these(~np.isfinite(hand), context)} {_NOT_FINITE}")
    unseen_are_right = (found.confirmed & ~measured & (hand != 0)).any()
    factor = None if unseen_are_right else _common_factor(found, measured)
    if factor is not None and factor < 0 and _fits(found, measured, -found.reference):
        return Fault("sign", _NEGATED)
    if factor is not None and factor > 0:
        if all(_has_factor(factor, *pair) for pair in elsewhere):
            return Fault("scale", f"every entry is {_times(factor, context)}")
        return Fault("scale", f"it is {factor:.4g} times the true value here, {_VARYING_FACTOR}")
    if cause := _reordering(found, context):
        return Fault("order", cause)
    kind = "partial" if (~wrong & (measured | found.confirmed)).any() else "other"
    is_stuck = hand.any() and all(np.array_equal(hand, other) for other, _ in elsewhere)
    if is_stuck and not all(np.allclose(found.reference, g, equal_nan=True) for _, g in elsewhere):
        return Fault(kind, _ALWAYS_THE_SAME)
    return Fault(kind, "; ".join(_causes(found, context)))


def _these(chosen: Mask, context: Context) -> str:
    """'every entry is', 'all of w is', 'w[0] and b are'."""
    if chosen.all() and chosen.size > 1:
        return "every entry is"
    for name, entries, _ in context.blocks:
        if chosen[entries].all() and chosen[entries].size == chosen.sum() > 1:
            return f"all of {name} is"
    places = np.flatnonzero(chosen)
    names = [context.name(int(place)) for place in places[: 4 if places.size <= 4 else 3]]
    more = [f"{places.size - 3:,} more"] if places.size > 4 else []
    return f"{listing(names + more)} {'is' if places.size == 1 else 'are'}"


def _fits(found: Comparison, chosen: Mask, guess: Floats, slack: float = 1) -> bool:
    return bool(np.all((np.abs(found.hand - guess) <= slack * found.tolerance)[chosen]))


def _sharpest(found: Comparison, chosen: Mask, size: Floats) -> int:
    return int(np.argmax(np.where(chosen, np.abs(size) / found.tolerance, -1)))


def _common_factor(found: Comparison, chosen: Mask) -> float | None:
    entry = _sharpest(found, chosen, found.reference)
    if not abs(found.reference[entry]) > found.tolerance[entry]:
        return None
    factor = float(found.hand[entry] / found.reference[entry])
    return (
        factor
        if _fits(found, chosen, factor * found.reference, 2 * max(abs(factor), 1e-3))
        else None
    )


def _has_factor(factor: float, hand: Floats, reference: Floats) -> bool:
    return not np.nanmax(np.abs(hand - factor * reference), initial=0) > 1e-3 * np.abs(hand).max()


def _times(factor: float, context: Context) -> str:
    """'2x too small: a missing factor 2?'"""
    is_large = factor > 1
    ratio = factor if is_large else 1 / factor
    words = f"{ratio:.6g}x too {'large' if is_large else 'small'}"

    def is_about(number: float) -> bool:
        return number > 0 and math.isclose(ratio, max(number, 1 / number), rel_tol=2e-5)

    if is_about(2):
        guess = "an extra factor 2, or a 1/2 in the loss" if is_large else "a missing factor 2"
        return f"{words}: {guess}?"
    mix_up = (
        "a sum where the loss takes a mean" if is_large else "a mean where the loss takes a sum"
    )
    for extra, also in ((1, ""), (2, ", and a factor 2"), (0.5, ", and a factor 2")):
        for length, noun in context.lengths.items():
            if length > 2 and is_about(length * extra):
                return f"{words}, and there are {length:,} {noun}: {mix_up}{also}?"
    for length, noun in context.lengths.items():
        if length > 2 and is_about(length / (length - 1)):
            return (
                f"{words}, and there are {length:,} {noun}: n in one place and n - 1 in the other?"
            )
    for name, number in context.constants.items():
        if is_about(number):
            return f"{words}, and {name} is {number:g}: a factor of {name} too many or too few?"
    for number, meaning in _CONSTANTS.items():
        if is_about(number):
            return f"{words}: {meaning}?"
    if ratio < 1.002:
        return f"off by {ratio - 1:.1g} of the true value: a rounded constant?"
    return f"{words}: {'an extra' if is_large else 'a missing'} constant factor?"


def _reordering(found: Comparison, context: Context) -> str | None:
    places = np.flatnonzero(found.wrong)
    mine, true = (places[np.argsort(values[places])] for values in (found.hand, found.reference))
    if not np.all(np.abs(found.hand[mine] - found.reference[true]) <= found.tolerance[true]):
        return None
    origin = np.arange(found.hand.size)
    origin[mine] = true
    touched = [block for block in context.blocks if found.wrong[block[1]].any()]
    for name, entries, shape in touched:
        if len(shape) == 2:
            hand, reference = found.hand[entries], found.reference[entries]
            if np.allclose(
                hand.reshape(shape[::-1]).T.ravel(),
                reference,
                rtol=1e-3,
                atol=found.tolerance[entries],
            ):
                return f"the gradient of {name} is transposed: A.T @ B in place of B.T @ A?"
    if len(touched) > 1:
        names = [
            next(name for name, entries, _ in context.blocks if origin[block.start] < entries.stop)
            for _, block, _ in context.blocks
        ]
        if len(set(names)) == len(names):
            return in_other_order(names, context.is_keyed)
    if places.size == 2:
        return f"{listing(map(context.name, places.tolist()))} are in each other's place: swap them"
    if np.array_equal(origin, np.arange(origin.size)[::-1]):
        return "the values are right but come in reverse order"
    first = places[0]
    return (
        f"the values are right but in another order: {context.name(first)} holds the slope of "
        f"{context.name(origin[first])}. Is the gradient packed as the parameters are unpacked?"
    )


def in_other_order(names: list[str], is_keyed: bool) -> str:
    advice = "pass `returns`, or swap them" if is_keyed else "swap them"
    return f"the values are right but come in the order ({', '.join(names)}): {advice}"


def _causes(found: Comparison, context: Context) -> Iterator[str]:
    """One explanation for all the wrong entries, or else one for each block."""
    if not found.reference.any():
        yield "the loss does not change with these parameters at all: does it use its argument?"
    elif pattern := _pattern(found, found.wrong, context):
        yield f"{_these(found.wrong, context)} {pattern}"
    else:
        masks = [_within(found.wrong, entries) for _, entries, _ in context.blocks[:50]]
        known = [(m, _pattern(found, m, context)) for m in masks if m.any() and len(masks) > 1]
        if known and len(known) <= 3 and all(pattern for _, pattern in known):
            yield from (f"{_these(mask, context)} {pattern}" for mask, pattern in known)
        else:
            yield f"{_these(found.wrong, context)} {_likely(found)}"


def _within(chosen: Mask, entries: slice) -> Mask:
    inside = np.zeros_like(chosen)
    inside[entries] = chosen[entries]
    return inside


def _pattern(found: Comparison, chosen: Mask, context: Context) -> str | None:
    """A simple rule that turns the true values of the chosen entries into the hand's."""
    if not found.hand[chosen].any():
        return "zero, and should not be: a term that was left out, or a loop that stops early?"
    # One entry fits any rule, so there the rule's number has to be a round one.
    is_single = chosen.sum() == 1
    factor = _common_factor(found, chosen)
    if factor is not None and math.isclose(factor, -1, rel_tol=1e-6):
        return "of the wrong sign: a lost minus, or an inner derivative of -1?"
    if factor:
        words = _times(abs(factor), context)
        if not is_single or "constant factor" not in words:
            return words if factor > 0 else f"of the wrong sign and {words}"
    excess = found.hand - found.reference
    if found.x.shape != excess.shape:
        return None
    for shape, term, meaning in (
        (found.x, " times the parameter", "an L2 penalty"),
        (np.sign(found.x), " times the parameter's sign", "an L1 penalty"),
        (np.ones(excess.size), "", "a term"),
    ):
        entry = _sharpest(found, chosen, shape)
        weight = excess[entry] / shape[entry] if shape[entry] else 0
        is_round = math.isclose(weight, float(f"{weight:.2g}"), rel_tol=1e-5)
        if (
            weight
            and (is_round or not is_single)
            and _fits(found, chosen, found.reference + weight * shape, 4)
        ):
            side = (
                "the gradient has and the loss lacks"
                if weight > 0
                else "the loss has and the gradient lacks"
            )
            return f"off by {weight:+.4g}{term}: {meaning} that {side}, or weighs differently?"
    return None


def _likely(found: Comparison) -> str:
    wrong, miss = found.wrong, np.abs(found.hand - found.reference)[found.wrong]
    share = miss.max() / np.abs(found.reference[wrong]).max(initial=1e-300)
    if share < 1e-3:
        return (
            f"off by about {share:.1g} of the true value: a rounded constant, a small term, "
            "or an epsilon that only one of the two functions has?"
        )
    if wrong.all():
        return (
            "wrong, and by no common factor: a step of the chain rule, a weight or a term that "
            "only one of the two functions has?"
        )
    if found.x.shape == wrong.shape and np.array_equal(wrong, found.x < 0):
        return "wrong, and only the negative parameters are: a missing sign(), from abs()?"
    if wrong.size > 4 and not wrong[1:-1].any():
        return "wrong, and the rest are right: a slice or a loop that is off by one at the end?"
    return "wrong, and the rest are right: a term or a branch that applies only there?"
