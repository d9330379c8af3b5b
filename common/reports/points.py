"""Drawing rows: as dots while they can be told apart, and as a density beyond that."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from trigrad.chunks import spans
from trigrad.interface import Floats
from trigrad.reports.figures import BLUE, ORANGE

_MOST_DOTS = 25_000
_MOST_VECTOR_DOTS = 5_000  # more make an SVG or a PDF slow to open
_CELLS = (150, 110)
_ROWS_IN_CACHE = 2**15
# It starts well clear of white, so that one stray row among a million still shows.
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FC1E3", BLUE, "#00203A"])


def draw_points(ax: Axes, x: Floats, y: Floats) -> Line2D:
    """Draw every point, and give the dots or a stand-in for them in a legend."""
    if len(x) > _MOST_DOTS and np.isfinite(y.sum()):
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
    across, up = _edges(x, _CELLS[0]), _edges(y, _CELLS[1])
    counts = np.zeros(_CELLS[0] * _CELLS[1], np.intp)
    for span in spans(0, len(x), _ROWS_IN_CACHE):
        cells = _cells(y[span], up, _CELLS[1]) * _CELLS[0] + _cells(x[span], across, _CELLS[0])
        counts += np.bincount(cells, minlength=len(counts))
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


def _edges(values: Floats, count: int) -> tuple[float, float]:
    """The outer edges of `count` cells that have the extremes in the middle of the outermost."""
    low, high = float(values.min()), float(values.max())
    half = max((high - low) / (count - 1) / 2, 1e-15 * abs(high)) if high > low else abs(low) or 1
    return low - half, high + half


def _cells(values: Floats, edges: tuple[float, float], count: int) -> NDArray[np.intp]:
    cells = ((values - edges[0]) * (count / (edges[1] - edges[0]))).astype(np.intp)
    return np.minimum(cells, count - 1, out=cells)
