"""Which columns become features, how, and what is said about the rest."""

import io
import warnings

import numpy as np
import pytest

import trigrad


def read(columns, *args, **options):
    """The dataset of a CSV with these columns, and its notices."""
    rows = [columns, *zip(*columns.values(), strict=True)]
    text = "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = trigrad.read(io.StringIO(text), *args, **options)
        data.rows()
        data.rows()
    return data, [str(each.message) for each in caught]


def with_numbers(**columns):
    count = len(next(iter(columns.values())))
    return columns | {"x": [n * n % 7 + 0.5 for n in range(count)], "y": range(count)}


def test_a_clean_file_gives_no_notice():
    assert read({"x": [1, 2], "y": [3, 5]})[1] == []


def test_dropped_rows_are_counted_once_by_column():
    data, notices = read(
        {"a": [1, "", "?", 4, ""], "b": [1, 2, "NA", 4, ""], "y": [1, 2, 3, 4, ""]}
    )
    assert data.y.tolist() == [1, 4]
    assert notices == ["Dropped 2 of 4 rows for lack of a value in a (2) and b (1)."]


def test_gaps_in_unused_columns_drop_nothing():
    data, notices = read({"a": [1, "", "oops"], "b": [1, 2, 3], "y": [1, 2, 3]}, "y", "b")
    assert (len(data.y), notices) == (3, [])


def test_no_usable_row_is_an_error_naming_the_columns():
    with pytest.raises(trigrad.InputError, match=r"a \(1\) and b \(1\)"):
        read({"a": [1, ""], "b": ["", 2], "y": [1, 2]})


def test_categories_become_indicators_against_the_first():
    data, notices = read(with_numbers(colour=["red", "blue", "green", "red", "blue"]))
    assert data.features == ["colour=green", "colour=red", "x"]
    assert data.X[:, :2].tolist() == [[0, 1], [0, 0], [1, 0], [0, 1], [0, 0]]
    assert "colour=blue" in notices[0]


def test_spellings_of_one_category_are_merged_but_short_codes_keep_their_case():
    data, notices = read(
        with_numbers(
            sex=["male", "Male", " male ", "male.", "ｍａｌｅ", "female"],
            gene=["AA", "Aa", "aa", "AA", "Aa", "aa"],
            town=["Köln", "Ko\u0308ln", "Bonn", "Bonn", "Köln", "Köln"],
        )
    )
    assert data.features == ["sex=male", "gene=Aa", "gene=aa", "town=Köln", "x"]
    assert any("'male' = 'Male'" in notice for notice in notices)


def test_a_category_found_only_in_dropped_rows_has_no_indicator():
    data, _ = read({"kind": ["a", "b", "c", "b", "c", "c"], "y": ["", 1, 2, 3, 4, 5]})
    assert data.features == ["kind=c"]


def test_categorical_reads_numbers_and_na_as_categories():
    columns = with_numbers(code=[10, 2, "2.0", 1], region=["NA", "EU", "NA", "EU"])
    data, _ = read(columns, categorical="code,region")
    assert data.features == ["code=2", "code=10", "region=NA", "x"]


def test_none_is_a_category_among_words():
    assert read(with_numbers(pool=["None", "Big", "None"]))[0].features == ["pool=None", "x"]


def test_a_target_with_two_values_becomes_0_and_1():
    data, notices = read({"x": [1, 2, 3], "bought": ["Yes", "no", "yes"]})
    assert data.y.tolist() == [1, 0, 1]
    assert "In bought, 'Yes' is 1 and 'no' is 0." in notices


def test_a_target_with_more_words_is_refused():
    with pytest.raises(trigrad.InputError, match=r"target, 'kind', holds text.*--target"):
        read({"x": [1, 2, 3], "kind": ["a", "b", "c"]})


def test_the_unit_of_dates_is_stated():
    _, notices = read(with_numbers(day=["2024-01-01", "2024-01-02"]))
    assert notices == ["Dates are counted in days since 1970-01-01: day."]


SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *[(name, range(40)) for name in ("", "Unnamed: 0", "index", "ID", "No.", "row number")],
        ("", SHUFFLED),
        ("CustomerID", SHUFFLED + 5000),
        ("order_id", SHUFFLED * 977),
        ("key", [f"K{n}" for n in range(40)]),
        ("review", [f"It was number {n}, and fine" for n in range(40)]),
        ("ticket", [n if n % 4 else f"PC {n}" for n in range(40)]),
        ("country", ["France"] * 40),
        ("later", [""] * 40),
    ],
)
def test_what_tells_nothing_is_left_out_with_a_notice(name, cells):
    data, (notice,) = read(with_numbers(**{name: cells}))
    assert data.features == ["x"]
    assert notice.startswith(f"Left out {name or 'the unnamed column 1'} (")


@pytest.mark.parametrize("name", ["year", "t", "day", "n", "paid", "acid"])
def test_a_column_that_merely_counts_up_is_kept(name):
    assert read(with_numbers(**{name: range(40)}))[0].features == [name, "x"]


@pytest.mark.parametrize("name", ["", "index", "id"])
def test_the_only_feature_is_never_left_out(name):
    data, _ = read({name: range(5), "note": list("abcde"), "y": [1, 3, 2, 5, 4]})
    assert data.X[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_a_named_feature_is_never_left_out():
    data, _ = read(with_numbers(id=range(3), key=["a", "b", "c"]), features=["id", "key"])
    assert data.features == ["id", "key=b", "key=c"]


TABLE = {"Area (m2)": [1, 2], "a, b": [3, 4], "1": [5, 6], "price": [7, 9]}


@pytest.mark.parametrize(
    ("asked", "features"),
    [
        ("area (M2)", ["Area (m2)"]),
        ("a, b", ["a, b"]),
        ('"a, b", Area (m2)', ["a, b", "Area (m2)"]),
        ("1,2", ["1", "a, b"]),
        ([3, 2], ["1", "a, b"]),
    ],
)
def test_a_column_is_a_name_or_else_a_number(asked, features):
    assert read(TABLE, features=asked)[0].features == features


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "prise"}, "no column 'prise'.*Did you mean 'price'"),
        ({"target": 5}, "no column '5'"),
        ({"features": "2,price"}, "both the target and a feature"),
        ({"features": [2, "a, b"]}, "more than once"),
        ({"features": []}, "empty"),
        ({"decimal": ";"}, "decimal mark"),
        ({"separator": "ab"}, "one sign"),
        ({"encoding": "klingon"}, "no text encoding"),
        ({"header_row": 9}, "row 9 is empty"),
    ],
)
def test_a_wish_that_cannot_be_met_is_explained(options, message):
    with pytest.raises(trigrad.InputError, match=message):
        read(TABLE, **options)


def test_repeated_names_are_told_apart():
    with pytest.warns(trigrad.TrigradWarning, match="Several columns are named 'x'"):
        data = trigrad.read(io.StringIO("x,x,y\n1,2,3\n4,5,7\n"))
    assert (data.features, data.X.tolist()) == (["x", "x (column 2)"], [[1, 2], [4, 5]])


def test_the_limits_on_categories():
    keys = [f"k{n}" for n in range(1001)]
    assert len(read(with_numbers(key=keys[:1000]), features="key")[0].features) == 999
    with pytest.raises(trigrad.InputError, match="more than 1,000 different values"):
        read(with_numbers(key=keys), features="key")
    columns = {f"c{n}": keys[:1000] for n in range(21)}
    with pytest.raises(trigrad.InputError, match="the limit is 20,000"):
        read(with_numbers(**columns), features=list(columns))
