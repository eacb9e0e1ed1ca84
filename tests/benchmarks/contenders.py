"""slsforge and its peers behind one call, each used as its own manual shows.

A contender takes a `Task`, builds its optimiser, spends the budget and returns the evaluations.
"""

import importlib
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize

import slsforge as sf

RECIPE = "active-cma-es"
BOX = (0.0, 5.0)


class Task(NamedTuple):
    """`function` takes one point or rows of them. All start with a step size of 1."""

    function: Callable
    x0: np.ndarray
    offspring: int
    generations: int
    seed: int = 1

    @property
    def n(self):
        return len(self.x0)

    @property
    def budget(self):
        return self.offspring * self.generations


def minimize(recipe=RECIPE, **options):
    def run(task):
        limits = {"max_evals": task.budget, "seed": task.seed}
        return sf.minimize(task.function, task.x0, 1.0, recipe=recipe, **limits, **options).nfev

    return run


def with_checkpoint(task):
    with tempfile.TemporaryDirectory() as folder:
        return minimize(checkpoint=Path(folder, "run.npz"))(task)


def ask_and_tell(task):
    optimizer, function = sf.Optimizer(RECIPE, task.x0, 1.0, seed=task.seed), task.function
    for _ in range(task.generations):
        points = optimizer.ask()
        optimizer.tell(points, [function(x) for x in points])
    return task.budget


def batch(runs):
    def run(task):
        optimizer = sf.Optimizer(RECIPE, task.x0, 1.0, seed=task.seed, runs=runs)
        for _ in range(task.generations):
            points = optimizer.ask()
            optimizer.tell(points, task.function(points))
        return runs * task.budget

    return run


def through_scipy(task):
    options = {"sigma0": 1.0, "seed": task.seed, "maxfev": task.budget}
    method = sf.scipy_method(RECIPE)
    return optimize.minimize(task.function, task.x0, method=method, options=options).nfev


def through_optuna(ours):
    def run(task):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        x0 = {f"x{i}": x for i, x in enumerate(task.x0)}
        if ours:
            sampler = sf.OptunaSampler(RECIPE, x0=x0, sigma0=0.1, seed=task.seed)
        else:
            sampler = optuna.samplers.CmaEsSampler(x0=x0, sigma0=0.1, seed=task.seed)

        def objective(trial):
            return task.function(np.array([trial.suggest_float(name, -5, 5) for name in x0]))

        optuna.create_study(sampler=sampler).optimize(objective, n_trials=task.budget)
        return task.budget

    return run


@sf.part("benchmark-center")
class UsersCenter(sf.Center):
    """The built-in weighted mean as a user would write it, so that only the guard differs."""

    def next_center(self, state, generation):
        return generation.weights.positive @ generation.selected


def _pycma_options(task, **options):
    from cma.sigma_adaptation import CMAAdaptSigmaCSA

    # From n = 300 on its default is another algorithm, with two-point adaptation.
    same = {"popsize": task.offspring, "AdaptSigma": CMAAdaptSigmaCSA}
    return {"verbose": -9, "seed": task.seed, **same, **options}


def pycma(vectorized=False, logged=False, **options):
    def run(task):
        import cma

        function = task.function
        strategy = cma.CMAEvolutionStrategy(task.x0, 1.0, _pycma_options(task, **options))
        for _ in range(task.generations):
            points = strategy.ask()
            values = function(np.array(points)) if vectorized else [function(x) for x in points]
            strategy.tell(points, list(values))
            if logged:
                strategy.logger.add(modulo=1)
        return strategy.countevals

    def in_a_folder(task):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return run(task)

    return in_a_folder if logged else run


def pycma_call(name, **arguments):
    """One of pycma's functions that run to the end. They do not count all their evaluations."""

    def run(task):
        import cma

        options = _pycma_options(task, maxfevals=task.budget)
        getattr(cma, name)(task.function, task.x0, 1.0, options=options, **arguments)

    return run


def cmaes(name="CMA", **options):
    def run(task):
        kind, function = getattr(importlib.import_module("cmaes"), name), task.function
        strategy = kind(
            task.x0.copy(), 1.0, seed=task.seed, population_size=task.offspring, **options
        )
        for _ in range(task.generations):
            points = [strategy.ask() for _ in range(task.offspring)]
            if name == "CMAwM":
                strategy.tell([(told, function(x)) for x, told in points])
            else:
                strategy.tell([(x, function(x)) for x in points])
        return task.budget

    return run


