"""Rows on Dask. Workers compute each block's result, and only results travel."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from trigrad.errors import InputError, require
from trigrad.interface import Block, Part
from trigrad.reading.arrays import as_block, as_matrix, column_names
from trigrad.reading.converting import Misfit
from trigrad.reading.rows import NO_ROWS, Rows
from trigrad.text import counted

if TYPE_CHECKING:
    from trigrad.reading.dataset import Dataset, Piece

dask = require("dask", extra="dask")

_MERGED_AT_ONCE = 8
_SECONDS_TO_CONNECT = 10


class DaskRows(Rows):
    """Dask arrays or data frames. Each of y and the weights may also be held by the caller."""

    can_sample = True

    def __init__(self, X: Any, y: Any, weight: Any) -> None:
        if y is None:
            raise InputError("y is missing. With a Dask data frame, pass one of its columns as y.")
        if hasattr(X, "_meta"):
            self.features = column_names(X._meta)
        self.target = getattr(y, "name", None) if hasattr(y, "divisions") else None
        parts = {"X": X, "y": y} | ({} if weight is None else {"sample_weight": weight})
        if all(hasattr(part, "divisions") for part in parts.values()) and _cut_alike(parts):
            # Their lengths are unknown, and learning them would take a pass.
            pieces = [part.to_delayed() for part in parts.values()]
            self._places: list[Any] = [f"Partition {n}" for n in range(len(pieces[0]))]
        else:
            arrays = _as_matching_arrays(parts)
            pieces = [array.to_delayed().ravel() for array in arrays]
            self._places = list(accumulate(arrays[0].chunks[0][:-1], initial=0))
        self._pieces: list[Any] = [list(parts) for parts in zip(*pieces, strict=True)]

    def total(self, task: Callable[[Block], Part]) -> Part:
        run = dask.delayed(partial(_run_on_chunk, task), name="trigrad-block")
        results = [
            run(place, piece) for place, piece in zip(self._places, self._pieces, strict=True)
        ]
        total: Part = _require_rows(_merge_as_tree(results).compute(optimize_graph=False))
        return total

    def sample(self, stride: int) -> Rows:
        def thin(parts: list[Any]) -> list[Any]:
            return [getattr(part, "iloc", part)[::stride].copy() for part in parts]

        held = dask.persist(
            *(dask.delayed(thin)(piece) for piece in self._pieces), optimize_graph=False
        )
        sample = copy.copy(self)
        sample._pieces = list(held)
        return sample


def _cut_alike(frames: dict[str, Any]) -> bool:
    return len({frame.divisions for frame in frames.values()}) == 1


def _as_matching_arrays(parts: dict[str, Any]) -> list[Any]:
    """Arrays with X's chunks of rows, each as wide as the whole."""
    library = require("dask.array", extra="dask")
    arrays: list[Any] = []
    for label, part in parts.items():
        if hasattr(part, "divisions"):
            array = part.to_dask_array(lengths=True)
        elif np.isscalar(part) and arrays:
            array = library.full(len(arrays[0]), part)
        else:
            array = part if dask.is_dask_collection(part) else library.asarray(np.asarray(part))
        if array.ndim not in (1, 2):
            raise InputError(f"{label} must have one or two dimensions, not {array.ndim}.")
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        rows = arrays[0].chunks[0] if arrays else array.chunks[0]
        if len(array) != sum(rows):
            raise InputError(f"X has {counted(sum(rows), 'row')} but {label} has {len(array):,}.")
        arrays.append(array.rechunk((rows, -1)[: array.ndim]))
    return arrays


def _run_on_chunk(task: Callable[[Block], Part], place: int | str, parts: list[Any]) -> Any:
    X, *rest = parts
    if not len(X) and not len(rest[0]):
        return None
    try:
        first = place if isinstance(place, int) else 0
        return task(as_block(as_matrix(X), *rest)._replace(numbers=range(first, first + len(X))))
    except InputError as error:
        if isinstance(place, int):
            raise
        raise InputError(f"{place}: {error}") from error


class _OnCluster:
    """A dataset whose files the workers read. It stands in for the dataset in `fit`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @property
    def encoding(self) -> Any:
        return self._dataset.encoding

    def rows(self) -> Rows:
        return _PieceRows(self._dataset)


class _PieceRows(Rows):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._pieces = dataset, dataset.pieces()
        self.features, self.target = dataset.encoding.features, dataset.target

    def total(self, task: Callable[[Block], Part]) -> Part:
        read = [
            dask.delayed(partial(_run_on_piece, task, piece), nout=2)() for piece in self._pieces
        ]
        try:
            total, tally = dask.compute(*map(_merge_as_tree, zip(*read, strict=True)))
        except Misfit as misfit:
            self._dataset.reconsider(misfit)
        self._dataset.conclude(tally)
        found: Part = _require_rows(total)
        return found


def _run_on_piece(task: Callable[[Block], Part], piece: Piece) -> tuple[Any, Any]:
    return _merge(task(block) for block in piece() if len(block.y)), piece.tally


@contextmanager
def on_cluster(dataset: Dataset, address: str) -> Iterator[_OnCluster]:
    distributed = require("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            raise InputError(f"The Dask scheduler at {address} has no workers.")
        yield _OnCluster(dataset)


def _merge_as_tree(results: Sequence[Any]) -> Any:
    merge = dask.delayed(_merge)
    while len(results) > 1:
        starts = range(0, len(results), _MERGED_AT_ONCE)
        results = [merge(list(results[start : start + _MERGED_AT_ONCE])) for start in starts]
    return results[0] if results else dask.delayed(None)


def _merge(results: Iterable[Any]) -> Any:
    """The sum of the results, where None is that of no rows."""
    present = (result for result in results if result is not None)
    first = next(present, None)
    return reduce(operator.add, present, first)


def _require_rows(total: Any) -> Any:
    if total is None:
        raise InputError(NO_ROWS)
    return total
