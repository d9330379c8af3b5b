"""Rows that are not one array: blocks, memory maps and Dask give the in-memory answer."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import trigrad
from trigrad.timing.scenarios import Scenario

CHUNKS = (700, 0, 1, 1299, 0, 1000)
EDGES = np.cumsum((0, *CHUNKS))
LOSSES = [{}, {"loss": "logistic", "l2": 0.01}, {"loss": "poisson"}, {"loss": "huber", "delta": 1}]


def data(options):
    X, y, *_ = Scenario(3000, 3, options.get("loss", "squared")).block()
    X[:, 0] = np.sort(X[:, 0]) + 1e4
    return X, y


class Counted:
    def __init__(self, *arrays):
        self.arrays, self.passes = arrays, 0

    def __call__(self):
        self.passes += 1
        yield from zip(*(np.split(array, EDGES[1:-1]) for array in self.arrays), strict=True)


def assert_same(result, expected):
    assert result.rows_used == expected.rows_used
    assert_allclose(result.path[-1], expected.path[-1], rtol=1e-10)


@pytest.mark.parametrize(
    "options", [*LOSSES, {"solver": "gd"}, {"solver": "gd", "compress": False}]
)
def test_weighted_blocks(backend, options):
    X, y = data(options)
    weight = np.where(np.arange(3000) < 701, 0, np.random.default_rng(0).random(3000))
    result = trigrad.fit(
        Counted(X, y, weight), backend=backend, tol=1e-12 if options else None, **options
    )
    assert_same(result, trigrad.fit(X, y, sample_weight=weight, tol=1e-12, **options))


@pytest.mark.parametrize(("options", "most"), [({}, 1), ({"solver": "gd"}, 1), (LOSSES[1], 8)])
def test_passes(options, most):
    source = Counted(*data(options))
    trigrad.fit(source, **options)
    assert source.passes <= most


def test_ill_conditioned_blocks_are_refined(exact_fit):
    x = np.linspace(1, 2, 3000)
    X, y = np.vander(x, 8)[:, :-1], np.cos(40 * x)
    assert_allclose(trigrad.fit(Counted(X, y)).path[-1], exact_fit(X, y), rtol=1e-12)


def test_blocks_with_their_columns_in_another_order():
    X, y = data({})
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    blocks = [(table[:900], y[:900]), (table[["c", "a", "b"]][900:], y[900:])]
    assert_same(trigrad.fit(blocks), trigrad.fit(X, y))


def test_faulty_sources():
    X, y = data({})
    with pytest.raises(trigrad.InputError, match="only once"):
        trigrad.fit(Counted(X, y)())
    with pytest.raises(trigrad.InputError, match=r"Block 2: .*2 columns"):
        trigrad.fit([(X, y), (X[:, :2], y)])
    with pytest.raises(trigrad.InputError, match="no rows"):
        trigrad.fit([(X[:0], y[:0])])
    spent = Counted(X, y)()
    with pytest.raises(trigrad.InputError, match="3,000 rows on one pass and 0"):
        trigrad.fit(lambda: spent, loss="huber", delta=1)
    X[2500, 1] = np.nan
    with pytest.raises(trigrad.InputError, match="row 2500"):
        trigrad.fit(Counted(X, y))


def test_memory_map(backend):
    X, y, *_ = Scenario(900_000, 5, dtype="float32").block()
    np.save("X.npy", X)
    assert_same(trigrad.fit(np.load("X.npy", mmap_mode="r"), y, backend=backend), trigrad.fit(X, y))


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    # Starting workers sets thread limits in this process's environment too.
    with (
        patch.dict(os.environ),
        LocalCluster(host="127.0.0.1", **settings) as workers,
        Client(workers) as client,
    ):
        yield client


def chunked(X, y):
    return da.from_array(X, (CHUNKS, 2)), da.from_array(y, 512)


@pytest.mark.usefixtures("cluster")
class TestOnDask:
    @pytest.mark.parametrize("options", LOSSES)
    def test_uneven_and_empty_chunks(self, options):
        X, y = data(options)
        assert_same(trigrad.fit(*chunked(X, y), **options), trigrad.fit(X, y, **options))

    def test_enough_rows_to_start_from_a_sample(self):
        X, y, *_ = Scenario(60_000, 3, "poisson").block()
        frame = dd.from_pandas(pd.DataFrame(X).assign(y=y), 5)
        expected = trigrad.fit(X, y, loss="poisson", solver="newton")
        assert_same(trigrad.fit(da.from_array(X, 7000), y, loss="poisson"), expected)
        assert_same(trigrad.fit(frame[[0, 1, 2]], frame.y, loss="poisson"), expected)

    def test_workers_use_the_chosen_backend(self, backend, cluster):
        X, y = data({})
        assert_same(trigrad.fit(*chunked(X, y), backend=backend), trigrad.fit(X, y))
        module = f"trigrad.backends.{backend}_backend"
        assert any(cluster.run(lambda: module in __import__("sys").modules).values())

    def test_frames_with_weights_and_an_empty_partition(self):
        X, y = data({})
        table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, w=np.arange(3000) % 3)
        table.loc[500:1499, "w"] = -1
        frame, table = (t[t.w >= 0] for t in (dd.from_pandas(table, 6), table))
        result = trigrad.fit(frame[["a", "b", "c"]], frame.y, sample_weight=frame.w)
        assert (tuple(result.features), result.target) == (("a", "b", "c"), "y")
        assert_same(result, trigrad.fit(table[["a", "b", "c"]], table.y, sample_weight=table.w))

    def test_a_worker_killed_in_mid_fit(self, tmp_path):
        X, y = data(LOSSES[1])
        calls = tmp_path / "calls"

        def die_once(chunk):
            with calls.open("ab") as file:
                file.write(b".")
                file.flush()
                if file.tell() == 15:  # in the third pass
                    os._exit(1)
            return chunk

        features = da.from_array(X, (CHUNKS, -1)).map_blocks(die_once, meta=X[:0])
        assert_same(trigrad.fit(features, y, **LOSSES[1]), trigrad.fit(X, y, **LOSSES[1]))
        assert calls.stat().st_size > 15

    def test_errors_name_the_row(self):
        X, y = data({})
        with pytest.raises(trigrad.InputError, match="3,000 rows but y has 2,999"):
            trigrad.fit(*chunked(X, y[1:]))
        X[2500, 1] = np.inf
        with pytest.raises(trigrad.InputError, match="row 2500"):
            trigrad.fit(*chunked(X, y))

    def test_the_command_reads_parts_on_the_workers(self, cluster, run):
        X, y = data({})
        table = pd.DataFrame({"a": X[:, 1], "shop": ["p", "q"] * 1400 + ["r"] * 200, "y": y})
        table.loc[5, "a"] = np.nan
        Path("parts").mkdir()
        table[:2000].to_csv("parts/1.csv", index=False)
        table[2000:].to_csv("parts/2.csv", index=False)
        outcome = run("fit", "parts", "--json", "--scheduler", cluster.scheduler.address)
        assert outcome.exit_code == 0 and "Dropped 1 of" in outcome.stderr
        used = table.dropna()
        expected = trigrad.fit(pd.get_dummies(used[["a", "shop"]], drop_first=True), used.y)
        assert_allclose(json.loads(outcome.stdout)["coef"], expected.coef, rtol=1e-10)
