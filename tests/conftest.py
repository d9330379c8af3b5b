import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from trigrad.backends import BACKENDS, is_installed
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
