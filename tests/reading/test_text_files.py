"""Text files as people save them give the numbers that were put in."""

import bz2
import csv
import gzip
import io
from datetime import date, datetime, timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trigrad

pytestmark = pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")

HEADER = "area,rooms,price\n"
BODY = "50.5,2,1200\n61,3,1450.25\n-7.125,1,900\n80,4,2100\n"
X, Y = [[50.5, 2], [61, 3], [-7.125, 1], [80, 4]], [1200, 1450.25, 900, 2100]
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(content, *args, **options):
    data = content.encode() if isinstance(content, str) else content
    return trigrad.read(io.BytesIO(data), *args, **options)


def column(*cells, separator=";", **options):
    """The values of one column with these cells."""
    lines = [f"{cell}{separator}{number}" for number, cell in enumerate(cells)]
    return read("\n".join([f"x{separator}y", *lines]), features="x", **options).X[:, 0].tolist()


SAME = {
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "decimal commas in quotes": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "  " + CLEAN.replace(",", " \t  ").replace("\n", " \r\n  "),
    "doubled tabs": CLEAN.replace(",", "\t").replace("61\t", "61\t\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around commas": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",2,", ', "2", ').replace(",rooms", ', "rooms"'),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "closing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "closing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "empty first column": "," + CLEAN.replace("\n", "\n,")[:-1],
    "empty lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "rows of separators": CLEAN.replace("900\n", "900\n,,\n   \n") + ",,\n" * 500,
    "title": "Flats in town\n" + CLEAN,
    "title with commas": "Flats, by size, in town\n\n" + CLEAN,
    "padded title": "Flats,,\n,,\n" + CLEAN,
    "export details": "Source,Town hall,\nRows,4,\nYear,2024,\n,,\n" + CLEAN,
    "comments": "# made by hand\n# a, b, c\n" + CLEAN.replace("900\n", "900\n# checked\n"),
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "excel's hint": "sep=;\n" + GERMAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "groups above the names": "size,,money\n" + CLEAN,
    "units": HEADER + "m2,-,EUR\n" + BODY,
    "units in brackets": HEADER + "[m²],,(€)\n" + BODY,
    "units in words": HEADER + "square metres,how many,euros\n" + BODY,
    "total and average": CLEAN + "\nSum,10,5650.25\nAverage,2.5,1412\n",
    "total": CLEAN + "Total,10,5650.25\n",
    "notes": CLEAN + "\nSource: the town hall\nRevised\n",
    "index of pandas": ",area,rooms,price\n"
    + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
    "row names of R": '"area" "rooms" "price"\n'
    + "".join(f'"{n}" {row}\n' for n, row in enumerate(BODY.split(), 1)).replace(",", " "),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_same_table(name):
    data = read(SAME[name])
    assert (data.features, data.target) == (["area", "rooms"], "price")
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    "above", ["", "Flats for sale in town\n", "Flats,,\n,,\n", "# Date: 2024-01-01\n"]
)
@pytest.mark.parametrize("separator", [",", " ", "\t", ";"])
def test_a_file_without_a_header_keeps_its_first_row(above, separator):
    data = read((above + BODY).replace(",", separator))
    assert (data.features, data.target, data.X.tolist()) == (["1", "2"], "3", X)


