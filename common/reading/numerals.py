"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 12%, 12 kg, (12), and none at all."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trigrad.interface import Floats
from trigrad.reading.cells import (
    Cells,
    Mask,
    emptied,
    from_texts,
    joined,
    matching,
    to_floats,
    to_mask,
)

# Some words mean "no value" anywhere. Others do among numbers, but could name a category.
_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
MISSING = {"", "?", "na", "n/a", "nan", "nat", "null", "<na>", "\\n"} | _SPREADSHEET_ERRORS
NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "..", "...", "none", "n.a.", "-nan", "missing"}
_NO_NUMBER_CELLS = from_texts(sorted(NO_NUMBER))

UNITS = (
    "%|[$€£¥₹₩₽元円]|万元|USD|EUR|GBP|CHF|°[CF]?|[kmμ]?g|[kcmμ]?m[23]?|m[lL]|km/h|m/s|mph|lbs?|oz|ft"
    "|in|inch(?:es)?|sq ?ft|kWh?|hp|bhp|cc|m?s|sec|min|h|hrs?|hours?|days?|months?|years?|yrs?"
)
_UNIT = rf"^[+(-]?(?P<before>{UNITS})? ?[-+(.,\d][-+\d.,' e]*?(?P<after>{UNITS})?\)?$"


def _spelling(decimal: str, groups: str) -> str:
    # Thousands come in threes, or in India in twos above the first three.
    grouped = rf"[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+|[1-9]\d?(?:[{groups}]\d\d)+[{groups}]\d{{3}}"
    digits = rf"(?:\d+|{grouped})"
    if decimal:
        digits = rf"(?:{digits}(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"^[+-]?{digits}(?:[eEdD][+-]\d+|[eE]\d+)?$"


# Marks are the decimal mark and then the one between thousands, as far as each is known.
SPELLINGS = {marks: _spelling(marks[:1], marks[1:] + " '") for marks in ("", ".", ".,", ",.")}
_NUMBER = re.compile(f"{SPELLINGS['.,']}|{SPELLINGS[',.']}")
AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def is_number(text: str) -> bool:
    """Whether one cell looks like a number in any spelling."""
    return bool(_NUMBER.match(text.strip("$€£¥%() \xa0").replace("−", "-").replace("\xa0", " ")))


def parse_numbers(cells: Cells, marks: str, unit: str = "") -> tuple[Floats, Mask | None]:
    """The values, NaN where there is none, and which cells are not numbers, if any may be."""
    plain_will_do = marks.startswith(".") and unit != "%"
    if plain_will_do and (values := cast_numbers(cells)) is not None:
        return values, None
    cells = without_blanks(cells)
    if unit != "%" and (values := _cast_with_mark(cells, marks[:1])) is not None:
        return values, None

    cells = without_unit(normalised(cells), unit)
    wrong = pc.invert(pc.match_substring_regex(cells, SPELLINGS[marks]))
    cells = pc.replace_substring_regex(emptied(cells, wrong), f"[ '{marks[1:]}]", "")
    cells = pc.replace_substring(pc.replace_substring(pc.ascii_lower(cells), "d", "e"), ",", ".")
    if unit == "%":  # moving the point in the text rounds once, where dividing would round twice
        scaled = pc.replace_substring_regex(cells, "^([^e]+)$", r"\1e-2")
        return to_floats(scaled) / np.where(matching(cells, "e"), 100, 1), to_mask(wrong)
    return to_floats(cells), to_mask(wrong)


def cast_numbers(cells: Cells) -> Floats | None:
    """The values if every cell is empty or a number as programs write it."""
    try:
        cells[:16].cast(pa.float64())  # a cast that fails throughout is slow to say so
        return to_floats(cells)
    except pa.ArrowInvalid:
        return None


def _cast_with_mark(cells: Cells, decimal: str) -> Floats | None:
    if decimal != "." and b"." in joined(cells):
        return None
    return cast_numbers(pc.replace_substring(cells, ",", ".") if decimal == "," else cells)


def without_blanks(cells: Cells) -> Cells:
    """Trimmed, and empty where a word stands for no value."""
    cells = pc.utf8_trim_whitespace(cells)
    return emptied(cells, pc.is_in(pc.ascii_lower(cells), value_set=_NO_NUMBER_CELLS))


def normalised(cells: Cells) -> Cells:
    """ASCII digits, spaces and signs, with the minus in front."""
    text = joined(cells)
    if not text.isascii():
        # NFKC would make 102 of 10².
        cells = pc.replace_substring_regex(cells, r"(\d)\p{No}", r"\1?")
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), "[−–]", "-")
        cells = pc.replace_substring_regex(pc.replace_substring(cells, "’", "'"), r"\p{Cf}", "")
    if b"(" in text:
        cells = pc.replace_substring_regex(cells, r"^([^\d(]*)\((.+)\)$", r"-\1\2")
    if b"-" in text:
        cells = pc.replace_substring_regex(cells, r"^([\d.,]+)-$", r"-\1")
    return cells


def commonest_unit(cells: Cells) -> str:
    """The currency, percent sign or unit that most of the first cells carry, if any."""
    found = [re.match(_UNIT, text) for text in cells.drop_null()[:100].to_pylist()]
    units = [match["before"] or match["after"] or "" for match in found if match]
    return max(sorted(set(units)), key=units.count, default="")


def without_unit(cells: Cells, unit: str) -> Cells:
    if not unit:
        return cells
    if unit == "%":  # 12 among percentages could be 12% or 1200%, so it is made to fail
        cells = pc.replace_substring_regex(cells, r"(\d)$", r"\1?")
    sign = "".join(f"[{char}]" for char in unit)
    return pc.replace_substring_regex(cells, f"^([+-]?){sign} *| *{sign}$", r"\1")
