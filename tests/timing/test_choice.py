"""`backend="auto"` and the timings that it remembers."""

import json
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import trigrad
from trigrad.fitting import remembered
from trigrad.fitting.choice import Task, cheapest
from trigrad.fitting.remembered import Measured
from trigrad.timing.scenarios import Scenario


def timings(compile=0.0, imported=0.0):
    """NumPy wins on 100 rows and PyTorch on 100,000."""
    warm = {
        ("numpy", 100): 1e-4,
        ("torch", 100): 1e-3,
        ("numpy", 10**5): 0.5,
        ("torch", 10**5): 0.1,
    }
    return tuple(
        Measured("fit", "squared", "cpu", "float64", name, rows, 4, seconds, compile, imported)
        for (name, rows), seconds in warm.items()
    )


def fit(rows, **options):
    return trigrad.fit(*Scenario(rows, 3).block()[:2], **options)


def test_auto_picks_by_size_and_the_answer_stays(all_backends, run):
    before = fit(60_000)
    remembered.remember(timings())
    assert (before.backend, fit(300).backend, fit(60_000).backend) == ("numpy", "numpy", "torch")
    assert_allclose(fit(60_000).path, before.path, rtol=1e-11)
    assert fit(60_000, dtype="float32").backend == "numpy"
    picks = json.loads(run("backends", "--json").stdout)["picks"]
    assert [pick["warm_pick"] for pick in picks] == ["numpy", "torch"]
    assert "picks by problem size" in run("backends").stdout


def test_a_compilation_counts_until_it_has_happened(all_backends):
    remembered.remember(timings(compile=5))
    assert fit(70_001).backend == "numpy"
    fit(70_001, backend="torch")
    assert fit(70_001).backend == "torch"


def test_an_import_counts_until_it_has_happened(monkeypatch):
    task = Task("fit", "mse", "cpu", "float64", 90_000, 5)
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch"))
    assert cheapest(timings(imported=2), task) == "torch"
    monkeypatch.delitem(sys.modules, "torch")
    assert cheapest(timings(imported=2), task) == "numpy"


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace("0.5", "-0.5"), "damaged"),
        (lambda text: text.replace('"backend": "torch"', '"backend": "os"'), "damaged"),
        (lambda text: text.replace('"cores": ', '"cores": 9'), "stale"),
        (lambda text: json.dumps(json.loads(text) | {"taken": 0}), "stale"),
    ],
)
def test_spoiled_timings_are_set_aside_with_one_notice(spoil, fault):
    remembered.remember(timings())
    file = Path(remembered.path())
    file.write_text(spoil(file.read_text()))
    with pytest.warns(trigrad.TrigradWarning, match=fault) as notices:
        assert fit(60_000).backend == fit(60_000).backend == "numpy"
    assert len(notices) == 1


def test_only_remember_stores_timings(run, all_backends):
    Path("line.csv").write_text("x,y\n1,2\n2,4\n4,7\n")
    fit(100)
    assert not Path(remembered.path()).exists()
    outcome = run("bench", "--data", "line.csv", "--remember")
    assert outcome.exit_code == 0 and "3 x 1" in outcome.stdout
    assert {(entry.backend, entry.rows) for entry in remembered.recall()} == {
        (n, 3) for n in all_backends
    }
