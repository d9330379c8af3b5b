"""Cases from other fields, written after the checker. Synthetic and model-labelled.

They have the form of those in gradient_cases.py. A wrong gradient is a correct one from this
file with one stated change, so its label does not rest on the checker.
"""

import math

import numpy as np
import pandas as pd
import scipy.linalg
from gradient_cases import Case
from scipy import integrate, optimize, sparse, special, stats

CASES = []


def case(**mistakes):
    """Register `make(rng, bug)` once as it is, and once for each named mistake with its kind."""

    def register(make):
        for bug, kind in {None: None, **mistakes}.items():
            name = f"{make.__name__}-{bug}" if bug else make.__name__

            def build(bug=bug, seed=0):
                return make(np.random.default_rng([seed, len(make.__name__)]), bug)

            CASES.append(Case(name, build, kind is None, kind, make.__doc__))
        return make

    return register


@case(force="sign", attraction="other")
def lennard_jones(rng, bug):
    """Molecular physics: steep repulsion between 6 atoms."""

    def energy(r):
        i, j = np.triu_indices(len(r), 1)
        d = np.linalg.norm(r[i] - r[j], axis=1)
        return 4 * np.sum(d**-12 - d**-6)

    def grad(r):
        gap = r[:, None] - r[None]
        d2 = (gap**2).sum(-1)
        np.fill_diagonal(d2, np.inf)
        pull = -48 * d2**-7 + (12 if bug == "attraction" else 24) * d2**-4
        return (-1 if bug == "force" else 1) * (pull[..., None] * gap).sum(1)

    return (
        energy,
        grad,
        np.indices((2, 3, 1)).reshape(3, -1).T * 1.1 + rng.normal(0, 0.05, (6, 3)),
        (),
    )


@case(no_recursion="other")
def garch(rng, bug):
    """Finance: a variance recursion, with parameters from 1e-6 to 1."""
    r = rng.normal(0, 0.01, 150)

    def nll(p):
        h = np.empty(len(r))
        h[0] = r.var()
        for t in range(1, len(r)):
            h[t] = p[0] + p[1] * r[t - 1] ** 2 + p[2] * h[t - 1]
        return 0.5 * np.sum(np.log(h) + r**2 / h)

    def grad(p):
        h, dh, g = r.var(), np.zeros(3), np.zeros(3)
        for t in range(1, len(r)):
            dh = np.array([1, r[t - 1] ** 2, h]) + (0 if bug else p[2] * dh)
            h = p[0] + p[1] * r[t - 1] ** 2 + p[2] * h
            g += 0.5 * (1 / h - r[t] ** 2 / h**2) * dh
        return g

    return nll, grad, np.array([5e-6, 0.08, 0.88]), ()


@case(percent="scale")
def implied_volatility(rng, bug):
    """Finance: Black-Scholes through scipy.stats, one float."""
    K = np.linspace(80, 120, 7)
    quotes = np.maximum(100 - K, 0) + 4

    def price(v):
        d1 = (np.log(100 / K) + v * v / 2) / v
        return 100 * stats.norm.cdf(d1) - K * stats.norm.cdf(d1 - v), 100 * stats.norm.pdf(d1)

    def grad(v):
        value, vega = price(v)
        return 2 * (value - quotes) @ vega / (100 if bug else 1)

    return lambda v: np.sum((price(v)[0] - quotes) ** 2), grad, 0.2, ()


@case(no_risk="other")
def sharpe_ratio(rng, bug):
    """Finance: weights on the simplex, and a loss that ignores their scale."""
    R = pd.DataFrame(rng.normal(1e-3, 0.02, (60, 5)))

    def grad(w, mu, C):
        risk = np.sqrt(w @ C @ w)
        return -mu / risk + (0 if bug else (w @ mu) * (C @ w) / risk**3)

    def loss(w, mu, C):
        return -np.dot(w, mu) / np.sqrt(np.dot(w.T, np.dot(C, w)))

    return loss, grad, np.full(5, 0.2), (R.mean(), R.cov())


@case(censored="other")
def cox_model(rng, bug):
    """Survival analysis, at zeros, with an unscaled column."""
    X, died = rng.normal(size=(40, 3)) * [1, 15, 400], rng.random(40) < 0.7

    def loss(b):
        return -np.sum((X @ b - np.log(np.cumsum(np.exp(X @ b))))[died])

    def grad(b):
        e = np.exp(X @ b)
        terms = X - np.cumsum(e[:, None] * X, 0) / np.cumsum(e)[:, None]
        return -(terms if bug else terms[died]).sum(0)

    return loss, grad, np.zeros(3), ()


