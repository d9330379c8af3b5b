"""All backends agree with each other and with outside answers; `compare` sees when they do not."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes

import trigrad
from trigrad.backends import load_backend, numpy_backend
from trigrad.losses import LOSSES
from trigrad.options import resolve
from trigrad.timing.scenarios import Scenario

pytestmark = pytest.mark.usefixtures("all_backends")


def loss_options(loss):
    return {"loss": loss} | ({"delta": 0.8} if loss == "huber" else {})


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", ["gd", "newton", "lbfgs"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_solver_and_dtype(loss, solver, dtype):
    X, y, *_ = Scenario(200, 3, loss).block()
    options = {"l2": 0.01, "sample_weight": np.arange(200) % 3, **loss_options(loss)}
    comparison = trigrad.compare(X, y, solver=solver, dtype=dtype, **options)
    assert comparison.agree and all(fit.converged for fit in comparison.fits.values())
    precise = trigrad.fit(X, y, **options).coef
    assert_allclose(
        comparison.fits["torch"].coef, precise, atol=1e-8 if dtype == "float64" else 1e-4
    )


@settings(max_examples=25)
@given(
    shape=st.sampled_from([(5, 1), (64, 4), (3000, 12)]),
    dtype=st.sampled_from(["float64", "float32"]),
    powers=st.tuples(st.integers(-8, 8), st.integers(-8, 8)),
    offset=st.sampled_from([0, 30, 1e7]),
)
def test_shapes_scales_and_offsets(shape, dtype, powers, offset):
    X, y, *_ = Scenario(*shape).block()
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    comparison = trigrad.compare(
        (X + offset) * 10.0 ** powers[0], y * 10.0 ** powers[1], dtype=dtype
    )
    assert comparison.agree
    for fit in comparison.fits.values():
        found = fit.coef * 10.0 ** (powers[0] - powers[1])
        assert_allclose(found, expected, atol=1e-7 if dtype == "float64" else 1e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_hand_derivatives_pass_the_checker(loss):
    block, function = Scenario(30, 3, loss).block(), resolve(loss_options(loss)).loss_function
    numpy, design = load_backend("numpy"), np.column_stack([np.ones(30), block.X])

    def hessian(params):
        return numpy.gram(numpy.reweigh(block, function, params, 0.0), np.zeros(4))[:-1, :-1]

    report = trigrad.check(
        lambda params: function.formula(np, design @ params, block.y).sum(),
        lambda params: numpy.value_and_grad(block, function, params)[1],
        np.array([0.1, -0.05, 0.02, 0.03]),
        hess=hessian,
    )
    assert report.verdict == "correct" and {"jax", "torch"} <= set(report.references)


def plant(monkeypatch, fault):
    sums = numpy_backend._sums

    def faulty(*arguments):
        value, *gradient = sums(*arguments)
        return np.append(value, fault(np.array(gradient)))

    monkeypatch.setattr(numpy_backend, "_sums", faulty)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "fault",
    [lambda g: g / 2, lambda g: -g, lambda g: g[[0, 2, 1]], lambda g: g * 1.001],
    ids=["factor", "sign", "swapped", "slight"],
)
def test_a_planted_fault_is_named(monkeypatch, fault, dtype):
    plant(monkeypatch, fault)
    comparison = trigrad.compare(*Scenario(100, 2).block()[:2], max_steps=500, dtype=dtype)
    assert (comparison.agree, comparison.differing) == (False, ("numpy",))


def test_autodiff_never_calls_a_hand_derivative(monkeypatch, autodiff_backend):
    monkeypatch.setattr(numpy_backend, "DERIVATIVES", {})
    for loss in LOSSES:
        X, y, *_ = Scenario(100, 2, loss).block()
        assert trigrad.fit(
            X, y, backend=autodiff_backend, solver="gd", **loss_options(loss)
        ).converged


def test_a_rate_that_fails_everywhere_is_no_disagreement():
    with pytest.raises(trigrad.DivergenceError):
        trigrad.compare([1, 2, 3], [3, 5, 7], learning_rate=0.4, scale=False)


def test_real_data_with_the_direct_solver():
    assert trigrad.compare(*load_diabetes(return_X_y=True, scaled=False), solver="exact").agree


def test_pearsons_heights(run, shared_data):
    outcome = run("compare", shared_data / "real/father_son.csv", "--json")
    answer = json.loads(outcome.stdout)
    assert (outcome.exit_code, answer["agree"]) == (0, True)
    for fit in answer["backends"].values():
        assert_allclose([*fit["coef"], fit["intercept"]], [0.5140930386, 33.8866043541], atol=1e-10)
        assert fit["timing"]["first"] > 0 and fit["timing"]["warm"] > 0


def test_the_command_names_the_backend_that_differs(run, monkeypatch):
    plant(monkeypatch, lambda g: g / 2)
    outcome = run("compare", "--plot", "losses.png")
    assert outcome.exit_code == 1 and Path("losses.png").stat().st_size > 1000
    assert "numpy differs from jax and torch in gradients" in outcome.stdout
    assert all(row in outcome.stdout for row in ("final loss", "steps", "first call", "warm"))
