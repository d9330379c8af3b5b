"""The same answers on CUDA. `make gpu` runs these, and fails where there is no card."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trigrad
from trigrad.backends import load_backend
from trigrad.interface import device_of
from trigrad.losses import LOSSES
from trigrad.timing.scenarios import Scenario


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 1e-3)])
@pytest.mark.parametrize("solver", ["auto", "gd", "newton", "lbfgs"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_solver(gpu_backend, loss, solver, dtype, tolerance):
    X, y, *_ = Scenario(40_000, 4, loss).block()
    options = {"loss": loss, "delta": 1 if loss == "huber" else None, "l2": 0.01}
    options["sample_weight"] = np.arange(len(y)) % 3
    result = trigrad.fit(
        X, y, backend=gpu_backend, device="cuda", dtype=dtype, solver=solver, **options
    )
    assert result.converged and result.device == "cuda"
    assert_allclose(result.path[-1], trigrad.fit(X, y, **options).path[-1], atol=tolerance)


def test_data_on_the_device_stays_there(gpu_backend, exact_fit):
    block = Scenario(2048, 3).block()
    X, y, *_ = load_backend(gpu_backend, "cuda").load(block, None)
    result = trigrad.fit(X, y)
    assert (result.backend, result.device) == (gpu_backend, device_of(X))
    assert_allclose(result.path[-1], exact_fit(block.X, block.y), rtol=1e-10)
    assert_allclose(trigrad.fit(X, y, device="cpu").coef, result.coef, rtol=1e-10)


def test_ill_conditioned_columns(gpu_backend, exact_fit):
    x = np.linspace(1, 2, 300)
    X, y = np.vander(x, 8)[:, :-1], np.cos(40 * x)
    result = trigrad.fit(X, y, backend=gpu_backend, device="cuda")
    assert_allclose(result.path[-1], exact_fit(X, y), rtol=1e-11)


def test_the_card_agrees_with_the_cpu(gpu_backend):
    comparison = trigrad.compare(*Scenario(5000, 5).block()[:2], device="cuda")
    assert comparison.agree and comparison.fits[gpu_backend].device == "cuda"


def test_a_users_loss(gpu_backend):
    function = trigrad.value_and_grad(lambda w: np.sin(w).sum(), backend=gpu_backend, device="cuda")
    assert_allclose(function(np.arange(3.0))[1], np.cos(np.arange(3.0)), rtol=1e-13)