@case(log_scale="partial")
def gamma_likelihood(rng, bug):
    """Statistics: the shape is passed as its logarithm."""
    x = rng.gamma(3, 2, 50)

    def grad(p):
        a = np.exp(p["log_shape"])
        by_shape = -np.sum(np.log(x / p["scale"]) - special.digamma(a))
        by_scale = np.sum(a / p["scale"] - x / p["scale"] ** 2)
        return {"log_shape": by_shape * (1 if bug else a), "scale": by_scale}

    def loss(p):
        return -stats.gamma.logpdf(x, np.exp(p["log_shape"]), scale=p["scale"]).sum()

    return loss, grad, {"log_shape": 0.8, "scale": 1.7}, ()


@case(conjugate="order")
def phase_retrieval(rng, bug):
    """Optics: Fourier magnitudes."""
    seen = abs(np.fft.fft(rng.normal(size=16))) ** 2

    def grad(x):
        F = np.fft.fft(x)
        return 64 * np.fft.ifft((abs(F) ** 2 - seen) * (F.conj() if bug else F)).real

    return lambda x: np.sum((abs(np.fft.fft(x)) ** 2 - seen) ** 2), grad, rng.normal(size=16), ()


@case(repeats="partial")
def ratings(rng, bug):
    """Recommenders: `+=` with repeated indices counts each only once."""
    user, item, stars = np.array([0, 0, 1, 2, 3]), np.array([0, 1, 2, 3, 4]), rng.uniform(1, 5, 5)

    def grad(p):
        miss = 2 * ((p[0][user] * p[1][item]).sum(1) - stars)[:, None]
        dU, dV = np.zeros_like(p[0]), np.zeros_like(p[1])
        if bug:
            dU[user] += miss * p[1][item]
        else:
            np.add.at(dU, user, miss * p[1][item])
        np.add.at(dV, item, miss * p[0][user])
        return [dU, dV]

    def loss(p):
        return sum(
            (np.dot(p[0][u], p[1][i]) - s) ** 2 for u, i, s in zip(user, item, stars, strict=True)
        )

    return loss, grad, [rng.normal(size=(4, 2)), rng.normal(size=(5, 2))], ()


@case(mean_term="partial")
def batch_norm(rng, bug):
    """Deep learning: the bias before a normalisation has a gradient of exactly zero."""
    X, Y = rng.normal(size=(10, 3)), rng.normal(size=(10, 2))

    def loss(p):
        h = X @ p["W"] + p["b"]
        return np.sum((p["g"] * (h - h.mean(0)) / np.sqrt(h.var(0) + 1e-5) - Y) ** 2)

    def grad(p):
        h = X @ p["W"] + p["b"]
        s = np.sqrt(h.var(0) + 1e-5)
        z = (h - h.mean(0)) / s
        out = 2 * (p["g"] * z - Y)
        dz = out * p["g"]
        dh = (dz - (0 if bug else dz.mean(0)) - z * (dz * z).mean(0)) / s
        return {"dW": X.T @ dh, "db": dh.sum(0), "dg": (out * z).sum(0)}

    return loss, grad, {"W": rng.normal(size=(3, 2)), "b": np.zeros(2), "g": np.ones(2)}, ()


@case(clipped="partial")
def recurrent_net(rng, bug):
    """Deep learning: states in a dict; the mistake clips the gradient."""
    xs = rng.normal(size=(6, 3, 1))

    def forward(p):
        h = {-1: np.zeros((3, 1))}
        for t, x in enumerate(xs):
            h[t] = np.tanh(np.dot(p["W"], h[t - 1]) + x + p["b"])
        return h

    def grad(p):
        h, g, carry = forward(p), {k: np.zeros_like(v) for k, v in p.items()}, 0
        for t in reversed(range(6)):
            raw = (1 - h[t] ** 2) * (2 * h[t] + carry)
            g["W"] += raw @ h[t - 1].T
            g["b"] += raw
            carry = p["W"].T @ raw
        most = np.median(abs(g["W"])) if bug else np.inf
        return {"W": np.clip(g["W"], -most, most), "b": g["b"]}

    at = {"W": rng.normal(0, 0.5, (3, 3)), "b": np.zeros((3, 1))}
    return lambda p: sum(np.sum(h**2) for h in forward(p).values()), grad, at, ()


