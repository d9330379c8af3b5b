"""From `FILE.py[:LOSS[:GRAD]]` and the command's options to the arguments of `check`."""

from __future__ import annotations

import ast
import contextlib
import inspect
import io
import os
import re
import sys
from collections.abc import Iterator
from functools import reduce, wraps
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trigrad.checking import script_guesses as guesses
from trigrad.checking.calling import Function, argument_names
from trigrad.checking.script_source import Script
from trigrad.checking.script_values import evaluate, names_used, parse
from trigrad.errors import InputError
from trigrad.text import listing, plain, suggestion

_SPEC = re.compile(r"(.+?)(?::([^\W\d][\w.]*))?(?::([^\W\d][\w.]*))?", re.DOTALL)
_WEIGHTS = ("w", "weights", "theta", "beta", "coef")


class Loaded(NamedTuple):
    """Arguments for `check` or `Problem`, under their own names."""

    loss: Function
    grad: Function | None
    at: Any
    args: Any
    returns: tuple[str, ...] | str | None
    wrt: str | None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For running a script's code: no windows, no questions, and its prints on standard error."""
    saved = sys.argv, sys.stdin, sys.stdout
    sys.argv, sys.stdin, sys.stdout = sys.argv[:1], io.StringIO(), sys.stderr
    os.environ["MPLBACKEND"] = "Agg"
    try:
        yield
    finally:
        sys.argv, sys.stdin, sys.stdout = saved


def load_script(
    spec: str,
    /,
    *,
    at: str | None = None,
    args: str | None = None,
    data: Path | None = None,
    returns: str | None = None,
    wrt: str | None = None,
    needs_gradient: bool = True,
) -> Loaded:
    """Load a script's loss and gradient, and the data that they need, without its training."""
    parts = _parts(spec)
    script = Script(Path(parts[1]))
    loss, grad = _choose(script, parts[2], parts[3], needs_gradient and not returns)
    names = [name for name in (loss, grad) if name]
    script.avoid({name.rpartition(".")[2] for name in names})
    given = {
        "--at": parse(at, "--at") if at else {},
        "--args": parse(args, "--args") if args else {},
    }
    with quietly():
        functions = [_find(script, name) for name in names]
        binder = _Binder(script, names, functions, given, wrt)
        point, others = binder.bind(data)
    hand = binder.adapted(functions[-1]) if grad else None
    order = returns or guesses.returned(script, names[-1], binder.parameters)
    if order and not grad and "loss" not in order:
        order = returns
    return Loaded(functions[0], hand, point, others, order, wrt)


def file_of(spec: str) -> Path:
    return Path(_parts(spec)[1])


def _parts(spec: str) -> re.Match[str]:
    if not (parts := _SPEC.fullmatch(spec)):
        raise InputError("Name a script, as FILE.py or FILE.py:LOSS:GRAD.")
    return parts


def _choose(
    script: Script, loss: str | None, grad: str | None, needed: bool
) -> tuple[str, str | None]:
    if loss and (grad or not needed):
        return loss, grad
    losses, gradients = guesses.candidates(script)
    losses = [loss] if loss else losses
    if len(losses) == 1:
        others = [name for name in gradients if name != losses[0]]
        if guesses.returns_several(script, losses[0]) and not others:
            return losses[0], None
        if len(others) == 1 or not needed:
            return losses[0], others[0] if len(others) == 1 else None
    raise guesses.cannot_tell(script, losses, gradients)


def _find(script: Script, name: str) -> Function:
    root, *path = name.split(".")
    namespace = script.run_for([root])
    try:
        function: Function = reduce(getattr, path, namespace[root])
    except (KeyError, AttributeError):
        raise InputError(
            f"{plain(script.path.name)} has no {name}; its functions are "
            f"{listing(script.functions, 20) or 'none'}.{suggestion(name, script.functions)}"
        ) from None
    if not callable(function):
        raise InputError(f"{name} in {plain(script.path.name)} is not a function.")
    return function


