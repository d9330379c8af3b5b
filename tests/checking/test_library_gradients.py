"""Hand gradients that ship in SciPy, statsmodels and scikit-learn, as is and altered."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, spatial
from sklearn import datasets, gaussian_process, linear_model, manifold, neural_network
from sklearn._loss import loss as losses
from sklearn.linear_model._linear_loss import LinearModelLoss
from statsmodels.discrete import count_model
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.othermod.betareg import BetaModel

import trigrad

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(1)
X = sm.add_constant(rng.normal(size=(60, 2)))
counts, positive, share = rng.poisson(2, 60), rng.gamma(2, 1, 60), rng.uniform(0.1, 0.9, 60)
start = np.array([0.4, -0.2, 0.3])


def of_model(model, at=start):
    return model.loglike, model.score, np.asarray(at)


def of_linear_loss(base, y):
    objective = LinearModelLoss(base, fit_intercept=False)
    options = {"X": X, "y": y.astype(float), "l2_reg_strength": 0.1}
    at = np.tile(start, base.n_classes) * np.arange(9) / 9 if base.is_multiclass else start
    return lambda w: objective.loss(w, **options), lambda w: objective.gradient(w, **options), at


def of_pair(function, at):
    return lambda x: function(x)[0], lambda x: function(x)[1], at


def process(kind, y):
    kernels = gaussian_process.kernels
    model = kind(2 * kernels.Matern([1, 2], nu=1.5) + kernels.WhiteKernel(), optimizer=None)
    model.fit(X[:25, 1:], y[:25])
    return of_pair(lambda t: model.log_marginal_likelihood(t, True), model.kernel_.theta)


def embedding():
    P = spatial.distance.pdist(X[:8]) / spatial.distance.pdist(X[:8]).sum() / 2
    return of_pair(lambda y: manifold._t_sne._kl_divergence(y, P, 1, 8, 2), rng.normal(size=16))


def perceptron():
    net = neural_network.MLPRegressor(
        hidden_layer_sizes=3, solver="lbfgs", max_iter=2, random_state=0
    )
    net.fit(X, positive)
    at = np.concatenate([part.ravel() for part in net.coefs_ + net.intercepts_])
    work = [X, None, None], [None, None], [c.copy() for c in net.coefs_], list(net.intercepts_)
    return of_pair(lambda p: net._loss_grad_lbfgs(p, X, positive[:, None], None, *work), at)


def huber():
    function, weights = linear_model._huber._huber_loss_and_gradient, np.ones(60)
    data = datasets.load_diabetes()
    at = np.r_[np.zeros(10), 150, 40]
    return of_pair(lambda w: function(w, data.data[:60], data.target[:60], 1.35, 0.1, weights), at)


def spector():
    data = sm.datasets.spector.load_pandas()
    model = sm.Logit(data.endog, sm.add_constant(data.exog))
    return of_model(model, model.fit(disp=0).params)


GRADIENTS = {
    "rosenbrock": lambda: (optimize.rosen, optimize.rosen_der, np.linspace(-1, 2, 7)),
    "logit at its optimum": spector,
    "probit": lambda: of_model(sm.Probit(counts > 1, X)),
    "poisson": lambda: of_model(sm.Poisson(counts, X)),
    "negative binomial": lambda: of_model(sm.NegativeBinomialP(counts, X), [*start, 0.5]),
    "generalised poisson": lambda: of_model(sm.GeneralizedPoisson(counts, X), [*start, 0.2]),
    "zero inflated": lambda: of_model(count_model.ZeroInflatedPoisson(counts, X), [0.1, *start]),
    "multinomial": lambda: of_model(sm.MNLogit(counts % 3, X), [*start, *-start]),
    "binomial glm": lambda: of_model(sm.GLM(counts % 2, X, sm.families.Binomial())),
    "beta": lambda: of_model(BetaModel(share, X), [*start, 1.0]),
    "least squares": lambda: of_model(sm.OLS(positive, X)),
    "hazards": lambda: of_model(PHReg(positive, X[:, 1:], counts > 0), start[1:]),
    "half binomial": lambda: of_linear_loss(losses.HalfBinomialLoss(), counts > 1),
    "half tweedie": lambda: of_linear_loss(losses.HalfTweedieLoss(power=1.5), positive),
    "half multinomial": lambda: of_linear_loss(losses.HalfMultinomialLoss(n_classes=3), counts % 3),
    "pinball": lambda: of_linear_loss(losses.PinballLoss(quantile=0.3), positive),
    "process regression": lambda: process(gaussian_process.GaussianProcessRegressor, positive),
    "process classification": lambda: process(
        gaussian_process.GaussianProcessClassifier, counts > 1
    ),
    "t-sne": embedding,
    "perceptron": perceptron,
    "huber": huber,
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_a_shipped_gradient_is_correct_and_an_altered_one_is_not(name):
    loss, grad, at = GRADIENTS[name]()
    trigrad.assert_gradient(loss, grad, at)

    altered = trigrad.check(loss, lambda x: grad(x) * np.r_[1.001, np.ones(at.size - 1)], at)
    assert (altered.verdict, altered.kind) == ("wrong", "partial")
    assert list(np.flatnonzero(altered.wrong)) == [0]


@pytest.mark.parametrize("name", ["probit", "poisson", "beta"])
def test_the_hessians_of_statsmodels(name):
    loss, grad, at = GRADIENTS[name]()
    trigrad.assert_gradient(loss, grad, at, hess=loss.__self__.hessian)
