"""The flags that say which columns of a file to use, and how it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import click

from trigrad.errors import InputError
from trigrad.reading.options import DATE_ORDERS, ReadOptions

if TYPE_CHECKING:
    from trigrad.reading.dataset import Dataset

Command = TypeVar("Command", bound=Callable[..., Any])

_COLUMNS = [
    click.option("--target", metavar="COL", help="The column to predict.  [default: the last]"),
    click.option(
        "--features",
        metavar="COL,COL",
        multiple=True,
        help="The columns to predict it from, by name or number.  [default: all of use]",
    ),
    click.option(
        "--categorical", metavar="COL,COL", multiple=True, help="Read these as categories."
    ),
]
_WRITING = [
    click.option("--missing", metavar="TEXT", multiple=True, help="Another mark for no value."),
    click.option("--separator", metavar="SIGN", help="Between cells: a sign, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="The order within 01/02/2024."),
    click.option("--header-row", type=int, metavar="N", help="The header's row, or 0 for none."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number."),
    click.option("--encoding", metavar="NAME", help="The text's encoding, such as cp1252."),
]
_NAMES = ("target", "features", *(field.name for field in fields(ReadOptions)))


def _adding(options: Sequence[Callable[[Any], Any]]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


data_options = _adding(_COLUMNS + _WRITING)
writing_options = _adding(_WRITING)


def take_data_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Remove these flags from a command's keyword arguments, and return those that were given."""
    taken = {name: flags.pop(name, None) for name in _NAMES}
    return {name: value for name, value in taken.items() if value not in (None, ())}


def read_dataset(file: str | Sequence[str], flags: dict[str, Any]) -> Dataset:
    """Read FILE, or several. The flags that say how are removed, and the command's own remain."""
    from trigrad.reading.dataset import read

    return read(file, **take_data_flags(flags))


def refuse_data_flags(flags: dict[str, Any], why: str) -> None:
    """For a command that was given no file: remove these flags, none of which may be set."""
    for name in take_data_flags(flags):
        raise InputError(f"--{name.replace('_', '-')} {why}.")
