"""Which backend a fit runs on."""

from __future__ import annotations

from trigrad.backends import load_backend
from trigrad.interface import Backend, device_of
from trigrad.options import Options
from trigrad.reading.rows import Rows


def pick_backend(options: Options, rows: Rows) -> Backend:
    device = options.device or (rows.whole and device_of(rows.whole.X)) or "cpu"
    name = "numpy" if options.backend == "auto" else options.backend
    return load_backend(name, device, options.dtype)
