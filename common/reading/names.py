"""The names of columns, and finding the one that a user means."""

from __future__ import annotations

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence

from trigrad.errors import InputError
from trigrad.text import listing, suggestion

Wanted = str | int | Iterable[str | int]


def tidy_label(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def quoted(text: str) -> str:
    """A cell for a message, cut short if it is long."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def column_names(header: Sequence[str] | None, width: int) -> tuple[list[str], frozenset[str]]:
    """Distinct names for the columns, and those among them that stand in for a blank header."""
    cells = [tidy_label(cell).lstrip("\ufeff") for cell in header or ()]
    cells += [""] * (width - len(cells))
    taken = set(cells)
    names: dict[str, str] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or str(number)
        while name in names or (name != cell and name in taken):
            name = f"{name} (column {number})"
        names[name] = cell
    unnamed = (name for name, cell in names.items() if not cell and header is not None)
    return list(names), frozenset(unnamed)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For each wanted name that has one, the same name, or the only one like it in other case."""
    wanted, exact = list(wanted), set(names)
    found = {name: name for name in wanted if name in exact}
    if len(found) < len(wanted):
        alike: dict[str, list[str]] = {}
        for name in exact - found.keys():
            alike.setdefault(_loosely(name), []).append(name)
        for name in wanted:
            if name not in found and len(alike.get(_loosely(name), ())) == 1:
                found[name] = alike.pop(_loosely(name))[0]
    return found


def find_name(wanted: str | int, names: Sequence[str], noun: str, place: str) -> str:
    """A name or, where nothing has that name, a number that counts from 1."""
    word = str(wanted)
    if word in names:
        return word
    if found := match_names([word], names):
        return found[word]
    if re.fullmatch(r"\s*[0-9]{1,9}\s*", word) and 1 <= int(word) <= len(names):
        return names[int(word) - 1]
    raise no_such(word, names, noun, place)


def find_columns(wanted: Wanted, names: Sequence[str], place: str) -> list[str]:
    """Columns by name or number. One text may list several, with commas between."""
    exact, found = set(names), []
    for entry in [wanted] if isinstance(wanted, str | int) else wanted:
        text = str(entry)
        if text in exact:
            found.append(text)
            continue
        listed = "," in text and not match_names([text], names)
        words = next(csv.reader([tidy_label(text)], skipinitialspace=True)) if listed else [text]
        found += [find_name(word, names, "column", place) for word in words if word or not listed]
    return found


def no_such(word: str, names: Sequence[str], noun: str, place: str) -> InputError:
    return InputError(
        f"There is no {noun} {word!r} in {place}.{suggestion(word, names)} "
        f"It has {listing(map(quoted, names), most=12)}."
    )
