"""A function without its bookkeeping: the statements that log, count, wait or only raise.

The rules are narrow. A statement that they keep by mistake costs one evaluation on resuming; one
that they drop by mistake could let the checkpoint of another problem pass.
"""

import ast
import copy
import linecache
import types
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

READERS = frozenset(
    (
        *(
            "len",
            "int",
            "float",
            "str",
            "repr",
            "list",
            "tuple",
            "hex",
            "join",
            "dumps",
            "any",
            "all",
        ),
        *("array", "asarray", "copy", "tolist", "tobytes", "isnan", "isfinite"),
        *("time", "monotonic", "perf_counter", "exists", "getpid", "getenv", "get"),
    )
)
"""The names of calls that change nothing."""
OUTPUT = frozenset(("print", "sleep", "debug", "info", "warning"))
EXITS = frozenset(("exit", "_exit", "kill", "raise_signal"))


class Essence(NamedTuple):
    """What is left of a function, and the names and `name.attribute`s that it `mentions`.

    `wrapped` is the name of a function to which it only hands on its arguments.
    """

    text: str
    mentions: set[str]
    wrapped: str | None


@lru_cache(maxsize=256)  # Also keeps the answer steady if the file is edited during a run.
def essence(code: types.CodeType, bound: bool) -> Essence | None:
    """None where the source is not at hand, or has been edited since it was loaded."""
    node = _definition(code)
    if node is None:
        return None
    whole: list[ast.stmt] = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    live: set[str] = set()
    while not (mentions := set(_mentions(body := _kept(whole, live)))) <= live:
        live |= mentions
    match body:
        case [ast.Assign([ast.Name(name)], value), ast.Return(ast.Name(same))] if name == same:
            body = [ast.Return(value)]
    given = node.args
    names = [one.arg for one in (*given.posonlyargs, *given.args)][bound:]
    names += [f"*{given.vararg.arg}"] if given.vararg else []
    wrapped = None
    match body:
        case [ast.Return(ast.Call(function, args, []))] if not given.defaults:
            if names == [ast.unparse(one) for one in args]:
                wrapped = ast.unparse(function)
    return Essence(repr((names, [ast.dump(one) for one in body])), live, wrapped)


def code_text(code: types.CodeType) -> str:
    """The same for the same code in any process, wherever it stands in its file."""

    def constant(one: object) -> object:
        if isinstance(one, frozenset):
            return sorted(map(repr, one))
        return code_text(one) if isinstance(one, types.CodeType) else one

    return repr((code.co_code, code.co_names, [constant(one) for one in code.co_consts]))


def _definition(code: types.CodeType) -> ast.FunctionDef | ast.Lambda | None:
    try:
        tree, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return None
    line = code.co_firstlineno
    nodes = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and line == min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    ]
    twins = [code_text(one) for one in _nested(compiled) if one.co_firstlineno == line]
    return nodes[0] if len(nodes) == 1 and code_text(code) in twins else None


@lru_cache(maxsize=8)
def _parsed(source: str) -> tuple[ast.Module, types.CodeType]:
    """The source is compiled to be compared, and never run."""
    tree = ast.parse(source)
    return tree, compile(tree, "", "exec", dont_inherit=True)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for one in code.co_consts:
        if isinstance(one, types.CodeType):
            yield from (one, *_nested(one))


def _kept(block: list[ast.stmt], live: set[str]) -> list[ast.stmt]:
    """The statements that may bear on the value, if those that are kept mention `live`."""
    kept = []
    for statement in block:
        match statement:
            case ast.Global() | ast.Nonlocal() | ast.Pass() | ast.Expr(ast.Constant()):
                continue
            case ast.If(test, body, orelse):
                statement = copy.copy(statement)
                statement.body = [] if _only_fails(body) else _kept(body, live)
                statement.orelse = _kept(orelse, live)
                if not (statement.body or statement.orelse) and _reads_only(test):
                    continue
            case ast.AugAssign(target, ast.Add(), ast.Constant(1)) if _is_idle(target, live):
                continue
            case ast.Expr(ast.Call(ast.Attribute(target, "append"), [entry])):
                if _is_idle(target, live) and _reads_only(entry):
                    continue
            case ast.Expr(ast.Call(_, args, keywords) as call) if _name(call) in OUTPUT:
                if _reads_only(*args, *keywords) and "file" not in [k.arg for k in keywords]:
                    continue
            case ast.With([ast.withitem(ast.Call(_, [*_, ast.Constant("a")]) as call)], body):
                writing = ("open", "print", "write", "flush")
                if all(isinstance(one, ast.Expr) for one in body) and _reads_only(
                    call, *body, also=writing
                ):
                    continue
        kept.append(statement)
    return kept


def _only_fails(block: list[ast.stmt]) -> bool:
    if any(isinstance(node, ast.Return) for one in block for node in ast.walk(one)):
        return False
    match block[-1]:
        case ast.Expr(ast.Call() as call):
            return _name(call) in EXITS
    return isinstance(block[-1], ast.Raise)


def _is_idle(target: ast.expr, live: set[str]) -> bool:
    """Whether nothing that is kept can see a log or a counter."""
    mine, theirs = ({_owner(one) for one in names} for names in (_mentions([target]), live))
    return _reads_only(target) and not (mine & theirs or ("self" in theirs and _of_self(mine)))


def _owner(mention: str) -> str:
    """An attribute of `self` is a thing of its own; any other belongs to its object."""
    return mention if mention.startswith("self.") else mention.partition(".")[0]


def _of_self(names: set[str]) -> bool:
    return any(name.startswith("self.") for name in names)


def _reads_only(*nodes: ast.AST, also: tuple[str, ...] = ()) -> bool:
    return not any(
        isinstance(node, ast.NamedExpr)
        or (isinstance(node, ast.Call) and _name(node) not in READERS.union(also))
        for one in nodes
        for node in ast.walk(one)
    )


def _name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _mentions(nodes: Iterable[ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name), attribute):
                yield f"{name}.{attribute}"
            case ast.Name(name):
                yield name
            case _:
                yield from _mentions(ast.iter_child_nodes(node))
