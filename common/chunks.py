"""Working through rows in pieces that fit the cache, on as many threads as the caller allows."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np

from trigrad.interface import Part

CHUNK_ELEMENTS = 400_000
# With more columns than this, BLAS's own threads have enough to do.
NARROW = 250
# Below this many numbers, starting threads costs more than they save.
_ELEMENTS_PER_THREAD = 500_000

# glibc gives memory back at once, and faults it in again for the next chunk, until it has seen
# a large array freed. Any NumPy program shows it one sooner or later; this does so now.
np.empty(2**20)


def chunk_rows(width: int) -> int:
    """Rows in a chunk: small enough for the cache, tall enough for a fast matrix product."""
    return max(CHUNK_ELEMENTS // (width + 4), min(3 * width, 2560))


def spans(start: int, stop: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def panels(width: int, most: int) -> list[slice]:
    """Groups of columns. A symmetric product needs only the pairs on and above its diagonal."""
    count = min(width // 32 + 2, most)
    return spans(0, width, -(-width // (4 * count)) * 4)  # the fast kernels take four at a time


def sum_chunks(work: Callable[[slice], Part], rows: int, width: int, size: int = 0) -> Part:
    """The sum of `work` over chunks of the rows, in an order that timing does not affect.

    Floating-point warnings are off in `work`: callers look at the result instead.
    """
    usual = size or chunk_rows(width)

    def run(share: Iterable[slice]) -> Part:
        with np.errstate(all="ignore"):
            total: Part = reduce(operator.add, map(work, share))
        return total

    worthwhile = min(rows // chunk_rows(width), rows * (width + 2) // _ELEMENTS_PER_THREAD)
    if worthwhile < 2:
        return run(spans(0, rows, usual))

    from concurrent.futures import ThreadPoolExecutor

    abandoned = threading.Event()
    with one_blas_thread() as allowed, ThreadPoolExecutor(allowed) as pool:
        count = min(allowed, worthwhile)
        # Long chunks keep threads from queueing for the interpreter; one alone prefers short ones.
        size = size or usual // (4 if count == 1 else 1)
        own, *shares = (
            spans(rows * k // count, rows * (k + 1) // count, size) for k in range(count)
        )
        try:
            others = [
                pool.submit(run, takewhile(lambda _: not abandoned.is_set(), s)) for s in shares
            ]
            total: Part = reduce(operator.add, (other.result() for other in others), run(own))
        finally:
            abandoned.set()  # after Ctrl-C or an error, the other threads end with their chunk
    return total


class _Hold:
    """BLAS's limit is global, so everyone who holds it down shares one record of what it was."""

    lock = threading.Lock()
    holders: ClassVar[list[int]] = []
    allowed = 1
    limit: Any = None


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Keep BLAS's own threads, which spin when idle, out of the way of ours.

    Yields this caller's share of the threads that BLAS was allowed.
    """
    me = threading.get_ident()
    with _Hold.lock:
        if not _Hold.holders:
            pools = _blas_pools()
            _Hold.allowed = min((pool.num_threads for pool in pools.lib_controllers), default=1)
            _Hold.limit = pools.limit(limits=1)
        _Hold.holders.append(me)
        share = max(1, _Hold.allowed // len(set(_Hold.holders)))
    try:
        yield share
    finally:
        with _Hold.lock:
            _Hold.holders.remove(me)
            if not _Hold.holders:
                _Hold.limit.restore_original_limits()


@cache
def _blas_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
