"""trigrad fit"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import click

import trigrad
from trigrad.cli.data_options import data_options, read_dataset
from trigrad.cli.fit_options import fit_flags
from trigrad.cli.output import answer, json_option
from trigrad.options import resolve
from trigrad.saving import check_outputs


@click.command("fit")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@data_options
@fit_flags()
@click.option("--scheduler", metavar="ADDRESS", help="Read and fit on this Dask cluster.")
@click.option("--save", metavar="MODEL.json", help="Save the model, for `trigrad predict`.")
@click.option("--plot", metavar="OUT.png", help="Draw the fit.")
@json_option
def command(
    files: tuple[str, ...],
    scheduler: str | None,
    save: str | None,
    plot: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Fit a linear model to a file, a folder or a glob; - is standard input."""
    dataset = read_dataset(files, flags)
    check_outputs([save, plot], dataset.paths)
    if plot:
        from trigrad.reports import figures, fit_plots

        figures.file_format(plot)
    if resolve(flags).solver == "exact" and not plot:
        dataset.held_bytes = 0  # one pass will do
    with ExitStack() as stack:
        source: Any = dataset
        if scheduler:
            from trigrad.reading.cluster import on_cluster

            source = stack.enter_context(on_cluster(dataset, scheduler))
        result = trigrad.fit(source, **flags)
    if save:
        result.save(save)
    if plot:
        figures.save(fit_plots.fit(result, dataset), plot)
    answer(result, as_json, result.succeeded)
