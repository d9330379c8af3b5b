"""`trigrad.compare`."""

from __future__ import annotations

from typing import Any

from trigrad.backends import is_installed
from trigrad.comparing.fits import compare_fits
from trigrad.errors import InputError
from trigrad.interface import device_of
from trigrad.options import resolve
from trigrad.reading.inputs import as_rows
from trigrad.reading.rows import ColumnsChanged
from trigrad.timing.entry import on_each_backend


def compare(*inputs: Any, **options: Any) -> Any:
    """Solve one problem with every installed backend, and see whether they agree.

    `compare(X, y, **options)` takes `fit`'s data and options, with gradient descent on the rows
    as the default. `compare(loss, grad, at, args=())` minimises your own function from `at`, with
    your gradient and with each backend's.

    The result's `agree` is True, False, or None where there is nothing to compare with.
    """
    if options.get("backend") is not None:
        raise InputError("compare runs every installed backend, so it takes no backend option.")
    if inputs and callable(inputs[0]) and (len(inputs) > 1 or "at" in options):
        from trigrad.comparing.functions import compare_minima

        return compare_minima(*inputs, **options)
    return _compare_data(*inputs, **options)


def _compare_data(X: Any, y: Any = None, **given: Any) -> Any:
    options = resolve(given, default_solver="gd")
    if given.get("compress") is None:
        options.compress = False
    while True:
        rows = as_rows(X, y, options)
        options.device = options.device or (device_of(rows.whole.X) if rows.whole else None)
        contestants = on_each_backend(options)
        try:
            return compare_fits(
                rows, options, {n: c for n, c in contestants.items() if is_installed(n)}
            )
        except ColumnsChanged:
            continue
