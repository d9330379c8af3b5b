"""Races against peers. `make bench` prints every ratio beside its target, and fails on a miss."""

import statistics
import time

import pytest

from trigrad.text import duration, table
from trigrad.timing.clock import sample, timed

FIGURES = []
SETTLE = 0.25  # seconds for the last contestant's thread pool to stop spinning


@pytest.fixture
def record(request):
    """Add a line to the closing table, and fail if it misses: record(figure, target, met)."""

    def add(figure, target, met, detail=""):
        FIGURES.append((request.node.name, figure, target, "" if met else "MISSED", detail))
        assert met, f"{figure}, but the target is {target}"

    return add


@pytest.fixture
def race(benchmark, record):
    """Time `ours` and each of `peers` warm, and hold ours to `target` times the fastest.

    `right(result)` judges every contestant: ours must pass, and a peer that fails is left out.
    `allowance` is added to the time that the target permits, and `floor` is timed for scale.
    """

    def run(ours, peers, right, target, *, allowance=0.0, floor=None, seconds=1.0):
        times = {}
        for name, peer in peers.items():
            time.sleep(SETTLE)
            result, first = timed(peer)
            if right(result):
                hopeless = times and first > 1 + 3 * min(times.values())
                times[name] = first if hopeless else statistics.median(sample(peer, seconds))
        assert times, "no peer gave the right answer"

        time.sleep(SETTLE)
        assert right(ours())
        once = timed(ours)[1]
        batch = max(1, round(1e-3 / once))
        benchmark.pedantic(ours, rounds=max(5, round(seconds / once / batch)), iterations=batch)
        own, fastest = benchmark.stats.stats.median, min(times, key=times.get)

        detail = f"{duration(own)} against {duration(times[fastest])}, {fastest}"
        if floor:
            time.sleep(SETTLE)
            detail += f"; {own / statistics.median(sample(floor, seconds)):.2f}x the bare product"
        benchmark.extra_info.update(peers=times)
        wanted = f"{target:.3g}x" + (f" + {duration(allowance)}" if allowance else "")
        met = own <= times[fastest] / target + allowance
        record(f"{times[fastest] / own:.2f}x", wanted, met, detail)

    return run


def pytest_terminal_summary(terminalreporter):
    if FIGURES:
        terminalreporter.write_line(table(["work", "measured", "target", "", ""], FIGURES, left=5))
