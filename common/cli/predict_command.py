"""`trigrad predict`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

import click

from trigrad.cli.data_options import take_data_flags, writing_options
from trigrad.reading.options import ReadOptions
from trigrad.saving import atomic_output, check_output
from trigrad.text import SHOW_PROGRESS


@click.command("predict")
@click.argument("model_path", metavar="MODEL.json")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--output", "-o", metavar="OUT.csv", help="Write here, not to standard output.")
@writing_options
def command(model_path: str, files: tuple[str, ...], output: str | None, **flags: Any) -> None:
    """Add a saved model's predictions to a table, as its last column.

    FILE is CSV or other text, xlsx or Parquet; a folder or a glob of such parts; or - for
    standard input. Columns are matched by name, and every row is kept.
    """
    from trigrad.fitting.model_file import load
    from trigrad.reading.source import open_source
    from trigrad.reports.predictions import write_predictions

    model = load(model_path)
    source = open_source(files, ReadOptions(**take_data_flags(flags)))
    inputs = [Path(model_path), *source.paths]
    if output is None or output == "-":
        if os.path.isfile("/dev/stdout"):  # the shell's >> could lead to an input
            check_output("/dev/stdout", inputs)
        SHOW_PROGRESS.set(not sys.stdout.isatty())  # a bar would be drawn among the rows
        write_predictions(model, source, sys.stdout.buffer)
        return
    check_output(output, inputs)
    with atomic_output(output) as stream:
        write_predictions(model, source, stream)
