"""The tree in a checkpoint of format 1, as that of format 2.

The classes of `optimize` lie a layer above, so they are named here as a file names them.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from slsforge.core import tree
from slsforge.core.archive import Archive, Best, Block
from slsforge.core.guard import is_built_in
from slsforge.core.model import Sizes, Start
from slsforge.core.plan import plan
from slsforge.core.recipe import Recipe
from slsforge.core.search import Search
from slsforge.core.starts import Attempt, Reason
from slsforge.files.migrations.loops import OldLoop, of_one_run, stored
from slsforge.parts.restart import reasons

RETIRED = ("node:Chart", "node:Regression")
"""The classes in the state of `descent`, whose fields have changed."""
PREDICTING = ("descent", "surrogate")
"""The built-in evaluations that gave predicted values to a history."""


def readable(data: Any) -> Any:
    """The JSON data of a tree, with each retired class as a plain dict."""
    if not (isinstance(data, dict) and "items" in data):
        return data
    kind = "dict" if data["kind"] in RETIRED else data["kind"]
    return {"kind": kind, "items": [[key, readable(child)] for key, child in data["items"]]}


@np.errstate(all="ignore")
def upgraded(state: dict[str, Any], space: Any) -> dict[str, Any]:
    """A checkpoint's tree in format 2. `space` is the `Space` of its problem."""
    recipe, driver, exchange = Recipe.from_data(state["recipe"]), state["driver"], state["exchange"]
    old = driver["search"]
    starts: dict[str, Any] = {
        "seeds": [np.random.SeedSequence(entropy, spawn_key=key) for entropy, key in old["seeds"]],
        "starts": [Start(*start) for start in old["starts"]],
        "attempts": [list(map(_attempt, attempts)) for attempts in old["attempts"]],
    }
    pieces = list(_pieces(state, recipe, space))

    def fresh_loops() -> list[Any]:
        archive = Archive(np.atleast_2d(space.x0), space)
        centers, seeds = space.inward(space.x0), starts["seeds"]
        search = Search(recipe, centers, space.sigma, seeds, archive=archive)
        loops = [stored("Loop", runs=runs) for runs, *_ in pieces]
        return tree.restore(search, stored("Search", **starts, loops=loops)).loops

    loops = []
    for fresh, (_, loop, ledger, was_batched) in zip(fresh_loops(), pieces, strict=True):
        loops.append(OldLoop(fresh, loop, ledger, driver, space))
        loops[-1].was_batched = was_batched
    if "functions" in state["notes"] and not old["stops"][0]:  # `minimize` has written it.
        loops[0].draw_ahead(fresh_loops()[0])

    opened, best = (
        [loop.open_generation() for loop in loops],
        _best(driver["best"], state["widths"]),
    )
    final, verdict = _credited(starts, driver, loops, best)
    search = stored(
        "Search",
        **starts,
        final=final,
        waiting=old["waiting"],
        generations=driver["earlier"],
        loops=[loop.upgraded() for loop in loops],
    )
    names, counts = exchange["late"]
    checked = int(best.number[0])
    pending = stored(
        "Pending",
        **{name: exchange[name] for name in ("last", "needed", "begun", "filler")},
        open=opened,
        whole=exchange["whole"] and all(loop.keeps_request for loop in loops),
        late={name.tobytes().hex(): int(count) for name, count in zip(names, counts, strict=True)},
    )
    return {
        "recipe": recipe.to_data(),
        "problem": state["problem"],
        "widths": state["widths"],
        "unjournaled": state["notes"].get("checks", 0),
        "run": {
            # Its steps are set, and its best point stands as the release has judged it.
            "_goal": stored(
                "Goal", guessed=False, repeated=checked, examined=checked, tie_checks=10**9
            ),
            "_archive": _archive(best, driver, loops, opened),
            "_search": search,
            "_pending": pending,
            "_verdict": verdict,
            "_recorder": driver["history"] and _recorder(driver["history"], recipe),
        },
    }


def _pieces(state: dict[str, Any], recipe: Recipe, space: Any) -> Iterator[tuple[Any, ...]]:
    """The runs, loop and ledger of each loop of format 2, and whether it comes out of a batch."""
    search = state["driver"]["search"]
    for (runs, loop), ledger in zip(search["loops"], state["exchange"]["ledgers"], strict=True):
        needed = loop["request"] and loop["request"].needed
        columns = {} if needed is None else {"columns": np.atleast_2d(needed).any(axis=0)}
        population = Start(*search["starts"][runs.flat[0]]).population
        if not runs.ndim or plan(recipe, len(space.free), population, 1, space.constrained).batched:
            yield runs, loop | columns, ledger, False
            continue
        for row, run in enumerate(runs):
            own, books = of_one_run(loop, ledger, row)
            yield np.array(run), own | columns, books, True


