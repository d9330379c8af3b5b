"""Choosing a backend, and leaving the caller's world as it was."""

import json
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import get_ident

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

import trigrad
from trigrad import chunks
from trigrad.backends import load_backend
from trigrad.options import OPTIONS
from trigrad.timing.scenarios import Scenario

X, Y = [1, 2, 3], [3, 5, 7.5]
WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(dict.fromkeys(['jax', 'torch', 'sklearn', 'dask']))"
)


def python(*lines):
    code = "\n".join(map(textwrap.dedent, lines))
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_each_source_overrides_the_next(all_backends, monkeypatch, run):
    def chosen(*flags):
        return json.loads(run("backends", "--json", *flags).stdout)["settings"]["backend"]

    assert trigrad.fit(X, Y).backend == "numpy" and chosen()["origin"] == "the default"
    Path("pyproject.toml").write_text('[tool.trigrad]\nbackend = "jax"')
    assert trigrad.fit(X, Y).backend == "jax" and "pyproject.toml" in chosen()["origin"]
    Path("trigrad.toml").write_bytes(b'\xef\xbb\xbfbackend = "torch"\r\n')
    assert trigrad.fit(X, Y).backend == "torch" and chosen()["origin"] == "trigrad.toml"
    monkeypatch.setenv("TRIGRAD_BACKEND", "jax")
    assert trigrad.fit(X, Y).backend == "jax" and chosen()["origin"] == "TRIGRAD_BACKEND"
    assert trigrad.fit(X, Y, backend="numpy").backend == chosen("--backend", "numpy")["value"]


def test_a_configured_option_that_changes_the_answer_is_announced(monkeypatch):
    monkeypatch.setenv("TRIGRAD_DTYPE", "float32")
    Path("trigrad.toml").write_text("max-steps = 40")
    with pytest.warns(trigrad.TrigradWarning) as notices:
        assert trigrad.fit(X, Y).dtype == "float32"
    assert [str(notice.message) for notice in notices] == [
        "Using max_steps = 40, as set by trigrad.toml.",
        "Using dtype = float32, as set by TRIGRAD_DTYPE.",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("trigrad.toml", b"backend = jax", "trigrad.toml cannot be read.*line 1"),
        ("trigrad.toml", b"\xff\xfeb\x00", "trigrad.toml cannot be read"),
        ("trigrad.toml", b'bakend = "jax"', "trigrad.toml.*Did you mean 'backend'"),
        ("trigrad.toml", b"backend = 3", "backend must be one of.*trigrad.toml"),
        ("trigrad.toml", b"device = 3", "device must be.*trigrad.toml"),
        ("pyproject.toml", b'[tool]\ntrigrad = "jax"', "must be a table"),
    ],
)
def test_a_broken_config_is_one_clear_error(run, name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(trigrad.InputError, match=message):
        trigrad.fit(X, Y)
    outcome = run("backends")
    assert outcome.exit_code == 2 and outcome.stderr.count("\n") == 1


TOML_VALUES = ['"numpy"', '"gd"', '"huber"', '""', "0", "-1", "0.5", "nan", "inf", "true", "[1]"]
TOML_VALUES += ["{a = 1}", "2024-01-01", "9" * 400, "[" * 3000]


@pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.sampled_from([*OPTIONS, "tool"]), st.sampled_from(TOML_VALUES), max_size=2)
)
def test_any_config_gives_a_fit_or_a_clear_error(entries):
    Path("trigrad.toml").write_text("\n".join(map(" = ".join, entries.items())))
    try:
        assert np.isfinite(trigrad.fit(X, Y).coef).all()
    except trigrad.TrigradError as error:
        assert len(str(error)) > 20


def test_an_absent_device_is_an_error(backend):
    for name in (backend, "auto"):
        with pytest.raises(trigrad.BackendError, match="cuda:63"):
            trigrad.fit(X, Y, backend=name, device="cuda:63")


def test_a_numpy_fit_imports_nothing_heavy():
    heavy = "{'jax', 'torch', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules)"
    outcome = python("import sys, trigrad", "trigrad.fit([1, 2], [2, 4])", f"print({heavy})")
    assert outcome.stdout == "set()\n"


def test_numpy_alone():
    command = "from trigrad.cli import main; main({})".format
    outcome = python(WITHOUT_EXTRAS, command(["compare", "--json"]))
    assert (outcome.returncode, json.loads(outcome.stdout)["agree"]) == (3, None)
    Path("line.csv").write_text("x,y\n1,2\n2,4\n4,7\n")
    outcome = python(WITHOUT_EXTRAS, command(["fit", "line.csv", "--backend", "jax"]))
    assert outcome.returncode == 2 and "trigrad[jax]" in outcome.stderr
    assert "Traceback" not in outcome.stderr


ON_THE_ROWS = {"solver": "gd", "compress": False}


@pytest.mark.parametrize("options", [{}, ON_THE_ROWS])
def test_jax_settings_are_neither_obeyed_nor_changed(all_backends, options):
    import jax

    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        before = dict(jax.config.values)
        assert trigrad.fit(X, Y, backend="jax", **options).coef[0] == pytest.approx(2.25, 1e-10)
        assert dict(jax.config.values) == before and jax.numpy.ones(1).dtype == "float32"


@pytest.mark.parametrize("options", [{}, ON_THE_ROWS])
@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_torch_settings_are_neither_obeyed_nor_changed(all_backends, mode, options):
    import torch

    with getattr(torch, mode)(), torch.autocast("cpu"):
        x = torch.tensor(X)
        with torch.device("meta"):
            result = trigrad.fit(x, Y, backend="torch", dtype="float32", **options)
        assert not torch.is_grad_enabled() and torch.is_autocast_enabled("cpu")
    assert result.coef[0] == pytest.approx(2.25, 1e-5)
    assert torch.get_default_dtype() == torch.float32


def test_jax_compiles_once_for_any_rate_and_number_of_steps(all_backends):
    import jax

    events = []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    for rate, steps in [(0.1, 20), (0.2, 300)]:
        events.clear()
        trigrad.fit(X, Y, backend="jax", compress=False, learning_rate=rate, max_steps=steps, tol=0)
    assert not [name for name in events if "backend_compile" in name]


def test_running_out_of_device_memory_is_a_clear_error(all_backends):
    import jax
    import torch

    errors = {
        "torch": torch.OutOfMemoryError(),
        "jax": jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED"),
    }
    for name, error in errors.items():
        with pytest.raises(trigrad.BackendError, match="out of memory"), load_backend(name).scope():
            raise error


@pytest.mark.parametrize("limit", [1, 2])
def test_thread_limits_are_respected_and_kept_by_fits_side_by_side(limit):
    features, y, *_ = Scenario(200_000, 10).block()
    expected = np.linalg.lstsq(features - features.mean(axis=0), y - y.mean())[0]
    with threadpool_limits(limit, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        for result in pool.map(lambda _: trigrad.fit(features, y), range(12)):
            assert_allclose(result.coef, expected, rtol=1e-10)
        assert threadpool_info() == before
        assert len(set(chunks.sum_chunks(lambda _: [get_ident()], 10**6, 20))) == limit


@pytest.mark.parametrize("rows", [10, 100_000])
def test_ctrl_c_ends_an_endless_fit(backend, rows):
    code = f"""
        import signal, trigrad
        from trigrad.timing.scenarios import Scenario
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y, *_ = Scenario({rows}, 2).block()
        for steps in (20, 10**9):
            trigrad.fit(X, y, backend="{backend}", tol=0, max_steps=steps, **{ON_THE_ROWS})
            print(flush=True)
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(code)], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
