"""The gradient checker: its verdicts beside four peers', its speed, and that of traced autodiff."""

import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

import trigrad
from trigrad.checking.problem import Problem

sys.path += [str(Path(__file__).parents[1] / "tests" / folder) for folder in ("", "checking")]
import field_cases
import gradient_cases

SUITES = {"shared": gradient_cases.CASES, "fields": field_cases.CASES}
MAKE_CHAIN = """
import numpy as np
def loss(x):
    return np.sum((x**2 - 1) ** 2) + 0.05 * np.sum(np.sqrt(np.diff(x) ** 2 + 1))
def grad(x):
    pull = 0.05 * np.diff(x) / np.sqrt(np.diff(x) ** 2 + 1)
    return 4 * x * (x**2 - 1) - np.diff(pull, prepend=0, append=0)
at = np.random.default_rng(0).normal(size={size})
"""


def by_check_grad(loss, x):
    from scipy.optimize import approx_fprime  # the differences that check_grad takes

    return approx_fprime(x, loss)


def by_differentiate(loss, x):
    from scipy.differentiate import jacobian

    return jacobian(lambda points: np.apply_along_axis(loss, 0, points), x).df


def by_numdifftools(loss, x):
    import numdifftools

    return numdifftools.Gradient(lambda point: loss(np.atleast_1d(point)))(x)


def by_gradcheck(loss, x):
    """The central differences of torch.autograd.gradcheck, which itself gives only yes or no."""
    steps = 1e-6 * np.eye(x.size)
    return np.array([loss(x + step) - loss(x - step) for step in steps]) / 2e-6


PEERS = {
    "scipy.optimize.check_grad": by_check_grad,
    "scipy.differentiate": by_differentiate,
    "numdifftools": by_numdifftools,
    "torch.autograd.gradcheck": by_gradcheck,
}


def errors_seen(peer, case):
    """The peer's error by three common measures. An exception counts as an accusation."""
    try:
        problem = Problem(*case.make())
        found = np.ravel(peer(problem.value, problem.start))
        hand = problem.gradient(problem.start)
    except Exception:
        return [np.inf] * 3
    miss, size = np.abs(hand - found), np.abs(hand) + np.abs(found) + 1e-300
    errors = [np.linalg.norm(miss), np.linalg.norm(miss) / np.linalg.norm(size), max(miss / size)]
    return np.nan_to_num(errors, nan=np.inf)


def best_score(peer, cases):
    """Right verdicts under the measure and threshold that suit the peer best on these cases."""
    with warnings.catch_warnings(action="ignore"):
        errors = np.array([errors_seen(peer, case) for case in cases]).T
    labels = np.array([case.correct for case in cases])
    return max(np.sum((row <= limit) == labels) for row in errors for limit in row[row < 1e300])


@pytest.mark.parametrize("suite", SUITES)
def test_scorecard(suite, record):
    cases = SUITES[suite]
    reports = [trigrad.check(*case.make()) for case in cases]
    pairs = list(zip(reports, cases, strict=True))
    right = sum(r.verdict == ("correct" if case.correct else "wrong") for r, case in pairs)
    kinds = sum(r.kind == case.kind for r, case in pairs if case.kind)
    traced = [len({"jax", "torch"} & set(report.references)) for report in reports]
    peers = ", ".join(f"{name} {best_score(peer, cases)}" for name, peer in PEERS.items())
    wrong_ones = sum(not case.correct for case in cases)
    record(
        f"{right} verdicts, {kinds} kinds",
        f"{len(cases)} and {wrong_ones}",
        (right, kinds) == (len(cases), wrong_ones),
        f"autodiff on {np.count_nonzero(traced)}, both on {traced.count(2)}; {peers}",
    )


def chain(size):
    names = {"__name__": "chain"}
    exec(MAKE_CHAIN.format(size=size), names)
    return names["loss"], names["grad"], names["at"]


def test_one_wrong_entry_in_a_million(record):
    loss, grad, at = chain(1_000_000)
    slip = 1e-3 * (np.arange(at.size) == 765_432)
    began = time.perf_counter()
    report = trigrad.check(loss, lambda x: grad(x) + slip, at)
    seconds = time.perf_counter() - began
    tracemalloc.start()
    trigrad.check(loss, lambda x: grad(x) + slip, at)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.entries == ["x[765432]"]
    record(
        f"{seconds:.1f} s", "10 s", seconds < 10, f"NumPy's peak: {peak / at.nbytes:.0f} vectors"
    )


def test_50_000_parameters_with_imports(record):
    def seconds_for(call):
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", MAKE_CHAIN.format(size=50_000) + call], check=True)
        return time.perf_counter() - began

    ours = seconds_for("import trigrad; trigrad.assert_gradient(loss, grad, at)")
    theirs = seconds_for("from scipy.optimize import check_grad; check_grad(loss, grad, at)")
    record(
        f"{theirs / ours:.1f}x", "5x", theirs >= 5 * ours, f"{ours:.1f} s against {theirs:.1f} s"
    )


def test_a_small_check_warm(record):
    times = []
    for case in gradient_cases.CASES:
        trigrad.check(*case.make())
        began = time.perf_counter()
        trigrad.check(*case.make())
        times.append(time.perf_counter() - began)
    detail = f"the slowest of {len(times)}; the median is {np.median(times):.3f} s"
    record(f"{max(times):.2f} s", "0.5 s", max(times) < 0.5, detail)


def logistic(xp):
    def loss(w, X, y):
        z = X @ w
        return xp.mean(xp.log1p(xp.exp(z)) - y * z) + 0.01 * xp.sum(w**2)

    return loss


@pytest.mark.parametrize("data", ["torch", "jax", "jax, shared data", "jax, both from NumPy"])
def test_traced_against_native(data, race):
    random = np.random.default_rng(0)
    X, y, w = random.normal(size=(100_000, 20)), random.random(100_000), random.normal(size=20) / 9
    true = X.T @ (1 / (1 + np.exp(-X @ w)) - y) / len(y) + 0.02 * w
    if data == "torch":
        import torch

        loss, tensors = logistic(torch), (torch.from_numpy(X), torch.from_numpy(y))

        def native():
            at = torch.from_numpy(w).requires_grad_()
            return torch.autograd.grad(loss(at, *tensors), at)[0].numpy()
    else:
        import jax

        compiled = jax.jit(jax.value_and_grad(logistic(jax.numpy)))
        with jax.enable_x64(True):
            arrays = jax.numpy.array(X), jax.numpy.array(y)
        X, y = map(np.asarray, arrays) if "shared" in data else (X, y)
        arrays = (X, y) if "NumPy" in data else arrays

        def native():
            with jax.enable_x64(True):
                return np.array(compiled(w, *arrays)[1])

    traced = trigrad.value_and_grad(logistic(np), backend=data.partition(",")[0])
    race(lambda: traced(w, X, y)[1], {"native": native}, lambda g: np.allclose(g, true), 1 / 1.2)