@case(slope="partial")
def pinball_on_its_kinks(rng, bug):
    """Quantile regression: at zeros, a third of the residuals are exactly zero."""
    X, y = np.c_[np.ones(30), rng.normal(size=(30, 2))], rng.integers(0, 3, 30).astype(float)

    def grad(w):
        g = -X.T @ np.where(y - X @ w > 0, 0.9, -0.1) / 30
        return g * [1, 1, 30 if bug else 1]

    return lambda w: np.maximum(0.9 * (y - X @ w), -0.1 * (y - X @ w)).mean(), grad, np.zeros(3), ()


@case(penalty="other")
def hinge_at_zeros(rng, bug):
    """The mistake, a forgotten penalty, does not show at zeros."""
    X, y = rng.normal(size=(25, 4)), rng.choice([-1, 1], 25)

    def loss(w):
        return sum(max(0, 1 - s * row.dot(w)) for row, s in zip(X, y, strict=True)) + 1e-3 * w @ w

    return (
        loss,
        lambda w: -X.T @ (y * (y * (X @ w) < 1)) + (0 if bug else 2e-3 * w),
        np.zeros(4),
        (),
    )


@case(no_sign="other")
def lasso_at_positive_weights(rng, bug):
    """The mistake, a missing sign, does not show at positive weights."""
    X, y = rng.normal(size=(25, 4)), rng.normal(size=25)

    def grad(w):
        return 2 * X.T @ (X @ w - y) + 0.1 * (1 if bug else np.sign(w))

    return lambda w: np.sum((X @ w - y) ** 2) + 0.1 * abs(w).sum(), grad, np.arange(3.0, 7), ()


@case(mean="scale")
def guarded_logistic(rng, bug):
    """Exam scores, unscaled, near the optimum; the loss clips its probabilities."""
    X = np.c_[np.ones(80), rng.uniform(30, 100, (80, 2))]
    y = (X @ [-25, 0.2, 0.2] + rng.logistic(size=80) > 0) * 1

    def loss(w):
        p = np.clip(1 / (1 + np.exp(-X @ w)), 1e-15, 1 - 1e-15)
        return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))

    def grad(w):
        return X.T @ (special.expit(X @ w) - y) / (1 if bug else 80)

    return loss, grad, np.array([-24, 0.2, 0.2]), ()


@case()
def epsilon_in_the_log(rng, bug):
    """The loss has log(p + 1e-9), which the gradient ignores, as nearly everyone's does."""
    X, Y = rng.normal(size=(30, 4)) * 3, np.eye(3)[rng.integers(0, 3, 30)]

    def loss(W):
        return -np.sum(Y * np.log(special.softmax(X @ W, axis=1) + 1e-9)) / 30

    return loss, lambda W: X.T @ (special.softmax(X @ W, axis=1) - Y) / 30, np.zeros((4, 3)), ()


@case()
def separated_classes(rng, bug):
    """Every probability rounds to 0 or 1, so p - y is all rounding."""
    x = np.r_[rng.uniform(1, 2, 10), -rng.uniform(1, 2, 10)]
    X, y = np.c_[x, np.ones(20)], (x > 0) * 1.0

    def loss(w):
        return np.logaddexp(0, -(2 * y - 1) * (X @ w)).sum()

    return loss, lambda w: X.T @ (special.expit(X @ w) - y), np.array([36.0, 0.5]), ()


@case()
def stable_softplus_at_zeros(rng, bug):
    """Autodiff takes the wrong side of two kinks that cancel."""
    X, y = rng.normal(size=(20, 3)), rng.integers(0, 2, 20)

    def loss(w):
        z = X @ w
        return np.sum(np.where(z > 0, z, 0) - z * y + np.log1p(np.exp(-np.abs(z))))

    return loss, lambda w: X.T @ (special.expit(X @ w) - y), np.zeros(3), ()


@case(doubled="scale")
def root_behind_where(rng, bug):
    """The unused branch is NaN, and so is autodiff's slope."""

    def grad(x):
        return (2 if bug else 1) * np.where(x > 0, 0.5 / np.sqrt(abs(x)), 2 * x)

    return lambda x: np.where(x > 0, np.sqrt(x), x**2).sum(), grad, np.array([1.5, -0.4, 0.2]), ()


