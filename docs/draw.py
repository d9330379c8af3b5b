"""Redraw docs/pictures by running the tutorial's own code: python docs/draw.py"""

import contextlib
import re
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parent


def main() -> None:
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    with contextlib.chdir(DOCS / "pictures"):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), {})
    for path in (DOCS / "pictures").glob("*.png"):
        # A palette looks the same at a third of the size.
        Image.open(path).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)


if __name__ == "__main__":
    main()
