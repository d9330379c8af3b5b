"""Ways of writing a loss. Each is differentiated by each backend, and held against differences."""

import copy
import math
from collections import namedtuple
from dataclasses import dataclass
from functools import partial, reduce
from math import exp, sqrt
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.linalg as sla
from numpy import array, asarray, zeros
from scipy import fft, integrate, ndimage, optimize, signal, sparse, special, stats
from scipy.spatial.distance import cdist, pdist

import trigrad

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
rng = np.random.default_rng(0)
X, y, counts = rng.normal(size=(8, 6)), rng.normal(size=8), rng.integers(0, 5, 8)
table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y)
links = sparse.csr_matrix(np.where(X > 0.3, X, 0))
t = np.linspace(0.1, 2, 8)
W = np.array([0.3, -0.7, 1.1, 0.45, -0.2, 0.9])


def spd(w):
    A = w.reshape(2, 3)
    return A.T @ A + np.eye(3)


def filled_buffer(w):
    out = zeros((3, 2))
    for i in range(3):
        out[i, 0] = w[i] ** 2
        out[i, 1] += out[i - 1, 0] * w[i + 3]
    return np.sum(out**2)


def writes_through_views(w):
    h = np.outer(w, w)
    row, column, flat = h[1], h.T[2], h.ravel()
    row *= 3
    column[::2] = np.sin(w[:3])
    flat[::-7] += w
    return np.sum(h**2) + row.sum() * flat[8]


def copies_stay_copies(w):
    h = np.outer(w, w + 1)
    flat, first, kept = h.T.ravel(), h[0, 0], h.copy()
    h[0] = 0
    total = first
    total += 1
    return flat @ np.arange(36) + first * total + kept.sum() + h.sum()


def masked_writes(w):
    r = X @ w - y
    out = np.empty_like(r)
    small = abs(r) < 1
    out[small] = r[small] ** 2
    out[~small] = 2 * abs(r[~small]) - 1
    out[out > 3] *= 0.5
    return out.sum()


def repeated_indices(w):
    a, b = np.zeros(3), np.zeros(3)
    np.add.at(a, [0, 0, 2, 1, 2, 2], w**2)
    b[[0, 0, 1]] = w[:3]
    return a @ a + b @ b + np.bincount([0, 1, 1, 2, 2, 2], weights=w) @ a


shared = np.zeros(8)


def buffer_outside(w):
    np.dot(X, w, out=shared)
    shared[:] -= y
    np.multiply(shared, shared, shared)
    return shared.sum()


def reused_data_buffer(w):
    work, total = np.empty(6000), 0.0
    for k in range(3):
        work[:] = np.arange(6000) * 1e-4 + k
        total += np.sum(np.sin(work * w[k]))
    return total


def loops_and_branches(w):
    total, k = 0, 0
    while k < len(w):
        if w[k] > 0:
            total += sqrt(w[k]) + exp(-w[k])
        else:
            total -= max(w[k], -0.5) * min(w[0], w[2])
        k += 1
    return float(total)


def imports_inside(w):
    import math as m

    import numpy
    from scipy.special import expit

    return m.log(1 + numpy.asarray(w).dot(w), 2) + expit(w).sum()


def asks_about_types(w):
    assert isinstance(w, np.ndarray) and w.dtype == np.float64 and not np.isscalar(w)
    value = np.sum(w**4)
    assert isinstance(value, float) and not math.isnan(value) and np.isfinite(w).all()
    assert f"{value:.2f}" == "%.2f" % value  # noqa: UP031
    return value + np.finfo(w.dtype).eps


def column_written_to_table(w):
    frame = table.copy()
    frame["fit"] = w[0] * frame.a + w[1] * frame["b"] ** 2
    return ((frame["fit"] - frame.y) ** 2).mean() + frame.fit.std() / len(frame)


def silenced_warnings(w):
    with np.errstate(divide="ignore"):
        return np.sum(a=np.log(abs(w))) + np.var(np.meshgrid(w, w)[0], dtype=float)


