"""scikit-learn estimators over `trigrad.fit`."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

import trigrad
from trigrad.errors import InputError, require
from trigrad.interface import Floats
from trigrad.losses import LOSSES

require("sklearn", extra="sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import validation  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402

__all__ = ["Classifier", "Regressor"]

# NaN and infinity show in the fit's own first pass, so a pass to look for them is saved.
_FIT_CHECKS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": False}


class _Linear(BaseEstimator):  # type: ignore[misc]
    def _fit(self, X: Any, y: Any, **options: Any) -> None:
        from trigrad.reading.arrays import ArrayRows

        names = getattr(self, "feature_names_in_", None)
        rows = ArrayRows(X, y, features=None if names is None else tuple(names))
        self.result_ = trigrad.fit(rows, **self.get_params(), **options)
        self.n_iter_ = max(1, self.result_.steps)

    def _scores(self, X: Any) -> Floats:
        validation.check_is_fitted(self)
        return self.result_.score(validation.validate_data(self, X, reset=False))


class Regressor(RegressorMixin, _Linear):  # type: ignore[misc]
    """Linear regression. The parameters are `trigrad.fit`'s options; None is their default.

    After `fit`: `coef_`, `intercept_`, `n_iter_`, and the whole `result_`.
    """

    def __init__(
        self,
        *,
        loss: str = "squared",
        delta: float | None = None,
        l2: float = 0.0,
        intercept: bool = True,
        backend: str | None = None,
        device: str | None = None,
        dtype: str | None = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        momentum: float | None = None,
        scale: bool | None = None,
        compress: bool | None = None,
        tol: float | None = None,
        max_steps: int | None = None,
        target_loss: float | None = None,
        init: Any = None,
    ) -> None:
        _keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validation.validate_data(self, X, y, y_numeric=True, **_FIT_CHECKS)
        self._fit(X, y, sample_weight=sample_weight)
        self.coef_, self.intercept_ = self.result_.coef, self.result_.intercept
        return self

    def predict(self, X: Any) -> Floats:
        return LOSSES[self.loss].predict(self._scores(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


class Classifier(ClassifierMixin, _Linear):  # type: ignore[misc]
    """Logistic regression on any two labels, without a penalty unless `l2` is set.

    After `fit`: `classes_`, `coef_` of shape (1, d), `intercept_`, `n_iter_` and `result_`.
    """

    def __init__(
        self,
        *,
        l2: float = 0.0,
        intercept: bool = True,
        backend: str | None = None,
        device: str | None = None,
        dtype: str | None = None,
        solver: str = "auto",
        learning_rate: float | None = None,
        momentum: float | None = None,
        scale: bool | None = None,
        tol: float | None = None,
        max_steps: int | None = None,
        target_loss: float | None = None,
        init: Any = None,
    ) -> None:
        _keep(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validation.validate_data(self, X, y, **_FIT_CHECKS)
        classes = np.unique(y)
        check_classification_targets(classes if len(classes) <= 2 else y)
        if len(classes) == 1:
            raise InputError("y holds one class only; the classifier needs two.")
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported. y holds {len(classes):,} classes: "
                "wrap the classifier in sklearn.multiclass.OneVsRestClassifier."
            )
        self._fit(X, y == classes[1], sample_weight=sample_weight, loss="logistic")
        self.classes_ = classes
        self.coef_, self.intercept_ = self.result_.coef[None], np.array([self.result_.intercept])
        return self

    def decision_function(self, X: Any) -> Floats:
        return self._scores(X)

    def predict_proba(self, X: Any) -> Floats:
        return LOSSES["logistic"].predict(np.outer(self._scores(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> Floats:
        return -np.logaddexp(0, np.outer(self._scores(X), [1, -1]))

    def predict(self, X: Any) -> Any:
        positive = self._scores(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _keep(estimator: Any, arguments: dict[str, Any]) -> None:
    """scikit-learn reads parameters from the signature, and expects each as an attribute."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})
