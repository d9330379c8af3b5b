"""The tools that fits are timed against, each as a call that returns the coefficients."""

import warnings

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge


def coef_of(estimator, X, y):
    def call():
        with warnings.catch_warnings(action="ignore"):
            return np.ravel(estimator.fit(X, y).coef_)

    return call


def near(reference, rtol):
    return lambda coef: np.linalg.norm(coef - reference) <= rtol * np.linalg.norm(reference)


def lstsq(X, y):
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(y))]), y)[0][:-1]


def least_squares_peers(X, y):
    return {
        "Ridge": coef_of(Ridge(alpha=0, solver="cholesky"), X, y),
        "lstsq": lambda: lstsq(X, y),
        "LinearRegression": coef_of(LinearRegression(), X, y),
        "glum": coef_of(GeneralizedLinearRegressor(alpha=0), X, y),
    }


def glm_peers(loss, X, y):
    settings = {"tol": 1e-8, "max_iter": 300}
    if loss == "logistic":
        solvers = ("newton-cholesky", "lbfgs", "newton-cg", "liblinear", "sag", "saga")
        models = {s: LogisticRegression(C=1e30, solver=s, **settings) for s in solvers}
        for slow in solvers[-3:]:
            models[slow].set_params(max_iter=10)  # already several times the leaders' time
    else:
        solvers = ("newton-cholesky", "lbfgs")
        models = {s: PoissonRegressor(alpha=0, solver=s, **settings) for s in solvers}
    family = {"logistic": "binomial"}.get(loss, loss)
    models["glum"] = GeneralizedLinearRegressor(alpha=0, family=family, gradient_tol=1e-8)
    return {name: coef_of(model, X, y) for name, model in models.items()}
