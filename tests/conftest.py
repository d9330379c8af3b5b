import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

from trigrad.backends import BACKENDS, has_device, is_installed
from trigrad.cli import main

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def installed_or_excused(name):
    if not is_installed(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


@pytest.fixture(params=list(BACKENDS))
def backend(request):
    return installed_or_excused(request.param)


@pytest.fixture(params=["jax", "torch"])
def autodiff_backend(request):
    return installed_or_excused(request.param)


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference data sets are not beside this checkout")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def no_settings_of_the_developer(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TRIGRAD_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TRIGRAD_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run the command in this process: `run("fit", path).stdout`."""

    def invoke(*words, stdin=None):
        return CliRunner().invoke(main, list(map(str, words)), input=stdin, catch_exceptions=False)

    return invoke


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.gpu) for name in ("jax", "torch")])
def gpu_backend(request):
    name = installed_or_excused(request.param)
    if not has_device(name, "cuda"):
        (pytest.fail if os.environ.get("REQUIRE_GPU") else pytest.skip)(f"{name} sees no GPU")
    return name


@pytest.fixture
def all_backends():
    return [installed_or_excused(name) for name in BACKENDS]


@pytest.fixture(scope="session")
def exact_fit():
    """Least squares in rational arithmetic, intercept first: an answer that no backend produced."""

    def solve(X, y, weight=None, l2=0):
        rational = np.vectorize(lambda x: Fraction(x.item() if hasattr(x, "item") else x), [object])
        A = np.column_stack([np.ones(len(y), object), rational(np.reshape(X, (len(y), -1)))])
        weight = rational(np.ones(len(y)) if weight is None else weight)
        system = (A.T * weight) @ np.column_stack([A, rational(y)]) / weight.sum()
        for k in range(1, len(system)):
            system[k, k] += Fraction(l2)
        for k in range(len(system)):
            system[k] /= system[k, k]
            others = np.arange(len(system)) != k
            system[others] -= np.outer(system[others, k], system[k])
        return system[:, -1].astype(float)

    return solve
