"""The line at chosen steps of the descent: as panels, and as an animated GIF."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from trigrad.errors import InputError, notify
from trigrad.interface import Floats
from trigrad.losses import LOSSES
from trigrad.reports.descent_plots import draw_history, scale_for_losses
from trigrad.reports.descents import Landscape
from trigrad.reports.figures import (
    GREY,
    RED,
    column_name,
    file_format,
    label,
    legend,
    panels,
    rendering,
    write,
)
from trigrad.reports.fit_plots import mark_units
from trigrad.reports.points import draw_points
from trigrad.saving import PathLike, atomic_output
from trigrad.text import listing

_PANELS, _MOST_PANELS = 6, 24
_FRAMES, _MOST_FRAMES = 40, 300
_FRAME_MS, _LAST_FRAME_MS = 150, 1500
_MOST_STEPS = 1_000_000


def steps(
    X: Any, y: Any = None, *, at: Iterable[int] | None = None, ax: Any = None, **options: Any
) -> Figure:
    """The line among the points at the steps `at`; with several features, fitted and actual.

    The data and the options are those of `trigrad.fit`. Step 0 is the start.
    `ax` is an axes for each step, or one to overlay them.
    """
    count = _PANELS if ax is None or np.size(ax) == 1 else np.size(ax)
    film = _Film(X, y, options, _checked_steps(at, _MOST_PANELS), count)
    columns = 4 if len(film.steps) > 9 else 2 if len(film.steps) == 4 else 3
    fewer = range(len(film.steps), count + 1)  # a short descent leaves some of the caller's empty
    figure, axes = panels(ax, len(film.steps), columns=columns, size=(3.4, 2.7), fewer=(1, *fewer))
    if len(axes) < len(film.steps):
        film.set_stage(axes[0])
        colours = colormaps["plasma"](np.linspace(0.85, 0, len(film.steps)))
        pairs = zip(film.steps, colours, strict=True)
        legend(axes[0], {f"step {step}": film.actor(axes[0], step, c) for step, c in pairs})
        label(axes[0], film.headline)
        return figure
    for panel, step in zip(axes, film.steps, strict=False):
        film.set_stage(panel)
        film.actor(panel, step)
        label(panel, film.caption(step))
    if ax is None:
        figure.suptitle(film.headline, fontsize="medium")
    return figure


def animation(
    X: Any,
    y: Any = None,
    *,
    path: PathLike,
    at: Iterable[int] | None = None,
    ax: Any = None,
    **options: Any,
) -> Figure:
    """Write the moving line beside the falling loss to `path`, a GIF. Gives the last frame.

    The data and the options are as for `steps`. `ax` is two axes, or one to leave the loss out.
    """
    if file_format(path) != "gif":
        raise InputError(f"An animation is a GIF, so its name must end in .gif, unlike {path}.")
    film = _Film(X, y, options, _checked_steps(at, _MOST_FRAMES), _FRAMES)
    figure, (stage, *beside) = panels(ax, 2, size=(4.2, 3.4))
    history = film.fit.history
    film.set_stage(stage)
    actor = film.actor(stage, 0)
    label(stage, film.caption(0))
    dots = []
    for panel in beside:
        draw_history(panel, history, GREY, width=1)
        scale_for_losses(panel, [history])
        label(panel, film.headline, "step", "loss")
        dots += panel.plot(0, history[0], "o", color=RED)

    def moments() -> Iterator[None]:
        for step in film.steps:
            actor.set_data(*film.pose(step))
            write(stage.title, film.caption(step))
            for dot in dots:
                dot.set_data([step], [history[step]])
            yield

    content = _gif(figure, [actor, stage.title, *dots], moments())
    with atomic_output(path) as stream:
        stream.write(content)
    return figure


class _Film:
    """A descent, the steps of it to show, and what each looks like."""

    def __init__(
        self, X: Any, y: Any, options: dict[str, Any], at: list[int] | None, count: int
    ) -> None:
        land = Landscape.of(X, y, options)
        unbounded = at is not None and land.options.max_steps is None
        walk = land.walk(max_steps=max(at)) if at and unbounded else land.walk()
        self.fit, sample = walk.fit, land.sample
        self.headline = f"{'Scaled' if land.options.scale else 'Raw'} columns: {walk}"
        self.headline += f"\n{sample} shown" if sample.is_partial else ""
        self._X, self._y, _ = sample.arrays()
        self._is_line = self._X.shape[1] == 1
        self._reach = np.linspace(self._X[:, 0].min(), self._X[:, 0].max(), 200)

        last = int(np.isfinite(self.fit.history).sum()) - 1
        if at:
            self.steps = _reached(at, last)
        elif last < count or walk.diverged:
            self.steps = list(range(min(count, last + 1)))
        else:
            few = self._X[:: 1 + len(self._X) // 32]
            self.steps = _evenly_apart(self._predict(self.fit.path, few), count)
        self._limits = self._frame()

    def _frame(self) -> tuple[float, float]:
        """Limits that hold the points and the moving model, but do not chase one that flies off."""
        moving = np.concatenate([self._predicted(step) for step in self.steps])
        known = np.concatenate([self._y, self._predicted(0)])
        slack = np.ptp(known) or 1.0
        held = np.clip(np.nan_to_num(moving), known.min() - slack / 2, known.max() + slack / 2)
        low, high = min(known.min(), held.min()), max(known.max(), held.max())
        return low - 0.05 * slack, high + 0.05 * slack

    def caption(self, step: int) -> str:
        predicted, (low, high) = self._predicted(step), self._limits
        gone = "" if predicted.max() >= low and predicted.min() <= high else ", out of view"
        return f"step {step:,}: loss {self.fit.history[step]:,.6g}{gone}"

    def set_stage(self, ax: Axes) -> None:
        """Draw all that is the same at every step."""
        target = column_name(self.fit.target)
        if self._is_line:
            draw_points(ax, self._X[:, 0], self._y)
            ax.set_ylim(self._limits)
            label(ax, "", column_name(self.fit.features[0]), target)
        else:
            ax.plot(self._limits, self._limits, color=RED, zorder=3)
            ax.set(xlim=self._limits, ylim=self._limits)
            label(ax, "", f"fitted {target}", target)
        mark_units([ax], self.fit, with_target=[ax])

    def actor(self, ax: Axes, step: int, colour: Any = None) -> Line2D:
        """Draw what moves: the line or, with several features, the points."""
        if self._is_line:
            actor = ax.plot([], [], color=RED, linewidth=2)[0]
        else:
            actor = draw_points(ax, self._y, self._y)
        actor.set_data(*self.pose(step))
        if colour is not None:
            actor.set_color(colour)
        return actor

    def pose(self, step: int) -> tuple[Floats, Floats]:
        predicted = self._predicted(step)
        return (self._reach, predicted) if self._is_line else (predicted, self._y)

    def _predicted(self, step: int) -> Floats:
        return self._predict(
            self.fit.path[step], self._reach[:, None] if self._is_line else self._X
        )

    @np.errstate(all="ignore")
    def _predict(self, params: Floats, X: Floats) -> Floats:
        return LOSSES[self.fit.loss].predict(params[..., :1] + params[..., 1:] @ X.T)


def _checked_steps(at: Any, most: int) -> list[int] | None:
    if at is None:
        return None
    wanted = list(islice(at, most + 1)) if isinstance(at, Iterable) else [at]
    if not all(isinstance(step, Integral) and 0 <= int(step) <= _MOST_STEPS for step in wanted):
        raise InputError(f"at must be steps: whole numbers from 0 to {_MOST_STEPS:,}.")
    if not 1 <= len(wanted) <= most:
        raise InputError(f"at must name from 1 to {most} steps.")
    return [int(step) for step in wanted]


def _reached(at: list[int], last: int) -> list[int]:
    if not (missed := [step for step in at if step > last]):
        return at
    notify(f"The descent ended at step {last:,}, which is shown in place of {listing(missed)}.")
    return list(dict.fromkeys(min(step, last) for step in at))


def _evenly_apart(poses: Floats, count: int) -> list[int]:
    """Steps between which the model moves about equally far, from the first to the last."""
    travelled = np.append(0, np.linalg.norm(np.diff(poses, axis=0), axis=1).cumsum())
    marks = np.searchsorted(travelled, np.linspace(0, travelled[-1], count)[:-1])
    # No step twice: each is at least one after the last, and leaves room for those to come.
    order = np.arange(count)
    ahead = np.maximum.accumulate(np.append(marks, len(poses)) - order)
    return [int(step) for step in ahead.clip(max=len(poses) - count) + order]


def _gif(figure: Figure, moving: list[Artist], moments: Iterator[None]) -> bytes:
    """A frame for each moment. What stands still is drawn only once."""
    home = figure.canvas
    frames: list[Image.Image] = []
    canvas: Any = FigureCanvasAgg(figure)
    for artist in moving:
        artist.set_animated(True)
    try:
        with rendering():
            canvas.draw()
            scenery = canvas.copy_from_bbox(figure.bbox)
            for _ in moments:
                canvas.restore_region(scenery)
                for artist in moving:
                    figure.draw_artist(artist)
                frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
                frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))
    finally:
        figure.set_canvas(home)
        for artist in moving:
            artist.set_animated(False)
    content, waits = io.BytesIO(), [*[_FRAME_MS] * (len(frames) - 1), _LAST_FRAME_MS]
    frames[0].save(
        content,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=waits,
        loop=0,
        optimize=False,
    )
    return content.getvalue()
