import ast
import graphlib
import re
from pathlib import Path

import slsforge.core
from slsforge.core.state import State

MODULES = {f"slsforge.core.{p.stem}": p for p in Path(slsforge.core.__file__).parent.glob("*.py")}


def imported(path):
    """The modules of `core` that a file imports anywhere: in functions and for types too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = ".".join(filter(None, ("slsforge.core" * bool(node.level), node.module)))
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return names & MODULES.keys()


def test_core_has_no_circle_of_imports():
    graph = {name: imported(path) for name, path in MODULES.items()}
    assert {"slsforge.core.tree", "slsforge.core.state"} <= graph["slsforge.core.loop"]
    # A circle raises a CycleError that names its modules.
    assert set(graphlib.TopologicalSorter(graph).static_order()) == MODULES.keys()


def test_nothing_outside_core_assigns_to_a_loops_state():
    core, found = Path(slsforge.core.__file__).parent, []
    fields = "|".join((*State.saved, "model", "published", "plan", "sizes"))
    target = rf"loop(s\[[^]]*\])?\.({fields})\b"
    for path in core.parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if path.parent != core else ():
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                while isinstance(node, ast.Subscript):
                    node = node.value
                if re.search(target, ast.unparse(node)):
                    found.append(f"{path.name}:{node.lineno}")
    assert not found
