"""The NumPy backend's hand derivatives, through the same checker as anyone else's."""

import numpy as np
import pytest

import trigrad
from trigrad.backends.numpy_backend import DERIVATIVES
from trigrad.losses import LOSSES


@pytest.mark.parametrize("spread", [0, 1, 30])
@pytest.mark.parametrize("name", LOSSES)
def test_first_and_second_derivatives(name, spread):
    random = np.random.default_rng(0)
    loss = LOSSES[name](**({"delta": 1.0} if name == "huber" else {}))
    first, second = DERIVATIVES[name]
    report = trigrad.assert_gradient(
        lambda z, y: loss.formula(np, z, y),
        lambda z, y: (first(loss, z, y), second(loss, z, y)),
        spread * random.uniform(-1, 1, 40),
        (random.integers(0, 2, 40).astype(float),),
        returns=("grad", "hess_diag"),
    )
    assert {"jax", "torch"} <= set(report.references)