def pypop7(path, **options):
    def run(task):
        module = importlib.import_module(f"pypop7.optimizers.{path}")
        # Its EDAs draw their first points from the box, which has the variance of our start.
        reach = 3**0.5 if path.startswith("eda") else 5
        box = {"lower_boundary": task.x0 - reach, "upper_boundary": task.x0 + reach}
        problem = {"fitness_function": task.function, "ndim_problem": task.n, **box}
        start = {"mean": task.x0.copy(), "sigma": 1.0, "seed_rng": task.seed, "is_restart": False}
        limits = {"n_individuals": task.offspring, "max_function_evaluations": task.budget}
        kind = getattr(module, path.split(".")[1].upper())
        found = kind(problem, {**start, **limits, "verbose": 0, **options}).optimize()
        return found["n_function_evaluations"]

    return run


def modcma(matrix="COVARIANCE", active=False):
    """Its C++ core."""

    def run(task):
        from modcma import c_maes

        c_maes.utils.set_seed(task.seed)
        modules = c_maes.parameters.Modules()
        modules.active = active
        modules.matrix_adaptation = getattr(c_maes.options.MatrixAdaptationType, matrix)
        start = {"sigma0": 1.0, "x0": task.x0, "lambda0": task.offspring}
        strategy = c_maes.ModularCMAES(c_maes.parameters.Settings(task.n, modules, **start))
        for _ in range(task.generations):
            strategy.step(task.function)
        return strategy.p.stats.evaluations

    return run


def modcma_in_python(task):
    from modcma import ModularCMAES

    def function(x):
        return task.function(x.ravel())

    start = {"x0": task.x0[:, None].copy(), "sigma0": 1.0, "lambda_": task.offspring}
    strategy = ModularCMAES(function, task.n, active=True, budget=task.budget, **start)
    for _ in range(task.generations):
        strategy.step()
    return strategy.parameters.used_budget


@cache
def _evosax_steps(n, offspring):
    import jax
    from evosax.algorithms import CMA_ES

    strategy = CMA_ES(population_size=offspring, solution=np.zeros(n, np.float32))
    settings = strategy.default_params

    def ask(key, state):
        key, own = jax.random.split(key)
        return key, *strategy.ask(own, state, settings)

    def tell(key, points, values, state):
        return strategy.tell(key, points, values, state, settings)[0]

    return lambda key, x0: strategy.init(key, x0, settings), ask, tell, jax.jit(ask), jax.jit(tell)


def evosax():
    """Compiled ask and tell around the Python objective, in JAX's default single precision."""

    def run(task):
        import jax

        init, _, _, ask, tell = _evosax_steps(task.n, task.offspring)
        key = jax.random.key(task.seed)
        state = init(key, task.x0)
        for _ in range(task.generations):
            key, points, state = ask(key, state)
            values = np.array([task.function(x) for x in np.asarray(points, float)], np.float32)
            state = tell(key, points, values, state)
        jax.block_until_ready(state)
        return task.budget

    return run


@cache
def _evosax_batch(n, offspring, generations):
    import jax

    init, ask, tell, _, _ = _evosax_steps(n, offspring)

    def one_run(key, x0, scales):
        def generation(carried, _):
            key, points, state = ask(*carried)
            return (key, tell(key, points, (points * points) @ scales, state)), None

        return jax.lax.scan(generation, (key, init(key, x0)), length=generations)[0][1].mean

    return jax.jit(jax.vmap(one_run, (0, None, None)))


def evosax_batch(runs):
    """All runs, generations and evaluations as one compiled call."""

    def run(task):
        import jax

        keys = jax.random.split(jax.random.key(task.seed), runs)
        compiled = _evosax_batch(task.n, task.offspring, task.generations)
        compiled(keys, task.x0, task.function.scales).block_until_ready()
        return runs * task.budget

    return run


def random_numbers(task):
    """No optimiser: only the normal numbers, by NumPy's quickest generator into one array."""
    generator = np.random.Generator(np.random.SFC64(task.seed))
    draws = np.empty((task.offspring, task.n))
    for _ in range(task.generations):
        generator.standard_normal(out=draws)
    return task.budget
