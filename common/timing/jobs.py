"""What can be timed, and how one job is measured."""

from __future__ import annotations

import statistics
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from trigrad.fitting.fitter import fit_rows
from trigrad.interface import Backend, Block, Floats
from trigrad.options import Options
from trigrad.reading.rows import HeldRows, Rows
from trigrad.timing import clock
from trigrad.timing.scenarios import Scenario


class Job:
    """It travels to the worker. Only there does it make its inputs, outside the clock."""

    def inputs(self, backend: Backend) -> Any:
        return None

    def transfer(self, inputs: Any, backend: Backend, /) -> Any:
        """The inputs on the device, or the same inputs if moving them is part of the work."""
        return inputs

    def call(self, transferred: Any, backend: Backend, /) -> Callable[[], Any]:
        """The work to time, which returns only once it is finished."""
        raise NotImplementedError

    def result(self, transferred: Any, returned: Any, /) -> tuple[Any, Any]:
        """A value and a vector, to compare with the other contestants'."""
        value, vector = returned
        return value, vector

    def remark(self, transferred: Any, /) -> str:
        """Anything to know about how the calls ran."""
        return ""


@dataclass
class Timing:
    """One contestant on one job. Times are in seconds."""

    imported: float | None = None
    transfer: float | None = None
    first: float | None = None
    samples: list[float] = field(default_factory=list)
    peak_memory: int | None = None  # of the whole process, in bytes
    remark: str = ""
    failure: str = ""  # why there is no time, or why it does not count
    result: Floats | None = None

    @property
    def warm(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        return clock.spread(self.samples)

    def to_dict(self) -> dict[str, Any]:
        found = asdict(replace(self, result=None))
        del found["result"]
        found["import"] = found.pop("imported")
        return found | ({"warm": self.warm, "spread": self.spread} if self.samples else {})


def measure(job: Job, backend: Backend, seconds: float) -> Timing:
    with warnings.catch_warnings(action="ignore"):
        inputs = job.inputs(backend)
        transferred, transfer = clock.timed(lambda: job.transfer(inputs, backend))
        call = job.call(transferred, backend)
        returned, first = clock.timed(call)
        result = np.append(*job.result(transferred, returned)).astype(np.float64)
        return Timing(
            transfer=None if transferred is inputs else transfer,
            first=first,
            samples=clock.sample(call, seconds),
            remark=job.remark(transferred),
            result=result,
        )


@dataclass
class FitJob(Job):
    """A whole fit as a caller would run it, moving the data included."""

    source: Scenario | Rows
    options: Options

    def inputs(self, backend: Backend) -> Rows:
        return HeldRows(self.source.block()) if isinstance(self.source, Scenario) else self.source

    def call(self, transferred: Any, backend: Backend) -> Callable[[], Any]:
        def fit() -> tuple[float, Floats]:
            result = fit_rows(transferred, backend, self.options)
            return result.final_loss, result.path[-1]

        return fit


class DescentJob(FitJob):
    """A fit on rows that are on the device already."""

    def transfer(self, inputs: Rows, backend: Backend) -> Any:
        return inputs.mapped(lambda block: backend.load(block, None))


class GradientJob(DescentJob):
    """One value and gradient of such rows."""

    def inputs(self, backend: Backend) -> Rows:
        rows = super().inputs(backend)
        assert rows.whole is not None
        self._params = _modest_params(rows.whole)
        return rows

    def call(self, transferred: Any, backend: Backend) -> Callable[[], Any]:
        block, loss = transferred.whole, self.options.loss_function
        return lambda: backend.value_and_grad(block, loss, self._params)


def _modest_params(block: Block) -> Floats:
    """A point at which every score is within ±1, so that no loss overflows."""
    reach = np.maximum(block.X.max(axis=0), -block.X.min(axis=0))
    return np.append(0.5, 0.5 / len(reach) / np.where(reach > 0, reach, 1))