def matrix_manners(w):
    A, theta = np.matrix(X), np.matrix(w.reshape(2, 3))
    scores = A[:, :3] * theta.T
    first = np.multiply(scores[:, 0], np.matrix(y).T).sum()
    return (
        first + float((scores.sum(axis=1).T * A[:, 1])[0, 0]) + ((theta * theta.T).I ** 2).A.sum()
    )


class Layer:
    __slots__ = ("scale",)

    def __init__(self, scale):
        self.scale = scale

    def __call__(self, h):
        return np.tanh(np.asarray(h) * self.scale)


class Base:
    def penalty(self, w):
        return float(X.dot(w).max())


@dataclass
class Net(Base):
    layers: list
    history: list

    @property
    def size(self):
        return math.sqrt(np.array([self.last[0], 2.0]).dot([self.last[0], 1]))

    @staticmethod
    def squash(v):
        return math.tanh(v)

    def penalty(self, w):
        return super().penalty(w) + self.squash(w[0])

    def loss(self, w):
        self.last = reduce(lambda h, layer: layer(h), self.layers, w)
        self.history.append(self.last)
        return self.penalty(self.last) + self.size


Pair = namedtuple("Pair", "mean spread")
settings = SimpleNamespace(data=X, link=np.exp)

LOSSES = {
    **{f.__name__: f for f in (filled_buffer, writes_through_views, copies_stay_copies)},
    **{f.__name__: f for f in (masked_writes, repeated_indices, buffer_outside, imports_inside)},
    **{f.__name__: f for f in (reused_data_buffer, loops_and_branches, asks_about_types)},
    **{f.__name__: f for f in (column_written_to_table, matrix_manners, silenced_warnings)},
    "methods": Net([Layer(2.0), Layer(0.5)], []).loss,
    "partial": partial(lambda w, A: A.dot(w).dot(A.dot(w)), A=X),
    "namespace": lambda w: settings.link(settings.data.dot(w)).sum() * Pair(*w[:2]).spread,
    "arrays of parameters": lambda w: np.linalg.det(array([[w[0], 1], [w[1] ** 2, asarray(w)[2]]])),
    "copies": lambda w: copy.deepcopy(w) @ np.copy(w) + w.astype(float).tolist()[1] * w[:1].item(),
    "builtins": lambda w: sum(abs(v) ** 3 for v in w) + sorted(w)[1] + pow(w[2], w[0]),
    "math": lambda w: math.erf(w[0]) * math.lgamma(w[2]) + math.atan2(w[1], math.hypot(*w[3:])),
    "more math": lambda w: (
        math.fsum(math.pow(v, 2) for v in w) + math.gamma(w[1]) + math.asin(w[0])
    ),
    "choices": lambda w: (
        np.where(w > 0, w**2, -w) @ w.clip(-0.5, 1) + np.select([w < 0], [w], 1)[1]
    ),
    "masks": lambda w: ((w > 0) * w**2 + (w < 0).astype(int) * w + ((w > 0) & (w < 1)) * w).sum(),
    "guarded division": lambda w: np.divide(y, X @ w, out=np.zeros(8), where=y > 0).sum(),
    "logs": lambda w: np.log10(np.exp2(w) + np.log2(2 + w) + np.cbrt(w) ** 2).sum() + np.sinc(w)[1],
    "statistics": lambda w: np.std(w, ddof=1) + w.var() + np.median(w) + np.ptp(w) + np.prod(w),
    "quantiles": lambda w: np.percentile(X @ w, 30) + np.sort(w) @ W + w[np.argsort(w)[-2:]].sum(),
    "correlation": lambda w: np.corrcoef(X @ w, y)[0, 1] + np.cov(X * w, rowvar=False).sum(),
    "running": lambda w: np.cumsum(w) @ np.cumprod(w) + np.logaddexp.accumulate(w)[3],
    "differences": lambda w: np.diff(w, prepend=0) @ np.gradient(w**2) + np.trapezoid(w**2, t[:6]),
    "joins": lambda w: np.r_[w, 1, w[:1]] @ y + np.c_[w, W].prod() + np.append(w, 2).std(),
    "stacks": lambda w: (
        (np.vstack([w, W]) @ np.stack([w, w**2], 1)).trace() + np.insert(w, 0, 1)[:6] @ w
    ),
    "moves": lambda w: np.roll(w, 2) @ np.flip(w) + np.tile(w, 2)[3:9] @ np.repeat(w, 2)[1:7],
    "padding": lambda w: np.pad(w, 1, constant_values=2) @ np.pad(w, (2, 0), "edge"),
    "triangles": lambda w: (np.triu(np.outer(w, W), 1) @ np.diag(w)).sum() + np.delete(w, 2).prod(),
    "orders": lambda w: (w.reshape(2, 3, order="F") @ w.reshape(3, 2)).flatten("F") @ W[:4],
    "splits": lambda w: np.dot(*np.split(w, 2)) + np.atleast_2d(w)[0, -1] * w[None, ::-1][0, 1],
    "fancy": lambda w: (
        (X * w)[np.arange(8), counts].sum() + np.take_along_axis(X * w, counts[:, None], 1).std()
    ),
    "einsum": lambda w: (
        np.einsum("ij,j,ik,k->", X, w, X, w) + np.tensordot(np.outer(w, w), X.T @ X)
    ),
    "products": lambda w: (
        np.cross(w[:3], w[3:]) @ np.kron(w[:1], W[:3]) + np.inner(w, w) + np.vdot(w, W)
    ),
    "norms": lambda w: sum(np.linalg.norm(w, p) for p in (None, 1, 3, np.inf)),
    "matrix norms": lambda w: sum(np.linalg.norm(w.reshape(2, 3), p) for p in ("nuc", 2, 1)),
    "inverse": lambda w: np.linalg.inv(spd(w)).sum() + np.linalg.slogdet(spd(w))[1],
    "eigenvalues": lambda w: np.linalg.eigvalsh(spd(w))[-1] + np.linalg.eigh(spd(w))[1][0, -1] ** 2,
    "one triangle": lambda w: np.linalg.cholesky(np.outer(w, W) + 4 * np.eye(6)).sum(),
    "least squares": lambda w: np.linalg.lstsq(np.exp(np.outer(t, w[:2])), y)[0].sum(),
    "factorisations": lambda w: (
        np.linalg.svd(w.reshape(2, 3))[1][0] + np.linalg.qr(spd(w))[1][0, 1]
    ),
    "powers of a matrix": lambda w: (
        np.linalg.matrix_power(spd(w), 3)[0, 1] + sla.expm(-spd(w))[0, 1]
    ),
    "scipy cholesky": lambda w: sla.cho_solve(sla.cho_factor(spd(w), lower=True), W[:3]).sum(),
    "scipy triangular": lambda w: sla.solve_triangular(
        sla.cholesky(spd(w)), w[:3], trans="T"
    ).sum(),
    "scipy solve": lambda w: sla.solve(sla.toeplitz(w) + 5 * np.eye(6), W).sum() + sla.det(spd(w)),
    "sparse": lambda w: links.dot(w) @ (links @ w) + (links.T * (links * w)).sum(),
    "polynomials": lambda w: np.polyval(w, t) @ y + np.poly1d(w)(0.5) + np.vander(w, 3).sum(),
    "interpolation": lambda w: np.interp(t, np.linspace(0, 2, 6), w) @ np.interp(X @ w, t, y),
    "filters": lambda w: np.convolve(y, w[:3], "same") @ signal.lfilter([1], [1, -0.5], X @ w),
    "images": lambda w: (ndimage.gaussian_filter(X * w, 1) ** 2).sum() + fft.dct(w)[1] ** 2,
    "fourier": lambda w: (
        np.sum(abs(np.fft.fft2(X * w)) ** 3) + np.fft.irfft(np.fft.rfft(w) ** 2)[1]
    ),
    "complex": lambda w: np.angle(np.exp(1j * w).sum()) + (1 / (w[0] + 1j * t)).real.sum(),
    "special": lambda w: (
        special.log_softmax(X * w, axis=1)[0, 1] + special.erfc(w) @ special.expit(w)
    ),
    "gammas": lambda w: (
        special.betaln(w[0], w[2]) + special.digamma(w[5]) + special.xlogy(W**2, w**2).sum()
    ),
    "distances": lambda w: pdist(w.reshape(3, 2)).sum() + cdist(w.reshape(2, 3), X[:, :3]).min(),
    "vectorize": lambda w: np.vectorize(lambda v: math.cos(v) if v > 0 else v)(w).sum(),
    "along an axis": lambda w: np.apply_along_axis(lambda row: row @ row, 1, X * w).std(),
    "integral": lambda w: integrate.simpson(np.exp(w[0] * t), x=t) + np.linspace(0, w[1], 5).std(),
    "rosenbrock": lambda w: optimize.rosen(w),
    "table": lambda w: (
        (table[list("abcdef")].dot(w) - table.y).abs().sum() + table.values[:, :6].dot(w)[0]
    ),
    "series": lambda w: (
        (table["a"] * w[0] - np.log(table.b**2 + w[2])).pow(2).mean()
        + (table.iloc[:, :6] @ w).var()
    ),
    "normal": lambda w: (
        stats.norm.logpdf(y, X @ w, w[2]).sum() + stats.norm(w[0], scale=w[5]).cdf(t)[2]
    ),
    "probit": lambda w: (
        stats.norm.logcdf(X @ w).sum() + stats.norm.logsf(w).sum() + stats.norm.ppf(w[0])
    ),
    "densities": lambda w: sum(
        getattr(stats, name).logpdf(t / 3, *w[[2, 0]][:shapes], scale=w[5]).sum()
        for shapes, names in enumerate(
            (
                "cauchy laplace logistic expon gumbel_r gumbel_l halfnorm halfcauchy rayleigh",
                "t gamma invgamma chi2 lognorm weibull_min genpareto genextreme skewnorm",
                "beta",
            )
        )
        for name in names.split()
    ),
    "masses": lambda w: (
        stats.poisson.logpmf(counts, np.exp(X @ w))
        + stats.binom.logpmf(counts, 5, w[0])
        + stats.nbinom.logpmf(counts, w[2], w[3])
        + stats.bernoulli.logpmf(counts > 1, w[5])
    ).sum(),
    "entropy": lambda w: stats.entropy(w**2) + stats.entropy(W**2, np.exp(w), base=2),
    "dirichlet": lambda w: stats.dirichlet.logpdf([0.2, 0.3, 0.5], np.exp(w[:3])),
    "new series": lambda w: pd.Series(X @ w).std() + table.a.mul(w[0]).sub(table.y).abs().mean(),
    "polynomial class": lambda w: np.polynomial.Polynomial(w)(t) @ special.erfcx(X @ w),
    "multivariate": lambda w: stats.multivariate_normal.logpdf(X[:, :3], w[:3], spd(w)).sum(),
}


def central_differences(loss, at, step=1e-6):
    return [
        (loss(at + step * unit) - loss(at - step * unit)) / (2 * step) for unit in np.eye(at.size)
    ]


@pytest.mark.parametrize("name", LOSSES)
def test_value_and_gradient_on_the_first_call_and_a_later_one(name, autodiff_backend):
    loss = LOSSES[name]
    differentiated = trigrad.value_and_grad(loss, backend=autodiff_backend)
    for at in (W, W * 1.03):
        value, gradient = differentiated(at)
        assert value == pytest.approx(loss(at.copy()), rel=1e-10)
        assert gradient == pytest.approx(central_differences(loss, at), rel=1e-5, abs=1e-6)
