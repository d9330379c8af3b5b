"""Where a setting comes from: an argument, the environment, a config file or the default."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from trigrad.errors import InputError

DEFAULTS = {"backend": "auto", "device": None, "dtype": "float64"}
GIVEN = "the argument or flag"
DEFAULT = "the default"


class Choice(NamedTuple):
    value: Any
    origin: str


def configured() -> dict[str, Choice]:
    """What the working folder's config file sets, overlaid with the environment."""
    found = _from_file()
    for setting in DEFAULTS:
        variable = f"TRIGRAD_{setting.upper()}"
        if value := os.environ.get(variable):
            found[setting] = Choice(value.strip().lower(), variable)
    return found


def choose(setting: str, given: str | None = None) -> Choice:
    """The backend, device or dtype in force now, and who decided it."""
    if given is not None:
        return Choice(given, GIVEN)
    return configured().get(setting, Choice(DEFAULTS[setting], DEFAULT))


def _from_file() -> dict[str, Choice]:
    if os.access("trigrad.toml", os.F_OK):
        origin, section = "trigrad.toml", _parse("trigrad.toml")
    elif os.access("pyproject.toml", os.F_OK):
        origin, tools = "[tool.trigrad] in pyproject.toml", _parse("pyproject.toml").get("tool")
        section = tools.get("trigrad", {}) if isinstance(tools, dict) else {}
    else:
        return {}
    if not isinstance(section, dict):
        raise InputError(f'{origin} must be a table of settings, such as backend = "jax".')
    return {key.replace("-", "_"): Choice(value, origin) for key, value in section.items()}


_parsed: dict[bytes, dict[str, Any]] = {}


def _parse(path: str) -> dict[str, Any]:
    """The file as it is now. It is read at every call, but parsed only when it has changed."""
    try:
        with open(path, "rb", buffering=0) as file:
            content = file.read()
        if content not in _parsed:
            import tomllib

            _parsed[content] = tomllib.loads(content.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"The config file {path} cannot be read: {error}") from error
    return _parsed[content]
