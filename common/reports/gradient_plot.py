"""A gradient check: the hand-derived value of each entry against its reference."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trigrad.errors import InputError
from trigrad.interface import Floats
from trigrad.reports.figures import (
    BLUE,
    GREY,
    RED,
    label,
    label_ticks,
    legend,
    panels,
    short,
    write,
)
from trigrad.text import counted, listing

if TYPE_CHECKING:
    from trigrad.checking.report import Report

_MOST_NAMED = 24
_MOST_VECTOR_DOTS = 5_000
_NO_ERROR = 1e-16
_TITLE_WIDTH = 52


def gradient_check(report: Report, *, ax: Any = None) -> Figure:
    """Each entry's hand-derived and reference value, and their relative difference.

    `report` is what `trigrad.check` returns. `ax` is two axes, or one for the values alone.
    """
    if not hasattr(report, "reference"):
        raise InputError("Pass the report that trigrad.check returns.")
    hand, reference = report.hand, report.reference
    if not (np.isfinite(hand + reference).any() or report.wrong.any()):
        figure, axes = panels(ax, fewer=(2,))
        return _in_words(figure, axes, report)

    figure, axes = panels(ax, 2)
    ring = {"color": GREY, "marker": "o", "fillstyle": "none", "markeredgewidth": 1}
    entries = {"reference": _dots(axes[0], reference, np.isfinite(reference), 2.2, **ring)}
    entries |= _by_verdict(axes[0], hand, report)
    wrong = np.flatnonzero(report.wrong)[:_MOST_VECTOR_DOTS]
    axes[0].vlines(wrong, hand[wrong], reference[wrong], color=RED, linewidth=0.6, alpha=0.6)
    _scale_for_values(axes[0], np.concatenate([hand, reference]))
    legend(axes[0], entries, "best" if hand.size <= _MOST_VECTOR_DOTS else "upper right")
    label(axes[0], _headline(report), "entry", "value at a probe" if report.at_probe else "value")

    for panel in axes[1:]:
        _by_verdict(panel, _relative_difference(hand, reference), report)
        panel.set(yscale="log", ylim=(_NO_ERROR / 10, 100))
        names = ["0", "1e-12", "1e-8", "1e-4", "1"]
        label_ticks(panel.yaxis, [_NO_ERROR, 1e-12, 1e-8, 1e-4, 1], names)
        label(panel, _count_of_wrong(report), "entry", "relative difference")
    for panel in axes:
        _name_entries(panel, report)
    return figure


def _by_verdict(ax: Axes, values: Floats, report: Report) -> dict[str, Artist]:
    finite, wrong = np.isfinite(values), report.wrong
    cross = {"color": RED, "marker": "x", "markeredgewidth": 1.8, "zorder": 4}
    drawn: dict[str, Artist] = {}
    if (right := finite & ~wrong).any():
        drawn["hand"] = _dots(ax, values, right, 1, color=BLUE, marker="o", markeredgewidth=0)
    if (finite & wrong).any():
        drawn["hand, wrong"] = _dots(ax, values, finite & wrong, 1.6, **cross)
    if (lost := wrong & ~finite).any():  # along the top edge, since they have no height
        edge = {"color": RED, "marker": "^", "transform": ax.get_xaxis_transform()}
        drawn["hand, not finite"] = _dots(ax, np.full(len(values), 0.97), lost, 1.6, **edge)
    return drawn


def _dots(ax: Axes, values: Floats, which: NDArray[np.bool_], size: float, **style: Any) -> Artist:
    places = np.flatnonzero(which)
    size *= 5 if len(places) <= 2 * _MOST_NAMED else 2.5
    crowded = len(places) > _MOST_VECTOR_DOTS
    return ax.plot(places, values[places], ls="", markersize=size, rasterized=crowded, **style)[0]


@np.errstate(all="ignore")
def _relative_difference(hand: Floats, reference: Floats) -> Floats:
    size = np.maximum(np.abs(hand), np.abs(reference))
    # An entry that should be 0 holds rounding noise, which is small only beside the others.
    floor = 1e-8 * size[np.isfinite(size)].max(initial=0) + 1e-300
    difference: Floats = np.maximum(np.abs(hand - reference) / np.maximum(size, floor), _NO_ERROR)
    return difference


def _scale_for_values(ax: Axes, values: Floats) -> None:
    """Logarithmic on both sides of 0 if a few large entries would flatten all the rest."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    if sizes.size and sizes.max() > 300 * (
        usual := max(np.quantile(sizes, 0.25), sizes.max() / 1e8)
    ):
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(usual)))
        ax.autoscale(axis="y")


def _name_entries(ax: Axes, report: Report) -> None:
    count = report.hand.size
    ax.set_xlim(-0.5 - 0.02 * count, 1.02 * count - 0.5)
    if count <= _MOST_NAMED:
        names = [short(report.name(entry)) for entry in range(count)]
        label_ticks(ax.xaxis, range(count), names, rotation=90 if len("".join(names)) > 32 else 0)
        for name, wrong in zip(ax.get_xticklabels(), report.wrong, strict=True):
            name.set(**{"color": RED, "fontweight": "bold"} if wrong else {})


def _headline(report: Report) -> str:
    kind = f" ({report.kind})" if report.kind else ""
    return f"The {report.subject} is {report.verdict}{kind}"


def _count_of_wrong(report: Report) -> str:
    wrong, values = np.flatnonzero(report.wrong), counted(report.wrong.size, "value")
    names = [short(report.name(int(entry))) for entry in wrong[:3]]
    which = f": {listing(names)}" if 0 < len(wrong) <= 3 else ""
    return textwrap.fill(f"{len(wrong):,} of {values} found wrong{which}", _TITLE_WIDTH)


def _in_words(figure: Figure, axes: list[Axes], report: Report) -> Figure:
    """For a check that had no values to compare, such as one of a gradient of the wrong shape."""
    for panel in axes:
        panel.set_axis_off()
    label(axes[0], _headline(report))
    place = axes[0].text(0.5, 0.5, "", ha="center", va="center", transform=axes[0].transAxes)
    write(place, textwrap.fill(report.cause, _TITLE_WIDTH, max_lines=12))
    return figure
