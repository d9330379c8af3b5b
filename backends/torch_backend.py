"""PyTorch: autograd differentiates each loss's formula, on the CPU or a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from trigrad.chunks import chunk_rows, panels, spans
from trigrad.errors import BackendError
from trigrad.interface import Array, Block, Floats, Frame, State, Step
from trigrad.losses import Loss

if TYPE_CHECKING:
    from trigrad.autodiff import Autodiff

_GPU_LANES = 128
# The backward pass finds a piece of this size still in the processor's largest cache.
_CPU_PIECE_ELEMENTS = 2_000_000


@dataclass(frozen=True)
class TorchBackend:
    device: str
    dtype: str
    name = "torch"

    def __post_init__(self) -> None:
        if (self.device, self.dtype) == ("mps", "float64"):
            raise BackendError("Apple's MPS has no float64. Ask for dtype float32, or use the CPU.")

    @staticmethod
    def devices() -> list[str]:
        cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        return ["cpu", *cards, *(["mps"] if torch.backends.mps.is_available() else [])]

    @property
    def target(self) -> torch.device:
        return torch.device(self.device)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Autograd on and autocast off, with the caller's settings back afterwards."""
        try:
            with (
                torch.inference_mode(False),
                torch.enable_grad(),
                torch.autocast(self.target.type, enabled=False),
            ):
                yield
        except torch.OutOfMemoryError as error:
            raise BackendError.out_of_memory(self.name, self.device) from error

    def gram(self, block: Block, shift: Floats) -> Floats:
        rows, width = block.X.shape
        padded = -(-(width + 2) // 4) * 4  # MKL is twice as fast on a multiple of four columns
        # One tall product would keep one core busy, so lanes of rows are multiplied as a batch.
        lanes = torch.get_num_threads() if self.device == "cpu" else _GPU_LANES
        height = min(chunk_rows(width) // 2, rows)
        lanes = max(1, min(lanes, rows // height, 2**24 // padded**2))
        with self.scope():
            centre = self._tensor(shift.astype(self._widest))
            buffer = torch.ones((lanes * height, padded), **self._product_format)
            design = buffer.view(lanes, height, padded)
            gram = centre.new_zeros((lanes, padded, padded))
            products = [
                (gram[:, panel, panel.start :], design[..., panel].mT, design[..., panel.start :])
                for panel in (panels(padded, 4) if rows > 1000 else [slice(0, padded)])
            ]
            for span in spans(0, rows, len(buffer)):
                X, y, weight = map(self._tensor, block.take(span)[:3])
                filled = buffer[: len(y), : width + 2]
                if len(y) < len(buffer):
                    buffer[len(y) :] = 0
                torch.sub(X, centre[:-1], out=filled[:, 1:-1])
                torch.sub(y, centre[-1:], out=filled[:, -1])
                if weight is not None:
                    filled[:, 0] = 1
                    filled *= weight.sqrt()[:, None]
                for total, left, right in products:
                    total += left @ right
            upper = gram.sum(0)[: width + 2, : width + 2]
            return _floats(upper.triu() + upper.triu(1).T)

    def load(self, block: Block, shift: Floats | None) -> Block:
        with self.scope():
            X, y, weight = map(self._tensor, block[:3])
            if shift is not None:
                X = X - self._tensor(shift.astype(self._widest))
            return Block(*(None if part is None else self._cast(part) for part in (X, y, weight)))

    def value_and_grad(self, block: Block, loss: Loss, params: Floats) -> tuple[float, Floats]:
        with self.scope():
            value, gradient = _sums(block, loss, self._small(params))
            return float(value), _floats(gradient)

    def reweigh(self, block: Block, loss: Loss, params: Floats, floor: float) -> Block:
        with self.scope():
            z = _scores(block, self._small(params)).requires_grad_()
            total = loss.formula(torch, z, block.y).sum()
            (first,) = torch.autograd.grad(total, z, create_graph=True)
            weight = torch.autograd.grad(first.sum(), z)[0] + floor
            return block._replace(weight=weight if block.weight is None else weight * block.weight)

    def repeat(
        self, step: Step[State], state: Any, count: int, block: Block, loss: Loss, frame: Frame
    ) -> tuple[State, Floats, Floats]:
        with self.scope():
            state, frame = state._make(map(self._small, state)), Frame(*map(self._small, frame))
            evaluate = partial(frame.evaluate, partial(_sums, block, loss))
            values, positions = [], []
            for _ in range(count):
                state = step(evaluate, state)
                values.append(state.value)
                positions.append(state.position)
            state = state._make(map(_floats, state))
            return state, _floats(torch.stack(values)), _floats(torch.stack(positions))

    def autodiff(self) -> Autodiff:
        from trigrad.backends.torch_autodiff import TorchAutodiff

        return TorchAutodiff(self)

    @property
    def _widest(self) -> str:
        return "float32" if self.device == "mps" else "float64"

    @property
    def _product_format(self) -> dict[str, Any]:
        # A caller's TF32 setting is global, so it is sidestepped rather than switched off.
        coarse = torch.backends.cuda.matmul.fp32_precision == "tf32"
        dtype = getattr(torch, self._widest if coarse else self.dtype)
        return {"dtype": dtype, "device": self.target}

    def _tensor(self, array: Array) -> Any:
        """The array on the device, sharing its memory where that is possible."""
        if array is None:
            return None
        if isinstance(array, np.ndarray):
            if array.dtype == np.float64 and self.device == "mps":
                array = array.astype(np.float32)
            if min(array.strides) < 0 or any(step % array.itemsize for step in array.strides):
                array = array.copy()
        tensor = array.detach() if isinstance(array, Tensor) else from_dlpack(array)
        # Autograd cannot save a tensor that was made in inference mode.
        return tensor.to(self.target, copy=tensor.is_inference())

    def _cast(self, tensor: Tensor) -> Tensor:
        return tensor.to(getattr(torch, self.dtype))

    def _small(self, array: Array) -> Tensor:
        return torch.from_numpy(np.array(array, self.dtype)).to(self.target)


def _scores(block: Block, params: Tensor) -> Tensor:
    lanes = torch.get_num_threads()
    if not block.X.is_cpu or block.X.numel() < 200_000 or len(block.X) % lanes:
        return torch.addmv(params[0], block.X, params[1:])
    # MKL's matrix-vector product keeps to one core, but a batch of them does not.
    batch = block.X.unflatten(0, (lanes, -1)).mT
    return torch.bmm(params[1:].expand(lanes, 1, -1), batch).view(-1) + params[0]


def _sums(block: Block, loss: Loss, params: Tensor) -> tuple[Tensor, Tensor]:
    rows, width = block.X.shape
    lanes = torch.get_num_threads()
    size = (_CPU_PIECE_ELEMENTS // (width + 4) // lanes + 1) * lanes
    if block.X.is_cpu and rows > size:
        parts = [_sums(block.take(span), loss, params) for span in spans(0, rows, size)]
        totals, gradients = map(torch.stack, zip(*parts, strict=True))
        return totals.sum(), gradients.sum(0)
    params = params.detach().requires_grad_()
    values = loss.formula(torch, _scores(block, params), block.y)
    total = values.sum() if block.weight is None else values @ block.weight
    return total.detach(), torch.autograd.grad(total, params)[0]


def _floats(tensor: Tensor) -> Floats:
    return np.array(tensor.cpu().numpy(), np.float64)
