"""From a file to a fit and to predictions, as whole processes, beside pandas and scikit-learn."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trigrad
from trigrad.timing.clock import timed

WIDTH = 20
COEF = np.linspace(-1, 1, WIDTH)
FATHER_SON = Path(__file__).resolve().parents[2] / "shared" / "data" / "real" / "father_son.csv"

TRIGRAD = "from trigrad.cli import main; main(standalone_mode=False)"
PANDAS_FIT = """
import json, sys, pandas
from sklearn.linear_model import LinearRegression
table = pandas.read_csv(sys.argv[1])
model = LinearRegression().fit(table.iloc[:, :-1], table.iloc[:, -1])
print(json.dumps({"coef": model.coef_.tolist()}))
"""
PANDAS_PREDICT = """
import json, sys, pandas
model, table = json.load(open(sys.argv[1])), pandas.read_csv(sys.argv[2])
table["prediction"] = table[model["features"]] @ model["coef"] + model["intercept"]
table.to_csv(sys.argv[3], index=False)
"""
PARQUET_READERS = {
    "pyarrow": "import sys, pyarrow.parquet as pq\n"
    "for batch in pq.ParquetFile(sys.argv[1], pre_buffer=False).iter_batches(): pass",
    "polars": "import sys, polars; polars.read_parquet(sys.argv[1])",
}
# A process's own figure: that of getrusage starts from its parent's.
PRINT_PEAK = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Run a script for its output and its peak in MB. Bytecode is cached, as when installed."""
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": tmp_path_factory.mktemp("pyc")}

    def run(script, *words):
        command = [sys.executable, "-c", script + PRINT_PEAK, *map(str, words)]
        done = subprocess.run(command, env=os.environ | cache, check=True, capture_output=True)
        output, _, peak = done.stdout.decode().rstrip().rpartition("\n")
        return output, int(peak) * 1024 / 1e6

    return run


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(WIDTH, rows))
    return {f"x{n}": X[n] for n in range(WIDTH)} | {"y": COEF @ X + rng.normal(size=rows)}


@pytest.fixture(params=[5, None], ids=["5 decimals", "17 digits"])
def large_csv(request, tmp_path):
    pl.DataFrame(table(1_000_000)).write_csv(tmp_path / "large.csv", float_precision=request.param)
    yield tmp_path / "large.csv"
    for path in tmp_path.iterdir():
        path.unlink()


def race_to_fit(race, python, path):
    expected = json.loads(python(PANDAS_FIT, path)[0])["coef"]
    race(
        lambda: python(TRIGRAD, "fit", path, "--json"),
        {"pandas and scikit-learn": lambda: python(PANDAS_FIT, path)},
        lambda result: np.allclose(json.loads(result[0])["coef"], expected, rtol=1e-8),
        target=2,
    )


def test_fit_a_large_csv(race, record, python, large_csv):
    ours, theirs = python(TRIGRAD, "fit", large_csv)[1], python(PANDAS_FIT, large_csv)[1]
    record(f"{ours:.0f} MB", f"under {theirs:.0f} MB", ours < theirs, "peak memory")
    race_to_fit(race, python, large_csv)


@pytest.mark.skipif(not FATHER_SON.exists(), reason="the reference data sets are absent")
def test_fit_father_son(race, python):
    race_to_fit(race, python, FATHER_SON)


@pytest.mark.parametrize("large_csv", [5], indirect=True, ids=["5 decimals"])
def test_predict_a_million_rows(record, python, large_csv):
    model, ours, theirs = (large_csv.with_name(name) for name in ("model", "ours", "theirs"))
    trigrad.fit(trigrad.read(large_csv)).save(model)
    words = "predict", model, large_csv, "--output", ours
    own = statistics.median(timed(lambda: python(TRIGRAD, *words))[1] for _ in range(3))
    peer = timed(lambda: python(PANDAS_PREDICT, model, large_csv, theirs))[1]
    got, expected = (pl.read_csv(path, columns=["prediction"]) for path in (ours, theirs))
    np.testing.assert_allclose(got, expected, atol=1e-12)
    record(f"{peer / own:.2f}x", "2x", 2 * own <= peer, f"{own:.2f} s against {peer:.1f} s, pandas")


def write_parquet(path, millions):
    group = pa.table(table(1_000_000))
    with pq.ParquetWriter(path, group.schema) as writer:
        for _ in range(millions):
            writer.write_table(group)
    return path


def test_stream_twenty_million_rows_of_parquet(record, python, tmp_path):
    tenth, whole = (write_parquet(tmp_path / f"{size}.parquet", size) for size in (2, 20))
    try:
        small_peak = python(TRIGRAD, "fit", tenth)[1]
        runs = [timed(lambda: python(TRIGRAD, "fit", whole, "--json")) for _ in range(2)]
        readers = {
            name: min(timed(lambda script=script: python(script, whole))[1] for _ in range(2))
            for name, script in PARQUET_READERS.items()
        }
    finally:
        tenth.unlink()
        whole.unlink()
    (output, peak), own = min(runs, key=lambda run: run[1])
    np.testing.assert_allclose(json.loads(output)["coef"], COEF, atol=0.01)
    flat = peak < min(600, 1.15 * small_peak)
    record(f"{peak:.0f} MB", "under 600 MB, flat", flat, f"{small_peak:.0f} MB at a tenth")
    name, best = min(readers.items(), key=lambda item: item[1])
    detail = f"{own:.2f} s against {best:.2f} s, {name} only reading"
    record(f"{own / best:.2f}x the time", "at most 2x", own <= 2 * best, detail)
