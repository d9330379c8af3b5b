"""Pictures. Each call returns a matplotlib figure, and draws on `ax` if that is given."""

from trigrad.reports.cost_plots import bowl, contours
from trigrad.reports.descent_plots import losses
from trigrad.reports.figures import save
from trigrad.reports.fit_plots import fit
from trigrad.reports.gradient_plot import gradient_check
from trigrad.reports.rate_plot import rates
from trigrad.reports.step_plots import animation, steps
from trigrad.reports.timing_plot import timings

__all__ = [
    "animation",
    "bowl",
    "contours",
    "fit",
    "gradient_check",
    "losses",
    "rates",
    "save",
    "steps",
    "timings",
]
