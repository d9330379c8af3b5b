"""Writes in place, recorded as steps that make new arrays.

NumPy itself works out which entries a view covers: every stand-in that is viewed or written
has a real array as its layout, and the layout's address and strides give the positions.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigrad.checking.tracing.tape import Node, Tape, active


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array whose memory this one views."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Memory:
    """The traced contents of one buffer, shared by all its views."""

    def __init__(self, owner: NDArray[Any], contents: Node | None) -> None:
        self.tape: Tape = active()
        self.tape.memories[id(owner)] = self
        self.version = 0
        self._owner = owner
        self._start = owner.ctypes.data
        # Single entries wait here, so that filling a buffer in a loop takes linear time.
        self._cells: dict[int, Node] = {}
        if contents is None:
            if not owner.flags.forc:
                self.tape.refuse("a write went into memory that NumPy does not own")
            kind = {"b": bool, "c": complex}.get(owner.dtype.kind, float)
            contents = self.tape.constant(np.asarray(owner).ravel("K").copy(), kind)
        self._contents = contents

    def read(self, view: NDArray[Any]) -> Node:
        record = self.tape.record
        if not view.shape:
            position = self._offset(view)
            return self._cells.get(position) or record("index", (self._flat(),), (position,))
        self._flush()
        axes = sorted(range(view.ndim), key=lambda axis: -view.strides[axis])
        if not view.transpose(axes).flags.c_contiguous or not view.size:
            positions = self.tape.constant(self.positions(view), np.intp)
            return record("take", (self._contents, positions))
        # An unbroken stretch of memory needs no list of positions.
        node, start = self._contents, self._offset(view)
        if view.size < self._owner.size:
            node = record("index", (self._flat(),), ((start, start + view.size),))
        if view.flags.c_contiguous:
            return node if node.shape == view.shape else record("reshape", (node,), view.shape)
        node = record("reshape", (node,), view.transpose(axes).shape)
        return record("transpose", (node,), tuple(np.argsort(axes).tolist()))

    def write(self, view: NDArray[Any], values: Node) -> None:
        """Replace all of `view` by `values`, which has its shape."""
        if not view.shape:
            self._cells[self._offset(view)] = values
        elif self._is_whole(view):
            self._contents, self._cells = values, {}
        else:
            self.scatter(self.positions(view), values)
        self.version += 1

    def scatter(self, positions: NDArray[np.intp], values: Node, operation: str = "put") -> None:
        self._flush()
        tape, flat = self.tape, positions.ravel()
        values = tape.record("reshape", (values,), (flat.size,))
        if operation == "put":
            # Of several writes to one entry, NumPy keeps the last.
            distinct, from_end = np.unique(flat[::-1], return_index=True)
            if distinct.size < flat.size:
                kept = tape.constant(flat.size - 1 - from_end, np.intp)
                flat, values = distinct, tape.record("take", (values, kept))
        self._contents = tape.record(
            operation, (self._flat(), tape.constant(flat, np.intp), values)
        )
        self.version += 1

    def positions(self, view: NDArray[Any]) -> NDArray[np.intp]:
        found = np.full(view.shape, self._offset(view), np.intp)
        for axis, stride in enumerate(view.strides):
            np.moveaxis(found, axis, -1)[:] += np.arange(view.shape[axis]) * (
                stride // view.itemsize
            )
        return found

    def _offset(self, view: NDArray[Any]) -> int:
        if view.dtype != self._owner.dtype:
            self.tape.refuse("an array was viewed as another type")
        return int(view.ctypes.data - self._start) // view.itemsize

    def _is_whole(self, view: NDArray[Any]) -> bool:
        return view.size == self._owner.size and view.flags.c_contiguous

    def _flat(self) -> Node:
        if len(self._contents.shape) != 1:
            self._contents = self.tape.record("reshape", (self._contents,), (self._owner.size,))
        return self._contents

    def _flush(self) -> None:
        if self._cells:
            cells, self._cells = self._cells, {}
            self.scatter(np.array(list(cells)), self.tape.record("stack", tuple(cells.values())))
