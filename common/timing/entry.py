"""`trigrad.bench`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from trigrad import machine
from trigrad.backends import BACKENDS, backends_with
from trigrad.errors import InputError
from trigrad.fitting import remembered
from trigrad.options import Options, resolve
from trigrad.reading.inputs import as_rows
from trigrad.text import SHOW_PROGRESS, listing
from trigrad.timing import sweep
from trigrad.timing.isolation import Conditions
from trigrad.timing.race import Contestant, Race, run_races
from trigrad.timing.result import Benchmark


def bench(
    loss: Callable[..., Any] | str | None = None,
    grad: Callable[..., Any] | bool | None = None,
    at: Any = None,
    args: Any = (),
    *,
    returns: str | Sequence[str] | None = None,
    wrt: str | Sequence[str] | None = None,
    native: dict[str, Callable[..., Any]] | None = None,
    shapes: Sequence[tuple[int, int]] | None = None,
    data: Any = None,
    delta: float | None = None,
    dtype: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    baseline: str | None = None,
    timeout: float = 120,
    remember: bool = False,
) -> Benchmark:
    """Time the backends, each alone in a process of its own.

    With a function as `loss`, time its hand gradient `grad` (optional) against autodiff at `at`,
    and against the `native={"jax": f, "torch": g}` versions of the loss, if any. Otherwise `loss`
    names a built-in one, timed over `shapes`, or on `data`: (X, y), or what `trigrad.read` returns.

    `threads` caps each process, `baseline` is the contestant that ratios refer to, and `timeout`
    is the seconds after which a job counts as hung. `remember` keeps the timings for
    `backend="auto"`.
    """
    if not ((threads is None or threads >= 1) and 0 < timeout < math.inf):
        raise InputError("threads must be 1 or more, and timeout a number of seconds above 0.")
    if remember and threads:
        raise InputError("Timings under a thread limit cannot be remembered: they mislead auto.")
    if callable(loss):
        from trigrad.timing import functions

        _refuse("a built-in loss", shapes=shapes, data=data, delta=delta, remember=remember or None)
        options = resolve({"dtype": dtype or "float64", "device": device})
        if options.dtype != "float64":
            raise InputError("Your own functions are timed in float64, as they are checked.")
        given = {"loss": loss, "grad": grad, "at": at, "args": args, "returns": returns, "wrt": wrt}
        races, contestants = functions.plan(given, native or {}, on_each_backend(options))
    else:
        _refuse("your own loss function", grad=grad, at=at, returns=returns, wrt=wrt, native=native)
        options = resolve({"loss": loss, "delta": delta, "dtype": dtype, "device": device})
        X, y = data if isinstance(data, tuple) else (data, None)
        rows = None if data is None else as_rows(X, y, options)
        races, contestants = sweep.plan(options, rows, shapes, remember), on_each_backend(options)

    baseline = baseline or next(iter(contestants))
    if baseline not in contestants:
        raise InputError(f"The baseline must be one of {listing(contestants)}, not {baseline!r}.")
    conditions = Conditions(_seconds_each(races), timeout, threads)
    shown = SHOW_PROGRESS.set(True)
    try:
        run_races(races, contestants, conditions)
    finally:
        SHOW_PROGRESS.reset(shown)
    if remember:
        remembered.remember(sweep.to_remember(races, contestants, options.device or "cpu"))
    return Benchmark(races, contestants, baseline, conditions, machine.describe())


def on_each_backend(options: Options) -> dict[str, Contestant]:
    """Every backend, on the device if it has it. The others stay on the CPU, for comparison."""
    device = options.device or "cpu"
    able = set() if device == "cpu" else set(backends_with(device))
    return {
        name: Contestant(name, device if name in able else "cpu", options.dtype)
        for name in BACKENDS
    }


def _seconds_each(races: list[Race]) -> float:
    return min(1.0, max(0.12, 3 / len(races)))


def _refuse(owner: str, **given: Any) -> None:
    if misplaced := [name for name, value in given.items() if value is not None]:
        raise InputError(f"{listing(misplaced)} can be used only with {owner}.")
