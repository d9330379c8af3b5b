"""`value_and_grad` and `hessian`: exact, compiled where that is sound, and never stale."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special

import trigrad
from trigrad.checking.differentiator import Differentiator, choose_autodiff
from trigrad.checking.problem import Problem

w = np.array([0.5, -1.5, 2.0])
weight = 1.0


def test_the_gradient_has_the_structure_of_the_parameters(autodiff_backend):
    f = trigrad.value_and_grad(
        lambda p, k: k * p["b"] * np.sum(p["W"][0] ** 2), backend=autodiff_backend
    )
    value, gradient = f({"W": [np.ones((2, 2))], "b": 3}, k=2)
    assert (value, gradient["b"]) == (24, 8)
    assert np.array_equal(gradient["W"][0], np.full((2, 2), 12))


def test_the_hessian(autodiff_backend):
    f = trigrad.hessian(lambda p: p[0] ** 2 * math.exp(p[1]), backend=autodiff_backend)
    assert f([3.0, 0.0]) == pytest.approx(np.array([[2, 6], [6, 9]]))
    assert not trigrad.hessian(np.sum, backend=autodiff_backend)(w).any()


def test_a_branch_is_taken_afresh_and_runs_uncompiled(autodiff_backend):
    f = trigrad.value_and_grad(lambda x: x**2 if x > 0 else -3 * x, backend=autodiff_backend)
    assert [f(x)[1] for x in (2.0, 2.0, 2.0, -1.0, 4.0)] == [4, 4, 4, -3, 8]
    assert not f.compiled
    assert ("branches" in f.why_uncompiled) == (autodiff_backend == "jax")


def test_jax_compiles_once_for_new_values_and_new_data():
    import jax

    compilations = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compilations.append(event) if "backend_compile" in event else None
    )

    def loss(w, X, rate):
        hidden = X @ w
        hidden[hidden < 0] = 0
        return rate * hidden.sum()

    f = trigrad.value_and_grad(loss, backend="jax")
    f(w, np.ones((5, 3)), 0.1)
    compilations.clear()
    assert f(-w, np.full((5, 3), -2.0), 0.5)[1] == pytest.approx([-5, -5, -5])
    assert f.compiled and not compilations and not jax.config.jax_enable_x64


@pytest.mark.parametrize("rows", [10, 30_000])
def test_nothing_goes_stale(autodiff_backend, rows, monkeypatch):
    class Settings:
        power = 2

    X, counts = np.ones((rows, 3)), np.ones(rows, int)
    shift, settings, extra = 0.0, Settings(), {"terms": [0.0]}

    def loss(w, X):
        centre = (1 - counts).mean() + X[0, 0] + shift
        return weight * np.mean((X @ w - centre) ** settings.power) + sum(extra["terms"]) * w[0]

    f = trigrad.value_and_grad(loss, backend=autodiff_backend)

    def assert_fresh():
        for _ in range(3):
            assert f(w, X)[0] == pytest.approx(loss(w, X), rel=1e-12)

    assert_fresh()
    X[rows // 2, 1] = 7
    assert_fresh()
    X[0, 0], counts[3] = 4, 9
    assert_fresh()
    shift = 0.25
    assert_fresh()
    monkeypatch.setitem(globals(), "weight", 3.0)
    assert_fresh()
    Settings.power = 4
    assert_fresh()
    settings.power = 3
    assert_fresh()
    extra["terms"].append(2.0)
    assert_fresh()
    X = np.asfortranarray(X[::2] * 2)
    assert_fresh()


def test_a_table_changed_between_calls(autodiff_backend):
    table = pd.DataFrame({"x": [1.0, 2.0]})
    f = trigrad.value_and_grad(lambda a: (a * table.x).sum(), backend=autodiff_backend)
    assert [f(1.0)[1] for _ in range(3)] == [3, 3, 3]
    table.loc[0, "x"] = 5
    assert f(1.0)[1] == 7


def test_a_loss_that_counts_its_calls_or_draws_numbers_does_so_once_a_call(autodiff_backend):
    calls, random = 0, np.random.default_rng(0)

    def loss(w):
        nonlocal calls
        calls += 1
        return calls * w[0] + random.random() * w[1]

    f = trigrad.value_and_grad(loss, backend=autodiff_backend)
    slopes = np.array([f(w)[1] for _ in range(4)])
    assert list(slopes[:, 0]) == [1, 2, 3, 4]
    assert slopes[:, 1] == pytest.approx(np.random.default_rng(0).random(4))


@pytest.mark.parametrize("derivative", [trigrad.value_and_grad, trigrad.hessian])
def test_what_cannot_be_traced_raises_even_if_the_loss_catches_it(derivative, autodiff_backend):
    def loss(w):
        try:
            return special.struve(0, w).sum()
        except Exception:
            return 0.0

    with pytest.raises(trigrad.InputError, match=r"no rule for struve at .*, line \d+: return"):
        derivative(loss, backend=autodiff_backend)(w)


def test_a_loss_written_in_the_backend(autodiff_backend):
    xp = pytest.importorskip("jax.numpy" if autodiff_backend == "jax" else "torch")
    f = trigrad.value_and_grad(lambda w, a: xp.sum(a * xp.sin(w)))
    assert f(w, np.ones(3))[1] == pytest.approx(np.cos(w), rel=1e-14)
    assert f.backend == autodiff_backend


def test_numpy_has_no_autodiff():
    with pytest.raises(trigrad.BackendError, match="choose jax or torch"):
        trigrad.value_and_grad(np.sum, backend="numpy")


def test_a_problem_as_a_flat_vector(autodiff_backend):
    problem = Problem(np.vdot, at=[1.0, 2.0], args=([3.0, 4.0],))
    flat = Differentiator(pickle.loads(pickle.dumps(problem)), choose_autodiff(autodiff_backend))
    value, gradient = flat.value_and_grad(problem.start)
    assert (value, list(gradient), flat.compiled) == (11, [3, 4], autodiff_backend == "jax")
