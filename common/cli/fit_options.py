"""The options of `trigrad.fit` as flags."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from trigrad.options import OPTIONS


def fit_flags(
    *names: str, without: tuple[str, ...] = (), defaults: dict[str, Any] | None = None
) -> Callable[[Any], Any]:
    """Flags for the named options, or for all. One that is not typed arrives as None.

    `defaults` are shown in the help, for a command whose own differ from those of `fit`.
    """

    def add(command: Any) -> Any:
        for name in reversed(names or tuple(OPTIONS)):
            default = (defaults or {}).get(name, OPTIONS[name].default)
            if name not in without and (flag := _flag(name, default)):
                command = flag(command)
        return command

    return add


def _flag(name: str, default: Any) -> Callable[[Any], Any] | None:
    option, flag = OPTIONS[name], "--" + name.replace("_", "-")
    kind, meaning = option.metadata["kind"], option.metadata["meaning"]
    if name == "init":
        return click.option(flag, metavar="B,W,...", callback=_numbers, help=meaning)
    if kind is None:
        return None
    if kind.convert is bool:
        both = f"{flag}/--no-{flag[2:]}"
        return click.option(
            both, default=None, help=f"{meaning} [default: {'yes' if default else 'no'}]"
        )
    if default is not None:
        meaning += f" [default: {default}]"
    choices = f"[{'|'.join(kind.choices)}]" if kind.choices else None
    return click.option(flag, type=kind.convert, metavar=choices, help=meaning)


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    return text and [click.FLOAT(word, parameter, context) for word in text.split(",")]
