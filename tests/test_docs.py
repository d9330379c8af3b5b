"""Every example in the README and the docs runs, in order, in an empty folder.

A fence with a title is a file for later examples. Of shell blocks, the `trigrad` lines run; one
that ends in `# exits N` is expected to.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def page_as_program(text):
    """One program for the page, so that its examples share a namespace and a folder."""
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for language, title, body in FENCE.findall(text):
        if title:
            lines.append(f"_pathlib.Path({title!r}).parent.mkdir(exist_ok=True)")
            lines.append(f"_pathlib.Path({title!r}).write_text({body!r}, encoding='utf-8')")
        elif language == "python":
            lines.append(body)
        elif language == "sh":
            for command in re.findall(r"^trigrad (.*)$", body.replace("\\\n", " "), re.MULTILINE):
                status = int(found[1]) if (found := re.search(r"# exits (\d)", command)) else 0
                shell = f"{shlex.quote(sys.executable)} -m trigrad {command}"
                lines.append(
                    f"assert _subprocess.call({shell!r}, shell=True) == {status}, {command!r}"
                )
    return "\n".join(lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, all_backends):
    Path("page.py").write_text(page_as_program(page.read_text(encoding="utf-8")), encoding="utf-8")
    outcome = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]
