"""A script's top level, of which only the statements that are needed ever run."""

from __future__ import annotations
import __future__

import ast
import contextlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from trigrad.checking.user_code import UserCodeError, describe
from trigrad.errors import InputError
from trigrad.text import plain

_MOST_BYTES = 20_000_000
_MODULE_NAME = "__script__"
_NOTEBOOK_LINE = re.compile(r"^[%!].*$|^get_ipython\(\).*$", re.MULTILINE)
_RATE = re.compile(r"lr|eta|alpha|l|.*(learn|rate|step).*", re.IGNORECASE)
_SET_UP = re.compile(r".*seed|sys\.path\.\w+|os\.chdir|.*set_default_dtype|jax\.config\.update")
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    sets: set[str]
    reads: set[str]

    @property
    def only_defines(self) -> bool:
        value = getattr(self.node, "value", None)
        is_import = isinstance(self.node, ast.Import | ast.ImportFrom)
        return is_import or isinstance(self.node, Definition) or isinstance(value, ast.Lambda)


class Script:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.statements = [_describe(node) for node in _top_level(_parse(path).body)]
        self.functions: dict[str, ast.FunctionDef | ast.Lambda] = {}
        for statement in self.statements:
            found = getattr(statement.node, "value", statement.node)
            if isinstance(found, ast.FunctionDef | ast.Lambda):
                self.functions |= dict.fromkeys(statement.sets, found)
        self.trainers = {name for name, node in self.functions.items() if descends(node)}
        self._avoided: set[Statement] = set()
        self._done: set[Statement] = set()
        self._module = ModuleType(_MODULE_NAME)
        self._module.__file__ = str(path)

    def avoid(self, functions: set[str]) -> None:
        """Never run what trains, or what calls these functions, directly or through others."""
        tainted, count = functions | self.trainers, 0
        while count < len(tainted):
            count = len(tainted)
            for statement in self.statements:
                if statement.only_defines and statement.reads & tainted:
                    tainted |= statement.sets
        self._avoided = {
            statement
            for statement in self.statements
            if not statement.only_defines and _trains(statement, tainted - self._classes())
        }

    def provides(self, name: str) -> bool:
        return bool(self._setters(name, len(self.statements)))

    def calls(self) -> Iterator[ast.Call]:
        """The calls that the top level makes."""
        for statement in self.statements:
            if not statement.only_defines:
                yield from (node for node in ast.walk(statement.node) if isinstance(node, ast.Call))

    def run_for(self, names: Iterable[str]) -> dict[str, Any]:
        """Run what gives these names the values that they have when the training starts."""
        places = (i for i, statement in enumerate(self.statements) if statement in self._avoided)
        start = next(places, len(self.statements))
        order = {statement: place for place, statement in enumerate(self.statements)}
        chosen: set[Statement] = set()
        waiting = [statement for statement in self.statements if _sets_up(statement)]
        waiting += [statement for name in names for statement in self._setters(name, start)]
        while waiting:
            statement = waiting.pop()
            if statement not in chosen:
                chosen.add(statement)
                before = start if statement.only_defines else order[statement]
                waiting += [s for name in statement.reads for s in self._setters(name, before)]
        for statement in sorted(chosen - self._done, key=order.__getitem__):
            self._done.add(statement)
            self._run(ast.Module([statement.node], []), "exec")
        return vars(self._module)

    def value_of(self, expression: ast.expr) -> Any:
        """One of the script's own expressions, after `run_for` the names in it."""
        return self._run(ast.Expression(expression), "eval")

    def _classes(self) -> set[str]:
        return {s.node.name for s in self.statements if isinstance(s.node, ast.ClassDef)}

    def _setters(self, name: str, before: int) -> list[Statement]:
        """Those before a place in the script, or else the first after it."""
        found = [(i, s) for i, s in enumerate(self.statements) if name in s.sets]
        usable = [(i, s) for i, s in found if s not in self._avoided]
        if usable and all(s.only_defines for _, s in usable):
            return [s for _, s in usable]  # of two definitions of one function, the last holds
        # A change to what only the training has made cannot run without it.
        if usable and found[0][1] in self._avoided and name in usable[0][1].reads:
            return []
        return [s for i, s in usable if i < before] or [s for _, s in usable[:1]]

    def _run(self, tree: ast.Module | ast.Expression, mode: str) -> Any:
        is_lazy = any("annotations" in s.sets and _sets_up(s) for s in self.statements[:5])
        flags = __future__.annotations.compiler_flag if is_lazy else 0
        folder = self.path.resolve().parent
        sys.path += [] if str(folder) in sys.path else [str(folder)]
        sys.modules[_MODULE_NAME] = self._module  # dataclasses look for it there
        try:
            code = compile(tree, str(self.path.resolve()), mode, flags, dont_inherit=True)
            try:
                return eval(code, vars(self._module))
            except FileNotFoundError:
                with contextlib.chdir(folder):  # tutorials expect to be run from their own folder
                    return eval(code, vars(self._module))
        except (Exception, SystemExit) as error:
            raise UserCodeError(f"Loading the script raised {describe(error)}") from error
        finally:
            # Left there, its functions would be pickled by a name that no other process knows.
            del sys.modules[_MODULE_NAME]


