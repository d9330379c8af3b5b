"""What a fit returns: the model, and how it was reached."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from trigrad.fitting.model import Model
from trigrad.interface import Floats
from trigrad.text import counted

_REASONS = {
    "solved": "solved directly",
    "converged": "converged after {steps}",
    "target_loss": "reached the target loss after {steps}",
    "max_steps": "stopped at the limit of {steps}",
    "stalled": "stopped after {steps}, unable to lower the loss",
    "separated": "stopped after {steps}: the targets are separated",
    "diverged": "diverged after {steps}",
}


@dataclass(eq=False, repr=False)
class Fit(Model):
    backend: str
    device: str
    dtype: str
    solver: str
    rows_used: int
    history: Floats  # the loss before each step and after the last
    path: Floats  # the parameters at those moments, intercept first, in the data's units
    stop: str
    converged: bool  # within the tolerance of the optimum, whatever stopped the run
    succeeded: bool  # converged, or stopped where the caller asked
    r2: float | None = None
    deviance: float | None = None
    learning_rate: float | None = None
    notices: tuple[str, ...] = ()

    @property
    def final_loss(self) -> float:
        return float(self.history[-1])

    @property
    def steps(self) -> int:
        return len(self.history) - 1

    def __str__(self) -> str:
        facts = [counted(self.rows_used, "row"), f"{self.loss} loss {self.final_loss:.10g}"]
        if self.r2 is not None:
            facts.append(f"R² {self.r2:.6g}")
        if self.deviance is not None:
            facts.append(f"deviance {self.deviance:.10g}")
        reason = _REASONS[self.stop].format(steps=counted(self.steps, "step"))
        rate = f", rate {self.learning_rate:.4g}" if self.learning_rate else ""
        how = f"{self.solver}{rate}, {self.backend} on {self.device}, {self.dtype}"
        lines = [super().__str__(), "", ", ".join(facts), f"{reason.capitalize()} ({how})."]
        return "\n".join([*lines, *self.notices])

    def to_dict(self) -> dict[str, Any]:
        names = (
            *("backend", "device", "dtype", "target", "features", "coef", "intercept", "rows_used"),
            *("loss", "final_loss", "r2", "deviance", "solver", "learning_rate", "steps", "stop"),
            *("converged", "notices"),
        )
        return {name: getattr(self, name) for name in names} | {"coef": self.coef.tolist()}
