"""Which backend a fit runs on, and why."""

from __future__ import annotations

import math
import sys
from functools import lru_cache
from typing import NamedTuple

from trigrad.backends import backends_with, load_backend
from trigrad.fitting.remembered import Measured, recall
from trigrad.interface import Backend, device_of
from trigrad.losses import LOSSES
from trigrad.options import Options
from trigrad.reading.rows import Rows

# Another backend must promise to take less than this share of NumPy's time.
_CLEAR_GAIN = 0.95
# A call's fixed cost, counted in numbers processed.
_OVERHEAD = 30_000
_USUAL_STEPS = 200


class Task(NamedTuple):
    """What decides how long a fit takes."""

    work: str
    loss: str
    device: str
    dtype: str
    rows: int
    columns: int


class Forecast(NamedTuple):
    """Seconds, from remembered timings of similar shapes."""

    warm: float
    compile: float
    imported: float


_has_run: set[tuple[str, Task]] = set()


def pick_backend(options: Options, rows: Rows) -> Backend:
    held = rows.whole
    home = device_of(held.X) if held else None
    name, device = options.backend, options.device or home or "cpu"
    if name != "numpy" and held and not home and (timings := recall()):
        on_rows = options.solver == "gd" and not (
            options.compress and options.loss_function.constant_curvature
        )
        task = Task(
            "descent" if on_rows else "fit", options.loss, device, options.dtype, *held.X.shape
        )
        if name == "auto":
            name = cheapest(timings, task, options.max_steps if options.tol == 0 else None) or name
        _has_run.add((name, task))
    if name == "auto":
        name = default_backend(device, type(held.X).__module__ if held and home else "")
    return load_backend(name, device, options.dtype)


def default_backend(device: str, holder: str = "") -> str:
    """NumPy on the CPU. Elsewhere the library that holds the data, or else any that can."""
    return "numpy" if device == "cpu" else next(backends_with(device, preferring=holder))


def cheapest(
    timings: tuple[Measured, ...], task: Task, steps: int | None = None, warm: bool = False
) -> str | None:
    """The backend expected to finish first, counting what this process has yet to pay."""
    costs, repeats = {}, (steps or _USUAL_STEPS) if task.work == "descent" else 1
    for name, forecast in forecasts(timings, task).items():
        costs[name] = forecast.warm * repeats * (_CLEAR_GAIN if name == "numpy" else 1)
        if name != "numpy" and not warm:
            costs[name] += forecast.imported * (name not in sys.modules)
            costs[name] += forecast.compile * ((name, task) not in _has_run)
    return min(costs, key=costs.__getitem__, default=None)


@lru_cache(maxsize=256)
def forecasts(timings: tuple[Measured, ...], task: Task) -> dict[str, Forecast]:
    def kind(entry: Measured | Task) -> tuple[object, ...]:
        direct = entry.loss in LOSSES and LOSSES[entry.loss].constant_curvature is not None
        return entry.work, direct, entry.device, entry.dtype

    alike: dict[str, list[Measured]] = {}
    for entry in timings:
        if kind(entry) == kind(task):
            alike.setdefault(entry.backend, []).append(entry)
    return {name: _interpolate(entries, task) for name, entries in alike.items()}


def _interpolate(entries: list[Measured], task: Task) -> Forecast:
    """Each timing, scaled to the task's size, counts by its nearness on logarithmic axes."""
    weights, log_times = [], []
    for entry in entries:
        distance = math.hypot(
            math.log(task.rows / entry.rows), math.log(task.columns / entry.columns)
        )
        weights.append(1 / (distance**4 + 1e-6))
        growth = (task.rows * task.columns + _OVERHEAD) / (entry.rows * entry.columns + _OVERHEAD)
        log_times.append(math.log(entry.warm * growth))

    def mean(values: list[float]) -> float:
        return sum(w * value for w, value in zip(weights, values, strict=True)) / sum(weights)

    compiles = [entry.compile for entry in entries]
    return Forecast(math.exp(mean(log_times)), mean(compiles), entries[0].imported)
