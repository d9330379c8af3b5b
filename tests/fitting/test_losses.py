"""Every loss and solver, against statsmodels, SciPy and values known in closed form."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

import trigrad
from trigrad.backends import load_backend
from trigrad.interface import Block
from trigrad.losses import Huber, Logistic, MeanSquared, Poisson, Squared
from trigrad.timing.scenarios import Scenario

SOLVERS = ["auto", "gd", "newton", "lbfgs"]
FAMILIES = {
    "squared": sm.families.Gaussian(),
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def glm(X, y, loss, weight=None, intercept=True):
    design = sm.add_constant(X) if intercept else X
    return sm.GLM(y, design, FAMILIES[loss], var_weights=weight).fit(
        tol=1e-13, tol_criterion="params"
    )


@pytest.mark.parametrize(
    ("loss", "z", "y", "value", "slope", "second"),
    [
        (Squared(), 5, 2, 4.5, 3, 1),
        (MeanSquared(), 5, 2, 9, 6, 2),
        (Huber(2.0), 0, 0, 0, 0, 1),
        (Huber(2.0), 2, 0, 2, 2, 1),
        (Huber(2.0), -2, 0, 2, -2, 1),
        (Huber(2.0), -5, 0, 8, -2, 0),
        (Huber(2.0), 1e200, 0, 2e200, 2, 0),
        (Logistic(), 0, 1, math.log(2), -0.5, 0.25),
        (Logistic(), -0.0, 0, math.log(2), 0.5, 0.25),
        (Logistic(), 40, 1, math.exp(-40), -math.exp(-40), math.exp(-40)),
        (Logistic(), -40, 0, math.exp(-40), math.exp(-40), math.exp(-40)),
        (Logistic(), 800, 0, 800, 1, 0),
        (Logistic(), -800, 1, 800, -1, 0),
        (Poisson(), 0, 3, 1, -2, 1),
        (Poisson(), -800, 2, 1600, -2, 0),
        (Poisson(), 700, 0, math.exp(700), math.exp(700), math.exp(700)),
    ],
)
def test_one_row_on_kinks_and_at_extremes(backend, loss, z, y, value, slope, second):
    engine = load_backend(backend)
    block = engine.load(Block(np.array([[2.0]]), np.array([float(y)])), None)
    params = np.array([z, 0.0 * z])
    found, gradient = engine.value_and_grad(block, loss, params)
    weight = engine.reweigh(block, loss, params, 0.0).on_host().weight
    assert_allclose([found, *gradient, *weight], [value, slope, 2 * slope, second], rtol=1e-13)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", FAMILIES)
def test_weighted_fits_match_statsmodels(backend, loss, solver):
    X, y, *_ = Scenario(400, 3, loss).block()
    weight = np.random.default_rng(0).uniform(0.2, 3, 400)
    result = trigrad.fit(X, y, loss=loss, solver=solver, backend=backend, sample_weight=weight)
    expected = glm(X, y, loss, weight)
    assert result.converged
    assert_allclose(result.path[-1], expected.params, rtol=1e-7)
    assert_allclose(result.predict(X), expected.fittedvalues, rtol=1e-7)
    if loss != "squared":
        assert result.deviance == pytest.approx(expected.deviance, rel=1e-10)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", FAMILIES)
def test_without_an_intercept(loss, solver):
    X, y, *_ = Scenario(400, 3, loss).block()
    result = trigrad.fit(X, y, loss=loss, solver=solver, intercept=False)
    assert result.intercept == 0
    assert_allclose(result.coef, glm(X, y, loss, intercept=False).params, rtol=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("loss", ["squared", "mse", "huber", "logistic", "poisson"])
def test_l2_is_in_the_datas_units(backend, loss, solver):
    X, y, *_ = Scenario(400, 3, loss).block()
    per_row = {
        "squared": lambda z: (z - y) ** 2 / 2,
        "mse": lambda z: (z - y) ** 2,
        "huber": lambda z: special.huber(0.7, z - y),
        "logistic": lambda z: np.logaddexp(0, z) - y * z,
        "poisson": lambda z: np.exp(z) - y * z,
    }[loss]

    def objective(params):
        return per_row(params[0] + X @ params[1:]).mean() + 0.3 / 2 * params[1:] @ params[1:]

    expected = optimize.minimize(objective, np.zeros(4), jac="3-point", tol=1e-12)
    delta = 0.7 if loss == "huber" else None
    result = trigrad.fit(X, y, loss=loss, delta=delta, l2=0.3, solver=solver, backend=backend)
    assert_allclose(result.path[-1], expected.x, atol=1e-5)
    assert result.final_loss == pytest.approx(expected.fun, rel=1e-10)


@pytest.mark.parametrize("delta", [0.01, 1, 30, 1e4])
@pytest.mark.parametrize("solver", ["auto", "newton"])
def test_huber_on_diabetes_leaves_no_slope(backend, delta, solver):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    result = trigrad.fit(X, y, loss="huber", delta=delta, solver=solver, backend=backend)
    pull = sm.robust.norms.HuberT(delta).psi(result.predict(X) - y)
    assert result.converged
    assert_allclose(
        sm.add_constant(X / X.std(axis=0)).T @ pull / len(y), 0, atol=1e-7 * delta + 1e-9
    )


def test_huber_matches_statsmodels():
    data = sm.datasets.stackloss.load()
    expected = sm.RLM(data.endog, sm.add_constant(data.exog)).fit(
        conv="coefs", tol=1e-13, maxiter=500
    )
    result = trigrad.fit(data.exog, data.endog, loss="huber", delta=1.345 * expected.scale)
    assert_allclose(result.path[-1], expected.params, rtol=1e-8)


@pytest.mark.parametrize(("name", "loss"), [("spector", "logistic"), ("randhie", "poisson")])
def test_real_data(backend, name, loss):
    data = getattr(sm.datasets, name).load()
    result = trigrad.fit(data.exog, data.endog, loss=loss, backend=backend)
    assert_allclose(result.path[-1], glm(data.exog, data.endog, loss).params, rtol=1e-8)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("trap", ["none", "rare column", "periodic", "outlier", "timestamps"])
def test_a_start_from_a_sample_does_not_change_the_answer(loss, trap):
    X, y, *_ = Scenario(40_000, 3, loss).block()
    index = np.arange(len(y))
    if trap == "rare column":
        X[:, 2], y[1:5] = np.isin(index, [1, 2, 3, 4]), [0, 1, 0, 1]
    elif trap == "periodic":
        X[:, 2] *= np.where(index % 17, 1, 1e-6)
    elif trap == "outlier":
        X[1], y[1] = 3000, 0
    expected = glm(X, y, loss).params[1:]
    if trap == "timestamps":
        X[:, 0] += 1.7e9
    result = trigrad.fit(X, y, loss=loss)
    assert result.converged and result.rows_used == 40_000
    assert_allclose(result.coef, expected, rtol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mean", [1e-3, 1e7])
def test_poisson_with_tiny_or_huge_counts(solver, mean):
    random = np.random.default_rng(2)
    x = random.normal(size=200)
    y = mean * np.exp(0.5 * x) * random.gamma(20, 1 / 20, 200)
    result = trigrad.fit(x, y, loss="poisson", solver=solver)
    assert_allclose(result.path[-1], glm(x, y, "poisson").params, rtol=1e-7)


def test_a_row_without_weight_cannot_overflow(backend):
    X, y, *_ = Scenario(200, 2, "poisson").block()
    X[:2], weight = [[1e9], [-1e9]], np.arange(200) > 1
    result = trigrad.fit(X, y, loss="poisson", sample_weight=weight, backend=backend)
    assert_allclose(result.path[-1], glm(X[2:], y[2:], "poisson").params, rtol=1e-9)


def test_a_huge_outlier_on_its_own_side_is_not_separation():
    X, y, *_ = Scenario(300, 1, "logistic").block()
    expected = glm(X, y, "logistic").params
    X, y = np.append(X, 1e9 * np.sign(expected[1])), np.append(y, 1)
    assert_allclose(trigrad.fit(X, y, loss="logistic").path[-1], expected, rtol=1e-6)


def separated(kind):
    if kind == "iris":
        X, species = load_iris(return_X_y=True)
        return X, species == 0, "logistic"
    if kind == "cancer":
        return *load_breast_cancer(return_X_y=True), "logistic"
    if kind == "one class":
        return np.arange(9.0), np.ones(9), "logistic"
    if kind == "ties on the boundary":
        return [1, 2, 3, 3, 4, 5], [0, 0, 0, 1, 1, 1], "logistic"
    loss = kind.split()[0]
    X, y, *_ = Scenario(300, 3, loss).block()
    X[:, 2], y[:12] = np.arange(300) < 12, 0
    return X, y, loss


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    "kind",
    ["iris", "cancer", "one class", "ties on the boundary", "logistic group", "poisson group"],
)
def test_separation_is_not_convergence(kind, solver):
    X, y, loss = separated(kind)
    with pytest.warns(trigrad.ConvergenceWarning, match="separated"):
        result = trigrad.fit(X, y, loss=loss, solver=solver, max_steps=400)
    assert (result.stop, result.converged) == ("separated", False)
    assert np.isfinite(result.path).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("kind", ["iris", "logistic group"])
def test_separation_on_each_backend_and_its_cure(backend, kind, dtype):
    X, y, loss = separated(kind)
    with pytest.warns(trigrad.ConvergenceWarning, match="separated"):
        trigrad.fit(X, y, loss=loss, backend=backend, dtype=dtype)
    assert trigrad.fit(X, y, loss=loss, backend=backend, dtype=dtype, l2=1e-3).converged


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("rows", [9_000, 40_000])
def test_a_category_of_one_row_among_many_is_separation(backend, solver, rows):
    x, y = np.arange(rows) == 17, np.random.default_rng(0).random(rows) < 0.02
    with pytest.warns(trigrad.ConvergenceWarning, match="separated"):
        trigrad.fit(x, y, loss="logistic", solver=solver, backend=backend)


@pytest.mark.parametrize("seed", range(20))
def test_huber_converges_on_a_level_floor(seed):
    # A category whose two rows are outliers on opposite sides has a range of best coefficients.
    random = np.random.default_rng(seed)
    x, y = 500.0 + (np.arange(200) < 2), random.normal(size=200)
    y[:2] = -30, 40
    result = trigrad.fit(x, y, loss="huber", delta=0.3)
    assert result.converged and -30 < result.predict(501).item() < 40
    assert abs(np.clip(result.predict(x) - y, -0.3, 0.3).sum()) < 1e-6


@pytest.mark.parametrize("solver", ["auto", "newton"])
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_dependent_columns_share_their_effect_by_least_size(backend, solver, loss):
    X, y, *_ = Scenario(400, 2, loss).block()
    mixing = np.array([[1, 0, 1], [0, 1, 2]])
    spread = (X @ mixing).std(axis=0)
    expected = np.linalg.pinv(mixing / spread) @ glm(X, y, loss).params[1:] / spread
    with pytest.warns(trigrad.TrigradWarning, match="dependent"):
        result = trigrad.fit(X @ mixing, y, loss=loss, solver=solver, backend=backend)
    assert_allclose(result.coef, expected, rtol=1e-7)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_kept_hessian_costs_no_digits(backend, loss):
    X, y, *_ = Scenario(2000, 70, loss).block()
    expected = glm(X, y, loss).params
    found = trigrad.fit(X, y, loss=loss, backend=backend).path[-1]
    assert np.linalg.norm(found - expected) < 1e-9 * np.linalg.norm(expected)


def test_classes_that_barely_overlap_converge():
    x = np.linspace(-1, 1, 2000)
    y = x > 0
    y[[999, 1000]] = y[[1000, 999]]
    result = trigrad.fit(x, y, loss="logistic")
    assert result.converged and abs(x @ (result.predict(x) - y)) < 1e-10


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_rate_that_is_too_large_is_divergence(backend, loss):
    X, y, *_ = Scenario(400, 3, loss).block()
    with pytest.raises(trigrad.DivergenceError, match="largest stable rate"):
        trigrad.fit(X, y, loss=loss, learning_rate=200, max_steps=50, backend=backend)


@pytest.mark.parametrize("solver", ["newton", "lbfgs"])
def test_tol_zero_takes_exactly_max_steps(solver):
    X, y, *_ = Scenario(100, 2, "logistic").block()
    result = trigrad.fit(X, y, loss="logistic", solver=solver, tol=0, max_steps=60)
    assert result.steps == 60 and result.converged
