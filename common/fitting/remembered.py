"""The timings that `trigrad bench --remember` keeps, in the user's cache folder."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from trigrad.backends import BACKENDS
from trigrad.errors import notify

_FORMAT = 1
_DAYS_FRESH = 180


class Measured(NamedTuple):
    work: str  # "fit" with the default solver, or one step of "descent" on the rows
    loss: str
    device: str
    dtype: str
    backend: str
    rows: int
    columns: int
    warm: float  # seconds
    compile: float  # what the first call on a new shape takes beyond that
    imported: float


def path() -> str:
    return (os.environ.get("TRIGRAD_CACHE") or _cache_folder()) + os.sep + "timings.json"


@cache
def _cache_folder() -> str:
    import platformdirs

    return platformdirs.user_cache_dir("trigrad", appauthor=False)


def recall() -> tuple[Measured, ...]:
    """What is remembered and still holds. Anything else is set aside with one notice."""
    file = path()
    if not os.access(file, os.F_OK):
        return ()
    status = os.stat(file)
    return _read(file, status.st_mtime_ns, status.st_size)


def remember(timings: Iterable[Measured]) -> None:
    """Add to what is remembered. New timings of a kind of work replace the old ones."""
    from trigrad import machine
    from trigrad.saving import atomic_output

    new = list(timings)
    kinds = {entry[:4] for entry in new}
    entries = [*(entry for entry in recall() if entry[:4] not in kinds), *new]
    content = {"format": _FORMAT, "taken": time.time(), "machine": machine.describe()}
    os.makedirs(os.path.dirname(path()), exist_ok=True)
    with atomic_output(path()) as file:
        file.write(json.dumps(content | {"timings": [e._asdict() for e in entries]}).encode())


@lru_cache(maxsize=1)
def _read(file: str, *stamp: int) -> tuple[Measured, ...]:
    from trigrad import machine

    try:
        with open(file, "rb") as opened:
            content = json.load(opened)
        if content["format"] != _FORMAT or content["machine"] != machine.describe():
            fault = "stale: the hardware or a version has changed"
        elif time.time() - content["taken"] > _DAYS_FRESH * 86_400:
            fault = f"stale: they are over {_DAYS_FRESH} days old"
        else:
            entries = tuple(Measured(**entry) for entry in content["timings"])
            if all(map(_is_sound, entries)):
                return entries
            fault = "damaged"
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        fault = "damaged"
    notify(f"The timings in {file} are set aside as {fault}. Run `trigrad bench --remember` again.")
    return ()


def _is_sound(entry: Measured) -> bool:
    return (
        all(isinstance(word, str) for word in entry[:5])
        and entry.backend in BACKENDS
        and all(0 < size < math.inf for size in (entry.rows, entry.columns, entry.warm))
        and all(0 <= seconds < math.inf for seconds in (entry.compile, entry.imported))
    )