class _Binder:
    """Finds a value for each argument: from the options, the data file, or the script itself."""

    def __init__(
        self,
        script: Script,
        names: list[str],
        functions: list[Function],
        given: dict[str, dict[str | None, ast.expr]],
        wrt: str | None,
    ) -> None:
        self._script, self._names, self._wrt = script, names, wrt
        self._arguments = argument_names(functions[0])[0]
        self._renamed = _renaming(self._arguments, argument_names(functions[-1])[0])
        self._arguments += [name for name in self._renamed.values() if name not in self._arguments]
        self._optional = set.intersection(*map(_not_required, functions, [self._arguments] * 2))
        at = given["--at"]
        likely = guesses.parameters_among(self._arguments) or self._arguments[:1]
        if None in at:
            given["--at"] = at = {(*likely, "at")[0]: at[None]}
        self._given = {
            name: (option, value) for option in given for name, value in given[option].items()
        }
        self.parameters = wrt.split(",") if wrt else [str(name) for name in at] or likely
        # `--at w=0,b=0` may also spell out the one dict that the functions take.
        self._is_one_dict = bool(at) and not wrt and not set(at) & set(self._arguments)
        unknown = [name for name in self._given if name not in (*self._arguments, *self.parameters)]
        if not wrt and not self._is_one_dict:
            unknown += [name for name in self.parameters if name not in self._arguments]
        elif self._is_one_dict and not guesses.takes_dict(script, names[0], self.parameters):
            unknown += self.parameters
        if unknown:
            raise InputError(
                f"{names[0]} takes {listing(self._arguments) or 'no arguments'}, "
                f"but not {listing(name or 'a value without a name' for name in unknown)}."
            )
        if self._is_one_dict:
            self._arguments = self._arguments[1:]

    def bind(self, data: Path | None) -> tuple[Any, dict[str, Any]]:
        wanted = [name for name in self._arguments if name not in self._given]
        table = (
            _from_table(data, [n for n in wanted if n not in (*self.parameters, *self._optional)])
            if data
            else {}
        )
        found = {
            name: guesses.expression_for(self._script, name, self._names, name in self._optional)
            for name in wanted
            if name not in table
        }
        missing = [
            name for name, value in found.items() if not value and name not in self._optional
        ]
        if missing or not self.parameters:
            raise self._cannot_tell(missing)
        expressions = [*filter(None, found.values()), *(value for _, value in self._given.values())]
        namespace = self._script.run_for(set().union(*map(names_used, expressions)))
        values = table | {
            name: self._script.value_of(value) for name, value in found.items() if value
        }
        values |= {
            str(name): evaluate(value, namespace, option)
            for name, (option, value) in self._given.items()
        }
        at = {name: values.pop(name) for name in self.parameters if name in values}
        width = max(
            (np.shape(column)[1] for column in table.values() if np.ndim(column) > 1), default=1
        )
        for name in at:  # --at w=0 stands for one weight for each column
            if width > 1 and guesses.stem(name) in _WEIGHTS and np.isscalar(at[name]):
                at[name] = np.full(width, float(at[name]))
        return at or None, values

    def adapted(self, grad: Function) -> Function:
        """The gradient, taking its arguments under the names that the loss has for them."""
        renamed = self._renamed
        if all(own == theirs for own, theirs in renamed.items()) or self._is_one_dict:
            return grad

        @wraps(grad)
        def gradient(**named: Any) -> Any:
            return grad(
                **{own: named[theirs] for own, theirs in renamed.items() if theirs in named}
            )

        gradient.__signature__ = inspect.signature(lambda **named: None)  # type: ignore[attr-defined]
        return gradient

    def _cannot_tell(self, missing: list[str]) -> InputError:
        script, others = self._script, [name for name in missing if name not in self.parameters]
        variables = [
            n
            for s in script.statements
            if not s.only_defines
            for n in sorted(s.sets)
            if script.provides(n)
        ]
        options = (
            ""
            if self._wrt
            else "--at " + ",".join(f"{name}=0" for name in self.parameters or ["w"])
        )
        if others:
            options += " --args " + ",".join(f"{name}=NAME" for name in others)
        return InputError(
            f"Cannot tell what to pass to {self._names[0]}({', '.join(self._arguments)}) as "
            f"{listing(missing) or 'its parameters'}. The script sets "
            f"{listing(dict.fromkeys(variables), 20) or 'no variables'}. Say so, for example:\n\n"
            + guesses.command(script, *self._names, options=options.strip())
            + "\n\nA value is a number, a list, zeros(3) or a name in the script."
            + (" Or pass the data as --data FILE." if others else "")
        )


def _not_required(function: Function, names: list[str]) -> set[str]:
    with contextlib.suppress(TypeError, ValueError):
        own = inspect.signature(function).parameters
        return {
            name for name in names if name not in own or own[name].default is not own[name].empty
        }
    return set()


def _renaming(of_loss: list[str], of_gradient: list[str]) -> dict[str, str]:
    """For each argument of the gradient, the loss's name for the same thing."""
    by_stem = {guesses.stem(name): name for name in of_loss}
    names = {
        own: own if own in of_loss else by_stem.get(guesses.stem(own), own) for own in of_gradient
    }
    strangers = [own for own in of_gradient if names[own] not in of_loss]
    left_over = [name for name in of_loss if name not in names.values()]
    return names | (
        dict(zip(strangers, left_over, strict=True)) if len(strangers) == len(left_over) else {}
    )


def _from_table(path: Path, names: list[str]) -> dict[str, Any]:
    """Columns by their names; otherwise the features and the target, or the whole table."""
    from trigrad.reading.dataset import read

    table = read(path)
    columns = dict(zip([*table.features, table.target], [*table.X.T, table.y], strict=True))
    if names and all(name in columns for name in names) and len(names) >= len(columns):
        return {name: np.array(columns[name]) for name in names}
    if not names:
        raise InputError("--data was given, but the loss takes no arguments for it.")
    if len(names) == 1:
        return {names[0]: np.column_stack([table.X, table.y])}
    features, target = sorted(
        names[:2], key=lambda name: guesses.stem(name) in ("y", "ys", "target", "labels")
    )
    is_vector = table.X.shape[1] == 1 and features.islower()
    return {features: np.array(table.X[:, 0] if is_vector else table.X), target: np.array(table.y)}
