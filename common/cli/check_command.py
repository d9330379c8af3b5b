"""`trigrad check`: is the hand-derived gradient in a script right?"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from trigrad.cli.output import answer, json_option
from trigrad.saving import check_outputs

Command = TypeVar("Command", bound=Callable[..., Any])

_SCRIPT_OPTIONS = (
    click.option(
        "--at",
        metavar="POINT",
        help="The parameters: w=0,b=0 or theta=[1,2] or w=zeros(3) or w=a_name_in_the_script.",
    ),
    click.option(
        "--args",
        metavar="VALUES",
        help="The other arguments, written like --at: x=x_train,lam=0.1.",
    ),
    click.option(
        "--data",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A table that gives the functions their X and, from its last column, their y.",
    ),
    click.option(
        "--returns", metavar="NAMES", help="What the gradient function returns, in order: b,w,loss."
    ),
)


def script_options(command: Command) -> Command:
    """The options that `load_script` takes, for every command that reads a script."""
    for option in reversed(_SCRIPT_OPTIONS):
        command = option(command)
    return command


@click.command()
@click.argument("script", metavar="FILE.py[:LOSS[:GRAD]]")
@script_options
@click.option("--wrt", metavar="NAMES", help="For a method: the attributes that are parameters.")
@click.option("--bounds", metavar="LOW,HIGH", help="Probe only between these: 0,None.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="OUT.png",
    help="Draw the gradient against its reference.",
)
@json_option
def command(
    script: str, bounds: str | None, plot: Path | None, as_json: bool, **options: Any
) -> None:
    """Check a hand-derived gradient, and say what is wrong with it.

    Only the statements that the two functions need are run: no training and no plots.
    """
    from trigrad.checking.checker import check
    from trigrad.checking.script import file_of, load_script, quietly
    from trigrad.checking.script_values import parse_bounds

    check_outputs([plot], [file_of(script), *filter(None, [options["data"]])])
    limits = parse_bounds(bounds) if bounds else None
    with quietly():
        report = check(**load_script(script, **options)._asdict(), bounds=limits)
    if plot:
        from trigrad.reports.figures import save
        from trigrad.reports.gradient_plot import gradient_check

        save(gradient_check(report), plot)
    answer(report, as_json, {"correct": True, "wrong": False}.get(report.verdict))
