"""Verdicts and kinds on the labelled cases, with every choice of references."""

import field_cases
import gradient_cases
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trigrad
from trigrad.checking import differentiator, references
from trigrad.checking.differences import Differences

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
CASES = gradient_cases.CASES + field_cases.CASES
# Differences cannot see a slope under a constant of 1e12, or one that is 1e-30 of the loss.
BEYOND_DIFFERENCES = {"fixed_cost_offset", "thirty_orders_apart-tiny"}


def only(monkeypatch, *backends):
    monkeypatch.setattr(differentiator, "installed_backends", lambda: ["numpy", *backends])


def assert_labelled(report, case):
    expected = ("correct" if case.correct else "wrong", case.kind)
    assert (report.verdict, report.kind) == expected, report


@pytest.mark.parametrize("case", gradient_cases.CASES, ids=lambda case: case.name)
def test_shared_cases_with_both_backends(case):
    report = trigrad.check(*case.make())
    assert_labelled(report, case)
    assert report.references == ("jax", "torch")


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("case", field_cases.CASES, ids=lambda case: case.name)
def test_cases_from_other_fields(case, seed):
    assert_labelled(trigrad.check(*case.make(seed=seed)), case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_with_numpy_alone(case, monkeypatch):
    only(monkeypatch)
    report = trigrad.check(*case.make())
    if case.name == "thirty_orders_apart-tiny":
        assert report.verdict == "inconclusive"
    else:
        assert_labelled(report, case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_by_differences_alone(case, monkeypatch):
    only(monkeypatch)
    monkeypatch.setattr(references, "_SECONDS_FOR_COMPLEX_STEPS", 0)
    report = trigrad.check(*case.make())
    if case.name in BEYOND_DIFFERENCES:
        assert report.verdict != "wrong"
    else:
        assert_labelled(report, case)


def test_differences_find_one_wrong_entry_among_many(monkeypatch):
    only(monkeypatch)
    at = np.random.default_rng(0).normal(size=30_000)

    def grad(x):
        return np.sinh(x) + 0.01 * (np.arange(x.size) == 12_345)

    report = trigrad.check(lambda x: np.cosh(x).sum(), grad, at)
    assert (report.kind, report.entries) == ("partial", ["x[12345]"])


@given(st.floats(-3, 3), st.integers(-3, 5), st.integers(-6, 9))
def test_the_error_bound_of_a_difference_holds(x, speed, offset):
    at, unit = np.array([x]), np.ones(1)
    wave = Differences(lambda x: 10.0**offset + np.sin(10.0**speed * x[0]), at, unit)
    slope = wave.slope(unit)
    assert abs(slope.value - 10.0**speed * np.cos(10.0**speed * x)) <= slope.error
