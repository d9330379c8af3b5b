"""The hardware and the versions that a timing depends on."""

from __future__ import annotations

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from trigrad.backends import BACKENDS


def version(package: str) -> str | None:
    """Without importing it."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def describe() -> dict[str, Any]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = {name: version(name) for name in ("trigrad", *BACKENDS)}
    return {
        "hardware": {"processor": _processor(), "cores": cores, "system": platform.system()},
        "versions": {"python": platform.python_version(), **versions},
    }


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