@pytest.mark.parametrize(
    ("text", "features", "rows"),
    [
        ("x,y\n1,5\n2,6\n3,9\n", ["x"], 3),
        ("1,5\n2,6\n3,9\n", ["1"], 3),
        ("1,5;2,5\n2,5;6,1\n", ["1"], 2),
        ("x y\n1 234\n2 345\n", ["x"], 2),
        ("x,y\n1,2\n", ["x"], 1),
        ("red,1.5,2\nblue,2.5,3\nred,1,1\n", ["1=red", "2"], 3),
        ("?,1,2\n4,5,6\n7,8,8\n", ["1", "2"], 2),
        (",1,2\n4,5,6\n7,8,8\n", ["1", "2"], 2),
        ("kind,2019,2020\na,1.5,2\nb,2,3\na,4,4\n", ["kind=b", "2019"], 3),
        ("0,1,2\n0.5,1.5,2.0\n0.1,0.2,0.7\n", ["0", "1"], 2),
        (",0,1\n0,5,7\n1,3,2\n2,9,9\n", ["0"], 3),
        ("0,1,target\n5,7,1\n3,2,0\n", ["0", "1"], 2),
        ("0,1,2\n5,7,1\n3,2,0\n", ["1", "2"], 3),
        ("1st,2nd,3rd\n5,7,1\n3,2,0\n", ["1st", "2nd"], 2),
        ("2019,2020,sales 2021\n5,7,1\n3,2,0\n", ["2019", "2020"], 2),
        ("fat,850,852,854,856\n1.5,.1,.2,.3,.4\n2,.3,.2,.1,.1\n", ["fat", "850", "852", "854"], 2),
        ("x,k,y\n,p,yes\n,p,no\n1,q,no\n2,p,yes\n3,q,no\n", ["x", "k=q"], 3),
        (",k,y\n0,p,yes\n1,p,no\n2,q,no\n3,q,yes\n", ["k=q"], 4),
        ("order,x,y\n#1,5,2\n#2,3,5\n#3,1,1\n", ["x"], 3),
        ("grade,y\ngood,5\ngood,3\naverage,1\n", ["grade=good"], 3),
        ("m,kg\n1,2\n3,5\n", ["m"], 2),
        ("#,x,y\n1,5,2\n2,3,5\n3,1,1\n", ["x"], 3),
        ("a;b,c;y\n1;2,5;3\n2;3;4\n", ["a", "b,c"], 2),
        ("x,tags,y\n1,a|b,2\n2,a|b,3\n4,b|c,1\n", ["x", "tags=b|c"], 3),
        ("x,z,y\n1,2,3\n4,5\n6,7,8\n9,1\n2,2,2\n", ["x", "z"], 3),
    ],
)
def test_small_files_that_could_be_taken_for_others(text, features, rows):
    data = read(text)
    assert (data.features, len(data.y)) == (features, rows)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Größe", "Länge", "Preis (€)"]),
        ("cp1252", ["température °C", "durée", "coût"]),
        ("cp1252", ["año", "tamaño", "precio"]),
        ("cp1252", ["area m²", "rooms", "price £"]),
        ("cp1252", ["Temp (°C)", "Speed", "µg"]),
        ("gbk", ["身高", "age", "weight"]),
        ("cp1252", ["Fläche", "Zimmer", "Preis"]),
        ("cp1252", ["preço", "população", "área"]),
        ("cp1250", ["powierzchnia działki", "piętro", "wartość"]),
        ("cp1251", ["площадь", "комнаты", "цена"]),
        ("gbk", ["面积（平米）", "房间", "价格（万元）"]),
        ("gbk", ["面积", "房间", "价格"]),
        ("cp950", ["面積", "房間數", "價格"]),
        ("cp932", ["面積", "部屋の数", "価格"]),
        ("cp949", ["면적", "방 개수", "가격"]),
        ("utf-8", ["µm ℃", "👩‍💻", "№"]),
    ],
)
def test_encodings_are_recognised(encoding, names):
    content = (",".join(names) + "\n" + BODY).encode(encoding)
    data = read(content, names[2], names[:2])
    assert [*data.features, data.target] == names


