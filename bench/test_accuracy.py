"""Correct digits on NIST's reference sets, beside scikit-learn's default."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import trigrad
from trigrad.backends import BACKENDS

NIST = Path(__file__).resolve().parents[2] / "shared" / "data" / "nist"
NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{k}" for k in range(1, 6)]


def digits(params, expected):
    """Of the worst parameter. NIST certifies 15."""
    return np.clip(-np.log10(np.abs(params[-len(expected) :] / expected - 1).max() + 1e-99), 0, 15)


@pytest.mark.skipif(not NIST.exists(), reason="the reference data sets are absent")
@pytest.mark.parametrize("name", NAMES)
def test_nist(record, name):
    certified = json.loads((NIST / "certified.json").read_text())[name]
    expected, intercept = np.array(certified["coefficients"], float), certified["intercept"]
    y, *x = np.loadtxt(NIST / f"{name}.csv", delimiter=",", skiprows=1).T
    X = np.transpose(x if len(x) > 1 else [x[0] ** (k + 1) for k in range(certified["degree"])])
    fits = [trigrad.fit(X, y, backend=backend, intercept=intercept) for backend in BACKENDS]
    own = min(digits(fit.path[-1], expected) for fit in fits)
    peer = LinearRegression(fit_intercept=intercept).fit(X, y)
    theirs = digits(np.append(peer.intercept_, peer.coef_), expected)
    target = 6.6 if name == "Filip" else 10.5  # Filip's data, as doubles, holds only 7.6
    record(f"{own:.1f} digits", str(target), own >= target, f"scikit-learn {theirs:.1f}")
