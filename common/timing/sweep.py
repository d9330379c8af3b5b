"""The races of the built-in losses: over a sweep of shapes, or on the caller's data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from trigrad.backends import BACKENDS
from trigrad.errors import InputError
from trigrad.fitting.remembered import Measured
from trigrad.fitting.summary import refuse_nonfinite
from trigrad.fitting.targets import Targets
from trigrad.options import Options, resolve
from trigrad.reading.rows import Rows
from trigrad.timing.jobs import DescentJob, FitJob, GradientJob
from trigrad.timing.race import Contestant, Race
from trigrad.timing.result import DESCENT_STEPS
from trigrad.timing.scenarios import Scenario

SHAPES = ((100, 10), (1_000, 10), (10_000, 10), (100_000, 10), (1_000_000, 10))
# To choose for other shapes, `auto` needs widths as well as lengths.
SHAPES_TO_REMEMBER = (
    *((300, 10), (30_000, 3), (3_000, 150)),
    *((30_000, 30), (1_000_000, 3), (30_000, 150), (300_000, 30)),
)
_TOLERANCE = {"float64": 1e-7, "float32": 1e-2}
_JOBS = {"gradient": GradientJob, "descent": DescentJob, "fit": FitJob}


def plan(
    options: Options, data: Rows | None, shapes: Sequence[tuple[int, int]] | None, remember: bool
) -> list[Race]:
    works = [("gradient", options), ("descent", options)]
    if remember:
        # What `auto` chooses for is a fit, and a direct one ranks the backends unlike the others.
        other = "logistic" if options.loss_function.constant_curvature else "squared"
        works = [("descent", options), ("fit", options)]
        works += [] if data else [("fit", resolve({"loss": other, "dtype": options.dtype}))]
    if data is None:
        shapes = _checked(shapes or (SHAPES_TO_REMEMBER if remember else SHAPES))
    elif shapes:
        raise InputError("Give data or shapes to time on, not both.")
    elif data.whole is None:
        raise InputError("The backends are timed on rows held in memory, and these are too many.")
    else:
        refuse_nonfinite(data)
        Targets.of(data.whole, options.loss_function)  # refuses targets outside the loss's range
        shapes = [data.whole.X.shape]
    return [_race(work, options, data, shape) for work, options in works for shape in shapes]


def _checked(shapes: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    import psutil

    for shape in shapes:
        if not isinstance(shape, Sequence) or len(shape) != 2 or min(shape) < 1:
            raise InputError(f"A shape is (rows, columns), both 1 or more, not {shape!r}.")
        # The data is made once and may be copied once.
        if 16 * shape[0] * shape[1] > psutil.virtual_memory().total:
            raise InputError(f"{shape[0]:,} x {shape[1]:,} numbers will not fit in memory here.")
    return sorted(
        {(int(n), int(d)) for n, d in shapes}, key=lambda shape: (shape[0] * shape[1], shape)
    )


def _race(work: str, options: Options, data: Rows | None, shape: tuple[int, int]) -> Race:
    if work == "descent":
        options = options.changed(solver="gd", compress=False, tol=0, max_steps=DESCENT_STEPS)
    job = _JOBS[work](data or Scenario(*shape, options.loss, options.dtype), options)
    return Race(work, options.loss, shape, dict.fromkeys(BACKENDS, job), _TOLERANCE[options.dtype])


def to_remember(
    races: list[Race], contestants: dict[str, Contestant], device: str
) -> Iterator[Measured]:
    for race in races:
        rows, columns = race.shape
        for name, timing in race.counted.items():
            if contestants[name].device == device:
                yield Measured(
                    *(race.work, race.loss, device, contestants[name].dtype, name, rows, columns),
                    warm=timing.warm / (DESCENT_STEPS if race.work == "descent" else 1),
                    compile=max(0, (timing.first or 0) - timing.warm) + (timing.transfer or 0),
                    imported=timing.imported or 0,
                )
