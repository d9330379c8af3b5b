"""A model among its points, and what it leaves unexplained."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from trigrad.errors import InputError
from trigrad.fitting.model import Model
from trigrad.interface import Floats
from trigrad.losses import LOSSES
from trigrad.reports.figures import RED, column_name, label, label_ticks, legend, panels, short
from trigrad.reports.fitted import points_of
from trigrad.reports.points import draw_means, draw_points
from trigrad.text import counted

_LONGEST_TITLE = 48


def fit(result: Model, X: Any, y: Any = None, *, ax: Any = None) -> Figure:
    """The points and the fitted line or, with several features, fitted and actual; and residuals.

    `result` is a fit or a loaded model, and X and y are anything that `trigrad.fit` takes.
    `ax` is two axes, or one to leave the residuals out.
    """
    if not isinstance(result, Model):
        raise InputError("Pass the result of trigrad.fit first: plot.fit(result, X, y).")
    figure, axes = panels(ax, 2)
    x, actual, sample = points_of(result, X, y)

    one_feature, target = len(result.coef) == 1, column_name(result.target)
    across = column_name(result.features[0]) if one_feature else f"fitted {target}"
    reach = np.linspace(x.min(), x.max(), 400)
    with np.errstate(over="ignore"):
        curve, fitted = (result.predict(reach), result.predict(x)) if one_feature else (reach, x)

    entries: dict[str, Artist] = {str(sample): draw_points(axes[0], x, actual)}
    entries |= _local_means(axes[0], result, x, actual)
    entries["fit" if one_feature else "perfect fit"] = axes[0].plot(reach, curve, color=RED)[0]
    legend(axes[0], entries)
    label(axes[0], _headline(result), across, target)
    for panel in axes[1:]:
        residuals = actual - fitted
        draw_points(panel, x, residuals)
        _local_means(panel, result, x, residuals)
        panel.axhline(0, color=RED)
        label(panel, "Residuals", across, "actual − fitted")
    mark_units(axes, result, with_target=axes[:1])
    return figure


def mark_units(axes: Sequence[Axes], model: Model, with_target: Sequence[Axes]) -> None:
    """Show a file's dates as dates, and its categories by name."""
    if model.encoding is None:
        return
    from trigrad.reading.columns import Category, Date

    feature, target = model.encoding.columns[0], model.encoding.target
    marked = [(panel.xaxis, feature) for panel in axes if len(model.coef) == 1]
    for axis, column in [*marked, *((panel.yaxis, target) for panel in with_target)]:
        if isinstance(column, Date):
            locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
            axis.set_major_locator(locator)
            axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif isinstance(column, Category):
            label_ticks(axis, range(len(column.levels)), [short(name) for name in column.levels])


def _headline(model: Model) -> str:
    """The line's equation to four digits, on two lines if it is long."""
    if len(model.coef) > 1:
        return f"Fitted and actual, from {counted(len(model.coef), 'feature')}"
    link, target, slope = LOSSES[model.loss].link, column_name(model.target), model.coef[0]
    left = f"{link}({target})" if link else target
    term = f"{'−' if slope < 0 else '+'} {abs(slope):.4g} · {column_name(model.features[0])}"
    right = f"= {model.intercept:.4g} {term}"
    return ("\n" if len(left + right) > _LONGEST_TITLE else " ").join([left, right])


def _local_means(ax: Axes, model: Model, x: Floats, y: Floats) -> dict[str, Artist]:
    """Classes and counts lie in stripes. Their means show whether the curve follows them."""
    return {"local mean": draw_means(ax, x, y)} if LOSSES[model.loss].link else {}
