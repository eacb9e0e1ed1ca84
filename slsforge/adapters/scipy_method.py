"""Any recipe as a `method` of `scipy.optimize.minimize`."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from slsforge.core.errors import unknown
from slsforge.files.recipes import RecipeLike
from slsforge.files.recipes import recipe as find_recipe
from slsforge.optimize import inputs
from slsforge.optimize.minimize import default_recipe, minimize
from slsforge.optimize.verdict import CALLBACK

SYNONYMS = {"maxfev": "max_evals", "maxfun": "max_evals", "rng": "seed", "f_target": "target"}
"""SciPy's names for arguments of `minimize`."""
DERIVATIVES = ("jac", "hess", "hessp")


def scipy_method(recipe: RecipeLike | None = None, **options: Any) -> Callable[..., Any]:
    """A `method` for `scipy.optimize.minimize` that runs a recipe.

    Options, given here or in SciPy's `options`, are the keyword arguments of `slsforge.minimize`
    and SciPy's `maxfev`, `maxiter` and `disp`. `tol` is the deviation, over sigma0, at which the
    run has converged. Derivatives are ignored.
    """
    if callable(recipe):
        raise TypeError('Call scipy_method with a recipe: method=sf.scipy_method("cma-es").')
    named = {} if recipe is None else {"recipe": find_recipe(recipe)}
    return partial(_run, {**named, **_renamed(options)})


def _run(defaults: dict[str, Any], fun: Callable[..., Any], x0: Any, **given: Any) -> Any:
    # SciPy hands on None or () for each of its arguments that the caller left out.
    stated = {k: v for k, v in given.items() if not (v is None or (type(v) is tuple and not v))}
    options = {**defaults, **_renamed(stated)}
    tol, maxiter, disp = (options.pop(key, None) for key in ("tol", "maxiter", "disp"))
    if tol is not None:
        default = default_recipe(options.get("vectorized", False), options.get("executor"))
        recipe = find_recipe(options.get("recipe", default))
        options["recipe"] = recipe.replace(restart={"x_tolerance": tol})
    most = None if maxiter is None else inputs.whole(maxiter, "maxiter")
    watcher = _Watcher(options.pop("callback", None), most)
    found = minimize(fun, x0, **options, callback=watcher if watcher.callback or most else None)
    if watcher.at_limit:
        limit = f"The run reached maxiter = {most} generations."
        found.stop = ("maxiter", *found.stop[1:])
        found.message = found.message.replace(CALLBACK.message, limit)
    # SciPy's codes: 1 for a limit, 99 for a callback.
    codes = {("maxiter",): 1, ("max-evals",): 1, ("callback",): 99}
    found.status = 0 if found.success else codes.get(found.stop, 2)
    if disp:
        print(f"{found.message} Value {found.fun:g} after {found.nfev} evaluations.")
    return found


def _renamed(options: dict[str, Any]) -> dict[str, Any]:
    """The options that mean something here, by our names. SciPy only warns of others."""
    from scipy.optimize import OptimizeWarning

    known = [*list(inspect.signature(minimize).parameters)[2:], "tol", "maxiter", "disp"]
    for key in options.keys() - {*known, *SYNONYMS, *DERIVATIVES}:
        warnings.warn(unknown("option", key, [*known, *SYNONYMS]), OptimizeWarning, stacklevel=3)
    renamed = {SYNONYMS.get(key, key): value for key, value in options.items()}
    return {key: value for key, value in renamed.items() if key in known}


class _Watcher:
    """Calls SciPy's `callback(xk)` or `callback(intermediate_result)`, and counts generations."""

    def __init__(self, callback: Any, most: int | None) -> None:
        self.callback, self.most, self.at_limit = callback, most, False
        try:
            self.takes_result = set(inspect.signature(callback).parameters) == {
                "intermediate_result"
            }
        except (TypeError, ValueError):
            self.takes_result = False

    def __call__(self, result: Any) -> None:
        if self.takes_result:
            self.callback(intermediate_result=result)
        elif self.callback is not None:
            self.callback(result.x)
        if (
            self.most is not None
            and result.nit >= self.most
            and not (result.stop or result.success)
        ):
            self.at_limit = True
            raise StopIteration
