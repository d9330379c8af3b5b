"""What a user can say about a file where the file itself leaves a doubt, and the limits."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass

from trigrad.errors import InputError

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 1_000
MAX_SHEET_CELLS = 50_000_000
MAX_ROW_BYTES = 16 * 2**20

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class ReadOptions:
    """Each is worked out from the file unless it is given."""

    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    missing: Sequence[str] = ()
    categorical: Sequence[str | int] = ()

    def __post_init__(self) -> None:
        words = self.missing if isinstance(self.missing, list | tuple | set) else [self.missing]
        self.missing = tuple(str(word).strip() for word in words)
        if self.separator is not None:
            self.separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not _can_separate(self.separator):
                raise InputError(
                    f"The separator must be one sign, 'tab' or 'space', not {self.separator!r}."
                )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f"The order of dates must be dmy, mdy or ymd, not {self.dates!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError("The header row counts from 1, and is 0 where there is no header.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(f"There is no text encoding called {self.encoding!r}.") from None
            self.encoding = codecs.lookup(self.encoding).name


def _can_separate(sign: str) -> bool:
    return len(sign) == 1 and sign.isascii() and sign not in '"\r\n\0'