def test_an_encoding_can_be_named():
    assert read(("ąę,b,c\n" + BODY).encode("iso8859_4"), encoding="iso8859_4").features[0] == "ąę"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "12", "1.000"], [1234.5, 12, 1000]),
        (["1 234,5", "1\xa0000", "2\u202f000"], [1234.5, 1000, 2000]),
        (["1'234.5", "1’000"], [1234.5, 1000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["$1,200.50", "-$3", "$-4", "($5)", "6"], [1200.5, -3, -4, -5, 6]),
        (["12,5 €", "3 €"], [12.5, 3]),
        (["12%", "0.7 %", "-1.1%"], [0.12, 0.007, -0.011]),
        (["12 kg", "3.5kg"], [12, 3.5]),
        (["−1.5", "(2)", "3-", "+4", "１２．５"], [-1.5, -2, -3, 4, 12.5]),
        (["1E3", "1.5D+02", ".5", "5."], [1000, 150, 0.5, 5]),
        (["1,5E-03", "2"], [0.0015, 2]),
        (["1.5", "NA", "n/a", "?", "", " ", "-", "NULL", "#DIV/0!", "nan", "2"], [1.5, 2]),
    ],
)
def test_spellings_of_numbers(cells, values):
    assert column(*cells) == values


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2), st.booleans())
def test_numbers_are_read_to_the_nearest_double(numbers, comma):
    texts = [f"{number:.25e}" for number in numbers] + ["9007199254740993", "0.30000000000000004"]
    cells = [text.replace(".", ",") if comma else text for text in texts]
    assert column(*cells) == [float(Fraction(text)) for text in texts]


@pytest.mark.parametrize("text", ['x,y\n"1,234",1\n567,2\n', "x;y\n1,234;1\n567;2\n"])
def test_an_ambiguous_number_names_the_flag_that_settles_it(text):
    with pytest.raises(trigrad.InputError, match=r"row 2, column 'x': '1,234' is amb.*--decimal"):
        read(text)
    assert read(text, decimal=".").X[0, 0] == 1234
    assert read(text, decimal=",").X[0, 0] == 1.234


def test_other_columns_settle_the_decimal_mark():
    assert read("x;z;y\n1.234;0,5;1\n567;2;2\n", "y", "x").X[0, 0] == 1234
    assert read("x;z;y\n1.234;0.5;1\n567;2;2\n", "y", "x").X[0, 0] == 1.234
    assert read("x,y\n1.234,1\n567,2\n").X[0, 0] == 1.234


@pytest.mark.parametrize(
    "stray", ["abc", "12x", "1.2.3", "1,5", "10²", "5%", "0x10", "inf", "1e999"]
)
@pytest.mark.parametrize("row", [2, 4])
def test_a_stray_cell_is_an_error_naming_row_and_column(stray, row):
    cells = ["1.5", "2.5", "3.5"]
    cells.insert(row - 2, stray)
    with pytest.raises(trigrad.InputError, match=f"row {row}, column 'x': '"):
        column(*cells)


@pytest.mark.parametrize("first", ["abc,3,399900", "about 2104,3,399900", "1.5,x,2"])
def test_a_slip_in_the_first_row_does_not_make_it_a_header(first):
    with pytest.raises(trigrad.InputError, match=r"row 1, column .*--header-row 1"):
        read(f"{first}\n{BODY}")


def test_mixed_currencies_are_refused():
    with pytest.raises(trigrad.InputError, match="row 4, column 'x'"):
        column("$1", "$2", "€3")


def test_rows_are_numbered_as_an_editor_shows_them():
    text = 'Title\n\nnote,x,y\n"two\nlines",1,2\n\nb,3,4\nc,oops,5\n'
    with pytest.raises(trigrad.InputError, match="row 8, column 'x': 'oops'"):
        read(text, "y", "x")


def test_more_marks_for_no_value_can_be_named():
    assert column("1", "-999", "-999.0", "Unknown", "2", missing=["unknown", -999]) == [1, 2]


DAYS = [date(2023, 1, 31), date(2024, 2, 29), date(1999, 12, 5)]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日", "%d%b%Y"),
    ],
)
def test_dates_are_days_since_1970(form):
    expected = [(day - date(1970, 1, 1)).days for day in DAYS]
    assert column(*(day.strftime(form) for day in DAYS)) == expected


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31 18:00", "2024-01-31T18:00:00Z", "2024-01-31T23:30:00+05:30"),
        *("1/31/2024 6:00 PM", "31.01.2024 18:00:00.000", "2024-01-31 13:00:00 -0500"),
    ],
)
def test_times_are_fractions_of_a_day(cell):
    expected = (datetime(2024, 1, 31, 18) - datetime(1970, 1, 1)) / timedelta(days=1)
    assert column(cell, "", cell) == column(cell, "NA", cell) == [expected] * 2


