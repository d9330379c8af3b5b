"""The loss against the step, for several backends or several runs, and their differences."""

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
from trigrad.reports.figures import (
    GREY,
    backend_colour,
    label,
    legend,
    panels,
    short,
)

_MOST_DOTTED_STEPS = 40
_MOST_EVEN_STEPS = 1001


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
    legend(axes[0], lines)
    if len(axes) > 1 and len(runs) > 1:
        _draw_differences(axes[1], runs)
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
    if values.min() >= 0 and values.max() > 100 * values[values > 0].min(initial=np.inf):
        ax.set_yscale("log", nonpositive="mask")
    scale_for_steps(ax, max(map(len, histories)))


def scale_for_steps(ax: Axes, count: int) -> None:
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


@np.errstate(invalid="ignore")
def _draw_differences(ax: Axes, runs: dict[str, Any]) -> None:
    (first, reference), *others = runs.items()
    eps = max(np.finfo(getattr(run, "dtype", "float64")).eps for run in runs.values())
    rounding = eps * np.abs(reference.history)
    entries: dict[str, Artist] = {}
    for index, (name, run) in enumerate(others, 1):
        steps = min(len(run.history), len(reference.history))
        gaps = np.abs(run.history[:steps] - reference.history[:steps])
        dots: dict[str, Any] = {
            "markersize": max(3, 9 - 3 * index),
            "color": backend_colour(name, index),
        }
        entry = name if gaps.any() else f"{name}: identical"
        entries[entry] = ax.plot(gaps, "o", markeredgewidth=0, rasterized=steps > 5000, **dots)[0]
    entries["one rounding of the loss"] = ax.plot(rounding, ":", color=GREY)[0]
    # Even near zero, so that steps with no difference at all are drawn too.
    least = max(rounding[rounding > 0].min(initial=1.0), 1e-300)
    threshold = 10 ** np.floor(np.log10(least / 2))
    ax.set_yscale("symlog", linthresh=threshold)
    ax.set_ylim(-0.3 * threshold, max(ax.dataLim.y1, threshold) * 30)
    scale_for_steps(ax, len(rounding))
    label(ax, f"Difference from {first}", "step", "difference in loss")
    legend(ax, entries, "upper right")
