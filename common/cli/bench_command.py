"""trigrad bench"""

from __future__ import annotations

import re
from typing import Any

import click

import trigrad
from trigrad.cli.data_options import data_options, read_dataset
from trigrad.cli.fit_options import fit_flags
from trigrad.cli.output import answer, json_option
from trigrad.saving import check_outputs


def _shapes(context: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> Any:
    shapes = []
    for word in words:
        if not re.fullmatch(r"\d[\d,_]{0,20}x\d[\d,_]{0,20}", word):
            raise click.BadParameter(f"write ROWSxCOLUMNS, such as 100000x20, not {word!r}")
        shapes.append(tuple(int(re.sub("[,_]", "", side)) for side in word.split("x")))
    return shapes or None


@click.command("bench")
@click.option(
    "--shape",
    "shapes",
    metavar="ROWSxCOLUMNS",
    multiple=True,
    callback=_shapes,
    help="Time this shape; may be repeated.",
)
@click.option("--data", metavar="FILE", help="Time on this file's rows.")
@data_options
@fit_flags("loss", "delta", "dtype", "device")
@click.option("--threads", type=int, help="The most threads for each backend.")
@click.option("--baseline", metavar="NAME", help="Whom the ratios refer to. [default: the first]")
@click.option(
    "--timeout",
    type=float,
    default=120,
    show_default=True,
    help="Seconds after which a job counts as hung.",
)
@click.option("--remember", is_flag=True, help="Keep the timings, for the backend 'auto'.")
@click.option("--plot", metavar="OUT.png", help="Draw time against size.")
@json_option
def command(data: str | None, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Time the backends, each in a process of its own."""
    from trigrad.cli.data_options import take_data_flags

    dataset = read_dataset(data, flags) if data else None
    take_data_flags(flags)
    check_outputs([plot], dataset.paths if dataset else [])
    result = trigrad.bench(data=dataset, **flags)
    answer(result, as_json, result.agree)
