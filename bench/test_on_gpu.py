"""The targets on a CUDA card, with the data on the device. They need about 40 GB of its memory."""

import statistics

import numpy as np
import pytest
import torch

import trigrad
from trigrad.backends import has_device, load_backend
from trigrad.interface import Block
from trigrad.losses import Squared
from trigrad.timing.clock import sample

ROWS, COLUMNS = 10_000_000, 100
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


@pytest.fixture(scope="module")
def block():
    torch.manual_seed(0)
    X = torch.randn(ROWS, COLUMNS, dtype=torch.float64, device="cuda")
    X += X[:, :1] + 3
    return Block(X, X.sum(1) + torch.randn_like(X[:, 0]))


@pytest.fixture(params=["torch", "jax"])
def backend(request):
    if not has_device(request.param, "cuda"):
        pytest.skip(f"{request.param} sees no GPU")
    torch.cuda.empty_cache()
    return load_backend(request.param, "cuda")


def test_one_gradient(record, backend, block):
    def copy():
        block.X.clone()
        torch.cuda.synchronize()

    loaded, params = backend.load(block, None), np.linspace(0, 1, COLUMNS + 1)
    expected = block.X.T @ (block.X @ torch.tensor(params[1:], device="cuda") - block.y)
    assert np.allclose(
        backend.value_and_grad(loaded, Squared(), params)[1][1:], expected.cpu().numpy()
    )
    own = statistics.median(sample(lambda: backend.value_and_grad(loaded, Squared(), params), 1))
    # A copy reads X and writes it; a gradient reads it twice.
    share = statistics.median(sample(copy, 1)) / own
    record(f"{share:.0%} of copy bandwidth", "70%", share >= 0.7, torch.cuda.get_device_name())


def test_least_squares(race, backend, block):
    design = torch.column_stack([block.X, torch.ones_like(block.y)])

    def lstsq():
        return torch.linalg.lstsq(design, block.y[:, None]).solution[:-1, 0].cpu().numpy()

    race(
        lambda: trigrad.fit(block.X, block.y, backend=backend.name).coef,
        {"torch.linalg.lstsq": lstsq},
        lambda coef: np.allclose(coef, 1, atol=0.01),
        2,
    )
