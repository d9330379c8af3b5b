"""Workbooks, Parquet, data frames and standard input; and real data sets."""

import json
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from importlib.resources import files

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trigrad

pytestmark = pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")

TABLE = [["day", "size", "y"], [date(1970, 1, 3), 1.234, 5], [datetime(1970, 1, 5, 12), 2, 7.5]]
TABLE += [[date(1970, 2, 1), "3.5", 1]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


def test_a_sheet_with_a_title_a_margin_and_a_total():
    rows = [
        [],
        [None, "Sales report"],
        [],
        *([None, *row] for row in TABLE),
        [],
        [None, "Total", 9],
    ]
    with pytest.warns(trigrad.TrigradWarning) as caught:
        data = trigrad.read(workbook(notes=[["About"], ["Made in", 2024]], sales=rows))
    assert data.X.tolist() == [[2, 1.234], [4.5, 2], [31, 3.5]]
    said = " ".join(str(each.message) for each in caught)
    assert all(word in said for word in ("'sales'", "'notes'", "Sales report", "Total 9"))


def test_a_sheet_is_chosen_by_name_or_number():
    path = workbook(first=TABLE, second=[["a", "b"], [1, 2], [3, 5]])
    assert trigrad.read(path, sheet="Second").target == trigrad.read(path, sheet=2).target == "b"
    with pytest.raises(trigrad.InputError, match="Did you mean 'second'"):
        trigrad.read(path, sheet="secnd")


def test_a_stray_word_in_a_sheet_names_its_row():
    path = workbook(only=[[], ["x", "y"], [1, 2], ["oops", 3], [2, 2]])
    with pytest.raises(trigrad.InputError, match="row 4, column 'x': 'oops'"):
        trigrad.read(path)


def test_a_merged_cell_stands_for_each_of_its_rows():
    book = openpyxl.load_workbook(
        workbook(s=[["g", "y"], ["a", 1], [None, 2], ["b", 3], [None, 4]])
    )
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("A4:A5")
    book.save("book.xlsx")
    assert trigrad.read("book.xlsx").X[:, 0].tolist() == [0, 0, 1, 1]


def test_parquet_types():
    columns = {
        "small": pa.array([1, None, 3, 4], pa.int8()),
        "single": pa.array([0.5, 1, 2, np.nan], pa.float32()),
        "money": [Decimal("0.10"), Decimal(1), Decimal("1234567.89"), Decimal(1)],
        "flag": [True, False, False, True],
        "kind": pa.array(["b", "a", "a", "b"], pa.large_string()).dictionary_encode(),
        "day": [date(1970, 1, 2)] * 4,
        "time": pa.array([43_200] * 4, pa.timestamp("s", "Asia/Tokyo")),
        "wait": pa.array([21_600] * 4, pa.duration("s")),
        "tags": [[1], [2], [3], [4]],
        "nothing": pa.nulls(4),
        "y": ["1.5", "2", "3", "4"],
    }
    pq.write_table(pa.table(columns), "any.name")
    data = trigrad.read("any.name")
    assert data.X.tolist() == [
        [1, 0.5, 0.1, 1, 1, 1, 0.5, 0.25],
        [3, 2, 1234567.89, 0, 0, 1, 0.5, 0.25],
    ]
    assert data.y.tolist() == [1.5, 3]


def test_the_index_that_pandas_stores_is_no_column():
    pd.DataFrame({"x": [1, 2, 4], "y": [2, 3, 9]}, index=[7, 3, 5]).to_parquet("a.parquet")
    data = trigrad.read("a.parquet")
    assert (data.features, data.target) == (["x"], "y")


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pa.table])
def test_a_data_frame_is_read_like_a_file(make):
    data = trigrad.read(make({"kind": ["a", "b", "a", None], "y": [1.0, 2, 3, 4]}))
    assert (data.features, data.X.tolist()) == (["kind=b"], [[0], [1], [0]])


def test_standard_input(run):
    fitted = json.loads(run("fit", "-", "--json", stdin="x;y\n0,5;2\n1,5;4\n2;5\n").stdout)
    assert (fitted["intercept"], *fitted["coef"]) == pytest.approx((1, 2))


def test_a_mistyped_path_suggests_the_nearest(tmp_path):
    (tmp_path / "prices.csv").touch()
    with pytest.raises(trigrad.InputError, match=r"Did you mean 'prices\.csv'"):
        trigrad.read("price.csv")


def test_reading_and_predicting_do_not_import_pandas(tmp_path):
    (tmp_path / "a.csv").write_text(
        "k;d;y\na;31.01.2024;1,5\nb;01.02.2024;2\na;NA;3\n=;02.03.2024;1"
    )
    script = (
        "import sys; from trigrad.cli import main\n"
        "for words in ('fit a.csv --save m.json', 'predict m.json a.csv'):\n"
        "    assert not main(words.split(), standalone_mode=False)\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_reference_files(shared_data, run):
    expected = json.loads((shared_data / "real" / "expected.json").read_text("utf-8"))
    assert len(expected) == 14
    for name, want in expected.items():
        flags = "--target", want["target"], "--features", ",".join(map(str, want["features"]))
        got = json.loads(run("fit", shared_data / "real" / name, *flags, "--json").stdout)
        assert got["rows_used"] == want["rows_used"], name
        parameters = [want["intercept"], *want["coefficients"]]
        assert [got["intercept"], *got["coef"]] == pytest.approx(parameters, rel=1e-8), name


@pytest.mark.parametrize(
    ("name", "target", "features"),
    [
        ("longley/longley.csv", "TOTEMP", ["GNPDEFL", "GNP", "UNEMP", "ARMED", "POP", "YEAR"]),
        ("grunfeld/grunfeld.csv", "invest", ["value", "capital", "firm"]),
        ("modechoice/modechoice.csv", "invc", ["ttme", "invt", "hinc"]),
        ("co2/co2.csv", "co2", ["date"]),
        ("anes96/anes96.csv", "'vote'", ["'age'", "'income'"]),
    ],
)
def test_the_files_of_statsmodels_read_as_in_pandas(name, target, features):
    path = files("statsmodels") / "datasets" / name
    frame = pd.read_csv(path, sep=None, engine="python")[[*features, target]].dropna()
    frame = frame.apply(lambda cells: cells.str.lower() if cells.name == "firm" else cells)
    expected = pd.get_dummies(frame[features], drop_first=True).to_numpy(float)
    data = trigrad.read(path, target, features)
    assert data.y.tolist() == pytest.approx(frame[target].tolist(), rel=1e-15)
    np.testing.assert_allclose(data.X, expected, rtol=1e-15)


def test_a_sheet_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("trigrad.reading.workbooks.MAX_SHEET_CELLS", 11)
    with pytest.raises(trigrad.InputError, match="spans more than 11 cells"):
        trigrad.read(workbook(only=TABLE))
