"""Working through rows in pieces that fit the cache, on as many threads as the caller allows."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from itertools import takewhile
from typing import Any

import numpy as np

from trigrad.interface import Part

CHUNK_ELEMENTS = 200_000
# Below this many numbers, starting threads costs more than they save.
_ELEMENTS_PER_THREAD = 700_000


def chunk_rows(width: int) -> int:
    """Rows in a chunk: small enough for the cache, tall enough for a fast matrix product."""
    return max(CHUNK_ELEMENTS // (width + 4), min(2 * width, 2048))


def spans(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def sum_chunks(work: Callable[[slice], Part], rows: int, width: int, size: int = 0) -> Part:
    """The sum of `work` over chunks of the rows, in an order that timing does not affect.

    Floating-point warnings are off in `work`: callers look at the result instead.
    """
    chunks = spans(0, rows, size or chunk_rows(width))

    def run(share: Iterable[slice]) -> Part:
        with np.errstate(all="ignore"):
            total: Part = reduce(operator.add, map(work, share))
        return total

    worthwhile = min(len(chunks), rows * (width + 2) // _ELEMENTS_PER_THREAD)
    if worthwhile < 2:
        return run(chunks)

    from concurrent.futures import ThreadPoolExecutor

    abandoned = threading.Event()

    def run_unless_abandoned(share: list[slice]) -> Part:
        return run(takewhile(lambda _: not abandoned.is_set(), share))

    with _BLAS.borrow_threads() as allowed, ThreadPoolExecutor(allowed) as pool:
        count = min(allowed, worthwhile)
        try:
            others = [pool.submit(run_unless_abandoned, chunks[k::count]) for k in range(1, count)]
            total: Part = reduce(operator.add, (f.result() for f in others), run(chunks[::count]))
        finally:
            abandoned.set()  # after Ctrl-C or an error, the other threads end with their chunk
    return total


class _Blas:
    """Holds BLAS to one thread while ours run. Its limit is global, so fits share one hold."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._allowed = 1
        self._limit: Any = None

    @contextmanager
    def borrow_threads(self) -> Iterator[int]:
        with self._lock:
            if not self._holders:
                pools = _blas_pools()
                self._allowed = min((pool["num_threads"] for pool in pools.info()), default=1)
                self._limit = pools.limit(limits=1)
            self._holders += 1
            mine = max(1, self._allowed // self._holders)
        try:
            yield mine
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()


@cache
def _blas_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_BLAS = _Blas()
