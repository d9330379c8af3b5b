"""Saving, loading and predicting."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import trigrad
from trigrad.saving import atomic_output

pytestmark = pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")

# price = 10 + 2 size + 5 [town is Ulm] + days since 1970
TRAINING = """size,town,day,price
1,Bonn,1970-01-01,12
2,Bonn,1970-01-03,16
4,Ulm,1970-01-02,24
3,Ulm,1970-01-06,26
7,Bonn,1970-01-02,25
"""


@pytest.fixture
def saved(run):
    Path("train.csv").write_text(TRAINING)
    assert run("fit", "train.csv", "--save", "model.json").exit_code == 0
    return Path("model.json")


@pytest.fixture
def predict(run, saved):
    def rows(text, *flags):
        result = run("predict", saved, "-", *flags, stdin=text)
        rows.stderr, rows.status = result.stderr, result.exit_code
        return list(csv.reader(io.StringIO(result.stdout_bytes.decode(), newline="")))

    return rows


def predictions(rows):
    return [round(float(row[-1]), 9) if row[-1] else None for row in rows[1:]]


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_model_comes_back_to_the_last_bit(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3)) * [1e-9, 1, 1e9]
    fitted = trigrad.fit(X, rng.integers(0, 2, 50), loss=loss)
    fitted.save("m.json")
    loaded = trigrad.load("m.json")
    assert (loaded.coef.tolist(), loaded.intercept) == (fitted.coef.tolist(), fitted.intercept)
    assert loaded.predict(X).tolist() == fitted.predict(X).tolist()
    np.savetxt("plain.txt", X)
    np.testing.assert_allclose(loaded.predict("plain.txt"), fitted.predict(X), rtol=1e-13)


def test_the_file_states_its_version_columns_and_categories(saved):
    content = json.loads(saved.read_text())
    assert (content["version"], content["loss"]) == (1, "squared")
    assert content["columns"][1] == {
        "name": "town",
        "kind": "category",
        "categories": ["Bonn", "Ulm"],
    }
    assert content["coef"] == pytest.approx([2, 5, 1])


def test_columns_are_matched_by_name_however_the_file_is_written(predict):
    rows = predict("Day;note;TOWN;size\n13.01.1970;hi;ulm;-0,5\n01.01.1970;;Bonn;1\n")
    assert rows[0] == ["Day", "note", "TOWN", "size", "prediction"]
    assert rows[1][:4] == ["13.01.1970", "hi", "ulm", "-0,5"]
    assert (predictions(rows), predict.stderr) == ([26, 12], "")


def test_rows_that_cannot_be_predicted_stay_and_are_counted(predict):
    rows = predict(
        "size,town,day\n?,Ulm,1970-01-01\n1,Ulmm,1970-01-01\n,,\n1,,1970-01-01\n1,Ulm,1970-01-01\n"
    )
    assert (predictions(rows), predict.status) == ([None, None, None, None, 17], 0)
    assert "No prediction for 4 of 5 rows" in predict.stderr
    assert "row 3, column 'town': 'Ulmm' is not among its categories" in predict.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sise,town,day\n1,Ulm,1970-01-01\n", "no column 'size' in standard input. Did you mean"),
        ("size,town,day\nbig,Ulm,1970-01-01\n", "row 2, column 'size': 'big' is not a number"),
        ("size,town,day\n1,Ulm,01/02/1970\n", "--dates"),
    ],
)
def test_a_table_that_does_not_suit_the_model_is_refused(predict, text, message):
    assert (predict(text), predict.status) == ([], 2)
    assert message in predict.stderr


def test_a_header_alone_gives_a_header(predict):
    assert predict("size,town,day,prediction\n") == [
        ["size", "town", "day", "prediction", "prediction_2"]
    ]


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        *[
            (cell, "'" + cell)
            for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-E1")
        ],
        *[
            (cell, cell)
            for cell in ("-1.5", "-1,5", "-1e-3", "+4", "-5%", "-$3", "-", "a-b", "👩‍💻")
        ],
        *[(cell, cell) for cell in ('say "hi", twice', "two\r\nlines", "[b]x[/b]", "007")],
        ("\x1b[31mred\x07", "\\x1b[31mred\\x07"),
        ("over\rwrite\u202e\x9b", "over\\rwrite\\u202e\\x9b"),
    ],
)
def test_text_stays_text_and_numbers_stay_numbers(run, saved, cell, written):
    frame = {"size": [-9, 1], "town": "Ulm", "day": "1970-01-01", "=name": [cell, "word"]}
    pd.DataFrame(frame).to_parquet("new.parquet")
    run("predict", saved, "new.parquet", "-o", "out.csv")
    with open("out.csv", newline="", encoding="utf-8") as stream:
        rows = list(csv.reader(stream))
    assert (rows[0][3], rows[1][0], rows[1][3]) == ("'=name", "-9", written)
    assert predictions(rows) == [-3, 17]


def test_one_column_keeps_its_empty_rows_and_decimal_commas(run):
    trigrad.fit({"x": [0, 1]}, [0, 2]).save("m.json")
    output = run("predict", "m.json", "-", stdin="x\n1,5\n\n2\n").stdout
    assert predictions(list(csv.reader(io.StringIO(output)))) == [3, None, 4]


def test_a_model_from_a_file_without_a_header_goes_by_position(run):
    run("fit", "-", "--save", "m.json", stdin="0,0,1\n1,0,3\n0,1,4\n")
    for text in ("5,1\n", "a,b\n5,1\n"):
        output = run("predict", "m.json", "-", stdin=text).stdout
        assert predictions(list(csv.reader(io.StringIO(output)))) == [14]


def test_python_predicts_from_whatever_holds_the_columns(saved):
    model, frame = trigrad.load(saved), pd.read_csv("train.csv", parse_dates=["day"])
    data = trigrad.read("train.csv")
    for table in ("train.csv", frame, frame.astype({"town": "category"}), data, data.X):
        assert model.predict(table) == pytest.approx(frame.price.tolist())
    assert model.predict(frame.iloc[2]) == pytest.approx([24])
    assert model.predict({"size": 0, "town": "Ulm", "day": "1970-01-01"}) == pytest.approx([15])
    assert model.predict({"size": [0], "town=Ulm": [1], "day": [2]}) == pytest.approx([17])
    with pytest.warns(trigrad.TrigradWarning, match="No prediction|'Rome'"):
        assert np.isnan(model.predict(frame.assign(town="Rome"))).all()


def test_a_dataset_is_predicted_row_for_row_with_its_own_y(saved):
    text = "size,town,day,price\n1,Ulm,1970-01-01,\n2,Ulm,1970-01-01,19\n"
    data = trigrad.read(io.StringIO(text))
    assert trigrad.load(saved).predict(data) == pytest.approx(data.y)


def test_a_model_fitted_on_a_data_frame_reads_its_dates_and_booleans_from_a_file():
    frame = pd.DataFrame({"day": pd.to_datetime([0, 1, 5], unit="D"), "on": [True, False, True]})
    frame.to_csv("new.csv", index=False)
    assert trigrad.fit(frame, [3, 1, 8]).predict("new.csv") == pytest.approx([3, 1, 8])


@pytest.mark.parametrize(
    "words",
    [
        "fit train.csv --save train.csv",
        "fit train.csv --save link.csv",
        "fit train.csv --plot ./train.csv",
        "fit t*.csv --save train.csv",
        "predict model.json train.csv --output link.csv",
        "predict model.json train.csv --output model.json",
    ],
)
def test_output_never_overwrites_an_input(run, saved, words):
    os.link("train.csv", "link.csv")
    before = saved.read_bytes()
    result = run(*words.split())
    assert result.exit_code == 2 and "is an input" in result.stderr
    assert (Path("train.csv").read_text(), saved.read_bytes()) == (TRAINING, before)


def test_a_failed_write_leaves_the_old_file_and_nothing_else():
    Path("out").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_output("out") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (os.listdir(), Path("out").read_text()) == (["out"], "old")


def test_a_rewritten_file_keeps_its_permissions_and_links():
    Path("out").touch(0o600)
    os.symlink("out", "link")
    with atomic_output("link") as stream:
        stream.write(b"new")
    assert (Path("out").read_text(), os.stat("out").st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "{}", "not a model file"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer trigrad"),
        (lambda text: text.replace('"squared"', '"cubic"'), "no loss called 'cubic'"),
        (lambda text: text.replace('"coef": [', '"coef": [1, '), "3 features but 4 coefficients"),
        (lambda text: text.replace('"coef": [', '"coef": [NaN, '), "finite"),
        (lambda text: text.replace('"Bonn",', ""), "do not make its features"),
    ],
)
def test_a_damaged_or_newer_model_is_explained(predict, saved, change, message):
    saved.write_text(change(saved.read_text()))
    assert (predict(TRAINING), predict.status) == ([], 2)
    assert message in predict.stderr and "model.json" in predict.stderr


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-(10**400), 10**400) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
) | st.sampled_from(["number", "date", "category", "size", "town", "poisson", "\ud800", 1e308])


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    return [(node, key) for key in keys] + [each for key in keys for each in places(node[key])]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_edit_of_a_model_gives_predictions_or_a_clear_error(run, saved, data):
    content = json.loads(saved.read_text())
    node, key = data.draw(st.sampled_from(places(content)))
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(JSON)
    else:
        del node[key]
    text = json.dumps(content)
    cut = data.draw(st.none() | st.integers(0, len(text)))
    Path("edited.json").write_text(text if cut is None else text[:cut] + text[cut + 1 :])
    result = run("predict", "edited.json", "train.csv")
    if result.exit_code:
        assert result.exit_code == 2 and result.stderr.startswith("error: ")
    else:
        assert len(result.stdout.splitlines()) == 6
