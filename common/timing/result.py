"""What `trigrad.bench` returns: the races, as tables, in words and as JSON."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from trigrad.text import Printable, counted, duration, listing, plain, table
from trigrad.timing.isolation import Conditions
from trigrad.timing.race import Contestant, Race

DESCENT_STEPS = 20
_TITLES = {
    "gradient": "One value and gradient of the {loss} loss",
    "descent": f"A fit of {DESCENT_STEPS} descent steps on the rows, {{loss}} loss",
    "fit": "The default fit of the {loss} loss, transfer included",
    "function": "One value and gradient of {loss}",
}


@dataclass(repr=False)
class Benchmark(Printable):
    races: list[Race]
    contestants: dict[str, Contestant]
    baseline: str
    conditions: Conditions
    machine: dict[str, Any]

    @property
    def agree(self) -> bool | None:
        """False if any result stood out; None if no race had two results to compare."""
        finished = [[t for t in r.timings.values() if t.result is not None] for r in self.races]
        if any(timing.failure for timings in finished for timing in timings):
            return False
        return True if any(len(timings) > 1 for timings in finished) else None

    def by_work(self) -> dict[str, list[Race]]:
        """The races under the title of their kind of work."""
        groups: dict[str, list[Race]] = {}
        for race in self.races:
            groups.setdefault(_TITLES[race.work].format(loss=plain(race.loss)), []).append(race)
        return groups

    @property
    def answer(self) -> str:
        paragraphs = [
            "\n".join([f"{title}:", *(f"  {line}" for line in self._findings(races))])
            for title, races in self.by_work().items()
        ]
        return "\n".join(paragraphs)

    def _findings(self, races: list[Race]) -> list[str]:
        lines = []
        for winners, stretch in groupby(races, lambda race: race.winners):
            sizes = listing((race.size for race in stretch), most=20)
            where = "" if races[0].work == "function" else f" at {sizes}"
            if winners:
                verb = "is fastest" if len(winners) == 1 else "tie"
                lines.append(f"{listing(winners)} {verb}{where}.")
            else:
                lines.append(f"No time counts{where}.")
        for name in self.contestants:
            gains = [
                counted(calls, "call") + ("" if race.work == "function" else f" at {race.size}")
                for race in races
                if (calls := race.calls_to_pay_off(name, self.baseline))
            ]
            if gains:
                lines.append(
                    f"Against {self.baseline}, {name} pays for compiling and transfer after "
                    f"{listing(gains, most=20)}."
                )
        return lines

    def __str__(self) -> str:
        hardware, threads = self.machine["hardware"], self.conditions.threads
        setting = [hardware["processor"], counted(hardware["cores"], "core")]
        setting += [f"at most {counted(threads, 'thread')}"] if threads else []
        setting.append(next(iter(self.contestants.values())).dtype)
        parts = [f"{', '.join(setting)}. Each backend ran alone, in its own process."]
        for title, races in self.by_work().items():
            parts.append(f"{title}\n{self._table(races)}")
        if remarks := self._remarks():
            parts.append("\n".join(remarks))
        return "\n\n".join([*parts, self.answer])

    def _table(self, races: list[Race]) -> str:
        header = ["parameters" if races[0].work == "function" else "size", "backend", "import"]
        header += ["transfer", "first call", "warm", "±", f"vs {self.baseline}", "memory", ""]
        return table(header, [row for race in races for row in self._rows(race)], left=2)

    def _rows(self, race: Race) -> list[list[str]]:
        rows: list[list[str]] = []
        base, winners = race.counted.get(self.baseline), race.winners
        for name, timing in race.timings.items():
            device = self.contestants[name].device
            row = ["" if rows else race.size, name if device == "cpu" else f"{name} on {device}"]
            if timing.failure:
                rows.append([*row, *"-" * 7, "no time"])
                continue
            times = (timing.imported, timing.transfer, timing.first, timing.warm)
            row += ["-" if seconds is None else duration(seconds) for seconds in times]
            row.append(f"{timing.spread / timing.warm:.0%}")
            row.append(f"{base.warm / timing.warm:.2f}x" if base else "-")
            row.append(f"{timing.peak_memory / 1e6:,.0f} MB" if timing.peak_memory else "-")
            mark = "fastest" if len(winners) == 1 else "tie"
            rows.append([*row, mark if name in winners else ""])
        return rows

    def _remarks(self) -> list[str]:
        lines = (
            f"{name}: {plain(said)}"
            for race in self.races
            for name, timing in race.timings.items()
            if (said := timing.failure or timing.remark)
        )
        return list(dict.fromkeys(lines))

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.machine,
            "threads": self.conditions.threads,
            "baseline": self.baseline,
            "backends": {name: entry._asdict() for name, entry in self.contestants.items()},
            "agree": self.agree,
            "races": [race.to_dict() for race in self.races],
            "answer": self.answer,
        }
