"""Rules for what runs along axes: sums, extremes, statistics, differences and transforms."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from trigrad.checking.tracing.recording import apply, as_array, numbers, rule
from trigrad.checking.tracing.stand_in import RULES
from trigrad.checking.tracing.tape import active


def _axes(x: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def reduce_by(operation: str, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x)
    axes, result = _axes(x, axis), x
    if operation == "prod":  # PyTorch multiplies along one axis at a time
        for one in sorted(axes, reverse=True):
            result = apply(operation, result, settings=(one,))
    elif axes:
        result = apply(operation, x, settings=(axes,))
    if keepdims:
        kept = tuple(1 if place in axes else size for place, size in enumerate(x.shape))
        return apply("reshape", result, settings=(kept,))
    return result


@rule("sum")
def _sum(
    x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, **only: Any
) -> Any:
    x = np.where(only.pop("where"), x, 0) if "where" in only else x
    return reduce_by("sum", x, axis, keepdims, **only)


@rule("mean")
def _mean(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    x = as_array(x)
    return _sum(x, axis, keepdims=keepdims) / _count(x, axis)


def _count(x: Any, axis: Any) -> int:
    return math.prod(x.shape[place] for place in _axes(x, axis))


@rule("var")
def _var(
    x: Any, axis: Any = None, dtype: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    x = as_array(x)
    centred = x - _mean(x, axis, keepdims=True)
    squares = (centred * centred.conj()).real if x.dtype.kind == "c" else centred**2
    return _sum(squares, axis, keepdims=keepdims) / (_count(x, axis) - ddof)


@rule("average")
def _average(x: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(x, axis, keepdims=keepdims)
    x, weights = as_array(x), as_array(weights)
    if weights.shape != x.shape:
        weights = np.moveaxis(weights.reshape(-1, *[1] * (x.ndim - 1)), 0, axis)
    return np.sum(x * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@rule("max", "amax")
def _max(x: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    largest = reduce_by("amax", x, axis, keepdims)
    return largest if initial is None else np.maximum(largest, initial)


@rule("min", "amin")
def _min(x: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    return -_max(-as_array(x), axis, keepdims=keepdims, initial=initial and -initial)


def _along(operation: str, x: Any, axis: int | None = None, dtype: Any = None) -> Any:
    x = as_array(x).ravel() if axis is None else as_array(x)
    return apply(operation, x, settings=(normalize_axis_index(axis or 0, x.ndim),))


def _without_nan(x: Any) -> Any:
    """The entries that are NaN at this point become zeros."""
    return np.where(np.isnan(as_array(x)), 0, x)


@rule("quantile")
def _quantile(x: Any, q: Any, axis: int | None = None) -> Any:
    ordered = np.moveaxis(_along("sort", x, axis), axis or 0, 0)
    place = np.asarray(q) * (len(ordered) - 1)
    low, high = np.floor(place).astype(int), np.ceil(place).astype(int)
    share = (place - low).reshape(place.shape + (1,) * (ordered.ndim - 1))
    return ordered[low] * (1 - share) + ordered[high] * share


RULES.update(
    prod=lambda x, axis=None, dtype=None, *, keepdims=False: reduce_by("prod", x, axis, keepdims),
    std=lambda *args, **options: np.sqrt(_var(*args, **options)),
    ptp=lambda x, axis=None: _max(x, axis) - _min(x, axis),
    any=lambda x, axis=None, **options: _sum(as_array(x) != 0, axis, **options) > 0,
    all=lambda x, axis=None, **options: _sum(as_array(x) == 0, axis, **options) == 0,
    nansum=lambda x, axis=None: _sum(_without_nan(x), axis),
    nanmean=lambda x, axis=None: _sum(_without_nan(x), axis) / _sum(~np.isnan(x), axis),
    cumsum=partial(_along, "cumsum"),
    cumprod=partial(_along, "cumprod"),
    sort=lambda x, axis=-1, kind=None: _along("sort", x, axis),
    partition=lambda x, kth, axis=-1: _along("sort", x, axis),
    median=lambda x, axis=None: _quantile(x, 0.5, axis),
    percentile=lambda x, q, axis=None: _quantile(x, np.divide(q, 100), axis),
)
RULES["method.sort"] = lambda x, axis=-1: x.overwrite(np.sort(x, axis).node)  # type: ignore[attr-defined]


@rule("diff")
def _diff(x: Any, n: int = 1, axis: int = -1, **ends: Any) -> Any:
    x = np.moveaxis(as_array(x), axis, 0)
    for name, end in ends.items():
        end = as_array(end)
        end = np.moveaxis(end, axis, 0) if end.ndim else end * np.ones((1, *x.shape[1:]))
        x = np.concatenate({"prepend": [end, x], "append": [x, end]}[name])
    for _ in range(n):
        x = x[1:] - x[:-1]
    return np.moveaxis(x, 0, axis)


@rule("trapezoid", "integrate.trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(as_array(y), axis, -1)
    if x is not None:
        dx = np.diff(np.moveaxis(as_array(x), axis if np.ndim(x) > 1 else 0, -1))
    return np.sum(dx * (y[..., 1:] + y[..., :-1]), -1) / 2


@rule("interp")
def _interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = as_array(xp), as_array(fp)
    x = np.clip(as_array(x), xp[0], xp[-1])
    left = np.clip(np.searchsorted(numbers(xp), numbers(x), "right") - 1, 0, len(xp) - 2)
    return fp[left] + (x - xp[left]) * (fp[left + 1] - fp[left]) / (xp[left + 1] - xp[left])


@rule("convolve")
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((as_array(a), as_array(v)), key=len)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(long, len(short) - 1), len(short))
    start = {"full": 0, "same": (len(short) - 1) // 2, "valid": len(short) - 1}[mode]
    stop = start + len(long) if mode == "same" else len(windows) - start
    return (windows @ short[::-1])[start:stop]


@rule("correlate")
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _convolve(a, np.conj(as_array(v)[::-1]), mode)


@rule("polyval")
def _polyval(coefficients: Any, x: Any) -> Any:
    x = as_array(x)
    return reduce(lambda total, coefficient: total * x + coefficient, coefficients, 0 * x)


RULES["polynomial.polyval"] = lambda x, c: _polyval(as_array(c)[::-1], x)
RULES["polynomial.Polynomial"] = lambda c: partial(_polyval, as_array(c)[::-1])
RULES["poly1d"] = lambda coefficients: partial(_polyval, coefficients)


@rule("linspace")
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    return start + np.multiply.outer(np.linspace(0, 1, num, endpoint), stop - start)


@rule("cov")
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [as_array(part) for part in (m, y) if part is not None]
    rows = np.vstack([part if rowvar else part.T for part in parts])
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.squeeze(
        centred @ centred.T / (rows.shape[1] - ((not bias) if ddof is None else ddof))
    )


@rule("corrcoef")
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = _cov(x, y, rowvar)
    spread = np.sqrt(np.diag(covariance))
    return covariance / np.outer(spread, spread)


@rule("ufunc.reduce")
def _ufunc_reduce(ufunc: np.ufunc, x: Any, axis: Any = 0, **options: Any) -> Any:
    names = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
    if ufunc.__name__ in names:
        return RULES[names[ufunc.__name__]](x, axis, **options)
    return reduce(ufunc, np.moveaxis(as_array(x), axis, 0), **options)


@rule("ufunc.accumulate")
def _ufunc_accumulate(ufunc: np.ufunc, x: Any, axis: int = 0) -> Any:
    totals: list[Any] = []
    for row in np.moveaxis(as_array(x), axis, 0):
        totals.append(ufunc(totals[-1], row) if totals else row)
    return np.stack(totals, axis)


@rule("ufunc.outer")
def _ufunc_outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


def _fourier(operation: str, x: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if operation != "rfft":
        return apply(f"fft.{operation}", apply("as_complex", x), settings=(n, axis, norm))
    full = _fourier("fft", x, n, axis, norm)
    return np.take(full, range(full.shape[axis] // 2 + 1), axis)


def _fourier_over(operation: str, usual: Any, x: Any, s: Any = None, **options: Any) -> Any:
    if s is not None:
        active().refuse("there is no rule for a Fourier transform that also pads")
    for axis in options.pop("axes", usual) or range(np.ndim(x)):
        x = _fourier(operation, x, None, axis, **options)
    return x


for _name in ("fft", "ifft", "rfft", "irfft"):
    RULES[f"fft.{_name}"] = partial(_fourier, _name)
for _name in ("fft", "ifft"):
    RULES[f"fft.{_name}2"] = partial(_fourier_over, _name, (-2, -1))
    RULES[f"fft.{_name}n"] = partial(_fourier_over, _name, None)
