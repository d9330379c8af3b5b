"""How every subcommand answers: results on standard output, notices on standard error."""

from __future__ import annotations

import json
from enum import IntEnum
from typing import Any, Protocol

import click

from trigrad.text import plain

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class Status(IntEnum):
    YES = 0
    NO = 1
    BAD_INPUT = 2
    NO_ANSWER = 3
    INTERRUPTED = 130


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def note(message: object, label: str = "note") -> None:
    click.echo(f"{label}: " + "\n".join(map(plain, str(message).split("\n"))), err=True)


def answer(result: Result, as_json: bool, success: bool | None = True) -> None:
    """Print the result and exit: 0 for success, 1 for a negative answer, 3 for none."""
    if as_json:
        # JSON has no NaN or infinity; a round trip turns them into null.
        strict = json.loads(json.dumps(result.to_dict()), parse_constant=lambda _: None)
        click.echo(json.dumps(strict, indent=2))
    else:
        click.echo(str(result))
    status = {True: Status.YES, False: Status.NO, None: Status.NO_ANSWER}[success]
    click.get_current_context().exit(status)
