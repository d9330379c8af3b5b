import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from trigrad.options import OPTIONS
from trigrad.sklearn import Classifier, Regressor


# The checks use separable classes and dependent columns on purpose.
@pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")
@parametrize_with_checks(
    [Regressor(), Regressor(loss="poisson"), Classifier(), Classifier(l2=0.01)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_option_of_fit_is_a_parameter():
    assert {*Regressor().get_params(), "sample_weight"} == set(OPTIONS)


def test_grid_search_over_backends(all_backends):
    X, y = load_diabetes(return_X_y=True)
    grid = {"regressor__backend": all_backends, "regressor__l2": [0.1, 10]}
    search = GridSearchCV(make_pipeline(StandardScaler(), Regressor()), grid, cv=2).fit(X, y)
    assert np.ptp(search.cv_results_["mean_test_score"][::2]) < 1e-12
    expected = make_pipeline(StandardScaler(), Ridge(alpha=0.1 * len(y))).fit(X, y)
    assert_allclose(search.predict(X), expected.predict(X), rtol=1e-10)


def test_any_two_labels(backend):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    labels = y.map({0: "malignant", 1: "benign"})
    ours = Classifier(l2=1 / len(y), backend=backend).fit(X, labels)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, labels)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    assert (ours.predict(X) == theirs.predict(X)).all()
