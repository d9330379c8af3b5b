"""Gradient descent against the loops that people write by hand, and the command's start-up."""

import statistics
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import trigrad
from trigrad.backends import load_backend
from trigrad.losses import Squared
from trigrad.text import duration
from trigrad.timing.clock import sample
from trigrad.timing.scenarios import Scenario

STEPS, RATE = 1000, 1e-3


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def numpy_loop(X, y):
    def run():
        w, b = np.zeros(X.shape[1]), 0.0
        for _ in range(STEPS):
            r = X @ w + b - y
            w, b = w - RATE * (X.T @ r) / len(y), b - RATE * r.mean()
        return w

    return run


def jax_loop(X, y):
    @jax.jit
    def scan(X, y):
        def step(params, _):
            slopes = jax.grad(lambda p: jnp.mean((X @ p[0] + p[1] - y) ** 2) / 2)(params)
            return jax.tree.map(lambda p, g: p - RATE * g, params, slopes), None

        return jax.lax.scan(step, (jnp.zeros(X.shape[1]), 0.0), length=STEPS)[0][0]

    on_device = jnp.asarray(X), jnp.asarray(y)
    return lambda: np.asarray(scan(*on_device))


def torch_loop(X, y):
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def run():
        w, b = X.new_zeros(X.shape[1]).requires_grad_(), X.new_zeros(()).requires_grad_()
        optimizer = torch.optim.SGD([w, b], lr=RATE)
        for _ in range(STEPS):
            optimizer.zero_grad()
            (((X @ w + b - y) ** 2).mean() / 2).backward()
            optimizer.step()
        return w.detach().numpy()

    return run


LOOPS = {"numpy": numpy_loop, "jax": jax_loop, "torch": torch_loop}


def race_descent(race, backend, shape, peers, target, allowance=0.0):
    X, y, *_ = Scenario(*shape).block()
    expected = numpy_loop(X, y)()
    options = {"learning_rate": RATE, "scale": False, "max_steps": STEPS, "tol": 0}
    race(
        lambda: trigrad.fit(X, y, backend=backend, **options).coef,
        {f"{name} loop": LOOPS[name](X, y) for name in peers},
        lambda w: np.allclose(w, expected, rtol=1e-9, atol=0),
        target,
        allowance=allowance,
        seconds=0.5,
    )


@pytest.mark.parametrize(("backend", "target"), [("numpy", 50), ("jax", 50), ("torch", 15)])
def test_1000_steps_at_100000_x_20(race, backend, target):
    race_descent(race, backend, (100_000, 20), LOOPS, target)


@pytest.mark.parametrize("backend", LOOPS)
def test_1000_steps_at_100_x_1(race, backend):
    race_descent(race, backend, (100, 1), [backend], 1 / 1.5, allowance=1e-3)


def plain_gradient(backend, X, y, w):
    if backend == "numpy":
        return lambda: X.T @ (X @ w - y)

    def loss(w, X, y):
        return ((X @ w - y) ** 2).sum() / 2

    if backend == "jax":
        gradient, arrays = jax.jit(jax.grad(loss)), [jnp.asarray(a) for a in (w, X, y)]
        return lambda: np.asarray(gradient(*arrays))
    w, X, y = map(torch.from_numpy, (w, X, y))
    return lambda: torch.autograd.grad(loss(w.requires_grad_(), X, y), w)[0].numpy()


@pytest.mark.parametrize(
    ("backend", "target"), [("numpy", 1.5), ("jax", 1 / 1.1), ("torch", 1 / 1.1)]
)
def test_one_gradient_at_1000000_x_20(race, backend, target):
    block, params = Scenario(1_000_000, 20).block(), np.linspace(0, 1, 21)
    engine = load_backend(backend)
    loaded = engine.load(block, None)
    expected = block.X.T @ (block.X @ params[1:] - block.y)
    race(
        lambda: engine.value_and_grad(loaded, Squared(), params)[1][1:],
        {f"plain {backend}": plain_gradient(backend, block.X, block.y, params[1:])},
        lambda gradient: np.allclose(gradient, expected, rtol=1e-9),
        target,
    )


def test_help(record):
    command = [sys.executable, "-m", "trigrad", "--help"]
    seconds = statistics.median(sample(lambda: subprocess.check_output(command), 1))
    record(duration(seconds), "400 ms", seconds < 0.4)
