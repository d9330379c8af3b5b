"""Text for people: tables, lists of names and progress bars. Users' text stays text."""

from __future__ import annotations

import difflib
import html
import io
import sys
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

# The command turns this on; a library call draws nothing unless its purpose is to take long.
SHOW_PROGRESS: ContextVar[bool] = ContextVar("show_progress", default=False)
_SECONDS_BEFORE_BAR = 0.5


class Printable:
    """A result whose `str` is also what a prompt and a notebook show."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def plain(text: object) -> str:
    """Spell out control characters, so that a name from a file cannot steer a terminal."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs") else char
        for char in str(text)
    )


def listing(names: Iterable[object], most: int = 8) -> str:
    """'a, b and c', cut short with a count when there are many."""
    words = [plain(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest known word, or nothing."""
    spelled = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), spelled, n=1)
    return f" Did you mean {spelled[nearest[0]]!r}?" if nearest else ""


def duration(seconds: float) -> str:
    """Three digits in the unit that suits them."""
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them flush left, the rest flush right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        grid.add_column(Text(plain(title)), justify="left" if index < left else "right")
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    page = io.StringIO()
    Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. A bar appears on a terminal once the work proves long."""
    if not (SHOW_PROGRESS.get() and sys.stderr.isatty()):
        yield lambda amount: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(escape(plain(label)), total=total)
    due = time.monotonic() + _SECONDS_BEFORE_BAR
    with ExitStack() as shown:

        def advance(amount: float) -> None:
            bar.advance(task, amount)
            if not bar.live.is_started and time.monotonic() > due:
                shown.enter_context(bar)

        yield advance