def test_ambiguous_dates_name_the_flag_that_settles_them():
    with pytest.raises(trigrad.InputError, match=r"'01/02/1970' is ambiguous.*--dates dmy"):
        column("01/02/1970", "01/03/1970")
    assert column("01/02/1970", "01/03/1970", dates="dmy") == [31, 59]
    assert column("01/02/1970", "01/03/1970", dates="mdy") == [1, 2]


@pytest.mark.parametrize("wrong", ["2024-02-30", "soon", "01/31/2024"])
def test_a_cell_that_is_no_date_is_an_error(wrong):
    with pytest.raises(trigrad.InputError, match=r"row 4, column 'x'.* is not a date"):
        column("31/01/2024", "30/01/2024", wrong)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "nothing in"),
        ("\n \n", "nothing in"),
        (HEADER, "no rows of data"),
        ("x\n1\n2\n", "no feature"),
        (CLEAN + "1,2,3,4\n5,6,7\n", "row 6: 4 cells where the table has 3 columns"),
        (CLEAN + "1,2", "row 6: 2 cells"),
        ('x,y,note\n1,2,"open\n3,4,b\n5,6,c\n', "row 2: a quote is not closed"),
        ("x,y\n1,5,3\n2,5,4\n3,1,9\n", "header has 2 names but the rows have 3 cells"),
        ('[{"x": 1, "y": 2}]', "JSON"),
        (bytes(range(256)) * 20, "not text"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged"),
        (b"PK\x03\x04 and no more", "no workbook"),
        ("x," * 30_000 + "y\n" + "1," * 30_000 + "1\n", "limit is 20,000"),
        ("0,1\n" + "0.5,1.5\n" * 12, "--header-row 0"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, message):
    with pytest.raises(trigrad.InputError, match=message):
        read(content)


def test_the_header_row_and_separator_can_be_named():
    assert read("a:b\n1:2\n3:4\n5:7\n", header_row=2, separator=":").X.tolist() == [[3], [5]]
    assert read("0,1,2\n0.5,1.5,2.5\n", header_row=0).y.tolist() == [2, 2.5]


NOTES = st.text(st.sampled_from('ab ,;"\n\t|#é'), max_size=12)


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), NOTES, st.integers(-99, 99)), min_size=1, max_size=30),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, quoting):
    page = io.StringIO()
    csv.writer(page, delimiter=separator, quoting=quoting).writerows([("x", "note", "y"), *rows])
    data = read(page.getvalue(), "y", "x", decimal=".")
    assert np.column_stack([data.X, data.y]).tolist() == [[x, y] for x, _, y in rows]


@given(st.text(st.sampled_from('0123456789,,,;.."\n\n\n\t -ex#%/'), max_size=60) | st.binary())
def test_any_content_gives_a_table_or_a_clear_error(content):
    try:
        data = read(content)
    except trigrad.InputError as error:
        assert str(error)
    else:
        assert np.isfinite(data.X).all() and data.X.shape == (len(data.y), len(data.features))


@pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")
@pytest.mark.parametrize("spelling", ["%y-%m-%d", "%y/%m/%d", "%d-%m-%y", "%m/%d/%y"])
def test_two_digit_years_in_either_place(spelling):
    days = [date(2024, 1, 1) + timedelta(3 * step) for step in range(60)]
    Path("days.csv").write_text("\n".join(["day,y", *(f"{d:{spelling}},{d.day}" for d in days)]))
    assert trigrad.read("days.csv").X[:, 0].tolist() == [(d - date(1970, 1, 1)).days for d in days]
