"""trigrad backends"""

from __future__ import annotations

import click

from trigrad.cli.fit_options import fit_flags
from trigrad.cli.output import answer, json_option


@click.command("backends")
@fit_flags("backend", "device", "dtype")
@json_option
def command(as_json: bool, **flags: str | None) -> None:
    """Show what is installed, which backend is chosen, and why."""
    from trigrad.timing.overview import overview

    answer(overview(**flags), as_json)
