"""`bench` on a user's own loss. The functions are local ones, as a notebook's are."""

import json
from pathlib import Path

import numpy as np
import pytest

import trigrad

pytestmark = pytest.mark.usefixtures("all_backends")


def test_hand_autodiff_and_native_versions():
    import jax.numpy as jnp

    X = np.random.default_rng(0).normal(size=(50, 3))
    result = trigrad.bench(
        lambda w, X: np.log(np.cosh(X @ w)).sum(),
        lambda w, X: X.T @ np.tanh(X @ w),
        np.ones(3),
        (X,),
        native={
            "jax": lambda w, X: jnp.log(jnp.cosh(X @ w)).sum(),
            "torch": lambda w, X: (X @ w).cosh().log().sum(),
        },
    )
    (race,) = result.races
    assert result.agree and "uncompiled" not in str(result)
    assert set(race.counted) == {"numpy", "jax", "torch", "native jax", "native torch"}
    assert trigrad.plot.timings(result).axes[0].patches


def test_a_branching_loss_says_so_and_a_wrong_gradient_has_no_time():
    result = trigrad.bench(lambda x: x * x if x > 0 else -x, lambda x: x, 2.0)
    assert result.agree is False and set(result.races[0].counted) == {"jax", "torch"}
    assert "jax: ran uncompiled: the loss branches" in str(result)


def test_a_mistake_in_the_loss_is_one_error():
    with pytest.raises(trigrad.InputError, match="IndexError"):
        trigrad.bench(lambda w: w[5], at=np.ones(2))


def test_a_script_without_a_gradient(run):
    Path("model.py").write_text("import numpy as np\ndef loss(w):\n    return np.exp(w).sum()\n")
    outcome = run("bench", "model.py:loss", "--at", "w=zeros(4)", "--json")
    assert outcome.exit_code == 0
    assert list(json.loads(outcome.stdout)["races"][0]["timings"]) == ["jax", "torch"]
