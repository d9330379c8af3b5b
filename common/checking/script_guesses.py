"""Reading from a script's names what is meant, and saying what to type where that fails."""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Iterator

from trigrad.checking.script_source import Script, Statement, dotted, updated_in
from trigrad.checking.script_values import names_used
from trigrad.errors import InputError
from trigrad.text import listing

_LOSS = re.compile(
    r"loss|cost|objective|error|mse|sse|nll|likeli|loglik|energy|^(f|j|fun|func)$", re.I
)
_GRADIENT = re.compile(
    r"grad|deriv|slope|jac|backward|prime|_der$|^d_?(f|j|l|loss|cost)($|_)", re.I
)
_TRAINER = re.compile(r"descen|train|fit|update|step|optimi|runner|plot|check|numeric|approx", re.I)
_PARAMETER = re.compile(
    r"(w|b|m|c|p|theta|beta|weights?|bias|coefs?|slope|intercept|param(eter)?s)\d*"
)
_AFFIX = re.compile(
    r"^(init|initial|start|starting|current)_|_(in|init|initial|start|current|train|data|0)$"
)


def stem(name: str) -> str:
    """What `w_init`, `initial_w` and `W` have in common."""
    return _AFFIX.sub("", name.lower())


def candidates(script: Script) -> tuple[list[str], list[str]]:
    """The functions whose names suggest a loss, and those that suggest a gradient."""
    names = [n for n in script.functions if n not in script.trainers and not _TRAINER.search(n)]
    gradients = [name for name in names if _GRADIENT.search(name)]
    losses = [name for name in names if _LOSS.search(name) and name not in gradients]
    both = [name for name in gradients if _LOSS.search(name) and "loss" in _roles(script, name, [])]
    # `sigmoid_derivative` is a helper of the gradient that calls it.
    helpers = {
        name for s in script.statements if s.sets & set(gradients) for name in s.reads - s.sets
    }
    return losses or both, [name for name in gradients if name not in helpers]


def parameters_among(names: list[str]) -> list[str]:
    if len(names) == 1 or {"A", "x"} <= set(names):  # in A x = b, the unknown is x
        return [name for name in names if len(names) == 1 or name == "x"]
    found = [name for name in names if _PARAMETER.fullmatch(stem(name))]
    # Beside weights, m is the number of rows, and c and p are constants.
    has_weights = any(stem(name) not in ("m", "c", "p", "b") for name in found)
    return [name for name in found if not (has_weights and stem(name) in ("m", "c", "p"))]


def returned(script: Script, function: str, parameters: list[str]) -> tuple[str, ...] | None:
    """`returns`, where a line such as `return dj_db, dj_dw` shows it."""
    roles = _roles(script, function, parameters)
    is_whole = "grad" in roles or (len(parameters) > 1 and set(parameters) <= set(roles))
    is_clear = "?" not in roles and len(set(roles)) == len(roles)
    return tuple(roles) if is_whole and is_clear else None


def _roles(script: Script, function: str, parameters: list[str]) -> list[str]:
    def role(name: str) -> str:
        for parameter in parameters:
            word = re.escape(stem(parameter))
            if re.fullmatch(
                rf"(d\w*_)?d_?{word}|(g|grad|gradient)_?{word}|{word}_(grad|deriv)\w*", name.lower()
            ):
                return parameter
        return "grad" if _GRADIENT.search(name) else "loss" if _LOSS.search(name) else "?"

    node = script.functions.get(function)
    results = (
        [part.value for part in getattr(node, "body", [])[-1:] if isinstance(part, ast.Return)]
        if isinstance(node, ast.FunctionDef)
        else []
    )
    return [
        role(dotted(part))
        for result in results
        if isinstance(result, ast.Tuple)
        for part in result.elts
    ]


def expression_for(
    script: Script, name: str, functions: list[str], by_call_only: bool
) -> ast.expr | None:
    """What the script passes for an argument, or else its variable of about that name."""
    offers = list(_passed(script, functions))
    offers = [(word, value) for word, value in offers if _is_ready(script, value)]
    if not by_call_only:
        variables = dict.fromkeys(
            n for s in script.statements if _is_data(s) for n in sorted(s.sets)
        )
        offers += [(n, ast.parse(n, mode="eval").body) for n in variables if script.provides(n)]
    for same in (name.__eq__, lambda word: stem(word) == stem(name), f"{name}0".__eq__):
        if found := [value for word, value in offers if same(word)]:
            return found[0]
    return None


