"""The default fit on data that misleads other tools."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import trigrad
from trigrad.fitting.extended import residual_sums
from trigrad.interface import Block

NIST_DIGITS = dict.fromkeys(["Norris", "Pontius", "NoInt1", "NoInt2", "Longley"], 10.5)
NIST_DIGITS |= {f"Wampler{k}": 10.5 for k in range(1, 6)} | {"Filip": 6.6}


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.mark.parametrize("name", NIST_DIGITS)
def test_nist_in_any_row_order(backend, shared_data, name, random):
    certified = json.loads((shared_data / "nist/certified.json").read_text())[name]
    table = np.loadtxt(shared_data / f"nist/{name}.csv", delimiter=",", skiprows=1)
    # Thousands of rows are held to the general promise of about ten digits.
    for copies, digits in [(1, NIST_DIGITS[name])] * 5 + [(200, min(9.5, NIST_DIGITS[name]))]:
        y, *x = random.permutation(np.tile(table, (copies, 1))).T
        X = x if len(x) > 1 else [x[0] ** (k + 1) for k in range(certified["degree"])]
        result = trigrad.fit(np.transpose(X), y, backend=backend, intercept=certified["intercept"])
        expected = np.array(certified["coefficients"], float)
        assert_allclose(result.path[-1, -len(expected) :], expected, rtol=10**-digits)
        assert result.r2 == pytest.approx(float(certified["r_squared"]), abs=1e-9)


def test_longley_as_statsmodels_ships_it(backend, exact_fit):
    data = sm.datasets.longley.load()
    result = trigrad.fit(data.exog, data.endog, backend=backend)
    assert_allclose(result.path[-1], exact_fit(data.exog.values, data.endog.values), rtol=1e-12)


def test_unix_seconds_beside_fractions(backend, shared_data):
    day = pd.read_csv(shared_data / "real/day.csv", parse_dates=["dteday"])
    day["dteday"] = day["dteday"].to_numpy("datetime64[s]").astype(int)
    result = trigrad.fit(day[["dteday", "temp", "hum", "windspeed"]], day["cnt"], backend=backend)
    assert result.coef[1] == pytest.approx(5843.95, abs=0.005)


def hard_columns(kind, random, rows=300):
    a, b = random.normal(size=(2, rows))
    steps = np.arange(rows)
    return {
        "nanoseconds": np.column_stack([1.7e18 + 1e9 * steps, a]),
        "integer nanoseconds": 1_700_000_000_000_000_001 + 7 * steps[:, None],
        "unlike units": np.column_stack([a * 1e-9, b * 1e9]),
        "extreme units": np.column_stack([a * 1e-200, b * 1e200]),
        "nearly equal": np.column_stack([a, a + 1e-7 * b]),
        "unlike first rows": np.column_stack([np.where(steps < 3, 1e9, a), b]),
        "outlier in the middle": np.column_stack([np.where(steps == rows // 2, 1e12, a), b]),
        "powers": np.vander(a + 5, 7)[:, :-1],
    }[kind]


KINDS = ["nanoseconds", "integer nanoseconds", "unlike units", "extreme units", "nearly equal"]
KINDS += ["unlike first rows", "outlier in the middle", "powers"]


@pytest.mark.parametrize("rows", [200, 1500])
@pytest.mark.parametrize("kind", KINDS)
def test_hard_columns(backend, exact_fit, random, kind, rows):
    X = hard_columns(kind, random, rows)
    centred = X - X[-1]
    y = (centred / np.abs(centred).max(axis=0)).sum(axis=1) + 0.1 * random.normal(size=rows)
    assert_allclose(trigrad.fit(X, y, backend=backend).path[-1], exact_fit(X, y), rtol=1e-10)


@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans(), st.sampled_from([0, 1e-6, 3]))
def test_random_conditioning_weights_and_ridge(exact_fit, seed, columns, weighted, l2):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 1)) + random.normal(size=(30, columns)) * 0.1 ** random.integers(7)
    y = X.sum(axis=1) + random.normal(size=30) * 0.1 ** random.integers(12)
    X = (X + 10.0 ** random.integers(5, size=columns)) * 10.0 ** random.integers(-6, 7, columns)
    weight = random.integers(0, 5, 30) * 0.3 if weighted else np.ones(30)
    result = trigrad.fit(X, y, l2=l2, sample_weight=weight if weighted else None)
    assert_allclose(result.path[-1], exact_fit(X, y, weight, l2), rtol=1e-10)


def test_millions_of_float32_rows(backend, random):
    X = random.standard_normal((2_000_000, 2), np.float32) + np.float32(100)
    y = X @ np.float32([2, -1]) + random.standard_normal(len(X), np.float32)
    centred = X.astype(float) - X.astype(float).mean(axis=0)
    expected = np.linalg.lstsq(centred, y.astype(float) - y.astype(float).mean())[0]
    assert_allclose(trigrad.fit(X, y, backend=backend).coef, expected, rtol=1e-11)


@pytest.mark.parametrize("solver", ["auto", "gd", "newton", "lbfgs"])
class TestNoUniqueAnswer:
    def check(self, table, y, named, **options):
        with pytest.warns(trigrad.TrigradWarning, match=named):
            result = trigrad.fit(table, y, **options)
        # Of all the best fits, the one with the smallest standardised coefficients.
        centred = (table - table.iloc[0]).pipe(lambda shifted: shifted - shifted.mean())
        spread = centred.std(ddof=0).replace(0, 1)
        expected = np.linalg.lstsq(centred / spread, y - np.mean(y), rcond=1e-12)[0] / spread
        assert result.converged
        assert_allclose(result.coef, expected, rtol=1e-6, atol=1e-8)
        assert result.predict(table).mean() == pytest.approx(np.mean(y))

    def test_constant_column(self, backend, solver, random):
        table = pd.DataFrame({"a": random.normal(size=1000), "fee": 14.62})
        self.check(table, table.a + random.normal(size=1000), "fee", backend=backend, solver=solver)

    def test_only_a_constant_column(self, backend, solver, random):
        table = pd.DataFrame({"fee": [14.62] * 1000})
        self.check(table, random.normal(size=1000), "fee", backend=backend, solver=solver)

    def test_columns_dependent_but_for_rounding(self, backend, solver, random):
        table = pd.DataFrame({"c": random.normal(20, 5, 400), "wind": random.normal(size=400)})
        table["k"] = table.c + 273.15
        y = table.c + random.normal(size=400)
        self.check(table, y, "columns c and k are", backend=backend, solver=solver)

    def test_buildings(self, backend, solver, shared_data):
        sheet = pd.read_excel(shared_data / "real/ENB2012_data.xlsx", engine="calamine").dropna(
            how="all"
        )
        table = sheet[[f"X{k}" for k in range(1, 9)]]
        self.check(table, sheet.Y1, "X2, X3 and X4", backend=backend, solver=solver)

    def test_more_columns_than_rows(self, backend, solver, random):
        table = pd.DataFrame(random.normal(size=(8, 30))).add_prefix("c")
        self.check(table, random.normal(size=8), "8 rows.*c0, c1", backend=backend, solver=solver)

    def test_one_row(self, backend, solver):
        self.check(pd.DataFrame({"a": [2.0]}), np.array([5.0]), "a", backend=backend, solver=solver)


@pytest.mark.parametrize("solver", ["exact", "gd", "newton", "lbfgs"])
def test_ridge_with_more_columns_than_rows(backend, random, solver):
    X, y = random.normal(size=(10, 3000)), random.normal(size=10)
    centred = X - X.mean(axis=0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + 10 * 50 * np.eye(10), y - y.mean())
    result = trigrad.fit(X, y, l2=50, backend=backend, solver=solver)
    assert_allclose(result.coef, expected, atol=1e-10)


@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-5])
@pytest.mark.parametrize("intercept", [True, False])
def test_hundreds_of_columns(backend, random, closeness, intercept):
    X = random.normal(size=(3500, 1)) + closeness * random.normal(size=(3500, 700))
    y = X @ random.normal(size=700) + 2 + random.normal(size=3500)
    design = sm.add_constant(X) if intercept else X
    expected, (squares,), *_ = np.linalg.lstsq(design, y)
    result = trigrad.fit(X, y, backend=backend, intercept=intercept)
    assert np.abs(result.coef - expected[-700:]).max() < 1e-13 / closeness * np.abs(expected).max()
    assert 1 - result.r2 == pytest.approx(
        squares / ((y - y.mean() * intercept) ** 2).sum(), rel=1e-9
    )


def test_an_exact_fit_has_a_loss_of_nothing(backend, random):
    X = random.normal(size=(5000, 3))
    for solver in ("exact", "gd"):
        assert 0 <= trigrad.fit(X, X @ [1, 0, 3], backend=backend, solver=solver).final_loss < 1e-18


def test_extended_sums_have_far_more_digits_than_a_float(random):
    X, y, weight = (
        random.normal(size=(5000, 2)) + 1e3,
        random.normal(size=5000),
        random.random(5000),
    )
    params = np.array([-3e3, 1.1, 1.9])
    A = np.vectorize(Fraction, [object])(np.column_stack([np.ones(5000), X, y, weight]))
    expected = A[:, :3].T @ (A[:, 4] * (A[:, :3] @ [*map(Fraction, params)] - A[:, 3]))
    found = residual_sums(Block(X, y, weight), params).fractions()[:-1]
    assert max(abs(a / b - 1) for a, b in zip(found, expected, strict=True)) < 1e-22
