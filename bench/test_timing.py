"""Whether `trigrad bench` and `backend="auto"` can be trusted."""

import statistics
import subprocess
import sys
import time

import pytest

import trigrad
from trigrad.backends import BACKENDS
from trigrad.text import duration
from trigrad.timing.clock import sample, timed
from trigrad.timing.scenarios import Scenario

# What a careful person would write, on loaded data: warm up, wait for results, take a median.
ALONE = """
import statistics, sys, time
import numpy as np
from trigrad.backends import load_backend
from trigrad.losses import Squared
from trigrad.timing.scenarios import Scenario

backend, params = load_backend(sys.argv[1]), np.full(21, 0.01)
block = backend.load(Scenario(int(sys.argv[2]), 20).block(), None)
times, end = [], time.perf_counter() + 2
while time.perf_counter() < end:
    start = time.perf_counter()
    backend.value_and_grad(block, Squared(), params)
    times.append(time.perf_counter() - start)
print(statistics.median(times[len(times) // 4 :]))
"""


def gradient_times(rows):
    race = trigrad.bench(shapes=[(rows, 20)]).races[0]
    return {name: timing.warm for name, timing in race.counted.items()}


@pytest.mark.parametrize("rows", [2_000, 300_000])
def test_warm_times_match_a_script_for_each_backend(record, rows):
    errors = []
    for name, warm in gradient_times(rows).items():
        alone = float(subprocess.check_output([sys.executable, "-c", ALONE, name, str(rows)]))
        errors.append(abs(warm / alone - 1))
    record(f"{max(errors):.0%} apart at most", "15%", max(errors) <= 0.15)


def test_the_order_of_the_backends_does_not_change_the_ranking(record, monkeypatch):
    forwards = list(gradient_times(5_000))
    monkeypatch.setattr("trigrad.timing.entry.BACKENDS", dict(reversed(BACKENDS.items())))
    backwards = list(gradient_times(5_000))
    record(" < ".join(backwards), " < ".join(forwards), forwards == backwards)


def test_the_default_sweep(record):
    _, seconds = timed(lambda: subprocess.check_output([sys.executable, "-m", "trigrad", "bench"]))
    record(duration(seconds), "60 s", seconds < 60)


def test_auto_on_other_shapes(record, monkeypatch, tmp_path):
    monkeypatch.setenv("TRIGRAD_CACHE", str(tmp_path))
    _, seconds = timed(lambda: trigrad.bench(remember=True))
    works = [
        {},
        {"loss": "poisson"},
        {"compress": False, "solver": "gd", "tol": 0, "max_steps": 30},
    ]
    ratios = []
    for shape in [(700, 7), (12_000, 60), (90_000, 12), (600_000, 8), (60_000, 200)]:
        for options in works:
            X, y, *_ = Scenario(*shape, options.get("loss", "squared")).block()
            warm = {name: warm_fit(X, y, backend=name, **options) for name in BACKENDS}
            ratios.append(warm[trigrad.fit(X, y, **options).backend] / min(warm.values()))
    detail = f"{len(ratios)} fits; remembering took {duration(seconds)}"
    record(f"{max(ratios):.2f}x the best at most", "1.25x", max(ratios) <= 1.25, detail)


def warm_fit(X, y, **options):
    time.sleep(0.15)
    trigrad.fit(X, y, **options)
    return statistics.median(sample(lambda: trigrad.fit(X, y, **options), 0.2))
