"""`check`, on code as people really write it."""

import json
import math
import queue
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import Bounds

import trigrad

rng = np.random.default_rng(0)
x, y = rng.uniform(0, 5, 20), rng.normal(size=20)
X = np.c_[np.ones(20), x]
w0 = np.array([0.5, -1.5])


def mse(w, X, y):
    return np.mean((X @ w - y) ** 2)


def mse_grad(w, X, y):
    return 2 * X.T @ (X @ w - y) / len(y)


def cost(x, y, w, b):
    total = 0
    for i in range(len(x)):
        total += (w * x[i] + b - y[i]) ** 2
    return total / (2 * len(x))


def slopes(x, y, w, b):
    dw = db = 0
    for i in range(len(x)):
        dw += (w * x[i] + b - y[i]) * x[i]
        db += w * x[i] + b - y[i]
    return db / len(x), dw / len(x)


class Line:
    def __init__(self, clears):
        self.w, self.b, self.x, self.y, self.clears = 0.5, 0, x.copy(), y.copy(), clears
        self.dw = self.db = self.loss = 0.0

    def step(self):
        if self.clears:
            self.dw = self.db = self.loss = 0.0
        for xi, yi in zip(self.x, self.y, strict=True):
            miss = self.w * xi + self.b - yi
            self.dw += 2 * miss * xi
            self.db += 2 * miss
            self.loss += miss**2
        return self.dw, self.db, self.loss


def test_parameters_by_name_in_any_position():
    given = {"at": {"w": 0, "b": 0}, "args": {"x": x, "y": y}}
    assert trigrad.check(cost, slopes, **given, returns=("b", "w")).verdict == "correct"
    swapped = trigrad.check(cost, slopes, **given)
    assert swapped.kind == "order"
    assert "come in the order (b, w): pass `returns`, or swap them" in swapped.cause


def test_swapped_blocks_of_different_shapes_are_named():
    report = trigrad.check(
        lambda w, b: mse(w, X, y - b),
        lambda w, b: (2 * np.mean(X @ w + b - y), mse_grad(w, X, y - b)),
        {"w": w0, "b": 1.0},
    )
    assert report.kind == "shape"
    assert "in the order (b, w)" in report.cause


@pytest.mark.parametrize(("clears", "kind"), [(True, None), (False, "stateful")])
def test_parameters_as_attributes(clears, kind):
    model = Line(clears)
    before = dict(vars(model))
    report = trigrad.check(model.step, wrt=("w", "b"), returns=("w", "b", "loss"))
    assert (report.verdict == "correct", report.kind) == (clears, kind)
    assert all(value is before[name] for name, value in vars(model).items())


def test_array_attributes_with_a_separate_gradient_method():
    class Model:
        def __init__(self):
            self.w = w0.copy()

        def loss(self, X, y):
            return mse(self.w, X, y)

        def grad(self, X, y):
            return mse_grad(self.w, X, y)

    model = Model()
    report = trigrad.assert_gradient(model.loss, model.grad, args=(X, y), wrt="w")
    assert "torch" in report.references
    assert np.array_equal(model.w, w0)


def test_matrix_form():
    def loss(theta, X, y):
        return (X.dot(theta) - y).T.dot(X.dot(theta) - y) / len(y)

    given = (w0[:, None], (X, y[:, None]))
    assert trigrad.check(loss, mse_grad, *given)
    assert trigrad.check(loss, lambda *a: mse_grad(*a).ravel(), *given).kind == "shape"


@pytest.mark.parametrize("factor", [1, 2])
def test_a_boosting_objective(factor):
    labels = rng.integers(0, 2, 5000)

    def objective(z, labels):
        p = 1 / (1 + np.exp(-z))
        return p - labels, factor * p * (1 - p)

    report = trigrad.check(
        lambda z, labels: np.logaddexp(0, z) - labels * z,
        objective,
        rng.normal(size=5000),
        (labels,),
        returns=("grad", "hess_diag"),
    )
    expected = ("gradient", None) if factor == 1 else ("Hessian", "scale")
    assert (report.subject, report.kind) == expected


@pytest.mark.parametrize("at", [(1.1, 1.5), (0.3, 4.0), (2.5, 1.0)])
def test_a_loose_ode_solver_accuses_only_of_plain_faults(at):
    def loose(p):
        return solve_ivp(lambda t, u: -p[0] * u, (0, 3), [p[1]]).y[0, -1]

    def tight(p):
        return solve_ivp(lambda t, u: -p[0] * u, (0, 3), [p[1]], rtol=1e-9, atol=1e-12).y[0, -1]

    def times(factor):
        return lambda p: factor * np.exp(-3 * p[0]) * np.array([-3 * p[1], 1])

    report = trigrad.check(loose, times(1), at)
    assert report.verdict == "correct" or "Pass rtol" in report.cause
    assert trigrad.check(loose, times(2), at).kind == "scale"
    assert trigrad.check(tight, times(1), at).verdict == "correct"
    assert trigrad.check(tight, times(1.01), at).verdict == "wrong"


