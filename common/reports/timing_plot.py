"""Time against size for each backend, with the sizes at which the lead changes."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trigrad.reports import figures
from trigrad.text import duration
from trigrad.timing.race import Race
from trigrad.timing.result import Benchmark


def timings(benchmark: Benchmark, *, ax: Any = None) -> Figure:
    """One panel for each kind of work. Solid lines are warm times, dotted ones first calls."""
    groups = benchmark.by_work()
    figure, axes = figures.panels(ax, len(groups), size=(5.6, 4.2), fewer=())
    for panel, (title, races) in zip(axes, groups.items(), strict=True):
        names = [name for name in benchmark.contestants if any(name in r.counted for r in races)]
        (_bars if len(races) == 1 else _lines)(panel, races, names)
        figures.label(panel, title)
    return figure


def crossovers(races: list[Race]) -> list[tuple[float, float, str]]:
    """Where a clear winner gives way to another: the size, the time, and who takes the lead."""
    found = []
    decided = [race for race in races if race.winners]
    leader = decided[0].winners[0] if decided else ""
    for before, after in pairwise(decided):
        if leader in after.winners:
            continue
        previous, leader = leader, next(iter(after.counted))
        if all(name in race.counted for name in (previous, leader) for race in (before, after)):
            old, new = (
                [math.log(r.counted[n].warm) for r in (before, after)] for n in (previous, leader)
            )
            lead = max(new[0] - old[0], 0)
            share = lead / (lead + old[1] - new[1])
            size = _size(before) ** (1 - share) * _size(after) ** share
            found.append((size, math.exp(old[0] + share * (old[1] - old[0])), leader))
    return found


def _size(race: Race) -> int:
    return math.prod(race.shape)


def _lines(panel: Axes, races: list[Race], names: list[str]) -> None:
    entries: dict[str, Artist] = {}
    for index, name in enumerate(names):
        colour = figures.backend_colour(name, index)
        sizes, times = zip(
            *((_size(r), r.counted[name]) for r in races if name in r.counted), strict=True
        )
        warm, spread = [t.warm for t in times], [t.spread for t in times]
        entries[name] = panel.errorbar(sizes, warm, spread, color=colour, marker="o", markersize=4)[
            0
        ]
        panel.plot(sizes, [t.first for t in times], ":", color=colour, alpha=0.7)
    entries["first call"] = panel.plot([], [], ":", color=figures.GREY)[0]
    for size, seconds, leader in crossovers(races):
        panel.axvline(size, color=figures.GREY, linewidth=0.8)
        panel.plot(size, seconds, "x", color="black", markersize=8)
        words = f"{leader} leads from {float(f'{size:.2g}'):,.0f} "
        style: dict[str, Any] = {"rotation": 90, "ha": "right", "va": "top", "fontsize": "small"}
        style["bbox"] = {"color": "white", "alpha": 0.8, "pad": 0}
        figures.write(
            panel.text(size, 0.98, "", transform=panel.get_xaxis_transform(), **style), words
        )
    panel.set(xscale="log", yscale="log")
    figures.label(panel, x="rows x columns", y="seconds")
    figures.legend(panel, entries, loc="lower right")


def _bars(panel: Axes, races: list[Race], names: list[str]) -> None:
    times = [races[0].counted[name] for name in names]
    colours = [figures.backend_colour(name.split()[-1], i) for i, name in enumerate(names)]
    places = range(len(names))
    bars = panel.barh(
        places, [t.warm for t in times], xerr=[t.spread for t in times], color=colours
    )
    panel.bar_label(bars, [duration(t.warm) for t in times], padding=4)
    panel.margins(x=0.2)
    panel.invert_yaxis()
    figures.label_ticks(panel.yaxis, places, names)
    figures.label(panel, x="seconds, warm")
