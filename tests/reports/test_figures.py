"""What every picture shares: saving, lettering, and leaving the caller's matplotlib alone."""

import os
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

import trigrad
from trigrad import plot
from trigrad.reports import figures, fonts

x = np.linspace(0, 3, 30)
y = x + np.sin(9 * x)


def named(feature, target="y", picture=None):
    X, Y = pd.DataFrame({feature: x}), pd.Series(y, name=target)
    return picture(X, Y) if picture else plot.fit(trigrad.fit(X, Y), X, Y)


@pytest.fixture
def only_bundled_fonts(monkeypatch):
    manager = font_manager.fontManager
    bundled = [font for font in manager.ttflist if font.fname.startswith(mpl.get_data_path())]
    monkeypatch.setattr(manager, "ttflist", bundled)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    fonts._learn_of_new_fonts.cache_clear()
    yield
    fonts._learn_of_new_fonts.cache_clear()


def font_of_black_squares(letters, path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    glyphs = {".notdef": TTGlyphPen(None).glyph(), "square": pen.glyph()}
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap(dict.fromkeys(map(ord, letters), "square"))
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("picture", [None, plot.contours, plot.bowl, plot.steps])
def test_chinese_uses_a_font_installed_after_matplotlib_listed_them(
    picture, only_bundled_fonts, monkeypatch, tmp_path_factory
):
    path = font_of_black_squares("面积价格", tmp_path_factory.getbasetemp() / "squares.ttf")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    named("面积", "价格", picture).savefig("chinese.svg")  # warns of any letter that it lacks
    assert "Squares-" in Path("chinese.svg").read_text(encoding="utf-8")


def test_without_a_font_there_is_one_kind_of_notice_and_still_a_picture(only_bundled_fonts):
    with pytest.warns(UserWarning) as notices:
        plot.save(named("面积"), "boxes.png")
    (message,) = {str(notice.message) for notice in notices}
    assert "no font on this machine" in message and Path("boxes.png").exists()


@pytest.mark.parametrize("picture", [None, plot.contours, plot.bowl, plot.steps])
def test_names_stay_text(picture):
    with mpl.rc_context({"svg.fonttype": "none"}):
        plot.save(named("$\\bad{ <b>\x1b $", "$_$", picture), "names.svg")
    assert "$\\bad{ &lt;b&gt;\\x1b $" in Path("names.svg").read_text(encoding="utf-8")


def test_a_long_name_is_cut_in_the_middle():
    name = named("start" + "-" * 5000 + "end").axes[0].get_xlabel()
    assert len(name) < 40 and name.startswith("start") and name.endswith("end")


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_the_extension_picks_the_format(name, start):
    plot.save(named("x"), name)
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv", "Known are .png"),
        ("a", "format"),
        ("no/a.png", "no folder"),
        ("a.gif", "only the"),
    ],
)
def test_a_name_that_cannot_be_written_is_refused(name, message):
    with pytest.raises(trigrad.InputError, match=message):
        plot.save(figures.panels(None)[0], name)
    assert not os.listdir()


def test_a_failed_drawing_leaves_the_old_file():
    Path("old.png").write_text("old")
    figure = named("x")
    figure.text(0, 0, r"$\bad$")
    with pytest.raises(ValueError, match="bad"):
        plot.save(figure, "old.png")
    assert os.listdir() == ["old.png"] and Path("old.png").read_text() == "old"


def test_a_notebook_can_show_it():
    assert named("x")._repr_png_().startswith(b"\x89PNG")


def test_no_display_no_pyplot_and_no_change_to_the_settings():
    script = """
import sys, matplotlib
before = dict(dict.items(matplotlib.rcParams))
from trigrad import plot
data = [1, 2, 3], [2, 4, 7]
plot.save(plot.bowl(*data), "bowl.png")
plot.animation(*data, path="line.gif", at=[0, 1])
assert dict(dict.items(matplotlib.rcParams)) == before
assert not {"matplotlib.pyplot", "tkinter", "jax", "torch"} & sys.modules.keys()
"""
    headless = os.environ | {"MPLBACKEND": "TkAgg", "DISPLAY": ""}
    subprocess.run([sys.executable, "-c", script], env=headless, check=True)
    assert sorted(os.listdir()) == ["bowl.png", "line.gif"]
