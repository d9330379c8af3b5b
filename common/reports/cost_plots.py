"""The cost as contours and as a bowl, with the descent's path on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.figure import Figure

from trigrad.errors import InputError
from trigrad.interface import Floats
from trigrad.reports.descents import Landscape, Walk
from trigrad.reports.figures import BLUE, GREY, RED, label, legend, panels
from trigrad.reports.surfaces import Surface

_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.6, 0.02, 256)))
_CONTOURS = 10
_MOST_MARKED_STEPS = 300
_NEAREST_CORNERS = {-60: (0, -1), -120: (0, 0), 60: (-1, -1), 120: (-1, 0)}  # of the mesh
_SIZE = (5.4, 4.7)


def contours(
    X: Any,
    y: Any = None,
    *,
    parameters: Sequence[str] | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """The cost's contours with the descent's path, raw on the left and scaled on the right.

    The data and the options are those of `trigrad.fit`; `scale` picks one of the two panels.
    `parameters` names the two axes, among the features and "intercept".
    """
    return _raw_and_scaled(_contour_panel, None, _landscapes(X, y, ax, options), parameters, ax)


def bowl(
    X: Any,
    y: Any = None,
    *,
    parameters: Sequence[str] | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """As `contours`, with the cost as height. Any `ax` must have projection="3d"."""
    return _raw_and_scaled(_bowl_panel, "3d", _landscapes(X, y, ax, options), parameters, ax)


def draw_cost(ax: Axes, surface: Surface) -> Any:
    """Draw the contours and give them, or else the curve of a cost that has one parameter."""
    points, rise = surface.mesh
    ax.set_xlim(surface.low[0], surface.high[0])
    if surface.is_curve:
        ax.plot(points[:, 0], surface.value + surface.rise(points), color=GREY)
        ax.set_ylim(surface.value + rise.min() - 0.06 * rise.max(), surface.value + rise.max())
        label(ax, "", surface.labels[0], "loss")
        return None
    # The root of the rise grows in step with the distance, so that a coarse grid traces it well.
    root = np.sqrt(rise - rise.min())
    levels = np.append(0, root.max() * 0.68 ** np.arange(_CONTOURS)[::-1])
    across, up = points[..., 0], points[..., 1]
    bands = ax.contourf(across, up, root, levels, cmap=_SHADES, norm=BoundaryNorm(levels, 256))
    ax.contour(across, up, root, levels[1:-1], colors=BLUE, linewidths=0.4, alpha=0.6)
    ax.set_ylim(surface.low[1], surface.high[1])
    label(ax, "", *surface.labels)
    return bands


def draw_path(
    ax: Axes, surface: Surface, walk: Walk, colour: str = RED, lifted: bool = False
) -> dict[str, Artist]:
    """Draw a walk, its start and the optimum; `lifted` puts them at the height of the cost."""

    def placed(points: Floats) -> list[Floats]:
        heights = surface.value + surface.rise(points)
        return [*points.T, heights] if lifted or surface.is_curve else [*points.T]

    path = surface.path(walk)
    path = _until_it_leaves(surface, path) if lifted else path
    dots = slice(_MOST_MARKED_STEPS)
    line: dict[str, Any] = {
        "color": colour,
        "linewidth": 1.1,
        "marker": "o",
        "markersize": 3,
        "markevery": dots,
    }
    start: dict[str, Any] = {
        "color": colour,
        "marker": "o",
        "markersize": 7,
        "markerfacecolor": "white",
    }
    drawn: dict[str, Artist] = {
        "descent": ax.plot(*placed(path), zorder=4, **line)[0],
        "start": ax.plot(*placed(path[:1]), linestyle="", zorder=5, **start)[0],
    }
    if surface.land.has_bottom:
        star: dict[str, Any] = {
            "color": "black",
            "markersize": 12,
            "markeredgecolor": "white",
            "mew": 0.5,
        }
        drawn["optimum"] = ax.plot(*placed(surface.centre[None]), "*", zorder=6, **star)[0]
    return drawn


def _landscapes(X: Any, y: Any, ax: Any, options: dict[str, Any]) -> list[Landscape]:
    land = Landscape.of(X, y, options)
    one_panel = options.get("scale") is not None or (ax is not None and np.size(ax) == 1)
    return [land] if one_panel or land.options.solver != "gd" else [land.raw(), land]


def _raw_and_scaled(
    draw: Callable[[Any, Surface, Walk], dict[str, Artist]],
    projection: str | None,
    lands: list[Landscape],
    parameters: Sequence[str] | None,
    ax: Any,
) -> Figure:
    walks = [land.walk() for land in lands]
    surfaces = [
        Surface.over_parameters(*pair, parameters) for pair in zip(lands, walks, strict=True)
    ]
    if surfaces[0].is_curve and ax is None:
        draw, projection = _contour_panel, None
    figure, axes = panels(ax, len(lands), size=_SIZE, projection=projection)
    for panel, surface, walk in zip(axes, surfaces, walks, strict=True):
        entries = draw(panel, surface, walk)
        columns = "Scaled" if surface.land.options.scale else "Raw"
        label(panel, "\n".join([f"{columns} columns: {walk}", *surface.caveats]))
    if ax is None:
        legend(figure, entries, "outside lower center", columns=len(entries))
    else:
        legend(axes[-1], entries, "upper right")
    return figure


def _contour_panel(ax: Axes, surface: Surface, walk: Walk) -> dict[str, Artist]:
    if bands := draw_cost(ax, surface):
        levels = bands.levels[1::2]
        bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.03, 0, 0.04, 1)), ticks=levels)
        bar.set_ticklabels([f"{float(f'{level**2:.2g}'):.5g}" for level in levels])
        bar.set_label("loss above the lowest")
    return draw_path(ax, surface, walk)


def _bowl_panel(ax: Any, surface: Surface, walk: Walk) -> dict[str, Artist]:
    if surface.is_curve:
        raise InputError("A bowl needs two parameters, and this model has one. Draw its contours.")
    points, rise = surface.mesh
    ax.computed_zorder = False  # or the surface would hide the path that lies on it
    ax.plot_surface(
        *np.moveaxis(points, -1, 0),
        surface.value + rise,
        rstride=2,
        cstride=2,
        cmap=_SHADES,
        alpha=0.8,
        edgecolor=(0, 0.45, 0.7, 0.35),
        linewidth=0.25,
    )
    drawn = draw_path(ax, surface, walk, lifted=True)
    ax.view_init(elev=32, azim=_best_view(surface, walk))
    ax.set_box_aspect((4, 4, 2.8), zoom=0.88)
    ax.locator_params(nbins=4)
    label(ax, "", *surface.labels)
    ax.set_zlabel("loss", labelpad=14)
    ax.tick_params(labelsize="small", pad=1)
    ax.tick_params(axis="z", pad=6)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.label.set_fontsize("small")
        axis.set_major_formatter("{x:.6g}")  # a common factor would be written over the label
    return drawn


def _best_view(surface: Surface, walk: Walk) -> int:
    """An azimuth that looks in over a low corner, and sees the path on the far wall."""
    points, rise = surface.mesh
    span = surface.high - surface.low
    start = (surface.path(walk)[0] - surface.centre) / span

    def hindrance(azimuth: int) -> float:
        corner = _NEAREST_CORNERS[azimuth]
        return float(rise[corner] / rise.max() + start @ ((points[corner] - surface.centre) / span))

    return min(_NEAREST_CORNERS, key=hindrance)


def _until_it_leaves(surface: Surface, path: Floats) -> Floats:
    """The path up to the window's edge, since 3-D axes do not clip what is drawn on them."""

    def count_inside(points: Floats) -> int:
        inside = ((surface.low <= points) & (points <= surface.high)).all(axis=1)
        return int(np.cumprod(inside & (surface.rise(points) <= surface.ceiling)).sum())

    last = count_inside(path)
    if last == len(path):
        return path
    leaving = path[last - 1] + np.geomspace(1e-12, 1, 600)[:, None] * (path[last] - path[last - 1])
    return np.vstack([path[:last], leaving[: count_inside(leaving)][-1:]])