@case(decay="partial")
def epidemic_by_solver(rng, bug):
    """Epidemiology: the loss calls an ODE solver, and the gradient solves for sensitivities."""
    days, sick = np.arange(12.0), rng.uniform(0.01, 0.2, 12)

    def rates(u, _, b, g):
        s, i, sens = u[0], u[1], u[2:].reshape(2, 2)
        J = np.array([[-b * i, -b * s], [b * i, b * s - g]])
        forced = np.array([[-s * i, 0], [s * i, i if bug else -i]])
        return [-b * s * i, b * s * i - g * i, *(J @ sens + forced).ravel()]

    def grad(p):
        path = integrate.odeint(rates, [0.99, 0.01, 0, 0, 0, 0], days, tuple(p))
        return 2 * (path[:, 1] - sick) @ path[:, 4:] * [1, 1.5 if bug else 1]

    def loss(p):
        def sir(u, _):
            return [-p[0] * u[0] * u[1], p[0] * u[0] * u[1] - p[1] * u[1]]

        return np.sum((integrate.odeint(sir, [0.99, 0.01], days)[:, 1] - sick) ** 2)

    return loss, grad, np.array([0.6, 0.2]), ()


@case(implicit="other")
def kepler_orbit(rng, bug):
    """Astronomy: a root finder inside the loss, and the implicit function theorem."""

    def anomaly(p):
        return optimize.brentq(lambda E: E - p[0] * math.sin(E) - p[1], -10, 10)

    def grad(p):
        E = anomaly(p)
        return 2 * (E - 1) * np.array([math.sin(E), 1]) / (1 - p[0] * math.cos(E)) + (
            0.01 if bug else 0
        )

    return lambda p: (anomaly(p) - 1) ** 2, grad, np.array([0.4, 2.0]), ()


@case()
def fixed_point_iteration(rng, bug):
    """Economics: iterates to a tolerance; the gradient is that of the exact fixed point."""
    A = rng.uniform(0, 0.25, (3, 3))

    def solve(d):
        x = np.zeros(3)
        while np.abs(np.tanh(A @ x + d) - x).max() > 1e-7:
            x = np.tanh(A @ x + d)
        return x

    def grad(d):
        D = np.diag(1 - solve(d) ** 2)
        return np.linalg.solve(np.eye(3) - D @ A, D).sum(0)

    return lambda d: solve(d).sum(), grad, np.array([0.2, -0.1, 0.4]), ()


@case(half="scale")
def covariance_fit(rng, bug):
    """The gradient holds for symmetric matrices only."""
    S = np.cov(rng.normal(size=(3, 20)))

    def loss(C):
        return np.linalg.slogdet(C)[1] + np.trace(np.linalg.solve(C, S))

    def grad(C):
        P = np.linalg.inv(C)
        return (P - P @ S @ P) / (2 if bug else 1)

    return loss, grad, np.eye(3) + 0.3, ()


@case(adjoint="sign")
def heat_conduction(rng, bug):
    """Engineering: a sparse solve, which cannot be traced, and its adjoint."""
    D = sparse.diags([-np.ones(30), np.ones(30)], [0, -1], shape=(31, 30)).tocsc()

    def temperature(k):
        return sparse.linalg.spsolve((D.T @ sparse.diags(k) @ D).tocsc(), np.ones(30))

    def grad(k):
        return (1 if bug else -1) * (D @ temperature(k)) ** 2

    return lambda k: temperature(k).sum(), grad, rng.uniform(0.5, 2, 31), ()


@case(transposed="other")
def control_by_matrix_exponential(rng, bug):
    """Control theory."""
    target = rng.normal(size=(3, 3))

    def grad(A):
        return scipy.linalg.expm_frechet(A if bug else A.T, 2 * (scipy.linalg.expm(A) - target))[1]

    return lambda A: np.sum((scipy.linalg.expm(A) - target) ** 2), grad, rng.normal(size=(3, 3)), ()


@case(degrees="scale")
def robot_arm(rng, bug):
    """Robotics: angles in degrees, in a list, with `math`."""

    def tip(q):
        a, b = math.radians(q[0]), math.radians(q[0] + q[1])
        return (
            math.cos(a) + math.cos(b) - 1,
            math.sin(a) + math.sin(b) - 0.5,
            math.cos(b),
            math.sin(b),
        )

    def grad(q):
        dx, dy, c, s = tip(q)
        unit = 2 if bug else math.pi / 90
        return [unit * (dy * (dx + 1) - dx * (dy + 0.5)), unit * (dy * c - dx * s)]

    return lambda q: tip(q)[0] ** 2 + tip(q)[1] ** 2, grad, [30, 45], ()


