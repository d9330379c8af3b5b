"""Reading `args`, `returns` and `wrt` in the several ways that they may be written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from trigrad.checking.calling import Args, Function
from trigrad.errors import InputError
from trigrad.text import listing, suggestion

_ROLES = ("loss", "grad", "hess", "hess_diag", "_")


def as_args(args: Any) -> Args:
    if isinstance(args, Mapping):
        return dict(args)
    return tuple(args) if isinstance(args, tuple | list) else (args,)


def as_names(names: str | Sequence[str | None] | None) -> tuple[str, ...]:
    if isinstance(names, str):
        return tuple(names.replace(",", " ").split())
    return tuple("_" if name is None else name for name in names or ())


def holder_of(loss: Function, wrt: object) -> Any:
    if not wrt:
        return None
    holder = getattr(loss, "__self__", None if hasattr(loss, "__code__") else loss)
    if holder is None:
        raise InputError(
            "`wrt` names attributes, so the loss must be a method, such as model.step."
        )
    return holder


def check_returns(returns: tuple[str, ...], at: Any) -> None:
    parameters = [str(name) for name in at] if isinstance(at, Mapping) else []
    known = [*parameters, *_ROLES]
    for name in returns:
        if name not in known:
            raise InputError(
                f"`returns` has {name!r}, but may only name {listing(known, 20)}."
                + suggestion(str(name), known)
            )
        if name != "_" and returns.count(name) > 1:
            raise InputError(f"`returns` has {name!r} twice.")
    missing = [name for name in parameters or ["grad"] if name not in returns]
    if missing and "grad" not in returns:
        raise InputError(
            f"`returns` does not say where to find the gradient: it lacks {listing(missing)}."
        )
