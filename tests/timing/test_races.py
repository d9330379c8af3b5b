"""What counts as a time, and what a failing backend costs. Nothing here asserts a speed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import cloudpickle
import numpy as np
import psutil
import pytest

import trigrad
from trigrad.reports.timing_plot import crossovers
from trigrad.timing.isolation import Conditions
from trigrad.timing.jobs import Job, Timing
from trigrad.timing.race import Contestant, Race, run_races

cloudpickle.register_pickle_by_value(sys.modules[__name__])
NUMPY = Contestant("numpy", "cpu", "float64")


class Doing(Job):
    def __init__(self, function):
        self.function = function

    def call(self, transferred, backend):
        return self.function


def race_of(**functions):
    return Race("gradient", "squared", (1, 1), {n: Doing(f) for n, f in functions.items()}, 1e-9)


def answer():
    print("noise on standard output")
    return 1.0, [2.0, 3.0]


def test_a_failure_costs_only_its_own_row():
    faults = {
        "crashes": lambda: os._exit(9),
        "hangs": lambda: time.sleep(600),
        "raises": lambda: 1 / 0,
        "errs": lambda: (1.0, [2.0, 3.1]),
        "overflows": lambda: (np.inf, [2.0, 3.0]),
    }
    troubled = race_of(good=answer, also_good=answer, **faults, absent=answer)
    later = race_of(**dict.fromkeys(troubled.jobs, answer))
    contestants = dict.fromkeys(troubled.jobs, NUMPY) | {"absent": NUMPY._replace(backend="nil")}
    before = set(psutil.Process().children())
    run_races([troubled, later], contestants, Conditions(seconds=0.01, timeout=3))

    assert set(troubled.counted) == {"good", "also_good"}
    assert set(later.counted) == set(contestants) - {"absent"}
    causes = ["status 9", "within 3 s", "ZeroDivisionError", "disagrees", "not finite", "installed"]
    for name, cause in zip([*faults, "absent"], causes, strict=True):
        assert cause in troubled.timings[name].failure
    assert set(psutil.Process().children()) <= before


def test_each_contestant_has_its_own_process_and_the_thread_limit():
    def whoami():
        from threadpoolctl import threadpool_info

        return os.getpid(), [pool["num_threads"] for pool in threadpool_info()]

    race = race_of(a=whoami, b=whoami)
    run_races([race], {"a": NUMPY, "b": NUMPY}, Conditions(seconds=0.01, threads=1))
    (first, *threads), (second, *_) = (timing.result for timing in race.timings.values())
    assert len({first, second, os.getpid()}) == 3 and set(threads) == {1}


def test_no_worker_outlives_a_killed_parent():
    code = "import trigrad; trigrad.bench(shapes=[(n, 2) for n in range(10, 2000)])"
    with subprocess.Popen([sys.executable, "-c", code]) as parent:
        while not (workers := psutil.Process(parent.pid).children()):
            time.sleep(0.05)
        time.sleep(1)
        parent.kill()
    deadline = time.monotonic() + 20
    while (alive := [w for w in workers if running(w)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def timed_race(**timings):
    return Race("gradient", "squared", (1, 1), {}, 0, timings)


def test_differences_within_the_noise_are_ties():
    steady, near = Timing(samples=[1.0] * 5), Timing(samples=[1.03] * 5)
    noisy, slow = Timing(samples=[0.8, 0.9, 1.2, 1.5, 1.6]), Timing(samples=[1.2] * 5)
    assert timed_race(a=steady, b=near, c=noisy, d=slow).winners == ["a", "b", "c"]


def test_the_calls_after_which_compiling_pays():
    eager, compiled = Timing(first=3, samples=[3.0]), Timing(transfer=4, first=18, samples=[1.0])
    race = timed_race(numpy=eager, jax=compiled)
    # Ten calls take 30 against 31, and eleven 33 against 32.
    assert race.calls_to_pay_off("jax", "numpy") == 11
    assert race.calls_to_pay_off("numpy", "jax") is None


def test_the_command_on_shapes(run, all_backends):
    shapes = ["--shape", "2,000x3", "--shape", "50x3"]
    flags = ["--loss", "logistic", "--dtype", "float32", "--baseline", "jax", "--plot", "time.png"]
    outcome = run("bench", *shapes, *flags, "--json")
    found = json.loads(outcome.stdout)
    assert (outcome.exit_code, found["agree"], found["baseline"]) == (0, True, "jax")
    assert found["versions"]["numpy"] == np.__version__ and found["hardware"]["cores"] >= 1
    assert [race["shape"] for race in found["races"]] == [[50, 3], [2000, 3]] * 2
    for timing in (race["timings"][name] for race in found["races"] for name in all_backends):
        assert timing["warm"] == np.median(timing["samples"])
        assert min(timing[key] for key in ("import", "transfer", "first", "peak_memory")) > 0
    assert "50 x 3" in found["answer"] and Path("time.png").stat().st_size > 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": [(0, 3)]}, "1 or more"),
        ({"shapes": [(10**12, 100)]}, "will not fit"),
        ({"baseline": "numba"}, "baseline"),
        ({"threads": 0}, "threads"),
        ({"at": 1.0}, "your own loss"),
        ({"device": "cuda:63"}, "cuda:63"),
        ({"data": ([1, np.nan], [1, 2])}, "NaN in row 1"),
        ({"data": ([1, 2], [1, 2]), "loss": "logistic"}, "from 0 to 1"),
    ],
)
def test_bad_requests_are_refused_before_any_timing(options, message):
    with pytest.raises(trigrad.InputError, match=message):
        trigrad.bench(**options)


def test_a_crossover_lies_where_the_lines_meet():
    def race(size, **warm):
        timings = {name: Timing(samples=[seconds]) for name, seconds in warm.items()}
        return Race("gradient", "squared", (size, 1), {}, 0, timings)

    # One takes a second for each row, the other 100 seconds whatever the size.
    races = [race(size, numpy=size, jax=100) for size in (1, 10, 1000, 10_000)]
    assert crossovers(races) == [(pytest.approx(100), pytest.approx(100), "jax")]
