import json
from pathlib import Path

import matplotlib as mpl
import pytest
from PIL import Image
from sklearn.datasets import load_diabetes

from trigrad.backends import installed_backends
from trigrad.cli.plot_command import KINDS


@pytest.fixture
def table():
    load_diabetes(as_frame=True, scaled=False).frame.to_csv("diabetes.csv", index=False)
    return "diabetes.csv"


@pytest.fixture
def words_in(run, table):
    def draw(kind, *flags):
        with mpl.rc_context({"svg.fonttype": "none"}):
            assert run("plot", kind, table, "-o", "out.svg", *flags).exit_code == 0
        return Path("out.svg").read_text(encoding="utf-8")

    return draw


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_written(run, table, kind):
    name = "out.gif" if kind == "animation" else "out.png"
    outcome = run("plot", kind, table, "--features", "bmi", "--output", name)
    assert (outcome.exit_code, outcome.output) == (0, "")
    with Image.open(name) as image:
        assert image.format == name[-3:].upper() and len(image.convert("L").getcolors()) > 20


def test_flags_reach_the_picture(words_in):
    assert "step 7: loss" in words_in("steps", "--at", "0,7")
    assert "diverging: rate 9" in words_in("rates", "--rates", "0.1, 9")
    contours = words_in("contours", "--parameters", "age,bp", "--no-scale")
    assert "slope of bp" in contours and "Scaled" not in contours
    assert "log(target)" in words_in("fit", "--features", "bmi", "--loss", "poisson")


def test_losses_run_on_every_backend_unless_one_is_named(words_in):
    every = words_in("losses")
    assert all(f">{name}<" in every for name in installed_backends())
    assert "Difference" not in words_in("losses", "--backend", "numpy")


def test_steps_into_a_gif_are_the_animation(run, table):
    run("plot", "steps", "-", "--at", "0,1,2", "-o", "out.gif", stdin=Path(table).read_text())
    with Image.open("out.gif") as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fit", "-o", "out.txt"], "format"),
        (["fit", "-o", "absent/out.png"], "no folder"),
        (["fit", "-o", "out.png", "--at", "1"], "--at belongs to steps and animation"),
        (["steps", "-o", "out.png", "--at", "1,b"], "not a valid integer"),
        (["animation", "-o", "out.png"], ".gif"),
        (["pie", "-o", "out.png"], "contours"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, table, words, message):
    outcome = run("plot", words[0], table, *words[1:])
    assert outcome.exit_code == 2 and message in outcome.stderr
    assert not list(Path().glob("out.*"))


def test_the_picture_never_replaces_its_input(run):
    Path("table.svg").write_text(text := "x,y\n1,2\n2,5\n3,7\n")
    outcome = run("plot", "fit", "table.svg", "-o", "./table.svg")
    assert outcome.exit_code == 2 and "is an input" in outcome.stderr
    assert Path("table.svg").read_text() == text


@pytest.mark.filterwarnings("default")
def test_every_real_file_is_drawn(run, shared_data):
    for name, case in json.loads((shared_data / "real/expected.json").read_bytes()).items():
        flags = ["--target", case["target"], "--features", ",".join(map(str, case["features"]))]
        outcome = run("plot", "contours", shared_data / "real" / name, *flags, "-o", f"{name}.png")
        assert outcome.exit_code == 0 and Path(f"{name}.png").exists(), outcome.stderr
