"""From what a user holds (a result, an optimizer, a history) to the history of a run."""

from collections.abc import Mapping
from typing import Any

from slsforge.optimize.history import History


def history_of(source: Any) -> History:
    """The history itself, or that of a result or an optimizer. A list of them is one batch."""
    if isinstance(source, list | tuple) and source:
        return History.of_runs([history_of(one) for one in source])
    history = source if isinstance(source, History) else getattr(source, "history", None)
    if not isinstance(history, History):
        raise ValueError(
            f"This {type(source).__name__} has no history. Pass history=True to minimize or "
            "Optimizer, and give the result or the optimizer here."
        )
    if not history.rows:
        raise ValueError("The history is empty: no generation was finished. Run for longer.")
    return history


def one_run(source: Any) -> History:
    """As `history_of`, for what takes one run at a time."""
    history = history_of(source)
    if len(history.runs) > 1:
        raise ValueError(
            f"This history holds {len(history.runs)} runs. Choose one, as in history.run(0)."
        )
    return history


def labelled(sources: Any) -> list[tuple[str, History]]:
    """One history, a list of them, or a dict of them by label. The default label is the recipe."""
    # A result and a history are mappings too.
    if isinstance(sources, Mapping) and not isinstance(sources, History) and "nfev" not in sources:
        pairs = [(str(label), history_of(source)) for label, source in sources.items()]
    else:
        listed = sources if isinstance(sources, list | tuple) else [sources]
        pairs = [(history.recipe.name, history) for history in map(history_of, listed)]
    if not pairs:
        raise ValueError("There is no run to draw. Give at least one.")
    return pairs
