"""The user's loss and hand derivatives, as functions of one flat float64 vector."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trigrad.autodiff import Floats
from trigrad.checking.calling import (
    DOUBLE,
    Caller,
    Form,
    Function,
    argument_names,
    caller_for,
    forms,
    is_data,
    map_args,
    read_attributes,
    values_of,
)
from trigrad.checking.options import as_args, as_names, check_returns, holder_of
from trigrad.checking.parameters import (
    Block,
    Layout,
    ShapeError,
    lists_as_arrays,
    owner,
    sketch,
    to_numpy,
)
from trigrad.checking.user_code import UserCodeError, describe, name_of
from trigrad.errors import InputError

_PLAIN_MISTAKES = (IndexError, ArithmeticError)


class Hand(NamedTuple):
    """One call of the hand gradient."""

    gradient: Floats
    dtypes: list[np.dtype[Any]]  # of the arrays that came back
    changed: NDArray[np.bool_]  # the parameters that the call altered


class Problem:
    """Takes what `trigrad.check` takes. The functions are called as they are, not on copies."""

    def __init__(
        self,
        loss: Function,
        grad: Function | bool | None = None,
        at: Any = None,
        args: Any = (),
        *,
        hess: Function | None = None,
        returns: str | Sequence[str] | None = None,
        wrt: str | Sequence[str] | None = None,
    ) -> None:
        holder, paths = holder_of(loss, wrt), as_names(wrt)
        if paths:
            at = read_attributes(holder, paths) | dict(at or {})
        if at is None:
            raise InputError("Pass `at`, the parameters at which to take the gradient.")
        self.at, self.args = at, as_args(args)
        self.returns = as_names(returns) or (("loss", "grad") if grad is True else ())
        if self.returns:
            check_returns(self.returns, at)
        is_same = grad is True or (callable(grad) and grad == loss)
        self.is_one_function = is_same or (grad is None and bool(self.returns))
        hand: Any = loss if self.is_one_function else grad
        self.loss = caller_for(loss, at, self.args, holder)
        self.grad = None if hand is None else caller_for(hand, at, self.args, holder)
        self.hess = caller_for(hess, at, self.args, holder) if hess is not None else None
        self.layout = Layout(at, self._parameter_name())
        self.start = self.layout.start
        if not np.isfinite(self.start).all():
            name = self.layout.name(int(np.argmin(np.isfinite(self.start))))
            raise InputError(f"The parameters must be finite, but {name} is not.")
        self.loss_dtype = DOUBLE

    @property
    def has_hessian(self) -> bool:
        return bool(self.hess or {"hess", "hess_diag"} & set(self.returns))

    @cached_property
    def form(self) -> Form:
        """How the loss takes its parameters. `form.native` is the backend it is written in."""
        form, result = self._first_that_works(self.loss, DOUBLE, self._loss_in)
        if not self.grad and self._is_pair(result):
            self.grad, self.is_one_function = self.loss, True
        native = owner(self._loss_part(result))
        return replace(form, native=native) if native and not form.native else form

    def value(self, x: NDArray[Any]) -> Any:
        """The loss, summed if there is one for each row. It is complex if `x` is."""
        total = self._loss_in(
            self._call(self.loss, self.form, self.form.parameters(x)), x.dtype.kind
        )
        return total.item()

    def gradient(self, x: Floats) -> Floats:
        """The hand gradient."""
        return self.hand(x).gradient

    def hand(self, x: Floats, as_floats: bool = False) -> Hand:
        """The hand gradient, given the user's own number types unless `as_floats`."""
        assert self.grad
        form, keep_integers = self._hand_form
        at = form.parameters(x, keep_integers and not as_floats and np.array_equal(x, self.start))
        before = form.layout.flatten(at)
        caller = (
            replace(self.grad, args=map_args(_as_float, self.grad.args)) if as_floats else self.grad
        )
        result = self._call(caller, form, at)
        try:
            changed = form.layout.flatten(caller.parameters_after(at)) != before
        except ShapeError:
            changed = np.ones(x.size, bool)
        try:
            parts = form.layout.split(self._gradient_part(result))
        except ShapeError:
            if changed.any():
                return Hand(np.full(x.size, np.nan), [], changed)
            raise
        flat = np.concatenate([part.ravel() for part in parts], dtype=float)
        return Hand(
            flat, [part.dtype for part in parts if part.ndim or part.dtype.kind == "f"], changed
        )

    def bare_gradient(self) -> Callable[[], Any]:
        """The user's own call at the start, with nothing around it, for timing."""
        assert self.grad
        caller, form = self.grad, self._hand_form[0]
        return partial(caller, form.parameters(self.start), form.arguments(caller.args))

    def prepare(self) -> None:
        """Make the trial calls that show how the gradient takes its parameters."""
        assert self._hand_form

    def overflows(self, x: Floats) -> bool:
        """Whether the hand gradient meets a number too large for its type."""
        assert self.grad
        form = replace(self._hand_form[0], on_overflow="raise")
        try:
            self._call(self.grad, form, form.parameters(x))
        except UserCodeError:
            return True
        return False

    def hessian(self, x: Floats) -> Floats:
        """The hand Hessian: a square matrix, or a vector for its diagonal."""
        assert self.grad
        form, size = self._hand_form[0], x.size
        result = self._call(self.hess or self.grad, form, form.parameters(x))
        role = "hess" if self.hess or "hess" in self.returns else "hess_diag"
        result = result if self.hess else self._named(result)[role]
        if role == "hess_diag":
            try:
                return form.layout.flatten(result)
            except ShapeError as error:
                raise ShapeError(str(error).replace("gradient", "Hessian diagonal", 1)) from None
        matrix = to_numpy(result @ np.eye(size) if hasattr(result, "matvec") else result)
        if matrix.dtype.kind not in "biuf" or matrix.size not in (size, size * size):
            raise ShapeError(f"the Hessian is {sketch(result)}, but should be {size} by {size}")
        return matrix.astype(float).reshape((size, size) if matrix.size > size else size)

    def traced(self, x: Any, through: Callable[[Any], Any], layout: Layout | None = None) -> Any:
        """The loss of a stand-in, with the function and its data passed through a mirror."""

        def build(block: Block, values: Any) -> Any:
            if isinstance(block.given, np.matrix):
                return through(np.asmatrix)(values)
            return _as_sequence(block, values)

        at = (layout or self.form.layout).unflatten(x, build)
        result = through(np.asarray)(self._loss_part(self.loss(at, self.loss.args, through)))
        return result.sum() if result.shape else result

    def native_data(self) -> list[Any]:
        """For a loss written in a backend, its arguments that are arrays, as that backend's."""
        with self.form.scope():
            return [
                value for value in values_of(self.form.arguments(self.loss.args)) if owner(value)
            ]

    def natively(self, x: Any, *data: Any) -> Any:
        """The loss of an array of the backend that it is written in, given its `native_data`."""
        form, arrays = self.form, iter(data)
        assert form.native
        at = form.layout.unflatten(form.native.array(x, form.dtype), _as_sequence)
        args = map_args(lambda value: next(arrays) if is_data(value) else value, self.loss.args)
        return self._loss_part(self.loss(at, args)).sum()

    @cached_property
    def _hand_form(self) -> tuple[Form, bool]:
        assert self.form and self.grad
        try:
            form, _ = self._first_that_works(self.grad, None, self._gradient_in, keep_integers=True)
        except ShapeError:
            return Form(self.form.layout, None, self.form.native), False
        return form, form.dtype is None

    def _first_that_works(
        self,
        caller: Caller,
        dtype: np.dtype[Any] | None,
        read: Callable[[Any], Any],
        keep_integers: bool = False,
    ) -> tuple[Form, Any]:
        layouts = [self.layout]
        if any(isinstance(block.given, list | tuple) for block in self.layout.blocks):
            layouts.append(Layout(lists_as_arrays(self.at), self._parameter_name()))
        errors: list[InputError] = []
        for form in forms(layouts, self.args, dtype):
            # JAX forgives an index out of range, so trying it after one would hide the mistake.
            if form.native and any(isinstance(e.__cause__, _PLAIN_MISTAKES) for e in errors[-1:]):
                break
            try:
                result = self._call(caller, form, form.parameters(self.start, keep_integers))
                read(result)
            except InputError as error:
                errors.append(error)
            else:
                return form, result
        # A call that ran says more than one that failed for want of the right kind of array.
        ran = [error for error in errors if not isinstance(error, UserCodeError)]
        raise ran[0] if ran else errors[len(layouts) - 1]

    def _call(self, caller: Caller, form: Form, at: Any) -> Any:
        try:
            with form.scope():
                return caller(at, form.arguments(caller.args))
        except Exception as error:
            message = f"Your function {name_of(caller.function)} raised {describe(error)}"
            raise UserCodeError(message) from error

    def _named(self, result: Any) -> dict[str, Any]:
        if len(self.returns) == 1:
            return {self.returns[0]: result}
        if (
            np.ndim(result) == 0
            if isinstance(result, np.ndarray)
            else not hasattr(result, "__len__")
        ):
            result = [result]
        if len(result) != len(self.returns):
            raise ShapeError(
                f"the result is {sketch(result)}, but `returns` names {len(self.returns)}"
            )
        values = result.values() if isinstance(result, Mapping) else result
        return dict(zip(self.returns, values, strict=True))

    def _is_pair(self, result: Any) -> bool:
        return not self.returns and isinstance(result, tuple | list) and len(result) == 2

    def _loss_part(self, result: Any) -> Any:
        if self.is_one_function and "loss" in self.returns:
            return self._named(result)["loss"]
        if self.is_one_function and self.returns:
            raise InputError('With one function, `returns` must say which result is the "loss".')
        # A tuple is the loss with something beside it: its gradient, or a cache.
        return result[0] if isinstance(result, tuple) and result else result

    def _loss_in(self, result: Any, kind: str = "f") -> NDArray[Any]:
        part = self._loss_part(result)
        try:
            values = to_numpy(part)
            values = values.astype(float) if values.dtype == object and part is not None else values
        except (TypeError, ValueError):
            values = np.array(None)
        if values.dtype.kind == "c" and kind != "c":
            values = np.where(abs(values.imag) <= 1e-12 * abs(values.real), values.real, np.nan)
        if values.dtype.kind not in "biufc" or not values.size:
            raise InputError(
                f"The loss must return a number, or one for each row, not {sketch(part)}."
            )
        self.loss_dtype = values.dtype
        return np.asarray(values.sum(dtype=complex if kind == "c" else float))

    def _gradient_part(self, result: Any) -> Any:
        assert self.grad
        if self.returns:
            named = self._named(result)
            result = named.get("grad", named)
        elif self.is_one_function:
            if not self._is_pair(result):
                raise InputError("Pass `grad`, or `returns` to say what the one function returns.")
            result = result[1]
        is_unnamed = not isinstance(result, Mapping)
        if is_unnamed and (self.grad.by_name or self.grad.holder is not None):
            is_bare = len(self.at) == 1 and not (isinstance(result, tuple) and len(result) == 1)
            parts = [result] if is_bare else result
            if hasattr(parts, "__len__") and len(parts) == len(self.at):
                return dict(zip(self.at, parts, strict=True))
        return result

    def _gradient_in(self, result: Any) -> None:
        self.layout.split(self._gradient_part(result))

    def _parameter_name(self) -> str:
        code = getattr(self.loss.function, "__code__", None)
        if code and code.co_argcount and not hasattr(self.loss.function, "__self__"):
            return str(code.co_varnames[0])
        return (*argument_names(self.loss.function)[0], "at")[0]


def _as_sequence(block: Block, values: Any) -> Any:
    if hasattr(block.given, "_fields"):
        return type(block.given)(*values)
    return type(block.given)(values) if isinstance(block.given, list | tuple) else values


def _as_float(value: Any) -> Any:
    is_whole = isinstance(value, np.ndarray) and value.dtype.kind in "iu"
    return value.astype(float) if is_whole else value
