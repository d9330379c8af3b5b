"""Plain gradient descent, against runs worked out elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import trigrad

X, Y = [1, 2, 3], [3, 5, 7]


@pytest.fixture(params=[True, False], ids=["compressed", "on the rows"])
def descend(request, backend):
    def run(X, y, **options):
        return trigrad.fit(X, y, backend=backend, scale=False, compress=request.param, **options)

    return run


def python_loop(x, y, b, w, rate, steps, momentum=0.0):
    """Descent on the mean squared error. Each row is the loss, the intercept and the slope."""
    trace, vb, vw = [], 0.0, 0.0
    for _ in range(steps + 1):
        errors = [w * xi + b - yi for xi, yi in zip(x, y, strict=True)]
        trace.append((sum(e * e for e in errors) / len(x), b, w))
        vb = momentum * vb - rate * 2 * sum(errors) / len(x)
        vw = momentum * vw - rate * 2 * sum(map(float.__mul__, errors, x)) / len(x)
        b, w = b + vb, w + vw
    return np.array(trace)


def noisy_line(noise):
    x = np.linspace(0, 10, 100)
    return x, 3 * x + 7 + noise * np.random.default_rng(0).normal(size=100)


def test_one_step(descend):
    result = descend(X, Y, learning_rate=0.1, max_steps=1, tol=0)
    assert result.history[0] == pytest.approx(83 / 6, rel=1e-14)
    assert_allclose(result.path, [[0, 0], [0.5, 17 / 15]], rtol=1e-14)
    assert (result.stop, result.succeeded, result.converged) == ("max_steps", True, False)


def test_ten_steps(descend):
    result = descend(X, Y, learning_rate=0.1, max_steps=10, tol=0)
    assert_allclose(result.path[-1], [0.9104864021777826, 2.038628298722041], rtol=1e-13)
    assert (result.steps, len(result.history)) == (10, 11)


@pytest.mark.parametrize("limits", [{}, {"max_steps": 5, "tol": 0}, {"max_steps": 3000, "tol": 0}])
def test_divergence_gives_the_largest_stable_rate(descend, limits):
    with pytest.raises(trigrad.DivergenceError, match=r"0\.3606") as caught:
        descend(X, Y, learning_rate=0.4, **limits)
    run = caught.value.result
    assert not run.converged and run.history[0] < run.history[-1] < 1e9


def test_column_shaped_target(descend):
    random = np.random.RandomState(42)
    x = 2 * random.rand(100, 1)
    y = 4 + 3 * x + random.randn(100, 1)
    result = descend(x, y, learning_rate=0.1, max_steps=1000, tol=0)
    assert_allclose(result.path[-1], [4.215096, 2.770113], atol=1e-6)


def test_five_points_converge(descend):
    result = descend([1, 2, 1.5, 1.8, 1.2], [3, 4, 3.4, 3.6, 3.3])
    assert result.converged
    assert_allclose(result.path[-1], [2.15852941, 0.86764706], atol=1e-8)


@pytest.mark.parametrize(("momentum", "steps"), [(0.0, 10_000), (0.9, 300)])
def test_step_for_step_against_a_python_loop(descend, momentum, steps):
    x, y = noisy_line(1)
    settings = {"learning_rate": 0.001, "momentum": momentum, "max_steps": steps, "tol": 0}
    result = descend(x, y, loss="mse", init=(1, 1), **settings)
    expected = python_loop(x.tolist(), y.tolist(), 1.0, 1.0, 0.001, steps, momentum)
    assert_allclose(np.column_stack([result.history, result.path]), expected, rtol=1e-10)


def test_target_loss_ends_the_run_at_the_first_step_below_it(descend):
    result = descend(*noisy_line(0), loss="mse", init=(1, 1), learning_rate=0.01, target_loss=1e-4)
    assert result.stop == "target_loss" and result.succeeded
    assert result.history[-1] <= 1e-4 < result.history[-2]


def test_nothing_moves_from_the_optimum(descend):
    result = descend(*noisy_line(0), init=(7, 3), learning_rate=0.001, max_steps=50, tol=0)
    assert_allclose(result.path, np.tile([7, 3], (51, 1)), rtol=1e-14)
    assert descend(*noisy_line(0), init=(7, 3)).steps == 0


def test_a_perfect_diagonal_gives_slope_one(descend):
    assert descend([0, 0.5, 1], [0, 0.5, 1]).coef[0] == pytest.approx(1, abs=1e-9)


def test_tiny_steps_are_not_taken_for_convergence(descend):
    with pytest.warns(trigrad.ConvergenceWarning, match="after 200 steps"):
        assert not descend(X, Y, learning_rate=1e-14, max_steps=200).converged


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-9])
def test_tol_bounds_the_error_of_the_parameters(backend, exact_fit, tol):
    random = np.random.default_rng(1)
    x = random.normal(size=(80, 1)) + 0.1 * random.normal(size=(80, 3))
    y = 1e4 + x @ [1, -2, 3] + random.normal(size=80)
    result = trigrad.fit(x, y, backend=backend, solver="gd", tol=tol)
    truth = exact_fit(x, y)[1:]
    assert tol / 10 < np.linalg.norm(result.coef - truth) / np.linalg.norm(truth) < 1.2 * tol
