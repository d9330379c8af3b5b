"""Large files and folders of parts give the answer of the same rows in memory."""

import io
import json
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trigrad
from trigrad.cli import main
from trigrad.reading import dataset, delimited, parts, surveys
from trigrad.reading.converting import Tally

pytestmark = pytest.mark.filterwarnings("ignore::trigrad.TrigradWarning")


@pytest.fixture
def streamed(monkeypatch):
    """Treat every table as large, so that small ones take the path of large ones."""
    monkeypatch.setattr(dataset, "SMALL_BYTES", 0)
    monkeypatch.setattr(dataset, "HELD_BYTES", 0)
    monkeypatch.setattr(surveys, "_CELLS_SURVEYED_AT_ONCE", 0)
    monkeypatch.setattr(delimited, "_STRETCH_BYTES", 0)
    monkeypatch.setattr(parts, "_CELLS_PER_CHUNK", 2**8)


@pytest.fixture
def passes(monkeypatch):
    """The labels of the passes made over a source."""
    made, original = [], dataset.Source.map

    def counting(self, work, names, label, *more):
        made.append(label)
        return original(self, work, names, label, *more)

    monkeypatch.setattr(dataset.Source, "map", counting)
    return made


def table(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "kind": rng.choice(["p", "q"], rows)})
    return frame.assign(y=2 * frame.a + (frame.kind == "q") + rng.normal(size=rows))


def solution(frame):
    frame = frame.dropna()
    X = pd.get_dummies(frame[["a", "kind"]], drop_first=True).to_numpy(float)
    return np.linalg.lstsq(np.c_[np.ones(len(X)), X], frame.y.to_numpy(float))[0]


def parameters(source, **options):
    result = trigrad.fit(trigrad.read(source, "y"), **options)
    return [result.intercept, *result.coef]


def write(frames, kind):
    Path("parts").mkdir()
    for number, frame in enumerate(frames):
        getattr(frame, f"to_{kind}")(f"parts/{number}.{kind}", index=False)
    return "parts"


KINDS = pytest.mark.parametrize("kind", ["csv", "parquet"])


@KINDS
def test_squared_loss_takes_one_pass(streamed, passes, kind):
    frame = table()
    assert parameters(write([frame], kind)) == pytest.approx(solution(frame), rel=1e-10)
    assert passes == ["Reading"]


@KINDS
@pytest.mark.parametrize("held", [True, False])
def test_awkward_parts_give_the_answer_of_the_whole(request, kind, held):
    if not held:
        request.getfixturevalue("streamed")
    frames = [
        table(0),
        table(3000, 1),
        table(40, 2)[["y", "kind", "a"]],
        table(30, 3).assign(y=np.nan, kind="only without a target"),
        table(50, 4).assign(kind="first in the alphabet"),
    ]
    folder = write(frames, kind)
    for name in ("_SUCCESS", f"9.{kind}", ".0.crc", "README.txt"):
        Path(folder, name).touch()
    expected = solution(pd.concat(frames[1:]))
    for source in (folder, f"{folder}/*.{kind}", sorted(Path(folder).glob(f"*.{kind}"))):
        assert parameters(source) == pytest.approx(expected, rel=1e-10)


