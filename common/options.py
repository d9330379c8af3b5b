"""The options of a fit: one definition for Python, the command line and the config file."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from trigrad.backends import BACKENDS
from trigrad.config import configured
from trigrad.errors import BackendError, InputError, notify
from trigrad.losses import LOSSES, Loss
from trigrad.text import listing, suggestion


class Kind(NamedTuple):
    """Which values an option takes."""

    convert: type
    wanted: str
    accepts: Callable[[Any], bool]
    choices: tuple[str, ...] = ()


def _one_of(*choices: str) -> Kind:
    return Kind(str, "one of " + ", ".join(choices), choices.__contains__, choices)


_SWITCH = Kind(bool, "true or false", lambda value: True)
_NUMBER = Kind(float, "a finite number", math.isfinite)
_POSITIVE = Kind(float, "a number above 0", lambda value: 0 < value < math.inf)
_NOT_NEGATIVE = Kind(float, "a number, 0 or more", lambda value: 0 <= value < math.inf)
_FRACTION = Kind(float, "a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)
_COUNT = Kind(int, "a whole number, 0 or more", lambda value: value >= 0)
_DEVICE = Kind(str, "a name such as cpu, cuda or cuda:1", bool)
_TYPES: dict[type, Any] = {str: str, bool: (bool, np.bool_), float: Real, int: Integral}


def _option(default: Any, kind: Kind | None, meaning: str) -> Any:
    return field(default=default, metadata={"kind": kind, "meaning": meaning})


@dataclass(eq=False)
class Options:
    backend: str = _option("auto", _one_of("auto", *BACKENDS), "The library that computes.")
    device: str | None = _option(None, _DEVICE, "cpu, cuda, cuda:1, ... [default: cpu]")
    dtype: str = _option("float64", _one_of("float64", "float32"), "The working precision.")
    loss: str = _option("squared", _one_of(*LOSSES), "What is minimised, as a mean over rows.")
    delta: float | None = _option(None, _POSITIVE, "Where huber turns straight, in y's units.")
    l2: float = _option(0.0, _NOT_NEGATIVE, "Add l2/2 times the sum of squared coefficients.")
    intercept: bool = _option(True, _SWITCH, "Fit an intercept.")
    solver: str = _option(
        "auto", _one_of("auto", "exact", "gd", "newton", "lbfgs"), "How the optimum is found."
    )
    learning_rate: float | None = _option(
        None, _POSITIVE, "gd: the step size. [default: from the curvature]"
    )
    momentum: float = _option(0.0, _FRACTION, "gd: the share of the last step to add to the next.")
    scale: bool = _option(True, _SWITCH, "gd: standardise the columns first.")
    compress: bool = _option(True, _SWITCH, "Iterate on a summary of the rows, for squared losses.")
    tol: float | None = _option(
        None, _NOT_NEGATIVE, "The relative error to reach; 0 takes exactly max-steps steps."
    )
    max_steps: int | None = _option(None, _COUNT, "The most steps to take.")
    target_loss: float | None = _option(None, _NUMBER, "Stop once the loss is this low.")
    init: Any = _option(None, None, "Starting parameters in the data's units, intercept first.")
    sample_weight: Any = _option(None, None, "A weight for each row.")

    # Not options, but what `resolve` found: whether a solver was named, and the loss itself.
    chose_solver = False
    loss_function = LOSSES["squared"]()

    def changed(self, **changes: Any) -> Options:
        other = copy.copy(self)
        vars(other).update(changes)
        return other


OPTIONS = {option.name: option for option in fields(Options)}
_DESCENT_ONLY = ("learning_rate", "momentum", "scale")
_ITERATIVE_ONLY = (*_DESCENT_ONLY, "compress", "tol", "max_steps", "target_loss", "init")
_LOSS_FIELDS = {name: [entry.name for entry in fields(loss)] for name, loss in LOSSES.items()}


def resolve(given: dict[str, Any], default_solver: str = "auto") -> Options:
    """Check the given options, add the configured ones, and settle on a solver."""
    asked = {
        name: checked(name, value)
        for name, value in given.items()
        if value is not None or name not in OPTIONS
    }
    for name, (value, origin) in configured().items():
        if name not in asked:
            asked[name] = checked(name, value, origin)
            if name not in ("backend", "device") and asked[name] != OPTIONS[name].default:
                notify(f"Using {name} = {value}, as set by {origin}.")

    options = Options(**asked)
    if "loss" in asked or "delta" in asked:
        options.loss_function = _loss(options, asked)
    if options.solver == "auto":
        options.solver = default_solver
    options.chose_solver = options.solver != "auto"
    if not options.chose_solver:
        options.solver = _fastest_solver(options, asked)
    else:
        _refuse_unusable(options, asked)
    return options


def checked(name: str, value: Any, origin: str | None = None) -> Any:
    """The value in its plain type, or an error that says what the option takes."""
    source = f" (set by {origin})" if origin else ""
    if name not in OPTIONS or (origin and OPTIONS[name].metadata["kind"] is None):
        raise InputError(f"There is no option {name!r}{source}.{suggestion(name, OPTIONS)}")
    kind: Kind | None = OPTIONS[name].metadata["kind"]
    if kind is None:
        return value
    if name in ("device", "dtype") and not origin:
        value = _spelled(value)
    right_type = isinstance(value, _TYPES[kind.convert]) and (
        kind.convert is bool or not isinstance(value, bool)
    )
    try:
        if right_type and kind.accepts(kind.convert(value)):
            return kind.convert(value)
    except OverflowError:
        pass
    raise (BackendError if name == "backend" else InputError)(
        f"{name} must be {kind.wanted}, not {value!r}{source}."
        + suggestion(str(value), kind.choices)
    )


def _spelled(value: Any) -> str:
    """np.float32, torch.float32 or torch.device("cuda") as a word."""
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def _loss(options: Options, asked: dict[str, Any]) -> Loss:
    needed = _LOSS_FIELDS[options.loss]
    for owner, names in _LOSS_FIELDS.items():
        for name in names:
            if name in needed and name not in asked:
                meaning = OPTIONS[name].metadata["meaning"]
                raise InputError(f"The {options.loss} loss needs {name}. {meaning}")
            if name in asked and name not in needed:
                raise InputError(f"{name} belongs to the {owner} loss, not to {options.loss}.")
    return LOSSES[options.loss](*(asked[name] for name in needed))


def _fastest_solver(options: Options, asked: dict[str, Any]) -> str:
    if not asked.keys().isdisjoint(_DESCENT_ONLY):
        return "gd"
    direct = options.loss_function.constant_curvature and not _changed(asked, _ITERATIVE_ONLY)
    return "exact" if direct else "newton"


def _refuse_unusable(options: Options, asked: dict[str, Any]) -> None:
    if options.solver == "exact" and not options.loss_function.constant_curvature:
        raise InputError(f"The {options.loss} loss has no exact solution; use the newton solver.")
    barred = {"exact": _ITERATIVE_ONLY, "gd": ()}.get(options.solver, _DESCENT_ONLY)
    if unusable := _changed(asked, barred):
        raise InputError(
            f"The {options.solver} solver cannot use {listing(unusable)}; the gd solver can."
        )


def _changed(asked: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    return [
        name
        for name, value in asked.items()
        if name in names and (OPTIONS[name].default is None or value != OPTIONS[name].default)
    ]
