"""trigrad compare"""

from __future__ import annotations

from typing import Any

import click

import trigrad
from trigrad.cli.data_options import data_options, read_dataset, refuse_data_flags
from trigrad.cli.fit_options import fit_flags
from trigrad.cli.output import answer, json_option, note
from trigrad.saving import check_outputs


@click.command("compare")
@click.argument("files", metavar="[FILE]...", nargs=-1)
@data_options
@fit_flags(without=("backend",), defaults={"solver": "gd", "compress": False})
@click.option("--plot", metavar="OUT.png", help="Draw each backend's loss against the step.")
@json_option
def command(files: tuple[str, ...], plot: str | None, as_json: bool, **flags: Any) -> None:
    """Fit on every backend, and see whether they agree.

    Without FILE, a built-in example is fitted.
    """
    data: tuple[Any, ...]
    if files:
        dataset = read_dataset(files, flags)
        data, inputs = (dataset,), dataset.paths
    else:
        from trigrad.timing.scenarios import example

        refuse_data_flags(flags, "needs a FILE")
        note("No file was given, so this is the built-in example.")
        data, inputs = example(flags["loss"]), []
    check_outputs([plot], inputs)
    if plot:
        from trigrad.reports import descent_plots, figures

        figures.file_format(plot)
    comparison = trigrad.compare(*data, **flags)
    if plot:
        figures.save(descent_plots.losses(comparison), plot)
    answer(comparison, as_json, comparison.succeeded and comparison.agree)
