"""What `fit` and `predict` accept, and what they say about the rest."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import trigrad

X = np.array([[1.0, 0], [2, 1], [4, 0], [7, 1], [8, 1]])
Y = 1 + X @ [2, 3]
TABLE = pd.DataFrame(X, columns=["a", "b"])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def as_jax(array):
    return pytest.importorskip("jax.numpy").asarray(array)


def as_torch(array, **settings):
    return pytest.importorskip("torch").tensor(array, **settings)


FORMS = {
    "lists": lambda: (X.tolist(), Y.tolist()),
    "integers": lambda: (X.astype(np.uint8), Y.astype(int)),
    "half precision": lambda: (X.astype(np.float16), Y.astype(np.float32)),
    "column y": lambda: (X, Y[:, None]),
    "matrix": lambda: (X.view(np.matrix), Y[:, None].view(np.matrix)),
    "read-only": lambda: (read_only(X), read_only(Y)),
    "reversed": lambda: (X[::-1], Y[::-1]),
    "fortran": lambda: (np.asfortranarray(X), Y),
    "strided": lambda: (np.repeat(X, 2, axis=1)[:, ::2], np.repeat(Y, 2)[::2]),
    "big-endian": lambda: (X.astype(">f8"), Y.astype(">f8")),
    "frame": lambda: (TABLE, pd.Series(Y)),
    "mixed frame": lambda: (TABLE.astype({"a": "Int64", "b": bool}), pd.DataFrame({"y": Y})),
    "dict": lambda: ({"a": X[:, 0].tolist(), "b": X[:, 1] > 0}, Y),
    "arrow": lambda: (pa.table(TABLE), pa.array(Y)),
    "jax": lambda: (as_jax(X), as_jax(Y)),
    "torch": lambda: (as_torch(X, requires_grad=True), as_torch(Y).bfloat16()),
}


@pytest.mark.parametrize("options", [{}, {"solver": "gd", "compress": False}], ids=["exact", "gd"])
@pytest.mark.parametrize("form", FORMS)
def test_any_holder_of_numbers(backend, form, options):
    features, target = FORMS[form]()
    result = trigrad.fit(features, target, backend=backend, **options)
    assert type(result.coef) is np.ndarray and type(result.intercept) is float
    assert_allclose(result.path[-1], [1, 2, 3], rtol=1e-8)
    assert_allclose(np.sort(result.predict(features)), Y, rtol=1e-8)


@pytest.mark.parametrize("layout", ["C", "F", "reversed", "offset", "float32"])
@pytest.mark.parametrize("weighted", [False, True])
def test_large_arrays_in_any_layout_are_fitted_and_left_alone(backend, layout, weighted):
    random = np.random.default_rng(0)
    big = random.normal(5, 1, size=(400_003, 7))
    big = {"F": np.asfortranarray(big), "reversed": big[::-1], "offset": big[3:]}.get(layout, big)
    big = big.astype(np.float32) if layout == "float32" else big
    y, weight = big[:, 0] + random.normal(size=len(big)), random.random(len(big))
    before = big.copy(), y.copy(), weight.copy()
    root = np.sqrt(weight) if weighted else np.ones(len(y))
    expected = np.linalg.lstsq(np.column_stack([root, big * root[:, None]]), y * root)[0]
    for options in ({}, {"solver": "newton", "compress": False}):
        result = trigrad.fit(
            big, y, backend=backend, sample_weight=weight if weighted else None, **options
        )
        assert_allclose(result.path[-1], expected, atol=1e-11)
    for array, copy in zip((big, y, weight), before, strict=True):
        assert_array_equal(array, copy)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize("options", [{}, {"solver": "gd"}, {"loss": "poisson"}])
@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (changed(X, (3, 1), np.nan), Y, r"NaN in row 3 .*column 1"),
        (changed(X, (2, 0), -np.inf), Y, r"infinity in row 2 .*column 0"),
        (X, changed(Y, 4, np.inf), "y has infinity in row 4"),
        (TABLE.mask(TABLE == 7).astype("Float64"), Y, "row 3 .*column a"),
        (np.ma.masked_equal(X, 7), Y, "NaN in row 3"),
    ],
)
def test_nan_and_infinity_are_located(backend, features, target, message, options):
    with pytest.raises(trigrad.InputError, match=message):
        trigrad.fit(features, target, backend=backend, **options)


def test_nan_outside_the_starting_sample_is_located():
    random = np.random.default_rng(0)
    features = changed(random.normal(size=(50_000, 2)), (49_990, 1), np.nan)
    with pytest.raises(trigrad.InputError, match="row 49990"):
        trigrad.fit(features, random.random(50_000) < 0.5, loss="logistic")


@pytest.mark.parametrize(
    ("features", "target", "options", "message"),
    [
        (X, Y[:4], {}, "5 rows but y has 4"),
        ([], [], {}, "no rows"),
        (X[:, :0], Y, {}, "no columns"),
        (X, None, {}, "y is missing"),
        (X.tolist(), None, {}, "y is missing"),
        (X, X, {}, r"y must have shape"),
        (X[None], Y, {}, r"X must have shape"),
        ([[1, 2], [3]], [1, 2], {}, "not all of one length"),
        (TABLE.assign(b=list("pqrst")), Y, {}, "Column b has 'p'"),
        (TABLE.set_axis(["a", "a"], axis=1), Y, {}, "More than one column is named a"),
        (X * 1j, Y, {}, "complex"),
        (scipy.sparse.csr_array(X), Y, {}, "sparse"),
        (X, Y, {"sample_weight": [1, 1, -2, 1, 1]}, "-2 in row 2"),
        (X, Y, {"sample_weight": [0] * 5}, "weight is zero"),
        (X, Y, {"sample_weight": [0] * 5, "loss": "poisson"}, "weight is zero"),
        (X, Y, {"loss": "logistic"}, "from 0 to 1, but row 0 .* has 3"),
        (X, changed(Y, 2, -1), {"loss": "poisson"}, "0 or more, but row 2"),
        (X, Y, {"loss": "huber"}, "needs delta"),
        (X, Y, {"delta": 1}, "belongs to the huber loss"),
        (X, Y, {"loss": "sqared"}, "Did you mean 'squared'"),
        (X, Y, {"learningrate": 1}, "Did you mean 'learning_rate'"),
        (X, Y, {"learning_rate": -1}, "above 0"),
        (X, Y, {"momentum": 1}, "momentum must be"),
        (X, Y, {"max_steps": 2.5}, "whole number"),
        (X, Y, {"init": [1, 2]}, "3 finite numbers"),
        (X, Y, {"init": [1e4, 0, 0], "loss": "poisson"}, "starting point"),
        (X, Y, {"solver": "exact", "max_steps": 3}, "cannot use max_steps"),
        (X, Y, {"solver": "newton", "scale": False}, "cannot use scale"),
        (X, Y, {"solver": "exact", "loss": "poisson"}, "no exact solution"),
        (X, Y, {"backend": "pytorch"}, "Did you mean 'torch'"),
    ],
)
def test_bad_input_names_its_cause(features, target, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        trigrad.fit(features, target, **options)
    assert isinstance(caught.value, trigrad.TrigradError)


def test_too_many_columns_are_refused_before_any_work():
    huge = np.broadcast_to(np.ones(1), (30_000, 25_000))
    with pytest.raises(trigrad.InputError, match="20,000 columns"):
        trigrad.fit(huge, np.ones(30_000))


def test_dates_count_in_days():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=5, tz="UTC")})
    with pytest.warns(trigrad.TrigradWarning, match="days since 1970"):
        assert trigrad.fit(days, [0, 2, 4, 6, 8]).coef[0] == pytest.approx(2)


def test_named_columns_are_matched_by_name():
    model = trigrad.fit(TABLE, Y)
    assert_allclose(model.predict(TABLE.assign(note="x")[["b", "note", "a"]]), Y)
    with pytest.raises(trigrad.InputError, match="'b'"):
        model.predict(TABLE[["a"]])


@pytest.mark.parametrize("row", [[2, 1], [[2, 1]], {"b": 1, "a": 2}, pd.Series({"b": 1, "a": 2})])
def test_one_row_is_predicted(row):
    assert_allclose(trigrad.fit(TABLE, Y).predict(row), [8])


def test_the_summary_tells_the_equation_the_fit_and_the_stop():
    text = str(trigrad.fit(TABLE, pd.Series(Y, name="cost"), solver="gd", tol=1e-13))
    assert "cost = 1 + 2 * a + 3 * b" in text and "R² 1" in text and "Converged after" in text
