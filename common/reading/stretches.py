"""A text file as stretches of whole rows in UTF-8, whatever its encoding and line ends."""

from __future__ import annotations

import codecs
import io
from collections.abc import Generator
from typing import IO, Any

import numpy as np

from trigrad.errors import InputError
from trigrad.reading.files import File
from trigrad.reading.options import MAX_ROW_BYTES

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_LONGEST_QUOTE = 2**20


def count(data: bytes, sign: str) -> int:
    if sign.encode() not in data:
        return 0
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(sign)))


class Stretches:
    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self._encoding = file, encoding
        with file.reading(), file.open() as stream:
            head = stream.read(2**16)
        self._is_wide = (encoding or "").startswith(("utf-16", "utf-32"))
        if encoding is None and (3 * count(head, "\0") > len(head) or head[:2] in _WIDE_MARKS):
            self._encoding, self._is_wide = self._detect(head), True
        self._has_old_line_ends = count(head, "\r") > head.count(b"\r\n") + head.endswith(b"\r")

    def read(self, size: int) -> Generator[bytes, None, None]:
        with self.file.reading(), self.file.open() as raw:
            stream: IO[Any] = raw
            if self._is_wide or self._has_old_line_ends:  # Latin-1 leaves every byte as it is
                stream = io.TextIOWrapper(raw, self._encoding if self._is_wide else "latin-1")
            while data := self._bytes(stream.read(size)):
                data = self._whole_rows(data.removeprefix(codecs.BOM_UTF8), stream)
                yield data if self._is_wide or data.isascii() else self._in_utf8(data)

    def _bytes(self, data: bytes | str) -> bytes:
        if isinstance(data, bytes):
            return data
        return data.removeprefix("\ufeff").encode("utf-8" if self._is_wide else "latin-1")

    def _whole_rows(self, data: bytes, stream: IO[Any]) -> bytes:
        """Read on to the end of the line, and of a quoted cell that has line breaks in it."""
        lines = [data, self._line(stream)]
        quotes, length = count(data, '"') + lines[1].count(b'"'), 0
        while quotes % 2 and lines[-1] and length < _LONGEST_QUOTE:
            lines.append(self._line(stream))
            quotes, length = quotes + lines[-1].count(b'"'), length + len(lines[-1])
        return b"".join(lines)

    def _line(self, stream: IO[Any]) -> bytes:
        line = stream.readline(MAX_ROW_BYTES)
        if len(line) == MAX_ROW_BYTES:
            raise InputError(
                f"{self.file.name} has a line longer than the limit of {MAX_ROW_BYTES >> 20} MB."
            )
        return self._bytes(line)

    def _in_utf8(self, data: bytes) -> bytes:
        try:
            return data.decode(self._encoding or "utf-8").encode()
        except UnicodeError as error:
            if self._encoding:
                raise InputError(
                    f"{self.file.name} is not {self._encoding} throughout ({error}). "
                    "Name its encoding with --encoding."
                ) from error
        telling = [line for line in data.splitlines() if not line.isascii()]
        self._encoding = self._detect(b"\n".join(telling[:500]))
        return self._in_utf8(data)

    def _detect(self, sample: bytes) -> str:
        import chardet

        guess = chardet.detect(
            sample,
            encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
            prefer_superset=True,
        )
        if guess["encoding"] is None:
            raise InputError(
                f"{self.file.name} is not text, Parquet or a workbook. "
                "If it is text, name its encoding with --encoding."
            )
        # A lone ° or ² shows no language, and is most likely to come from Western Windows.
        return guess["encoding"] if guess["confidence"] > 0.03 else "cp1252"