@KINDS
def test_other_losses_stream_and_notices_come_once(streamed, kind):
    frame = table().sort_values("kind")
    frame = frame.assign(y=np.where(frame.y > 0, "yes", "no"), a=frame.a.mask(frame.index < 7))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = parameters(write([frame], kind), loss="logistic")
    frame = frame.dropna()
    held = trigrad.fit(np.c_[frame.a, frame.kind == "q"], frame.y == "yes", loss="logistic")
    assert got == pytest.approx([held.intercept, *held.coef], rel=1e-8)
    assert sum("Dropped 7 of 6,000" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize(
    ("separator", "late", "value"),
    [(",", "2.7", 2.7), (";", "2,7", 2.7), (";", "2.7", 2.7), (",", '"1,234.5"', 1234.5)],
)
def test_a_late_decimal_or_gap_is_neither_rounded_nor_refused(separator, late, value):
    rows = ["x,z,y", *["1,2,3"] * 450_000, "NA,2,3", "@,2,3"]
    Path("late.csv").write_text("\n".join(rows).replace(",", separator).replace("@", late))
    data = trigrad.read("late.csv")
    assert (len(data.y), data.X[-1, 0]) == (450_001, value)


def late_cell(first, last, encoding="utf-8"):
    lines = [f"{first},{n % 7},{n % 3}" for n in range(9000)]
    Path("late.csv").write_text("\n".join(["x,z,y", *lines, f"{last},1,1"]), encoding)
    return trigrad.read("late.csv")


def test_late_cells_settle_what_the_first_left_open(streamed):
    assert late_cell("01/02/1970", "13/02/1970").X[0, 0] == 31
    assert late_cell('"1,234"', '"1,5"').X[0, 0] == 1.234
    assert late_cell("", "5").X.tolist() == [[5, 1]]
    assert late_cell("Bonn", "Düsseldorf", "cp1252").features == ["x=Düsseldorf", "z"]


def test_a_late_stray_word_names_its_row(streamed):
    with pytest.raises(trigrad.InputError, match="row 9002, column 'x': 'oops'"):
        trigrad.fit(late_cell("1.5", "oops"))


def test_line_breaks_in_quotes_may_span_chunks(streamed):
    frame = table().assign(note=[f'line\n"{n}",\n\nmore' for n in range(6000)])
    frame.to_csv("notes.csv", index=False)
    assert parameters("notes.csv") == pytest.approx(solution(frame), rel=1e-10)


def test_parts_cut_by_split_share_the_first_header():
    frame = table(100)
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    Path("xaa").write_text("".join(lines[:50]))
    Path("xab").write_text("".join(lines[50:]))
    assert parameters("xa?") == pytest.approx(solution(frame), rel=1e-10)


def test_the_folders_of_a_partitioned_table_are_a_column():
    frame = table(100)
    frame.to_parquet("table", partition_cols=["kind"])
    intercept, kind, a = parameters("table")
    assert [intercept, a, kind] == pytest.approx(solution(frame), rel=1e-10)


@KINDS
def test_a_part_that_lacks_a_column_is_named(kind):
    folder = write([table(9), table(9).drop(columns="a")], kind)
    with pytest.raises(trigrad.InputError, match=rf"no column 'a' in parts.1\.{kind}"):
        parameters(folder)


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("csv", lambda data: data[: data.rindex(b",")]),
        ("csv", lambda data: bytes(range(1, 256)) * 9),
        ("csv", lambda data: data[:5000] + bytes(4096) + data[9096:]),
        ("parquet", lambda data: data[:-9]),
        ("parquet", lambda data: b"not parquet"),
        ("parquet", lambda data: data[:4] + b"\xff" * 99 + data[103:]),
    ],
)
def test_a_damaged_part_is_named(streamed, run, kind, damage):
    part = Path(write([table(), table(), table()], kind), f"1.{kind}")
    part.write_bytes(damage(part.read_bytes()))
    result = run("fit", "parts")
    assert (result.exit_code, result.stdout) == (2, "")
    assert str(part) in result.stderr


@KINDS
@pytest.mark.parametrize("change", [os.remove, lambda path: os.utime(path, ns=(1, 1))])
def test_a_part_that_changes_between_passes_is_named(streamed, kind, change):
    data = trigrad.read(write([table(), table()], kind))
    trigrad.fit(data)
    change(f"parts/1.{kind}")
    with pytest.raises(trigrad.InputError, match=rf"1\.{kind} changed"):
        trigrad.fit(data)


@KINDS
def test_pieces_travel_and_hold_every_row(streamed, kind):
    frames = [table(), table(50).assign(kind="late"), table(9).assign(a=np.nan)]
    data = trigrad.read(write(frames, kind))
    pieces = [pickle.loads(pickle.dumps(piece)) for piece in data.pieces()]
    y = np.concatenate([block.y for piece in pieces for block in piece()])
    assert y.tolist() == pd.concat(frames[:2]).y.tolist()
    assert data.features == ["a", "kind=p", "kind=q"]
    with pytest.warns(trigrad.TrigradWarning) as caught:
        data.conclude(sum((piece.tally for piece in pieces), Tally()))
    assert "Dropped 9 of 6,059 rows" in str(caught[-1].message)


@KINDS
def test_predict_streams_every_row_in_order(streamed, run, kind):
    frames = [table(), table(0), table(99, 1)[["y", "a", "kind"]]]
    fitted = json.loads(run("fit", write(frames, kind), "--save", "m.json", "--json").stdout)
    run("predict", "m.json", "parts", "--output", "out.csv")
    out, frame = pd.read_csv("out.csv"), pd.concat(frames[::2])
    pd.testing.assert_frame_equal(out.iloc[:, :3], frame.reset_index(drop=True), check_dtype=False)
    expected = np.c_[frame.a, frame.kind == "q"] @ fitted["coef"] + fitted["intercept"]
    np.testing.assert_allclose(out.prediction, expected, atol=1e-13)


def test_predict_goes_on_where_a_late_cell_made_it_look_again(streamed):
    model = trigrad.fit({"x": [0, 1, 2]}, [0, 2, 4])
    Path("late.csv").write_text("x;z\n" + "1;a\n" * 20_000 + "2,5;b\n")
    assert model.predict("late.csv") == pytest.approx([2] * 20_000 + [5])


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_shows_on_a_terminal_only(streamed, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("trigrad.text._SECONDS_BEFORE_BAR", -1)
    monkeypatch.setenv("TERM", "xterm")
    folder = write([table(), table()], "csv")
    main(["fit", folder, "--features", "a"], standalone_mode=False)
    assert ("Reading" in screen.getvalue()) == bool(screen.getvalue()) == terminal
