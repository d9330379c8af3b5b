"""Imports point one way, and the built wheel works away from the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import trigrad

ROOT = Path(__file__).resolve().parents[1]
SOURCES = sorted([*ROOT.glob("common/**/*.py"), *ROOT.glob("backends/*.py")])
# Whatever is not named here is the base, which anything may import.
LEVELS = {"backends": 0, "reading": 1, "fitting": 2, "checking": 2, "timing": 3, "comparing": 4}
LEVELS |= {"reports": 5, "plot": 6, "sklearn": 6, "cli": 7, "__main__": 8, "__init__": 8}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def home(path):
    top, inner, *_ = path.relative_to(ROOT).with_suffix("").parts
    return top if top == "backends" else inner


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_imports_point_one_way(path):
    own = home(path)
    for library, *inner in imports(path):
        assert own == "backends" or library not in ("jax", "torch")
        if library == "trigrad" and inner and inner[0] != own:
            level = LEVELS.get(inner[0], 0)
            assert level == 0 or level < LEVELS.get(own, 0), f"{own} imports {inner[0]}"
            assert not (inner[0] == "backends" and inner[-2:][0].endswith("_backend"))


def test_no_module_has_the_name_of_a_public_function():
    functions = {name for name in trigrad.__all__ if callable(getattr(trigrad, name))}
    assert len(functions) > 8 and not functions & {path.stem for path in SOURCES}


def test_the_wheel_is_whole_and_runs(tmp_path, all_backends):
    for name in ("common", "backends"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path / "source")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        modules = [name for name in wheel.namelist() if name.endswith(".py")]
        wheel.extractall("site")
    assert len(modules) == len(SOURCES) and all(name.startswith("trigrad/") for name in modules)

    command = [sys.executable, "-m", "trigrad", "compare", "--json"]
    output = subprocess.check_output(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    )
    assert json.loads(output)["agree"] is True
