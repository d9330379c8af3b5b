import numpy as np
import pytest

import trigrad
from trigrad import plot


def picture(gradient, at):
    return plot.gradient_check(trigrad.check(lambda w: np.sum(w**3), gradient, at))


def marked(panel, marker):
    return [line.get_xydata() for line in panel.lines if line.get_marker() == marker]


@pytest.mark.parametrize("size", [4, 300])
def test_only_the_wrong_entry_is_marked(size):
    at = np.linspace(1, 2, size)
    slip = np.where(np.arange(size) == 2, 1.001, 1)
    values, differences = picture(lambda w: 3 * w**2 * slip, at).axes
    np.testing.assert_allclose(values.lines[0].get_ydata(), 3 * at**2)
    np.testing.assert_allclose(marked(values, "x"), [[[2, 3.003 * at[2] ** 2]]])
    np.testing.assert_allclose(marked(differences, "x"), [[[2, 0.001 / 1.001]]], rtol=1e-4)
    assert differences.get_title() == f"1 of {size} values found wrong: w[2]"


def test_a_right_gradient_has_named_entries_and_no_mark():
    values, _ = picture(lambda w: 3 * w**2, np.array([1.0, 0.0])).axes
    assert values.get_title() == "The gradient is correct" and not marked(values, "x")
    assert [text.get_text() for text in values.get_xticklabels()] == ["w[0]", "w[1]"]


def test_an_entry_that_is_not_finite_is_marked_too():
    values, _ = picture(lambda w: 3 * w**2 * np.array([1, np.nan]), np.ones(2)).axes
    assert marked(values, "^")[0][:, 0].tolist() == [1]


def test_a_gradient_of_the_wrong_shape_is_explained_in_words():
    (panel,) = picture(lambda w: 3 * w[:2] ** 2, np.ones(5)).axes
    assert "wrong" in panel.get_title() and "5" in panel.texts[0].get_text()
