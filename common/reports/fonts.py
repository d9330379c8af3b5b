"""Finding this machine's fonts for letters that matplotlib's own lack, such as Chinese."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.ft2font import FT2Font

from trigrad.errors import notify

# Looked at first, since they are whole and match the default font's looks.
_PREFERRED = (
    *("Noto Sans CJK SC", "Source Han Sans SC", "Microsoft YaHei", "PingFang SC"),
    *("Hiragino Sans GB", "WenQuanYi Micro Hei", "SimHei"),
)


def families_for(text: str, font: FontProperties) -> list[str]:
    """The font's families, then any others that it takes to write the text."""
    families = list(font.get_family())
    if text.isascii():
        return families
    lacking = set(text) - _letters(fontManager.findfont(font)) - {"\n"}
    for family, path in _installed() if lacking else ():
        if found := lacking & _letters(path):
            families.append(family)
            lacking -= found
        if not lacking:
            break
    if lacking:
        notify(
            "Some letters of the labels are drawn as boxes, since no font on this machine has "
            "them. For Chinese, Japanese or Korean, install Noto Sans CJK."
        )
    return families


def _installed() -> Iterator[tuple[str, str]]:
    """Each upright font's family and file."""
    _learn_of_new_fonts()
    upright = {
        entry.name: entry.fname
        for entry in fontManager.ttflist
        # Last Resort has a box for every letter.
        if entry.style == "normal" and "LastResort" not in entry.name.replace(" ", "")
    }
    for family in sorted(upright, key=lambda name: (name not in _PREFERRED, name)):
        yield family, upright[family]


@cache
def _learn_of_new_fonts() -> None:
    """matplotlib lists the fonts once, on its first run, and misses any installed later."""
    known = {entry.fname for entry in fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - known:
        with suppress(OSError, RuntimeError, ValueError):  # not a font that it can draw
            fontManager.addfont(path)


@cache
def _letters(path: str) -> frozenset[str]:
    try:
        return frozenset(map(chr, FT2Font(path).get_charmap()))
    except (OSError, RuntimeError):  # listed, but since removed
        return frozenset()
