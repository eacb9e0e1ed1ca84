"""Compose evolution strategies and estimation-of-distribution algorithms from eight answers.

The names are those of `public.py`. They load on first use, so that the command starts quickly.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING
from typing import Any as _Any

from slsforge.core.on_demand import on_demand as _on_demand

if TYPE_CHECKING:
    from slsforge.public import *  # noqa: F403

_ON_DEMAND = {
    "check_part": "lab.check",
    "OptunaSampler": "adapters.optuna_sampler",
    "scipy_method": "adapters.scipy_method",
}
"""The names whose modules are slow to import, or need an extra."""


def _public() -> dict[str, _Any]:
    names = vars(_import_module("slsforge.public"))
    return {name: value for name, value in names.items() if name[0] != "_"}


def __getattr__(name: str) -> _Any:
    if name == "__version__":
        return _import_module("importlib.metadata").version("slsforge")
    if name == "__all__":
        return list(_public())
    globals().update(_public())
    return globals()[name] if name in globals() else _on_demand(__name__, _ON_DEMAND)(name)


def __dir__() -> list[str]:
    return [*_public(), *_ON_DEMAND]