@case(clock="partial")
def satellite_fix(rng, bug):
    """Navigation: metres near 1e7 and seconds near 1e-4; residuals cancel eight digits."""
    sats, truth = rng.normal(0, 1.5e7, (8, 3)), np.array([4e6, 1e6, 4.8e6])
    ranges = np.linalg.norm(sats - truth, axis=1) + 299792458 * 1e-4 + rng.normal(0, 1, 8)

    def miss(p):
        return np.linalg.norm(sats - p[:3], axis=1) + 299792458 * p[3] - ranges

    def grad(p):
        toward = (p[:3] - sats) / np.linalg.norm(sats - p[:3], axis=1)[:, None]
        return 2 * miss(p) @ np.c_[toward, np.full(8, 3e8 if bug else 299792458)]

    return lambda p: miss(p) @ miss(p), grad, np.r_[truth + 20, 1e-4], ()


@case(tiny="partial")
def thirty_orders_apart(rng, bug):
    """An entry 1e-30 of the largest is wrong by a factor 2."""
    weights = np.array([1e15, 1.0, 1e-15])
    return lambda x: weights @ x**2, lambda x: weights * x * [2, 2, 1 if bug else 2], np.ones(3), ()


@case(one_percent="partial")
def single_precision_net(rng, bug):
    """Everything in float32, with 2,000 rows."""
    X, y = rng.normal(size=(2000, 8)).astype("float32"), rng.normal(size=2000).astype("float32")

    def grad(p):
        h = np.tanh(X @ p[0])
        out = 2 * (h @ p[1] - y) / len(y)
        return X.T @ (np.outer(out, p[1]) * (1 - h * h)), h.T @ out * np.float32(1.01 if bug else 1)

    at = rng.normal(size=(8, 5)).astype("float32"), rng.normal(size=5).astype("float32")
    return lambda p: np.mean((np.tanh(X @ p[0]) @ p[1] - y) ** 2), grad, at, ()


@case(edge="partial")
def image_denoising(rng, bug):
    """Imaging: 1,600 pixels, started from a flat image."""
    noisy = rng.random((40, 40))

    def grad(u):
        g = 2 * (u - noisy)
        jump = np.diff(u, axis=0) / np.sqrt(np.diff(u, axis=0) ** 2 + 1e-4)
        g[1:] += jump
        g[int(bool(bug)) : -1] -= jump[int(bool(bug)) :]
        return g

    def loss(u):
        return np.sum((u - noisy) ** 2) + np.sum(np.sqrt(np.diff(u, axis=0) ** 2 + 1e-4))

    return loss, grad, np.full((40, 40), 0.5), ()


@case(at_zero="nonfinite")
def entropy_with_an_empty_bin(rng, bug):
    """Information theory: p² log p has slope 0 at 0, where the mistake gives 0 * -inf."""

    def grad(p):
        return (2 * p * np.log(p) if bug else 2 * special.xlogy(p, p)) + p

    return lambda p: special.xlogy(p * p, p).sum(), grad, np.array([0.5, 0.0, 0.3, 0.2]), ()


@case(in_place="mutates")
def residual_in_place(rng, bug):
    """The mistake subtracts from the caller's targets; the correct one only fills a workspace."""
    X, y = rng.normal(size=(12, 3)), rng.normal(size=12)

    def grad(w, X, y, work):
        return -2 * X.T @ np.subtract(y, X @ w, out=y if bug else work)

    return lambda w, X, y, work: np.sum((y - X @ w) ** 2), grad, np.zeros(3), (X, y, np.empty(12))


@case(momentum="stateful")
def flat_buffer_with_views(rng, bug):
    """An object whose weights are views of one vector, and whose backward pass uses a cache."""

    class Model:
        def __init__(self):
            self.flat, self.X, self.last = np.zeros(4), rng.normal(size=(9, 3)), 0
            self.w, self.b = self.flat[:3], self.flat[3:]

        def forward(self, theta):
            self.flat[:] = theta
            self.out = np.sin(self.X.dot(self.w) + self.b)
            self.slope = np.cos(self.X.dot(self.w) + self.b)
            return self.out.sum()

        def backward(self, theta):
            self.last = np.r_[self.slope @ self.X, self.slope.sum()] + (
                0.9 * self.last if bug else 0
            )
            return self.last

    model = Model()
    return model.forward, lambda theta: model.backward(theta), rng.normal(size=4), ()


