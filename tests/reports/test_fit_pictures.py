"""The points, the line and the residuals, read back from the figure."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import trigrad
from trigrad import plot
from trigrad.reading import dataset
from trigrad.reports import fitted as lining_up
from trigrad.reports.samples import sample_rows

random = np.random.default_rng(0)
x = random.uniform(0, 4, 200)
y = 1 + 2 * x + random.normal(size=200)


def test_one_feature_gives_the_points_the_line_and_the_residuals():
    line, residuals = plot.fit(trigrad.fit(x, y), x, y).axes
    slope, intercept = np.polyfit(x, y, 1)
    np.testing.assert_array_equal(line.lines[0].get_xydata(), np.c_[x, y])
    across, up = line.lines[-1].get_data()
    assert (across[0], across[-1]) == (x.min(), x.max())
    np.testing.assert_allclose(up, intercept + slope * across)
    np.testing.assert_allclose(residuals.lines[0].get_ydata(), y - intercept - slope * x)
    assert line.get_title() == f"y = {intercept:.4g} + {slope:.4g} · x"


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_loss_with_a_link_is_drawn_as_its_curve(loss):
    random = np.random.default_rng(1)
    if loss == "logistic":
        target, model, inverse = (
            random.random(200) < expit(x - 2),
            LogisticRegression(C=1e12),
            expit,
        )
    else:
        target, model, inverse = random.poisson(np.exp(x / 2)), PoissonRegressor(alpha=0), np.exp
    model.set_params(tol=1e-10, solver="newton-cholesky").fit(x[:, None], target)
    _, means, curve = plot.fit(trigrad.fit(x, target, loss=loss), x, target).axes[0].lines
    across, up = curve.get_data()
    np.testing.assert_allclose(up, inverse(model.intercept_ + model.coef_.item() * across), 1e-6)
    assert means.get_ydata().mean() == pytest.approx(target.mean(), rel=0.02)


def test_several_features_give_fitted_and_actual_with_columns_matched_by_name():
    X, target = load_diabetes(return_X_y=True, as_frame=True)
    fitted = LinearRegression().fit(X, target).predict(X)
    result = trigrad.fit(X, target)
    for table in (X, X[X.columns[::-1]], X.assign(note="text")):
        both, residuals = plot.fit(result, table, target).axes
        np.testing.assert_allclose(both.lines[0].get_xydata(), np.c_[fitted, target])
        np.testing.assert_allclose(residuals.lines[0].get_ydata(), target - fitted, atol=1e-8)


def test_many_rows_become_a_density_that_keeps_every_one():
    random = np.random.default_rng(2)
    many = random.normal(size=1_000_000)
    target = many + random.normal(size=len(many))
    target[123_456] = 500
    for panel in plot.fit(trigrad.fit(many, target), many, target).axes:
        counts = panel.images[0].get_array()
        assert counts.sum() == len(many)
        assert counts[-1].sum() == 1
        assert panel.get_ylim()[1] > 505


@pytest.mark.parametrize("source", ["blocks", "dask", "file", "saved model"])
def test_any_source_of_rows_gives_the_same_points(source):
    pd.DataFrame({"x": x, "y": y}).to_csv("line.csv", index=False)
    data = {
        "blocks": ([(x[:50], y[:50]), (x[50:], y[50:])],),
        "dask": (da.from_array(x[:, None], 60), da.from_array(y, 60)),
    }.get(source) or (trigrad.read("line.csv"),)
    result = trigrad.fit(*data)
    if source == "saved model":
        result.save("model.json")
        result = trigrad.load("model.json")
    drawn = plot.fit(result, *data).axes[0].lines[0].get_xydata()
    assert sorted(map(tuple, drawn)) == sorted(zip(x, y, strict=True))


def test_a_streamed_file_with_a_late_category_is_drawn_whole(monkeypatch):
    random = np.random.default_rng(3)
    table = pd.DataFrame({"x": random.normal(size=300_000), "kind": "a"})
    table.loc[::2, "kind"], table.loc[299_000:, "kind"] = "b", "late"
    table.assign(y=table.x + 50 * (table.kind == "late")).to_csv("late.csv", index=False)
    monkeypatch.setattr(dataset, "SMALL_BYTES", 0)
    with pytest.warns(trigrad.TrigradWarning):
        result, unread = trigrad.fit(trigrad.read("late.csv")), trigrad.read("late.csv")
        unread.held_bytes = 0
        counts = plot.fit(result, unread).axes[0].images[0].get_array()
    assert (counts.sum(), counts[len(counts) // 2 :].sum()) == (300_000, 1000)


@pytest.mark.filterwarnings("ignore:Categories became")
def test_another_file_is_read_with_the_models_categories():
    Path("train.csv").write_text("kind,x,y\n" + "a,0,0\na,1,1\nb,0,10\nc,0,20\n" * 5)
    Path("test.csv").write_text("x,kind,y\n" + "1,b,0\n2,c,0\n3,new,0\n" * 5)
    result, other = trigrad.fit(trigrad.read("train.csv")), trigrad.read("test.csv")
    with pytest.warns(trigrad.TrigradWarning, match="Left out 5 rows"):
        points = plot.fit(result, other).axes[0].lines[0]
    np.testing.assert_allclose(points.get_xdata(), [11, 22] * 5)


def test_rows_past_the_limit_are_sampled_and_the_legend_says_so(monkeypatch):
    monkeypatch.setattr(lining_up, "_MOST_ROWS", 100)
    panel = plot.fit(trigrad.fit(x, y), x, y).axes[0]
    shown = len(panel.lines[0].get_xdata())
    assert 50 < shown <= 100
    assert panel.get_legend().get_texts()[0].get_text() == f"{shown} of 200 rows"


@given(st.lists(st.integers(1, 4000), min_size=1, max_size=30))
def test_a_sample_is_bounded_and_fair_however_the_rows_are_cut(sizes):
    numbers = np.arange(float(sum(sizes)))
    blocks = [(part, -part) for part in np.split(numbers, np.cumsum(sizes)[:-1])]
    _, sample = sample_rows(blocks, None, 1000)
    X, target, _ = sample.arrays()
    assert sample.seen == len(numbers)
    assert min(len(numbers), 700) <= len(set(target)) == len(target) <= 1000
    np.testing.assert_array_equal(X[:, 0], -target)
    assert abs(X.mean() - numbers.mean()) <= 0.05 * len(numbers)


def test_dates_and_categories_are_shown_as_the_file_had_them():
    days = pd.date_range("2020-01-01", periods=200, freq="7D")
    table = pd.DataFrame({"day": days, "sold": np.where(y > 5, "yes", "no")})
    table.to_csv("sales.csv", index=False)
    with pytest.warns(trigrad.TrigradWarning):
        data = trigrad.read("sales.csv")
    panel = plot.fit(trigrad.fit(data, loss="logistic"), data).axes[0]
    assert "2022" in [text.get_text() for text in panel.get_xticklabels()]
    assert [text.get_text() for text in panel.get_yticklabels()] == ["no", "yes"]


def test_rows_without_a_value_are_counted():
    with pytest.warns(trigrad.TrigradWarning, match="Left out 1 row "):
        figure = plot.fit(trigrad.fit(x, y), np.append(x, np.nan), np.append(y, 0))
    assert len(figure.axes[0].lines[0].get_xdata()) == len(x)


def test_it_draws_on_the_callers_axes_and_no_others():
    figure = Figure()
    mine, other = figure.subfigures(2)[0].subplots(2)
    assert plot.fit(trigrad.fit(x, y), x, y, ax=mine) is figure
    assert mine.has_data() and not other.has_data()


def test_mistakes_are_named():
    result = trigrad.fit(x, y)
    with pytest.raises(trigrad.InputError, match="Pass the result"):
        plot.fit(x, y)
    with pytest.raises(trigrad.InputError, match="y is missing"):
        plot.fit(result, x)
    with pytest.raises(trigrad.InputError, match="1 feature but X has 2 columns"):
        plot.fit(result, np.c_[x, x], y)
    with pytest.raises(trigrad.InputError, match="takes 1 or 2 axes, not 3"):
        plot.fit(result, x, y, ax=Figure().subplots(3))