def test_a_full_hessian():
    exact = 2 * X.T @ X / 20
    assert trigrad.check(mse, mse_grad, w0, (X, y), hess=lambda *_: exact)
    assert trigrad.check(mse, mse_grad, w0, (X, y), hess=lambda *_: np.diag(exact))
    report = trigrad.check(mse, mse_grad, w0, (X, y), hess=lambda *_: np.triu(exact))
    assert (report.kind, report.entries) == ("partial", ["(w[1], w[0])"])
    report = trigrad.check(mse, mse_grad, w0, (X, y), hess=lambda *_: np.eye(3))
    assert (report.subject, report.kind) == ("Hessian", "shape")


@pytest.mark.parametrize("spelling", [{}, {"grad": True}, {"returns": ("loss", "grad")}])
def test_one_function_for_loss_and_gradient(spelling):
    def both(w, factor):
        return mse(w, X, y), factor * mse_grad(w, X, y)

    assert trigrad.check(both, at=w0, args=(1,), **spelling)
    assert trigrad.check(both, at=w0, args=(-1,), **spelling).kind == "sign"


@pytest.mark.parametrize(
    "at", [[1, 2], (1.0, 2.0), np.array([1, 2]), pd.Series([1.0, 2.0]), [[1.0, 2.0], [3.0, 4.0]]]
)
def test_code_written_for_arrays_takes_other_starting_points(at):
    assert trigrad.check(lambda w: np.sum(np.square(w)), lambda w: 2 * w, at)


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        (0.5, "every entry is 2x too small: a missing factor 2?"),
        (20, "20x too large, and there are 20 rows: a sum where the loss takes a mean?"),
        (1 / 20, "a mean where the loss takes a sum"),
        (math.log(2), "ln 2"),
    ],
)
def test_a_factor_is_explained(factor, words):
    assert words in trigrad.check(mse, lambda *a: factor * mse_grad(*a), w0, (X, y)).cause


def test_a_fault_that_shows_only_at_a_probe_comes_with_that_point():
    report = trigrad.check(lambda w: np.abs(w).sum(), np.ones_like, np.array([1.0, 2.0]))
    assert report.verdict == "wrong"
    assert report.probe and (report.point[report.wrong] < 0).all()
    assert "does not show at `at`" in str(report)


@pytest.mark.parametrize(
    "bounds", [(0, None), [(0, None), (0.5, 3)], ([0, 0], [5, 5]), Bounds(0, 9), {"w": (0, 9)}]
)
def test_probes_stay_inside_the_bounds(bounds):
    def loss(w):
        assert (w >= 0).all() or pytest.fail("left the bounds")
        return np.abs(w).sum()

    assert trigrad.check(loss, np.ones_like, np.array([0.0, 2.0]), bounds=bounds)


def test_an_infinite_slope_may_be_infinite_but_a_finite_one_must_be_defined():
    assert trigrad.check(lambda w: np.sqrt(w).sum(), lambda w: 0.5 / np.sqrt(w), np.arange(3.0))
    assert (
        trigrad.check(lambda x: abs(x) ** 1.5, lambda x: 1.5 * math.sqrt(x), 1).kind == "nonfinite"
    )


def test_probes_where_the_loss_raises_are_skipped():
    assert trigrad.check(math.log, lambda s: 1 / abs(s), 0.01)


@pytest.mark.parametrize("draw", [np.random.default_rng(0).random, np.random.random])
def test_a_random_loss_is_called_random(draw):
    report = trigrad.check(lambda w: np.sum(w**2 * draw(2)), lambda w: w, w0)
    assert report.verdict == "inconclusive"
    assert "the loss is random" in report.cause


def test_closures_and_globals_are_as_they_were():
    log, total, table = [], np.zeros(2), pd.DataFrame({"a": [1.0]})

    def grad(w):
        global calls
        calls = 1
        log.append(w)
        total[:] += 2 * w
        table["b"] = 2
        return total

    assert trigrad.check(lambda w: w @ w, grad, w0).kind == "stateful"
    assert (log, list(total), list(table)) == ([], [0, 0], ["a"])
    assert "calls" not in globals()


