"""The loss against the step: across backends, and across learning rates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from trigrad.errors import InputError
from trigrad.fitting.result import Fit
from trigrad.interface import Floats
from trigrad.reports.cost_plots import caveats, draw_cost, draw_path
from trigrad.reports.descents import Landscape, Walk, round_rate
from trigrad.reports.figures import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    backend_colour,
    label,
    legend,
    panels,
    short,
)
from trigrad.reports.surfaces import Surface

_MOST_DOTTED_STEPS = 40
_MOST_EVEN_STEPS = 1001
_STEPS_FOR_RATES = 25
_MOST_RATES = 8
# As shares of the largest stable rate.
_SHOWN_RATES = (0.01, 0.3, 0.93, 1.05)
_VERDICT_COLOURS = {"too small": BLUE, "good": GREEN, "oscillating": ORANGE, "diverging": RED}


def losses(fits: Any, *, ax: Any = None) -> Figure:
    """The loss at each step and, for several backends, how far each is from the first.

    `fits` is what `trigrad.compare` returns, a fit, or a list of fits or a dict of them by name.
    `ax` is two axes, or one to leave the differences out.
    """
    runs = _by_name(fits)
    backends = {getattr(run, "backend", name) for name, run in runs.items()}
    figure, axes = panels(ax, 2 if len(backends) == len(runs) > 1 else 1, fewer=(1, 2))
    lines: dict[str, Artist] = {}
    for index, (name, run) in enumerate(runs.items()):
        # Each is thinner than the last, so that curves that coincide all show.
        width = 1.5 + 2.2 * (len(runs) - 1 - index) if len(backends) > 1 else 1.5
        lines[name] = draw_history(axes[0], run.history, backend_colour(name, index), width)
    scale_for_losses(axes[0], [run.history for run in runs.values()])
    stepped = any(len(run.history) > 1 for run in runs.values())
    label(axes[0], "Loss at each step" if stepped else "Solved without a step", "step", "loss")
    legend(axes[0], lines, "upper right" if _falls(next(iter(runs.values()))) else "upper left")
    if len(axes) > 1 and len(runs) > 1:
        _draw_differences(axes[1], runs)
    return figure


def rates(
    X: Any,
    y: Any = None,
    *,
    rates: Iterable[float] | None = None,
    parameters: Sequence[str] | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """Descent at rates that are too small, good, oscillating and diverging, or at `rates`.

    The data and the options are those of `trigrad.fit`, and `parameters` is as for `contours`.
    `ax` is two rows of axes, one row for the losses alone, or one axes to overlay them.
    """
    if options.get("learning_rate") is not None or options.get("solver") not in (
        None,
        "auto",
        "gd",
    ):
        raise InputError("This picture runs gd at several rates: give rates, or leave them out.")
    if all(options.get(stop) is None for stop in ("max_steps", "tol", "target_loss")):
        options["max_steps"] = _STEPS_FOR_RATES
    given = None if rates is None else _checked_rates(rates)
    land = Landscape.of(X, y, options)
    walks = [land.walk(learning_rate=rate) for rate in given] if given else _four_walks(land)
    count = len(walks)
    figure, axes = panels(ax, 2 * count, columns=count, size=(3.1, 2.8), fewer=(1, count))
    verdicts = [_verdict(land, walk) for walk in walks]
    titles = [f"{v}: rate {w.fit.learning_rate:.3g}" for v, w in zip(verdicts, walks, strict=True)]
    colours = [_VERDICT_COLOURS.get(verdict, ORANGE) for verdict in verdicts]
    if len(axes) < count:
        return losses({t: walk.fit for t, walk in zip(titles, walks, strict=True)}, ax=axes)

    # One scale for all, or the slowest descent would look as steep as the best.
    first, lowest = land.bottom.values[[0, -1]]
    for panel, walk, title, colour in zip(axes, walks, titles, colours, strict=False):
        draw_history(panel, walk.fit.history, colour)
        panel.axhline(lowest, color=GREY, linewidth=0.8, linestyle=":")
        if first > lowest:
            panel.set_ylim(lowest - 0.1 * (first - lowest), first + 1.5 * (first - lowest))
        _scale_for_steps(panel, len(walk.fit.history))
        label(panel, title, "step", "loss")
    if len(axes) > count:
        surface = Surface(land, walks, parameters)
        for panel, walk, colour in zip(axes[count:], walks, colours, strict=True):
            draw_cost(panel, surface)
            draw_path(panel, surface, walk, colour)
        if ax is None and (notes := caveats(surface)):
            figure.supxlabel(f"Contours: {'; '.join(notes)}", fontsize="small")
    for panel in axes if ax is None else ():
        if not panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            panel.set_ylabel("")
    return figure


def draw_history(ax: Axes, history: Floats, colour: str, width: float = 1.5) -> Artist:
    marker = "o" if len(history) <= _MOST_DOTTED_STEPS else ""
    return ax.plot(
        history, color=colour, linewidth=width, marker=marker, markersize=1.5 * width + 1
    )[0]


def scale_for_losses(ax: Axes, histories: Sequence[Floats]) -> None:
    """Logarithmic axes where even ones would press the curves against the frame."""
    values = np.concatenate(histories)
    values = values[np.isfinite(values)]
    if values.min() >= 0 and values.max() > 30 * values[values > 0].min(initial=np.inf):
        ax.set_yscale("log", nonpositive="mask")
    _scale_for_steps(ax, max(map(len, histories)))


def _scale_for_steps(ax: Axes, count: int) -> None:
    if count > _MOST_EVEN_STEPS:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_xlim(left=-0.3)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5]))


def _by_name(fits: Any) -> dict[str, Any]:
    fits = getattr(fits, "fits", fits)
    if isinstance(fits, Mapping):
        names, runs = [short(name) for name in fits], list(fits.values())
    else:
        runs = list(fits) if isinstance(fits, Iterable) else [fits]
        names = [getattr(run, "backend", "") for run in runs]
    if not runs or not all(hasattr(run, "history") for run in runs):
        raise InputError("Pass what trigrad.compare or trigrad.fit returns, or several fits.")
    if len(set(names)) < len(names) and not isinstance(fits, Mapping):
        names = [_how(run) for run in runs]
    if len(set(names)) < len(names):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, runs, strict=True))


def _how(fit: Fit) -> str:
    return f"{fit.solver}, rate {fit.learning_rate:.3g}" if fit.learning_rate else fit.solver


def _falls(run: Any) -> bool:
    return bool(run.history[-1] <= run.history[0])


@np.errstate(invalid="ignore")
def _draw_differences(ax: Axes, runs: dict[str, Any]) -> None:
    (first, reference), *others = runs.items()
    eps = max(np.finfo(getattr(run, "dtype", "float64")).eps for run in runs.values())
    rounding = eps * np.abs(reference.history)
    entries: dict[str, Artist] = {}
    for index, (name, run) in enumerate(others, 1):
        steps = min(len(run.history), len(reference.history))
        gaps = np.abs(run.history[:steps] - reference.history[:steps])
        dots = {"markersize": max(3, 9 - 3 * index), "color": backend_colour(name, index)}
        entry = name if gaps.any() else f"{name}: identical"
        entries[entry] = ax.plot(gaps, "o", markeredgewidth=0, rasterized=steps > 5000, **dots)[0]
    entries["one rounding of the loss"] = ax.plot(rounding, ":", color=GREY)[0]
    # Even near zero, so that steps with no difference at all are drawn too.
    least = max(rounding[rounding > 0].min(initial=1.0), 1e-300)
    threshold = 10 ** np.floor(np.log10(least / 2))
    ax.set_yscale("symlog", linthresh=threshold)
    ax.set_ylim(-0.3 * threshold, max(ax.dataLim.y1, threshold) * 30)
    _scale_for_steps(ax, len(rounding))
    label(ax, f"Difference from {first}", "step", "difference in loss")
    legend(ax, entries, "upper right")


def _checked_rates(rates: Any) -> list[float]:
    given = list(rates) if isinstance(rates, Iterable) else [rates]
    if not 1 <= len(given) <= _MOST_RATES or any(rate is None for rate in given):
        raise InputError(f"rates must be from 1 to {_MOST_RATES} numbers.")
    return given


def _four_walks(land: Landscape) -> list[Walk]:
    walks = [land.walk(learning_rate=round_rate(s * land.stable_limit)) for s in _SHOWN_RATES]
    # A loss that turns straight needs a rate far past the limit to be thrown out.
    for doublings in range(1, 12):
        if walks[-1].fit.stop == "diverged":
            break
        walks[-1] = land.walk(learning_rate=round_rate(2**doublings * land.stable_limit))
    return walks


def _verdict(land: Landscape, walk: Walk) -> str:
    """A word for what the descent did, whatever it was expected to do."""
    if walk.fit.stop == "diverged":
        return "diverging"
    share = (walk.fit.learning_rate or 0) / land.stable_limit
    if share > 0.8:
        return "oscillating"
    first, lowest = land.bottom.values[[0, -1]]
    far = walk.fit.final_loss - lowest > 0.01 * (first - lowest)
    return "too small" if far and share < 0.25 else "good"
