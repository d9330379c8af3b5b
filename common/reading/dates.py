"""Dates as people write them, as days since 1970-01-01 UTC."""

from __future__ import annotations

import re
from datetime import date
from functools import lru_cache
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trigrad.interface import Floats
from trigrad.reading.cells import Cells, Mask, days, distinct, to_mask
from trigrad.reading.numerals import without_blanks

_EPOCH = date(1970, 1, 1)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH = "(?:" + "|".join(month[:3] for month in _MONTHS) + r")[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_FORMS = [
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)",
    r"\d{4}[-/]\d\d",
    r"\d{4}年\d{1,2}月(?:\d{1,2}日)?",
    rf"(?:{_DAY}[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/ ]\d{{4}}",
    rf"\d{{4}}[-/ ]{_MONTH}[-/ ]\d{{1,2}}",
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = re.compile(
    r"(?i)(\d\d?):([0-5]\d)(?::([0-6]\d(?:\.\d+)?))? *([ap]m)? *"
    r"(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_SHAPE = rf"(?i)^{_WEEKDAY}(?P<day>{'|'.join(_FORMS)})(?:(?:T|,? +)(?P<time>\d\d?:\d\d.*))?$"


def is_date(text: str) -> bool:
    match = re.match(_SHAPE, text)
    return bool(match and (not match["time"] or _TIME.fullmatch(match["time"])))


def parse_dates(cells: Cells, order: str | None) -> tuple[Floats, Mask | None]:
    """The days, and which cells are not dates. With no order, 01/02/2024 is not one."""
    for zone in (None, "UTC"):
        try:
            cells[:16].cast(pa.timestamp("us", zone))
            return days(cells.cast(pa.timestamp("us", zone))), None
        except pa.ArrowInvalid:
            pass
    cells = without_blanks(cells)
    halves = pc.extract_regex(cells, _SHAPE)
    # Days and times of day repeat, so each distinct one is read once.
    day_texts, day_of = distinct(pc.struct_field(halves, "day"))
    time_texts, time_of = distinct(pc.struct_field(halves, "time"))
    whole = np.array([_day_number(text, order) for text in day_texts])[day_of]
    seconds = np.array([_seconds(text) for text in time_texts])[time_of]
    values = (whole * 86_400 + seconds) / 86_400
    return values, np.isnan(values) & to_mask(cells.is_valid())


@lru_cache(maxsize=2**16)
def _day_number(text: str, order: str | None) -> float:
    words = re.findall(r"\d+|[a-z]{3,}", text.lower())
    readings = {_day_in_order(words, each) for each in _orders(text, words, order)} - {None}
    return nan if len(readings) != 1 or (day := readings.pop()) is None else day


def _orders(text: str, words: list[str], order: str | None) -> list[str]:
    if not words:
        return []
    if words[0].isalpha():
        return ["mdy" if len(words) == 3 else "my"]
    if len(words[0]) == 4:
        return ["ymd"[: len(words)]]
    if words[1].isalpha():
        return ["dmy"]
    if order:
        return [order]
    return ["dmy"] if "." in text else ["dmy", "mdy"]  # nobody puts the month first with dots


def _day_in_order(words: list[str], order: str) -> int | None:
    try:
        field = dict(zip(order, words, strict=True))
        year = int(field["y"])
        if len(field["y"]) <= 2:
            year += 2000 if year < 69 else 1900
        named = [n for n, month in enumerate(_MONTHS, 1) if month.startswith(field["m"])]
        month = named[0] if named else int(field["m"])
        return (date(year, month, int(field.get("d", 1))) - _EPOCH).days
    except ValueError:
        return None


@lru_cache(maxsize=2**17)
def _seconds(text: str) -> float:
    if not text:
        return 0
    match = _TIME.fullmatch(text)
    if not match or int(match[1]) > (12 if match[4] else 24):
        return nan
    hour, minute, second, half, sign, zone_hours, zone_minutes = match.groups("0")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if match[4] else int(hour)
    ahead = (60 * int(zone_hours) + int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 60 * (60 * hours + int(minute) - ahead) + float(second)
