"""What all pictures share: their panels, colours and lettering, and how they are saved.

Nothing here touches pyplot or rcParams, so no display is needed and the caller's style holds.
"""

from __future__ import annotations

import io
import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.text import Text

from trigrad.errors import InputError
from trigrad.reports.fonts import families_for
from trigrad.saving import PathLike, atomic_output, check_output
from trigrad.text import listing, plain

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#777777"
COLOURS = (BLUE, ORANGE, GREEN, RED, "#CC79A7", "#56B4E9", GREY, "black")
_BACKEND_COLOURS = {"numpy": BLUE, "jax": ORANGE, "torch": GREEN}

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "tif", "tiff", "eps")
_WIDEST_NAME = 36  # in Latin letters


class Picture(Figure):
    """A figure that a notebook shows even though pyplot does not know of it."""

    _is_placed = False

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Place the panels first. Left to do that, matplotlib would draw everything twice."""
        if engine := self.get_layout_engine():
            engine.execute(self)
        self._is_placed = True
        try:
            super().savefig(*args, **kwargs)
        finally:
            self._is_placed = False

    def get_layout_engine(self) -> LayoutEngine | None:
        return None if self._is_placed else super().get_layout_engine()

    def _repr_png_(self) -> bytes:
        return _rendered(self, "png")


def panels(
    ax: Any,
    count: int = 1,
    *,
    columns: int | None = None,
    size: tuple[float, float] = (5.0, 3.8),
    fewer: Sequence[int] = (1,),
    projection: str | None = None,
) -> tuple[Figure, list[Axes]]:
    """A new figure with `count` panels of `size` inches, or the caller's axes and their figure.

    The caller may give one for each panel, or any number in `fewer`.
    """
    if ax is None:
        columns = min(columns or count, count)
        rows = -(-count // columns)
        figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return figure, [_panel(figure, (rows, columns, i + 1), projection) for i in range(count)]

    axes = list(np.ravel(ax))
    if not all(isinstance(each, Axes) for each in axes):
        raise InputError("ax must be a matplotlib Axes, or a list of them.")
    if len(axes) not in (count, *fewer):
        allowed = " or ".join(map(str, sorted({count, *fewer})))
        raise InputError(f"This picture takes {allowed} axes, not {len(axes)}.")
    if projection and any(each.name != projection for each in axes):
        raise InputError(f"This picture needs axes made with projection={projection!r}.")
    return axes[0].figure.figure, axes  # past a subfigure, if it is on one


def _panel(figure: Figure, place: tuple[int, int, int], projection: str | None) -> Axes:
    panel: Axes = figure.add_subplot(*place, projection=projection)
    panel.locator_params(nbins=5)  # more would run into each other when they are long
    return panel


def backend_colour(name: str, index: int = 0) -> str:
    """The same colour for a backend in every picture; for anything else, the index-th."""
    return _BACKEND_COLOURS.get(name) or COLOURS[index % len(COLOURS)]


def short(name: object) -> str:
    """A user's name for something, on one line and cut to fit beside an axis."""
    letters = plain(" ".join(str(name).split()))
    widths = accumulate(1 + (unicodedata.east_asian_width(char) in "WF") for char in letters)
    fitting = sum(width <= _WIDEST_NAME for width in widths)
    if fitting == len(letters):
        return letters
    return f"{letters[: fitting * 2 // 3]}…{letters[len(letters) - fitting // 3 :]}"


def column_name(name: str) -> str:
    """As `short`. A table without a header has numbers for names, which would read as values."""
    return f"column {short(name)}" if name.isdigit() else short(name)


def write(place: Text, words: str) -> None:
    """Set a text as it is spelled, never as mathtext or TeX, in a font that has its letters."""
    words = "\n".join(map(plain, words.split("\n")))
    families = families_for(words, place.get_fontproperties())
    place.set(text=words, parse_math=False, usetex=False, fontfamily=families)


def label(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    if title:  # a given height spares matplotlib a search for one on every draw
        write(ax.set_title("", fontsize="medium", loc="center", y=1), title)
    for place, words in ((ax.xaxis.label, x), (ax.yaxis.label, y)):
        if words:
            write(place, words)


def label_ticks(axis: Axis, places: Sequence[float], names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(places, [plain(name) for name in names], **style)
    for place in axis.get_ticklabels():
        write(place, place.get_text())


def legend(
    owner: Axes | Figure, entries: Mapping[str, Artist], loc: Any = "best", columns: int = 1
) -> None:
    # The names are written afterwards, since matplotlib hides any that starts with "_".
    blanks = ["?"] * len(entries)
    box = owner.legend(entries.values(), blanks, loc=loc, ncols=columns, fontsize="small")
    box.set_in_layout(isinstance(owner, Figure))  # one inside a panel needs no room made for it
    for place, name in zip(box.get_texts(), entries, strict=True):
        write(place, name)


def file_format(path: PathLike) -> str:
    """The format that a path's extension names. Refuses a path that cannot be written."""
    check_output(path)
    extension = Path(path).suffix.lower().removeprefix(".")
    if extension not in (*_FORMATS, "gif"):
        known = listing([f".{name}" for name in (*_FORMATS, "gif")], most=len(_FORMATS) + 1)
        raise InputError(f"Cannot tell a picture's format from the name {path}. Known are {known}.")
    return extension


def save(figure: Figure, path: PathLike) -> None:
    """Write the figure in the format that the extension names, whole or not at all."""
    extension = file_format(path)
    if extension == "gif":
        raise InputError(f"Cannot write {path}: only the animation is a GIF. Use .png or .svg.")
    content = _rendered(figure, extension)
    with atomic_output(path) as stream:
        stream.write(content)


@contextmanager
def rendering() -> Iterator[None]:
    """Keep matplotlib from warning of each missing letter, after the one notice of them all."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _rendered(figure: Figure, extension: str) -> bytes:
    content = io.BytesIO()
    with rendering():
        figure.savefig(content, format=extension)
    return content.getvalue()