def _attempt(old: Any) -> Attempt:
    return Attempt(Start(*old[0]), Sizes(*old[1]), old[2], _reasons(old[3]), *old[4:])


def _reasons(old: Any) -> tuple[Reason, ...]:
    """The restart rules compare whole reasons, so a built-in one has to be today's."""
    known = {why[:2]: why for why in vars(reasons).values() if isinstance(why, Reason)}
    return tuple(known.get(why[:2], Reason(*why)) for why in old)


def _best(standing: Any, widths: tuple[int, ...] | None) -> Best:
    """Format 1 kept neither the best point's constraint values nor its place in the run."""
    fun, violation, feasible, counts = map(np.atleast_1d, standing[1:])
    outcome = np.column_stack((fun, np.full((len(fun), sum(widths or ())), np.nan)))
    excess = np.where(feasible, 0, violation)
    return Best(np.atleast_2d(standing.x), outcome, excess, violation, counts - 1)


def _is_from_an_ended_start(best: Best, driver: dict[str, Any]) -> Any:
    """Whether each run's best point is what it was when its last start ended."""
    now, then = np.column_stack((best.outcome[:, 0], best.violation)), driver["referee"]["record"]
    return (now == then).all(axis=1)


def _credited(
    starts: dict[str, Any], driver: dict[str, Any], loops: list[OldLoop], best: Best
) -> tuple[list[Attempt | None], Any]:
    """The last attempt of each run that has stopped, and the verdict.

    Format 1 kept only the reasons that a run was judged by, so the last attempt takes those and
    the best point. In a run that goes on, the start which found that point is credited with it.
    """
    referee, stops = driver["referee"], driver["search"]["stops"]
    earlier, finders = _is_from_an_ended_start(best, driver), referee["finder"].tolist()
    final: list[Attempt | None] = [None] * len(stops)
    for loop in loops:
        centers = np.atleast_2d(loop.frame.place(loop.loop["center"]))
        for center, run in zip(centers, loop.fresh.runs.reshape(-1).tolist(), strict=True):
            attempts, key = starts["attempts"][run], best.key(run)
            if stops[run]:
                spent, finders[run] = int(driver["search"]["evaluations"][run]), len(attempts)
                ended = starts["starts"][run], loop.fresh.sizes, spent, _reasons(stops[run])
                final[run] = Attempt(*ended, center, key[1])._replace(least=key)
            elif earlier[run] and attempts:
                attempts[finders[run]] = attempts[finders[run]]._replace(least=key)
    if driver["search"]["batch"] or not earlier[0]:
        return final, stored("Verdict")
    downhill = int(referee["downhill"][0])
    return final, stored("Verdict", probed=best.key(0), finder=finders[0], downhill=downhill)


def _archive(best: Best, driver: dict[str, Any], loops: list[OldLoop], opened: list[Any]) -> Any:
    """The counts and the best points, less what waits in a lot: that is filed as its round ends."""
    counts, waits = best.number + 1, np.zeros(len(best.number), bool)
    placed, recent = np.zeros_like(counts), {}
    for loop, generation in zip(loops, opened, strict=True):
        runs = loop.fresh.runs
        for lot in filter(None, (generation.request, *generation.spares)):
            if lot.told is not None:
                counts[runs] -= lot.told.sum(axis=-1)
                same = (lot.points == best.point[runs, None]).all(axis=-1)
                same &= lot.outcomes[..., 0] == best.outcome[runs, :1]
                waits[runs] |= (same & lot.told).any(axis=-1)
        if len(rows := loop.latest()):
            placed[runs], recent[int(runs)] = len(rows), [rows]
    best = best._replace(number=np.where(waits, -1, counts - 1))

    def only(mask: Any) -> Best:
        mask = mask & ~waits
        outcome = np.where(mask[:, None], best.outcome, np.nan)
        return best._replace(outcome=outcome, number=np.where(mask, best.number, -1))

    earlier = _is_from_an_ended_start(best, driver)
    columns = (column[:, None] for column in (best.point, best.outcome, best.number))
    return stored(
        "Archive",
        blocks=[Block(np.arange(len(counts)), *columns)] if best.number.max() >= 0 else [],
        counts=counts,
        present=only(~earlier),
        earlier=only(earlier),
        recent=recent,
        placed=placed,
    )


def _recorder(old: dict[str, Any], recipe: Recipe) -> Any:
    """Format 1 did not mark predicted values. Where there may be some, the mark is NaN."""
    parts = recipe.evaluation.walk()
    mark = np.nan if any(p.name in PREDICTING or not is_built_in(p) for p in parts) else False
    tables = [{**one, "predicted": np.full(one["values"].shape, mark)} for one in old["tables"]]
    return stored("Recorder", **{f"_{name}": old[name] for name in old} | {"_tables": tables})
