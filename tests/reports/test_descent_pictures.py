"""Pictures of descent, against a textbook loop and costs computed here."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from scipy.special import expit, huber
from sklearn.datasets import load_diabetes

import trigrad
from trigrad import plot
from trigrad.reports.descents import Landscape
from trigrad.reports.figures import backend_colour
from trigrad.reports.surfaces import Surface

random = np.random.default_rng(0)
x = random.uniform(0, 4, 120)
y = 1 + 2 * x + random.normal(size=120)
standard = (x - x.mean()) / x.std()

# For each loss: its options, its targets and a row's loss at score z.
LOSSES = {
    "squared": ({}, y, lambda z, y: (z - y) ** 2 / 2),
    "mse": ({}, y, lambda z, y: (z - y) ** 2),
    "huber": ({"delta": 0.5}, y, lambda z, y: huber(0.5, z - y)),
    "logistic": ({}, 1.0 * (y > 4.5), lambda z, y: np.logaddexp(0, z) - y * z),
    "poisson": ({}, np.round(np.abs(y)), lambda z, y: np.exp(z) - y * z),
}


def textbook(column, rate, steps):
    path = [np.zeros(2)]
    for _ in range(steps):
        error = path[-1][0] + path[-1][1] * column - y
        path.append(path[-1] - rate * np.array([error.mean(), (error * column).mean()]))
    return np.array(path)


def cost(points, column, loss="squared"):
    _, target, formula = LOSSES[loss]
    return formula(points[..., :1] + points[..., 1:] * column, target).mean(axis=-1)


def legend_of(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


def test_contours_show_the_textbook_path_raw_and_scaled():
    raw, scaled = plot.contours(x, y, learning_rate=0.1, max_steps=30).axes
    for panel, column in ((raw, x), (scaled, standard)):
        path, _, optimum = panel.lines
        np.testing.assert_allclose(path.get_xydata(), textbook(column, 0.1, 30), atol=1e-10)
        np.testing.assert_allclose(optimum.get_xydata()[0], np.polyfit(column, y, 1)[::-1])
    assert raw.get_title() == "Raw columns: rate 0.1, 30 steps"


@pytest.mark.parametrize("loss", LOSSES)
def test_each_contour_joins_points_of_one_cost(loss):
    options, target, _ = LOSSES[loss]
    figure = plot.contours(x, target, loss=loss, **options)
    for panel, column in zip(figure.axes, (x, standard), strict=True):
        lowest, lines = cost(panel.lines[2].get_xydata()[0], column, loss), panel.collections[1]
        for level, line in list(zip(lines.levels, lines.get_paths(), strict=True))[:-1]:
            np.testing.assert_allclose(cost(line.vertices, column, loss) - lowest, level**2, 0.1)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_path_lies_on_the_bowl_and_by_default_takes_many_steps(loss):
    options, target, _ = LOSSES[loss]
    figure = plot.bowl(x, target, loss=loss, l2=0.1, **options)
    for panel, column, unit in zip(figure.axes, (x, standard), (1, x.std()), strict=True):
        *plane, heights = panel.lines[0].get_data_3d()
        penalty = 0.1 / 2 * (plane[1] / unit) ** 2
        np.testing.assert_allclose(heights, cost(np.c_[*plane], column, loss) + penalty, atol=1e-7)
        assert len(heights) > 5 and heights[-1] < heights[0]


@settings(max_examples=15)
@given(st.floats(-1e4, 1e4), st.floats(1e-2, 1e3))
def test_the_grid_finds_the_floor_of_any_valley(offset, unit):
    column = offset + unit * x
    land = Landscape.of(column, y, {"scale": False})
    walk = land.walk()
    surface = Surface.over_parameters(land, walk, None)
    points, rise = surface.mesh
    np.testing.assert_allclose(surface.value + rise, cost(points, column), rtol=1e-5)
    assert rise.min() == pytest.approx(0, abs=1e-9)
    assert np.all((surface.low <= walk.positions) & (walk.positions <= surface.high))


def test_a_cost_from_a_sample_keeps_the_true_optimum_and_says_so():
    random = np.random.default_rng(1)
    many = random.normal(size=30_000)
    classes = 1.0 * (random.random(len(many)) < expit(1 + many))
    land = Landscape.of(many, classes, {"loss": "logistic", "scale": False})
    surface = Surface.over_parameters(land, land.walk(), None)
    points, rise = (part[::6, ::6] for part in surface.mesh)
    true = LOSSES["logistic"][2](points[..., :1] + points[..., 1:] * many, classes).mean(axis=-1)
    np.testing.assert_allclose(rise, true - true.min(), rtol=0.1, atol=1e-9)
    assert "of 30,000 rows" in surface.caveats[0]


def test_several_features_give_a_plane_of_two_parameters():
    X, target = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    best = np.linalg.lstsq(np.c_[np.ones(len(X)), X], target)[0]
    (panel,) = plot.contours(X, target, scale=False, parameters=("bmi", "intercept")).axes
    np.testing.assert_allclose(panel.lines[2].get_xydata()[0], best[[3, 0]])
    assert "held at the optimum" in panel.get_title()
    (panel,) = plot.contours(X, target, scale=True).axes
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("slope of scaled s1", "slope of scaled s5")
    with pytest.raises(trigrad.InputError, match="Did you mean 'bmi'"):
        plot.contours(X, target, parameters=("age", "BMI"))


def test_one_parameter_gives_a_curve():
    (panel,) = plot.bowl(x, y, intercept=False, scale=False).axes
    slopes, heights = panel.lines[0].get_data()
    np.testing.assert_allclose(heights, cost(np.c_[0 * slopes, slopes], x))


@pytest.mark.parametrize("rate", [2.5, 1e200])
@pytest.mark.parametrize("picture", [plot.contours, plot.bowl, plot.steps])
def test_a_diverging_run_is_drawn_and_not_chased(picture, rate):
    figure = picture(x, y, learning_rate=rate)
    assert "diverged" in figure.axes[0].get_title() + figure.get_suptitle()
    assert all(np.abs(panel.get_ylim()).max() < 50 for panel in figure.axes)
    plot.save(figure, "diverging.png")


def test_separated_classes_have_no_optimum_to_mark():
    (panel,) = plot.contours(x, x > 2, loss="logistic", scale=True).axes
    assert len(panel.lines) == 2 and "separated" in panel.get_title()


def test_losses_overlay_the_backends_and_show_their_differences(autodiff_backend):
    comparison = trigrad.compare(x, y, learning_rate=0.3, max_steps=20, tol=0)
    overlay, differences = plot.losses(comparison).axes
    assert legend_of(overlay) == list(comparison.fits)
    for name, line in zip(comparison.fits, overlay.lines, strict=True):
        np.testing.assert_allclose(line.get_ydata(), cost(textbook(standard, 0.3, 20), standard))
        assert line.get_color() == backend_colour(name)
    assert differences.lines[0].get_ydata().max() < 1e-12

    comparison.fits[autodiff_backend].history[5] += 0.25
    differences = plot.losses(comparison).axes[1]
    gaps = differences.lines[list(comparison.fits).index(autodiff_backend) - 1].get_ydata()
    assert gaps[5] == pytest.approx(0.25) and differences.get_ylim()[1] > 0.25


def test_losses_take_a_fit_a_list_or_a_dict():
    slow, fast = (trigrad.fit(x, y, learning_rate=rate) for rate in (0.01, 0.5))
    (panel,) = plot.losses([slow, fast]).axes
    assert legend_of(panel) == ["gd, rate 0.01", "gd, rate 0.5"]
    assert legend_of(plot.losses({"_a": slow, "b": fast}).axes[0]) == ["_a", "b"]
    assert plot.losses(trigrad.fit(x, y)).axes[0].get_title() == "Solved without a step"


@pytest.mark.parametrize("extra", [{}, {"scale": False}, {"momentum": 0.5}], ids=str)
@pytest.mark.parametrize("loss", LOSSES)
def test_the_four_rates_do_what_their_titles_say(loss, extra):
    options, target, _ = LOSSES[loss]
    panels = plot.rates(x, target, loss=loss, **options, **extra).axes
    verdicts = [panel.get_title().partition(":")[0] for panel in panels[:4]]
    assert verdicts == ["too small", "good", "oscillating", "diverging"]
    small, good, _, diverging = (panel.lines[0].get_ydata() for panel in panels[:4])
    assert good[-1] < small[-1] < small[0] and not diverging[-1] <= diverging[0]
    _, path, _, optimum = panels[6].lines
    assert np.count_nonzero(np.diff(np.sign(path.get_xdata() - optimum.get_xdata()))) >= 4


def test_given_rates_are_named_by_their_runs():
    panels = plot.rates(x, y, rates=[3, 1, 0.001], ax=Figure().subplots(3)).axes
    titles = [panel.get_title() for panel in panels]
    assert titles == ["diverging: rate 3", "good: rate 1", "too small: rate 0.001"]
    expected = cost(textbook(standard, 0.001, 25), standard)
    np.testing.assert_allclose(panels[2].lines[0].get_ydata(), expected)


def test_steps_show_the_line_at_the_steps_asked_for():
    at, path = [0, 3, 500], textbook(x, 0.05, 500)
    panels = plot.steps(x, y, at=at, scale=False, learning_rate=0.05).axes
    for panel, step in zip(panels, at, strict=True):
        across, up = panel.lines[1].get_data()
        np.testing.assert_allclose(up, path[step, 0] + path[step, 1] * across)
        assert panel.get_title() == f"step {step}: loss {cost(path[step], x):.6g}"


def test_steps_of_several_features_end_at_the_fitted_values():
    X = np.c_[x, np.sin(3 * x)]
    panels = plot.steps(X, y).axes
    design = np.c_[np.ones(len(x)), X]
    assert len({panel.get_title() for panel in panels}) == 6
    fitted = design @ np.linalg.lstsq(design, y)[0]
    np.testing.assert_allclose(panels[-1].lines[1].get_xydata(), np.c_[fitted, y], atol=0.01)


def test_a_step_past_the_end_is_not_passed_off_as_reached():
    with pytest.warns(trigrad.TrigradWarning, match="ended at step 5, .* in place of 9"):
        figure = plot.steps(x, y, at=[0, 9], max_steps=5)
    assert figure.axes[1].get_title().startswith("step 5:")


def test_the_animation_is_a_gif_whose_line_moves_up_to_the_points():
    figure = plot.animation(x, y, path="line.gif", at=range(6), learning_rate=0.3)
    heights = []
    with Image.open("line.gif") as gif:
        assert gif.info["loop"] == 0
        for frame in ImageSequence.Iterator(gif):
            left = np.asarray(frame.convert("RGB"), int)[:, : gif.width // 2]
            heights.append(np.nonzero(np.abs(left - (213, 94, 0)).sum(axis=2) < 60)[0].mean())
    assert len(heights) == 6 and np.all(np.diff(heights) < 0)
    assert figure.axes[0].get_title().startswith("step 5:")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("picture", [plot.contours, plot.bowl, plot.steps])
@pytest.mark.parametrize(
    "data",
    [([1], [2]), (0 * x, y), (x, 0 * y), (np.c_[x, x], y), (1e150 * x, y), (np.eye(5, 30), y[:5])],
    ids=["one row", "constant x", "zero y", "twin columns", "huge x", "wide"],
)
def test_degenerate_data_is_still_drawn(picture, data):
    for panel in picture(*data).axes:
        assert panel.has_data() and np.isfinite(panel.get_ylim()).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.contours(trigrad.fit(x, y)), "runs its own descent"),
        (lambda: plot.contours(x, y, solver="exact"), "takes no steps"),
        (lambda: plot.contours(x, y, learningrate=1), "Did you mean 'learning_rate'"),
        (lambda: plot.bowl(x, y, ax=Figure().subplots()), "projection='3d'"),
        (lambda: plot.steps(x, y, at=[-1]), "whole numbers"),
        (lambda: plot.steps(x, y, at=range(10**12)), "from 1 to 24 steps"),
        (lambda: plot.rates(x, y, rates=[0]), "above 0"),
        (lambda: plot.rates(x, y, learning_rate=0.1), "give rates"),
        (lambda: plot.rates(x, x > 2, loss="logistic"), "separated"),
        (lambda: plot.rates(x, 0 * y), "starts at the optimum"),
        (lambda: plot.animation(x, y, path="line.png"), "must end in .gif"),
        (lambda: plot.losses([1, 2]), "trigrad.compare"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(trigrad.InputError, match=message):
        call()
