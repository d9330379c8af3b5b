"""The `trigrad` command. Each subcommand is `command` in a module named after it."""

from __future__ import annotations

import os
import warnings
from importlib import import_module
from typing import Any

import click

from trigrad.cli.output import Status, note
from trigrad.errors import DivergenceError, TrigradError, TrigradWarning
from trigrad.text import SHOW_PROGRESS

COMMANDS = ("check", "compare", "bench", "fit", "predict", "plot", "backends")


class Commands(click.Group):
    """Loads a subcommand when it is asked for, and turns errors into one line and a status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"trigrad.cli.{cmd_name}_command").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Left alone, JAX takes most of a GPU's memory and starves PyTorch.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        shown = SHOW_PROGRESS.set(True)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", TrigradWarning)
                warnings.showwarning = lambda message, *_, **__: note(message)
                return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(Status.INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe goes away
        except (TrigradError, OSError, MemoryError) as error:
            note(str(error) or "out of memory", label="error")
            ctx.exit(Status.NO if isinstance(error, DivergenceError) else Status.BAD_INPUT)
        finally:
            SHOW_PROGRESS.reset(shown)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="trigrad")
def main() -> None:
    """Check gradients, time backends and fit linear models on NumPy, JAX and PyTorch."""
