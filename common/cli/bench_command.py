"""trigrad bench"""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import click

import trigrad
from trigrad.cli.check_command import script_options
from trigrad.cli.data_options import data_options, read_dataset, refuse_data_flags
from trigrad.cli.fit_options import fit_flags
from trigrad.cli.output import answer, json_option, note
from trigrad.errors import InputError
from trigrad.saving import check_outputs


def _shapes(context: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> Any:
    for word in words:
        if not re.fullmatch(r"\d[\d,_]{0,20}x\d[\d,_]{0,20}", word):
            raise click.BadParameter(f"write ROWSxCOLUMNS, such as 100000x20, not {word!r}")
    return [tuple(map(int, re.sub("[,_]", "", word).split("x"))) for word in words] or None


@click.command("bench")
@click.argument("script", metavar="[FILE.py[:LOSS[:GRAD]]]", required=False)
@click.option(
    "--shape",
    "shapes",
    metavar="ROWSxCOLUMNS",
    multiple=True,
    callback=_shapes,
    help="Time a built-in loss on this shape; may be repeated.",
)
@fit_flags("loss", "delta", "dtype", "device")
@click.option("--threads", type=int, help="The most threads for each backend.")
@click.option("--baseline", metavar="NAME", help="Whom the ratios refer to. [default: the first]")
@click.option("--timeout", default=120.0, help="Seconds until a job counts as hung. [default: 120]")
@click.option("--remember", is_flag=True, help="Keep the timings, for the backend 'auto'.")
@click.option("--plot", metavar="OUT.png", help="Draw time against size.")
@json_option
@script_options
@click.option(
    "--native",
    metavar="BACKEND=NAME",
    multiple=True,
    help="The script's own version of the loss in a backend: jax=loss_jax.",
)
@data_options
def command(script: str | None, plot: str | None, as_json: bool, **flags: Any) -> None:
    """Time the backends, each in a process of its own.

    Without a script, a built-in loss is timed over a sweep of sizes, or on the rows of --data.
    """
    reading = {name: flags.pop(name) for name in ("data", "at", "args", "returns")}
    native, data = flags.pop("native"), reading["data"]
    if script:
        from trigrad.checking.script import file_of

        refuse_data_flags(flags, "cannot be used with a script")
        if flags["loss"]:
            raise InputError("--loss names a built-in loss. Name a script's as FILE.py:LOSS.")
        flags |= _from_script(script, native, reading)
        inputs = [file_of(script), *filter(None, [data])]
    elif native or any(reading[name] for name in ("at", "args", "returns")):
        raise InputError("--at, --args, --returns and --native need a script.")
    elif data:
        flags["data"] = dataset = read_dataset(str(data), flags)
        inputs = dataset.paths
    else:
        refuse_data_flags(flags, "needs --data")
        inputs = []
    check_outputs([plot], inputs)
    if plot:
        from trigrad.reports import figures, timing_plot

        figures.file_format(plot)  # a bad name should not cost a whole sweep

    result = trigrad.bench(**flags)
    if flags["remember"]:
        note("The timings are remembered. `trigrad backends` shows what auto now picks.")
    if plot:
        figures.save(timing_plot.timings(result), plot)
    answer(result, as_json, result.agree)


def _from_script(script: str, native: tuple[str, ...], reading: dict[str, Any]) -> dict[str, Any]:
    from trigrad.checking.script import file_of, load_script

    load, versions = partial(load_script, **reading, needs_gradient=False), {}
    for word in native:
        backend, _, name = word.partition("=")
        if not name:
            raise InputError(f"Write --native BACKEND=NAME, such as jax=loss_jax, not {word!r}.")
        versions[backend] = load(f"{file_of(script)}:{name}").loss
    return load(script)._asdict() | {"native": versions}
