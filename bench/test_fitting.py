"""The default fit against the fastest peer that is as accurate: whole calls from NumPy arrays."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from peers import coef_of, glm_peers, least_squares_peers, lstsq, near

import trigrad
from trigrad.sklearn import Classifier, Regressor
from trigrad.timing.scenarios import Scenario


@pytest.mark.parametrize(
    ("backend", "rows", "columns", "target"),
    [
        ("numpy", 1_000_000, 20, 3),
        ("numpy", 200_000, 100, 3),
        ("numpy", 100, 1, 1),
        ("numpy", 20_000, 8, 2),
        ("numpy", 1_000_000, 1, 2),
        ("numpy", 20_000, 1_000, 1.3),
        ("jax", 1_000_000, 20, 2.5),
        ("jax", 200_000, 100, 1.8),
        ("torch", 1_000_000, 20, 2.5),
        ("torch", 200_000, 100, 1.8),
    ],
)
def test_least_squares(race, backend, rows, columns, target):
    X, y, *_ = Scenario(rows, columns).block()
    race(
        lambda: trigrad.fit(X, y, backend=backend).coef,
        least_squares_peers(X, y),
        near(lstsq(X, y), 1e-8),
        target,
        floor=lambda: X.T @ X,
    )


def test_a_line_against_scikit_learn(race):
    X, y, *_ = Scenario(100, 1).block()
    peers = least_squares_peers(X, y)
    del peers["lstsq"]
    race(lambda: trigrad.fit(X, y).coef, peers, near(lstsq(X, y), 1e-8), 3)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize(
    ("rows", "columns", "target"), [(500_000, 20, 3), (100_000, 100, 3), (6_000, 80, 1.3)]
)
def test_glm(race, loss, rows, columns, target):
    X, y, *_ = Scenario(rows, columns, loss).block()
    peers = glm_peers(loss, X, y)
    right = near(peers["newton-cholesky"](), 1e-5)
    race(lambda: trigrad.fit(X, y, loss=loss).coef, peers, right, target, floor=lambda: X.T @ X)


def test_data_frame_through_the_regressor(race):
    X, y, *_ = Scenario(400_000, 35).block()
    frame = pd.DataFrame(X).add_prefix("c")
    race(coef_of(Regressor(), frame, y), least_squares_peers(frame, y), near(lstsq(X, y), 1e-8), 2)


def test_classifier(race):
    X, y, *_ = Scenario(150_000, 35, "logistic").block()
    peers = glm_peers("logistic", X, y)
    race(coef_of(Classifier(), X, y), peers, near(peers["newton-cholesky"](), 1e-5), 2)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_extra_memory(record, loss, order, dtype):
    X, y, *_ = Scenario(1_000_000, 20, loss, dtype).block()
    X = np.asarray(X, order=order)
    trigrad.fit(X[:1000], y[:1000])
    tracemalloc.start()
    trigrad.fit(X, y, loss=loss)
    share = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    record(f"{share:.0%} of X", "25%", share <= 0.25)
