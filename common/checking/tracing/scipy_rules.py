"""Rules for SciPy's special functions, distributions, distances and linear filters."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from trigrad.autodiff import SPECIAL_FUNCTIONS
from trigrad.checking.tracing.recording import apply, as_array, holds_variable, rule
from trigrad.checking.tracing.reduction_rules import reduce_by
from trigrad.checking.tracing.stand_in import RULES
from trigrad.checking.tracing.tape import active

_MOST_MATRIX_ENTRIES = 4_000_000
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2

RULES.update({name: partial(apply, name) for name in SPECIAL_FUNCTIONS})
_gammaln, _log_ndtr, _expit = RULES["gammaln"], RULES["log_ndtr"], RULES["expit"]


@rule("xlogy")
def _xlogy(x: Any, y: Any) -> Any:
    return x * np.log(np.where((x == 0) & (y == 0), 1, y))


@rule("betaln")
def _betaln(a: Any, b: Any) -> Any:
    return _gammaln(a) + _gammaln(b) - _gammaln(a + b)


def _log_choose(n: Any, k: Any) -> Any:
    return _gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1)


@rule("logsumexp")
def _logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    if b is None:
        return reduce_by("logsumexp", a, axis, keepdims)
    a = as_array(a)
    largest = np.max(a, axis, keepdims=True)
    total = np.log(np.sum(b * np.exp(a - largest), axis, keepdims=True)) + largest
    return total if keepdims else np.squeeze(total, axis)


@rule("log_softmax")
def _log_softmax(x: Any, axis: Any = None) -> Any:
    return as_array(x) - _logsumexp(x, axis, keepdims=True)


RULES.update(
    softmax=lambda x, axis=None: np.exp(_log_softmax(x, axis)),
    softplus=lambda x: np.logaddexp(0, x),
    log_expit=lambda x: -np.logaddexp(0, -x),
    logit=lambda p: np.log(p) - np.log1p(-p),
    psi=RULES["digamma"],
    lgamma=_gammaln,
    loggamma=_gammaln,
    gamma=lambda x: np.exp(_gammaln(x)) * np.where((x < 0) & (np.floor(x) % 2 == 1), -1, 1),
    beta=lambda a, b: np.exp(_betaln(a, b)),
    binom=lambda n, k: np.exp(_log_choose(n, k)),
    multigammaln=lambda a, d: (
        d * (d - 1) / 4 * math.log(math.pi) + sum(_gammaln(a - j / 2) for j in range(d))
    ),
    xlog1py=lambda x, y: x * np.log1p(np.where((x == 0) & (y == -1), 0, y)),
    entr=lambda x: -_xlogy(x, x),
    rel_entr=lambda x, y: _xlogy(x, x) - _xlogy(x, y),
    kl_div=lambda x, y: _xlogy(x, x) - _xlogy(x, y) - x + y,
    huber=lambda delta, r: np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)),
    pseudo_huber=lambda delta, r: delta**2 * (np.sqrt(1 + (r / delta) ** 2) - 1),
    i0=lambda x: apply("i0e", x) * np.exp(abs(x)),
    i1=lambda x: apply("i1e", x) * np.exp(abs(x)),
    erfcx=lambda x: 2 * np.exp(x * x + _log_ndtr(-math.sqrt(2) * x)),
    exp10=lambda x: 10.0**x,
    boxcox=lambda x, power: np.expm1(power * np.log(x)) / power,
)

# For each distribution of scipy.stats at loc=0 and scale=1, in the order of its shape parameters.
_LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    "norm": lambda z: -z * z / 2 - _LOG_ROOT_2PI,
    "halfnorm": lambda z: -z * z / 2 - _LOG_ROOT_2PI + math.log(2),
    "skewnorm": lambda z, a: -z * z / 2 - _LOG_ROOT_2PI + math.log(2) + _log_ndtr(a * z),
    "lognorm": lambda z, s: -((np.log(z) / s) ** 2) / 2 - np.log(s * z) - _LOG_ROOT_2PI,
    "t": lambda z, df: -_betaln(0.5, df / 2) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z * z / df),
    "cauchy": lambda z: -math.log(math.pi) - np.log1p(z * z),
    "halfcauchy": lambda z: math.log(2 / math.pi) - np.log1p(z * z),
    "laplace": lambda z: -abs(z) - math.log(2),
    "logistic": lambda z: -np.logaddexp(0, z) - np.logaddexp(0, -z),
    "gumbel_r": lambda z: -z - np.exp(-z),
    "gumbel_l": lambda z: z - np.exp(z),
    "uniform": lambda z: 0 * z,
    "expon": lambda z: -z,
    "rayleigh": lambda z: np.log(z) - z * z / 2,
    "gamma": lambda z, a: _xlogy(a - 1, z) - z - _gammaln(a),
    "invgamma": lambda z, a: -(a + 1) * np.log(z) - 1 / z - _gammaln(a),
    "chi2": lambda z, df: _xlogy(df / 2 - 1, z / 2) - z / 2 - _gammaln(df / 2) - math.log(2),
    "beta": lambda z, a, b: _xlogy(a - 1, z) + _xlogy(b - 1, 1 - z) - _betaln(a, b),
    "weibull_min": lambda z, c: np.log(c) + _xlogy(c - 1, z) - z**c,
    "pareto": lambda z, b: np.log(b) - (b + 1) * np.log(z),
    "genpareto": lambda z, c: -(1 + 1 / c) * np.log1p(c * z),
    "genextreme": lambda z, c: (1 / c - 1) * np.log1p(-c * z) - (1 - c * z) ** (1 / c),
    "vonmises": lambda z, k: k * (np.cos(z) - 1) - np.log(2 * math.pi * apply("i0e", k)),
    "poisson": lambda k, mu: _xlogy(k, mu) - mu - _gammaln(k + 1),
    "bernoulli": lambda k, p: _xlogy(k, p) + _xlogy(1 - k, 1 - p),
    "binom": lambda k, n, p: _log_choose(n, k) + _xlogy(k, p) + _xlogy(n - k, 1 - p),
    "nbinom": lambda k, n, p: _log_choose(k + n - 1, k) + n * np.log(p) + _xlogy(k, 1 - p),
    "geom": lambda k, p: np.log(p) + _xlogy(k - 1, 1 - p),
}
_JOINT_LOG_DENSITIES: dict[str, Callable[..., Any]] = {
    "dirichlet_gen": lambda x, alpha: (
        _xlogy(alpha - 1, x.T).sum(-1) + _gammaln(alpha.sum()) - _gammaln(alpha).sum()
    ),
}
# The logarithms of the chances below and above z.
_LOG_TAILS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "norm": lambda z: (_log_ndtr(z), _log_ndtr(-z)),
    "lognorm": lambda z, s: _LOG_TAILS["norm"](np.log(z) / s),
    "logistic": lambda z: (-np.logaddexp(0, -z), -np.logaddexp(0, z)),
    "expon": lambda z: (np.log(-np.expm1(-z)), -z),
    "weibull_min": lambda z, c: _LOG_TAILS["expon"](z**c),
    "gumbel_r": lambda z: _LOG_TAILS["expon"](np.exp(-z))[::-1],
    "gumbel_l": lambda z: _LOG_TAILS["expon"](np.exp(z)),
}


class _Frozen:
    """A distribution with its parameters given, some of them variables."""

    def __init__(self, distribution: Any, *args: Any, **options: Any) -> None:
        self._distribution, self._args, self._options = distribution, args, options

    def __getattr__(self, method: str) -> Any:
        return lambda x: _evaluate(method, self._distribution, x, *self._args, **self._options)


def _evaluate(method: str, distribution: Any, x: Any, /, *args: Any, **options: Any) -> Any:
    if not method.startswith("log"):
        return np.exp(_evaluate(f"log{method}", distribution, x, *args, **options))
    if hasattr(distribution, "dist"):
        distribution, args, options = distribution.dist, distribution.args, distribution.kwds
    kind = type(distribution).__name__
    if kind == "multivariate_normal_frozen":
        return _multivariate_normal(x, distribution.mean, distribution.cov)
    if kind == "multivariate_normal_gen":
        return _multivariate_normal(x, *args, **options)
    if kind in _JOINT_LOG_DENSITIES and method in ("logpdf", "logpmf"):
        named = {name: as_array(value) for name, value in options.items()}
        return _JOINT_LOG_DENSITIES[kind](*map(as_array, (x, *args)), **named)
    name, is_density = getattr(distribution, "name", kind), method in ("logpdf", "logpmf")
    if name not in (_LOG_DENSITIES if is_density else _LOG_TAILS):
        active().refuse(f"there is no rule for scipy.stats.{name}.{method}")
    shapes = (distribution.shapes or "").replace(",", " ").split()
    given = {"loc": 0, "scale": 1, **dict(zip([*shapes, "loc", "scale"], args, strict=False))}
    given = {name: as_array(value) for name, value in {**given, **options}.items()}
    z = (as_array(x) - given["loc"]) / given["scale"]
    if not is_density:
        return _LOG_TAILS[name](z, *map(given.get, shapes))[method == "logsf"]
    density = _LOG_DENSITIES[name](z, *map(given.get, shapes)) - np.log(given["scale"])
    return np.where((z < distribution.a) | (z > distribution.b), -math.inf, density)


def _multivariate_normal(x: Any, mean: Any = None, cov: Any = 1, **_: Any) -> Any:
    offsets, cov = as_array(x) - (0 if mean is None else as_array(mean)), as_array(cov)
    size = offsets.shape[-1]
    factor = np.linalg.cholesky(cov if cov.ndim == 2 else cov * np.eye(size))
    squares = np.sum(np.linalg.solve(factor, offsets.reshape(-1, size).T) ** 2, 0)
    density = -squares / 2 - np.log(np.diag(factor)).sum() - size * _LOG_ROOT_2PI
    return np.squeeze(density.reshape(offsets.shape[:-1]))


for _method in ("pdf", "pmf", "cdf", "sf"):
    for _name in (_method, f"log{_method}"):
        RULES[f"object.{_name}"] = partial(_evaluate, _name)


@rule("object.ppf")
def _quantile(distribution: Any, q: Any, loc: Any = 0, scale: Any = 1) -> Any:
    if getattr(distribution, "name", None) != "norm":
        active().refuse("of the quantile functions, only scipy.stats.norm.ppf has a rule")
    return loc + scale * apply("ndtri", q)


@rule("object.__call__")
def _call(thing: Any, /, *args: Any, **options: Any) -> Any:
    if not isinstance(thing, np.vectorize):
        return _Frozen(thing, *args, **options)
    arrays = np.broadcast_arrays(*map(as_array, args))
    entries = zip(*(array.ravel() for array in arrays), strict=True)
    return as_array([thing.pyfunc(*row, **options) for row in entries]).reshape(arrays[0].shape)


@rule("stats.entropy")
def _entropy(pk: Any, qk: Any = None, base: float = math.e, axis: int = 0) -> Any:
    p, q = (as_array(x) / np.sum(x, axis, keepdims=True) for x in (pk, pk if qk is None else qk))
    terms = -_xlogy(p, p) if qk is None else _xlogy(p, p) - _xlogy(p, q)
    return np.sum(terms, axis) / math.log(base)


def _distances(gaps: Any, metric: str) -> Any:
    if metric == "sqeuclidean":
        return np.sum(gaps * gaps, -1)
    return np.linalg.norm(gaps, {"euclidean": 2, "cityblock": 1}[metric], axis=-1)


@rule("spatial.cdist")
def _cdist(a: Any, b: Any, metric: str = "euclidean") -> Any:
    return _distances(as_array(a)[:, None] - as_array(b), metric)


@rule("spatial.pdist")
def _pdist(points: Any, metric: str = "euclidean") -> Any:
    first, second = np.triu_indices(len(points), 1)
    return _distances(points[first] - points[second], metric)


def _linear(module: str, name: str, /, *args: Any, **options: Any) -> Any:
    """A function that is linear in its one variable, as the matrix of its effect on each entry."""
    function = getattr(import_module(module), name)
    place, *others = [place for place, value in enumerate(args) if holds_variable(value)]
    x = as_array(args[place])

    def at(entries: Any) -> Any:
        return np.asarray(function(*args[:place], entries, *args[place + 1 :], **options))

    if others or place not in _LINEAR[module][name] or x.size**2 > _MOST_MATRIX_ENTRIES:
        active().refuse(f"there is no rule for this use of {module}.{name}")
    offset = at(np.zeros(x.shape))
    effects = [at(unit.reshape(x.shape)) - offset for unit in np.eye(x.size)]
    return np.moveaxis(np.array(effects), 0, -1) @ x.ravel() + offset


# The arguments in which each is linear.
_LINEAR: dict[str, dict[str, tuple[int, ...]]] = {
    "numpy": {"gradient": (0,), "ediff1d": (0,), "polyder": (0,)},
    "scipy.fft": {"dct": (0,), "idct": (0,), "dctn": (0,), "idctn": (0,)},
    "scipy.integrate": {"simpson": (0,), "cumulative_trapezoid": (0,)},
    "scipy.linalg": {"toeplitz": (0,), "circulant": (0,), "solve_banded": (2,)},
    "scipy.ndimage": {
        **dict.fromkeys(
            ("gaussian_filter", "gaussian_filter1d", "uniform_filter", "laplace"), (0,)
        ),
        **dict.fromkeys(("convolve", "convolve1d", "correlate", "sobel"), (0,)),
    },
    "scipy.signal": {
        **dict.fromkeys(("convolve", "convolve2d", "correlate", "correlate2d"), (0, 1)),
        "fftconvolve": (0, 1),
        "lfilter": (0, 2),
    },
    "scipy.spatial.distance": {"squareform": (0,)},
}
for _module, _functions in _LINEAR.items():
    _prefix = "" if _module == "numpy" else f"{_module.split('.')[1]}."
    RULES.update({_prefix + name: partial(_linear, _module, name) for name in _functions})