def _is_data(statement: Statement) -> bool:
    return not statement.only_defines and not isinstance(statement.node, ast.For)


def _is_ready(script: Script, value: ast.expr) -> bool:
    """Whether the expression can be had without training."""
    known = {name for statement in script.statements for name in statement.sets}
    return all(script.provides(name) or name not in known for name in names_used(value)) and not (
        names_used(value) & script.trainers or isinstance(value, ast.Starred)
    )


def _passed(script: Script, functions: list[str]) -> Iterator[tuple[str, ast.expr]]:
    """Arguments by name: from calls of the functions, of SciPy's `minimize`, and of trainers."""
    calls = list(script.calls())
    for function in (*functions, *sorted(script.trainers)):
        node = script.functions.get(function)
        names = [argument.arg for argument in node.args.args] if node else []
        for call in calls:
            named = {word.arg: word.value for word in call.keywords if word.arg}
            if dotted(call.func) == function:
                yield from (*zip(names, call.args, strict=False), *named.items())
            elif call.args and dotted(call.args[0]) == function and "minimize" in dotted(call.func):
                start = [*call.args[1:2], *filter(None, [named.get("x0")])]
                yield from zip(
                    names, [*start, *getattr(named.get("args"), "elts", [])], strict=False
                )


def command(script: Script, *functions: str, options: str = "") -> str:
    spec = shlex.quote(":".join([str(script.path), *functions]))
    return f"    trigrad check {spec} {options}".rstrip()


def cannot_tell(script: Script, losses: list[str], gradients: list[str]) -> InputError:
    """List what there is and the command to type, or a template if the gradient is inline."""
    loops = [s.node for s in script.statements if not isinstance(s.node, ast.ClassDef)]
    stepped = [(node, updated_in(node)) for node in loops if updated_in(node)]
    if stepped and not gradients:
        node, names = stepped[0]
        signature = ", ".join([*names, "x", "y"])
        start = ",".join(f"{name}=0" for name in names)
        return InputError(
            f"The gradient in {script.path.name} is written inline (from line {node.lineno}), so "
            "there is no function to check. Add these two, fill them in from the loop:\n\n"
            f"    def loss({signature}):\n"
            "        return ...  # the number that the loop makes smaller\n\n"
            f"    def gradient({signature}):\n"
            f"        return {', '.join(f'd_{name}' for name in names)}"
            "  # what the loop multiplies by the rate\n\n"
            f"and run:\n\n{command(script, 'loss', 'gradient', options=f'--at {start}')}"
        )
    found = [
        f"{name}({', '.join(a.arg for a in node.args.args)})"
        for name, node in script.functions.items()
    ]
    classes = [s.node for s in script.statements if isinstance(s.node, ast.ClassDef)]
    found += [f"the class {node.name}" for node in classes]
    others = [
        name
        for name in script.functions
        if name not in (*losses[:1], *gradients[:1], *script.trainers)
    ]
    loss = (*losses, *others, "LOSS")[0]
    gradient = (*gradients, *(name for name in others if name != loss), "GRAD")[0]
    for_method = command(script, "OBJECT.METHOD", options="--wrt w,b --returns w,b,loss")
    return InputError(
        f"Cannot tell which functions in {script.path.name} are the loss and its gradient. "
        f"It defines {listing(found, 20) or 'no functions'}. Name them, for example:\n\n"
        + command(script, loss, gradient)
        + (f"\n{for_method}" if classes else "")
    )


def returns_several(script: Script, function: str) -> bool:
    return len(_roles(script, function, [])) > 1 or function not in script.functions


def takes_dict(script: Script, function: str, keys: list[str]) -> bool:
    """Whether the function looks these keys up."""
    parts = ast.walk(script.functions[function]) if function in script.functions else ()
    return set(keys) <= {part.value for part in parts if isinstance(part, ast.Constant)}
