"""Arithmetic on the sizes of a run, so that a recipe can state a published constant.

A formula is parsed and walked, never executed: it can hold numbers, the names it is given,
`+ - * / **` and the functions below, and nothing else.
"""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from slsforge.core.errors import RecipeError, shown, unknown

LONGEST = 300

FUNCTIONS: dict[str, Callable[..., float]] = {
    "abs": abs,
    "ceil": math.ceil,
    "exp": math.exp,
    "floor": math.floor,
    "ln": math.log,
    "max": max,
    "min": min,
    "sqrt": math.sqrt,
}
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}

Formula = Callable[[Mapping[str, float]], float]


def check(text: str, names: Collection[str]) -> set[str]:
    """The names that a formula uses; raises if it is malformed or uses any but `names`."""
    used = _parse(text)[1]
    for name in sorted(used.difference(names)):
        raise RecipeError(f"in the formula {shown(text)}: {unknown('name', name, names)}")
    return used


def evaluate(text: str, variables: Mapping[str, float]) -> float:
    """The value of a formula that has passed `check`."""
    formula, used = _parse(text)
    try:
        value = formula(variables)
    except KeyError as error:
        raise RecipeError(
            f"the formula {shown(text)} uses {error}, which is not known yet. It may use "
            f"{', '.join(variables)}."
        ) from None
    except (ArithmeticError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        given = ", ".join(f"{name} = {variables.get(name)}" for name in sorted(used))
        raise RecipeError(f"the formula {shown(text)} has no value{given and ' for ' + given}.")
    return value


@lru_cache(maxsize=4096)
def _parse(text: str) -> tuple[Formula, set[str]]:
    if len(text) > LONGEST:
        raise RecipeError(f"a formula may have {LONGEST} characters; this one has {len(text)}.")
    used: set[str] = set()
    try:
        tree = ast.parse(text.strip().lower().replace("^", "**"), mode="eval")
        return _compile(tree.body, used), used
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise RecipeError(
            f"{shown(text)} is neither a number nor a formula. A formula has numbers, sizes such "
            f"as n, offspring (λ) and selected (μ), + - * / ** and {', '.join(FUNCTIONS)}."
        ) from None


def _compile(node: ast.expr, used: set[str]) -> Formula:
    function: Any = None
    match node:
        case ast.Constant(value=float(number) | int(number)) if not isinstance(number, bool):
            return lambda variables: float(number)
        case ast.Name(id=name):
            used.add(name)
            return lambda variables: float(variables[name])
        case ast.BinOp(left, sign, right):
            function, operands = _OPERATORS.get(type(sign)), [left, right]
        case ast.UnaryOp(sign, operand):
            function, operands = _OPERATORS.get(type(sign)), [operand]
        case ast.Call(ast.Name(id=name), operands, []) if operands:
            if (len(operands) > 1) == (name in ("min", "max")):
                function = FUNCTIONS.get(name)
    if function is None:
        raise ValueError
    formulas = [_compile(operand, used) for operand in operands]
    return lambda variables: float(function(*(formula(variables) for formula in formulas)))
