"""Arrow arrays of cells, to and from NumPy and Python.

These go through the buffers because Arrow's own conversions import pandas where it is installed,
which takes longer than fitting most files.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trigrad.interface import Floats

Cells = Any  # a pyarrow.Array, for which there are no type hints

Mask = NDArray[np.bool_]


def from_texts(texts: Sequence[str]) -> Cells:
    encoded = [text.encode(errors="replace") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(texts), *buffers)


def from_floats(values: Floats) -> Cells:
    """NaN becomes an empty cell."""
    filled = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.float64(), len(values), [filled, data])


def from_mask(mask: Mask) -> Cells:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits])


def scalar(text: str) -> Any:
    return from_texts([text])[0]


def to_floats(cells: Cells) -> Floats:
    """Numbers, with NaN for an empty cell. The result may be a read-only view."""
    if not len(cells):
        return np.empty(0)
    if cells.type != pa.float64():
        cells = cells.cast(pa.float64(), safe=False)
    filled, data = cells.buffers()
    values = np.frombuffer(data, np.float64, len(cells), 8 * cells.offset)
    return np.where(_bits(filled, cells), values, np.nan) if cells.null_count else values


def to_mask(flags: Cells) -> Mask:
    """Booleans, with False for an empty cell."""
    if not len(flags):
        return np.empty(0, bool)
    filled, data = flags.buffers()
    return _bits(data, flags) & _bits(filled, flags) if flags.null_count else _bits(data, flags)


def _bits(buffer: Any, cells: Cells) -> Mask:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[cells.offset : cells.offset + len(cells)].view(bool)


def joined(cells: Cells) -> bytes:
    """The text of all the cells, end to end."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return b""
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return bytes(memoryview(data)[ends[0] : ends[-1]])


def is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())


def as_text(cells: Cells) -> Cells:
    return cells if is_text(cells) else cells.cast(pa.string())


def matching(cells: Cells, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(cells, pattern))


def emptied(cells: Cells, where: Cells) -> Cells:
    return pc.if_else(where, pa.nulls(len(cells), cells.type), cells)


def distinct(cells: Cells) -> tuple[list[str], NDArray[np.intp]]:
    """The distinct texts, '' last for empty cells, and each cell's place among them."""
    encoded = pc.dictionary_encode(cells)
    texts = [*as_text(encoded.dictionary).to_pylist(), ""]
    return texts, np.nan_to_num(to_floats(encoded.indices), nan=len(texts) - 1).astype(np.intp)


def simplified(cells: Cells) -> Cells:
    """One of four types, whatever the file's own: text, whole number, double or timestamp."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if kind in (pa.string(), pa.float64()) or pa.types.is_integer(kind):
        return cells
    if pa.types.is_floating(kind):
        return cells.cast(pa.float64())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells
    if pa.types.is_duration(kind):
        return from_floats(days(cells))
    try:
        return cells.cast(pa.string())  # decimals too: their digits round to the nearest double
    except pa.ArrowException:
        return from_texts(["" if cell is None else str(cell) for cell in cells.to_pylist()])


def days(cells: Cells) -> Floats:
    """Dates, timestamps and durations in days; the first two count from 1970-01-01 UTC."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = np.timedelta64(1, "D") / np.timedelta64(1, cells.type.unit)
    return to_floats(cells.view(pa.int64())) / float(ticks)
