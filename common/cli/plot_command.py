"""`trigrad plot`: every picture of a fit, from a file."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import trigrad
from trigrad.cli.data_options import data_options, read_dataset
from trigrad.cli.fit_options import fit_flags
from trigrad.errors import InputError
from trigrad.saving import check_output
from trigrad.text import listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from trigrad.reading.dataset import Dataset

KINDS = ("fit", "losses", "contours", "bowl", "steps", "animation", "rates")
_USED_BY = {
    "at": ("steps", "animation"),
    "rates": ("rates",),
    "parameters": ("contours", "bowl"),
}


def _list_of(kind: Any) -> Callable[..., Any]:
    def split(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        return text and [kind.convert(word.strip(), parameter, context) for word in text.split(",")]

    return split


@click.command("plot")
@click.argument("kind", metavar="KIND", type=click.Choice(KINDS))
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--output", "-o", metavar="OUT.png", required=True, help="Or .svg, .pdf, .gif, ...")
@click.option("--at", metavar="N,N", callback=_list_of(click.INT), help="The steps to show.")
@click.option("--rates", metavar="R,R", callback=_list_of(click.FLOAT), help="The rates to show.")
@click.option(
    "--parameters",
    metavar="A,B",
    callback=_list_of(click.STRING),
    help="The two axes of the cost: features, or 'intercept'.",
)
@data_options
@fit_flags()
def command(kind: str, files: tuple[str, ...], output: str, **flags: Any) -> None:
    """Draw a fit, or the descent that leads to it.

    \b
    fit        the points, the fitted line and the residuals
    losses     the loss at each step on every backend, and their differences
    contours   the cost and the descent's path, raw and scaled
    bowl       the same in three dimensions
    steps      the line at chosen steps
    animation  the same as a GIF
    rates      learning rates from too small to diverging
    """
    from trigrad.reports import figures, step_plots

    for name, kinds in _USED_BY.items():
        if flags[name] is not None and kind not in kinds:
            raise InputError(f"--{name} belongs to {listing(kinds)}, not to {kind}.")
    figures.file_format(output)
    dataset = read_dataset(files, flags)
    check_output(output, dataset.paths)

    options = {name: value for name, value in flags.items() if value is not None}
    if kind == "animation" or (kind == "steps" and Path(output).suffix.lower() == ".gif"):
        step_plots.animation(dataset, path=output, **options)
    else:
        figures.save(_draw(kind, dataset, options), output)


def _draw(kind: str, dataset: Dataset, options: dict[str, Any]) -> Figure:
    from trigrad import plot
    from trigrad.reports.descents import on_each_backend

    if kind == "fit":
        return plot.fit(trigrad.fit(dataset, **options), dataset)
    if kind == "losses":
        return plot.losses(on_each_backend(dataset, None, options))
    figure: Figure = getattr(plot, kind)(dataset, **options)
    return figure