def test_other_threads_see_no_difference():
    def look():
        return np, math, np.asarray, np.zeros, math.exp, float, type(np.zeros(1))

    class Observer(threading.Thread):
        def run(self):
            seen.put(look())

    def loss(w):
        observer = Observer()
        observer.start()
        observer.join()
        return math.exp(float(np.asarray(w)[0]))

    seen = queue.SimpleQueue()
    assert "torch" in trigrad.assert_gradient(loss, np.exp, np.ones(1)).references
    assert {seen.get() for _ in range(seen.qsize())} == {look()}


def test_an_exception_is_shown_as_the_users_own():
    def broken(w, X, y):
        return X.T @ (X @ w - y[:3])

    with pytest.raises(
        trigrad.InputError, match=r"broken raised ValueError.*line \d+: ret"
    ) as info:
        trigrad.check(mse, broken, w0, (X, y))
    assert type(info.value.__cause__) is ValueError


def test_a_loss_that_cannot_be_traced_names_the_line_and_the_reference():
    def loss(w):
        return np.frombuffer(w.tobytes()) @ w

    report = trigrad.assert_gradient(loss, lambda w: 2 * w, w0)
    assert report.references == ("differences",)
    assert "return np.frombuffer(w.tobytes()) @ w" in report.notes[0]


def test_losses_written_in_a_backend(autodiff_backend):
    xp = pytest.importorskip("jax.numpy" if autodiff_backend == "jax" else "torch")

    def loss(w, X, y):
        return xp.sum(xp.tanh(X @ w - y))

    def grad(w, X, y):
        return X.T @ (1 - np.tanh(X @ w - y) ** 2)

    assert trigrad.assert_gradient(loss, grad, w0, (X, y)).references == (autodiff_backend,)
    assert trigrad.check(loss, lambda *a: -grad(*a), w0, (X, y)).kind == "sign"
    single = xp.asarray(w0, dtype=xp.float32)
    assert trigrad.check(lambda w: xp.sum(xp.sin(w)), xp.cos, single)


def test_a_cut_derivative_accuses_nobody():
    torch = pytest.importorskip("torch")

    def loss(w):
        return torch.sum(w**2) + 1e-3 * w[0].item() ** 2

    assert trigrad.check(loss, lambda w: w * [2.002, 2], w0)
    assert trigrad.check(loss, lambda w: 2 * w, w0).entries == ["w[0]"]


def test_the_report_in_a_test_a_notebook_and_json():
    def halved(w, X, y):
        return {"<w>": mse_grad(w["<w>"], X, y) / 2}

    given = (lambda w, X, y: mse(w["<w>"], X, y), halved, {"<w>": w0}, (X, y))
    with pytest.raises(AssertionError, match=r"wrong \(scale\)"):
        trigrad.assert_gradient(*given)
    report = trigrad.check(*given)
    assert "&lt;w&gt;[0]" in report._repr_html_()
    first = json.loads(json.dumps(report.to_dict()))["entries"][0]
    assert first["reference"] == pytest.approx(mse_grad(w0, X, y)[0])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"at": None}, "Pass `at`"),
        ({"at": []}, "no parameters"),
        ({"at": "abc"}, "real numbers"),
        ({"at": [1, math.nan]}, r"w\[1\] is not"),
        ({"grad": None}, "Pass `grad`"),
        ({"grad": w0}, "Expected a function"),
        ({"loss": lambda *_: None}, "must return a number"),
        ({"returns": ("gradd",)}, "Did you mean 'grad'"),
        ({"wrt": "w"}, "must be a method"),
        ({"bounds": (0, 1)}, "outside `bounds`"),
        ({"bounds": 3}, "must be .low, high."),
    ],
)
def test_bad_input_is_named(given, words):
    with pytest.raises(trigrad.InputError, match=words):
        trigrad.check(**{"loss": mse, "grad": mse_grad, "at": w0, "args": (X, y), **given})


@pytest.mark.parametrize(("factor", "verdict"), [(1, "correct"), (1.01, "wrong")])
def test_a_symmetric_gradient_of_a_loss_that_reads_one_triangle(all_backends, factor, verdict):
    def log_determinant(M):
        return 2 * np.log(np.diag(np.linalg.cholesky(M))).sum()

    covariance = np.cov(np.random.default_rng(0).normal(size=(3, 20)))
    report = trigrad.check(log_determinant, lambda M: factor * np.linalg.inv(M), covariance)
    assert report.verdict == verdict


def test_an_index_out_of_range_is_the_users_error_even_beside_jax(all_backends):
    import jax  # noqa: F401

    with pytest.raises(trigrad.InputError, match="IndexError"):
        trigrad.check(lambda w: w[5], lambda w: w, np.ones(2))
