"""Fits on Dask against Dask's own tools, on one cluster of local processes that holds the data."""

import os
from unittest.mock import patch

import dask.array as da
import numpy as np
import pytest
from dask_ml.linear_model import LinearRegression, LogisticRegression
from distributed import Client, LocalCluster, wait
from peers import coef_of, near

import trigrad
from trigrad.timing.scenarios import Scenario

ROWS, COLUMNS, CHUNK = 5_000_000, 20, 250_000


@pytest.fixture(scope="module")
def spread():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    # Starting workers sets thread limits in this process's environment too.
    with (
        patch.dict(os.environ),
        LocalCluster(host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):

        def on_workers(array):
            chunks = np.split(array, ROWS // CHUNK)
            held = zip(client.scatter(chunks), chunks, strict=True)
            whole = da.concatenate(
                [da.from_delayed(f, c.shape, c.dtype) for f, c in held]
            ).persist()
            wait(whole)
            return whole

        yield on_workers


def test_least_squares(race, spread):
    X, y, *_ = Scenario(ROWS, COLUMNS).block()
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    design, X, y = spread(np.column_stack([X, np.ones(ROWS)])), spread(X), spread(y)
    peers = {
        "dask lstsq": lambda: da.linalg.lstsq(design, y)[0].compute()[:-1],
        "dask-ml": coef_of(LinearRegression(solver="newton", max_iter=3), X, y),
    }
    race(lambda: trigrad.fit(X, y).coef, peers, near(expected, 1e-6), 4)


def test_logistic(race, spread):
    X, y, *_ = Scenario(ROWS, COLUMNS, "logistic").block()
    expected = trigrad.fit(X, y, loss="logistic").coef  # the peers must match it to count
    X, y = spread(X), spread(y)
    peers = {
        f"dask-ml {solver}": coef_of(LogisticRegression(solver=solver, C=1e12, tol=1e-7), X, y)
        for solver in ("newton", "lbfgs")
    }
    race(lambda: trigrad.fit(X, y, loss="logistic").coef, peers, near(expected, 1e-4), 3)
