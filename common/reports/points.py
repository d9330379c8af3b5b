"""Drawing rows: as dots while they can be told apart, and as a density beyond that."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from trigrad.interface import Floats
from trigrad.reports.figures import BLUE, ORANGE

_MOST_DOTS = 25_000
_MOST_VECTOR_DOTS = 5_000  # more make an SVG or a PDF slow to open
_CELLS = (150, 110)
# It starts well clear of white, so that one stray row among a million still shows.
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FC1E3", BLUE, "#00203A"])


def draw_points(ax: Axes, x: Floats, y: Floats) -> Line2D:
    """Draw every point, and give the dots or a stand-in for them in a legend."""
    if len(x) > _MOST_DOTS and np.isfinite(y).all():
        _draw_density(ax, x, y)
        return Line2D([], [], color=BLUE, marker="s", linestyle="")
    crowding = max(1.0, len(x) / 100) ** 0.2
    style = {"markersize": 5 / crowding**0.7, "alpha": 0.75 / crowding, "markeredgewidth": 0}
    return ax.plot(x, y, "o", color=BLUE, rasterized=len(x) > _MOST_VECTOR_DOTS, **style)[0]


def draw_means(ax: Axes, x: Floats, y: Floats) -> Line2D:
    """The mean of y in each of a few groups of neighbouring x, of about equal size."""
    groups = int(np.clip(np.sqrt(len(x)) / 1.5, 1, 20))
    edges = np.quantile(x[:: 1 + len(x) // 100_000], np.arange(1, groups) / groups)
    group = np.searchsorted(edges, x)
    sizes = np.bincount(group)
    means = [np.bincount(group, values)[sizes > 0] / sizes[sizes > 0] for values in (x, y)]
    return ax.plot(*means, "D", color=ORANGE, markersize=5, markeredgecolor="white", zorder=3)[0]


def _draw_density(ax: Axes, x: Floats, y: Floats) -> None:
    (column, across), (row, up) = _cells(x, _CELLS[0]), _cells(y, _CELLS[1])
    counts = np.bincount(row * _CELLS[0] + column, minlength=_CELLS[0] * _CELLS[1])
    image = ax.imshow(
        np.ma.masked_equal(counts.reshape(_CELLS[::-1]), 0),
        cmap=_DENSITY,
        norm=LogNorm(1, max(2, counts.max())),
        extent=(*across, *up),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    # Leave a margin, or the outermost rows would hide under the frame.
    image.sticky_edges.x.clear()
    image.sticky_edges.y.clear()
    ax.autoscale()


def _cells(values: Floats, count: int) -> tuple[NDArray[np.intp], tuple[float, float]]:
    """Each value's cell, and the outer edges. The extremes lie in the middle of their cells."""
    low = float(values.min())
    width = (float(values.max()) - low or abs(low) or 1.0) / (count - 1)
    cells = ((values - low) / width + 0.5).astype(np.intp)
    return cells, (low - width / 2, low + width * (count - 0.5))