@case(counts="truncated")
def integer_counts(rng, bug):
    """Ecology: a buffer shaped like integer counts cuts the residuals."""
    X, y = rng.normal(size=(20, 3)), rng.poisson(3, 20)

    def grad(w, X, y):
        miss = np.zeros_like(y, dtype=None if bug else float)
        miss[:] = np.exp(X @ w) - y
        return X.T @ miss

    return lambda w, X, y: np.sum(np.exp(X @ w) - y * (X @ w)), grad, rng.normal(size=3), (X, y)


@case(fortran="order", column="shape")
def packed_weights(rng, bug):
    """A matrix packed into a vector."""
    X, Y = rng.normal(size=(10, 3)), rng.normal(size=(10, 2))

    def grad(v):
        G = 2 * X.T @ (X @ v.reshape(3, 2) - Y)
        return G.reshape(-1, 1) if bug == "column" else G.ravel("F" if bug else "C")

    return lambda v: np.sum((X @ v.reshape(3, 2) - Y) ** 2), grad, rng.normal(size=6), ()


@case(shape="partial")
def bessel_beam(rng, bug):
    """Acoustics: a special function with no rule."""
    r, seen = np.linspace(0, 5, 20), rng.normal(size=20)

    def grad(p):
        miss = 2 * (p[0] * special.j0(p[1] * r) - seen)
        return [
            miss @ special.j0(p[1] * r),
            -p[0] * miss @ (special.j1(p[1] * r) * (1 if bug else r)),
        ]

    return lambda p: np.sum((p[0] * special.j0(p[1] * r) - seen) ** 2), grad, (1.2, 2.3), ()


@case(group="partial")
def grouped_table(rng, bug):
    """Marketing: pandas groups the predictions."""
    table = pd.DataFrame({"shop": rng.integers(0, 4, 30), "ads": rng.random(30)})

    def loss(p):
        return (table.assign(fit=p[0] + p[1] * table.ads).groupby("shop").fit.mean() ** 2).sum()

    def grad(p):
        ads = table.groupby("shop").ads.mean()
        fit = p[0] + p[1] * ads
        return np.array([2 * fit.sum(), 2 * fit @ ads * (0.999 if bug else 1)])

    return loss, grad, np.array([0.3, -1.2]), ()


@case(unnormalised="other")
def hidden_markov(rng, bug):
    """Speech: the forward algorithm in logs."""
    emit = rng.normal(size=(8, 3))

    def messages(A):
        alpha, beta = [emit[0]], [np.zeros(3)]
        for t in range(1, 8):
            alpha.append(special.logsumexp(alpha[-1][:, None] + A, axis=0) + emit[t])
            beta.insert(0, special.logsumexp(A + emit[-t] + beta[0], axis=1))
        return alpha, beta

    def grad(A):
        alpha, beta = messages(A)
        total = special.logsumexp(alpha[-1])
        pairs = [
            np.exp(alpha[t][:, None] + A + emit[t + 1] + beta[t + 1] - total) for t in range(7)
        ]
        return sum(pairs[: 6 if bug else 7])

    return lambda A: special.logsumexp(messages(A)[0][-1]), grad, rng.normal(size=(3, 3)), ()


@case(factor="scale")
def cluster_centres(rng, bug):
    """K-means: argmin picks the branch, and one centre has no points."""
    points = rng.normal(size=(30, 2))

    def grad(C):
        nearest = ((points[:, None] - C) ** 2).sum(-1).argmin(1)
        return np.array([(C[k] - points[nearest == k]).sum(0) for k in range(3)]) * (
            1 if bug else 2
        )

    def loss(C):
        return np.sum((points - C[np.argmin(((points[:, None] - C) ** 2).sum(-1), axis=1)]) ** 2)

    return loss, grad, np.array([[1.0, 0], [-1, 0], [50, 50]]), ()


@case(halved="scale")
def rosenbrock_at_its_minimum(rng, bug):
    """Loss and gradient are exactly zero, so any multiple is right there."""
    return optimize.rosen, lambda x: optimize.rosen_der(x) / (2 if bug else 1), np.ones(5), ()


@case(outer="other")
def huber_inside_its_bowl(rng, bug):
    """Every residual is small at `at`, and the mistake is in the other branch."""
    X = rng.normal(size=(20, 3)) * 3
    y = X @ [2.0, -1, 3] + rng.normal(0, 0.1, 20)

    def grad(w):
        r = X @ w - y
        return X.T @ np.where(abs(r) <= 1.5, r, np.sign(r) * (1 if bug else 1.5))

    return lambda w: special.huber(1.5, X @ w - y).sum(), grad, np.array([2.0, -1, 3]), ()