def _parse(path: Path) -> ast.Module:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 10**6} MB")
        source = decode_source(content)
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(_NOTEBOOK_LINE.sub("", source), path.name)
    except OSError as error:
        raise InputError(f"Cannot read {plain(path)}: {error.strerror}.") from None
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
        raise InputError(f"Cannot read {plain(path)} as Python: {plain(error)}.") from None


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements, with those under `if __name__ == "__main__"` and in `main()` among them."""
    for node in body:
        match node:
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                yield from _top_level(node.body)
            case ast.FunctionDef(name="main" | "run", args=ast.arguments(args=[])):
                inner = _top_level(node.body)
                yield from (part for part in inner if not isinstance(part, ast.Return | ast.Global))
            case _:
                yield node


def _describe(node: ast.stmt) -> Statement:
    parts = list(ast.walk(node))
    reads = {
        part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)
    }
    if isinstance(function := getattr(node, "value", node), ast.FunctionDef | ast.Lambda):
        reads -= _locals(function)
    elif isinstance(node, ast.ClassDef):
        methods = [part for part in node.body if isinstance(part, ast.FunctionDef)]
        rest = [
            part for part in (*node.body, *node.bases, *node.decorator_list) if part not in methods
        ]
        reads = {n.id for part in rest for n in ast.walk(part) if isinstance(n, ast.Name)}
        reads = reads.union(*(_describe(method).reads for method in methods))
    sets = set(_set_by(node))
    return Statement(node, sets, reads | (sets if isinstance(node, ast.AugAssign) else set()))


def _locals(function: ast.FunctionDef | ast.Lambda) -> set[str]:
    parts = list(ast.walk(function))
    names = {part.arg for part in parts if isinstance(part, ast.arg)}
    names |= {
        part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
    }
    names -= {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    defaults = [d for d in (*function.args.defaults, *function.args.kw_defaults) if d]
    return names - {n.id for d in defaults for n in ast.walk(d) if isinstance(n, ast.Name)}


def _set_by(top: ast.AST) -> Iterator[str]:
    """The names that a statement binds, or whose objects it may change."""
    waiting = [top]
    while waiting:
        match node := waiting.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.alias():
                yield node.asname or node.name.partition(".")[0]
            case (
                ast.Name(ctx=ast.Store())
                | ast.Subscript(ctx=ast.Store())
                | ast.Attribute(ctx=ast.Store())
            ):
                yield from _root(node)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=target, attr=method)) as call):
                is_in_place = any(word.arg == "inplace" for word in call.keywords)
                if is_in_place or method in ("append", "extend", "insert", "update", "sort", "fit"):
                    yield from _root(target)
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                waiting.extend(ast.iter_child_nodes(node))


def _root(node: ast.AST) -> list[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _sets_up(statement: Statement) -> bool:
    match statement.node:
        case ast.ImportFrom(module=module):
            return module == "__future__" or "*" in statement.sets
        case ast.Expr(value=ast.Call(func=ast.Attribute() | ast.Name() as function)):
            return bool(_SET_UP.fullmatch(dotted(function)))
    return False


def dotted(node: ast.expr) -> str:
    """'np.random.seed'; what is not a name shows as a question mark."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names, node = [node.attr, *names], node.value
    return ".".join([getattr(node, "id", "?"), *names])


def _trains(statement: Statement, tainted: set[str]) -> bool:
    parts = list(ast.walk(statement.node))
    methods = {dotted(part.func).rpartition(".")[2] for part in parts if isinstance(part, ast.Call)}
    is_endless = any(isinstance(part, ast.While) for part in parts)
    is_fit = bool(methods & {"train", "backward", "show"}) or (
        "fit" in methods and _is_bare(statement)
    )
    return (
        is_endless
        or is_fit
        or bool((statement.reads | methods) & tainted)
        or descends(statement.node)
    )


def _is_bare(statement: Statement) -> bool:
    """`model.fit(X, y)` trains, where `scaler.fit(X)` prepares the data."""
    return not any("scal" in name.lower() or "enc" in name.lower() for name in statement.reads)


def descends(node: ast.AST) -> bool:
    """Whether there is a loop that takes steps such as `w -= rate * slope`."""
    loops = (part for part in ast.walk(node) if isinstance(part, ast.For | ast.While))
    return any(updated_in(loop) for loop in loops)


def updated_in(code: ast.AST) -> list[str]:
    """The names that take a step of descent."""
    steps: list[tuple[ast.expr, ast.expr]] = []
    for part in ast.walk(code):
        match part:
            case ast.AugAssign(op=ast.Sub() | ast.Add()):
                steps.append((part.target, part.value))
            case ast.Assign(targets=[target], value=ast.BinOp(op=ast.Sub() | ast.Add()) as new):
                steps += [(target, new.right)] if _root(new.left) == _root(target) else []
            case ast.Return(value=ast.Tuple(elts=results) | ast.List(elts=results)):
                steps += [(new.left, new.right) for new in results if isinstance(new, ast.BinOp)]
    return list(
        dict.fromkeys(name for old, step in steps if _has_rate(step) for name in _root(old))
    )


def _has_rate(step: ast.expr) -> bool:
    words = (getattr(word, "id", getattr(word, "attr", "")) for word in ast.walk(step))
    return isinstance(step, ast.BinOp) and any(map(_RATE.fullmatch, words))
