"""Taking and reading warm times."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from time import perf_counter

_SHORTEST_SAMPLE = 1e-3
# Two processes differ by about this much on the same work, however steady each one is.
_NOISE_BETWEEN_PROCESSES = 0.05


def timed(call: Callable[[], object]) -> tuple[object, float]:
    start = perf_counter()
    result = call()
    return result, perf_counter() - start


def sample(call: Callable[[], object], seconds: float) -> list[float]:
    """Seconds per call, sampled for about this long. The call must wait for its own result."""
    once = timed(call)[1]  # the second call of all may still allocate or compile
    if once > 4 * seconds:
        return [once]
    batch = max(1, round(_SHORTEST_SAMPLE / max(once, 1e-7)))
    samples: list[float] = []
    end = perf_counter() + seconds
    while len(samples) < (5 if once < seconds else 3) or perf_counter() < end:
        start = perf_counter()
        for _ in range(batch):
            call()
        samples.append((perf_counter() - start) / batch)
    return samples


def spread(samples: Sequence[float]) -> float:
    """Half the distance between the quartiles."""
    if len(samples) < 2:
        return 0.0
    low, _, high = statistics.quantiles(samples, method="inclusive")
    return (high - low) / 2


def are_tied(first: Sequence[float], second: Sequence[float]) -> bool:
    low, high = sorted(map(statistics.median, (first, second)))
    return high - low <= spread(first) + spread(second) + _NOISE_BETWEEN_PROCESSES * low
