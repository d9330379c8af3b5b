"""Learning rates side by side: too small, good, oscillating and diverging."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trigrad.errors import InputError
from trigrad.reports.cost_plots import draw_cost, draw_path
from trigrad.reports.descent_plots import draw_history, losses, scale_for_steps
from trigrad.reports.descents import Landscape, Walk, round_rate
from trigrad.reports.figures import BLUE, GREEN, GREY, ORANGE, RED, label, panels
from trigrad.reports.surfaces import Surface

_STEPS = 25
_MOST_RATES = 8
# Shares of the stable limit. The first two do for squared loss; one that turns straight needs more.
_LADDER = (0.9, *(1 + 0.05 * 2.0 ** np.r_[:6, 6:40:2]))
_COLOURS = {"too small": BLUE, "good": GREEN, "oscillating": ORANGE, "diverging": RED}


def rates(
    X: Any, y: Any = None, *, rates: Iterable[float] | None = None, ax: Any = None, **options: Any
) -> Figure:
    """Descent at four telling rates, or at `rates`: its loss, and its steps across the valley.

    The data and the options are those of `trigrad.fit`.
    `ax` is two rows of axes, one row for the losses alone, or one axes to overlay them.
    """
    if options.get("learning_rate") or options.get("solver") not in (None, "auto", "gd"):
        raise InputError("This picture runs gd at several rates: give rates, or leave them out.")
    if all(options.get(stop) is None for stop in ("max_steps", "tol", "target_loss")):
        options["max_steps"] = _STEPS
    given = None if rates is None else _checked_rates(rates)
    land = Landscape.of(X, y, options)
    walks = [land.walk(learning_rate=rate) for rate in given] if given else _four_walks(land)
    count = len(walks)
    figure, axes = panels(ax, 2 * count, columns=count, size=(3.0, 2.7), fewer=(1, count))
    verdicts = [_verdict(land, walk) for walk in walks]
    titles = [f"{v}: rate {w.fit.learning_rate:g}" for v, w in zip(verdicts, walks, strict=True)]
    if len(axes) < count:
        return losses({t: walk.fit for t, walk in zip(titles, walks, strict=True)}, ax=axes)

    valley = Surface.across_valley(land, walks)
    for index, (walk, verdict) in enumerate(zip(walks, verdicts, strict=True)):
        _draw_loss(axes[index], land, walk, _COLOURS[verdict])
        label(axes[index], titles[index], "step", "loss")
        if len(axes) > count:
            draw_cost(axes[count + index], valley)
            draw_path(axes[count + index], valley, walk, _COLOURS[verdict])
            axes[count + index].set(xticks=[], yticks=[])  # heights on a cut are not the losses
    return figure


def _draw_loss(ax: Axes, land: Landscape, walk: Walk, colour: str) -> None:
    draw_history(ax, walk.fit.history, colour)
    scale_for_steps(ax, len(walk.fit.history))
    first, lowest = land.bottom.values[[0, -1]]
    ax.axhline(lowest, color=GREY, linewidth=0.8, linestyle=":")
    if first > lowest:  # one scale for all, or the slowest descent would look as good as the best
        ax.set_ylim(lowest - 0.1 * (first - lowest), first + 1.5 * (first - lowest))


def _checked_rates(rates: Any) -> list[float]:
    given = list(rates) if isinstance(rates, Iterable) else [rates]
    usable = all(isinstance(rate, Real) and 0 < float(rate) < np.inf for rate in given)
    if not (usable and 1 <= len(given) <= _MOST_RATES):
        raise InputError(f"rates must be from 1 to {_MOST_RATES} numbers, each above 0.")
    return [float(rate) for rate in given]


def _four_walks(land: Landscape) -> list[Walk]:
    """Raise the rate until descent is seen to oscillate and then to diverge, and back off."""

    if not land.has_bottom:
        raise InputError(
            "The targets are perfectly separated, so no rate is too large. Add a penalty (l2), "
            "or give the rates to show."
        )
    if math.isclose(land.bottom.values[0], land.bottom.values[-1], rel_tol=1e-12):
        raise InputError("The descent starts at the optimum, so all rates do alike. Change init.")

    def at(share: float) -> Walk:
        return land.walk(learning_rate=round_rate(share * land.stable_limit))

    tried = {}
    for share in _LADDER:
        walk = tried[share] = at(share)
        if walk.diverged and not walk.fit.final_loss <= walk.fit.history[0]:
            break
    swinging = (share for share in tried if _verdict(land, tried[share]) == "oscillating")
    share = next(swinging, _LADDER[0])
    oscillating = tried[share]
    for _ in range(8):  # once is enough, except that momentum swings even at low rates
        share /= 3
        if _verdict(land, good := at(share)) != "oscillating":
            break
    return [at(share / 30), good, oscillating, walk]


def _verdict(land: Landscape, walk: Walk) -> str:
    """A word for what the descent did, whatever it was expected to do."""
    if walk.diverged:
        return "diverging"
    valley = Surface.across_valley(land, [walk])
    offsets = (valley.path(walk) - valley.centre)[:, 0]
    plain_to_see = np.abs(offsets) > 0.05 * np.abs(offsets).max()
    crossings = np.count_nonzero(np.diff(np.sign(offsets[plain_to_see])))
    first, lowest = land.bottom.values[[0, -1]]
    if crossings >= 4 or np.diff(walk.fit.history).max(initial=0) > 0.1 * (first - lowest):
        return "oscillating"
    far = walk.fit.final_loss - lowest > 0.01 * (first - lowest)
    timid = plain_to_see[-1] or (walk.fit.learning_rate or 0) < land.stable_limit / 4
    return "too small" if far and timid else "good"
