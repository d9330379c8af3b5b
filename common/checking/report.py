"""What a check found, as attributes, as text and as JSON."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Floats
from trigrad.text import Printable, counted, listing

_ROWS_SHOWN = 6
_NUMBERS_SHOWN = 8
_ENTRIES_IN_JSON = 1000
_WIDTH = 96


@dataclass(repr=False, eq=False)
class Report(Printable):
    """True only when the verdict is "correct".

    `hand`, `reference` and `wrong` are flat, and hold at `point`: `at` itself, unless the fault
    shows only at a probe. `reference` is NaN for an entry that was not measured on its own.
    """

    verdict: str
    kind: str | None
    cause: str
    subject: str  # "gradient" or "Hessian"
    references: tuple[str, ...]
    point: Any
    probe: str | None  # the point in words, if it is not `at`
    points_checked: int
    hand: Floats
    reference: Floats
    wrong: NDArray[np.bool_]
    name: Callable[[int], str]  # of entry i: "w[2]"
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.verdict == "correct"

    @property
    def at_probe(self) -> bool:
        return self.probe is not None

    @property
    def entries(self) -> list[str]:
        """The names of the wrong entries."""
        return [self.name(int(entry)) for entry in np.flatnonzero(self.wrong)]

    def to_dict(self) -> dict[str, Any]:
        places = map(int, np.flatnonzero(self.wrong)[:_ENTRIES_IN_JSON])
        return {
            "verdict": self.verdict,
            "kind": self.kind,
            "cause": self.cause,
            "subject": self.subject,
            "references": list(self.references),
            "points_checked": self.points_checked,
            "probe": self.probe,
            "size": self.hand.size,
            "wrong_count": int(self.wrong.sum()),
            "entries": [
                {
                    "name": self.name(i),
                    "hand": float(self.hand[i]),
                    "reference": float(self.reference[i]),
                }
                for i in places
            ],
            "notes": self.notes,
        }

    def __str__(self) -> str:
        label = f"{self.verdict} ({self.kind})" if self.kind else self.verdict
        ending = "" if self.cause.endswith(("?", ".")) else "."
        parts = [_paragraph(f"The {self.subject} is {label}: {self.cause}{ending}")]
        if self.probe:
            parts.append(_paragraph(f"This does not show at `at`, but at {self.probe}."))
        if self.wrong.any():
            parts.append(self._table())
        notes = self.notes
        if self.references and self.wrong.any():
            notes = [f"Compared with {listing(self.references)}.", *notes]
        return "\n\n".join(filter(None, [*parts, "\n".join(map(_paragraph, notes))]))

    def _table(self) -> str:
        places = np.flatnonzero(self.wrong)
        rows = [("entry", "yours", "true", "ratio")]
        for entry in map(int, places[:_ROWS_SHOWN]):
            hand, true = float(self.hand[entry]), float(self.reference[entry])
            digits = 7 if f"{hand:.7g}" != f"{true:.7g}" else 12
            ratio = f"{hand / true:.{digits}g}" if true and np.isfinite(hand / true) else ""
            rows.append((self.name(entry), f"{hand:.{digits}g}", f"{true:.{digits}g}", ratio))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  " + "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in rows
        ]
        if places.size > _ROWS_SHOWN or places.size < self.wrong.size:
            lines.append(f"  ({places.size:,} of {counted(self.wrong.size, 'value')} found wrong)")
        return "\n".join(line.rstrip() for line in lines)


def spell_point(x: Floats, wrong: NDArray[np.bool_], name: Callable[[int], str]) -> str:
    """All of a short point; of a long one, the first entries that matter."""
    shown = np.arange(x.size)
    if x.size > _NUMBERS_SHOWN:
        shown = (shown[wrong] if wrong.shape == x.shape and wrong.any() else shown)[:3]
    words = ", ".join(f"{name(int(entry))} = {x[entry]:.6g}" for entry in shown)
    return words if shown.size == x.size else f"a nearby point with {words}"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
