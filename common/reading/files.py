"""Finding the files that a user means, and opening them as often as a fit needs."""

from __future__ import annotations

import glob
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa

from trigrad.errors import InputError, notify
from trigrad.text import listing, suggestion

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
# In a folder, only the first of these kinds that is present counts, so a README.txt is no part.
_PART_NAMES = [
    re.compile(rf"(?i)(?:{kind})(?:\.(?:gz|bz2|zst))?$")
    for kind in (r"\.(?:csv|tsv|parquet|pq|parq|xlsx)", r"\.(?:txt|dat|data)", r"^[^.]+")
]


class File:
    """A file that must stay as it was when it was first seen."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self.path, self.name = path.absolute(), name or str(path)
        self.origin = self.path  # for a copy of standard input, where that came from
        try:
            self._state = self._current_state()
            with path.open("rb") as stream:
                self.magic = stream.read(8)
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error
        self.size = self._state[0]
        self.compression = next(
            (name for magic, name in _COMPRESSED.items() if self.magic.startswith(magic)), None
        )

    def _current_state(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def check_unchanged(self) -> None:
        if not self.path.exists() or self._current_state() != self._state:
            raise InputError(f"{self.name} changed while it was being read.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name this file in whatever goes wrong with it."""
        self.check_unchanged()
        try:
            yield
        except (OSError, UnicodeError, pa.ArrowException) as error:
            self.check_unchanged()
            raise InputError(f"{self.name} is damaged or cannot be read: {error}") from error
        self.check_unchanged()

    def open(self) -> IO[bytes]:
        if self.compression:
            return io.BufferedReader(pa.input_stream(self.path, compression=self.compression))
        return self.path.open("rb")


def find_files(source: Any) -> list[File]:
    """A path, a folder, a glob, '-', an open file, or a list of these."""
    if isinstance(source, list | tuple) and source:
        return [file for each in source for file in find_files(each)]
    if hasattr(source, "read"):
        return [_spooled(source, str(getattr(source, "name", "the input")))]
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Expected a path, an open file or a data frame, not {source!r:.60}.")
    if source == "-":
        if sys.stdin.isatty():
            raise InputError("Nothing is piped to standard input. Name a file.")
        return [_spooled(sys.stdin.buffer, "standard input")]
    if not os.fspath(source):
        raise InputError("The file's name is empty.")
    path = Path(os.path.expanduser(source))
    if path.is_file():
        return [File(path)]
    if path.is_dir():
        return _files_in(path)
    if path.exists():  # a pipe, as the shell's <(...) makes
        with path.open("rb") as stream:
            return [_spooled(stream, str(path))]
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
    if files := [File(match) for match in _in_order(matches) if _is_visible_file(match)]:
        return files
    nearby = os.listdir(path.parent) if path.parent.is_dir() else []
    raise InputError(f"There is no file {path}.{suggestion(path.name, nearby)}")


def partition_keys(files: list[File]) -> list[dict[str, str]]:
    """For each file, its folders of the form key=value, below those that all files share."""
    shared = len(Path(os.path.commonpath([file.path.parent for file in files])).parts)
    return [
        {
            unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for key, sign, value in (name.partition("=") for name in file.path.parts[shared:-1])
            if key and sign
        }
        for file in files
    ]


def _files_in(folder: Path) -> list[File]:
    paths = [
        path
        for path in _in_order(list(folder.rglob("*")))
        if _is_visible_file(path) and not any(map(_is_hidden, path.relative_to(folder).parts))
    ]
    for kind in _PART_NAMES:
        if parts := [path for path in paths if kind.search(path.name)]:
            if others := [path.name for path in paths if not kind.search(path.name)]:
                notify(f"Not read from {folder}, by the ending of the name: {listing(others)}.")
            return [File(path) for path in parts]
    raise InputError(f"The folder {folder} holds no CSV or Parquet files.")


def _is_hidden(name: str) -> bool:
    """Spark leaves _SUCCESS and .crc files beside its parts, and Excel ~$ files."""
    return name.startswith((".", "_", "~$"))


def _is_visible_file(path: Path) -> bool:
    return path.is_file() and not _is_hidden(path.name)


def _in_order(paths: list[Path]) -> list[Path]:
    """By name, with part 10 after part 9."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _spooled(stream: IO[Any], name: str) -> File:
    """A private copy of what can be read only once. It lasts as long as the result."""
    handle, path = tempfile.mkstemp(prefix="trigrad-")
    try:
        is_text = isinstance(stream.read(0), str)
        with (
            open(handle, "w", encoding="utf-8", newline="")
            if is_text
            else open(handle, "wb") as copy
        ):
            shutil.copyfileobj(stream, copy)
        file = File(Path(path), name)
    except BaseException:
        os.unlink(path)
        raise
    with suppress(AttributeError, OSError):
        file.origin = Path(f"/dev/fd/{stream.fileno()}")
    weakref.finalize(file, os.unlink, path)
    return file
