"""What is installed, which backend is chosen, and why."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from trigrad import config, machine
from trigrad.backends import BACKENDS, backend_class, is_installed, load_backend
from trigrad.errors import BackendError
from trigrad.fitting import remembered
from trigrad.fitting.choice import Task, cheapest, default_backend, forecasts
from trigrad.options import resolve
from trigrad.text import Printable, duration, plain, table


@dataclass(repr=False)
class Overview(Printable):
    backends: dict[str, dict[str, Any]]
    settings: dict[str, dict[str, Any]]
    chosen: str
    picks: list[dict[str, Any]]  # what `auto` would choose for each remembered shape

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [
            [name, facts["version"] or "-", ", ".join(facts["devices"]) or facts["problem"]]
            for name, facts in self.backends.items()
        ]
        settings = [[name, *choice.values()] for name, choice in self.settings.items()]
        parts = [
            table(["backend", "version", "devices"], rows, left=3),
            table(["setting", "value", "set by"], settings, left=3),
        ]
        return "\n\n".join([*parts, self._explanation()])

    def _explanation(self) -> str:
        if self.settings["backend"]["value"] != "auto":
            return f"Fits run on {self.chosen}."
        if not self.picks:
            return (
                f"auto picks {self.chosen}: no timings are remembered for this device and dtype. "
                "`trigrad bench --remember` takes them."
            )
        rows = [
            [
                f"{pick['work']}, {pick['loss']}",
                f"{pick['rows']:,} x {pick['columns']:,}",
                *(
                    duration(pick["warm"][name]) if name in pick["warm"] else "-"
                    for name in BACKENDS
                ),
                pick["cold_pick"],
                pick["warm_pick"],
            ]
            for pick in self.picks
        ]
        return (
            f"auto picks by problem size, from the timings in {plain(remembered.path())}.\n"
            "A cold pick counts the import and the compilation; a warm pick has paid for both.\n\n"
            + table(["work", "size", *BACKENDS, "cold pick", "warm pick"], rows, left=2)
        )


def overview(**given: str | None) -> Overview:
    options = resolve(dict(given))
    device = options.device or "cpu"
    settings = {name: config.choose(name, given.get(name))._asdict() for name in config.DEFAULTS}
    settings["device"]["value"] = device
    picks = _picks(device, options.dtype)  # before the backends are imported to be listed
    chosen = default_backend(device) if options.backend == "auto" else options.backend
    load_backend(chosen, device, options.dtype)
    return Overview({name: _facts(name) for name in BACKENDS}, settings, chosen, picks)


def _facts(name: str) -> dict[str, Any]:
    devices, problem = [], f"not installed: it comes with the '{name}' extra"
    if is_installed(name):
        try:
            devices, problem = backend_class(name).devices(), ""
        except (BackendError, RuntimeError, OSError) as error:
            problem = f"cannot be started: {error}"
    found = {"installed": is_installed(name), "version": machine.version(name)}
    return found | {"devices": devices, "problem": problem}


def _picks(device: str, dtype: str) -> list[dict[str, Any]]:
    timings = remembered.recall()
    tasks = dict.fromkeys(
        Task(entry.work, entry.loss, device, dtype, entry.rows, entry.columns)
        for entry in timings
        if (entry.device, entry.dtype) == (device, dtype)
    )
    return [
        task._asdict()
        | {
            "warm": {name: forecast.warm for name, forecast in forecasts(timings, task).items()},
            "cold_pick": cheapest(timings, task),
            "warm_pick": cheapest(timings, task, warm=True),
        }
        for task in tasks
    ]
