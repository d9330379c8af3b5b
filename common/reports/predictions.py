"""A table with its predictions, as CSV in which text stays text and numbers stay numbers."""

from __future__ import annotations

import re
from functools import partial
from itertools import count
from typing import BinaryIO

import numpy as np
import pyarrow.compute as pc

from trigrad.fitting.model import Model
from trigrad.fitting.predicting import Scorer
from trigrad.interface import Floats
from trigrad.losses import LOSSES
from trigrad.reading.cells import Cells, as_text, from_floats, from_texts, is_text, joined, scalar
from trigrad.reading.numerals import UNITS, cast_numbers
from trigrad.reading.parts import Chunk
from trigrad.reading.source import Source
from trigrad.text import plain

# Control characters but for tabs and line breaks, and the marks that turn text around.
_STEERING = "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r[^\n]|\r$"
_FORMULA = r"^[\s\pZ]*[=+@＝＋－＠-]|^[\t\r]"
_SIGNED_NUMBER = rf"^ *[+-](?:(?:{UNITS})?[.,]?\d[\d.,'\pZ]*(?:[eE][+-]?\d+)?(?:{UNITS})?)? *$"
_NOTHING, _COMMA, _QUOTE, _APOSTROPHE, _NEWLINE = map(scalar, ["", ",", '"', "'", "\n"])


def write_predictions(model: Model, source: Source, stream: BinaryIO) -> None:
    names = ["" if name in source.first.unnamed else name for name in source.names]
    titles = ("prediction" if number == 1 else f"prediction_{number}" for number in count(1))
    title = next(each for each in titles if each not in names)
    header = _lines([from_texts([name]) for name in [*names, title]])
    for lines in Scorer(model, source).map(partial(_predicted, model), source.names):
        stream.write(header)  # only now, so that a table refused at once leaves no output
        stream.write(lines)
        header = b""
    stream.write(header)
    stream.flush()


def _predicted(model: Model, chunk: Chunk, scores: Floats) -> bytes:
    with np.errstate(over="ignore", invalid="ignore"):
        predictions = LOSSES[model.loss].predict(scores)
    return _lines([*chunk.cells.values(), from_floats(predictions)])


def _lines(columns: list[Cells]) -> bytes:
    *first, last = map(_harmless, columns)
    last = pc.binary_join_element_wise(last, _NEWLINE, _NOTHING, null_handling="replace")
    return joined(pc.binary_join_element_wise(*first, last, _COMMA, null_handling="replace"))


def _harmless(cells: Cells) -> Cells:
    if not is_text(cells) or cast_numbers(cells) is not None:
        return as_text(cells)
    text = joined(cells).decode(errors="replace")
    if not text.isprintable() and pc.any(pc.match_substring_regex(cells, _STEERING)).as_py():
        spelled = partial(re.sub, _STEERING, lambda match: plain(match[0]))
        cells = from_texts([spelled(cell or "") for cell in cells.to_pylist()])
    if any(sign in text for sign in "=+-@＝＋－＠\t\r"):
        is_formula = pc.and_not(
            pc.match_substring_regex(cells, _FORMULA),
            pc.match_substring_regex(cells, _SIGNED_NUMBER),
        )
        cells = pc.if_else(is_formula, _around(_APOSTROPHE, cells, _NOTHING), cells)
    if any(sign in text for sign in '",;\t\r\n'):
        in_quotes = _around(_QUOTE, pc.replace_substring(cells, '"', '""'), _QUOTE)
        cells = pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), in_quotes, cells)
    return cells


def _around(before: Cells, cells: Cells, after: Cells) -> Cells:
    return pc.binary_join_element_wise(before, cells, after, _NOTHING)
