"""One table, from however many parts, read chunk by chunk on several threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from trigrad.errors import InputError, notify
from trigrad.reading.cells import Cells, as_text, distinct, emptied, from_mask, is_text, to_floats
from trigrad.reading.files import File, find_files, partition_keys
from trigrad.reading.names import match_names, no_such
from trigrad.reading.options import ReadOptions
from trigrad.reading.parts import Chunk, FramePart, Loader, ParquetPart, Part, PartitionPart, Plain
from trigrad.text import listing, progress

Result = TypeVar("Result")

_THREADS = min(pa.cpu_count(), 8)
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_frame(source: Any) -> bool:
    return isinstance(source, Mapping) or hasattr(type(source), "columns")


def open_source(source: Any, options: ReadOptions) -> Source:
    if is_frame(source):
        return Source([FramePart(source)], options)
    files = find_files(source)
    parts: list[Part] = []
    for file in files:
        parts.append(_open_part(file, options, parts[-1] if parts else None))
    parts = [
        PartitionPart(part, keys) if keys and part.names and part.has_header else part
        for part, keys in zip(parts, partition_keys(files), strict=True)
    ]
    return Source(parts, options, files)


def _open_part(file: File, options: ReadOptions, sibling: Part | None) -> Part:
    """What a file holds decides how it is read, whatever it is called."""
    if file.magic.startswith(b"PAR1") or (file.size and file.path.suffix.lower() == ".parquet"):
        return ParquetPart(file)
    if file.magic.startswith(_WORKBOOK_MAGIC):
        from trigrad.reading.workbooks import SheetPart

        return SheetPart(file, options)
    from trigrad.reading.delimited import DelimitedPart

    return DelimitedPart(file, options, sibling)


class Source:
    """The first part that is not empty names the columns, and the rest are matched to it."""

    def __init__(
        self, parts: Sequence[Part], options: ReadOptions, files: Sequence[File] = ()
    ) -> None:
        self.options, self.files = options, files
        self.parts = [part for part in parts if part.names]
        self.name = parts[0].name + (f" and {len(parts) - 1:,} more" if len(parts) > 1 else "")
        if not self.parts:
            raise InputError(f"There is nothing in {self.name}.")
        self.first = next((part for part in self.parts if part.rows), self.parts[0])
        self.names = self.first.names
        self.rows = sum(part.rows for part in self.parts)
        self.paths = [file.origin for file in files]
        self._empty = [part.name for part in parts if not part.names]
        self._told: set[str] = set()

    def map(
        self,
        work: Callable[[Chunk], Result],
        names: Sequence[str],
        label: str,
        plain: Plain | None = None,
    ) -> Iterator[Result]:
        """The work's result for each chunk of these columns, in order."""
        loaders = self._loaders(names, plain or {})
        first = list(islice(loaders, 2))
        if len(first) < 2:
            yield from (work(load()) for load, _ in first)
            return
        ahead: deque[tuple[Future[Result], float]] = deque()
        with ThreadPoolExecutor(_THREADS) as pool, progress(label, self.rows) as advance:
            jobs = (
                (pool.submit(_apply, work, load), rows)
                for load, rows in chain((first.pop(0) for _ in range(2)), loaders)
            )
            ahead.extend(islice(jobs, _THREADS))
            while ahead:
                ahead.extend(islice(jobs, 1))
                job, rows = ahead.popleft()
                yield job.result()
                advance(rows)
        for file in self.files:
            file.check_unchanged()

    def sample(self, names: Sequence[str]) -> list[Chunk]:
        """The first chunk, if there is one."""
        return [load() for load, _ in islice(self._loaders(names, {}), 1)]

    def _loaders(self, names: Sequence[str], plain: Plain) -> Iterator[Loader]:
        for part in self.parts:
            if part.rows:
                own = self._own_names(part, names)
                own_plain = {
                    old: plain[new] for old, new in zip(own, names, strict=True) if new in plain
                }
                for load, share in part.loaders(own, own_plain):
                    yield partial(_renamed, load, own, names), share * part.rows

    def _own_names(self, part: Part, names: Sequence[str]) -> list[str]:
        # `split` leaves the header in the first part only.
        if not part.has_header and len(part.names) == len(self.names):
            found = dict(zip(self.names, part.names, strict=True))
        elif not part.has_header:
            raise InputError(f"{part.name} has no header, and is not as wide as the first part.")
        else:
            found = match_names(names, part.names)
        for name in names:
            if name not in found:
                raise no_such(name, part.names, "column", part.name)
        return [found[name] for name in names]

    def shares(self) -> list[Source]:
        """Sources that together hold these rows, small enough to send to a worker."""
        shares = []
        for share in chain.from_iterable(part.shares() for part in self.parts if part.rows):
            shares.append(Source([share], self.options))
            shares[-1].names = self.names
        return shares

    def cells(self, chunk: Chunk, name: str) -> Cells:
        """A column of the chunk, empty where it holds one of the user's marks for no value."""
        cells, words = chunk.cells[name], self.options.missing
        if not words:
            return cells
        numbers = [number for number in map(_number, words) if number is not None]
        if is_text(cells) or pa.types.is_temporal(cells.type):
            texts, text_of = distinct(as_text(cells))
            folded = {word.casefold() for word in words}
            marks = [t.strip().casefold() in folded or _number(t) in numbers for t in texts]
            return emptied(cells, from_mask(np.array(marks)[text_of]))
        return emptied(cells, from_mask(np.isin(to_floats(cells), numbers)))

    def give_notices(self) -> None:
        """Tell, once, what was passed over in the parts read so far."""
        notices = list(dict.fromkeys(chain.from_iterable(part.notices for part in self.parts)))
        if len(notices) > 4:
            notices[3:] = ["Other parts have such rows too."]
        if self._empty:
            notices.append(f"Nothing is in {listing(self._empty)}.")
        named = (part.names for part in self.parts if part.has_header and part is not self.first)
        later = list(dict.fromkeys(chain.from_iterable(named)))
        if extra := [name for name in later if not match_names([name], self.names)]:
            notices.append(f"Not in {self.first.name}, and so not read: {listing(extra)}.")
        for notice in notices:
            if notice not in self._told:
                self._told.add(notice)
                notify(notice)


def _apply(work: Callable[[Chunk], Result], load: Callable[[], Chunk]) -> Result:
    return work(load())


def _renamed(load: Callable[[], Chunk], own: Sequence[str], names: Sequence[str]) -> Chunk:
    chunk = load()
    return replace(
        chunk, cells={new: chunk.cells[old] for old, new in zip(own, names, strict=True)}
    )


def _number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None
