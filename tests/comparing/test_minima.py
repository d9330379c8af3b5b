"""`compare` on a user's own loss."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

import trigrad

pytestmark = pytest.mark.usefixtures("all_backends")


def valleys(x):
    return (x**2 - 1) ** 2 + 0.3 * x


def valleys_slope(x):
    return 4 * x * (x**2 - 1) + 0.3


@pytest.mark.parametrize("start", [-3, -0.5, 0.0, 0.1, 0.5, 2, 3])
def test_the_start_decides_between_two_valleys(start):
    left, ridge, right = np.sort(np.roots([4, 0, -4, 0.3]))
    comparison = trigrad.compare(valleys, valleys_slope, start)
    assert comparison.agree and len(comparison.fits) == 3
    for fit in comparison.fits.values():
        assert fit.converged and fit.params == pytest.approx(left if start < ridge else right, 1e-8)


def test_rosenbrock():
    comparison = trigrad.compare(rosen, rosen_der, np.array([-1.2, 1, 0.5]))
    assert comparison.agree and "agree." in str(comparison)
    assert_allclose(comparison.fits["jax"].params, 1, rtol=1e-7)


def cost(x, y, w, b):
    return np.mean((w * x + b - y) ** 2)


def slopes(x, y, w, b):
    return 2 * np.mean(w * x + b - y), 2 * np.mean((w * x + b - y) * x)


LINE = {"at": {"w": 0, "b": 0}, "args": {"x": np.arange(5.0), "y": 3 * np.arange(5.0)}}


def test_named_parameters_with_an_optimum_at_zero():
    comparison = trigrad.compare(cost, slopes, **LINE, returns=("b", "w"))
    assert comparison.agree
    assert comparison.fits["torch"].params == pytest.approx({"w": 3, "b": 0}, abs=1e-8)


@pytest.mark.parametrize("fault", [lambda db, dw: (db + 1, dw), lambda db, dw: (db / 2, dw / 2)])
def test_a_wrong_gradient_is_named_wherever_it_leads(fault):
    def wrong(x, y, w, b):
        return fault(*slopes(x, y, w, b))

    comparison = trigrad.compare(cost, wrong, **LINE, returns=("b", "w"))
    assert (comparison.agree, comparison.differing) == (False, ("numpy",))
    assert "hand gradient is wrong" in str(comparison)


def test_a_step_outside_the_domain_is_taken_back():
    comparison = trigrad.compare(lambda p: p - 0.001 * math.log(p), lambda p: 1 - 0.001 / p, 5.0)
    assert comparison.agree and comparison.fits["numpy"].params == pytest.approx(0.001)


def test_a_loss_without_a_minimum_warns():
    with pytest.warns(trigrad.ConvergenceWarning):
        trigrad.compare(lambda x: 2 * x, lambda x: 2.0, 1.0, max_steps=5)
